"""Trials to and from an xarray Dataset that netCDF holds without loss."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.table import Trials, get_metadata, restore_trials
from bayes_models.trials.values import convert_to_storable

if TYPE_CHECKING:
    import xarray as xr


def to_dataset(trials: Trials) -> xr.Dataset:
    """Encode each column as a numeric variable, with all other content as JSON attributes."""
    import xarray as xr

    variables = {}
    for index, (name, column) in enumerate(trials.table.items()):
        values, encoding = _encode_column(convert_to_storable(column))
        attributes = {"layout": json.dumps({"name": name, **encoding})}
        variables[f"column_{index}"] = ("row", values, attributes)
    metadata = {key: json.dumps(value) for key, value in get_metadata(trials).items()}
    return xr.Dataset(variables, attrs=metadata)


def from_dataset(dataset: xr.Dataset) -> Trials:
    """Decode the trials that `to_dataset` encoded."""
    try:
        columns = {}
        for index in range(len(dataset.data_vars)):
            variable = dataset[f"column_{index}"]
            encoding = json.loads(variable.attrs["layout"])
            columns[encoding["name"]] = _decode_column(variable.to_numpy(), encoding)
        metadata = {key: json.loads(value) for key, value in dataset.attrs.items()}
        if "coordinate_expressions" not in metadata:  # Format 1 has only notes.
            return Trials(pd.DataFrame(columns), metadata["notes"])
        return restore_trials(pd.DataFrame(columns), metadata)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The stored trials are damaged or are not trials ({error}).") from error


def _encode_column(column: pd.Series) -> tuple[np.ndarray, dict[str, Any]]:
    encoding: dict[str, Any] = {"dtype": str(column.dtype)}
    if column.dtype.kind in "mM":
        time_zone = getattr(column.dtype, "tz", None)
        times = (column.dt.tz_convert(None) if time_zone else column).to_numpy()
        return times.view(np.int64), {
            "dtype": str(times.dtype),
            "zone": time_zone and str(time_zone),
        }
    if isinstance(column.dtype, np.dtype):
        storage_dtype = {"bool": np.int8, "float16": np.float32}.get(
            column.dtype.name, column.dtype
        )
        return column.to_numpy(storage_dtype), encoding
    categorical = column.astype("category").cat
    labels = {
        "labels": categorical.categories.tolist(),
        "label_dtype": str(categorical.categories.dtype),
    }
    return categorical.codes.to_numpy(), encoding | labels | {"ordered": bool(categorical.ordered)}


def _decode_column(values: np.ndarray, encoding: dict[str, Any]) -> pd.Series:
    if "zone" in encoding:
        times = pd.Series(values.view(encoding["dtype"]))
        return (
            times.dt.tz_localize("UTC").dt.tz_convert(encoding["zone"])
            if encoding["zone"]
            else times
        )
    if "labels" in encoding:
        labels = pd.Index(encoding["labels"], dtype=encoding["label_dtype"])
        values = pd.Categorical.from_codes(values, labels, ordered=encoding["ordered"])
    return pd.Series(values).astype(encoding["dtype"])
