"""Each model's elpd difference from the best, in the population and for each subject."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from bayes_models.evaluation.comparison import verdicts
from bayes_models.plots import style

_MARKER_STYLES: dict[str, dict[str, Any]] = {
    verdicts.BEST: {"color": style.MODEL_COLOR, "marker": "o", "label": "highest score"},
    verdicts.WORSE: {"color": style.DATA_COLOR, "marker": "s", "label": "clearly worse"},
    verdicts.UNDECIDED: {
        "color": "#555555",
        "marker": "o",
        "markerfacecolor": "white",
        "label": "undecided",
    },
    verdicts.BETTER: {"color": style.COLORS[2], "marker": "^", "label": "clearly better"},
}


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    axes = style.create_panels(ax, 2, (4.2, 1.6 + 0.36 * len(table)))
    total_panel, subject_panel = axes
    drawn_verdicts = set(table["verdict"])
    for position, (name, row) in enumerate(table.iterrows()):
        marker_style = _MARKER_STYLES[row["verdict"]]
        interval = [row["diff_lower"], row["diff_upper"]]
        total_panel.plot(interval, [position] * 2, color=marker_style["color"])
        total_panel.plot(row["elpd_diff"], position, **marker_style)
        if row["verdict"] != verdicts.BEST:
            subjects = pd.DataFrame(table.attrs["subject_differences"][name])
            _draw_subjects(subject_panel, subjects, position)
            drawn_verdicts.update(subjects["verdict"])
    labels = [
        style.format_label(f"{name}{'' if is_converged else ' (not converged)'}", 50)
        for name, is_converged in table["converged"].items()
    ]
    total_panel.set_yticks(range(len(table)), labels)
    total_panel.set_title("All subjects, with the 95% interval")
    subject_panel.set_yticks(range(len(table)), [""] * len(table))
    subject_panel.set_title("Each subject")
    for panel in axes:
        panel.axvline(0, color=style.NEUTRAL_COLOR, linewidth=0.8, zorder=0)
        panel.set(xlabel="score (elpd) minus the best model's", ylim=(len(table) - 0.5, -0.5))
    handles = [
        Line2D([], [], linestyle="", **marker_style)
        for verdict, marker_style in _MARKER_STYLES.items()
        if verdict in drawn_verdicts - {verdicts.BEST}
    ]
    # The best model's row is empty in this panel.
    subject_panel.legend(
        handles=handles, loc="upper left", ncols=3, columnspacing=0.6, handletextpad=0
    )
    return axes


def _draw_subjects(panel: Any, subjects: pd.DataFrame, position: int) -> None:
    """Draw one model's differences. A subject has the same vertical offset in every row."""
    offsets = np.linspace(-0.3, 0.3, len(subjects) + 2)[1:-1]
    for verdict, rows in subjects.assign(offset=offsets).groupby("verdict"):
        marker_style = _MARKER_STYLES[str(verdict)]
        panel.plot(
            rows["elpd_diff"], position + rows["offset"], linestyle="", markersize=4, **marker_style
        )
