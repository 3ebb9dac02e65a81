"""The Savage-Dickey Bayes factor of a linear contrast with a normal prior.

The density ratio is taken on the link scale. On the natural scale it would condition the other
parameters' priors on the difference, and so test another null model (Wetzels, Grasman &
Wagenmakers 2010).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import beta, iqr, norm

from bayes_models.common.types import Array
from bayes_models.specification.hierarchy import Draws, Hierarchy

# In robust standard deviations. A wider kernel has less variance in the tail, and more bias.
_BANDWIDTHS = (0.25, 0.35, 0.5, 0.7)
# Standard errors of the log density: that which ends the search, and the largest that is reported.
_TARGET_ERROR = 0.1
_MAX_ERROR = 0.3
_BATCH_COUNT = 20
# A weighted sum over fewer effective draws than this cannot estimate its own error.
_MIN_SAMPLE_SIZE = 20
_BOUND_CONFIDENCE = 0.99
_BOUND_RANK_COUNT = 8
_STEP_SIZE = 1e-4  # in prior standard deviations
_NULL_TOLERANCE = 1e-3


class BayesFactor(NamedTuple):
    value: float  # the evidence for a difference, over none
    is_bound: bool  # whether `value` is a lower bound


def find_null_direction(
    compute_difference: Callable[[Array], Array], origin: Array, samples: Array, prior_sd: Array
) -> Array | None:
    """Return c such that the difference is 0 wherever c · coefficients is, or None if none exists.

    The difference is 0 at `origin`, whose slopes are 0, and its gradient there is the candidate.
    `samples` are (draw, coefficient), and their projections verify it.
    """
    steps = np.diag(prior_sd * _STEP_SIZE)
    probes = np.concatenate([origin + steps, origin - steps])
    gradient = np.subtract(*np.split(compute_difference(probes), 2))
    if not (np.isfinite(gradient).all() and gradient.any()):
        return None
    direction = gradient / np.linalg.norm(gradient) / prior_sd
    projected = samples - np.outer(samples @ direction, direction * prior_sd**2)
    residuals, differences = np.split(compute_difference(np.concatenate([projected, samples])), 2)
    # The median, since one draw of a quantity such as a half-life can be huge.
    is_null = np.median(abs(residuals / differences)) < _NULL_TOLERANCE
    return direction if is_null else None


def compute_conditional_log_densities(
    hierarchy: Hierarchy, draws: Draws, direction: Array
) -> Array:
    """Return each draw's log density of `direction` · coefficients at 0, under partial pooling.

    The contrast is normal given the subjects' effects, their covariance, and the combinations of
    coefficients that are independent of it under the prior. These densities average to the marginal
    one (Gelfand & Smith 1990), and reach further into the tail than the draws do.
    """
    prior_variance = direction**2 @ hierarchy.sd**2
    # The change in the coefficients, and in each (subject, effect), per unit of the contrast.
    step = direction * hierarchy.sd**2 / prior_variance
    shift = step[: hierarchy.effect_count] + hierarchy.between @ step[hierarchy.effect_count :]
    if hierarchy.has_correlations:
        inverse_factor = np.linalg.inv(hierarchy.compute_offset_factor(draws))
        information = (inverse_factor @ (shift.T @ shift) * inverse_factor).sum((1, 2))
        score = (draws["offset"].mT @ shift * inverse_factor).sum((1, 2))
    else:
        scale = hierarchy.get_offset_scale(draws)
        information = scale**-2 @ (shift**2).sum(0)
        score = (np.einsum("dse,se->de", draws["offset"], shift) / scale).sum(1)
    precision = information + 1 / prior_variance
    weighted_sum = draws["coefficient"] @ direction * information + score
    mean = (weighted_sum + direction @ hierarchy.mean / prior_variance) / precision
    return norm.logpdf(0, mean, precision**-0.5)


def compute_bayes_factor(
    draws: Array,
    prior_mean: float,
    prior_sd: float,
    compute_log_densities: Callable[[], Array] | None = None,
) -> BayesFactor:
    """Return the prior density at 0 over the posterior density, from draws in sampling order.

    `compute_log_densities` gives the conditional densities, for when few draws are near 0.
    """
    log_prior_density = norm.logpdf(0, prior_mean, prior_sd)
    scale = iqr(draws, scale="normal")
    if not scale > 0:
        return BayesFactor(np.nan, False)
    estimates = []
    for bandwidth in _BANDWIDTHS:
        error, log_density = _estimate_log_density(draws / scale, bandwidth)
        estimates.append((error, log_density - np.log(scale)))
        if error <= _TARGET_ERROR:
            break
    else:
        if compute_log_densities:
            estimates.append(_average_densities(compute_log_densities()))
    error, log_density = min(estimates)
    if is_bound := bool(error > _MAX_ERROR):
        log_density = np.log(_bound_density(draws))
    with np.errstate(over="ignore"):
        return BayesFactor(float(np.exp(log_prior_density - log_density)), is_bound)


def _average_densities(log_densities: Array) -> tuple[float, float]:
    """Return the standard error, from the means of batches, and the log of the mean density."""
    log_mean = logsumexp(log_densities) - np.log(len(log_densities))
    ratios = np.exp(log_densities - log_mean)
    if not len(ratios) / (ratios**2).mean() >= _MIN_SAMPLE_SIZE:
        return np.inf, 0.0
    batch_means = [batch.mean() for batch in np.array_split(ratios, _BATCH_COUNT)]
    return np.std(batch_means, ddof=1) / np.sqrt(_BATCH_COUNT), log_mean


def _estimate_log_density(draws: Array, bandwidth: float) -> tuple[float, float]:
    """Return the standard error and the log density at 0, which is exact for normal draws.

    The estimate is the local log-quadratic one of Hjort & Jones (1996). Its error is from a
    jackknife over consecutive batches, which allows for autocorrelation.
    """
    weights = norm.pdf(draws, scale=bandwidth)
    terms = np.stack([np.ones_like(draws), weights, weights * draws, weights * draws**2])
    batch_sums = np.stack([part.sum(1) for part in np.array_split(terms, _BATCH_COUNT, axis=1)])
    totals = batch_sums.sum(0)
    count, weight, first_moment, second_moment = np.vstack([totals, totals - batch_sums]).T
    with np.errstate(all="ignore"):
        mean = first_moment / weight
        variance = second_moment / weight - mean**2
        log_densities = np.log(weight / count * bandwidth / variance**0.5) - mean**2 / variance / 2
        error = log_densities[1:].std() * np.sqrt(_BATCH_COUNT - 1)
        is_usable = totals[1] ** 2 / (weights**2).sum() >= _MIN_SAMPLE_SIZE
    return (error, log_densities[0]) if is_usable and np.isfinite(error) else (np.inf, 0.0)


def _bound_density(draws: Array) -> float:
    """Return an upper confidence bound on the density at 0, if it rises from 0 to the median.

    The density at 0 is then at most the mass between 0 and a draw, divided by their distance.
    """
    distances = np.sort(draws * np.sign(np.median(draws)))
    distances = distances[distances > 0]
    indices = np.geomspace(1, max(1, len(distances) // 2), _BOUND_RANK_COUNT).astype(int) - 1
    batch_means = [part.mean() for part in np.array_split(draws, min(_BATCH_COUNT, len(draws)))]
    # The effective sample size per draw, from the variance of the batch means.
    efficiency = min(1.0, draws.var() * len(batch_means) / len(draws) / np.var(batch_means, ddof=1))
    ranks = indices * efficiency + 1
    masses = beta.ppf(_BOUND_CONFIDENCE, ranks, np.maximum(len(draws) * efficiency + 1 - ranks, 1))
    return float((masses / distances[indices]).min())
