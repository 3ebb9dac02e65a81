"""The benchmarks' data, and the output of their results."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_models as bm
from bayes_models import cli

REPOSITORY = Path(__file__).parents[1]
RESULTS_DIRECTORY = REPOSITORY / "benchmarks" / "results"
DATA_DIRECTORY = (
    Path(os.environ.get("BAYES_MODELS_SHARED", REPOSITORY.parent / "shared")) / "data" / "tidy"
)
SEEDS = range(101, 101 + int(os.environ.get("SEEDS", "3")))
CORE_COUNT = 2


def is_real_data(case: str) -> bool:
    return not case[0].isdigit() and case != "ragged"


def load_trials(case: str, seed: int) -> bm.Trials:
    """`case` is "40x1000", "ragged", or the name of a real data set."""
    if is_real_data(case):
        return bm.read_trials(DATA_DIRECTORY / f"{case}.csv")
    subject_count, trial_count = (37, 3000) if case == "ragged" else map(int, case.split("x"))
    rng = np.random.default_rng(seed)
    design = bm.designs.bernoulli(subject_count, trial_count, p=0.6, seed=seed)
    if case == "ragged":
        lengths = np.geomspace(30, trial_count, subject_count)
        design = design.select(design.table["trial"] <= rng.permutation(lengths)[design.subject])
    effects = {"theta": (-2.5, 0.5), "eta": (-1, 0.5)}
    values = {
        name: expit(rng.normal(*mean_and_sd, subject_count))
        for name, mean_and_sd in effects.items()
    }
    values["bias"] = rng.normal(0, 0.3, subject_count)
    by_subject = {name: {"subject": value} for name, value in values.items()}
    return bm.TwoChoice(start="uniform").simulate(design, seed=seed, **by_subject)


def simulate_to_file(model_name: str, seed: int, path: Path, *options: str) -> None:
    """Write trials from the model's prior, on the default design of `bayes-models simulate`."""
    cli.main(
        [
            "simulate",
            "--model",
            model_name,
            "--seed",
            str(seed),
            "--out",
            str(path),
            "--overwrite",
            *options,
        ]
    )


def select_available_cases(cases: list[str]) -> list[str]:
    """Drop the real data sets that are missing, and print their names."""
    missing = [
        case
        for case in cases
        if is_real_data(case) and not (DATA_DIRECTORY / f"{case}.csv").exists()
    ]
    if missing:
        print(f"Skipped, since they are not in {DATA_DIRECTORY}: {missing}")
    return [case for case in cases if case not in missing]


def select_peers(names) -> list[str]:
    """Return those of a part's peers that PEERS lists; by default all."""
    return [name for name in names if name in os.environ.get("PEERS", name).split()]


def save_results(name: str, rows: list[dict], group_columns: list[str]) -> pd.DataFrame:
    """Write every run to a CSV file, and return the medians."""
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    runs = pd.DataFrame(rows)
    runs.to_csv(RESULTS_DIRECTORY / f"{name}.csv", index=False)
    return runs.drop(columns="seed", errors="ignore").groupby(group_columns, sort=False).median()


def print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
