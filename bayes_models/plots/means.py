"""Marginal means: points with intervals at levels, or a curve with a band along a covariate."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_models.plots import style
from bayes_models.plots.parameter_labels import format_parameter

_MAX_SERIES_COUNT = 8
# More ordered levels than this, such as sessions, are drawn as a curve.
_MAX_LEVEL_COUNT = 12
_DODGE_WIDTH = 0.4
_QUANTITY_LABELS = {
    "half_life": "half-life (trials)",
    "d_prime": "d′",
    "pse": "point of subjective equality",
}


def format_quantity(name: str) -> str:
    return style.format_label(_QUANTITY_LABELS.get(name, format_parameter(name)))


def draw_table(table: pd.DataFrame, ax: Any = None) -> Any:
    keys = [name for name in [*table.attrs["by"], "label"] if name in table]
    # Columns that describe subjects make a scatter plot, with a point for each subject.
    if "subject" in keys and len(keys) > 1 and table["subject"].is_unique:
        keys.remove("subject")
        is_scatter = True
    else:
        is_scatter = False
    x_name = _select_x_column(table, keys)
    series_names = [name for name in keys if name != x_name]
    x = table[x_name] if x_name else pd.Series("", index=table.index)
    is_numeric = _is_numeric(x) and (
        is_scatter or x_name in table.attrs["continuous"] or x.nunique() > _MAX_LEVEL_COUNT
    )
    codes, levels = pd.factorize(x)
    positions = x.to_numpy(float) if is_numeric else codes.astype(float)
    if is_scatter and not is_numeric:
        ranks = table.groupby(codes)["median"].rank(method="first", pct=True)
        positions += (ranks.to_numpy() - 0.5) * _DODGE_WIDTH
    (axes,) = style.create_panels(ax, 1, (4.8, 3.2))
    series = (
        table.groupby(series_names, sort=False).indices
        if series_names
        else {"": np.arange(len(table))}
    )
    has_legend = 1 < len(series) <= _MAX_SERIES_COUNT
    for index, (name, rows) in enumerate(series.items()):
        options = {
            "color": style.COLORS[index * has_legend],
            "label": style.format_label(", ".join(map(str, np.atleast_1d(name)))),
        }
        median, lower, upper = table[["median", "lower", "upper"]].to_numpy(float)[rows].T
        if is_numeric and not is_scatter and len(rows) > 1:
            axes.plot(positions[rows], median, **options)
            if len(series) <= _MAX_SERIES_COUNT:
                axes.fill_between(
                    positions[rows], lower, upper, color=options["color"], alpha=0.2, linewidth=0
                )
        else:
            offset = ((index + 0.5) / len(series) - 0.5) * _DODGE_WIDTH * (not is_numeric)
            axes.vlines(positions[rows] + offset, lower, upper, color=options["color"], alpha=0.6)
            axes.plot(positions[rows] + offset, median, "o", markersize=4, **options)
    if not is_numeric:
        style.set_tick_labels(axes.xaxis, list(levels))
        axes.set_xlim(-0.5, len(levels) - 0.5)
    axes.set_xlabel(style.format_label(x_name or ""))
    axes.set_ylabel(format_quantity(table.attrs["parameter"]))
    axes.set_title(f"Median and {table.attrs['probability'] * 100:g}% interval")
    if has_legend:
        title = style.format_label(", ".join(series_names))
        axes.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def _select_x_column(table: pd.DataFrame, keys: list[str]) -> str | None:
    """Prefer a continuous column, and then any to the subject."""
    candidates = [
        *(name for name in keys if name in table.attrs["continuous"]),
        *(name for name in keys if name != "subject"),
        *keys,
    ]
    return candidates[0] if candidates else None


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(column.astype(object).infer_objects())
