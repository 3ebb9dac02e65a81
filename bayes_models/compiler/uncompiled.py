"""A step graph that cannot be lowered, which PyTensor runs instead."""

import ctypes
import math
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors

from bayes_models.compiler.likelihood import BoundKernel, StepLikelihood, restore_infinities
from bayes_models.compiler.native import KERNEL_TYPE, NativeFunction
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import Runs


def _view_doubles(address: int, shape: tuple[int, ...]) -> NDArray:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_double)), shape)


@dataclass(frozen=True, eq=False)
class UncompiledLikelihood(StepLikelihood):
    """For users' models, whose initial state is constant."""

    has_kernel = False

    @property
    def depends_on_outcome(self) -> bool:
        return self.graph.outcome in ancestors(self.graph.next_state)

    @cached_property
    def _gradient_callback(self) -> Any:
        shape = (self.runs.subject_count, self.parameter_count)
        parameters = pt.tensor(dtype="float64", shape=shape)
        gradient, totals = self.build_gradient_scan(parameters)
        function = pytensor.function([parameters], pt.concatenate([gradient.ravel(), totals]))
        lock = threading.Lock()

        def compute_gradient(_record: int, _count: int, source: int, _: int, target: int) -> int:
            result = _view_doubles(target, (math.prod(shape) + shape[0],))
            # An exception cannot cross into native code, where NaN rejects the point.
            result[:] = np.nan
            with lock:
                result[:] = function(_view_doubles(source, shape))
            return 0

        return KERNEL_TYPE(compute_gradient)

    @property
    def gradient_kernel(self) -> BoundKernel:
        address = ctypes.cast(self._gradient_callback, ctypes.c_void_p).value or 0
        return BoundKernel(NativeFunction("", address), np.zeros(1, np.int64))

    @cached_property
    def _step_functions(self) -> dict[ReplayOutput, Any]:
        return {}

    def _compile_step(self, output: ReplayOutput) -> Any:
        """Return a function of one trial under many draws, to its output and the next state."""
        graph = self.graph
        target = {
            ReplayOutput.LOG_LIKELIHOOD: restore_infinities(graph.log_likelihood),
            ReplayOutput.PROBABILITIES: pt.exp(graph.log_probabilities),
            ReplayOutput.LOG_PROBABILITIES: restore_infinities(graph.log_probabilities),
            ReplayOutput.OUTCOMES: graph.sampled_outcome,
        }[output]
        next_state = graph.next_state
        if output is ReplayOutput.OUTCOMES:
            next_state = graph_replace(next_state, {graph.outcome: target}, strict=False)
        by_draw = {
            variable: pt.tensor(dtype="float64", shape=(None, *variable.type.shape))
            for variable in (graph.parameters, graph.noise, *graph.state.values())
        }
        inputs = [*by_draw.values(), graph.outcome, *graph.trial.values()]
        outputs = vectorize_graph([target, *next_state], by_draw)
        return pytensor.function(
            inputs, outputs, on_unused_input="ignore", allow_input_downcast=True
        )

    def replay(
        self, output: ReplayOutput, parameters: NDArray, runs: Runs, noise: NDArray | None = None
    ) -> NDArray:
        if output is ReplayOutput.TOTAL:
            return self.replay(ReplayOutput.LOG_LIKELIHOOD, parameters, runs).sum(1)
        if output not in self._step_functions:
            self._step_functions[output] = self._compile_step(output)
        graph = self.graph
        draw_count = len(parameters)
        noise = np.zeros((draw_count, len(runs.outcome), 1)) if noise is None else noise
        initial_state = [value.eval(mode="FAST_COMPILE") for value in graph.initial_state]
        state = initial_state
        is_row = output in (ReplayOutput.PROBABILITIES, ReplayOutput.LOG_PROBABILITIES)
        result = np.empty(
            (
                *noise.shape[:2],
                *(pt.as_tensor(graph.log_probabilities).type.shape if is_row else ()),
            )
        )
        for step, trial in enumerate(runs.trial_index):
            state = [
                np.broadcast_to(
                    initial if runs.is_start[step] else value, (draw_count, *initial.shape)
                )
                for initial, value in zip(initial_state, state, strict=True)
            ]
            fields = [graph.trial_data[name][trial] for name in graph.trial]
            arguments = (parameters, noise[:, step], *state, runs.outcome[step], *fields)
            result[:, step], *state = self._step_functions[output](*arguments)
        return result
