"""The loops over one block's trials, from which the gradient and replay kernels are built."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bayes_models.compiler import vector_math
from bayes_models.compiler.blocks import StepRecord
from bayes_models.compiler.emitter import (
    DOUBLE,
    INTEGER,
    Buffer,
    Value,
    Variable,
    convert,
    declare,
    loop,
    when,
)
from bayes_models.compiler.linear_space import MIN_PROBABILITY
from bayes_models.compiler.operands import LOG_ZERO, select
from bayes_models.compiler.recursion import Recursion
from bayes_models.compiler.runs import PADDING
from bayes_models.compiler.scalar_graph import Node, Stage, expand_macros, make_leaf, sort_nodes


@dataclass(frozen=True)
class Scope:
    """The nodes that have been emitted and are valid at a point in the code."""

    parameters: Buffer
    row_offsets: Value  # where each lane's parameters start
    values: dict[Node, Value]
    is_inlined: bool = True

    def extend(self, values: Mapping[Node, Value]) -> Scope:
        return replace(self, values={**self.values, **values})

    def locate_parameter(self, lookup: Node) -> Value:
        """Return each lane's index, less the lookup's constant offset."""
        (index,) = self.evaluate(lookup.inputs)
        return self.row_offsets + convert(index, INTEGER)

    def evaluate(self, roots: Sequence[Node]) -> list[Value]:
        values = self.values
        for node in sort_nodes(roots, values.__contains__):
            if node in values:
                continue
            if node.operation == "constant":
                values[node] = convert(node.key, DOUBLE, self.row_offsets.width)
            elif node.operation == "lookup":
                values[node] = (self.parameters + node.key).gather(self.locate_parameter(node))
            else:
                operands = [values[child] for child in node.inputs]
                values[node] = vector_math.emit_primitive(node.operation, operands, self.is_inlined)
        return [values[root] for root in roots]

    def hoist(self, roots: Sequence[Node], stage: Stage) -> None:
        """Emit the parts of `roots` that change no more often than `stage`."""
        self.evaluate([node for node in sort_nodes(roots) if node.stage <= stage])


@dataclass(frozen=True)
class Block:
    """Emits loops over a block. Its data have `data_width` lanes: the kernel's width, or 1."""

    record: StepRecord
    index: Value
    fields: Mapping[str, Sequence[Node]]
    data_width: int
    scope: Scope
    segments: tuple[Value, Value] | None = None  # a range, in place of all the block's segments

    @property
    def width(self) -> int:
        return self.scope.row_offsets.width

    def _load_fields(self, array_name: str, row: Value) -> dict[Node, Value]:
        leaves = self.fields[array_name]
        array = getattr(self.record, array_name) + row * (len(leaves) * self.data_width)
        loaded = [
            array.load(field * self.data_width, self.data_width) for field in range(len(leaves))
        ]
        # Without the fence, LLVM compares narrow integers and then widens each mask, which is slow.
        return {
            leaf: vector_math.call_intrinsic("arithmetic.fence", convert(value, DOUBLE, self.width))
            for leaf, value in zip(leaves, loaded, strict=True)
        }

    @contextmanager
    def loop_segments(
        self, roots: Sequence[Node], is_reversed: bool = False, is_summary: bool = False
    ) -> Iterator[tuple[Scope, Value]]:
        run_scope = self.scope.extend({})
        run_scope.hoist(roots, Stage.RUN)
        first_segment = self.record.first_segment + (
            self.index + is_summary * self.record.block_count
        )
        bounds = first_segment[0], first_segment[1]
        start, stop = bounds if is_summary or self.segments is None else self.segments
        with loop(start, stop, is_reversed) as segment:
            scope = run_scope.extend(self._load_fields("covariates", segment))
            scope.hoist(roots, Stage.SEGMENT)
            yield scope, segment

    @contextmanager
    def loop_steps(
        self, scope: Scope, segment: Value, is_reversed: bool = False
    ) -> Iterator[tuple[Scope, Value]]:
        first_step = self.record.first_step
        with loop(first_step[segment], first_step[segment + 1], is_reversed) as step:
            yield (
                scope.extend(self._load_fields("codes", step) | self._load_fields("reals", step)),
                step,
            )

    @contextmanager
    def sweep_forward(
        self,
        updates: Mapping[Node, Node],
        state: Mapping[Node, Variable],
        outputs: Sequence[Node] = (),
        is_summary: bool = False,
    ) -> Iterator[tuple[Scope, Value]]:
        """Yield each step's scope and index, and then assign `updates` to `state`."""
        with (
            self.loop_segments([*outputs, *updates.values()], is_summary=is_summary) as segment,
            self.loop_steps(*segment) as (scope, step),
        ):
            scope.values.update({leaf: state[leaf].get() for leaf in updates})
            yield scope, step
            for leaf, value in zip(updates, scope.evaluate(list(updates.values())), strict=True):
                state[leaf].set(value)

    def declare_state(self, values: Mapping[Node, Any]) -> dict[Node, Variable]:
        return {leaf: declare(value, self.width) for leaf, value in values.items()}

    def start_runs(self, recursion: Recursion, leaves: Sequence[Node]) -> dict[Node, Value]:
        """Add the subjects' summaries to the scope, and return the initial values of `leaves`."""
        terms = get_summary_terms(recursion)
        if terms.keys() - self.scope.values.keys():
            sums = {make_leaf("sum", leaf.key): term for leaf, term in terms.items()}
            totals = self.declare_state(dict.fromkeys(sums, 0.0))
            updates = {total: total + term for total, term in sums.items()}
            with self.sweep_forward(updates, totals, is_summary=True):
                pass
            self.scope.values.update(
                zip(terms, (total.get() for total in totals.values()), strict=True)
            )
        initial_state = get_initial_state(recursion, leaves)
        return dict(zip(leaves, self.scope.evaluate(initial_state), strict=True))


def get_summary_terms(recursion: Recursion) -> dict[Node, Node]:
    """Map each summary leaf to one step's term, which is 0 in padding."""
    terms = [select(recursion.outcome > PADDING, term, 0) for term in recursion.summary_terms]
    return {
        make_leaf("summary", ("", index), Stage.RUN): term
        for index, term in enumerate(expand_macros(terms))
    }


def get_initial_state(recursion: Recursion, leaves: Sequence[Node]) -> list[Node]:
    initial_state = dict(zip(recursion.state, recursion.initial_state, strict=True))
    return expand_macros([initial_state[leaf] for leaf in leaves])


def get_updates(recursion: Recursion, outputs: Sequence[Node]) -> dict[Node, Node]:
    """Map each state leaf that can reach `outputs` to its next value, in primitives."""
    live_state = recursion.find_live_state(outputs)
    return dict(zip(live_state, expand_macros(list(live_state.values())), strict=True))


def get_trial_likelihood(recursion: Recursion) -> Node:
    """Return the likelihood in the recursion's space, which is neutral without an outcome."""
    likelihood = recursion.likelihood
    if not recursion.is_linear_space:
        likelihood = select(likelihood < LOG_ZERO / 2, -math.inf, likelihood)
    return expand_macros([select(recursion.outcome < 0, recursion.is_linear_space, likelihood)])[0]


class LogLikelihoodSum:
    """Each lane's sum over trials. In linear space it is NaN once a probability is too small."""

    def __init__(self, width: int, is_linear_space: bool) -> None:
        self._sum = declare(0.0, width)
        self._product = declare(1.0, width) if is_linear_space else None

    def add_trial(self, likelihood: Value) -> None:
        if self._product is None:
            self._sum.set(self._sum + likelihood)
            return
        # One logarithm serves as many trials as the product can hold.
        self._product.set(self._product * likelihood)
        with when((self._product < MIN_PROBABILITY).test_any(), is_likely=False):
            self._sum.set(select(likelihood < MIN_PROBABILITY, math.nan, self.get_total()))
            self._product.set(1.0)

    def get_total(self) -> Value:
        if self._product is None:
            return self._sum.get()
        return self._sum + vector_math.log(self._product.get())


def is_finite(value: Value) -> Value:
    return vector_math.call_intrinsic("fabs", value) < math.inf
