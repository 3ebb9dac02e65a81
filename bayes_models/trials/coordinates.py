"""Stimulus coordinates, computed from column expressions or from a mapping by stimulus."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import find_label, format_values

if TYPE_CHECKING:
    from bayes_models.trials.table import Trials

type FloatArray = NDArray[np.float64]

_TRANSFORMS = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt, "tanh": np.tanh}
_CALL_PATTERN = re.compile(rf"({'|'.join(_TRANSFORMS)})\((.+)\)")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_SCALING_PATTERN = re.compile(
    rf"(?:(?P<factor>{_NUMBER})\s*\*\s*)?(?P<column>.+?)(?:\s*/\s*(?P<divisor>{_NUMBER}))?"
)
# Beyond this, tanh is within 1e-4 of its limit.
_MAX_TANH_ARGUMENT = 5.0
_MAX_DISCRETE_STIMULUS_COUNT = 100


class Points(NamedTuple):
    """Coordinate values with the name of each dimension."""

    values: FloatArray  # (trial or stimulus, dimension)
    dimensions: tuple[str, ...]

    @property
    def mean(self) -> FloatArray:
        return self.values.mean(0)

    @property
    def sd(self) -> FloatArray:
        sd = self.values.std(0)
        return np.where(sd > 0, sd, 1.0)

    @property
    def overall_sd(self) -> float:
        return float(np.sqrt(np.mean(self.sd**2)))


def get_trial_coordinates(coordinates: Any, trials: Trials) -> Points:
    """Return one point per trial, from column expressions or a mapping by stimulus label."""
    if not coordinates:
        raise InputError(
            "These trials have no coordinates. Pass coordinates= with column expressions, such as "
            "'x' or ['log(length)', 'angle'], or with a mapping from each stimulus to its point."
        )
    if isinstance(coordinates, Mapping):
        keys = list(coordinates)
        rows = [np.atleast_1d(coordinates[keys[find_label(keys, s)]]) for s in trials.stimuli]
        values = np.array(rows, float)[trials.stimulus]
        return Points(values, tuple(f"x{index + 1}" for index in range(values.shape[1])))
    expressions = normalize_expressions(coordinates)
    columns = [evaluate_expression(expression, trials.table) for expression in expressions]
    return Points(np.column_stack(columns), expressions)


def get_stimulus_coordinates(coordinates: Any, trials: Trials) -> Points:
    """Return one point per stimulus. A stimulus that never occurs gets the others' mean."""
    values, dimensions = get_trial_coordinates(coordinates, trials)
    stimulus_codes, first_rows = np.unique(trials.stimulus, return_index=True)
    table = np.tile(values[first_rows].mean(0), (len(trials.stimuli), 1))
    table[stimulus_codes] = values[first_rows]
    if not np.allclose(table[trials.stimulus], values, rtol=1e-6, atol=0):
        raise InputError(
            f"{format_values(dimensions)} varies between trials of one stimulus. For continuous "
            "stimuli use KernelLearner; otherwise read the trials with "
            f"stimulus={list(dimensions)}."
        )
    return Points(table, dimensions)


def is_discrete(coordinates: Any, trials: Trials) -> bool:
    """Whether each stimulus label has exactly one point."""
    try:
        has_labels = bool((trials.stimulus >= 0).all())
        return has_labels and bool(get_stimulus_coordinates(coordinates, trials))
    except InputError:
        return False


def is_continuous(coordinates: Any, trials: Trials) -> bool:
    """Whether there are too many distinct points for a table with one row per point."""
    return bool(coordinates) and (
        len(trials.stimuli) > _MAX_DISCRETE_STIMULUS_COUNT or not is_discrete(coordinates, trials)
    )


def normalize_expressions(coordinates: str | Sequence[str]) -> tuple[str, ...]:
    """Convert one column expression, or several, to a tuple."""
    expressions = tuple(coordinates) if pd.api.types.is_list_like(coordinates) else (coordinates,)
    if isinstance(coordinates, dict) or not all(isinstance(entry, str) for entry in expressions):
        raise InputError(
            "coordinates= must be column expressions, such as 'x' or ['log(length)', 'angle']; "
            f"got {coordinates!r}."
        )
    return tuple(str(expression) for expression in expressions)


class Transform(NamedTuple):
    """A function of a column, which a `factor` before it or a `divisor` after it may scale."""

    name: str
    factor: str | None
    divisor: str | None

    def format_expression(self, column: str) -> str:
        prefix = f"{self.factor} * " if self.factor else ""
        suffix = f" / {self.divisor}" if self.divisor else ""
        return f"{self.name}({prefix}{column}{suffix})"


def parse_expression(expression: str, table: pd.DataFrame) -> tuple[Transform | None, str]:
    """Split an expression such as "log(length)" into its transform, if any, and its column."""
    call = None if expression in table else _CALL_PATTERN.fullmatch(expression)
    if not call:
        return None, expression
    argument = call[2].strip()
    scaling = None if argument in table else _SCALING_PATTERN.fullmatch(argument)
    if not scaling:
        return Transform(call[1], None, None), argument
    return Transform(call[1], scaling["factor"], scaling["divisor"]), scaling["column"]


def evaluate_expression(expression: str, table: pd.DataFrame) -> FloatArray:
    """Compute a column expression on every trial. No user code is evaluated."""
    transform, column = parse_expression(expression, table)
    if column not in table:
        raise InputError(
            f"There is no column {column!r}, only {format_values(list(table), 40)}. A coordinate "
            f"is a column, or one of {list(_TRANSFORMS)} of a column, as in 'tanh(5 * contrast)'."
        )
    values = convert_to_float(table[column])
    if invalid_count := (~np.isfinite(values)).sum():
        raise InputError(
            f"{column!r} is empty or not a number on {invalid_count:,} trials. Fill it in."
        )
    return _apply_transform(transform, column, values) if transform else values


def _apply_transform(transform: Transform, column: str, values: FloatArray) -> FloatArray:
    expression = transform.format_expression(column)
    factor = float(transform.factor or 1)
    divisor = float(transform.divisor or 1)
    if not (0 < factor < np.inf and 0 < divisor < np.inf):
        raise InputError(f"The number in {expression} must be positive and finite.")
    with np.errstate(all="ignore"):
        result = _TRANSFORMS[transform.name](values * factor / divisor)
    if (is_invalid := ~np.isfinite(result)).any():
        invalid_values = values[is_invalid]
        problem = (
            "is 0 or less. Use log1p or sqrt, which accept 0"
            if invalid_values.min() == 0
            else f"is as low as {invalid_values.min():g}. Use tanh, which accepts either sign"
        )
        raise InputError(
            f"{expression} does not exist on {len(invalid_values):,} trials, where {column!r} "
            f"{problem}, or a column in which those stimuli have a small positive value."
        )
    if transform.name == "tanh":
        magnitudes = abs(values[values != 0])
        is_saturated = magnitudes * factor / divisor > _MAX_TANH_ARGUMENT
        if len(np.unique(magnitudes[is_saturated])) > 1 and is_saturated.mean() > 0.5:
            raise InputError(
                f"{expression} is 1 or -1 on most trials, since {column!r} reaches "
                f"{magnitudes.max():g}. Scale it, as in "
                f"'tanh({column} / {np.median(magnitudes):.3g})'."
            )
    return result


def convert_to_float(column: pd.Series) -> FloatArray:
    """Convert a column to floats, with NaN for each value that is not a number."""
    if column.dtype.kind not in "iufb":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)
