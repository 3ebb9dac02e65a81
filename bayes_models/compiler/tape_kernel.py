"""The native routine that runs a `Tape` forward for its value and backward for its gradient."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from bayes_models.compiler.adjoint import backpropagate
from bayes_models.compiler.emitter import (
    INTEGER,
    POINTER,
    Buffer,
    Value,
    Variable,
    allocate,
    declare,
    get_builder,
    get_lane_indices,
    join_lanes,
    loop,
    when,
)
from bayes_models.compiler.native import (
    KERNEL_ARGUMENT_TYPES,
    Codes,
    Doubles,
    Indices,
    KernelArguments,
    NativeFunction,
    Size,
    compile_kernel,
    pack_record,
)
from bayes_models.compiler.operands import PRIMITIVES, equal, select
from bayes_models.compiler.scalar_graph import ZERO, Stage, make_leaf, make_node
from bayes_models.compiler.sweeps import Scope
from bayes_models.compiler.tape import TAPE_WIDTH, Instruction, Tape

_OPERATIONS = ["call", *PRIMITIVES]
_ARITIES = {name: 3 if name == "select" else PRIMITIVES[name].nin for name in PRIMITIVES}  # type: ignore[attr-defined]


class _Access(IntEnum):
    """How an operand is read."""

    ABSENT = 0
    CONSECUTIVE = 1
    INDEXED = 2
    REPEATED = 3  # one constant


class _Row(NamedTuple):
    """An instruction's first columns. Three `_Operand`s, or a `_Call`, follow."""

    opcode: Any
    output: Any
    size: Any


class _Operand(NamedTuple):
    access: Any
    start: Any  # a slot, or a position in the record's indices
    has_gradient: Any


class _Call(NamedTuple):
    function: Any
    pullback: Any  # 0 if the function returns its gradient
    record: Any
    row_count: Any
    input: Any
    input_size: Any


_ROW_SIZE = len(_Row._fields) + 3 * len(_Operand._fields)


class TapeRecord(NamedTuple):
    """It holds addresses, so it is valid only while its tape is alive."""

    input_size: Size
    result: Size
    slot_count: Size
    constant_count: Size
    instruction_count: Size
    instructions: Indices
    indices: Codes
    constants: Doubles


def _encode_call(instruction: Instruction) -> _Call:
    op = instruction.op
    assert op is not None
    assert instruction.record is not None
    pullback = op.get_pullback_function()
    (slots,) = instruction.operands
    addresses = (
        op.get_function().address,
        pullback.address if pullback else 0,
        instruction.record.ctypes.data,
    )
    return _Call(*addresses, op.parameter_shape[0], slots[0], slots.size)


def pack_tape(tape: Tape, input_size: int, result: int) -> NDArray[np.int64]:
    """The input must be in the tape's first slots."""
    instructions = tape.get_live_instructions(result)
    table = np.zeros((len(instructions), _ROW_SIZE), np.int64)
    indices = [np.empty(0, np.int32)]
    index_count = 0
    for row, instruction in zip(table, instructions, strict=True):
        columns = list(
            _Row(_OPERATIONS.index(instruction.operation), instruction.output, instruction.size)
        )
        for slots in () if instruction.op else instruction.operands:
            if (np.diff(slots) == 1).all():
                columns += _Operand(_Access.CONSECUTIVE, slots[0], slots.max() >= 0)
            elif slots[0] < 0 and (slots == slots[0]).all():
                columns += _Operand(_Access.REPEATED, slots[0], False)
            else:
                columns += _Operand(_Access.INDEXED, index_count, slots.max() >= 0)
                indices.append(np.append(slots, np.full(-slots.size % TAPE_WIDTH, slots[-1])))
                index_count += indices[-1].size
        columns += _encode_call(instruction) if instruction.op else ()
        row[: len(columns)] = columns
    record = TapeRecord(
        input_size=input_size,
        result=result,
        slot_count=tape.slot_count + TAPE_WIDTH,
        constant_count=tape.constant_count,
        instruction_count=len(table),
        instructions=table,
        indices=np.concatenate(indices),
        constants=np.concatenate(tape.constants[::-1]),
    )
    return pack_record(record)


def call_kernel(address: Value, *arguments: Any) -> Value:
    """Call a `NativeFunction`. An argument is a `Buffer`, or an integer that may be an address."""
    builder = get_builder()
    signature = ir.FunctionType(INTEGER, KERNEL_ARGUMENT_TYPES)
    registers = [
        x.address
        if isinstance(x, Buffer)
        else builder.inttoptr(x.register, POINTER)
        if expected is POINTER
        else x.register
        for x, expected in zip(arguments, KERNEL_ARGUMENT_TYPES, strict=True)
    ]
    return Value(
        builder.call(builder.inttoptr(address.register, signature.as_pointer()), registers)
    )


def _read_columns(row: Buffer, column_type: type[Any], start: int = 0) -> Any:
    return column_type(*(row[start + index] for index in range(len(column_type._fields))))


def _read_indices(record: TapeRecord, position: Value) -> tuple[Buffer, Value]:
    """Return one vector's slots, and whether they are consecutive, as within a long row."""
    indices = record.indices + position
    is_next = equal(indices.load(0, TAPE_WIDTH), indices[0] + get_lane_indices(TAPE_WIDTH))
    return indices, ~(~is_next).test_any()


def _loop_vectors(
    record: TapeRecord, row: Buffer, values: Buffer
) -> Iterator[tuple[Value, list[_Operand], list[Value]]]:
    """Yield, inside a loop over an instruction's vectors, the position and the operands."""
    operands = [_read_columns(row, _Operand, start) for start in range(3, _ROW_SIZE, 3)]
    with loop(0, (_read_columns(row, _Row).size + (TAPE_WIDTH - 1)) / TAPE_WIDTH) as vector:
        position = vector * TAPE_WIDTH
        loaded = [Variable(TAPE_WIDTH) for _ in operands]
        for operand, variable in zip(operands, loaded, strict=True):
            variable.set(0.0)
            with when(equal(operand.access, int(_Access.CONSECUTIVE))):
                variable.set(values.load(operand.start + position, TAPE_WIDTH))
            with when(equal(operand.access, int(_Access.INDEXED))):
                indices, is_consecutive = _read_indices(record, operand.start + position)
                with when(is_consecutive):
                    variable.set(values.load(indices[0], TAPE_WIDTH))
                with when(~is_consecutive):
                    variable.set(join_lanes([values[indices[lane]] for lane in range(TAPE_WIDTH)]))
            with when(equal(operand.access, int(_Access.REPEATED))):
                variable.set(values[operand.start])
        yield position, operands, [variable.get() for variable in loaded]


def _switch_operation(
    opcode: Value, values: Sequence[Value]
) -> Iterator[tuple[Any, list[Any], Scope]]:
    """Yield, inside a branch for each primitive, its node and leaves, and a scope that has them."""
    for name, arity in _ARITIES.items():
        leaves = [make_leaf("operand", index) for index in range(arity)]
        with when(equal(opcode, _OPERATIONS.index(name))):
            yield (
                make_node(name, *leaves),
                leaves,
                Scope(Buffer(None), values[0], dict(zip(leaves, values, strict=False))),
            )


def _emit_forward(record: TapeRecord, row: Buffer, values: Buffer) -> None:
    opcode, output, size = _read_columns(row, _Row)
    with when(opcode):
        for position, _, operands in _loop_vectors(record, row, values):
            for node, _, scope in _switch_operation(opcode, operands):
                values.store(output + position, scope.evaluate([node])[0])
    with when(equal(opcode, 0)):
        call = _read_columns(row, _Call, 3)
        result = values + (output + select(call.pullback, call.input_size, 0))
        with when(
            call_kernel(
                call.function, call.record, call.row_count, values + call.input, values, result
            )
        ):
            (values + output).fill(size, float("nan"))


def _emit_backward(record: TapeRecord, row: Buffer, values: Buffer, adjoints: Buffer) -> None:
    opcode, output, _ = _read_columns(row, _Row)
    seed = make_leaf("adjoint", 0)
    with when(opcode):
        for position, operands, loaded in _loop_vectors(record, row, values):
            increments = [declare(0.0, TAPE_WIDTH) for _ in operands]
            result = values.load(output + position, TAPE_WIDTH)
            adjoint = adjoints.load(output + position, TAPE_WIDTH)
            for node, leaves, scope in _switch_operation(opcode, loaded):
                scope.values.update({node: result, seed: adjoint})
                partials = backpropagate([(node, seed)], Stage.STEP, {node, *leaves}, is_safe=True)
                for increment, leaf in zip(increments, leaves, strict=False):
                    increment.set(scope.evaluate([partials.get(leaf, ZERO)])[0])
            for operand, increment in zip(operands, increments, strict=True):
                with when(equal(operand.access * operand.has_gradient, int(_Access.CONSECUTIVE))):
                    adjoints.increment(operand.start + position, increment.get())
                with when(equal(operand.access * operand.has_gradient, int(_Access.INDEXED))):
                    indices, is_consecutive = _read_indices(record, operand.start + position)
                    with when(is_consecutive):
                        adjoints.increment(indices[0], increment.get())
                    with when(~is_consecutive):
                        for lane in range(TAPE_WIDTH):
                            adjoints.increment(indices[lane], increment.get_lane(lane))
    with when(equal(opcode, 0)):
        call = _read_columns(row, _Call, 3)
        gradient = values + output
        with when(call.pullback):
            seeds = adjoints + (output + call.input_size)
            with when(
                call_kernel(
                    call.pullback, call.record, call.row_count, values + call.input, seeds, gradient
                )
            ):
                gradient.store(0, float("nan"))
        row_size = call.input_size / call.row_count
        with loop(0, call.row_count) as subject:
            scale = select(call.pullback, 1.0, adjoints[output + call.input_size + subject])
            # A row's gradient may be NaN where the log-likelihood is -inf and has no weight.
            with when(~equal(scale, 0.0)), loop(0, row_size) as column:
                index = subject * row_size + column
                adjoints.increment(call.input + index, scale * gradient[index])


def _emit_tape(arguments: KernelArguments) -> None:
    record, _, point, _, output = arguments
    size = record.constant_count + record.slot_count
    with allocate(2 * size) as workspace:
        values = workspace + record.constant_count
        adjoints = values + size
        workspace.copy_from(record.constants, record.constant_count)
        values.copy_from(point, record.input_size)
        with loop(0, record.instruction_count) as index:
            _emit_forward(record, record.instructions + index * _ROW_SIZE, values)
        (workspace + size).fill(size)
        adjoints.store(record.result, 1.0)
        with loop(0, record.instruction_count, is_reversed=True) as index:
            _emit_backward(record, record.instructions + index * _ROW_SIZE, values, adjoints)
        output.copy_from(adjoints, record.input_size)
        output.store(record.input_size, values[record.result])


def compile_tape_kernel() -> NativeFunction:
    """The kernel's output is the gradient in the input, and then the value."""
    return compile_kernel("tape", TapeRecord, _emit_tape)
