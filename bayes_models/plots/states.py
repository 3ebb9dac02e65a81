"""Response probabilities over trials, with credible bands."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.plots import style

_MAX_SUBJECT_COUNT = 4
_MAX_STIMULUS_COUNT = 5
# Beyond this many trials, single trials are narrower than a line.
_MAX_POINT_COUNT = 1500
_MAX_SESSION_COUNT = 20
_ESTIMATES = ["n", "mean", "lower", "upper"]


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    """Draw each stimulus's first response or, of more than two, its most probable response."""
    subjects = list(table["subject"].unique())
    drawn_subjects = subjects[:_MAX_SUBJECT_COUNT]
    table = table[table["subject"].isin(drawn_subjects)]
    curves = _list_curves(table)
    drawn_curves = style.select_evenly(curves, _MAX_STIMULUS_COUNT)
    colors = style.get_ordered_colors(len(drawn_curves))
    trial_span = table.groupby("subject", observed=True)["n"].agg(np.ptp).max() + 1
    bin_size = math.ceil(trial_span / _MAX_POINT_COUNT)
    panel_height = 1.7 + 1.3 / len(drawn_subjects)
    axes = style.create_panels(ax, len(drawn_subjects), (7.2, panel_height), max_columns=1)
    for panel, subject in zip(axes, drawn_subjects, strict=True):
        rows = table[table["subject"] == subject]
        for (stimulus, response), color in zip(drawn_curves, colors, strict=True):
            has_stimulus = pd.notna(stimulus)
            is_stimulus = rows["stimulus"] == stimulus if has_stimulus else rows["stimulus"].isna()
            label = f"p({response} | {stimulus})" if has_stimulus else f"p({response})"
            curve = rows[is_stimulus & (rows["response"] == response)]
            _draw_curve(panel, curve, bin_size, color, style.format_label(label))
        _draw_session_boundaries(panel, rows)
        panel.set_title(style.format_label(subject), loc="left")
        panel.set(ylabel="probability", ylim=(-0.02, 1.02))
        panel.margins(x=0.01)
    axes[-1].set_xlabel("trial")
    style.add_legend(axes, ax, 6 if len(drawn_curves) > 3 else 4)
    has_one_stimulus = table["stimulus"].nunique() <= 1
    omissions = {
        f"the first {len(drawn_subjects)} of {len(subjects)} subjects": drawn_subjects != subjects,
        f"{len(drawn_curves)} of {len(curves)} {'responses' if has_one_stimulus else 'stimuli'}": (
            len(drawn_curves) < len(curves)
        ),
        "each stimulus's most probable response": (
            table["response"].nunique() > 2 and not has_one_stimulus
        ),
        f"means of {bin_size} consecutive trials": bin_size > 1,
    }
    if phrases := [phrase for phrase, applies in omissions.items() if applies]:
        style.add_caption(axes, ax, f"Shown: {'; '.join(phrases)}.")
    return style.squeeze_axes(axes)


def _list_curves(table: pd.DataFrame) -> list[tuple[Any, Any]]:
    """Return (stimulus, response) pairs. A task with one stimulus gets all of many responses."""
    means = table.groupby(["stimulus", "response"], observed=True, dropna=False)["mean"].mean()
    if table["response"].nunique() <= 2:
        return [pair for pair in means.index if pair[1] == table["response"].iloc[0]]
    if table["stimulus"].nunique() <= 1:
        return list(means.index)
    return list(means.groupby(level="stimulus", observed=True, dropna=False).idxmax())


def _draw_curve(ax: Any, rows: pd.DataFrame, bin_size: int, color: Any, label: str) -> None:
    rows = rows.groupby((rows["n"] - 1) // bin_size)[_ESTIMATES].mean()
    ax.plot(rows["n"], rows["mean"], color=color, linewidth=0.8, label=label)
    ax.fill_between(rows["n"], rows["lower"], rows["upper"], color=color, alpha=0.25, linewidth=0)


def _draw_session_boundaries(ax: Any, rows: pd.DataFrame) -> None:
    first_trials = rows.groupby("session", observed=True)["n"].min().sort_values()
    if 1 < len(first_trials) <= _MAX_SESSION_COUNT:
        line_style = {"color": style.NEUTRAL_COLOR, "linewidth": 0.6, "linestyle": ":"}
        ax.vlines(first_trials.iloc[1:] - 0.5, 0, 1, label="new session", **line_style)
