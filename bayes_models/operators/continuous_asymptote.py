"""The continuous operator's start from the asymptote, in linear space.

At a query it is proportional to the sum of w over all of the subject's updates with each feedback.
With a factored kernel, prefix sums in the order of the coordinate give that in constant time.
"""

from bayes_models.compiler.emitter import (
    Buffer,
    Value,
    allocate_on_stack,
    declare,
    join_lanes,
    loop,
    when,
)
from bayes_models.compiler.operands import equal, select
from bayes_models.operators.continuous_layout import Block, Subject

# Linear space drops similarities and survivals below 1e-200. That is negligible beside
# MIN_PROBABILITY, even after division by a total weight of at least this.
_MIN_TOTAL_WEIGHT = 1e-50


def accumulate_prefix_sums(subject: Subject) -> None:
    """For each rank and event, sum exp(ay) and y exp(ay) below it, and with -a from it up."""
    row_size = 4 * subject.event_count
    for side, is_reversed in enumerate((False, True)):
        sums = subject.workspace.prefix_sums + 2 * side
        with loop(0, subject.event_count) as event:
            sums.store(subject.update_count * row_size * side + 4 * event, 0.0, 2)
        with loop(0, subject.update_count, is_reversed) as rank:
            source = sums + (rank + side) * row_size
            destination = sums + (rank + 1 - side) * row_size
            t = subject.sorted_update[rank]
            factor = subject.get_factors(t)[side]
            terms = join_lanes([factor, factor * subject.point[t]])
            with loop(0, subject.event_count) as event:
                increment = select(equal(event, subject.get_event(t)), terms, 0.0)
                destination.store(4 * event, source.load(4 * event, 2) + increment)


class Asymptote:
    """A block's asymptote as `probabilities` of (response, lane). Until computed, it is uniform."""

    def __init__(self, block: Block) -> None:
        self.block = block
        response_count = block.config.response_count
        self.probabilities = allocate_on_stack(response_count * block.width)
        self.probabilities.fill(response_count * block.width, 1 / response_count)
        self._sums = block.subject.workspace.asymptote_sums
        self._inverse_total = declare(0.0, block.width)

    def _sum_pairs(self, has_gradient: bool) -> None:
        block = self.block
        subject = block.subject
        slope_count = block.config.slope_count
        self._sums.fill(subject.event_count * (slope_count * block.width))
        # The sweep has stored the similarities of this run's earlier updates.
        block.store_similarities(0, block.run_start)
        block.store_similarities(block.stop, subject.update_count)
        with loop(0, subject.update_count) as t:
            similarity = block.load(subject.workspace.similarities, t)
            row = subject.get_event(t) * slope_count
            block.increment(self._sums, row, similarity)
            weight = similarity / block.get_divisor(t)
            for dimension, factor in enumerate(block.compute_factors(t) if has_gradient else ()):
                block.increment(self._sums, row + (1 + dimension), weight * factor)

    def _read_prefix_sums(self) -> None:
        block = self.block
        subject = block.subject
        rows = block.load_lanes(subject.record.rank) * (4 * subject.event_count)
        point = block.get_point(0)
        with loop(0, subject.event_count) as event:
            lower, lower_moment, upper, upper_moment = (
                (subject.workspace.prefix_sums + (4 * event + entry)).gather(rows)
                for entry in range(4)
            )
            factor, inverse = block.get_factors(event / block.config.response_count)
            block.store(self._sums, 2 * event, inverse * lower + factor * upper)
            weighted_distance = inverse * (point * lower - lower_moment) + factor * (
                upper_moment - point * upper
            )
            block.store(self._sums, 2 * event + 1, weighted_distance)

    def compute_probabilities(self, has_gradient: bool) -> Value:
        """Returns the lanes whose total weight is large enough for linear space."""
        block = self.block
        subject = block.subject
        response_count = block.config.response_count
        if block.config.is_separable:
            with when(subject.is_factored):
                self._read_prefix_sums()
        with when(~subject.is_factored):
            self._sum_pairs(has_gradient)
        self.probabilities.fill(response_count * block.width)
        total = declare(0.0, block.width)
        with loop(0, subject.record.cell_count) as cell, loop(0, response_count) as j:
            event = cell * response_count + j
            similarity = block.load(self._sums, event * block.config.slope_count)
            block.increment(self.probabilities, j, subject.parameters[event] * similarity)
            total.set(total + subject.parameters[event] * similarity)
        self._inverse_total.set(1.0 / total)
        with loop(0, response_count) as j:
            block.store(
                self.probabilities, j, block.load(self.probabilities, j) * self._inverse_total
            )
        return total > _MIN_TOTAL_WEIGHT

    def backpropagate_seeds(self, seeds: Buffer, scale: Value, slopes: Buffer) -> None:
        """The adjoint of `probabilities` is `scale` times `seeds`, of (response, lane)."""
        block = self.block
        response_count = block.config.response_count
        slope_count = block.config.slope_count
        mean_seed = block.sum_products(seeds, self.probabilities)
        with loop(0, block.subject.record.cell_count) as cell, loop(0, response_count) as j:
            adjoint = scale * self._inverse_total * (block.load(seeds, j) - mean_seed)
            first_row = (cell * response_count + j) * slope_count
            with loop(first_row, first_row + slope_count) as row:
                block.increment(slopes, row, adjoint * block.load(self._sums, row))
