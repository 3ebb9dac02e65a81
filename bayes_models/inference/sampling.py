"""Adaptation of the sampler's coordinates, and runs of NUTS in them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_models.common.types import Array
from bayes_models.inference.density import Density
from bayes_models.inference.nutpie_adapter import run_nuts
from bayes_models.specification.centering import Centering, compute_decorrelation_blocks
from bayes_models.specification.hierarchy import Draws, Hierarchy

# Beyond this many effects a subject, decorrelating them costs more than it saves.
_MAX_BLOCK_SIZE = 64
# Correlated offsets take a matrix for each draw and subject.
_CHUNK_DRAW_COUNT = 200


class Chains(NamedTuple):
    draws: Draws  # with concatenated chains
    statistics: xr.Dataset  # the sampler's, by chain and draw

    @property
    def length(self) -> int:
        return self.statistics.sizes["draw"]

    def concatenate(self, later: Chains) -> Chains:
        """Append each chain of a `later` run. R-hat then compares the runs too."""
        draws = {}
        for name, values in self.draws.items():
            shape = values.shape[1:]
            parts = [run.draws[name].reshape(-1, run.length, *shape) for run in (self, later)]
            draws[name] = np.concatenate(parts, axis=1).reshape(-1, *shape)
        statistics = xr.concat([self.statistics, later.statistics], "draw")
        return Chains(draws, statistics.assign_coords(draw=range(self.length + later.length)))


@dataclass(frozen=True)
class Sampler:
    """A density in some coordinates. Its methods take and return non-centered `Draws`."""

    density: Density
    hierarchy: Hierarchy
    centering: Centering

    @classmethod
    def from_non_centered(cls, density: Density, hierarchy: Hierarchy) -> Self:
        centering = Centering.create_non_centered(hierarchy)
        non_centered = (
            Density(density.model, density.log_density)
            if density.data or density.blocks.size
            else density
        )
        return cls(non_centered, hierarchy, centering)

    def adapt(self, draws: Draws) -> Self:
        """Return the sampler in coordinates adapted to the region of `draws`."""
        draws = {name: values[:: math.ceil(len(values) / 400)] for name, values in draws.items()}
        sampler = self.from_non_centered(self.density, self.hierarchy)
        if self.hierarchy.has_spread:
            _, offset_gradients = sampler._compute_last_block(draws)
            centering = Centering.from_gradients(self.hierarchy, draws, offset_gradients)
            density = sampler.density.with_data(centering.to_data())
            sampler = replace(sampler, density=density, centering=centering)
        points, gradients = sampler._compute_last_block(draws)
        if points.shape[-1] > min(len(points) / 2, _MAX_BLOCK_SIZE):
            return sampler
        blocks = compute_decorrelation_blocks(points, gradients)
        return replace(sampler, density=replace(sampler.density, blocks=blocks))

    def _compute_last_block(self, draws: Draws) -> tuple[Array, Array]:
        """Return the last flat variable's points and gradients: (draw, subject or 1, entry)."""
        points = self.to_points(draws)
        name = list(self.hierarchy.shapes)[-1]
        gradients = np.array([self.density(point)[1] for point in points])
        shape = (len(points), -1, self.hierarchy.shapes[name][-1])
        return self._split_points(points)[name].reshape(shape), self._split_points(gradients)[
            name
        ].reshape(shape)

    def scatter_draws(
        self, draws: Draws, draw_count: int, width: float, rng: np.random.Generator
    ) -> Draws:
        """Return perturbed `draws`. Offsets move by up to `width` in the sampler's coordinates."""
        points = rng.choice(self.to_points(draws), draw_count)
        for name, part in self._split_points(points).items():
            step_scale = {"coefficient": self.hierarchy.sd / 10, "offset": 1.0}.get(name, 0.3)
            part += width * step_scale * rng.uniform(-1, 1, part.shape)
        return self.to_draws(points)

    def run(self, initial_draws: Draws, **settings: Any) -> Chains:
        points, statistics = run_nuts(self.density, self.to_points(initial_draws), **settings)
        return Chains(self.to_draws(points.reshape(-1, points.shape[-1])), statistics)

    def to_points(self, draws: Draws) -> Array:
        """Return (draw, coordinate): the vectors that `density` takes."""
        coordinates = self.centering.to_coordinates(self.hierarchy, draws)
        if self.hierarchy.has_spread:
            # PyMC unconstrains a positive variable by its logarithm.
            coordinates["spread"] = np.log(coordinates["spread"])
        points = np.hstack([values.reshape(len(values), -1) for values in coordinates.values()])
        return _multiply_blocks(np.linalg.inv(self.density.blocks), points)

    def to_draws(self, points: Array) -> Draws:
        coordinates = self._split_points(_multiply_blocks(self.density.blocks, points))
        if self.hierarchy.has_spread:
            coordinates["spread"] = np.exp(coordinates["spread"])
        draws = self.centering.to_variables(self.hierarchy, lambda name, _: coordinates[name])
        if self.hierarchy.has_correlations:
            for start in range(0, len(points), _CHUNK_DRAW_COUNT):
                chunk = {
                    name: values[start : start + _CHUNK_DRAW_COUNT]
                    for name, values in draws.items()
                }
                chunk["offset"][:], _ = self.centering.restore_correlated_offsets(
                    self.hierarchy, chunk
                )
        return draws

    def _split_points(self, points: Array) -> dict[str, Array]:
        shapes = self.hierarchy.shapes
        boundaries = np.cumsum([math.prod(shape) for shape in shapes.values()])
        parts = zip(shapes, np.split(points, boundaries[:-1], axis=1), strict=True)
        return {name: part.reshape(len(points), *shapes[name]) for name, part in parts}


def _multiply_blocks(blocks: Array, points: Array) -> Array:
    block_count, block_size, _ = blocks.shape
    if not block_count:
        return points
    parts = (
        points[:, -block_count * block_size :]
        .reshape(len(points), block_count, block_size)
        .swapaxes(0, 1)
        @ blocks
    )
    return np.hstack(
        [points[:, : -block_count * block_size], parts.swapaxes(0, 1).reshape(len(points), -1)]
    )
