"""Most tests need no fit: with every parameter fixed, the replicates come from those values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from check_cases import (
    CONCEPTS,
    CUTOFF_MODEL,
    RATING_MODEL,
    STATIONARY_DESIGN,
    TWO_CHOICE_MODEL,
    VIOLATIONS,
    build_prior_fit,
    get_verdict,
    make_phased_design,
    replace_responses,
    select_rows,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logit

import bayes_models as bm
from bayes_models.common.errors import InputError
from bayes_models.evaluation.checks import counting, verdicts
from bayes_models.evaluation.checks.registry import CHECKS
from bayes_models.inference.posterior import Posterior
from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.results.fit import Fit
from bayes_models.specification.bound_model import BoundModel

FITTED = "fitted, not tested"


def get_observed(table, check, **filters):
    return select_rows(table, check, **filters)["observed"].item()


@pytest.fixture(scope="module")
def fit():
    trials = TWO_CHOICE_MODEL.simulate(bm.designs.bernoulli(8, 300, 0.7), seed=1)
    return bm.TwoChoice(start="uniform").fit(trials, seed=1, progress=False)


@pytest.fixture(scope="module")
def check_table(fit):
    return fit.check()


@pytest.fixture(scope="module")
def three_conditions():
    """The check table of three conditions with missing responses, and subject s01's trials."""
    trials = TWO_CHOICE_MODEL.simulate(
        make_phased_design((0.3, 1), (0.5, 1), (0.8, 1), subject_count=3), seed=2
    )
    trials = replace_responses(trials, True, -1, 0.05)
    frame = trials.table.assign(
        stimulus=trials.stimulus, response=trials.response, feedback=trials.feedback
    )
    return TWO_CHOICE_MODEL.check_prior(trials, draws=100), frame[trials.subject == 0]


@given(st.integers(0, 2**16), st.integers(2, 5), st.integers(1, 3), st.booleans())
def test_regression_sums_match_one_hot_arrays(seed, response_count, group_count, has_shared_cues):
    rng = np.random.default_rng(seed)
    stratum_count = 2 * group_count
    strata = rng.integers(-1, stratum_count, 40)
    responses = rng.integers(-1, response_count, (3, 40))
    cues = rng.integers(-1, response_count, 40 if has_shared_cues else (3, 40))
    expected = np.zeros((2, 3, group_count))
    for replicate, stratum in np.ndindex(3, stratum_count):
        replicate_cues = cues if has_shared_cues else cues[replicate]
        mask = (strata == stratum) & (responses[replicate] >= 0) & (replicate_cues >= 0)
        if mask.any():
            x = np.eye(response_count)[replicate_cues[mask]]
            x -= x.mean(0)
            y = np.eye(response_count)[responses[replicate, mask]]
            expected[:, replicate, stratum % group_count] += [(x * y).sum(), (x * x).sum()]
    actual = counting.compute_regression_sums(
        strata, responses, cues, stratum_count, response_count, group_count
    )
    np.testing.assert_allclose(actual, expected, atol=1e-12)


class TestStatistics:
    def test_rates_bias_and_sensitivity(self, three_conditions):
        table, frame = three_conditions
        answered = frame[(frame["response"] >= 0) & ((frame["trial"] - 1) % 300 >= 150)]
        counts = (
            pd.crosstab([answered["condition"], answered["stimulus"]], answered["response"]) + 0.5
        )
        first_rates = (counts[0] / counts.sum(axis=1)).unstack()
        p = first_rates[0].to_numpy()
        q = first_rates[1].to_numpy()
        ln_b = np.log((1 - p) * (1 - q) / (p * q)) / 2
        ln_eta = np.log((1 - p) * q / (p * (1 - q)))
        filters = {"subject": "s01"}
        hit_rates = select_rows(table, "asymptotes", label="hit_rate", **filters)
        signal_trials = answered[answered["stimulus"] == 0]
        assert hit_rates["observed"].tolist() == pytest.approx(
            (signal_trials["response"] == 0).groupby(signal_trials["condition"]).mean().tolist()
        )
        bias = select_rows(table, "bias_slope", label="ln b", **filters)
        assert bias["observed"].tolist() == pytest.approx(ln_b)
        assert bias["x"].tolist() == pytest.approx(np.log([7 / 3, 1, 1 / 4]), abs=0.2)
        slope = np.polyfit(bias["x"], ln_b, 1)[0]
        assert get_observed(table, "bias_slope", label="slope", **filters) == pytest.approx(slope)
        shift = get_observed(table, "iso_sensitivity", label="shift under unequal P", **filters)
        assert shift == pytest.approx(ln_eta[[0, 2]].mean() - ln_eta[1])

    @pytest.mark.parametrize("lag", [1, 3])
    def test_sequential_effects_are_regression_coefficients(self, three_conditions, lag):
        table, frame = three_conditions
        frame = frame.assign(
            lagged_feedback=frame["feedback"].shift(lag),
            lagged_response=frame["response"].shift(lag),
        ).dropna()
        frame = frame[frame["response"] >= 0]

        def fit_coefficient(subset, cue, *strata):
            dummies = pd.get_dummies(subset.groupby(["condition", "stimulus", *strata]).ngroup())
            columns = np.column_stack([subset[cue], dummies]).astype(float)
            return pytest.approx(np.linalg.lstsq(columns, subset["response"])[0][0])

        filters = {"subject": "s01", "condition": "all"}
        answered = frame[frame["lagged_response"] >= 0]
        assert get_observed(table, "sequential", x=lag, **filters) == fit_coefficient(
            frame, "lagged_feedback"
        )
        assert get_observed(table, "repetition", x=lag, **filters) == fit_coefficient(
            answered, "lagged_response", "lagged_feedback"
        )
        if lag == 1:
            errors = answered[answered["lagged_response"] != answered["lagged_feedback"]]
            actual = get_observed(table, "after_errors", label="after error", **filters)
            assert actual == fit_coefficient(errors, "lagged_feedback")

    def test_the_group_is_the_mean_of_its_subjects_with_a_t_interval(self, three_conditions):
        slopes = select_rows(three_conditions[0], "bias_slope", label="slope")
        group = slopes.iloc[0]
        subject_slopes = slopes["observed"].iloc[1:]
        assert (group["level"], group["paper"]) == ("group", 1)
        assert group["observed"] == pytest.approx(subject_slopes.mean())
        bounds = stats.t.interval(0.89, 2, subject_slopes.mean(), stats.sem(subject_slopes))
        assert (group["observed_lower"], group["observed_upper"]) == pytest.approx(bounds)

    def test_replicates_follow_the_theorems(self):
        design = bm.designs.bernoulli(8, 1500, 0.7)
        table = TWO_CHOICE_MODEL.check_prior(design, draws=100)
        b = 0.3 / 0.7
        p = 1 / (1 + 0.3 * b)
        q = 0.3 / (b + 0.3)
        rates = select_rows(table, "asymptotes", level="group")
        assert rates["predicted"].tolist() == pytest.approx([p, q], abs=0.01)
        # BLR 13: the differences A - B and C - D, weighted by the stimulus probabilities.
        lag_one = 0.7 * (0.2 * (1 - p) + 0.06 * p) + 0.3 * (0.06 * (1 - q) + 0.2 * q)
        actual = select_rows(table, "sequential", level="group", x=1)["predicted"].item()
        assert actual == pytest.approx(lag_one, abs=0.015)
        assert table["observed"].isna().all()
        with pytest.raises(InputError, match="with responses"):
            verdicts(table)

    def test_p_values_are_two_sided_mid_p(self):
        guesser = bm.TwoChoice(theta=0.0, bias=0, eta=0.3, start="uniform")
        responses = np.array([0] * 9 + [1] * 3 + [0, 1] * 6)
        trials = bm.designs.sequence(([1] * 12 + [2] * 12) * 2).with_responses(
            np.tile(responses, 2)
        )
        actual = select_rows(guesser.check_prior(trials, draws=4000), "asymptotes", level="subject")
        tail = stats.binom.sf(9, 12, 0.5) + stats.binom.pmf(9, 12, 0.5) / 2
        assert actual["p_value"].tolist() == pytest.approx([2 * tail, 1], abs=0.04)

    @pytest.mark.parametrize("theta", [0.001, 0.02, 0.5])
    def test_long_run_trials_do_not_depend_on_the_learning_rate(self, theta):
        model = replace(TWO_CHOICE_MODEL, theta=theta)
        trials = model.simulate(make_phased_design((0.3, 1), (0.7, 1), subject_count=1), seed=1)
        fit = build_prior_fit(model, trials)
        frame = trials.table[(trials.table["trial"] - 1) % 300 >= 150]
        expected = (frame["response"] == 1).groupby([frame["condition"], frame["stimulus"]]).mean()
        for table in (
            select_rows(fit.check(draws=100), "asymptotes", level="subject"),
            fit.asymptotes().query("quantity.str.endswith('rate')"),
        ):
            assert table["observed"].tolist() == pytest.approx(expected.tolist())

    def test_block_variance(self):
        trials = TWO_CHOICE_MODEL.simulate(
            bm.designs.repeated_block(1, 300, [1, 1, 2, 1, 2]), seed=1
        )
        block_rates = (trials.response.reshape(60, 5)[30:, [0, 1, 3]] == 0).mean(1)
        expected = block_rates.var(ddof=1) / (block_rates.mean() * (1 - block_rates.mean()) / 3)
        table = TWO_CHOICE_MODEL.check_prior(trials, draws=100)
        actual = get_observed(table, "block_variance", label="variance / binomial, 1")
        assert actual == pytest.approx(expected)

    def test_random_and_reversed_feedback(self):
        trials = TWO_CHOICE_MODEL.simulate(
            make_phased_design((0.5, 1), (0.3, 0.5), (0.7, 0.5), (0.5, 0)), seed=1
        )
        table = TWO_CHOICE_MODEL.check_prior(trials, draws=100)
        frame = trials.table.assign(is_first=trials.response == 0)
        second_half = frame[(trials.subject == 0) & frame["trial"].between(451, 600)]
        p, q = second_half.groupby("stimulus")["is_first"].mean()
        filters = {"label": "p - q", "condition": "condition=1", "subject": "s01"}
        assert get_observed(table, "uninformative_feedback", **filters) == pytest.approx(p - q)
        group_rows = select_rows(table, "uninformative_feedback", level="group")
        assert set(group_rows["condition"]) == {"condition=1", "condition=2"}
        assert group_rows["predicted"].abs().max() < 0.06
        reversed_sensitivity = select_rows(table, "reversed_feedback", level="group")["predicted"]
        assert reversed_sensitivity.tolist() == pytest.approx([-np.log(0.09), 0], abs=0.3)

    def test_alpha_prime_and_the_psychometric_function(self):
        trials = CUTOFF_MODEL.simulate(bm.designs.concepts(CONCEPTS, 1, 400), seed=1)
        table = CUTOFF_MODEL.check_prior(trials)
        x = trials.table["x"]
        is_first = trials.response == 0
        pooled_sd = np.sqrt((x[is_first].var(ddof=0) + x[~is_first].var(ddof=0)) / 2)
        expected = (x[is_first].mean() - x[~is_first].mean()) / pooled_sd
        assert get_observed(table, "alpha_prime", level="subject") == pytest.approx(expected)
        binned = pd.DataFrame({"x": x, "is_first": is_first}).groupby(pd.qcut(x, 8)).mean()
        curve = select_rows(table, "psychometric", level="subject")[["x", "observed"]]
        assert curve.to_numpy() == pytest.approx(binned.to_numpy())

    def test_stated_probabilities(self):
        trials = RATING_MODEL.simulate(bm.designs.concepts(CONCEPTS, 1, 200), seed=1)
        trials = trials.assign(prior_log_odds=0.3)
        table = RATING_MODEL.check_prior(trials)
        ratings = trials.table["probability"]
        bayesian_log_odds = trials.table["llr"] + 0.3
        coefficients = [
            get_observed(table, "log_odds", label=label) for label in ("slope", "intercept")
        ]
        assert coefficients == pytest.approx(np.polyfit(bayesian_log_odds, logit(ratings), 1))
        expected = expit(bayesian_log_odds[ratings.between(0.599, 0.695)]).mean()
        assert get_observed(table, "calibration", x=0.65) == pytest.approx(expected)


@pytest.fixture(scope="module")
def null_tables():
    """A cache of check tables without a violation, since cases share models and designs."""
    return {}


@pytest.mark.parametrize("name", CHECKS)
def test_an_injected_violation_is_detected(name, null_tables, monkeypatch):
    model, design, inject_violation = VIOLATIONS[name]
    trials = model.simulate(design, seed=3)
    cache_key = (id(model), id(design))
    if cache_key not in null_tables:
        null_tables[cache_key] = build_prior_fit(model, trials).check(draws=200)
    assert get_verdict(null_tables[cache_key], name) == "holds"
    # The other checks have just been run on this design.
    monkeypatch.setattr("bayes_models.evaluation.checks.runner.CHECKS", {name: CHECKS[name]})
    table = build_prior_fit(model, inject_violation(trials)).check(draws=200)
    assert get_verdict(table, name) == "fails"
    assert table.plot(check=name).get_title(loc="left").count("model: fails")


class TestFit:
    def test_only_what_the_parameters_match_is_marked_fitted(self, check_table):
        verdict_by_check = verdicts(check_table).set_index("check")["verdict"]
        assert verdict_by_check["asymptotes"] == FITTED
        assert set(verdict_by_check.drop("asymptotes")) == {"holds"}

    def test_a_rival_with_a_bias_for_each_condition_does_not_test_the_slope(self):
        trials = TWO_CHOICE_MODEL.simulate(make_phased_design((0.4, 1), (0.6, 1)), seed=1)
        free = build_prior_fit(bm.StaticChoice(bias="1 + C(condition)", eta=0.3), trials).check(
            draws=100
        )
        tied = build_prior_fit(bm.StaticChoice(bias="1", eta=0.3), trials).check(draws=100)
        assert set(select_rows(free, "bias_slope", level="group")["status"]) == {FITTED}
        assert (
            select_rows(tied, "bias_slope", level="group", label="slope")["status"].item()
            == "tested"
        )
        assert set(select_rows(free, "iso_sensitivity")["status"]) == {"tested"}

    def test_notes_give_the_reasons_for_skipped_checks(self, check_table):
        reasons = check_table.attrs["left_out"]
        assert set(reasons) | set(check_table["check"]) == set(CHECKS)
        assert "two conditions" in reasons["bias_slope"]
        assert "repeated" in reasons["block_variance"]
        assert (
            "Left out reversed_feedback: no condition has reversed feedback." in check_table.notes
        )

    def test_a_seed_fixes_the_table(self, fit, check_table):
        assert fit.check().equals(check_table)
        assert not fit.check(seed=1)["predicted"].equals(check_table["predicted"])

    def test_held_out_responses_do_not_reach_the_refit(self, fit):
        corrupted = replace_responses(fit.trials, fit.trials.table["trial"] > 210, 1, 0.3)
        table = Fit(Posterior(BoundModel(fit.model, corrupted), fit.idata)).check(holdout=0.3)
        assert set(table["status"]) == {"held out"}
        rates = select_rows(table, "asymptotes", level="group")
        assert rates["n"].sum() == 8 * 90
        assert rates["predicted"].iloc[0] == pytest.approx(1 / (1 + 0.09 / 0.7), abs=0.04)
        assert get_verdict(table, "asymptotes") == "fails"

    def test_the_forms_of_holdout_agree(self, fit, monkeypatch):
        refit_masks = []
        monkeypatch.setattr(
            "bayes_models.evaluation.comparison.cross_validation.refit_without",
            lambda *arguments: refit_masks.append(arguments[2]) or fit.posterior,
        )
        mask = fit.trials.table["trial"] > 240
        for holdout in (0.2, "trial > 240", mask, {"trial": list(range(241, 301))}):
            fit.check(holdout=holdout, draws=100)
        np.testing.assert_array_equal(refit_masks, [mask] * 4)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"holdout": 1.5}, "proportion of final trials"),
            ({"holdout": [True, False]}, "2,400 trials"),
            ({"holdout": "trial > 0"}, "Leave some"),
            ({"holdout": "trial > 999"}, "no trial"),
            ({"holdout": {"session": 7}}, "holdout= asks for"),
            ({"holdout": "phase == 1"}, "holdout= cannot be applied"),
            ({"replicates": "onestep"}, "'one-step'"),
            ({"draws": 10}, "at least 100; got 10"),
            ({"probability": 95}, "between 0 and 1"),
            ({"by": "block"}, "by= names"),
        ],
    )
    def test_invalid_options_are_rejected(self, fit, options, message):
        with pytest.raises(InputError, match=message):
            fit.check(**options)

    def test_plots(self, check_table):
        axes = check_table.plot()
        assert len(axes) == check_table["check"].nunique()
        ax = check_table.plot(check="sequential", subject="s02")
        assert axes[0].figure.legends[0].texts[0].get_text() == "model, with 89% band"
        expected = select_rows(check_table, "sequential", subject="s02")["observed"]
        assert any(np.array_equal(line.get_ydata(), expected) for line in ax.lines)
        for options in ({"check": "confusions"}, {"subject": "nobody"}):
            with pytest.raises(InputError):
                check_table.plot(**options)


def test_one_step_replicates_condition_on_the_observed_responses():
    model = bm.CriterionLearning(bias=0, eta=0.3, step=0.3, leak=0.9)
    trials = model.simulate(STATIONARY_DESIGN, seed=1)
    fit = build_prior_fit(model, replace_responses(trials, True, 1))
    free = fit.check(replicates="free", draws=100)
    one_step = fit.check(replicates="one-step", draws=100)
    hit_rates = [
        select_rows(trials, "asymptotes", level="group")["predicted"].iloc[0]
        for trials in (free, one_step)
    ]
    assert hit_rates[0] > 0.85 > 0.7 > hit_rates[1]
    assert "one-step" in free.attrs["left_out"]["calibration"]
    assert "calibration" in set(one_step["check"])


def test_trials_without_feedback():
    design = bm.designs.bernoulli(2, 200, 0.5, feedback=[[0, 0], [0, 0]])
    model = bm.StaticChoice(bias=0, eta=0.3)
    table = model.check_prior(model.simulate(design, seed=1), draws=100)
    assert table.attrs["left_out"]["sequential"] == "there was no feedback"
    assert {"asymptotes", "repetition"} <= set(table["check"])


@pytest.mark.parametrize("name", MODEL_CLASSES)
def test_every_model_on_ragged_subjects_with_missing_responses(name):
    is_continuous = name in ("CutoffObserver", "KernelLearner", "ProbabilityJudgement")
    design = (
        bm.designs.concepts(CONCEPTS, 3, 120)
        if is_continuous
        else bm.designs.bernoulli(3, 120, 0.7)
    )
    trials = (RATING_MODEL if name == "ProbabilityJudgement" else TWO_CHOICE_MODEL).simulate(
        design, seed=1
    )
    # The second subject has one trial, and the third only ever gives one response.
    trials = replace_responses(replace_responses(trials, trials.subject == 2, 0), True, -1, 0.05)
    if not is_continuous:
        trials = trials.select((trials.subject != 1) | (trials.table["trial"] == 1).to_numpy())
    model = MODEL_CLASSES[name]()
    fit = build_prior_fit(model, trials)
    tables = [fit.check(replicates=mode, draws=100) for mode in ("free", "one-step")]
    for table in (*tables, model.check_prior(trials, draws=100)):
        assert table[["observed", "predicted", "lower", "upper"]].notna().all(axis=None)
        assert table["p_value"].between(0, 1, inclusive="right").all()
        assert set(verdicts(table)["check"]) == set(table["check"])
