"""A small language for writing LLVM functions in Python: values, buffers, loops and branches.

Operations go to the function that `define_function` has opened. A scalar that meets a vector is
repeated in each lane, and an integer or a boolean that meets a double is converted.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

from bayes_models.compiler.operands import MACROS, Numeric, Operand

DOUBLE = ir.DoubleType()
INTEGER = ir.IntType(64)
CODE = ir.IntType(32)
BOOLEAN = ir.IntType(1)
POINTER = ir.PointerType()

_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}

_builder: ContextVar[ir.IRBuilder] = ContextVar("builder")
get_builder = _builder.get


def make_type(element: Any, width: int) -> Any:
    return element if width == 1 else ir.VectorType(element, width)


class Value(Operand):
    """A scalar or a vector in a register."""

    def __init__(self, register: Any) -> None:
        self._register = register
        self.width: int = getattr(register.type, "count", 1)
        self.element = register.type.element if self.width > 1 else register.type

    @property
    def register(self) -> Any:
        return self._register

    def apply(self, operation: str, *operands: Numeric) -> Value:
        builder = get_builder()
        if operation in MACROS:
            return MACROS[operation](*operands)
        if operation == "select":
            width = max(getattr(operand, "width", 1) for operand in operands)
            condition = convert(operands[0], BOOLEAN, width).register
            return Value(builder.select(condition, *unify_operands(*operands[1:], width=width)))
        if operation == "negate":
            return -1 * self
        registers = unify_operands(*operands)
        is_double = Value(registers[0]).element == DOUBLE
        if operation in _COMPARISONS:
            compare = builder.fcmp_ordered if is_double else builder.icmp_signed
            return Value(compare(_COMPARISONS[operation], *registers))
        name = _ARITHMETIC[operation]
        if is_double:
            # Only fused multiply-add is allowed: kernels rely on infinities and the order of sums.
            return Value(getattr(builder, f"f{name}")(*registers, flags=("contract",)))
        return Value(getattr(builder, "sdiv" if name == "div" else name)(*registers))

    def __and__(self, other: Value) -> Value:
        return self.apply("select", self, other, False)

    def __invert__(self) -> Value:
        return Value(get_builder().not_(self.register))

    def get_lane(self, lane: int) -> Value:
        if self.width == 1:
            return self
        return Value(get_builder().extract_element(self.register, CODE(lane)))

    def shuffle_lanes(self, lanes: Sequence[int]) -> Value:
        if self.width == 1:
            return self
        register = self.register
        indices = ir.VectorType(CODE, self.width)(list(lanes))
        return Value(get_builder().shuffle_vector(register, register, indices))

    def sum_lanes(self) -> Value:
        return sum((self.get_lane(lane) for lane in range(1, self.width)), self.get_lane(0))

    def test_any(self) -> Value:
        """Return whether this boolean is true in any lane."""
        bits = get_builder().bitcast(self.register, ir.IntType(self.width))
        return Value(get_builder().icmp_unsigned("!=", bits, bits.type(0)))


class Variable(Value):
    """A value that can be assigned. It is 0 from the start of the function until it is."""

    def __init__(self, width: int = 1, element: Any = DOUBLE) -> None:
        self.width = width
        self.element = element
        self._type = make_type(element, width)
        builder = get_builder()
        with builder.goto_entry_block():
            self._address = builder.alloca(self._type)
            builder.store(self._type(None), self._address)

    @property
    def register(self) -> Any:
        return get_builder().load(self._address)

    def get(self) -> Value:
        """Return the present value, which later assignments do not change."""
        return Value(self.register)

    def set(self, value: Numeric) -> None:
        get_builder().store(convert(value, self.element, self.width).register, self._address)


def declare(value: Numeric, width: int = 1, element: Any = DOUBLE) -> Variable:
    variable = Variable(width, element)
    variable.set(value)
    return variable


def join_lanes(lanes: Sequence[Value]) -> Value:
    if len(lanes) == 1:
        return lanes[0]
    vector = ir.VectorType(lanes[0].element, len(lanes))(None)
    for lane, value in enumerate(lanes):
        vector = get_builder().insert_element(vector, value.register, CODE(lane))
    return Value(vector)


def get_lane_indices(width: int) -> Value:
    return join_lanes([convert(lane, INTEGER) for lane in range(width)])


def convert(value: Numeric, element: Any, width: int | None = None) -> Value:
    """Convert a value or a Python number to `element`, and repeat a scalar to `width`."""
    if not isinstance(value, Value):
        number = float(value) if element == DOUBLE else int(value)
        return Value(
            make_type(element, width or 1)(element(number) if (width or 1) > 1 else number)
        )
    builder = get_builder()
    register = value.register
    target = make_type(element, value.width)
    if value.element == element:
        pass
    elif element == BOOLEAN:
        compare = builder.fcmp_unordered if value.element == DOUBLE else builder.icmp_signed
        register = compare("!=", register, register.type(None))
    elif value.element == BOOLEAN:
        register = builder.select(register, convert(1, element, value.width).register, target(None))
    elif element == DOUBLE:
        register = builder.sitofp(register, target)
    else:
        register = (builder.fptosi if value.element == DOUBLE else builder.sext)(register, target)
    if width and width > value.width:
        vector = builder.insert_element(make_type(element, width)(None), register, CODE(0))
        register = builder.shuffle_vector(vector, vector, ir.VectorType(CODE, width)(None))
    return Value(register)


def unify_operands(*operands: Numeric, width: int = 1) -> list[Any]:
    """Return registers of one type: the widest among the operands."""
    python_types = {bool: BOOLEAN, int: INTEGER}
    elements = [getattr(x, "element", None) or python_types.get(type(x), DOUBLE) for x in operands]
    is_logical = all(element == BOOLEAN for element in elements) and bool in map(type, operands)
    has_integer = any(element in (INTEGER, CODE) for element in elements)
    element = INTEGER if has_integer and DOUBLE not in elements else DOUBLE
    width = max(width, *(getattr(operand, "width", 1) for operand in operands))
    return [convert(x, BOOLEAN if is_logical else element, width).register for x in operands]


def call_function(name: str, result: Any, *registers: Any) -> Any:
    """Call an LLVM intrinsic, or a symbol of this process."""
    builder = get_builder()
    signature = ir.FunctionType(result, [register.type for register in registers])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, registers)


class Buffer:
    """Memory that holds one type of element. Nothing checks its bounds."""

    def __init__(self, address: Any, element: Any = DOUBLE) -> None:
        self.address = address
        self.element = element

    def __add__(self, offset: Numeric) -> Buffer:
        index = convert(offset, INTEGER).register
        address = get_builder().gep(self.address, [index], source_etype=self.element)
        return Buffer(address, self.element)

    def select(self, condition: Value, other: Buffer) -> Buffer:
        """Return this buffer where the scalar `condition` holds, and else `other`."""
        address = get_builder().select(condition.register, self.address, other.address)
        return Buffer(address, self.element)

    def __getitem__(self, index: Numeric) -> Value:
        return self.load(index, 1)

    def load(self, index: Numeric, width: int) -> Value:
        loaded_type = make_type(self.element, width)
        return Value(get_builder().load((self + index).address, typ=loaded_type, align=1))

    def store(self, index: Numeric, value: Numeric, width: int | None = None) -> None:
        register = convert(value, self.element, width).register
        get_builder().store(register, (self + index).address, align=1)

    def increment(self, index: Numeric, value: Value) -> None:
        self.store(index, self.load(index, value.width) + value)

    def gather(self, indices: Value) -> Value:
        return join_lanes([self[indices.get_lane(lane)] for lane in range(indices.width)])

    def scatter(self, indices: Value, value: Value, is_increment: bool = False) -> None:
        """Write the lanes in turn, so that several may share an index."""
        write = self.increment if is_increment else self.store
        value = convert(value, self.element, indices.width)
        for lane in range(indices.width):
            write(indices.get_lane(lane), value.get_lane(lane))

    def fill(self, count: Numeric, value: Numeric = 0.0) -> None:
        with loop(0, count) as index:
            self.store(index, value)

    def copy_from(self, source: Buffer, count: Numeric) -> None:
        with loop(0, count) as index:
            self.store(index, source[index])


@contextmanager
def allocate(count: Numeric) -> Iterator[Buffer]:
    """Reserve uninitialized doubles that begin on a cache line. Each call has its own."""
    builder = get_builder()
    block = call_function("PyMem_RawMalloc", POINTER, convert(8 * count + 64, INTEGER).register)
    with when(Value(builder.icmp_unsigned("==", block, POINTER(None)))):
        builder.ret(INTEGER(OUT_OF_MEMORY))
    padding = builder.and_(builder.neg(builder.ptrtoint(block, INTEGER)), INTEGER(63))
    yield Buffer(builder.gep(block, [padding], source_etype=ir.IntType(8)))
    call_function("PyMem_RawFree", ir.VoidType(), block)


def allocate_on_stack(count: int) -> Buffer:
    """Reserve a few uninitialized doubles, which LLVM keeps in registers where it can."""
    builder = get_builder()
    with builder.goto_entry_block():
        address = builder.alloca(ir.ArrayType(DOUBLE, count))
        address.align = 64
        # llvmlite would otherwise insist on storing whole arrays there.
        address.type = POINTER
        return Buffer(address)


# The statuses that a function returns, besides 0.
INVALID_PROBABILITY = 1
OUT_OF_MEMORY = -1


@contextmanager
def when(condition: Value | bool, is_likely: bool | None = None) -> Iterator[None]:
    with get_builder().if_then(convert(condition, BOOLEAN).register, is_likely):
        yield


class Counter(Value):
    """A loop's index."""

    exit_block: Any

    def break_if(self, condition: Value) -> None:
        with when(condition):
            get_builder().branch(self.exit_block)


@contextmanager
def loop(start: Numeric, stop: Numeric, is_reversed: bool = False) -> Iterator[Counter]:
    """Repeat the body for each index in `range(start, stop)`."""
    builder = get_builder()
    start = convert(start, INTEGER)
    stop = convert(stop, INTEGER)
    index = declare(stop - 1 if is_reversed else start, element=INTEGER)
    test_block, body_block, exit_block = (builder.append_basic_block() for _ in range(3))
    builder.branch(test_block)
    builder.position_at_end(test_block)
    counter = Counter(index.register)
    counter.exit_block = exit_block
    is_inside = counter >= start if is_reversed else counter < stop
    builder.cbranch(is_inside.register, body_block, exit_block)
    builder.position_at_end(body_block)
    yield counter
    index.set(counter + (-1 if is_reversed else 1))
    builder.branch(test_block)
    builder.position_at_end(exit_block)


@contextmanager
def define_function(module: ir.Module, name: str, argument_types: Sequence[Any]) -> Iterator[Any]:
    """Open a function that returns an integer status, by default 0. Yields its arguments."""
    function = ir.Function(module, ir.FunctionType(INTEGER, argument_types), name)
    builder = ir.IRBuilder(function.append_basic_block())
    body_block = function.append_basic_block()
    builder.branch(body_block)
    builder.position_at_end(body_block)
    with _builder.set(builder):
        yield function.args
        if not builder.block.is_terminated:
            builder.ret(INTEGER(0))


def call_subroutine(emit: Callable[[Value], Value], x: Value, is_inlined: bool) -> Value:
    """Call a function of one vector, which is emitted once for each module and width."""
    builder = get_builder()
    register = x.register
    name = f"{emit.__name__}_{x.width}"
    if name not in builder.module.globals:
        function = ir.Function(
            builder.module, ir.FunctionType(register.type, [register.type]), name
        )
        function.linkage = "internal"
        with _builder.set(ir.IRBuilder(function.append_basic_block())):
            get_builder().ret(emit(Value(function.args[0])).register)
    attribute = "alwaysinline" if is_inlined else "noinline"
    return Value(builder.call(builder.module.globals[name], [register], attrs=(attribute,)))


def return_status(status: Numeric) -> None:
    get_builder().ret(convert(status, INTEGER).register)
