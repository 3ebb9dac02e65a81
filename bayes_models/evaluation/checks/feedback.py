"""Checks under feedback that is independent of the stimulus (BLR 41) or reversed (BLR 40)."""

import numpy as np

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import counting, schedules
from bayes_models.evaluation.checks.base import (
    MIN_CONTRAST_TRIALS,
    Check,
    CheckNotApplicableError,
    PaperClaim,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import Mask
from bayes_models.evaluation.checks.rates import get_long_run_mask
from bayes_models.evaluation.checks.roc import SENSITIVITY_INDEX, RocPoints
from bayes_models.evaluation.checks.subject import SubjectContext

_RATE_DIFFERENCE_LABEL = "p - q"
_SENSITIVITY_SUM_LABEL = "ln η1η2, reversed plus truthful"


def _get_feedback_mask(subject: SubjectContext, feedback_type: str) -> Mask:
    """Return the trials of the conditions with this type of feedback. Raise if none is checked."""
    subject.validate_fixed_feedback()
    mask = (subject.context.feedback_types[subject.index] == feedback_type)[subject.condition]
    if not (mask & subject.is_checked).any():
        raise CheckNotApplicableError(f"no condition has {feedback_type} feedback")
    return mask


def _build_uninformative_feedback(subject: SubjectContext) -> TestStatistic:
    mask = _get_feedback_mask(subject, schedules.UNINFORMATIVE)
    mask &= get_long_run_mask(subject) & (subject.correct_response >= 0)
    groups = subject.group_trials(mask, min_trials=MIN_CONTRAST_TRIALS)
    paper_values = {_RATE_DIFFERENCE_LABEL: 0.0, "level": np.nan}
    if groups.group_count > 1:
        paper_values["level less its mean"] = 0.0
    keys = [
        StatisticKey(condition, label, None, trial_count, paper_value)
        for label, paper_value in paper_values.items()
        for condition, trial_count in zip(groups.codes, groups.trial_counts, strict=True)
    ]

    def compute_log_odds(responses: np.ndarray) -> Array:
        """Return the (replicate, group) log odds of the first response."""
        counts = counting.count_responses(
            groups.group_index, responses, groups.group_count, subject.response_count
        )
        return np.log((counts[..., 0] + 0.5) / (counts[..., 1:].sum(-1) + 0.5))

    def compute_difference_and_level(batch: ResponseBatch) -> Array:
        sums = counting.compute_regression_sums(
            groups.group_index,
            batch.responses,
            subject.correct_response,
            groups.group_count,
            subject.response_count,
            groups.group_count,
        )
        level = compute_log_odds(batch.responses) - compute_log_odds(subject.feedback)
        columns = [counting.divide_or_nan(*sums), level, level - level.mean(1, keepdims=True)]
        return np.hstack(columns[: len(paper_values)])

    return TestStatistic(keys, compute_difference_and_level)


def _build_reversed_feedback(subject: SubjectContext) -> TestStatistic:
    _get_feedback_mask(subject, schedules.REVERSED)
    points = RocPoints.from_subject(subject, schedules.REVERSED, schedules.TRUTHFUL)
    feedback_types = subject.context.feedback_types[subject.index, points.conditions]
    is_truthful = feedback_types == schedules.TRUTHFUL
    contrasts = []
    for index in np.flatnonzero(~is_truthful):
        unit_vector = np.eye(len(is_truthful))[index]
        contrasts.append((points.make_key(index, "ln η1η2", None), unit_vector))
        if is_truthful.any():
            key = points.make_key(index, _SENSITIVITY_SUM_LABEL, None, 0.0)
            contrasts.append((key, unit_vector + is_truthful / is_truthful.sum()))
    return points.build_contrasts(SENSITIVITY_INDEX, contrasts)


UNINFORMATIVE = Check(
    "uninformative_feedback",
    "Random feedback",
    "Under random feedback, hits and false alarms converge as the model says (BLR 41: fully, at a "
    "level that P and η do not change).",
    "The hit rate minus the false-alarm rate (p - q), in the second half of each block whose "
    "feedback is unrelated to the stimulus.",
    _build_uninformative_feedback,
    claim=PaperClaim(
        "Under random feedback, responses cease to depend on the stimulus (equation 41).",
        (_RATE_DIFFERENCE_LABEL,),
        "the hit rate minus the false-alarm rate",
        margin=0.1,
    ),
    note="The level is the log odds of the first response less "
    "those of its feedback: ln θ1/θ2 in the paper.",
)
REVERSED = Check(
    "reversed_feedback",
    "Reversed feedback",
    "Under reversed feedback, responses reverse as the model says (BLR 40: the ROC is mirrored).",
    "The log odds ratio of false alarms to hits (ln η1η2), in the second half of each block whose "
    "feedback is always false.",
    _build_reversed_feedback,
    claim=PaperClaim(
        "Feedback that is always false reverses the responses exactly (equation 40).",
        (_SENSITIVITY_SUM_LABEL,),
        "the sum of ln η1η2 under false and under true feedback",
        margin=1.0,
    ),
)
