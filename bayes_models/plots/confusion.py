"""The proportion of each true model's runs in which each fitted model predicted best."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_models.evaluation.study_statistics import compute_confusion_matrix
from bayes_models.plots import style


def draw_table(table: pd.DataFrame, ax: Any) -> Any:
    proportions = compute_confusion_matrix(table)
    matrix_inches = 0.5 * len(proportions.columns)
    (panel,) = style.create_panels(ax, 1, (3.0 + matrix_inches, 2.2 + matrix_inches))
    style.draw_heatmap(
        panel, proportions.to_numpy(), list(proportions.index), list(proportions.columns)
    )
    for (row, column), proportion in np.ndenumerate(proportions):
        color = "black" if proportion > 0.5 else "white"
        panel.text(column, row, f"{proportion:.0%}", color=color, ha="center", va="center")
    panel.set(xlabel="model that predicted best", ylabel="true model")
    return panel
