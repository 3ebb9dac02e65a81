"""A PyTensor graph as a list of array instructions, which one native routine runs both ways.

The priors and the tables of a model are such a graph. Its shapes are data here, so neither another
model nor another number of subjects compiles anything.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pytensor.graph.op import Op

from bayes_models.compiler.lowering import Backend, Symbolic
from bayes_models.compiler.operands import MACROS, Numeric
from bayes_models.compiler.ops import KernelOp

# Elements are processed this many at a time, and each instruction's result is padded to suit.
TAPE_WIDTH = 8
_ZERO_SLOT = -1
_ONE_SLOT = -2


class Instruction(NamedTuple):
    operation: str
    output: int  # the first of its consecutive slots
    size: int
    operands: Sequence[NDArray[np.int32]]
    op: KernelOp | None = None  # for a "call"
    record: NDArray | None = None


class Tape(Backend):
    """An element is the index of a slot in memory. Constants have negative indices."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.constants = [np.array([1.0, 0.0])]
        self.constant_count = 2
        self.slot_count = 0

    def reserve_slots(self, shape: tuple[int, ...]) -> NDArray[np.int32]:
        size = math.prod(shape)
        first = self.slot_count
        self.slot_count += -(-size // TAPE_WIDTH) * TAPE_WIDTH
        return np.arange(first, first + size, dtype=np.int32).reshape(shape)

    def make_constants(self, values: NDArray) -> NDArray:
        self.constants.append(values.ravel())
        self.constant_count += values.size
        slots = np.arange(values.size, dtype=np.int32).reshape(values.shape) - self.constant_count
        return np.select([values == 0, values == 1], [_ZERO_SLOT, _ONE_SLOT], slots).astype(
            np.int32
        )

    def _add_instruction(self, operation: str, operands: Sequence[NDArray]) -> NDArray:
        slots = self.reserve_slots(operands[0].shape)
        if slots.size:
            self.instructions.append(Instruction(operation, slots[0], slots.size, operands))
        return slots

    def apply_operation(self, operation: str, *elements: NDArray) -> NDArray:
        if operation in MACROS:
            return MACROS[operation](*(Symbolic(self, array) for array in elements)).elements
        # Elements that are an operand's own need no instruction, as in a sparse matrix product.
        first = elements[0]
        last = elements[-1]
        shortcuts = {
            "add": [(first == _ZERO_SLOT, last), (last == _ZERO_SLOT, first)],
            "subtract": [(last == _ZERO_SLOT, first)],
            "multiply": [
                ((first == _ONE_SLOT) | (last == _ZERO_SLOT), last),
                ((last == _ONE_SLOT) | (first == _ZERO_SLOT), first),
            ],
            "divide": [(last == _ONE_SLOT, first)],
            "select": [
                (first == _ZERO_SLOT, last),
                (first == _ONE_SLOT, elements[len(elements) // 2]),
            ],
        }
        result = np.empty(first.shape, np.int32)
        is_computed = np.ones(first.shape, bool)
        for applies, slots in shortcuts.get(operation, ()):
            np.copyto(result, slots, where=applies)
            is_computed &= ~applies
        result[is_computed] = self._add_instruction(operation, [x[is_computed] for x in elements])
        return result

    def call_op(self, op: Op, inputs: Sequence[Numeric]) -> list[Numeric]:
        if not isinstance(op, KernelOp):
            return super().call_op(op, inputs)
        parameters, record = inputs
        scattered = self.get_elements(parameters).ravel()
        consecutive = self._add_instruction("add", [scattered, np.full_like(scattered, _ZERO_SLOT)])
        sizes = [math.prod(shape) for shape in op.output_shapes]
        # A pullback writes its gradient before the outputs, where a sum has its own.
        gradient_size = scattered.size if op.get_pullback_function() else 0
        slots = self.reserve_slots((gradient_size + sum(sizes),))
        self.instructions.append(
            Instruction("call", slots[0], slots.size, [consecutive], op, record)
        )
        parts = np.split(slots[gradient_size:], np.cumsum(sizes)[:-1])
        return [
            Symbolic(self, part.reshape(shape))
            for part, shape in zip(parts, op.output_shapes, strict=True)
        ]

    def get_live_instructions(self, result: Any) -> list[Instruction]:
        """Return those that the slot `result` depends on."""
        is_live = np.zeros(self.slot_count + self.constant_count, bool)
        is_live[result] = True
        live = []
        for instruction in reversed(self.instructions):
            if is_live[instruction.output : instruction.output + instruction.size].any():
                live.append(instruction)
                is_live[np.concatenate(instruction.operands)] = True
        return live[::-1]
