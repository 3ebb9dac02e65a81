"""The sinh link of the sensitivities, and a sensitivity that drifts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import build_fit_at_effects
from scipy.special import expit, log_softmax

import bayes_models as bm
from bayes_models.specification.bound_model import BoundModel

TRIAL_COUNT = 40
WAVE_WEIGHTS = np.array([-0.8, 0.5])
TIME = (np.arange(TRIAL_COUNT) + 0.5) / TRIAL_COUNT
CURVE = WAVE_WEIGHTS[0] * np.cos(np.pi * TIME) + WAVE_WEIGHTS[1] * np.cos(2 * np.pi * TIME) / 2


def build_trials(stimulus_count=2, **options):
    probabilities = np.full(stimulus_count, 1 / stimulus_count)
    design = bm.designs.bernoulli(1, TRIAL_COUNT, p=probabilities, seed=1, **options)
    rng = np.random.default_rng(1)
    trials = design.with_responses(rng.integers(len(design.responses), size=TRIAL_COUNT))
    return trials.assign(length=rng.normal(50, 10, TRIAL_COUNT))


def compute_values(model, trials, effects):
    return BoundModel(model, trials).compute_values(np.array([effects]), 0)


def test_steep_slopes_are_recovered():
    design = bm.designs.bernoulli(6, 1000, seed=1)
    length = np.random.default_rng(1).normal(50, 10, len(design))
    model = bm.StaticChoice(coordinates="length")
    weights = np.geomspace(1.5, 3.0, 6)
    trials = model.simulate(design.assign(length=length), weights=weights, bias=2.0, seed=1)
    fit = model.fit(trials, seed=1, chains=2, cores=1, progress=False)
    estimates = fit.idata["posterior"]["weights"].median(("chain", "draw"))
    assert np.log(estimates / weights).mean() == pytest.approx(0, abs=0.15)


@given(unit=st.floats(1e-3, 1e3), effect=st.floats(-5, 5))
def test_an_effect_gives_the_same_slope_in_any_unit(unit, effect):
    trials = build_trials()
    length = unit * trials.table["length"].to_numpy()
    values = compute_values(
        bm.StaticChoice(coordinates="length"), trials.assign(length=length), [effect, 0]
    )
    assert values["weights"].item() * length.std() == pytest.approx(np.sinh(effect))


def test_estimated_means_sum_to_zero():
    trials = build_trials(4, correct=[1, 1, 2, 2])
    means = compute_values(bm.StaticChoice(form="detection"), trials, [2, -1, 0.5, 0])["means"]
    assert np.ptp(means) > 1
    assert means.sum() == pytest.approx(0, abs=1e-12)


def test_a_fit_predicts_a_new_design_on_the_scale_of_its_own_stimuli():
    trials = build_trials()
    length = trials.table["length"].to_numpy()
    fit = build_fit_at_effects(bm.StaticChoice(coordinates="length"), trials, np.array([1.5, 0.3]))
    new_length = np.linspace(55, 60, TRIAL_COUNT)
    bound_model = BoundModel(fit.model, trials.assign(length=new_length), reference=trials)
    actual = bound_model.compute_probabilities(np.array([[1.5, 0.3]]), 0)[0, :, 1]
    expected = expit(0.3 + np.sinh(1.5) * (new_length - length.mean()) / length.std())
    np.testing.assert_allclose(actual, expected)


def test_the_prior_can_select_the_identity_link():
    model = bm.StaticChoice(coordinates="length", priors={"weights": {"link": "identity"}})
    assert compute_values(model, build_trials(), [3.0, 0])["weights"].item() == 3.0


@pytest.mark.parametrize(
    ("priors", "message"),
    [({"eta": {"link": "sinh"}}, "link of eta is 'logit'"), ({"bias": {"link": "log"}}, "'sinh'")],
)
def test_an_invalid_link_is_rejected(priors, message):
    with pytest.raises(bm.InputError, match=message):
        bm.StaticChoice(priors=priors).priors_for(build_trials())


@pytest.mark.parametrize("form", ["luce", "means", "weights"])
def test_the_drifting_sensitivity_multiplies_the_perceptual_term(form):
    trials = build_trials(3 if form == "luce" else 2)
    length = trials.table["length"].to_numpy()
    values, logits = {
        "luce": ({"eta": 0.3}, np.log(np.where(np.eye(3), 1, 0.3))[trials.stimulus]),
        "means": ({"means": [-1, 2]}, np.array([[0, -1], [0, 2], [0, 0]])[trials.stimulus]),
        "weights": (
            {"weights": 0.2, "coordinates": "length"},
            np.outer(0.2 * (length - length.mean()), [0, 1]),
        ),
    }[form]
    actual = bm.Drift(drifting="sensitivity", waves=2).log_likelihood(
        trials, sensitivity_drift=WAVE_WEIGHTS, **values
    )
    expected = log_softmax(np.exp(CURVE)[:, None] * logits, axis=1)
    np.testing.assert_allclose(actual, expected[np.arange(TRIAL_COUNT), trials.response])


def test_both_curves_enter_the_prediction():
    trials = build_trials()
    states = bm.Drift(drifting="both", waves=2).states(
        trials, means=[-1, 1], bias=0.3, sensitivity_drift=WAVE_WEIGHTS, drift=-WAVE_WEIGHTS
    )
    expected = expit(np.exp(CURVE) * (2 * trials.stimulus - 1) + 0.3 - CURVE)
    np.testing.assert_allclose(states.query("response == 2")["mean"], expected)


def test_the_hybrid_has_the_drift_of_drift():
    trials = build_trials()
    actual = bm.Hybrid(start="uniform", waves=2, choice_trace=False).states(
        trials, percept_eta=1.0, theta=0.2, eta=0.3, gain=0, drift=WAVE_WEIGHTS
    )
    np.testing.assert_allclose(actual.query("response == 2")["mean"], expit(CURVE))
    assert "drift" in set(bm.Hybrid().priors_for(trials)["parameter"])
    assert "drift" not in set(bm.Hybrid(waves=0).priors_for(trials)["parameter"])


def test_sensitivity_cannot_drift_without_stimuli():
    trials = bm.read_trials(build_trials().table[["response", "feedback"]], stimulus=None)
    with pytest.raises(bm.InputError, match="two or more stimuli"):
        bm.Drift(drifting="both").priors_for(trials)
