"""Formulas with a covariate that has a value for each trial, through the public API."""

import tracemalloc
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from interpreted_graphs import interpreted
from pymc.pytensorf import rewrite_pregrad
from scipy import special

import bayes_models as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning")
SAMPLER = {
    "seed": 0,
    "draws": 60,
    "tune": 100,
    "chains": 2,
    "target_accept": 0.8,
    "progress": False,
}
ETA = 0.3
PERCEPT_ETA = 0.5


class DeltaRule(bm.CustomModel):
    theta: Any = bm.free("logit")

    def initial(self, stimuli, responses):
        return [1 / responses] * responses

    def logits(self, state, trial, p, xp):
        return 3 * state

    def step(self, state, trial, p, xp):
        return state + p.theta * (trial.feedback - state)


def make_trials(label_count, lengths=(620, 430), **options):
    rng = np.random.default_rng(0)
    count = sum(lengths)
    stimulus = rng.integers(label_count, size=count)
    response = np.where(rng.random(count) < 0.5, stimulus, rng.integers(label_count, size=count))
    table = {
        "subject": np.repeat(np.arange(len(lengths)), lengths),
        "stimulus": stimulus,
        "feedback": stimulus,
        "response": np.where(rng.random(count) < 0.05, np.nan, response),
        "previous_rt": rng.gamma(4, 0.2, size=count),
        "x": stimulus + rng.normal(size=count),
    }
    return bm.read_trials(pd.DataFrame(table), **({"coordinates": ()} | options))


def run_operator(trials, rate, similarity, row, start="uniform"):
    """Return (trial, response). `similarity` is (trial, row), and `row` each trial's own."""
    targets = np.eye(len(trials.responses))[trials.feedback]
    weights = rate[:, None] * similarity
    result = np.empty_like(targets)
    for index, subject in enumerate(trials.subject):
        if not index or subject != trials.subject[index - 1]:
            is_own = trials.subject == subject
            state = weights[is_own].T @ targets[is_own]
            state = state if start == "asymptote" else np.ones_like(state)
            state = state / state.sum(1, keepdims=True)
        result[index] = state[row[index]]
        state = state + weights[index, :, None] * (targets[index] - state)
    return result


def get_similarity(trials, eta):
    return np.where(trials.stimulus[:, None] == np.arange(len(trials.stimuli)), 1, eta)


def predict_table(trials, rate, start="uniform"):
    return run_operator(trials, rate, get_similarity(trials, ETA), trials.stimulus, start)


def predict_kernel(trials, rate):
    x = trials.table["x"].to_numpy()
    return run_operator(trials, rate, np.exp(-abs(x - x[:, None])), np.arange(len(x)))


def predict_hybrid(trials, rate):
    percept = np.log(get_similarity(trials, PERCEPT_ETA))
    return special.softmax(percept + 1.5 * predict_table(trials, rate), 1)


def track_feedback(trials, rate):
    return run_operator(trials, rate, np.ones((len(trials), 1)), np.zeros(len(trials), int))


def predict_prior(trials, rate):
    weights = get_similarity(trials, PERCEPT_ETA) * track_feedback(trials, rate) ** 0.7
    return weights / weights.sum(1, keepdims=True)


class Case(NamedTuple):
    model: Any
    predict: Any  # from the trials and each trial's rate
    label_count: int = 2
    rate_name: str = "theta"


TWO_CHOICE = bm.TwoChoice(start="uniform", eta=ETA, bias=0)
HYBRID = bm.Hybrid(
    start="uniform", eta=ETA, percept_eta=PERCEPT_ETA, gain=1.5, bias=0, choice_trace=False
)
CASES = {
    "TwoChoice": Case(TWO_CHOICE, predict_table),
    "asymptote": Case(
        replace(TWO_CHOICE, start="asymptote"), partial(predict_table, start="asymptote")
    ),
    "Recognition": Case(
        bm.Recognition(start="asymptote", eta=ETA, bias=0),
        partial(predict_table, start="asymptote"),
        6,
    ),
    "KernelLearner": Case(
        bm.KernelLearner(start="uniform", coordinates="x", width=1.0, bias=0), predict_kernel
    ),
    "Hybrid": Case(HYBRID, predict_hybrid),
    "large Hybrid": Case(HYBRID, predict_hybrid, 6),
    "LearnedPrior": Case(
        bm.LearnedPrior(eta=PERCEPT_ETA, prior_weight=0.7, bias=0), predict_prior, 2, "rate"
    ),
    "CustomModel": Case(
        DeltaRule(), lambda trials, rate: special.softmax(3 * track_feedback(trials, rate), 1)
    ),
}


def list_cases(*quick_names):
    return [
        pytest.param(case, id=name, marks=() if name in quick_names else pytest.mark.validate)
        for name, case in CASES.items()
    ]


def compute_expected(case, trials, logit_rate):
    probabilities = case.predict(trials, special.expit(logit_rate))
    return np.log(probabilities[np.arange(len(trials)), trials.response]) * (trials.response >= 0)


@pytest.mark.parametrize("case", list_cases(*CASES))
def test_log_likelihood_equals_the_loop(case):
    trials = make_trials(case.label_count)
    model = replace(case.model, **{case.rate_name: "previous_rt"})
    actual = model.log_likelihood(trials, **{case.rate_name: {"Intercept": -2, "previous_rt": 0.8}})
    expected = compute_expected(case, trials, -2 + 0.8 * trials.table["previous_rt"].to_numpy())
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


@pytest.mark.parametrize("case", list_cases("asymptote"))
def test_gradient_equals_finite_differences_of_the_loop(case):
    trials = make_trials(case.label_count)
    model = replace(case.model, pooling="complete", **{case.rate_name: "previous_rt"}).build(trials)
    total = rewrite_pregrad(model.logp(model.observed_RVs))
    (coefficients,) = model.value_vars
    point = np.array([-1.5, 0.4])
    actual, gradient = interpreted([coefficients], [total, pt.grad(total, coefficients)])(point)
    covariate = trials.table["previous_rt"].to_numpy()
    design = np.stack([np.ones(len(trials)), (covariate - covariate.mean()) / covariate.std()], 1)

    def compute_total(values):
        return compute_expected(case, trials, design @ values).sum()

    assert actual == pytest.approx(compute_total(point), rel=1e-9)
    differences = [compute_total(point + x) - compute_total(point - x) for x in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(gradient, np.array(differences) / 2e-5, rtol=1e-6)


def analyze_spline(case, trials):
    model = replace(case.model, pooling="complete", **{case.rate_name: "bs(trial, df=5)"})
    fit = model.fit(trials, **SAMPLER)
    return fit, fit.summary(), fit.asymptotes(), fit.check(draws=100)


@pytest.mark.parametrize("case", list_cases("TwoChoice"))
def test_fit_of_a_spline_is_reported_and_saved(case, tmp_path):
    trials = make_trials(case.label_count, (1050, 200))
    fit, summary, asymptotes, check = analyze_spline(case, trials)
    terms = summary["parameter"] + summary["label"]
    assert all(terms.str.contains(f"bs(trial, df=5)[{k}]", regex=False).any() for k in range(1, 6))
    assert len(summary) < 100
    assert np.isfinite(asymptotes["predicted"]).all()
    assert np.isfinite(check["predicted"]).any()
    fit.save(tmp_path / "fit.nc")
    restored = bm.load(tmp_path / "fit.nc", model=type(case.model))
    pd.testing.assert_frame_equal(restored.states(draws=8), fit.states(draws=8))


@pytest.mark.validate
@pytest.mark.parametrize("case", list_cases())
def test_memory_is_at_most_linear_in_trials(case):
    peaks = []
    for length in (300, 300, 1200):
        trials = make_trials(case.label_count, (length, length))
        tracemalloc.start()
        analyze_spline(case, trials)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The first run also compiles.
    assert peaks[2] < 5 * peaks[1]
