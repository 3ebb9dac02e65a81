"""Classify the identifiability of parameters from the likelihood's Fisher information.

Each subject's information is scaled by the prior of an unpooled subject. A variable whose gradient
has a component in the information's null space is not identified, whatever its posterior is.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel

UNINFORMED = "no trial informs it"
UNIDENTIFIED = "not identified"
WEAK = "weakly identified"
_DRAW_COUNT = 5
_STEP_SIZE = 1e-4  # in prior standard deviations
_MAX_RESIDUAL_PROPORTION = 0.4

# For each variable, one of the three notes above, or "", for each of its elements.
type IdentifiabilityNotes = dict[str, NDArray[np.str_]]


class VarianceProportions(NamedTuple):
    """Proportions of the prior variance of each element of a variable."""

    null_space: Array  # in directions without information
    residual: Array  # remaining in the posterior


def classify_identifiability(
    posterior: Posterior,
) -> tuple[list[IdentifiabilityNotes], IdentifiabilityNotes]:
    """Return the notes of each subject, and those of the group."""
    bound_model = posterior.bound_model
    hierarchy = bound_model.hierarchy
    draws = posterior.get_draws(_DRAW_COUNT)
    subject_notes = []
    total_information = np.zeros(1)
    for subject in bound_model.subjects:
        effects = hierarchy.compute_subject_effects(draws, subject)
        information = np.array(
            [_compute_information(bound_model, draw, subject) for draw in effects]
        )
        subject_notes.append(_classify_variables(bound_model, effects, subject, information))
        total_information = total_information + information
    group_effects = hierarchy.compute_group_effects(draws)
    group_notes = _classify_variables(bound_model, group_effects, None, total_information)
    if hierarchy.pooling == "complete":
        subject_notes = [group_notes] * len(subject_notes)
    return subject_notes, group_notes


def perturb_effects(bound_model: BoundModel, effects: Array) -> Array:
    """Return (2 * effect, effect): `effects` with each one increased, then with each decreased."""
    effect_count = bound_model.hierarchy.effect_count
    # A novice indicator after the continuous effects stays as it is.
    scales = bound_model.hierarchy.sd[:effect_count, None]
    steps = np.eye(effect_count, len(effects)) * scales * _STEP_SIZE
    return np.concatenate([effects + steps, effects - steps])


def compute_finite_differences(values: Array) -> Array:
    """Return (effect, ...) derivatives per prior SD, from `values` at `perturb_effects`."""
    with np.errstate(invalid="ignore"):
        derivatives = np.subtract(*np.split(values, 2)) / (2 * _STEP_SIZE)
    return np.nan_to_num(derivatives, posinf=0, neginf=0)


def _compute_information(bound_model: BoundModel, effects: Array, subject: int) -> Array:
    perturbed = perturb_effects(bound_model, effects)
    log_likelihood = np.concatenate(list(bound_model.iterate_log_likelihood(perturbed, subject)))
    gradients = compute_finite_differences(log_likelihood)
    return gradients @ gradients.T


def _classify_variables(
    bound_model: BoundModel, effects: Array, subject: int | None, information: Array
) -> IdentifiabilityNotes:
    draws = [
        dict(_iterate_variance_proportions(bound_model, draw_effects, draw_information, subject))
        for draw_effects, draw_information in zip(effects, information, strict=True)
    ]
    notes = {}
    for name in draws[0]:
        null_space = np.min([draw[name].null_space for draw in draws], axis=0)
        residual = np.median([draw[name].residual for draw in draws], axis=0)
        criteria = [null_space > 0.999, null_space > 0.02, residual > _MAX_RESIDUAL_PROPORTION]
        notes[name] = np.select(criteria, [UNINFORMED, UNIDENTIFIED, WEAK], "")
    return notes


def _iterate_variance_proportions(
    bound_model: BoundModel, effects: Array, information: Array, subject: int | None
) -> Iterator[tuple[str, VarianceProportions]]:
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    is_null = eigenvalues < 1e-13 * max(eigenvalues[-1], 1.0)
    shrinkage = 1 / (1 + np.maximum(eigenvalues, 0))
    perturbed = perturb_effects(bound_model, effects)
    variables = posterior_dataset.compute_estimated_variables(bound_model, perturbed, subject)
    for name, variable in variables.items():
        weight = np.tensordot(compute_finite_differences(variable.value), eigenvectors, (0, 0)) ** 2
        weight /= np.maximum(weight.sum(-1, keepdims=True), 1e-300)
        yield name, VarianceProportions(weight @ is_null, weight @ shrinkage)
