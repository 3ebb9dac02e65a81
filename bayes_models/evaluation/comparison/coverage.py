"""Held-out trials of conditions that the training trials lack."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials.labels import format_values


def find_untrained_trials(
    bound_model: BoundModel, masks: Sequence[NDArray[np.bool_]]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the held-out trials whose cell the subject's training trials lack, and that all lack.

    A wholly held-out subject has no training trials by design, so the first mask omits them.
    """
    subject = bound_model.trials.subject
    lacks_own = np.zeros(len(subject), bool)
    lacks_all = np.zeros(len(subject), bool)
    design_matrices = bound_model.design_matrices
    if design_matrices.is_trialwise:
        return lacks_own, lacks_all
    cell = design_matrices.cell

    def count_trials(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
        counts = np.zeros((len(bound_model.subjects), len(design_matrices.cells)), np.intp)
        np.add.at(counts, (subject[mask], cell[mask]), 1)
        return counts

    scored_counts = count_trials(bound_model.is_scored)
    other_counts = (scored_counts.sum(0) - scored_counts) * bound_model.hierarchy.has_group
    for mask in masks:
        own_counts = scored_counts - count_trials(mask)
        lacks_own |= mask & ((own_counts == 0) & own_counts.any(1, keepdims=True))[subject, cell]
        lacks_all |= mask & (own_counts + other_counts == 0)[subject, cell]
    return lacks_own & ~lacks_all & bound_model.hierarchy.has_independent_subjects, lacks_all


def describe_untrained_trials(
    bound_models: Mapping[str, BoundModel], masks: Sequence[NDArray[np.bool_]]
) -> list[str]:
    """Say which scored trials each model predicts without training trials of their condition."""
    scored_count = int(np.sum(masks))
    explanations = (
        "that the subject's training trials lack, so other subjects' trials predict them",
        "that no training trial has, so their score depends on the priors and the formulas",
    )
    names_by_description: dict[str, list[str]] = {}
    for name, bound_model in bound_models.items():
        design_matrices = bound_model.design_matrices
        untrained_masks = find_untrained_trials(bound_model, masks)
        for mask, explanation in zip(untrained_masks, explanations, strict=True):
            if mask.any():
                labels = [design_matrices.cells[i] for i in np.unique(design_matrices.cell[mask])]
                description = (
                    f"{mask.sum():,} of the {scored_count:,} scored trials are of conditions "
                    f"{explanation}: {format_values(labels, 4)}."
                )
                names_by_description.setdefault(description, []).append(name)
    return [
        f"Under {', '.join(names)}, {description}"
        for description, names in names_by_description.items()
    ]
