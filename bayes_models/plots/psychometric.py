"""The long-run psychometric function, with the observed proportions."""

from typing import Any

import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from bayes_models.plots import style


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    """Draw the table's first subject, which is the group if there is one."""
    axes = style.create_panels(ax, 1, (5.6, 3.8))
    (panel,) = axes
    dimensions = table.attrs.get("dimensions", [])
    is_curve = len(dimensions) == 1
    first_row = table.iloc[0]
    responses = list(table["response"].unique())
    table = table.assign(x=_position_stimuli(panel, table, dimensions))
    table = table[table["x"].notna()].sort_values("x", kind="stable")
    is_group = first_row["level"] == "group"
    is_drawn = table["level"].eq("group") if is_group else table["subject"].eq(first_row["subject"])
    responses = responses[1:] if len(responses) == 2 else responses
    colors = style.get_ordered_colors(len(responses))
    for response, color in zip(responses, colors, strict=True):
        rows = table[is_drawn & (table["response"] == response)]
        _draw_model(panel, rows, color, is_curve)
        data_color = style.DATA_COLOR if len(responses) == 1 else color
        panel.plot(rows["x"], rows["observed"], "o", color=data_color, ms=4, label="data", zorder=4)
    if len(responses) == 1 and is_group and not is_drawn.all():
        rows = table[~is_drawn & (table["response"] == responses[0])]
        subject_style = {"color": style.NEUTRAL_COLOR, "ms": 3, "alpha": 0.6, "zorder": 1}
        panel.plot(rows["x"], rows["observed"], ".", label="each subject", **subject_style)
    if len(responses) > 1:
        _add_response_key(panel, responses, colors)
    quantity = f"p({responses[0]})" if len(responses) == 1 else "probability of each response"
    panel.set(
        xlabel=style.wrap_label(", ".join(dimensions) or "stimulus", 60),
        ylabel=style.format_label(quantity),
        ylim=(-0.03, 1.03),
    )
    style.add_legend(axes, ax)
    caption = "The data include early trials and lapses; the model's long run has neither."
    if not is_group and (subject_count := table["subject"].nunique()) > 1:
        caption = f"Subject {first_row['subject']}, one of {subject_count}. {caption}"
    style.add_caption(axes, ax, caption)
    return panel


def _position_stimuli(ax: Any, table: pd.DataFrame, dimensions: list[str]) -> pd.Series:
    """Return each row's coordinate if there is just one; otherwise label a tick for each."""
    points = table.attrs.get("points", {})
    if len(dimensions) == 1:
        return table["stimulus"].map(lambda stimulus: points[stimulus][0])
    stimuli = list(table["stimulus"].unique())
    labels = stimuli
    if dimensions:
        last_rows = table[table["response"] == table["response"].iloc[-1]]
        stimuli = list(last_rows.groupby("stimulus")["mean"].mean().sort_values().index)
        labels = [", ".join(f"{value:.3g}" for value in points[stimulus]) for stimulus in stimuli]
    style.set_tick_labels(ax.xaxis, labels, 24)
    ax.set_xlim(-0.7, len(stimuli) - 0.3)
    return table["stimulus"].map({stimulus: index for index, stimulus in enumerate(stimuli)})


def _draw_model(ax: Any, rows: pd.DataFrame, color: Any, is_curve: bool) -> None:
    """Join the stimuli only if the probability is a function of the axis."""
    x = rows["x"]
    has_change = "change" in rows
    label = "model, new stimulus set" if has_change else "model, long run"
    if is_curve:
        ax.plot(x, rows["mean"], color=color, linewidth=1.2, label=label)
        ax.fill_between(x, rows["lower"], rows["upper"], color=color, alpha=0.25, linewidth=0)
    else:
        ax.plot(x, rows["mean"], "_", color=color, markersize=9, label=label)
        ax.vlines(x, rows["lower"], rows["upper"], color=color, alpha=0.35, linewidth=6)
    if has_change:
        original_rates = rows["mean"] - rows["change"]
        ax.plot(x, original_rates, ":" if is_curve else "x", color=color, label="model, fitted set")


def _add_response_key(ax: Any, responses: list[Any], colors: list[Any]) -> None:
    mappable = ScalarMappable(Normalize(-0.5, len(responses) - 0.5), ListedColormap(colors))
    colorbar = ax.figure.colorbar(mappable, ax=ax, label="response")
    style.set_tick_labels(colorbar.ax.yaxis, responses, 16)
