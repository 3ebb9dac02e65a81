"""Colours, settings and layout helpers that all figures share."""

import math
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from numpy.typing import NDArray

from bayes_models.common.errors import InputError

# Okabe and Ito's palette, which stays distinct with any common colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "os^Dv<>P"
MODEL_COLOR = COLORS[0]
DATA_COLOR = COLORS[1]
NEUTRAL_COLOR = "#999999"
COLORMAP = "cividis"
_CAPTION_COLOR = "#555555"
_TICK_FONT_SIZE = 8
# The characters that fit side by side along the horizontal axis of a panel.
_MAX_TICK_ROW_LENGTH = 36

_RC_PARAMS: Any = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": "small",
}


def apply_style() -> AbstractContextManager[None]:
    # Load the backend first: leaving the context would undo a notebook backend's initialization.
    plt.draw_if_interactive()
    return plt.rc_context(_RC_PARAMS)


def format_label(label: object, max_length: int = 40) -> str:
    """Truncate and escape a label, so that mathtext does not parse it and legends include it."""
    text = str(label) if len(str(label)) <= max_length else f"{str(label)[: max_length - 1]}…"
    return ("\u200b" * text.startswith("_") + text).replace("$", r"\$")


def wrap_label(label: object, width: int, max_line_count: int = 3) -> str:
    """Break a label into lines of at most `width` characters, and escape each one."""
    lines = textwrap.wrap(str(label), width, max_lines=max_line_count, placeholder="…")
    return "\n".join(format_label(line, width) for line in lines)


def select_evenly[T](values: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` evenly spaced values, with the first and the last."""
    indices = np.linspace(0, len(values) - 1, min(len(values), max_count)).round().astype(int)
    return [values[index] for index in indices]


def get_ordered_colors(color_count: int) -> list[Any]:
    """Return a color for each of some ordered values: distinct hues if few, else a gradient."""
    if color_count <= 6:
        return list(COLORS[:color_count])
    return list(plt.get_cmap("viridis")(np.linspace(0, 0.9, color_count)))


def add_legend(axes: NDArray[Any], ax: Any, max_columns: int = 4) -> None:
    """Add one legend for all `axes`: above a new figure or, if `ax` was given, in the first."""
    handles = {
        label: handle
        for panel in axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    if handles and ax is None:
        axes[0].figure.legend(
            handles.values(), handles, loc="outside upper center", ncols=max_columns
        )
    elif handles:
        axes[0].legend(handles.values(), handles)


def add_caption(axes: NDArray[Any], ax: Any, text: str) -> None:
    """Write `text` below a new figure or, if `ax` was given, above the first of `axes`."""
    if text and ax is None:
        figure = axes[0].figure
        caption = wrap_label(text, int(16 * figure.get_figwidth()))
        figure.supxlabel(caption, fontsize="small", color=_CAPTION_COLOR)
    elif text:
        axes[0].set_title(wrap_label(text, 40), loc="right", fontsize="small", color=_CAPTION_COLOR)


def create_panels(
    ax: Any, panel_count: int, panel_size: tuple[float, float] = (3.4, 3.0), max_columns: int = 3
) -> NDArray[Any]:
    """Return `panel_count` axes: those in `ax`, a subdivision of one `ax`, or a new figure's."""
    column_count = min(max_columns, panel_count)
    row_count = math.ceil(panel_count / column_count)
    if ax is None:
        figure_size = (panel_size[0] * column_count, panel_size[1] * row_count)
        _, grid = plt.subplots(
            row_count, column_count, figsize=figure_size, layout="constrained", squeeze=False
        )
        # Ticks are created when the figure is drawn, which is after the style's context.
        for panel in grid.ravel():
            panel.tick_params(labelsize=_TICK_FONT_SIZE)
    elif np.size(ax) >= panel_count:
        return np.ravel(ax)[:panel_count]
    elif np.size(ax) == 1 and (subplot_spec := np.ravel(ax)[0].get_subplotspec()):
        np.ravel(ax)[0].set_visible(False)
        grid = subplot_spec.subgridspec(row_count, column_count).subplots(squeeze=False)
    else:
        raise InputError(
            f"ax must be None, one subplot or {panel_count} axes; got {np.size(ax)} axes."
        )
    for unused_axes in grid.ravel()[panel_count:]:
        unused_axes.remove()
    return grid.ravel()[:panel_count]


def squeeze_axes(axes: NDArray[Any]) -> Any:
    """Return a single axes by itself and several as an array, as Matplotlib does."""
    return axes[0] if len(axes) == 1 else axes


def set_tick_labels(axis: Any, labels: list[Any], max_count: int = 30) -> None:
    """Label positions 0, 1, ..., at a stride that leaves at most `max_count` ticks."""
    stride = math.ceil(len(labels) / max_count)
    tick_labels = [format_label(label) for label in labels[::stride]]
    axis.set_ticks(range(0, len(labels), stride), tick_labels)
    row_length = len(tick_labels) * (1 + max(map(len, tick_labels)))
    if axis.axis_name == "x" and row_length > _MAX_TICK_ROW_LENGTH:
        plt.setp(axis.get_ticklabels(), rotation=45, ha="right", rotation_mode="anchor")


def draw_heatmap(
    ax: Any, values: NDArray[Any], row_labels: list[Any], column_labels: list[Any]
) -> Any:
    """Draw a labelled matrix of values in [0, 1], and return the image."""
    image = ax.imshow(values, cmap=COLORMAP, vmin=0, vmax=1, aspect="auto")
    set_tick_labels(ax.yaxis, row_labels, 20)
    set_tick_labels(ax.xaxis, column_labels, 12)
    return image
