"""Every shipped model, with a design and values to simulate it from."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import bayes_models as bm
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel

CONCEPTS = bm.Concepts([1, 0.5], [-0.5, 0], covariance=1)
TWO_STIMULI = partial(bm.designs.bernoulli, p=0.6)
THREE_STIMULI = partial(bm.designs.bernoulli, p=[0.5, 0.3, 0.2])
FOUR_STIMULI = partial(bm.designs.bernoulli, p=[0.25] * 4, correct=[1, 1, 2, 2])
CONCEPT_POINTS = partial(bm.designs.concepts, CONCEPTS)
LINE_COORDINATES = {1: 0.0, 2: 1.0, 3: 2.5, 4: 3.0}


class WinStay(bm.CustomModel):
    push: Any = bm.free(mean=0.5)
    memory: Any = bm.free("logit")

    def initial(self, stimuli, responses):
        return [0.0] * responses

    def logits(self, state, trial, p, xp):
        return trial.stimulus + p.push * state

    def step(self, state, trial, p, xp):
        return p.memory * state + trial.response * trial.feedback


class ModelCase(NamedTuple):
    model: Any
    design: Any
    values: dict

    def simulate_trials(self, subjects=3, trials=30, seed=0, **options):
        design = self.design(subjects=subjects, trials=trials, seed=seed, **options)
        return self.model.simulate(design, seed=seed, **self.values)


MODEL_CASES = {
    "TwoChoice": ModelCase(
        bm.TwoChoice(start="asymptote"), TWO_STIMULI, {"theta": 0.2, "bias": 0.4, "eta": 0.3}
    ),
    "ResponseContingent": ModelCase(
        bm.ResponseContingent(start="uniform"),
        TWO_STIMULI,
        {"theta": 0.2, "error_ratio": 0.6, "eta": 0.3},
    ),
    "PartialGeneralization": ModelCase(
        bm.PartialGeneralization(start="uniform"),
        TWO_STIMULI,
        {"theta": 0.2, "eta": 0.6, "lambda_": {1: 0.8, 2: 0.6}},
    ),
    "Recognition": ModelCase(
        bm.Recognition(start="asymptote", similarity="symmetric"),
        THREE_STIMULI,
        {"theta": 0.2, "eta": 0.3},
    ),
    "PartialReinforcement": ModelCase(
        bm.PartialReinforcement(start="uniform"),
        bm.designs.partial_reinforcement,
        {"theta": 0.2, "eta": 0.3},
    ),
    "Discrimination": ModelCase(
        bm.Discrimination(start="uniform", coordinates=LINE_COORDINATES),
        FOUR_STIMULI,
        {"theta": 0.2, "width": 1.0},
    ),
    "KernelLearner": ModelCase(
        bm.KernelLearner(start="uniform", similarity="gaussian"),
        CONCEPT_POINTS,
        {"theta": 0.4, "width": 1.0},
    ),
    "CutoffObserver": ModelCase(
        bm.CutoffObserver(concepts=CONCEPTS, axis="free"),
        CONCEPT_POINTS,
        {"cutoff": 0.0, "noise": 1.0, "angle": 0.0},
    ),
    "ProbabilityJudgement": ModelCase(
        bm.ProbabilityJudgement(resolution=0.05), CONCEPT_POINTS, {"lambda_": 0.6, "sigma": 0.8}
    ),
    "StaticChoice": ModelCase(bm.StaticChoice(), TWO_STIMULI, {"eta": 0.3}),
    "CriterionLearning": ModelCase(
        bm.CriterionLearning(), TWO_STIMULI, {"eta": 0.3, "step": 0.4, "leak": 0.8}
    ),
    "LearnedPrior": ModelCase(
        bm.LearnedPrior(), THREE_STIMULI, {"eta": 0.3, "rate": 0.1, "prior_weight": 0.8}
    ),
    "HistoryRegression": ModelCase(
        bm.HistoryRegression(lags=2),
        TWO_STIMULI,
        {"eta": 0.3, "response_weight": 0.4, "feedback_weight": -0.2},
    ),
    "Drift": ModelCase(bm.Drift(waves=2), TWO_STIMULI, {"eta": 0.3, "drift": 0.0}),
    "Hybrid": ModelCase(
        bm.Hybrid(start="uniform"),
        TWO_STIMULI,
        {
            "percept_eta": 0.5,
            "theta": 0.2,
            "eta": 0.3,
            "gain": 1.0,
            "choice_step": 0.2,
            "choice_leak": 0.7,
        },
    ),
    "RewardPenalty": ModelCase(
        bm.RewardPenalty(), THREE_STIMULI, {"theta_plus": 0.3, "theta_minus": 0.1, "eta": 0.3}
    ),
    "QLearning": ModelCase(
        bm.QLearning(negative_learning_rate="1", stickiness="1"),
        TWO_STIMULI,
        {
            "learning_rate": 0.3,
            "negative_learning_rate": 0.15,
            "inverse_temperature": 4.0,
            "stickiness": 0.4,
            "eta": 0.3,
        },
    ),
    "Exemplar": ModelCase(
        bm.Exemplar(),
        CONCEPT_POINTS,
        {"decay": 0.95, "width": 1.0, "background": 0.2, "determinism": 1.5},
    ),
    "WinStay": ModelCase(WinStay(), TWO_STIMULI, {"push": 0.5, "memory": 0.6}),
}


def build_fit_at_effects(model, trials, effects, draws=8):
    """Return a fit whose draws all equal `effects`, on the link scale, without sampling."""
    bound_model = BoundModel(replace(model, pooling="complete"), trials)
    coefficient = effects + 1e-12 * np.random.default_rng(0).normal(size=(draws, len(effects)))
    groups = {
        "posterior": posterior_dataset.build_posterior_dataset(
            bound_model, {"coefficient": coefficient}, 1
        ),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), np.zeros((1, draws), bool))}),
        "constant_data": posterior_dataset.build_fixed_dataset(bound_model),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs["settings"] = "{}"
    return bm.Fit(Posterior(bound_model, tree))
