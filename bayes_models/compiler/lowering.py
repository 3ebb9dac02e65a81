"""Lower a PyTensor graph to arrays of scalar elements, which a backend represents.

Whatever is constant, shapes included, is computed at once with the op's own `perform`. An op that
only moves elements is performed on their positions, so all such ops share one rule.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.subtensor import unflatten_index_variables

from bayes_models.compiler.elementwise import ELEMENTWISE, LOGICAL, truncate
from bayes_models.compiler.operands import (
    Numeric,
    Operand,
    apply,
    equal,
    exp,
    log,
    logaddexp,
    maximum,
    minimum,
    select,
    softplus,
)
from bayes_models.compiler.tensor_math import MacroOp, Tensor

# Indexing by variables enumerates their values; this bounds the combinations.
_MAX_INDEX_COMBINATIONS = 40_000

# Ops that only move elements, with the number of leading inputs that hold them (None for all).
_MOVING_OPS = {
    **dict.fromkeys(["DimShuffle", "Reshape", "SpecifyShape", "Alloc", "Repeat", "Split"], 1),
    **dict.fromkeys(["Subtensor", "AdvancedSubtensor", "ExtractDiag", "JoinDims", "SplitDims"], 1),
    **dict.fromkeys(["IncSubtensor", "AdvancedIncSubtensor"], 2),
    **dict.fromkeys(["Join", "MakeVector"], None),
}


class UnsupportedOperationError(Exception):
    """The graph holds an operation that has no lowering. The message names it."""


def _get_op_name(op: Op) -> str:
    return type(getattr(op, "core_op", op)).__name__


class Backend(ABC):
    """A representation of scalar elements, held in NumPy arrays."""

    @abstractmethod
    def make_constants(self, values: NDArray) -> NDArray: ...

    @abstractmethod
    def apply_operation(self, operation: str, *elements: NDArray) -> NDArray:
        """Apply a primitive or a macro to arrays of equal shape."""

    def choose_elements(self, index: Any, candidates: NDArray) -> NDArray:
        """Select along the first axis of `candidates` by a variable scalar."""
        raise UnsupportedOperationError("indexing by a variable")

    def call_op(self, op: Op, inputs: Sequence[Numeric]) -> list[Numeric]:
        raise UnsupportedOperationError(_get_op_name(op))

    def get_elements(self, value: Numeric) -> NDArray:
        if isinstance(value, Symbolic):
            return value.elements
        return self.make_constants(np.asarray(value, float))


class Symbolic(Operand):
    """An array of a backend's elements."""

    def __init__(self, backend: Backend, elements: Any) -> None:
        self.backend = backend
        self.elements = np.asarray(elements, object) if isinstance(elements, Operand) else elements

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.elements)

    def __getitem__(self, index: Any) -> Symbolic:
        return Symbolic(self.backend, self.elements[index])

    def apply(self, operation: str, *operands: Numeric) -> Symbolic:
        arrays = np.broadcast_arrays(*map(self.backend.get_elements, operands))
        return Symbolic(self.backend, self.backend.apply_operation(operation, *arrays))


def lower_graph(
    outputs: Sequence[Tensor], inputs: Mapping[Tensor, Numeric], backend: Backend
) -> list[Numeric]:
    """Return each output as a `Symbolic`, or as a NumPy array if it is constant."""
    values = dict(inputs)

    def get_value(variable: Tensor) -> Numeric:
        if variable not in values and isinstance(variable, Constant | SharedVariable):
            return variable.data if isinstance(variable, Constant) else variable.get_value()
        return values[variable]

    for node in toposort(outputs, blockers=inputs):
        results = _lower_node(node, [get_value(variable) for variable in node.inputs], backend)
        values.update(zip(node.outputs, results, strict=True))
    return [get_value(output) for output in outputs]


def _perform_node(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def _lower_node(node: Apply, inputs: list[Numeric], backend: Backend) -> list[Numeric]:
    op = node.op
    name = _get_op_name(op)
    if name in ("Shape", "Shape_i"):
        return _perform_node(node, [np.broadcast_to(0.0, np.shape(inputs[0]))])
    is_constant = not any(isinstance(value, Symbolic) for value in inputs)
    if isinstance(op, MacroOp):
        return [apply(op.operation, *inputs)]
    if name in _TENSOR_RULES and not is_constant:
        return [
            _TENSOR_RULES[name](op, *(Symbolic(backend, backend.get_elements(x)) for x in inputs))
        ]
    if isinstance(op, OpFromGraph):
        inner_inputs = dict(zip(op.inner_inputs, inputs, strict=True))
        return lower_graph(op.inner_outputs, inner_inputs, backend)
    if is_constant and not isinstance(op, HasInnerGraph):
        return [np.matmul(*inputs)] if name == "Dot" else _perform_node(node, inputs)
    if isinstance(op, ZeroGrad | DisconnectedGrad):
        return [apply("stop_gradient", inputs[0])]
    if isinstance(op, TypeCastingOp | CheckAndRaise) or name.endswith(("FromTensor", "FromScalar")):
        return inputs[:1]
    if isinstance(op, Elemwise):
        return [_lower_elementwise(node, inputs, backend)]
    if isinstance(op, CAReduce):
        return [reduce_axes(_get_scalar_rule(node), inputs[0], op.axis)]
    if type(op).__name__ in _MOVING_OPS:
        return _move_elements(node, inputs, backend)
    return backend.call_op(op, inputs)


def _get_scalar_rule(node: Apply) -> Callable[..., Numeric]:
    name = type(node.op.scalar_op).__name__
    is_boolean = node.outputs[0].dtype == "bool"
    rule = ELEMENTWISE.get(name, LOGICAL.get(name) if is_boolean else None)
    if rule is None:
        raise UnsupportedOperationError(str(node.op.scalar_op))
    if is_boolean and name in ("Add", "Cast", *LOGICAL):
        return lambda *operands: select(rule(*operands), 1.0, 0.0)
    if name == "Cast" and "int" in node.outputs[0].dtype and "float" in node.inputs[0].dtype:
        return truncate
    return rule


def _lower_elementwise(node: Apply, inputs: list[Numeric], backend: Backend) -> Numeric:
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    operands = [x if isinstance(x, Symbolic) else np.asarray(x, float) for x in inputs]
    result = _get_scalar_rule(node)(*operands)
    if isinstance(result, Symbolic):
        return Symbolic(backend, np.broadcast_to(result.elements, shape))
    return np.broadcast_to(result, shape).astype(node.outputs[0].dtype)


def reduce_axes(rule: Callable[..., Numeric], x: Symbolic, axes: Sequence[int] | None) -> Numeric:
    """Reduce by halves, so that a tape needs few instructions and a kernel has short chains."""
    axes = range(len(x.shape)) if axes is None else axes
    moved = np.moveaxis(np.asarray(x.elements), axes, range(len(axes)))
    shape = moved.shape[len(axes) :]
    rows = Symbolic(x.backend, moved.reshape(math.prod(moved.shape[: len(axes)]), *shape))
    if not rows.shape[0]:
        return np.full(shape, float(rule is ELEMENTWISE["Mul"]))
    while (count := rows.shape[0]) > 1:
        half = count // 2
        paired = rule(rows[:half], rows[half : 2 * half])
        rows = Symbolic(x.backend, np.concatenate([paired.elements, rows.elements[2 * half :]]))
    return rows[0]


def _move_elements(node: Apply, inputs: list[Numeric], backend: Backend) -> list[Numeric]:
    source_count = _MOVING_OPS[type(node.op).__name__] or len(inputs)
    indices = inputs[source_count:]
    if any(isinstance(index, Symbolic) for index in indices):
        return [_enumerate_index(node, inputs, source_count, backend)]
    sources = [np.asarray(backend.get_elements(value)) for value in inputs[:source_count]]
    if source_count == 2 and not getattr(node.op, "set_instead_of_inc", True):
        return [_increment_elements(node, sources[0], sources[1], indices, backend)]
    pool = np.concatenate([source.ravel() for source in sources])
    stops = accumulate(source.size for source in sources)
    positions = [
        np.arange(stop - source.size, stop).reshape(source.shape)
        for stop, source in zip(stops, sources, strict=True)
    ]
    # These two cast their result to the type of their elements, which may be boolean.
    if type(node.op).__name__ == "Join":
        return [Symbolic(backend, np.concatenate(sources, node.op.axis))]
    if type(node.op).__name__ == "MakeVector":
        return [Symbolic(backend, pool)]
    moved = _perform_node(node, [*positions, *indices])
    return [Symbolic(backend, pool[np.asarray(result)]) for result in moved]


def _increment_elements(
    node: Apply, target: NDArray, increment: NDArray, indices: list[Any], backend: Backend
) -> Symbolic:
    index = unflatten_index_variables(indices, node.op.idx_list)
    positions = np.arange(target.size).reshape(target.shape)[index]
    result = target.flatten()
    increments = np.broadcast_to(increment, np.shape(positions)).ravel()
    for entry, position in enumerate(np.ravel(positions)):
        result[[position]] = backend.apply_operation("add", result[[position]], increments[[entry]])
    return Symbolic(backend, result.reshape(target.shape))


def _enumerate_index(
    node: Apply, inputs: list[Numeric], source_count: int, backend: Backend
) -> Symbolic:
    """Lower the op for each value of one variable index entry, and select among the results."""
    position = next(i for i in range(source_count, len(inputs)) if isinstance(inputs[i], Symbolic))
    entries = list(getattr(node.op, "idx_list", ()))
    if position - source_count not in entries or node.inputs[position].dtype == "bool":
        raise UnsupportedOperationError(f"{node.op} with a variable slice, mask or shape")
    size = np.shape(inputs[0])[entries.index(position - source_count)]
    index = np.asarray(inputs[position].elements)
    if entries == [0] and source_count == 1:
        source = backend.get_elements(inputs[0])
        rows = np.stack([backend.choose_elements(entry, source) for entry in index.flat])
        return Symbolic(backend, rows.reshape(index.shape + source.shape[1:]))
    if size**index.size > _MAX_INDEX_COMBINATIONS:
        raise UnsupportedOperationError(f"{node.op} with {index.size} variable indices")

    def enumerate_entries(chosen: list[int]) -> NDArray:
        if len(chosen) == index.size:
            fixed = np.reshape(chosen, index.shape)[()]
            changed = [*inputs[:position], fixed, *inputs[position + 1 :]]
            return backend.get_elements(_move_elements(node, changed, backend)[0])
        candidates = [enumerate_entries([*chosen, value]) for value in range(size)]
        return backend.choose_elements(index.flat[len(chosen)], np.stack(candidates))

    return Symbolic(backend, enumerate_entries([]))


def _restore_axes(x: Symbolic, axes: Sequence[int]) -> Symbolic:
    return Symbolic(x.backend, np.expand_dims(x.elements, tuple(axes)))


def _shift_logits(op: Any, x: Symbolic) -> tuple[Symbolic, Symbolic, Symbolic]:
    """Return the shift, the shifted logits, and the logarithm of their exponentials' sum."""
    shift = _restore_axes(apply("shift", reduce_axes(maximum, x, op.axis)), op.axis)
    total = reduce_axes(ELEMENTWISE["Add"], exp(x - shift), op.axis)
    return shift, x - shift, _restore_axes(log(total), op.axis)


def _lower_log_softmax(op: Any, x: Symbolic) -> Symbolic:
    if len(op.axis) == 1 and x.shape[op.axis[0]] == 2:
        # A sigmoid needs one exponential, where a softmax needs two.
        first, second = (Symbolic(x.backend, np.take(x.elements, [i], op.axis[0])) for i in (0, 1))
        odds = np.concatenate([(second - first).elements, (-(second - first)).elements], op.axis[0])
        return -softplus(Symbolic(x.backend, odds))
    _, shifted, log_total = _shift_logits(op, x)
    return shifted - log_total


def _lower_logsumexp(op: Any, x: Symbolic) -> Symbolic:
    shift, _, log_total = _shift_logits(op, x)
    return Symbolic(x.backend, np.squeeze((shift + log_total).elements, tuple(op.axis)))


def _lower_dot(_: Any, left: Symbolic, right: Symbolic) -> Symbolic:
    products = (left[..., k : k + 1] * right[..., k : k + 1, :] for k in range(left.shape[-1]))
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"Matrices of shapes {left.shape} and {right.shape} have no product.")
    return reduce(ELEMENTWISE["Add"], products)


def _lower_cumulative(op: Any, x: Symbolic) -> Symbolic:
    rows = [Symbolic(x.backend, row) for row in np.moveaxis(x.elements, op.axis, 0)]
    totals = accumulate(rows, ELEMENTWISE[op.mode.capitalize()])
    return Symbolic(x.backend, np.stack([total.elements for total in totals], op.axis))


def _lower_argmax(op: Any, x: Symbolic) -> Symbolic:
    axes = tuple(range(len(x.shape)) if op.axis is None else op.axis)
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    positions = np.arange(math.prod(shape), dtype=float).reshape(shape)
    is_largest = equal(x, _restore_axes(reduce_axes(maximum, x, axes), axes))
    return reduce_axes(minimum, select(is_largest, positions, positions.size - 1.0), axes)


_TENSOR_RULES: dict[str, Callable[..., Symbolic]] = {
    "LogSoftmax": _lower_log_softmax,
    "Softmax": lambda op, x: exp(_lower_log_softmax(op, x)),
    "LogSumExp": _lower_logsumexp,
    "LogAddExp": lambda _, *terms: reduce(logaddexp, terms),
    "Dot": _lower_dot,
    "CumOp": _lower_cumulative,
    "Argmax": _lower_argmax,
}
