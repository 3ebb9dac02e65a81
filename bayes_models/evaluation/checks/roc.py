"""Checks of how hit and false-alarm rates covary across conditions (BLR 8-10)."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation import long_run
from bayes_models.evaluation.checks import counting, schedules
from bayes_models.evaluation.checks.base import (
    ALL_CONDITIONS,
    MIN_RATE_TRIALS,
    Check,
    CheckNotApplicableError,
    PaperClaim,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import Codes, Mask
from bayes_models.evaluation.checks.payoffs import PAYOFFS
from bayes_models.evaluation.checks.rates import get_long_run_mask
from bayes_models.evaluation.checks.subject import SubjectContext

# Indices into the last axis of `long_run.compute_quantities`.
BIAS_INDEX = 2
SENSITIVITY_INDEX = 3
# Base rates (P) that differ by less than this are treated as equal.
_BASE_RATE_TOLERANCE = 0.06
_BIAS_RESIDUAL_LABEL = "ln b less its mean at that P"


class RocPoints(NamedTuple):
    """The conditions in which a subject has an asymptotic hit rate and false-alarm rate."""

    subject: SubjectContext
    conditions: Codes  # (point)
    trial_counts: Codes  # (point)
    group_index: Codes  # (trial): 2 * condition + stimulus category, or -1 if not checked

    @classmethod
    def from_subject(cls, subject: SubjectContext, *feedback_types: str) -> RocPoints:
        """Select the conditions that have one of `feedback_types` and enough trials."""
        context = subject.context
        if not len(context.stimulus_labels) == subject.response_count == 2:
            raise CheckNotApplicableError("the trials do not have two stimuli and two responses")
        has_correct_responses = (subject.correct_response >= 0).any()
        category = subject.correct_response if has_correct_responses else subject.stimulus
        group_index = counting.combine_codes(
            subject.is_checked,
            (subject.condition, subject.condition_count),
            (category, 2),
        )
        included_codes = group_index[get_long_run_mask(subject) & (group_index >= 0)]
        counts = np.bincount(included_codes, minlength=2 * subject.condition_count).reshape(-1, 2)
        is_requested = np.isin(context.feedback_types[subject.index], feedback_types)
        conditions = np.flatnonzero(is_requested & (counts >= MIN_RATE_TRIALS).all(1))
        return cls(subject, conditions, counts[conditions].sum(1), group_index)

    @property
    def base_rates(self) -> Array:
        """(point): P, pooled over subjects if they share it, and otherwise this subject's."""
        subject = self.subject
        subject_rates = [
            np.mean(subject.correct_response[subject.condition == condition] == 0)
            for condition in self.conditions
        ]
        pooled_rates = subject.context.base_rates[self.conditions]
        is_shared = subject.context.conditions.is_shared[self.conditions]
        return np.clip(np.where(is_shared, pooled_rates, subject_rates), 0.001, 0.999)

    def match_conditions(self, codes: NDArray) -> NDArray[np.bool_]:
        """Return (point, point): whether two conditions have the same set of trial `codes`."""
        subject = self.subject
        subject_codes = codes[subject.trial_slice]
        code_sets = [
            set(subject_codes[subject.condition_offsets[condition]])
            for condition in self.conditions
        ]
        return np.array([[first == second for second in code_sets] for first in code_sets])

    def compute_log_quantity(self, batch: ResponseBatch, quantity_index: int, mask: Mask) -> Array:
        """Return (replicate, point) ln b or ln η1η2, with 0.5 added to each count."""
        counts = counting.count_responses(
            np.where(mask, self.group_index, -1),
            batch.responses,
            2 * self.subject.condition_count,
            2,
        )
        counts = counts.reshape(len(counts), -1, 2, 2)[:, self.conditions] + 0.5
        return np.log(long_run.compute_quantities(counts)[..., quantity_index])

    def make_key(
        self, index: int | np.intp, label: str, x: float | None, paper_value: float = np.nan
    ) -> StatisticKey:
        return StatisticKey(self.conditions[index], label, x, self.trial_counts[index], paper_value)

    def make_pooled_key(self, label: str, paper_value: float) -> StatisticKey:
        return StatisticKey(ALL_CONDITIONS, label, None, int(self.trial_counts.sum()), paper_value)

    def build_contrasts(
        self, quantity_index: int, contrasts: list[tuple[StatisticKey, NDArray]]
    ) -> TestStatistic:
        """Build weighted sums of one log quantity. A sum is fitted if all of its terms are."""
        weight_matrix = np.array([weights for _, weights in contrasts])
        is_fitted = self.subject.is_quantity_fitted[self.conditions, quantity_index]
        keys = [
            key._replace(is_fitted=bool((is_fitted | (weights == 0)).all()))
            for key, weights in contrasts
        ]

        def compute_contrasts(mask: Mask, batch: ResponseBatch) -> Array:
            return self.compute_log_quantity(batch, quantity_index, mask) @ weight_matrix.T

        return TestStatistic(
            keys,
            partial(compute_contrasts, self.subject.is_long_run),
            partial(compute_contrasts, self.subject.is_checked),
        )


def _select_truthful_points(subject: SubjectContext) -> RocPoints:
    """Return the points with truthful feedback. Raise if there are fewer than two."""
    points = RocPoints.from_subject(subject, schedules.TRUTHFUL)
    checked_conditions = np.unique(subject.condition[subject.is_checked])
    feedback_types = subject.context.feedback_types[subject.index, checked_conditions]
    if (feedback_types == schedules.TRUTHFUL).sum() < 2:
        raise CheckNotApplicableError(
            "it needs two conditions with truthful feedback in one subject"
        )
    if len(points.conditions) < 2:
        raise CheckNotApplicableError("fewer than two conditions have enough trials")
    return points


def _build_iso_sensitivity(subject: SubjectContext) -> TestStatistic:
    points = _select_truthful_points(subject)
    point_count = len(points.conditions)
    pooled_rates = subject.context.base_rates[points.conditions]
    contrasts = [
        (points.make_key(index, "ln η1η2 less its mean", pooled_rates[index], 0.0), weights)
        for index, weights in enumerate(np.eye(point_count) - 1 / point_count)
    ]
    is_balanced = abs(points.base_rates - 0.5) < _BASE_RATE_TOLERANCE
    has_balanced_condition = (abs(subject.context.base_rates - 0.5) < _BASE_RATE_TOLERANCE).any()
    if is_balanced.any() and not is_balanced.all():
        weights = ~is_balanced / (~is_balanced).sum() - is_balanced / is_balanced.sum()
        contrasts.append((points.make_pooled_key("shift under unequal P", 0.0), weights))
    elif np.ptp(points.base_rates) >= _BASE_RATE_TOLERANCE and not has_balanced_condition:
        is_high = points.base_rates > points.base_rates.mean()
        weights = is_high / is_high.sum() - ~is_high / (~is_high).sum()
        contrasts.append((points.make_pooled_key("shift from low to high P", 0.0), weights))
    return points.build_contrasts(SENSITIVITY_INDEX, contrasts)


def _build_iso_bias(subject: SubjectContext) -> TestStatistic:
    points = _select_truthful_points(subject)
    is_same_rate = abs(points.base_rates[:, None] - points.base_rates) < _BASE_RATE_TOLERANCE
    if (is_same_rate.sum(1) == 1).all():
        raise CheckNotApplicableError("no two conditions of a subject have the same P")
    is_comparable = is_same_rate & points.match_conditions(subject.context.payoff_codes)
    confound = ""
    if (is_comparable.sum(1) == 1).all():
        is_comparable = is_same_rate
        confound = PAYOFFS
    weights = np.eye(len(is_comparable)) - is_comparable / is_comparable.sum(1, keepdims=True)
    contrasts = [
        (
            points.make_key(index, _BIAS_RESIDUAL_LABEL, None, 0.0)._replace(confound=confound),
            weights[index],
        )
        for index in np.flatnonzero(is_comparable.sum(1) > 1)
    ]
    return points.build_contrasts(BIAS_INDEX, contrasts)


def _build_bias_slope(subject: SubjectContext) -> TestStatistic:
    points = _select_truthful_points(subject)
    base_rates = points.base_rates
    if np.ptp(base_rates) < _BASE_RATE_TOLERANCE:
        raise CheckNotApplicableError("it needs two values of P in one subject")
    # Use the finest strata within which P varies: payoffs and covariates, payoffs, or none.
    has_same_payoffs = points.match_conditions(subject.context.payoff_codes)
    has_same_cells = points.match_conditions(subject.context.bound_model.design_matrices.cell)
    is_other_rate = abs(base_rates[:, None] - base_rates) >= _BASE_RATE_TOLERANCE
    is_same_stratum = next(
        is_same
        for is_same in (
            has_same_payoffs & has_same_cells,
            has_same_payoffs,
            np.ones_like(has_same_payoffs),
        )
        if (is_same & is_other_rate).any()
    )
    confound = PAYOFFS if (is_same_stratum & ~has_same_payoffs).any() else ""
    log_odds = np.log(1 / base_rates - 1)
    pooled_log_odds = np.log(1 / subject.context.base_rates[points.conditions] - 1)
    centered = log_odds - is_same_stratum @ log_odds / is_same_stratum.sum(1)
    contrasts = [
        (points.make_key(index, "ln b", pooled_log_odds[index]), weights)
        for index, weights in enumerate(np.eye(len(log_odds)))
    ]
    slope_key = points.make_pooled_key("slope", 1.0)._replace(confound=confound)
    contrasts.append((slope_key, centered / (centered @ centered)))
    return points.build_contrasts(BIAS_INDEX, contrasts)


ISO_SENSITIVITY = Check(
    "iso_sensitivity",
    "Sensitivity across conditions",
    "Sensitivity varies between conditions only as the model says (BLR 9: not at all).",
    "The log odds ratio of false alarms to hits (ln η1η2), which is lower the better a subject "
    "tells the stimuli apart, at each probability P of the first stimulus.",
    _build_iso_sensitivity,
    x_label="P",
    claim=PaperClaim(
        "Sensitivity does not depend on the stimulus probabilities (equation 9).",
        ("shift",),
        "the change in ln η1η2 with the probabilities",
        margin=0.5,
    ),
)
ISO_BIAS = Check(
    "iso_bias",
    "Bias at one stimulus probability",
    "At one P, bias varies only as the model says (BLR 10: not with sensitivity).",
    "The bias toward the second response (ln b), compared between conditions with the same "
    "probability P of the first stimulus.",
    _build_iso_bias,
    y_label=_BIAS_RESIDUAL_LABEL,
    claim=PaperClaim(
        "At the same stimulus probabilities and payoffs, the bias is the same (equation 10).",
        (_BIAS_RESIDUAL_LABEL,),
        "a condition's departure from the mean bias",
        margin=0.25,
    ),
    depends_on_payoffs=True,
)
BIAS_SLOPE = Check(
    "bias_slope",
    "Bias against stimulus odds",
    "Bias follows the stimulus odds as the model says (BLR 8: with a slope of 1).",
    "The bias toward the second response (ln b), against the log odds of the second stimulus. The "
    "slope is 0 for a subject who ignores the odds, and 1 for one who follows them fully.",
    _build_bias_slope,
    x_label="ln (1 - P)/P",
    claim=PaperClaim(
        "The bias follows the stimulus odds with a slope of 1 (equation 8).",
        ("slope",),
        "the slope",
        margin=0.5,
    ),
    depends_on_payoffs=True,
    note="The slope holds payoffs and the model's covariates constant where it can. Anything else "
    "that changes with P is confounded with it.",
)
