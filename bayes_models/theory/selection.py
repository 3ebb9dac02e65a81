"""Moments of a standard normal variable u under noisy truncation from below.

Each rule selects u with probability F((u - threshold)/noise). Each function returns, on a last
axis, the logarithm of the selected mass and the mean and variance of the selected values.
"""

import numpy as np
from scipy.special import erfcx, expit, log_expit, log_ndtr, logsumexp

from bayes_models.theory.labeled_arrays import Array
from bayes_models.theory.numerics import apply_in_chunks

_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(16)
_INTEGRATION_RADIUS = 12.0


def compute_probit_moments(threshold: Array, noise: Array) -> Array:
    """Take F as the normal distribution function. Zero noise gives a sharp truncation."""
    scale = np.hypot(1, noise)
    z = threshold / scale
    hazard = np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))
    # In the tail 1 - R (R - z) cancels, so take it from Laplace's continued fraction for R.
    tail_z = np.maximum(z, 5)
    remainder = np.zeros_like(z)
    for depth in range(40, 1, -1):
        remainder = depth / (tail_z + remainder)
    mean_excess = 1 / (tail_z + remainder)
    truncated_variance = np.where(
        z > 5, mean_excess * (remainder - mean_excess), 1 - hazard * (hazard - z)
    )
    variance = (noise / scale) ** 2 + truncated_variance / scale**2
    return np.stack([log_ndtr(-z), hazard / scale, variance], axis=-1)


def compute_logistic_moments(threshold: Array, noise: Array) -> Array:
    """Take F as the logistic function, and integrate by composite Gauss-Legendre quadrature."""
    return apply_in_chunks(_integrate_logistic, threshold, np.maximum(noise, 1e-18))


def _build_breakpoints(threshold_offset: Array, noise: Array) -> Array:
    """Build intervals that narrow geometrically towards the threshold, to a width of `noise`."""
    radius = _INTEGRATION_RADIUS
    min_width = np.minimum(noise, 1)
    level_count = int(np.ceil(np.log(radius / min_width.min()))) + 1
    distances = np.geomspace(min_width[:, 0], radius, level_count, axis=-1)
    uniform_points = np.broadcast_to(np.linspace(-radius, radius, 9), (len(noise), 9))
    refined_points = [threshold_offset - distances, threshold_offset, threshold_offset + distances]
    return np.sort(np.clip(np.hstack([uniform_points, *refined_points]), -radius, radius))


def _integrate_logistic(threshold: Array, noise: Array) -> Array:
    # The density is log-concave, at most as wide as a standard normal, with its mode near `center`.
    center = np.clip(threshold, 0, 1 / noise)
    threshold_offset = threshold - center
    breakpoints = _build_breakpoints(threshold_offset, noise)
    half_widths = np.diff(breakpoints)[..., None] / 2
    offset = breakpoints[:, :-1, None] + half_widths * (1 + _QUADRATURE_NODES)
    offset = offset.reshape(len(threshold), -1)
    selection_logit = (offset - threshold_offset) / noise
    log_terms = np.log(half_widths * _QUADRATURE_WEIGHTS).reshape(len(threshold), -1)
    log_terms += log_expit(selection_logit)
    log_terms -= offset * (center + offset / 2)

    log_total = logsumexp(log_terms, axis=-1, keepdims=True)
    weights = np.exp(log_terms - log_total)
    weights /= weights.sum(-1, keepdims=True)
    mean_offset = (weights * offset).sum(-1, keepdims=True)
    variance = (weights * (offset - mean_offset) ** 2).sum(-1, keepdims=True)
    # Stein's identity gives a small mean without the cancellation between the two sides of 0.
    stein_mean = (weights * expit(-selection_logit)).sum(-1, keepdims=True) / noise
    mean = np.where(center + mean_offset < 0.1, stein_mean, center + mean_offset)
    return np.hstack([log_total - (center**2 + np.log(2 * np.pi)) / 2, mean, variance])
