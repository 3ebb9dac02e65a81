"""Exact dynamics of an operator when stimuli are drawn independently."""

from typing import Any

import numpy as np

from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.numerics import (
    compute_complement,
    compute_log_decay,
    compute_log_retention,
    interpolate_decay,
    normalize_weights,
)
from bayes_models.theory.operator import (
    OPERATOR_DIMS,
    STATE_DIMS,
    Operator,
    marginalize_feedback,
    update_state,
    validate_initial_state,
)

_SCHEDULE_DIMS = {"operator": OPERATOR_DIMS, "probabilities": "stimulus"}


@declare_core_dims(STATE_DIMS, initial=STATE_DIMS, **_SCHEDULE_DIMS)
def asymptote(operator: Operator, probabilities: Array, initial: Array | None = None) -> Array:
    """Compute the limit of the mean state.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    initial : array_like, [..., stimulus, response], optional
        The state on trial 1. It affects only a row that no trial updates, which is otherwise NaN.

    Returns
    -------
    array, [..., stimulus, response]
        The long-run probability of each response to each stimulus.

    Raises
    ------
    InputError
        If `probabilities` or a row of `initial` is not a distribution of the operator's size.

    References
    ----------
    Bush, Luce & Rose (1964), Theorems 1 and 3-6: equations 6, 7, 31, 35, 37-41 and 43.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.asymptote(theory.two_choice([0.2, 0.1], [0.3, 0.5]), 0.5).round(3).tolist()
    [[0.8, 0.2], [0.375, 0.625]]
    """
    weighted_rates = _compute_event_probabilities(operator, probabilities) * operator.rates
    weighted_targets = np.einsum("...ei,...eij->...ij", weighted_rates, operator.targets)
    return normalize_weights(weighted_targets, validate_initial_state(operator, initial))


@declare_core_dims("stimulus", **_SCHEDULE_DIMS)
def convergence_rate(operator: Operator, probabilities: Array) -> Array:
    """Compute κ, the rate at which each row of the mean state approaches its asymptote.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.

    Returns
    -------
    array, [..., stimulus]
        The proportion of the remaining distance that each row's mean covers on a trial.

    Raises
    ------
    InputError
        If `probabilities` is not a distribution over the operator's stimuli.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.convergence_rate(theory.two_choice(0.2, 0.5), 0.75).round(3).tolist()
    [0.175, 0.125]
    """
    return (_compute_event_probabilities(operator, probabilities) * operator.rates).sum(-2)


@declare_core_dims("stimulus", **_SCHEDULE_DIMS)
def half_life(operator: Operator, probabilities: Array) -> Array:
    """Compute the number of trials in which each row halves its distance to the asymptote.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.

    Returns
    -------
    array, [..., stimulus]
        The half-life of each row of the mean state; infinite for a row that no trial updates.

    Raises
    ------
    InputError
        If `probabilities` is not a distribution over the operator's stimuli.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.half_life(theory.two_choice([0.2, 0.1], [0.3, 0.5]), 0.5).round(1).tolist()
    [5.2, 8.3]
    """
    return np.log(2) / abs(_compute_log_mean_retention(operator, probabilities))


@declare_core_dims(f"trial {STATE_DIMS}", trials="trial", initial=STATE_DIMS, **_SCHEDULE_DIMS)
def learning_curve(
    operator: Operator, probabilities: Array, trials: Array, initial: Array
) -> Array:
    """Compute the mean state on each of the given trials.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    trials : array_like, [trial]
        Trial numbers, counted from 1.
    initial : array_like, [..., stimulus, response]
        The state on trial 1. With two responses, the first one's probability suffices.

    Returns
    -------
    array, [..., trial, stimulus, response]
        The mean probability of each response to each stimulus, before that trial's update.

    Raises
    ------
    InputError
        If `trials` are not positive integers, or `probabilities` or a row of `initial` is not a
        distribution of the operator's size.

    Examples
    --------
    >>> from bayes_models import theory
    >>> curve = theory.learning_curve(theory.two_choice(0.2, 0.25), 0.5, [1, 10, 100], initial=0.5)
    >>> curve[:, 0, 0].round(2).tolist()
    [0.5, 0.71, 0.8]
    """
    step_counts = validation.validate_positive_integers("trials", trials) - 1
    start = np.asarray(validate_initial_state(operator, initial))[..., None, :, :]
    limit = asymptote(operator, probabilities, initial)[..., None, :, :]
    log_decay = _compute_row_log_decay(operator, probabilities, step_counts)
    return interpolate_decay(start, limit, log_decay[..., None])


@declare_core_dims(STATE_DIMS, **_SCHEDULE_DIMS)
def stationary_variance(operator: Operator, probabilities: Array) -> Array:
    """Compute the long-run variance of each entry of the state.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.

    Returns
    -------
    array, [..., stimulus, response]
        The variance over trials; 0 for a row that no trial updates.

    Raises
    ------
    InputError
        If `probabilities` is not a distribution over the operator's stimuli.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.stationary_variance(theory.two_choice(0.4, 1), 0.5)[:, 0].round(4).tolist()
    [0.0625, 0.0625]
    """
    event_probabilities = _compute_event_probabilities(operator, probabilities)
    increments = _compute_increments(operator, probabilities)
    increment_variance = (event_probabilities[..., None] * increments**2).sum(-3)
    damping = (event_probabilities * operator.rates * (1 + operator.retention)).sum(-2)[..., None]
    return np.where(damping > 0, increment_variance / damping, 0.0)


@declare_core_dims(f"{STATE_DIMS} other_stimulus other_response", **_SCHEDULE_DIMS)
def stationary_covariance(operator: Operator, probabilities: Array) -> Array:
    """Compute the long-run covariance of every two entries of the state.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.

    Returns
    -------
    array, [..., stimulus, response, other_stimulus, other_response]
        The covariance over trials; 0 for a row that no trial updates.

    Raises
    ------
    InputError
        If `probabilities` is not a distribution over the operator's stimuli.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.stationary_covariance(theory.two_choice(0.4, 1), 0.5)[0, 0, 1].round(4).tolist()
    [0.0625, -0.0625]
    """
    event_probabilities = _compute_event_probabilities(operator, probabilities)
    increments = _compute_increments(operator, probabilities)
    increment_covariance = np.einsum(
        "...eij,...ekl->...ijkl", event_probabilities[..., None] * increments, increments
    )
    weighted_rates = event_probabilities * operator.rates
    damping = weighted_rates.sum(-2)[..., None] + operator.retention.mT @ weighted_rates
    damping = damping[..., None, :, None]
    return np.where(damping > 0, increment_covariance / damping, 0.0)


@declare_core_dims("lag stimulus", lags="lag", **_SCHEDULE_DIMS)
def autocorrelation(operator: Operator, probabilities: Array, lags: Array) -> Array:
    """Compute the long-run autocorrelation of each row of the state.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    lags : array_like, [lag]
        Lags in trials, counted from 1.

    Returns
    -------
    array, [..., lag, stimulus]
        The correlation of any entry of the row with itself that many trials later.

    Raises
    ------
    InputError
        If `lags` are not positive integers, or `probabilities` is not a distribution over the
        operator's stimuli.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.autocorrelation(theory.two_choice(0.2, 1), 0.5, [1, 2])[:, 0].round(3).tolist()
    [0.8, 0.64]
    """
    lags = validation.validate_positive_integers("lags", lags)
    return np.exp(_compute_row_log_decay(operator, probabilities, lags))


@declare_core_dims(f"lag shown {STATE_DIMS}", lags="lag", **_SCHEDULE_DIMS)
def lag_effect(operator: Operator, probabilities: Array, lags: Array) -> Array:
    """Compute the effect of an earlier stimulus on the long-run mean state.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    lags : array_like, [lag]
        Lags in trials, counted from 1.

    Returns
    -------
    array, [..., lag, shown, stimulus, response]
        The mean state given the stimulus shown that many trials earlier, minus the asymptote.
        Random feedback is averaged out.

    Raises
    ------
    InputError
        If `lags` are not positive integers, or `probabilities` is not a distribution over the
        operator's stimuli.

    Examples
    --------
    >>> from bayes_models import theory
    >>> effect = theory.lag_effect(theory.two_choice(0.2, 0.25), 0.5, lags=[1, 2])
    >>> effect[:, 0, 0, 0].round(3).tolist()
    [0.04, 0.035]
    """
    step_counts = validation.validate_positive_integers("lags", lags) - 1
    decay = np.exp(_compute_row_log_decay(operator, probabilities, step_counts))
    increments = _compute_increments(marginalize_feedback(operator), probabilities)
    return decay[..., None, :, None] * increments[..., None, :, :, :]


@declare_core_dims(STATE_DIMS, initial=STATE_DIMS, **_SCHEDULE_DIMS)
def state_after(
    operator: Operator, probabilities: Array, events: Any, initial: Array | None = None
) -> Array:
    """Compute the long-run mean state, conditional on the most recent events.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    events : sequence of int
        Event codes, oldest first. They are stimulus codes, except under partial reinforcement;
        see `Operator`.
    initial : array_like, [..., stimulus, response], optional
        The state on trial 1. It affects only a row that no trial updates, which is otherwise NaN.

    Returns
    -------
    array, [..., stimulus, response]
        The mean state after the last event.

    Raises
    ------
    InputError
        If `events` is empty or holds an invalid code, or `probabilities` or a row of `initial` is
        not a distribution of the operator's size.

    References
    ----------
    Bush, Luce & Rose (1964), equations 13 and 14.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.state_after(theory.two_choice(0.2, 0.25), 0.5, [0])[:, 0].round(3).tolist()
    [0.84, 0.24]
    """
    state = asymptote(operator, probabilities, initial)
    for event in validation.validate_codes("events", events, operator.rates.shape[-2]):
        state = update_state(operator, state, event)
    return state


@declare_core_dims("response", initial=STATE_DIMS, **_SCHEDULE_DIMS)
def sequence_frequency(
    operator: Operator, probabilities: Array, stimuli: Any, initial: Array | None = None
) -> Array:
    """Compute the long-run frequency of a stimulus sequence that ends in each response.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    stimuli : sequence of int
        Stimulus codes of consecutive trials, oldest first.
    initial : array_like, [..., stimulus, response], optional
        The state on trial 1. It affects only a row that no trial updates, which is otherwise NaN.

    Returns
    -------
    array, [..., response]
        The joint probability of the sequence and of each response to its last stimulus.

    Raises
    ------
    InputError
        If `stimuli` is empty or holds an invalid code, or `probabilities` or a row of `initial` is
        not a distribution of the operator's size.

    References
    ----------
    Bush, Luce & Rose (1964), equations 13 and 14.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.sequence_frequency(theory.two_choice(0.2, 0.25), 0.5, [0, 0]).round(3).tolist()
    [0.21, 0.04]
    """
    probabilities = _validate_probabilities(operator, probabilities)
    stimuli = validation.validate_codes("stimuli", stimuli, probabilities.shape[-1])
    state = asymptote(operator, probabilities, initial)
    if len(stimuli) > 1:
        state = state_after(marginalize_feedback(operator), probabilities, stimuli[:-1], initial)
    return probabilities[..., stimuli].prod(-1, keepdims=True) * state[..., stimuli[-1], :]


@declare_core_dims(STATE_DIMS, initial=STATE_DIMS, **_SCHEDULE_DIMS)
def proportion_variance(
    operator: Operator, probabilities: Array, initial: Array | None = None
) -> Array:
    """Compute the asymptotic variance of the response proportions in one run.

    It exceeds the binomial variance, because the state fluctuates from trial to trial.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    probabilities : array_like, [..., stimulus]
        The probability of each stimulus. With two stimuli, the first one's suffices.
    initial : array_like, [..., stimulus, response], optional
        The state on trial 1. It affects only a row that no trial updates, which is otherwise NaN.

    Returns
    -------
    array, [..., stimulus, response]
        The limit of N Var(p̂) for a run of N trials. Divide by N and take the square root for a
        standard error.

    Raises
    ------
    InputError
        If `probabilities` or a row of `initial` is not a distribution of the operator's size.

    References
    ----------
    Bush, Luce & Rose (1964), equations 11 and 12, which define the proportions.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.proportion_variance(theory.two_choice(0.4, 1), 0.5)[:, 0].round(4).tolist()
    [0.6875, 0.6875]
    """
    mean = asymptote(operator, probabilities, initial)
    stimulus_probabilities = _validate_probabilities(operator, probabilities)[..., None]
    binomial_variance = mean * compute_complement(mean) / stimulus_probabilities
    self_retention = np.diagonal(operator.events @ operator.retention, axis1=-2, axis2=-1)
    kappa = convergence_rate(operator, probabilities)
    correlation_factor = np.where(kappa > 0, 2 * self_retention / kappa, 0.0)[..., None]
    return binomial_variance + correlation_factor * stationary_variance(operator, probabilities)


def _validate_probabilities(operator: Operator, probabilities: Array) -> Array:
    stimulus_count = operator.events.shape[-2]
    return validation.validate_distribution("probabilities", probabilities, stimulus_count)


def _compute_event_probabilities(operator: Operator, probabilities: Array) -> Array:
    """Compute each event's marginal probability, as [..., event, 1]."""
    return operator.events.mT @ _validate_probabilities(operator, probabilities)[..., None]


def _compute_log_mean_retention(operator: Operator, probabilities: Array) -> Array:
    retention = (_compute_event_probabilities(operator, probabilities) * operator.retention).sum(-2)
    return compute_log_retention(convergence_rate(operator, probabilities), retention)


def _compute_row_log_decay(operator: Operator, probabilities: Array, step_counts: Array) -> Array:
    """Compute ln (1 - κ)^n for each n in `step_counts`, as [..., step, stimulus]."""
    log_retention = _compute_log_mean_retention(operator, probabilities)
    return compute_log_decay(log_retention[..., None, :], step_counts[..., None])


def _compute_increments(operator: Operator, probabilities: Array) -> Array:
    """Compute w (T - p∞), the change that each event makes to a state at the asymptote."""
    weighted_rates = _compute_event_probabilities(operator, probabilities) * operator.rates
    event_weights = normalize_weights(weighted_rates.mT, fallback=0.0).mT[..., None]
    # p∞ can be within rounding error of the dominant event's target, so use that as the origin.
    event_codes = np.arange(weighted_rates.shape[-2])[:, None]
    is_dominant = event_codes == weighted_rates.argmax(-2, keepdims=True)
    targets = operator.targets
    origin = np.einsum("...ei,...eij->...ij", is_dominant, targets)[..., None, :, :]
    offset = targets * compute_complement(origin) - compute_complement(targets) * origin
    return operator.rates[..., None] * (offset - (event_weights * offset).sum(-3, keepdims=True))
