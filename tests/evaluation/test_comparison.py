"""Scores, standard errors and group selection."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
import xarray as xr
from model_cases import WinStay, build_fit_at_effects
from scipy import stats

import bayes_models as bm
from bayes_models.evaluation.comparison import cross_validation, selection, trialwise
from bayes_models.evaluation.comparison.fairness import describe_unequal_coordinates
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_streamed_loo_agrees_with_arviz(learning_fit):
    posterior = learning_fit.posterior
    pointwise = posterior.bound_model.compute_log_likelihood(posterior.compute_effects()[0], 0)
    tree = learning_fit.idata.copy()
    # From the uniform start the first trial's likelihood is constant, on which ArviZ fails.
    tree["log_likelihood"] = xr.Dataset(
        {"choice": (("chain", "draw", "trial"), pointwise[:, 1:].reshape(4, 1000, -1))}
    )
    actual = trialwise.compute_loo(posterior).elpd[:300]
    np.testing.assert_allclose(actual[1:], az.loo(tree, reff=1.0).elpd_i, atol=2e-3)


def test_large_weights_are_smoothed_and_counted():
    log_likelihood = -np.random.default_rng(0).exponential([[0.3], [1.2]], (2, 4000))
    elpd, k = trialwise.compute_smoothed_elpd(
        np.vstack([log_likelihood, np.full(4000, -np.inf), np.full(4000, -0.7)])
    )
    # The weights are Pareto with k of 0.3 and 1.2, and the first have the mean 1 / 0.7.
    np.testing.assert_allclose(k[:2], [0.3, 1.2], atol=0.25)
    assert elpd[0] == pytest.approx(np.log(0.7), abs=0.03)
    assert (elpd[2], k[2]) == (-np.inf, np.inf)
    assert (elpd[3], k[3]) == (pytest.approx(-0.7), 0)


def test_the_table_ranks_and_clusters_by_subject(learning_fit, static_fit):
    table = bm.compare({"static": static_fit, "learning": learning_fit})
    assert list(table.index) == ["learning", "static"]
    assert list(table["verdict"]) == ["best", "worse"]
    differences = table.by_subject["static"] - table.by_subject["learning"]
    assert table.loc["static", "elpd_diff"] == pytest.approx(differences.sum())
    assert table.loc["static", "dse"] == pytest.approx(len(differences) * stats.sem(differences))
    assert "PSIS-LOO" in repr(table)
    assert len(table.plot()) == 2


def test_equal_models_are_undecided(learners, learning_fit):
    with pytest.warns(bm.ConvergenceWarning):
        short_fit = bm.TwoChoice().fit(learners, seed=2, draws=90, progress=False)
    table = bm.compare({"long": learning_fit, "short": short_fit})
    assert "do not decide" in repr(table)
    assert table["converged"].to_dict() == {"long": True, "short": False}


def test_unequal_coordinates_are_refused_unless_allowed(learners):
    noise = np.random.default_rng(0).normal(size=len(learners))
    trials = learners.assign(x=learners.stimulus + noise)
    fits = {
        "points": build_fit_at_effects(bm.StaticChoice(bias="1"), trials, [1, 0], 40),
        "labels": build_fit_at_effects(
            bm.StaticChoice(bias="1", coordinates=()), trials, [0, 0], 40
        ),
    }
    with pytest.raises(bm.InputError, match="points uses x; labels uses the stimulus labels"):
        bm.compare(fits)
    assert "unequal coordinates" in bm.compare(fits, allow_unequal_coordinates=True).notes[-1]


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        (bm.KernelLearner(), bm.StaticChoice(), True),
        (bm.KernelLearner(coordinates=["y", "x"]), bm.Drift(), True),
        (bm.CutoffObserver(), bm.KernelLearner(), True),
        (bm.TwoChoice(), bm.StaticChoice(coordinates=()), True),
        (bm.TwoChoice(), bm.StaticChoice(coordinates={1: -1, 2: 1}), True),
        (WinStay(), bm.StaticChoice(), True),
        (bm.TwoChoice(), bm.StaticChoice(), False),
        (bm.TwoChoice(), bm.CutoffObserver(), False),
        (bm.KernelLearner(coordinates="x"), bm.StaticChoice(), False),
    ],
)
def test_coordinates_are_compared_by_their_information(first, second, is_equal):
    trials = bm.designs.concepts(bm.Concepts([1, 0], [0, 0], np.eye(2)), 2, 30)
    models = {
        "a": (first.resolve_defaults(trials), trials),
        "b": (second.resolve_defaults(trials), trials),
    }
    assert (describe_unequal_coordinates(models) is None) == is_equal


def test_fits_of_different_trials_are_refused(learners, learning_fit):
    other_trials = learners.with_responses(np.roll(learners.response, 1))
    other_fit = bm.Fit(Posterior(BoundModel(learning_fit.model, other_trials), learning_fit.idata))
    with pytest.raises(bm.InputError, match="same trials"):
        bm.compare({"a": learning_fit, "b": other_fit})


def test_a_refit_is_independent_of_the_held_out_responses(learners, learning_fit):
    (mask,) = cross_validation.build_folds(learning_fit.posterior.bound_model, "later", 0.7, 5)
    assert (mask == (learners.table["trial"] > 210)).all()
    flipped = learners.with_responses(np.where(mask, 1 - learners.response, learners.response))
    model, config = cross_validation.get_original_config(learning_fit.posterior)
    config = replace(config, draws=50, tune=50, chains=1)
    original_refit = cross_validation.refit_without(model, learners, mask, config)
    flipped_refit = cross_validation.refit_without(model, flipped, mask, config)
    assert original_refit.idata["posterior"].equals(flipped_refit.idata["posterior"])


def test_each_session_is_held_out_once(learners):
    trials = bm.read_trials(learners.table.assign(session=learners.table["block"]))
    session = 2 * trials.subject + trials.session
    bound_model = BoundModel(bm.StaticChoice(), trials)
    masks = np.array(cross_validation.build_folds(bound_model, "sessions", 0.7, 3))
    assert len(masks) == 2
    assert (masks.sum(0) == 1).all()
    assert all(len(set(masks.argmax(0)[session == code])) == 1 for code in set(session))


def test_a_custom_model_is_fitted_checked_compared_and_saved(tmp_path):
    trials = WinStay().simulate(bm.designs.bernoulli(8, 100, p=0.5), push=1.0, memory=0.6, seed=1)
    custom_fit = WinStay(pooling="complete").fit(trials, seed=1, progress=False)
    static_fit = bm.StaticChoice(pooling="complete").fit(trials, seed=1, progress=False)
    assert float(custom_fit.idata["posterior"]["push"].mean()) == pytest.approx(1.0, abs=0.35)
    fits = {"custom": custom_fit, "static": static_fit}
    best = bm.compare(fits).iloc[0]
    assert (best.name, best["held_out"], best["n"]) == ("custom", "later", 8 * 30)
    with pytest.raises(bm.InputError, match="holdout='later'"):
        bm.compare(fits, holdout="trials")
    path = tmp_path / "custom.nc"
    custom_fit.save(path)
    with pytest.raises(bm.InputError, match="model=WinStay"):
        bm.load(path)
    assert bm.load(path, model=WinStay).check(draws=100).equals(custom_fit.check(draws=100))


def test_group_selection_with_certain_subjects_is_a_dirichlet_posterior():
    frequencies = selection.estimate_model_frequencies(
        np.array([[0, -100.0]] * 7 + [[-100.0, 0]] * 3)
    )
    np.testing.assert_allclose(frequencies.frequency, [8 / 12, 4 / 12])
    # The evidence is B(8, 4) for unequal frequencies, and 1/2 for each subject for equal ones.
    null_probability = 0.5**10 / (0.5**10 + 1 / 1320)
    assert frequencies.exceedance[0] == pytest.approx(
        (1 - null_probability) * stats.beta(8, 4).sf(0.5) + null_probability / 2, abs=1e-4
    )
    np.testing.assert_allclose(
        selection.estimate_model_frequencies(np.zeros((10, 3))).exceedance, 1 / 3
    )
