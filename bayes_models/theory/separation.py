"""α′: how sharply a subject's two response classes split the axis (de Leeuw, sections 7, 8)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.numerics import find_roots_on_grid
from bayes_models.theory.selection import compute_logistic_moments, compute_probit_moments

_MOMENT_FUNCTIONS = {
    "cutoff": compute_probit_moments,
    "probit": compute_probit_moments,
    "logistic": compute_logistic_moments,
}
# The direction of I and of II on the log-likelihood axis.
_SIGNS = np.array([1.0, -1.0])


class ResponseClasses(NamedTuple):
    """The stimuli called "I" and those called "II", on the log-likelihood axis.

    Parameters
    ----------
    share : array, [...]
        The proportion Q of stimuli called "I".
    mean, variance : array, [..., response]
        The moments of the log-likelihood ratio L in each response class.
    alpha_prime : array, [...]
        The difference of the means divided by the square root of the mean variance. It is on the
        scale of √α and can exceed it, so it is not a measure of sensitivity.

    Examples
    --------
    >>> from bayes_models import theory
    >>> classes = theory.observed_alpha_prime([1, 3, -1, -3], [0, 0, 1, 1])
    >>> float(classes.share), classes.mean.tolist(), classes.variance.tolist()
    (0.5, [2.0, -2.0], [1.0, 1.0])
    """

    share: Any
    mean: Any
    variance: Any
    alpha_prime: Any


_RESULT_DIMS = ResponseClasses("", "response", "response", "")


@declare_core_dims(_RESULT_DIMS, values="trial", responses="trial")
def observed_alpha_prime(values: Array, responses: Array) -> ResponseClasses:
    """Compute α′ from a subject's trials.

    Parameters
    ----------
    values : array_like, [..., trial]
        Each stimulus's log-likelihood ratio L.
    responses : array_like, [..., trial]
        Each response's code: 0 for "I" and 1 for "II".

    Returns
    -------
    ResponseClasses
        The sample moments, with divisor n, and α′. If a response never occurs, its moments and α′
        are NaN.

    Raises
    ------
    InputError
        If the lengths differ, `values` is not finite, or a response is neither 0 nor 1.

    References
    ----------
    De Leeuw (1968), equations 7.1-7.3.

    Examples
    --------
    >>> from bayes_models import theory
    >>> float(theory.observed_alpha_prime([1, 3, -1, -3], [0, 0, 1, 1]).alpha_prime)
    4.0
    """
    if values.shape[-1] != responses.shape[-1]:
        raise InputError(
            "values and responses must have the same length; "
            f"got {values.shape[-1]} and {responses.shape[-1]}."
        )
    validation.validate_codes("responses", responses.ravel(), 2)
    return compute_response_classes(validation.validate_finite("values", values), 1.0 - responses)


def compute_response_classes(values: Array, first_weights: Array) -> ResponseClasses:
    """Return the weighted moments of `values`, from each trial's weight in the first class."""
    values = values[..., None, :]
    class_weights = np.stack([first_weights, 1 - first_weights], axis=-2)
    class_counts = class_weights.sum(-1)
    # Subtracting one of the values preserves a small difference between large means.
    centered = values - values[..., :1]
    centered_mean = np.vecdot(class_weights, centered) / class_counts
    variance = np.vecdot(class_weights, (centered - centered_mean[..., None]) ** 2) / class_counts
    return ResponseClasses(
        share=class_counts[..., 0] / class_counts.sum(-1),
        mean=np.vecdot(class_weights, values) / class_counts,
        variance=variance,
        alpha_prime=centered_mean @ _SIGNS / np.sqrt(variance.mean(-1)),
    )


@declare_core_dims(_RESULT_DIMS, alpha="", p="", cutoff="", noise="")
def alpha_prime(
    alpha: Array, p: Any = 0.5, cutoff: Any = 0.0, noise: Any = 0.0, rule: str = "probit"
) -> ResponseClasses:
    """Compute α′ of a subject who responds "I" with probability F((L - cutoff)/noise).

    Parameters
    ----------
    alpha : array_like, [...]
        The squared Mahalanobis distance between the concepts, as in `Concepts.alpha`.
    p : array_like, [...], default 0.5
        The probability of concept I.
    cutoff, noise : array_like, [...], default 0
        The cut-off a and the noise τ, in units of L. Without noise, every rule is a sharp cut-off.
    rule : {"probit", "logistic", "cutoff"}, default "probit"
        The function F. The rule "cutoff" takes no noise.

    Returns
    -------
    ResponseClasses
        The exact moments of the two response classes, and α′.

    Raises
    ------
    InputError
        If `alpha` is not positive, `p` is outside [0, 1], `noise` is negative, an argument is not
        finite, `rule` is unknown, or `rule` is "cutoff" and `noise` is not 0.

    References
    ----------
    De Leeuw (1968), equations 7.1-7.3 and 8.1-8.5.

    Examples
    --------
    >>> from bayes_models import theory
    >>> float(theory.alpha_prime(1.0).alpha_prime.round(3))
    2.676
    >>> float(theory.alpha_prime(2.25, noise=1, rule="logistic").alpha_prime.round(3))
    1.5
    """
    if rule not in _MOMENT_FUNCTIONS:
        raise InputError(f"rule must be one of {list(_MOMENT_FUNCTIONS)}; got {rule!r}.")
    if rule == "cutoff" and np.any(noise != 0):
        raise InputError("noise must be 0 with rule='cutoff'. Use rule='probit' or 'logistic'.")
    d_prime = np.sqrt(validation.validate_positive("alpha", alpha))[..., None]
    scaled_cutoff = validation.validate_finite("cutoff", cutoff)[..., None] / d_prime
    scaled_noise = validation.validate_non_negative("noise", noise)[..., None] / d_prime
    thresholds = _compute_thresholds(scaled_cutoff, d_prime)
    # Each moment is [..., response, concept], in standard deviations towards the response's side.
    moments = _MOMENT_FUNCTIONS[rule](thresholds, scaled_noise[..., None])
    log_mass, mean_shift, selected_variance = np.moveaxis(moments, -1, 0)

    # The moments of a class with most of the mass are more precise when derived from the other's.
    other_mass = np.exp(log_mass[..., ::-1, :])
    is_majority = log_mass > np.log(0.5)
    shift_from_other = mean_shift[..., ::-1, :] * other_mass / (1 - other_mass)
    mean_shift = np.where(is_majority, shift_from_other, mean_shift)
    log_mass = np.where(is_majority, np.log1p(-other_mass), log_mass)
    # The log masses of nearly equal concepts cancel; their difference is `mean_shift` integrated.
    is_nearly_equal = d_prime / np.hypot(1, scaled_noise) < 2e-5
    log_mass_ratio = np.where(
        is_nearly_equal, _SIGNS * d_prime * mean_shift.mean(-1), log_mass @ _SIGNS
    )
    log_odds = logit(validation.validate_unit_interval("p", p))[..., None] + log_mass_ratio
    weights = expit(log_odds[..., None] * _SIGNS)
    class_shift = (weights * mean_shift).sum(-1)
    mean = d_prime / 2 * np.tanh(log_odds / 2) + _SIGNS * class_shift
    within_variance = (weights * selected_variance).sum(-1)
    variance = within_variance + _compute_between_variance(weights, mean_shift, d_prime)
    # P(concept I | "I") - P(concept I | "II"), without cancellation.
    weight_difference = (
        -weights[..., 0, 0] * weights[..., 1, 1] * np.expm1(-log_mass_ratio @ _SIGNS)
    )
    mean_difference = d_prime[..., 0] * weight_difference + class_shift.sum(-1)
    return ResponseClasses(
        share=p * np.exp(log_mass[..., 0, 0]) + (1 - p) * np.exp(log_mass[..., 0, 1]),
        mean=d_prime * mean,
        variance=alpha[..., None] * variance,
        alpha_prime=mean_difference / np.sqrt(variance.mean(-1)),
    )


@declare_core_dims("root", alpha="", p="")
def equal_spread_cutoffs(alpha: Array, p: Any = 0.5) -> Array:
    """Find the sharp cut-offs that give both response classes the same variance.

    A grid search finds them, and can miss two cut-offs that nearly coincide.

    Parameters
    ----------
    alpha : array_like, [...]
        The squared Mahalanobis distance between the concepts, in (0, 5000].
    p : array_like, [...], default 0.5
        The probability of concept I, in (0, 1).

    Returns
    -------
    array, [..., root]
        One or three cut-offs in increasing order, padded with NaN to a length of 3.

    Raises
    ------
    InputError
        If `alpha` or `p` is outside its range.

    References
    ----------
    De Leeuw (1968), section 8.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.equal_spread_cutoffs(16, p=0.99).round(2).tolist()
    [-1.63, 1.36, 5.02]
    """
    validation.validate_entries("alpha", alpha, (alpha > 0) & (alpha <= 5000), "in (0, 5000]")
    validation.validate_open_unit_interval("p", p)
    d_prime = np.sqrt(alpha)
    search_radius = d_prime / 2 + 10
    grid = np.arange(-400, 401) / 400
    roots = find_roots_on_grid(_compute_variance_difference, grid, search_radius, d_prime, p)
    return roots * (search_radius * d_prime)[..., None]


def _compute_thresholds(scaled_cutoff: Array, d_prime: Array) -> Array:
    """Compute the cut-off's z-score, signed towards each response, as [..., response, concept]."""
    return _SIGNS[:, None] * (scaled_cutoff - _SIGNS * d_prime / 2)[..., None, :]


def _compute_between_variance(weights: Array, mean_shift: Array, d_prime: Array) -> Array:
    """Compute the part of each response class's variance that lies between the concepts."""
    return weights.prod(-1) * (d_prime + _SIGNS * (mean_shift @ _SIGNS)) ** 2


def _compute_variance_difference(
    position: Array, search_radius: Array, d_prime: Array, p: Array
) -> Array:
    thresholds = _compute_thresholds((position * search_radius)[..., None], d_prime[..., None])
    log_mass, mean_shift, _ = np.moveaxis(compute_probit_moments(thresholds, np.zeros(())), -1, 0)
    weights = expit((logit(p)[..., None] + log_mass @ _SIGNS)[..., None] * _SIGNS)
    # Both variances round to α when the concepts are far apart, so compare their deviations from α.
    variance_reduction = (weights * mean_shift * (mean_shift - thresholds)).sum(-1)
    between_variance = _compute_between_variance(weights, mean_shift, d_prime[..., None])
    return (between_variance - variance_reduction) @ _SIGNS
