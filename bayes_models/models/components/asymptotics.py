"""The linear operator's mean update over some trials, from which its asymptote follows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components import initial_state
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.capabilities import MeanUpdate
from bayes_models.specification.parameters import ArrayNamespace, get_static_shape

if TYPE_CHECKING:
    from bayes_models.models.components.linear_step import LinearStep

# The maximum number of table entries in memory at once.
_CHUNK_SIZE = 2_000_000


def normalize_rows(weights: Tensor, fallback: Tensor, xp: ArrayNamespace) -> Tensor:
    """Return ⟨w T⟩ / κ from the summed gains, or `fallback` in a row that nothing updates."""
    total = weights.sum(-1, keepdims=True)
    return xp.where(total > 0, weights / xp.where(total > 0, total, 1.0), fallback)


def compute_start_table(gains: Tensor, uniform_weight: Tensor, xp: ArrayNamespace) -> Tensor:
    """Mix the asymptote of summed (..., row, response) `gains` with the uniform table."""
    uniform = 1 / get_static_shape(gains)[-1]
    weight = uniform_weight[..., None, None]
    return (1 - weight) * normalize_rows(gains, uniform, xp) + weight * uniform


@dataclass(frozen=True)
class OperatorAsymptotics:
    """Implements `Asymptotics`. A contingent operator's rates are averaged over responses."""

    bound_model: BoundModel
    step: LinearStep

    def compute_mean_update(
        self, effects: Array, subject: int, trial_indices: IndexArray, weights: Array | None = None
    ) -> MeanUpdate:
        step = self.step
        cells, cell_index = np.unique(
            self.bound_model.design_matrices.cell[trial_indices], return_inverse=True
        )
        frequencies = np.zeros((len(cells), step.event_count))
        for offset in step.event_offsets:
            indices = (cell_index, step.event[trial_indices] + offset)
            np.add.at(frequencies, indices, 1 if weights is None else weights)
        frequencies /= frequencies.sum() or 1
        row_count, response_count = step.state_shape
        draw_count = len(effects)
        total = MeanUpdate(
            keep=np.zeros((draw_count, row_count)),
            gain=np.zeros((draw_count, row_count, response_count)),
            lapse=np.zeros((draw_count, response_count)),
        )
        chunk_size = max(1, _CHUNK_SIZE // (draw_count * step.event_count * row_count))
        for start in range(0, len(cells), chunk_size):
            chunk_frequencies = frequencies[None, start : start + chunk_size]
            values = self.bound_model.compute_values(
                effects, subject, cells[start : start + chunk_size]
            )
            keep, gain = step.compute_update(values, np)
            total.keep[:] += (keep * chunk_frequencies[..., None]).sum((1, 2))
            total.gain[:] += step.sum_gains(gain, chunk_frequencies)
            lapse = values["lapse"]
            by_response = lapse if lapse.ndim == 3 else lapse[..., None] / response_count
            total.lapse[:] += (by_response * chunk_frequencies.sum(-1, keepdims=True)).sum(1)
        return total

    def compute_start(self, effects: Array, subject: int) -> Array:
        if self.step.start == "free":
            return initial_state.compute_softmax(
                self.bound_model.compute_values(effects, subject)["start"][:, 0], np
            )
        if self.step.start == "fixed":
            return self.step.start_table[[subject]]
        trial_indices = self.bound_model.runs.select_subject(subject).trial_index
        gains = self.compute_mean_update(effects, subject, trial_indices).gain
        weights = self.bound_model.bound_likelihood.get_uniform_weights(effects, subject)
        return compute_start_table(gains, weights[:, 0], np)

    def compute_asymptote(self, effects: Array, subject: int, update: MeanUpdate) -> Array:
        is_updated = update.gain.sum(-1).all()
        return normalize_rows(
            update.gain, 0.0 if is_updated else self.compute_start(effects, subject), np
        )
