"""A design of any size for each shipped model, for the long statistical runs."""

import os
from functools import partial

import bayes_models as bm
from bayes_models.models.registry import MODEL_CLASSES

_CONCEPTS = partial(bm.designs.concepts, bm.Concepts([1, 0.5], [-0.5, 0], 1), p=0.6)
_REVERSALS = partial(bm.designs.rewarded, reversals=3)
DESIGNS = dict.fromkeys(MODEL_CLASSES, partial(bm.designs.bernoulli, p=0.7)) | {
    "Recognition": partial(bm.designs.bernoulli, p=[0.5, 0.3, 0.2]),
    "PartialReinforcement": bm.designs.partial_reinforcement,
    "Discrimination": partial(bm.designs.bernoulli, p=[0.25] * 4, correct=["a", "a", "b", "b"]),
    "KernelLearner": _CONCEPTS,
    "CutoffObserver": _CONCEPTS,
    "ProbabilityJudgement": _CONCEPTS,
    "Exemplar": _CONCEPTS,
    "QLearning": _REVERSALS,
    "RewardPenalty": _REVERSALS,
}
_REQUESTED_MODELS = os.environ.get("MODEL", "").replace("-", "").lower().split()
SELECTED_MODELS = [
    name for name in DESIGNS if not _REQUESTED_MODELS or name.lower() in _REQUESTED_MODELS
]
