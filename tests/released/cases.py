"""The models whose behavior in version 0.1.0 is recorded, and the trials that each was fitted to.

Only the documented API appears in this directory, so that no refactoring has to edit it. Tests read
the trials from the saved fits; `simulate_trials` runs only in scripts/record_release.py.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import bayes_models as bm

CONCEPTS = bm.Concepts([1, 0.5], [-0.5, 0], covariance=1)
STIMULUS_COORDINATES = {1: 0.0, 2: 1.0, 3: 2.5, 4: 3.0}
TRIAL_COUNT_BY_SUBJECT = np.array([24, 17, 21])
SESSION_LENGTH = 12

TWO_STIMULI = partial(bm.designs.bernoulli, p=0.6, stimuli=["left", "right"])
THREE_STIMULI = partial(bm.designs.bernoulli, p=[0.4, 0.3, 0.3])
FOUR_STIMULI = partial(bm.designs.bernoulli, p=[0.25] * 4, correct=[1, 1, 2, 2])
PARTIAL_FEEDBACK = partial(
    bm.designs.partial_reinforcement, p=0.5, feedback=[[0.7, 0.1], [0.2, 0.6]]
)
CONTINUOUS_STIMULI = partial(bm.designs.concepts, CONCEPTS)


class WinStay(bm.CustomModel):
    """The example of docs/models.md."""

    push: Any = bm.free(mean=0.5)
    memory: Any = bm.free("logit")

    def initial(self, stimuli, responses):
        return [0.0] * responses

    def logits(self, state, trial, p, xp):
        return trial.stimulus + p.push * state

    def step(self, state, trial, p, xp):
        return p.memory * state + trial.response * trial.feedback


RESPONSE_DEPENDENT_MODELS = (
    bm.ResponseContingent,
    bm.CriterionLearning,
    bm.HistoryRegression,
    bm.Hybrid,
    WinStay,
)


class Case(NamedTuple):
    model: Any
    build_design: Callable
    true_values: dict
    extra_methods: tuple[str, ...] = ()

    @property
    def has_valid_loo(self):
        """Whether the state is independent of the responses."""
        return not isinstance(self.model, RESPONSE_DEPENDENT_MODELS)


CASES = {
    "TwoChoice": Case(
        bm.TwoChoice(start="asymptote", theta="1 + group", bias="1 + log(payoff)"),
        TWO_STIMULI,
        {"theta": 0.2, "bias": 0.4, "eta": 0.3},
        ("asymptotes", "similarity"),
    ),
    "ResponseContingent": Case(
        bm.ResponseContingent(start="uniform", sessions="reset", pooling="none"),
        TWO_STIMULI,
        {"theta": 0.2, "error_ratio": 0.6, "eta": 0.3},
    ),
    "PartialGeneralization": Case(
        bm.PartialGeneralization(start="free", pooling="complete"),
        TWO_STIMULI,
        {"theta": 0.2, "eta": 0.6, "lambda_": 0.7, "start": "uniform"},
        ("asymptotes",),
    ),
    "Recognition": Case(
        bm.Recognition(start="asymptote", similarity="symmetric", lapse=True),
        THREE_STIMULI,
        {"theta": 0.2, "eta": 0.3, "lapse": 0.05},
        ("asymptotes", "similarity"),
    ),
    "PartialReinforcement": Case(
        bm.PartialReinforcement(start=[[0.7, 0.3], [0.4, 0.6]], pooling="complete", lapse=0.04),
        PARTIAL_FEEDBACK,
        {"theta": 0.2, "eta": 0.3},
        ("asymptotes",),
    ),
    "Discrimination": Case(
        bm.Discrimination(start="uniform", coordinates=STIMULUS_COORDINATES, pooling="none"),
        FOUR_STIMULI,
        {"theta": 0.2, "width": 1.0},
        ("similarity", "psychometric"),
    ),
    "KernelLearner": Case(
        bm.KernelLearner(start="uniform", similarity="gaussian", coordinates=["x", "y"]),
        CONTINUOUS_STIMULI,
        {"theta": 0.4, "width": 1.0},
        ("implied_law", "surface"),
    ),
    "CutoffObserver": Case(
        bm.CutoffObserver(concepts=CONCEPTS, coordinates=["x", "y"], axis="free", pooling="none"),
        CONTINUOUS_STIMULI,
        {"cutoff": 0.2, "noise": 1.0, "angle": 0.0},
        ("alpha_prime",),
    ),
    "ProbabilityJudgement": Case(
        bm.ProbabilityJudgement(resolution=0.05, pooling="complete"),
        CONTINUOUS_STIMULI,
        {"lambda_": 0.6, "sigma": 0.8},
    ),
    "StaticChoice": Case(
        bm.StaticChoice(link="probit", bias="1 + C(payoff)", pooling="complete"),
        TWO_STIMULI,
        {"means": [-0.6, 0.6], "bias": 0.1},
    ),
    "CriterionLearning": Case(
        bm.CriterionLearning(learns_from="both", sessions="reset", lapse=0.03),
        TWO_STIMULI,
        {"eta": 0.3, "step": 0.4, "error_step": -0.3, "leak": 0.8},
    ),
    "LearnedPrior": Case(
        bm.LearnedPrior(pooling="complete", priors="wide"),
        THREE_STIMULI,
        {"eta": 0.3, "rate": 0.1, "prior_weight": 0.8},
    ),
    "HistoryRegression": Case(
        bm.HistoryRegression(lags=2, sessions="reset", pooling="none"),
        PARTIAL_FEEDBACK,
        {"eta": 0.3, "response_weight": 0.4, "feedback_weight": -0.2},
    ),
    "Drift": Case(
        bm.Drift(waves=2, pooling="complete"), TWO_STIMULI, {"eta": 0.3, "drift": [0.8, -0.5]}
    ),
    "Hybrid": Case(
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
    "WinStay": Case(
        WinStay(sessions="reset", lapse=0.02), TWO_STIMULI, {"push": 0.5, "memory": 0.6}
    ),
}


def simulate_trials(case):
    """Simulate three subjects with unequal trial counts, two sessions, covariates and misses."""
    design = case.build_design(subjects=3, trials=SESSION_LENGTH, sessions=2, seed=1)
    design = design.assign(
        payoff=1 + design.session, group=np.array(["young", "old", "young"])[design.subject]
    )
    trial_index = np.arange(len(design)) % (2 * SESSION_LENGTH)
    design = design.select(trial_index < TRIAL_COUNT_BY_SUBJECT[design.subject])
    trials = case.model.simulate(design, seed=1, **case.true_values)
    is_missed = np.arange(len(trials)) % 11 == 4
    if isinstance(case.model, bm.ProbabilityJudgement):
        return trials.assign(probability=trials.table["probability"].mask(is_missed))
    return trials.with_responses(np.where(is_missed, -1, trials.response))
