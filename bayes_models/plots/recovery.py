"""Estimates against true values, with a panel for each parameter."""

from typing import Any

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.evaluation.study_statistics import UNCONVERGED, is_covered
from bayes_models.plots import style

_MAX_PANEL_COUNT = 24


def create_parameter_panels(
    table: pd.DataFrame, ax: Any
) -> tuple[Any, list[tuple[Any, pd.DataFrame]]]:
    """Return an axes for each parameter, and each one's name and rows without the failed runs."""
    groups = list(table[table["mean"].notna()].groupby("parameter", sort=False))
    if not 0 < len(groups) <= _MAX_PANEL_COUNT:
        raise InputError(
            f"A plot takes 1 to {_MAX_PANEL_COUNT} parameters; these rows have estimates of "
            f"{len(groups)}. Select some, as in table[table.parameter.str.startswith('theta')]."
        )
    return style.create_panels(ax, len(groups), (2.7, 2.6), max_columns=4), groups


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    axes, parameter_groups = create_parameter_panels(table, ax)
    for panel, (parameter, rows) in zip(axes, parameter_groups, strict=True):
        _draw_estimates(panel, rows, "subject", style.MODEL_COLOR, "o")
        _draw_estimates(panel, rows, "group", style.DATA_COLOR, "s")
        panel.axline((rows["truth"].mean(),) * 2, slope=1, color=style.NEUTRAL_COLOR, linewidth=0.8)
        title = f"{style.format_label(parameter)}: {is_covered(rows).mean():.0%} covered"
        panel.set(title=title, xlabel="truth")
    axes[0].set_ylabel("posterior mean and interval")
    axes[0].legend()
    return style.squeeze_axes(axes)


def _draw_estimates(ax: Any, rows: pd.DataFrame, level: str, color: str, marker: str) -> None:
    """Draw the estimates of one level, with hollow markers for runs that did not converge."""
    rows = rows[rows["level"] == level]
    alpha = min(0.4, 15 / max(len(rows), 1))
    ax.vlines(rows["truth"], rows["lower"], rows["upper"], color, lw=0.6, alpha=alpha)
    is_unconverged = rows["status"] == UNCONVERGED
    for series, face_color, label in (
        (rows[~is_unconverged], color, level),
        (rows[is_unconverged], "none", f"{level}, {UNCONVERGED}"),
    ):
        if len(series):
            style_options = {"color": color, "mfc": face_color, "ms": 3, "mew": 0.6}
            ax.plot(series["truth"], series["mean"], marker, label=label, **style_options)
