"""The continuous operator in linear space, in one sweep back from the latest update.

With T[t] the target of update t, the sweep's running total is C[t], the sum of w T S over the later
updates. Once it has ended with the probability p,

    dp/dw[t] = (C[t] + S[t] T[t] - p) / (1 - w[t])

That is linear in p, so the sweep sums the two parts separately. It then needs no stored states, and
serves any number of starts. For exemplars the gradient in the decay is (p - C[t - 1]) / decay.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from bayes_models.compiler.emitter import (
    DOUBLE,
    INTEGER,
    Buffer,
    Value,
    convert,
    declare,
    loop,
    when,
)
from bayes_models.compiler.operands import Numeric, equal, maximum, minimum, select
from bayes_models.operators.continuous_layout import CHECK_INTERVAL, Block


class _Step(NamedTuple):
    """An update, which has no effect in the lanes whose query comes first."""

    trial: Value
    similarity: Value
    gain: Value
    keep: Value


class SweepAdjoint(NamedTuple):
    """The gradient in `slopes` is `scale` times that of `total`, plus that of `start_term`."""

    scale: Numeric
    start_term: Value  # the survival times the seeded start
    slopes: Buffer


class LinearSweep:
    """Emits the sweep for one block."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.survival = declare(1.0, block.width)
        self.total = declare(0.0, block.width)
        self._first_update = declare(block.run_start, element=INTEGER)

    @property
    def reaches_start(self) -> Value:
        return equal(self._first_update, self.block.run_start)

    def _load_similarities(self, start: Value, stop: Value) -> Buffer:
        """Return (update, lane), with 0 where the update comes after the query."""
        block = self.block
        subject = block.subject
        similarities = subject.workspace.similarities
        block.store_similarities(start, stop)
        # Masked values go to the spare rows, since the asymptote needs the others.
        is_masked = stop > block.position.get_lane(0)
        offset = select(is_masked, subject.record.max_update_count - start, 0)
        with when(is_masked), loop(start, stop) as t:
            similarity = select(t < block.position, block.load(similarities, t), 0.0)
            block.store(similarities, t + offset, similarity)
        return similarities + offset * block.width

    def _build_step(self, t: Value, similarity: Value) -> _Step:
        block = self.block
        rate = block.subject.get_rate(t)
        if block.config.is_exemplar:
            gain = similarity * convert(block.subject.feedback[t] >= 0, DOUBLE)
            return _Step(t, similarity, gain, select(t < block.position, rate, 1.0))
        return _Step(t, similarity, rate * similarity, 1.0 - rate * similarity)

    @contextmanager
    def _iterate_updates(self, get_scale: Callable[[], Value]) -> Iterator[_Step]:
        """Stop once the older updates can add at most the tolerance times `get_scale()`."""
        block = self.block
        self._first_update.set(block.stop)
        chunk_count = (block.stop - block.run_start + (CHECK_INTERVAL - 1)) / CHECK_INTERVAL
        with loop(0, chunk_count) as chunk:
            stop = self._first_update.get()
            start = maximum(stop - CHECK_INTERVAL, block.run_start)
            self._first_update.set(start)
            similarities = self._load_similarities(start, stop)
            with loop(start, stop, is_reversed=True) as t:
                step = self._build_step(t, block.load(similarities, t))
                yield step
                self.survival.set(self.survival * step.keep)
            self.survival.set(select(self.survival < 1e-200, 0.0, self.survival))
            max_state = start - block.run_start if block.config.is_exemplar else 1.0
            is_needed = get_scale() * block.config.tolerance < self.survival * max_state
            chunk.break_if(~is_needed.test_any())

    def sum_rows(self, rows: Buffer) -> None:
        """Set (response, lane) to the probabilities, less the start's part."""
        block = self.block
        rows.fill(block.config.response_count * block.width)
        with self._iterate_updates(lambda: block.get_minimum(rows)) as step:
            block.increment(rows, block.subject.get_target(step.trial), step.gain * self.survival)

    def sum_targets(self, targets: Buffer, has_gradient: bool, scale: Value | None = None) -> None:
        """Set `total` to the sum of those rows times `targets`. `scale` is by default `total`."""
        block = self.block
        with self._iterate_updates(lambda: self.total if scale is None else scale) as step:
            target = self.survival * block.load(targets, block.subject.get_target(step.trial))
            later_total = self.total.get()
            self.total.set(later_total + step.gain * target)
            if has_gradient:
                self._add_sums(step, target, later_total)

    def _add_sums(self, step: _Step, target: Value, later_total: Value) -> None:
        """Each slope is a first sum less p times a second sum."""
        block = self.block
        subject = block.subject
        factors = block.compute_factors(step.trial)
        divisor = block.get_divisor(step.trial)
        sums = subject.workspace.sweep_sums + subject.get_event(step.trial) * (
            2 * block.config.slope_count * block.width
        )
        if block.config.is_exemplar:
            decay = subject.get_rate(step.trial)
            weight = select(
                step.trial < block.position, select(decay > 0.0, -1.0 / decay, 0.0), 0.0
            )
            block.increment(sums, 0, weight * self.total)
            block.increment(sums, 1, weight)
            slope = step.gain * target / divisor
            for dimension, factor in enumerate(factors):
                block.increment(sums, 2 * (1 + dimension), slope * factor)
            return
        weight = step.similarity / (step.keep * divisor)
        for index, factor in enumerate([divisor, *factors]):
            block.increment(sums, 2 * index, weight * factor * (later_total + target))
            block.increment(sums, 2 * index + 1, weight * factor)

    def flush_sums(self, adjoints: Sequence[SweepAdjoint]) -> None:
        """Add the gradients to the slopes, and clear the sums."""
        block = self.block
        subject = block.subject
        sums = subject.workspace.sweep_sums
        slope_count = block.config.slope_count
        # With many cells, fewer updates were visited than there are events.
        update_count = block.stop - self._first_update
        with loop(0, minimum(update_count, subject.event_count)) as index:
            update_event = subject.get_event(self._first_update + index)
            event = select(update_count < subject.event_count, update_event, index)
            with loop(event * slope_count, (event + 1) * slope_count) as row:
                first_sum = block.load(sums, 2 * row)
                second_sum = block.load(sums, 2 * row + 1)
                for scale, start_term, slopes in adjoints:
                    slope = scale * first_sum - (scale * self.total + start_term) * second_sum
                    block.increment(slopes, row, slope)
                sums.store(2 * row * block.width, 0.0, 2 * block.width)
