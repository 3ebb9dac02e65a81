"""A column of the trials that says which subjects are novices."""

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.trials import Trials
from bayes_models.trials.column_names import normalize_column_name
from bayes_models.trials.labels import casefold_label, convert_to_text, format_values

_PRACTICED_WORDS = ("practised", "practiced", "trained", "experienced", "expert")
_NAMED_LABELS = {"novice": True, "naive": True, "naïve": True} | dict.fromkeys(
    _PRACTICED_WORDS, False
)
_BOOLEAN_LABELS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "0"), False
)
_EXPECTED_VALUES = "True/False, 1/0, yes/no or novice/practised"


def read_novice_column(trials: Trials, column: str) -> NDArray[np.bool_]:
    """Return whether each subject is a novice. A subject may leave some of their cells empty."""
    cells = convert_to_text(trials.table[column])
    labels = [casefold_label(label) for label in cells.cat.categories]
    meanings = _NAMED_LABELS | _BOOLEAN_LABELS
    codes = cells.cat.codes.to_numpy()
    is_present = np.zeros((len(trials.subjects), len(labels)), bool)
    is_present[trials.subject[codes >= 0], codes[codes >= 0]] = True
    used_labels = [labels[code] for code in np.flatnonzero(is_present.any(0))]
    if unknown_labels := [label for label in used_labels if label not in meanings]:
        raise InputError(
            f"The column {column!r}, given in start=, must hold {_EXPECTED_VALUES}; got "
            f"{format_values(unknown_labels)}."
        )
    name = normalize_column_name(column).removeprefix("is")
    if name in _PRACTICED_WORDS and not set(used_labels) <= set(_NAMED_LABELS):
        raise InputError(
            f"In start=, a true value marks a novice, which contradicts the name of the column "
            f"{column!r}. Give a column 'novice' with the opposite values."
        )
    marks_novice = np.array([meanings.get(label, False) for label in labels], bool)
    is_novice = is_present @ marks_novice
    is_practiced = is_present @ ~marks_novice
    problems = {"varies within": is_novice & is_practiced, "is empty for": ~is_present.any(1)}
    for problem, is_invalid in problems.items():
        if is_invalid.any():
            subjects = [trials.subjects[index] for index in np.flatnonzero(is_invalid)]
            raise InputError(
                f"The column {column!r}, given in start=, {problem} the subjects "
                f"{format_values(subjects)}. Give each subject one value, or use start='auto'."
            )
    return is_novice
