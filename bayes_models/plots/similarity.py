"""The table η of confusion between stimuli, as a heatmap."""

from typing import Any

import pandas as pd

from bayes_models.plots import style


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    (panel,) = style.create_panels(ax, 1, (4.0, 3.3))
    eta = table.pivot_table("mean", "stimulus", "shown", sort=False)
    image = style.draw_heatmap(panel, eta.to_numpy(), list(eta.index), list(eta.columns))
    panel.set(xlabel="stimulus shown", ylabel="stimulus updated")
    panel.figure.colorbar(image, ax=panel, label="η")
    return panel
