"""A decorator that lets a function of NumPy arrays take lists and labeled draws."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_models.common.errors import InputError

type Array = NDArray[Any]

# Dimensions that share the labels of another dimension.
_LABEL_SOURCES = {"shown": "stimulus", "other_stimulus": "stimulus", "other_response": "response"}
# Arguments whose values label their own axis in the result.
_COORDINATE_DTYPES = {"trials": int, "lags": int, "false_alarms": float}


def declare_core_dims(
    result_dims: Any, **argument_dims: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Name the trailing (core) axes of a function's arguments and of its result.

    Core dimensions are a string of names, or a named tuple of such strings for a value that is a
    named tuple. The function receives float arrays with those axes last; an axis that a scalar or
    a DataArray lacks has length 1. All other axes are batch axes, which broadcast by position for
    unlabeled arrays and by name for DataArrays. If any argument is a DataArray, so is the result.
    """

    def decorate_function(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call_with_arrays(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = bound.arguments
            supplied_dims = {
                name: dims for name, dims in argument_dims.items() if arguments[name] is not None
            }
            layout = _CallLayout(
                [
                    leaf
                    for name, dims in supplied_dims.items()
                    for leaf in _iterate_leaves(name, arguments[name], dims)
                ]
            )
            for name, dims in supplied_dims.items():
                remove_labels = functools.partial(layout.remove_labels, name)
                arguments[name] = _map_leaves(remove_labels, arguments[name], dims)
            # These functions report undefined and unbounded results as NaN and infinity.
            with np.errstate(all="ignore"):
                result = function(*bound.args, **bound.kwargs)
                return _map_leaves(layout.attach_labels, result, result_dims)

        return call_with_arrays

    return decorate_function


def convert_to_floats(name: str, value: Any) -> Array:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric, with rows of equal length.") from error


def _iterate_leaves(name: str, value: Any, dims: Any) -> Iterator[tuple[Any, list[str]]]:
    """Yield the value, or each field of a named tuple, with its core dimensions."""
    if isinstance(dims, str):
        yield value, dims.split()
    elif isinstance(value, type(dims)):
        yield from ((field, names.split()) for field, names in zip(value, dims, strict=True))
    else:
        raise InputError(
            f"{name} must be of type {type(dims).__name__}; got {type(value).__name__}. "
            "Build it with a constructor such as two_choice(theta, eta)."
        )


def _map_leaves(function: Callable[[Any, list[str]], Any], value: Any, dims: Any) -> Any:
    if isinstance(dims, str):
        return function(value, dims.split())
    return type(dims)(*(function(*leaf) for leaf in _iterate_leaves("result", value, dims)))


class _CallLayout:
    """The batch axes and the labels of one call."""

    def __init__(self, leaves: list[tuple[Any, list[str]]]) -> None:
        labeled_leaves = [leaf for leaf in leaves if isinstance(leaf[0], xr.DataArray)]
        self.is_labeled = bool(labeled_leaves)
        self.batch_dims = list(
            dict.fromkeys(
                dim
                for value, core_dims in labeled_leaves
                for dim in value.dims
                if dim not in core_dims
            )
        )
        self.batch_shape: tuple[int, ...] = ()
        self.labels: dict[Hashable, Any] = {}
        for value, _ in labeled_leaves:
            for dim in value.dims:
                if dim in value.indexes:
                    self.labels.setdefault(_get_label_key(dim), value.indexes[dim])

    def remove_labels(self, name: str, value: Any, core_dims: list[str]) -> Array:
        if isinstance(value, xr.DataArray):
            self._validate_core_dims(core_dims)
            dims = [*self.batch_dims, *core_dims]
            value = self._align_labels(name, value)
            missing_dims = [dim for dim in dims if dim not in value.dims]
            array = convert_to_floats(name, value.expand_dims(missing_dims).transpose(*dims))
        else:
            array = self._convert_unlabeled(name, value, core_dims)
        batch_shape = array.shape[: array.ndim - len(core_dims)]
        try:
            self.batch_shape = np.broadcast_shapes(self.batch_shape, batch_shape)
        except ValueError as error:
            raise InputError(
                f"The batch shape of {name}, {batch_shape}, does not broadcast with "
                f"{self.batch_shape} of the other arguments. Put draws first and the axes "
                f"{core_dims} last."
            ) from error
        return array

    def attach_labels(self, value: Any, core_dims: list[str]) -> Any:
        array = np.asarray(value)
        shape = self.batch_shape + array.shape[array.ndim - len(core_dims) :]
        if array.shape != shape:
            array = np.broadcast_to(array, shape)
        if not self.is_labeled:
            return array[()]
        self._validate_core_dims(core_dims)
        dims = [*self.batch_dims, *core_dims]
        coords = {
            dim: np.asarray(labels)
            for dim, size in zip(dims, shape, strict=True)
            if len(labels := self.labels.get(_get_label_key(dim), ())) == size
        }
        return xr.DataArray(array, dims=dims, coords=coords)

    def _convert_unlabeled(self, name: str, value: Any, core_dims: list[str]) -> Array:
        array = convert_to_floats(name, value)
        if array.ndim == 0:
            array = array.reshape([1] * len(core_dims))
        if array.ndim < len(core_dims):
            raise InputError(f"{name} must have the axes {core_dims}; got shape {array.shape}.")
        if self.is_labeled and array.ndim > len(core_dims):
            raise InputError(
                f"{name} has unnamed batch axes, but another argument is labelled. "
                f"Make {name} an xarray.DataArray too."
            )
        if self.is_labeled and name in _COORDINATE_DTYPES and np.isfinite(array).all():
            self.labels[core_dims[0]] = array.astype(_COORDINATE_DTYPES[name])
        return array

    def _align_labels(self, name: str, value: xr.DataArray) -> xr.DataArray:
        """Reorder each dimension of `value` to match the first argument that has its labels."""
        for dim in value.dims:
            if dim not in value.indexes:
                continue
            actual = value.indexes[dim]
            expected = self.labels[_get_label_key(dim)]
            if actual.equals(expected):
                continue
            if len(actual) != len(expected) or not actual.is_unique or set(actual) != set(expected):
                raise InputError(
                    f"The {dim!r} labels of {name} differ from those of another argument. "
                    "Select the same labels in both."
                )
            value = value.isel({dim: actual.get_indexer(expected)})
        return value

    def _validate_core_dims(self, core_dims: list[str]) -> None:
        if conflicting_dims := [dim for dim in core_dims if dim in self.batch_dims]:
            raise InputError(
                f"An argument has the dimension {conflicting_dims[0]!r}, which it does not take. "
                "Rename that dimension to the one in the function's documentation."
            )


def _get_label_key(dim: Hashable) -> Hashable:
    return _LABEL_SOURCES.get(str(dim), dim)
