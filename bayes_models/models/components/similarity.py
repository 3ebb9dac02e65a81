"""The parameterizations of the table η(stimulus updated, stimulus presented)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from bayes_models import theory
from bayes_models.common.errors import InputError
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.options import ParameterSpec, is_estimated
from bayes_models.specification.fixed_values import resolve_value
from bayes_models.specification.hierarchy import Coefficients
from bayes_models.specification.parameters import (
    ArrayNamespace,
    LabeledVariable,
    Parameter,
    Structure,
    Values,
    build_shared_structure,
    gather_broadcast,
    get_static_shape,
)
from bayes_models.trials import Trials, coordinates, find_label
from bayes_models.trials.labels import format_values, normalize_label
from bayes_models.trials.limits import MAX_STIMULUS_COUNT

SIMILARITY_TYPES = (None, "constant", "symmetric", "free", "exponential", "gaussian")
_KERNEL_TYPES = ("exponential", "gaussian")
_MAX_ESTIMATED_STIMULUS_COUNT = 40


@dataclass(frozen=True, eq=False)
class Similarity:
    """η as one parameter's entries, which `index` (updated, presented) arranges into the table."""

    parameter: Parameter
    index: tuple[NDArray[np.intp], ...]
    # Of a kernel: the distinct distances, or half their squares, and the power of the width.
    distances: NDArray[np.float64] | None = None
    power: int = 1

    def compute_entries(
        self, values: Values, updated: Any, presented: Any, xp: ArrayNamespace
    ) -> Tensor:
        """Return (subject, cell, *indices), for indices that broadcast together."""
        entries = values[self.parameter.name]
        if self.distances is not None:
            entries = xp.exp(-self.distances / entries[..., None] ** self.power)
        selected_entries = gather_broadcast(
            entries, *(index[updated, presented] for index in self.index)
        )
        return xp.where(np.equal(updated, presented), 1.0, selected_entries)


def validate_discrete_stimuli(trials: Trials) -> None:
    if (trials.stimulus < 0).any():
        raise InputError(
            "This model needs a stimulus label on every trial. Name the column with stimulus=, or "
            "for continuous stimuli use KernelLearner or CutoffObserver."
        )
    if len(trials.stimuli) > MAX_STIMULUS_COUNT:
        raise InputError(
            f"There are {len(trials.stimuli):,} different stimuli; the limit for a model of "
            f"discrete stimuli is {MAX_STIMULUS_COUNT}. If the stimulus column is continuous, use "
            "KernelLearner or CutoffObserver with it as coordinates=, or bin it."
        )


def build_similarity(
    similarity_type: str | None,
    eta: ParameterSpec,
    width: ParameterSpec,
    coordinate_spec: Any,
    trials: Trials,
    prefix: str = "",
) -> Similarity:
    """By default a kernel is exponential, and without coordinates η is constant."""
    validate_discrete_stimuli(trials)
    similarity_type = similarity_type or ("exponential" if coordinate_spec else "constant")
    if similarity_type in _KERNEL_TYPES:
        if eta != "1":
            raise InputError(f"A kernel's η follows from its width. Give {prefix}width= instead.")
        return _build_kernel_similarity(
            similarity_type, f"{prefix}width", width, coordinate_spec, trials
        )
    if coordinate_spec or width != "1":
        raise InputError(
            f"coordinates= and width= need a kernel; got similarity={similarity_type!r}."
        )
    return _build_table_similarity(similarity_type, f"{prefix}eta", eta, trials)


def _build_kernel_similarity(
    similarity_type: str, name: str, width: ParameterSpec, coordinate_spec: Any, trials: Trials
) -> Similarity:
    if not coordinate_spec:
        raise InputError(
            f"similarity={similarity_type!r} needs coordinates=, such as a column name."
        )
    points = coordinates.get_stimulus_coordinates(coordinate_spec, trials)
    distances, index = np.unique(cdist(points.values, points.values), return_inverse=True)
    parameter = Parameter(name, width, "log", prior="width", unit=points.overall_sd)
    if similarity_type == "gaussian":
        return Similarity(parameter, (index,), distances**2 / 2, 2)
    return Similarity(parameter, (index,), distances)


def _build_table_similarity(
    similarity_type: str, name: str, eta: ParameterSpec, trials: Trials
) -> Similarity:
    labels = trials.stimuli
    stimulus_count = len(labels)
    shape = (stimulus_count, stimulus_count)
    axes = {"stimulus": labels, "shown": labels}
    is_free = _find_distinct_entries(stimulus_count, is_symmetric=similarity_type != "free")
    if similarity_type == "constant" or is_free.sum() < 2:
        structure = build_shared_structure(2)
    elif stimulus_count > _MAX_ESTIMATED_STIMULUS_COUNT and is_estimated(eta):
        raise InputError(
            f"similarity={similarity_type!r} estimates a value for each pair of up to "
            f"{_MAX_ESTIMATED_STIMULUS_COUNT} stimuli; got {stimulus_count}. "
            "Give coordinates= for a kernel, or use 'constant'."
        )
    else:
        element_index = np.where(is_free, np.cumsum(is_free).reshape(shape) - 1, 0)
        if similarity_type == "symmetric":
            element_index = element_index + element_index.T
        pairs = tuple(f"{labels[row]}, {labels[column]}" for row, column in np.argwhere(is_free))
        structure = Structure(pairs, lambda free: free[:, :, element_index])
    if not is_estimated(eta) and not isinstance(eta, Coefficients):
        table = resolve_value(name, eta, trials.subjects, axes)
        if table.shape[-1] > 1 and not np.allclose(table.diagonal(axis1=1, axis2=2), 1):
            raise InputError(
                f"The diagonal of {name} must be 1, a stimulus's similarity to itself."
            )
    parameter = Parameter(name, eta, "logit", axes, structure, "eta")
    return Similarity(parameter, tuple(np.indices(shape)))


def _find_distinct_entries(stimulus_count: int, is_symmetric: bool) -> NDArray[np.bool_]:
    """Return a mask of the upper triangle if `is_symmetric`, else of all off-diagonal entries."""
    if is_symmetric:
        return ~np.tri(stimulus_count, dtype=bool)
    return ~np.eye(stimulus_count, dtype=bool)


def build_two_choice_similarity(
    eta: ParameterSpec, is_symmetric: bool, trials: Trials
) -> Similarity:
    """The two-choice model's η_k, which acts on the other row when stimulus k is presented."""
    structure = build_shared_structure(1) if is_symmetric else None
    parameter = Parameter("eta", eta, "logit", {"stimulus": trials.stimuli}, structure)
    return Similarity(parameter, (np.indices((2, 2))[1],))


def build_ordering_similarity(
    orderings: Mapping[str, Any], target: Any, rho: ParameterSpec, trials: Trials
) -> Similarity:
    """BLR 45: η follows from each item's similarity ρ to the target item."""
    keys = list(orderings)
    rows = [
        [normalize_label(item) for item in orderings[keys[find_label(keys, stimulus)]]]
        for stimulus in trials.stimuli
    ]
    items = sorted(rows[0])
    if any(sorted(row) != items for row in rows) or len(items) != len(trials.responses):
        raise InputError(
            f"Each ordering must hold the same {len(trials.responses)} items, one for each "
            f"response, such as {format_values(rows[0])}."
        )
    target_index = find_label(items, target)
    codes = np.array([[items.index(item) for item in row] for row in rows])
    compared_items = codes[:, theory.ordering_correct(codes, target_index)]
    other_items = [item for item in items if item != items[target_index]]
    parameter = Parameter("rho", rho, "logit", {"item": other_items}, prior="eta")
    return _OrderingSimilarity(
        parameter,
        (
            np.where(
                compared_items == target_index, -1, compared_items - (compared_items > target_index)
            ),
        ),
    )


class _OrderingSimilarity(Similarity):
    def compute_entries(
        self, values: Values, updated: Any, presented: Any, xp: ArrayNamespace
    ) -> Tensor:
        item = self.index[0][updated, presented]
        return xp.where(item < 0, 1.0, gather_broadcast(values["rho"], np.maximum(item, 0)))


def compute_derived_variables(
    variables: dict[str, LabeledVariable], similarity_type: str | None, xp: ArrayNamespace
) -> dict[str, LabeledVariable]:
    """Set the diagonal of each table of η to 1, and mark its distinct entries."""
    derived_variables = dict(variables)
    for name, (value, axes, _) in variables.items():
        stimulus_count = len(axes.get("shown", ()))
        if stimulus_count and np.prod(get_static_shape(value)[2:]) > 1:
            is_diagonal = np.eye(stimulus_count, dtype=bool)
            is_distinct = _find_distinct_entries(stimulus_count, similarity_type == "symmetric")
            derived_variables[name] = LabeledVariable(
                xp.where(is_diagonal, 1.0, value), axes, is_distinct
            )
    return derived_variables
