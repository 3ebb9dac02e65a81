"""Checks of response rates: asymptotes, confusion matrices and learning curves."""

from functools import partial

import numpy as np

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import counting
from bayes_models.evaluation.checks.base import (
    ALL_CONDITIONS,
    MIN_RATE_TRIALS,
    Check,
    CheckNotApplicableError,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import Codes, Mask
from bayes_models.evaluation.checks.subject import SubjectContext

_BINARY_RATE_LABELS = ("hit_rate", "false_alarm_rate")


def get_long_run_mask(subject: SubjectContext) -> Mask:
    """Return the subject's trials that long-run rates count. Raise if there are none."""
    if not subject.is_long_run.any():
        raise CheckNotApplicableError("there are too few trials in the second halves of blocks")
    return subject.is_long_run


def _build_asymptotic_rates(subject: SubjectContext, reported_count: int) -> TestStatistic:
    """Build the rates, given each stimulus, of the first `reported_count` responses."""
    if (subject.stimulus < 0).all():
        raise CheckNotApplicableError("the stimuli have neither a few labels nor correct responses")
    stimulus_labels = subject.context.stimulus_labels
    response_labels = subject.context.bound_model.trials.responses
    stimulus_count = len(stimulus_labels)
    groups = subject.group_trials(
        get_long_run_mask(subject), (subject.stimulus, stimulus_count), min_trials=MIN_RATE_TRIALS
    )
    keys = []
    for code, trial_count in zip(groups.codes, groups.trial_counts, strict=True):
        condition, stimulus = divmod(code, stimulus_count)
        for response in range(reported_count):
            if stimulus_count == subject.response_count == 2:
                label = _BINARY_RATE_LABELS[stimulus]
                quantity_index = stimulus
            else:
                label = f"p({response_labels[response]}|{stimulus_labels[stimulus]})"
                quantity_index = stimulus * subject.response_count + response
            is_fitted = subject.is_quantity_fitted[condition, quantity_index]
            keys.append(StatisticKey(condition, label, None, trial_count, is_fitted=is_fitted))

    def compute_rates(group_index: Codes, batch: ResponseBatch) -> Array:
        counts = counting.count_responses(
            group_index, batch.responses, groups.group_count, subject.response_count
        )
        rates = counts[..., :reported_count] / counts.sum(-1, keepdims=True)
        return rates.reshape(len(counts), -1)

    codes = counting.combine_codes(
        subject.is_checked,
        (subject.condition, subject.condition_count),
        (subject.stimulus, stimulus_count),
    )
    whole_block_index = np.where(
        np.isin(codes, groups.codes), np.searchsorted(groups.codes, codes), -1
    )
    return TestStatistic(
        keys, partial(compute_rates, groups.group_index), partial(compute_rates, whole_block_index)
    )


def _build_asymptotes(subject: SubjectContext) -> TestStatistic:
    if subject.response_count > 2:
        raise CheckNotApplicableError("there are more than two responses")
    return _build_asymptotic_rates(subject, 1)


def _build_confusions(subject: SubjectContext) -> TestStatistic:
    if subject.response_count == 2:
        raise CheckNotApplicableError("there are only two responses")
    return _build_asymptotic_rates(subject, subject.response_count)


def _build_learning_curve(subject: SubjectContext) -> TestStatistic:
    bins = subject.context.time_bins
    labels: tuple[str, ...] = _BINARY_RATE_LABELS
    curve_codes = subject.correct_response
    target_response = np.zeros_like(curve_codes)
    if (subject.correct_response < 0).all():
        labels = (f"p({subject.context.bound_model.trials.responses[0]})",)
        curve_codes = np.zeros_like(curve_codes)
    elif subject.response_count > 2:
        labels = ("p(correct)",)
        curve_codes = np.minimum(subject.correct_response, 0)
        target_response = subject.correct_response
    groups = subject.group_trials(
        subject.is_checked,
        (curve_codes, len(labels)),
        (bins.code[subject.trial_slice], len(bins.centers)),
        min_trials=MIN_RATE_TRIALS,
    )
    shape = (subject.condition_count, len(labels), len(bins.centers))
    keys = [
        StatisticKey(condition, labels[curve_code], bins.centers[bin_code], trial_count)
        for condition, curve_code, bin_code, trial_count in zip(
            *np.unravel_index(groups.codes, shape), groups.trial_counts, strict=True
        )
    ]
    return TestStatistic(
        keys, lambda batch: counting.compute_proportions(batch.responses == target_response, groups)
    )


def _build_accuracy_curve(subject: SubjectContext) -> TestStatistic:
    context = subject.context
    if (subject.correct_response < 0).all():
        raise CheckNotApplicableError("the correct responses are unknown")
    if context.segments.length[subject.trial_slice.start] == len(subject.condition):
        raise CheckNotApplicableError("there is one block, which the learning curve covers")
    bins = context.experiment_bins
    groups = counting.group_trials(
        subject.is_checked & (subject.correct_response >= 0),
        (bins.code[subject.trial_slice], len(bins.centers)),
        min_trials=MIN_RATE_TRIALS,
    )
    keys = [
        StatisticKey(ALL_CONDITIONS, "p(correct)", bins.centers[code], trial_count)
        for code, trial_count in zip(groups.codes, groups.trial_counts, strict=True)
    ]

    def compute_accuracy(batch: ResponseBatch) -> Array:
        return counting.compute_proportions(batch.responses == subject.correct_response, groups)

    return TestStatistic(keys, compute_accuracy)


ASYMPTOTES = Check(
    "asymptotes",
    "Long-run response rates",
    "Response rates settle where the model says.",
    "How often each stimulus gets the first response, in the second half of each block.",
    _build_asymptotes,
    depends_on_payoffs=True,
    y_label="response rate",
)
CONFUSIONS = Check(
    "confusions",
    "Long-run confusions",
    "The confusion matrix settles where the model says.",
    "How often each stimulus gets each response, in the second half of each block.",
    _build_confusions,
    depends_on_payoffs=True,
    y_label="response rate",
)
LEARNING_CURVE = Check(
    "learning_curve",
    "Learning curve",
    "Response rates change over trials as the model says.",
    "Response rates, or accuracy, by the number of trials since the condition began.",
    _build_learning_curve,
    x_label="trial",
)
ACCURACY_CURVE = Check(
    "accuracy_curve",
    "Accuracy over the experiment",
    "Accuracy changes over the whole experiment as the model says.",
    "The proportion of correct responses from a subject's first trials to the last, over all "
    "conditions.",
    _build_accuracy_curve,
    x_label="trial",
)
