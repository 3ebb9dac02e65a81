"""Nanoseconds per trial and draw of the log-likelihood of posterior draws, beside a gradient's."""

import os

import numpy as np

from bayes_models.specification.bound_model import BoundModel
from benchmarks import cases
from benchmarks.families import FAMILIES, compute_effects
from benchmarks.timing import time_call, time_gradient

# Subjects, and trials for each subject.
SIZES = {
    "two_choice": (40, 1000),
    "recognition": (20, 800),
    "kernel_learner": (11, 800),
    "criterion": (40, 1000),
    "custom_criterion": (40, 1000),
}
DRAW_COUNT = 1000


def _verify_custom_criterion() -> None:
    """The two models' timings are comparable only if their likelihoods are equal."""
    trials = FAMILIES["criterion"].simulate_trials(2, 100, seed=1)
    expected, actual = (
        family.model.log_likelihood(trials, **family.values)
        for family in (FAMILIES["criterion"], FAMILIES["custom_criterion"])
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def _time_family(family_name: str, seed: int) -> dict[str, float]:
    family = FAMILIES[family_name]
    trials = family.simulate_trials(*SIZES[family_name], seed)
    bound_model = BoundModel(family.model, trials)
    effects = compute_effects(bound_model.hierarchy, family.values)
    draws = np.random.default_rng(seed).normal(effects, 0.1, (DRAW_COUNT, len(effects)))

    # All subjects have the same number of trials, so the first stands for all.
    def replay_pointwise() -> None:
        for _ in bound_model.iterate_log_likelihood(draws, 0):
            pass

    value_count = DRAW_COUNT * SIZES[family_name][1]
    return {
        "pointwise": 1e9 * time_call(replay_pointwise) / value_count,
        "summed": 1e9 * time_call(lambda: bound_model.sum_log_likelihood(draws, 0)) / value_count,
        "gradient": 1e9 * time_gradient(bound_model, effects) / len(trials),
    }


def main() -> None:
    _verify_custom_criterion()
    rows = []
    for family_name in os.environ.get("FAMILIES", " ".join(SIZES)).split():
        for seed in cases.SEEDS:
            labels = {"family": family_name, "size": "x".join(map(str, SIZES[family_name]))}
            rows.append(labels | _time_family(family_name, seed))
            print(rows[-1], flush=True)
    table = cases.save_results("replay", rows, ["family", "size"])
    cases.print_table("Nanoseconds per trial and draw", table)
