"""Seconds for whole commands, each in a new process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bayes_models.trials import write_csv
from benchmarks import cases, stan

COMMAND = [sys.executable, "-m", "bayes_models.cli"]
SAMPLING_MODULES = "pymc, pytensor.link.numba.dispatch, nutpie, arviz_stats"


def _time_command(command: list, repeat_count: int = 3, **environment: str) -> float:
    # An installed package has cached bytecode.
    durations = []
    environment = {"PYTHONDONTWRITEBYTECODE": "", **environment}
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        subprocess.run(
            list(map(str, command)), check=True, capture_output=True, env=os.environ | environment
        )
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations))


def _time_commands(directory: Path) -> list[dict]:
    small_path = directory / "one.csv"
    large_path = directory / "forty.csv"
    write_csv(cases.load_trials("1x300", 1).table, small_path)
    write_csv(cases.load_trials("40x1000", 1).table, large_path)
    empty_cache = {"PYTENSOR_FLAGS": f"base_compiledir={directory / 'cache'}"}
    analyze = [
        *COMMAND,
        "analyze",
        large_path,
        "--out",
        directory / "out",
        "--overwrite",
        "--models",
        "two-choice",
        "static-choice",
    ]
    stan_executable = stan.compile_program("two_choice").exe_file
    _time_command(analyze, 1)
    times = {
        "import bayes_models": _time_command([sys.executable, "-c", "import bayes_models"]),
        "import pymc": _time_command([sys.executable, "-c", "import pymc"]),
        "import PyMC, nutpie and ArviZ": _time_command(
            [sys.executable, "-c", f"import {SAMPLING_MODULES}"]
        ),
        "--help": _time_command([*COMMAND, "--help"]),
        "inspect, 40x1000": _time_command([*COMMAND, "inspect", large_path]),
        "fit, 1x300, cold cache": _time_command([*COMMAND, "fit", small_path], 1, **empty_cache),
        "fit, 1x300, warm": _time_command([*COMMAND, "fit", small_path], **empty_cache),
        "the same in Stan, precompiled": _time_command(
            [sys.executable, "-m", "benchmarks.stan_from_file", small_path, stan_executable]
        ),
        "analyze two models, 40x1000, warm": _time_command(analyze, 1),
        "recover, 20 runs of 20x500": _time_command(
            [*COMMAND, "recover", "--p", 0.7, "--seed", 1, "--out", directory / "study"], 1
        ),
    }
    return [{"step": name, "seconds": value} for name, value in times.items()]


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        cases.print_table(
            "Whole commands",
            cases.save_results("commands", _time_commands(Path(directory)), ["step"]),
        )
