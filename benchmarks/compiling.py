"""Seconds of a small fit in a new process whose disk cache lacks the model's kernels.

The first case has an empty cache. Every other case has a copy of the cache that the first left.
Each process fits twice; the difference is compilation, with the other costs of a first call.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import bayes_models as bm
from bayes_models.report.default_models import MODEL_CLASSES
from benchmarks import cases
from benchmarks.families import CustomCriterion

FIRST_MODEL = "two-choice"
MODELS = MODEL_CLASSES | {"custom": CustomCriterion}
SUBJECT_COUNT = 4
OTHER_SUBJECT_COUNT = 7
TRIAL_COUNT = 100
# With `draws` and `target_accept` fixed, a fit makes one attempt.
FIT_OPTIONS = {"seed": 1, "draws": 100, "tune": 100, "chains": 2, "target_accept": 0.9}


def _time_fits(model_name: str, trials_path: str) -> dict[str, float]:
    model = MODELS[model_name]()
    trials = bm.read_trials(trials_path)
    seconds = {}
    for label in ("first fit", "second fit"):
        start_time = time.perf_counter()
        model.fit(trials, cores=cases.CORE_COUNT, progress=False, **FIT_OPTIONS)
        seconds[label] = time.perf_counter() - start_time
    return seconds | {"difference": seconds["first fit"] - seconds["second fit"]}


def _run_case(model_name: str, subject_count: int, cache_directory: Path) -> dict[str, float]:
    trials_path = cache_directory.with_name("trials.csv")
    size_options = ["--subjects", str(subject_count), "--trials", str(TRIAL_COUNT)]
    simulated_model = model_name if model_name in MODEL_CLASSES else FIRST_MODEL
    cases.simulate_to_file(simulated_model, 1, trials_path, *size_options)
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.compiling", model_name, str(trials_path)],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache_directory}"},
    )
    return json.loads(process.stdout)


def main() -> None:
    further_cases = {
        f"{FIRST_MODEL}, cached": (FIRST_MODEL, SUBJECT_COUNT),
        f"{FIRST_MODEL}, {OTHER_SUBJECT_COUNT} subjects": (FIRST_MODEL, OTHER_SUBJECT_COUNT),
    }
    for name in os.environ.get("MODELS", " ".join(MODELS)).split():
        if name != FIRST_MODEL:
            further_cases[name] = (name, SUBJECT_COUNT)
    with tempfile.TemporaryDirectory() as directory:
        first_cache = Path(directory) / "cache"
        seconds = _run_case(FIRST_MODEL, SUBJECT_COUNT, first_cache)
        rows = [{"case": f"{FIRST_MODEL}, empty cache"} | seconds]
        print(rows[-1], flush=True)
        for index, (label, case) in enumerate(further_cases.items()):
            cache_directory = shutil.copytree(first_cache, Path(directory) / f"cache_{index}")
            rows.append({"case": label} | _run_case(*case, cache_directory))
            print(rows[-1], flush=True)
    table = cases.save_results("compiling", rows, ["case"])
    cases.print_table(f"Seconds for a fit to {SUBJECT_COUNT}x{TRIAL_COUNT} trials", table)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        print(json.dumps(_time_fits(*sys.argv[1:])))
