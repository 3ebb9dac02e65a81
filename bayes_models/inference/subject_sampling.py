"""Importance sampling of one subject's effects, given draws of the group.

The mean weight of a draw's particles estimates the subject's likelihood under that draw, with their
effects and their start integrated out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from bayes_models.common.types import Array
from bayes_models.inference.mixtures import (
    Mixture,
    compute_t_log_density,
    make_finite,
    normalize_weights,
    sample_t_noise,
    sum_in_log_space,
)
from bayes_models.inference.mode_search import find_modes
from bayes_models.inference.surrogates import ANY_START, Conditional, EffectsPrior, Surrogate
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Hierarchy

# The proportion of particles that come from the group alone, which bounds every weight.
_DEFENSIVE_PROPORTION = 0.02
# Components with a lower mean weight cost more time than they save.
_MIN_COMPONENT_WEIGHT = 0.002
_MAX_CHUNK_ENTRY_COUNT = 400_000


def get_timescale_effects(hierarchy: Hierarchy) -> list[int]:
    """Return the effects along which the likelihood may have a slow and a fast mode."""
    blocks = hierarchy.blocks.values()
    return [int(block.effects[0, 0]) for block in blocks if block.parameter.is_timescale]


def search_surrogate(
    bound_model: BoundModel, subject: int, prior: EffectsPrior, rng: np.random.Generator
) -> Surrogate:
    """Approximate the subject's likelihood wherever draws from the group's `prior` reach."""
    mean, factor = prior.compute_reference()
    mixture, starts = find_modes(
        lambda points: bound_model.sum_log_likelihood_by_start(mean + points @ factor.T, subject),
        len(mean),
        get_timescale_effects(bound_model.hierarchy),
        rng,
    )
    return Surrogate.from_mixture(mixture, starts, mean, factor)


def fit_surrogate(
    effects: Array, weights: Array, ess: float, prior: EffectsPrior, rng: np.random.Generator
) -> Surrogate:
    """Approximate the likelihood near weighted posterior draws of `effects`, without evaluating it.

    `prior` holds posterior draws of the group, and `ess` is the effective number of `effects`.
    """
    mean, factor = prior.compute_reference()
    points = solve_triangular(factor, (effects - mean).T, lower=True).T
    mixture = Mixture.from_points(points, weights, ess, rng)
    return Surrogate.from_mixture(mixture, np.full(len(mixture.means), ANY_START), mean, factor)


class Particles(NamedTuple):
    offsets: Array  # (draw, particle, effect); `EffectsPrior.compute_effects` gives the effects
    log_prior_ratios: Array  # (draw, particle): the group's density over the proposal's


@dataclass(frozen=True)
class SubjectProposal:
    """A proposal for a subject's offsets given the group: each surrogate's posterior, equally."""

    surrogates: Sequence[Surrogate]

    @classmethod
    def from_surrogates(cls, surrogates: Sequence[Surrogate], prior: EffectsPrior) -> Self:
        """Keep the components that matter under the draws in `prior`."""
        prior = prior.select_draws(slice(None, None, math.ceil(len(prior.means) / 200)))
        selected = []
        for surrogate in surrogates:
            weights = np.exp(Conditional.from_surrogate(surrogate, prior).log_weights)
            is_needed = (weights.mean(1) > _MIN_COMPONENT_WEIGHT) | (weights.max(1) > 0.1)
            selected.append(surrogate.select_components(is_needed))
        return cls(selected)

    def sample_particles(
        self,
        prior: EffectsPrior,
        particle_count: int,
        rng: np.random.Generator,
        current_offsets: Array | None = None,
    ) -> Particles:
        """Sample for each draw. With (draw, effect) `current_offsets`, they are the first particle.

        If those come from the posterior, the inverse of the mean weight is unbiased.
        """
        draw_count, effect_count = prior.means.shape
        component_count = sum(len(surrogate.starts) for surrogate in self.surrogates)
        entry_count = component_count * effect_count * max(effect_count, particle_count)
        size = max(1, _MAX_CHUNK_ENTRY_COUNT // entry_count)
        chunks = [
            self._sample_chunk(
                prior.select_draws(slice(start, start + size)),
                particle_count,
                rng,
                None if current_offsets is None else current_offsets[start : start + size],
            )
            for start in range(0, draw_count, size)
        ]
        return Particles(*map(np.concatenate, zip(*chunks, strict=True)))

    def _condition_on_group(self, prior: EffectsPrior) -> Conditional:
        draw_count, effect_count = prior.means.shape
        identity = np.tile(np.eye(effect_count)[..., None, None], draw_count)
        zeros = np.zeros((effect_count, 1, draw_count))
        log_defensive = np.full((1, draw_count), math.log(_DEFENSIVE_PROPORTION))
        parts = [Conditional(log_defensive, zeros, identity, identity, zeros[0])]
        log_proportion = math.log((1 - _DEFENSIVE_PROPORTION) / len(self.surrogates))
        for surrogate in self.surrogates:
            part = Conditional.from_surrogate(surrogate, prior)
            parts.append(part._replace(log_weights=part.log_weights + log_proportion))
        return Conditional(*(np.concatenate(arrays, -2) for arrays in zip(*parts, strict=True)))

    def _sample_chunk(
        self,
        prior: EffectsPrior,
        particle_count: int,
        rng: np.random.Generator,
        current_offsets: Array | None,
    ) -> Particles:
        conditional = self._condition_on_group(prior)
        effect_count, _, draw_count = conditional.means.shape
        uniforms = rng.random((particle_count, draw_count))
        if current_offsets is None:
            # Stratification lowers the variance, but the first particle would then be special.
            uniforms = (uniforms + np.arange(particle_count)[:, None]) / particle_count
        cumulative = np.exp(conditional.log_weights).cumsum(0)
        component = (cumulative[:-1, None] < uniforms).sum(0)
        draw = np.arange(draw_count)
        noise = sample_t_noise(effect_count, component.shape, rng)
        offsets = conditional.means[:, component, draw]
        for roots, noise_row in zip(conditional.roots, noise, strict=True):
            offsets += roots[:, component, draw] * noise_row
        if current_offsets is not None:
            offsets[:, 0] = current_offsets.T
        deviations = offsets[:, None] - conditional.means[:, :, None]
        distances = np.einsum(
            "akpn,akpn->kpn",
            np.einsum("abkn,bkpn->akpn", conditional.precisions, deviations),
            deviations,
        )
        log_proposal = sum_in_log_space(
            (conditional.log_weights + conditional.log_determinants)[:, None]
            + compute_t_log_density(distances, effect_count)
        )
        log_prior = -((offsets**2).sum(0) + effect_count * math.log(2 * math.pi)) / 2
        return Particles(offsets.T, (log_prior - log_proposal).T)


def compute_log_weights(
    log_likelihood_by_start: Callable[[Array], Array], prior: EffectsPrior, particles: Particles
) -> Array:
    """Return (draw, particle), whose mean in linear space is the subject's marginal likelihood."""
    effects = prior.compute_effects(particles.offsets)
    by_start = log_likelihood_by_start(effects.reshape(-1, effects.shape[-1]))
    by_start = make_finite(by_start).T
    log_likelihood = sum_in_log_space(
        by_start.reshape(-1, *effects.shape[:2]) + prior.log_start_probabilities.T[..., None]
    )
    return log_likelihood + particles.log_prior_ratios


class SubjectEstimate(NamedTuple):
    """For each draw of the group."""

    log_likelihood: Array  # an unbiased estimate in linear space, with the effects integrated out
    offsets: Array  # one particle, selected by weight
    relative_variance: Array  # of the weights


def estimate_subject(
    bound_model: BoundModel,
    subject: int,
    prior: EffectsPrior,
    proposal: SubjectProposal,
    particle_count: int,
    rng: np.random.Generator,
) -> SubjectEstimate:
    draw_count, effect_count = prior.means.shape
    size = max(1, _MAX_CHUNK_ENTRY_COUNT // (particle_count * effect_count))
    log_likelihood = partial(bound_model.sum_log_likelihood_by_start, subject=subject)
    chunks = []
    for start in range(0, draw_count, size):
        chunk = prior.select_draws(slice(start, start + size))
        particles = proposal.sample_particles(chunk, particle_count, rng)
        log_weights = compute_log_weights(log_likelihood, chunk, particles)
        weights = normalize_weights(log_weights)
        selected = (weights.cumsum(1)[:, :-1] < rng.random((len(weights), 1))).sum(1)
        chunks.append(
            SubjectEstimate(
                sum_in_log_space(log_weights, 1) - math.log(particle_count),
                particles.offsets[np.arange(len(weights)), selected],
                particle_count**2 * weights.var(1, ddof=1),
            )
        )
    return SubjectEstimate(*map(np.concatenate, zip(*chunks, strict=True)))
