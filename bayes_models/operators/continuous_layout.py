"""The continuous kernel's data: its record, a subject's updates, and a block of queries.

An update is a trial with feedback, and a query a point at which probabilities are needed. An event
is an update's cell and feedback, which index its rate.
"""

from typing import NamedTuple

from bayes_models.compiler import vector_math
from bayes_models.compiler.emitter import (
    BOOLEAN,
    INTEGER,
    Buffer,
    Value,
    convert,
    declare,
    get_lane_indices,
    loop,
    when,
)
from bayes_models.compiler.native import Codes, Doubles, Indices, Size, get_native_width
from bayes_models.compiler.operands import Numeric, maximum, minimum

# The number of updates between tests of whether a sweep can stop.
CHECK_INTERVAL = 16
# Above this rate, 1 - w may lose too many digits in linear space.
_MAX_LINEAR_RATE = 0.999
# exp(ax) is accurate to 1e-13 up to this exponent.
_MAX_FACTOR_EXPONENT = 200.0
# The work for factors grows with the events, which would be quadratic with a cell for each trial.
_MAX_FACTORED_EVENT_COUNT = 64
_MIN_DIVISOR = 1e-150


class ContinuousConfig(NamedTuple):
    response_count: int
    dimension_count: int
    is_gaussian: bool
    starts_at_asymptote: bool
    lapse_count: int  # the rates in each cell: 0, 1 or `response_count`
    # If so, every trial is an update, and one without feedback only decays the state.
    is_exemplar: bool = False
    # With 2, each subject has a second row of outputs, which is for the uniform start.
    start_count: int = 1
    # The bound on each probability's relative error from ignoring the oldest updates.
    tolerance: float = 1e-9
    # Several machine vectors at once hide the latency of exp and of sums held in memory.
    width: int = 2 * get_native_width()

    @property
    def is_separable(self) -> bool:
        """Whether K is the lesser of exp(ax) exp(-ay) and exp(-ax) exp(ay)."""
        return self.dimension_count == 1 and not self.is_gaussian

    @property
    def slope_count(self) -> int:
        """The sums that each event has: one for its rate, and one for each precision."""
        return 1 + self.dimension_count


class ContinuousRecord(NamedTuple):
    """The parameters are rate (cell, response), precision (cell, dimension), start and lapse.

    From the asymptote, the first entry of start is the weight of the uniform start in its place.
    """

    parameter_count: Size
    cell_count: Size
    subject_count: Size
    max_update_count: Size
    max_trial_count: Size
    first_update: Indices  # (subject + 1)
    first_block: Indices  # (subject + 1)
    radius: Doubles  # (subject): the largest first coordinate, since points are centered
    update_cell: Codes  # (update)
    update_feedback: Codes
    update_point: Doubles  # (update, dimension)
    sorted_update: Codes  # each subject's updates in the order of the first coordinate
    run_start: Indices  # (block): its run's first update, counted within the subject
    # The rest are (block, lane), in the order of trials. Spare lanes repeat the last query.
    is_active: Codes
    position: Codes  # how many of the subject's updates come before the query
    rank: Codes  # how many of them have a smaller first coordinate
    trial: Codes  # counted within the subject
    cell: Codes
    response: Codes
    point: Doubles  # (block, dimension, lane)


class Workspace[Part](NamedTuple):
    """A kernel's scratch memory, as buffers or as their sizes."""

    slopes: Part  # (start, event, slope, lane): a subject's gradient, before the sum over lanes
    sweep_sums: Part  # (event, slope, 2, lane): of the linear sweep; 0 between blocks
    asymptote_sums: Part  # (event, slope, lane)
    query_factors: Part  # (cell, 2, lane): exp(ax) and exp(-ax)
    similarities: Part  # (update, lane), and then `CHECK_INTERVAL` spare rows
    divisors: Part  # (update, lane)
    survivals: Part  # (update, lane): of the sweep in log space
    update_factors: Part  # (update, 3): the rate, exp(ay) and exp(-ay)
    prefix_sums: Part  # (rank, event, 4)


def get_workspace_sizes(config: ContinuousConfig, record: ContinuousRecord) -> Workspace[Numeric]:
    event_count = record.cell_count * config.response_count
    slope_size = event_count * (config.slope_count * config.width)
    prefix_size = (record.max_update_count + 1) * minimum(event_count, _MAX_FACTORED_EVENT_COUNT)
    return Workspace(
        slopes=config.start_count * slope_size,
        sweep_sums=2 * slope_size,
        asymptote_sums=slope_size,
        query_factors=record.cell_count * (2 * config.width),
        similarities=(record.max_update_count + CHECK_INTERVAL) * config.width,
        divisors=record.max_update_count * config.width,
        survivals=record.max_update_count * config.width,
        update_factors=3 * record.max_update_count,
        prefix_sums=4 * prefix_size if config.is_separable and config.starts_at_asymptote else 0,
    )


class Subject:
    """One row of parameters with its updates."""

    def __init__(
        self,
        config: ContinuousConfig,
        record: ContinuousRecord,
        index: Value,
        parameters: Buffer,
        workspace: Workspace[Buffer],
    ) -> None:
        self.config = config
        self.record = record
        self.parameters = parameters
        self.workspace = workspace
        first = record.first_update[index]
        self.update_count = record.first_update[index + 1] - first
        self.cell = record.update_cell + first
        self.feedback = record.update_feedback + first
        self.point = record.update_point + first * config.dimension_count
        self.sorted_update = record.sorted_update + first
        self.event_count = record.cell_count * config.response_count
        self.start_offset = self.event_count + record.cell_count * config.dimension_count
        self.lapse_offset = self.start_offset + config.response_count
        self.uniform_weight = parameters[self.start_offset]
        max_precision = declare(0.0)
        with loop(self.event_count, self.start_offset) as offset:
            max_precision.set(maximum(max_precision, parameters[offset]))
        self.is_factored = (
            convert(config.is_separable, BOOLEAN)
            & (self.event_count <= _MAX_FACTORED_EVENT_COUNT)
            & (max_precision * record.radius[index] <= _MAX_FACTOR_EXPONENT)
        )
        max_rate = declare(0.0)
        with loop(0, self.update_count) as t:
            workspace.update_factors.store(3 * t, parameters[self.get_event(t)])
            max_rate.set(maximum(max_rate, self.get_rate(t)))
            with when(self.is_factored):
                factor = vector_math.exp(self.point[t] * self.get_precision(self.cell[t], 0))
                workspace.update_factors.store(3 * t + 1, factor)
                workspace.update_factors.store(3 * t + 2, 1.0 / factor)
        self.allows_linear_space = max_rate <= _MAX_LINEAR_RATE

    def get_event(self, t: Value) -> Value:
        return self.cell[t] * self.config.response_count + self.get_target(t)

    def get_target(self, t: Value) -> Value:
        return maximum(self.feedback[t], 0) if self.config.is_exemplar else self.feedback[t]

    def get_rate(self, t: Value) -> Value:
        return self.workspace.update_factors[3 * t]

    def get_factors(self, t: Value) -> tuple[Value, Value]:
        """Return exp(ay) and exp(-ay), if `is_factored`."""
        return self.workspace.update_factors[3 * t + 1], self.workspace.update_factors[3 * t + 2]

    def get_precision(self, cell: Value, dimension: Numeric) -> Value:
        return self.parameters[self.event_count + cell * self.config.dimension_count + dimension]

    def flush_slopes(self, slopes: Buffer, gradient: Buffer) -> None:
        """Sum `slopes` over lanes, and apply the factors that are constant within an event."""
        config = self.config
        with loop(0, self.event_count) as event:
            sums = slopes + event * (config.slope_count * config.width)
            gradient.increment(event, sums.load(0, config.width).sum_lanes())
            cell = event / config.response_count
            gain = 1.0 if config.is_exemplar else self.parameters[event]
            with loop(0, config.dimension_count) as d:
                factor = 1.0 if config.is_separable else self.get_precision(cell, d)
                total = gain * factor * sums.load((d + 1) * config.width, config.width).sum_lanes()
                gradient.increment(self.event_count + cell * config.dimension_count + d, -total)


class Block:
    """Queries of one run, one in each lane."""

    def __init__(self, subject: Subject, index: Value) -> None:
        self.subject = subject
        self.config = subject.config
        self.width = subject.config.width
        self.index = index
        self.run_start = subject.record.run_start[index]
        self.position = self.load_lanes(subject.record.position)
        self.stop = self.position.get_lane(self.width - 1)
        with when(subject.is_factored), loop(0, subject.record.cell_count) as cell:
            factor = vector_math.exp(self.get_point(0) * subject.get_precision(cell, 0))
            self.store(subject.workspace.query_factors, 2 * cell, factor)
            self.store(subject.workspace.query_factors, 2 * cell + 1, 1.0 / factor)

    def load_lanes(self, codes: Buffer) -> Value:
        return convert(codes.load(self.index * self.width, self.width), INTEGER)

    def load(self, buffer: Buffer, row: Numeric) -> Value:
        return buffer.load(row * self.width, self.width)

    def store(self, buffer: Buffer, row: Numeric, value: Numeric) -> None:
        buffer.store(row * self.width, value, self.width)

    def increment(self, buffer: Buffer, row: Numeric, value: Value) -> None:
        buffer.increment(row * self.width, value)

    def get_point(self, dimension: int) -> Value:
        row = self.index * self.config.dimension_count + dimension
        return self.load(self.subject.record.point, row)

    def get_factors(self, cell: Value) -> tuple[Value, Value]:
        """Return exp(ax) and exp(-ax), if the subject `is_factored`."""
        factors = self.subject.workspace.query_factors
        return self.load(factors, 2 * cell), self.load(factors, 2 * cell + 1)

    def compute_factors(self, t: Value) -> list[Value]:
        """Return each dimension's squared offset from an update, or if separable its magnitude.

        The derivative of -ln K in a precision is its factor over the divisor of `compute_distance`,
        times that precision unless the kernel is separable.
        """
        dimensions = range(self.config.dimension_count)
        points = self.subject.point + t * len(dimensions)
        offsets = [self.get_point(d) - points[d] for d in dimensions]
        if self.config.is_separable:
            return [vector_math.call_intrinsic("fabs", offsets[0])]
        return [offset * offset for offset in offsets]

    def compute_distance(self, t: Value) -> tuple[Value, Numeric]:
        """Return -ln K between an update and each query, and the divisor of its derivative."""
        factors = self.compute_factors(t)
        precisions = [
            self.subject.get_precision(self.subject.cell[t], d) for d in range(len(factors))
        ]
        if self.config.is_separable:
            return factors[0] * precisions[0], 1.0
        terms = [x * (scale * scale) for x, scale in zip(factors, precisions, strict=True)]
        square = sum(terms[1:], terms[0])
        if self.config.is_gaussian:
            return 0.5 * square, 1.0
        root = vector_math.call_intrinsic("sqrt", square)
        return root, maximum(root, _MIN_DIVISOR)

    def store_similarities(self, start: Numeric, stop: Numeric) -> None:
        """Store K and the divisor for a range of updates.

        Each loop does little, so that its iterations overlap and its constants stay in registers.
        """
        subject = self.subject
        similarities = subject.workspace.similarities
        if self.config.is_separable:
            with when(subject.is_factored), loop(start, stop) as t:
                query_factor, query_inverse = self.get_factors(subject.cell[t])
                update_factor, update_inverse = subject.get_factors(t)
                similarity = minimum(query_factor * update_inverse, query_inverse * update_factor)
                self.store(similarities, t, similarity)
        with when(~subject.is_factored):
            with loop(start, stop) as t:
                distance, divisor = self.compute_distance(t)
                self.store(similarities, t, -distance)
                if isinstance(divisor, Value):
                    self.store(subject.workspace.divisors, t, divisor)
            with loop(start, stop) as t:
                self.store(similarities, t, vector_math.exp_of_negative(self.load(similarities, t)))

    def get_divisor(self, t: Value) -> Numeric:
        has_divisor = not (self.config.is_separable or self.config.is_gaussian)
        return self.load(self.subject.workspace.divisors, t) if has_divisor else 1.0

    def get_minimum(self, rows: Buffer) -> Value:
        """Return each lane's smallest entry of (response, lane)."""
        smallest = declare(self.load(rows, 0), self.width)
        with loop(1, self.config.response_count) as j:
            smallest.set(minimum(self.load(rows, j), smallest))
        return smallest.get()

    def sum_products(self, left: Buffer, right: Buffer) -> Value:
        """Return each lane's dot product of two (response, lane)."""
        total = declare(0.0, self.width)
        with loop(0, self.config.response_count) as j:
            total.set(total + self.load(left, j) * self.load(right, j))
        return total.get()

    def select_rows(self, rows: Buffer, response: Value) -> Value:
        """Return each lane's entry of (response, lane)."""
        return rows.gather(response * self.width + get_lane_indices(self.width))


class Component(NamedTuple):
    """One start of a subject, with its part of the kernel's inputs and outputs."""

    uniform_weight: Value
    adjoints: Buffer  # (trial, response)
    result: Buffer
    total: Buffer
    slopes: Buffer
