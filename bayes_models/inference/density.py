"""A PyMC model's log-density as a native function of one flat vector."""

import ctypes
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from llvmlite import ir
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.compiler.emitter import (
    BOOLEAN,
    INTEGER,
    POINTER,
    Buffer,
    Value,
    allocate,
    declare,
    define_function,
    loop,
    return_status,
)
from bayes_models.compiler.lowering import Symbolic, lower_graph
from bayes_models.compiler.native import (
    Doubles,
    NativeFunction,
    Size,
    compile_function,
    open_record,
    pack_record,
)
from bayes_models.compiler.operands import select
from bayes_models.compiler.sweeps import is_finite
from bayes_models.compiler.tape import Tape
from bayes_models.compiler.tape_kernel import call_kernel, compile_tape_kernel, pack_tape
from bayes_models.compiler.tensor_math import Tensor

_DENSITY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)
# The sampler rejects a point with a status above 0, and continues.
_NOT_FINITE = 4


class _DensityRecord(NamedTuple):
    tape_kernel: Size
    tape_record: Size
    block_count: Size
    block_size: Size
    blocks: Doubles


def _multiply_blocks(record: _DensityRecord, source: Buffer, target: Buffer, size: Value) -> None:
    """Multiply the end of `source` by symmetric blocks on a diagonal, and copy the rest."""
    block_size = record.block_size
    start = size - record.block_count * block_size
    target.copy_from(source, start)
    with loop(0, record.block_count * block_size) as row:
        entries = source + (start + row / block_size * block_size)
        total = declare(0.0)
        with loop(0, block_size) as column:
            total.set(total + record.blocks[row * block_size + column] * entries[column])
        target.store(start + row, total)


def _emit_density(module: ir.Module) -> None:
    with define_function(module, "main", [INTEGER, *[POINTER] * 4]) as arguments:
        size = Value(arguments[0])
        point, gradient, value = map(Buffer, arguments[1:4])
        record = open_record(_DensityRecord, arguments[4])
        with allocate(2 * size + 1) as transformed:
            result = transformed + size
            _multiply_blocks(record, point, transformed, size)
            status = call_kernel(
                record.tape_kernel, record.tape_record, size, transformed, transformed, result
            )
            _multiply_blocks(record, result, gradient, size)
            value.store(0, result[size])
            is_valid = declare(True, element=BOOLEAN)
            with loop(0, size + 1) as index:
                is_valid.set(is_valid & is_finite(result[index]))
        return_status(select(status, status, select(is_valid, 0, _NOT_FINITE)))


@dataclass(frozen=True, eq=False)
class Density:
    """The log-density of a flat vector: the model's free variables, unconstrained and in order.

    The vector's end is first multiplied by the symmetric `blocks`, if there are any.
    """

    model: pm.Model
    log_density: Tensor
    data: Mapping[str, NDArray] = field(default_factory=dict)  # replaces the model's own
    blocks: Array = field(default_factory=lambda: np.empty((0, 0, 0)))

    @classmethod
    def from_model(cls, model: pm.Model) -> Self:
        return cls(model, model.logp())

    def with_data(self, arrays: Mapping[str, NDArray]) -> Self:
        """Return the density with other values for those of the arrays that the model has."""
        return replace(
            self,
            data={
                **self.data,
                **{name: array for name, array in arrays.items() if name in self.model.named_vars},
            },
        )

    @property
    def function(self) -> NativeFunction:
        """The native function of the size, the point, the gradient, the value and `record`."""
        return compile_function("density", _emit_density)

    @cached_property
    def _packed_tape(self) -> tuple[Tape, NDArray[np.int64]]:
        tape = Tape()
        shapes = [variable.type.shape for variable in self.model.value_vars]
        sizes = [math.prod(shape) for shape in shapes]
        parts = np.split(tape.reserve_slots((sum(sizes),)), np.cumsum(sizes)[:-1])
        inputs: dict[Any, Any] = {self.model[name]: values for name, values in self.data.items()}
        for variable, part, shape in zip(self.model.value_vars, parts, shapes, strict=True):
            inputs[variable] = Symbolic(tape, part.reshape(shape))
        (result,) = lower_graph([self.log_density], inputs, tape)
        return tape, pack_tape(tape, sum(sizes), int(result.elements))

    @cached_property
    def record(self) -> NDArray[np.int64]:
        block_count, block_size, _ = self.blocks.shape
        tape_address = self._packed_tape[1].ctypes.data
        return pack_record(
            _DensityRecord(
                compile_tape_kernel().address, tape_address, block_count, block_size, self.blocks
            )
        )

    @cached_property
    def c_function(self) -> Any:
        return _DENSITY_TYPE(self.function.address)

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Return the log-density and its gradient; -inf if either is not finite."""
        point = np.ascontiguousarray(point, float)
        gradient = np.empty(len(point))
        value = np.empty(1)
        status = self.c_function(
            len(point), *(array.ctypes.data for array in (point, gradient, value, self.record))
        )
        if status < 0:
            raise MemoryError("The log-density could not allocate its workspace.")
        return (-np.inf, np.zeros(len(point))) if status else (float(value[0]), gradient)
