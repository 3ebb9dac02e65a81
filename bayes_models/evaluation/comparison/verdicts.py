"""Tests of a difference in scores, for the population and for each subject."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from bayes_models.common.types import Array
from bayes_models.trials import Label

# The values of the column `verdict`. Only a subject can be better than under the best model.
BEST = "best"
UNDECIDED = "cannot be told from the best"
WORSE = "worse"
BETTER = "better"

MIN_ELPD_DIFFERENCE = 4.0
MIN_SUBJECT_COUNT = 5
_SIGNIFICANCE_LEVEL = 0.05
_GROUP_SEGMENT_COUNT = 20


class Estimate(NamedTuple):
    total: Array
    standard_error: Array
    margin: Array  # half the width of the 95% interval


class SubjectContrasts(NamedTuple):
    """Each array is (subject, model, rival)."""

    difference: Array
    standard_error: Array
    is_clear_win: NDArray[np.bool_]


def _sum_clusters(pointwise: Array, cluster: NDArray) -> Array:
    """Return (cluster, column): the sums of the centered (trial, column) `pointwise`."""
    with np.errstate(invalid="ignore"):
        centered = pointwise - pointwise.mean(0)
    return np.add.reduceat(centered, np.unique(cluster, return_index=True)[1])


def _sum_segments(pointwise: Array, segment_count: int | None = None) -> Array:
    """Sum runs of consecutive trials. By default their length is the cube root of the trial count.

    That is the usual rate for a variance under autocorrelation. Longer segments would mistake a
    lead that is earned in one part of an experiment for noise.
    """
    trial_count = len(pointwise)
    segment_count = segment_count or round(trial_count ** (2 / 3))
    return _sum_clusters(pointwise, np.arange(trial_count) * segment_count // trial_count)


def _compute_variance(cluster_sums: Array) -> Array:
    cluster_count = len(cluster_sums)
    return (cluster_sums**2).sum(0) * cluster_count / max(cluster_count - 1, 1)


def estimate_population_total(
    pointwise: Array, subject: NDArray, monte_carlo_variance: Array | float = 0.0
) -> Estimate:
    """Sum each column of (trial, column) `pointwise`, with subjects as the independent units.

    A few subjects can agree by chance, so segments of consecutive trials then set a lower bound.
    Each clustering keeps its own degrees of freedom, which holds the error rate at 5%.
    """
    subject_sums = _sum_clusters(pointwise, subject)
    clusterings: list[tuple[Array, Array | float]] = []
    if len(subject_sums) > 1:
        clusterings.append((subject_sums, 0.0))
    errors = []
    margins = []
    if len(subject_sums) < MIN_SUBJECT_COUNT:
        segment_sums = _sum_segments(pointwise, _GROUP_SEGMENT_COUNT if clusterings else None)
        clusterings.append((segment_sums, monte_carlo_variance))
    for cluster_sums, added_variance in clusterings:
        errors.append(np.sqrt(_compute_variance(cluster_sums) + added_variance))
        quantile = stats.t.isf(_SIGNIFICANCE_LEVEL / 2, max(len(cluster_sums) - 1, 1))
        margins.append(quantile * errors[-1])
    return Estimate(pointwise.sum(0), np.max(errors, axis=0), np.max(margins, axis=0))


def is_clear_loss(difference: Estimate) -> NDArray[np.bool_]:
    threshold = np.maximum(difference.margin, MIN_ELPD_DIFFERENCE)
    return (-difference.total > threshold) | np.isneginf(difference.total)


def contrast_subjects(
    pointwise: Array, subject: NDArray, monte_carlo_variance: Array
) -> SubjectContrasts:
    """Test each pair of models on each subject, with segments of their trials as the units.

    `pointwise` is (trial, model), and `monte_carlo_variance` is (subject, model). For each pair the
    false discovery rate over subjects is 5%, so that a large group yields no wins by chance.
    """
    parts = np.split(pointwise, np.unique(subject, return_index=True)[1][1:])
    totals = np.array([part.sum(0) for part in parts])
    segment_sums = list(map(_sum_segments, parts))
    degrees_of_freedom = np.array([max(len(sums) - 1, 1) for sums in segment_sums])
    is_other_model = ~np.eye(pointwise.shape[1], dtype=bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = totals[:, :, None] - totals[:, None]
        variance = np.array(
            [_compute_variance(sums[:, :, None] - sums[:, None]) for sums in segment_sums]
        )
        variance += is_other_model * (
            monte_carlo_variance[:, :, None] + monte_carlo_variance[:, None]
        )
        statistic = abs(difference) / np.sqrt(variance)
    p_values = 2 * stats.t.sf(statistic, degrees_of_freedom[:, None, None])
    p_values = np.where(np.isinf(difference), 0.0, np.nan_to_num(p_values, nan=1.0))
    is_significant = stats.false_discovery_control(p_values, axis=0) < _SIGNIFICANCE_LEVEL
    is_clear_win = is_significant & (difference > MIN_ELPD_DIFFERENCE)
    return SubjectContrasts(difference, np.sqrt(variance), is_clear_win)


def find_favoring_subjects(
    subject_scores: pd.DataFrame, models: Collection[str], rivals: Collection[str]
) -> list[Label]:
    """Return the subjects for whom one of `models` clearly beats every one of `rivals`."""
    rows = subject_scores[subject_scores["model"].isin(list(models))]
    return list(
        dict.fromkeys(
            subject
            for subject, beaten in zip(rows["subject"], rows["beats"], strict=True)
            if set(rivals) <= set(beaten)
        )
    )
