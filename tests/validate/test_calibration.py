"""Simulation-based calibration of every shipped model. With -s it prints the table in the docs.

MODEL=TwoChoice selects one model, and RUNS sets the run count.
The tests of the method itself run with TwoChoice.
"""

import gc
import os
from functools import cache

import numpy as np
import pandas as pd
import psutil
import pytest
from validation_designs import DESIGNS, SELECTED_MODELS

import bayes_models as bm
from bayes_models.models.registry import MODEL_CLASSES

pytestmark = pytest.mark.validate

DESIGN_SIZE = {"subjects": 4, "trials": 80}
SAMPLER_OPTIONS = {"chains": 2, "draws": 500, "tune": 250, "seed": 1, "progress": False}
# A family-wise error rate of 5% over all cases.
SIGNIFICANCE_LEVEL = 0.05 / (len(MODEL_CLASSES) + 3)

BINARY_DESIGN = DESIGNS["TwoChoice"](**DESIGN_SIZE)
RUN_COUNT = int(os.environ.get("RUNS", "100"))
# Each case has a model's name and its options. Models with a start mix the two starts.
CASES = {f"`{name}`": (name, {}) for name in SELECTED_MODELS} | {
    f"`{name}`, correlated": (name, {"correlated": True})
    for name in ("TwoChoice", "CriterionLearning", "QLearning")
    if name in SELECTED_MODELS
}
requires_two_choice = pytest.mark.skipif(
    "TwoChoice" not in SELECTED_MODELS, reason="MODEL= names another"
)


def compute_coverage(table):
    rows = table[table["parameter"] != "log_likelihood"]
    return ((rows["lower"] <= rows["truth"]) & (rows["truth"] <= rows["upper"])).mean()


def print_summary_row(name, table):
    """Print the model, its counts of runs (all, not converged, R-hat above 1.05, with divergences,
    failed), the test count, the minimum corrected p with its parameter, and the coverage."""
    runs = table.groupby("run").first()
    min_p_test = table.summary.sort_values("p").iloc[0]
    cells = [
        name,
        len(runs),
        (runs["status"] == "not converged").sum(),
        (runs["r_hat"] > 1.05).sum(),
        (runs["divergences"] > 0).sum(),
        (runs["status"] == "failed").sum(),
        len(table.summary),
        f"{min_p_test['corrected_p']:.2g} (`{min_p_test['parameter']}`)",
        f"{compute_coverage(table):.1%}",
    ]
    print("\n|", " | ".join(map(str, cells)), "|", flush=True)
    return table


@cache
def run_calibration(case):
    name, options = CASES[case]
    model = MODEL_CLASSES[name](**options)
    design = DESIGNS[name](**DESIGN_SIZE)
    return print_summary_row(case, bm.calibrate(model, design, runs=RUN_COUNT, **SAMPLER_OPTIONS))


def test_the_requested_model_exists():
    assert SELECTED_MODELS, f"MODEL= must be one of {list(MODEL_CLASSES)}."


@pytest.mark.parametrize("case", CASES)
def test_true_values_rank_uniformly(case):
    table = run_calibration(case)
    assert not (table["status"] == "failed").any(), table.notes
    assert table.summary["corrected_p"].min() > SIGNIFICANCE_LEVEL, table.summary.nsmallest(
        8, "p"
    ).to_string()


def test_intervals_have_nominal_coverage():
    pooled = pd.concat([pd.DataFrame(run_calibration(case)) for case in CASES])
    coverage = compute_coverage(pooled)
    print(f"\nOver {len(CASES)} cases, 89% intervals cover {coverage:.1%}.")
    assert 0.84 <= coverage <= 0.94


@requires_two_choice
def test_a_wrong_likelihood_fails():
    class MisspecifiedModel(bm.TwoChoice):
        """Scales η by 0.8 in the sampled graph, but not in the NumPy simulator."""

        def compute_update(self, values, events, eta, trials, xp):
            scaled_values = values if xp is np else {**values, "eta": 0.8 * values["eta"]}
            return super().compute_update(scaled_values, events, eta, trials, xp)

    table = bm.calibrate(
        MisspecifiedModel(start="uniform"), BINARY_DESIGN, runs=200, **SAMPLER_OPTIONS
    )
    tests = print_summary_row("`TwoChoice`, η a fifth too small", table).summary
    assert tests.loc[tests["parameter"] == "eta", "corrected_p"].min() < SIGNIFICANCE_LEVEL


@requires_two_choice
def test_memory_is_constant_over_500_runs(tmp_path):
    def measure_memory_megabytes(run_count):
        sampler_options = SAMPLER_OPTIONS | {"chains": 1, "draws": 300, "tune": 100}
        table = bm.recover(
            bm.TwoChoice(start="uniform"),
            BINARY_DESIGN,
            runs=run_count,
            out=tmp_path,
            **sampler_options,
        )
        assert table["mean"].notna().groupby(table["run"]).all().sum() == run_count
        del table
        gc.collect()
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return pd.Series({process.pid: process.memory_info().rss / 1e6 for process in processes})

    early = measure_memory_megabytes(100)
    late = measure_memory_megabytes(500)
    print(f"\nMB after 100 and 500 runs: {early.round().tolist()}, {late.round().tolist()}.")
    assert set(late.index) == set(early.index), "A restarted worker would hide a leak."
    # Keeping each run's draws alone would add 0.1 MB a run.
    assert (late - early).max() < 25
