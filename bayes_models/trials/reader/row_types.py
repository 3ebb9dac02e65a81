"""The test that every row is a trial, and not an instruction or a fixation screen."""

import numpy as np
import pandas as pd

from bayes_models.trials.labels import format_values, get_categories, parse_label_types
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns
from bayes_models.trials.reader.roles import filter_names, has_word

_ROW_TYPE_PATTERN = (
    "(?:trial|test|zone|event|screen)?(?:type|part|name)|task|event|phase|screen|display|sender"
)
# Trials of these types teach without asking for a response.
_STUDY_WORDS = "study|learn(?:ing)?|train(?:ing)?|observ[a-z]+|encoding|passive|exposure"
_MAX_TYPE_COUNT = 30
_MIN_ROW_COUNT = 5


def suggest_filters(
    context: ReaderContext, is_trial: np.ndarray, is_suspect: np.ndarray
) -> list[Reading]:
    """Return a where= for each column whose values separate most suspect rows from the trials."""
    names = filter_names(context.get_unassigned_columns(), _ROW_TYPE_PATTERN)
    readings = []
    for name in [*names, *context.roles.get("stimulus", [])]:
        labels = context.get_labels(name)
        is_observation = labels.isin(
            [n for n in get_categories(labels) if has_word(n, _STUDY_WORDS)]
        )
        trial_types = labels[is_trial | is_observation.to_numpy()].unique()
        if not 0 < len(trial_types) <= _MAX_TYPE_COUNT or pd.isna(trial_types).any():
            continue
        if np.mean(~labels[is_suspect].isin(trial_types)) >= 0.8:
            values = parse_label_types(
                [label for label in get_categories(labels) if label in trial_types]
            )
            condition = f"only the rows with {format_values(values)} in {name!r} are trials"
            readings.append(Reading(condition, {"where": {name: values}}))
    return readings


def validate_row_types(context: ReaderContext, columns: LabelColumns) -> None:
    """Raise if rows of some type never have a response or feedback."""
    if "response" not in columns or context.is_confirmed("response"):
        return
    is_trial = columns["response"].notna().to_numpy()
    if "feedback" in columns:
        is_trial = is_trial | columns["feedback"].notna().to_numpy()
    is_suspect = ~is_trial
    if is_suspect.sum() < max(_MIN_ROW_COUNT, context.row_count / 10):
        return
    if readings := suggest_filters(context, is_trial, is_suspect):
        raise context.build_error(
            f"{is_suspect.sum():,} rows have no response, first "
            f"{context.table.format_location(is_suspect)}, and they are of types that never have "
            "one. If withholding is a response, name it with labels={'': 'no-go'}.",
            [*readings, Reading("they are trials without a response", {"confirm": "response"})],
        )
