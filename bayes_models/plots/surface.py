"""A kernel learner's response probabilities over the stimulus space, after given trial counts."""

from typing import Any

import pandas as pd

from bayes_models.plots import style


def draw_table(table: pd.DataFrame, ax: Any, response: Any = None) -> Any:
    """Draw the probability of `response`, by default the first."""
    response = table["response"].iloc[0] if response is None else response
    coordinates = list(table.columns[1 : list(table.columns).index("response")])
    snapshots = list(table[table["response"] == response].groupby("after"))
    label = style.format_label(f"p({response})")
    if len(coordinates) == 1:
        (panel,) = style.create_panels(ax, 1, (4.6, 3.0))
        for trial_count, rows in snapshots:
            x = rows[coordinates[0]]
            panel.plot(x, rows["mean"], label=f"after {trial_count} trials")
            panel.fill_between(x, rows["lower"], rows["upper"], alpha=0.2, linewidth=0)
        panel.set(xlabel=style.format_label(coordinates[0]), ylabel=label, ylim=(0, 1))
        panel.legend()
        return panel
    axes = style.create_panels(ax, len(snapshots), (2.7, 2.6), max_columns=4)
    for panel, (trial_count, rows) in zip(axes, snapshots, strict=True):
        grid = rows.pivot_table("mean", coordinates[1], coordinates[0])
        mesh = panel.pcolormesh(
            grid.columns, grid.index, grid, cmap=style.COLORMAP, vmin=0, vmax=1, rasterized=True
        )
        panel.set(
            title=f"after {trial_count} trials",
            xlabel=style.format_label(coordinates[0]),
            ylabel=style.format_label(coordinates[1]),
        )
    axes[-1].figure.colorbar(mesh, ax=axes[-1], label=label)
    return style.squeeze_axes(axes)
