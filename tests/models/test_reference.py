"""The models against values from an independent implementation."""

import json
from pathlib import Path

import pytest
from reference_cases import evaluate_case, evaluate_fit
from reference_theory import assert_matches

CASES = json.loads((Path(__file__).parents[1] / "reference" / "values.json").read_text())["cases"]


@pytest.mark.parametrize("case", [c for c in CASES if "trials" in c["kind"]], ids=lambda c: c["id"])
def test_sequences_of_trials(case):
    assert_matches(evaluate_case(case), case)


@pytest.mark.parametrize(
    "dataset",
    [
        "locke2020",
        "norton2019",
        "ibl_mice",
        "morey_absid",
        "bids_ds002_weather",
        "crossley_unlearn",
        "akrami_rat",
        "markant2014",
        "kong2024_boxes",
    ],
)
def test_log_likelihoods_of_real_subjects(shared, dataset):
    fits = json.loads((shared / "reference" / "fits.json").read_text())["fits"]
    entries = [entry for entry in fits if entry["dataset"] == dataset]
    assert entries
    for entry in entries:
        actual = evaluate_fit(entry, shared / "data" / "tidy" / f"{dataset}.csv")
        assert actual == pytest.approx(entry["fixed"]["loglik"], abs=1e-7, rel=0), entry["model"]
