"""The linear operator: the one update behind all six models of Bush, Luce & Rose.

After each trial every row i of the state moves a proportion w of the way to a target T:

    p(j|i) <- keep[i] p(j|i) + gain[i, j],   with keep = 1 - w and gain = w T

A model gives `keep` and `gain` for each trial type, or event.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.compiler.likelihood import Likelihood
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.step_graph import Categorical, Tensors
from bayes_models.compiler.tensor_math import Tensor, safe_log
from bayes_models.models.components import initial_state
from bayes_models.models.components.asymptotics import OperatorAsymptotics, compute_start_table
from bayes_models.operators.large_table import LargeTableLikelihood, TableConfig
from bayes_models.specification.bound_likelihood import BoundLikelihood
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.likelihood_inputs import (
    UNIFORM_WEIGHT,
    StepInputs,
    apply_lapses,
    get_lapse_count,
    select_lapse_table,
)
from bayes_models.specification.parameters import ArrayNamespace, Values, get_static_shape
from bayes_models.trials import Trials

# A generated step costs in proportion to rows * (events + responses).
_MAX_GENERATED_STEP_SIZE = 16


class Events(NamedTuple):
    """The trial types that occur. Each field is a column, to broadcast against the rows."""

    stimulus: IndexArray
    feedback: IndexArray  # 0 if there is none
    has_feedback: NDArray[np.bool_]
    response: IndexArray  # -1 if missed, or if the update ignores it


class Update(NamedTuple):
    keep: Tensor  # (subject, cell, event, row)
    gain: Tensor  # (subject, cell, event, target, row); target t is the feedback plus t


def find_events(trials: Trials, is_contingent: bool) -> tuple[Events, IndexArray]:
    """Also return each trial's event. If `is_contingent`, add the response to it."""
    shape = (len(trials.stimuli), len(trials.responses) + 1)
    pairs, event = np.unique(
        np.ravel_multi_index((trials.stimulus, trials.feedback + 1), shape), return_inverse=True
    )
    first_response = -1 if (trials.response < 0).any() or not is_contingent else 0
    variant_count = len(trials.responses) - first_response if is_contingent else 1
    stimulus, feedback = np.unravel_index(pairs.repeat(variant_count)[:, None], shape)
    response = np.arange(len(stimulus))[:, None] % variant_count + first_response
    events = Events(stimulus, np.maximum(feedback - 1, 0), feedback > 0, response)
    return events, event * variant_count - first_response * is_contingent


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearStep(StepInputs):
    trials: Trials
    events: Events
    event: IndexArray  # (trial)
    compute_update: Callable[[Values, ArrayNamespace], Update]
    target_count: int
    is_contingent: bool
    has_lapses: bool
    start: str  # "asymptote", "free" or "fixed"
    start_table: Array  # (subject, row, response)

    log_states = ("log_table",)

    @cached_property
    def state_shape(self) -> tuple[int, int]:
        return len(self.trials.stimuli), len(self.trials.responses)

    @property
    def event_count(self) -> int:
        return len(self.events.stimulus)

    @property
    def is_small(self) -> bool:
        """Whether a generated kernel is faster than the hand-written one, or is the only one."""
        size = self.state_shape[0] * (self.event_count + self.state_shape[1])
        return size <= _MAX_GENERATED_STEP_SIZE or self.is_contingent or self.target_count > 1

    @property
    def trial_data(self) -> Mapping[str, NDArray]:
        return {
            "event": self.event,
            "stimulus": self.trials.stimulus,
            "target": self.events.feedback[self.event, 0],
        }

    @property
    def event_offsets(self) -> range:
        """Added to a trial's event, these give the updates that an asymptote averages."""
        return range(self.state_shape[1] if self.is_contingent else 1)

    def get_trial_array(self, name: str) -> NDArray:
        return self.trial_data[name]

    def get_subject_data(self, cell: NDArray | None) -> Mapping[str, NDArray]:
        subject_data = {"fixed_start": self.start_table[:, None]}
        if self.start == "asymptote" and cell is not None:
            subject_data["event_count"] = np.zeros(
                (len(self.start_table), cell.max() + 1, self.event_count)
            )
            for offset in self.event_offsets:
                np.add.at(
                    subject_data["event_count"], (self.trials.subject, cell, self.event + offset), 1
                )
        return subject_data

    @property
    def _target_indicators(self) -> Array:
        """(event, target, response), one-hot."""
        response_count = self.state_shape[1]
        return np.eye(response_count)[
            (self.events.feedback + np.arange(self.target_count)) % response_count
        ]

    def sum_gains(self, gain: Tensor, event_counts: Tensor) -> Tensor:
        """Return (subject or draw, row, response), from counts of (subject, cell, event)."""
        counts = (
            event_counts if get_static_shape(gain)[1] > 1 else event_counts.sum(1, keepdims=True)
        )
        weighted_gain = (gain * counts[..., None, None]).sum(1)
        batch_size = get_static_shape(weighted_gain)[0]
        row_count, response_count = self.state_shape
        weighted_gain = weighted_gain * np.ones((self.target_count, row_count))
        gain_by_target = weighted_gain.reshape(
            (batch_size, self.event_count * self.target_count, row_count)
        )
        return gain_by_target.mT @ self._target_indicators.reshape(-1, response_count)

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        keep, gain = self.compute_update(values, xp)
        start = (
            initial_state.compute_softmax(values["start"], xp)
            if self.start == "free"
            else values["fixed_start"]
        )
        start_tables = {"start": start}
        if self.start == "asymptote" and "event_count" in values:
            gains = self.sum_gains(gain, values["event_count"])[:, None]
            start_tables["start"] = compute_start_table(gains, values[UNIFORM_WEIGHT], xp)
        elif self.start == "asymptote":
            start_tables = {UNIFORM_WEIGHT: values[UNIFORM_WEIGHT]}
        if not self.is_small:
            shape = (
                *map(max, zip(get_static_shape(keep)[:2], get_static_shape(gain)[:2], strict=True)),
                self.event_count,
                self.state_shape[0],
            )
            keep = xp.broadcast_to(keep, shape)
            gain = xp.broadcast_to(gain, (*shape[:3], 1, shape[3]))
        return {
            "keep": keep,
            "gain": gain,
            **start_tables,
            **select_lapse_table(values, self.has_lapses),
        }

    def _get_gain(self, event: Tensor, tables: Tensors) -> Tensor:
        """Return (row, response)."""
        gains = (tables["gain"][..., None] * self._target_indicators[:, :, None]).sum(1)
        return gains[event] * np.ones(self.state_shape)

    def summarize_trial(self, trial: Tensors, tables: Tensors) -> Tensor | None:
        if "start" in tables:
            return None
        return pt.mean(
            [self._get_gain(trial["event"] + offset, tables) for offset in self.event_offsets],
            axis=0,
        )

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        start = (
            tables["start"]
            if summary is None
            else compute_start_table(summary, tables[UNIFORM_WEIGHT], pt)
        )
        return {"log_table": safe_log(start)}

    def predict_outcome(self, state: Tensors, trial: Tensors, tables: Tensors) -> Categorical:
        return Categorical(
            apply_lapses(state["log_table"][trial["stimulus"]], tables, self.state_shape[1])
        )

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        event = trial["event"] + outcome if self.is_contingent else trial["event"]
        keep = pt.broadcast_to(tables["keep"], (self.event_count, self.state_shape[0]))[event]
        log_gain = safe_log(self._get_gain(event, tables))
        return {"log_table": pt.logaddexp(state["log_table"] + safe_log(keep)[:, None], log_gain)}

    def compute_regressors(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        log_row = state["log_table"][trial["stimulus"]]
        next_table = self.update_state(state, trial, outcome, tables)["log_table"]
        change = pt.exp(next_table[trial["stimulus"]]) - pt.exp(log_row)
        has_feedback = pt.as_tensor(self.events.has_feedback[:, 0].astype(float))[trial["event"]]
        log_probability = pt.where(has_feedback > 0, log_row[trial["target"]], np.nan)
        return {
            "prediction_error": 1 - pt.exp(log_probability),
            "surprise": -log_probability,
            "update_size": abs(change).sum() / 2,
            "state": pt.exp(log_row),
        }

    def compute_feedback_rates(
        self, tables: Tensors, cell: IndexArray, trial_indices: IndexArray
    ) -> Array:
        keep = tables["keep"]
        rows = self.trials.stimulus[trial_indices]
        return 1 - keep[:, cell % keep.shape[1], self.event[trial_indices], rows]

    def compute_retention(self, values: Values, trial_indices: IndexArray) -> Mapping[str, Array]:
        """Average `keep` over the events: over the rows that are presented, and for each row."""
        events = np.add.outer(self.event[trial_indices], self.event_offsets).ravel()
        frequencies = np.bincount(events, minlength=self.event_count) / len(events)
        keep = self.compute_update(values, np).keep[:, 0]
        by_row = (keep * frequencies[:, None]).sum(1) * np.ones(self.state_shape[0])
        weights = np.bincount(self.trials.stimulus[trial_indices], minlength=self.state_shape[0])
        by_stimulus = dict(zip(map(str, self.trials.stimuli), by_row.T, strict=True))
        return {"state": by_row @ weights / weights.sum(), **by_stimulus}

    def build_asymptotics(self, bound_model: BoundModel) -> OperatorAsymptotics:
        return OperatorAsymptotics(bound_model, self)

    def build_likelihood(self, bound_likelihood: BoundLikelihood) -> Likelihood:
        if self.is_small or bound_likelihood.has_step_tables:
            return super().build_likelihood(bound_likelihood)
        cell_count = bound_likelihood.shapes["keep"][0]
        trial_codes = {
            **self.trial_data,
            "event": bound_likelihood.cell % cell_count * self.event_count + self.event,
            "cell": bound_likelihood.cell % bound_likelihood.shapes.get("lapse", (1,))[0],
        }
        return LargeTableLikelihood(
            bound_likelihood.runs,
            bound_likelihood.parameter_count,
            graph=bound_likelihood.trace_step_function(self),
            config=TableConfig(*self.state_shape, get_lapse_count(bound_likelihood.shapes)),
            event_count=cell_count * self.event_count,
            trial_codes=trial_codes,
        )
