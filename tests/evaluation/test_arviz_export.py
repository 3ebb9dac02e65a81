from types import SimpleNamespace

import arviz as az
import numpy as np
import psutil
import pytest
from constructed_fits import construct_fit
from scipy import stats
from scipy.special import expit

import bayes_models as bm


@pytest.fixture(scope="module")
def fit():
    design = bm.designs.bernoulli(12, 8)
    trials = design.with_responses(np.where(np.arange(96) % 8 == 2, -1, design.feedback))
    model = bm.TwoChoice(bias=0, eta=0.3, start="uniform")
    return construct_fit(model, trials, {"theta": -1.0}, sd=0.2, spread=0.1, draw_count=400)


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_arviz()


def test_the_log_likelihood_is_that_of_each_draw(fit, tree):
    theta = tree["subject_posterior"]["theta"][1, 7, :, 0].to_numpy()
    expected = fit.model.log_likelihood(fit.trials, theta={"subject": theta.tolist()})
    actual = tree["log_likelihood"]["choice"][1, 7]
    assert actual["trial"].to_numpy().tolist() == np.flatnonzero(fit.trials.response >= 0).tolist()
    np.testing.assert_allclose(actual, expected[fit.trials.response >= 0], atol=1e-9)


def test_simulated_responses_have_the_predicted_rates(tree):
    is_observed = tree["posterior_predictive"]["choice"] == tree["observed_data"]["choice"]
    expected = np.exp(tree["log_likelihood"]["choice"]).mean(["chain", "draw"])
    np.testing.assert_allclose(is_observed.mean(["chain", "draw"]), expected, atol=0.1)


def test_the_prior_groups_follow_the_priors(fit, tree):
    hierarchy = fit.posterior.bound_model.hierarchy
    prior = stats.norm(hierarchy.mean[0], hierarchy.sd[0])
    posterior = fit.idata["posterior"]
    expected = prior.logpdf(posterior["coefficient"][..., 0]) + stats.halfnorm.logpdf(
        posterior["spread"][..., 0], scale=hierarchy.spread_scale[0]
    )
    np.testing.assert_allclose(tree["log_prior"]["top_level"], expected)
    assert (tree["prior"]["theta_group"] < expit(prior.ppf(0.3))).mean() == pytest.approx(0.3, 0.3)


def test_arviz_takes_the_tree_as_it_is(tree):
    loo = az.loo(tree)
    # With little posterior variance, leaving a trial out changes almost nothing.
    expected = np.log(np.exp(tree["log_likelihood"]["choice"]).mean(["chain", "draw"])).sum()
    assert loo.elpd == pytest.approx(float(expected), abs=0.5)
    assert np.isfinite(loo.pareto_k).all()
    assert np.isfinite(az.psense(tree)["theta_group"]).all()
    assert az.plot_trace(tree).viz["figure"].item().axes[0].has_data()


def test_draws_thins_every_group(fit):
    tree = fit.to_arviz(prior=False, draws=50)
    assert {node.sizes.get("draw", 25) for node in tree.children.values()} == {25}
    assert "log_prior" not in tree


def test_too_little_memory_is_reported_with_a_draw_count_that_fits(fit, monkeypatch):
    memory = SimpleNamespace(available=3 * 100 * 84 * 12 + 1)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(bm.InputError, match=r"need 0.000376 GiB.*draws=100,"):
        fit.to_arviz()
    assert fit.to_arviz(draws=100)["log_likelihood"].sizes["draw"] == 50
