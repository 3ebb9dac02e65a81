"""The gradient kernel for two rows of parameters a subject, which differ in the initial state only.

A learner forgets its start. Both states advance until they agree to `_MERGE_TOLERANCE`, and then
only the first does. The rest of the second log-likelihood is the rest of the first, plus its
adjoint in the state times the difference of the states. The error of that value is of the order of
the tolerance squared; the gradient's relative error is of the order of the tolerance.
"""

from dataclasses import replace
from functools import partial

from bayes_models.compiler.blocks import StepRecord, list_fields
from bayes_models.compiler.emitter import (
    BOOLEAN,
    INTEGER,
    Buffer,
    Value,
    Variable,
    allocate,
    declare,
    loop,
    when,
)
from bayes_models.compiler.gradient_kernel import (
    Differentiation,
    ForwardSweep,
    find_slopes,
    loop_attempts,
    run_blocks,
)
from bayes_models.compiler.native import KernelArguments, NativeFunction, compile_kernel
from bayes_models.compiler.operands import equal, select
from bayes_models.compiler.recursion import Recursion
from bayes_models.compiler.scalar_graph import Stage
from bayes_models.compiler.sweeps import Block, Scope, get_summary_terms, is_finite

# The states are compared at the end of each segment, of at most this many trials.
MAX_SEGMENT_LENGTH = 64
_MERGE_TOLERANCE = 1e-4
# The backward sweeps, in order: the common trials, and the earlier ones of each component.
_COMMON, _FIRST, _SECOND = range(3)


def _have_merged(first: ForwardSweep, second: ForwardSweep, width: int) -> Value:
    is_close = declare(True, width, BOOLEAN)
    for leaf, value in first.state.items():
        is_close.set(is_close & (abs(second.state[leaf] - value) <= _MERGE_TOLERANCE * abs(value)))
    return ~(~is_close).test_any()


def _emit_block(
    form: Differentiation,
    block: Block,
    size: Value,
    tapes: tuple[Buffer, Value],
    targets: tuple[Buffer, Buffer],
    is_done: Variable,
) -> None:
    """`size` counts one component's parameters. `tapes` are the first and the distance to the next.

    `targets` are the kernel's output and the gradient that is common to both components.
    """
    record = block.record
    width = block.width
    tape, tape_size = tapes
    output, common_gradient = targets
    is_linear_space = form.recursion.is_linear_space
    first = form.start_forward(block, tape)
    summary = {leaf: block.scope.values[leaf] for leaf in get_summary_terms(form.recursion)}

    def select_component(is_second: Value | int) -> Block:
        parameters = block.scope.parameters + size * is_second
        return replace(block, scope=replace(block.scope, parameters=parameters, values={**summary}))

    second = form.start_forward(select_component(1), tape + tape_size)
    block.scope.hoist([form.likelihood, *form.updates.values()], Stage.RUN)
    start, stop = record.first_segment[block.index], record.first_segment[block.index + 1]
    merge_segment = declare(stop, element=INTEGER)
    total_at_merge = declare(0.0, width)
    differences = block.declare_state(dict.fromkeys(form.adjoint_leaves, 0.0))
    with loop(start, stop) as segment:
        segment_block = replace(block, segments=(segment, segment + 1))
        form.advance_forward(segment_block, first)
        with when(segment < merge_segment):
            form.advance_forward(segment_block, second)
            if is_linear_space:
                can_merge = equal(record.is_split[block.index], 0) & (segment + 1 < stop)
                with when(can_merge & _have_merged(first, second, width)):
                    merge_segment.set(segment + 1)
                    total_at_merge.set(first.total.get_total())
                    for leaf, difference in differences.items():
                        difference.set(second.state[leaf] - first.state[leaf])
    first_total = first.total.get_total()
    common_total = select(merge_segment < stop, first_total - total_at_merge, 0.0)
    second_total = declare(second.total.get_total() + common_total, width)
    is_done.set(is_finite((first_total + second_total).sum_lanes()) if is_linear_space else True)
    with when(is_done):
        merge_adjoints = block.declare_state(dict.fromkeys(form.adjoint_leaves, 0.0))
        with loop(select(merge_segment < stop, _COMMON, _FIRST), _SECOND + 1) as phase:
            is_common = equal(phase, _COMMON)
            is_second = select(equal(phase, _SECOND), 1, 0)
            segments = (
                select(is_common, merge_segment, start),
                select(is_common, stop, merge_segment),
            )
            adjoints = form.sweep_backward(
                replace(select_component(is_second), segments=segments),
                first.tape + tape_size * is_second,
                common_gradient.select(is_common, output + size * is_second),
                {leaf: adjoint.get() for leaf, adjoint in merge_adjoints.items()},
                is_interior=is_common,
            )
            with when(is_common):
                for leaf, adjoint in adjoints.items():
                    merge_adjoints[leaf].set(adjoint)
                    second_total.set(second_total + adjoint * differences[leaf])
        subjects = record.subject.load(block.index * width, width)
        totals = output + 2 * size
        totals.scatter(subjects, first_total, is_increment=True)
        (totals + size / record.parameter_count).scatter(subjects, second_total, is_increment=True)


def _emit_mixture(recursion: Recursion, width: int, arguments: KernelArguments) -> None:
    record, row_count, parameters, _, output = arguments
    slopes = find_slopes(recursion)
    forms = Differentiation(recursion.linear_space, slopes), Differentiation(recursion, slopes)
    size = row_count / 2 * record.parameter_count
    tape_size = record.max_step_count * (max(len(form.stored) for form in forms) * width)

    def run_block(form: Differentiation, index: Value, is_done: Variable) -> None:
        row_offsets = record.subject.load(index * width, width) * record.parameter_count
        scope = Scope(parameters, row_offsets, {}, is_inlined=form.recursion.is_linear_space)
        block = Block(record, index, list_fields(recursion, width), width, scope)
        _emit_block(form, block, size, (tape, tape_size), (output, common_gradient), is_done)

    with allocate(2 * tape_size + size) as tape:
        common_gradient = tape + 2 * tape_size
        with loop_attempts(output, 2 * size, row_count) as attempt:
            common_gradient.fill(size)
            run_blocks(record, forms, attempt, run_block)
            with loop(0, 2) as component, loop(0, size) as entry:
                output.increment(component * size + entry, common_gradient[entry])


def compile_mixture_kernel(recursion: Recursion, width: int) -> NativeFunction:
    """The kernel takes all first rows and then all second ones, and is else a gradient kernel."""
    key = ("mixture", recursion.description, width)
    return compile_kernel(key, StepRecord, partial(_emit_mixture, recursion, width))
