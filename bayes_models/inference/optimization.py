"""Maxima of the posterior density, where chains start if there is no search for modes by mass."""

import math

import numpy as np
from scipy.optimize import minimize

from bayes_models.common.types import Array
from bayes_models.inference.importance_targets import concatenate_draws
from bayes_models.inference.sampling import Sampler
from bayes_models.inference.subject_sampling import get_timescale_effects
from bayes_models.specification.hierarchy import Draws

# Chains start at every maximum this close to the highest, so that R-hat compares them.
_MAX_LOG_DENSITY_GAP = 5.0


def find_maxima(sampler: Sampler) -> Draws:
    """Maximize from a middle, a slow and a fast rate, with the spreads at their prior scale."""
    hierarchy = sampler.hierarchy
    is_rate = np.isin(np.arange(len(hierarchy.mean)), get_timescale_effects(hierarchy))
    maxima = [
        _maximize_log_density(sampler, hierarchy.build_initial_draw(is_rate * shift))
        for shift in ((0.0, -1.0, 1.0) if is_rate.any() else (0.0,))
    ]
    threshold = max(log_density for log_density, _ in maxima) - _MAX_LOG_DENSITY_GAP
    return concatenate_draws(draw for log_density, draw in maxima if log_density >= threshold)


def _maximize_log_density(sampler: Sampler, start: Draws) -> tuple[float, Draws]:
    hierarchy = sampler.hierarchy
    # A coefficient moves all subjects at once, so it takes smaller steps.
    steps = {"coefficient": hierarchy.sd / math.sqrt(len(hierarchy.subjects)), "offset": 1.0}
    step = np.concatenate(
        [
            np.broadcast_to(steps.get(name, 0.0), shape).ravel()
            for name, shape in hierarchy.shapes.items()
        ]
    )
    initial_point = sampler.to_points(start)[0]

    def compute_loss(displacement: Array) -> tuple[float, Array]:
        value, gradient = sampler.density(initial_point + step * displacement)
        return min(-value, 1e300), -gradient * step

    options = {"maxiter": 300, "ftol": 1e-8}
    result = minimize(
        compute_loss, np.zeros(len(initial_point)), jac=True, method="L-BFGS-B", options=options
    )
    return -result.fun, sampler.to_draws((initial_point + step * result.x)[None])
