"""A study's true starts and correlations come from the prior, and are aligned with the fit's."""

import numpy as np
import pytest

import bayes_models as bm
from bayes_models.inference.fitting import SamplerConfig
from bayes_models.studies.scenario import Scenario

DESIGN = bm.designs.bernoulli(12, 40, seed=1)


def get_truth(scenario, seed):
    simulation = scenario.simulate_responses(np.random.default_rng(seed))
    index = scenario.build_parameter_index()
    truth = index.keys.assign(value=index.flatten_truth(simulation.compute_truth()))
    return simulation, truth


def test_the_true_start_is_the_one_that_made_the_responses():
    values = {"theta": 1e-9, "eta": 0.0, "bias": 0}
    simulation, truth = get_truth(Scenario(bm.TwoChoice(), DESIGN, SamplerConfig(), values), 1)
    trials = simulation.trials
    makes_errors = np.bincount(trials.subject, trials.response != trials.stimulus) > 0
    assert 0 < makes_errors.sum() < 12
    is_novice = truth.query("parameter == 'novice' and level == 'subject'")["value"]
    np.testing.assert_array_equal(is_novice, makes_errors)


def test_true_correlations_are_those_of_the_parameters_left_to_the_prior():
    scenario = Scenario(bm.TwoChoice(correlated=True), DESIGN, SamplerConfig(), {"bias": 0})
    simulation, truth = get_truth(scenario, 1)
    correlations = truth[truth["parameter"].str.startswith("correlation")].dropna(subset="value")
    assert correlations["parameter"].tolist() == ["correlation[theta with eta]"]
    expected = np.tanh(simulation.draws["correlation_logit"].item() / 2)
    assert correlations["value"].item() == pytest.approx(expected)
