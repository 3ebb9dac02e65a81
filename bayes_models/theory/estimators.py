"""Classical estimators of the two-choice model from one run, with standard errors."""

from typing import Any, NamedTuple

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.bernoulli import convergence_rate, stationary_covariance
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.operator import Operator

# The stimulus codes of the cells A, B, C and D.
_PREVIOUS_STIMULUS = np.array([0, 1, 0, 1])
_CURRENT_STIMULUS = np.array([0, 0, 1, 1])
_COMPLEX_STEP = 1e-30


class MomentEstimates(NamedTuple):
    """Moment estimates or their standard errors, unclipped, and NaN where undefined.

    Parameters
    ----------
    proportions : array, [..., stimulus]
        The proportions p̂ and q̂ of the first response (BLR 11, 12).
    cells : array, [..., transition]
        That proportion when the (previous, current) stimuli are (1,1), (2,1), (1,2) and (2,2).
    theta : array, [..., response]
        The learning rates. They come from `cells`, with all proportions taken over trials 2 to N.
    phi : array, [..., stimulus]
        The learning rate of the other row after each stimulus, estimated likewise.
    eta : array, [..., stimulus]
        The confusion φ/θ between the stimuli: 0 is perfect discrimination and 1 is none.
    symmetric_eta, b : array, [...]
        The confusion and the bias from p̂ and q̂ alone, which are valid only if η1 = η2 (BLR 9, 10).

    Examples
    --------
    >>> from bayes_models import theory
    >>> estimates = theory.moment_estimates([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 0])
    >>> float(estimates.symmetric_eta.round(3)), float(estimates.b.round(3))
    (0.5, 1.0)
    """

    proportions: Any
    cells: Any
    theta: Any
    phi: Any
    eta: Any
    symmetric_eta: Any
    b: Any


_RESULT_DIMS = MomentEstimates("stimulus", "transition", "response", "stimulus", "stimulus", "", "")


@declare_core_dims(_RESULT_DIMS, stimuli="trial", responses="trial")
def moment_estimates(stimuli: Array, responses: Array) -> MomentEstimates:
    """Estimate the two-choice model from one run with independent stimuli.

    The estimates are consistent, but are not maximum likelihood.

    Parameters
    ----------
    stimuli, responses : array_like, [..., trial]
        The code of each trial's stimulus and response, 0 or 1, in trial order.

    Returns
    -------
    MomentEstimates
        The response proportions, and the estimates of θ, φ, η and b.

    Raises
    ------
    InputError
        If the lengths differ or are below 2, or a code is neither 0 nor 1.

    References
    ----------
    Bush, Luce & Rose (1964), Theorem 2 and equations 11-13.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.moment_estimates([0, 0, 1, 1, 0, 0], [0, 1, 1, 0, 0, 0]).proportions.tolist()
    [0.75, 0.5]
    """
    estimates = _compute_estimates(_compute_proportions(stimuli, responses))
    return MomentEstimates(*(np.where(np.isfinite(value), value, np.nan) for value in estimates))


@declare_core_dims(_RESULT_DIMS, stimuli="trial", responses="trial")
def moment_standard_errors(stimuli: Array, responses: Array) -> MomentEstimates:
    """Compute large-sample standard errors of `moment_estimates`.

    They apply the delta method to the model's exact long-run covariance of the proportions, so
    they allow for the fluctuation of the state. The run must be many half-lives long. The errors
    of `eta` are those of a ratio, and are unreliable unless `theta` is several standard errors
    from 0.

    Parameters
    ----------
    stimuli, responses : array_like, [..., trial]
        The code of each trial's stimulus and response, 0 or 1, in trial order.

    Returns
    -------
    MomentEstimates
        The standard error of each estimate.

    Raises
    ------
    InputError
        If the lengths differ or are below 2, or a code is neither 0 nor 1.

    Examples
    --------
    Responses that are independent of the stimuli have errors near the binomial √(0.25 / 5000).

    >>> import numpy as np
    >>> from bayes_models import theory
    >>> stimuli, responses = np.random.default_rng(0).integers(2, size=(2, 10_000))
    >>> theory.moment_standard_errors(stimuli, responses).proportions.round(2).tolist()
    [0.01, 0.01]
    """
    proportions = _compute_proportions(stimuli, responses)
    trial_count = stimuli.shape[-1]
    second_frequency = stimuli.mean(-1)
    is_defined = np.isfinite(proportions).all(-1) & np.all((proportions[..., :2] % 1) > 0, axis=-1)
    frequencies = np.stack([1 - second_frequency, second_frequency], axis=-1)
    covariance = _compute_proportion_covariance(
        np.where(is_defined[..., None], proportions, 0.5),
        np.where(is_defined[..., None], frequencies, 0.5),
        trial_count,
    )
    covariance = np.where(is_defined[..., None, None], covariance / trial_count, np.nan)

    # Complex steps give exact derivatives. The last two proportions equal p̂ and q̂ to first order.
    directions = np.eye(6)[:, [0, 1, 2, 3, 4, 5, 0, 1]]
    errors = []
    for estimate in _compute_estimates(proportions[..., None, :] + 1j * _COMPLEX_STEP * directions):
        jacobian = estimate.imag.reshape(*proportions.shape[:-1], 6, -1) / _COMPLEX_STEP
        error = np.sqrt((jacobian * (covariance @ jacobian)).sum(-2))
        errors.append(error if estimate.ndim > proportions.ndim else error[..., 0])
    return MomentEstimates(*errors)


def _compute_proportions(stimuli: Array, responses: Array) -> Array:
    """Compute p̂, q̂, the four cells, and then p̂ and q̂ without trial 1."""
    if stimuli.shape[-1] != responses.shape[-1] or stimuli.shape[-1] < 2:
        raise InputError(
            "stimuli and responses must have the same length of at least 2; "
            f"got {stimuli.shape[-1]} and {responses.shape[-1]}."
        )
    validation.validate_codes("stimuli", stimuli.ravel(), 2)
    validation.validate_codes("responses", responses.ravel(), 2)
    is_first_response = responses[..., None, :] == 0
    stimulus_masks = stimuli[..., None, :] == np.arange(2)[:, None]
    cell_masks = (
        stimulus_masks[..., _PREVIOUS_STIMULUS, :-1] & stimulus_masks[..., _CURRENT_STIMULUS, 1:]
    )
    groups = [
        (stimulus_masks, is_first_response),
        (cell_masks, is_first_response[..., 1:]),
        (stimulus_masks[..., 1:], is_first_response[..., 1:]),
    ]
    return np.concatenate(
        [(mask & is_counted).sum(-1) / mask.sum(-1) for mask, is_counted in groups], axis=-1
    )


def _compute_estimates(proportions: Array) -> MomentEstimates:
    p_all, q_all, cell_a, cell_b, cell_c, cell_d, p, q = np.moveaxis(proportions, -1, 0)
    theta = np.stack([(cell_a - p) / (1 - p), (q - cell_d) / q], axis=-1)
    phi = np.stack([(cell_c - q) / (1 - q), (p - cell_b) / p], axis=-1)
    miss_odds = (1 - p_all) / p_all
    rejection_odds = (1 - q_all) / q_all
    return MomentEstimates(
        proportions=proportions[..., :2],
        cells=proportions[..., 2:6],
        theta=theta,
        phi=phi,
        eta=phi / theta,
        symmetric_eta=np.sqrt(miss_odds / rejection_odds),
        b=np.sqrt(miss_odds * rejection_odds),
    )


def _build_matching_operator(
    proportions: Array, probabilities: Array, trial_count: int
) -> Operator:
    """Build a valid operator with the observed asymptotes and the closest lag-1 effects."""
    state = np.stack([proportions[..., :2], 1 - proportions[..., :2]], axis=-2)
    rates_per_kappa = state / probabilities[..., None]
    lag_one_effect = proportions[..., [2, 4]] - proportions[..., [3, 5]]
    kappa = lag_one_effect / rates_per_kappa.prod(-2)
    kappa = np.minimum(np.maximum(kappa, 1 / trial_count), 1 / rates_per_kappa.max(-2))
    rates = kappa[..., None, :] * rates_per_kappa
    return Operator(rates, 1 - rates, np.eye(2)[:, None, :].repeat(2, axis=1), np.eye(2))


def _compute_proportion_covariance(
    proportions: Array, probabilities: Array, trial_count: int
) -> Array:
    """Compute the limit of N times the covariance matrix of p̂, q̂ and the four cells."""
    operator = _build_matching_operator(proportions, probabilities, trial_count)
    state_covariance = stationary_covariance(operator, probabilities)[..., :, 0, :, 0]
    kappa = convergence_rate(operator, probabilities)[..., None, :]
    retention = operator.retention
    row = np.concatenate([[0, 1], _CURRENT_STIMULUS])

    # A proportion's error on a trial is its row's deviation at the start of the proportion's
    # stimulus sequence, times the retention since. `previous_retention[s, i]` is the retention of
    # row i on the previous trial of proportion s.
    previous_retention = np.concatenate(
        [np.ones_like(retention), retention[..., _PREVIOUS_STIMULUS, :]], axis=-2
    )
    row_retention = previous_retention[..., np.arange(6), row]
    overlaps = np.concatenate([np.zeros((6, 2)), row[:, None] == _PREVIOUS_STIMULUS], axis=-1)
    lag_sum = (retention / kappa)[..., row[:, None], row] + overlaps / probabilities[..., row, None]
    lagged_covariance = (
        row_retention[..., None]
        * row_retention[..., None, :]
        * previous_retention[..., row]
        * lag_sum
        * state_covariance[..., row[:, None], row]
    )

    frequency = probabilities[..., row]
    frequency[..., 2:] *= probabilities[..., _PREVIOUS_STIMULUS]
    response_variance = proportions[..., :6] * (1 - proportions[..., :6])
    binomial_covariance = np.eye(6) * (response_variance / frequency)[..., None]
    # A cell's trials are a subset of those of its current stimulus.
    subset_covariance = np.zeros_like(binomial_covariance)
    subset_covariance[..., _CURRENT_STIMULUS, np.arange(2, 6)] = (
        response_variance[..., 2:] / probabilities[..., _CURRENT_STIMULUS]
    )
    same_trial_covariance = binomial_covariance + subset_covariance + subset_covariance.mT
    return same_trial_covariance + lagged_covariance + lagged_covariance.mT
