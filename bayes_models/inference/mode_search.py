"""The search for a posterior's modes and their masses, by adaptive importance sampling.

A likelihood often has one mode for slow learning and one for fast. So soft windows, which sum to 1,
partition the axes of the rates, and one Gaussian is adapted to the posterior within each window.
A mode is then found however little mass it has, which matters because a group can favor a mode that
one subject's data alone do not.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc

from bayes_models.common.types import Array
from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.inference.mixtures import (
    Mixture,
    compute_moments,
    make_finite,
    sum_in_log_space,
    temper_weights,
)

# The windows' centers lie within this many prior sds of the prior mean.
_WINDOW_RANGE = 1.6
# Windows on each axis, by the number of axes. With more axes they are not on a grid.
_GRID_SIZES = {1: 6, 2: 3, 3: 2}
_MAX_WINDOW_COUNT = 8
# A window's sd, in distances between centers. The next window has e^-4 of its weight at a center.
_WINDOW_WIDTH = 0.35
# A component that has left its window duplicates the component of the window that it entered.
_MIN_LOG_WINDOW = -4.0
# Once the components' exponents have this minimum and this median, a last, larger round follows.
_MIN_EXPONENT = 0.15
_MIN_MEDIAN_EXPONENT = 0.45
_FINAL_ROUND_FACTOR = 3
_MAX_ROUND_COUNT = 20


class Modes(NamedTuple):
    """An approximation to the prior times the likelihood; its masses sum to the evidence."""

    mixture: Mixture
    starts: NDArray[np.intp]  # each component's column of the log-likelihood


class _Windows(NamedTuple):
    axes: Sequence[int]
    centers: Array  # (window, axis)
    width: float

    @classmethod
    def from_axes(cls, axes: Sequence[int]) -> Self:
        if not axes:
            return cls(axes, np.zeros((1, 0)), 1.0)
        if size := _GRID_SIZES.get(len(axes)):
            positions = np.indices([size] * len(axes)).reshape(len(axes), -1).T / (size - 1)
        else:
            size = 2
            positions = qmc.Sobol(len(axes), rng=0).random(_MAX_WINDOW_COUNT).round()
        half_range = _WINDOW_RANGE * (size - 1) / size * 1.2
        centers = np.unique((2 * positions - 1) * half_range, axis=0)
        return cls(axes, centers, _WINDOW_WIDTH * 2 * half_range / (size - 1))

    def compute_log_weights(self, points: Array) -> Array:
        """Return (window, point)."""
        logits = self.centers @ points[:, self.axes].T - (self.centers**2).sum(1)[:, None] / 2
        logits /= self.width**2
        return logits - sum_in_log_space(logits)

    def create_initial_mixture(self, dimension: int) -> Mixture:
        means = np.zeros((len(self.centers), dimension))
        means[:, self.axes] = self.centers
        variances = np.ones(dimension)
        variances[list(self.axes)] = min(1.0, (1.2 * self.width) ** 2)
        return Mixture(np.zeros(len(means)), means, np.tile(np.diag(variances), (len(means), 1, 1)))


def find_modes(
    compute_log_likelihood: Callable[[Array], Array],
    dimension: int,
    window_axes: Sequence[int],
    rng: np.random.Generator,
    max_log_mass_gap: float = math.inf,
) -> Modes:
    """Approximate a posterior whose prior is standard normal.

    `compute_log_likelihood` maps (point, dimension) to (point, start), and each start gets its own
    components. Those whose mass ends `max_log_mass_gap` below the largest are dropped.
    """
    windows = _Windows.from_axes(window_axes)
    mixture = windows.create_initial_mixture(dimension)
    window = np.arange(len(mixture.means))
    start = np.zeros_like(window)
    point_count = 60 + 4 * dimension  # for each window
    is_final = False
    for round_index in range(_MAX_ROUND_COUNT):
        proposal = mixture._replace(log_masses=np.zeros(len(window)))
        size_factor = max(len(set(window)), 3) * (_FINAL_ROUND_FACTOR if is_final else 1)
        points = proposal.sample_points(point_count * size_factor, rng)
        log_posterior = make_finite(compute_log_likelihood(points).T - (points**2).sum(1) / 2)
        if not round_index:
            start, window = np.divmod(np.arange(len(log_posterior) * len(window)), len(window))
            mixture = mixture.select_components(window)
        log_targets = log_posterior[start] + windows.compute_log_weights(points)[window]
        mixture, exponents = _update_components(mixture, points, log_targets, 0.4 * point_count)
        gaps = mixture.log_masses.max() - mixture.log_masses
        log_windows = windows.compute_log_weights(mixture.means)[window, np.arange(len(window))]
        is_active = (log_windows > _MIN_LOG_WINDOW) & (mixture.log_masses > LOG_ZERO / 2)
        is_active &= (gaps < max_log_mass_gap) | (exponents < _MIN_MEDIAN_EXPONENT)
        is_active[gaps.argmin()] = True
        mixture = mixture.select_components(is_active)
        window = window[is_active]
        start = start[is_active]
        if is_final:
            break
        exponents = exponents[is_active]
        is_final = bool(
            exponents.min() > _MIN_EXPONENT and np.median(exponents) > _MIN_MEDIAN_EXPONENT
        )
    log_normalizer = dimension / 2 * math.log(2 * math.pi)
    return Modes(mixture._replace(log_masses=mixture.log_masses - log_normalizer), start)


def _update_components(
    mixture: Mixture, points: Array, log_targets: Array, min_ess: float
) -> tuple[Mixture, Array]:
    """Move each component towards its target, as far as the ESS allows; an exponent of 1 is all.

    The `points` are from all components in equal proportions, and each component uses them all.
    """
    log_components = mixture.compute_component_log_densities(points)
    log_proposal = sum_in_log_space(log_components) - math.log(len(log_components))
    weights, exponents = temper_weights(
        log_targets - log_components, min_ess, log_components - log_proposal
    )
    log_masses = sum_in_log_space(log_targets - log_proposal, 1) - math.log(len(points))
    return Mixture(log_masses, *compute_moments(points, weights, mixture.covariances)), exponents
