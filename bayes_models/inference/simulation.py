"""Responses and log-likelihoods at fixed values, at a prior draw, or at a posterior draw."""

from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.likelihood import NAN_MESSAGE
from bayes_models.compiler.mixture import mix_sequentially
from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials
from bayes_models.trials.labels import format_values

_START_DRAW_COUNT = 200


def bind_fixed_model(model: ModelSpec, trials: Trials) -> BoundModel:
    """Bind a model whose parameters are all fixed."""
    bound_model = BoundModel(model.with_neutral_values(), trials)
    if missing := list(bound_model.hierarchy.blocks):
        raise InputError(f"Give a value for {format_values(missing)}, as in {missing[0]}=0.2.")
    return bound_model


def compute_fixed_log_likelihood(bound_model: BoundModel) -> NDArray:
    has_start_mixture = bound_model.hierarchy.has_start_mixture
    effects = np.array([[0.0], [1.0]]) if has_start_mixture else np.empty((1, 0))
    by_start = np.hstack(
        [bound_model.compute_log_likelihood(effects, subject) for subject in bound_model.subjects]
    )
    if np.isnan(by_start).any():
        raise InputError(NAN_MESSAGE)
    if not has_start_mixture:
        return by_start[0]
    return mix_sequentially(by_start[0], by_start[1], 0.0, bound_model.runs, np)


def build_fixed_effects(bound_model: BoundModel) -> list[Array]:
    """Return each subject's draws under fixed values: the starts in their posterior proportions."""
    if not bound_model.hierarchy.has_start_mixture:
        return [np.empty((1, 0))] * len(bound_model.subjects)
    quantiles = (np.arange(_START_DRAW_COUNT)[:, None] + 0.5) / _START_DRAW_COUNT
    effects = []
    for subject in bound_model.subjects:
        by_start = bound_model.sum_log_likelihood_by_start(np.empty((1, 0)), subject)[0]
        effects.append((quantiles < softmax(np.maximum(by_start, LOG_ZERO))[1]).astype(float))
    return effects


def sample_fixed_effects(bound_model: BoundModel, rng: np.random.Generator) -> list[Array]:
    """Return one draw for each subject under fixed values, which has at most a random start."""
    indicator_count = int(bound_model.hierarchy.has_start_mixture)
    noise = rng.random((len(bound_model.subjects), 1, indicator_count))
    return list((noise < 0.5).astype(float))


def get_subject_effects(bound_model: BoundModel, draws: Draws) -> list[Array]:
    return [
        bound_model.hierarchy.compute_subject_effects(draws, subject)
        for subject in bound_model.subjects
    ]


def bind_posterior_draw(
    model: ModelSpec, design: Trials, posterior: Posterior, rng: np.random.Generator
) -> tuple[BoundModel, list[Array]]:
    """Bind the fit's model to `design`, with one draw's effects. `model` may fix parameters."""
    if type(model) is not type(posterior.model):
        raise InputError(
            f"The fit is of {type(posterior.model).__name__}. Call fit.model.simulate()."
        )
    bound_model = BoundModel(posterior.model, design, reference=posterior.trials)
    draws = posterior.get_draws()
    index = [rng.integers(len(next(iter(draws.values()))))]
    effects = sample_subject_effects(
        bound_model, posterior, {name: values[index] for name, values in draws.items()}, rng
    )
    overrides = {
        field.name: value
        for field in fields(model)
        if (value := getattr(model, field.name))
        not in (field.default, getattr(posterior.model, field.name))
    }
    overridden_model = BoundModel(
        replace(posterior.model, **overrides), design, reference=posterior.trials
    )
    names = list(bound_model.hierarchy.names)
    required_names = overridden_model.hierarchy.names[: overridden_model.hierarchy.effect_count]
    if missing_names := [name for name in required_names if name not in names]:
        raise InputError(
            f"The fit has no draws of {format_values(missing_names)}. Call fit.model.simulate()."
        )
    columns = [names.index(name) for name in required_names]
    if overridden_model.hierarchy.has_start_mixture:
        columns.append(bound_model.hierarchy.effect_count)
    return overridden_model, [subject_effects[:, columns] for subject_effects in effects]


def sample_subject_effects(
    bound_model: BoundModel, posterior: Posterior, draws: Draws, rng: np.random.Generator
) -> list[Array]:
    """Return the effects of fitted subjects, and sample those of new subjects from the group."""
    fitted_hierarchy = posterior.bound_model.hierarchy
    hierarchy = bound_model.hierarchy
    if list(fitted_hierarchy.names) != list(hierarchy.names):
        raise InputError("These trials need the same stimuli, responses and levels as the fit's.")
    fitted_indices = {label: index for index, label in enumerate(fitted_hierarchy.subjects)}
    effects = []
    for subject, label in enumerate(hierarchy.subjects):
        if label in fitted_indices or len(fitted_indices) == 1:
            effects.append(
                fitted_hierarchy.compute_subject_effects(draws, fitted_indices.get(label, 0))
            )
        elif not fitted_hierarchy.has_group:
            raise InputError(
                f"{label!r} was not fitted, and pooling='none' has no group to draw from."
            )
        else:
            between = hierarchy.between[subject]
            effects.append(fitted_hierarchy.sample_new_effects(draws, between, rng))
    return effects


def simulate_responses(
    bound_model: BoundModel, effects: list[Array], rng: np.random.Generator
) -> Trials:
    """Return the trials with new responses: on all trials of a design, else on the scored ones."""
    outcome = (
        bound_model.outcome if bound_model.is_scored.any() else np.zeros_like(bound_model.outcome)
    )
    sampled_outcomes = [
        bound_model.sample_responses(
            effects[subject], subject, rng, outcome[bound_model.trials.get_subject_slice(subject)]
        )[0]
        for subject in bound_model.subjects
    ]
    return bound_model.inputs.with_outcome(bound_model.trials, np.concatenate(sampled_outcomes))
