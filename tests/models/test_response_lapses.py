"""With `lapses="by_response"`, P(j) = lapse[j] + (1 - sum of lapse) p(j) in every kernel."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interpreted_graphs import interpreted
from model_cases import MODEL_CASES, build_fit_at_effects
from pytensor.graph import rewrite_graph

import bayes_models as bm
from bayes_models.evaluation.long_run import compute_long_run_rates
from bayes_models.specification.bound_model import BoundModel

# Generated kernels, the kernel for large tables, and the one for continuous stimuli.
NAMES = ["LearnedPrior", "QLearning", "Recognition", "KernelLearner"]


@pytest.mark.parametrize("name", NAMES)
def test_value_and_gradient_follow_from_the_probabilities_without_lapses(name):
    case = MODEL_CASES[name]
    trials = case.simulate_trials(subjects=1)
    probability = np.exp(case.model.log_likelihood(trials, **case.values))
    rates = np.array([0.02, 0.15, 0.07])[: len(trials.responses)]
    expected = rates[trials.response] + (1 - rates.sum()) * probability
    is_chosen = trials.response[:, None] == np.arange(len(rates))
    expected_gradient = ((is_chosen - probability[:, None]) / expected[:, None]).sum(0)

    model = replace(case.model, lapses="by_response")
    actual = model.log_likelihood(trials, lapse=rates, **case.values)
    np.testing.assert_allclose(np.exp(actual), expected, rtol=1e-12)
    variable = pt.tensor(dtype="float64", shape=rates.shape)
    pointwise = model.build_log_likelihood(trials, lapse=variable, **case.values)
    total = rewrite_graph(pointwise.sum(), include=["canonicalize"])
    from_scan, gradient = interpreted([variable], [pointwise, pt.grad(total, variable)])(rates)
    np.testing.assert_allclose(np.exp(from_scan), expected, rtol=1e-10)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-10)


@pytest.mark.parametrize("name", ["Recognition", "KernelLearner"])
def test_formula_acts_on_the_log_odds_against_no_lapse(name):
    case = MODEL_CASES[name]
    trials = case.simulate_trials(subjects=1)
    trials = trials.assign(dose=np.arange(len(trials)) % 3)
    probability = np.exp(case.model.log_likelihood(trials, **case.values))
    slopes = np.array([1.0, -0.5, 0.2])[: len(trials.responses)]
    odds = np.exp(-2 + np.outer(trials.table["dose"], slopes))
    expected = (odds[np.arange(len(trials)), trials.response] + probability) / (1 + odds.sum(1))
    model = replace(case.model, lapse="1 + dose", lapses="by_response")
    actual = model.log_likelihood(trials, lapse={"Intercept": -2, "dose": slopes}, **case.values)
    np.testing.assert_allclose(np.exp(actual), expected, rtol=1e-12)


def test_one_fixed_number_is_the_rate_of_each_response():
    case = MODEL_CASES["Recognition"]
    trials = case.simulate_trials(subjects=1)
    np.testing.assert_allclose(
        case.model.log_likelihood(trials, lapse=0.04, lapses="by_response", **case.values),
        case.model.log_likelihood(trials, lapse=0.12, **case.values),
    )


@pytest.fixture(scope="module")
def bound_model():
    model = bm.StaticChoice(eta=0.3, bias=0, lapse=True, lapses="by_response")
    return BoundModel(model, MODEL_CASES["Recognition"].simulate_trials())


@given(effects=st.lists(st.floats(-800, 800), min_size=3, max_size=3))
def test_estimated_rates_sum_to_at_most_one(bound_model, effects):
    rates = bound_model.compute_values(np.array([effects]), 0)["lapse"]
    assert (rates >= 0).all()
    assert rates.sum() <= 1 + 1e-15


def test_asymptote_includes_each_rate():
    trials = bm.designs.sequence([1, 2] * 5, labels=[1, 2]).with_responses([0, 1] * 5)
    model = bm.TwoChoice(
        start="uniform", theta=0.2, bias=0, eta=0.25, lapse=[0.02, 0.18], lapses="by_response"
    )
    rates = compute_long_run_rates(BoundModel(model, trials), np.empty((1, 0)), 0, np.arange(10))
    # BLR 6 and 7 give 0.8 and 0.2 without lapses.
    np.testing.assert_allclose(rates[0, :, 0], [0.02 + 0.8 * 0.8, 0.02 + 0.8 * 0.2])


def test_summary_has_a_row_for_each_response():
    model = bm.StaticChoice(eta=0.3, bias=0, lapse=True, lapses="by_response")
    trials = MODEL_CASES["StaticChoice"].simulate_trials()
    posterior = build_fit_at_effects(model, trials, np.log([0.1 / 0.7, 0.2 / 0.7])).summary()
    rows = posterior.query("parameter == 'lapse' and level == 'group'")
    np.testing.assert_allclose(rows["mean"], [0.1, 0.2])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("StaticChoice", {"lapse": [0.6, 0.5], "lapses": "by_response"}, "at most 1; got 1.1"),
        ("StaticChoice", {"lapses": "by_response"}, "Pass lapse=True"),
        ("StaticChoice", {"lapse": {1: 0.1, 2: 0.2}}, "also pass lapses='by_response'"),
        ("ProbabilityJudgement", {"lapse": 0.1, "lapses": "by_response"}, "is for choices"),
        (
            "StaticChoice",
            {"lapse": True, "lapses": "by_response", "priors": {"lapse": {"lower": 0.1}}},
            "lower bound",
        ),
    ],
)
def test_invalid_options_are_refused(name, options, message):
    case = MODEL_CASES[name]
    with pytest.raises(bm.InputError, match=message):
        replace(case.model, **options).priors_for(case.simulate_trials())
