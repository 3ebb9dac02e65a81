"""A model's step function, its PyTensor graph, and the scan that defines its likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import graph_replace, vectorize_graph

from bayes_models.compiler.runs import MISSING, Grid, Runs
from bayes_models.compiler.tensor_math import Tensor, sample_categories

type Tensors = Mapping[str, Tensor]


class Prediction(Protocol):
    """The distribution of one trial's outcome."""

    def compute_log_likelihood(self, outcome: Tensor) -> Tensor: ...

    def sample_outcome(self, noise: Tensor) -> Tensor:
        """`noise` holds a uniform number and, if `noise_count` is 2, a standard normal one."""


class Categorical(NamedTuple):
    log_probabilities: Tensor  # (response)

    def compute_log_likelihood(self, outcome: Tensor) -> Tensor:
        return self.log_probabilities[outcome]

    def sample_outcome(self, noise: Tensor) -> Tensor:
        return sample_categories(pt.exp(self.log_probabilities), noise[0])


class StepFunction(ABC):
    """One trial of one run, in PyTensor. `tables` hold the parameters as they are on that trial."""

    # States that hold logarithms of probabilities which no update multiplies by more than 1, so
    # that an entry which underflows is negligible from then on. Kernels keep their exponentials.
    log_states: ClassVar[tuple[str, ...]] = ()
    noise_count: ClassVar[int] = 1

    def summarize_trial(self, trial: Tensors, tables: Tensors) -> Tensor | None:
        """Return a term whose sum over the subject's trials `initialize_state` needs, if any."""
        return None

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        """Return the state at the start of a run, which may not depend on covariates."""
        return {}

    @abstractmethod
    def predict_outcome(self, state: Tensors, trial: Tensors, tables: Tensors) -> Prediction: ...

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        """Return the state after the trial. `outcome` is negative if the trial was missed."""
        return {}


class TrialVariables(dict[str, Tensor]):
    """A variable for one trial of each array, created when a step function first reads it."""

    def __init__(self, get_array: Callable[[str], NDArray]) -> None:
        self._get_array = get_array
        self.arrays: dict[str, NDArray] = {}

    def __missing__(self, name: str) -> Tensor:
        array = self._get_array(name)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int32)
        # Equal arrays, such as the stimulus and truthful feedback, share their comparisons.
        for other_name, other in self.arrays.items():
            if other.dtype == array.dtype and np.array_equal(other, array):
                return self[other_name]
        self.arrays[name] = array
        self[name] = pt.tensor(name, dtype=array.dtype.name, shape=array.shape[1:])
        return self[name]


@dataclass(frozen=True, eq=False)
class StepGraph:
    """The inputs and the outputs of a traced step function. All shapes are static."""

    parameters: Tensor  # flat
    trial: dict[str, Tensor]
    trial_data: dict[str, NDArray]
    covariate_names: frozenset[str]  # the fields of `trial` that determine the tables
    summary: Tensor
    state: dict[str, Tensor]
    outcome: Tensor
    noise: Tensor

    summary_term: Tensor
    initial_state: list[Tensor]
    next_state: list[Tensor]
    log_likelihood: Tensor
    log_probabilities: Tensor | None
    sampled_outcome: Tensor
    log_states: tuple[str, ...]


@pytensor.config.change_flags(floatX="float64")
def trace_step_function(
    step_function: StepFunction,
    parameter_count: int,
    get_tables: Callable[[Tensor, Tensors], Tensors],
    get_trial_array: Callable[[str], NDArray],
    outcome_dtype: Any,
) -> StepGraph:
    """Call `step_function` on variables. `get_tables` takes the flat parameters and the trial."""
    parameters = pt.tensor("parameters", dtype="float64", shape=(parameter_count,))
    trial = TrialVariables(get_trial_array)
    tables = get_tables(parameters, trial)
    covariate_names = frozenset(trial)
    term = step_function.summarize_trial(trial, tables)
    summary_term = pt.zeros(0, "float64") if term is None else term
    summary = summary_term.type("summary")
    initial_state = {
        name: pt.as_tensor(value).astype("float64")
        for name, value in step_function.initialize_state(
            tables, None if term is None else summary
        ).items()
    }
    state = {name: value.type(name) for name, value in initial_state.items()}
    outcome = pt.scalar(
        "outcome", dtype="float64" if np.dtype(outcome_dtype).kind == "f" else "int32"
    )
    noise = pt.tensor("noise", dtype="float64", shape=(step_function.noise_count,))
    prediction = step_function.predict_outcome(state, trial, tables)
    next_state = step_function.update_state(state, trial, outcome, tables)
    sampled_outcome = pt.where(outcome < 0, MISSING, prediction.sample_outcome(noise))
    return StepGraph(
        parameters=parameters,
        trial=dict(trial),
        trial_data=trial.arrays,
        covariate_names=covariate_names,
        summary=summary,
        state=state,
        outcome=outcome,
        noise=noise,
        summary_term=summary_term,
        initial_state=list(initial_state.values()),
        next_state=[next_state[name].astype("float64") for name in state],
        log_likelihood=pt.where(outcome < 0, 0.0, prediction.compute_log_likelihood(outcome)),
        log_probabilities=getattr(prediction, "log_probabilities", None),
        sampled_outcome=sampled_outcome.astype(outcome.dtype),
        log_states=step_function.log_states,
    )


def _scan_grid(
    sequences: Mapping[Tensor, Tensor],
    constants: Mapping[Tensor, Tensor],
    carries: Sequence[tuple[Tensor, Tensor, Tensor]],
    outputs: Sequence[Tensor],
    grid: Grid,
) -> list[Tensor]:
    """Scan over the steps of `grid`, with all lanes at once.

    `sequences` have a value for each trial, and `constants` for each lane. A carry is its variable,
    initial value and next value. Returns the carries, and then `outputs`, by step and lane.
    """
    lane_count = grid.is_active.shape[1]
    variables = [*sequences, *(variable for variable, _, _ in carries), *constants]

    def vectorize(targets: Sequence[Tensor], values: Mapping[Tensor, Tensor]) -> list[Tensor]:
        batched = {
            variable: pt.specify_shape(value, (lane_count, *variable.type.shape))
            for variable, value in values.items()
        }
        results = vectorize_graph(list(targets), batched)
        # What depends on no input has no axis for the lane yet.
        return [
            result
            if result.ndim > target.ndim
            else pt.tile(result, (lane_count, *[1] * target.ndim))
            for result, target in zip(results, targets, strict=True)
        ]

    def run_step(is_active: Tensor, *arguments: Tensor) -> list[Tensor]:
        values = dict(zip(variables, arguments, strict=True))
        results = vectorize([*(next_value for _, _, next_value in carries), *outputs], values)
        for index, (variable, _, _) in enumerate(carries):
            mask = pt.shape_padright(is_active, variable.ndim)
            next_value = pt.where(mask, results[index], values[variable])
            results[index] = pt.specify_shape(next_value, (lane_count, *variable.type.shape))
        return results

    initial_values = vectorize([value for _, value, _ in carries], constants) if carries else []
    results = pytensor.scan(
        run_step,
        sequences=[
            pt.as_tensor(grid.is_active),
            *(values[grid.trial_index] for values in sequences.values()),
        ],
        outputs_info=[
            *(
                pt.specify_shape(value, (lane_count, *carry[0].type.shape))
                for value, carry in zip(initial_values, carries, strict=True)
            ),
            *[None] * len(outputs),
        ],
        non_sequences=list(constants.values()),
        return_updates=False,
    )
    return results if isinstance(results, list) else [results]


@pytensor.config.change_flags(floatX="float64")
def build_step_scan(
    graph: StepGraph,
    runs: Runs,
    parameters: Tensor,
    outcome: Tensor,
    noise: Tensor | None,
    output: Tensor,
) -> Tensor:
    """Return `output`, a variable of `graph`, on each trial of `runs`.

    `parameters` has a row for each subject. With `noise`, sampled outcomes replace `outcome`.
    """
    fields = {
        variable: pt.as_tensor(graph.trial_data[name][runs.trial_index])
        for name, variable in graph.trial.items()
    }
    run_subject = runs.subject[runs.is_start]
    constants = {graph.parameters: parameters[run_subject]}
    if graph.summary.type.shape != (0,):
        carry = (
            graph.summary,
            pt.zeros(graph.summary.type.shape),
            graph.summary + graph.summary_term,
        )
        subject_grid = runs.build_grid(by_subject=True)
        (sums,) = _scan_grid(fields, {graph.parameters: parameters}, [carry], [], subject_grid)
        constants[graph.summary] = sums[-1][run_subject]
    sequences = {**fields, graph.outcome: outcome.astype(graph.outcome.dtype)}
    next_state = graph.next_state
    if noise is not None:
        sequences[graph.noise] = noise
        next_state = graph_replace(next_state, {graph.outcome: graph.sampled_outcome}, strict=False)
    carries = list(zip(graph.state.values(), graph.initial_state, next_state, strict=True))
    grid = runs.build_grid()
    by_step = _scan_grid(sequences, constants, carries, [output], grid)[-1]
    step, lane = np.divmod(grid.positions, grid.is_active.shape[1])
    return by_step[step, lane]
