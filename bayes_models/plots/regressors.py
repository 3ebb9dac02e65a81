"""One subject's regressors over trials, with a panel for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.plots import style
from bayes_models.trials import Label, find_label
from bayes_models.trials.labels import convert_to_list, format_values

_MAX_PANEL_COUNT = 4
# A regressor with a lower lag-1 autocorrelation is drawn as points.
_MIN_CURVE_CORRELATION = 0.6


def draw_table(
    table: pd.DataFrame,
    ax: Any = None,
    regressors: str | Sequence[str] | None = None,
    subject: Label | None = None,
) -> Any:
    available_names = [name for name in table.attrs["regressors"] if name in table]
    names = (
        available_names[:_MAX_PANEL_COUNT] if regressors is None else convert_to_list(regressors)
    )
    if not names or not set(names) <= set(available_names):
        raise InputError(
            f"regressors must be among {format_values(available_names, 40)}; got {regressors!r}."
        )
    subjects = table["subject"].unique().tolist()
    label = subjects[0 if subject is None else find_label(subjects, subject)]
    rows = table[table["subject"] == label]
    positions = np.arange(len(rows)) + 1
    axes = style.create_panels(ax, len(names), (6.8, 1.2 + 1.2 / len(names)), max_columns=1)
    for panel, name in zip(axes, names, strict=True):
        if f"{name}_lower" in rows:
            bounds = (rows[f"{name}_lower"], rows[f"{name}_upper"])
            panel.fill_between(positions, *bounds, color=style.MODEL_COLOR, alpha=0.2, linewidth=0)
        with np.errstate(invalid="ignore"):
            is_smooth = (
                rows[name].diff().var() <= 2 * (1 - _MIN_CURVE_CORRELATION) * rows[name].var()
            )
        panel.plot(
            positions,
            rows[name],
            "-" if is_smooth else ".",
            color=style.MODEL_COLOR,
            linewidth=1,
            markersize=2,
        )
        panel.set_ylabel(style.wrap_label(name.replace("_", " "), 16))
    axes[0].set_title(style.format_label(label))
    axes[-1].set_xlabel("trial")
    omissions = [f"1 of {len(subjects)} subjects; pass subject=."] * (len(subjects) > 1)
    if regressors is None and len(names) < len(available_names):
        omissions.append(f"{len(names)} of {len(available_names)} regressors; pass regressors=.")
    style.add_caption(axes, ax, " ".join(omissions))
    return style.squeeze_axes(axes)
