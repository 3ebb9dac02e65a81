"""Split runs, replay and the fallback to log space, against plain loops."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytensor.tensor as pt
import pytest
from interpreted_graphs import interpreted
from likelihood_problems import (
    assert_gradient_matches,
    build_likelihood,
    make_runs,
    run_gradient_kernel,
    sum_log_likelihood,
)
from scipy import special

from bayes_models.compiler.blocks import StepRecord
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.step_graph import Categorical, StepFunction
from bayes_models.compiler.tensor_math import safe_log

LAG = 3


class DeltaRule(StepFunction):
    """Probabilities that learn from feedback, and a queue of responses. A row is (rate, weight)."""

    log_states = ("log_probabilities",)

    def initialize_state(self, tables, summary):
        return {"log_probabilities": np.log([0.4, 0.6]), "queue": np.zeros(LAG)}

    def predict_outcome(self, state, trial, tables):
        weight = tables["row"][1] * state["queue"][-1]
        logits = state["log_probabilities"] + safe_log(pt.stack([1 - weight, 1 + weight]))
        return Categorical(pt.special.log_softmax(logits, -1))

    def update_state(self, state, trial, outcome, tables):
        rate = tables["row"][0]
        gain = rate * pt.eq(trial["feedback"], np.arange(2))
        decayed_log_probabilities = state["log_probabilities"] + safe_log(1 - rate)
        latest = tables["row"][1] * pt.eq(outcome, 1)
        return {
            "log_probabilities": pt.logaddexp(decayed_log_probabilities, safe_log(gain)),
            "queue": pt.concatenate([latest[None], state["queue"][:-1]]),
        }


def run_loop(parameters, runs, data, noise=None):
    """Return probabilities, states and outcomes. Extended precision keeps them from underflow."""
    table = parameters.reshape(len(parameters), 2, 2) * np.longdouble(1)
    rows, states, outcomes = [], [], []
    for trial, outcome in enumerate(runs.outcome):
        if runs.is_start[trial]:
            learned = np.array([0.4, 0.6])
            queue = [0.0] * LAG
        rate, weight = table[runs.subject[trial], data["cell"][trial]]
        row = learned * [1 - weight * queue[-1], 1 + weight * queue[-1]]
        rows.append(row / row.sum())
        states.append([*learned, *queue])
        outcomes.append(
            outcome if noise is None or outcome < 0 else int(noise[trial] >= rows[-1][0])
        )
        learned = (1 - rate) * learned + rate * (data["feedback"][trial] == np.arange(2))
        queue = [weight * (outcomes[-1] == 1), *queue[:-1]]
    return np.array(rows), np.array(states), np.array(outcomes)


def make_problem(run_lengths, rate, width=8, has_underflow=False):
    rng = np.random.default_rng(0)
    runs = make_runs(run_lengths, 2, rng)
    count = len(runs.outcome)
    data = {"cell": np.arange(count) // 90 % 2, "feedback": rng.integers(2, size=count)}
    if has_underflow:
        data["feedback"][:400] = 0
        runs.outcome[399] = 1
    parameters = rng.uniform(0.99, 1, (len(run_lengths), 4)) * [rate, 0.5, rate, -0.8]
    return build_likelihood(DeltaRule(), runs, data, (2, 2), width), parameters, data


def assert_kernel_matches_loop(likelihood, parameters, data):
    def compute_total(values):
        return sum_log_likelihood(run_loop(values, runs, data)[0], runs.outcome)

    runs = likelihood.runs
    total, gradient = run_gradient_kernel(likelihood, parameters)
    assert total == pytest.approx(compute_total(parameters), rel=1e-11)
    assert_gradient_matches(gradient, compute_total, parameters)


def is_split(likelihood):
    record = likelihood.gradient_kernel.record
    return bool(record[record[StepRecord._fields.index("is_split")]])


@pytest.mark.parametrize(
    "run_lengths", [[[701]], [[530], [300]], [[600], [410, 2], [129]]], ids=str
)
@pytest.mark.parametrize(("rate", "has_underflow"), [(1e-3, False), (0.6, False), (0.95, True)])
def test_split_runs_equal_the_loop(run_lengths, rate, has_underflow):
    likelihood, parameters, data = make_problem(run_lengths, rate, has_underflow=has_underflow)
    assert is_split(likelihood)
    assert_kernel_matches_loop(likelihood, parameters, data)


def test_underflow_in_one_of_several_blocks():
    lengths = [[400], *[[20, 3]] * 9]
    assert_kernel_matches_loop(*make_problem(lengths, 0.95, has_underflow=True))


@pytest.mark.parametrize("has_underflow", [False, True])
def test_every_replay_output_equals_the_loop(has_underflow):
    likelihood, parameters, data = make_problem([[400, 9]], 0.95, 4, has_underflow)
    runs = likelihood.runs
    # Five draws fill one vector and a part of the next.
    draws = parameters * np.linspace(0.1, 1, 5)[:, None]
    noise = np.random.default_rng(1).random((5, 409, 1))
    results = {output: likelihood.replay(output, draws, runs, noise) for output in ReplayOutput}
    for draw in (0, 3, 4):
        rows, states, _ = run_loop(draws[[draw]], runs, data)
        chosen = np.log(rows[np.arange(409), runs.outcome]) * (runs.outcome >= 0)
        expected = {
            ReplayOutput.TOTAL: chosen.sum(),
            ReplayOutput.LOG_LIKELIHOOD: chosen,
            ReplayOutput.PROBABILITIES: rows,
            ReplayOutput.LOG_PROBABILITIES: np.log(rows),
            ReplayOutput.STATES: states,
            ReplayOutput.OUTCOMES: run_loop(draws[[draw]], runs, data, noise[draw, :, 0])[2],
        }
        for output, result in results.items():
            np.testing.assert_allclose(result[draw], expected[output], rtol=1e-11, atol=1e-13)


def test_scan_equals_the_loop():
    likelihood, parameters, data = make_problem([[9, 5], [1], [12]], 0.4)
    runs = likelihood.runs
    noise = np.random.default_rng(1).random((27, 1))
    build_scan = partial(
        likelihood.build_scan, pt.as_tensor(parameters), pt.as_tensor(runs.outcome)
    )
    log_likelihood, outcomes = interpreted([], [build_scan(), build_scan(pt.as_tensor(noise))])()
    rows = run_loop(parameters, runs, data)[0]
    assert log_likelihood.sum() == pytest.approx(sum_log_likelihood(rows, runs.outcome), rel=1e-12)
    np.testing.assert_array_equal(outcomes, run_loop(parameters, runs, data, noise[:, 0])[2])


def test_impossible_response_has_infinite_log_likelihood():
    likelihood, parameters, data = make_problem([[2]], 1.0)
    parameters[:, 0] = 1.0
    likelihood.runs.outcome[:] = [0, 1 - data["feedback"][0]]
    assert run_gradient_kernel(likelihood, parameters)[0] == -math.inf
    actual = replace(likelihood, width=4).replay(
        ReplayOutput.LOG_LIKELIHOOD, parameters, likelihood.runs
    )
    np.testing.assert_allclose(actual, [[math.log(0.4), -math.inf]])


class LogEvidence(StepFunction):
    """A posterior from log-evidence, and a square root in a branch that may not be selected."""

    def predict_outcome(self, state, trial, tables):
        first, second, scale = tables["row"]
        posterior = pt.exp(first - pt.logaddexp(first, second))
        logit = 3 * posterior + pt.where(trial["x"] > 0, pt.sqrt(scale * trial["x"]), 0.0)
        return Categorical(pt.special.log_softmax(pt.stack([0.0, logit]), -1))


@pytest.mark.parametrize("x", [[1.0, 2.0], [0.0, -1.0]], ids=["selected", "unselected"])
@pytest.mark.parametrize("evidence", [(-1, 1), (-710, -707), (707, 710), (-900, -899)], ids=str)
def test_linear_space_loses_no_value_or_gradient(evidence, x):
    runs = make_runs([[2]], 2, np.random.default_rng(0))
    runs.outcome[:] = 1
    likelihood = build_likelihood(LogEvidence(), runs, {"x": np.array(x)}, (1, 3), 2)
    parameters = np.array([[*evidence, 4.0]])
    total, gradient = run_gradient_kernel(likelihood, parameters)
    assert likelihood.replay(ReplayOutput.TOTAL, parameters, runs) == pytest.approx(total)
    posterior = special.expit(evidence[0] - evidence[1])
    roots = np.sqrt(4 * np.maximum(x, 0))
    logits = 3 * posterior + roots
    assert total == pytest.approx(special.log_expit(logits).sum(), rel=1e-11)
    slope = special.expit(-logits).sum() * 3 * posterior * (1 - posterior)
    expected = [[slope, -slope, special.expit(-logits) @ roots / 8]]
    np.testing.assert_allclose(gradient, expected, rtol=1e-10)
