"""A flat index of the reported parameters, which aligns true values with posterior draws."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from bayes_models.common.types import Array
from bayes_models.evaluation.study_statistics import KEY_COLUMNS
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import NOVICE, Draws


class ParameterIndex:
    """The scalars that a fit estimates. `keys` has their level, subject and name: theta[left]."""

    def __init__(self, bound_model: BoundModel) -> None:
        draws = bound_model.hierarchy.sample_prior(4, np.random.default_rng(0))
        prior = posterior_dataset.drop_flat_variables(
            posterior_dataset.build_posterior_dataset(bound_model, draws, 1)
        ).isel(chain=0)
        quantities = bound_model.compute_reported_variables(
            bound_model.compute_values(bound_model.hierarchy.compute_subject_effects(draws, 0), 0),
            np,
        )
        self.templates: dict[str, xr.DataArray] = {}
        rows = []
        masks = []
        for name, variable in prior.items():
            template = variable.isel(draw=0).reset_coords(drop=True)
            self.templates[str(name)] = template
            base_name = str(name).removesuffix(posterior_dataset.GROUP_SUFFIX)
            is_distinct = quantities[base_name].distinct if base_name in quantities else None
            # A few draws of an indicator can be equal by chance.
            is_random = (np.ptp(variable.to_numpy(), axis=0) > 0) | (name == NOVICE)
            masks.append(np.ravel(is_random if is_distinct is None else is_random & is_distinct))
            for labels in product(*(template[dim].values.tolist() for dim in template.dims)):
                coordinates = dict(zip(template.dims, labels, strict=True))
                level = "subject" if "subject" in coordinates else "group"
                subject = coordinates.pop("subject", None)
                subscript = ", ".join(map(str, coordinates.values()))
                rows.append(
                    (level, subject, f"{base_name}[{subscript}]" if subscript else base_name)
                )
        self.is_included = np.concatenate(masks)
        keys = pd.DataFrame(rows, columns=KEY_COLUMNS, dtype=object)
        self.keys = keys[self.is_included].reset_index(drop=True)

    def flatten_posterior(self, idata: xr.DataTree) -> Array:
        """Return the draws as (chain, draw, parameter)."""
        arrays = [idata["posterior"][name].to_numpy() for name in self.templates]
        draws = np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=-1)
        return draws[..., self.is_included]

    def flatten_truth(self, truth: Mapping[str, xr.DataArray]) -> Array:
        """Return the true values as (parameter), with NaN where `truth` defines none."""
        arrays = [
            _align_value(truth.get(name), template).ravel()
            for name, template in self.templates.items()
        ]
        return np.concatenate(arrays)[self.is_included]


def _align_value(value: xr.DataArray | None, template: xr.DataArray) -> Array:
    """Broadcast `value` to `template`, with NaN where it is absent or varies along another axis."""
    if value is None:
        return np.full(template.shape, np.nan)
    if extra_dims := [dim for dim in value.dims if dim not in template.dims]:
        value = value.max(extra_dims).where(value.max(extra_dims) == value.min(extra_dims))
    if value.dims == template.dims and all(
        value.indexes[dim].equals(template.indexes[dim]) for dim in template.dims
    ):
        return value.to_numpy()
    return (
        value.reindex_like(template).broadcast_like(template).transpose(*template.dims).to_numpy()
    )


def sum_log_likelihood(bound_model: BoundModel, draws: Draws) -> Array:
    """Return each draw's total log-likelihood, without allocating a (draw, trial) array."""
    subject_totals = (
        bound_model.sum_log_likelihood(
            bound_model.hierarchy.compute_subject_effects(draws, subject), subject
        )
        for subject in bound_model.subjects
    )
    return sum(subject_totals, np.zeros(1))
