"""Reverse-mode differentiation of a scalar graph."""

import math
from collections.abc import Callable, Container, Iterable

from bayes_models.compiler.operands import Numeric, apply, select
from bayes_models.compiler.scalar_graph import ONE, ZERO, Node, Stage, make_node, sort_nodes

# (result, *inputs) -> the partial derivative in each input. Other primitives have none.
_PARTIALS: dict[str, Callable[..., list[Numeric]]] = {
    "multiply": lambda _, left, right: [right, left],
    "divide": lambda y, _, right: [1 / right, -y * (1 / right)],
    "exp": lambda y, _: [y],
    "expm1": lambda y, _: [y + 1],
    "log": lambda _, x: [1 / x],
    "log1p": lambda _, x: [1 / (1 + x)],
    "sqrt": lambda y, _: [0.5 / y],
    "sigmoid": lambda y, _: [y * (1 - y)],
    # For large x the exact form cancels, and the asymptotic series is exact to rounding.
    "erfcx": lambda y, x: [
        select(x < 1e4, 2 * x * y - 2 / math.sqrt(math.pi), -y * y * math.sqrt(math.pi))
    ],
    "sin": lambda _, x: [apply("cos", x)],
    "cos": lambda _, x: [-apply("sin", x)],
    "atan": lambda _, x: [1 / (1 + x * x)],
}


def is_differentiable(operation: str) -> bool:
    return operation in _PARTIALS or operation in ("add", "subtract", "negate", "select")


def find_active_nodes(roots: Iterable[Node], active_leaves: Container[Node]) -> set[Node]:
    """Return the nodes that have a derivative in a parameter or in one of `active_leaves`."""
    active: set[Node] = set()
    for node in sort_nodes(roots):
        inputs = node.inputs[1:] if node.operation == "select" else node.inputs
        has_derivative = is_differentiable(node.operation) and not active.isdisjoint(inputs)
        if has_derivative or node.operation == "lookup" or node in active_leaves:
            active.add(node)
    return active


def _is_mask(node: Node) -> bool:
    """Whether the node is always 0 or 1."""
    if node.operation == "subtract":
        return node.inputs[0] is ONE and _is_mask(node.inputs[1])
    if node.operation == "multiply":
        return _is_mask(node.inputs[0]) and _is_mask(node.inputs[1])
    return node.operation in ("less", "less_equal", "equal")


def _apply_mask(mask: Node, adjoint: Node) -> Node:
    """A product fuses with the sum that it enters. Nested masks combine once for all entries."""
    if adjoint.operation == "multiply" and _is_mask(adjoint.inputs[0]):
        return mask * adjoint.inputs[0] * adjoint.inputs[1]
    return mask * adjoint


def _compute_input_adjoints(node: Node, adjoint: Node, is_safe: bool) -> list[Node]:
    match node.operation:
        case "add":
            return [adjoint, adjoint]
        case "subtract":
            return [adjoint, -adjoint]
        case "negate":
            return [-adjoint]
        case "select":
            condition = node.inputs[0]
            if not is_safe and _is_mask(condition):
                return [ZERO, _apply_mask(condition, adjoint), _apply_mask(1 - condition, adjoint)]
            return [ZERO, select(condition, adjoint, 0), select(condition, 0, adjoint)]
    partials = _PARTIALS[node.operation](node, *node.inputs)
    return [make_node("safe_multiply" if is_safe else "multiply", adjoint, x) for x in partials]


def backpropagate(
    seeds: Iterable[tuple[Node, Node]], stage: Stage, active: Container[Node], is_safe: bool
) -> dict[Node, Node]:
    """Carry adjoints from `seeds` through the active nodes of `stage`.

    Returns the adjoints of the leaves, the lookups and the nodes of earlier stages. With `is_safe`,
    an adjoint of 0 stays 0 through an infinite derivative, as in a branch that was not selected.
    """

    def is_boundary(node: Node) -> bool:
        return node.stage < stage or not is_differentiable(node.operation)

    adjoints: dict[Node, Node] = {}

    def add_adjoints(pairs: Iterable[tuple[Node, Node]]) -> None:
        for node, adjoint in pairs:
            if node in active and adjoint is not ZERO:
                adjoints[node] = adjoints.get(node, ZERO) + adjoint

    add_adjoints(seeds)
    for node in reversed(sort_nodes(list(adjoints), is_boundary)):
        if node in adjoints and not is_boundary(node):
            input_adjoints = _compute_input_adjoints(node, adjoints.pop(node), is_safe)
            add_adjoints(zip(node.inputs, input_adjoints, strict=True))
    return adjoints
