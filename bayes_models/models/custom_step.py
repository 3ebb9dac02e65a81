"""The step function that calls a `CustomModel`'s methods for a single run, and checks them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.traversal import explicit_graph_inputs

from bayes_models.common.errors import InputError
from bayes_models.compiler.lowering import UnsupportedOperationError, lower_graph
from bayes_models.compiler.recursion import ScalarBackend
from bayes_models.compiler.step_graph import Categorical, Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.custom_trial import Trial, TrialArrays
from bayes_models.specification.likelihood_inputs import (
    StepInputs,
    apply_lapses,
    select_lapse_table,
)
from bayes_models.specification.parameters import ArrayNamespace, Values
from bayes_models.trials import Trials
from bayes_models.trials.reward_schedule import RewardSchedule

if TYPE_CHECKING:
    from bayes_models.models.custom import CustomModel

# The name of a state that has no named parts.
_FLAT_STATE = "state"

type Shape = tuple[int | None, ...]


def _evaluate_shape(output: Tensor) -> Shape:
    """PyTensor's static shapes miss some mismatches, which only running the graph shows."""
    variables = explicit_graph_inputs([output])
    zeros = {variable: np.zeros(variable.type.shape, variable.dtype) for variable in variables}
    try:
        return np.shape(lower_graph([output], zeros, ScalarBackend())[0])
    except UnsupportedOperationError:
        return output.type.shape


def _format_shape(shape: Shape) -> str:
    lengths = ["run" if (axis, length) == (0, 1) else length for axis, length in enumerate(shape)]
    return f"({', '.join(map(str, lengths))})"


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomStep(StepInputs):
    model: CustomModel
    arrays: TrialArrays
    parameter_names: Sequence[str]

    @property
    def schedule(self) -> RewardSchedule | None:
        """None unless the step function reads the reward."""
        return self.arrays.schedule if "rewards" in self.arrays.used_names else None

    def get_trial_array(self, name: str) -> NDArray:
        return self.arrays.get_array(name)

    def validate_new_model(self) -> None:
        self.arrays.validate_stimulus_use(type(self.model).__name__)

    def has_data_from_outcomes(self) -> bool:
        return self.arrays.has_column_from_responses()

    def get_used_columns(self) -> Sequence[str]:
        return self.arrays.used_columns

    def with_outcome(self, trials: Trials, outcome: NDArray) -> Trials:
        if self.schedule is None:
            return super().with_outcome(trials, outcome)
        return self.schedule.apply_responses(outcome)

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        tables = {name: values[name] for name in self.parameter_names}
        return tables | select_lapse_table(values, self.model.has_lapses)

    @property
    def _response_count(self) -> int:
        return len(self.arrays.trials.responses)

    @cached_property
    def _user_initial_state(self) -> Any:
        return self.model.initial(len(self.arrays.trials.stimuli), self._response_count)

    @property
    def _has_named_parts(self) -> bool:
        return isinstance(self._user_initial_state, Mapping)

    @cached_property
    def initial_state(self) -> dict[str, NDArray]:
        state = self._user_initial_state
        try:
            parts = state if self._has_named_parts else {_FLAT_STATE: np.ravel(state)}
            if not all(isinstance(name, str) for name in parts):
                raise TypeError
            return {
                name: np.atleast_1d(part).astype(float, casting="same_kind")
                for name, part in parts.items()
            }
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{type(self.model).__name__}.initial must return a list of numbers, or a dict of "
                f"arrays by name; got {state!r}."
            ) from error

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return self.initial_state

    def _build_error(self, method_name: str, problem: str) -> InputError:
        state_shapes = " and ".join(
            (f"{name!r} " if self._has_named_parts else "") + _format_shape((1, *part.shape))
            for name, part in self.initial_state.items()
        )
        return InputError(
            f"{type(self.model).__name__}.{method_name} {problem}. The state is {state_shapes}, "
            f"each parameter (run, 1), trial.stimulus (run, {len(self.arrays.trials.stimuli)}), "
            f"and trial.response and trial.feedback (run, {self._response_count}); the method is "
            "traced with one run."
        )

    @contextmanager
    def _explain_errors(self, method_name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"In {type(self.model).__name__}.{method_name}: {error}") from error
        except Exception as error:
            reason = str(error).strip().partition("\n")[0].removesuffix(".")
            problem = f"failed with {type(error).__name__}: {reason}"
            raise self._build_error(method_name, problem) from error

    def _call_method(self, method_name: str, state: Tensors, trial: Trial, tables: Tensors) -> Any:
        parameters = SimpleNamespace(**{key: pt.atleast_2d(table) for key, table in tables.items()})
        parts = {name: part[None] for name, part in state.items()}
        user_state = parts if self._has_named_parts else parts[_FLAT_STATE]
        with self._explain_errors(method_name):
            output = getattr(self.model, method_name)(user_state, trial, parameters, pt)
            if output is None:
                raise TypeError("it returned None")
        return output

    def _convert_output(
        self, method_name: str, output: Any, allowed_shapes: Sequence[Shape], name: str = ""
    ) -> Tensor:
        """Remove the axis of the run. `name` is the output's key, if the method returns a dict."""
        with self._explain_errors(method_name):
            output = pt.as_tensor(output)
            actual_shape = _evaluate_shape(output)
        expected_shapes = [(1, *shape) for shape in allowed_shapes]
        for shape in expected_shapes:
            lengths = zip(actual_shape, shape, strict=False)
            if len(actual_shape) == len(shape) and all(a in (b, None) for a, b in lengths):
                return pt.specify_shape(output, shape)[0].astype("float64")
        key = f"{name!r} with " if name else ""
        expected = " or ".join(map(_format_shape, expected_shapes))
        problem = f"must return {key}shape {expected}; got {_format_shape(actual_shape)}"
        raise self._build_error(method_name, problem)

    def predict_outcome(self, state: Tensors, trial: Tensors, tables: Tensors) -> Categorical:
        output = self._call_method("logits", state, Trial(self.arrays, trial, None), tables)
        logits = self._convert_output("logits", output, [(self._response_count,)])
        log_probabilities = pt.special.log_softmax(logits, -1)
        return Categorical(apply_lapses(log_probabilities, tables, self._response_count))

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        output = self._call_method("step", state, Trial(self.arrays, trial, outcome), tables)
        if not self._has_named_parts:
            shape = self.initial_state[_FLAT_STATE].shape
            return {_FLAT_STATE: self._convert_output("step", output, [shape])}
        if not isinstance(output, Mapping) or set(output) != set(state):
            actual = list(output) if isinstance(output, Mapping) else type(output).__name__
            problem = f"must return a dict with the keys {list(state)}; got {actual}"
            raise self._build_error("step", problem)
        return {
            name: self._convert_output("step", output[name], [part.shape], name)
            for name, part in self.initial_state.items()
        }

    def compute_regressors(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        method_name = "compute_regressors"
        output = self._call_method(method_name, state, Trial(self.arrays, trial, outcome), tables)
        if not isinstance(output, Mapping) or not all(isinstance(name, str) for name in output):
            raise self._build_error(method_name, "must return a dict of arrays by name")
        allowed_shapes = [(1,), (self._response_count,)]
        return {
            name: self._convert_output(method_name, value, allowed_shapes, name)
            for name, value in output.items()
        } or {
            "_".join([name, *map(str, index)]): state[name][index]
            for name, part in self.initial_state.items()
            for index in np.ndindex(part.shape)
        }
