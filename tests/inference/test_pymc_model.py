"""The PyMC model that users can extend."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data

import bayes_models as bm
from bayes_models.compiler import native
from bayes_models.inference.density import Density
from bayes_models.specification.bound_model import BoundModel


class Repetition(bm.CustomModel):
    """Its graph is minimal, since Numba takes about a second for each op."""

    weight: Any = bm.free()

    def initial(self, stimuli, responses):
        return [0.0] * responses

    def logits(self, state, trial, p, xp):
        return p.weight * state

    def step(self, state, trial, p, xp):
        return trial.response


@pytest.mark.parametrize(
    ("model", "point", "mode"),
    [
        (bm.TwoChoice(start="uniform", pooling="complete"), [-1.5, 0.4, -0.8], "FAST_COMPILE"),
        (Repetition(pooling="complete"), [0.4], "NUMBA"),
    ],
    ids=["python", "numba"],
)
def test_pymcs_gradient_runs_the_kernel_once_and_no_scan(learners, model, point, mode):
    point = np.array(point)
    with pytensor.config.change_flags(cxx=""):
        function = (
            model.build(learners)
            .logp_dlogp_function(ravel_inputs=True, initial_point={"coefficient": point}, mode=mode)
            ._pytensor_function
        )
    op_names = [type(node.op).__name__ for node in function.maker.fgraph.apply_nodes]
    assert op_names.count("LogLikelihoodSumOp") == 1
    assert not {"PointwiseLogLikelihoodOp", "Scan"} & set(op_names)
    density = Density.from_model(BoundModel(model, learners).build_for_sampling())
    expected_value, expected_gradient = density(point)
    value, gradient = function(point)
    assert value == pytest.approx(expected_value, rel=1e-12)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-9)


def test_other_subjects_trials_start_and_priors_compile_nothing(
    learners, learning_fit, monkeypatch
):
    subset = learners.select((learners.table["trial"] <= 280) & (learners.subject < 5))
    monkeypatch.setattr(
        native, "_load_object_code", lambda *_: pytest.fail("A kernel was compiled.")
    )
    model = bm.TwoChoice(start="asymptote", priors="wide")
    density = Density.from_model(BoundModel(model, subset).build_for_sampling())
    assert np.isfinite(density(np.zeros(3 + 3 + 5 * 3))[0])


def test_pymc_computes_log_likelihoods_and_predictions_from_the_scan(learners, learning_fit):
    idata = learning_fit.idata.isel(chain=[0], draw=slice(2))
    # Python mode evaluates the same graph without compiling its scans.
    options = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "progressbar": False}
    with learning_fit.model.build(learners), pytensor.config.change_flags(cxx=""):
        pm.compute_log_likelihood(idata, **options)
        predictions = pm.sample_posterior_predictive(idata, random_seed=1, **options)
    first_draw = idata["posterior"].isel(chain=0, draw=0)
    values = {"theta": first_draw["theta"], "eta": first_draw["eta"]}
    novice_proportion = float(first_draw["novice_group"])
    # Each trial adds to the logarithm of its subject's mixed likelihood.
    totals = [
        np.log(proportion)
        + bm.TwoChoice(start=start).log_likelihood(learners, **values).reshape(8, -1).cumsum(1)
        for start, proportion in [
            ("uniform", novice_proportion),
            ("asymptote", 1 - novice_proportion),
        ]
    ]
    expected = np.diff(np.logaddexp(*totals), prepend=0).ravel()
    actual = idata["log_likelihood"]["choice"][0, 0]
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11)
    choices = predictions["posterior_predictive"]["choice"].values[0]
    assert (choices != learners.response).any()
    accuracy = (learners.response == learners.stimulus).mean()
    assert (choices == learners.stimulus).mean() == pytest.approx(accuracy, abs=0.04)


@pytest.mark.filterwarnings("ignore:.*(os.fork|not enough devices):")
def test_the_scan_samples_through_jax(learners):
    trials = learners.select((learners.subject < 2) & (learners.table["trial"] <= 150))
    model = freeze_dims_and_data(bm.TwoChoice(start="uniform", pooling="complete").build(trials))
    idata = pm.sample(
        150,
        tune=150,
        chains=1,
        nuts_sampler="numpyro",
        model=model,
        random_seed=1,
        progressbar=False,
        compute_convergence_checks=False,
    )
    assert float(idata["posterior"]["eta"].mean()) == pytest.approx(0.3, abs=0.12)
