"""The quantities whose marginal means can be estimated: parameters, and functions of them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.reference_grid import GridPoint
from bayes_models.evaluation.response_statistics import DEFINITIONS, ResponseStatistic
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.capabilities import HasRetention
from bayes_models.specification.hierarchy import Draws
from bayes_models.specification.parameters import LabeledVariable
from bayes_models.trials import Label, find_label
from bayes_models.trials.labels import format_values

type QuantitySpec = str | Callable[[Any], Any]


class Quantity(Protocol):
    name: str
    labels: Sequence[str]  # of its elements; one empty label if it has a single value
    note: str

    def get_max_draw_count(self, point_groups: Sequence[Sequence[GridPoint]]) -> int | None: ...

    def compute_draws(self, draws: Draws, points: Sequence[GridPoint]) -> Array:
        """Return (draw, point, element), for points that share their effects."""


class _PointwiseQuantity:
    """A quantity that is cheap to compute from the parameters at one grid point."""

    labels: Sequence[str] = ("",)
    note = ""

    def get_max_draw_count(self, point_groups: Sequence[Sequence[GridPoint]]) -> None:
        return None

    def compute_point(self, effects: Array, point: GridPoint) -> Array:
        """Return (draw or 1, element)."""
        raise NotImplementedError

    def compute_draws(self, draws: Draws, points: Sequence[GridPoint]) -> Array:
        effects = points[0].compute_effects(draws)
        shape = (len(effects), len(self.labels))
        return np.stack(
            [np.broadcast_to(self.compute_point(effects, point), shape) for point in points], axis=1
        )


def _compute_variables(
    effects: Array, point: GridPoint, prefers_overall: bool
) -> dict[str, LabeledVariable]:
    """With `prefers_overall`, a variable that is built from one overall value is that value."""
    values = point.compute_values(effects)
    variables = point.bound_model.compute_reported_variables(values, np)
    for name, variable in variables.items():
        if prefers_overall and variable.axes and name in values and values[name][0].size == 1:
            variables[name] = LabeledVariable(values[name].ravel(), {})
    return variables


def _create_zero_effects(point: GridPoint) -> Array:
    return np.zeros((2, point.bound_model.hierarchy.effect_count))


class ReportedParameter(_PointwiseQuantity):
    def __init__(self, name: str, label: Label | None, point: GridPoint) -> None:
        self.name = name
        self._prefers_overall = label is None
        variable = _compute_variables(_create_zero_effects(point), point, label is None)[name]
        labels = [", ".join(map(str, element)) for element in product(*variable.axes.values())]
        if label is None:
            is_listed = [True] * len(labels) if variable.distinct is None else variable.distinct
            self._element_indices = np.flatnonzero(is_listed).tolist()
        elif variable.axes:
            self._element_indices = [find_label(labels, label)]
        else:
            raise InputError(f"{name!r} has a single value, so label must be None; got {label!r}.")
        self.labels = [labels[index] for index in self._element_indices]
        self._element_count = len(labels)

    def select_elements(self, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Reduce flags in the shape of the summary's variable to those that hold in every cell."""
        return flags.reshape(-1, self._element_count).all(0)[self._element_indices]

    def compute_point(self, effects: Array, point: GridPoint) -> Array:
        value = _compute_variables(effects, point, self._prefers_overall)[self.name].value
        return value.reshape(len(value), -1)[:, self._element_indices]


class UserFunction(_PointwiseQuantity):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        name = getattr(function, "__name__", "")
        self.name = name if name.isidentifier() else "value"
        self._function = function

    def compute_point(self, effects: Array, point: GridPoint) -> Array:
        parameters = {
            name: np.broadcast_to(value, (len(effects), *value.shape[1:]))
            for name, (value, _, _) in _compute_variables(effects, point, True).items()
        }
        result = np.asarray(self._function(SimpleNamespace(**parameters)), float)
        if result.shape != (len(effects),):
            raise InputError(
                f"The function must return one value for each draw, of shape ({len(effects)},); "
                f"got {result.shape}."
            )
        return result[:, None]


class HalfLife(_PointwiseQuantity):
    name = "half_life"

    def __init__(self, label: Label | None, point: GridPoint) -> None:
        trial_indices = np.arange(len(point.bound_model.trials))
        names = list(self._compute_retention(_create_zero_effects(point), point, trial_indices))
        if not names:
            raise InputError(
                f"{type(point.bound_model.model).__name__} declares no state that decays, so it "
                "has no 'half_life'. For a model of your own, pass a function of its parameters, "
                "such as lambda p: np.log(0.5) / np.log(1 - p.rate)."
            )
        self._memory = names.pop(0 if label is None else find_label(names, label))
        self.note = (
            f"The half-life of {self._memory!r} is the number of trials after which half of a "
            "change in it remains."
        ) + (f" Other labels: {format_values(names)}." if names else "")

    @staticmethod
    def _compute_retention(
        effects: Array, point: GridPoint, trial_indices: Any
    ) -> Mapping[str, Array]:
        inputs = point.bound_model.inputs
        values = point.compute_values(effects)
        retentions: dict[str, Array] = {}
        for source in (inputs.learner, inputs):
            if isinstance(source, HasRetention):
                retentions |= source.compute_retention(values, trial_indices)
        return retentions

    def compute_point(self, effects: Array, point: GridPoint) -> Array:
        if not len(trial_indices := point.find_trials()):
            return np.full((1, 1), np.nan)
        retention = self._compute_retention(effects, point, trial_indices)[self._memory]
        with np.errstate(divide="ignore"):
            return np.log(2) / abs(np.log(np.minimum(retention, 1)))[:, None]


def resolve_quantity(
    bound_model: BoundModel, parameter: QuantitySpec, label: Label | None, point: GridPoint
) -> Quantity:
    """Return the quantity that `parameter` names. A model's own variable takes precedence."""
    names = list(_compute_variables(_create_zero_effects(point), point, False))
    if isinstance(parameter, str) and parameter in names:
        return ReportedParameter(parameter, label, point)
    if parameter == HalfLife.name:
        return HalfLife(label, point)
    if not callable(parameter) and parameter not in list(DEFINITIONS):
        raise InputError(
            f"parameter must be one of {format_values([*names, HalfLife.name, *DEFINITIONS], 40)}, "
            f"or a function of the parameters; got {parameter!r}."
        )
    if label is not None:
        raise InputError(f"This quantity has a single value, so label must be None; got {label!r}.")
    return (
        UserFunction(parameter)
        if callable(parameter)
        else ResponseStatistic(bound_model, parameter)
    )
