"""Checks of trial-by-trial adaptation: to rewards, to reversals, and to switches of P."""

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import counting, reversals
from bayes_models.evaluation.checks.base import (
    ALL_CONDITIONS,
    MIN_CONTRAST_TRIALS,
    Check,
    CheckNotApplicableError,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import Codes
from bayes_models.evaluation.checks.subject import SubjectContext

_LAGS = range(1, 5)
# Trials are numbered ..., -1, 0 before a switch and 1, 2, ... after it. Bins of one trial resolve
# a half-life of two trials. Each edge is the first trial of a bin.
_BIN_EDGES = np.array([*range(-4, 12), 14, 18, 23, 31, 41, 61])
_BIN_CENTERS = (_BIN_EDGES[:-1] + _BIN_EDGES[1:] - 1) / 2
# The rise in a response's base rate that makes a change of condition a switch.
_MIN_BASE_RATE_CHANGE = 0.1
# Later bins, which few blocks reach, would be noise.
_MIN_BIN_COVERAGE = 0.25


def _build_win_stay(subject: SubjectContext) -> TestStatistic:
    context = subject.context
    threshold = context.win_threshold
    if threshold is None:
        raise CheckNotApplicableError("the trials have no rewards that vary")
    sequence = context.presentations[subject.trial_slice]
    previous_indices = {lag: reversals.find_previous_trials(sequence, lag) for lag in _LAGS}
    groupings = {
        lag: subject.group_trials(
            subject.is_checked & (indices >= 0), min_trials=MIN_CONTRAST_TRIALS
        )
        for lag, indices in previous_indices.items()
    }
    has_pooled_rate = subject.condition_count > 1
    groupings = {lag: groups for lag, groups in groupings.items() if groups.group_count}
    keys = []
    for lag, groups in groupings.items():
        trial_counts = dict(zip(groups.codes, groups.trial_counts, strict=True))
        if has_pooled_rate:
            trial_counts[ALL_CONDITIONS] = groups.trial_counts.sum()
        keys += [
            StatisticKey(condition, label, lag, trial_count)
            for label in ("win-stay", "lose-shift")
            for condition, trial_count in trial_counts.items()
        ]

    def compute_rates(batch: ResponseBatch) -> Array:
        outcomes = reversals.encode_outcomes(batch.rewards, threshold)
        outcomes = np.where(batch.history >= 0, outcomes, -1)
        columns = []
        for lag, groups in groupings.items():
            indices = previous_indices[lag]
            is_stay = batch.responses == batch.history[:, indices]
            # The codes are lose-shift, lose-stay, win-shift, win-stay; negative if unknown.
            codes = 2 * outcomes[:, indices] + is_stay
            counts = counting.count_responses(groups.group_index, codes, groups.group_count, 4)
            if has_pooled_rate:
                counts = np.hstack([counts, counts.sum(1, keepdims=True)])
            columns += [
                counting.divide_or_nan(counts[..., 3], counts[..., 2:].sum(-1)),
                counting.divide_or_nan(counts[..., 0], counts[..., :2].sum(-1)),
            ]
        return np.hstack(columns)

    return TestStatistic(keys, compute_rates)


class _AlignedTrials:
    """The checked trials around switches. One trial may follow a switch and precede another."""

    def __init__(
        self,
        subject: SubjectContext,
        runs: reversals.Runs,
        is_after: NDArray[np.bool_],
        is_before: NDArray[np.bool_],
    ) -> None:
        self.after = np.flatnonzero(is_after & subject.is_checked)
        self.before = np.flatnonzero(is_before & subject.is_checked)
        self.indices = np.concatenate([self.after, self.before])
        trial_numbers = 1 + np.concatenate(
            [runs.offset[self.after], (runs.offset - runs.length)[self.before]]
        )
        bin_codes = np.searchsorted(_BIN_EDGES, trial_numbers, "right") - 1
        is_in_range = (bin_codes >= 0) & (bin_codes < len(_BIN_CENTERS))
        coverage = np.bincount(bin_codes[is_in_range], minlength=len(_BIN_CENTERS)) / np.diff(
            _BIN_EDGES
        )
        is_covered = np.isin(
            bin_codes, np.flatnonzero(coverage >= _MIN_BIN_COVERAGE * coverage.max())
        )
        self.groups = counting.group_trials(
            is_covered, (bin_codes, len(_BIN_CENTERS)), min_trials=1
        )

    def select(self, after_values: Codes, before_values: Codes) -> Codes:
        """Return, for each aligned trial, the value of its side of the switch."""
        return np.concatenate([after_values[self.after], before_values[self.before]])

    def make_keys(self, label: str) -> list[StatisticKey]:
        return [
            StatisticKey(ALL_CONDITIONS, label, _BIN_CENTERS[code], trial_count)
            for code, trial_count in zip(self.groups.codes, self.groups.trial_counts, strict=True)
        ]


def _build_reversal(subject: SubjectContext) -> TestStatistic:
    if subject.context.reversals is None:
        raise CheckNotApplicableError("the correct response to a stimulus never reverses")
    runs = reversals.Runs(*(field[subject.trial_slice] for field in subject.context.reversals))
    aligned = _AlignedTrials(subject, runs, runs.previous_value >= 0, runs.next_value >= 0)
    targets = {"p(newly correct)": aligned.select(runs.value, runs.next_value)}
    if subject.response_count > 2:
        targets["p(formerly correct)"] = aligned.select(runs.previous_value, runs.value)

    def compute_rates(batch: ResponseBatch) -> Array:
        responses = batch.responses[:, aligned.indices]
        return np.hstack(
            [
                counting.compute_proportions(responses == target, aligned.groups)
                for target in targets.values()
            ]
        )

    keys = [key for label in targets for key in aligned.make_keys(label)]
    return TestStatistic(keys, compute_rates)


def _build_block_switch(subject: SubjectContext) -> TestStatistic:
    context = subject.context
    # Between sessions a subject may be told of the change, or forget the last block.
    session_number = np.cumsum(np.diff(subject.session, prepend=-1) != 0)
    runs = reversals.find_runs(subject.condition, session_number)
    favored_response = _find_favored_responses(subject)
    after_target = favored_response[runs.previous_value, runs.value]
    before_target = favored_response[runs.value, runs.next_value]
    if not context.segments.is_blocked or (after_target < 0).all():
        raise CheckNotApplicableError("the stimulus probabilities never switch within a session")
    aligned = _AlignedTrials(subject, runs, after_target >= 0, before_target >= 0)
    target = aligned.select(after_target, before_target)
    # The stimuli change at the switch too, so each response is centered within its stimulus.
    strata = counting.group_trials(
        subject.is_checked,
        (context.stimulus_strata[subject.trial_slice], int(context.stimulus_strata.max()) + 1),
        min_trials=1,
    )
    stratum = strata.group_index[aligned.indices]

    def compute_shifts(batch: ResponseBatch) -> Array:
        counts = counting.count_responses(
            strata.group_index, batch.responses, strata.group_count, subject.response_count
        )
        rates = counts / strata.trial_counts[:, None]
        residuals = (batch.responses[:, aligned.indices] == target) - rates[:, stratum, target]
        return counting.compute_means(residuals, aligned.groups)

    return TestStatistic(aligned.make_keys("shift to the likelier response"), compute_shifts)


def _find_favored_responses(subject: SubjectContext) -> Codes:
    """Return (old condition, new condition): the response whose base rate rises most, or -1.

    Each axis has an extra element, which the condition code -1 selects.
    """
    context = subject.context
    favored_response = np.full((subject.condition_count + 1,) * 2, -1)
    if context.reversals is not None:
        return favored_response
    own_counts = counting.count_responses(
        subject.condition, subject.correct_response, subject.condition_count, subject.response_count
    )[0]
    counts = np.where(context.conditions.is_shared[:, None], context.correct_counts, own_counts)
    rates = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    for old, new in set(zip(subject.condition[:-1], subject.condition[1:], strict=True)):
        change = rates[new] - rates[old]
        # Two conditions with one P differ by chance, which is not a switch.
        standard_error = np.sqrt((0.25 / np.maximum(counts[[old, new]].sum(1), 1)).sum())
        if change.max() >= max(_MIN_BASE_RATE_CHANGE, 3 * standard_error):
            favored_response[old, new] = change.argmax()
    return favored_response


WIN_STAY = Check(
    "win_stay",
    "Win-stay, lose-shift",
    "Responses are repeated after wins, and changed after losses, as often as the model says.",
    "How often a subject repeats a response that won (win-stay) and avoids one that lost "
    "(lose-shift), when the same stimulus comes again.",
    _build_win_stay,
    x_label="lag",
    y_label="proportion",
)
REVERSAL = Check(
    "reversal",
    "Reversal curve",
    "After a reversal, responses change as fast as the model says.",
    "How often a subject gives the newly correct response, on each presentation of a stimulus "
    "around a reversal of its correct response.",
    _build_reversal,
    x_label="trial after the reversal",
    y_label="proportion",
)
BLOCK_SWITCH = Check(
    "block_switch",
    "Switches of stimulus probability",
    "After a switch of P, the bias changes as fast as the model says.",
    "How much more often than usual for the same stimulus a subject gives the response that has "
    "become likelier, on each trial around a switch of the stimulus probabilities.",
    _build_block_switch,
    x_label="trial after the switch",
)
