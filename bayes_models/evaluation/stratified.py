"""A regression within strata for each subject, and its mean over subjects."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from bayes_models.common.types import Array

# With fewer subjects, their variance is too uncertain to give an interval by itself.
MIN_POPULATION_SIZE = 5


class Estimate(NamedTuple):
    value: float
    standard_error: float
    degrees_of_freedom: float

    def compute_bounds(self, level: float) -> tuple[float, float]:
        half_width = stdtrit(self.degrees_of_freedom, 1 - level / 2) * self.standard_error
        return self.value - half_width, self.value + half_width


def compute_stratum_means(values: NDArray, strata: NDArray) -> Array:
    """Return each trial's mean of (trial, column) `values` over its stratum."""
    sums = np.column_stack([np.bincount(strata, column) for column in values.T])
    return sums[strata] / np.bincount(strata)[strata, None]


def estimate_slope(responses: NDArray, cues: NDArray, strata: NDArray) -> Estimate:
    """Regress (trial, column) `responses` on `cues` within strata, with one slope.

    The standard error is clustered by batches of consecutive trials, to allow for slow drift.
    """
    centered_cues = cues - compute_stratum_means(cues, strata)
    centered_responses = responses - compute_stratum_means(responses, strata)
    squares = (centered_cues**2).sum(1)
    if squares.sum() < 1e-9:
        return Estimate(np.nan, np.nan, 1)
    products = (centered_cues * centered_responses).sum(1)
    slope = products.sum() / squares.sum()
    batch_count = min(math.isqrt(4 * len(strata)), 40)
    batch = np.arange(len(strata)) * batch_count // len(strata)
    influences = np.bincount(batch, products - slope * squares) / squares.sum()
    degrees_of_freedom = batch_count - 2
    variance = (influences**2).sum() * batch_count / degrees_of_freedom
    return Estimate(slope, np.sqrt(variance), degrees_of_freedom)


def pool_estimates(estimates: dict[int, Estimate]) -> Estimate:
    """Return the mean over subjects: for their population or, if they are few, for themselves."""
    values, standard_errors, degrees_of_freedom = np.array(list(estimates.values())).T
    subject_count = len(values)
    if subject_count >= MIN_POPULATION_SIZE:
        standard_error = values.std(ddof=1) / np.sqrt(subject_count)
        return Estimate(values.mean(), standard_error, subject_count - 1)
    standard_error = np.linalg.norm(standard_errors) / subject_count
    return Estimate(values.mean(), standard_error, degrees_of_freedom.min())
