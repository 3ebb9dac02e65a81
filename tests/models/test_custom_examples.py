"""The two examples in the manual, run from its own text."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayes_models as bm

PAGE = Path(__file__).parents[2] / "docs" / "custom-models.md"
COLLINS_COLUMNS = {
    "rate": "alphaRL",
    "rho": "rho",
    "capacity": "K",
    "forget": "forget",
    "stick": "stick",
    "q_loss_ratio": "biasRL",
    "w_loss_rate": "biasWM",
    "loss_value": "r0",
    "lapse": "epsilon",
}


def find_example(class_name):
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), flags=re.S)
    (block,) = (block for block in blocks if f"class {class_name}(" in block)
    return block


def load_example_model(class_name):
    namespace = {"__name__": "__main__", "bm": bm, "Any": Any}
    exec(find_example(class_name), namespace)
    return namespace["model"]


@pytest.mark.parametrize("class_name", ["WorkingMemory", "GlmHmm"])
def test_example_has_fewer_than_40_lines(class_name):
    assert len(find_example(class_name).splitlines()) < 40


def test_working_memory_model_gives_the_published_log_likelihoods(shared):
    frame = pd.read_csv(shared / "data" / "tidy" / "collins2012_rlwm.csv")
    trials = bm.read_trials(frame[frame["response"].notna() & (frame["rt"] > 0.15)])
    published = pd.read_csv(
        shared / "reference" / "published" / "collins2012_rlwm.csv", index_col="subject"
    )
    values = {name: published[column] for name, column in COLLINS_COLUMNS.items()}
    log_likelihood = load_example_model("WorkingMemory").log_likelihood(trials, **values)
    expected = published.loc[list(trials.subjects), "log_likelihood"]
    assert len(expected) == 79
    np.testing.assert_allclose(
        np.bincount(trials.subject, log_likelihood), expected, rtol=0, atol=1e-6
    )


def test_glm_hmm_equals_the_forward_algorithm():
    rng = np.random.default_rng(0)
    contrast = rng.normal(size=120)
    response = rng.choice([0, 1, np.nan], 120, p=[0.45, 0.45, 0.1])
    session = np.repeat([1, 2], 60)
    frame = pd.DataFrame({"session": session, "contrast": contrast, "response": response})
    trials = bm.read_trials(frame, coordinates="contrast", feedback=None)
    actual = load_example_model("GlmHmm").log_likelihood(
        trials,
        slope=3.0,
        bias=0.2,
        biased_slope=0.5,
        first_bias=1.5,
        second_bias=2.0,
        stay_engaged=0.9,
        stay_biased=0.7,
    )
    transitions = np.array([[0.9, 0.05, 0.05], [0.15, 0.7, 0.15], [0.15, 0.15, 0.7]])
    second = special.expit(np.outer(contrast, [3.0, 0.5, 0.5]) + np.array([0.2, -1.5, 2.0]))
    for rows in np.arange(120).reshape(2, 60):
        # Unnormalized forward variables, whose sum is the probability of the responses so far.
        forward = np.full(3, 1 / 3)
        expected = []
        for row in rows:
            if not np.isnan(response[row]):
                forward = forward * (second[row] if response[row] else 1 - second[row])
            expected.append(np.log(forward.sum()))
            forward = forward @ transitions
        np.testing.assert_allclose(actual[rows].cumsum(), expected, rtol=1e-12, atol=1e-14)
