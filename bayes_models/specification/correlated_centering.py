"""Partially centered coordinates for offsets whose effects are correlated.

With effects x = expected + F z and the Gaussian likelihood of `Centering`, a subject's offsets z
have the precision A = I + F' diag(precision) F given the group. Eliminating them from the last to
the first gives each one's mean and sd given those before it. A coordinate is an offset standardized
by these, so the map is triangular and is the identity at precision 0.
"""

from typing import NamedTuple, Self

import numpy as np

from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.distributions import get_namespace
from bayes_models.specification.parameters import get_static_shape


class _Conditional(NamedTuple):
    """The distribution of one offset, given the earlier ones. Each field is (..., subject, n)."""

    intercept: Tensor  # n = 1
    slopes: Tensor  # n is the number of earlier offsets
    sd: Tensor  # n = 1

    def compute_mean(self, earlier: Tensor) -> Tensor:
        if not get_static_shape(earlier)[-1]:
            return self.intercept
        return self.intercept + (self.slopes * earlier).sum(-1, keepdims=True)


class ConditionalOffsets(NamedTuple):
    conditionals: list[_Conditional]

    @classmethod
    def from_likelihood(cls, factor: Tensor, precision: Tensor, gradient: Tensor) -> Self:
        """`factor` is (..., effect, effect), and the others broadcast to (..., subject, effect).

        `gradient` is the Gaussian log-likelihood's, in the effects at their expected values.
        """
        size = get_static_shape(factor)[-1]
        scaled_rows = precision[..., None] * factor[..., None, :, :]
        matrix = np.eye(size) + factor.mT[..., None, :, :] @ scaled_rows
        vector = gradient @ factor
        conditionals = []
        for index in reversed(range(size)):
            pivot = matrix[..., index, index:]
            row = matrix[..., index, :index]
            conditional = _Conditional(vector[..., index:] / pivot, -row / pivot, pivot**-0.5)
            conditionals.append(conditional)
            matrix = matrix[..., :index, :index] + row[..., None] * conditional.slopes[..., None, :]
            vector = vector[..., :index] - row * conditional.intercept
        return cls(conditionals[::-1])

    def to_offsets(self, coordinates: Tensor) -> Tensor:
        xp = get_namespace(coordinates)
        offsets = coordinates[..., :0]
        for index, conditional in enumerate(self.conditionals):
            deviation = conditional.sd * coordinates[..., index : index + 1]
            offsets = xp.concatenate([offsets, conditional.compute_mean(offsets) + deviation], -1)
        return offsets

    def to_coordinates(self, offsets: Tensor) -> Tensor:
        columns = [
            (offsets[..., index : index + 1] - conditional.compute_mean(offsets[..., :index]))
            / conditional.sd
            for index, conditional in enumerate(self.conditionals)
        ]
        return np.concatenate(columns, -1)

    def compute_log_jacobian(self) -> Tensor:
        """Return that of `to_offsets`, summed over all subjects."""
        sds = [conditional.sd for conditional in self.conditionals]
        return sum(get_namespace(sd).log(sd).sum() for sd in sds)
