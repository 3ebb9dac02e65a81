"""What the hand-written likelihoods share. Their probabilities can also feed another model."""

from abc import abstractmethod
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.gradient import grad_not_implemented

from bayes_models.compiler.likelihood import BoundKernel, Likelihood
from bayes_models.compiler.native import NativeFunction
from bayes_models.compiler.ops import KernelOp, share_record
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import Runs
from bayes_models.compiler.tensor_math import Tensor


class Derivative(Enum):
    GRADIENT = "of the summed log-likelihood, and then each subject's sum"
    PULLBACK = "from an adjoint of the probabilities"


# A kernel's outputs by trial have room for the longest subject's trials in each row.
type KernelOutput = ReplayOutput | Derivative


class LearnerLikelihood(Likelihood):
    """A likelihood whose state does not depend on the responses."""

    @property
    @abstractmethod
    def response_count(self) -> int: ...

    @property
    def start_count(self) -> int:
        """The number of starts for which `build_probabilities` has each subject's rows."""
        return 1

    def expand_starts(self, parameters: Tensor) -> list[Tensor]:
        """Return the parameters that give each of those starts by itself."""
        return [parameters]

    @abstractmethod
    def build_log_probability_scan(self, parameters: Tensor) -> Tensor:
        """Return (trial, response)."""

    @abstractmethod
    def compile_kernel(self, output: KernelOutput) -> NativeFunction: ...

    @abstractmethod
    def pack_runs(self, runs: Runs, output: KernelOutput) -> NDArray[np.int64]:
        """Return the kernel's record. All rows of the parameters share a single subject's runs."""

    @cached_property
    def gradient_kernel(self) -> BoundKernel:
        output = Derivative.GRADIENT
        return BoundKernel(self.compile_kernel(output), self.pack_runs(self.runs, output))

    def build_probabilities(self, parameters: Tensor) -> Tensor:
        """Return (start and subject, trial, response) before each update; padding is arbitrary."""
        record = self.pack_runs(self.runs, ReplayOutput.PROBABILITIES)
        return ProbabilitiesOp(self)(parameters, share_record(record))

    def build_weighted_probabilities(
        self, build_parameters: Callable[[Tensor], Tensor], uniform_weights: Tensor
    ) -> Tensor:
        """`build_probabilities`, for a graph that is then copied with other `uniform_weights`."""
        return self.build_probabilities(build_parameters(uniform_weights))


class ProbabilitiesOp(KernelOp):
    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        runs = self.likelihood.runs
        row_count = self.likelihood.start_count * runs.subject_count
        return [(row_count, runs.max_trial_count, self.likelihood.response_count)]

    def get_function(self) -> NativeFunction:
        return self.likelihood.compile_kernel(ReplayOutput.PROBABILITIES)

    def get_pullback_function(self) -> NativeFunction:
        return self.likelihood.compile_kernel(Derivative.PULLBACK)

    def build_definition(self, parameters: Tensor, *adjoint: Tensor) -> list[Tensor]:
        grid = self.likelihood.runs.build_grid(by_subject=True)
        by_start = [
            pt.exp(self.likelihood.build_log_probability_scan(rows))[grid.trial_index.T]
            for rows in self.likelihood.expand_starts(parameters)
        ]
        return [pt.concatenate(by_start)]

    def pullback(self, inputs: Any, _outputs: Any, cotangents: Any) -> list[Tensor]:
        adjoint = pt.specify_shape(cotangents[0], self.output_shapes[0])
        gradient = ProbabilitiesPullbackOp(self.likelihood)(*inputs, adjoint)
        return [gradient, grad_not_implemented(self, 1, inputs[1])]


class ProbabilitiesPullbackOp(KernelOp):
    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [self.parameter_shape]

    def get_function(self) -> NativeFunction:
        return self.likelihood.compile_kernel(Derivative.PULLBACK)

    def build_definition(self, parameters: Tensor, *adjoint: Tensor) -> list[Tensor]:
        (probabilities,) = ProbabilitiesOp(self.likelihood).build_definition(parameters)
        return [pt.grad(None, parameters, known_grads={probabilities: adjoint[0]})]
