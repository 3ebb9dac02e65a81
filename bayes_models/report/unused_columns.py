"""Numeric columns that predict responses although no model uses them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.models.base import Model
from bayes_models.results.exported_columns import get_used_columns
from bayes_models.trials import Trials, association
from bayes_models.trials.coordinates import (
    FloatArray,
    convert_to_float,
    get_trial_coordinates,
)
from bayes_models.trials.default_coordinates import is_counter
from bayes_models.trials.labels import format_values
from bayes_models.trials.table import ROLE_COLUMNS

_SIGNIFICANCE_LEVEL = 1e-4
# These are measured with or after the response, so they cannot be its cause.
_OUTCOME_NAME_PATTERN = re.compile(
    r"(^|[\W_])rts?($|[\W_])|(reaction|response|resp)[\W_]?time|latency|confidence|rating|correct"
    r"|accuracy",
    re.IGNORECASE,
)


def describe_unused_predictors(trials: Trials, models: Iterable[Model]) -> list[str]:
    """Return a warning that names the unused predictors, or an empty list."""
    if not (names := find_unused_predictors(trials, models)):
        return []
    return [
        f"No model uses {format_values(names)}, which predicts responses within a stimulus "
        "category. Its effect can be mistaken for noise or for learning. If it describes the "
        f"stimulus, pass --coordinates {names[0]!r}; if it is a covariate, add it to a formula "
        "such as --bias."
    ]


def find_unused_predictors(trials: Trials, models: Iterable[Model]) -> list[str]:
    """List the numeric columns that are associated with responses, given subject and stimulus."""
    models = [model.resolve_defaults(trials) for model in models]
    table = trials.table
    if (trials.response < 0).all():
        return []
    used_columns = set(ROLE_COLUMNS).union(*(get_used_columns(model, trials) for model in models))
    stimulus = trials.stimulus + 1
    cell = table.groupby(["subject", stimulus], observed=True).ngroup().to_numpy()
    coordinates = next(filter(None, (getattr(m, "coordinates", None) for m in models)), None)
    covariates = np.empty((len(trials), 0))
    if coordinates:
        covariates = get_trial_coordinates(coordinates, trials).values
    names = []
    for name, column in table.items():
        if name in used_columns or column.dtype.kind not in "iuf":
            continue
        values = convert_to_float(column)
        is_scored = np.isfinite(values) & (trials.response >= 0)
        if not is_scored.any() or _is_outcome(name, values, trials) or _is_time(values, trials):
            continue
        residuals = _compute_residuals(values[is_scored], covariates[is_scored], cell[is_scored])
        p_value = association.compute_p_value(
            [residuals], trials.response[is_scored], [stimulus[is_scored], cell[is_scored]]
        )
        if p_value < _SIGNIFICANCE_LEVEL:
            names.append(name)
    return names


def _is_outcome(name: str, values: FloatArray, trials: Trials) -> bool:
    """Whether the column is named as an outcome, or recodes the response, such as a key code."""
    if _OUTCOME_NAME_PATTERN.search(name):
        return True
    keys = [trials.subject, trials.response, trials.correct_response, trials.feedback]
    return bool(pd.Series(values).groupby(keys).nunique().max() <= 1)


def _is_time(values: FloatArray, trials: Trials) -> bool:
    """Whether the column counts rows or blocks, which predicts responses if subjects learn."""
    is_same_session = (np.diff(trials.subject) == 0) & (np.diff(trials.session) == 0)
    is_nondecreasing = not (np.diff(values)[is_same_session] < 0).any()
    return is_nondecreasing or (
        bool(np.isfinite(values).all()) and is_counter(values, trials.table)
    )


def _compute_residuals(
    values: FloatArray, covariates: FloatArray, cell: NDArray[np.intp]
) -> FloatArray:
    """Regress the values on an intercept and the covariates within each cell."""
    residuals = values - pd.Series(values).groupby(cell).transform("mean").to_numpy()
    if covariates.shape[1]:
        for rows in pd.Series(cell).groupby(cell).indices.values():
            centered = covariates[rows] - covariates[rows].mean(0)
            residuals[rows] -= centered @ np.linalg.lstsq(centered, residuals[rows])[0]
    # Rounding errors of a column that the covariates determine must not be ranked.
    return np.where(np.abs(residuals) > 1e-3 * values.std(), residuals, 0.0)
