"""Checks of the psychometric function: its shape, its shift with the stimulus set, and α′."""

from numbers import Real

import numpy as np

from bayes_models.common.types import Array
from bayes_models.evaluation import concepts
from bayes_models.evaluation.checks import counting
from bayes_models.evaluation.checks.base import (
    MIN_CONTRAST_TRIALS,
    MIN_RATE_TRIALS,
    Check,
    CheckNotApplicableError,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.subject import SubjectContext

# The total variation distance at which two conditions have different stimulus sets.
_MIN_SET_DISTANCE = 0.1


def _build_psychometric(subject: SubjectContext) -> TestStatistic:
    bins = subject.context.stimulus_bins
    response_labels = subject.context.bound_model.trials.responses
    if bins is None:
        raise CheckNotApplicableError("the stimuli have no scale with three or more values")
    if subject.response_count == 2:
        label = f"p({response_labels[0]})"
        response_values = np.array([1.0, 0.0])
    elif all(isinstance(response, Real) for response in response_labels):
        label = "mean response"
        response_values = np.array(response_labels, float)
    else:
        raise CheckNotApplicableError("the responses are neither two nor numbers")
    bin_count = len(bins.centers)
    groups = subject.group_trials(
        subject.is_checked, (bins.code[subject.trial_slice], bin_count), min_trials=MIN_RATE_TRIALS
    )
    keys = []
    for code, trial_count in zip(groups.codes, groups.trial_counts, strict=True):
        condition, bin_code = divmod(code, bin_count)
        keys.append(StatisticKey(condition, label, bins.centers[bin_code], trial_count))

    def compute_mean_responses(batch: ResponseBatch) -> Array:
        counts = counting.count_responses(
            groups.group_index, batch.responses, groups.group_count, subject.response_count
        )
        return counts @ response_values / groups.trial_counts

    return TestStatistic(keys, compute_mean_responses)


def _build_set_shift(subject: SubjectContext) -> TestStatistic:
    curve = _build_psychometric(subject)
    conditions, condition_index = np.unique(
        [key.condition for key in curve.keys], return_inverse=True
    )
    centers, bin_index = np.unique(np.array([key.x for key in curve.keys]), return_inverse=True)
    counts = np.zeros((len(conditions), len(centers)))
    counts[condition_index, bin_index] = [key.trial_count for key in curve.keys]
    proportions = counts / counts.sum(1, keepdims=True)
    if abs(proportions[:, None] - proportions).sum(-1).max(initial=0) / 2 < _MIN_SET_DISTANCE:
        raise CheckNotApplicableError("no subject had two sets of stimuli")
    # The shift is a condition's curve minus the mean curve, averaged over the shared bins.
    conditions_per_bin = (counts > 0).sum(0)
    is_shared = (counts > 0) & (conditions_per_bin > 1)
    selected_indices = np.flatnonzero(is_shared.any(1))
    if not selected_indices.size:
        raise CheckNotApplicableError("the sets of stimuli have nothing in common")
    centering = (condition_index == selected_indices[:, None]) - 1 / conditions_per_bin[bin_index]
    is_averaged = is_shared[selected_indices]
    weights = centering * is_averaged[:, bin_index] / is_averaged.sum(1, keepdims=True)
    keys = [
        StatisticKey(conditions[index], "shift", None, counts[index, is_shared[index]].sum())
        for index in selected_indices
    ]
    return TestStatistic(keys, lambda batch: curve.compute(batch) @ weights.T)


def _build_alpha_prime(subject: SubjectContext) -> TestStatistic:
    context = subject.context
    if context.log_likelihood_ratio is None or context.stimulus_bins is None:
        raise CheckNotApplicableError("there are no two concepts with a log-likelihood axis")
    log_ratio = context.log_likelihood_ratio[subject.trial_slice]
    groups = subject.group_trials(subject.is_checked, min_trials=MIN_CONTRAST_TRIALS)
    trial_indices = [
        np.flatnonzero(groups.group_index == index) for index in range(groups.group_count)
    ]
    keys = [
        StatisticKey(condition, "α′", None, trial_count)
        for condition, trial_count in zip(groups.codes, groups.trial_counts, strict=True)
    ]

    def compute_alpha_prime(batch: ResponseBatch) -> Array:
        is_first = (batch.responses == 0).astype(float)
        return np.column_stack(
            [
                concepts.compute_separation(log_ratio[indices], is_first[:, indices])
                for indices in trial_indices
            ]
        )

    return TestStatistic(keys, compute_alpha_prime)


PSYCHOMETRIC = Check(
    "psychometric",
    "Psychometric function",
    "The psychometric function has the model's shape.",
    "The responses at each value of the stimulus.",
    _build_psychometric,
    x_label="stimulus",
)
SET_SHIFT = Check(
    "set_shift",
    "Shift with the stimulus set",
    "The psychometric function shifts with the set of stimuli as the model says (BLR 49).",
    "How the responses to the same stimuli change with the set in which they appear.",
    _build_set_shift,
)
ALPHA_PRIME = Check(
    "alpha_prime",
    "Separation of responses, α′",
    "Responses split the log-likelihood axis as sharply as the model says (de Leeuw's α′).",
    "The distance, in standard deviations, between the stimuli that got each response.",
    _build_alpha_prime,
)
