"""The exemplar model agrees with its defining sum, in each of its three kernels."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreted_graphs import interpreted
from likelihood_problems import assert_pullback_matches, make_runs
from pytensor.graph import rewrite_graph

import bayes_models as bm
from bayes_models import Exemplar
from bayes_models.operators.continuous import ContinuousLikelihood
from bayes_models.operators.continuous_layout import ContinuousConfig

VALUES = {"decay": 0.9, "background": 0.3, "determinism": 1.7}
# The response count, the stimulus count (0 if continuous), and the model's options.
CASES = {
    "generated": (2, 2, {"coordinates": ()}),
    "large_table": (3, 5, {"coordinates": "x"}),
    "continuous": (3, 0, {"coordinates": ["x", "y"], "widths": "by_dimension"}),
}


def make_trials(response_count, stimulus_count, seed=0, trial_count=40):
    """Two subjects with two sessions each. Some trials lack feedback, and some a response."""
    rng = np.random.default_rng(seed)
    row_count = 2 * trial_count
    labels = [*range(response_count), None]
    frame = pd.DataFrame(
        {
            "subject": np.repeat(["a", "b"], trial_count),
            "session": np.arange(row_count) * 2 // trial_count % 2,
            "response": rng.choice(labels, row_count),
            "feedback": rng.choice(labels, row_count),
            "x": rng.normal(size=row_count),
            "y": rng.normal(size=row_count),
            "dose": rng.normal(size=row_count),
        }
    )
    if stimulus_count:
        frame["stimulus"] = rng.permutation(row_count) % stimulus_count
        frame["x"] = np.sqrt(frame["stimulus"])
    return bm.read_trials(frame, responses=labels[:-1], feedback="feedback")


def compute_expected(trials, similarity, decay, background, determinism, bias=0.0, reset=False):
    """The definition as a double loop. `decay` may have a value for each trial."""
    decay = np.broadcast_to(decay, len(trials))
    log_likelihood = np.zeros(len(trials), decay.dtype)
    for n in np.flatnonzero(trials.response >= 0):
        evidence = np.full(len(trials.responses), background, decay.dtype)
        for u in range(n):
            is_same_session = trials.session[u] == trials.session[n]
            is_same_run = trials.subject[u] == trials.subject[n] and (is_same_session or not reset)
            if is_same_run and trials.feedback[u] >= 0:
                evidence[trials.feedback[u]] += decay[u + 1 : n].prod() * similarity[n, u]
        weights = np.exp(bias) * evidence**determinism
        log_likelihood[n] = np.log(weights[trials.response[n]] / weights.sum())
    return log_likelihood


def compute_similarity(name, trials, scale):
    """`scale` is η or the width."""
    if name == "generated":
        return np.where(trials.stimulus[:, None] == trials.stimulus, 1, scale)
    points = trials.table[np.atleast_1d(CASES[name][2]["coordinates"])].to_numpy()
    return np.exp(-np.sqrt(((points[:, None] - points) ** 2).sum(-1)) / scale)


def get_scale_name(name):
    return "eta" if name == "generated" else "width"


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 99),
    decay=st.sampled_from([0.0, 0.02, 0.9, 1.0]),
    sessions=st.sampled_from(["carry", "reset"]),
)
def test_log_likelihood_equals_the_definition(name, seed, decay, sessions):
    response_count, stimulus_count, options = CASES[name]
    trials = make_trials(response_count, stimulus_count, seed)
    values = VALUES | {"decay": decay}
    offsets = np.array([0.0, 0.4] if response_count == 2 else [0.1, 0.4, -0.5])
    actual = Exemplar(sessions=sessions, **options).log_likelihood(
        trials,
        bias=0.4 if response_count == 2 else offsets,
        **values,
        **{get_scale_name(name): 0.6},
    )
    similarity = compute_similarity(name, trials, 0.6)
    expected = compute_expected(
        trials, similarity, **values, bias=offsets, reset=sessions == "reset"
    )
    np.testing.assert_allclose(actual, expected, atol=1e-11)


@pytest.mark.parametrize("name", CASES)
def test_gradient_equals_that_of_the_definition(name):
    response_count, stimulus_count, options = CASES[name]
    trials = make_trials(response_count, stimulus_count)
    variable = pt.tensor(dtype="float64", shape=(4,))
    names = [get_scale_name(name), *VALUES]
    tensors = {key: variable[index] for index, key in enumerate(names)}
    log_likelihood = Exemplar(**options).build_log_likelihood(trials, **tensors)
    total = rewrite_graph(log_likelihood.sum(), include=["canonicalize"])
    point = np.array([0.6, *VALUES.values()])
    (actual,) = interpreted([variable], [pt.grad(total, variable)])(point)
    for index, (scale, *values) in enumerate(point + 1e-30j * np.eye(4)):
        expected = compute_expected(trials, compute_similarity(name, trials, scale), *values)
        assert actual[index] == pytest.approx(expected.sum().imag / 1e-30, rel=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_decay_follows_a_trialwise_covariate(name):
    response_count, stimulus_count, options = CASES[name]
    trials = make_trials(response_count, stimulus_count)
    values = VALUES | {"decay": {"Intercept": 1.0, "dose": 0.8}, get_scale_name(name): 0.6}
    actual = Exemplar(decay="1 + dose", **options).log_likelihood(trials, **values)
    decay = 1 / (1 + np.exp(-1 - 0.8 * trials.table["dose"].to_numpy()))
    similarity = compute_similarity(name, trials, 0.6)
    expected = compute_expected(trials, similarity, **VALUES | {"decay": decay})
    np.testing.assert_allclose(actual, expected, atol=1e-11)


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_continuous_kernel_and_scan_equal_the_recursion_when_the_sum_stops_early(is_gaussian):
    rng = np.random.default_rng(0)
    runs = make_runs([[90, 3], [1]], 2, rng)
    cell = rng.integers(2, size=94)
    feedback = rng.integers(-1, 2, size=94)
    points = rng.normal(size=(94, 1))
    config = ContinuousConfig(
        2, 1, is_gaussian, False, 0, is_exemplar=True, tolerance=1e-15, width=4
    )
    likelihood = ContinuousLikelihood(runs, 8, config, 2, cell, feedback, points)
    parameters = np.tile([0.3, 0.3, 0.4, 0.4, 0.7, 1.2, 0.0, 0.0], (2, 1))

    def compute_sums(parameters):
        sums = np.zeros((94, 2), parameters.dtype)
        run = runs.is_start.cumsum()
        for u, row in enumerate(parameters[runs.subject]):
            is_later = (run == run[u]) & (np.arange(94) > u)
            distance = abs(points[is_later, 0] - points[u]) * row[4 + cell[u]]
            sums[is_later] *= row[2 * cell[u] + max(feedback[u], 0)]
            if feedback[u] >= 0:
                sums[is_later, feedback[u]] += np.exp(
                    -(distance**2) / 2 if is_gaussian else -distance
                )
        return sums

    assert_pullback_matches(likelihood, parameters, compute_sums)
    variable = pt.tensor(dtype="float64", shape=parameters.shape)
    scan = interpreted([variable], [pt.exp(likelihood.build_log_probability_scan(variable))])
    np.testing.assert_allclose(scan(parameters)[0], compute_sums(parameters), rtol=1e-10)


def test_coordinates_that_vary_within_a_label_replace_it():
    trials = bm.datasets.load("categories")
    names = Exemplar().priors_for(trials)["parameter"].unique().tolist()
    assert names == ["decay", "width", "background", "determinism", "bias"]
    with pytest.raises(bm.InputError, match="width= replaces eta="):
        Exemplar(eta=0.3).priors_for(trials)
