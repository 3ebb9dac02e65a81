"""The asymptote tables, and the conditions that split the trials."""

import numpy as np
import pandas as pd
import pytest
from model_cases import MODEL_CASES, build_fit_at_effects

import bayes_models as bm
from bayes_models.trials import conditions


def test_predictions_are_equations_6_to_8_for_each_draw(learning_fit, learners):
    subject_trials = learners.table.query("subject == 's03' and condition == 2")
    proportion = (subject_trials["stimulus"] == "left").mean()
    posterior = learning_fit.idata["posterior"].to_dataset().sel(subject="s03")
    # The table uses 1,000 evenly spaced draws.
    posterior = posterior.stack(all=("chain", "draw")).isel(
        all=np.linspace(0, 3999, 1000, dtype=int)
    )
    b = (1 - proportion) / proportion * np.exp(posterior["bias"])
    eta = posterior["eta"]
    table = (
        learning_fit.asymptotes()
        .query("subject == 's03' and condition == 'condition=2'")
        .set_index("quantity")
    )
    expected = [(1 / (1 + b * eta)).mean(), (eta / (b + eta)).mean(), b.mean(), (eta**2).mean()]
    np.testing.assert_allclose(table["predicted"], expected, rtol=1e-9)
    assert set(table["status"]) == {"tested"}
    assert table["P"].iloc[0] == proportion

    counted_trials = subject_trials.tail(75)
    assert table.loc["b", "n"] == 75
    hit_rate = (counted_trials.query("stimulus == 'left'")["response"] == "left").mean()
    assert table.loc["hit_rate", "observed"] == pytest.approx(hit_rate)


def test_a_single_probability_is_fitted_not_tested():
    case = MODEL_CASES["TwoChoice"]
    fit = build_fit_at_effects(case.model, case.simulate_trials(trials=400), [-1.4, 0.4, -0.8])
    # The subjects share their parameters, so only their mean is matched.
    statuses = fit.asymptotes().groupby("level")["status"].agg(set).to_dict()
    assert statuses == {"group": {"fitted, not tested"}, "subject": {"tested"}}


def test_the_contingent_root_is_reported_with_the_simulated_mean():
    # With these rates the root is (0.784, 0.476), and the stationary means are (0.84, 0.71).
    model = bm.ResponseContingent(start="uniform", theta=[[0.3, 0.003], [0.003, 0.3]])
    design = bm.designs.sequence(np.random.default_rng(0).permutation([1] * 1100 + [2] * 900))
    table = build_fit_at_effects(
        model, model.simulate(design, eta=0.5, seed=1), [0.0], draws=200
    ).asymptotes()
    np.testing.assert_allclose(table["predicted"][:2], [0.784, 0.476], atol=0.002)
    np.testing.assert_allclose(table["simulated"][:2], [0.84, 0.71], atol=0.04)
    assert "approximate" in repr(table)


@pytest.mark.parametrize("column", ["named", "session", "absent"])
def test_trials_are_never_pooled_over_probabilities(column):
    table = bm.designs.blocked(4, 900, p=[0.2, 0.8, 0.5], seed=1).table.drop(columns="block")
    true_condition = table.pop("condition").to_numpy()
    extra_columns = {
        "named": {"odds": true_condition},
        "session": {"session": true_condition},
        "absent": {},
    }[column]
    split = conditions.split_conditions(bm.read_trials(table.assign(response=1, **extra_columns)))
    counts = pd.crosstab([table["subject"], split.code], true_condition)
    assert counts.max(axis=1).sum() / len(table) > (0.95 if column == "absent" else 0.999)
    assert len(counts) == 12


def test_a_stationary_schedule_is_one_condition_and_a_markov_one_is_flagged():
    bernoulli_split = conditions.split_conditions(bm.designs.bernoulli(50, 1000, p=0.7))
    markov_split = conditions.split_conditions(bm.designs.markov())
    assert (bernoulli_split.labels, bernoulli_split.is_independent) == (("all",), True)
    assert (markov_split.labels, markov_split.is_independent) == (("all",), False)


def test_the_psychometric_function_shifts_with_the_set_as_equation_49_says():
    case = MODEL_CASES["Discrimination"]
    fit = build_fit_at_effects(
        case.model, case.simulate_trials(subjects=1, trials=200), [-1.4, 0.0, 0.0]
    )
    table = fit.psychometric(p={1: 1, 2: 1, 3: 1, 4: 0})
    positions = np.array([0, 1, 2.5, 3])
    similarity = np.exp(-abs(positions[:, None] - positions[:3]))
    np.testing.assert_allclose(
        table["mean"][::2], similarity[:, :2].sum(1) / similarity.sum(1), atol=1e-9
    )
    assert (table["change"][::2] > 0).all()
    assert table.plot().get_ylabel() == "p(2)"
    np.testing.assert_allclose(
        fit.similarity()["mean"], np.exp(-abs(positions[:, None] - positions)).ravel(), atol=1e-9
    )


def test_the_roc_shows_the_groups_rates_in_each_condition(learning_fit):
    table = learning_fit.asymptotes()
    (observed,) = [line for line in table.plot()[1].lines if line.get_label() == "observed"]
    hit_rate = table.query("level == 'group' and quantity == 'hit_rate'")["observed"]
    np.testing.assert_allclose(observed.get_ydata(), hit_rate)
