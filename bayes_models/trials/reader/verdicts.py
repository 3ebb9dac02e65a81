"""Columns of right and wrong. A verdict is 1 for right, 0 for wrong and -1 for neither."""

import numpy as np
import pandas as pd

from bayes_models.trials.labels import casefold_label, get_categories
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import is_marker
from bayes_models.trials.reader.options import translate_labels
from bayes_models.trials.table import ABSENT

_VERDICTS = {
    **dict.fromkeys(("1", "true", "correct", "right", "yes", "y", "hit", "on", "positive"), 1),
    **dict.fromkeys(("reward", "rewarded", "win", "won", "gain", "success"), 1),
    **dict.fromkeys(("0", "-1", "false", "incorrect", "wrong", "error", "no", "n", "off"), 0),
    **dict.fromkeys(("unrewarded", "no reward", "loss", "lose", "lost", "negative", "failure"), 0),
}


def get_response_cells(context: ReaderContext) -> set[str]:
    """Return the casefolded labels in the response column, markers included."""
    if "response" not in context.roles:
        return set()
    labels = context.get_labels(context.get_column_name("response"))
    return {casefold_label(name) for name in get_categories(labels)}


def translate_outcomes(context: ReaderContext, name: str, role: str) -> pd.Series:
    """Apply labels= and missing= to a column of verdicts or rewards.

    An entry that names no role and is meant for the responses, such as ``{1: "left"}`` or
    ``missing=[0]``, must not change a verdict or a reward that is spelled the same way.
    """
    options = context.options
    response_cells = get_response_cells(context)
    labels = {
        old: new
        for old, new in options.get_labels().items()
        if old
        and casefold_label(old) not in response_cells
        and (casefold_label(old) not in _VERDICTS or is_marker(new))
    }
    markers = options.get_markers() - (response_cells & set(_VERDICTS))
    return translate_labels(
        context.get_labels(name),
        labels | options.get_labels(role),
        markers | options.get_markers(role),
    )


def read_verdicts(context: ReaderContext, name: str, role: str) -> np.ndarray | None:
    """Return a column as verdicts, or None if it holds anything else."""
    column = translate_outcomes(context, name, role)
    labels = [label.casefold().rstrip("!.") for label in get_categories(column)]
    values = [_VERDICTS.get(label, ABSENT if is_marker(label) else None) for label in labels]
    if {"0", "-1"} <= set(labels):
        # Beside 0, the value -1 is a miss.
        values[labels.index("-1")] = ABSENT
    if None in values or not {0, 1} & set(values):
        return None
    return np.array([*values, ABSENT])[column.cat.codes]


def score_responses(response: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the verdict on each response."""
    return np.where((response < 0) | (target < 0), ABSENT, response == target)


def apply_verdicts(codes: np.ndarray, verdicts: np.ndarray, response_count: int) -> np.ndarray:
    """Return `codes` where right; where wrong, the other of two responses, or else -1."""
    other = 1 - codes if response_count == 2 else ABSENT
    return np.where((codes < 0) | (verdicts < 0), ABSENT, np.where(verdicts == 1, codes, other))


def find_disagreements(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first >= 0) & (second >= 0) & (first != second)
