"""Each parameter's sensitivity to its prior and to the likelihood."""

from typing import Any

import pandas as pd

from bayes_models.evaluation.study_statistics import SENSITIVITY_THRESHOLD
from bayes_models.plots import style

_LEVEL_STYLES = (("subject", "|", style.MODEL_COLOR), ("group", "s", style.DATA_COLOR))


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    positions, names = pd.factorize(table["parameter"])
    axes = style.create_panels(ax, 2, (3.6, min(1.4 + 0.18 * len(names), 9)))
    for panel, column in zip(axes, ("prior", "likelihood"), strict=True):
        panel.axvline(
            SENSITIVITY_THRESHOLD, color=style.NEUTRAL_COLOR, linewidth=0.8, linestyle="--"
        )
        for level, marker, color in _LEVEL_STYLES:
            is_at_level = (table["level"] == level).to_numpy()
            if is_at_level.any():
                values = table[column][is_at_level]
                panel.plot(values, positions[is_at_level], marker, color=color, label=level)
        panel.set(xlabel=f"sensitivity to the {column}", ylim=(len(names) - 0.5, -0.5), yticks=[])
        panel.set_xlim(0, 1.1 * max(table[column].max(), SENSITIVITY_THRESHOLD))
    style.set_tick_labels(axes[0].yaxis, list(names), 40)
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return axes
