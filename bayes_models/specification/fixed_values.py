"""A user's values for a parameter: conversion to built-in types, and alignment with labels."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.specification.parameters import Axes, Parameter
from bayes_models.trials import Label, find_label
from bayes_models.trials.labels import format_values, normalize_label

_AXIS_ORDER = ("subject", "stimulus", "shown", "response")
_RANGES = {"logit": "from 0 to 1", "log": "above 0"}


class _MismatchError(Exception):
    pass


def to_builtin_types(value: Any) -> Any:
    """Return a copy made of numbers, strings, tuples and dicts with string keys."""
    if isinstance(value, pd.Series | pd.DataFrame):
        by_row = value.to_dict() if value.ndim == 1 else value.to_dict("index")
        return to_builtin_types({"subject": by_row} if value.index.name == "subject" else by_row)
    if isinstance(value, xr.DataArray) and value.ndim:
        outer_dim = next((dim for dim in _AXIS_ORDER if dim in value.dims), value.dims[0])
        by_label = {
            label: value.sel({outer_dim: label}) for label in value[outer_dim].values.tolist()
        }
        return to_builtin_types({"subject": by_label} if outer_dim == "subject" else by_label)
    if isinstance(value, np.ndarray | np.generic | xr.DataArray):
        return to_builtin_types(np.asarray(value).tolist())
    if isinstance(value, Mapping):
        return {normalize_label(key): to_builtin_types(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return tuple(map(to_builtin_types, value))
    return value


def resolve_value(
    name: str, value: Any, subjects: Sequence[Label], axes: Axes
) -> NDArray[np.float64]:
    """Return a built-in `value` as (subject, *axes), with length 1 where it does not vary.

    A list or mapping is indexed by the parameter's labels if it matches them, and else by subject.
    """
    by_subject = {"subject": subjects, **axes}
    if isinstance(value, Mapping) and set(value) == {"subject"}:
        interpretations = [(value["subject"], by_subject)]
    else:
        interpretations = [(value, dict(axes)), (value, by_subject)]
    for entries, candidate_axes in interpretations:
        try:
            table = _build_table(entries, list(candidate_axes.items()))
        except _MismatchError:
            continue
        # Half a table of similarities could be by row or by column.
        if "shown" not in axes or table.shape[-1] == table.shape[-2]:
            return table if "subject" in candidate_axes else table[None]
    axis_descriptions = [
        " by ".join(f"{axis} ({format_values(labels)})" for axis, labels in axes.items())
    ]
    by_label = f"a list or mapping by {axis_descriptions[0]}, " if axes else ""
    raise InputError(
        f"{name}= takes one number, {by_label}or one entry for each of the {len(subjects)} "
        f"subjects ({format_values(subjects)}). Got {str(value)[:200]}."
    )


def resolve_fixed_value(parameter: Parameter, subjects: Sequence[Label]) -> NDArray[np.float64]:
    """Return a parameter's fixed value as (subject, cell, *axes), validated against its range."""
    table = resolve_value(parameter.name, parameter.setting, subjects, parameter.axes)
    is_in_range = {"logit": (table >= 0) & (table <= 1), "log": table > 0}
    if not (is_valid := np.isfinite(table) & is_in_range.get(parameter.link, True)).all():
        expected = _RANGES.get(parameter.link, "finite")
        raise InputError(f"{parameter.name}= must be {expected}, not {table[~is_valid][0]:g}.")
    return table[:, None]


def _build_table(value: Any, axes: list[tuple[str, Sequence[Label]]]) -> NDArray[np.float64]:
    if isinstance(value, Real):
        return np.full((1,) * len(axes), float(value))
    if not axes or not isinstance(value, Mapping | tuple):
        raise _MismatchError
    axis, labels = axes[0]
    entries = (
        _order_by_labels(value, labels, axis == "subject") if isinstance(value, Mapping) else value
    )
    if len(entries) != len(labels):
        raise _MismatchError
    return np.stack(np.broadcast_arrays(*(_build_table(entry, axes[1:]) for entry in entries)))


def _order_by_labels(
    value: Mapping[str, Any], labels: Sequence[Label], allow_extra_keys: bool
) -> list[Any]:
    if len(value) != len(labels) and not allow_extra_keys:
        raise _MismatchError
    keys = list(value)
    try:
        return [
            value[
                normalize_label(label)
                if normalize_label(label) in value
                else keys[find_label(keys, label)]
            ]
            for label in labels
        ]
    except InputError:
        raise _MismatchError from None
