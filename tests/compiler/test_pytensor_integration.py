"""Models survive pickling, and PyTensor's settings do not change their results."""

import cloudpickle
import numpy as np
import pytensor
import pytest

import bayes_models as bm

MODEL = bm.TwoChoice(start="uniform")
VALUES = {"theta": 0.213, "eta": 0.317}


@pytest.fixture(scope="module")
def trials():
    return MODEL.simulate(bm.designs.bernoulli(3, 40, p=0.6, seed=0), seed=0, **VALUES)


def evaluate_log_density(model):
    point = {x.name: np.full(x.type.shape, 0.3, x.dtype) for x in model.value_vars}
    with pytensor.config.change_flags(cxx=""):
        return model.compile_logp(mode="FAST_COMPILE")(point)


def test_built_model_survives_pickling(trials):
    model = MODEL.build(trials)
    expected = evaluate_log_density(model)
    restored = cloudpickle.loads(cloudpickle.dumps(model))
    assert evaluate_log_density(restored) == pytest.approx(expected, rel=1e-12)


@pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning")
def test_results_do_not_depend_on_settings(trials):
    def compute_results():
        fit = MODEL.fit(trials, seed=0, draws=400, tune=200, target_accept=0.8, progress=False)
        theta = fit.idata.posterior["theta"].mean(["chain", "draw"])
        return MODEL.log_likelihood(trials, **VALUES), theta

    expected = compute_results()
    with pytensor.config.change_flags(floatX="float32", numba__cache=False):
        actual = compute_results()
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-12)
    # PyMC rounds the priors' constants, so the chains differ by Monte Carlo error.
    np.testing.assert_allclose(actual[1], expected[1], atol=0.03)
