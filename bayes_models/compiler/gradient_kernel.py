"""The kernel for the summed log-likelihood and its gradient, with a run in each lane.

A forward sweep stores what the backward sweep cannot cheaply compute again. Each block runs in
linear space first, and in logarithms if a probability underflows.

The pieces of a split run need their initial states, and their final adjoints. If the next state is
`slope * state + offset`, with neither term depending on the state, one more sweep each gives them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import and_
from typing import NamedTuple

from bayes_models.compiler.adjoint import backpropagate, find_active_nodes
from bayes_models.compiler.blocks import MIN_PIECE_LENGTH, StepRecord, list_fields
from bayes_models.compiler.emitter import (
    BOOLEAN,
    Buffer,
    Value,
    Variable,
    allocate,
    convert,
    declare,
    loop,
    when,
)
from bayes_models.compiler.native import KernelArguments, NativeFunction, compile_kernel
from bayes_models.compiler.operands import equal, select
from bayes_models.compiler.recursion import Recursion
from bayes_models.compiler.scalar_graph import ONE, ZERO, Node, Stage, make_leaf, sort_nodes
from bayes_models.compiler.sweeps import (
    Block,
    LogLikelihoodSum,
    Scope,
    get_initial_state,
    get_summary_terms,
    get_trial_likelihood,
    get_updates,
    is_finite,
)
from bayes_models.compiler.vector_math import EXPENSIVE_OPERATIONS

type LaneValues = Mapping[Node, Value]


def find_slopes(recursion: Recursion) -> dict[Node, Node] | None:
    """Return each state entry's derivative in itself if runs can be split, and else None.

    Each entry must be affine in itself alone, or have a memory shorter than a piece, as in a queue.
    """
    updates = get_updates(recursion.linear_space, [recursion.linear_space.likelihood])
    degrees: dict[Node, int] = {}
    for node in sort_nodes(updates.values()):
        inputs = [degrees[child] for child in node.inputs]
        is_linear = node.operation in ("add", "subtract", "negate") or (
            (node.operation == "select" and not inputs[0])
            or (node.operation == "divide" and not inputs[1])
        )
        if node.operation == "multiply":
            degrees[node] = sum(inputs)
        else:
            degrees[node] = max(inputs) if is_linear else 2 * any(inputs) + (node in updates)
    sources = {leaf: updates.keys() & sort_nodes([value]) for leaf, value in updates.items()}
    transient: set[Node] = set()
    for _ in range(MIN_PIECE_LENGTH):
        transient = {leaf for leaf in updates if sources[leaf] <= transient}
    slopes = dict.fromkeys(updates, ZERO)
    for leaf in updates.keys() - transient:
        if sources[leaf] != {leaf} or degrees[updates[leaf]] > 1:
            return None
        active = {node for node, degree in degrees.items() if degree}
        slopes[leaf] = backpropagate([(updates[leaf], ONE)], Stage.STEP, active, False)[leaf]
    return slopes


class ForwardSweep(NamedTuple):
    state: Mapping[Node, Variable]
    total: LogLikelihoodSum
    tape: Buffer


class Differentiation:
    """Emits both sweeps of one form of a recursion."""

    def __init__(self, recursion: Recursion, slopes: Mapping[Node, Node] | None) -> None:
        self.recursion = recursion
        self.slopes = slopes
        self.likelihood = get_trial_likelihood(recursion)
        self.updates = get_updates(recursion, [recursion.likelihood])
        self.initial_state = dict(
            zip(self.updates, get_initial_state(recursion, list(self.updates)), strict=True)
        )
        self.summary_terms = get_summary_terms(recursion)
        self.active = self._find_active_nodes()
        self.adjoint_leaves = {
            leaf: make_leaf("adjoint", leaf.key) for leaf in self.updates if leaf in self.active
        }
        carried = [(self.updates[leaf], adjoint) for leaf, adjoint in self.adjoint_leaves.items()]
        self.step_adjoints = self._backpropagate([self._get_seed(), *carried], Stage.STEP)
        forward = sort_nodes([self.likelihood, *self.updates.values()])
        storable = {
            *self.updates,
            *(node for node in forward if node.operation in EXPENSIVE_OPERATIONS),
        }
        self.stored = [
            node
            for node in sort_nodes(self.step_adjoints.values(), storable.__contains__)
            if node in storable and node.stage == Stage.STEP
        ]
        self.sums: dict[Node, Variable] = {}

    def _find_active_nodes(self) -> set[Node]:
        sources = [*self.updates.items(), *self.initial_state.items(), *self.summary_terms.items()]
        leaves: set[Node] = set()
        while True:
            active = find_active_nodes([self.likelihood, *(value for _, value in sources)], leaves)
            expanded = {leaf for leaf, value in sources if value in active}
            if expanded == leaves:
                return active | leaves
            leaves = expanded

    def _get_seed(self) -> tuple[Node, Node]:
        """Return a node of the likelihood with the log-likelihood's derivative in it."""
        if not self.recursion.is_linear_space or self.likelihood.operation != "select":
            return self.likelihood, ONE
        is_missing, _, probability = self.likelihood.inputs
        if probability.operation == "sigmoid" and probability.stage == Stage.STEP:
            return probability.inputs[0], select(is_missing, 0, 1 - probability)
        return probability, select(is_missing, 0, 1 / probability)

    def _backpropagate(self, seeds: Iterable[tuple[Node, Node]], stage: Stage) -> dict[Node, Node]:
        return backpropagate(seeds, stage, self.active, not self.recursion.is_linear_space)

    def _join_pieces(
        self,
        block: Block,
        boundary: LaneValues,
        run_sweep: Callable[[Block, LaneValues], LaneValues],
        is_reversed: bool,
    ) -> LaneValues:
        """Return each lane's start: `boundary`, or its neighbor's result of `run_sweep`."""
        width = block.width
        if self.slopes is None or not boundary or width == 1:
            return boundary
        is_joined = convert(block.record.is_continuation.load(block.index * width, width), BOOLEAN)
        neighbors = [(lane + (1 if is_reversed else -1)) % width for lane in range(width)]
        is_joined = is_joined.shuffle_lanes(neighbors) if is_reversed else is_joined
        start = block.declare_state(
            {leaf: select(is_joined, 0.0, value) for leaf, value in boundary.items()}
        )
        is_affine = self.recursion.is_linear_space
        # In logarithms the recursion is not affine, so each sweep makes one more lane exact.
        with loop(0, block.record.is_split[block.index] * (1 if is_affine else width - 1)):
            end = run_sweep(block, start)
            for leaf, value in boundary.items():
                for _ in range(width - 1 if is_affine else 1):
                    change = (
                        select(is_joined, start[leaf], 0.0) * self.slope_products[leaf]
                        if is_affine
                        else 0.0
                    )
                    start[leaf].set(
                        select(is_joined, (end[leaf] + change).shuffle_lanes(neighbors), value)
                    )
        return {leaf: variable.get() for leaf, variable in start.items()}

    def _advance_state(self, block: Block, start: LaneValues) -> LaneValues:
        """Sweep the state alone, and in linear space the products of its slopes too."""
        updates = dict(self.updates)
        state = block.declare_state(start)
        if self.recursion.is_linear_space and self.slopes:
            for slope in dict.fromkeys(self.slopes.values()):
                product = make_leaf("product", len(updates))
                # Subnormal numbers are slow, and a product can stay among them for good.
                updates[product] = select(abs(product) < 1e-200, 0, product * slope)
                state[product] = declare(1.0, block.width)
                self.slope_products |= {
                    leaf: state[product] for leaf in start if self.slopes[leaf] is slope
                }
        with block.sweep_forward(updates, state):
            pass
        return state

    def start_forward(self, block: Block, tape: Buffer) -> ForwardSweep:
        self.slope_products: dict[Node, Variable] = {}
        # The tape is indexed by the step.
        first_step = block.record.first_step[block.record.first_segment[block.index]]
        start = block.start_runs(self.recursion, list(self.updates))
        return ForwardSweep(
            block.declare_state(self._join_pieces(block, start, self._advance_state, False)),
            LogLikelihoodSum(block.width, self.recursion.is_linear_space),
            tape + first_step * (-len(self.stored) * block.width),
        )

    def advance_forward(self, block: Block, sweep: ForwardSweep) -> None:
        """Fill the tape, and add to each lane's log-likelihood."""
        with block.sweep_forward(self.updates, sweep.state, [self.likelihood]) as (scope, step):
            likelihood, *values = scope.evaluate([self.likelihood, *self.stored])
            for slot, value in enumerate(values):
                sweep.tape.store((step * len(values) + slot) * block.width, value)
            sweep.total.add_trial(likelihood)

    def _accumulate(
        self, scope: Scope, adjoints: Mapping[Node, Node], stage: Stage, gradient: Buffer
    ) -> None:
        """Add adjoints to the gradient, or to sums that an outer loop backpropagates."""
        for node, adjoint in zip(adjoints, scope.evaluate(list(adjoints.values())), strict=True):
            if node.operation == "lookup" and node.stage == stage:
                (gradient + node.key).scatter(
                    scope.locate_parameter(node), adjoint, is_increment=True
                )
            elif node.operation != "state":
                if node not in self.sums:
                    self.sums[node] = Variable(scope.row_offsets.width)
                self.sums[node].set(self.sums[node] + adjoint)

    def _take_sums(self, scope: Scope, nodes: Sequence[Node]) -> dict[Node, Node]:
        """Bind each node's sum to a new leaf of `scope`, and reset the sum."""
        leaves = {node: make_leaf("total", index, Stage.RUN) for index, node in enumerate(nodes)}
        for node, leaf in leaves.items():
            total = self.sums.pop(node)
            scope.values[leaf] = total.get()
            total.set(0.0)
        return leaves

    def _flush_sums(self, scope: Scope, stage: Stage, gradient: Buffer) -> None:
        scope = scope.extend({})
        seeds = self._take_sums(scope, [node for node in self.sums if node.stage == stage])
        self._accumulate(scope, self._backpropagate(seeds.items(), stage), stage, gradient)

    def _carry_adjoints(
        self, tape: Buffer, block: Block, end: LaneValues, gradient: Buffer | None = None
    ) -> LaneValues:
        """Sweep the state's adjoints back from `end`; and with `gradient`, all other adjoints."""
        carried = block.declare_state(end)
        state_adjoints = [self.step_adjoints.get(leaf, ZERO) for leaf in carried]
        roots = state_adjoints if gradient is None else list(self.step_adjoints.values())
        with block.loop_segments(roots, is_reversed=True) as (segment_scope, segment):
            with block.loop_steps(segment_scope, segment, is_reversed=True) as (scope, step):
                for slot, node in enumerate(self.stored):
                    scope.values[node] = tape.load(
                        (step * len(self.stored) + slot) * block.width, block.width
                    )
                scope.values.update(
                    {self.adjoint_leaves[leaf]: carried[leaf].get() for leaf in carried}
                )
                if gradient is not None:
                    self._accumulate(scope, self.step_adjoints, Stage.STEP, gradient)
                for variable, value in zip(
                    carried.values(), scope.evaluate(state_adjoints), strict=True
                ):
                    variable.set(value)
            if gradient is not None:
                self._flush_sums(segment_scope, Stage.SEGMENT, gradient)
        return carried

    def sweep_backward(
        self,
        block: Block,
        tape: Buffer,
        gradient: Buffer,
        end: LaneValues,
        is_interior: Value | bool = False,
    ) -> LaneValues:
        """Carry the state's adjoints from `end`, and return those before the first segment.

        They go on to the initial state, unless the block's `segments` are in its interior.
        """
        carry_adjoints = partial(self._carry_adjoints, tape)
        start = carry_adjoints(block, self._join_pieces(block, end, carry_adjoints, True), gradient)
        is_continuation = block.record.is_continuation.load(block.index * block.width, block.width)
        scope = block.scope.extend(
            {
                self.adjoint_leaves[leaf]: select(
                    is_continuation, 0.0, select(is_interior, 0.0, value)
                )
                for leaf, value in start.items()
            }
        )
        seeds = [
            (self.initial_state[leaf], adjoint) for leaf, adjoint in self.adjoint_leaves.items()
        ]
        self._accumulate(scope, self._backpropagate(seeds, Stage.STEP), Stage.STEP, gradient)
        self._flush_sums(block.scope, Stage.RUN, gradient)
        if self.sums:
            # What remains are the sums for the summary's leaves.
            leaves = self._take_sums(block.scope, list(self.sums))
            is_zero = reduce(and_, (equal(block.scope.values[x], 0.0) for x in leaves.values()))
            with when((~is_zero).test_any()):
                self._backpropagate_summary(block, leaves, gradient)
        return start

    def _backpropagate_summary(
        self, block: Block, leaves: Mapping[Node, Node], gradient: Buffer
    ) -> None:
        seeds = [(self.summary_terms[node], leaf) for node, leaf in leaves.items()]
        adjoints = self._backpropagate(seeds, Stage.STEP)
        with block.loop_segments(list(adjoints.values()), is_summary=True) as (
            segment_scope,
            segment,
        ):
            with block.loop_steps(segment_scope, segment) as (scope, _):
                self._accumulate(scope, adjoints, Stage.STEP, gradient)
            self._flush_sums(segment_scope, Stage.SEGMENT, gradient)
        self._flush_sums(block.scope, Stage.RUN, gradient)


@contextmanager
def loop_attempts(output: Buffer, gradient_size: Value, row_count: Value) -> Iterator[Value]:
    """Clear a kernel's output and yield 0; and then yield 1 if the gradient is not finite.

    A derivative of an unselected branch can be infinite, which only the second attempt guards.
    """
    with loop(0, 2) as attempt:
        output.fill(gradient_size + row_count)
        yield attempt
        is_valid = declare(True, element=BOOLEAN)
        with loop(0, gradient_size) as entry:
            is_valid.set(is_valid & is_finite(output[entry]))
        attempt.break_if(is_valid)


def run_blocks(
    record: StepRecord,
    forms: tuple[Differentiation, Differentiation],
    attempt: Value,
    run_block: Callable[[Differentiation, Value, Variable], None],
) -> None:
    """Run each block in the linear form, and in the logarithmic one unless it sets its flag."""
    linear_form, log_form = forms
    with loop(0, record.block_count) as index:
        is_done = declare(False, element=BOOLEAN)
        with when(attempt < 1):
            run_block(linear_form, index, is_done)
        with when(~is_done):
            run_block(log_form, index, is_done)


def _emit_gradient(recursion: Recursion, width: int, arguments: KernelArguments) -> None:
    record, subject_count, parameters, _, gradient = arguments
    slopes = find_slopes(recursion)
    forms = Differentiation(recursion.linear_space, slopes), Differentiation(recursion, slopes)
    size = subject_count * record.parameter_count
    slot_count = max(len(form.stored) for form in forms)

    def run_block(form: Differentiation, index: Value, is_done: Variable) -> None:
        is_linear_space = form.recursion.is_linear_space
        subjects = record.subject.load(index * width, width)
        scope = Scope(parameters, subjects * record.parameter_count, {}, is_linear_space)
        block = Block(record, index, list_fields(recursion, width), width, scope)
        sweep = form.start_forward(block, tape)
        form.advance_forward(block, sweep)
        totals = sweep.total.get_total()
        is_done.set(is_finite(totals.sum_lanes()) if is_linear_space else True)
        with when(is_done):
            (gradient + size).scatter(subjects, totals, is_increment=True)
            zeros = dict.fromkeys(form.adjoint_leaves, block.scope.evaluate([ZERO])[0])
            form.sweep_backward(block, sweep.tape, gradient, zeros)

    with (
        allocate(record.max_step_count * (slot_count * width)) as tape,
        loop_attempts(gradient, size, subject_count) as attempt,
    ):
        run_blocks(record, forms, attempt, run_block)


def compile_gradient_kernel(recursion: Recursion, width: int) -> NativeFunction:
    """The kernel's output is the gradient in each row of parameters, and then each row's sum."""
    key = ("gradient", recursion.description, width)
    return compile_kernel(key, StepRecord, partial(_emit_gradient, recursion, width))
