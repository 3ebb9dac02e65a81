"""De Leeuw's quantities from a fit: α′, and a kernel learner's implied law and response surface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models import theory
from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import attach_metadata, compute_interval
from bayes_models.inference.posterior import Posterior
from bayes_models.operators.continuous import ContinuousLikelihood
from bayes_models.specification import concept_axis
from bayes_models.specification.capabilities import HasStimulusKernel
from bayes_models.specification.model_spec import validate_responses
from bayes_models.theory.separation import compute_response_classes
from bayes_models.trials import coordinates
from bayes_models.trials.answers import get_target_responses

_DRAW_COUNT = 400
_SURFACE_DRAW_COUNT = 50
_MIN_ALIGNMENT = 0.99


def compute_likelihood_axis(posterior: Posterior) -> Array:
    """Return each trial's L, from the model's concepts and coordinates if it has them."""
    model = posterior.model
    trials = posterior.trials
    validate_responses(model, trials, required_count=2)
    expressions = getattr(model, "coordinates", None)
    expressions = expressions or (None if "llr" in trials.table else trials.coordinates or None)
    return concept_axis.project_on_axis(
        getattr(model, "concepts", None), expressions, trials
    ).log_ratio


def compute_separation(log_ratio: Array, first_weight: NDArray) -> Array:
    """Return α′ (dL 7.1-7.3). `first_weight`, (..., trial), is the weight in the first class."""
    with np.errstate(all="ignore"):
        return compute_response_classes(log_ratio, first_weight).alpha_prime


def tabulate_alpha_prime(posterior: Posterior, probability: float) -> pd.DataFrame:
    bound_model = posterior.bound_model
    trials = posterior.trials
    likelihood_axis = compute_likelihood_axis(posterior)
    target_responses = get_target_responses(trials)
    rows = []
    for subject, effects in enumerate(posterior.compute_effects(_DRAW_COUNT)):
        subject_slice = trials.get_subject_slice(subject)
        log_ratio = likelihood_axis[subject_slice]
        is_scored = bound_model.is_scored[subject_slice]
        chunks = []
        for batch in bound_model.split_draws(effects, subject, 2):
            first_probability = bound_model.compute_probabilities(batch, subject)[:, is_scored, 0]
            chunks.append(compute_separation(log_ratio[is_scored], first_probability))
        draws = np.concatenate(chunks)
        response = trials.response[subject_slice]
        observed = compute_separation(log_ratio[is_scored], 1.0 - response[is_scored])
        target = target_responses[subject_slice]
        d_prime = compute_separation(log_ratio[target >= 0], 1.0 - target[target >= 0])
        lower, upper = compute_interval(draws, probability)
        rows.append((trials.subjects[subject], d_prime, observed, draws.mean(), lower, upper))
    columns = ["subject", "d_prime", "observed", "predicted", "lower", "upper"]
    note = (
        "α′ says how sharply responses split the log-likelihood axis. It is no sensitivity, and "
        "can exceed the concepts' own d′, which a probability matcher would equal."
    )
    return attach_metadata(pd.DataFrame(rows, columns=columns), "alpha_prime", [note])


def _get_kernel_model(posterior: Posterior, result_name: str) -> HasStimulusKernel:
    if not isinstance(posterior.model, HasStimulusKernel):
        model_name = type(posterior.model).__name__
        raise InputError(f"{result_name} needs a KernelLearner; got {model_name}.")
    return posterior.model


def tabulate_implied_law(
    posterior: Posterior, concepts: Any, p: float | None, probability: float
) -> pd.DataFrame:
    bound_model = posterior.bound_model
    trials = posterior.trials
    model = _get_kernel_model(posterior, "The implied law")
    validate_responses(posterior.model, trials, required_count=2)
    if model.similarity != "gaussian":
        raise InputError("Only a Gaussian kernel gives de Leeuw's law. Fit similarity='gaussian'.")
    points = coordinates.get_trial_coordinates(model.coordinates, trials).values
    subject_concepts = concept_axis.get_subject_concepts(concepts, points, trials)
    rows = []
    for subject, effects in enumerate(posterior.compute_effects(_DRAW_COUNT)):
        feedback = trials.feedback[trials.get_subject_slice(subject)]
        first_probability = np.mean(feedback[feedback >= 0] == 0) if p is None else p
        values = bound_model.compute_values(effects, subject)
        thetas, widths = model.compute_kernel_parameters(values, trials)
        dimension_count = subject_concepts[subject].dimensions
        for cell in range(max(thetas.shape[1], widths.shape[1])):
            theta = np.broadcast_to(thetas[:, cell % thetas.shape[1]], (len(effects), 2))
            width = np.broadcast_to(
                widths[:, cell % widths.shape[1]], (len(effects), dimension_count)
            )
            law = _compute_implied_law(subject_concepts[subject], theta, width, first_probability)
            key = (trials.subjects[subject], bound_model.design_matrices.cells[cell])
            for name, draws in law.items():
                rows.append((*key, name, draws.mean(), *compute_interval(draws, probability)))
    table = pd.DataFrame(rows, columns=["subject", "label", "parameter", "mean", "lower", "upper"])
    note = (
        "In the long run, logit p = λ L + μ. λ exists only if the learned logit is a function of "
        "L; it is reported where their correlation within a concept (alignment) is above "
        f"{_MIN_ALIGNMENT}."
    )
    return attach_metadata(table, "implied_law", [note])


def _compute_implied_law(
    concepts: theory.Concepts, theta: Array, width: Array, first_probability: Any
) -> dict[str, Array]:
    """Return draws of λ, μ and the alignment, from (draw, 2) `theta` and (draw, dim) `width`."""
    kernel = width[:, None] ** 2 * np.eye(concepts.dimensions)
    law = theory.kernel_law(concepts, kernel, theta, first_probability)
    # The logit is linear in the stimulus. `slope` is its regression on L within a concept.
    gradient = np.linalg.solve(concepts.covariance + kernel, concepts.difference)
    slope = gradient @ concepts.difference / concepts.alpha
    logit_variance = np.einsum("di,ij,dj->d", gradient, concepts.covariance, gradient)
    alignment = slope * np.sqrt(concepts.alpha / logit_variance)
    return {
        "lambda_": np.where(alignment.mean() > _MIN_ALIGNMENT, slope, np.nan),
        "mu": law.mu,
        "alignment": alignment,
    }


def tabulate_surface(
    posterior: Posterior, subject: int, after: Sequence[int] | None, size: int
) -> pd.DataFrame:
    bound_model = posterior.bound_model
    trials = posterior.trials
    model = _get_kernel_model(posterior, "A response surface")
    all_points, dimensions = coordinates.get_trial_coordinates(model.coordinates, trials)
    points = all_points[trials.get_subject_slice(subject)]
    trial_count = len(points)
    if after is None:
        default_counts = np.geomspace(max(trial_count / 30, 1), trial_count, 4)
        after = np.unique(default_counts.round()).astype(int).tolist()
    if not np.isin(after, np.arange(trial_count + 1)).all():
        raise InputError(f"after= must be numbers of trials from 0 to {trial_count}; got {after}.")
    axes = [np.linspace(column.min(), column.max(), size) for column in points.T[:2]]
    mesh = np.meshgrid(*axes, *points.mean(0)[2:], indexing="ij")
    grid = np.stack(mesh, -1).reshape(-1, len(dimensions))
    draws = posterior.get_draws(_SURFACE_DRAW_COUNT)
    effects = bound_model.hierarchy.compute_subject_effects(draws, subject)
    bound_likelihood = bound_model.bound_likelihood
    assert isinstance(bound_likelihood.likelihood, ContinuousLikelihood)
    probabilities = bound_likelihood.likelihood.compute_surface(
        bound_likelihood.compute_parameters(effects, subject),
        bound_model.runs.select_subject(subject),
        grid,
        np.asarray(after, int),
    )
    after_index, point_index, response_index = np.indices(probabilities.shape[1:]).reshape(3, -1)
    lower, upper = compute_interval(probabilities.reshape(len(effects), -1))
    table = pd.DataFrame(
        {
            "after": np.asarray(after)[after_index],
            **{name: grid[point_index, axis] for axis, name in enumerate(dimensions[:2])},
            "response": np.array(trials.responses, object)[response_index],
            "mean": probabilities.mean(0).ravel(),
            "lower": lower,
            "upper": upper,
        }
    )
    note = f"What {trials.subjects[subject]} had learned after each number of trials."
    if len(dimensions) > 2:
        note += " Further dimensions are at their means."
    return attach_metadata(table, "surface", [note])
