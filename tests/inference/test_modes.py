"""Default fits give competing modes their masses, or say that they cannot."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from competing_modes import MODEL, ExactPosterior

import bayes_models as bm
from bayes_models.inference import importance_targets, mode_check
from bayes_models.inference.methods import describe_sampling

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize("name", ["a", pytest.param("b", marks=pytest.mark.validate)])
def test_a_group_with_two_modes_has_the_posterior_of_quadrature(name, tmp_path):
    trials = bm.read_trials(CASES / f"two_modes_group_{name}.csv")
    MODEL.fit(trials, seed=1, progress=False).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    assert ExactPosterior.from_trials(trials).compute_max_error(fit) < 0.05
    assert fit.diagnostics.converged
    assert "The draws are from importance sampling" in str(fit.diagnostics)
    r_hat = fit.settings["runs"][0]["r_hat"]
    assert f"(maximum R-hat {r_hat:.3f}, " in describe_sampling(fit.posterior)


def test_a_subject_with_two_modes_has_the_mass_of_quadrature():
    trials = bm.read_trials(CASES / "two_modes_subject.csv")
    fit = bm.TwoChoice(start="asymptote").fit(trials, seed=1, progress=False)
    overall_logit = fit.idata["posterior"]["coefficient"].sel(term="theta")
    assert float((overall_logit < np.log(0.01 / 0.99)).mean()) == pytest.approx(0.17, abs=0.035)
    assert fit.diagnostics.converged


def test_chains_that_miss_a_mode_do_not_converge_without_a_replacement(monkeypatch):
    trials = bm.read_trials(CASES / "two_modes_subject.csv")
    monkeypatch.setattr(mode_check, "_REPLACEMENT_ESS_LEVELS", ())
    monkeypatch.setattr(mode_check, "_CHECK_ESS", 1000)
    with pytest.warns(bm.ConvergenceWarning, match="modes whose proportions could not be"):
        fit = bm.TwoChoice(start="asymptote").fit(
            trials, seed=1, chains=1, draws=500, tune=100, target_accept=0.8, progress=False
        )
    assert not fit.diagnostics.converged
    assert "discarded, and replaced by" in describe_sampling(fit.posterior)


def test_a_fit_that_is_too_large_to_check_says_so(learners, monkeypatch):
    monkeypatch.setattr(importance_targets, "MAX_EFFECT_COUNT", 1)
    with warnings.catch_warnings(action="error", category=bm.ConvergenceWarning):
        fit = bm.TwoChoice(start="uniform", pooling="complete").fit(
            learners, seed=1, progress=False
        )
    assert "Importance sampling could not check this fit" in str(fit.diagnostics)


def test_an_easy_fit_keeps_the_draws_of_nuts(learning_fit):
    assert learning_fit.settings["modes"]["status"] == "confirmed"
    assert "energy" in learning_fit.idata["sample_stats"]
    assert "The draws agreed with an independent" in describe_sampling(learning_fit.posterior)
