"""Infer the schedule from the trials: correct responses, feedback types and segments."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from bayes_models.trials import Trials
from bayes_models.trials.answers import get_target_responses

type Codes = NDArray[np.intp]

TRUTHFUL = "truthful"
NOISY = "noisy"
UNINFORMATIVE = "uninformative"
REVERSED = "reversed"
_MIN_UNINFORMATIVE_TRIALS = 20
# Conditions with a shorter mean run length are treated as interleaved.
_MIN_MEAN_RUN_LENGTH = 20


class Segments(NamedTuple):
    offset: Codes  # (trial): the trial's index within its segment
    length: Codes  # (trial): the length of the trial's segment
    is_blocked: bool  # false if the conditions are interleaved


def infer_correct_responses(trials: Trials) -> Codes:
    """Return each trial's target response, or -1 where it is unknown.

    If labeled stimuli have no `correct_response`, one trial's feedback may be false. The target is
    then the response with the stimulus's label, or the subject's most frequent feedback for it.
    """
    if (trials.correct_response >= 0).any() or not trials.stimuli:
        return get_target_responses(trials).astype(np.intp)
    if set(trials.stimuli) <= set(trials.responses):
        response_by_stimulus = [trials.responses.index(label) for label in trials.stimuli]
        return np.array([*response_by_stimulus, -1])[trials.stimulus]
    counts = np.zeros((len(trials.subjects), len(trials.stimuli) + 1, len(trials.responses) + 1))
    np.add.at(counts, (trials.subject, trials.stimulus, trials.feedback + 1), trials.feedback >= 0)
    return counts.argmax(-1)[trials.subject, trials.stimulus] - 1


def classify_feedback(trials: Trials, correct_response: Codes, condition: Codes) -> NDArray:
    """Return (subject, condition) feedback types. A condition without feedback is `TRUTHFUL`."""
    response_count = len(trials.responses)
    counts = np.zeros(
        (len(trials.subjects), int(condition.max()) + 1, response_count, response_count)
    )
    is_known = (correct_response >= 0) & (trials.feedback >= 0)
    factors = (trials.subject, condition, correct_response, trials.feedback)
    np.add.at(counts, tuple(codes[is_known] for codes in factors), 1)
    trial_counts = counts.sum((2, 3))
    agreements = np.trace(counts, axis1=2, axis2=3)
    null_mean = (counts.sum(2) * counts.sum(3)).sum(-1) / np.maximum(trial_counts, 1)
    null_variance = null_mean * (1 - null_mean / np.maximum(trial_counts, 1)) + 1e-9
    excess = agreements - null_mean
    # Pool the subjects if they pass a homogeneity test, for the power to detect weak feedback.
    pooled_excess_rate = excess.sum(0) / np.maximum(trial_counts.sum(0), 1)
    chi_squared = ((excess - pooled_excess_rate * trial_counts) ** 2 / null_variance).sum(0)
    is_homogeneous = chdtrc(np.maximum((trial_counts > 0).sum(0) - 1, 1), chi_squared) > 1e-3

    def pool_subjects(values: NDArray) -> NDArray:
        return np.where(is_homogeneous, values.sum(0), values)

    threshold = np.maximum(
        3 * np.sqrt(pool_subjects(null_variance)), 0.02 * pool_subjects(trial_counts)
    )
    is_independent = abs(pool_subjects(excess)) < threshold
    criteria = {
        TRUTHFUL: agreements >= 0.95 * trial_counts,
        UNINFORMATIVE: is_independent & (trial_counts >= _MIN_UNINFORMATIVE_TRIALS),
        REVERSED: agreements <= 0.05 * trial_counts,
    }
    return np.select(list(criteria.values()), list(criteria), NOISY)


def find_segments(trials: Trials, condition: Codes, is_run_start: NDArray[np.bool_]) -> Segments:
    """Split the trials into blocks of one condition, or by condition if those are interleaved.

    A segment also ends where the state is reset.
    """
    joint_codes = trials.subject * (condition.max() + 1) + condition
    block_number = np.cumsum(np.diff(joint_codes, prepend=-1) != 0)
    is_blocked = bool(len(joint_codes) >= _MIN_MEAN_RUN_LENGTH * block_number[-1])
    groups = pd.Series(joint_codes).groupby(
        [block_number if is_blocked else joint_codes, np.cumsum(is_run_start)]
    )
    return Segments(groups.cumcount().to_numpy(), groups.transform("size").to_numpy(), is_blocked)
