"""A forest plot of contrasts, with the region of practical equivalence and the Bayes factors."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.plots import style
from bayes_models.plots.means import format_quantity

_MAX_ROW_COUNT = 200


def draw_table(table: pd.DataFrame, ax: Any = None) -> Any:
    if len(table) > _MAX_ROW_COUNT:
        raise InputError(
            f"The table has {len(table):,} contrasts; a plot holds {_MAX_ROW_COUNT}. Select rows."
        )
    name, *other_names = table.attrs["by"]
    other_names = [other for other in [*other_names, "label"] if other in table]
    labels = [
        ", ".join(
            [
                f"{_format_value(row['second'])} − {_format_value(row['first'])}",
                *(f"{other}={_format_value(row[other])}" for other in other_names),
            ]
        )
        for row in table.to_dict("records")
    ]
    (axes,) = style.create_panels(ax, 1, (5.6, 1.2 + 0.26 * len(table)))
    positions = np.arange(len(table))
    if rope := table.attrs["rope"]:
        axes.axvspan(*rope, color=style.NEUTRAL_COLOR, alpha=0.2, linewidth=0)
    axes.axvline(0, color=style.NEUTRAL_COLOR, linewidth=0.8)
    axes.hlines(positions, table["lower"], table["upper"], color=style.MODEL_COLOR)
    axes.plot(table["median"], positions, "o", color=style.MODEL_COLOR, markersize=4)
    style.set_tick_labels(axes.yaxis, labels, _MAX_ROW_COUNT)
    axes.locator_params(axis="x", nbins=5)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.set_ylabel(style.format_label(name))
    axes.set_xlabel(f"difference in {format_quantity(table.attrs['parameter'])}")
    axes.set_title(f"Median and {table.attrs['probability'] * 100:g}% interval")
    factors = zip(table["bayes_factor"], table["bayes_factor_is_bound"], strict=True)
    for position, (factor, is_bound) in enumerate(factors):
        if not np.isnan(factor):
            text = f"  BF {'>' if is_bound else '='} {float(f'{factor:.2g}'):,g}"
            axes.text(1, position, text, transform=axes.get_yaxis_transform(), va="center")
    return axes


def _format_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
