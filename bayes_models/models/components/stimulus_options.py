"""Whether a model describes the stimuli by coordinates, by labels, or not at all."""

from collections.abc import Iterable
from typing import Any

from bayes_models.models.base import Model
from bayes_models.trials import Trials
from bayes_models.trials.default_coordinates import is_default_name

_TABLE_SIMILARITIES = ("constant", "symmetric", "free")


def requests_labels(model: Model, label_parameters: Iterable[str]) -> bool:
    """Whether the model has an option, value or prior that exists only without coordinates."""
    prior_names = () if isinstance(model.priors, str) else model.priors
    return getattr(model, "similarity", None) in _TABLE_SIMILARITIES or any(
        getattr(model, name) != "1" or name in prior_names for name in label_parameters
    )


def resolve_axis_coordinates(coordinates: Any, can_use_llr: bool, trials: Trials) -> Any:
    """Return the coordinates of a model on the log-likelihood axis, or None for column `llr`.

    That column is the exact projection of x and y, so it takes precedence over them.
    """
    if coordinates is not None:
        return coordinates
    if can_use_llr and "llr" in trials.table and all(map(is_default_name, trials.coordinates)):
        return None
    return trials.coordinates or None
