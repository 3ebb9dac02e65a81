"""A subject's likelihood as a sum of Gaussians, which any normal group integrates in closed form.

If a mixture q approximates the likelihood times a normal reference r, then q / r approximates the
likelihood. Arrays here end in their long axes, which makes NumPy fast on stacks of small matrices.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.inference.mixtures import Mixture, sum_in_log_space
from bayes_models.specification.hierarchy import Draws, Hierarchy

# A component's variance is at most this part of the reference's, so that q / r is integrable.
_MAX_VARIANCE_RATIO = 0.98
# The start of a component that stands for every start.
ANY_START = -1
_MATRIX_COUNT_PER_CHUNK = 3000


class EffectsPrior(NamedTuple):
    """The distribution of one subject's effects and start, under each draw of the group."""

    means: Array  # (draw, effect)
    factors: Array  # (draw, effect, effect): the effects are means + factors @ offsets
    log_start_probabilities: Array  # (draw, start)

    @classmethod
    def from_draws(cls, hierarchy: Hierarchy, draws: Draws, subject: int) -> Self:
        """Without a spread, the distribution is the prior of the effects."""
        means = hierarchy.mean[: hierarchy.effect_count]
        if hierarchy.has_spread:
            means = hierarchy.compute_expected_effects(draws, hierarchy.between[[subject]])[:, 0]
        log_probabilities = compute_log_start_probabilities(hierarchy, draws)
        shape = (len(log_probabilities), hierarchy.effect_count)
        return cls(
            np.broadcast_to(means, shape),
            np.broadcast_to(hierarchy.compute_offset_factor(draws), (*shape, shape[1])),
            log_probabilities,
        )

    def select_draws(self, indices: NDArray | slice) -> Self:
        return type(self)(*(array[indices] for array in self))

    def compute_effects(self, offsets: Array) -> Array:
        """Map (draw, particle, effect) offsets to effects."""
        return self.means[:, None] + offsets @ self.factors.mT

    def compute_reference(self) -> tuple[Array, Array]:
        """Return the mean and the Cholesky factor of the effects, over all draws."""
        deviations = self.means - self.means.mean(0)
        covariance = (deviations.T @ deviations) / len(deviations)
        covariance += (self.factors @ self.factors.mT).mean(0)
        return self.means.mean(0), np.linalg.cholesky(covariance)


def compute_log_start_probabilities(hierarchy: Hierarchy, draws: Draws) -> Array:
    """Return (draw, start), in the order of `BoundModel.sum_log_likelihood_by_start`."""
    draw_count = len(next(iter(draws.values())))
    if not hierarchy.has_start_mixture:
        return np.zeros((draw_count, 1))
    probability = hierarchy.compute_novice_probability(draws)
    return np.log(np.clip(np.column_stack([1 - probability, probability]), 1e-300, 1))


def solve_triangular_stack(matrices: Array, columns: Array) -> tuple[Array, Array]:
    """Return L⁻¹ `columns` and ln det L, for the Cholesky factors L of (row, column, *stack)."""
    size = len(matrices)
    augmented = np.concatenate([matrices, columns], axis=1)
    log_determinants = np.zeros(matrices.shape[2:])
    for index in range(size):
        pivot = np.sqrt(np.maximum(augmented[index, index], 1e-300))
        log_determinants += np.log(pivot)
        row = augmented[index, index + 1 :]
        row /= pivot
        for later in range(index + 1, size):
            # By symmetry, only the upper triangle is needed.
            augmented[later, later:] -= row[later - index - 1] * row[later - index - 1 :]
    return augmented[:, size:], log_determinants


class Surrogate(NamedTuple):
    """Σ exp(log_scale) Normal(effects; mean, covariance), up to a constant factor."""

    log_scales: Array  # (component)
    means: Array  # (component, effect)
    covariances: Array  # (component, effect, effect)
    starts: NDArray[np.intp]  # (component)

    @classmethod
    def from_mixture(
        cls, mixture: Mixture, starts: NDArray[np.intp], mean: Array, factor: Array
    ) -> Self:
        """Divide by the reference Normal(mean, factor factorᵀ), which standardized `mixture`."""
        variances, axes = np.linalg.eigh(mixture.covariances)
        remainders = 1 - np.minimum(variances, _MAX_VARIANCE_RATIO)
        centers = np.einsum("kde,kd->ke", axes, mixture.means)
        basis = factor @ axes
        # The reference integrates each component to its mass.
        log_integrals = (np.log(remainders) - centers**2 / remainders).sum(1) / 2
        return cls(
            mixture.log_masses - log_integrals,
            mean + np.einsum("kde,ke->kd", basis, centers / remainders),
            basis * (1 / remainders - 1)[:, None] @ basis.mT,
            starts,
        )

    def get_log_start_probabilities(self, log_start_probabilities: Array) -> Array:
        """Return (component, draw) from (draw, start)."""
        return np.where(
            self.starts[:, None] == ANY_START, 0.0, log_start_probabilities.T[self.starts]
        )

    def select_components(self, indices: NDArray) -> Self:
        return type(self)(*(array[indices] for array in self))


def compute_group_log_likelihood(
    surrogates: Sequence[Surrogate], hierarchy: Hierarchy, draws: Draws
) -> Array:
    """Return each draw's log-likelihood, up to a constant, with all subjects integrated out."""
    components = Surrogate(*map(np.concatenate, zip(*surrogates, strict=True)))
    counts = [len(surrogate.starts) for surrogate in surrogates]
    subject = np.repeat(np.arange(len(counts)), counts)
    first_indices = np.cumsum(counts) - counts
    draw_count = len(next(iter(draws.values())))
    chunk_count = math.ceil(draw_count * len(subject) / _MATRIX_COUNT_PER_CHUNK)
    covariances = np.ascontiguousarray(components.covariances.transpose(1, 2, 0)[:, :, None])
    totals = []
    for indices in np.array_split(np.arange(draw_count), min(chunk_count, draw_count)):
        chunk = {name: values[indices] for name, values in draws.items()}
        factors = hierarchy.compute_offset_factor(chunk)
        means = hierarchy.compute_expected_effects(chunk)
        deviations = components.means - means[:, subject % means.shape[1]]
        standardized, log_determinants = solve_triangular_stack(
            covariances + (factors @ factors.mT).transpose(1, 2, 0)[..., None],
            deviations.transpose(2, 0, 1)[:, None],
        )
        log_terms = components.log_scales - log_determinants - (standardized[:, 0] ** 2).sum(0) / 2
        log_terms += components.get_log_start_probabilities(
            compute_log_start_probabilities(hierarchy, chunk)
        ).T
        maxima = np.maximum.reduceat(log_terms, first_indices, axis=1)
        sums = np.add.reduceat(np.exp(log_terms - maxima[:, subject]), first_indices, axis=1)
        totals.append((np.log(sums) + maxima).sum(1))
    return np.concatenate(totals)


class Conditional(NamedTuple):
    """A surrogate's posterior of the offsets, under each draw of the group."""

    log_weights: Array  # (component, draw), normalized
    means: Array  # (effect, component, draw)
    precisions: Array  # (effect, effect, component, draw)
    roots: Array  # of the same shape; a component's covariance is rootᵀ root
    log_determinants: Array  # (component, draw), of the inverse roots

    @classmethod
    def from_surrogate(cls, surrogate: Surrogate, prior: EffectsPrior) -> Self:
        effect_count = prior.means.shape[1]
        identity = np.eye(effect_count)[..., None, None]
        whitening = np.linalg.inv(np.linalg.cholesky(surrogate.covariances))
        factors = np.ascontiguousarray(prior.factors.transpose(1, 2, 0))
        # In these coordinates the subject observes `deviations` = `loadings` @ offsets + noise.
        loadings = np.tensordot(whitening, factors, 1).transpose(1, 2, 0, 3)
        deviations = (whitening @ (surrogate.means[..., None] - prior.means.T)).transpose(1, 0, 2)
        precisions = identity + np.einsum("iakn,ibkn->abkn", loadings, loadings)
        shifts = np.einsum("iakn,ikn->akn", loadings, deviations)
        roots, log_determinants = solve_triangular_stack(
            precisions, np.broadcast_to(identity, precisions.shape)
        )
        standardized = np.einsum("abkn,bkn->akn", roots, shifts)
        log_weights = (
            (surrogate.log_scales + np.linalg.slogdet(whitening).logabsdet)[:, None]
            + surrogate.get_log_start_probabilities(prior.log_start_probabilities)
            + (standardized**2 - deviations**2).sum(0) / 2
            - log_determinants
        )
        means = np.einsum("abkn,akn->bkn", roots, standardized)
        log_weights -= sum_in_log_space(log_weights)
        return cls(log_weights, means, precisions, roots, log_determinants)
