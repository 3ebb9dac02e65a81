"""Each trial's position on de Leeuw's log-likelihood axis, which is high for the first response."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.theory import Concepts
from bayes_models.trials import Trials, coordinates
from bayes_models.trials.answers import get_target_responses


class AxisProjection(NamedTuple):
    """`log_ratio` is L. `orthogonal` holds the uninformative directions, scaled like L."""

    log_ratio: Array  # (trial)
    orthogonal: Array  # (trial, dimension - 1)


def serialize_concepts(concepts: Any) -> dict[str, Any] | None:
    """Return `concepts` as a mapping that a model can hold and save."""
    if isinstance(concepts, Concepts):
        return {name: getattr(concepts, name) for name in ("mean1", "mean2", "covariance")}
    if concepts is not None and not isinstance(concepts, Mapping):
        raise InputError("concepts= takes bm.Concepts(mean1, mean2, covariance).")
    return None if concepts is None else dict(concepts)


def get_subject_concepts(user_concepts: Any, points: Array, trials: Trials) -> list[Concepts]:
    """Return `user_concepts` for each subject, or estimate each subject's from labeled stimuli."""
    if user_concepts is not None:
        concepts = (
            user_concepts if isinstance(user_concepts, Concepts) else Concepts(**user_concepts)
        )
        if concepts.dimensions != points.shape[1]:
            raise InputError(
                f"The concepts have {concepts.dimensions} dimensions, and coordinates= has "
                f"{points.shape[1]}."
            )
        return [concepts] * len(trials.subjects)
    target_responses = get_target_responses(trials)
    estimates = []
    for subject, name in enumerate(trials.subjects):
        subject_slice = trials.get_subject_slice(subject)
        is_known = target_responses[subject_slice] >= 0
        try:
            estimates.append(
                Concepts.estimate(
                    points[subject_slice][is_known], target_responses[subject_slice][is_known]
                )
            )
        except InputError as error:
            raise InputError(
                f"The concepts cannot be estimated from the stimuli of {name!r}. {error} Or give "
                "them with concepts=."
            ) from error
    return estimates


def project_on_axis(concepts: Any, coordinate_option: Any, trials: Trials) -> AxisProjection:
    """Project the coordinates or, without them, orient the column `llr` by the target responses."""
    if not coordinate_option:
        if "llr" not in trials.table:
            raise InputError("Name the stimuli's columns with coordinates=, or add a column 'llr'.")
        log_ratio = coordinates.get_trial_coordinates("llr", trials).values[:, 0]
        target_responses = get_target_responses(trials)
        agreement = log_ratio[target_responses == 0].sum() - log_ratio[target_responses == 1].sum()
        return AxisProjection(
            log_ratio if agreement >= 0 else -log_ratio, np.empty((len(trials), 0))
        )
    points = coordinates.get_trial_coordinates(coordinate_option, trials).values
    log_ratio = np.empty(len(points))
    orthogonal = np.empty((len(points), points.shape[1] - 1))
    for subject, subject_concepts in enumerate(get_subject_concepts(concepts, points, trials)):
        subject_slice = trials.get_subject_slice(subject)
        whitening = np.linalg.inv(np.linalg.cholesky(subject_concepts.covariance))
        optimal_direction = whitening @ subject_concepts.difference
        orthogonal_basis = null_space(optimal_direction[None])
        # One handedness for all subjects, so that their angles can be pooled.
        orthogonal_basis[:, -1:] *= np.sign(
            np.linalg.det(np.column_stack([optimal_direction, orthogonal_basis]))
        )
        log_ratio[subject_slice] = (
            points[subject_slice] - subject_concepts.midpoint
        ) @ subject_concepts.weights
        orthogonal[subject_slice] = (
            (points[subject_slice] - subject_concepts.midpoint)
            @ whitening.T
            @ orthogonal_basis
            * subject_concepts.d_prime
        )
    return AxisProjection(log_ratio, orthogonal)
