"""Values, formulas and starts, and the messages for mistakes in them."""

import numpy as np
import pandas as pd
import pytest
from model_cases import MODEL_CASES, build_fit_at_effects
from scipy.special import expit, logit

import bayes_models as bm

MODEL = bm.TwoChoice(start="uniform")


@pytest.fixture(scope="module")
def trials():
    simulated = MODEL_CASES["TwoChoice"].simulate_trials(sessions=2)
    return simulated.assign(
        payoff=1.0 + simulated.session, group=simulated.subject % 2, level=0.0 + simulated.stimulus
    )


@pytest.mark.parametrize(
    "theta",
    [
        {1: 0.2, 2: 0.1},
        {"2": 0.1, "1.0": 0.2},
        np.array([[0.2, 0.1]] * 3),
        dict.fromkeys(["s03", "s01", "s02"], (0.2, 0.1)),
        pd.DataFrame({2: 0.1, 1: 0.2}, index=["s01", "s02", "s03"]),
    ],
)
def test_values_may_be_written_in_many_ways(trials, theta):
    expected = MODEL.log_likelihood(trials, theta=[0.2, 0.1], eta=0.3)
    np.testing.assert_array_equal(MODEL.log_likelihood(trials, theta=theta, eta=0.3), expected)


def test_values_by_subject_go_to_their_subjects(trials):
    actual = MODEL.log_likelihood(trials, theta=0.2, eta={"s03": 0.5, "s01": 0.3, "s02": 0.3})
    for code, eta in [(0, 0.3), (2, 0.5)]:
        is_subject = trials.subject == code
        np.testing.assert_allclose(
            actual[is_subject], MODEL.log_likelihood(trials, theta=0.2, eta=eta)[is_subject]
        )


def test_a_missed_trial_updates_the_state_and_one_without_feedback_is_scored():
    frame = pd.DataFrame(
        {"stimulus": [1, 1, 1], "response": [None, 1, 2], "feedback": [1, None, 1]}
    )
    trials = bm.read_trials(frame, responses=[1, 2], stimuli=[1, 2])
    np.testing.assert_allclose(
        MODEL.log_likelihood(trials, theta=0.2, eta=0.3), np.log([1, 0.6, 0.4])
    )


def test_each_response_can_have_a_separate_formula(trials):
    model = bm.TwoChoice(start="uniform", theta={1: "1 + payoff", 2: "1"})
    fit = build_fit_at_effects(model, trials, [logit(0.1), 0.0, 0.5, -1.0])
    theta = fit.idata["posterior"]["theta_group"].mean(("chain", "draw"))
    # The payoffs are one standard deviation either side of their mean.
    np.testing.assert_allclose(
        theta, [[expit(logit(0.1) - 0.5), 0.1], [expit(logit(0.1) + 0.5), 0.1]]
    )
    assert float(fit.idata["posterior"]["theta_1_slope_group"].mean()) == pytest.approx(1.0)


def test_a_free_start_is_a_table_of_probabilities(trials):
    fit = build_fit_at_effects(bm.TwoChoice(start="free"), trials, [-1, 0, -1, 0.5, -1.0])
    first = fit.states("s01").query("n == 1")["mean"]
    np.testing.assert_allclose(first, [expit(1), expit(-1), expit(-2), expit(2)])
    np.testing.assert_allclose(fit.idata["posterior"]["start"][0, 0, 0].values.ravel(), first)


def test_orderings_take_their_similarities_from_the_items():
    orderings = {"a": "xyz", "b": "yxz", "c": "zyx"}
    design = bm.designs.sequence(
        ["a", "b", "c"], responses=[1, 2, 3], correct={"a": 1, "b": 2, "c": 3}
    )
    model = bm.Discrimination(
        start="uniform", orderings={k: list(v) for k, v in orderings.items()}, target="x"
    )
    # η(s, s') is ρ of the item that s has where s' has the target.
    table = [[1, 0.5, 0.2], [0.5, 1, 0.2], [0.2, 0.5, 1]]
    actual = model.states(design, theta=0.3, rho={"y": 0.5, "z": 0.2})
    np.testing.assert_allclose(
        actual["mean"],
        bm.Discrimination(start="uniform").states(design, theta=0.3, eta=table)["mean"],
    )


def test_a_stimulus_that_is_never_presented_leaves_its_similarities_unreported():
    design = bm.designs.bernoulli(1, 300, p=[0.5, 0.5, 0])
    model = bm.Recognition(start="uniform", similarity="symmetric", bias=0)
    summary = build_fit_at_effects(
        model, model.simulate(design, theta=0.2, eta=0.3, seed=1), [-1.4, -1, -1, -1]
    ).summary()
    notes = summary.query("parameter == 'eta'").set_index("label")["note"].to_dict()
    assert notes == {"1, 2": "", "1, 3": "no trial informs it", "2, 3": "no trial informs it"}


def test_without_learning_bias_and_asymmetry_are_not_identified():
    model = bm.TwoChoice(start="asymptote", similarity="free", theta=1e-12)
    trials = model.simulate(bm.designs.bernoulli(1, 2000, p=0.7), eta=0.3, seed=1)
    summary = build_fit_at_effects(model, trials, [0, -1, -1]).summary()
    assert set(summary.query("parameter in ['bias', 'eta']")["note"]) == {"not identified"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": "full"}, "'partial', 'none', 'complete'"),
        ({"start": "flat"}, "start= must be"),
        ({"start": [[0.5, 0.6], [0.5, 0.5]]}, "sum to 1"),
        ({"theta": 1.5}, "from 0 to 1"),
        ({"theta": [0.1] * 4}, "one entry for each of the 3 subjects"),
        ({"theta": [0.2, 0.1], "bias": 0.5}, "only one of them"),
        ({"bias": "1 + pay"}, "uses 'pay'"),
        ({"bias": "y ~ payoff"}, "terms only"),
        ({"bias": "1 + (1 | subject)"}, "formula|terms only"),
        ({"bias": "1 + log(level)"}, "logarithm of 0"),
        ({"bias": "1 + payoff + I(2 * payoff)"}, "cannot be told apart"),
        ({"bias": "1 + open('notes.txt')"}, "may use arithmetic"),
        ({"bias": "1 + group", "pooling": "none"}, "between-subject"),
        ({"priors": "flat"}, "no prior set"),
        ({"priors": {"theta": {"sigma": 1}}}, "any of"),
        ({"priors": {"theta": {"sd": -1}}}, "positive"),
    ],
)
def test_an_invalid_option_raises_an_error_that_names_it(trials, options, message):
    with pytest.raises(bm.InputError, match=message):
        bm.TwoChoice(**options).priors_for(trials)


def test_models_reject_unsupported_trials_and_values(trials):
    with pytest.raises(bm.InputError, match="Give a value for 'eta'"):
        MODEL.log_likelihood(trials, theta=0.1)
    with pytest.raises(bm.InputError, match="learns from feedback"):
        MODEL.priors_for(bm.read_trials(trials.table.drop(columns="feedback"), feedback=None))
    with pytest.raises(bm.InputError, match="log1p"):
        bm.Discrimination(coordinates="log(level)").priors_for(trials)
    with pytest.raises(bm.InputError, match="error_step= is not used"):
        bm.CriterionLearning(error_step=0.1).priors_for(trials)
    mistyped = trials.assign(payoff=["2.O", *["1.5"] * (len(trials) - 1)])
    with pytest.raises(bm.InputError, match=r"holds numbers, but also '2\.O'"):
        bm.TwoChoice(bias="1 + payoff").priors_for(mistyped)
    continuous = pd.DataFrame(
        {
            "stimulus": np.arange(5000) / 7,
            "response": [1, 2] * 2500,
            "feedback": [1, 1, 2, 2] * 1250,
        }
    )
    with pytest.raises(bm.InputError, match="KernelLearner"):
        bm.Discrimination().priors_for(continuous)


def test_simulated_responses_receive_new_rewards(trials):
    is_reward_available = trials.table["trial"].to_numpy() % 3 > 0
    design = bm.designs.sequence(trials.table["stimulus"].tolist()).assign(
        delivered=1.0 * is_reward_available
    )
    simulated = bm.CriterionLearning(reward="delivered").simulate(
        design, eta=0.5, step=0.3, leak=0.8, seed=1
    )
    assert (
        simulated.table["delivered"]
        == (is_reward_available & (simulated.response == simulated.stimulus))
    ).all()


def test_values_in_a_call_replace_the_models_formula(trials):
    model = bm.TwoChoice(bias="1 + not_in_these_trials", start="uniform")
    actual = model.log_likelihood(trials, theta=[0.2, 0.1], eta=0.3)
    np.testing.assert_array_equal(actual, MODEL.log_likelihood(trials, theta=[0.2, 0.1], eta=0.3))
