"""Sample replicated responses for one subject."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import sample_categories
from bayes_models.evaluation.checks.base import ResponseBatch

if TYPE_CHECKING:
    from bayes_models.evaluation.checks.subject import SubjectContext


def get_observed_batch(subject: SubjectContext) -> ResponseBatch:
    """Return the observed responses, or zeros for a design, so that no trial counts as missing."""
    bound_model = subject.context.bound_model
    observed = bound_model.outcome[None, subject.trial_slice]
    if not bound_model.is_scored.any():
        observed = np.zeros_like(observed)
    return ResponseBatch(observed, observed, subject.context.rewards[None, subject.trial_slice])


def sample_replicates(subject: SubjectContext, rng: np.random.Generator) -> Iterator[ResponseBatch]:
    """Yield one replicate for each draw of the effects, in batches of bounded size."""
    context = subject.context
    bound_model = context.bound_model
    observed_batch = get_observed_batch(subject)
    observed = observed_batch.responses
    conditions_on_observed = context.is_one_step and bound_model.learns_from_responses
    for effects in bound_model.split_draws(
        subject.effects, subject.index, max(subject.response_count // 2, 1)
    ):
        if conditions_on_observed:
            probabilities = bound_model.compute_probabilities(effects, subject.index)
            responses = sample_choices(probabilities, len(effects), observed, rng)
        else:
            responses = bound_model.sample_responses(effects, subject.index, rng, observed[0])
            responses = responses.astype(observed.dtype)
        if context.is_one_step:
            yield observed_batch._replace(responses=responses)
        else:
            yield ResponseBatch(responses, responses, _get_rewards(subject, responses))


def _get_rewards(subject: SubjectContext, responses: NDArray) -> Array:
    """Return the rewards that (replicate, trial) `responses` earn; NaN if the task has none."""
    schedule = subject.context.schedule
    if schedule is None:
        return np.broadcast_to(np.nan, responses.shape)
    table = schedule.table[subject.trial_slice]
    return np.where(responses < 0, np.nan, table[np.arange(len(table)), responses])


def sample_choices(
    probabilities: Array, replicate_count: int, observed: NDArray, rng: np.random.Generator
) -> NDArray:
    """Sample (replicate, trial) responses from (replicate or 1, trial, response) `probabilities`.

    A response that is missing in `observed` is missing in every replicate.
    """
    uniforms = rng.random((replicate_count, probabilities.shape[1]))
    responses = sample_categories(probabilities, uniforms).astype(np.int16)
    responses[:, observed[0] < 0] = -1
    return responses
