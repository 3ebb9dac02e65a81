"""Summarize a check's observed and replicated values as table rows."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from bayes_models.common.types import Array
from bayes_models.evaluation.checks.base import (
    ALL_CONDITIONS,
    FITTED,
    StatisticKey,
    is_group_fitted,
)
from bayes_models.evaluation.checks.counting import divide_or_nan
from bayes_models.evaluation.intervals import compute_interval

OVERALL = "overall"
GROUP = "group"
SUBJECT = "subject"
_ALL_SUBJECTS = -1
# A check with a greater proportion of fitted rows is itself reported as fitted.
_MAX_FITTED_PROPORTION = 0.75
_MIN_DEFINED_REPLICATES = 20

type Columns = dict[str, Any]


@dataclass
class _GroupAccumulator:
    """Running sums over subjects of one component of a statistic."""

    value_sums: Any = 0.0
    subject_counts: Any = 0
    keys: list[StatisticKey] = field(default_factory=list)
    observed_values: list[float] = field(default_factory=list)

    def add_subject(self, key: StatisticKey, values: Array) -> None:
        is_defined = ~np.isnan(values)
        self.value_sums = self.value_sums + np.where(is_defined, values, 0)
        self.subject_counts = self.subject_counts + is_defined
        self.keys.append(key)
        self.observed_values.append(values[0])

    def merge_keys(self) -> StatisticKey:
        """Return the group's key, which has a confound if any subject's has."""
        return self.keys[0]._replace(
            trial_count=sum(key.trial_count for key in self.keys),
            paper_value=sum(key.paper_value for key in self.keys) / len(self.keys),
            is_fitted=is_group_fitted(sum(key.is_fitted for key in self.keys), len(self.keys)),
            confound=max(key.confound for key in self.keys),
        )


class CheckTableBuilder:
    """Accumulates one check over subjects. Values are (1 + replicate, key), observed first.

    `status` is the status of the rows that are not fitted. With `is_completely_pooled`, all
    subjects have the same parameters, so only the group's rows can be fitted.
    """

    def __init__(self, probability: float, status: str, is_completely_pooled: bool) -> None:
        self.probability = probability
        self.status = status
        self.is_completely_pooled = is_completely_pooled
        self.subject_blocks: list[Columns] = []
        self.accumulators: dict[tuple, _GroupAccumulator] = defaultdict(_GroupAccumulator)
        # Sums of squared z-scores, keyed by (level, is_fitted).
        self.sums_of_squares: dict[tuple[str, bool], Any] = defaultdict(float)

    def add_subject(
        self, subject_index: int, keys: list[StatisticKey], values: Array, has_responses: bool
    ) -> None:
        values = np.where(np.isfinite(values), values, np.nan)
        is_defined = ~np.isnan(values)
        values[0] = values[0] if has_responses else np.nan
        has_replicates = is_defined[1:].sum(0) >= _MIN_DEFINED_REPLICATES
        selected_indices = np.flatnonzero((is_defined[0] | (not has_responses)) & has_replicates)
        if not selected_indices.size:
            return
        keys = [keys[index] for index in selected_indices]
        values = values[:, selected_indices]
        for key, column in zip(keys, np.ascontiguousarray(values.T), strict=True):
            self.accumulators[key.group_key].add_subject(key, column)
        if self.is_completely_pooled:
            keys = [key._replace(is_fitted=False) for key in keys]
        self.subject_blocks.append(self._build_block(SUBJECT, subject_index, keys, values))

    def build_blocks(self) -> list[Columns]:
        """Return the overall row, the group's rows (given several subjects), and each subject's."""
        blocks = self.subject_blocks
        if len(blocks) > 1:
            blocks = [self._build_group_block(), *blocks]
        return [*self._build_overall_blocks(blocks), *blocks]

    def _build_group_block(self) -> Columns:
        accumulators = sorted(
            self.accumulators.values(), key=lambda accumulator: accumulator.keys[0].condition
        )
        values = np.column_stack(
            [
                divide_or_nan(accumulator.value_sums, accumulator.subject_counts)
                for accumulator in accumulators
            ]
        )
        keys = [accumulator.merge_keys() for accumulator in accumulators]
        block = self._build_block(GROUP, _ALL_SUBJECTS, keys, values)
        # The observed mean gets a t interval, to include the variance between subjects.
        for index, accumulator in enumerate(accumulators):
            if (subject_count := len(accumulator.observed_values)) > 1:
                standard_error = np.std(accumulator.observed_values, ddof=1) / np.sqrt(
                    subject_count
                )
                half_width = standard_error * stdtrit(subject_count - 1, (1 + self.probability) / 2)
                block["observed_se"][index] = standard_error
                block["observed_lower"][index] = values[0, index] - half_width
                block["observed_upper"][index] = values[0, index] + half_width
        return block

    def _build_block(
        self, level: str, subject_index: int, keys: list[StatisticKey], values: Array
    ) -> Columns:
        condition, label, x, trial_count, paper_value, is_fitted, confound = map(
            np.array, zip(*keys, strict=True)
        )
        squares = _compute_z_scores(values) ** 2
        for flag in np.unique(is_fitted):
            self.sums_of_squares[level, bool(flag)] += squares[:, is_fitted == flag].sum(1)
        summary = self._summarize_values(values)
        offset = summary["observed"] + summary["predicted"]
        return {
            "level": np.full(len(keys), level, object),
            "subject": np.full(len(keys), subject_index),
            "condition": condition,
            "label": label.astype(object),
            "x": x.astype(float),
            "n": trial_count.astype(int),
            **summary,
            "p_value": _compute_mid_p_values(values),
            "status": np.where(is_fitted, FITTED, self.status).astype(object),
            "paper": paper_value,
            "observed_lower": np.where(np.isnan(paper_value), np.nan, offset - summary["upper"]),
            "observed_upper": np.where(np.isnan(paper_value), np.nan, offset - summary["lower"]),
            "observed_se": np.nanstd(values[1:], axis=0, ddof=1),
            "confound": confound.astype(object),
        }

    def _summarize_values(self, values: Array) -> Columns:
        replicates = values[1:]
        lower, upper = compute_interval(replicates, self.probability)
        for index in np.flatnonzero(np.isnan(lower)):
            column = replicates[:, index]
            lower[index], upper[index] = compute_interval(
                column[~np.isnan(column)], self.probability
            )
        mean = np.nanmean(replicates, axis=0)
        return {"observed": values[0].copy(), "predicted": mean, "lower": lower, "upper": upper}

    def _build_overall_blocks(self, blocks: list[Columns]) -> list[Columns]:
        """Test all rows jointly, by the larger of the group's and the subjects' discrepancies.

        Replicates are reduced exactly as the data are, so no multiplicity correction is needed.
        Without observed responses there is no test, and the list is empty.
        """
        if np.isnan(blocks[0]["observed"]).all():
            return []
        statuses = np.concatenate([block["status"] for block in blocks])
        # Fitted rows would lower the test's power, so they are used only if they predominate.
        is_fitted = np.mean(statuses == FITTED) > _MAX_FITTED_PROPORTION
        level_sums = np.column_stack(
            [sums for (_, flag), sums in self.sums_of_squares.items() if flag == is_fitted]
        )
        discrepancy = _compute_z_scores(level_sums).max(1, keepdims=True)
        status = FITTED if is_fitted else self.status
        row = {
            "level": OVERALL,
            "subject": _ALL_SUBJECTS,
            "condition": ALL_CONDITIONS,
            "label": "discrepancy",
            "n": (statuses == status).sum(),
            "p_value": np.mean(discrepancy >= discrepancy[0] - 1e-9),
            "status": status,
            "confound": "",
        }
        block = {name: np.array([row.get(name, np.nan)]) for name in blocks[0]}
        return [block | self._summarize_values(discrepancy)]


def _compute_z_scores(values: Array) -> Array:
    """Standardize each column, with 0 where a value is NaN or the column is constant."""
    deviations = np.nan_to_num(values - np.nanmean(values, axis=0))
    sd = np.sqrt((deviations**2).sum(0) / (~np.isnan(values)).sum(0))
    return deviations / np.where(sd > 1e-12, sd, np.inf)


def _compute_mid_p_values(values: Array) -> NDArray:
    """Return twice the smaller tail. Ties, and the observed value, count half to each tail."""
    differences = values - values[0]
    greater_count = (differences > 1e-9).sum(0)
    less_count = (differences < -1e-9).sum(0)
    defined_count = (~np.isnan(differences)).sum(0)
    return 1 - divide_or_nan(abs(greater_count - less_count), defined_count)
