"""The update that the models of Bush, Luce & Rose share, and each model's tables for it."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.numerics import normalize_weights

STATE_DIMS = "stimulus response"


class Operator(NamedTuple):
    """A linear learning operator, as `two_choice` and the other constructors return it.

    After event e, row i of the state moves a proportion ``rates[e, i]`` of the way to
    ``targets[e, i]``. An event is the stimulus shown. Under partial reinforcement with m responses
    it is the pair of stimulus k and feedback h, with the code ``k * m + h``.

    Parameters
    ----------
    rates : array, [..., event, stimulus]
        The learning rate of each row of the state.
    retention : array, [..., event, stimulus]
        One minus `rates`, stored separately because the subtraction loses precision near 1.
    targets : array, [..., event, stimulus, response]
        The distribution that each row moves towards.
    events : array, [..., shown, event]
        The probability of each event, given the stimulus shown.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.two_choice(theta=0.2, eta=0.5).retention.tolist()
    [[0.8, 0.9], [0.9, 0.8]]
    """

    rates: Any
    retention: Any
    targets: Any
    events: Any


OPERATOR_DIMS = Operator("event stimulus", "event stimulus", f"event {STATE_DIMS}", "shown event")


def two_choice(theta: Any, eta: Any) -> Operator:
    """Build the operator of the two-choice model.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rates (θ1, θ2) in [0, 1], or one number for both.
    eta : array_like, [..., stimulus]
        The confusion between the stimuli, (η1, η2) or one number for both: 0 is perfect
        discrimination and 1 is none. After stimulus k, the other row learns at the rate η_k θ_k.
        A DataArray may instead be the table over ``stimulus`` and ``shown``.

    Returns
    -------
    Operator
        An operator with one event for each stimulus.

    Raises
    ------
    InputError
        If `theta` or `eta` is outside [0, 1] or does not have one or two entries.

    References
    ----------
    Bush, Luce & Rose (1964), equations 2-4.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.two_choice([0.2, 0.1], 0.5).rates.tolist()
    [[0.2, 0.1], [0.05, 0.1]]
    """
    return _build_two_choice(theta, convert_to_eta_pair(eta))


def partial_generalization(theta: Any, eta: Any, lambda_: Any) -> Operator:
    """Build the two-choice operator whose other row moves towards λ instead of 1.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rates (θ1, θ2) in [0, 1], or one number for both.
    eta : array_like, [..., stimulus]
        The confusion between the stimuli, (η1, η2) or one number for both: 0 is perfect
        discrimination and 1 is none. After stimulus k, the other row learns at the rate η_k θ_k.
        A DataArray may instead be the table over ``stimulus`` and ``shown``.
    lambda_ : array_like, [..., stimulus]
        After stimulus k, the other row's probability of response k moves towards λ_k, in [0, 1].
        A value of 1 gives `two_choice`.

    Returns
    -------
    Operator
        An operator with one event for each stimulus.

    Raises
    ------
    InputError
        If an argument is outside [0, 1] or does not have one or two entries.

    References
    ----------
    Bush, Luce & Rose (1964), equation 30.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.partial_generalization(0.2, 0.5, lambda_=0.75).targets[0].tolist()
    [[1.0, 0.0], [0.75, 0.25]]
    """
    return _build_partial_generalization(theta, convert_to_eta_pair(eta), lambda_)


def recognition(theta: Any, eta: Any) -> Operator:
    """Build the operator of the model with one response for each of m stimuli.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rate after each response is called correct, in [0, 1], or one number for all.
    eta : array_like, [..., stimulus, shown]
        The confusion between the stimulus updated (row) and the stimulus shown (column): 0 is
        perfect discrimination and 1 is none. The diagonal is 1, and one number stands for every
        other entry. A DataArray with ``stimulus`` alone has one value for each stimulus shown.

    Returns
    -------
    Operator
        An operator with one event for each stimulus.

    Raises
    ------
    InputError
        If a value is outside [0, 1], the diagonal of `eta` is not 1, the shapes disagree, or both
        arguments are scalars, which leaves m unknown.

    References
    ----------
    Bush, Luce & Rose (1964), equation 34.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.recognition([0.2, 0.2, 0.4], eta=0.25).rates[2].tolist()
    [0.1, 0.1, 0.4]
    """
    return _build_recognition(theta, _convert_to_eta_table(eta))


def partial_reinforcement(theta: Any, eta: Any, feedback: Any) -> Operator:
    """Build the operator of recognition with feedback that can be false.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rate after each response is called correct, in [0, 1], or one number for all.
    eta : array_like, [..., stimulus, shown]
        The confusion between the stimulus updated (row) and the stimulus shown (column): 0 is
        perfect discrimination and 1 is none. The diagonal is 1, and one number stands for every
        other entry. A DataArray with ``stimulus`` alone has one value for each stimulus shown.
    feedback : array_like, [..., stimulus, response]
        The matrix Π: the probability that each response is called correct after each stimulus.

    Returns
    -------
    Operator
        An operator with one event for each pair of stimulus and feedback.

    Raises
    ------
    InputError
        If a value is outside [0, 1], the diagonal of `eta` is not 1, a row of `feedback` does not
        sum to 1, or the shapes disagree.

    References
    ----------
    Bush, Luce & Rose (1964), equation 36.

    Examples
    --------
    >>> from bayes_models import theory
    >>> operator = theory.partial_reinforcement(0.2, 0, feedback=[[0.75, 0.25], [0.5, 0.5]])
    >>> theory.asymptote(operator, 0.5).round(3).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    return _build_partial_reinforcement(theta, _convert_to_eta_table(eta), feedback)


def discrimination(theta: Any, eta: Any, correct: Any) -> Operator:
    """Build the operator of the model in which several stimuli share a correct response.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rate after each response is called correct, in [0, 1], or one number for all.
    eta : array_like, [..., stimulus, shown]
        The confusion between the stimulus updated (row) and the stimulus shown (column): 0 is
        perfect discrimination and 1 is none. The diagonal is 1, and one number stands for every
        other entry. A DataArray with ``stimulus`` alone has one value for each stimulus shown.
    correct : sequence of int
        The 0-based code of each stimulus's correct response, in the order of the rows of `eta`.

    Returns
    -------
    Operator
        An operator with one event for each stimulus.

    Raises
    ------
    InputError
        If a value is outside [0, 1], the diagonal of `eta` is not 1, `correct` does not hold
        codes, or the shapes disagree.

    References
    ----------
    Bush, Luce & Rose (1964), equation 42.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.discrimination([0.2, 0.4], 0.5, correct=[0, 0, 1]).rates.tolist()
    [[0.2, 0.1, 0.1], [0.1, 0.2, 0.1], [0.2, 0.2, 0.4]]
    """
    return _build_discrimination(theta, _convert_to_eta_table(eta), correct)


def convert_to_eta_pair(eta: Any) -> Any:
    """Extract (η1, η2) from a labeled 2 by 2 table, and return any other value unchanged."""
    if not (isinstance(eta, xr.DataArray) and {"stimulus", "shown"} <= set(eta.dims)):
        return eta
    return _get_off_diagonal(eta)


def marginalize_feedback(operator: Operator) -> Operator:
    """Build the operator with one event per stimulus that has the same expected update."""
    weighted_targets = np.einsum(
        "...ke,...ei,...eij->...kij", operator.events, operator.rates, operator.targets
    )
    return Operator(
        operator.events @ operator.rates,
        operator.events @ operator.retention,
        normalize_weights(weighted_targets, fallback=0.0),
        np.eye(operator.events.shape[-2]),
    )


def update_state(operator: Operator, state: Array, event: int) -> Array:
    weighted_targets = operator.rates[..., event, :, None] * operator.targets[..., event, :, :]
    return operator.retention[..., event, :, None] * state + weighted_targets


def validate_initial_state(operator: Operator, initial: Array | None) -> Array | float:
    """Validate the state before trial 1, or return NaN if `initial` is None."""
    if initial is None:
        return np.nan
    return validation.validate_distribution("initial", initial, *operator.targets.shape[-2:])


def _convert_to_eta_table(eta: Any) -> Any:
    if isinstance(eta, xr.DataArray) and "stimulus" in eta.dims and "shown" not in eta.dims:
        return eta.rename(stimulus="shown")
    return eta


@declare_core_dims("stimulus", eta="stimulus shown")
def _get_off_diagonal(eta: Array) -> Array:
    return validation.broadcast_core_axes("eta", eta, 2, 2)[..., [1, 0], [0, 1]]


@declare_core_dims(OPERATOR_DIMS, theta="response", eta="stimulus")
def _build_two_choice(theta: Array, eta: Array) -> Operator:
    theta = validation.broadcast_core_axes("theta", theta, 2)
    return _build_recognition(theta, validation.broadcast_core_axes("eta", eta, 2)[..., None, :])


@declare_core_dims(OPERATOR_DIMS, theta="response", eta="stimulus", lambda_="stimulus")
def _build_partial_generalization(theta: Array, eta: Array, lambda_: Array) -> Operator:
    lambda_ = validation.broadcast_unit_values("lambda_", lambda_, 2)[..., None, None]
    is_diagonal = np.eye(2, dtype=bool)
    correct_target = np.where(is_diagonal[:, :, None], 1.0, lambda_)
    targets = np.where(is_diagonal[:, None, :], correct_target, 1 - correct_target)
    return _build_two_choice(theta, eta)._replace(targets=targets)


@declare_core_dims(OPERATOR_DIMS, theta="response", eta="stimulus shown")
def _build_recognition(theta: Array, eta: Array) -> Operator:
    stimulus_count = max(theta.shape[-1], *eta.shape[-2:])
    if stimulus_count < 2:
        raise InputError(
            "theta and eta are both scalars, so the number of responses is unknown. "
            "Give theta one value per response."
        )
    theta = validation.broadcast_core_axes("theta", theta, stimulus_count)
    return _build_discrimination(theta, eta, np.arange(stimulus_count))


@declare_core_dims(OPERATOR_DIMS, theta="response", eta="stimulus shown", feedback=STATE_DIMS)
def _build_partial_reinforcement(theta: Array, eta: Array, feedback: Array) -> Operator:
    response_count = max(feedback.shape[-1], 2)
    stimulus_count = max(feedback.shape[-2], *eta.shape[-2:])
    stimulus_count = response_count if stimulus_count == 1 else stimulus_count
    feedback = validation.validate_distribution(
        "feedback", feedback, stimulus_count, response_count
    )
    event_codes = np.arange(stimulus_count * response_count)
    event_stimulus, event_feedback = np.divmod(event_codes, response_count)
    events = np.eye(stimulus_count)[:, event_stimulus] * feedback[..., :, event_feedback]
    theta = validation.broadcast_core_axes("theta", theta, response_count)
    return _build_operator(theta, eta, event_stimulus, event_feedback, events)


@declare_core_dims(OPERATOR_DIMS, theta="response", eta="stimulus shown")
def _build_discrimination(theta: Array, eta: Array, correct: Any) -> Operator:
    correct = validation.validate_codes("correct", correct)
    response_count = max(int(correct.max()) + 1, theta.shape[-1], 2)
    theta = validation.broadcast_core_axes("theta", theta, response_count)
    return _build_operator(theta, eta, np.arange(len(correct)), correct, np.eye(len(correct)))


def _build_operator(
    theta: Array, eta: Array, event_stimulus: Array, event_feedback: Array, events: Array
) -> Operator:
    """Build the operator with rate η(i, stimulus) θ(feedback) and a one-hot target at feedback."""
    stimulus_count = events.shape[-2]
    response_count = theta.shape[-1]
    is_full_table = eta.shape[-2:] == (stimulus_count, stimulus_count)
    eta = validation.broadcast_unit_values("eta", eta, stimulus_count, stimulus_count)
    if is_full_table:
        diagonal = np.diagonal(eta, axis1=-2, axis2=-1)
        validation.validate_entries("The diagonal of eta", diagonal, abs(diagonal - 1) < 1e-9, "1")
    similarity = np.where(np.eye(stimulus_count, dtype=bool), 1.0, eta).mT[..., event_stimulus, :]
    rate = validation.validate_unit_interval("theta", theta)[..., event_feedback, None]
    targets = np.broadcast_to(
        np.eye(response_count)[event_feedback, None, :],
        (len(event_feedback), stimulus_count, response_count),
    )
    return Operator(similarity * rate, (1 - similarity) + similarity * (1 - rate), targets, events)
