"""Seconds for each public call, and peak memory, with a new process for each case."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import bayes_models as bm
from bayes_models.trials import write_csv
from benchmarks import cases

CASES = "1x300 40x1000 ragged 2x30000 locke2020 500x2000 morey_absid"
RUN_ONCE = ("500x2000", "morey_absid")


def _time_case(case: str, seed: int, directory: Path) -> dict[str, float]:
    times = {}

    def time_step(name, call):
        start_time = time.perf_counter()
        result = call()
        times[name] = time.perf_counter() - start_time
        return result

    model = bm.Recognition(coordinates="log(length_mm)") if "morey" in case else bm.TwoChoice()
    write_csv(cases.load_trials(case, seed).table, directory / "trials.csv")
    trials = time_step("read", lambda: bm.read_trials(directory / "trials.csv"))
    time_step("build", lambda: model.build(trials))
    fit = time_step("fit", lambda: model.fit(trials, seed=seed, progress=False))
    times["sampling within fit"] = fit.settings["sampling_seconds"]
    for name in ("summary", "asymptotes", "check"):
        time_step(name, getattr(fit, name))
    time_step("LOO of two", lambda: bm.compare({"one": fit, "same": fit}))
    time_step("simulate", lambda: fit.model.simulate(trials, fit, seed=seed))
    time_step("save", lambda: fit.save(directory / "fit.nc"))
    time_step("load", lambda: bm.load(directory / "fit.nc"))
    return times | {
        "R-hat": fit.diagnostics.r_hat,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def main() -> None:
    rows = []
    for case in cases.select_available_cases(os.environ.get("CASES", CASES).split()):
        for seed in cases.SEEDS[: 1 if case in RUN_ONCE else None]:
            command = [sys.executable, "-m", "benchmarks.steps", case, str(seed)]
            process = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
            rows.append({"case": case} | json.loads(process.stdout))
            print(rows[-1], flush=True)
    cases.print_table("Seconds for each step", cases.save_results("steps", rows, ["case"]).T)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        print(json.dumps(_time_case(sys.argv[1], int(sys.argv[2]), Path(directory))))
