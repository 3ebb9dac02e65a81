"""One model of each family of kernels, with a design and the values to simulate it from."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

import bayes_models as bm

LOG_LENGTHS = np.log(np.linspace(1, 5, 12))
_SIGNS = np.array([-1.0, 1.0])


class Family(NamedTuple):
    model: Any
    create_design: Callable[..., bm.Trials]
    values: dict[str, Any]

    def simulate_trials(self, subject_count: int, trial_count: int, seed: int) -> bm.Trials:
        design = self.create_design(subject_count, trial_count, seed=seed)
        return self.model.simulate(design, seed=seed, **self.values)


class CustomCriterion(bm.CustomModel):
    """The equations of the family "criterion", as a user would write them."""

    sensitivity: Any = bm.free()
    step_size: Any = bm.free()
    leak: Any = bm.free("logit")

    def initial(self, stimuli, responses):
        return [0.0]

    def logits(self, state, trial, p, xp):
        evidence = (trial.stimulus * _SIGNS).sum(1, keepdims=True)
        linear_predictor = p.sensitivity * evidence + p.step_size * state
        return xp.concatenate([xp.zeros_like(linear_predictor), linear_predictor], axis=1)

    def step(self, state, trial, p, xp):
        return p.leak * state + (trial.response * trial.feedback * _SIGNS).sum(1, keepdims=True)


FAMILIES = {
    "two_choice": Family(
        bm.TwoChoice(start="uniform"),
        partial(bm.designs.bernoulli, p=0.6),
        {"theta": 0.1, "bias": 0.1, "eta": 0.3},
    ),
    "recognition": Family(
        bm.Recognition(start="uniform", coordinates=dict(enumerate(LOG_LENGTHS, start=1)), bias=0),
        partial(bm.designs.bernoulli, p=[1 / 12] * 12),
        {"theta": 0.1, "width": 0.2},
    ),
    "kernel_learner": Family(
        bm.KernelLearner(start="uniform", bias=0),
        partial(bm.designs.concepts, bm.Concepts(0.75, -0.75, 1)),
        {"theta": 0.3, "width": 0.5},
    ),
    "criterion": Family(
        bm.CriterionLearning(form="detection", bias=0),
        partial(bm.designs.bernoulli, p=0.5),
        {"means": [-1, 1], "step": 0.3, "leak": 0.8},
    ),
    "custom_criterion": Family(
        CustomCriterion(),
        partial(bm.designs.bernoulli, p=0.5),
        {"sensitivity": 1, "step_size": 0.3, "leak": 0.8},
    ),
}


def compute_effects(hierarchy: Any, values: dict[str, Any]) -> np.ndarray:
    """Return effects near `values`: each parameter's first value, on its link scale."""
    links = {"logit": logit, "log": np.log, "identity": float}
    effects = np.zeros(hierarchy.effect_count)
    for name, block in hierarchy.blocks.items():
        effects[block.effects] = links[block.parameter.link](np.ravel(values[name])[0])
    return effects
