"""A model's declaration of its parameters, and the array operations on their values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy.linalg import helmert
from scipy.special import expit

from bayes_models.compiler.tensor_math import Tensor
from bayes_models.trials import Label

# NumPy or `pytensor.tensor`: code that takes one serves both the graph and posterior draws.
type ArrayNamespace = Any
type Axes = Mapping[str, Sequence[Label]]
# Each parameter on its natural scale: (subject or draw, cell, *axes). Any axis may have length 1.
type Values = Mapping[str, Tensor]
type Link = Literal["identity", "log", "logit", "sinh"]


@dataclass(frozen=True)
class Structure:
    """Free elements, and the map from (..., element) to (..., *axes) on the link scale."""

    elements: tuple[str, ...]
    expand: Callable[[Tensor], Tensor]
    is_zero_sum: bool = False  # over the last axis


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter and the user's setting for it: a formula, or a fixed value.

    By default each entry of `axes` is a free element. `unit` and `origin` put the prior, which is
    stated for standardized stimuli, on the scale of the data.
    """

    name: str
    setting: Any
    link: Link = "identity"
    axes: Axes = field(default_factory=dict)
    structure: Structure | None = None
    prior: str | Mapping[str, float] | None = None  # an entry of the prior sets, or its own fields
    unit: Any = 1.0
    origin: Any = 0.0
    slopes_only: bool = False
    is_timescale: bool = False  # if so, the likelihood may have a slow and a fast mode in it

    @property
    def elements(self) -> tuple[str, ...]:
        if self.structure:
            return self.structure.elements
        return tuple(", ".join(map(str, labels)) for labels in product(*self.axes.values()))

    def expand(self, free: Tensor) -> Tensor:
        if self.structure:
            return self.structure.expand(free)
        return split_last_axis(free, tuple(map(len, self.axes.values())))

    @property
    def link_unit(self) -> Any:
        """The factor that puts a prior's values on the link scale."""
        return 1.0 if self.link in ("log", "sinh") else self.unit

    @property
    def link_origin(self) -> Any:
        """The value on the link scale to which a prior mean of 0 corresponds."""
        # Under a log link a change of unit is a shift.
        return np.log(self.unit) if self.link == "log" else self.origin

    def to_natural_scale(self, predictor: Tensor, xp: ArrayNamespace) -> Tensor:
        """Apply the inverse link to (subject, cell, *axes)."""
        value = apply_inverse_link(self.link, predictor, xp)
        if self.link != "sinh":
            return value
        if self.structure and self.structure.is_zero_sum and isinstance(self.setting, str):
            value = value - value.mean(-1, keepdims=True)
        # The change from linear to exponential is at 1 per standard deviation of the stimuli.
        return value * self.unit


def build_shared_structure(axis_count: int) -> Structure:
    """Return the structure with one value for all entries."""
    return Structure(("",), lambda free: split_last_axis(free, (1,) * axis_count))


def build_zero_sum_structure(
    labels: Sequence[Label], within: Sequence[Label] | None = None
) -> Structure:
    """Return entries that sum to 0 over `labels`, separately for each label of `within`.

    Each entry has the prior variance of one free element.
    """
    label_count = len(labels)
    basis = helmert(label_count) * math.sqrt(label_count / (label_count - 1))
    names = tuple(f"contrast {number}" for number in range(1, label_count))
    if within is None:
        return Structure(names, lambda free: free @ basis, is_zero_sum=True)
    return Structure(
        tuple(f"{outer}, {name}" for outer in within for name in names),
        lambda free: split_last_axis(free, (len(within), label_count - 1)) @ basis,
        is_zero_sum=True,
    )


def split_last_axis(array: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Reshape the last axis of (subject, cell, element)."""
    if len(shape) == 1:
        return array
    if math.prod(shape) == 1:
        return array[:, :, 0][(..., *[None] * len(shape))]
    return array.reshape((*get_static_shape(array)[:2], *shape))


def get_static_shape(array: Tensor) -> tuple[int, ...]:
    """Return the shape of an array, or of a tensor whose shape is static."""
    return array.shape if isinstance(array, np.ndarray) else array.type.shape


def sigmoid(value: Tensor, xp: ArrayNamespace) -> Tensor:
    return expit(value) if xp is np else pt.sigmoid(value)


def apply_inverse_link(link: Link, value: Tensor, xp: ArrayNamespace) -> Tensor:
    if link == "logit":
        return sigmoid(value, xp)
    return {"identity": lambda x: x, "log": xp.exp, "sinh": xp.sinh}[link](value)


def gather_broadcast(value: Tensor, *indices: Any) -> Tensor:
    """Return `value[:, :, *indices]`, where an axis of length 1 stands for every index.

    The result's axes that no index varies along have length 1, which keeps graphs small.
    """
    batch_size, cell_count, *shape = get_static_shape(value)
    ndim = max(np.ndim(index) for index in indices)
    broadcast_indices = [
        index if size > 1 else 0 for index, size in zip(indices, shape, strict=True)
    ]
    flat_indices = np.array(np.ravel_multi_index(broadcast_indices, shape), ndmin=ndim)
    for axis in range(ndim):
        if not np.ptp(flat_indices, axis=axis).any():
            flat_indices = flat_indices.take([0], axis=axis)
    if not np.array_equal(flat_indices.ravel(), np.arange(math.prod(shape))):
        value = value.reshape((batch_size, cell_count, math.prod(shape)))[
            :, :, flat_indices.ravel()
        ]
    return value.reshape((batch_size, cell_count, *flat_indices.shape))


class LabeledVariable(NamedTuple):
    """A reported variable: (subject or draw, cell, *axes). Axes of length 1 are dropped."""

    value: Tensor
    axes: Axes
    distinct: NDArray[np.bool_] | None = None  # the entries of a table that a summary lists


def get_values(variables: Mapping[str, LabeledVariable]) -> Values:
    return {name: variable.value for name, variable in variables.items()}
