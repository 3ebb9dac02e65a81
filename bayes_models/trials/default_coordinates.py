"""Detection of the columns that are coordinates by default."""

import re
from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.trials import association
from bayes_models.trials.coordinates import FloatArray, convert_to_float

_DEFAULT_NAME_PATTERN = re.compile(r"x[0-9]*|y")
# A false positive replaces the stimulus by noise in every model, so the level is strict.
_SIGNIFICANCE_LEVEL = 1e-4
# Below this trial count the independence test cannot reach that level reliably.
_MIN_TEST_TRIAL_COUNT = 50
# Below this trial count real coordinates are too often sorted or consecutive by chance.
_MIN_COUNTER_TRIAL_COUNT = 8


def is_default_name(column: str) -> bool:
    """Whether a column with this name can become a coordinate without being requested."""
    return _DEFAULT_NAME_PATTERN.fullmatch(column) is not None


def iterate_candidates(table: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """Yield the table's columns among (x, y), and then among (x1, x2, ...)."""
    for names in (("x", "y"), (f"x{number}" for number in count(1))):
        if columns := tuple(takewhile(lambda name: name in table, names)):
            yield columns


def find_default_coordinates(table: pd.DataFrame) -> tuple[str, ...]:
    """Return the first candidate columns that describe the stimuli, or an empty tuple.

    The dimensions are tested jointly, so one that is irrelevant to the category is retained.
    """
    if table.empty:
        return ()
    for candidates in iterate_candidates(table):
        values = {name: convert_to_float(table[name]) for name in candidates}
        if table["stimulus"].isna().all() and any(
            0 < np.isfinite(column).mean() < 1 for column in values.values()
        ):
            # Nothing else describes the stimuli, so a model must report the missing values.
            return candidates
        columns = [name for name in candidates if _is_measurement(values[name], table)]
        if candidates[0] in columns and _describes_stimuli([values[c] for c in columns], table):
            return tuple(columns)
    return ()


def is_counter(values: FloatArray, table: pd.DataFrame) -> bool:
    """Whether a column numbers the rows, or increases with time within each session."""
    if len(values) < _MIN_COUNTER_TRIAL_COUNT:
        return False
    is_dense = np.ptp(values) < 2 * len(values) and bool((values % 1 == 0).all())
    if is_dense and pd.Index(values).is_unique:
        return True
    is_same_session = (np.diff(_get_codes(table, "subject")) == 0) & (
        np.diff(_get_codes(table, "session")) == 0
    )
    steps = np.diff(values)[is_same_session]
    return len(steps) >= _MIN_COUNTER_TRIAL_COUNT - 1 and bool(np.mean(steps > 0) > 0.95)


def _is_measurement(values: FloatArray, table: pd.DataFrame) -> bool:
    if not np.isfinite(values).all():
        return False
    return _is_function_of_stimulus(values, table) or not is_counter(values, table)


def _is_function_of_stimulus(values: FloatArray, table: pd.DataFrame) -> bool:
    stimulus = _get_codes(table, "stimulus")
    if (stimulus < 0).any() or not _is_informative(stimulus):
        return False
    return bool(np.ptp(values) > 0 and pd.Series(values).groupby(stimulus).nunique().max() == 1)


def _describes_stimuli(dimensions: list[FloatArray], table: pd.DataFrame) -> bool:
    if not any(np.ptp(values) for values in dimensions):
        return False
    if any(_is_function_of_stimulus(values, table) for values in dimensions):
        return True
    correct_response = _get_codes(table, "correct_response")
    answer = np.where(correct_response >= 0, correct_response, _get_codes(table, "feedback"))
    targets = [
        codes
        for codes in (_get_codes(table, "stimulus"), answer)
        if (codes >= 0).sum() >= _MIN_TEST_TRIAL_COUNT and _is_informative(codes)
    ]
    # The pooled test has more power, but subjects can have opposite mappings.
    stratifications = [np.zeros(len(table), np.int64), _get_codes(table, "subject")]
    return not targets or any(
        association.compute_p_value(dimensions, codes, stratifications) < _SIGNIFICANCE_LEVEL
        for codes in targets
    )


def _is_informative(codes: NDArray[np.int64]) -> bool:
    """Whether the labels both vary and repeat."""
    known_codes = codes[codes >= 0]
    return 2 <= len(pd.unique(known_codes)) <= len(known_codes) / 2


def _get_codes(table: pd.DataFrame, role: str) -> NDArray[np.int64]:
    return table[role].cat.codes.to_numpy(np.int64)
