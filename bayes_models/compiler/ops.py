"""The PyTensor ops of a likelihood.

`PointwiseLogLikelihoodOp` holds the scan. A rewrite turns its sum into `LogLikelihoodSumOp`, whose
kernel gives the sum and its gradient in one call. PyMC and nutpie canonicalize before they
differentiate, so the kernel runs once for each gradient. JAX runs the scan.
"""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph, SymbolicOp
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from bayes_models.compiler.likelihood import BoundKernel, Likelihood
from bayes_models.compiler.mixture import Mixture, mix_log_likelihoods, mix_sequentially
from bayes_models.compiler.native import NativeFunction
from bayes_models.compiler.tensor_math import Tensor


class KernelOp(Op):
    """An op that a graph defines and a kernel computes.

    Its inputs are the parameters, the packed record and, for a pullback, an adjoint.
    """

    __props__: tuple[str, ...] = ("likelihood",)

    def __init__(self, likelihood: Any) -> None:
        self.likelihood = likelihood

    def __str__(self) -> str:
        return type(self).__name__

    @property
    def parameter_shape(self) -> tuple[int, int]:
        return self.likelihood.runs.subject_count, self.likelihood.parameter_count

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        """The kernel writes these one after another. Only the last may have a gradient."""
        raise NotImplementedError

    def get_function(self) -> NativeFunction:
        raise NotImplementedError

    def get_pullback_function(self) -> NativeFunction | None:
        """None if each row of the first output is the gradient of that entry of the last."""
        return None

    def build_definition(self, parameters: Tensor, *adjoint: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def make_node(self, parameters: Tensor, *others: Tensor) -> Apply:
        # Native code checks no bounds.
        parameters = pt.specify_shape(parameters.astype("float64"), self.parameter_shape)
        outputs = [pt.tensor(dtype="float64", shape=shape) for shape in self.output_shapes]
        return Apply(self, [parameters, *others], outputs)

    def perform(self, _: Apply, inputs: Sequence[Any], outputs: Sequence[list[Any]]) -> None:
        parameters, record, *adjoint = inputs
        stops = np.cumsum([math.prod(shape) for shape in self.output_shapes])
        result = np.empty(stops[-1])
        self.get_function()(record, parameters, result, *adjoint)
        for output, part, shape in zip(
            outputs, np.split(result, stops[:-1]), self.output_shapes, strict=True
        ):
            output[0] = part.reshape(shape)


@register_funcify_and_cache_key(KernelOp)
def _convert_to_numba(op: KernelOp, **_: Any) -> tuple[Any, str]:
    symbol = op.get_function().symbol
    pointer = numba.types.voidptr
    kernel = numba.types.ExternalFunction(
        symbol, numba.int64(pointer, numba.int64, pointer, pointer, pointer)
    )
    shape = op.output_shapes[0]
    size = math.prod(shape)

    @numba_njit
    def call_kernel(*inputs: Any) -> Any:
        parameters = np.ascontiguousarray(inputs[0])
        result = np.empty(size + len(parameters))
        adjoint = np.ascontiguousarray(inputs[-1])
        if kernel(
            inputs[1].ctypes, len(parameters), parameters.ctypes, adjoint.ctypes, result.ctypes
        ):
            raise MemoryError("A kernel could not allocate its workspace.")
        return result[:size].reshape(shape), result[size:]

    @numba_njit
    def get_first_output(*inputs: Any) -> Any:
        return call_kernel(*inputs)[0]

    key = f"{symbol}_by_row_{'_'.join(map(str, shape))}"
    return call_kernel if len(op.output_shapes) == 2 else get_first_output, key


def _get_kernel(likelihood: Likelihood, is_mixture: bool) -> BoundKernel:
    return likelihood.mixture_kernel if is_mixture else likelihood.gradient_kernel


class LogLikelihoodSumOp(KernelOp):
    """The gradient of the summed log-likelihood, and each subject's sum.

    With `is_mixture` each subject has two rows: all the first components, then all the second.
    """

    __props__ = ("likelihood", "is_mixture")

    def __init__(self, likelihood: Any, is_mixture: bool = False) -> None:
        super().__init__(likelihood)
        self.is_mixture = is_mixture

    @property
    def parameter_shape(self) -> tuple[int, int]:
        subject_count, parameter_count = super().parameter_shape
        return subject_count * (1 + self.is_mixture), parameter_count

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [self.parameter_shape, self.parameter_shape[:1]]

    def get_function(self) -> NativeFunction:
        return _get_kernel(self.likelihood, self.is_mixture).function

    def build_definition(self, parameters: Tensor, *adjoint: Tensor) -> list[Tensor]:
        likelihood = self.likelihood.repeat_subjects() if self.is_mixture else self.likelihood
        return likelihood.build_gradient_scan(parameters)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        gradients = [grad_not_implemented(self, index, value) for index, value in enumerate(inputs)]
        if isinstance(cotangents[0].type, DisconnectedType):
            weight = cotangents[1][:, None]
            # A subject's gradient may be NaN where the log-likelihood is -inf and has no weight.
            gradients[0] = pt.where(pt.eq(weight, 0), 0.0, weight * outputs[0])
        return gradients


def share_record(record: np.ndarray) -> Tensor:
    """A constant would be copied into Numba's code, which would then compile for each data set."""
    return pytensor.shared(record, borrow=True)


def _call_sum_kernel(
    likelihood: Likelihood, parameters: Tensor, record: Tensor, mixture: Sequence[Tensor]
) -> Tensor:
    if not mixture:
        return LogLikelihoodSumOp(likelihood)(parameters, record)[1].sum()
    second_parameters, log_odds = mixture
    rows = pt.concatenate([parameters, second_parameters])
    totals = LogLikelihoodSumOp(likelihood, is_mixture=True)(rows, record)[1]
    subject_count = likelihood.runs.subject_count
    return mix_log_likelihoods(totals[:subject_count], totals[subject_count:], log_odds, pt).sum()


def sum_log_likelihood(
    likelihood: Likelihood, parameters: Tensor, mixture: Mixture | None = None
) -> Tensor:
    """Return the observed outcomes' summed log-likelihood, without building its scan."""
    record = share_record(_get_kernel(likelihood, bool(mixture)).record)
    return _call_sum_kernel(likelihood, parameters, record, mixture or ())


class PointwiseLogLikelihoodOp(SymbolicOp):
    """Each trial's log-likelihood, from the scan.

    Its third input is the outcome of all trials, or of the scored ones. Its output has the same.
    The fields of a `Mixture` may follow.
    """

    __props__ = ("likelihood",)
    __call__ = OpFromGraph.__call__

    def build_inner_graph(
        self, parameters: Tensor, _record: Tensor, outcome: Tensor, *mixture: Tensor
    ) -> list[Tensor]:
        runs = self.likelihood.runs
        scored = np.flatnonzero(runs.outcome >= 0)
        has_all_trials = outcome.type.shape == runs.outcome.shape
        if not has_all_trials:
            outcome = pt.as_tensor(runs.outcome)[scored].set(
                outcome.astype(runs.outcome.dtype.name)
            )
        log_likelihood = self.likelihood.build_scan(parameters, outcome)
        if mixture:
            second_parameters, log_odds = mixture
            second = self.likelihood.build_scan(second_parameters, outcome)
            log_likelihood = mix_sequentially(log_likelihood, second, log_odds, runs, pt)
        return [log_likelihood if has_all_trials else log_likelihood[scored]]


def build_pointwise_log_likelihood(
    likelihood: Likelihood, parameters: Tensor, outcome: Tensor, mixture: Mixture | None = None
) -> Tensor:
    """`outcome` must have a static shape."""
    record = np.zeros(1, np.int64)
    if likelihood.has_kernel:
        record = _get_kernel(likelihood, bool(mixture)).record
    shape = (likelihood.runs.subject_count, likelihood.parameter_count)
    inputs = [pt.specify_shape(parameters, shape), share_record(record), pt.as_tensor(outcome)]
    if mixture:
        inputs += [pt.specify_shape(mixture.parameters, shape), mixture.log_odds]
    types = [variable.type for variable in inputs]
    return PointwiseLogLikelihoodOp(types, likelihood=likelihood, on_unused_input="ignore")(*inputs)


@register_canonicalize
@node_rewriter([Sum])
def bayes_models_lower_sum(_: Any, node: Apply) -> list[Tensor] | None:
    source = node.inputs[0].owner
    if not (
        source and isinstance(source.op, PointwiseLogLikelihoodOp) and node.outputs[0].ndim == 0
    ):
        return None
    likelihood = source.op.likelihood
    parameters, record, outcome, *mixture = source.inputs
    observed = likelihood.runs.outcome
    is_observed = isinstance(outcome, Constant) and any(
        np.array_equal(outcome.data, values) for values in (observed, observed[observed >= 0])
    )
    if not (is_observed and likelihood.has_kernel):
        return None
    return [_call_sum_kernel(likelihood, parameters, record, mixture)]


@node_rewriter([KernelOp, PointwiseLogLikelihoodOp])
def restore_definition(_: Any, node: Apply) -> list[Tensor]:
    """Put the scan in place of each op, before its sum could become a kernel."""
    if isinstance(node.op, PointwiseLogLikelihoodOp):
        return node.op.build_inner_graph(*node.inputs)
    parameters, _, *adjoint = node.inputs
    # The copy keeps a gradient a partial one, even if the adjoint depends on the parameters.
    results = node.op.build_definition(parameters.copy(), *adjoint)
    return [
        pt.specify_shape(x, y.type.shape) if y.ndim else x
        for x, y in zip(results, node.outputs, strict=True)
    ]


pytensor.compile.optdb.register(
    "bayes_models_restore_definition", dfs_rewriter(restore_definition), "jax", position=-0.01
)
