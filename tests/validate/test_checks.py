"""False-positive rates and power of the checks, and their results on real data. Run with -s."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from check_cases import (
    CONCEPTS,
    Q_MODEL,
    THREE_RATE_DESIGN,
    TWO_CHOICE_MODEL,
    VIOLATIONS,
    add_habit,
    build_prior_fit,
    get_verdict,
    get_verdict_row,
    hide_schedule,
    simulate_neglect,
)
from scipy import stats
from scipy.special import logit

import bayes_models as bm
from bayes_models.evaluation import learning
from bayes_models.evaluation.checks import verdicts
from bayes_models.evaluation.checks.registry import CHECKS
from bayes_models.specification.bound_model import BoundModel

pytestmark = [
    pytest.mark.validate,
    pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning"),
]

SAMPLER_OPTIONS = {
    "seed": 1,
    "cores": 1,
    "chains": 2,
    "draws": 250,
    "target_accept": 0.9,
    "progress": False,
}
BLOCKED_DESIGN = bm.designs.blocked(4, 450, [0.3, 0.5, 0.7])
FIXED_PARAMETER_CASES = {
    "blocked": (TWO_CHOICE_MODEL, BLOCKED_DESIGN),
    "repeated": (TWO_CHOICE_MODEL, bm.designs.repeated_block(4, 200, [1, 1, 2, 1, 2])),
    "random": (
        TWO_CHOICE_MODEL,
        bm.designs.partial_reinforcement(4, 200, feedback=[[0.5, 0.5]] * 2),
    ),
    "reversed": (
        TWO_CHOICE_MODEL,
        bm.designs.partial_reinforcement(4, 200, feedback=[[0, 1], [1, 0]]),
    ),
    "recognition": (
        bm.Recognition(theta=0.2, bias=0, eta=0.3, start="uniform"),
        bm.designs.bernoulli(4, 200, [1 / 3] * 3),
    ),
    "contingent": (bm.CriterionLearning(bias=0, eta=0.3, step=0.3, leak=0.9), BLOCKED_DESIGN),
    "reward": (Q_MODEL, bm.designs.rewarded(4, 120, [0.8, 0.2, 0.2], reversals=5)),
    "continuous": (bm.CutoffObserver(cutoff=0.0, noise=1.0), bm.designs.concepts(CONCEPTS, 4, 200)),
    "ratings": (
        bm.ProbabilityJudgement(lambda_=0.6, mu=0.0, sigma=0.4),
        bm.designs.concepts(CONCEPTS, 4, 60),
    ),
}


def assert_rejection_rate_at_most_nominal(name, tables):
    table = pd.concat(map(pd.DataFrame, tables))
    is_overall = table["level"] == "overall"
    overall = table[is_overall]
    row_p_values = table.loc[~is_overall, "p_value"]
    rates = [
        np.mean(p < level) for p in (overall["p_value"], row_p_values) for level in (0.05, 0.01)
    ]
    print(
        f"\n{name}: below 0.05 and 0.01, of {len(overall)} checks, then of rows:",
        np.round(rates, 3),
    )
    if table["paper"].notna().any():
        print(Counter(v for table in tables for v in verdicts(table)["paper_verdict"] if v))
    for level in (0.05, 0.01):
        for check, p in overall.groupby("check")["p_value"]:
            assert (p < level).sum() <= stats.binom.isf(1e-3, len(p), level), check
        assert np.mean(row_p_values < level) < 1.3 * level + 0.002
    return overall["p_value"]


@pytest.mark.parametrize("name", FIXED_PARAMETER_CASES)
def test_p_values_are_uniform_when_the_parameters_are_known(name):
    model, design = FIXED_PARAMETER_CASES[name]
    tables = [
        model.check_prior(model.simulate(design, seed=seed), draws=200, seed=seed)
        for seed in range(80)
    ]
    assert assert_rejection_rate_at_most_nominal(name, tables).mean() == pytest.approx(
        0.5, abs=0.08
    )


@pytest.mark.parametrize("replicates", ["free", "one-step"])
def test_unknown_rewards_of_other_responses_do_not_cause_rejections(replicates):
    tables = []
    for seed in range(80):
        design = bm.designs.rewarded(8, 90, [0.8, 0.2, 0.2], seed, reversals=5)
        fit = build_prior_fit(Q_MODEL, hide_schedule(Q_MODEL.simulate(design, seed=seed)))
        tables.append(fit.check(replicates=replicates, draws=200, seed=seed))
    assert_rejection_rate_at_most_nominal(f"unknown rewards, {replicates}", tables)


@pytest.mark.parametrize("name", CHECKS)
def test_each_planted_violation_is_detected(name, monkeypatch):
    monkeypatch.setattr("bayes_models.evaluation.checks.runner.CHECKS", {name: CHECKS[name]})
    model, design, inject_violation = VIOLATIONS[name]
    fits = (
        build_prior_fit(model, inject_violation(model.simulate(design, seed=seed)))
        for seed in range(10)
    )
    detected_count = sum(get_verdict(fit.check(draws=200), name) == "fails" for fit in fits)
    print(f"\n{name}: detected in {detected_count} of 10")
    assert detected_count >= 8


@pytest.mark.parametrize(("neglecting_count", "expected_slope"), [(0, 1), (4, 0.5), (8, 0)])
def test_subjects_who_ignore_p_refute_the_slope(neglecting_count, expected_slope):
    records = []
    # Seed 0 made the design, so it would reuse the stimuli's random numbers for the responses.
    for seed in range(1, 6):
        trials = simulate_neglect(THREE_RATE_DESIGN, neglecting_count, seed)
        table = bm.TwoChoice().fit(trials, **SAMPLER_OPTIONS).check(draws=200)
        assert table.query("check == 'bias_slope'")["subject"].nunique() == 8
        records.append(get_verdict_row(table, "bias_slope"))
    results = pd.DataFrame(records)
    print(f"\n{neglecting_count} of 8 ignore P: slope {results['estimate'].mean():.2f}")
    print(Counter(results["paper_verdict"]), Counter(results["verdict"]))
    assert results["estimate"].mean() == pytest.approx(expected_slope, abs=0.08)
    refuted_count = results["paper_verdict"].str.contains("disagree").sum()
    assert refuted_count == 5 if neglecting_count else refuted_count <= 1


@pytest.mark.parametrize("subject_count", [1, 8])
def test_learning_is_not_found_in_observers_who_do_not_learn(subject_count):
    static_model = bm.StaticChoice(bias=0, eta=0.3)
    practiced_model = replace(TWO_CHOICE_MODEL, start="asymptote")
    counts = Counter()
    for seed in range(60):
        design = bm.designs.bernoulli(subject_count, 500, seed=seed)
        static = static_model.simulate(design, seed=seed)
        datasets = {
            "static": static,
            "habit": add_habit(static, seed),
            "practiced": practiced_model.simulate(design, seed=seed),
        }
        for name, trials in datasets.items():
            for finding in learning.assess_learning(BoundModel(static_model, trials)):
                counts[name, finding.name] += finding.answer == "yes"
    print(f"\n{subject_count} subjects: yes in 60 runs:", dict(counts))
    assert counts.pop(("practiced", "feedback")) >= (55 if subject_count > 1 else 10)
    assert max(counts.values()) <= stats.binom.isf(1e-3, 60, 0.025)


def test_a_refitted_true_model_is_rejected_no_more_than_nominally():
    model = bm.TwoChoice(start="uniform")
    design = bm.designs.blocked(8, 300, [0.3, 0.7])
    source_fit = model.fit(TWO_CHOICE_MODEL.simulate(design, seed=0), **SAMPLER_OPTIONS)
    fits = (
        model.fit(model.simulate(design, source_fit, seed=seed), **SAMPLER_OPTIONS)
        for seed in range(30)
    )
    tables = [fit.check(draws=200, seed=seed) for seed, fit in enumerate(fits)]
    assert_rejection_rate_at_most_nominal("refitted", tables)


def read_dataset(shared, name, query="trial > 0"):
    return pd.read_csv(shared / "data" / "tidy" / f"{name}.csv").query(query)


def get_group_estimate(table, check, label):
    """Return the group's observed value with its interval, and the predicted value."""
    row = table.query("check == @check and label == @label and level == 'group'").iloc[0]
    print("\n" + verdicts(table).set_index("check").loc[check, "sentence"])
    return row[["observed", "observed_lower", "observed_upper"]].tolist(), row["predicted"]


def compute_raw_log_bias(frame, block_columns, condition_column):
    """Return (subject, condition) ln b in the second halves of blocks, without the package."""
    keys = frame[["subject", *block_columns]]
    blocks = frame.groupby(keys.ne(keys.shift()).any(axis=1).cumsum())["trial"]
    frame = frame[blocks.cumcount() >= blocks.transform("size") // 2]
    index = [frame["subject"], frame[condition_column], frame["stimulus"]]
    counts = pd.crosstab(index, frame["response"]) + 0.5
    return np.log(counts.iloc[:, 1] / counts.iloc[:, 0]).unstack().mean(axis=1).unstack()


def test_locke_has_constant_sensitivity_and_a_slope_at_equal_payoffs(shared):
    frame = read_dataset(shared, "locke2020", "warmup == 0")
    table = bm.TwoChoice().fit(frame, **SAMPLER_OPTIONS).check()
    print("\n" + "\n".join(verdicts(table).query("paper_verdict != ''")["sentence"]))
    assert get_verdict_row(table, "iso_sensitivity")["paper_verdict"] == "agrees"
    assert get_verdict_row(table, "iso_bias")["paper_verdict"] == "confounded"
    log_bias = compute_raw_log_bias(frame, ["session"], "condition")
    design = frame.groupby("condition")[["p_right", "payoff_left", "payoff_right"]].first()
    payoff_indicators = pd.get_dummies(design["payoff_right"] / design["payoff_left"])
    predictors = np.column_stack([logit(design["p_right"]), payoff_indicators])
    expected = np.linalg.lstsq(predictors, log_bias.T)[0][0].mean()
    assert get_verdict_row(table, "bias_slope")["estimate"] == pytest.approx(expected, abs=0.02)


def test_norton_underweights_the_base_rate(shared):
    frame = read_dataset(shared, "norton2019")
    row = get_verdict_row(bm.TwoChoice().fit(frame, **SAMPLER_OPTIONS).check(), "bias_slope")
    print("\n" + row["sentence"])
    slopes = [
        np.polyfit(-logit(values.dropna().index), values.dropna(), 1)[0]
        for _, values in compute_raw_log_bias(frame, ["p_A"], "p_A").iterrows()
    ]
    assert row["estimate"] == pytest.approx(np.mean(slopes), abs=0.05)
    assert row["paper_verdict"] == "disagrees"


def test_crossley_retains_some_discrimination_under_random_feedback(shared):
    trials = read_dataset(shared, "crossley_unlearn", "experiment == 1 and phase != 'test'")
    fit = bm.TwoChoice(start="uniform").fit(trials, **SAMPLER_OPTIONS)
    table = fit.check("phase", holdout={"phase": "intervention"}, probability=0.95)
    rate_difference, predicted = get_group_estimate(table, "uninformative_feedback", "p - q")
    # From a separate analysis of the raw rates, with a 95% t interval.
    assert rate_difference == pytest.approx([0.105, 0.057, 0.152], abs=0.02)
    assert abs(predicted) < 0.04
    assert verdicts(table).set_index("check").loc["uninformative_feedback", "verdict"] == "fails"
