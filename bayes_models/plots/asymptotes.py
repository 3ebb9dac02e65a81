"""Observed long-run rates against the predicted ones: as a ROC, by stimulus, or as matrices."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_models import theory
from bayes_models.evaluation.asymptotes import NOT_REACHED
from bayes_models.evaluation.checks.base import FITTED, TESTED
from bayes_models.plots import style
from bayes_models.plots.style import DATA_COLOR, MODEL_COLOR, NEUTRAL_COLOR

_ROC_QUANTITIES = ["false_alarm_rate", "hit_rate"]
_MAX_LABEL_COUNT = 6
_STATUS_STYLES = {
    TESTED: ("o", MODEL_COLOR),
    FITTED: ("^", style.COLORS[2]),
    NOT_REACHED: ("s", NEUTRAL_COLOR),
}


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    subject_rows = table[table["level"] == "subject"]
    rows = subject_rows if len(subject_rows) else table
    is_roc_quantity = rows["quantity"].isin(_ROC_QUANTITIES)
    stimuli = table.attrs["stimuli"]
    responses = table.attrs["responses"]
    if is_roc_quantity.any():
        axes = style.create_panels(ax, 2, (3.9, 4.1))
        _draw_observed_against_predicted(axes[0], rows[is_roc_quantity])
        group_rows = table[table["level"] == "group"]
        _draw_roc(axes[1], group_rows if len(group_rows) else rows)
    elif len(responses) == 2:
        axes = style.create_panels(ax, 2, (3.9, 4.1))
        # The second response's rates only mirror the first's.
        rows = rows[rows["quantity"].isin(_get_rate_names(stimuli, responses[:1]))]
        _draw_observed_against_predicted(axes[0], rows)
        _draw_rates_by_stimulus(axes[1], rows, stimuli, responses[0])
    else:
        axes = style.create_panels(ax, 3, (3.4, 3.6))
        _draw_observed_against_predicted(axes[0], rows)
        _draw_confusion_matrices(axes[1:], rows, stimuli, responses)
    return axes


def _get_rate_names(stimuli: list[Any], responses: list[Any]) -> list[str]:
    return [f"p({response}|{stimulus})" for stimulus in stimuli for response in responses]


def _average_rates(rows: pd.DataFrame, column: str, names: list[str]) -> Any:
    """Return the mean of `column` for each of `names`, weighted by the number of trials."""
    totals = rows.assign(count=rows[column] * rows["n"]).groupby("quantity")[["count", "n"]].sum()
    return (totals["count"] / totals["n"]).reindex(names).to_numpy()


def _add_legend_above(ax: Any, **options: Any) -> None:
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        borderaxespad=0.2,
        handletextpad=0.3,
        columnspacing=0.8,
        **options,
    )


def _draw_rates_by_stimulus(ax: Any, rows: pd.DataFrame, stimuli: list[Any], response: Any) -> None:
    names = _get_rate_names(stimuli, [response])
    for column, marker, color, label in (
        ("observed", "s", DATA_COLOR, "observed"),
        ("predicted", "o", MODEL_COLOR, "predicted"),
        ("expected", "_", "black", "model on these trials"),
    ):
        face_color = "none" if column == "predicted" else color
        rates = _average_rates(rows, column, names)
        ax.plot(
            rates, marker, color=color, mfc=face_color, ms=4 if marker == "s" else 6, label=label
        )
    style.set_tick_labels(ax.xaxis, stimuli, 16)
    y_label = style.format_label(f"p({response})")
    ax.set(xlabel="stimulus", ylabel=f"{y_label}, mean over conditions", ylim=(-0.02, 1.02))
    ax.set_box_aspect(1)
    _add_legend_above(ax)


def _draw_observed_against_predicted(ax: Any, rows: pd.DataFrame) -> None:
    marker_size = float(np.clip(60 / np.sqrt(len(rows)), 0.7, 4.5))
    ax.axline((0, 0), slope=1, color=NEUTRAL_COLOR, linewidth=0.8)
    for status, series in rows.groupby("status", sort=False):
        marker, color = _STATUS_STYLES[str(status)]
        if len(rows) < 400:
            ax.hlines(
                series["observed"], series["lower"], series["upper"], color=color, linewidth=0.6
            )
        ax.plot(
            series["predicted"],
            series["observed"],
            marker,
            color=color,
            markersize=marker_size,
            alpha=0.7,
            label=status,
            zorder=2 + (status == TESTED),
            clip_on=False,
            rasterized=len(rows) > 2000,
        )
    _add_legend_above(ax, markerscale=4 / marker_size)
    ax.set(xlabel="predicted rate", ylabel="observed rate", xlim=(0, 1), ylim=(0, 1), aspect=1)


def _draw_roc(ax: Any, rows: pd.DataFrame) -> None:
    # The group's subject is None, which pivot_table would drop.
    keyed_rows = rows.assign(subject_key=rows["subject"].map(str))
    wide_table = keyed_rows.pivot_table(
        index=["subject_key", "condition"],
        columns="quantity",
        values=["observed", "predicted", "P"],
        sort=False,
    ).dropna()
    ax.axline((0, 0), slope=1, color=NEUTRAL_COLOR, linewidth=0.5)
    ax.set(xlabel="false-alarm rate", ylabel="hit rate", xlim=(0, 1), ylim=(0, 1), aspect=1)
    if "b" not in wide_table.get("predicted", ()):
        return
    predicted = wide_table["predicted"]
    observed = wide_table["observed"]
    _draw_roc_curves(ax, predicted)
    false_alarm_rates, hit_rates = (
        np.array([predicted[quantity], observed[quantity]]) for quantity in _ROC_QUANTITIES
    )
    ax.plot(false_alarm_rates, hit_rates, color=DATA_COLOR, linewidth=0.5)
    marker_size = 4.5 if len(wide_table) < 40 else 2
    ax.plot(
        false_alarm_rates[0],
        hit_rates[0],
        "o",
        color=MODEL_COLOR,
        markerfacecolor="white",
        markersize=marker_size + 1,
        label="predicted",
    )
    ax.plot(
        false_alarm_rates[1],
        hit_rates[1],
        "s",
        color=DATA_COLOR,
        markersize=marker_size - 1,
        label="observed",
    )
    _label_proportions(ax, wide_table)
    ax.legend(
        loc="lower right",
        title="group, by condition" if rows["level"].iloc[0] == "group" else None,
        title_fontsize="small",
    )


def _label_proportions(ax: Any, wide_table: pd.DataFrame) -> None:
    """Label the predicted points by P, if it has only a few values."""
    proportions = (wide_table["P"]["hit_rate"] * 20).round() / 20
    points = wide_table["predicted"][_ROC_QUANTITIES].groupby(proportions).mean()
    if len(points) <= _MAX_LABEL_COUNT and len(wide_table) <= 2 * _MAX_LABEL_COUNT:
        for proportion, point in points.iterrows():
            options = {"textcoords": "offset points", "fontsize": 7, "va": "top"}
            ax.annotate(f"P ≈ {proportion:g}", tuple(point), (9, -7), **options)


def _draw_roc_curves(ax: Any, predicted: pd.DataFrame) -> None:
    """Draw the iso-sensitivity curve at the median η, and iso-bias curves at quantiles of b."""
    false_alarm_rates = np.linspace(0, 1, 201)
    eta = min(float(np.sqrt(predicted["eta_product"].median())), 1.0)
    hit_rates = theory.iso_sensitivity_curve(false_alarm_rates, eta)
    ax.plot(false_alarm_rates, hit_rates, color=MODEL_COLOR, linewidth=1, label="iso-sensitivity")
    biases = np.unique(np.quantile(predicted["b"], np.linspace(0, 1, 7), method="nearest"))
    for index, bias in enumerate(biases):
        hit_rates = theory.iso_bias_curve(false_alarm_rates, bias)
        ax.plot(
            false_alarm_rates,
            np.where(hit_rates >= false_alarm_rates, hit_rates, np.nan),
            ":",
            color=NEUTRAL_COLOR,
            linewidth=0.8,
            label=None if index else "iso-bias",
        )


def _draw_confusion_matrices(
    axes: Any, rows: pd.DataFrame, stimuli: list[Any], responses: list[Any]
) -> None:
    names = _get_rate_names(stimuli, responses)
    for ax, column in zip(axes, ("observed", "predicted"), strict=True):
        rates = _average_rates(rows, column, names).reshape(len(stimuli), -1)
        image = style.draw_heatmap(ax, rates, stimuli, responses)
        ax.set(title=f"{column}, mean over conditions", xlabel="response", ylabel="stimulus")
    axes[-1].figure.colorbar(image, ax=axes[-1], label="rate")
