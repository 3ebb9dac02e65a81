"""Timing of short calls."""

import math
import timeit

import numba
import numpy as np

from bayes_models.inference.density import Density
from bayes_models.specification.bound_model import BoundModel


def time_call(call) -> float:
    """Return the median seconds of `call`, after a first call that may compile."""
    call()
    call_count = max(1, int(0.1 / timeit.timeit(call, number=1)))
    return float(np.median(timeit.repeat(call, number=call_count, repeat=3))) / call_count


@numba.njit
def _repeat_gradient(callback, point, record, call_count):
    """As the sampler calls it, and as Stan's is timed: with no Python between the calls."""
    gradient = np.empty_like(point)
    value = np.empty(1)
    for _ in range(call_count):
        callback(len(point), point.ctypes, gradient.ctypes, value.ctypes, record.ctypes)


def time_gradient(bound_model: BoundModel, effects: np.ndarray) -> float:
    """Return the seconds of one log-density with its gradient, with all subjects at `effects`."""
    density = Density.from_model(bound_model.build_for_sampling())
    size = sum(map(math.prod, bound_model.hierarchy.shapes.values()))
    point = np.pad(effects, (0, size - len(effects)))
    assert np.isfinite(density(point)[0])
    call_count = math.ceil(0.01 / time_call(lambda: density(point)))
    arguments = (density.c_function, point, density.record, call_count)
    return time_call(lambda: _repeat_gradient(*arguments)) / call_count
