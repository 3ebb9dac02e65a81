"""Stacking of predictive distributions (Yao, Vehtari, Simpson & Gelman 2018).

ArviZ offers it only for its own result objects, which hold a (draw, observation) array.
"""

import numpy as np
from scipy.optimize import minimize

from bayes_models.common.types import Array


def compute_stacking_weights(elpd: Array) -> Array:
    """Return the mixture of models with the highest total score, from (unit, model) `elpd`.

    The weights are NaN for a single unit, which would give its best model all the weight.
    """
    model_count = elpd.shape[1]
    elpd = elpd[np.isfinite(elpd).any(1)]
    if len(elpd) < 2:
        return np.full(model_count, np.nan)
    density = np.exp(elpd - elpd.max(1, keepdims=True))

    # With the sum as a penalty, the minimum over positive weights lies on the simplex.
    def compute_loss(weights: Array) -> tuple[float, Array]:
        mixture = density @ weights
        return weights.sum() - np.log(mixture).mean(), 1 - (1 / mixture) @ density / len(density)

    result = minimize(
        compute_loss,
        np.full(model_count, 1 / model_count),
        jac=True,
        method="SLSQP",
        bounds=[(1e-9, 1)] * model_count,
        options={"ftol": 1e-14, "maxiter": 500},
    )
    weights = np.where(result.x > 1e-8, result.x, 0.0)
    return weights / weights.sum()
