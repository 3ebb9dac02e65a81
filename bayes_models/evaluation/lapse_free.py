"""A bound model without its lapses, for quantities that describe perception and learning."""

import numpy as np

from bayes_models.common.types import Array
from bayes_models.specification.bound_model import BoundModel


class LapseFreeModel:
    def __init__(self, original: BoundModel) -> None:
        self.bound_model = original
        if original.model.has_lapses:
            self.bound_model = BoundModel(
                original.model.with_values({"lapse": 0.0, "lapses": "shared"}),
                original.trials,
                original.design_matrices,
                is_restored=True,
            )
        self._lapse_indices = [
            index
            for name, block in original.hierarchy.blocks.items()
            if name not in self.bound_model.hierarchy.blocks
            for index in block.effects.flat
        ]

    def convert_effects(self, effects: Array) -> Array:
        """Return the effects of `bound_model`, from those of the original model."""
        return np.delete(effects, self._lapse_indices, axis=1)
