"""`compare` selects the true model, names a learning minority, and keeps its error rates."""

import numpy as np
import pytest
from scipy.special import expit

import bayes_models as bm
from bayes_models.evaluation.comparison.verdicts import find_favoring_subjects

pytestmark = [
    pytest.mark.validate,
    pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning"),
]

SEEDS = range(20)
MODELS = {
    "two-choice": bm.TwoChoice(),
    "criterion": bm.CriterionLearning(),
    "static": bm.StaticChoice(),
}
TRUE_VALUES = {
    "two-choice": {"start": "asymptote", "theta": 0.2},
    "criterion": {"step": 0.3, "leak": 0.85},
    "static": {},
}


def fit_and_compare(models, trials, seed):
    options = {"chains": 2, "draws": 400, "tune": 200, "target_accept": 0.9, "progress": False}
    fits = {
        name: model.fit(trials, seed=seed, cores=1, **options) for name, model in models.items()
    }
    return bm.compare(fits, cores=1)


def simulate_group(name, subject_count, trial_count, seed, **values):
    rng = np.random.default_rng(seed)
    subject_values = {
        "eta": expit(rng.normal(-0.85, 0.3, subject_count)),
        "bias": rng.normal(0, 0.2, subject_count),
    }
    design = bm.designs.bernoulli(subject_count, trial_count, p=0.6, seed=seed)
    return MODELS[name].simulate(design, seed=seed, **subject_values | TRUE_VALUES[name] | values)


def count_false_subjects(table, name):
    """Count the subjects who clearly favor another model over the true one."""
    return len(find_favoring_subjects(table.subject_scores, set(table.index) - {name}, [name]))


@pytest.mark.parametrize(
    ("name", "min_best_count"), [("two-choice", 19), ("criterion", 19), ("static", 11)]
)
def test_the_true_model_is_best_or_undecided(name, min_best_count):
    tables = [fit_and_compare(MODELS, simulate_group(name, 8, 400, seed), seed) for seed in SEEDS]
    verdicts = [table.loc[name, "verdict"] for table in tables]
    false_count = sum(count_false_subjects(table, name) > 0 for table in tables)
    print(
        f"\n{name}: best in {verdicts.count('best')}, worse in {verdicts.count('worse')}, and a "
        f"subject favors another model in {false_count} of {len(SEEDS)}"
    )
    assert {table.loc[name, "held_out"] for table in tables} == {"subjects"}
    assert verdicts.count("best") >= min_best_count
    assert verdicts.count("worse") <= 1
    assert false_count <= 2


def test_learners_are_decisively_better_than_the_static_model():
    models = {name: MODELS[name] for name in ("two-choice", "static")}
    tables = [
        fit_and_compare(models, simulate_group("two-choice", 20, 500, seed), seed) for seed in SEEDS
    ]
    win_count = sum(table.loc["static", "verdict"] == "worse" for table in tables)
    print(f"\nlearners clearly beat static in {win_count} of {len(SEEDS)}")
    assert win_count >= 18


def test_drifting_observers_are_not_classified_as_learners():
    learners = {
        "two-choice": bm.TwoChoice(),
        "contingent": bm.ResponseContingent(),
        "criterion": bm.CriterionLearning(),
    }
    non_learners = {"static": bm.StaticChoice(), "drift": bm.Drift()}
    population_count = 0
    subject_count = 0
    for seed in SEEDS:
        # A random walk, which is not the family of curves that Drift fits.
        rng = np.random.default_rng(seed)
        design = bm.designs.bernoulli(8, 400, p=0.5, seed=seed)
        random_walk = rng.normal(0, (0.04, 0.1)[seed % 2], (8, 400)).cumsum(1).ravel()
        is_second_response = rng.random(len(design)) < expit(
            1.2 * (2 * design.stimulus - 1) + random_walk
        )
        table = fit_and_compare(
            learners | non_learners, design.with_responses(is_second_response.astype(int)), seed
        )
        population_count += (table.loc[list(non_learners), "verdict"] == "worse").all()
        subject_count += bool(find_favoring_subjects(table.subject_scores, learners, non_learners))
    print(
        f"\ndrift was classified as learning in {population_count} of {len(SEEDS)}, and for some "
        f"subject in {subject_count}"
    )
    assert population_count <= 1
    assert subject_count <= 2


def test_a_learning_minority_is_named():
    learners = {"s01", "s02", "s03"}
    found_count = 0
    false_count = 0
    for seed in SEEDS:
        theta = {"subject": [0.6] * 3 + [1e-9] * 5}
        table = fit_and_compare(
            MODELS, simulate_group("two-choice", 8, 400, seed, theta=theta), seed
        )
        subjects = set(find_favoring_subjects(table.subject_scores, ["two-choice"], ["static"]))
        found_count += len(subjects & learners)
        false_count += len(subjects - learners)
    print(
        f"\nnamed {found_count} of {3 * len(SEEDS)} learners, and {false_count} of "
        f"{5 * len(SEEDS)} others"
    )
    assert found_count >= 0.8 * 3 * len(SEEDS)
    assert false_count <= 0.05 * 5 * len(SEEDS)


@pytest.mark.parametrize("subject_count", [2, 3, 4])
def test_small_groups_seldom_separate_equal_models(subject_count):
    # The population's biases are symmetric about 0, so neither model is better in it. Each
    # subject has a clear favorite, which makes a false verdict on the population likely.
    models = {
        name: bm.StaticChoice(bias=bias, pooling="complete")
        for name, bias in {"first": -0.5, "second": 0.5}.items()
    }
    separation_count = 0
    seeds = range(2 * len(SEEDS))
    for seed in seeds:
        bias = np.random.default_rng([subject_count, seed]).normal(0, 0.5, subject_count)
        trials = simulate_group("static", subject_count, 400, seed, bias={"subject": bias})
        separation_count += (fit_and_compare(models, trials, seed)["verdict"] == "worse").any()
    print(f"\n{subject_count} subjects: separated in {separation_count} of {len(seeds)}")
    # At a true rate of 5%, more than 5 of 40 has a probability of 1.4%.
    assert separation_count <= 5
