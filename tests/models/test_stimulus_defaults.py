"""Models default to the trials' coordinates, and see one stimulus in a task that has none."""

import numpy as np
import pytest
from scipy.special import expit

import bayes_models as bm
from bayes_models.trials import from_codes

RIVALS = [
    bm.StaticChoice,
    bm.CriterionLearning,
    bm.LearnedPrior,
    bm.HistoryRegression,
    bm.Drift,
    bm.Hybrid,
]
LINEAR_MODELS = [bm.Recognition, bm.Discrimination, bm.PartialReinforcement]


@pytest.fixture(scope="module")
def discrete_trials():
    design = bm.designs.bernoulli(2, 40, p=[0.25] * 4, correct=[1, 1, 2, 2])
    table = design.assign(length=2.0**design.stimulus).table
    return bm.Trials(table, coordinates="log(length)")


def get_parameter_names(model, trials):
    return set(model.priors_for(trials)["parameter"])


def make_trials_without_stimulus(**roles):
    return from_codes(
        subject=[0, 0, 0],
        stimulus=-1,
        stimuli=[],
        responses=["a", "b"],
        response=[0, 0, 1],
        **roles,
    )


@pytest.mark.parametrize("model_class", [*RIVALS, *LINEAR_MODELS, bm.KernelLearner])
def test_models_default_to_the_coordinates_of_the_trials(model_class, discrete_trials):
    assert model_class().resolve_defaults(discrete_trials).coordinates == ("log(length)",)
    assert get_parameter_names(model_class(), discrete_trials) & {"width", "weights"}


@pytest.mark.parametrize(
    "model",
    [
        *(model_class(coordinates=()) for model_class in [*RIVALS, *LINEAR_MODELS]),
        bm.Recognition(eta=0.3),
        bm.Recognition(similarity="free"),
        bm.StaticChoice(means=[-1, 0, 0, 1]),
        bm.Hybrid(eta=0.3),
    ],
    ids=repr,
)
def test_options_that_request_labels_exclude_the_coordinates(model, discrete_trials):
    assert not get_parameter_names(model, discrete_trials) & {"width", "weights"}


def test_a_rival_uses_continuous_coordinates_and_not_the_category():
    design = bm.designs.concepts(bm.Concepts(1, -1, 1), 1, 20)
    trials = design.with_responses(np.ones(20, int))
    x = trials.table["x"].to_numpy()
    actual = bm.StaticChoice().log_likelihood(trials, weights=2.0, bias=0.0)
    np.testing.assert_allclose(np.exp(actual), expit(2 * (x - x.mean())))


@pytest.mark.parametrize("model_class", [bm.TwoChoice, *LINEAR_MODELS])
def test_a_learner_without_a_stimulus_has_one_state(model_class):
    trials = make_trials_without_stimulus(feedback=[0, 0, 1])
    actual = model_class(start="uniform").log_likelihood(trials, theta=0.2)
    np.testing.assert_allclose(np.exp(actual), [0.5, 0.6, 0.32])


@pytest.mark.parametrize("roles", [{"feedback": [0, 0, 1]}, {"reward": [1, 0, 2]}])
def test_a_static_observer_without_a_stimulus_has_only_a_bias(roles):
    actual = bm.StaticChoice().log_likelihood(make_trials_without_stimulus(**roles), bias=1.0)
    np.testing.assert_allclose(np.exp(actual), expit([-1, -1, 1]))


@pytest.mark.parametrize("model_class", RIVALS)
def test_rivals_without_a_stimulus_estimate_no_similarity(model_class):
    names = get_parameter_names(model_class(), make_trials_without_stimulus(feedback=[0, 0, 1]))
    assert "bias" in names
    assert not names & {"eta", "percept_eta", "means"}
