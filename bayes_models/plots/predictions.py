"""Predicted probabilities over the trials of a design, with a panel for each subject."""

from typing import Any

import pandas as pd

from bayes_models.plots import style
from bayes_models.trials import Label, find_label

_MAX_PANEL_COUNT = 4
_MAX_STIMULUS_COUNT = 6


def draw_table(table: pd.DataFrame, ax: Any = None, response: Label | None = None) -> Any:
    rows, axis_label = _select_responses(table, response)
    subjects = rows["subject"].unique().tolist()
    displayed_subjects = subjects[:_MAX_PANEL_COUNT]
    has_curves = (
        rows["stimulus"].notna().all() and rows["stimulus"].nunique() <= _MAX_STIMULUS_COUNT
    )
    stimuli = rows["stimulus"].drop_duplicates().sort_values().tolist()
    axes = style.create_panels(ax, len(displayed_subjects), (4.2, 2.8), max_columns=2)
    for panel, subject in zip(axes, displayed_subjects, strict=True):
        subject_rows = rows[rows["subject"] == subject]
        if has_curves:
            for stimulus, curve in subject_rows.groupby("stimulus"):
                color = style.COLORS[stimuli.index(stimulus)]
                label = style.format_label(f"stimulus {stimulus}") if len(stimuli) > 1 else None
                panel.plot(curve["n"], curve["mean"], color=color, linewidth=1, label=label)
                panel.fill_between(
                    curve["n"], curve["lower"], curve["upper"], color=color, alpha=0.2, linewidth=0
                )
        else:
            positions, means, *bounds = subject_rows[["n", "mean", "lower", "upper"]].to_numpy().T
            panel.vlines(positions, *bounds, color=style.MODEL_COLOR, alpha=0.15, linewidth=0.8)
            panel.plot(positions, means, ".", color=style.MODEL_COLOR, markersize=2)
        panel.set(xlabel="trial", ylabel=axis_label, ylim=(0, 1), title=style.format_label(subject))
    style.add_legend(axes, ax)
    if len(subjects) > len(displayed_subjects):
        style.add_caption(
            axes, ax, f"{len(axes)} of {len(subjects)} subjects; select rows for others."
        )
    return style.squeeze_axes(axes)


def _select_responses(table: pd.DataFrame, response: Label | None) -> tuple[pd.DataFrame, str]:
    """Return the rows to draw and their name: by default the correct response's, or the last's."""
    if "response" not in table:
        return table, "stated probability"
    labels = table["response"].drop_duplicates().sort_values().tolist()
    if response is None and len(labels) > 1 and table["correct_response"].notna().all():
        return table[table["response"] == table["correct_response"]], "P(correct)"
    label = labels[-1 if response is None else find_label(labels, response)]
    return table[table["response"] == label], f"P({style.format_label(label)})"
