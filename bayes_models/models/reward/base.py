"""What the reward models share: a state by stimulus and response, generalization, and rewards."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.components import similarity
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.components.stimulus_options import requests_labels
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification.likelihood_inputs import StepInputs, select_lapse_table
from bayes_models.specification.model_spec import validate_responses
from bayes_models.specification.parameters import ArrayNamespace, LabeledVariable, Parameter, Values
from bayes_models.trials import Trials
from bayes_models.trials.coordinates import is_discrete
from bayes_models.trials.reward_schedule import (
    RewardSchedule,
    get_reward_values,
    infer_reward_schedule,
)

# A kernel holds code for each entry of the state, so this bounds the time to compile.
_MAX_STATE_SIZE = 200


@dataclass(frozen=True, kw_only=True, repr=False)
class RewardModel(StatefulModel):
    """A model with a row of state for each stimulus, which the reward of its response updates.

    Parameters
    ----------
    eta : str, float or mapping, default "1"
        The generalization between stimuli, from 0 to 1: a trial updates the other stimuli at η
        times the learning rate. A fixed value may be a table by stimulus updated and stimulus
        presented. A task with one stimulus, or none, has no η.
    similarity : {"constant", "symmetric", "free", "exponential", "gaussian"}, optional
        The structure of η, as for `Recognition`.
    coordinates : str, sequence or mapping, optional
        The point of each stimulus for a kernel, as for `Recognition`.
    width : str or float, default "1"
        The width of the kernel, in the units of the coordinates.
    """

    eta: ParameterSpec = declare_parameter()
    similarity: str | None = declare_option(*similarity.SIMILARITY_TYPES)
    coordinates: Any = None
    width: ParameterSpec = declare_parameter()

    needs_stimulus = True

    def resolve_defaults(self, trials: Trials) -> Self:
        can_use_kernel = self.coordinates is None and not requests_labels(self, ["eta"])
        if can_use_kernel and is_discrete(trials.coordinates, trials):
            return replace(self, coordinates=trials.coordinates)
        has_one_row = len(trials.stimuli) < 2 and not self.coordinates
        return replace(self, eta=0.0) if has_one_row and self.eta == "1" else self

    @abstractmethod
    def build_learning_parameters(self, rewards: Array, /) -> list[Parameter]:
        """Return the parameters other than η, given the task's known rewards."""

    def build_similarity(self, trials: Trials) -> Similarity:
        return similarity.build_similarity(
            self.similarity, self.eta, self.width, self.coordinates, trials
        )

    def compute_similarity_table(self, values: Values, trials: Trials) -> Array:
        rows = np.arange(len(trials.stimuli))
        return self.build_similarity(trials).compute_entries(values, rows[:, None], rows, np)

    def build_parameters(self, trials: Trials) -> list[Parameter]:
        validate_responses(self, trials)
        if not len(rewards := get_reward_values(trials)):
            raise InputError(
                f"{type(self).__name__} learns from rewards or feedback, and these trials have "
                "neither. Name the column with reward= or feedback=, or use StaticChoice or Drift."
            )
        return [*self.build_learning_parameters(rewards), self.build_similarity(trials).parameter]

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        return similarity.compute_derived_variables(variables, self.similarity, xp)


@dataclass(frozen=True, eq=False)
class RewardStep[ModelType: RewardModel](StepInputs):
    """The tables are the model's parameters, with "eta" as a scalar or as (presented, updated)."""

    model: ModelType
    trials: Trials

    def __post_init__(self) -> None:
        row_count, response_count = self.state_shape
        if row_count * response_count > _MAX_STATE_SIZE:
            raise InputError(
                f"{type(self.model).__name__} would hold {row_count} stimuli by {response_count} "
                f"responses; the limit is {_MAX_STATE_SIZE} entries. If each session has its own "
                "stimuli, pass sessions='reset' with a constant η; otherwise bin the stimuli."
            )

    @cached_property
    def schedule(self) -> RewardSchedule:
        return infer_reward_schedule(self.trials)

    @property
    def has_constant_eta(self) -> bool:
        model = self.model
        is_constant = model.similarity in (None, "constant") and not model.coordinates
        return is_constant and isinstance(model.eta, str | int | float)

    @cached_property
    def row(self) -> NDArray:
        """Each trial's row of the state."""
        if not self.has_constant_eta:
            return self.trials.stimulus
        # Rows are then interchangeable, so a run needs rows only for the stimuli that it presents.
        run = self.model.find_run_starts(self.trials).cumsum()
        return pd.Series(self.trials.stimulus).groupby(run).rank("dense").to_numpy(int) - 1

    @cached_property
    def state_shape(self) -> tuple[int, int]:
        row_count = int(self.row.max()) + 1 if self.has_constant_eta else len(self.trials.stimuli)
        return row_count, len(self.trials.responses)

    def get_trial_array(self, name: str) -> NDArray:
        if name == "rewards":
            return np.nan_to_num(self.schedule.table)
        if name == "has_reward":
            return ~np.isnan(self.schedule.table)
        return self.model.find_run_starts(self.trials) if name == "is_run_start" else self.row

    def with_outcome(self, trials: Trials, outcome: NDArray) -> Trials:
        return self.schedule.apply_responses(outcome)

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        tables = {name: values[name] for name in values.keys() - {"eta", "width", "lapse"}}
        if not self.has_constant_eta:
            rows = np.arange(self.state_shape[0])
            eta = self.model.build_similarity(self.trials)
            tables["eta"] = eta.compute_entries(values, rows, rows[:, None], xp)
        elif self.model.eta != 0:
            tables["eta"] = values["eta"][..., 0, 0]
        return dict(sorted(tables.items())) | select_lapse_table(values, self.model.has_lapses)

    def get_presented_row(self, table: Tensor, trial: Tensors) -> Tensor:
        return table[trial["row"] if self.state_shape[0] > 1 else 0]

    def get_generalization(self, trial: Tensors, tables: Tensors) -> Tensor:
        """Return η of each row for the presented stimulus, as (row, 1)."""
        row_count = self.state_shape[0]
        if not self.has_constant_eta:
            return tables["eta"][trial["row"]][:, None]
        if row_count == 1:
            return pt.ones((1, 1), "float64")
        is_presented = pt.eq(trial["row"], np.arange(row_count))
        return pt.where(is_presented, 1.0, tables.get("eta", 0.0)).astype("float64")[:, None]

    def observe_reward(self, trial: Tensors, outcome: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the one-hot response, its reward, and whether the trial updates the state."""
        response = pt.eq(outcome, np.arange(self.state_shape[1])).astype("float64")
        is_update = outcome >= 0
        if np.isnan(self.schedule.table).any():
            is_update &= trial["has_reward"][outcome] > 0
        return response, trial["rewards"][outcome], is_update
