"""Numba calls the hand-written kernels, and JAX runs their scans, with the same results."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import rewrite_pregrad

import bayes_models as bm

CONCEPTS = bm.Concepts([1, 0.5], [-0.5, 0], covariance=1)
CASES = {
    "KernelLearner": (
        bm.KernelLearner(start="asymptote", width=1.2),
        bm.designs.concepts(CONCEPTS, 2, 8, seed=0),
    ),
    "Hybrid": (
        bm.Hybrid(start="uniform", choice_trace=False, eta=0.3, percept_eta=0.5, gain=1.3),
        bm.designs.bernoulli(2, 8, p=[0.25] * 4, seed=0),
    ),
}


@pytest.mark.validate
@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
@pytest.mark.parametrize("name", CASES)
def test_backend_equals_finite_differences_of_the_replay(name, mode):
    model, design = CASES[name]
    trials = model.simulate(design, theta=0.3, seed=0)
    theta = pt.dscalar()
    total = rewrite_pregrad(model.build_log_likelihood(trials, theta=theta).sum())
    actual = pytensor.function([theta], [total, pt.grad(total, theta)], mode=mode)(0.3)
    lower, middle, upper = (
        model.log_likelihood(trials, theta=0.3 + step).sum() for step in (-1e-6, 0, 1e-6)
    )
    np.testing.assert_allclose(actual, [middle, (upper - lower) / 2e-6], rtol=1e-6)
