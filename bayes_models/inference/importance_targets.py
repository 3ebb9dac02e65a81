"""Posteriors in the form that importance sampling needs: a vector with a standard normal prior.

Under partial pooling the vector is the group's variables, and the subjects are integrated out.
Otherwise it is the effects themselves, of all subjects or of each subject alone.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from bayes_models.common.types import Array
from bayes_models.inference.mixtures import Mixture, make_finite, sum_in_log_space
from bayes_models.inference.mode_search import find_modes
from bayes_models.inference.subject_sampling import (
    SubjectProposal,
    estimate_subject,
    fit_surrogate,
    get_timescale_effects,
    search_surrogate,
)
from bayes_models.inference.surrogates import (
    EffectsPrior,
    Surrogate,
    compute_group_log_likelihood,
    compute_log_start_probabilities,
)
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws

# Beyond these sizes, too few particles would be effective.
MAX_EFFECT_COUNT = 20
MAX_DIMENSION = 44
# The group's surrogate likelihood is approximate, so its lower modes are kept.
_MAX_LOG_MASS_GAP = 20.0
# The variance of a group's estimated log-likelihood that minimizes the cost of an effective draw.
_LOG_LIKELIHOOD_VARIANCE = 0.6
_PARTICLE_COUNT_RANGE = (2, 200)
_GROUP_TASK_COUNT = 4


class Estimate(NamedTuple):
    log_likelihood: Array  # (point), unbiased in linear space
    draws: Draws
    relative_variances: Array  # (point, subject): of the weights of each subject's particles


class Target(Protocol):
    """Its `Draws` hold only its own part of the flat variables."""

    dimension: int

    def search_modes(self, rng: np.random.Generator) -> Mixture: ...

    def select_draws(self, draws: Draws) -> Draws:
        """Return this target's part of draws of all flat variables."""

    def to_points(self, draws: Draws) -> Array: ...

    def compute_features(self, draws: Draws) -> Array:
        """Return (draw, feature): the values on which two samples are compared."""

    def adapt(self, draws: Draws, weights: Array, ess: float, rng: np.random.Generator) -> None:
        """Fit the proposals for the subjects to weighted posterior draws."""

    def set_particle_count(self, particle_count: int) -> None: ...

    def allocate_particles(self, relative_variances: Array) -> None:
        """Set each subject's particle count from the variances of the last estimate."""

    def get_cost(self) -> float:
        """Return the evaluations of each subject's likelihood for one point."""

    def estimate(self, points: Array, rng: np.random.Generator) -> Estimate: ...


class EffectsTarget:
    """The effects that some subjects share, whose likelihood is exact."""

    def __init__(self, bound_model: BoundModel, subjects: Sequence[int]) -> None:
        self.bound_model = bound_model
        self.hierarchy = bound_model.hierarchy
        self.subjects = subjects
        ((self.name, self.prior),) = self.hierarchy.priors.items()
        self.dimension = self.hierarchy.shapes[self.name][-1]

    def _to_draws(self, points: Array) -> Draws:
        values = self.prior.from_standard_normal(points)
        return {self.name: values if self.hierarchy.has_group else values[:, None]}

    def _compute_log_likelihood_by_start(self, draws: Draws, subject: int) -> Array:
        effects = self.hierarchy.compute_effects(draws, self.hierarchy.between[[subject]])[:, 0]
        by_start = self.bound_model.sum_log_likelihood_by_start(effects, subject)
        by_start = make_finite(by_start)
        return by_start + compute_log_start_probabilities(self.hierarchy, draws)

    def search_modes(self, rng: np.random.Generator) -> Mixture:
        def compute_log_likelihood(points: Array) -> Array:
            if len(self.subjects) > 1:
                return self.estimate(points, rng).log_likelihood[:, None]
            return self._compute_log_likelihood_by_start(self._to_draws(points), self.subjects[0])

        axes = get_timescale_effects(self.hierarchy)
        modes = find_modes(compute_log_likelihood, self.dimension, axes, rng, _MAX_LOG_MASS_GAP)
        return modes.mixture

    def select_draws(self, draws: Draws) -> Draws:
        return draws if self.hierarchy.has_group else {"offset": draws["offset"][:, self.subjects]}

    def to_points(self, draws: Draws) -> Array:
        return self.prior.to_standard_normal(draws[self.name].reshape(-1, self.dimension))

    def compute_features(self, draws: Draws) -> Array:
        return self.to_points(draws)

    def adapt(self, draws: Draws, weights: Array, ess: float, rng: np.random.Generator) -> None:
        """No subject is integrated out, so there is nothing to adapt."""

    def set_particle_count(self, particle_count: int) -> None:
        """An exact likelihood needs no particles."""

    def allocate_particles(self, relative_variances: Array) -> None:
        """An exact likelihood needs no particles."""

    def get_cost(self) -> float:
        return 1.0

    def estimate(self, points: Array, rng: np.random.Generator) -> Estimate:
        draws = self._to_draws(points)
        log_likelihoods = [
            sum_in_log_space(self._compute_log_likelihood_by_start(draws, subject), 1)
            for subject in self.subjects
        ]
        return Estimate(np.sum(log_likelihoods, 0), draws, np.empty((len(points), 0)))


class GroupTarget:
    """The group's variables, whose likelihood is estimated by importance sampling by subject."""

    def __init__(self, bound_model: BoundModel, executor: Executor) -> None:
        self.bound_model = bound_model
        self.hierarchy = bound_model.hierarchy
        self.executor = executor
        self.priors = self.hierarchy.priors
        del self.priors["offset"]
        sizes = [self.hierarchy.shapes[name][0] for name in self.priors]
        self.indices = dict(
            zip(self.priors, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True)
        )
        self.dimension = sum(sizes)
        self.searched_surrogates: list[list[Surrogate]] = [[] for _ in bound_model.subjects]
        self.proposals: list[SubjectProposal] = []
        self.mode_points = np.empty((0, self.dimension))
        self.particle_counts = np.full(len(bound_model.subjects), 4)

    def _map_subjects[T](
        self, function: Callable[[int, np.random.Generator], T], rng: np.random.Generator
    ) -> list[T]:
        """Each subject has its own generator, so that the order of the threads has no effect."""
        subjects = self.bound_model.subjects
        generators = rng.spawn(len(subjects))
        # The first call compiles the kernels, which other threads then share.
        first = function(0, generators[0])
        return [first, *self.executor.map(function, subjects[1:], generators[1:])]

    def _to_draws(self, points: Array) -> Draws:
        return {
            name: prior.from_standard_normal(points[:, self.indices[name]])
            for name, prior in self.priors.items()
        }

    def _get_prior(self, draws: Draws, subject: int) -> EffectsPrior:
        return EffectsPrior.from_draws(self.hierarchy, draws, subject)

    def search_modes(self, rng: np.random.Generator) -> Mixture:
        prior_draws = self._to_draws(rng.normal(size=(500, self.dimension)))
        surrogates = self._map_subjects(
            lambda subject, rng: search_surrogate(
                self.bound_model, subject, self._get_prior(prior_draws, subject), rng
            ),
            rng,
        )
        self.searched_surrogates = [[surrogate] for surrogate in surrogates]

        def compute_log_likelihood(points: Array) -> Array:
            parts = self.executor.map(
                partial(compute_group_log_likelihood, surrogates, self.hierarchy),
                map(self._to_draws, np.array_split(points, _GROUP_TASK_COUNT)),
            )
            return np.concatenate(list(parts))[:, None]

        effects = get_timescale_effects(self.hierarchy)
        axes = [*effects, *self.indices["spread"][self.hierarchy.spread_index[effects]]]
        mixture, _ = find_modes(
            compute_log_likelihood, self.dimension, axes, rng, _MAX_LOG_MASS_GAP
        )
        self.proposals = [SubjectProposal([surrogate]) for surrogate in surrogates]
        equal_masses = np.zeros_like(mixture.log_masses)
        self.mode_points = mixture._replace(log_masses=equal_masses).sample_points(100, rng)
        return mixture

    def select_draws(self, draws: Draws) -> Draws:
        return draws

    def to_points(self, draws: Draws) -> Array:
        return np.hstack(
            [prior.to_standard_normal(draws[name]) for name, prior in self.priors.items()]
        )

    def compute_features(self, draws: Draws) -> Array:
        effects = self.hierarchy.compute_effects(draws)
        return np.hstack([self.to_points(draws), effects.reshape(len(effects), -1)])

    def adapt(self, draws: Draws, weights: Array, ess: float, rng: np.random.Generator) -> None:
        indices = rng.choice(len(weights), 400, p=weights)
        # The proposals must also serve the modes that no draw has visited yet.
        proposed_draws = self._to_draws(
            np.vstack([self.to_points(draws)[indices[:100]], self.mode_points])
        )

        def build_proposal(subject: int, rng: np.random.Generator) -> SubjectProposal:
            prior = self._get_prior(draws, subject)
            effects = prior.compute_effects(draws["offset"][:, [subject]])[:, 0]
            prior = prior.select_draws(indices)
            # The search's surrogate has every mode, and this one is more accurate at those visited.
            local = fit_surrogate(effects, weights, min(ess, 400), prior, rng)
            return SubjectProposal.from_surrogates(
                [*self.searched_surrogates[subject], local],
                self._get_prior(proposed_draws, subject),
            )

        self.proposals = self._map_subjects(build_proposal, rng)

    def set_particle_count(self, particle_count: int) -> None:
        self.particle_counts[:] = particle_count

    def allocate_particles(self, relative_variances: Array) -> None:
        # The variance of a few heavy-tailed weights is underestimated, by about this factor.
        sds = np.sqrt(
            relative_variances / np.maximum(1 - relative_variances / self.particle_counts, 0.3)
        )
        counts = np.ceil(sds * sds.sum() / _LOG_LIKELIHOOD_VARIANCE)
        self.particle_counts = np.clip(counts, *_PARTICLE_COUNT_RANGE).astype(int)

    def get_cost(self) -> float:
        return float(self.particle_counts.mean())

    def estimate(self, points: Array, rng: np.random.Generator) -> Estimate:
        draws = self._to_draws(points)
        estimates = self._map_subjects(
            lambda subject, rng: estimate_subject(
                self.bound_model,
                subject,
                self._get_prior(draws, subject),
                self.proposals[subject],
                int(self.particle_counts[subject]),
                rng,
            ),
            rng,
        )
        log_likelihoods, offsets, variances = (
            np.stack(arrays, 1) for arrays in zip(*estimates, strict=True)
        )
        return Estimate(log_likelihoods.sum(1), {**draws, "offset": offsets}, variances)


def create_targets(bound_model: BoundModel, executor: Executor) -> list[Target]:
    """Return independent targets that make up the posterior, or none if it is too large."""
    hierarchy = bound_model.hierarchy
    subjects = bound_model.subjects
    targets: list[Target]
    if hierarchy.has_spread:
        targets = [GroupTarget(bound_model, executor)]
    elif hierarchy.has_group:
        targets = [EffectsTarget(bound_model, subjects)]
    else:
        targets = [EffectsTarget(bound_model, [subject]) for subject in subjects]
    is_too_large = hierarchy.effect_count > MAX_EFFECT_COUNT or targets[0].dimension > MAX_DIMENSION
    return [] if is_too_large else targets


def concatenate_draws(parts: Iterable[Draws], axis: int = 0) -> Draws:
    """Along axis 1, this joins the draws of independent targets."""
    first, *others = parts
    return {
        name: np.concatenate([values, *(part[name] for part in others)], axis)
        for name, values in first.items()
    }
