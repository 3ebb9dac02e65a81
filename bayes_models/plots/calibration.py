"""The deviation from uniformity of the true values' ranks, with a panel for each parameter."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from bayes_models.evaluation.study_statistics import compute_uniformity_tests
from bayes_models.plots import style
from bayes_models.plots.recovery import create_parameter_panels

_RANK_GRID = np.linspace(0, 1, 201)
_BAND_PROBABILITY = 0.99


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    """Draw the ECDF of the ranks minus the uniform CDF, for each subject and the group.

    A positive curve means that estimates are too high. A curve that is positive and then negative
    means that the posterior is too narrow.
    """
    axes, parameter_groups = create_parameter_panels(table, ax)
    uniformity_tests = compute_uniformity_tests(table)
    for panel, (parameter, rows) in zip(axes, parameter_groups, strict=True):
        run_count = rows["run"].nunique()
        count_interval = np.array(binom.interval(_BAND_PROBABILITY, run_count, _RANK_GRID))
        panel.fill_between(
            _RANK_GRID,
            *(count_interval / run_count - _RANK_GRID),
            color=style.NEUTRAL_COLOR,
            alpha=0.25,
            linewidth=0,
            label=f"{_BAND_PROBABILITY:.0%} pointwise",
        )
        passed = uniformity_tests.loc[uniformity_tests["parameter"] == parameter, "passed"]
        rank_groups = rows.groupby(["level", "subject"], sort=False, dropna=False)["rank"]
        for (_, ranks), is_uniform in zip(rank_groups, passed, strict=True):
            ecdf = np.searchsorted(np.sort(ranks), _RANK_GRID) / len(ranks)
            panel.plot(
                _RANK_GRID,
                ecdf - _RANK_GRID,
                color=style.MODEL_COLOR if is_uniform else style.DATA_COLOR,
                linewidth=0.7 if is_uniform else 1.8,
            )
        title = style.format_label(parameter) + ("" if passed.all() else ": not uniform")
        panel.set(title=title, xlabel="rank of the truth", xlim=(0, 1))
    axes[0].set_ylabel("share of runs below, less uniform")
    axes[0].legend()
    return style.squeeze_axes(axes)
