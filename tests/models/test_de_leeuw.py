"""The cut-off observer, stated probabilities and the kernel learner."""

import numpy as np
import pandas as pd
import pytest
from model_cases import CONCEPTS, build_fit_at_effects
from scipy import optimize, stats
from scipy.special import expit, log_expit, logit

import bayes_models as bm

UNIT_CONCEPTS = bm.Concepts(0.5, -0.5, 1)


@pytest.mark.parametrize(("observer", "accuracy"), [("ideal", 0.691), ("matching", 0.602)])
def test_the_ideal_and_matching_observers_have_the_theoretical_accuracy(observer, accuracy):
    trials = bm.CutoffObserver(observer=observer, p=0.5).simulate(
        bm.designs.concepts(UNIT_CONCEPTS, 8, 10_000), lapse=1e-9, seed=1
    )
    assert (trials.response == trials.stimulus).mean() == pytest.approx(accuracy, abs=0.006)


def test_a_cutoff_at_an_angle_has_the_efficiency_of_that_direction():
    model = bm.CutoffObserver(concepts=bm.Concepts([1, 0], [-1, 0], np.diag([1, 4])), axis="free")
    trials = bm.read_trials(
        pd.DataFrame({"x": [0.3, -1], "y": [2, 0.5], "response": [1, 2]}), feedback=None
    )
    along = 2 * (np.cos(0.5) * trials.table["x"] + np.sin(0.5) * trials.table["y"] / 2)
    expected = stats.norm.logcdf(np.array([1, -1]) * (along - 0.2) / 1.5)
    np.testing.assert_allclose(
        model.log_likelihood(trials, cutoff=0.2, noise=1.5, angle=0.5), expected
    )
    posterior = build_fit_at_effects(model, trials, [0.2, 0.4, 0.5]).idata["posterior"]
    assert float(posterior["efficiency"].mean()) == pytest.approx(np.cos(0.5))


def test_a_probability_matcher_has_alpha_prime_equal_to_d_prime():
    model = bm.CutoffObserver(rule="logistic")
    trials = model.simulate(bm.designs.concepts(bm.Concepts(1, -1, 1), 1, 20_000), noise=1, seed=1)
    table = build_fit_at_effects(model, trials, [0.0, 0.0]).alpha_prime()
    np.testing.assert_allclose(table[["d_prime", "observed", "predicted"]], 2, atol=0.05)
    assert table.plot().get_xlabel() == "posterior α′"


def test_an_llr_column_may_point_either_way():
    trials = bm.CutoffObserver().simulate(bm.designs.concepts(CONCEPTS, 2, 50), noise=1, seed=1)
    log_likelihoods = [
        bm.CutoffObserver().log_likelihood(t, cutoff=0.3, noise=1)
        for t in (trials, trials.assign(llr=-trials.table["llr"]))
    ]
    np.testing.assert_allclose(*log_likelihoods)


@pytest.mark.parametrize(
    "answers", [[0, 0.35, 1, None], [0, 35, 100, None], ["0%", "35 %", "100%", None]]
)
def test_rounded_answers_count_as_their_intervals(answers):
    frame = pd.DataFrame(
        {"stimulus": 1, "llr": 1.0, "prior_log_odds": -0.5, "probability": answers}
    )
    distribution = stats.norm(0.6 * 1.0 + 0.2 * -0.5 + 0.1, 0.9)
    expected = [
        distribution.cdf(logit(0.025)),
        distribution.cdf(logit(0.375)) - distribution.cdf(logit(0.325)),
        distribution.sf(logit(0.975)),
        1,
    ]
    actual = bm.ProbabilityJudgement().log_likelihood(
        frame, lambda_=0.6, prior_weight=0.2, mu=0.1, sigma=0.9
    )
    np.testing.assert_allclose(actual, np.log(expected))


def test_an_extreme_answer_has_a_finite_log_likelihood():
    frame = pd.DataFrame({"stimulus": 1, "llr": [0.0], "probability": [1.0]})
    actual = bm.ProbabilityJudgement(resolution=0.01).log_likelihood(frame, lambda_=1, sigma=0.05)
    assert actual[0] == pytest.approx(stats.norm.logsf(logit(0.995) / 0.05))


def test_conservatism_is_recovered():
    group = (
        bm.ProbabilityJudgement()
        .fit(bm.datasets.load("judgements"), seed=1, progress=False)
        .idata["posterior"]
    )
    assert float(group["lambda__group"].mean()) == pytest.approx(0.6, abs=0.12)
    assert float(group["sigma_group"].mean()) == pytest.approx(0.4, abs=0.05)


def test_a_gaussian_kernel_learner_converges_to_de_leeuws_law():
    variance = 1.0
    width = 1.5
    theta = [0.1, 0.05]
    model = bm.KernelLearner(similarity="gaussian", start="uniform")
    concepts = bm.Concepts([0.7, 0.4], [-0.7, -0.4], variance)
    trials = model.simulate(
        bm.designs.concepts(concepts, 24, 3000), theta=theta, width=width, seed=1
    )
    late_trials = trials.table.query("trial > 1000")
    response_sign = np.where(late_trials["response"] == 1, 1, -1)
    along = late_trials["llr"].to_numpy()
    coefficients = optimize.minimize(
        lambda x: -log_expit(response_sign * (x[0] * along + x[1])).sum(), [0, 0]
    ).x
    expected = [variance / (variance + width**2), np.log(2)]
    np.testing.assert_allclose(coefficients, expected, atol=0.03)

    fit = build_fit_at_effects(
        model, trials.select(trials.subject == 0), [-2.5, -np.log(2), np.log(width)]
    )
    implied = fit.implied_law(concepts, p=0.5).set_index("parameter")["mean"]
    np.testing.assert_allclose(implied[["lambda_", "mu"]], expected, atol=1e-6)
    surface = fit.surface(after=[0, 3000], size=9)
    assert (surface.query("after == 0")["mean"] == 0.5).all()
    central_points = surface.query("after == 3000 and response == 1 and abs(x) < 2 and abs(y) < 2")
    expected_probability = expit(
        expected[0] * concepts.log_likelihood_ratio(central_points[["x", "y"]].to_numpy())
        + expected[1]
    )
    np.testing.assert_allclose(central_points["mean"], expected_probability, atol=0.25)
    assert len(surface.plot()) == 2


def test_a_kernel_that_rotates_the_axis_implies_no_lambda():
    model = bm.KernelLearner(similarity="gaussian", start="uniform", widths="by_dimension")
    concepts = bm.Concepts([1, 1], [-1, -1], 1)
    trials = model.simulate(bm.designs.concepts(concepts, 1, 30), theta=0.2, width=[0.2, 5], seed=1)
    table = build_fit_at_effects(model, trials, [-1.4, 0, np.log(0.2), np.log(5)]).implied_law(
        concepts
    )
    assert table.set_index("parameter")["mean"].isna().to_dict() == {
        "lambda_": True,
        "mu": False,
        "alignment": False,
    }


def test_one_percentage_among_fractions_is_rejected():
    frame = pd.DataFrame({"stimulus": 1, "llr": 1.0, "probability": [0.2, 0.7, 55, 0.9]})
    with pytest.raises(bm.InputError, match="such as 55"):
        bm.ProbabilityJudgement().priors_for(frame)
