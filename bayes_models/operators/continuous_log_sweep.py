"""The continuous operator in log space, for rates near 1 and probabilities that would underflow.

The gradient in w[t] is S[t] (target - state), for which a second sweep runs forward again. Stopping
early bounds the error of the gradient in logit w[t], but not in w[t] itself where it is 1.
"""

import math

from bayes_models.compiler import vector_math
from bayes_models.compiler.emitter import (
    BOOLEAN,
    INTEGER,
    Buffer,
    Value,
    allocate_on_stack,
    convert,
    declare,
    loop,
    when,
)
from bayes_models.compiler.operands import equal, maximum, select
from bayes_models.operators.continuous_layout import CHECK_INTERVAL, Block, Component
from bayes_models.operators.spaces import LOG_SPACE

_add = LOG_SPACE.add
_log = vector_math.log
_LOG_ZERO = -math.inf


def _apply_decay(value: Value, rate: Value, log_similarity: Value) -> Value:
    """Return the logarithm `value` times 1 - rate * similarity."""
    return value + _log((1.0 - rate) - rate * vector_math.expm1(log_similarity))


def _scale_difference(scale: Value, target: Value, value: Value) -> Value:
    """Return scale * (target - value) in linear space."""
    return LOG_SPACE.to_linear(scale + target) - LOG_SPACE.to_linear(scale + value)


class LogSweep:
    """Emits the sweeps for one block and one start. All values are logarithms."""

    def __init__(self, block: Block, component: Component) -> None:
        self.block = block
        self.subject = block.subject
        self.component = component
        self.similarities = block.subject.workspace.similarities
        self.survivals = block.subject.workspace.survivals
        # Each is (response, lane). From the asymptote, `start` holds only that.
        self.probabilities, self.start = (
            allocate_on_stack(block.config.response_count * block.width) for _ in range(2)
        )
        self.first_update = declare(block.run_start, element=INTEGER)
        self.survival = declare(0.0, block.width)
        self.needs_asymptote = convert(block.config.starts_at_asymptote, BOOLEAN) & (
            component.uniform_weight < 1.0
        )
        # Of the asymptote: the largest similarity, and the survival over the total weight.
        self.max_similarity = declare(0.0, block.width)
        self.start_weight = declare(_LOG_ZERO, block.width)

    def _add_to_row(self, rows: Buffer, response: Value, value: Value) -> None:
        self.block.store(rows, response, _add(self.block.load(rows, response), value))

    def sum_updates(self, response: Value | None) -> None:
        """Set `probabilities`, at least for each lane's `response`."""
        block = self.block
        subject = self.subject
        response_count = block.config.response_count
        self.probabilities.fill(response_count * block.width, _LOG_ZERO)
        with loop(block.run_start, block.stop, is_reversed=True) as t:
            similarity = -block.compute_distance(t)[0]
            survival = select(t < block.position, self.survival, _LOG_ZERO)
            block.store(self.similarities, t, similarity)
            block.store(self.survivals, t, survival)
            rate = subject.get_rate(t)
            weight = _log(rate) + similarity + survival
            self._add_to_row(self.probabilities, subject.feedback[t], weight)
            decayed = _apply_decay(self.survival, rate, similarity)
            self.survival.set(select(t < block.position, decayed, 0.0))
            with when(equal(t / CHECK_INTERVAL * CHECK_INTERVAL, t), is_likely=False):
                scale = (
                    block.get_minimum(self.probabilities)
                    if response is None
                    else block.select_rows(self.probabilities, response)
                )
                is_finished = ~(scale + math.log(block.config.tolerance) < self.survival).test_any()
                self.first_update.set(select(is_finished, t, self.first_update))
                t.break_if(is_finished)
        self.start.fill(response_count * block.width, _LOG_ZERO)
        with when(equal(self.first_update, block.run_start)):
            with when(self.needs_asymptote):
                self._compute_asymptote()
            with loop(0, response_count) as j:
                if not block.config.starts_at_asymptote:
                    block.store(self.start, j, _log(subject.parameters[subject.start_offset + j]))
                self._add_to_row(self.probabilities, j, self.survival + self._mix_start(j))

    def _mix_start(self, response: Value) -> Value:
        config = self.block.config
        start = self.block.load(self.start, response)
        if not config.starts_at_asymptote:
            return start
        weight = self.component.uniform_weight
        return _add(_log(1 - weight) + start, _log(weight / config.response_count))

    def _compute_asymptote(self) -> None:
        block = self.block
        subject = self.subject
        response_count = block.config.response_count
        self.max_similarity.set(-1e300)
        with loop(0, subject.update_count) as t:
            similarity = -block.compute_distance(t)[0]
            block.store(self.similarities, t, similarity)
            with when(subject.get_rate(t) > 0.0):
                self.max_similarity.set(maximum(self.max_similarity, similarity))
        with loop(0, subject.update_count) as t:
            similarity = block.load(self.similarities, t) - self.max_similarity
            self._add_to_row(
                self.start, subject.feedback[t], similarity + _log(subject.get_rate(t))
            )
        total = declare(_LOG_ZERO, block.width)
        with loop(0, response_count) as j:
            total.set(_add(total, block.load(self.start, j)))
        has_weight = total > _LOG_ZERO
        with loop(0, response_count) as j:
            start = select(has_weight, block.load(self.start, j) - total, -math.log(response_count))
            block.store(self.start, j, start)
        survival = self.survival + _log(1 - self.component.uniform_weight)
        self.start_weight.set(select(has_weight, survival - total, _LOG_ZERO))

    def _add_slopes(self, t: Value, slope: Value) -> None:
        """`slope` is the gradient in the rate of update `t`, in linear space."""
        block = self.block
        _, divisor = block.compute_distance(t)
        row = self.subject.get_event(t) * block.config.slope_count
        block.increment(self.component.slopes, row, slope)
        for dimension, factor in enumerate(block.compute_factors(t)):
            weighted_slope = slope * (factor / divisor)
            block.increment(self.component.slopes, row + (1 + dimension), weighted_slope)

    def backpropagate_seeds(self, seeds: Buffer) -> None:
        """Carry the adjoints of the probabilities, of (response, lane), back to the parameters."""
        block = self.block
        subject = self.subject
        # One number stands for the state: its probabilities weighted by their seeds.
        initial = declare(_LOG_ZERO, block.width)
        state = declare(_LOG_ZERO, block.width)
        with loop(0, block.config.response_count) as j:
            initial.set(_add(initial, block.load(self.start, j) + block.load(seeds, j)))
            state.set(_add(state, self._mix_start(j) + block.load(seeds, j)))
        reaches_start = equal(self.first_update, block.run_start)
        needs_all_updates = reaches_start & self.needs_asymptote
        with loop(
            select(needs_all_updates, 0, self.first_update),
            select(needs_all_updates, subject.update_count, block.stop),
        ) as t:
            similarity = block.load(self.similarities, t)
            target = block.load(seeds, subject.feedback[t])
            slope = declare(0.0, block.width)
            with when((t >= self.first_update) & (t < block.stop)):
                rate = subject.get_rate(t)
                scale = similarity + block.load(self.survivals, t)
                slope.set(_scale_difference(scale, target, state))
                gain = _log(rate) + similarity + target
                state.set(_add(_apply_decay(state, rate, similarity), gain))
            with when(needs_all_updates):
                scale = similarity - self.max_similarity + self.start_weight
                slope.set(slope + _scale_difference(scale, target, initial))
            self._add_slopes(t, slope.get())
        if not block.config.starts_at_asymptote:
            with when(reaches_start), loop(0, block.config.response_count) as j:
                adjoint = LOG_SPACE.to_linear(self.survival + block.load(seeds, j))
                self.component.result.increment(subject.start_offset + j, adjoint.sum_lanes())
