"""A step graph as scalar expressions, in the two forms that kernels run."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.compiler.linear_space import choose_before_computing, convert_to_linear_space
from bayes_models.compiler.lowering import Backend, Symbolic, lower_graph
from bayes_models.compiler.operands import exp
from bayes_models.compiler.scalar_graph import (
    Node,
    Stage,
    choose_node,
    describe_nodes,
    evaluate_node,
    make_constant,
    make_leaf,
    make_lookup,
    make_node,
    rewrite_nodes,
    sort_nodes,
)
from bayes_models.compiler.step_graph import StepGraph

# The outcome's name among a trial's fields.
_OUTCOME = "_outcome"


class ScalarBackend(Backend):
    def __init__(self) -> None:
        # Each variable index, with the length of the axis that it indexes.
        self.indices: dict[tuple[Node, int], None] = {}

    def make_constants(self, values: NDArray) -> NDArray:
        return np.asarray(np.frompyfunc(make_constant, 1, 1)(values), object)

    def apply_operation(self, operation: str, *elements: NDArray) -> NDArray:
        make_nodes = np.frompyfunc(lambda *nodes: make_node(operation, *nodes), len(elements), 1)
        with np.errstate(all="ignore"):
            return np.asarray(make_nodes(*elements), object)

    def choose_elements(self, index: Any, candidates: NDArray) -> NDArray:
        self.indices[index, len(candidates)] = None
        columns = candidates.reshape(len(candidates), -1).T
        chosen = [choose_node(index, column.tolist()) for column in columns]
        return np.array(chosen, object).reshape(candidates.shape[1:])


@dataclass(frozen=True, eq=False)
class Recursion:
    """Scalar expressions of the leaves "state", "summary", "noise", "code" and "real".

    A "code" or a "real" is an integer or a floating-point field of the trial. In linear space,
    `likelihood` and `probabilities` are plain numbers; as defined they are logarithms.
    """

    outcome: Node
    summary_terms: list[Node]
    state: list[Node]
    initial_state: list[Node]
    next_state: list[Node]
    log_states: frozenset[Node]
    likelihood: Node
    probabilities: list[Node]
    sampled_outcome: Node
    # Leaves for expressions of the trial alone, which are computed once, when trials are packed.
    derived_fields: dict[Node, Node]
    is_linear_space: bool = False

    @cached_property
    def fields(self) -> list[Node]:
        """The leaves that a kernel reads from the trials."""
        roots = [self.outcome, self.likelihood, self.sampled_outcome]
        nodes = sort_nodes([*roots, *self.next_state, *self.summary_terms])
        return [node for node in nodes if node.operation in ("code", "real")]

    @cached_property
    def description(self) -> Hashable:
        groups = [
            self.state,
            self.summary_terms,
            self.initial_state,
            self.next_state,
            self.probabilities,
        ]
        roots = [
            self.likelihood,
            self.sampled_outcome,
            *(node for group in groups for node in group),
        ]
        log_states = tuple(leaf in self.log_states for leaf in self.state)
        return describe_nodes(roots), tuple(map(len, groups)), log_states

    @cached_property
    def linear_space(self) -> Recursion:
        def convert_state(values: Sequence[Node], log_states: frozenset[Node]) -> list[Node]:
            pairs = zip(self.state, values, strict=True)
            roots = [exp(value) if leaf in self.log_states else value for leaf, value in pairs]
            return convert_to_linear_space(roots, log_states)

        next_state = convert_state(self.next_state, self.log_states)
        roots = [self.sampled_outcome, *map(exp, self.probabilities or [self.likelihood])]
        sampled_outcome, *probabilities = convert_to_linear_space(roots, self.log_states)
        return replace(
            self,
            initial_state=convert_state(self.initial_state, frozenset()),
            next_state=next_state,
            likelihood=choose_before_computing(
                self.outcome, probabilities, set(sort_nodes(next_state))
            ),
            probabilities=probabilities if self.probabilities else [],
            sampled_outcome=sampled_outcome,
            is_linear_space=True,
        )

    def find_live_state(self, outputs: Sequence[Node]) -> dict[Node, Node]:
        """Map each state leaf that can reach `outputs` to its next value."""
        updates = dict(zip(self.state, self.next_state, strict=True))
        live: dict[Node, Node] = {}
        while True:
            reached = set(sort_nodes([*outputs, *live.values()]))
            expanded = {leaf: value for leaf, value in updates.items() if leaf in reached}
            if len(expanded) == len(live):
                return live
            live = expanded

    @property
    def depends_on_outcome(self) -> bool:
        """Whether a trial's outcome can change the prediction of a later trial."""
        return self.outcome in sort_nodes(self.find_live_state([self.likelihood]).values())

    def with_sampled_outcome(self) -> Recursion:
        def replace_outcome(node: Node) -> Node:
            return self.sampled_outcome if node is self.outcome else node

        return replace(self, next_state=rewrite_nodes(self.next_state, replace_outcome))


def get_field_values(leaf: Node, trial_data: Mapping[str, NDArray]) -> NDArray:
    name, column = leaf.key
    return trial_data[name].reshape(len(trial_data[name]), -1)[:, column]


def _depends_on_trial_only(root: Node) -> bool:
    operations = {node.operation for node in sort_nodes([root])}
    return operations.isdisjoint(("lookup", "state", "summary", "noise"))


def _validate_indices(
    indices: Iterable[tuple[Node, int]], outcome: Node, trial_data: Mapping[str, NDArray]
) -> None:
    """A kernel would silently read another entry where the scan raises `IndexError`."""
    for index, length in indices:
        if _depends_on_trial_only(index) and outcome not in sort_nodes([index]):
            values = np.ravel(evaluate_node(index, lambda x: get_field_values(x, trial_data)))
            if (invalid := values[(values < -length) | (values >= length)]).size:
                raise InputError(
                    f"The model indexes an axis of length {length} with {invalid[0]:g}, which it "
                    "computes from the trial. Indices count from 0."
                )


def _extract_derived_fields(roots: Sequence[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """Replace each expensive function of the trial alone by a new field."""
    derived_fields: dict[Node, Node] = {}

    def replace_node(node: Node) -> Node:
        is_expensive = node.operation in ("log", "exp", "sqrt", "sin", "cos")
        if not (is_expensive and node.stage == Stage.STEP and _depends_on_trial_only(node)):
            return node
        leaf = make_leaf("real", ("_derived", len(derived_fields)))
        derived_fields[leaf] = node
        return leaf

    return rewrite_nodes(roots, replace_node), derived_fields


def lower_step_graph(graph: StepGraph) -> Recursion:
    """Raises `UnsupportedOperationError` if an operation has no lowering."""
    backend = ScalarBackend()

    def make_leaves(variable: Any, operation: str, name: str, stage: Stage) -> Symbolic:
        shape = variable.type.shape
        leaves = [
            make_leaf(operation, (name, index), stage) for index in range(int(np.prod(shape)))
        ]
        return Symbolic(backend, np.array(leaves, object).reshape(shape))

    lookups = [make_lookup(offset) for offset in range(graph.parameters.type.shape[0])]
    inputs = {
        graph.parameters: Symbolic(backend, np.array(lookups, object)),
        graph.summary: make_leaves(graph.summary, "summary", "", Stage.RUN),
        graph.noise: make_leaves(graph.noise, "noise", "", Stage.STEP),
    }
    for name, variable in graph.state.items():
        inputs[variable] = make_leaves(variable, "state", name, Stage.STEP)
    for name, variable in {**graph.trial, _OUTCOME: graph.outcome}.items():
        stage = Stage.SEGMENT if name in graph.covariate_names else Stage.STEP
        inputs[variable] = make_leaves(
            variable, "code" if "int" in variable.dtype else "real", name, stage
        )

    def lower_outputs(outputs: Sequence[Any]) -> list[Node]:
        results = lower_graph(outputs, inputs, backend)
        return [node for result in results for node in np.ravel(backend.get_elements(result))]

    (outcome,) = lower_outputs([graph.outcome])
    state = lower_outputs(list(graph.state.values()))
    next_state = lower_outputs(graph.next_state)
    is_categorical = graph.log_probabilities is not None
    sampled_outcome, *candidates = lower_outputs(
        [graph.sampled_outcome, graph.log_probabilities if is_categorical else graph.log_likelihood]
    )
    _validate_indices(backend.indices, outcome, graph.trial_data)
    candidates, derived_fields = _extract_derived_fields(candidates)
    return Recursion(
        outcome=outcome,
        summary_terms=lower_outputs([graph.summary_term]),
        state=state,
        initial_state=lower_outputs(graph.initial_state),
        next_state=next_state,
        log_states=frozenset(leaf for leaf in state if leaf.key[0] in graph.log_states),
        likelihood=choose_before_computing(outcome, candidates, set(sort_nodes(next_state))),
        probabilities=candidates if is_categorical else [],
        sampled_outcome=sampled_outcome,
        derived_fields=derived_fields,
    )
