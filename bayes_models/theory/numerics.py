"""Arithmetic that keeps its relative precision near 0 and 1, and batched solvers."""

from collections.abc import Callable

import numpy as np
from scipy.optimize.elementwise import find_root

from bayes_models.theory.labeled_arrays import Array

_CHUNK_SIZE = 512
_MAX_ROOT_COUNT = 3


def compute_complement(probabilities: Array) -> Array:
    """Compute one minus each probability, as the sum of the others along the last axis."""
    return probabilities @ (1 - np.eye(probabilities.shape[-1]))


def normalize_weights(weights: Array, fallback: Array | float = np.nan) -> Array:
    """Scale weights to sum to 1 along the last axis, or return `fallback` where all are 0."""
    total = weights.sum(-1, keepdims=True)
    return np.where(total > 0, weights / total, fallback)


def compute_log_retention(rate: Array, retention: Array) -> Array:
    """Compute ln(1 - rate) from the more precise of `rate` and its complement `retention`."""
    return np.where(rate < 0.5, np.log1p(-rate), np.log(retention))


def compute_log_decay(log_retention: Array, step_count: Array) -> Array:
    """Compute the logarithm of retention ** step_count, taking 0 ** 0 as 1."""
    return np.where(step_count == 0, 0.0, step_count * log_retention)


def interpolate_decay(start: Array, limit: Array, log_decay: Array) -> Array:
    """Compute limit + (start - limit) exp(log_decay) without cancellation."""
    return start * np.exp(log_decay) - limit * np.expm1(log_decay)


def apply_in_chunks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply a function from [case, 1] columns to [case, k], in chunks that bound its memory."""
    arrays = np.broadcast_arrays(*arrays)
    columns = [array.reshape(-1, 1) for array in arrays]
    results = [
        function(*(column[start : start + _CHUNK_SIZE] for column in columns))
        for start in range(0, arrays[0].size, _CHUNK_SIZE)
    ]
    return np.concatenate(results).reshape(*arrays[0].shape, -1)


def find_roots_on_grid(function: Callable[..., Array], grid: Array, *args: Array) -> Array:
    """Find the first three roots that adjacent grid points bracket, padded with NaN."""

    def solve_chunk(*columns: Array) -> Array:
        is_positive = function(grid, *columns) > 0
        changes_sign = is_positive[:, 1:] != is_positive[:, :-1]
        root_index = changes_sign.cumsum(-1) - 1
        case_index, grid_index = np.nonzero(changes_sign & (root_index < _MAX_ROOT_COUNT))
        roots = np.full((len(is_positive), _MAX_ROOT_COUNT), np.nan)
        roots[case_index, root_index[case_index, grid_index]] = find_root(
            function,
            (grid[grid_index], grid[grid_index + 1]),
            args=tuple(column[case_index, 0] for column in columns),
            tolerances={"xatol": 1e-18, "fatol": 0.0},
        ).x
        return roots

    return apply_in_chunks(solve_chunk, *args)
