"""The verdicts for the population and for each subject, from hand-made scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.special import logsumexp

import bayes_models as bm
from bayes_models.evaluation.comparison import sentences, verdicts
from bayes_models.evaluation.comparison.scores import PredictiveScores
from bayes_models.evaluation.comparison.stacking import compute_stacking_weights
from bayes_models.evaluation.comparison.tabulation import tabulate_scores

TRIAL_COUNT = 400


def tabulate_gaps(gaps, mcse=0.05):
    """Compare "learning" with "static", which each subject scores lower by its entry in `gaps`."""
    trials = bm.designs.bernoulli(len(gaps), TRIAL_COUNT, seed=0)
    noise = np.random.default_rng(0).normal(0, 0.3, (len(gaps), TRIAL_COUNT))
    advantage = noise - noise.mean(1, keepdims=True) + np.array(gaps)[:, None] / TRIAL_COUNT
    diagnostics = (np.full(len(gaps), mcse), np.zeros(len(gaps)), np.zeros(len(gaps), bool))
    scores = {
        name: PredictiveScores(elpd.ravel(), trials.subject, True, 0, *diagnostics)
        for name, elpd in {"static": 0 * noise - 0.6, "learning": advantage - 0.6}.items()
    }
    return tabulate_scores(scores, trials)


def test_a_learning_minority_is_named_while_the_population_is_undecided():
    gaps = [70, 0, -1, 80, 1, -2, 0, 69]
    tables = tabulate_gaps(gaps)
    static = tables.ranking.loc["static"]
    assert static["elpd_diff"] == pytest.approx(-217)
    interval = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert [-static["diff_upper"], -static["diff_lower"]] == pytest.approx(8 * np.array(interval))
    assert static["verdict"] == "cannot be told from the best"
    assert (static["subjects_worse"], static["subjects_better"]) == (3, 0)
    assert sentences.describe_subjects(tables) == [
        "3 of 8 subjects clearly favor learning over static: 's01', 's04', 's08'."
    ]
    population = " ".join(sentences.describe_population(tables))
    assert "do not decide whether it predicts better in the population than static" in population
    assert "lead 217.0" in population


def test_subjects_can_favor_a_model_that_loses_overall():
    tables = tabulate_gaps([90, 90, -60, 0, 90])
    assert tables.ranking["subjects_better"].tolist() == [0, 1]
    assert tables.ranking["subjects_worse"].tolist() == [0, 3]
    scores = tables.subject_scores
    assert verdicts.find_favoring_subjects(scores, ["static"], ["learning"]) == ["s03"]
    assert scores.query("subject == 's03'")["verdict"].tolist() == ["best", "better"]


def test_monte_carlo_error_is_reported_and_widens_a_subjects_test():
    tables = tabulate_gaps([60], mcse=30.0)
    assert tables.ranking.loc["static", "verdict"] == verdicts.UNDECIDED
    assert tables.ranking.loc["static", "subjects_worse"] == 0
    assert "error of up to 30.0" in sentences.describe_numerical_problems(tables, "later")[0]


def test_one_subject_has_a_verdict_but_no_group_frequencies():
    tables = tabulate_gaps([60])
    assert tables.ranking["verdict"].tolist() == ["best", "worse"]
    assert tables.ranking[["frequency", "protected_exceedance"]].isna().all(axis=None)
    assert "population" not in " ".join(sentences.describe_population(tables))


@pytest.mark.parametrize("subject_sd", [0.0, 40.0])
@pytest.mark.parametrize("subject_count", [1, 2, 3, 4, 8])
def test_equal_models_are_separated_in_at_most_five_percent(subject_count, subject_sd):
    # Each column is a run. A single subject is the whole population, so has no deviation from it.
    rng = np.random.default_rng(subject_count)
    subject = np.repeat(np.arange(subject_count), 40)
    deviations = rng.normal(0, subject_sd * (subject_count > 1), (subject_count, 4000))
    pointwise = rng.normal(size=(len(subject), 4000)) + deviations[subject] / 40
    estimate = verdicts.estimate_population_total(pointwise, subject)
    separation_rate = 2 * verdicts.is_clear_loss(estimate).mean()
    assert separation_rate < 0.065
    if subject_sd:
        assert separation_rate > 0.035


def test_a_large_group_of_equal_subjects_seldom_has_a_clear_one():
    # Each of the 1,770 pairs of models is a run.
    subject = np.repeat(np.arange(40), 40)
    pointwise = np.random.default_rng(0).normal(size=(len(subject), 60))
    is_clear_win = verdicts.contrast_subjects(pointwise, subject, np.zeros((40, 60))).is_clear_win
    has_clear_subject = (is_clear_win | is_clear_win.mT).any(0)[np.triu_indices(60, 1)]
    # Forty uncorrected tests would give 87%.
    assert has_clear_subject.mean() == pytest.approx(0.05, abs=0.025)


def test_an_impossible_response_is_a_clear_loss():
    pointwise = np.full((40, 2), -0.5)
    pointwise[3, 1] = -np.inf
    subject = np.repeat([0, 1], 20)
    contrasts = verdicts.contrast_subjects(pointwise, subject, np.zeros((2, 2)))
    assert contrasts.is_clear_win[:, 0, 1].tolist() == [True, False]
    difference = verdicts.estimate_population_total(pointwise - pointwise[:, :1], subject)
    assert verdicts.is_clear_loss(difference).tolist() == [False, True]


def test_stacking_weights_of_certain_units_are_their_proportions():
    elpd = np.array([[0, -200.0, -300]] * 7 + [[-200.0, 0, -300]] * 3)
    np.testing.assert_allclose(compute_stacking_weights(elpd), [0.7, 0.3, 0], atol=1e-5)


@given(arrays(float, (6, 3), elements=st.floats(-50, 0)), st.integers(0, 100))
def test_no_mixture_scores_above_the_stacked_one(elpd, seed):
    weights = compute_stacking_weights(elpd)
    assert weights.sum() == pytest.approx(1)
    others = np.vstack([np.eye(3), np.random.default_rng(seed).dirichlet(np.ones(3), 50)])
    other_scores = logsumexp(elpd, b=others[:, None], axis=2).sum(1)
    assert logsumexp(elpd, b=weights, axis=1).sum() >= other_scores.max() - 1e-4
