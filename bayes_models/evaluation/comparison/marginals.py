"""One subject's marginal likelihoods, with and without their held-out responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation.comparison.reweighting import LogRatios
from bayes_models.inference.mixtures import compute_ess, sum_in_log_space, temper_weights
from bayes_models.inference.subject_sampling import (
    Particles,
    SubjectProposal,
    compute_log_weights,
    fit_surrogate,
    search_surrogate,
)
from bayes_models.inference.surrogates import EffectsPrior, Surrogate
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws, append_novice

# A low ESS for each posterior draw, which limits the components of a surrogate and so its cost.
_DRAW_EFFICIENCY = 0.2
_ADAPTATION_DRAW_COUNT = 500
_ADAPTATION_PARTICLE_COUNT = 6
_MAX_ADAPTATION_ROUND_COUNT = 5
_MIN_ADAPTATION_EFFICIENCY = 0.12


@dataclass(frozen=True)
class HeldOutUnit:
    """Some trials of one subject, which are held out together."""

    bound_model: BoundModel
    subject: int
    is_held_out: NDArray[np.bool_]  # (the subject's trial)
    # It treats the held-out responses as missed. None if that leaves the subject no response.
    training_model: BoundModel | None

    def build_trial_mask(self) -> NDArray[np.bool_]:
        """Return `is_held_out` over all subjects' trials."""
        mask = np.zeros(len(self.bound_model.trials), bool)
        mask[self.bound_model.trials.get_subject_slice(self.subject)] = self.is_held_out
        return mask

    def build_prior(self, draws: Draws) -> EffectsPrior:
        return EffectsPrior.from_draws(self.bound_model.hierarchy, draws, self.subject)

    @property
    def changes_training_trials(self) -> bool:
        """Whether hiding the held-out responses changes the likelihood of the others."""
        subject_slice = self.bound_model.trials.get_subject_slice(self.subject)
        is_training = self.bound_model.is_scored[subject_slice] & ~self.is_held_out
        return self.bound_model.learns_from_responses and bool(
            is_training[self.is_held_out.argmax() :].any()
        )

    def sum_training_and_held_out(self, effects: Array) -> Array:
        """Return (draw, start): the training trials' log-likelihood plus the held-out trials'."""
        assert self.training_model is not None
        bound_model = self.bound_model
        has_mixture = bound_model.hierarchy.has_start_mixture
        starts = [append_novice(effects, start) for start in (False, True)] if has_mixture else None
        held_out = [
            np.concatenate(
                [
                    batch[:, self.is_held_out].sum(1)
                    for batch in bound_model.iterate_log_likelihood(start_effects, self.subject)
                ]
            )
            for start_effects in starts or [effects]
        ]
        training = self.training_model.sum_log_likelihood_by_start(effects, self.subject)
        return training + np.column_stack(held_out)


def _split_halves(draw_count: int) -> list[slice]:
    return [slice(None, draw_count // 2), slice(draw_count // 2, None)]


def _compute_weights(
    bound_model: BoundModel, subject: int, prior: EffectsPrior, particles: Particles
) -> Array:
    return compute_log_weights(
        lambda effects: bound_model.sum_log_likelihood_by_start(effects, subject), prior, particles
    )


def _adapt_surrogate(
    bound_model: BoundModel,
    subject: int,
    prior: EffectsPrior,
    initial: Sequence[Surrogate],
    rng: np.random.Generator,
) -> Surrogate:
    """Refit a surrogate to its own weighted particles, until their weights need no tempering."""
    prior = prior.select_draws(rng.integers(len(prior.means), size=_ADAPTATION_DRAW_COUNT))
    surrogates = initial
    for _ in range(_MAX_ADAPTATION_ROUND_COUNT):
        proposal = SubjectProposal.from_surrogates(surrogates, prior)
        particles = proposal.sample_particles(prior, _ADAPTATION_PARTICLE_COUNT, rng)
        log_weights = _compute_weights(bound_model, subject, prior, particles).ravel()
        weights, exponent = temper_weights(
            log_weights - log_weights.max(), _MIN_ADAPTATION_EFFICIENCY * len(log_weights)
        )
        effects = prior.compute_effects(particles.offsets).reshape(len(weights), -1)
        surrogates = [fit_surrogate(effects, weights, float(compute_ess(weights)), prior, rng)]
        if exponent == 1:
            break
    return surrogates[0]


@dataclass(frozen=True)
class MarginalEstimator:
    """Integrates a subject's effects out of their likelihoods, at any draws of the group.

    Each half of the draws has its own proposal, fitted to the other half of the fit's draws. A
    proposal would overrate the draws that it was fitted to, and these serve as particles.
    """

    unit: HeldOutUnit
    proposals: Sequence[SubjectProposal]  # empty if the subject has no effects of their own
    particle_count: int

    @classmethod
    def from_fit(
        cls,
        unit: HeldOutUnit,
        draws: Draws,
        particle_count: int,
        rng: np.random.Generator,
        is_adapted: bool,
    ) -> MarginalEstimator:
        """With `is_adapted`, particles refine the proposal that the posterior's `draws` give."""
        bound_model = unit.bound_model
        subject = unit.subject
        hierarchy = bound_model.hierarchy
        if not hierarchy.has_independent_subjects:
            return cls(unit, [], 1)
        prior = unit.build_prior(draws)
        effects = hierarchy.compute_subject_effects(draws, subject)[:, : hierarchy.effect_count]
        fitted = []
        for half in reversed(_split_halves(len(effects))):
            count = len(effects[half])
            weights = np.full(count, 1 / count)
            fitted.append(
                fit_surrogate(effects[half], weights, count * _DRAW_EFFICIENCY, prior, rng)
            )
        shared = [_adapt_surrogate(bound_model, subject, prior, fitted, rng)] if is_adapted else []
        if unit.training_model is not None:
            # Fewer trials can support a mode that the whole posterior lacks.
            initial = [*fitted, search_surrogate(unit.training_model, subject, prior, rng)]
            shared.append(_adapt_surrogate(unit.training_model, subject, prior, initial, rng))
        proposals = [
            SubjectProposal.from_surrogates([surrogate, *shared], prior) for surrogate in fitted
        ]
        return cls(unit, proposals, particle_count)

    def compute_log_ratios(
        self, draws: Draws, rng: np.random.Generator, is_refit: bool = False
    ) -> LogRatios:
        """Estimate the ratios at `draws` of the fit or, with `is_refit`, of a fit without the unit.

        Each draw's own effects are one of its particles, which makes the inverse of the marginal
        likelihood that it conditions on unbiased.
        """
        unit = self.unit
        prior = unit.build_prior(draws)
        hierarchy = unit.bound_model.hierarchy
        draw_count, effect_count = prior.means.shape
        if not self.proposals:
            # Under complete pooling a draw fixes the subject's effects.
            effects = hierarchy.compute_subject_effects(draws, unit.subject)[:, :effect_count]
            particles = Particles(
                np.zeros((draw_count, 1, effect_count)), np.zeros((draw_count, 1))
            )
            return self._evaluate_particles(prior._replace(means=effects), particles)
        has_own_effects = not is_refit or unit.training_model is not None
        offsets = hierarchy.get_offsets(draws)[:, unit.subject]
        parts = []
        for half, proposal in zip(_split_halves(draw_count), self.proposals, strict=True):
            half_prior = prior.select_draws(half)
            particles = proposal.sample_particles(
                half_prior, self.particle_count, rng, offsets[half] if has_own_effects else None
            )
            parts.append(self._evaluate_particles(half_prior, particles))
        return LogRatios(*np.hstack(parts))

    def _evaluate_particles(self, prior: EffectsPrior, particles: Particles) -> LogRatios:
        unit = self.unit

        def average_weights(log_weights: Array) -> Array:
            return sum_in_log_space(log_weights, 1) - np.log(self.particle_count)

        observed = average_weights(
            _compute_weights(unit.bound_model, unit.subject, prior, particles)
        )
        if unit.training_model is None:
            return LogRatios(observed, observed)
        training = average_weights(
            _compute_weights(unit.training_model, unit.subject, prior, particles)
        )
        predicted = (
            average_weights(compute_log_weights(unit.sum_training_and_held_out, prior, particles))
            if unit.changes_training_trials
            else observed
        )
        return LogRatios(observed - training, predicted - training)
