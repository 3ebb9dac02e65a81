"""The verdicts on the fitted model and on the paper's values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from check_cases import (
    THREE_RATE_DESIGN,
    TWO_CHOICE_MODEL,
    build_prior_fit,
    get_verdict_row,
    make_phased_design,
    replace_responses,
    select_rows,
    simulate_neglect,
)
from scipy import stats

import bayes_models as bm
from bayes_models.evaluation.checks import list_skipped_checks, payoffs, verdicts
from bayes_models.evaluation.checks.registry import CHECKS


@pytest.fixture(autouse=True)
def _run_only_the_checks_under_test(monkeypatch):
    names = ("asymptotes", "confusions", "bias_slope", "reversed_feedback")
    selected_checks = {name: CHECKS[name] for name in names}
    monkeypatch.setattr("bayes_models.evaluation.checks.runner.CHECKS", selected_checks)


def run_checks(model, trials):
    return build_prior_fit(model, trials).check(draws=100)


@pytest.mark.parametrize(
    ("neglecting_count", "expected_slope", "expected_verdict"),
    [(0, 1, "agrees"), (2, 0.75, "some subjects disagree"), (8, 0, "disagrees")],
)
def test_subjects_who_ignore_p_count(neglecting_count, expected_slope, expected_verdict):
    trials = simulate_neglect(THREE_RATE_DESIGN, neglecting_count, seed=1)
    # A fit gives these subjects a learning rate near 0, and then reproduces their data.
    theta = [1e-4] * neglecting_count + [0.2] * (8 - neglecting_count)
    table = run_checks(replace(TWO_CHOICE_MODEL, theta=theta, start="asymptote"), trials)
    row = get_verdict_row(table, "bias_slope")
    slopes = select_rows(table, "bias_slope", label="slope", level="subject")["observed"]
    assert len(slopes) == 8
    assert (row["verdict"], row["paper_verdict"]) == ("holds", expected_verdict)
    assert row["estimate"] == pytest.approx(expected_slope, abs=0.15)
    expected_bounds = stats.t.interval(0.95, 7, slopes.mean(), stats.sem(slopes))
    assert (row["estimate_lower"], row["estimate_upper"]) == pytest.approx(expected_bounds)
    assert ("fitted model itself" in row["caveat"]) == (neglecting_count > 0)


def test_a_wrong_model_does_not_contradict_the_paper():
    trials = simulate_neglect(THREE_RATE_DESIGN, 0, seed=1)
    table = run_checks(bm.StaticChoice(bias=0, eta=0.3), trials)
    row = get_verdict_row(table, "bias_slope")
    assert (row["verdict"], row["paper_verdict"], row["p_is_bound"]) == ("fails", "agrees", True)
    assert "(p < 0.01," in row["model_sentence"]
    # The model has no bias, and the data have ln b = ±ln 3 or a slope of 1.
    assert abs(row["misfit"]) == pytest.approx(1.05, abs=0.2)
    assert f"gap is {abs(row['misfit']):.2f}," in row["model_sentence"]
    skipped = list_skipped_checks(table).set_index("check")["reason"]
    assert skipped["reversed_feedback"] == "no condition has reversed feedback"
    assert "confusions" not in skipped
    assert any("Not run: reversed_feedback" in note for note in verdicts(table).attrs["notes"])


def test_a_wide_interval_is_not_agreement():
    design = make_phased_design((0.4, 1), (0.6, 1), subject_count=2, trial_count=100)
    table = run_checks(TWO_CHOICE_MODEL, TWO_CHOICE_MODEL.simulate(design, seed=1))
    assert get_verdict_row(table, "bias_slope")["paper_verdict"] == "undecided"


@pytest.mark.parametrize("column", ["payoff", "reward"])
@pytest.mark.parametrize(("amounts", "is_confounded"), [([1, 1, 5], False), ([1, 3, 5], True)])
def test_the_slope_is_taken_at_equal_payoffs(column, amounts, is_confounded):
    trials = simulate_neglect(THREE_RATE_DESIGN, 0, seed=1)
    condition = trials.table["condition"].to_numpy()
    trials = replace_responses(trials, condition == 2, 1, 0.5)
    values = np.array(amounts)[condition]
    if column == "reward":
        values = np.where(trials.response == 1, values, 1) * (trials.response == trials.feedback)
    table = run_checks(TWO_CHOICE_MODEL, trials.assign(**{column: values}))
    row = get_verdict_row(table, "bias_slope")
    assert (row["paper_verdict"] == "confounded") == is_confounded
    # The third condition's payoffs cancel the effect of its P.
    assert (row["estimate_lower"] < 1 < row["estimate_upper"]) != is_confounded
    assert "payoffs" in row["caveat"]


def test_outcomes_and_probabilities_are_not_payoffs():
    condition = THREE_RATE_DESIGN.table["condition"]
    outcome = (np.random.default_rng(0).random(len(condition)) < 0.98) * 1
    trials = THREE_RATE_DESIGN.assign(
        points=outcome, reward_probability=condition / 4, Payoff_Left=condition
    )
    assert payoffs.find_payoff_columns(trials) == ["Payoff_Left"]


@pytest.mark.parametrize("bias", ["1", "1 + C(condition)"])
@pytest.mark.parametrize("model_class", [bm.TwoChoice, bm.StaticChoice])
def test_asymptotes_and_checks_mark_the_same_rates_as_fitted(model_class, bias):
    design = make_phased_design((0.4, 1), (0.6, 1), subject_count=2)
    fit = build_prior_fit(model_class(bias=bias), TWO_CHOICE_MODEL.simulate(design, seed=1))
    checks = pd.DataFrame(fit.check(draws=100)).query("check in ('asymptotes', 'bias_slope')")
    checks["quantity"] = checks["label"].replace({"ln b": "b"})
    matches = checks.merge(fit.asymptotes(), on=["subject", "condition", "quantity"])
    is_fitted = matches[["status_x", "status_y"]] == "fitted, not tested"
    assert len(matches) == 3 * 2 * 3
    assert is_fitted["status_x"].equals(is_fitted["status_y"])
    assert is_fitted["status_x"][matches["quantity"] == "b"].all() == (bias != "1")
