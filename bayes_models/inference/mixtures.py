"""Mixtures of Gaussians, fitted to weighted points, as proposals for importance sampling."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from bayes_models.common.types import Array
from bayes_models.compiler.operands import LOG_ZERO

_MAX_COMPONENT_COUNT = 8
_MAX_FITTED_POINT_COUNT = 2000
_EM_ITERATION_COUNT = 12


def make_finite(log_values: Array) -> Array:
    """Replace ln 0 and NaN by a very low number, so that no difference of log weights is NaN."""
    return np.nan_to_num(log_values, nan=LOG_ZERO, neginf=LOG_ZERO)


def sum_in_log_space(values: Array, axis: int = 0) -> Array:
    """Return ln Σ exp of finite `values`. SciPy's `logsumexp` is several times slower."""
    maximum = values.max(axis, keepdims=True)
    return np.log(np.exp(values - maximum).sum(axis)) + maximum.squeeze(axis)


def normalize_weights(log_weights: Array, axis: int = -1) -> Array:
    weights = np.exp(log_weights - log_weights.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def compute_ess(weights: Array) -> Array:
    """Return Kish's effective sample size of weights that sum to 1 along the last axis."""
    return 1 / (weights**2).sum(-1)


def temper_weights(
    log_weights: Array, min_ess: float, log_base: Array | float = 0.0
) -> tuple[Array, Array]:
    """Return base * weights ** exponent, normalized, and the exponent of each row.

    The exponent is about the largest, up to 1, at which the ESS is `min_ess`.
    """

    def compute_weights(log_exponent: Array) -> Array:
        return normalize_weights(log_base + np.exp(log_exponent)[..., None] * log_weights)

    log_exponent = np.zeros(log_weights.shape[:-1])
    weights = compute_weights(log_exponent)
    if (needs_tempering := compute_ess(weights) < min_ess).any():
        log_exponent = np.where(needs_tempering, -12.0, 0.0)
        for step in 12 / 2 ** np.arange(1, 7):
            is_feasible = compute_ess(compute_weights(log_exponent + step)) >= min_ess
            log_exponent = log_exponent + step * (is_feasible & needs_tempering)
        weights = compute_weights(log_exponent)
    return weights, np.exp(log_exponent)


def resample_indices(weights: Array, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Resample systematically. The indices ascend, so that duplicates are adjacent."""
    cumulative = weights.cumsum()
    return cumulative.searchsorted((np.arange(count) + rng.random()) / count * cumulative[-1])


def get_degrees_of_freedom(dimension: int) -> float:
    """Return those of a t whose tails cover a Gaussian's, at little cost in any dimension."""
    return 6.0 + 2 * dimension


def compute_t_log_density(squared_distances: Array, dimension: int) -> Array:
    """Return the log-density of that t, for a scale matrix with determinant 1."""
    degrees = get_degrees_of_freedom(dimension)
    exponent = (degrees + dimension) / 2
    constant = (
        gammaln(exponent) - gammaln(degrees / 2) - dimension / 2 * math.log(degrees * math.pi)
    )
    return constant - exponent * np.log1p(squared_distances / degrees)


def sample_t_noise(dimension: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return (dimension, *shape) from that t."""
    degrees = get_degrees_of_freedom(dimension)
    return rng.normal(size=(dimension, *shape)) * np.sqrt(degrees / rng.chisquare(degrees, shape))


def compute_moments(
    points: Array, weights: Array, previous_covariances: Array | None = None
) -> tuple[Array, Array]:
    """Return means and covariances for normalized `weights` of (component, point).

    Where the ESS is low, correlations are shrunk towards the previous ones, or else towards 0.
    """
    means = weights @ points
    deviations = points - means[:, None]
    covariances = (deviations * weights[..., None]).mT @ deviations
    dimension = points.shape[1]
    previous = np.eye(dimension) if previous_covariances is None else previous_covariances
    variances = covariances.diagonal(axis1=-2, axis2=-1) + 1e-10
    ratios = np.sqrt(variances / previous.diagonal(axis1=-2, axis2=-1))
    prior_count = dimension * (1 if previous_covariances is None else dimension / 4)
    shrinkage = (prior_count / (prior_count + compute_ess(weights)))[:, None, None]
    rescaled = previous * ratios[:, None] * ratios[..., None]
    return means, (1 - shrinkage) * covariances + shrinkage * rescaled


class Mixture(NamedTuple):
    """Weighted Gaussians. It samples, and gives the density of, t components of the same scale."""

    log_masses: Array  # (component), not normalized
    means: Array  # (component, dimension)
    covariances: Array  # (component, dimension, dimension)

    @classmethod
    def create_standard_normal(cls, dimension: int) -> Self:
        return cls(np.zeros(1), np.zeros((1, dimension)), np.eye(dimension)[None])

    @classmethod
    def from_parts(cls, parts: Sequence[tuple[float, Mixture]]) -> Self:
        """Join mixtures, each with its proportion."""
        scaled = [
            part._replace(
                log_masses=part.log_masses - sum_in_log_space(part.log_masses) + np.log(proportion)
            )
            for proportion, part in parts
        ]
        return cls(*map(np.concatenate, zip(*scaled, strict=True)))

    @classmethod
    def from_points(
        cls, points: Array, weights: Array, ess: float, rng: np.random.Generator
    ) -> Self:
        """Fit by EM, with as many components as `ess` independent points can determine."""
        dimension = points.shape[1]
        component_count = int(
            np.clip(ess / (2 * dimension * (dimension + 3) + 60), 1, _MAX_COMPONENT_COUNT)
        )
        if component_count == 1:
            return cls(np.zeros(1), *compute_moments(points, weights[None]))
        indices, counts = np.unique(
            resample_indices(weights, _MAX_FITTED_POINT_COUNT, rng), return_counts=True
        )
        points = points[indices]
        weights = counts / counts.sum()
        responsibilities = _assign_to_seeds(points, weights, component_count, rng)
        for _ in range(_EM_ITERATION_COUNT):
            joint = responsibilities * weights
            masses = joint.sum(1)
            # A component that too few points support would collapse onto them.
            is_supported = masses**2 > (dimension + 2) * (joint**2).sum(1)
            is_supported[masses.argmax()] = True
            masses = masses[is_supported]
            mixture = cls(
                np.log(masses), *compute_moments(points, joint[is_supported] / masses[:, None])
            )
            distances, log_determinants = mixture.compute_squared_distances(points)
            responsibilities = normalize_weights(
                (mixture.log_masses - log_determinants)[:, None] - distances / 2, 0
            )
        return mixture

    def select_components(self, indices: NDArray) -> Self:
        return type(self)(*(array[indices] for array in self))

    def compute_squared_distances(self, points: Array) -> tuple[Array, Array]:
        """Return Mahalanobis (component, point), and half of each log determinant."""
        factors = np.linalg.cholesky(self.covariances)
        standardized = np.linalg.inv(factors) @ (points.T - self.means[..., None])
        log_determinants = np.log(factors.diagonal(axis1=1, axis2=2)).sum(1)
        return np.einsum("kdn,kdn->kn", standardized, standardized), log_determinants

    def compute_component_log_densities(self, points: Array) -> Array:
        distances, log_determinants = self.compute_squared_distances(points)
        return compute_t_log_density(distances, points.shape[1]) - log_determinants[:, None]

    def compute_log_density(self, points: Array) -> Array:
        log_weights = self.log_masses - sum_in_log_space(self.log_masses)
        return sum_in_log_space(log_weights[:, None] + self.compute_component_log_densities(points))

    def sample_points(self, count: int, rng: np.random.Generator) -> Array:
        """Return points stratified by component, in random order."""
        component = rng.permutation(
            resample_indices(normalize_weights(self.log_masses), count, rng)
        )
        points = sample_t_noise(self.means.shape[1], (count,), rng).T
        for index, factor in enumerate(np.linalg.cholesky(self.covariances)):
            is_member = component == index
            points[is_member] = self.means[index] + points[is_member] @ factor.T
        return points


def _assign_to_seeds(
    points: Array, weights: Array, seed_count: int, rng: np.random.Generator
) -> Array:
    """Return one-hot (seed, point): each point's nearest seed, of seeds chosen by k-means++."""
    mean, covariance = compute_moments(points, weights[None])
    standardized = (points - mean) / np.sqrt(covariance[0].diagonal())
    distances: list[Array] = []
    for _ in range(seed_count):
        scores = weights * (np.min(distances, 0) + 1e-12 if distances else 1)
        seed = standardized[resample_indices(scores, 1, rng)]
        distances.append(((standardized - seed) ** 2).sum(1))
    return np.eye(seed_count)[:, np.argmin(distances, 0)]
