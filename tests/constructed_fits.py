"""Fits whose draws are specified instead of sampled, so that their results have known values."""

import json

import numpy as np
import xarray as xr

from bayes_models.inference.posterior import Posterior
from bayes_models.results.fit import Fit
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.posterior_dataset import build_posterior_dataset


def construct_fit(model, trials, coefficients, sd=0.0, spread=0.0, draw_count=40):
    """Return a fit with normal draws around `coefficients`, by term name, and 0 for other terms.

    Subject i's effects lie (i - the mean index) * `spread` from their expected values. Without a
    group, they lie that many prior standard deviations from the prior mean.
    """
    bound_model = BoundModel(model, trials)
    hierarchy = bound_model.hierarchy
    rng = np.random.default_rng(0)
    draws = hierarchy.sample_prior(draw_count, rng)
    assert set(coefficients) <= set(hierarchy.names), list(hierarchy.names)
    ranks = np.arange(len(trials.subjects)) - (len(trials.subjects) - 1) / 2
    means = np.array([coefficients.get(name, 0.0) for name in hierarchy.names])
    # The draws are never exactly constant, which would make R-hat undefined.
    jitter = {name: rng.normal(size=value.shape) * max(sd, 1e-9) for name, value in draws.items()}
    if hierarchy.has_group:
        draws["coefficient"] = means + jitter["coefficient"]
    if hierarchy.has_spread:
        draws["spread"] = spread + 1e-6 * abs(jitter["spread"])
    if "offset" in draws:
        draws["offset"] = ranks[:, None] * (1 if hierarchy.has_group else spread) + jitter["offset"]
    scored_indices = np.flatnonzero(bound_model.is_scored)
    observed = xr.DataArray(bound_model.outcome[scored_indices], {"trial": scored_indices})
    groups = {
        "posterior": build_posterior_dataset(bound_model, draws, 2),
        "sample_stats": xr.Dataset(
            {"diverging": (("chain", "draw"), np.zeros((2, draw_count // 2), bool))}
        ),
        "observed_data": xr.Dataset({bound_model.inputs.observed_name: observed}),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs["settings"] = json.dumps({"seed": 0, "chains": 2})
    return Fit(Posterior(bound_model, tree))
