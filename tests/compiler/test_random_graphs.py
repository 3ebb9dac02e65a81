"""Kernel and scan agree in value and gradient over random step graphs, at each SIMD width."""

from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
import pytest
from likelihood_problems import (
    build_likelihood,
    compile_scan_gradient,
    make_runs,
    run_gradient_kernel,
)

from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.step_graph import Categorical, StepFunction
from bayes_models.compiler.tensor_math import log_normal_cdf, mix_lapses

WIDTHS = (1, 2, 4, 8)
ENTRY_COUNT = 4
# Each maps three vectors to one.
OPERATIONS = [
    lambda x, y, _: x + y,
    lambda x, y, _: x * y,
    lambda x, y, z: x + pt.sigmoid(y) * (z - x),
    lambda x, y, _: x / (1 + y**2),
    lambda x, y, _: pt.maximum(x, y + 0.137),
    lambda x, y, z: pt.where(x > 0.137, y, z),
    lambda x, y, _: pt.where(x > 0.137, pt.log(pt.where(x > 0.137, x, 1.0)), y),
    lambda x, y, _: pt.logaddexp(x, y),
    lambda x, y, _: pt.exp(pt.log(pt.sigmoid(x)) - pt.softplus(y)),
    lambda x, y, _: pt.sigmoid(x) ** pt.sigmoid(y),
    lambda x, y, _: pt.sqrt(1 + x**2) - abs(y + 0.137),
    lambda x, y, _: pt.sin(x) + pt.erf(y),
    lambda x, y, _: log_normal_cdf(x) - y.mean(),
    lambda x, y, _: pt.special.softmax(x, -1) * y[::-1],
    lambda x, y, _: x.cumsum() - pt.logsumexp(y),
    lambda x, y, z: pt.outer(x, y) @ pt.tanh(z),
    lambda x, y, z: y[pt.argmax(x + 0.0137 * np.arange(x.type.shape[0]))].inc(z[0]),
]


@dataclass
class RandomStep(StepFunction):
    seed: int
    size: int  # of the state, and the number of responses
    is_affine: bool  # whether long runs can be split

    def build_expression(self, rng, leaves, operation_count):
        values = list(leaves)
        for _ in range(operation_count):
            # Each operation uses the latest value, so that none is dead.
            operands = [values[-1], *(values[i] for i in rng.integers(len(values), size=2))]
            result = OPERATIONS[rng.integers(len(OPERATIONS))](
                *(operands[i] for i in rng.permutation(3))
            )
            values.append(pt.specify_shape(result + 0.5 * values[-1], (self.size,)))
        return values[-1]

    def list_leaves(self, trial, tables):
        row = tables["row"]
        return [
            row[: self.size],
            row[-self.size :] * trial["x"],
            row[trial["stimulus"]] * np.linspace(-1, 1, self.size),
        ]

    def summarize_trial(self, trial, tables):
        return tables["row"][: self.size] * trial["x"] if self.seed % 3 == 0 else None

    def initialize_state(self, tables, summary):
        start = tables["first"][: self.size]
        return {"state": start if summary is None else start * pt.tanh(summary / 10)}

    def predict_outcome(self, state, trial, tables):
        rng = np.random.default_rng([self.seed, 0])
        logits = self.build_expression(rng, [*self.list_leaves(trial, tables), state["state"]], 2)
        log_probabilities = pt.special.log_softmax(logits, -1)
        if rng.random() < 0.4:
            lapse = pt.sigmoid(tables["row"][0] - 2)
            log_probabilities = mix_lapses(log_probabilities, lapse, 1 / self.size)
        return Categorical(log_probabilities)

    def update_state(self, state, trial, outcome, tables):
        rng = np.random.default_rng([self.seed, 1])
        leaves = [*self.list_leaves(trial, tables), pt.eq(outcome, np.arange(self.size)) * 0.7]
        leaves += [] if self.is_affine else [state["state"]]
        target = pt.tanh(self.build_expression(rng, leaves, 2) / 4)
        return {"state": state["state"] + pt.sigmoid(tables["row"][1]) * (target - state["state"])}


def check_random_graph(seed, widths):
    rng = np.random.default_rng(seed)
    step = RandomStep(seed, size=int(rng.integers(2, 5)), is_affine=seed % 4 == 3)
    lengths = [rng.integers(1, 8, rng.integers(1, 3)).tolist() for _ in range(rng.integers(1, 10))]
    runs = make_runs([[131], [3]] if step.is_affine else lengths, step.size, rng)
    count = len(runs.outcome)
    cell_count = int(rng.choice([1, 2, 11]))
    data = {
        "cell": rng.integers(cell_count, size=count).repeat(3)[:count],
        "stimulus": rng.integers(3, size=count),
        "x": rng.normal(size=count),
    }
    likelihood = build_likelihood(step, runs, data, (cell_count, ENTRY_COUNT))
    parameters = rng.normal(size=(runs.subject_count, likelihood.parameter_count))
    expected_total, expected_gradient = compile_scan_gradient(likelihood)(parameters)
    assert np.isfinite(expected_gradient).all()
    for width in widths:
        likelihood = replace(likelihood, width=width)
        total, gradient = run_gradient_kernel(likelihood, parameters)
        assert total == pytest.approx(expected_total, rel=1e-10)
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-8, atol=1e-9)
    replayed = [
        likelihood.replay(ReplayOutput.TOTAL, parameters[[subject]], runs.select_subject(subject))
        for subject in range(runs.subject_count)
    ]
    assert np.sum(replayed) == pytest.approx(expected_total, rel=1e-10)


@pytest.mark.parametrize(("seed", "width"), list(enumerate(WIDTHS)))
def test_kernel_equals_scan(seed, width):
    check_random_graph(seed, [width])


@pytest.mark.validate
@pytest.mark.parametrize("seed", range(4, 28))
def test_kernel_equals_scan_at_every_width(seed):
    check_random_graph(seed, WIDTHS)
