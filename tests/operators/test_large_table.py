"""The kernel for large tables equals a plain loop, and the scans of the models that use it."""

import math
from functools import partial

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreted_graphs import interpreted
from likelihood_problems import (
    assert_gradient_matches,
    assert_pullback_matches,
    assert_replay_matches,
    make_runs,
    rewrite_sum,
    run_gradient_kernel,
    sum_log_likelihood,
)
from pytensor.graph.traversal import applys_between

import bayes_models as bm
from bayes_models.compiler.ops import bayes_models_lower_sum, restore_definition
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.operators.large_table import LargeTableLikelihood, TableConfig

SMALL = TableConfig(3, 2, lapse_count=1, width=2)
WIDE = TableConfig(11, 5, lapse_count=0, width=4)
each_config = pytest.mark.parametrize("config", [SMALL, WIDE], ids=["small", "wide"])
EVENT_COUNT = 7
run_lengths = st.lists(st.lists(st.integers(1, 40), min_size=1, max_size=3), min_size=1, max_size=5)


def split_parameters(config, parameters):
    """Return views of keep, gain, the start and the lapse rates."""
    stops = np.cumsum([EVENT_COUNT, EVENT_COUNT, config.response_count]) * config.row_count
    keep, gain, start, lapse = np.split(parameters, stops, axis=1)
    shape = (len(parameters), EVENT_COUNT, config.row_count)
    return keep.reshape(shape), gain.reshape(shape), start.reshape(len(keep), shape[2], -1), lapse


def make_problem(config, lengths, seed=0, rate=None):
    rng = np.random.default_rng(seed)
    runs = make_runs(lengths, config.response_count, rng)
    size = (2 * EVENT_COUNT + config.response_count) * config.row_count + 2 * config.lapse_count
    parameters = rng.uniform(0.01, 0.9, (len(lengths), size))
    keep, gain, start, _ = split_parameters(config, parameters)
    if rate is not None:
        gain[:] = rate
    keep[:] = 1 - gain
    start /= start.sum(-1, keepdims=True)
    counts = {"event": EVENT_COUNT, "cell": 2, "stimulus": config.row_count}
    codes = {name: rng.integers(count, size=len(runs.outcome)) for name, count in counts.items()}
    codes["target"] = codes["event"] % config.response_count
    return LargeTableLikelihood(runs, size, None, config, EVENT_COUNT, codes), parameters


def compute_states(likelihood, parameters):
    """Return (trial, row, response). Extended precision keeps them from underflow."""
    keep, gain, start, _ = split_parameters(likelihood.config, parameters * np.longdouble(1))
    codes = likelihood.trial_codes
    states = []
    for trial, subject in enumerate(likelihood.runs.subject):
        if likelihood.runs.is_start[trial]:
            state = start[subject]
        states.append(state)
        state = state * keep[subject, codes["event"][trial], :, None]
        state[:, codes["target"][trial]] += gain[subject, codes["event"][trial]]
    return np.array(states)


def compute_probabilities(likelihood, parameters):
    config, runs, codes = likelihood.config, likelihood.runs, likelihood.trial_codes
    rows = compute_states(likelihood, parameters)[runs.trial_index, codes["stimulus"]]
    if not config.lapse_count:
        return rows
    lapse = split_parameters(config, parameters)[3][runs.subject, codes["cell"], None]
    return (1 - lapse) * rows + lapse / config.response_count


def assert_kernel_matches_loop(likelihood, parameters):
    def compute_total(values):
        return sum_log_likelihood(
            compute_probabilities(likelihood, values), likelihood.runs.outcome
        )

    total, gradient = run_gradient_kernel(likelihood, parameters)
    assert total == pytest.approx(compute_total(parameters), rel=1e-11)
    assert_gradient_matches(gradient, compute_total, parameters)


@each_config
@settings(max_examples=10)
@given(lengths=run_lengths, seed=st.integers(0, 999))
def test_kernel_equals_the_loop(config, lengths, seed):
    assert_kernel_matches_loop(*make_problem(config, lengths, seed))


@each_config
@pytest.mark.parametrize("rate", [0.0, 1e-9, 0.9, 1 - 1e-6])
def test_long_runs_at_extreme_rates(config, rate):
    assert_kernel_matches_loop(*make_problem(config, [[700], [333, 5]], 1, rate))


def test_rate_of_one_with_lapses():
    assert_kernel_matches_loop(*make_problem(SMALL, [[30, 4]], rate=1.0))


def make_constant_problem(outcome, rate):
    """One stimulus, whose feedback is always the first response."""
    likelihood, parameters = make_problem(WIDE, [[len(outcome)]], rate=rate)
    split_parameters(WIDE, parameters)[2][:] = 0.2
    for codes in likelihood.trial_codes.values():
        codes.fill(0)
    likelihood.runs.outcome[:] = outcome
    return likelihood, parameters


def test_error_after_a_long_run_has_a_finite_log_likelihood():
    likelihood, parameters = make_constant_problem([0] * 400 + [1], 0.9)
    assert_kernel_matches_loop(likelihood, parameters)
    replayed = likelihood.replay(ReplayOutput.LOG_LIKELIHOOD, parameters, likelihood.runs)
    assert replayed[0, -1] == pytest.approx(math.log(0.2) + 400 * math.log(0.1), rel=1e-12)
    assert_replay_matches(
        likelihood, parameters, compute_probabilities(likelihood, parameters)[None]
    )


@pytest.mark.parametrize(("last", "expected"), [(0, math.log(0.2)), (1, -math.inf)])
def test_rate_of_one(last, expected):
    total, _ = run_gradient_kernel(*make_constant_problem([0, 0, last], 1.0))
    assert total == pytest.approx(expected)


@pytest.mark.parametrize("rate", [None, 0.0, 1e-9, 0.9, 1 - 1e-6, 1.0])
def test_pullback_equals_the_loop(rate):
    likelihood, parameters = make_problem(WIDE, [[400], [1], [333, 5]], 1, rate)
    assert_pullback_matches(likelihood, parameters, partial(compute_probabilities, likelihood))


def test_replay_equals_the_loop():
    likelihood, _ = make_problem(SMALL, [[20, 9]])
    _, draws = make_problem(SMALL, [[1]] * 3, seed=1)
    expected = [compute_probabilities(likelihood, draw[None]) for draw in draws]
    assert_replay_matches(likelihood, draws, np.array(expected))
    states = likelihood.replay(ReplayOutput.STATES, draws, likelihood.runs)
    np.testing.assert_allclose(states[2], compute_states(likelihood, draws[[2]]).reshape(29, 6))


@pytest.mark.parametrize(
    ("model", "values", "op_name"),
    [
        pytest.param(
            bm.Recognition(start="asymptote"),
            {"lapse": 0.1},
            "LogLikelihoodSumOp",
            marks=pytest.mark.validate,
        ),
        (
            bm.Hybrid(start="uniform", choice_trace=False),
            {"percept_eta": 0.5, "gain": 1.3},
            "ProbabilitiesPullbackOp",
        ),
    ],
    ids=["Recognition", "Hybrid"],
)
def test_kernel_equals_the_scan_of_a_model(model, values, op_name):
    design = bm.designs.bernoulli(2, 9, p=[0.25] * 4, seed=0)
    trials = design.with_responses(np.random.default_rng(0).integers(-1, 4, size=18))
    x = pt.tensor(dtype="float64", shape=(3,))
    total = model.build_log_likelihood(trials, theta=x[:2], eta=x[2], **values).sum()
    forms = [
        rewrite_sum(total, rewrite) for rewrite in (bayes_models_lower_sum, restore_definition)
    ]
    results = [[form, pt.grad(form, x)] for form in forms]
    assert op_name in {str(node.op) for node in applys_between([x], results[0])}
    kernel, scan = (interpreted([x], outputs)([0.2, 0.6, 0.3]) for outputs in results)
    np.testing.assert_allclose(np.hstack(kernel), np.hstack(scan), rtol=1e-10)
