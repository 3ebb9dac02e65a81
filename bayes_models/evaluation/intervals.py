"""Credible intervals, and the metadata of a result table."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.errors import InputError

PROBABILITY = 0.89
# The most values, over all draws, that are held at once to compute intervals.
MAX_VALUE_COUNT = 20_000_000
_MIN_DRAW_COUNT = 20


def compute_interval(draws: NDArray, probability: float = PROBABILITY) -> NDArray:
    """Return the equal-tailed interval over the first axis: (2, ...)."""
    if not 0 < probability < 1:
        raise InputError(f"probability= must be between 0 and 1; got {probability!r}.")
    with np.errstate(invalid="ignore"):
        return np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=0)


def summarize_draws(draws: NDArray, probability: float) -> dict[str, NDArray]:
    """Return the columns "mean", "median", "lower" and "upper", over the first axis."""
    lower, upper = compute_interval(draws, probability)
    with np.errstate(invalid="ignore"):
        columns = {"mean": draws.mean(0), "median": np.median(draws, 0)}
    # Interpolation between infinite draws gives NaN.
    is_infinite = np.isposinf(columns["mean"])
    return columns | {
        name: np.where(is_infinite & np.isnan(bound), np.inf, bound)
        for name, bound in (("lower", lower), ("upper", upper))
    }


def thin_draws(draws: NDArray, values_per_draw: int) -> NDArray:
    """Return evenly spaced draws that give at most `MAX_VALUE_COUNT` values."""
    max_draw_count = max(_MIN_DRAW_COUNT, MAX_VALUE_COUNT // values_per_draw)
    return draws[:: math.ceil(len(draws) / max_draw_count)]


def attach_metadata(frame: pd.DataFrame, kind: str, notes: list[str]) -> pd.DataFrame:
    """Set `kind`, which selects the plot, and `notes`, which are displayed below the table."""
    frame.attrs = {"kind": kind, "notes": notes}
    return frame
