"""Rewrite a graph in logarithms to one in probabilities, which is faster but can underflow.

A model is defined in logarithms. Its exponential is simplified here: sums of logarithms become
products, and `logaddexp` becomes a sum. Kernels check the result, and use the graph as it was
defined wherever a probability is too small.
"""

from collections.abc import Container, Sequence
from functools import cache

from bayes_models.compiler.operands import exp, log, select, sigmoid
from bayes_models.compiler.scalar_graph import (
    ONE,
    ZERO,
    Node,
    Stage,
    choose_node,
    make_node,
    rewrite_nodes,
    sort_nodes,
)

# Down to this probability, whatever has underflowed beside it is far below rounding.
MIN_PROBABILITY = 1e-100


def convert_to_linear_space(roots: Sequence[Node], log_states: Container[Node]) -> list[Node]:
    """Simplify every `exp`. The leaves in `log_states` then stand for their exponentials."""

    @cache
    def split_exponent(node: Node) -> tuple[Node, Node]:
        """Return a factor and a remainder such that exp(node) = factor * exp(remainder)."""
        inputs = node.inputs
        match node.operation:
            case "log" | "safe_log":
                return inputs[0], ZERO
            case "log1p":
                return 1 + inputs[0], ZERO
            # Other terms can leave the range of doubles, where a remainder might have offset them.
            case "logaddexp" if all(map(is_pure_logarithm, inputs)):
                return exponentiate(node), ZERO
            case "log_normal_cdf":
                return make_node("normal_cdf", inputs[0]), ZERO
            case "negate" if inputs[0].operation == "softplus":
                (odds,) = inputs[0].inputs
                is_logarithm = is_pure_logarithm(odds)
                return 1 / (1 + exponentiate(odds)) if is_logarithm else sigmoid(-odds), ZERO
            case "negate":
                factor, remainder = split_exponent(inputs[0])
                return 1 / factor, -remainder
            case "add" | "subtract":
                factor, remainder = split_exponent(inputs[0])
                other_factor, other_remainder = split_exponent(inputs[1])
                if node.operation == "add":
                    return factor * other_factor, remainder + other_remainder
                return factor * (1 / other_factor), remainder - other_remainder
            case "select" if any(exponentiate(branch) is not exp(branch) for branch in inputs[1:]):
                return select(inputs[0], *map(exponentiate, inputs[1:])), ZERO
        return ONE, node

    def exponentiate(node: Node) -> Node:
        if node.operation == "logaddexp":
            return exponentiate(node.inputs[0]) + exponentiate(node.inputs[1])
        factor, remainder = split_exponent(node)
        return factor * exp(remainder)

    def is_pure_logarithm(node: Node) -> bool:
        if node.operation == "maximum":
            return all(map(is_pure_logarithm, node.inputs))
        return split_exponent(node)[1] is ZERO

    def rewrite_node(node: Node) -> Node:
        if node in log_states:
            return log(node)
        if node.operation == "shift" and is_pure_logarithm(node.inputs[0]):
            return ZERO
        return exponentiate(node.inputs[0]) if node.operation == "exp" else node

    return rewrite_nodes(roots, rewrite_node)


def choose_before_computing(index: Node, candidates: Sequence[Node], needed: set[Node]) -> Node:
    """Return `candidates[index]`, choosing among inputs where the candidates differ in only one.

    That computes one sigmoid in place of one for each response. `needed` nodes are computed anyway.
    """
    first = candidates[0]
    is_uniform = first.operation != "lookup" and all(
        node.operation == first.operation and node.stage == Stage.STEP for node in candidates
    )
    if is_uniform and not needed.issuperset(candidates):
        columns = list(zip(*(node.inputs for node in candidates), strict=True))
        shared = [column[0] for column in columns if len(set(column)) == 1]
        if len(shared) == len(columns) - 1:
            needed = needed | set(sort_nodes(shared))
            inputs = [
                choose_before_computing(index, column, needed)
                if len(set(column)) > 1
                else column[0]
                for column in columns
            ]
            return make_node(first.operation, *inputs)
    return choose_node(index, candidates)
