"""A likelihood bound to trials: a scan that defines it, and kernels that compute it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.compiler.blocks import pack_trials
from bayes_models.compiler.gradient_kernel import compile_gradient_kernel, find_slopes
from bayes_models.compiler.mixture_kernel import MAX_SEGMENT_LENGTH, compile_mixture_kernel
from bayes_models.compiler.native import NativeFunction, get_native_width
from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.compiler.recursion import Recursion, lower_step_graph
from bayes_models.compiler.replay_kernel import ReplayOutput, compile_replay_kernel
from bayes_models.compiler.runs import Runs
from bayes_models.compiler.step_graph import StepGraph, build_step_scan
from bayes_models.compiler.tensor_math import Tensor

NAN_MESSAGE = (
    "The model's response probabilities are NaN. Look in its step function for 0 / 0 or the "
    "logarithm of a negative number. On a missed trial, trial.response is all 0."
)


class BoundKernel(NamedTuple):
    function: NativeFunction
    record: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """Parameters are a matrix with a row of `parameter_count` for each subject or draw."""

    runs: Runs
    parameter_count: int

    has_kernel = True

    def __getstate__(self) -> dict[str, Any]:
        # Compiled code belongs to this process.
        return {name: value for name, value in vars(self).items() if name in self.__match_args__}

    @property
    def noise_count(self) -> int:
        return 1

    @property
    def depends_on_outcome(self) -> bool:
        """Whether leaving out one trial's outcome would change the prediction of later ones."""
        return False

    @abstractmethod
    def build_scan(
        self, parameters: Tensor, outcome: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """Return each trial's log-likelihood; or with `noise` of (trial, entry), a new outcome."""

    def repeat_subjects(self) -> Self:
        """Return the likelihood of all subjects, and then of all subjects again."""
        return replace(self, runs=self.runs.repeat_subjects())

    def build_gradient_scan(self, parameters: Tensor) -> list[Tensor]:
        """Return the two outputs of `gradient_kernel`, from the scan."""
        log_likelihood = self.build_scan(parameters, pt.as_tensor(self.runs.outcome))
        totals = pt.zeros(self.runs.subject_count, "float64")[self.runs.subject].inc(log_likelihood)
        return [pt.grad(log_likelihood.sum(), parameters, disconnected_inputs="ignore"), totals]

    @property
    @abstractmethod
    def gradient_kernel(self) -> BoundKernel:
        """Its output is the gradient in each subject's parameters, then each subject's total."""

    @cached_property
    def mixture_kernel(self) -> BoundKernel:
        """The gradient kernel of `repeat_subjects`, for rows that differ in the start only."""
        return self.repeat_subjects().gradient_kernel

    @abstractmethod
    def replay(
        self, output: ReplayOutput, parameters: NDArray, runs: Runs, noise: NDArray | None = None
    ) -> NDArray:
        """Run one subject's `runs` under each row of `parameters`."""


def restore_infinities(log_likelihood: Tensor) -> Tensor:
    return pt.where(log_likelihood < LOG_ZERO / 2, -np.inf, log_likelihood)


def allocate_output(
    output: ReplayOutput, draw_count: int, runs: Runs, row_size: int, state_size: int
) -> NDArray:
    trial_shapes = {
        ReplayOutput.PROBABILITIES: (row_size,),
        ReplayOutput.LOG_PROBABILITIES: (row_size,),
        ReplayOutput.STATES: (state_size,),
    }
    shape = (
        () if output is ReplayOutput.TOTAL else (len(runs.outcome), *trial_shapes.get(output, ()))
    )
    return np.empty((draw_count, *shape))


@dataclass(frozen=True, eq=False)
class StepLikelihood(Likelihood):
    """A likelihood that a step graph defines."""

    graph: StepGraph

    @property
    def noise_count(self) -> int:
        return self.graph.noise.type.shape[0]

    def build_scan(
        self, parameters: Tensor, outcome: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        graph = self.graph
        output = (
            restore_infinities(graph.log_likelihood) if noise is None else graph.sampled_outcome
        )
        return build_step_scan(graph, self.runs, parameters, outcome, noise, output)


@dataclass(frozen=True, eq=False)
class CompiledLikelihood(StepLikelihood):
    """A step graph that runs as generated kernels."""

    width: int = field(default_factory=get_native_width)
    # If not, some parameters are the output of another likelihood, and depend on its start.
    is_self_contained: bool = True

    @cached_property
    def recursion(self) -> Recursion:
        return lower_step_graph(self.graph)

    @property
    def depends_on_outcome(self) -> bool:
        return self.recursion.depends_on_outcome

    def _pack_runs(self, max_segment_length: int | None = None) -> NDArray[np.int64]:
        can_split = find_slopes(self.recursion) is not None
        return pack_trials(
            self.recursion,
            self.graph.trial_data,
            self.runs,
            self.parameter_count,
            self.width,
            can_split,
            max_segment_length,
        )

    @cached_property
    def gradient_kernel(self) -> BoundKernel:
        return BoundKernel(compile_gradient_kernel(self.recursion, self.width), self._pack_runs())

    @cached_property
    def mixture_kernel(self) -> BoundKernel:
        if not self.is_self_contained:
            return super().mixture_kernel
        function = compile_mixture_kernel(self.recursion, self.width)
        return BoundKernel(function, self._pack_runs(MAX_SEGMENT_LENGTH))

    def replay(
        self, output: ReplayOutput, parameters: NDArray, runs: Runs, noise: NDArray | None = None
    ) -> NDArray:
        recursion = self.recursion
        record = pack_trials(recursion, self.graph.trial_data, runs, self.parameter_count, 1)
        result = allocate_output(
            output, len(parameters), runs, len(recursion.probabilities), len(recursion.state)
        )
        for is_linear_space in (True, False):
            kernel = compile_replay_kernel(
                recursion, output, is_linear_space, self.noise_count, self.width
            )
            if not kernel(record, parameters, result, noise):
                return result
        raise InputError(NAN_MESSAGE)
