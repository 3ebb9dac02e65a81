"""The continuous operator's kernel, which predicts a block of trials at once, one in each lane.

Unrolled, the probability at a query is

    p(j) = sum of w[t] S[t] over earlier updates t with feedback j  +  start(j) S

where S[t], the survival, is the product of 1 - w over the updates between t and the query, and S
is that product over them all. The sum runs back from the latest update, and stops once the survival
is at most the tolerance times every requested probability, which bounds the relative error.

The exemplar model's summed similarity is the same sum with K in place of w[t], and with a survival
that is the product of the rates, which are then its decay. It needs only linear space.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate

from bayes_models.compiler.emitter import (
    BOOLEAN,
    Buffer,
    Value,
    allocate,
    allocate_on_stack,
    convert,
    declare,
    loop,
    when,
)
from bayes_models.compiler.linear_space import MIN_PROBABILITY
from bayes_models.compiler.native import KernelArguments
from bayes_models.compiler.operands import Numeric, equal, maximum, minimum, select
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.operators.continuous_asymptote import Asymptote, accumulate_prefix_sums
from bayes_models.operators.continuous_layout import (
    Block,
    Component,
    ContinuousConfig,
    Subject,
    Workspace,
    get_workspace_sizes,
)
from bayes_models.operators.continuous_log_sweep import LogSweep
from bayes_models.operators.continuous_sweep import LinearSweep, SweepAdjoint
from bayes_models.operators.lapses import LapseRates
from bayes_models.operators.learner import Derivative, KernelOutput
from bayes_models.operators.spaces import LINEAR_SPACE, LOG_SPACE, Space

# The outputs that need only the probability of the observed response.
SCORED_OUTPUTS = (Derivative.GRADIENT, ReplayOutput.LOG_LIKELIHOOD)


class _BlockWriter:
    """Reads a block's adjoints and writes its outputs, from probabilities in one space."""

    def __init__(self, block: Block, space: Space, output: KernelOutput) -> None:
        self.block = block
        self.space = space
        self.output = output
        subject = block.subject
        record = subject.record
        self.response_count = block.config.response_count
        self.response = block.load_lanes(record.response)
        self.trial = block.load_lanes(record.trial)
        self.is_active = convert(block.load_lanes(record.is_active), BOOLEAN)
        lapse_count = block.config.lapse_count
        index = subject.lapse_offset + block.load_lanes(record.cell) * lapse_count
        self.lapses = LapseRates(subject.parameters, index, lapse_count, self.response_count, space)

    def tabulate_rows(self, compute_row: Callable[[Value], Numeric]) -> Buffer:
        """Return (response, lane)."""
        rows = allocate_on_stack(self.response_count * self.block.width)
        with loop(0, self.response_count) as j:
            self.block.store(rows, j, compute_row(j))
        return rows

    def tabulate_response(self, value: Numeric) -> Buffer:
        """Return `value` at each lane's response, and zero elsewhere."""
        return self.tabulate_rows(lambda j: select(equal(self.response, j), value, self.space.zero))

    def load_adjoints(self, component: Component) -> Buffer:
        index = self.trial * self.response_count
        return self.tabulate_rows(
            lambda j: select(self.is_active, component.adjoints.gather(index + j), 0.0)
        )

    def write_score(self, component: Component, without_lapse: Value) -> Value:
        """Write the response's log-likelihood. Returns its derivative in `without_lapse`."""
        space = self.space
        probability = self.lapses.mix_probability(without_lapse, self.response)
        is_possible = self.is_active & (probability > space.zero)
        inverse = select(is_possible, space.divide(space.one, probability), space.zero)
        if self.output is Derivative.GRADIENT:
            log_likelihood = select(self.is_active, space.to_log(probability), 0.0)
            component.total.increment(0, log_likelihood.sum_lanes())
            ratio = space.to_linear(space.multiply(without_lapse, inverse))
            self.lapses.add_gradient(
                component.result, self.response, space.to_linear(inverse), ratio
            )
        else:
            component.result.scatter(self.trial, space.to_log(probability))
        return self.lapses.scale_by_remainder(inverse)

    def write_rows(self, component: Component, rows: Buffer) -> None:
        space = self.space
        finish = space.to_linear if self.output is ReplayOutput.PROBABILITIES else space.to_log
        with loop(0, self.response_count) as j:
            mixed = self.lapses.mix_probability(self.block.load(rows, j), j)
            component.result.scatter(self.trial * self.response_count + j, finish(mixed))


class _LinearBlock:
    """Emits a block's output in linear space, for all starts from one sweep."""

    def __init__(self, block: Block, output: KernelOutput, components: Sequence[Component]) -> None:
        self.block = block
        self.output = output
        self.components = components
        self.writer = _BlockWriter(block, LINEAR_SPACE, output)
        self.sweep = LinearSweep(block)
        self.asymptote = Asymptote(block)
        self.is_valid = declare(True, element=BOOLEAN)

    def _require_lanes(self, is_accurate: Value) -> None:
        self.is_valid.set(self.is_valid & ~(~is_accurate).test_any())

    @property
    def _needs_asymptote(self) -> Value:
        return self.sweep.reaches_start & (self.block.subject.uniform_weight < 1.0)

    def _compute_starts(self) -> list[Buffer]:
        """Return each component's (response, lane), after the sweep."""
        block = self.block
        subject = block.subject
        if not block.config.starts_at_asymptote:
            start = subject.parameters + subject.start_offset
            return [self.writer.tabulate_rows(lambda j: start[j])]
        with when(self._needs_asymptote):
            has_gradient = isinstance(self.output, Derivative)
            self._require_lanes(self.asymptote.compute_probabilities(has_gradient))

        def mix_start(weight: Value) -> Buffer:
            uniform = weight / block.config.response_count
            return self.writer.tabulate_rows(
                lambda j: (1 - weight) * block.load(self.asymptote.probabilities, j) + uniform
            )

        return [mix_start(component.uniform_weight) for component in self.components]

    def _backpropagate_start(self, seeds: Buffer) -> None:
        """Only the first component's start depends on the parameters."""
        block = self.block
        component = self.components[0]
        if block.config.starts_at_asymptote:
            with when(self._needs_asymptote):
                scale = self.sweep.survival * (1 - component.uniform_weight)
                self.asymptote.backpropagate_seeds(seeds, scale, component.slopes)
            return
        with loop(0, block.config.response_count) as j:
            adjoint = self.sweep.survival * block.load(seeds, j)
            component.result.increment(block.subject.start_offset + j, adjoint.sum_lanes())

    def emit_scores(self) -> None:
        sweep = self.sweep
        writer = self.writer
        has_gradient = self.output is Derivative.GRADIENT
        targets = writer.tabulate_response(1.0)
        sweep.sum_targets(targets, has_gradient)
        start_terms = [
            sweep.survival * self.block.sum_products(targets, start)
            for start in self._compute_starts()
        ]
        for start_term in start_terms:
            probability = writer.lapses.mix_probability(sweep.total + start_term, writer.response)
            self._require_lanes(probability >= MIN_PROBABILITY)
        with when(self.is_valid):
            adjoints = []
            for component, start_term in zip(self.components, start_terms, strict=True):
                scale = writer.write_score(component, sweep.total + start_term)
                adjoints.append(SweepAdjoint(scale, scale * start_term, component.slopes))
            if has_gradient:
                sweep.flush_sums(adjoints)
                self._backpropagate_start(writer.tabulate_response(adjoints[0].scale))

    def emit_pullback(self) -> None:
        block = self.block
        seeds = [self.writer.load_adjoints(component) for component in self.components]
        targets = self.writer.tabulate_rows(lambda j: sum(block.load(rows, j) for rows in seeds))
        inverse_seeds = self.writer.tabulate_rows(
            lambda j: 1.0 / maximum(sum(abs(block.load(rows, j)) for rows in seeds), 1.0)
        )
        self.sweep.sum_targets(targets, True, block.get_minimum(inverse_seeds))
        seeded_start = sum(map(block.sum_products, seeds, self._compute_starts(), strict=True))
        with when(self.is_valid):
            start_term = self.sweep.survival * seeded_start
            self.sweep.flush_sums([SweepAdjoint(1.0, start_term, self.components[0].slopes)])
            self._backpropagate_start(seeds[0])

    def emit_rows(self) -> None:
        block = self.block
        sums = allocate_on_stack(block.config.response_count * block.width)
        self.sweep.sum_rows(sums)

        def add_start(start: Buffer) -> Buffer:
            return self.writer.tabulate_rows(
                lambda j: block.load(sums, j) + self.sweep.survival * block.load(start, j)
            )

        all_rows = list(map(add_start, self._compute_starts()))
        # Probabilities that stay in linear space need only absolute accuracy.
        for rows in all_rows if self.output is ReplayOutput.LOG_PROBABILITIES else ():
            self._require_lanes(block.get_minimum(rows) >= MIN_PROBABILITY)
        with when(self.is_valid):
            for component, rows in zip(self.components, all_rows, strict=True):
                self.writer.write_rows(component, rows)


def _emit_linear_block(
    block: Block, output: KernelOutput, components: Sequence[Component]
) -> Value:
    """Returns whether linear space sufficed; if not, nothing was written."""
    linear_block = _LinearBlock(block, output, components)
    if output in SCORED_OUTPUTS:
        linear_block.emit_scores()
    elif output is Derivative.PULLBACK:
        linear_block.emit_pullback()
    else:
        linear_block.emit_rows()
    if isinstance(output, Derivative):
        with when(~linear_block.is_valid, is_likely=False):
            linear_block.sweep.flush_sums([])
    return linear_block.is_valid.get()


def _emit_log_block(block: Block, output: KernelOutput, component: Component) -> None:
    writer = _BlockWriter(block, LOG_SPACE, output)
    sweep = LogSweep(block, component)
    sweep.sum_updates(writer.response if output in SCORED_OUTPUTS else None)
    if output in SCORED_OUTPUTS:
        seed = writer.write_score(
            component, block.select_rows(sweep.probabilities, writer.response)
        )
        if output is Derivative.GRADIENT:
            sweep.backpropagate_seeds(writer.tabulate_response(seed))
    elif output is Derivative.PULLBACK:
        # Probabilities sum to 1, so a shift that makes the seeds positive changes nothing.
        adjoints = writer.load_adjoints(component)
        shift = block.get_minimum(adjoints)
        sweep.backpropagate_seeds(
            writer.tabulate_rows(lambda j: LOG_SPACE.from_linear(block.load(adjoints, j) - shift))
        )
    else:
        writer.write_rows(component, sweep.probabilities)


def _emit_subject(
    subject: Subject,
    index: Value,
    output: KernelOutput,
    get_component: Callable[[Numeric], Component],
) -> None:
    config = subject.config
    components = [get_component(start) for start in range(config.start_count)]
    if config.is_separable and config.starts_at_asymptote:
        with when(subject.is_factored & (subject.uniform_weight < 1.0)):
            accumulate_prefix_sums(subject)
    first_block = subject.record.first_block
    with loop(first_block[index], first_block[index + 1]) as block_index:
        block = Block(subject, block_index)
        is_done = declare(False, element=BOOLEAN)
        with when(True if config.is_exemplar else subject.allows_linear_space):
            is_done.set(_emit_linear_block(block, output, components))
        if not config.is_exemplar:
            with when(~is_done, is_likely=False), loop(0, config.start_count) as start:
                _emit_log_block(block, output, get_component(start))


def emit_continuous_kernel(
    config: ContinuousConfig, output: KernelOutput, arguments: KernelArguments
) -> None:
    """With two starts, the rows of the second follow all those of the first.

    A gradient's parameters have those rows too, of which the second half is not read. A pullback
    has a single row for each subject, which sums over the starts.
    """
    record, row_count, parameters, adjoints, result = arguments
    is_gradient = output is Derivative.GRADIENT
    batch_size = row_count / config.start_count if is_gradient else row_count
    trial_size = record.max_trial_count * (
        1 if output is ReplayOutput.LOG_LIKELIHOOD else config.response_count
    )
    row_size = record.parameter_count if isinstance(output, Derivative) else trial_size
    output_start_count = 1 if output is Derivative.PULLBACK else config.start_count
    result.fill(output_start_count * batch_size * (row_size + is_gradient))
    sizes = get_workspace_sizes(config, record)
    *offsets, total_size = accumulate(sizes, initial=0)
    with allocate(total_size) as memory:
        workspace = Workspace(*(memory + offset for offset in offsets))
        if isinstance(output, Derivative):
            workspace.sweep_sums.fill(sizes.sweep_sums)
        with loop(0, batch_size) as row:
            index = minimum(row, record.subject_count - 1)
            row_parameters = parameters + row * record.parameter_count
            subject = Subject(config, record, index, row_parameters, workspace)

            def get_component(start: Numeric) -> Component:
                output_start = start * (output_start_count - 1)
                output_row = row + output_start * batch_size
                is_uniform = convert(start, BOOLEAN)
                return Component(
                    uniform_weight=select(is_uniform, 1.0, subject.uniform_weight),
                    adjoints=adjoints + (row + start * batch_size) * trial_size,
                    result=result + output_row * row_size,
                    total=result + row_count * row_size + output_row,
                    slopes=workspace.slopes + output_start * sizes.asymptote_sums,
                )

            if isinstance(output, Derivative):
                workspace.slopes.fill(sizes.slopes)
            _emit_subject(subject, index, output, get_component)
            if isinstance(output, Derivative):
                with loop(0, output_start_count) as start:
                    component = get_component(start)
                    subject.flush_slopes(component.slopes, component.result)
