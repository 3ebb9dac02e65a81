"""The models by command-line name, and the default models for each kind of design."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from bayes_models.common.errors import InputError
from bayes_models.models.base import Model
from bayes_models.models.linear.recognition import Recognition
from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.models.reward.base import RewardModel
from bayes_models.models.rivals.static import get_condition_formula
from bayes_models.trials import Trials, conditions, coordinates
from bayes_models.trials.answers import (
    get_target_responses,
    has_inferred_feedback,
    has_response_dependent_feedback,
)
from bayes_models.trials.table import ROLE_COLUMNS

MODEL_CLASSES = {
    re.sub("(?<=.)(?=[A-Z])", "-", name).lower(): model_class
    for name, model_class in MODEL_CLASSES.items()
}
_RIVALS = (
    "static-choice",
    "criterion-learning",
    "learned-prior",
    "history-regression",
    "drift",
    "hybrid",
    "exemplar",
    "q-learning",
)
_MODELS_WITHOUT_FEEDBACK = ("static-choice", "history-regression", "drift")
# With more stimuli times responses, Q-learning would take longer than all other rivals together.
_MAX_RIVAL_VALUE_COUNT = 36


def get_model_class(name: str) -> type[Model]:
    """Look up a model class, ignoring case, hyphens, underscores and the suffix "choice"."""
    key = name.lower().replace("_", "").replace("-", "")
    classes_by_key = {
        model_name.replace("-", ""): model_class
        for model_name, model_class in MODEL_CLASSES.items()
    }
    if (model_class := classes_by_key.get(key) or classes_by_key.get(f"{key}choice")) is None:
        raise InputError(f"There is no model {name!r}. Choose from {', '.join(MODEL_CLASSES)}.")
    return model_class


def _get_option_names(model_class: type[Model]) -> set[str]:
    return {entry.name for entry in fields(model_class)}


def select_models(
    trials: Trials, names: Sequence[str] | None, options: Mapping[str, Any]
) -> dict[str, Model]:
    """Create models with shared coordinates, covariates and options. The first is checked."""
    # A column of correct responses gives response labels even if nobody made a choice.
    has_ratings = not (trials.response >= 0).any() and "probability" in trials.table
    shared_coordinates = (
        None if has_ratings else options.get("coordinates", find_coordinates(trials))
    )
    model_classes = {
        name: get_model_class(name)
        for name in names or _list_default_models(trials, shared_coordinates, has_ratings)
    }
    if unknown_options := [
        key
        for key in options
        if not any(key in _get_option_names(model_class) for model_class in model_classes.values())
    ]:
        raise InputError(
            f"None of the models {', '.join(model_classes)} has the option {unknown_options[0]!r}."
        )
    models: dict[str, Model] = {}
    if "coordinates" not in options and _requires_labels(trials, model_classes.values()):
        shared_coordinates = () if trials.coordinates else None
    shared_options: dict[str, Any] = {
        "coordinates": shared_coordinates,
        "bias": get_condition_formula(trials),
        **options,
    }
    if _is_reward_task(trials) and _has_wins_and_losses(trials):
        shared_options.setdefault("reward", "reward")
    for name, model_class in model_classes.items():
        model_options = {
            key: value
            for key, value in shared_options.items()
            if key in _get_option_names(model_class)
        }
        is_learner = issubclass(model_class, RewardModel | Recognition)
        if is_learner and _would_reveal_answers(trials, model_options):
            model_options["eta"] = 0.0
        if (
            not models
            and model_options.get("bias", "1") != "1"
            and "bias" not in options
            and name != "static-choice"
        ):
            # With a bias for each condition the theorems could not fail, so both forms are fitted.
            models[name] = model_class(**model_options).with_values({"bias": "1"})
            name += "-by-condition"
        models[name] = model_class(**model_options)
    if has_ratings and not names:
        first_model = next(iter(models.values()))
        models["bayesian"] = first_model.with_values(
            {"lambda_": 1.0, "mu": 0.0 if "prior_log_odds" in trials.table else "1"}
        )
        if "prior_log_odds" in trials.table:
            models["separate-prior-weight"] = first_model.with_values({"prior_weight": "1"})
    return models


def _requires_labels(trials: Trials, model_classes: Collection[type[Model]]) -> bool:
    """Whether the labels are the only description of the stimuli that all the models accept."""
    return (
        not trials.has_explicit_coordinates
        and bool((trials.stimulus >= 0).all())
        and all(model_class.needs_stimulus for model_class in model_classes)
        and any(
            "coordinates" not in _get_option_names(model_class) for model_class in model_classes
        )
    )


def _would_reveal_answers(trials: Trials, options: Mapping[str, Any]) -> bool:
    """Whether the default η would generalize a response that is coded as "the correct one"."""
    targets = np.unique(trials.correct_response)
    has_one_target = len(trials.stimuli) > 1 and len(targets) == 1 and targets[0] >= 0
    has_default_eta = options.keys().isdisjoint({"eta", "width", "similarity"})
    return bool(has_one_target and has_default_eta and not options["coordinates"])


def _has_wins_and_losses(trials: Trials) -> bool:
    return bool((trials.reward > 0).any() and (trials.reward <= 0).any())


def _has_false_feedback(trials: Trials) -> bool:
    is_known = (trials.feedback >= 0) & (trials.correct_response >= 0)
    if is_known.any():
        return bool((trials.feedback != trials.correct_response)[is_known].any())
    feedback = pd.Series(trials.feedback)[trials.feedback >= 0]
    keys = [trials.subject[feedback.index], trials.stimulus[feedback.index]]
    return bool(feedback.groupby(keys).nunique().max() > 1)


def _is_reward_task(trials: Trials) -> bool:
    """Whether the rewards vary, and the subject could not tell the correct response from them."""
    if pd.Series(trials.reward).nunique() < 2:
        return False
    return (
        bool((trials.feedback < 0).all())
        or has_response_dependent_feedback(trials)
        or (has_inferred_feedback(trials) and _has_false_feedback(trials))
    )


def _list_reward_models(trials: Trials) -> list[str]:
    # Drift is no baseline here: it would trace the learning after each reversal.
    names = ["q-learning", "static-choice", "history-regression"]
    if _has_wins_and_losses(trials):
        names[1:2] = ["reward-penalty", "static-choice", "criterion-learning"]
    if (trials.feedback >= 0).any() and not has_response_dependent_feedback(trials):
        names.append("partial-reinforcement")
    return names


def _list_default_models(trials: Trials, shared_coordinates: Any, has_ratings: bool) -> list[str]:
    if has_ratings:
        return ["probability-judgement"]
    is_continuous = coordinates.is_continuous(shared_coordinates, trials)
    is_reward_task = _is_reward_task(trials)
    if is_reward_task and not is_continuous:
        return _list_reward_models(trials)
    if (trials.feedback < 0).all():
        has_criterion = is_reward_task and _has_wins_and_losses(trials)
        return [*(["criterion-learning"] if has_criterion else []), *_MODELS_WITHOUT_FEEDBACK]
    stimulus_count = len(trials.stimuli)
    response_count = len(trials.responses)
    if is_continuous:
        primary_model = "kernel-learner"
    elif _has_false_feedback(trials) or not stimulus_count:
        primary_model = "partial-reinforcement"
    elif stimulus_count == response_count == 2:
        primary_model = "two-choice"
    else:
        primary_model = (
            "recognition"
            if response_count > 2 and stimulus_count < 2 * response_count
            else "discrimination"
        )
    is_applicable = {
        # A bias for each condition would already hold what a learned prior learns.
        "learned-prior": get_condition_formula(trials) == "1"
        and conditions.has_shifting_answers(trials),
        "q-learning": not is_continuous
        and max(stimulus_count, 1) * response_count <= _MAX_RIVAL_VALUE_COUNT,
    }
    return [primary_model, *(name for name in _RIVALS if is_applicable.get(name, True))]


def find_coordinates(trials: Trials) -> Any:
    """Return the trials' coordinates, or else a column that orders the stimuli by answer."""
    if trials.coordinates or trials.has_explicit_coordinates:
        return trials.coordinates or None
    if len(trials.stimuli) < 3:
        return None
    table = trials.table
    answer = get_target_responses(trials)
    numeric_columns = [
        name for name in table if name not in ROLE_COLUMNS and table[name].dtype.kind in "if"
    ]
    for name in [*numeric_columns, "stimulus"]:
        if not coordinates.is_discrete(name, trials) or len(np.unique(answer[answer >= 0])) < 2:
            continue
        values = coordinates.get_trial_coordinates(name, trials).values[:, 0]
        is_distinct = len(np.unique(values)) == len(np.unique(trials.stimulus))
        if (
            is_distinct
            and abs(spearmanr(values[answer >= 0], answer[answer >= 0]).statistic) > 0.75
        ):
            # Magnitudes that grow by ratios are judged by ratios.
            steps = np.diff(np.unique(values))
            is_ratio = values.min() > 0 and steps[-1] > 1.5 * steps[0]
            return f"log({name})" if is_ratio else name
    return None
