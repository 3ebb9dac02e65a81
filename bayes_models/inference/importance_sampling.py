"""An independent estimate of a posterior, against which the chains of NUTS are checked.

NUTS does not cross a region of low density, so its chains can miss a mode or give it the wrong
mass. Importance sampling from a proposal that has every mode of the search has neither fault.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from bayes_models.common.types import Array
from bayes_models.inference.importance_targets import Target, concatenate_draws
from bayes_models.inference.mixtures import (
    Mixture,
    compute_ess,
    normalize_weights,
    resample_indices,
    temper_weights,
)
from bayes_models.specification.hierarchy import Draws

_MAX_CHAIN_DRAW_COUNT = 2000
_CHAIN_ESS = 400
_SUBJECT_CHECK_DRAW_COUNT = 200
_SUBJECT_CHECK_PARTICLE_COUNT = 12
_MIN_ALLOCATION_ESS = 50
_FIRST_POINT_COUNT = 400
_MAX_GROWTH_FACTOR = 3
# The values of all weighted draws together, which bounds the memory.
_MAX_STORED_VALUE_COUNT = 20_000_000
# Two samples are compared at these quantiles of the chains.
_QUANTILES = np.array([0.005, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.995])
# They disagree if a cumulative probability differs by this much, plus so many standard errors.
_TOLERANCE = 0.02
_STANDARD_ERROR_COUNT = 3.5


class Agreement(IntEnum):
    CONSISTENT = 0
    DOUBTFUL = 1
    DIFFERENT = 2


class _Batch(NamedTuple):
    draws: Draws
    log_weights: Array  # up to a constant that all batches share

    @property
    def efficiency(self) -> float:
        return _compute_pooled_ess([self]) / len(self.log_weights)


def _compute_pooled_ess(batches: Sequence[_Batch]) -> float:
    log_weights = np.concatenate([batch.log_weights for batch in batches])
    return float(compute_ess(normalize_weights(log_weights)))


def _temper_batch_weights(log_weights: Array) -> Array:
    """Return weights with enough effective points to fit a proposal or to start chains."""
    return temper_weights(log_weights, min(len(log_weights) / 20, 100))[0]


def _thin_draws(draws: Draws, max_count: int) -> Draws:
    return {name: values[:: math.ceil(len(values) / max_count)] for name, values in draws.items()}


class ImportanceSampler:
    """Weighted draws from one target, with proposals that adapt to all draws so far."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target = target
        self.rng = rng
        self.modes: Mixture | None = None
        self.proposal: Mixture | None = None  # None if draws were added after it was fitted
        self.chain_draws: list[Draws] = []
        self.batches: list[_Batch] = []
        self.efficiencies: list[float] = []  # of every batch, dropped or not
        self.cost = 0.0

    def search_modes(self, draw_count: int) -> Draws:
        """Find the modes, and return approximate draws in the proportions of their masses."""
        self.modes = self.target.search_modes(self.rng)
        batch = self._sample_batch(self._get_mode_proposal(self.modes), 2 * draw_count)
        return self._resample_draws(
            batch.draws, _temper_batch_weights(batch.log_weights), draw_count
        )

    @staticmethod
    def _get_mode_proposal(modes: Mixture) -> Mixture:
        # The masses are approximate, so the proposal favors the smaller ones.
        return modes._replace(log_masses=modes.log_masses / 3)

    def add_chains(self, draws: Draws, chain_ess: float) -> Agreement:
        """Make later proposals cover these draws too, whether or not their run is discarded.

        Returns how well they agree with subjects that are sampled anew under the same group. That
        needs no weights for the group, so it works at any size.
        """
        draws = self.target.select_draws(draws)
        self.chain_draws.append(_thin_draws(draws, _MAX_CHAIN_DRAW_COUNT))
        self.proposal = self._fit_proposal()
        points = self.target.to_points(_thin_draws(draws, _SUBJECT_CHECK_DRAW_COUNT))
        self.target.set_particle_count(_SUBJECT_CHECK_PARTICLE_COUNT)
        estimate = self.target.estimate(points, self.rng)
        self.target.allocate_particles(estimate.relative_variances.mean(0))
        weights = np.full(len(points), 1 / len(points))
        return self._compare_samples(draws, chain_ess, estimate.draws, weights)

    def _get_log_weights(self) -> Array:
        return np.concatenate([batch.log_weights for batch in self.batches])

    def _get_weights(self) -> Array:
        return normalize_weights(self._get_log_weights())

    def _get_draws(self) -> Draws:
        return concatenate_draws(batch.draws for batch in self.batches)

    @property
    def ess(self) -> float:
        return _compute_pooled_ess(self.batches) if self.batches else 0.0

    @property
    def pareto_k(self) -> float:
        """The shape of the weights' tail. Above 0.7, their estimates are unreliable."""
        weights = self._get_weights()
        return float(array_stats.pareto_khat(weights[None], tail="right", r_eff=1.0))

    def _fit_proposal(self) -> Mixture:
        chain_draws = concatenate_draws(self.chain_draws)
        chain_length = len(next(iter(chain_draws.values())))
        # The weighted draws take over from the chains as they accumulate.
        weights = np.full(chain_length, _CHAIN_ESS / chain_length)
        if self.batches:
            tempered_weights = _temper_batch_weights(self._get_log_weights())
            weights = np.concatenate([weights, tempered_weights * compute_ess(tempered_weights)])
        ess = weights.sum()
        draws = concatenate_draws([chain_draws, *(batch.draws for batch in self.batches)])
        self.target.adapt(draws, weights / ess, ess, self.rng)
        fitted = Mixture.from_points(self.target.to_points(draws), weights / ess, ess, self.rng)
        parts = [(0.8, fitted), (0.01, Mixture.create_standard_normal(self.target.dimension))]
        if self.modes is not None:
            parts.append((0.15 if self.batches else 0.4, self._get_mode_proposal(self.modes)))
        return Mixture.from_parts(parts)

    def _sample_batch(self, proposal: Mixture, point_count: int) -> _Batch:
        points = proposal.sample_points(point_count, self.rng)
        self.cost += point_count * self.target.get_cost()
        log_likelihood, draws, relative_variances = self.target.estimate(points, self.rng)
        log_weights = log_likelihood - (points**2).sum(1) / 2 - proposal.compute_log_density(points)
        weights = normalize_weights(log_weights)
        if compute_ess(weights) > _MIN_ALLOCATION_ESS:
            self.target.allocate_particles(weights @ relative_variances)
        return _Batch(draws, log_weights)

    def _add_batch(self, batch: _Batch) -> None:
        """Drop earlier batches whose poorer proposals only lower the ESS.

        Discounting the newest batch instead could hide a large weight that reveals a mode.
        """
        self.efficiencies.append(batch.efficiency)
        batches = [*self.batches, batch]
        self.batches = max(
            (batches[first:] for first in range(len(batches))), key=_compute_pooled_ess
        )

    def extend(self, min_ess: float, max_cost: float) -> bool:
        """Sample until the ESS is `min_ess`, unless the rest would cost more than `max_cost`.

        Since that is only predicted, the total is also limited, to twice as much.
        """
        while (ess := self.ess) < min_ess:
            point_count = _FIRST_POINT_COUNT
            expected_count = float(point_count)
            if self.batches:
                # One large weight, to which the next proposal adapts, does not predict the cost.
                required_count = 1.15 * (min_ess - ess) / max(self.efficiencies[-2:])
                max_count = _MAX_GROWTH_FACTOR * len(self.batches[-1].log_weights)
                point_count = int(np.clip(required_count, point_count, max_count))
                # The first proposals are poor, and so predict too high a cost.
                optimism = max(1.0, 6 / (1 + len(self.efficiencies)))
                expected_count = max(point_count, required_count / optimism)
            if not self._can_afford(expected_count, max_cost):
                return False
            proposal = self._fit_proposal() if self.proposal is None else self.proposal
            self._add_batch(self._sample_batch(proposal, point_count))
            self.proposal = None
        return True

    def _can_afford(self, point_count: float, max_cost: float) -> bool:
        value_count = sum(values[0].size for values in self.chain_draws[0].values())
        stored_count = sum(len(batch.log_weights) for batch in self.batches)
        cost = point_count * self.target.get_cost()
        return (
            cost <= min(max_cost, 2 * max_cost - self.cost)
            and (stored_count + point_count) * value_count <= _MAX_STORED_VALUE_COUNT
        )

    def compare_chains(self, draws: Draws, chain_ess: float) -> Agreement:
        """Compare the marginal distributions of `draws` with those of the weighted draws."""
        return self._compare_samples(
            self.target.select_draws(draws), chain_ess, self._get_draws(), self._get_weights()
        )

    def _compare_samples(
        self, chain_draws: Draws, chain_ess: float, weighted_draws: Draws, weights: Array
    ) -> Agreement:
        thresholds = np.quantile(self.target.compute_features(chain_draws), _QUANTILES, axis=0)
        features = self.target.compute_features(weighted_draws)
        agreement = Agreement.CONSISTENT
        for quantile, threshold in zip(_QUANTILES, thresholds, strict=True):
            residuals = (features <= threshold) - quantile
            excess = (abs(weights @ residuals) - _TOLERANCE) / _STANDARD_ERROR_COUNT
            chain_variance = quantile * (1 - quantile) / chain_ess
            null_variance = quantile * (1 - quantile) * (weights @ weights)
            is_large = excess > math.sqrt(chain_variance + null_variance)
            # The observed variance discounts a difference that rests on a few large weights.
            if (is_large & (excess > np.sqrt(chain_variance + weights**2 @ residuals**2))).any():
                return Agreement.DIFFERENT
            if is_large.any():
                agreement = Agreement.DOUBTFUL
        return agreement

    def _resample_draws(self, draws: Draws, weights: Array, draw_count: int) -> Draws:
        indices = self.rng.permutation(resample_indices(weights, draw_count, self.rng))
        return {name: values[indices] for name, values in draws.items()}

    def sample_initial_draws(self, draw_count: int) -> Draws:
        weights = _temper_batch_weights(self._get_log_weights())
        return self._resample_draws(self._get_draws(), weights, draw_count)

    def resample_chains(self, chain_count: int, chain_length: int) -> Draws:
        """Resample each chain from its own part of the weighted draws.

        Duplicates are adjacent, so R-hat and ESS measure the true Monte Carlo error.
        """
        weights = self._get_weights()
        parts = np.array_split(self.rng.permutation(len(weights)), chain_count)
        indices = np.concatenate(
            [part[resample_indices(weights[part], chain_length, self.rng)] for part in parts]
        )
        return {name: values[indices] for name, values in self._get_draws().items()}
