"""Grouped counts over trials, vectorized over replicates. A negative code excludes its trial.

The two loops are compiled in memory on first use, so they need no writable cache directory. Their
callers allocate all arrays, which keeps compilation under a second. With `np.bincount` instead,
the regression takes 3 to 10 times as long.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array


class TrialGroups(NamedTuple):
    """A partition of a subset of the trials."""

    codes: NDArray[np.intp]  # (group)
    trial_counts: NDArray[np.intp]  # (group)
    group_index: NDArray[np.intp]  # (trial), -1 outside every group

    @property
    def group_count(self) -> int:
        return len(self.codes)


def combine_codes(mask: NDArray[np.bool_], *factors: tuple[NDArray, int]) -> NDArray[np.intp]:
    """Ravel `factors`, each (codes, level count), into one code per trial; -1 outside `mask`."""
    joint_codes = np.zeros(len(mask), np.intp)
    for codes, level_count in factors:
        joint_codes = joint_codes * level_count + codes
        mask = mask & (codes >= 0)
    return np.where(mask, joint_codes, -1)


def group_trials(
    mask: NDArray[np.bool_], *factors: tuple[NDArray, int], min_trials: int
) -> TrialGroups:
    """Group the trials in `mask` by `factors`, and drop the groups smaller than `min_trials`."""
    codes = combine_codes(mask, *factors)
    trial_counts = np.bincount(codes[codes >= 0], minlength=1)
    selected_codes = np.flatnonzero(trial_counts >= min_trials)
    # The extra element maps the code -1 to -1.
    index_by_code = np.full(len(trial_counts) + 1, -1)
    index_by_code[selected_codes] = np.arange(len(selected_codes))
    return TrialGroups(selected_codes, trial_counts[selected_codes], index_by_code[codes])


def divide_or_nan(numerator: NDArray, denominator: NDArray) -> Array:
    """Divide elementwise, with NaN where `denominator` is at most 1e-9."""
    return numerator / np.where(denominator > 1e-9, denominator, np.nan)


def compute_proportions(indicator: NDArray[np.bool_], groups: TrialGroups) -> Array:
    """Return the (replicate, group) proportions of trials on which `indicator` is true."""
    counts = count_responses(groups.group_index, indicator, groups.group_count, 2)
    return divide_or_nan(counts[..., 1], counts.sum(-1))


def compute_means(values: NDArray, groups: TrialGroups) -> Array:
    """Return the (replicate, group) means of (replicate, trial) `values`."""
    membership = (groups.group_index[:, None] == np.arange(groups.group_count)).astype(float)
    return divide_or_nan(values @ membership, membership.sum(0))


def count_responses(
    group_index: NDArray, responses: NDArray, group_count: int, response_count: int
) -> Array:
    """Return (replicate, group, response) counts of (replicate, trial) `responses`."""
    responses = _to_matrix(responses)
    counts = np.zeros((len(responses), group_count, response_count))
    _accumulate_counts(group_index.astype(np.intp), responses, counts)
    return counts


def compute_regression_sums(
    stratum: NDArray,
    responses: NDArray,
    cues: NDArray,
    stratum_count: int,
    response_count: int,
    group_count: int,
) -> tuple[Array, Array]:
    """Regress one-hot `responses` on one-hot `cues` within strata.

    Returns the centered sums of cross products and of squares, each (replicate, group), where a
    stratum's group is `stratum % group_count`. Their ratio is the slope: the increase in the
    probability of a response when it equals the cue.
    """
    responses = _to_matrix(responses)
    cross_products = np.zeros((len(responses), group_count))
    squares = np.zeros((len(responses), group_count))
    scratch_counts = np.zeros((stratum_count, response_count, 3), np.int32)
    _accumulate_regression_sums(
        stratum.astype(np.intp),
        responses,
        _to_matrix(cues),
        scratch_counts,
        cross_products,
        squares,
    )
    return cross_products, squares


def _to_matrix(codes: NDArray) -> NDArray:
    """Convert to a single array type, so that each loop is compiled only once."""
    return np.require(np.atleast_2d(codes), np.int16, ["C", "W"])


@numba.njit
def _accumulate_counts(group_index: NDArray, responses: NDArray, counts: Array) -> None:
    for replicate in range(responses.shape[0]):
        for trial in range(responses.shape[1]):
            group = group_index[trial]
            response = responses[replicate, trial]
            if group >= 0 and response >= 0:
                counts[replicate, group, response] += 1


@numba.njit
def _accumulate_regression_sums(
    strata: NDArray,
    responses: NDArray,
    cues: NDArray,
    counts: NDArray,
    cross_products: Array,
    squares: Array,
) -> None:
    """`counts` is a zeroed (stratum, response, 3) buffer for responses, cues and their matches."""
    for replicate in range(responses.shape[0]):
        cue_row = replicate % cues.shape[0]
        for trial in range(responses.shape[1]):
            stratum = strata[trial]
            response = responses[replicate, trial]
            cue = cues[cue_row, trial]
            if stratum >= 0 and response >= 0 and cue >= 0:
                counts[stratum, response, 0] += 1
                counts[stratum, cue, 1] += 1
                counts[stratum, cue, 2] += response == cue
        for stratum in range(counts.shape[0]):
            trial_count = 0
            match_count = 0
            cross_sum = 0
            square_sum = 0
            for code in range(counts.shape[1]):
                cue_count = counts[stratum, code, 1]
                trial_count += cue_count
                match_count += counts[stratum, code, 2]
                cross_sum += cue_count * counts[stratum, code, 0]
                square_sum += cue_count * cue_count
                for count_index in range(3):
                    counts[stratum, code, count_index] = 0
            if trial_count:
                group = stratum % squares.shape[1]
                cross_products[replicate, group] += match_count - cross_sum / trial_count
                squares[replicate, group] += trial_count - square_sum / trial_count
