"""Stan, compiled with its optimizations on."""

import logging
import os
import re
import shutil
import time
from functools import cache
from pathlib import Path

import cmdstanpy
import numpy as np

from benchmarks.cases import CORE_COUNT, REPOSITORY, RESULTS_DIRECTORY

logging.getLogger("cmdstanpy").disabled = True


@cache
def compile_program(name: str) -> cmdstanpy.CmdStanModel:
    if "CMDSTAN" not in os.environ:
        prefix = (REPOSITORY / ".stan").resolve()
        os.environ["PATH"] += f"{os.pathsep}{prefix / 'bin'}"
        os.environ |= {
            "CMDSTAN": str(prefix / "bin" / "cmdstan"),
            "CXX": next(prefix.glob("bin/*-g++")).name,
        }
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    source = shutil.copy2(REPOSITORY / "benchmarks" / "stan" / f"{name}.stan", RESULTS_DIRECTORY)
    start_time = time.perf_counter()
    os.environ["CXXFLAGS"] = "-march=native"
    # Given options, CmdStanModel would compile again even if nothing had changed.
    executable = cmdstanpy.compile_stan_file(
        source, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True}
    )
    print(f"Stan's {name} was ready after {time.perf_counter() - start_time:.0f} s.", flush=True)
    return cmdstanpy.CmdStanModel(exe_file=executable)


def sample_chains(name, data, initial_values, tune_count, draw_count, seed):
    """Run one chain on each core."""
    return compile_program(name).sample(
        data,
        chains=CORE_COUNT,
        parallel_chains=CORE_COUNT,
        iter_warmup=tune_count,
        iter_sampling=draw_count,
        seed=seed,
        inits=[initial_values] * CORE_COUNT,
        show_progress=False,
    )


def build_two_choice_data(bound_model, centering=None) -> dict:
    trials = bound_model.trials
    hierarchy = bound_model.hierarchy
    precision, weighted_mean = centering or np.zeros((2, len(trials.subjects), 3))
    return {
        "S": len(trials.subjects),
        "N": len(trials),
        "boundaries": np.cumulative_sum(np.bincount(trials.subject), include_initial=True),
        "is_first": 1 - trials.stimulus,
        "is_first_response": 1 - trials.response,
        "from_asymptote": int(bound_model.model.start == "asymptote"),
        "prior_mean": hierarchy.mean,
        "prior_sd": hierarchy.sd,
        "prior_spread": hierarchy.spread_scale,
        "recenter": int(centering is not None),
        "precision": precision,
        "weighted_mean": weighted_mean,
    }


def time_gradient(name: str, data: dict, point: dict, expected_seconds: float) -> float:
    """Return seconds per gradient, from Stan's timing of trajectories of tiny steps at `point`."""
    tree_depth = 1 if expected_seconds > 0.05 else 6
    draw_count = int(np.clip(0.7 / expected_seconds / 2**tree_depth, 2, 2000))
    fit = compile_program(name).sample(
        data,
        chains=1,
        inits=point,
        iter_warmup=0,
        adapt_engaged=False,
        step_size=1e-7,
        max_treedepth=tree_depth,
        iter_sampling=draw_count,
        show_progress=False,
    )
    stdout = Path(fit.stdout_files[0]).read_text()
    seconds = float(re.search(r"(\S+) seconds \(Sampling\)", stdout)[1])
    # Each draw also takes a gradient where it starts.
    return seconds / (fit.method_variables()["n_leapfrog__"] + 1).sum()
