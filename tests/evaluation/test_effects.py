import numpy as np
import pytest
from constructed_fits import construct_fit
from scipy import stats
from scipy.special import expit

import bayes_models as bm
from bayes_models import theory

GROUPS = np.array(["control"] * 8 + ["patient"] * 4)
# Older on average among the patients, so that an unadjusted mean differs from an adjusted one.
AGES = np.array([20, 22, 25, 27, 30, 33, 36, 41, 45, 52, 60, 71])


@pytest.fixture(scope="module")
def trials():
    design = bm.designs.bernoulli(12, 60, stimuli=["left", "right"], sessions=2)
    design = design.assign(
        group=GROUPS[design.subject], age=AGES[design.subject], payoff=1 + 2 * design.session
    )
    return bm.TwoChoice(start="uniform").simulate(design, theta=0.2, eta=0.3, seed=1)


@pytest.fixture(scope="module")
def group_fit(trials):
    model = bm.TwoChoice(theta="1 + group + age", bias="1 + payoff", start="uniform")
    coefficients = {
        "theta": -2.0,
        "theta: group[T.patient]": 0.4,
        "theta: age": 0.1,
        "bias": 0.3,
        "bias: payoff": 0.5,
    }
    return construct_fit(model, trials, coefficients, sd=0.2, spread=0.1, draw_count=4000)


def get_draws(fit, term):
    return fit.idata["posterior"]["coefficient"].sel(term=term).to_numpy().ravel()


def compute_theta(fit, is_patient=1 / 3, age=None):
    z_score = 0 if age is None else (age - AGES.mean()) / AGES.std()
    return expit(
        get_draws(fit, "theta")
        + get_draws(fit, "theta: group[T.patient]") * (is_patient - 1 / 3)
        + get_draws(fit, "theta: age") * z_score
    )


def assert_summarizes(table, draws):
    expected = [
        [values.mean(), *np.quantile(values, [0.5, 0.055, 0.945])] for values in np.array(draws)
    ]
    np.testing.assert_allclose(table[["mean", "median", "lower", "upper"]], expected, rtol=1e-7)


class TestMeans:
    def test_group_means_are_adjusted_for_other_covariates(self, group_fit):
        table = group_fit.estimate_means("theta", by="group")
        assert list(table) == ["group", "mean", "median", "lower", "upper"]
        assert table["group"].tolist() == ["control", "patient"]
        assert_summarizes(table, [compute_theta(group_fit, 0), compute_theta(group_fit, 1)])

    def test_a_continuous_covariate_gives_a_grid_within_each_level(self, group_fit):
        table = group_fit.estimate_means("theta", by=["group", "age"])
        ages = np.linspace(20, 71, 25)
        assert table["age"].tolist() == pytest.approx([*ages, *ages])
        assert_summarizes(table, [compute_theta(group_fit, g, age) for g in (0, 1) for age in ages])

    def test_at_fixes_a_covariate_and_orders_levels(self, group_fit):
        at = {"age": 50, "group": ["patient", "control"]}
        table = group_fit.estimate_means("theta", by="group", at=at)
        assert_summarizes(table, [compute_theta(group_fit, 1, 50), compute_theta(group_fit, 0, 50)])

    def test_a_within_subject_covariate_takes_unobserved_values(self, group_fit):
        table = group_fit.estimate_means("bias", by="payoff", at={"payoff": [1, 2.5]})
        intercept = get_draws(group_fit, "bias")
        slope = get_draws(group_fit, "bias: payoff")
        assert_summarizes(table, [intercept - slope, intercept + 0.5 * slope])

    def test_subject_rows_match_the_posterior(self, group_fit):
        table = group_fit.estimate_means("theta", by=["subject", "group", "payoff"], label="right")
        theta = group_fit.idata["posterior"]["theta"].sel(response="right")
        assert table["group"].tolist() == GROUPS.repeat(2).tolist()
        assert_summarizes(table, theta.to_numpy().reshape(4000, 24).T)

    def test_a_function_is_applied_to_each_draw(self, group_fit):
        table = group_fit.estimate_means(lambda p: p.eta / p.theta)
        assert_summarizes(table, [expit(get_draws(group_fit, "eta")) / compute_theta(group_fit)])

    def test_a_parameter_without_an_overall_value_has_a_row_for_each_label(self, trials):
        fit = construct_fit(bm.HistoryRegression(lags=2), trials, {"response_weight[2]": 0.7})
        table = fit.estimate_means("response_weight")
        assert table["label"].tolist() == ["1", "2"]
        assert table["mean"].tolist() == pytest.approx([0, 0.7], abs=1e-6)

    def test_an_unpooled_fit_has_a_row_for_each_subject(self, trials):
        fit = construct_fit(bm.TwoChoice(pooling="none", start="uniform"), trials, {}, spread=0.1)
        assert_summarizes(
            fit.estimate_means("eta"), fit.idata["posterior"]["eta"].to_numpy().reshape(40, 12).T
        )

    def test_a_parameter_that_no_trial_informs_is_blank(self, trials):
        fit = construct_fit(bm.TwoChoice(theta=0.0, bias=0, start="uniform"), trials, {})
        assert fit.estimate_means("eta")["mean"].isna().all()

    def test_a_loaded_fit_gives_the_same_table(self, trials, tmp_path):
        model = bm.TwoChoice(theta="1 + bs(age, df=3)", start="uniform", pooling="complete")
        fit = construct_fit(model, trials, {"theta": -2.0}, sd=0.3)
        fit.save(tmp_path / "fit.nc")
        actual = bm.load(tmp_path / "fit.nc").estimate_contrasts("theta", "age")
        assert actual.equals(fit.estimate_contrasts("theta", "age"))

    @pytest.mark.parametrize(
        ("arguments", "options", "message"),
        [
            (["thetta"], {}, "must be one of 'theta'"),
            (["theta", "sex"], {}, "got 'sex'"),
            (["eta", "group"], {}, r"does not depend on 'group'.*eta='1 \+ group'"),
            (["theta", "payoff"], {}, "does not depend on 'payoff'"),
            (["eta"], {"label": "left"}, "single value"),
            (["theta"], {"at": {"age": [20, 30]}}, "must be one value"),
            (["theta"], {"at": {"age": "old"}}, "finite numbers"),
            (["theta"], {"at": {"group": "other"}}, "'other' does not name"),
            (["theta", "age"], {"at": {"age": range(10_001)}}, "limit is 10,000"),
            (["threshold"], {}, "exactly one numeric dimension"),
            ([lambda p: 1.0], {}, "one value for each draw"),
        ],
    )
    def test_invalid_arguments_are_rejected(self, group_fit, arguments, options, message):
        with pytest.raises(bm.InputError, match=message):
            group_fit.estimate_means(*arguments, **options)


class TestContrasts:
    def test_a_group_difference_is_computed_draw_by_draw(self, group_fit):
        table = group_fit.estimate_contrasts("theta", by="group", rope=0.02)
        difference = compute_theta(group_fit, 1) - compute_theta(group_fit, 0)
        assert table[["first", "second"]].to_numpy().tolist() == [["control", "patient"]]
        assert_summarizes(table, [difference])
        assert table["probability_positive"].item() == (difference > 0).mean()
        assert table["probability_in_rope"].item() == (abs(difference) <= 0.02).mean()

    @pytest.mark.parametrize(
        ("parameter", "by", "label", "term", "mean"),
        [
            ("theta", "group", None, "theta: group[T.patient]", 0.4),
            ("theta", "age", None, "theta: age", 0.1),
            ("half_life", "group", None, "theta: group[T.patient]", 0.4),
            ("d_prime", "group", None, "theta: group[T.patient]", 0.4),
            ("bias", "payoff", None, "bias: payoff", 0.5),
            ("theta", "payoff", "left", "bias: payoff", 0.5),
        ],
    )
    def test_the_bayes_factor_is_that_of_the_coefficient(
        self, group_fit, parameter, by, label, term, mean
    ):
        hierarchy = group_fit.posterior.bound_model.hierarchy
        prior_sd = hierarchy.sd[list(hierarchy.names).index(term)]
        expected = stats.norm.pdf(0, 0, prior_sd) / stats.norm.pdf(0, mean, 0.2)
        table = group_fit.estimate_contrasts(parameter, by, label=label)
        assert table["bayes_factor"].item() == pytest.approx(expected, rel=0.25)

    def test_further_columns_give_the_contrast_within_their_values(self, group_fit):
        table = group_fit.estimate_contrasts("theta", ["group", "age"], at={"age": [20, 60]})
        assert list(table)[:3] == ["age", "first", "second"]
        expected = [
            compute_theta(group_fit, 1, age) - compute_theta(group_fit, 0, age) for age in (20, 60)
        ]
        assert_summarizes(table, expected)

    def test_a_difference_through_two_parameters_has_no_bayes_factor(self, trials):
        model = bm.TwoChoice(theta="1 + group", eta="1 + group", start="uniform")
        fit = construct_fit(model, trials, {"theta": 0.0}, sd=1.0)
        table = fit.estimate_contrasts(lambda p: p.theta * p.eta, "group")
        assert table["bayes_factor"].isna().all()
        assert any("bayes_factor is blank" in note for note in table.notes)

    @pytest.mark.parametrize("rope", [0, -1, (1, 0), "wide", (1, 2, 3)])
    def test_an_invalid_rope_is_rejected(self, group_fit, rope):
        with pytest.raises(bm.InputError, match="rope must be"):
            group_fit.estimate_contrasts("theta", "group", rope=rope)


class TestDerivedQuantities:
    def test_the_half_life_of_the_operator_matches_the_closed_form(self):
        design = bm.designs.sequence([1, 1, 1, 2] * 10, labels=[1, 2])
        model = bm.TwoChoice(theta=[0.2, 0.1], start="uniform")
        fit = construct_fit(model, model.simulate(design, eta=0.5, seed=1), {"eta": 0.0})
        actual = [fit.estimate_means("half_life", label=row)["mean"].item() for row in (1, 2)]
        expected = theory.half_life(theory.two_choice([0.2, 0.1], [0.5, 0.5]), 0.75)
        assert actual == pytest.approx(expected)

    def test_a_model_without_a_state_has_no_half_life(self, trials):
        with pytest.raises(bm.InputError, match="no 'half_life'"):
            construct_fit(bm.StaticChoice(), trials, {}).estimate_means("half_life")

    def test_d_prime_excludes_lapses(self, trials):
        model = bm.StaticChoice(eta=0.25, lapse=True)
        fit = construct_fit(model, trials, {"lapse": -1.0})
        expected = 2 * stats.norm.ppf(1 / 1.25)
        assert fit.estimate_means("d_prime")["mean"].item() == pytest.approx(expected)

    def test_the_threshold_and_pse_are_those_of_a_probit_observer(self):
        design = bm.designs.concepts(bm.Concepts(3, 1, 1), 1, 300, seed=1)
        design = design.assign(is_late=np.arange(300) >= 150)
        model = bm.StaticChoice(link="probit", weights=-1.5, bias="1 + is_late")
        trials = bm.StaticChoice(link="probit").simulate(design, weights=-1.5, seed=1)
        fit = construct_fit(model, trials, {"bias": 0.3, "bias: is_late": 0.6})
        expected_pse = trials.table["x"].mean() + np.array([0.0, 0.6]) / 1.5
        pse = fit.estimate_means("pse", by="is_late")
        assert pse["mean"].tolist() == pytest.approx(expected_pse, abs=0.005)
        threshold = fit.estimate_means("threshold", at={"is_late": True})
        assert threshold["mean"].item() == pytest.approx(stats.norm.ppf(0.75) / 1.5, rel=0.01)


@pytest.mark.parametrize(
    "by", [None, "group", ["age", "group"], "subject", ["subject", "age"], ["subject", "group"]]
)
def test_a_plot_of_means_draws_every_median(group_fit, by):
    table = group_fit.estimate_means("theta", by)
    drawn = np.concatenate([line.get_ydata() for line in table.plot().lines])
    assert sorted(drawn) == sorted(table["median"])


def test_a_plot_of_contrasts_names_the_pair_and_its_bayes_factor(group_fit):
    axes = group_fit.estimate_contrasts("theta", "group", rope=0.01).plot()
    assert axes.get_yticklabels()[0].get_text() == "patient − control"
    assert axes.texts[0].get_text().startswith("  BF = ")
