"""A graph of scalar operations, in which equal expressions are one node."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import IntEnum
from weakref import WeakValueDictionary

from bayes_models.compiler.operands import MACROS, Numeric, Operand, apply, equal, select

# Up to this many candidates, a chain of selections is faster than a lookup in memory.
_MAX_SELECTED_COUNT = 8


class Stage(IntEnum):
    """How often a node's value changes, and hence the loop in which it is computed."""

    CONSTANT = 0
    RUN = 1
    SEGMENT = 2  # consecutive trials with equal covariates
    STEP = 3


class Node(Operand):
    """An operation on other nodes, or a leaf that `key` identifies.

    A "lookup" reads the parameter at `key` plus the value of its input.
    """

    __slots__ = ("__weakref__", "inputs", "key", "operation", "stage")

    def __init__(self, operation: str, inputs: tuple[Node, ...], key: Numeric, stage: Stage):
        self.operation = operation
        self.inputs = inputs
        self.key = key
        self.stage = stage

    def apply(self, operation: str, *operands: Numeric) -> Node:
        return make_node(operation, *operands)


_nodes: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


def _intern_node(operation: str, inputs: tuple[Node, ...], key: Hashable, stage: Stage) -> Node:
    identity = (operation, inputs, repr(key), stage)
    return _nodes.setdefault(identity, Node(operation, inputs, key, stage))


def make_leaf(operation: str, key: Hashable, stage: Stage = Stage.STEP) -> Node:
    return _intern_node(operation, (), key, stage)


def make_constant(value: Numeric) -> Node:
    return make_leaf("constant", float(value) + 0.0, Stage.CONSTANT)


ZERO = make_constant(0)
ONE = make_constant(1)


def make_lookup(offset: int, index: Node = ZERO) -> Node:
    return _intern_node("lookup", (index,), offset, max(Stage.RUN, index.stage))


def make_node(operation: str, *operands: Numeric) -> Node:
    """Apply an operation, folding constants and algebraic identities."""
    inputs = tuple(x if isinstance(x, Node) else make_constant(x) for x in operands)
    stage = max(node.stage for node in inputs)
    if stage == Stage.CONSTANT:
        return make_constant(apply(operation, *(node.key for node in inputs)))
    return _simplify_node(operation, *inputs) or _intern_node(operation, inputs, None, stage)


def _simplify_node(operation: str, first: Node, *others: Node) -> Node | None:
    last = others[-1] if others else first
    match operation:
        case "add" if ZERO in (first, last):
            return last if first is ZERO else first
        case "subtract" if ZERO in (first, last):
            return -last if first is ZERO else first
        case "multiply" | "safe_multiply" if ZERO in (first, last):
            return ZERO
        case "multiply" | "safe_multiply" if ONE in (first, last):
            return last if first is ONE else first
        case "divide" if last is ONE:
            return first
        case "negate" if first.operation == "negate":
            return first.inputs[0]
        case "select" if first.stage == Stage.CONSTANT or others[0] is last:
            return last if first is ZERO else others[0]
        # PyTensor stabilizes these when it compiles a scan.
        case "log" if first.operation == "exp":
            return first.inputs[0]
        case "log" if first.operation == "sigmoid":
            return -make_node("softplus", -first.inputs[0])
    return None


def choose_node(index: Node, candidates: Sequence[Node]) -> Node:
    """Return `candidates[index]`. A negative index counts from the end, as in NumPy."""
    count = len(candidates)
    if index.operation != "code":
        index = select(index < 0, index + count, index)
    first = candidates[0]
    if count > _MAX_SELECTED_COUNT and all(
        node.operation == "lookup" and node.inputs == first.inputs for node in candidates
    ):
        stride = candidates[1].key - first.key
        if all(node.key == first.key + i * stride for i, node in enumerate(candidates)):
            # Native code checks no bounds. Codes are the package's own, and never too large.
            capped = index if index.operation == "code" else select(index < count, index, 0)
            bounded = select(index >= 0, capped, 0)
            return make_lookup(first.key, first.inputs[0] + bounded * stride)
    default = ZERO if count > 2 and ZERO in candidates else candidates[-1]
    chosen = default
    for position, node in enumerate(candidates):
        if node is not default:
            chosen = select(equal(index, position), node, chosen)
    return chosen


def sort_nodes(
    roots: Iterable[Node], is_leaf: Callable[[Node], bool] = lambda _: False
) -> list[Node]:
    """Return the roots and their ancestors, each after its inputs, in a reproducible order."""
    ordered: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, has_inputs = stack.pop()
        if node in ordered:
            continue
        if has_inputs or is_leaf(node):
            ordered[node] = None
        else:
            stack += [(node, True), *((child, False) for child in reversed(node.inputs))]
    return list(ordered)


def evaluate_node(root: Node, get_leaf_value: Callable[[Node], Numeric]) -> Numeric:
    """Compute an expression without lookups in NumPy."""
    values: dict[Node, Numeric] = {}
    for node in sort_nodes([root]):
        if node.inputs:
            values[node] = apply(node.operation, *(values[child] for child in node.inputs))
        else:
            values[node] = node.key if node.stage == Stage.CONSTANT else get_leaf_value(node)
    return values[root]


def rewrite_nodes(roots: Sequence[Node], rewrite: Callable[[Node], Node]) -> list[Node]:
    """Pass each node to `rewrite`, after its inputs have been replaced by their rewritten forms."""
    rewritten: dict[Node, Node] = {}
    for node in sort_nodes(roots):
        inputs = [rewritten[child] for child in node.inputs]
        if node.operation == "lookup":
            rebuilt = make_lookup(node.key, *inputs)
        else:
            rebuilt = make_node(node.operation, *inputs) if inputs else node
        rewritten[node] = rewrite(rebuilt)
    return [rewritten[root] for root in roots]


def expand_macros(roots: Sequence[Node]) -> list[Node]:
    """Return the same expressions in primitives only."""

    def expand_node(node: Node) -> Node:
        return MACROS[node.operation](*node.inputs) if node.operation in MACROS else node

    while any(node.operation in MACROS for node in sort_nodes(roots)):
        roots = rewrite_nodes(roots, expand_node)
    return list(roots)


def describe_nodes(roots: Sequence[Node]) -> Hashable:
    """Return a value that is equal for two lists of roots only if their graphs are equal."""
    positions = {node: position for position, node in enumerate(sort_nodes(roots))}
    nodes = tuple(
        (node.operation, repr(node.key), node.stage, *map(positions.get, node.inputs))
        for node in positions
    )
    return nodes, tuple(map(positions.get, roots))
