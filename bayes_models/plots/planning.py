"""Interval width, and the power to reject the rival, against the size of the design."""

from typing import Any

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.plots import style

_LINE_STYLES = ("-", "--", ":", "-.")


def draw_table(table: pd.DataFrame, ax: Any, parameter: str | None = None) -> Any:
    """Draw `parameter`, by default the first θ or else the first parameter."""
    names = list(table["parameter"].unique())
    parameter = parameter or next((name for name in names if name.startswith("theta")), names[0])
    if parameter not in names:
        raise InputError(f"parameter must be one of {names}; got {parameter!r}.")
    label = style.format_label(parameter)
    panel_specs = [
        (rows, "width", f"{label} of {'a' if level == 'subject' else 'the'} {level}")
        for level, rows in table[table["parameter"] == parameter].groupby("level", sort=False)
    ]
    if "told_apart" in table:
        panel_specs.append((panel_specs[0][0], "told_apart", "rival told apart"))
    varies_subjects_only = table["trials"].nunique() == 1 < table["subjects"].nunique()
    x_column = "subjects" if varies_subjects_only else "trials"
    series_column = "trials" if varies_subjects_only else "subjects"
    schedules = list(table["schedule"].unique())
    sizes = sorted(table[series_column].unique())
    axes = style.create_panels(ax, len(panel_specs))
    for panel, (rows, y_column, title) in zip(axes, panel_specs, strict=True):
        series_groups = rows.sort_values(x_column).groupby(["schedule", series_column])
        for (schedule, size), series in series_groups:
            size_index = sizes.index(size)
            panel.plot(
                series[x_column],
                series[y_column],
                color=style.COLORS[schedules.index(schedule) % len(style.COLORS)],
                marker=style.MARKERS[size_index % len(style.MARKERS)],
                linestyle=_LINE_STYLES[size_index % len(_LINE_STYLES)],
                label=f"{style.format_label(schedule)}, {size} {series_column}",
            )
        panel.set(title=title, xlabel=x_column, xticks=sorted(rows[x_column].unique()))
        if y_column == "width":
            panel.set(ylabel="width of the interval", ylim=(0, 1.1 * rows[y_column].max()))
        else:
            panel.set(ylabel="share of runs", ylim=(-0.03, 1.03))
    axes[0].legend()
    return style.squeeze_axes(axes)
