"""A fit as a DataTree with the groups that ArviZ's functions need."""

import math
from collections.abc import Callable

import numpy as np
import psutil
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws

# The proportion of the available memory that the export may take: `az.loo` makes two more copies.
_MEMORY_PROPORTION = 1 / 3
# ArviZ cannot fit a Pareto tail to equal values, as on a first trial from a fixed start.
_TIE_BREAKING_AMPLITUDE = 1e-10


def build_arviz_tree(
    posterior: Posterior,
    log_likelihood: bool,
    posterior_predictive: bool,
    prior: bool,
    max_draw_count: int | None,
    rng: np.random.Generator,
) -> xr.DataTree:
    idata = posterior.idata
    sizes = idata["posterior"].sizes
    chain_count = sizes["chain"]
    if max_draw_count is not None:
        stride = math.ceil(sizes["draw"] / max(1, max_draw_count // chain_count))
        idata = idata.isel(draw=slice(None, None, stride), missing_dims="ignore")
    bound_model = posterior.bound_model
    hierarchy = bound_model.hierarchy
    draws = Posterior(bound_model, idata).get_draws()
    coords = {name: idata["posterior"][name].to_numpy() for name in ("chain", "draw")}
    draw_count = chain_count * len(coords["draw"])
    outcome_dtype = bound_model.outcome.dtype
    outcome_size = outcome_dtype.itemsize * posterior_predictive * (1 + prior)
    _validate_memory(
        draw_count, int(bound_model.is_scored.sum()), 8 * log_likelihood + outcome_size
    )

    def build_trial_dataset(values: NDArray) -> xr.Dataset:
        variable = (("chain", "draw", "trial"), values.reshape(chain_count, -1, values.shape[1]))
        return xr.Dataset(
            {bound_model.inputs.observed_name: variable},
            coords | {"trial": np.flatnonzero(bound_model.is_scored)},
        )

    def sample_outcomes(effects: Array, subject: int) -> Array:
        outcome = bound_model.outcome[bound_model.trials.get_subject_slice(subject)]
        return bound_model.sample_responses(effects, subject, rng, outcome)

    groups = {name: node.to_dataset() for name, node in idata.children.items()}
    groups |= _split_variables(groups["posterior"], "posterior")
    groups["constant_data"] = groups.get("constant_data", xr.Dataset()).assign(
        trial_subject=xr.DataArray(
            np.array(posterior.trials.subjects)[posterior.trials.subject[bound_model.is_scored]],
            {"trial": np.flatnonzero(bound_model.is_scored)},
        )
    )
    if log_likelihood:
        values = _replay_trials(bound_model, draws, bound_model.compute_log_likelihood, float)
        values += _TIE_BREAKING_AMPLITUDE * rng.uniform(-1, 1, (draw_count, 1))
        groups["log_likelihood"] = build_trial_dataset(values)
    if posterior_predictive:
        outcomes = _replay_trials(bound_model, draws, sample_outcomes, outcome_dtype)
        groups["posterior_predictive"] = build_trial_dataset(outcomes)
    if prior:
        log_prior = hierarchy.compute_top_level_log_prior(draws).reshape(chain_count, -1)
        groups["log_prior"] = xr.Dataset({"top_level": (("chain", "draw"), log_prior)}, coords)
        prior_draws = hierarchy.sample_prior(draw_count, rng)
        dataset = posterior_dataset.build_posterior_dataset(bound_model, prior_draws, chain_count)
        groups |= _split_variables(dataset.assign_coords(coords), "prior")
        if posterior_predictive:
            outcomes = _replay_trials(bound_model, prior_draws, sample_outcomes, outcome_dtype)
            groups["prior_predictive"] = build_trial_dataset(outcomes)
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = dict(idata.attrs)
    return tree


def _validate_memory(draw_count: int, trial_count: int, value_size: int) -> None:
    draw_size = trial_count * value_size
    available_size = psutil.virtual_memory().available
    max_size = available_size * _MEMORY_PROPORTION
    if draw_count * draw_size > max_size:
        raise InputError(
            f"{draw_count:,} draws of {trial_count:,} trials need "
            f"{draw_count * draw_size / 2**30:.3g} GiB, and three times that in ArviZ; "
            f"{available_size / 2**30:.3g} GiB is available. Pass "
            f"draws={int(max_size // draw_size)}, or "
            "log_likelihood=False. bm.compare and Fit.check need no such memory."
        )


def _split_variables(dataset: xr.Dataset, group_name: str) -> dict[str, xr.Dataset]:
    """Move the subjects' variables to a second group, since ArviZ plots at most 40 by default."""
    dataset = posterior_dataset.drop_flat_variables(dataset)
    subject_names = [name for name, array in dataset.items() if "subject" in array.dims]
    if len(subject_names) == len(dataset):
        return {group_name: dataset}
    return {
        group_name: dataset[[name for name in dataset if name not in subject_names]],
        f"subject_{group_name}": dataset[subject_names],
    }


def _replay_trials(
    bound_model: BoundModel, draws: Draws, replay: Callable[[Array, int], Array], dtype: DTypeLike
) -> NDArray:
    """Return (draw, scored trial), filled in chunks."""
    is_scored = bound_model.is_scored
    values = np.empty((len(next(iter(draws.values()))), is_scored.sum()), dtype)
    first_column = 0
    for subject in bound_model.subjects:
        mask = is_scored[bound_model.trials.get_subject_slice(subject)]
        columns = slice(first_column, first_column + int(mask.sum()))
        effects = bound_model.hierarchy.compute_subject_effects(draws, subject)
        first_row = 0
        for chunk in bound_model.split_draws(effects, subject):
            values[first_row : first_row + len(chunk), columns] = replay(chunk, subject)[:, mask]
            first_row += len(chunk)
        first_column = columns.stop
    return values
