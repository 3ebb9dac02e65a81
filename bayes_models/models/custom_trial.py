"""The trial data that a user's step function receives."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.trials import Trials, coordinates
from bayes_models.trials.answers import get_reinforced_responses
from bayes_models.trials.labels import format_values
from bayes_models.trials.reward_schedule import RewardSchedule, infer_reward_schedule

_COLUMN_PREFIX = "column:"
_ROLE_ATTRIBUTES = ("stimulus", "response", "feedback")
# A column that follows the response in fewer trials than this may do so by chance.
_MIN_REPEAT_COUNT = 10


@dataclass(frozen=True, eq=False)
class TrialArrays:
    """The arrays behind `Trial`, each computed when a step function first reads it."""

    trials: Trials
    used_names: set[str] = field(default_factory=set)

    @property
    def used_columns(self) -> list[str]:
        """The user's columns that the step function has read."""
        return sorted(
            name.removeprefix(_COLUMN_PREFIX)
            for name in self.used_names
            if name.startswith(_COLUMN_PREFIX)
        )

    def get_array(self, name: str) -> NDArray:
        self.used_names.add(name)
        if name.startswith(_COLUMN_PREFIX):
            return self._read_column(name.removeprefix(_COLUMN_PREFIX))
        if name == "coordinates":
            if not self.trials.coordinates:
                raise InputError(
                    "trial.coordinates needs trials with coordinates. Name their columns with "
                    "read_trials(..., coordinates=)."
                )
            return coordinates.get_trial_coordinates(self.trials.coordinates, self.trials).values
        if name == "rewards":
            return np.nan_to_num(self.schedule.table)
        return self.trials.feedback if name == "feedback" else self.trials.stimulus

    def _read_column(self, name: str) -> NDArray:
        table = self.trials.table
        if name not in table:
            raise InputError(f"There is no column {name!r}, only {format_values(list(table), 40)}.")
        column = table[name]
        values = coordinates.convert_to_float(column)
        if (is_text := np.isnan(values) & column.notna()).any():
            raise InputError(
                f"trial[{name!r}] must hold numbers; got {format_values(column[is_text], 3)}. "
                "Code it as numbers with trials.assign()."
            )
        if empty_count := (~np.isfinite(values) & (self.trials.response >= 0)).sum():
            raise InputError(
                f"{name!r} is empty or infinite on {empty_count:,} trials with a response. Fill it "
                "in with trials.assign()."
            )
        return np.where(np.isfinite(values), values, 0.0)

    @cached_property
    def _reinforced_responses(self) -> NDArray:
        return get_reinforced_responses(self.trials)

    @cached_property
    def schedule(self) -> RewardSchedule:
        return infer_reward_schedule(self.trials)

    def has_column_from_responses(self) -> bool:
        """Whether a column that was read, such as accuracy, determines the trial's response."""
        trials = self.trials
        is_scored = trials.response >= 0
        design_keys = [trials.stimulus[is_scored], self._reinforced_responses[is_scored]]
        for name in self.used_columns:
            column = pd.Series(self._read_column(name)[is_scored])
            groups = column.groupby([*design_keys, trials.response[is_scored]])
            is_determined = (
                groups.nunique().max() == 1 and len(column) >= groups.ngroups + _MIN_REPEAT_COUNT
            )
            if is_determined and column.groupby(design_keys).nunique().max() > 1:
                return True
        return False

    def validate_stimulus_use(self, model_name: str) -> None:
        """The label of a continuous stimulus is its true category, which the subject never saw."""
        trials = self.trials
        has_labels = "stimulus" in self.used_names and (trials.stimulus >= 0).any()
        if (
            has_labels
            and trials.coordinates
            and not coordinates.is_discrete(trials.coordinates, trials)
        ):
            raise InputError(
                f"{model_name} reads trial.stimulus, but the coordinates "
                f"{format_values(trials.coordinates)} vary within a stimulus label, so the label "
                "is the true category and reveals the correct response. Use trial.coordinates; or "
                "trial.category, if the model is meant to know it."
            )


class Trial:
    """One trial, as the methods of a `CustomModel` receive it.

    Every attribute has the run as its first axis, and is 0 where it is absent. `logits` is called
    before the response, so there `response`, `feedback` and `reward` are 0. ``trial["name"]`` is
    any numeric column of the trials, of shape (run, 1).

    Attributes
    ----------
    stimulus : TensorVariable
        One-hot, of shape (run, stimulus).
    category : TensorVariable
        The same as `stimulus`, for a model that is meant to know a continuous stimulus's category.
    coordinates : TensorVariable
        The values of `trials.coordinates`, of shape (run, dimension).
    response, feedback : TensorVariable
        One-hot, of shape (run, response).
    reward : TensorVariable
        The reward column, of shape (run, 1). Without one, 1 if the response equals the feedback.
    """

    def __init__(self, arrays: TrialArrays, variables: Tensors, response: Tensor | None) -> None:
        self._trials = arrays.trials
        self._variables = variables
        self._response = response

    def _encode_response(self, code: Tensor) -> Tensor:
        return pt.eq(code, np.arange(len(self._trials.responses)))[None].astype("float64")

    def _encode_stimulus(self, name: str) -> Tensor:
        codes = np.arange(len(self._trials.stimuli))
        return pt.eq(self._variables[name], codes)[None].astype("float64")

    @property
    def stimulus(self) -> Tensor:
        return self._encode_stimulus("stimulus")

    @property
    def category(self) -> Tensor:
        return self._encode_stimulus("category")

    @property
    def coordinates(self) -> Tensor:
        return self._variables["coordinates"][None]

    @property
    def response(self) -> Tensor:
        return self._encode_response(-1 if self._response is None else self._response)

    @property
    def feedback(self) -> Tensor:
        return self._encode_response(-1 if self._response is None else self._variables["feedback"])

    @property
    def reward(self) -> Tensor:
        if self._response is None:
            return pt.zeros((1, 1), "float64")
        return (self.response * self._variables["rewards"]).sum(-1, keepdims=True)

    def __getitem__(self, name: str) -> Tensor:
        if not isinstance(name, str):
            raise TypeError(f"trial[...] takes the name of a column; got {name!r}")
        if name in _ROLE_ATTRIBUTES:
            raise InputError(f"trial[{name!r}] holds labels. Use trial.{name}, which is one-hot.")
        return (
            self.reward if name == "reward" else self._variables[_COLUMN_PREFIX + name][None, None]
        )
