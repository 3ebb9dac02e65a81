"""Constants and statistics of the studies' tables, which both the studies and the plots use."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayes_models.common.types import Array
from bayes_models.evaluation.comparison import verdicts

# The values of the column `status`.
CONVERGED = "converged"
UNCONVERGED = "not converged"
FAILED = "failed"

KEY_COLUMNS = ["level", "subject", "parameter"]
SIGNIFICANCE_LEVEL = 0.01
SENSITIVITY_THRESHOLD = 0.05


def is_covered(table: pd.DataFrame) -> pd.Series:
    """Return 1 where the interval contains the true value, else 0, and NaN for a failed run."""
    is_inside = table["truth"].between(table["lower"], table["upper"])
    return is_inside.astype(float).where(table["mean"].notna())


def compute_uniformity_tests(table: pd.DataFrame) -> pd.DataFrame:
    """Test each scalar parameter's ranks for uniformity, with a Bonferroni correction.

    Subjects are tested separately: those of one run share a group, so they are not independent.
    """
    by_parameter = table.assign(covered=is_covered(table)).groupby(
        KEY_COLUMNS, sort=False, dropna=False
    )
    tests = by_parameter.agg(
        runs=("rank", "count"),
        mean_rank=("rank", "mean"),
        coverage=("covered", "mean"),
        p=("rank", lambda ranks: _compute_p_value(ranks.dropna().to_numpy())),
    )
    tests["corrected_p"] = np.minimum(tests["p"] * len(tests), 1.0)
    tests["passed"] = tests["corrected_p"] > SIGNIFICANCE_LEVEL
    return tests.reset_index()


def _compute_p_value(ranks: Array) -> float:
    """Test all order statistics, which has more power in the tails than Kolmogorov-Smirnov."""
    return float(array_stats.uniformity_test(ranks, method="pot_c")[0])


def compute_confusion_matrix(table: pd.DataFrame) -> pd.DataFrame:
    """Return the proportion of each true model's runs in which each fitted model was best.

    If any run failed, a last column has the proportion of failed runs.
    """
    table = table.assign(is_best=table["verdict"] == verdicts.BEST)
    proportions = table.pivot_table("is_best", "true_model", "fitted_model", "mean", sort=False)
    failure_rates = (table["status"] == FAILED).groupby(table["true_model"]).mean()
    return (
        proportions.assign(**{f"({FAILED})": failure_rates}) if failure_rates.any() else proportions
    )
