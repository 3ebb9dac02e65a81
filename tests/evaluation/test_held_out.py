"""Scores of held-out subjects, sessions and later trials, against quadrature."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import log_expit, logsumexp

import bayes_models as bm
from bayes_models.evaluation.comparison import coverage, cross_validation, held_out, reweighting
from bayes_models.specification.bound_model import BoundModel

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning")

SESSION_COUNT = 10
SESSION_LENGTH = 4
POSITION = np.arange(SESSION_COUNT * SESSION_LENGTH)
# Each subject's probability of repeating a response.
GROUPS = {"varied": [0.2, 0.5, 0.6, 0.7, 0.95], "alike": [0.7] * 5, "single": [0.8]}
# The held-out trials of each unit. Short sessions make the state's carry-over matter.
UNITS = {
    "subjects": [POSITION >= 0],
    "later": [POSITION >= 28],
    "sessions": [fold == POSITION // SESSION_LENGTH % 2 for fold in range(2)],
}


class Repeater(bm.CustomModel):
    """`logit` is the log odds of repeating the previous response."""

    logit: Any = bm.free(mean=0.0, sd=1.0, spread=0.5)

    def initial(self, stimuli, responses):
        return [0.0, 0.0]

    def logits(self, state, trial, p, xp):
        return p.logit * state

    def step(self, state, trial, p, xp):
        return trial.response


def create_responses(group):
    """Return (subject, trial), with exactly the group's proportions of repeats."""
    rng = np.random.default_rng(0)
    is_switch = [rng.permutation(p * len(POSITION) <= POSITION) for p in GROUPS[group]]
    return np.cumsum(is_switch, axis=1) % 2


@cache
def fit_repeater(group, pooling):
    responses = create_responses(group)
    design = bm.designs.bernoulli(len(responses), SESSION_LENGTH, sessions=SESSION_COUNT)
    trials = design.with_responses(responses.ravel())
    return Repeater(pooling=pooling).fit(trials, seed=1, tune=200, cores=1, progress=False)


def integrate_score(responses, pooling, subject, is_held_out):
    """Return the log predictive density of a subject's held-out responses, on a grid."""
    mean = np.linspace(-4, 4, 49)[:, None, None]
    spread = np.linspace(0.05, 2.45, 25)[:, None]
    offset = np.linspace(-5, 5, 81)
    logit = {"partial": mean + spread * offset, "complete": mean + 0 * offset, "none": offset}
    log_prior = (stats.norm.logpdf(mean) + stats.halfnorm.logpdf(spread, scale=0.5))[..., 0]
    log_repeat = log_expit(logit[pooling])
    log_switch = log_expit(-logit[pooling])

    def sum_log_likelihood(sequence, is_scored, is_visible):
        is_informed = is_scored[1:] & is_visible[:-1]
        switch_count = np.diff(sequence)[is_informed].astype(bool).sum()
        repeat_count = is_informed.sum() - switch_count
        guess_count = is_scored.sum() - is_informed.sum()
        return repeat_count * log_repeat + switch_count * log_switch + guess_count * np.log(0.5)

    def integrate_offset(log_likelihood):
        return logsumexp(log_likelihood, b=stats.norm.pdf(offset), axis=-1)

    every = POSITION >= 0
    log_group = log_prior + sum(
        integrate_offset(sum_log_likelihood(sequence, every, every))
        for sequence in np.delete(responses, subject, axis=0)
    )
    training = sum_log_likelihood(responses[subject], ~is_held_out, ~is_held_out)
    joint = training + sum_log_likelihood(responses[subject], is_held_out, every)
    return logsumexp(log_group + integrate_offset(joint)) - logsumexp(
        log_group + integrate_offset(training)
    )


def integrate_scores(group, pooling, holdout):
    responses = create_responses(group)
    pooling = "none" if len(responses) == 1 else pooling
    return [
        sum(integrate_score(responses, pooling, subject, mask) for mask in UNITS[holdout])
        for subject in range(len(responses))
    ]


def score_subjects(fit, holdout, **options):
    masks = cross_validation.build_folds(fit.posterior.bound_model, holdout, 0.7, 2)
    scores = held_out.score_held_out(fit.posterior, masks, cores=1, **options)
    return np.bincount(fit.trials.subject, np.nan_to_num(scores.elpd)), scores


@pytest.mark.parametrize(
    ("group", "pooling", "holdout"),
    [
        ("varied", "partial", "subjects"),
        ("varied", "partial", "later"),
        ("varied", "partial", "sessions"),
        ("alike", "partial", "subjects"),
        ("varied", "complete", "later"),
        ("varied", "complete", "sessions"),
        ("varied", "none", "subjects"),
        ("varied", "none", "later"),
        ("single", "partial", "subjects"),
        ("single", "partial", "later"),
    ],
)
def test_scores_match_quadrature_and_seldom_need_a_refit(group, pooling, holdout):
    actual, scores = score_subjects(fit_repeater(group, pooling), holdout)
    error = abs(actual - integrate_scores(group, pooling, holdout))
    assert (error < np.minimum(4 * scores.mcse + 0.01, 0.5)).all(), (error, scores.mcse)
    assert scores.is_refitted.sum() <= 1


@pytest.mark.parametrize(
    ("group", "pooling", "holdout"),
    [("single", "partial", "sessions"), ("alike", "partial", "subjects")],
)
def test_an_imprecise_score_is_refitted_and_matches_quadrature(
    group, pooling, holdout, monkeypatch
):
    estimate_from_fit = reweighting.estimate_from_fit
    failed_calls = iter(range(2))

    def fail_first_unit(ratios):
        has_failed = next(failed_calls, None) is not None
        return reweighting.HeldOutScore(0.0, 9.0, 1.5) if has_failed else estimate_from_fit(ratios)

    monkeypatch.setattr(reweighting, "estimate_from_fit", fail_first_unit)
    with ThreadPoolExecutor(1) as executor:
        actual, scores = score_subjects(fit_repeater(group, pooling), holdout, executor=executor)
    np.testing.assert_allclose(actual, integrate_scores(group, pooling, holdout), atol=0.25)
    assert scores.is_refitted[0]
    assert scores.mcse[0] < 0.15


@pytest.mark.parametrize(
    ("group", "poolings", "expected"),
    [
        ("alike", ["partial", "partial"], "subjects"),
        ("varied", ["partial", "none"], "later"),
        ("varied", ["complete", "partial"], "later"),
        ("single", ["partial", "partial"], "later"),
    ],
)
def test_default_holds_out_subjects_only_from_a_partially_pooled_group(group, poolings, expected):
    fits = dict(zip("ab", (fit_repeater(group, pooling) for pooling in poolings), strict=True))
    table = bm.compare(fits, cores=1)
    assert set(table["held_out"]) == {expected}
    assert set(table["n"]) == {len(GROUPS[group]) * UNITS[expected][0].sum()}
    assert table.subject_scores[["mcse", "pareto_k"]].notna().all(axis=None)


def test_scores_do_not_depend_on_cores_and_a_prior_prediction_is_named():
    fits = {"pooled": fit_repeater("alike", "partial"), "alone": fit_repeater("alike", "none")}
    table = bm.compare(fits, holdout="subjects", cores=1)
    assert table.equals(bm.compare(fits, holdout="subjects", cores=3))
    assert "Under alone no other subject informs" in repr(table)


@given(st.floats(0.1, 3.0), st.floats(-500, 500))
def test_bridge_sampling_recovers_a_ratio_of_normalizing_constants(distance, log_ratio):
    # Two unit normals, at `distance` from each other.
    noise = np.random.default_rng(0).normal(size=(2, 1000))
    fit, refit = log_ratio + distance * noise + np.array([[1], [-1]]) * distance**2 / 2
    elpd, mcse = reweighting.estimate_from_fit_and_refit(
        reweighting.LogRatios(fit, fit), reweighting.LogRatios(refit, refit)
    )
    assert abs(elpd - log_ratio) < 4 * mcse < 0.5


def test_collapsed_weights_have_a_large_monte_carlo_error():
    fit, refit = 12 * np.random.default_rng(0).normal(size=(2, 1000)) + np.array([[72], [-72]])
    fit_ratios = reweighting.LogRatios(fit, fit)
    score = reweighting.estimate_from_fit(fit_ratios)
    assert score.pareto_k > 1
    assert score.mcse > 1
    _, mcse = reweighting.estimate_from_fit_and_refit(
        fit_ratios, reweighting.LogRatios(refit, refit)
    )
    assert mcse > 1


@pytest.mark.parametrize(
    ("holdout", "pooling", "expected"),
    [
        (
            "later",
            "partial",
            ["3 of the 9 scored trials are of conditions that the", "3 of the 9 scored .* no tr"],
        ),
        ("later", "none", ["6 of the 9 scored trials are of conditions that no training"]),
        ("subjects", "partial", ["3 of the 30 scored trials are of conditions that no training"]),
    ],
)
def test_trials_of_untrained_conditions_are_counted(holdout, pooling, expected):
    conditions = list("aaaaaaabbb" + "bbbbaaaaaa" + "aaaaaaaccc")
    design = bm.designs.bernoulli(3, 10).assign(condition=conditions)
    model = bm.StaticChoice(bias="1 + condition", pooling=pooling)
    bound_model = BoundModel(model, design.with_responses(np.arange(30) % 2))
    masks = cross_validation.build_folds(bound_model, holdout, 0.7, 5)
    sentences = coverage.describe_untrained_trials({"static": bound_model}, masks)
    assert all(map(re.search, expected, sentences, strict=True))
