"""A default fit of each model, to data from its own prior and `simulate`'s default design."""

import os
import tempfile
import time
import warnings
from pathlib import Path

import bayes_models as bm
from bayes_models.report.default_models import MODEL_CLASSES
from benchmarks import cases


def _time_fit(name: str, seed: int, path: Path) -> dict[str, float]:
    cases.simulate_to_file(name, seed, path)
    model = MODEL_CLASSES[name]()
    trials = bm.read_trials(path)
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        model.fit(trials, seed=seed, draws=10, tune=10, progress=False)
        start_time = time.perf_counter()
        fit = model.fit(trials, seed=seed, cores=cases.CORE_COUNT, progress=False)
    return {
        "trials": len(trials),
        "seconds": time.perf_counter() - start_time,
        "minimum ESS": fit.diagnostics.ess_bulk,
        "attempts": fit.settings["attempts"],
        "converged": fit.diagnostics.converged,
    }


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name in os.environ.get("MODELS", " ".join(MODEL_CLASSES)).split():
            for seed in cases.SEEDS:
                rows.append({"model": name} | _time_fit(name, seed, Path(directory) / "trials.csv"))
                print(rows[-1], flush=True)
    cases.print_table(
        "A fit of each model, once compiled", cases.save_results("models", rows, ["model"])
    )
