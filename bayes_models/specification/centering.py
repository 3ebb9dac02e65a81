"""Partially centered coordinates for the hierarchy, adapted to each subject's likelihood.

If the likelihood of an effect x were Gaussian, exp(weighted_mean x - precision x² / 2), then given
the group's mean and spread x would be Gaussian too. The sampler's coordinate is x standardized by
that Gaussian. With precision 0 this is the non-centered form, and with a large precision the
centered form. The group's mean, given its spread, is treated likewise, which removes the funnel
that it has when subjects are few. A fixed matrix for each subject then decorrelates their effects.
All are changes of variables: they affect speed, never the posterior.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np

from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.correlated_centering import ConditionalOffsets
from bayes_models.specification.distributions import Gaussian, LogitBeta
from bayes_models.specification.hierarchy import Draws, Hierarchy
from bayes_models.specification.parameters import Values, get_static_shape

# The prior of each coordinate depends only on the flat variables before it in this order.
_DEPENDENCY_ORDER = ("novice_logit", "correlation_logit", "spread", "coefficient", "offset")


class Centering(NamedTuple):
    """The natural parameters of a Gaussian approximation to each effect's likelihood."""

    precision: Tensor  # (subject, effect)
    weighted_mean: Tensor  # (subject, effect): the precision times the mean

    def to_data(self) -> dict[str, Tensor]:
        """Return the arrays by their names in the PyMC model, which saved fits also hold."""
        return {"precision": self.precision, "pull": self.weighted_mean}

    @classmethod
    def from_data(cls, data: Mapping[str, Tensor]) -> Self:
        """Invert `to_data`. A hierarchy without spreads has no such data."""
        return cls(data.get("precision", 0.0), data.get("pull", 0.0))

    @classmethod
    def create_non_centered(cls, hierarchy: Hierarchy) -> Self:
        shape = (len(hierarchy.subjects), hierarchy.effect_count)
        return cls(np.zeros(shape), np.zeros(shape))

    @classmethod
    def from_gradients(cls, hierarchy: Hierarchy, draws: Draws, offset_gradients: Array) -> Self:
        """Regress the log-likelihood's gradients on the effects, over `draws`.

        `offset_gradients` are those of the non-centered log posterior density.
        """
        effects = hierarchy.compute_effects(draws)
        # The standard normal prior contributes -offset to the gradient.
        inverse_factor = np.linalg.inv(hierarchy.compute_offset_factor(draws))
        gradients = (offset_gradients + draws["offset"]) @ inverse_factor
        deviation = effects - effects.mean(0)
        slope = (deviation * gradients).mean(0) / np.maximum(deviation.var(0), 1e-300)
        precision = np.maximum(-slope, 0.0)
        weighted_mean = gradients.mean(0) + precision * effects.mean(0)
        # Where the likelihood is flat, a constant gradient would shift the coordinates without
        # bound as the spread grows.
        max_deviation = 10 * np.sqrt(precision)
        center = precision * effects.mean(0)
        return cls(
            precision, np.clip(weighted_mean, center - max_deviation, center + max_deviation)
        )

    def _compute_offset_prior(self, expected: Tensor, spread: Tensor) -> Gaussian:
        """Return the prior of a coordinate, which standardizes it to the non-centered offset."""
        sd = (1 + self.precision * spread**2) ** 0.5
        return Gaussian(spread * (self.precision * expected - self.weighted_mean) / sd, sd)

    def compute_group_prior(self, mean: Tensor, sd: Tensor, spread: Tensor) -> Gaussian:
        """Return the prior of the coefficients' coordinates: at precision 0, `mean` and `sd`."""
        weight = 1 / (1 + self.precision * spread[..., None, :] ** 2)
        precision = (self.precision * weight).sum(-2)
        weighted_mean = (self.weighted_mean * weight).sum(-2)
        effect_count = get_static_shape(self.precision)[1]
        coefficient_count = get_static_shape(mean)[0]
        if effect_count < coefficient_count:
            # Between-subject coefficients are not reparameterized.
            padding = np.eye(effect_count, coefficient_count)
            precision = precision @ padding
            weighted_mean = weighted_mean @ padding
        standard = Centering(precision, weighted_mean)._compute_offset_prior(mean, sd)
        return Gaussian(mean + sd * standard.mean, sd * standard.sd)

    def _compute_coordinate_prior(
        self, hierarchy: Hierarchy, name: str, prior: Gaussian, variables: Values
    ) -> Gaussian:
        """Return the prior of the coordinates of flat variable `name`, which itself has `prior`."""
        if not hierarchy.has_spread or name == "spread":
            return prior
        spread = hierarchy.get_offset_scale(variables)
        if name == "coefficient":
            return self.compute_group_prior(prior.mean, prior.sd, spread)
        expected = hierarchy.compute_expected_effects(variables)
        centering = self
        if hierarchy.has_correlations:
            # `restore_correlated_offsets` centers the others.
            is_independent = ~np.isin(range(hierarchy.effect_count), hierarchy.correlated_effects)
            centering = Centering(*(array * is_independent for array in self))
        return centering._compute_offset_prior(expected, spread[..., None, :])

    def _condition_offsets(self, hierarchy: Hierarchy, variables: Values) -> ConditionalOffsets:
        indices = hierarchy.correlated_effects
        spread = hierarchy.get_offset_scale(variables)[..., indices]
        expected = hierarchy.compute_expected_effects(variables)
        return ConditionalOffsets.from_likelihood(
            spread[..., None] * hierarchy.compute_correlation_factor(variables),
            self.precision[:, indices],
            (self.weighted_mean - self.precision * expected)[..., indices],
        )

    def restore_correlated_offsets(
        self, hierarchy: Hierarchy, variables: Values
    ) -> tuple[Tensor, Tensor]:
        """Complete `to_variables`, which leaves correlated offsets as standard normal coordinates.

        Returns all offsets, and the term that makes the density of those coordinates their prior.
        """
        indices = hierarchy.correlated_effects
        conditional_offsets = self._condition_offsets(hierarchy, variables)
        coordinates = variables["offset"][..., indices]
        offsets = conditional_offsets.to_offsets(coordinates)
        log_ratio = (coordinates**2 - offsets**2).sum() / 2
        selection = np.eye(hierarchy.effect_count)[indices]
        return (
            variables["offset"] * (1 - selection.sum(0)) + offsets @ selection,
            log_ratio + conditional_offsets.compute_log_jacobian(),
        )

    def to_coordinates(self, hierarchy: Hierarchy, draws: Draws) -> dict[str, Array]:
        """Return the coordinates of each flat variable, in the order of `hierarchy.shapes`."""
        coordinates = {}
        for name, prior in hierarchy.priors.items():
            if isinstance(prior, LogitBeta):
                coordinates[name] = draws[name]
                continue
            coordinate_prior = self._compute_coordinate_prior(hierarchy, name, prior, draws)
            coordinates[name] = prior.convert_to(coordinate_prior, draws[name])
        if hierarchy.has_correlations:
            indices = hierarchy.correlated_effects
            coordinates["offset"][..., indices] = self._condition_offsets(
                hierarchy, draws
            ).to_coordinates(draws["offset"][..., indices])
        return coordinates

    def to_variables(
        self, hierarchy: Hierarchy, get_coordinates: Callable[[str, Gaussian | LogitBeta], Tensor]
    ) -> dict[str, Tensor]:
        """Invert `to_coordinates`. `get_coordinates` takes a name and the coordinates' prior."""
        priors = hierarchy.priors
        variables: dict[str, Tensor] = {}
        for name in sorted(priors, key=_DEPENDENCY_ORDER.index):
            prior = priors[name]
            if isinstance(prior, LogitBeta):
                variables[name] = get_coordinates(name, prior)
                continue
            coordinate_prior = self._compute_coordinate_prior(hierarchy, name, prior, variables)
            coordinates = get_coordinates(name, coordinate_prior)
            variables[name] = coordinate_prior.convert_to(prior, coordinates)
        return {name: variables[name] for name in priors}


def compute_decorrelation_blocks(points: Array, gradients: Array) -> Array:
    """Return symmetric square roots of each subject's covariance, from (draw, subject, effect).

    The covariance is the geometric mean of the points' and the inverse of the gradients'. For a
    Gaussian that is exact with any sample larger than the dimension.
    """
    point_covariance = _compute_covariance(points)
    gradient_covariance = _compute_covariance(gradients)
    root = _compute_matrix_power(point_covariance, 0.5)
    return _compute_matrix_power(
        root @ _compute_matrix_power(root @ gradient_covariance @ root, -0.5) @ root, 0.5
    )


def _compute_covariance(draws: Array) -> Array:
    deviation = np.moveaxis(draws - draws.mean(0), 0, 1)
    covariance = deviation.mT @ deviation / len(draws)
    return covariance + (1e-3 * covariance + 1e-12) * np.eye(draws.shape[-1])


def _compute_matrix_power(matrices: Array, exponent: float) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    eigenvalues = np.maximum(eigenvalues, 1e-12 * eigenvalues[..., -1:])
    return np.ascontiguousarray(
        eigenvectors * eigenvalues[..., None, :] ** exponent @ eigenvectors.mT
    )
