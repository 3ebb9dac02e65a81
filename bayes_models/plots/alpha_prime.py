"""Observed α′ against the model's."""

from typing import Any

import pandas as pd

from bayes_models.plots.style import DATA_COLOR, MODEL_COLOR, NEUTRAL_COLOR, create_panels


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    (panel,) = create_panels(ax, 1, (3.5, 3.3))
    panel.hlines(
        table["observed"], table["lower"], table["upper"], color=MODEL_COLOR, linewidth=0.8
    )
    panel.plot(table["predicted"], table["observed"], "o", color=MODEL_COLOR, markersize=4)
    panel.axline((table["predicted"].mean(),) * 2, slope=1, color=NEUTRAL_COLOR, linewidth=0.8)
    panel.axhline(
        table["d_prime"].mean(), color=DATA_COLOR, linestyle=":", label="the concepts' d′"
    )
    panel.set(xlabel="posterior α′", ylabel="observed α′")
    panel.legend()
    return panel
