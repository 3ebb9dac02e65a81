"""Under start="auto", a hybrid's continuous learner runs once for both starts."""

import numpy as np
import pytensor.tensor as pt
import pytest
from interpreted_graphs import interpreted
from model_cases import MODEL_CASES
from pytensor.graph.traversal import applys_between
from scipy.special import logsumexp

import bayes_models as bm
from bayes_models.compiler.ops import sum_log_likelihood
from bayes_models.operators.learner import ProbabilitiesOp
from bayes_models.specification.bound_model import BoundModel


def test_one_call_gives_the_mixture_and_its_gradient():
    trials = MODEL_CASES["KernelLearner"].simulate_trials(subjects=2)
    bound_model = BoundModel(bm.Hybrid(coordinates="x"), trials)
    hierarchy = bound_model.hierarchy
    bound_likelihood = bound_model.bound_likelihood
    effects = pt.tensor(dtype="float64", shape=(2, hierarchy.effect_count))
    fixed = {name: pt.as_tensor(table) for name, table in hierarchy.fixed.items()}
    components = bound_likelihood.build_components(effects, fixed, pt.zeros((), "float64"))
    total = sum_log_likelihood(bound_likelihood.likelihood, *components)
    ops = [node.op for node in applys_between([effects], [total])]
    assert sum(isinstance(op, ProbabilitiesOp) for op in ops) == 1

    def replay_mixture(values):
        by_start = [
            bound_model.sum_log_likelihood(np.column_stack([[row, row], [0, 1]]), subject)
            for subject, row in enumerate(values)
        ]
        return logsumexp(by_start, axis=1, b=0.5).sum()

    point, direction = np.random.default_rng(0).normal(0, 0.5, (2, *effects.type.shape))
    actual, gradient = interpreted([effects], [total, pt.grad(total, effects)])(point)
    difference = replay_mixture(point + 1e-5 * direction) - replay_mixture(point - 1e-5 * direction)
    assert actual == pytest.approx(replay_mixture(point), rel=1e-9)
    assert (gradient * direction).sum() == pytest.approx(difference / 2e-5, rel=1e-6)
