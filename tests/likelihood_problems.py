"""Small problems for the tests of kernels, and the evaluation of a likelihood's two forms."""

import numpy as np
import pytensor.tensor as pt
import pytest
from interpreted_graphs import interpreted
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import dfs_rewriter

from bayes_models.compiler.likelihood import CompiledLikelihood
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import Runs
from bayes_models.compiler.step_graph import trace_step_function


def make_runs(run_lengths, response_count, rng):
    """`run_lengths` has a list for each subject. About one response in ten is missed."""
    lengths = np.concatenate(run_lengths)
    index = np.arange(lengths.sum())
    subject = np.repeat(np.arange(len(run_lengths)), list(map(sum, run_lengths)))
    outcome = rng.integers(response_count, size=len(index))
    outcome[1:][rng.random(len(index) - 1) < 0.1] = -1
    return Runs(index, subject, np.isin(index, lengths.cumsum() - lengths), outcome)


def build_likelihood(step_function, runs, data, table_shape, width=4):
    """The parameters are (cell, entry), and `tables["row"]` is the row of `data["cell"]`."""

    def get_tables(parameters, trial):
        table = parameters.reshape(table_shape)
        return {"first": table[0], "row": table[trial["cell"] if table_shape[0] > 1 else 0]}

    count = int(np.prod(table_shape))
    graph = trace_step_function(step_function, count, get_tables, data.get, runs.outcome.dtype)
    return CompiledLikelihood(runs, count, graph, width)


def run_gradient_kernel(likelihood, parameters):
    """Return the summed log-likelihood and its gradient."""
    function, record = likelihood.gradient_kernel
    output = np.empty(parameters.size + len(parameters))
    assert function(record, parameters, output) == 0
    return output[parameters.size :].sum(), output[: parameters.size].reshape(parameters.shape)


def compile_scan_gradient(likelihood):
    """Return a function of the parameters with the results of `run_gradient_kernel`."""
    shape = (likelihood.runs.subject_count, likelihood.parameter_count)
    parameters = pt.tensor(dtype="float64", shape=shape)
    total = likelihood.build_scan(parameters, pt.as_tensor(likelihood.runs.outcome)).sum()
    gradient = pt.grad(total, parameters, disconnected_inputs="ignore")
    return interpreted([parameters], [total, gradient])


def assert_gradient_matches(gradient, function, parameters, tolerance=1e-8):
    """Compare along a random direction with a complex step, which has no rounding error."""
    direction = np.random.default_rng(0).normal(size=parameters.shape) * parameters
    expected = function(parameters + 1e-30j * direction).imag / 1e-30
    assert (gradient * direction).sum() == pytest.approx(expected, rel=tolerance, abs=tolerance)


def sum_log_likelihood(probabilities, outcome):
    """`probabilities` is (trial, response)."""
    return np.log(probabilities[outcome >= 0, outcome[outcome >= 0]]).sum()


def rewrite_sum(total, node_rewriter):
    """Return a copy of `total` after this rewrite alone, with the same inputs."""
    graph = FunctionGraph(outputs=[total], clone=True, copy_inputs=False)
    dfs_rewriter(node_rewriter).rewrite(graph)
    return graph.outputs[0]


def assert_replay_matches(likelihood, draws, probabilities):
    """`probabilities` is (draw, trial, response), and does not depend on earlier outcomes."""
    runs = likelihood.runs
    noise = np.random.default_rng(0).random((*probabilities.shape[:2], 1))
    is_scored = runs.outcome >= 0
    chosen = np.log(probabilities[:, runs.trial_index, runs.outcome]) * is_scored
    for output, expected in {
        ReplayOutput.TOTAL: chosen.sum(1),
        ReplayOutput.LOG_LIKELIHOOD: chosen,
        ReplayOutput.PROBABILITIES: probabilities,
        ReplayOutput.LOG_PROBABILITIES: np.log(probabilities),
    }.items():
        np.testing.assert_allclose(likelihood.replay(output, draws, runs), expected, 1e-11, 1e-13)
    sampled = np.where(is_scored, (noise < probabilities.cumsum(-1)).argmax(-1), -1)
    actual = likelihood.replay(ReplayOutput.OUTCOMES, draws, runs, noise)
    np.testing.assert_array_equal(actual, sampled)


def assert_pullback_matches(likelihood, parameters, compute_probabilities):
    """Compare a learner's probabilities, and the gradient of a weighted sum of them."""
    runs = likelihood.runs
    variable = pt.tensor(dtype="float64", shape=parameters.shape)
    position = runs.trial_index - runs.subject_boundaries[runs.subject]
    rows = likelihood.build_probabilities(variable)[runs.subject, position]
    weights = np.random.default_rng(0).normal(size=(len(position), likelihood.response_count))
    function = interpreted([variable], [rows, pt.grad((rows * weights).sum(), variable)])
    actual, gradient = function(parameters)
    np.testing.assert_allclose(actual, compute_probabilities(parameters), 1e-10, 1e-100)
    assert_gradient_matches(
        gradient, lambda values: (compute_probabilities(values) * weights).sum(), parameters
    )
