"""The file format of a fit: netCDF groups of numbers, and JSON attributes. Nothing is pickled."""

import json
import os
from dataclasses import fields
from typing import Any

import numpy as np
import xarray as xr

from bayes_models.common import atomic_write
from bayes_models.common.types import Array
from bayes_models.inference.posterior import Posterior
from bayes_models.results.exported_columns import prepare_trials_for_export
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.formulas import DesignMatrices, DesignMatrix
from bayes_models.specification.priors import resolve_priors
from bayes_models.trials import to_dataset
from bayes_models.trials.privacy import KeepColumns

# Format 2 added the metadata of the trials and trial-wise design matrices. Format 3 added the
# resolved priors, so a change of the prior sets needs no migration.
FORMAT = 3
FORMAT_KEY = "bayes_models_format"
TRIALS_GROUP = "trials"
DESIGN_GROUP = "layout"


def save_fit(
    posterior: Posterior, path: str | os.PathLike[str], overwrite: bool, keep_columns: KeepColumns
) -> None:
    atomic_write.validate_output_path(path, overwrite)
    model = posterior.model
    options = {field.name: getattr(model, field.name) for field in fields(model)}
    tree = posterior.idata.copy()
    tree[TRIALS_GROUP] = to_dataset(
        prepare_trials_for_export(posterior.trials, [model], keep_columns)
    )
    tree[DESIGN_GROUP] = _write_design_matrices(posterior.bound_model.design_matrices)
    model_record = {
        "name": type(model).__name__,
        # A user's class can have the name of a shipped model.
        "is_shipped": type(model).__module__.startswith("bayes_models."),
        "options": options,
        "priors": resolve_model_priors(posterior.bound_model),
    }
    tree.attrs |= {FORMAT_KEY: FORMAT, "model": json.dumps(model_record)}
    # With checksums, corrupted draws raise an error instead of loading as wrong values.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.dtype.kind in "iuf" and variable.ndim and variable.size
        }
        for node in tree.children.values()
    }
    with atomic_write.replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def resolve_model_priors(
    bound_model: BoundModel, subdirectory: str = "."
) -> dict[str, dict[str, Any]]:
    """Return the link and the prior fields of each parameter that has a formula."""
    hierarchy = bound_model.hierarchy
    parameters = [hierarchy.parameters[name] for name in hierarchy.designs]
    return resolve_priors(bound_model.model.priors, parameters, subdirectory)


def _write_design_matrices(matrices: DesignMatrices) -> xr.Dataset:
    designs = {
        name: {
            "terms": matrix.terms,
            "within": _encode_array(matrix.within),
            "between": _encode_array(matrix.between),
            "centre": _encode_array(matrix.center),
            "scale": _encode_array(matrix.scale),
        }
        for name, matrix in matrices.designs.items()
    }
    attributes = {"cells": json.dumps(matrices.cells), "designs": json.dumps(designs)}
    return xr.Dataset({"cell": ("row", matrices.cell)}, attrs=attributes)


def read_design_matrices(dataset: xr.Dataset) -> DesignMatrices:
    designs = {
        name: DesignMatrix(
            _decode_array(*encoded["within"]),
            _decode_array(*encoded["between"]),
            tuple(encoded["terms"]),
            _decode_array(*encoded["centre"]),
            _decode_array(*encoded["scale"]),
        )
        for name, encoded in json.loads(dataset.attrs["designs"]).items()
    }
    cell_labels = tuple(json.loads(dataset.attrs["cells"]))
    return DesignMatrices(dataset["cell"].to_numpy(), cell_labels, designs)


def _encode_array(array: Array) -> tuple[tuple[int, ...], list[float]]:
    return array.shape, array.ravel().tolist()


def _decode_array(shape: list[int], values: list[float]) -> Array:
    return np.array(values, float).reshape(shape)
