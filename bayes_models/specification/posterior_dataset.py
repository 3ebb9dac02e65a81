"""Draws of the flat variables to labeled parameters of each subject and of the group."""

import numpy as np
import xarray as xr

from bayes_models.common.types import Array
from bayes_models.specification import pymc_model
from bayes_models.specification.bound_model import BoundModel, squeeze_variable
from bayes_models.specification.formulas import INTERCEPT
from bayes_models.specification.hierarchy import NOVICE, Draws, ParameterBlock
from bayes_models.specification.parameters import LabeledVariable, get_static_shape

GROUP_SUFFIX = "_group"


def compute_estimated_variables(
    bound_model: BoundModel, effects: Array, subject: int | None
) -> dict[str, LabeledVariable]:
    """Return the variables that depend on `effects`, for a subject or, with None, the group.

    `effects` must hold at least two draws.
    """
    variables = bound_model.compute_reported_variables(
        bound_model.compute_values(effects, subject), np
    )
    estimated = {
        name: variable
        for name, variable in variables.items()
        if len(variable.value) == len(effects)
    }
    for name, block in bound_model.hierarchy.blocks.items():
        if (slopes := _compute_slopes(block, effects[:, block.effects], 0)) is not None:
            estimated[f"{name}_slope"] = slopes
    return estimated


def build_fixed_dataset(bound_model: BoundModel) -> xr.Dataset:
    """Return the parameters that do not depend on the draw."""
    effects = np.zeros((2, bound_model.hierarchy.effect_count))
    subject_variables = [
        bound_model.compute_reported_variables(bound_model.compute_values(effects, subject), np)
        for subject in bound_model.subjects
    ]
    names = [name for name, variable in subject_variables[0].items() if len(variable.value) == 1]
    return xr.Dataset(
        {
            name: _stack_subjects(bound_model, subject_variables, name).isel(sample=0)
            for name in names
        }
    )


def build_posterior_dataset(bound_model: BoundModel, draws: Draws, chain_count: int) -> xr.Dataset:
    """Return all variables by chain and draw. `draws` hold the concatenated chains."""
    hierarchy = bound_model.hierarchy
    draw_count = len(next(iter(draws.values())))
    if draw_count == 1:
        # One draw would look like a fixed value.
        doubled = {name: np.repeat(value, 2, axis=0) for name, value in draws.items()}
        return build_posterior_dataset(bound_model, doubled, 1).isel(draw=[0])
    subject_variables = [
        compute_estimated_variables(
            bound_model, hierarchy.compute_subject_effects(draws, subject), subject
        )
        for subject in bound_model.subjects
    ]
    variables = {
        name: _stack_subjects(bound_model, subject_variables, name) for name in subject_variables[0]
    }
    if hierarchy.has_group and len(bound_model.subjects) > 1:
        group = compute_estimated_variables(
            bound_model, hierarchy.compute_group_effects(draws), None
        )
        for name, block in hierarchy.blocks.items():
            if block.between_indices.size:
                indices = hierarchy.effect_count + block.between_indices
                slopes = _compute_slopes(
                    block, draws["coefficient"][:, indices], len(block.effects)
                )
                assert slopes is not None
                group[f"{name}_contrast"] = slopes
        for name, (value, axes, _) in group.items():
            coords = {axis: list(labels) for axis, labels in axes.items()}
            variables[name + GROUP_SUFFIX] = xr.DataArray(value, coords, ("sample", *axes))
    coords = pymc_model.get_flat_coords(hierarchy)
    if "novice_logit" in hierarchy.shapes:
        proportion = hierarchy.compute_novice_probability(draws)
        variables[NOVICE + GROUP_SUFFIX] = xr.DataArray(proportion, dims="sample")
    if hierarchy.has_correlations:
        variables["correlation"] = xr.DataArray(
            hierarchy.compute_correlations(draws), {"pair": coords["pair"]}, ("sample", "pair")
        )
    for name, value in draws.items():
        dims = pymc_model.DIMS[name]
        variables[name] = xr.DataArray(value, {dim: coords[dim] for dim in dims}, ("sample", *dims))
    by_chain = {
        name: (
            ("chain", "draw", *array.dims[1:]),
            array.values.reshape(chain_count, draw_count // chain_count, *array.shape[1:]),
        )
        for name, array in variables.items()
    }
    labels = {dim: array[dim] for array in variables.values() for dim in array.dims[1:]}
    return xr.Dataset(
        by_chain, {"chain": range(chain_count), "draw": range(draw_count // chain_count), **labels}
    )


def drop_flat_variables(posterior: xr.Dataset) -> xr.Dataset:
    """Return only the variables that a summary reports."""
    names = ["coefficient", "correlation_logit", "novice_logit", "offset"]
    return posterior.drop_vars([*names, "term", "novice_term", "effect"], errors="ignore")


def _stack_subjects(
    bound_model: BoundModel, subject_variables: list[dict[str, LabeledVariable]], name: str
) -> xr.DataArray:
    axes = {"subject": bound_model.trials.subjects, **subject_variables[0][name].axes}
    values = np.stack([variables[name].value for variables in subject_variables], axis=1)
    return xr.DataArray(
        values, {axis: list(labels) for axis, labels in axes.items()}, ("sample", *axes)
    )


def _compute_slopes(
    block: ParameterBlock, coefficients: Array, first_term: int
) -> LabeledVariable | None:
    """Return (draw, term, element) coefficients from `first_term` on, in the covariates' units."""
    terms = slice(first_term, first_term + coefficients.shape[1])
    names = np.array(block.design.terms[terms])
    if not (is_slope := names != INTERCEPT).any():
        return None
    value = block.parameter.expand((coefficients / block.design.scale[terms, None])[:, is_slope])
    # The terms keep their axis even if there is only one, since its label names the covariate.
    rows = value.reshape(-1, *get_static_shape(value)[2:])
    squeezed = squeeze_variable(LabeledVariable(rows, block.parameter.axes))
    axis = f"{block.parameter.name}_{'between' if first_term else 'term'}"
    shape = (*value.shape[:2], *squeezed.value.shape[1:])
    return LabeledVariable(
        squeezed.value.reshape(shape), {axis: names[is_slope].tolist(), **squeezed.axes}
    )
