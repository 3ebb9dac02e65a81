"""Fits recover known values, are reproducible, and retry when their diagnostics fail."""

import warnings

import arviz as az
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import bayes_models as bm
from bayes_models.inference import diagnostics, fitting
from bayes_models.inference.posterior import Posterior

FIT_OPTIONS = {"seed": 1, "progress": False}


def fit_briefly(model, trials, **options):
    """One short attempt, for tests that do not depend on convergence."""
    defaults = {"chains": 2, "draws": 190, "tune": 120, "target_accept": 0.8}
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        return model.fit(trials, **FIT_OPTIONS | defaults | options)


def get_group_rows(fit, parameter):
    table = fit.summary(probability=0.995)
    return table[(table["level"] == "group") & (table["parameter"] == parameter)]


def assert_covers(rows, truth):
    assert ((rows["lower"] < truth) & (truth < rows["upper"])).all(), rows


def test_the_group_is_recovered_under_the_users_labels(learning_fit):
    posterior = learning_fit.idata["posterior"]
    assert posterior["theta"].dims == ("chain", "draw", "subject", "response")
    assert list(posterior["response"].values) == ["left", "right"]
    assert_covers(get_group_rows(learning_fit, "theta"), [0.2, 0.1])
    assert_covers(get_group_rows(learning_fit, "eta"), 0.3)
    assert_covers(get_group_rows(learning_fit, "bias"), np.log(0.5))
    np.testing.assert_allclose(
        posterior["bias"],
        np.log(posterior["theta"][..., 1] / posterior["theta"][..., 0]),
        atol=1e-12,
    )
    assert "favours the response 'right'" in repr(learning_fit.summary())


def test_the_summary_agrees_with_arviz(learning_fit):
    expected = az.summary(learning_fit.idata, var_names=["eta"], round_to="none")
    actual = learning_fit.summary().query("parameter == 'eta' and level == 'subject'")
    column_names = {"mean": "mean", "lower": "eti89_lb", "r_hat": "r_hat", "ess_bulk": "ess_bulk"}
    np.testing.assert_allclose(
        actual[list(column_names)], expected[list(column_names.values())], rtol=2e-3
    )


@pytest.mark.parametrize(("start", "theta"), [("uniform", 0.02), ("asymptote", 1e-9)])
def test_the_default_start_follows_the_data(start, theta):
    design = bm.designs.bernoulli(8, 1000, p=0.7)
    trials = bm.TwoChoice(start=start).simulate(design, theta=theta, eta=0.3, seed=3)
    fit = fit_briefly(bm.TwoChoice(), trials)
    novice_proportion = float(fit.idata["posterior"]["novice"].mean())
    assert novice_proportion == pytest.approx(float(start == "uniform"), abs=0.1)
    assert_covers(get_group_rows(fit, "eta"), 0.3)
    assert abs(float(fit.idata["posterior"]["theta"].median()) - theta) < 0.005


def test_a_seed_gives_the_same_draws_on_any_number_of_cores(learners):
    trials = learners.select((learners.subject < 3) & (learners.table["trial"] <= 60))
    serial, parallel = (
        fit_briefly(bm.TwoChoice(), trials, draws=20, tune=20, cores=cores) for cores in (1, 2)
    )
    assert serial.idata["posterior"].equals(parallel.idata["posterior"])


def test_one_subject_has_the_posterior_that_a_grid_gives(learners):
    single_subject = learners.select(learners.subject == 0)
    model = bm.TwoChoice(
        start="uniform", bias=0, eta=0.3, priors={"theta": {"mean": -1, "sd": 0.5, "upper": 0.5}}
    )
    grid = np.linspace(-3, 1, 33)
    rates = 0.5 * expit(grid)
    log_density = stats.norm.logpdf(grid, -1, 0.5) + [
        model.log_likelihood(single_subject, theta=rate).sum() for rate in rates
    ]
    table = model.fit(single_subject, **FIT_OPTIONS).summary().set_index("parameter")
    assert table.loc["theta", "mean"].iloc[0] == pytest.approx(
        np.average(rates, weights=np.exp(log_density - log_density.max())), rel=0.03
    )
    assert table.loc["eta", "note"] == "fixed"


def test_pooling_orders_how_much_subjects_differ(learners, learning_fit):
    def compute_between_subject_sd(fit):
        return float(fit.idata["posterior"]["eta"].mean(("chain", "draw")).std())

    unpooled_fit, pooled_fit = (
        fit_briefly(bm.TwoChoice(start="uniform", pooling=pooling), learners)
        for pooling in ("none", "complete")
    )
    assert (
        compute_between_subject_sd(unpooled_fit)
        > 2 * compute_between_subject_sd(learning_fit)
        > 1e-6
        > compute_between_subject_sd(pooled_fit)
    )
    assert len(learning_fit.summary().plot(unpooled=unpooled_fit.summary())) == 5


def test_a_fit_that_does_not_converge_warns_with_the_remedy(learners):
    with pytest.warns(bm.ConvergenceWarning, match="more draws="):
        fit = bm.TwoChoice().fit(learners, draws=50, tune=50, chains=2, **FIT_OPTIONS)
    assert not fit.diagnostics.converged
    assert fit.idata["posterior"].sizes["draw"] == 50


def test_degenerate_subjects_are_fitted_and_uninformed_parameters_are_marked(learners):
    table = learners.table
    table.loc[table["subject"] == "s01", "response"] = "left"
    table.loc[table["subject"] == "s02", "response"] = None
    table.loc[(table["subject"] == "s03") & (table["trial"] == 300), "session"] = np.nan
    table["session"] = table["session"].astype(float).fillna(2)
    trials = bm.read_trials(table[(table["subject"] != "s04") | (table["trial"] == 1)])
    summary = (
        bm.TwoChoice(start="uniform").fit(trials, **FIT_OPTIONS).summary().set_index("subject")
    )
    assert set(summary.loc[["s02", "s04"], "note"]) == {"no trial informs it"}
    assert summary.loc["s02", "mean"].isna().all()
    assert set(summary.loc["s05", "note"]) == {""}


def test_covariates_within_and_between_subjects_are_recovered():
    design = bm.designs.bernoulli(8, 1000, p=0.5, sessions=3)
    design = design.assign(
        payoff=2.0 * design.session, age=np.where(design.subject < 4, "old", "young")
    )
    model = bm.TwoChoice(start="uniform", bias="1 + payoff", eta="1 + age")
    truth = {
        "bias": {"Intercept": -0.5, "payoff": 0.25},
        "eta": {"Intercept": -1.5, "age[T.young]": 1.0},
    }
    fit = fit_briefly(model, model.simulate(design, theta=0.1, seed=1, **truth))
    assert_covers(get_group_rows(fit, "bias_slope"), 0.25)
    assert_covers(get_group_rows(fit, "eta_contrast"), 1.0)
    assert_covers(get_group_rows(fit, "bias"), [-0.5, 0, 0.5])
    assert get_group_rows(fit, "bias_slope")["sd"].item() < 0.05
    assert fit.idata["posterior"]["bias"].dims[2:] == ("subject", "cell")
    assert set(fit.asymptotes()["condition"]) == {"payoff=0", "payoff=2", "payoff=4"}

    # Other covariate values are placed on the scale of the fit's own.
    high_payoff_design = design.assign(payoff=8.0 + design.session / 1e3)
    rate = (model.simulate(high_payoff_design, fit, seed=1).response == 1).mean()
    assert rate == pytest.approx(
        (model.simulate(high_payoff_design, theta=0.1, seed=1, **truth).response == 1).mean(),
        abs=0.07,
    )


def test_states_follow_the_update_for_each_draw(learning_fit, learners):
    posterior = learning_fit.idata["posterior"].sel(subject="s01")
    theta = posterior["theta"].values.reshape(-1, 2)
    eta = posterior["eta"].values.ravel()
    own_stimuli = learners.stimulus[learners.subject == 0]
    # BLR 6 and 8 give the start of a practised observer.
    b = own_stimuli.mean() / (1 - own_stimuli.mean()) * theta[:, 1] / theta[:, 0]
    hit = np.where(posterior["novice"].values.ravel(), 0.5, 1 / (1 + b * eta))
    for stimulus in learners.stimulus[:40]:
        hit = hit + theta[:, 0] * (1 - hit) if stimulus == 0 else hit * (1 - eta * theta[:, 1])
    table = learning_fit.states("s01", draws=4000).query(
        "n == 41 and stimulus == 'left' and response == 'left'"
    )
    assert table["mean"].item() == pytest.approx(hit.mean(), rel=1e-9)
    assert table["lower"].item() == pytest.approx(np.quantile(hit, 0.055), rel=1e-9)


def test_simulation_from_a_fit_preserves_missing_responses_and_samples_new_subjects(
    learning_fit, learners
):
    incomplete_trials = learners.with_responses(
        np.where(np.arange(len(learners)) % 7, learners.response, -1)
    )
    assert (
        (bm.TwoChoice().simulate(incomplete_trials, learning_fit, seed=1).response < 0)
        == (incomplete_trials.response < 0)
    ).all()
    design = bm.designs.bernoulli(30, 400, p=0.5, stimuli=["left", "right"])
    full_confusion = bm.TwoChoice().simulate(design, learning_fit, eta=1, seed=1)
    fitted_confusion = bm.TwoChoice().simulate(design, learning_fit, seed=1)
    assert (full_confusion.response == full_confusion.stimulus).mean() == pytest.approx(
        0.5, abs=0.02
    )
    assert (fitted_confusion.response == fitted_confusion.stimulus).mean() == pytest.approx(
        0.747, abs=0.04
    )


def test_priors_for_reports_overrides_and_their_reasons(learners):
    table = bm.TwoChoice(priors={"set": "wide", "eta": {"mean": 1}}).priors_for(learners)
    priors = table.set_index(["parameter", "fields"])["prior"]
    assert (priors["eta", "mean, sd"], priors["theta", "spread"]) == (
        "Normal(1, 3)",
        "HalfNormal(2)",
    )
    reasons = table.set_index(["parameter", "fields"])["reason"]
    assert reasons["eta", "mean, sd"] == "Given by the user. Twice the default."
    assert reasons["theta", "spread"] == "Twice the default."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed= must be an integer of at least 0; got -1"),
        ({"draws": 100.5}, "draws= must be an integer of at least 2; got 100.5"),
        ({"tune": 9}, "tune= must be an integer of at least 10; got 9"),
        ({"chains": 0}, "chains= must be an integer of at least 1; got 0"),
        ({"cores": "2"}, "cores= must be an integer of at least 1; got '2'"),
        ({"target_accept": 1}, r"target_accept= must be a number in \(0, 1\); got 1"),
    ],
)
def test_invalid_sampler_options_are_rejected(learners, options, message):
    with pytest.raises(bm.InputError, match=message):
        bm.TwoChoice().fit(learners, **options)


@pytest.mark.parametrize("can_extend", [True, False])
def test_chains_with_low_ess_are_extended_only_if_they_agree(learners, monkeypatch, can_extend):
    trials = learners.select(learners.subject < 3)
    model = bm.TwoChoice(start="uniform", bias=0)
    options = {"chains": 1, "tune": 100, "target_accept": 0.8}
    original = fit_briefly(model, trials, draws=100, **options)
    # With an ESS of 3 per draw, 100 draws fail and 200 pass.
    monkeypatch.setattr(fitting, "_DEFAULT_DRAW_COUNT", 100)
    monkeypatch.setattr(diagnostics.Diagnostics, "can_extend", can_extend)
    monkeypatch.setattr(
        Posterior,
        "diagnostics",
        property(
            lambda posterior: diagnostics.Diagnostics(
                1.0, 3.0 * posterior.settings["draws"], 1000.0, divergences=0, worst="eta"
            )
        ),
    )
    fit = model.fit(trials, **FIT_OPTIONS, **options)
    assert (fit.settings["attempts"], fit.settings["draws"]) == (2, 200)
    for group_name, name in [("posterior", "eta"), ("sample_stats", "energy")]:
        values = fit.idata[group_name][name]
        assert list(values["draw"]) == list(range(200))
        assert np.array_equal(values[:, :100], original.idata[group_name][name]) == can_extend


def test_a_low_tail_ess_is_not_convergence():
    assert diagnostics.Diagnostics(1.0, 4000, 400, 0, "eta").converged
    assert not diagnostics.Diagnostics(1.0, 4000, 399, 0, "eta").converged
