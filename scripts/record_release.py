"""Record what a released version computes, as the expected values of tests/released/.

Run it against a checkout of the release, never against the working tree:

    git worktree add ../release RELEASE
    PYTHONPATH=../release python scripts/record_release.py fits outputs densities interface

The `fits` stage keeps existing files, since a saved fit must open in every later version.
"""

import argparse
import dataclasses
import gzip
import inspect
import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pytensor

import bayes_models as bm

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from released import cases, interface, recording  # noqa: E402

SAMPLER_OPTIONS = {"seed": 1, "draws": 10, "tune": 100, "chains": 2, "target_accept": 0.9}
DOCUMENTED_MEMBERS = {
    "Fit": "summary asymptotes check states similarity psychometric alpha_prime implied_law "
    "surface priors save",
    "Table": "plot save",
    "Trials": "select assign describe",
    "Concepts": "sample log_likelihood_ratio distance efficiency ideal_cutoff equivalent_noise",
    "datasets": "load catalogue",
    "designs": "bernoulli blocked repeated_block markov partial_reinforcement concepts sequence",
}
MODEL_METHODS = "fit simulate log_likelihood states priors_for check_prior build"
# Users receive or catch instances of these classes, and never construct one.
RETURNED_CLASSES = ("Fit", "Table", "Trials", "InputError", "ConvergenceWarning")


def write_json(file_name: str, content: dict[str, Any]) -> None:
    """Write one line for each top-level key."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in content.items()
    ]
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (recording.DATA_DIRECTORY / file_name).write_text(text, encoding="utf-8")


def record_fit(case_name: str, directory: Path) -> None:
    path = recording.DATA_DIRECTORY / f"{case_name}.nc.gz"
    if path.exists():
        return
    case = cases.CASES[case_name]
    fit = case.model.fit(cases.simulate_trials(case), cores=1, progress=False, **SAMPLER_OPTIONS)
    fit.save(directory / "fit.nc", overwrite=True)
    # Most of a small netCDF file is padding.
    path.write_bytes(gzip.compress((directory / "fit.nc").read_bytes(), mtime=0))


def record_outputs(case_name: str, directory: Path) -> None:
    fit = recording.load_fit(case_name, directory)
    write_json(f"{case_name}.outputs.json", recording.compute_outputs(cases.CASES[case_name], fit))


@pytensor.config.change_flags(cxx="")
def record_densities(case_name: str, directory: Path) -> None:
    """Evaluate the PyMC model at a random perturbation of each chain's last draw."""
    fit = recording.load_fit(case_name, directory)
    pymc_model = cases.CASES[case_name].model.build(fit.trials)
    # The interpreted scan is the model's definition, and is independent of the kernels under test.
    compute_densities = recording.compile_densities(pymc_model, mode="FAST_COMPILE")
    rng = np.random.default_rng(1)
    records = {}
    for chain in range(SAMPLER_OPTIONS["chains"]):
        point = {}
        for variable in pymc_model.free_RVs:
            draw = fit.idata["posterior"][variable.name].to_numpy()[chain, -1]
            draw = np.log(draw) if variable.name == "spread" else draw
            value = draw + rng.normal(0, 0.3, draw.shape)
            point[pymc_model.rvs_to_values[variable].name] = value.round(3).tolist()
        expected = {name: value.tolist() for name, value in compute_densities(point).items()}
        records[f"point_{chain}"] = {"point": point, "expected": expected}
    write_json(f"{case_name}.densities.json", records)


def record_interface(directory: Path) -> None:
    model_names = [name for name in bm.__all__ if hasattr(getattr(bm, name), "simulate")]
    members = DOCUMENTED_MEMBERS | dict.fromkeys(model_names, MODEL_METHODS)
    theory = {name: getattr(bm.theory, name) for name in bm.theory.__all__}
    names = [
        *(n for n in bm.__all__ if callable(getattr(bm, n)) and n not in RETURNED_CLASSES),
        *(f"theory.{name}" for name, value in theory.items() if inspect.isfunction(value)),
        *(f"{owner}.{member}" for owner, text in members.items() for member in text.split()),
        *interface.DEEP_IMPORTS,
    ]
    signatures = {n: interface.describe_signature(interface.resolve_name(n)) for n in names}
    write_json("signatures.json", signatures)
    field_names = {
        f"theory.{name}": getattr(value, "_fields", None)
        or [field.name for field in dataclasses.fields(value)]
        for name, value in theory.items()
        if inspect.isclass(value) and name not in ("Concepts", "Operator")
    }
    write_json("names.json", {"package": bm.__all__, "theory": bm.theory.__all__, **field_names})
    write_json("fit_columns.json", interface.compute_fit_columns(directory))
    write_json("study_columns.json", interface.compute_study_columns())


CASE_STAGES = {"fits": record_fit, "outputs": record_outputs, "densities": record_densities}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stages", nargs="+", choices=[*CASE_STAGES, "interface"])
    parser.add_argument("--cases", nargs="+", choices=cases.CASES, default=list(cases.CASES))
    arguments = parser.parse_args()
    if Path(bm.__file__).resolve().is_relative_to(REPOSITORY / "bayes_models"):
        parser.error("bayes_models is the working tree's; set PYTHONPATH to a release's checkout.")
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    with tempfile.TemporaryDirectory() as directory:
        for stage in arguments.stages:
            if stage == "interface":
                record_interface(Path(directory))
                continue
            for case_name in arguments.cases:
                print(stage, case_name, flush=True)
                CASE_STAGES[stage](case_name, Path(directory))


if __name__ == "__main__":
    main()
