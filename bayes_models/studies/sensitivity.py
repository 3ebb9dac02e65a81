"""Power-scaling sensitivity of the posterior to the prior and to the likelihood."""

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import psense

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import attach_metadata
from bayes_models.evaluation.study_statistics import SENSITIVITY_THRESHOLD
from bayes_models.inference.posterior import Posterior
from bayes_models.studies.parameter_index import ParameterIndex, sum_log_likelihood

CONFLICT = "prior and data may conflict"
PRIOR_DOMINATED = "strong prior, weak likelihood"
_MIN_DRAWS = 100


def _compute_sensitivity(posterior: Array, log_density: Array) -> Array:
    """Power-scale `log_density`, (sample), for a `posterior` of (chain, draw, parameter)."""
    sample_dims = ("chain", "draw")
    by_chain = log_density.reshape(posterior.shape[:2])
    tree = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({"value": ((*sample_dims, "parameter"), posterior)}),
            "log_prior": xr.Dataset({"log_density": (sample_dims, by_chain)}),
        }
    )
    return psense(tree, group="prior", sample_dims=sample_dims)["value"].to_numpy()


def prior_sensitivity(posterior: Posterior) -> pd.DataFrame:
    """Return each scalar parameter's sensitivity to the prior and to the likelihood."""
    bound_model = posterior.bound_model
    draws = posterior.get_draws()
    parameter_index = ParameterIndex(bound_model)
    parameter_draws = parameter_index.flatten_posterior(posterior.idata)
    if (draw_count := parameter_draws[..., 0].size) < _MIN_DRAWS:
        raise InputError(
            f"Power scaling needs at least {_MIN_DRAWS} draws; got {draw_count}. Fit again with "
            "more draws=."
        )
    log_densities = {
        "prior": bound_model.hierarchy.compute_top_level_log_prior(draws),
        "likelihood": sum_log_likelihood(bound_model, draws),
    }
    table = parameter_index.keys.assign(
        **{
            name: _compute_sensitivity(parameter_draws, values)
            for name, values in log_densities.items()
        }
    )
    is_prior_sensitive = table["prior"] >= SENSITIVITY_THRESHOLD
    is_likelihood_sensitive = table["likelihood"] >= SENSITIVITY_THRESHOLD
    table["diagnosis"] = np.select(
        [is_prior_sensitive & is_likelihood_sensitive, is_prior_sensitive],
        [CONFLICT, PRIOR_DOMINATED],
        "",
    )
    sensitive_names = ", ".join(table.loc[is_prior_sensitive, "parameter"].unique())
    notes = [
        f"Sensitive to the prior: {sensitive_names}. Fit again with other priors= to see by how "
        "much."
        if sensitive_names
        else "No parameter is sensitive to the prior.",
        "prior and likelihood say how far the posterior moves as each is raised to a power; "
        f"{SENSITIVITY_THRESHOLD} and above counts as sensitive. Only the top-level priors are "
        "scaled.",
    ]
    if not posterior.diagnostics.converged:
        notes.append("The fit has not converged, so these figures are not to be trusted.")
    return attach_metadata(table, "sensitivity", notes)
