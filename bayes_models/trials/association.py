"""A nonparametric test of whether numeric columns are associated with a label."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

type Codes = NDArray[np.integer]

# Bounds the time on large tables, where the test has ample power.
_MAX_TRIAL_COUNT = 50_000
_MAX_PAIRED_DIMENSION_COUNT = 4


def compute_p_value(
    dimensions: Sequence[NDArray[np.float64]], label: Codes, stratifications: Sequence[Codes]
) -> float:
    """Test the independence of `dimensions` and `label`, whose negative codes are ignored.

    The result is the Bonferroni-corrected minimum over chi-square tests on quantile bins. Each
    runs once for every array of stratum codes in `stratifications`.
    """
    rows = np.flatnonzero(label >= 0)
    if len(rows) > _MAX_TRIAL_COUNT:
        rows = np.random.default_rng(0).choice(rows, _MAX_TRIAL_COUNT, replace=False)
    frame = pd.DataFrame(np.column_stack([values[rows] for values in dimensions]))
    p_values = []
    for stratum in (codes[rows] for codes in stratifications):
        groups = frame.groupby(stratum)
        quantiles = (groups.rank() - 0.5) / groups.transform("count")
        p_values += [
            _compute_chi_square_p_value(bins, label[rows], stratum)
            for bins in _iterate_partitions(quantiles.to_numpy().T)
        ]
    return min(1.0, min(p_values) * len(p_values))


def _iterate_partitions(quantiles: NDArray[np.float64]) -> Iterator[Codes]:
    """Halves detect a shift; sextiles and pairs of dimensions detect nonmonotonic categories."""
    for bin_count in (2, 6):
        yield from (quantiles * bin_count).astype(int)
    for first, second in combinations((quantiles[:_MAX_PAIRED_DIMENSION_COUNT] * 3).astype(int), 2):
        yield 3 * first + second


def _compute_chi_square_p_value(bins: Codes, label: Codes, stratum: Codes) -> float:
    """Pearson's statistic summed over strata, computed from the nonzero cells only."""
    frame = pd.DataFrame({"stratum": stratum, "bin": bins, "label": label})

    def count_rows(*columns: str) -> pd.Series:
        return frame.groupby(["stratum", *columns])["bin"].transform("size")

    ratio = count_rows("bin", "label") / (count_rows("bin") * count_rows("label"))
    strata = frame.assign(ratio=ratio).groupby("stratum")
    # The factor n - 1 makes the statistic's mean equal its degrees of freedom in small strata.
    statistic = ((strata.size() - 1) * (strata["ratio"].sum() - 1)).sum()
    degrees_of_freedom = ((strata["bin"].nunique() - 1) * (strata["label"].nunique() - 1)).sum()
    return float(chdtrc(degrees_of_freedom, max(statistic, 0))) if degrees_of_freedom else 1.0
