"""Each subject's parameters around the group's, and the effects of covariates."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, NullFormatter

from bayes_models.common.errors import InputError
from bayes_models.plots import forest, style
from bayes_models.plots.parameter_labels import format_parameter, format_term

_MAX_PANEL_COUNT = 12
# A parameter with more elements than this has one panel for all of them.
_MAX_SEPARATE_ELEMENT_COUNT = 2
_LOG_SCALE_PARAMETERS = ("theta", "phi", "rate", "width", "noise", "sigma", "learning_rate")
_INTERVAL_COLUMNS = ("median", "lower", "upper")
_COEFFICIENT_SUFFIXES = ("_slope", "_contrast")


class _Panel(NamedTuple):
    parameter: str
    title: str
    rows: pd.DataFrame  # of the subjects and of the group
    has_subject_axis: bool


def draw_table(
    table: pd.DataFrame,
    ax: Any,
    parameters: Sequence[str] | None = None,
    unpooled: pd.DataFrame | None = None,
) -> Any:
    """Draw `parameters`, by default the subjects' estimated ones and the contrasts.

    `unpooled` is the summary of a fit with pooling="none"; its medians show the shrinkage.
    """
    subject_groups = forest.group_subjects(table, table.attrs.get("covariates", {}))
    element_names = table.attrs.get("element_names", {})
    table = table[table["note"] != "fixed"]
    panels = [
        panel
        for name in _select_parameters(table, parameters)
        for panel in _plan_panels(name, table[table["parameter"] == name], len(subject_groups))
    ]
    omitted_names = dict.fromkeys(panel.parameter for panel in panels[_MAX_PANEL_COUNT:])
    panels = panels[:_MAX_PANEL_COUNT]
    axes = _create_axes(ax, panels, len(subject_groups))
    for panel_axes, panel in zip(axes, panels, strict=True):
        if panel.has_subject_axis:
            forest.draw_subjects(panel_axes, panel.rows, subject_groups, unpooled)
            value_axis = panel_axes.xaxis
        else:
            value_axis = forest.draw_elements(
                panel_axes, panel.rows, subject_groups, element_names.get(panel.parameter, "")
            )
        value_axis.set_label_text(style.wrap_label(panel.title, 30))
        _format_value_axis(panel_axes, value_axis, panel)
    style.add_legend(axes, ax, 2 * min(len(panels), 3))
    if omitted_names:
        style.add_caption(axes, ax, f"Not shown: {', '.join(omitted_names)}.")
    return style.squeeze_axes(axes)


def _select_parameters(table: pd.DataFrame, parameters: Sequence[str] | None) -> list[str]:
    names = list(table["parameter"].unique())
    if parameters is not None:
        requested = [parameters] if isinstance(parameters, str) else parameters
        if not (selected_names := [name for name in requested if name in names]):
            raise InputError(f"parameters= takes some of {sorted(names)}; got {parameters!r}.")
        return selected_names
    if not names:
        raise InputError("Every parameter in these rows is fixed, so there is nothing to plot.")
    subject_names = list(table.loc[table["level"] == "subject", "parameter"].unique()) or names
    contrast_names = [name for name in names if name.endswith("_contrast")]
    # The coefficients of a factor with many levels repeat the parameter's own panel.
    element_counts = table.groupby("parameter")["label"].nunique()
    selected_names = [
        name
        for name in dict.fromkeys([*subject_names, *contrast_names])
        if not (
            name.endswith("_slope")
            and element_counts[name] > forest.MAX_ELEMENT_ROW_COUNT
            and element_counts.get(name.removesuffix("_slope"), 0) >= element_counts[name]
        )
    ]
    return sorted(selected_names, key=lambda name: name.endswith(_COEFFICIENT_SUFFIXES))


def _plan_panels(name: str, rows: pd.DataFrame, subject_count: int) -> list[_Panel]:
    symbol = format_parameter(name)
    if name.endswith(_COEFFICIENT_SUFFIXES):
        parameter, _, coefficient_type = name.rpartition("_")
        title = f"{coefficient_type} of {format_parameter(parameter)} (link scale)"
        return [_Panel(name, title, rows.assign(label=rows["label"].map(format_term)), False)]
    if name == "novice":
        # A subject's draws are 0 or 1, so only their mean is informative.
        is_subject = rows["level"] == "subject"
        bounds = {key: rows[key].mask(is_subject, rows["mean"]) for key in _INTERVAL_COLUMNS}
        rows = rows.assign(**bounds)
        symbol = "probability of being a novice"
    if name == "theta":
        rows = _merge_shared_rates(rows)
    labels = list(rows["label"].unique())
    has_subjects = subject_count > 1 and (rows["level"] == "subject").any()
    cell, element = _split_labels(rows)
    if cell.nunique() > 1 and 1 < element.nunique() <= _MAX_SEPARATE_ELEMENT_COUNT:
        return [
            _Panel(name, f"{symbol} ({label})", element_rows, False)
            for label, element_rows in rows.assign(label=cell).groupby(element, sort=False)
        ]
    if not has_subjects or len(labels) > _MAX_SEPARATE_ELEMENT_COUNT:
        return [_Panel(name, symbol, rows, False)]
    titles = [f"{symbol} ({label})" if label and len(labels) > 1 else symbol for label in labels]
    return [
        _Panel(name, title, rows[rows["label"] == label], True)
        for label, title in zip(labels, titles, strict=True)
    ]


def _split_labels(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Split labels such as "session=3, left" into the cell and the element."""
    parts = rows["label"].str.extract(r"^(?:(.*=.*), )?([^=]*)$")
    return parts[0].fillna(""), parts[1].fillna("")


def _merge_shared_rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one row of a θ that all responses share."""
    cell, element = _split_labels(rows)
    if element.nunique() == 1:
        return rows
    keys = rows.assign(label=cell)
    groups = keys.groupby(["level", "subject", "label"], dropna=False)["median"]
    is_shared = groups.nunique().max() == 1
    return keys.drop_duplicates(["level", "subject", "label"]) if is_shared else rows


def _create_axes(ax: Any, panels: list[_Panel], subject_count: int) -> Any:
    heights = [
        0.15 * subject_count if panel.has_subject_axis else forest.get_elements_height(panel.rows)
        for panel in panels
    ]
    # The labels of elements need wider panels than those of subjects.
    is_narrow = all(panel.has_subject_axis for panel in panels)
    width = (2.4 if is_narrow else 3.2) * (1.6 if len(panels) == 1 else 1)
    max_columns = 4 if is_narrow else 2 if len(panels) == 4 else 3
    row_heights = [
        np.clip(1.1 + max(row), 1.7, 5.5) for row in batched(heights, max_columns, strict=False)
    ]
    axes = style.create_panels(ax, len(panels), (width, np.mean(row_heights)), max_columns)
    if ax is None:
        axes[0].get_gridspec().set_height_ratios(np.subtract(row_heights, 0.6))
    return axes


def _format_value_axis(ax: Any, axis: Any, panel: _Panel) -> None:
    is_horizontal = axis is ax.xaxis
    if panel.parameter.endswith(_COEFFICIENT_SUFFIXES):
        draw_line = ax.axvline if is_horizontal else ax.axhline
        draw_line(0, color="black", linewidth=0.6, zorder=0)
    lower = panel.rows["lower"].min()
    if panel.parameter in _LOG_SCALE_PARAMETERS and panel.rows["upper"].max() > 20 * lower > 0:
        (ax.set_xscale if is_horizontal else ax.set_yscale)("log")
        axis.set(
            major_formatter=FuncFormatter(lambda value, _: f"{value:g}"),
            minor_formatter=NullFormatter(),
        )
        axis.get_major_locator().set_params(numticks=4)
    else:
        axis.get_major_locator().set_params(nbins=4)
