"""Convert the `holdout` argument to a mask over trials."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.evaluation.comparison import cross_validation
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials.filters import match_rows

_USAGE = (
    "holdout= must be a mapping such as {'condition': [2, 3]}, a query such as 'session > 4', a "
    "boolean for each trial, or a proportion of final trials in (0, 1)"
)


def build_holdout_mask(bound_model: BoundModel, holdout: Any) -> NDArray[np.bool_]:
    """Return the scored trials that `holdout` selects, which must be some but not all of them."""
    if isinstance(holdout, Real):
        if not 0 < float(holdout) < 1:
            raise InputError(f"{_USAGE}; got {holdout!r}.")
        return cross_validation.build_folds(bound_model, "later", 1 - float(holdout), 1)[0]
    if isinstance(holdout, Mapping | str):
        try:
            mask = match_rows(bound_model.trials.table.astype(object), holdout, None)
        except InputError as error:
            raise InputError(str(error).replace("where=", "holdout=")) from error
    else:
        mask = np.asarray(holdout)
        if mask.dtype != bool or mask.shape != (len(bound_model.trials),):
            raise InputError(
                f"{_USAGE}; got dtype {mask.dtype} and shape {mask.shape} for "
                f"{len(bound_model.trials):,} trials."
            )
    is_held_out = mask & bound_model.is_scored
    if not is_held_out.any():
        raise InputError("holdout= selects no trial with a response. Compare it with the trials.")
    if is_held_out.sum() == bound_model.is_scored.sum():
        raise InputError("holdout= selects every response. Leave some to fit.")
    return is_held_out
