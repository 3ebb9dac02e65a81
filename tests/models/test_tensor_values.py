"""`build_log_likelihood` in a user's own PyMC model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from interpreted_graphs import interpreted
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import applys_between

import bayes_models as bm

MODEL = bm.TwoChoice(start="uniform")


@pytest.fixture(scope="module")
def trials():
    design = bm.designs.bernoulli(3, 12, p=0.6, seed=0)
    return design.with_responses(np.random.default_rng(0).integers(-1, 2, size=36))


def run_loop(trials, theta, eta=0.3):
    """`theta` broadcasts to (subject, response)."""
    theta = np.broadcast_to(theta, (3, 2))
    states = np.full((3, 2, 2), 0.5)
    result = []
    for subject, stimulus, feedback, response in zip(
        trials.subject, trials.stimulus, trials.feedback, trials.response, strict=True
    ):
        state = states[subject]
        result.append(np.log(state[stimulus, response]) if response >= 0 else 0.0)
        weight = theta[subject, feedback] * np.where(np.arange(2) == stimulus, 1, eta)
        state += weight[:, None] * (np.eye(2)[feedback] - state)
    return np.array(result)


@pytest.mark.parametrize(
    ("theta", "table_shape"),
    [
        (0.2, ()),
        ([0.1, 0.2, 0.4], (3, 1)),
        ([0.1, 0.3], (2,)),
        ([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]], (3, 2)),
    ],
    ids=["scalar", "by subject", "by response", "by both"],
)
def test_each_shape_equals_the_loop(trials, theta, table_shape):
    variable = pt.tensor(dtype="float64", shape=np.shape(theta))
    function = interpreted([variable], MODEL.build_log_likelihood(trials, theta=variable, eta=0.3))
    expected = run_loop(trials, np.reshape(theta, table_shape))
    np.testing.assert_allclose(function(theta), expected, rtol=1e-12)


def build_model(trials):
    with pm.Model(coords={"subject": trials.subjects}) as model:
        theta = pm.Deterministic("theta", pm.math.sigmoid(pm.Normal("logit", dims="subject")))
        pm.Potential("choices", MODEL.build_log_likelihood(trials, theta=theta, eta=0.3))
    return model


def test_sum_in_a_potential_runs_as_the_kernel(trials):
    model = build_model(trials)
    total = rewrite_pregrad(model.logp(model.potentials))
    outputs = [total, pt.grad(total, model.value_vars[0])]
    op_names = [type(node.op).__name__ for node in applys_between([], outputs)]
    assert op_names.count("LogLikelihoodSumOp") == 1
    assert not {"Scan", "PointwiseLogLikelihoodOp"} & set(op_names)
    point = np.array([-2.0, -1.0, 0.5])
    actual, gradient = interpreted(model.value_vars, outputs)(point)

    def compute_total(logits):
        return run_loop(trials, 1 / (1 + np.exp(-logits[:, None]))).sum()

    assert actual == pytest.approx(compute_total(point), rel=1e-12)
    differences = [compute_total(point + x) - compute_total(point - x) for x in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient, np.array(differences) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"theta": pt.ones(5) / 2, "eta": 0.3}, r"tensor for theta .*\(3, 2\).*got \(5,\)"),
        ({"theta": pt.dvector(), "eta": 0.3}, r"tensor for theta .*shape="),
        ({"theta": pt.dscalar()}, "Give a value for 'eta'"),
        ({"theta": 0.2, "eta": 0.3, "rate": pt.dscalar()}, "has no 'rate'"),
    ],
)
def test_mistake_is_explained(trials, values, message):
    with pytest.raises(bm.InputError, match=message):
        MODEL.build_log_likelihood(trials, **values)


@pytest.mark.validate
def test_pymc_samples_the_posterior(trials):
    with build_model(trials):
        idata = pm.sample(1000, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
    grid = np.linspace(-6, 6, 241)
    totals = [run_loop(trials, 1 / (1 + np.exp(-x))).reshape(3, -1).sum(1) for x in grid]
    weights = np.exp(totals - grid[:, None] ** 2 / 2)
    actual = idata.posterior["logit"].mean(["chain", "draw"])
    np.testing.assert_allclose(actual, grid @ weights / weights.sum(0), atol=0.08)
