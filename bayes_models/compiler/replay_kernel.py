"""The kernels that run one subject's trials under many draws, with a draw in each lane."""

from enum import Enum
from functools import partial

from bayes_models.compiler.blocks import StepRecord, list_fields
from bayes_models.compiler.emitter import (
    BOOLEAN,
    INVALID_PROBABILITY,
    convert,
    declare,
    get_lane_indices,
    loop,
    return_status,
    when,
)
from bayes_models.compiler.linear_space import MIN_PROBABILITY
from bayes_models.compiler.native import KernelArguments, NativeFunction, compile_kernel
from bayes_models.compiler.operands import LOG_ZERO, equal, exp, minimum, select
from bayes_models.compiler.recursion import Recursion
from bayes_models.compiler.scalar_graph import ONE, Node, Stage, expand_macros, make_leaf, make_node
from bayes_models.compiler.sweeps import (
    Block,
    LogLikelihoodSum,
    Scope,
    get_trial_likelihood,
    get_updates,
    is_finite,
)


class ReplayOutput(Enum):
    """What a replay returns. All but the first have an axis for the trial after the draw's."""

    TOTAL = "the summed log-likelihood"
    LOG_LIKELIHOOD = "0 where there is no outcome"
    PROBABILITIES = "of each response, given the true past"
    LOG_PROBABILITIES = "their logarithms"
    STATES = "the state before the update, as plain numbers"
    OUTCOMES = "sampled from noise, and -1 where the trial was missed"


def _take_logarithm(node: Node) -> Node:
    """The kernel's condition rules out the special cases of a logarithm."""
    return make_node("log_of_normal" if node.stage > Stage.CONSTANT else "log", node)


def _select_outputs(recursion: Recursion, output: ReplayOutput) -> tuple[list[Node], Node]:
    """Return the nodes to store, and the condition under which they are valid."""
    is_linear = recursion.is_linear_space
    if output is ReplayOutput.STATES:
        is_logarithm = set() if is_linear else recursion.log_states
        return [exp(leaf) if leaf in is_logarithm else leaf for leaf in recursion.state], ONE
    is_logarithmic = output not in (ReplayOutput.PROBABILITIES, ReplayOutput.OUTCOMES)
    is_row = output not in (ReplayOutput.TOTAL, ReplayOutput.LOG_LIKELIHOOD)
    values = recursion.probabilities if is_row else [get_trial_likelihood(recursion)]
    is_valid = ONE
    if is_linear:
        for value in values:
            is_valid = select(value >= (MIN_PROBABILITY if is_logarithmic else 0), is_valid, 0)
    if output is ReplayOutput.OUTCOMES:
        # Sampling would turn NaN probabilities into the first response.
        for value in () if is_linear else values:
            is_valid = select(equal(value, value), is_valid, 0)
        return [recursion.sampled_outcome], select(recursion.outcome < 0, 1, is_valid)
    if output is ReplayOutput.TOTAL:
        return values, ONE
    if is_linear:
        return [_take_logarithm(x) if is_logarithmic else x for x in values], is_valid
    return [
        select(x < LOG_ZERO / 2, float("-inf"), x) if is_logarithmic else exp(x) for x in values
    ], ONE


def _emit_replay(
    definition: Recursion,
    output: ReplayOutput,
    is_linear_space: bool,
    noise_count: int,
    width: int,
    arguments: KernelArguments,
) -> None:
    record, draw_count, parameters, noise, result = arguments
    recursion = definition.linear_space if is_linear_space else definition
    if output is ReplayOutput.OUTCOMES:
        recursion = recursion.with_sampled_outcome()
    nodes, condition = _select_outputs(recursion, output)
    roots = expand_macros([condition, *nodes])
    updates = get_updates(recursion, roots)
    with loop(0, (draw_count + (width - 1)) / width) as group:
        # Spare lanes repeat the last draw.
        draws = minimum(group * width + get_lane_indices(width), draw_count - 1)
        first_trials = draws * record.trial_count
        is_valid = declare(True, width, BOOLEAN)
        total = LogLikelihoodSum(width, is_linear_space)
        with loop(0, record.block_count) as run:
            run_scope = Scope(parameters, draws * record.parameter_count, {}, is_linear_space)
            block = Block(record, run, list_fields(definition, 1), 1, run_scope)
            state = block.declare_state(block.start_runs(recursion, list(updates)))
            with block.sweep_forward(updates, state, roots) as (scope, trial):
                for index in range(noise_count if output is ReplayOutput.OUTCOMES else 0):
                    values = (noise + (trial * noise_count + index)).gather(
                        first_trials * noise_count
                    )
                    scope.values[make_leaf("noise", ("", index))] = values
                is_trial_valid, *values = scope.evaluate(roots)
                is_valid.set(is_valid & convert(is_trial_valid, BOOLEAN))
                if output is ReplayOutput.TOTAL:
                    total.add_trial(values[0])
                else:
                    for index, value in enumerate(values):
                        (result + (trial * len(nodes) + index)).scatter(
                            first_trials * len(nodes), value
                        )
        if output is ReplayOutput.TOTAL:
            result.scatter(draws, total.get_total())
            is_valid.set(is_finite(total.get_total()) if is_linear_space else True)
        with when((~is_valid).test_any()):
            return_status(INVALID_PROBABILITY)


def compile_replay_kernel(
    recursion: Recursion, output: ReplayOutput, is_linear_space: bool, noise_count: int, width: int
) -> NativeFunction:
    """The kernel returns `INVALID_PROBABILITY` after an underflow, or if it samples from NaN."""
    options = (output, is_linear_space, noise_count, width)
    key = ("replay", recursion.description, *options)
    return compile_kernel(key, StepRecord, partial(_emit_replay, recursion, *options))
