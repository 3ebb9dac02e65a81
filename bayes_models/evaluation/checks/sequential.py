"""Checks of sequential dependence, stratified by condition and current stimulus."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import counting
from bayes_models.evaluation.checks.base import (
    ALL_CONDITIONS,
    MIN_CONTRAST_TRIALS,
    Check,
    CheckNotApplicableError,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import Mask
from bayes_models.evaluation.checks.subject import SubjectContext

_LAGS = range(1, 7)


class _StratifiedRegression:
    """A regression on the trials in `mask`, stratified by condition, stimulus and `factors`."""

    def __init__(self, subject: SubjectContext, mask: Mask, *factors: tuple[NDArray, int]) -> None:
        self.conditions = subject.group_trials(
            mask & subject.is_checked, min_trials=MIN_CONTRAST_TRIALS
        )
        is_included = self.conditions.group_index >= 0
        stimulus_factor = (subject.stimulus + 1, len(subject.context.stimulus_labels) + 1)
        cells = counting.group_trials(is_included, stimulus_factor, *factors, min_trials=1)
        self.stratum = counting.combine_codes(
            is_included,
            (cells.group_index, cells.group_count),
            (self.conditions.group_index, self.conditions.group_count),
        )
        self.stratum_count = cells.group_count * self.conditions.group_count
        self.response_count = subject.response_count
        self.has_pooled_slope = subject.condition_count > 1 and self.conditions.group_count > 0

    def make_keys(self, label: str, lag: int | None) -> list[StatisticKey]:
        trial_counts = self.conditions.trial_counts
        keys = [
            StatisticKey(condition, label, lag, trial_count)
            for condition, trial_count in zip(self.conditions.codes, trial_counts, strict=True)
        ]
        if self.has_pooled_slope:
            keys.append(StatisticKey(ALL_CONDITIONS, label, lag, int(trial_counts.sum())))
        return keys

    def compute_slopes(self, responses: NDArray, cues: NDArray) -> Array:
        """Return the (replicate, key) increase in a response's probability when it is the cue."""
        sums = counting.compute_regression_sums(
            self.stratum,
            responses,
            cues,
            self.stratum_count,
            self.response_count,
            self.conditions.group_count,
        )
        if self.has_pooled_slope:
            return counting.divide_or_nan(
                *(np.column_stack([terms, terms.sum(1)]) for terms in sums)
            )
        return counting.divide_or_nan(*sums)


def _build_lagged_slopes(
    label: str,
    regressions: dict[int, _StratifiedRegression],
    get_cues: Callable[[ResponseBatch, int], NDArray],
) -> TestStatistic:
    """Concatenate the slopes of `regressions`, which are keyed by lag."""
    keys = [
        key for lag, regression in regressions.items() for key in regression.make_keys(label, lag)
    ]

    def compute_slopes(batch: ResponseBatch) -> Array:
        return np.hstack(
            [
                regression.compute_slopes(batch.responses, get_cues(batch, lag))
                for lag, regression in regressions.items()
            ]
        )

    return TestStatistic(keys, compute_slopes)


def _get_lagged_feedback(subject: SubjectContext, lag: int) -> NDArray:
    subject.validate_fixed_feedback()
    if (subject.feedback < 0).all():
        raise CheckNotApplicableError("there was no feedback")
    return subject.lag_values(subject.feedback, lag)


def _build_sequential(subject: SubjectContext) -> TestStatistic:
    lagged_feedback = {lag: _get_lagged_feedback(subject, lag) for lag in _LAGS}
    regressions = {lag: _StratifiedRegression(subject, lagged_feedback[lag] >= 0) for lag in _LAGS}
    return _build_lagged_slopes(
        "pull of feedback", regressions, lambda _, lag: lagged_feedback[lag]
    )


def _build_repetition(subject: SubjectContext) -> TestStatistic:
    # The lagged feedback, or else the lagged correct response, is a confounder: stratify by it.
    is_usable = (subject.feedback >= 0) & subject.context.has_fixed_feedback
    confounder = np.where(is_usable, subject.feedback, subject.correct_response) + 1
    regressions = {}
    for lag in _LAGS:
        codes = subject.lag_values(confounder, lag)
        regressions[lag] = _StratifiedRegression(
            subject, codes >= 0, (codes, subject.response_count + 1)
        )
    return _build_lagged_slopes(
        "pull of own response",
        regressions,
        lambda batch, lag: subject.lag_values(batch.history, lag),
    )


def _build_after_errors(subject: SubjectContext) -> TestStatistic:
    previous_feedback = _get_lagged_feedback(subject, 1).astype(np.int16)
    regression = _StratifiedRegression(subject, previous_feedback >= 0)

    def compute_slopes(batch: ResponseBatch) -> Array:
        previous_response = subject.lag_values(batch.history, 1)
        was_correct = previous_response == previous_feedback
        was_error = ~was_correct & (previous_response >= 0)
        after_correct = regression.compute_slopes(
            batch.responses, np.where(was_correct, previous_feedback, -1)
        )
        after_error = regression.compute_slopes(
            batch.responses, np.where(was_error, previous_feedback, -1)
        )
        return np.hstack([after_correct, after_error, after_correct - after_error])

    labels = ("after correct", "after error", "difference")
    keys = [key for label in labels for key in regression.make_keys(label, None)]
    return TestStatistic(keys, compute_slopes)


SEQUENTIAL = Check(
    "sequential",
    "Effect of earlier feedback",
    "Earlier feedback draws responses as strongly as the model says.",
    "How much likelier a response is if the feedback named it 1 to 6 trials ago (the lag).",
    _build_sequential,
    x_label="lag",
)
AFTER_ERRORS = Check(
    "after_errors",
    "Feedback after errors",
    "Feedback after an error, and after a correct response, counts as much as the model says.",
    "How much likelier a response is if the last feedback named it, after correct responses and "
    "after errors.",
    _build_after_errors,
    y_label="pull of the last feedback",
)
REPETITION = Check(
    "repetition",
    "Repetition of responses",
    "Observers repeat their own responses only as much as the model says.",
    "How much likelier a response is if the subject gave it 1 to 6 trials ago (the lag), whatever "
    "was correct then.",
    _build_repetition,
    x_label="lag",
)
