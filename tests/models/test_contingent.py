"""The response-contingent model with free φ, from simulation to its asymptotes."""

import numpy as np
import pytest
from scipy.optimize import fsolve
from scipy.special import logit

import bayes_models as bm
from bayes_models.specification.bound_model import BoundModel

# By presented stimulus and response.
THETA = np.array([[0.3, 0.15], [0.2, 0.3]])
PHI = np.array([[0.05, 0.15], [0.12, 0.04]])
FIRST_STIMULUS_PROBABILITY = 0.6


@pytest.fixture(scope="module")
def fit():
    design = bm.designs.bernoulli(2, 5000, p=FIRST_STIMULUS_PROBABILITY, seed=1)
    trials = bm.ResponseContingent(start="uniform").simulate(design, theta=THETA, phi=PHI, seed=1)
    model = bm.ResponseContingent(phi="1", start="uniform", pooling="complete")
    return model.fit(trials, seed=1, chains=2, progress=False)


def compute_expected_change(rates):
    """The mean change of the hit and false-alarm rates on one trial (BLR 18, 19)."""
    response_probabilities = np.column_stack([rates, 1 - rates])
    theta = (response_probabilities * THETA).sum(1)
    phi = (response_probabilities * PHI).sum(1)
    increase = np.array([theta[0], phi[0]]) * (1 - rates)
    decrease = np.array([phi[1], theta[1]]) * rates
    return FIRST_STIMULUS_PROBABILITY * increase - (1 - FIRST_STIMULUS_PROBABILITY) * decrease


@pytest.mark.parametrize(("name", "expected"), [("theta", THETA), ("phi", PHI)])
def test_the_summary_recovers_each_rate(fit, name, expected):
    summary = fit.summary().query("level == 'group'")
    assert "eta" not in set(summary["parameter"])
    rows = summary[summary["parameter"] == name]
    assert rows["label"].tolist() == ["1, 1", "1, 2", "2, 1", "2, 2"]
    np.testing.assert_array_less(abs(rows["mean"] - expected.ravel()), 3 * rows["sd"])
    np.testing.assert_array_less(rows["sd"], 0.08)


def test_the_asymptotes_are_the_root_of_the_expected_operator(fit):
    table = fit.asymptotes().query("level == 'group'").set_index("quantity")
    rates = table.loc[["hit_rate", "false_alarm_rate"]]
    expected = fsolve(compute_expected_change, [0.8, 0.2])
    np.testing.assert_allclose(rates["predicted"], expected, atol=0.03)
    np.testing.assert_allclose(rates["simulated"], rates["observed"], atol=0.02)


def test_the_sampled_bias_is_the_log_ratio_of_the_mean_rates():
    design = bm.designs.bernoulli(1, 20, seed=1)
    bound_model = BoundModel(bm.ResponseContingent(start="uniform", similarity="free"), design)
    bias = 0.6
    eta = np.array([0.2, 0.5])
    values = bound_model.compute_values(np.array([[-2, bias, 1.5, -2, *logit(eta)]]), 0)
    variables = bound_model.compute_reported_variables(values, np)
    theta = variables["theta"].value[0]
    # BLR 6 and 7.
    hit_rate = 1 / (1 + np.exp(bias) * eta[1])
    false_alarm_rate = eta[0] / (np.exp(bias) + eta[0])
    first_mean = theta[0] @ [hit_rate, 1 - hit_rate]
    second_mean = theta[1] @ [false_alarm_rate, 1 - false_alarm_rate]
    assert np.log(second_mean / first_mean) == pytest.approx(bias)
    assert variables["bias"].value.item() == pytest.approx(np.log(theta[1, 1] / theta[0, 0]))
    np.testing.assert_allclose(np.log(theta[[0, 1], [1, 0]] / theta.diagonal()), [1.5, -2])
