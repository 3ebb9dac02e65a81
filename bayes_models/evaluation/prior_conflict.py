"""Find the top-level priors that the data contradict.

Let a variable have posterior mean m and variance v, in units of its normal prior. If its likelihood
is normal too, the likelihood's center lies m / √(1 - v) standard deviations into its prior
predictive distribution. A spread's half-normal prior is treated likewise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import posterior_dataset
from bayes_models.specification.hierarchy import Draws, Hierarchy, ParameterBlock
from bayes_models.trials.labels import format_values

CONFLICT = "prior and data conflict"
_MAX_Z_SCORE = 3.0
# A posterior with several modes can be as wide as its prior, so its variance is capped.
_MAX_VARIANCE = 0.5


class PriorConflicts(NamedTuple):
    masks: dict[str, NDArray[np.bool_]]  # by variable of the posterior: its conflicting elements
    parameter_names: list[str]

    def mark_notes(self, variable_name: str, notes: NDArray[np.str_]) -> NDArray[np.str_]:
        """Return the notes of a variable's elements, with `CONFLICT` at each conflicting one."""
        return np.where(self.masks.get(variable_name, False), CONFLICT, notes)

    def describe_remedy(self) -> list[str]:
        """Return the note for a summary, if there is any conflict."""
        if not self.parameter_names:
            return []
        return [
            f"The data lie far outside the prior of {format_values(self.parameter_names)}, which "
            "pulls the marked estimates toward it. Fit again with priors='wide', or raise that "
            "parameter's own prior scales in priors=; fit.priors() lists their fields."
        ]


def find_prior_conflicts(posterior: Posterior) -> PriorConflicts:
    """Check the group's coefficients and spreads or, without a group, each subject's effects."""
    hierarchy = posterior.bound_model.hierarchy
    draws = posterior.get_draws()
    if hierarchy.has_group:
        is_conflicting = _is_conflicting((draws["coefficient"] - hierarchy.mean) / hierarchy.sd)
    else:
        is_conflicting = _is_conflicting(draws["offset"])
    masks: dict[str, NDArray[np.bool_]] = {}
    names = []
    for name, block in hierarchy.blocks.items():
        is_in_block = _get_block_mask(hierarchy, block)
        if (is_conflicting & is_in_block).any():
            masks |= dict(_find_dependent_elements(posterior, name, is_conflicting & is_in_block))
            names.append(name)
    if hierarchy.has_spread:
        masks["spread"] = _is_conflicting(draws["spread"] / hierarchy.spread_scale)
        for name, block in hierarchy.blocks.items():
            if masks["spread"][hierarchy.spread_index[block.effects]].any():
                names.append(name)
    return PriorConflicts(masks, list(dict.fromkeys(names)))


def _is_conflicting(standardized_draws: Array) -> NDArray[np.bool_]:
    variance = np.minimum(standardized_draws.var(0), _MAX_VARIANCE)
    return abs(standardized_draws.mean(0)) / np.sqrt(1 - variance) > _MAX_Z_SCORE


def _get_block_mask(hierarchy: Hierarchy, block: ParameterBlock) -> NDArray[np.bool_]:
    """Return a mask of the coefficients that belong to `block`."""
    indices = np.append(block.effects, hierarchy.effect_count + block.between_indices)
    return np.isin(np.arange(len(hierarchy.names)), indices)


def _find_dependent_elements(
    posterior: Posterior, name: str, is_conflicting: NDArray[np.bool_]
) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Yield the masks of the top-level variables of `name` that the conflicting entries change."""
    bound_model = posterior.bound_model
    hierarchy = bound_model.hierarchy
    # Starting from the prior mean, no link function is saturated.
    draws: Draws = {
        key: np.zeros_like(value[[0, 0]]) for key, value in posterior.get_draws(1).items()
    }
    # Unequal steps cannot cancel in a contrast.
    step_sizes = np.random.default_rng(0).uniform(0.5, 1, is_conflicting.shape)
    steps = np.outer([0, 1], is_conflicting * step_sizes)
    if hierarchy.has_group:
        draws = {**draws, "coefficient": hierarchy.mean + hierarchy.sd * steps}
    else:
        draws = {**draws, "offset": steps.reshape(draws["offset"].shape)}
    dataset = posterior_dataset.build_posterior_dataset(bound_model, draws, 1)
    has_group_rows = hierarchy.has_group and len(hierarchy.subjects) > 1
    suffix = posterior_dataset.GROUP_SUFFIX if has_group_rows else ""
    for kind in ("", "_slope", "_contrast"):
        if (variable_name := name + kind + suffix) in dataset:
            before, after = dataset[variable_name].to_numpy()[0]
            yield variable_name, ~np.isclose(before, after, rtol=1e-9, atol=0)
