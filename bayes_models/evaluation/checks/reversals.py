"""Infer the schedule of a reward task: its wins, repetitions of a stimulus, and reversals."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.trials import Trials
from bayes_models.trials.answers import has_response_dependent_feedback

type Codes = NDArray[np.intp]

# Noisy feedback also has runs, but many of them are shorter than this.
_MIN_RUN_LENGTH = 4
_MIN_LONG_RUN_PROPORTION = 0.9
_MIN_MEAN_RUN_LENGTH = 8


class Runs(NamedTuple):
    """(trial) arrays on the runs of equal values within sequences of trials."""

    offset: Codes  # the trial's index within its run
    length: Codes
    previous_value: Codes  # the value of the sequence's previous run, or -1
    value: Codes
    next_value: Codes


def find_runs(values: NDArray, sequence: NDArray) -> Runs:
    """Find runs of equal `values` among the trials of each `sequence`, which may interleave."""
    order = np.argsort(sequence, kind="stable")
    is_sequence_start = np.diff(sequence[order], prepend=-1) != 0
    is_start = is_sequence_start | (np.diff(values[order], prepend=-2) != 0)
    starts = np.flatnonzero(is_start)
    run_index = np.cumsum(is_start) - 1
    run_values = values[order][starts].astype(np.intp)
    is_first = is_sequence_start[starts]
    sorted_fields = (
        np.arange(len(order)) - starts[run_index],
        np.bincount(run_index)[run_index],
        np.where(is_first, -1, np.roll(run_values, 1))[run_index],
        run_values[run_index],
        np.where(np.roll(is_first, -1), -1, np.roll(run_values, -1))[run_index],
    )
    inverse_order = np.argsort(order)
    return Runs(*(field[inverse_order] for field in sorted_fields))


def encode_presentations(trials: Trials, is_run_start: NDArray[np.bool_]) -> Codes:
    """Return a code that the presentations of one stimulus share, until the state is reset."""
    return np.cumsum(is_run_start) * (len(trials.stimuli) + 1) + trials.stimulus + 1


def find_reversals(trials: Trials, is_run_start: NDArray[np.bool_]) -> Runs | None:
    """Return the runs of each stimulus's correct response, or None if it never reverses.

    If `correct_response` never does, the feedback may. A stimulus whose correct response changes
    at random has -1 as its previous and next values.
    """
    sequence = encode_presentations(trials, is_run_start)
    sources = [trials.correct_response]
    if not has_response_dependent_feedback(trials):
        sources.append(trials.feedback)
    for source in sources:
        # A trial without a value belongs to the run before it, or else to the first.
        values = pd.Series(source).where(source >= 0).groupby(sequence).ffill()
        values = values.groupby(sequence).bfill().fillna(-1)
        runs = find_runs(values.to_numpy(np.intp), sequence)
        is_scheduled = _flag_scheduled_stimuli(runs, trials.stimulus + 1)
        if is_scheduled.any():
            return runs._replace(
                previous_value=np.where(is_scheduled, runs.previous_value, -1),
                next_value=np.where(is_scheduled, runs.next_value, -1),
            )
    return None


def _flag_scheduled_stimuli(runs: Runs, stimulus: NDArray) -> NDArray[np.bool_]:
    """Flag the trials of stimuli whose runs, over all subjects, are too long to be chance."""
    # The last run of a sequence may have been cut short.
    is_counted = (runs.offset == 0) & (runs.next_value >= 0)
    run_counts = np.bincount(stimulus, is_counted)
    long_run_counts = np.bincount(stimulus, is_counted & (runs.length >= _MIN_RUN_LENGTH))
    total_lengths = np.bincount(stimulus, is_counted * runs.length)
    return (
        (run_counts > 0)
        & (long_run_counts >= _MIN_LONG_RUN_PROPORTION * run_counts)
        & (total_lengths >= _MIN_MEAN_RUN_LENGTH * run_counts)
    )[stimulus]


def find_previous_trials(sequence: NDArray, lag: int) -> Codes:
    """Return the index of the trial `lag` places earlier in the same `sequence`, or -1."""
    indices = pd.Series(np.arange(len(sequence)))
    return indices.groupby(sequence).shift(lag, fill_value=-1).to_numpy()


def get_observed_rewards(trials: Trials) -> Array:
    """Return the rewards or, under feedback that only confirms, 1 where it did and 0 elsewhere."""
    if np.isnan(trials.reward).all() and has_response_dependent_feedback(trials):
        return np.where(trials.response >= 0, trials.feedback >= 0, np.nan)
    return trials.reward


def find_win_threshold(rewards: Array) -> float | None:
    """Return the reward above which a trial is a win, or None if all trials have one outcome."""
    known_rewards = rewards[~np.isnan(rewards)]
    if not known_rewards.size or not np.ptp(known_rewards):
        return None
    has_both_signs = known_rewards.min() <= 0 < known_rewards.max()
    return 0.0 if has_both_signs else float(known_rewards.mean())


def encode_outcomes(rewards: Array, threshold: float) -> NDArray[np.int16]:
    """Return 1 for a win, 0 for a loss, and -1 where the reward is unknown."""
    return np.where(np.isnan(rewards), -1, rewards > threshold).astype(np.int16)
