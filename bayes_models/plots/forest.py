"""Panels of estimates with intervals, from rows of a summary."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from bayes_models.evaluation.identification import WEAK
from bayes_models.plots import style
from bayes_models.plots.parameter_labels import split_column_names
from bayes_models.trials.labels import normalize_label

# With more elements than this, such as sessions, they go on the horizontal axis.
MAX_ELEMENT_ROW_COUNT = 12
_MAX_GROUP_COUNT = 6
_POPULATION_LABEL = "typical subject"
_BAND_LABEL = "interval of a typical subject"


def group_subjects(table: pd.DataFrame, covariates: Mapping[str, Mapping[Any, Any]]) -> pd.Series:
    """Return each subject's group, or "" if there are none, in the order of the covariates."""
    subjects = pd.Index(table["subject"].dropna().unique(), dtype=object)
    frame = pd.DataFrame(covariates, index=subjects)
    frame = frame.sort_values(list(frame), kind="stable")
    factors = frame.loc[:, frame.nunique() <= min(_MAX_GROUP_COUNT, len(frame) - 1)]
    factors = factors.sort_values(list(factors), kind="stable")
    names = [
        ", ".join(f"{column}={normalize_label(factors[column].iloc[row])}" for column in factors)
        for row in range(len(factors))
    ]
    return pd.Series(names if len(set(names)) <= _MAX_GROUP_COUNT else "", factors.index, object)


def _get_group_styles(subject_groups: pd.Series) -> list[tuple[str, str, str]]:
    """Return each group's name, color and marker."""
    return list(zip(subject_groups.unique(), style.COLORS, style.MARKERS, strict=False))


def draw_subjects(
    ax: Any, rows: pd.DataFrame, subject_groups: pd.Series, unpooled: pd.DataFrame | None
) -> None:
    """Draw one element of a parameter, with a row for each subject."""
    subjects = subject_groups.index
    is_dense = len(subjects) > 40
    for group, color, marker in _get_group_styles(subject_groups):
        members = rows[rows["subject"].isin(subjects[subject_groups == group])]
        positions = subjects.get_indexer(members["subject"])
        _draw_intervals(ax, members, positions, color, marker, style.format_label(group), is_dense)
    for row in rows[rows["level"] == "group"].itertuples():
        band_style = {"color": style.NEUTRAL_COLOR, "alpha": 0.25, "linewidth": 0, "zorder": 0}
        ax.axvspan(row.lower, row.upper, label=_BAND_LABEL, **band_style)
    if unpooled is not None:
        keys = rows.loc[rows["level"] == "subject", ["subject", "parameter", "label"]]
        # A θ that the responses share has lost its label.
        keys = keys if keys["label"].any() else keys.drop(columns="label")
        matches = pd.DataFrame(unpooled).merge(keys)
        positions = subjects.get_indexer(matches["subject"])
        ax.plot(matches["median"], positions, "x", color="black", markersize=4, label="unpooled")
    style.set_tick_labels(ax.yaxis, list(subjects))
    ax.set_ylim(len(subjects) - 0.4, -0.6)


def _draw_intervals(
    ax: Any, rows: pd.DataFrame, positions: Any, color: str, marker: str, label: str, is_dense: bool
) -> None:
    ax.hlines(positions, rows["lower"], rows["upper"], color=color, lw=0.5 if is_dense else 1.2)
    marker_style = {"marker": marker, "ls": "", "ms": 1.5 if is_dense else 4, "color": color}
    notes = rows["note"].to_numpy()
    medians = rows["median"].to_numpy()
    ax.plot(medians[notes == ""], positions[notes == ""], label=label, **marker_style)
    for note in dict.fromkeys(notes[(notes != "") & ~np.isnan(medians)]):
        is_noted = notes == note
        fill = "white" if note == WEAK else "black"
        note_label = style.format_label(note)
        ax.plot(medians[is_noted], positions[is_noted], mfc=fill, label=note_label, **marker_style)


def get_elements_height(rows: pd.DataFrame) -> float:
    """Return the inches that `draw_elements` needs, without margins."""
    _, values = split_column_names(list(rows["label"].unique()))
    if len(values) > MAX_ELEMENT_ROW_COUNT:
        return 1.6
    line_count = max(_wrap_element(value).count("\n") for value in values) + 1
    return (0.12 + 0.14 * line_count) * len(values)


def _wrap_element(label: str) -> str:
    return style.wrap_label(label, 26, 5)


def draw_elements(ax: Any, rows: pd.DataFrame, subject_groups: pd.Series, element_name: str) -> Any:
    """Draw all elements of a parameter, such as its conditions, and return the axis of values."""
    codes, labels = pd.factorize(rows["label"])
    column_names, values = split_column_names(list(labels))
    column_names = column_names or element_name * any(values)
    is_profile = len(labels) > MAX_ELEMENT_ROW_COUNT
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy()
    has_scale = is_profile and not np.isnan(numbers).any()
    rows = rows.assign(position=numbers[codes] if has_scale else codes)
    is_group = rows["level"] == "group"
    has_subjects = rows["subject"].nunique() > 1
    main_rows = rows[is_group] if is_group.any() or has_subjects else rows
    label = _POPULATION_LABEL if has_subjects and is_group.any() else ""
    if has_subjects:
        _draw_subject_medians(ax, rows[~is_group], subject_groups, is_profile, has_scale)
    if is_profile:
        _draw_profile(ax, main_rows.sort_values("position"), label, has_scale)
        ax.set_xlabel(style.wrap_label(column_names, 40))
        if has_scale:
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=bool((numbers % 1 == 0).all())))
        else:
            stride = math.ceil(len(values) / MAX_ELEMENT_ROW_COUNT)
            tick_labels = [style.format_label(value, 16) for value in values[::stride]]
            ax.set_xticks(range(0, len(values), stride), tick_labels, rotation=90)
        return ax.yaxis
    color = "black" if is_group.any() else style.MODEL_COLOR
    positions = main_rows["position"].to_numpy()
    _draw_intervals(ax, main_rows, positions, color, "D", label, False)
    ax.set_yticks(range(len(values)), [_wrap_element(value) for value in values])
    ax.set(ylim=(len(values) - 0.4, -0.6), ylabel=style.wrap_label(column_names, 26))
    ax.tick_params(left=any(values))
    return ax.xaxis


def _draw_profile(ax: Any, rows: pd.DataFrame, label: str, has_scale: bool) -> None:
    color = "black" if label else style.MODEL_COLOR
    x = rows["position"]
    if has_scale:
        ax.fill_between(x, rows["lower"], rows["upper"], color=color, alpha=0.2, linewidth=0)
    else:
        ax.vlines(x, rows["lower"], rows["upper"], color=color, linewidth=0.8)
    ax.plot(x, rows["median"], ".-" if has_scale else ".", color=color, lw=1, ms=3, label=label)


def _draw_subject_medians(
    ax: Any, rows: pd.DataFrame, subject_groups: pd.Series, is_profile: bool, has_scale: bool
) -> None:
    subjects = subject_groups.index
    alpha = float(np.clip(3 / math.sqrt(len(subjects)), 0.15, 0.7))
    for group, color, marker in _get_group_styles(subject_groups):
        members = rows[rows["subject"].isin(subjects[subject_groups == group])]
        label = style.format_label(group or "each subject")
        if has_scale:
            curves = members.pivot(index="position", columns="subject", values="median")
            lines = ax.plot(curves.index, curves.to_numpy(), color=color, lw=0.6, alpha=alpha)
            lines[0].set_label(label)
            continue
        offsets = 0.12 + 0.3 * subjects.get_indexer(members["subject"]) / len(subjects)
        points = (members["median"], members["position"] + offsets)
        point_style = {"color": color, "ms": 3, "mew": 0, "alpha": alpha, "zorder": 1}
        ax.plot(*(points[::-1] if is_profile else points), marker, label=label, **point_style)
