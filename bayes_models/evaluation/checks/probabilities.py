"""Checks of stated probabilities, and of the calibration of the model's forecasts."""

import numpy as np
from scipy.special import expit, logit

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import counting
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
from bayes_models.evaluation.checks.context import Codes
from bayes_models.evaluation.checks.subject import SubjectContext

_BIN_COUNT = 10
# Ratings of 0 and 1 have infinite log odds, so ratings are clipped by this margin.
_CLIP_MARGIN = 0.005


def _bin_probabilities(probabilities: Array) -> Codes:
    # The tolerance keeps a value on a bin edge in one bin despite rounding error.
    return np.minimum(probabilities * _BIN_COUNT + 1e-9, _BIN_COUNT - 1).astype(np.intp)


def _build_log_odds(subject: SubjectContext) -> TestStatistic:
    context = subject.context
    free_parameters = context.bound_model.hierarchy.blocks
    bayesian_log_odds = context.bayesian_log_odds[subject.trial_slice]
    bin_codes = context.log_odds_bins.code[subject.trial_slice]
    can_fit_each_condition = (
        subject.condition_count == 1 or len(context.bound_model.design_matrices.cells) > 1
    )
    is_slope_fitted = can_fit_each_condition and "lambda_" in free_parameters
    is_intercept_fitted = can_fit_each_condition and "mu" in free_parameters
    keys = []
    weights = []
    for condition in np.unique(subject.condition[subject.is_checked]):
        mask = subject.is_checked & (subject.condition == condition)
        for bin_code, center in enumerate(context.log_odds_bins.centers):
            is_in_bin = mask & (bin_codes == bin_code)
            if bin_size := is_in_bin.sum():
                paper_value = bayesian_log_odds[is_in_bin].mean()
                keys.append(
                    StatisticKey(condition, "stated log odds", center, bin_size, paper_value)
                )
                weights.append(is_in_bin / bin_size)
        trial_count = mask.sum()
        if trial_count >= MIN_RATE_TRIALS and np.ptp(bayesian_log_odds[mask]) > 0:
            keys += [
                StatisticKey(condition, "slope", None, trial_count, 1.0, is_slope_fitted),
                StatisticKey(condition, "intercept", None, trial_count, 0.0, is_intercept_fitted),
            ]
            weights += list(np.linalg.pinv(np.column_stack([bayesian_log_odds * mask, mask])))

    def compute_weighted_log_odds(batch: ResponseBatch) -> Array:
        return logit(batch.responses.clip(_CLIP_MARGIN, 1 - _CLIP_MARGIN)) @ np.array(weights).T

    return TestStatistic(keys, compute_weighted_log_odds)


def _build_rating_calibration(subject: SubjectContext) -> TestStatistic:
    true_probabilities = expit(subject.context.bayesian_log_odds[subject.trial_slice])
    groups = subject.group_trials(subject.is_checked, min_trials=MIN_RATE_TRIALS)
    keys = [
        StatisticKey(condition, "true probability", (bin_code + 0.5) / _BIN_COUNT, trial_count)
        for condition, trial_count in zip(groups.codes, groups.trial_counts, strict=True)
        for bin_code in range(_BIN_COUNT)
    ]

    def compute_bin_means(batch: ResponseBatch) -> Array:
        bin_codes = _bin_probabilities(batch.responses)
        bin_means = []
        for bin_code in range(_BIN_COUNT):
            is_in_bin = bin_codes == bin_code
            numerator = counting.compute_means(is_in_bin * true_probabilities, groups)
            denominator = counting.compute_means(is_in_bin, groups)
            bin_means.append(counting.divide_or_nan(numerator, denominator))
        return np.stack(bin_means, axis=-1).reshape(len(bin_codes), -1)

    return TestStatistic(keys, compute_bin_means)


def _build_choice_calibration(subject: SubjectContext) -> TestStatistic:
    context = subject.context
    if context.is_prior:
        raise CheckNotApplicableError("it needs a fit's forecasts")
    if context.bound_model.learns_from_responses and not context.is_one_step:
        raise CheckNotApplicableError(
            "the model's forecasts follow the real responses, so it needs one-step replicates"
        )
    median_effects = subject.median_effects[None]
    probabilities = context.bound_model.compute_probabilities(median_effects, subject.index)[0]
    is_binary = subject.response_count == 2
    label = (
        f"p({context.bound_model.trials.responses[0]})" if is_binary else "p(likeliest response)"
    )
    target_response = np.zeros(len(probabilities), int) if is_binary else probabilities.argmax(1)
    bin_codes = _bin_probabilities(probabilities[np.arange(len(probabilities)), target_response])
    condition_codings = [subject.condition]
    if subject.condition_count > 1:
        condition_codings.append(np.full(len(bin_codes), ALL_CONDITIONS))
    keys = []
    groupings = []
    for conditions in condition_codings:
        # The offset of 1 makes ALL_CONDITIONS a nonnegative code.
        groups = counting.group_trials(
            subject.is_checked,
            (conditions + 1, subject.condition_count + 1),
            (bin_codes, _BIN_COUNT),
            min_trials=MIN_RATE_TRIALS,
        )
        groupings.append(groups)
        for code, trial_count in zip(groups.codes, groups.trial_counts, strict=True):
            offset_condition, bin_code = divmod(code, _BIN_COUNT)
            center = (bin_code + 0.5) / _BIN_COUNT
            keys.append(StatisticKey(offset_condition - 1, label, center, trial_count))

    def compute_rates(batch: ResponseBatch) -> Array:
        is_target = batch.responses == target_response
        return np.hstack([counting.compute_proportions(is_target, groups) for groups in groupings])

    return TestStatistic(keys, compute_rates)


LOG_ODDS = Check(
    "log_odds",
    "Stated against Bayesian log odds",
    "Stated log odds are linear in the Bayesian ones (de Leeuw; a Bayesian's slope is 1).",
    "The log odds that a subject states, against those that Bayes' rule gives.",
    None,
    _build_log_odds,
    x_label="Bayesian log odds",
    claim=PaperClaim(
        "A Bayesian observer's stated log odds follow the true ones with a slope of 1.",
        ("slope",),
        "the slope",
        margin=0.25,
        source="a Bayesian's",
    ),
    note="Here the paper's values are a Bayesian's.",
)
CALIBRATION = Check(
    "calibration",
    "Calibration",
    "Events of each probability happen as often as the model says.",
    "How often an event happens, among the trials that give it each probability.",
    _build_choice_calibration,
    _build_rating_calibration,
    x_label="probability",
)
