"""Long-run behaviour when stimuli are not independent: repeated blocks and Markov chains."""

from typing import Any, NamedTuple

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.numerics import compute_complement, normalize_weights
from bayes_models.theory.operator import (
    OPERATOR_DIMS,
    STATE_DIMS,
    Operator,
    marginalize_feedback,
    update_state,
    validate_initial_state,
)


class BlockCycle(NamedTuple):
    """The limit cycle of a repeated block.

    Parameters
    ----------
    orbit : array, [..., position, stimulus, response]
        The state before each position's update.
    mean, variance : array, [..., stimulus, response]
        The moments of the response proportions in one block; NaN for a stimulus that is not in it.

    Examples
    --------
    >>> from bayes_models import theory
    >>> cycle = theory.repeated_block(theory.two_choice(0.5, 1), block=[0, 1])
    >>> cycle.orbit[:, 0, 0].round(3).tolist()
    [0.333, 0.667]
    """

    orbit: Any
    mean: Any
    variance: Any


class MarkovAsymptote(NamedTuple):
    """Long-run means under a Markov schedule.

    Parameters
    ----------
    stationary : array, [..., stimulus]
        The proportion of trials that show each stimulus.
    observed : array, [..., stimulus, response]
        The response rates on the trials that show each stimulus.
    mean_state : array, [..., stimulus, response]
        The mean state over all trials. It differs from `observed`, because the state is correlated
        with the next stimulus.

    Examples
    --------
    >>> from bayes_models import theory
    >>> limit = theory.markov_asymptote(theory.two_choice(0.2, 0.3), [[0.8, 0.2], [0.3, 0.7]])
    >>> limit.stationary.round(3).tolist()
    [0.6, 0.4]
    """

    stationary: Any
    observed: Any
    mean_state: Any


@declare_core_dims(
    BlockCycle(f"position {STATE_DIMS}", STATE_DIMS, STATE_DIMS),
    operator=OPERATOR_DIMS,
    initial=STATE_DIMS,
)
def repeated_block(operator: Operator, block: Any, initial: Array | None = None) -> BlockCycle:
    """Compute the limit cycle of the state when a block of stimuli repeats indefinitely.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    block : sequence of int
        The stimulus codes of one block, in order.
    initial : array_like, [..., stimulus, response], optional
        The state on trial 1. It affects only a row that no trial updates, which is otherwise NaN.

    Returns
    -------
    BlockCycle
        The state at each position, and the mean and variance of the response proportions.

    Raises
    ------
    InputError
        If the operator has random feedback, `block` is empty or holds an invalid code, or a row of
        `initial` is not a distribution.

    References
    ----------
    Bush, Luce & Rose (1964), equations 15-17.

    Examples
    --------
    >>> from bayes_models import theory
    >>> cycle = theory.repeated_block(theory.two_choice([0.2, 0.1], [0.3, 0.5]), [0, 0, 1, 0, 1])
    >>> cycle.mean[:, 0].round(3).tolist()
    [0.852, 0.493]
    """
    if np.any(np.count_nonzero(operator.events, axis=-1) > 1):
        raise InputError(
            "operator has random feedback, so a repeated block has no limit cycle. "
            "Simulate the model instead."
        )
    operator = marginalize_feedback(operator)
    stimulus_count = operator.rates.shape[-1]
    block = validation.validate_codes("block", block, stimulus_count)
    state = np.zeros(operator.targets.shape[-2:])
    for stimulus in block:
        state = update_state(operator, state, stimulus)
    # Started from 0, a row sums to 1 - ∏(1 - w), so normalizing it gives the fixed point.
    states = [normalize_weights(state, validate_initial_state(operator, initial))]
    for stimulus in block[:-1]:
        states.append(update_state(operator, states[-1], stimulus))
    orbit = np.stack(states, axis=-3)
    stimulus_indicator = np.eye(stimulus_count)[block, :, None]
    presentation_counts = stimulus_indicator.sum(0)
    mean = (stimulus_indicator * orbit).sum(-3) / presentation_counts
    count_variance = (stimulus_indicator * orbit * compute_complement(orbit)).sum(-3)
    return BlockCycle(orbit, mean, count_variance / presentation_counts**2)


@declare_core_dims(
    MarkovAsymptote("stimulus", STATE_DIMS, STATE_DIMS),
    operator=OPERATOR_DIMS,
    transition="shown stimulus",
    initial=STATE_DIMS,
)
def markov_asymptote(
    operator: Operator, transition: Array, initial: Array | None = None
) -> MarkovAsymptote:
    """Compute long-run means when the stimuli form a first-order Markov chain.

    Parameters
    ----------
    operator : Operator
        The learning operator, from a constructor such as `two_choice`.
    transition : array_like, [..., shown, stimulus]
        The probability of each next stimulus (column), given the stimulus just shown (row).
    initial : array_like, [..., stimulus, response], optional
        The state on trial 1. It affects only a row that no trial updates, which is otherwise NaN.

    Returns
    -------
    MarkovAsymptote
        The stationary stimulus distribution, the observed response rates and the mean state.

    Raises
    ------
    InputError
        If the chain is not irreducible, or a row of `transition` or `initial` is not a
        distribution of the operator's size.

    Examples
    --------
    >>> from bayes_models import theory
    >>> limit = theory.markov_asymptote(theory.two_choice(0.2, 0.3), [[0.95, 0.05], [0.05, 0.95]])
    >>> float(limit.observed[0, 0].round(3)), float(limit.mean_state[0, 0].round(3))
    (0.874, 0.647)
    """
    operator = marginalize_feedback(operator)
    stimulus_count = operator.rates.shape[-1]
    transition = validation.validate_distribution(
        "transition", transition, stimulus_count, stimulus_count
    )
    stationary = _compute_stationary_distribution(transition)
    weighted_targets = stationary[..., None, None] * operator.rates[..., None] * operator.targets
    joint_mean = _solve_occupancy(
        transition=operator.retention.mT[..., None] * transition[..., None, :, :],
        absorption=operator.rates.mT,
        source=np.einsum("...kl,...kij->...ilj", transition, weighted_targets),
    )
    initial_state = validate_initial_state(operator, initial)
    observed = normalize_weights(np.einsum("...iij->...ij", joint_mean), initial_state)
    mean_state = normalize_weights(joint_mean.sum(-2), initial_state)
    return MarkovAsymptote(stationary, observed, mean_state)


def _compute_stationary_distribution(transition: Array) -> Array:
    stimulus_count = transition.shape[-1]
    adjacency = (transition > 0) | np.eye(stimulus_count, dtype=bool)
    if not np.linalg.matrix_power(adjacency, stimulus_count).all():
        raise InputError(
            "transition must be irreducible: every stimulus must be reachable from every other. "
            "Drop the stimuli that the schedule stops showing."
        )
    visit_counts = _solve_occupancy(
        transition[..., 1:, 1:], transition[..., 1:, 0], transition.mT[..., 1:, :1]
    )
    return normalize_weights(np.insert(visit_counts[..., 0], 0, 1.0, axis=-1))


def _solve_occupancy(transition: Array, absorption: Array, source: Array) -> Array:
    """Solve u = transitionᵀ u + source, where each row of `transition` sums to 1 - `absorption`.

    This is the elimination of Grassmann, Taksar and Heyman. It never subtracts, whereas a general
    solver loses an absorption probability of 1e-12 in forming I - transition.
    """
    exit_probability = absorption[..., :1, None] + transition[..., :1, 1:].sum(-1, keepdims=True)
    direct_occupancy = source[..., :1, :] / exit_probability
    if transition.shape[-1] == 1:
        return direct_occupancy
    multipliers = transition[..., 1:, :1] / exit_probability
    remaining_occupancy = _solve_occupancy(
        transition[..., 1:, 1:] + multipliers * transition[..., :1, 1:],
        absorption[..., 1:] + multipliers[..., 0] * absorption[..., :1],
        source[..., 1:, :] + transition[..., :1, 1:].mT * direct_occupancy,
    )
    first_occupancy = direct_occupancy + multipliers.mT @ remaining_occupancy
    return np.concatenate([first_occupancy, remaining_occupancy], axis=-2)
