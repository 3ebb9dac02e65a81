"""Run nutpie's NUTS on a `Density`. All use of nutpie's private interface is here.

Its public route compiles wrappers with Numba in every process, which takes longer than most fits.
"""

from typing import Any

import numpy as np
import nutpie
import xarray as xr
from llvmlite import ir
from nutpie.compile_pymc import CompiledPyMCModel

from bayes_models.common.progress import get_progress_listener
from bayes_models.common.types import Array
from bayes_models.compiler.emitter import INTEGER, POINTER, Buffer, Value, define_function
from bayes_models.compiler.native import compile_function
from bayes_models.inference.density import Density


def _emit_copy(module: ir.Module) -> None:
    """Emit the function with which nutpie stores a draw."""
    with define_function(module, "main", [INTEGER, INTEGER, *[POINTER] * 3]) as arguments:
        parameter_count, _, point, stored, _ = arguments
        Buffer(stored).copy_from(Buffer(point), Value(parameter_count))


def run_nuts(density: Density, initial_points: Array, **settings: Any) -> tuple[Array, xr.Dataset]:
    """Start chains among `initial_points`. Returns (chain, draw, parameter) and statistics."""
    parameter_count = initial_points.shape[1]
    compiled = CompiledPyMCModel(
        dims={},
        compiled_logp_func=density.function,
        compiled_expand_func=compile_function("copy", _emit_copy),
        initial_point_func=lambda seed: np.random.default_rng(seed).choice(initial_points),
        # The sampler's threads read the density's memory until they have stopped.
        shared_data={"density": density},
        shared_var_keys={},
        user_data=density.record,
        n_expanded=parameter_count,
        shape_info=(["point"], [slice(0, parameter_count)], [(parameter_count,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=parameter_count,
        _shapes={"point": (parameter_count,)},
        _coords={},
    )
    listener = get_progress_listener()

    def report_progress(chains: list[Any]) -> None:
        completed_count = sum(chain.finished_draws for chain in chains)
        listener("sampling", completed_count, sum(chain.total_draws for chain in chains))

    sampler = nutpie.sample(
        compiled, blocking=False, save_warmup=False, progress_callback=report_progress, **settings
    )
    try:
        # A blocking call would swallow Ctrl-C and return chains padded with NaN.
        tree = sampler.wait()
    except BaseException:
        sampler.cancel()
        raise
    return tree["posterior"]["point"].to_numpy(), tree["sample_stats"].to_dataset()
