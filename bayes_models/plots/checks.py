"""A panel for each predictive check: the model as bands and bars, the data as markers."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayes_models.common.errors import InputError
from bayes_models.evaluation.checks import verdicts
from bayes_models.evaluation.checks.paper import select_claim_rows
from bayes_models.evaluation.checks.registry import CHECKS
from bayes_models.evaluation.checks.tabulation import GROUP, OVERALL
from bayes_models.plots import style
from bayes_models.plots.style import (
    COLORS,
    DATA_COLOR,
    MARKERS,
    MODEL_COLOR,
    NEUTRAL_COLOR,
    format_label,
)
from bayes_models.trials.labels import convert_to_list, format_values

_MAX_CURVE_COUNT = 6
_MAX_FOREST_ROW_COUNT = 14
# In these checks each condition is one point on the x axis, not a curve.
_POINT_CHECKS = ("iso_sensitivity", "bias_slope")
# Matches each column name in a condition such as "payoff=2, block=1".
_COLUMN_NAME_PATTERN = re.compile(r"(?:^|(?<=, ))([^,=]+)=")
_STATISTIC_LABELS = {"hit_rate": "hits", "false_alarm_rate": "false alarms"}
_THEORY_STYLE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.9, "zorder": 1}


def draw_table(table: pd.DataFrame, ax: Any = None, check: Any = None, subject: Any = None) -> Any:
    """Draw the checks that `check` names, by default all, for `subject` or else the group."""
    titles = _format_titles(table, include_verdicts=subject is None)
    table = table[table["level"] != OVERALL]
    if subject is not None:
        subjects = table["subject"].dropna()
        is_selected = subjects.astype(str) == str(subject)
        if not is_selected.any():
            raise InputError(
                f"There is no subject {subject!r}, only {format_values(subjects.unique())}."
            )
        table = table.loc[subjects.index[is_selected]]
    available_checks = list(table["check"].unique())
    check_names = available_checks if check is None else convert_to_list(check)
    if not check_names or not set(check_names) <= set(available_checks):
        raise InputError(
            f"check= takes some of {format_values(available_checks, 20)}; got {check!r}."
        )
    axes = style.create_panels(
        ax, len(check_names), (3.9, 3.3) if len(check_names) > 1 else (5, 3.8)
    )
    for panel, name in zip(axes, check_names, strict=True):
        _draw_check(
            panel, name, table[table["check"] == name], table.attrs.get("x_labels", {}).get(name)
        )
        panel.set_title(titles[name], loc="left", fontsize=9)
    if ax is None:
        _draw_figure_legend(axes[0].figure, table[table["check"].isin(check_names)])
    return style.squeeze_axes(axes)


def _format_titles(table: pd.DataFrame, include_verdicts: bool) -> dict[str, str]:
    titles = {name: check.title for name, check in CHECKS.items()}
    if include_verdicts and table["level"].eq(OVERALL).any():
        for row in verdicts(table).itertuples():
            paper_text = f"; paper: {row.paper_verdict}" if row.paper_verdict else ""
            titles[row.check] += f"\nmodel: {row.verdict}{paper_text}"
    return titles


def _draw_check(ax: Any, check_name: str, rows: pd.DataFrame, scale_name: str | None) -> None:
    """Draw the group's rows over the subjects' or, without a group, the subjects' alone."""
    check = CHECKS[check_name]
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    is_group = rows["level"] == GROUP
    main_rows = rows[is_group] if is_group.any() else rows
    subject_rows = rows[~is_group] if is_group.any() else rows[:0]
    xy_rows = main_rows[main_rows["x"].notna()]
    pooled_rows = _select_pooled_rows(main_rows)
    is_too_long = xy_rows.empty and len(pooled_rows) > _MAX_FOREST_ROW_COUNT
    if main_rows["subject"].nunique() > 1 or is_too_long:
        _draw_observed_against_predicted(ax, main_rows, subject_rows, check.y_label)
    elif xy_rows.empty:
        _draw_forest(ax, pooled_rows, subject_rows, check.y_label)
    else:
        if check_name in _POINT_CHECKS:
            _draw_condition_points(ax, xy_rows, subject_rows)
        else:
            _draw_curves(ax, _select_pooled_rows(xy_rows))
        _draw_reference_line(ax, check_name, xy_rows)
        x_label = scale_name or check.x_label
        has_one_label = xy_rows["label"].nunique() == 1
        y_label = xy_rows["label"].iloc[0] if has_one_label else check.y_label or "response rate"
        ax.set(xlabel=format_label(x_label), ylabel=format_label(y_label))
        if len(headline_rows := select_claim_rows(check, main_rows)) == 1:
            _annotate_statistic(ax, next(headline_rows.itertuples()))


def _select_pooled_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the rows that pool all conditions, or every row if there are none."""
    is_pooled = rows["condition"] == "all"
    return rows[is_pooled] if is_pooled.any() else rows


def _draw_intervals(
    ax: Any, positions: Any, rows: pd.DataFrame, *, is_vertical: bool = True
) -> None:
    """Draw the model's interval and mean, and the observed value."""
    draw_lines = ax.vlines if is_vertical else ax.hlines
    draw_lines(positions, rows["lower"], rows["upper"], color=MODEL_COLOR, alpha=0.35, linewidth=7)
    predicted = (positions, rows["predicted"]) if is_vertical else (rows["predicted"], positions)
    observed = (positions, rows["observed"]) if is_vertical else (rows["observed"], positions)
    ax.plot(*predicted, "_" if is_vertical else "|", color=MODEL_COLOR, markersize=8)
    ax.plot(*observed, "o", color=DATA_COLOR, markersize=4.5, zorder=4)


def _draw_subject_points(ax: Any, x: Any, y: Any) -> None:
    """Draw a point for each subject, with an opacity that decreases with their number."""
    alpha = float(np.clip(6 / np.sqrt(len(x) + 1), 0.08, 0.6))
    ax.scatter(
        x, y, 6, NEUTRAL_COLOR, alpha=alpha, linewidths=0, zorder=0, rasterized=len(x) > 2000
    )


def _draw_forest(ax: Any, rows: pd.DataFrame, subject_rows: pd.DataFrame, quantity: str) -> None:
    if rows["label"].str.startswith("p(").all() and rows["condition"].nunique() == 1:
        # Order "p(response|stimulus)" by stimulus; each one's responses are already in order.
        rows = rows.sort_values("label", key=lambda s: s.str.rpartition("|")[2], kind="stable")
    positions = np.arange(len(rows))
    _draw_intervals(ax, positions, rows, is_vertical=False)
    ax.vlines(rows["paper"], positions - 0.5, positions + 0.5, **_THEORY_STYLE)
    matched_rows = subject_rows.merge(rows[["condition", "label"]].assign(position=positions))
    jitter = np.sin(np.arange(len(matched_rows))) / 5
    _draw_subject_points(ax, matched_rows["observed"], matched_rows["position"] + jitter)
    column_names, conditions = _split_conditions(list(rows["condition"]))
    labels = [_format_statistic(label) for label in rows["label"]]
    has_conditions = len(set(conditions)) > 1
    has_labels = len(set(labels)) > 1
    tick_parts = [conditions] * has_conditions + [labels] * (has_labels or not has_conditions)
    tick_labels = [", ".join(parts) for parts in zip(*tick_parts, strict=True)]
    ax.set_yticks(positions, tick_labels, fontsize="small")
    shared_label = labels[0] if has_conditions and not has_labels else ""
    ax.set(
        ylim=(len(rows) - 0.4, -0.6),
        xlabel=quantity or shared_label,
        ylabel=column_names * has_conditions,
    )


def _draw_observed_against_predicted(
    ax: Any, rows: pd.DataFrame, subject_rows: pd.DataFrame, quantity: str
) -> None:
    quantity = quantity or format_label(rows["label"].iloc[0]) * (rows["label"].nunique() == 1)
    marker_size = 4.5 if len(rows) < 60 else 2.5
    predicted = rows["predicted"]
    _draw_subject_points(ax, subject_rows["predicted"], subject_rows["observed"])
    ax.vlines(
        predicted, rows["lower"], rows["upper"], color=MODEL_COLOR, alpha=0.35, lw=marker_size / 2
    )
    ax.plot(predicted, rows["observed"], "o", color=DATA_COLOR, markersize=marker_size, mew=0)
    ax.axline((predicted.mean(),) * 2, slope=1, color=MODEL_COLOR, linewidth=0.8)
    bounds = [*ax.get_xlim(), *ax.get_ylim()]
    limits = (min(bounds), max(bounds))
    ax.set(xlabel=f"predicted {quantity}", ylabel=f"observed {quantity}", xlim=limits, ylim=limits)


def _draw_condition_points(ax: Any, rows: pd.DataFrame, subject_rows: pd.DataFrame) -> None:
    # Offset conditions with the same stimulus probability, so that they do not overlap.
    spacing = (np.ptp(rows["x"]) or 1) / 28
    bins = rows.groupby((rows["x"] / (2 * spacing)).round())["x"]
    positions = rows["x"] + spacing * (bins.cumcount() - (bins.transform("size") - 1) / 2)
    _draw_intervals(ax, positions, rows)
    matched_rows = subject_rows.merge(rows[["condition", "label"]].assign(position=positions))
    _draw_subject_points(ax, matched_rows["position"], matched_rows["observed"])


def _draw_curves(ax: Any, rows: pd.DataFrame) -> None:
    labels = list(rows["label"].unique())
    conditions = list(rows["condition"].unique())
    selected_conditions = style.select_evenly(conditions, max(_MAX_CURVE_COUNT // len(labels), 1))
    has_one_curve = len(labels) == len(conditions) == 1
    # Colors distinguish the conditions or, if there is one, the labels.
    for condition_index, condition in enumerate(selected_conditions):
        for label_index, (marker, label) in enumerate(zip(MARKERS, labels, strict=False)):
            color = COLORS[condition_index if len(conditions) > 1 else label_index]
            is_in_curve = (rows["condition"] == condition) & (rows["label"] == label)
            curve = rows[is_in_curve].sort_values("x")
            x = curve["x"]
            ax.fill_between(x, curve["lower"], curve["upper"], color=color, alpha=0.17, lw=0)
            ax.plot(x, curve["predicted"], color=color, linewidth=1.3)
            data_color = DATA_COLOR if has_one_curve else color
            ax.plot(x, curve["observed"], color=data_color, ls="--", lw=0.5, zorder=3)
            ax.plot(
                x, curve["observed"], marker, color=data_color, ms=4.5, mec="w", mew=0.4, zorder=4
            )
    _draw_curve_legend(ax, labels, selected_conditions, len(conditions))


def _draw_curve_legend(
    ax: Any, labels: list[str], selected_conditions: list[str], condition_count: int
) -> None:
    handles: list[Any] = []
    column_names, condition_names = _split_conditions(selected_conditions)
    if condition_count > 1:
        handles += [
            Patch(color=color, label=name)
            for color, name in zip(COLORS, condition_names, strict=False)
        ]
    if len(labels) > 1:
        colors = COLORS if condition_count == 1 else [NEUTRAL_COLOR] * len(labels)
        handles += [
            Line2D([], [], ls="", marker=marker, color=color, ms=4, label=_format_statistic(label))
            for marker, color, label in zip(MARKERS, colors, labels, strict=False)
        ]
    if not handles:
        return
    title = column_names if condition_count > 1 else ""
    if len(selected_conditions) < condition_count:
        title += f" ({len(selected_conditions)} of {condition_count} conditions)"
    _add_headroom(ax, bool(title) + math.ceil(len(handles) / 3))
    style_options = {"fontsize": 7, "title_fontsize": 7, "handlelength": 1, "columnspacing": 1}
    ax.legend(
        handles=handles, title=title, loc="upper center", ncols=3, borderpad=0, **style_options
    )


def _add_headroom(ax: Any, line_count: int) -> None:
    """Extend the y axis, so that some lines of text do not cover the data."""
    y_min, y_max = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if y_min <= tick <= y_max])
    ax.set_ylim(y_min, y_max + (y_max - y_min) * 0.09 * line_count)


def _split_conditions(conditions: list[str]) -> tuple[str, list[str]]:
    """Return the names of the columns that define `conditions`, and each condition's values."""
    column_names = ", ".join(_COLUMN_NAME_PATTERN.findall(conditions[-1]))
    values = [format_label(_COLUMN_NAME_PATTERN.sub("", name), 22) for name in conditions]
    return format_label(column_names), values


def _format_statistic(label: str) -> str:
    return format_label(_STATISTIC_LABELS.get(label, label), 32)


def _draw_reference_line(ax: Any, check_name: str, rows: pd.DataFrame) -> None:
    """Draw the paper's prediction, the zero line of an effect, or the moment of a switch."""
    if check_name == "bias_slope":
        ax.axline((rows["x"].mean(), rows["predicted"].mean()), slope=1, **_THEORY_STYLE)
    elif check_name in ("log_odds", "calibration"):
        ax.axline((rows["x"].mean(),) * 2, slope=1, color=NEUTRAL_COLOR, linewidth=0.6, zorder=0)
    elif check_name == "iso_sensitivity":
        ax.axhline(0, **_THEORY_STYLE)
    elif check_name in ("sequential", "repetition", "block_switch"):
        ax.axhline(0, color=NEUTRAL_COLOR, linewidth=0.6, zorder=0)
    if check_name in ("reversal", "block_switch"):
        ax.axvline(0.5, ymax=0.9, color=NEUTRAL_COLOR, linewidth=0.6, zorder=0)
    if CHECKS[check_name].x_label.startswith(("lag", "trial")):
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))


def _annotate_statistic(ax: Any, row: Any) -> None:
    observed_text = f"data {row.observed:z.2f}, " if pd.notna(row.observed) else ""
    text = f"{row.label}:\n{observed_text}model {row.predicted:z.2f}, theory {row.paper:g}"
    _add_headroom(ax, 2)
    ax.text(0.03, 0.98, text, transform=ax.transAxes, va="top", fontsize="small")


def _draw_figure_legend(figure: Any, table: pd.DataFrame) -> None:
    probability = table.attrs.get("probability")
    model_label = f"model, with {100 * probability:g}% band" if probability else "model"
    handles: list[Any] = [Patch(color=MODEL_COLOR, alpha=0.35, linewidth=0, label=model_label)]
    if table["observed"].notna().any():
        handles.append(
            Line2D([], [], ls="", marker="o", color=DATA_COLOR, ms=4.5, label="data (markers)")
        )
        if _has_subject_points(figure):
            handles.append(Line2D([], [], ls="", marker=".", color=NEUTRAL_COLOR, label="subjects"))
    if (table["paper"].notna() & (table["check"] != "log_odds")).any():
        handles.append(Line2D([], [], label="theory", **_THEORY_STYLE))
    figure.legend(handles=handles, loc="outside lower center", ncols=4, columnspacing=1)


def _has_subject_points(figure: Any) -> bool:
    return any(
        isinstance(collection, PathCollection) and np.size(collection.get_offsets())
        for ax in figure.axes
        for collection in ax.collections
    )
