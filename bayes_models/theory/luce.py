"""Luce's similarity choice model, the recognition model's asymptote, from a confusion matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, expit, log_expit, xlogy

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.operator import STATE_DIMS


class ChoiceParameters(NamedTuple):
    """The parameters of the choice model, in closed form.

    Parameters
    ----------
    eta : array, [..., stimulus, shown]
        The symmetric confusion between each two stimuli: 0 is perfect discrimination and 1 is none.
    bias : array, [..., response]
        Each response's bias relative to the first one's, b(j)/b(1).
    theta_ratio : array, [..., response]
        Each response's learning rate relative to the first one's, θ(j)/θ(1).

    Examples
    --------
    >>> from bayes_models import theory
    >>> parameters = theory.invert_choice_model([[8, 2], [2, 8]], probabilities=0.75)
    >>> parameters.bias.tolist(), parameters.theta_ratio.tolist()
    ([1.0, 1.0], [1.0, 3.0])
    """

    eta: Any
    bias: Any
    theta_ratio: Any


class ChoiceFit(NamedTuple):
    """A maximum-likelihood fit of the choice model.

    Parameters
    ----------
    eta : array, [..., stimulus, shown]
        The confusion between each two stimuli: 0 for a pair that was never confused, and 1 for a
        pair that is not discriminated. The estimate is not bounded by 1.
    bias : array, [..., response]
        The ratio b(j)/b(1); NaN unless confusions lead from j to the first response and back.
    expected : array, [..., stimulus, response]
        Fitted counts, including missing cells where the others determine them.
    g_squared, degrees_of_freedom, p_value : array, [...]
        The likelihood-ratio test against unconstrained probabilities. A pair with a missing cell,
        or with no confusions, adds no degree of freedom. With none left, `p_value` is NaN.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.fit_choice_model([[40, 10], [20, 30]]).expected.round(3).tolist()
    [[40.0, 10.0], [20.0, 30.0]]
    """

    eta: Any
    bias: Any
    expected: Any
    g_squared: Any
    degrees_of_freedom: Any
    p_value: Any


@declare_core_dims(
    ChoiceParameters("stimulus shown", "response", "response"),
    confusion=STATE_DIMS,
    probabilities="stimulus",
)
def invert_choice_model(confusion: Array, probabilities: Array | None = None) -> ChoiceParameters:
    """Solve the choice model for a symmetric η and the biases, in closed form.

    The biases use only the pairs (1, j), whereas `fit_choice_model` uses every cell.

    Parameters
    ----------
    confusion : array_like, [..., stimulus, response]
        Counts or proportions, with correct responses on the diagonal.
    probabilities : array_like, [..., stimulus], optional
        The probability of each stimulus, equal by default. It converts biases to ratios of θ.

    Returns
    -------
    ChoiceParameters
        The table `eta`, and each response's `bias` and `theta_ratio`.

    Raises
    ------
    InputError
        If `confusion` is not square and non-negative with a positive diagonal, or `probabilities`
        is not a distribution of its size.

    References
    ----------
    Bush, Luce & Rose (1964), Theorem 4, equation 35.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.invert_choice_model([[0.8, 0.2], [0.2, 0.8]]).eta.round(2).tolist()
    [[1.0, 0.25], [0.25, 1.0]]
    """
    _validate_confusion_matrix("confusion", confusion)
    stimulus_count = confusion.shape[-1]
    if probabilities is None:
        probabilities = np.ones(1) / stimulus_count
    probabilities = validation.validate_distribution("probabilities", probabilities, stimulus_count)
    sqrt_odds = _compute_sqrt_odds(confusion)
    bias = sqrt_odds[..., 0, :] / sqrt_odds[..., :, 0]
    theta_ratio = bias * probabilities[..., :1] / probabilities
    return ChoiceParameters(sqrt_odds * sqrt_odds.mT, bias, theta_ratio)


@declare_core_dims(
    ChoiceFit("stimulus shown", "response", STATE_DIMS, "", "", ""), counts=STATE_DIMS
)
def fit_choice_model(counts: Array) -> ChoiceFit:
    """Fit the choice model with a symmetric η by maximum likelihood, and test its fit.

    The test assumes independent trials, which holds only approximately for a learner.

    Parameters
    ----------
    counts : array_like, [..., stimulus, response]
        Confusion counts, with correct responses on the diagonal. Other cells may be 0, or NaN if
        missing.

    Returns
    -------
    ChoiceFit
        The estimates, the fitted counts and the likelihood-ratio test.

    Raises
    ------
    InputError
        If `counts` is not square and non-negative with a positive diagonal.

    References
    ----------
    Bush, Luce & Rose (1964), Theorem 4, equation 35.

    Examples
    --------
    >>> from bayes_models import theory
    >>> fit = theory.fit_choice_model([[40, 10, 5], [10, 40, 20], [5, 20, 40]])
    >>> fit.eta[0].round(3).tolist(), int(fit.degrees_of_freedom)
    ([1.0, 0.25, 0.125], 1)
    """
    _validate_confusion_matrix("counts", counts)
    batch_shape = counts.shape[:-2]
    fits = [_fit_single_matrix(counts[index]) for index in np.ndindex(batch_shape)]
    fields = map(np.array, zip(*fits, strict=True))
    return ChoiceFit(*(field.reshape(batch_shape + field.shape[1:]) for field in fields))


def _fit_single_matrix(counts: Array) -> ChoiceFit:
    # The model is quasi-symmetry. It reproduces the diagonal and each pair's total, and splits
    # the total as a Bradley-Terry model does, by the difference of two scores.
    is_off_diagonal = ~np.eye(len(counts), dtype=bool)
    pair_totals = counts + counts.T
    is_informative = (pair_totals > 0) & is_off_diagonal
    pair_counts = np.where(is_informative, counts, 0.0)
    scores = _fit_bradley_terry(pair_counts)
    log_odds = scores - scores[:, None]
    component_count, component = connected_components(pair_counts, connection="strong")
    is_connected = component == component[:, None]
    is_tested = is_informative & is_connected

    imputed_counts = np.where(is_connected, counts.T * np.exp(log_odds), np.nan)
    expected = np.where(is_tested, pair_totals * expit(log_odds), counts)
    expected = np.where(np.isnan(counts), imputed_counts, expected)
    sqrt_odds = _compute_sqrt_odds(expected)
    bias = np.sqrt(np.diag(counts) / counts[0, 0] * np.exp(log_odds[0]))
    bias = np.where(is_connected[0], bias, np.nan)

    tested_counts = counts[is_tested]
    g_squared = max(2 * xlogy(tested_counts, tested_counts / expected[is_tested]).sum(), 0.0)
    degrees_of_freedom = is_tested.sum() // 2 - (len(counts) - component_count)
    p_value = chdtrc(degrees_of_freedom, g_squared) if degrees_of_freedom else np.nan
    eta = sqrt_odds * sqrt_odds.T
    return ChoiceFit(eta, bias, expected, g_squared, degrees_of_freedom, p_value)


def _fit_bradley_terry(pair_counts: Array) -> Array:
    """Estimate scores, where `pair_counts[i, j]` counts the choices of j over i."""

    def compute_loss_and_gradient(scores: Array) -> tuple[float, Array]:
        log_odds = scores - scores[:, None]
        residuals = pair_counts * expit(-log_odds)
        return -(pair_counts * log_expit(log_odds)).sum(), residuals.sum(1) - residuals.sum(0)

    def compute_hessian(scores: Array) -> Array:
        log_odds = scores - scores[:, None]
        weights = (pair_counts + pair_counts.T) * expit(log_odds) * expit(-log_odds)
        return np.diag(weights.sum(1)) - weights

    return minimize(
        compute_loss_and_gradient,
        np.zeros(len(pair_counts)),
        jac=True,
        hess=compute_hessian,
        method="trust-ncg",
        tol=1e-10,
    ).x


def _compute_sqrt_odds(confusion: Array) -> Array:
    """Compute the square root of each response's odds against the correct response."""
    return np.sqrt(confusion / np.diagonal(confusion, axis1=-2, axis2=-1)[..., None])


def _validate_confusion_matrix(name: str, confusion: Array) -> None:
    row_count, column_count = confusion.shape[-2:]
    if row_count != column_count or row_count < 2:
        raise InputError(
            f"{name} must be square and at least 2 by 2; got {row_count} by {column_count}. "
            "Give one row per stimulus, with its correct response on the diagonal."
        )
    validation.validate_non_negative(name, confusion[~np.isnan(confusion)])
    validation.validate_positive(f"The diagonal of {name}", np.diagonal(confusion, 0, -2, -1))
