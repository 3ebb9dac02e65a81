"""Counterbalanced keys, which are translated so that a response has one meaning for everybody."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import find_column
from bayes_models.trials.labels import (
    casefold_label,
    convert_to_list,
    format_values,
    get_categories,
    normalize_label,
)
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns
from bayes_models.trials.reader.options import AUTO, translate_labels
from bayes_models.trials.reader.responses import CodedTrials
from bayes_models.trials.reader.verdicts import apply_verdicts
from bayes_models.trials.reward_schedule import SCHEDULE_PREFIX
from bayes_models.trials.table import ABSENT

# Trials beyond the first of each stimulus and subject, which confirm that a mapping is fixed.
_MIN_REPEAT_COUNT = 8
_USAGE = (
    "response_mapping= takes 'auto', None, column names, or a mapping like "
    "{'subject': {'p2': {'f': 'j', 'j': 'f'}}}"
)


def get_grouping(context: ReaderContext, identifiers: LabelColumns, name: object) -> pd.Series:
    """Return the subject, the session or another column, as labels."""
    if isinstance(name, str) and name in identifiers:
        return identifiers[name]
    return context.get_labels(find_column(list(context.table.cells), name, "response_mapping"))


def apply_declared_mapping(
    context: ReaderContext, columns: LabelColumns, identifiers: LabelColumns
) -> None:
    """Translate the response column by a mapping of the form {column: {level: {old: new}}}."""
    mapping = context.options.response_mapping
    if not isinstance(mapping, Mapping):
        return
    if "response" not in columns or not all(
        isinstance(levels, Mapping) and all(isinstance(entry, Mapping) for entry in levels.values())
        for levels in mapping.values()
    ):
        raise InputError(f"{_USAGE}, and needs a response column; got {mapping!r}.")
    _validate_no_schedule(context)
    original = columns["response"]
    translated = original.astype(object)
    for names, levels in mapping.items():
        groupings = [get_grouping(context, identifiers, name) for name in convert_to_list(names)]
        for level, entries in levels.items():
            is_selected = _select_level(groupings, level, names)
            labels = {normalize_label(old): normalize_label(new) for old, new in entries.items()}
            translated[is_selected] = translate_labels(original[is_selected], labels, set())
    columns["response"] = translated.astype("str").astype("category")
    context.notes.append("The responses were translated by response_mapping=.")


def _validate_no_schedule(context: ReaderContext) -> None:
    if any(name.startswith(SCHEDULE_PREFIX) for name in context.table.cells):
        raise InputError(
            f"The columns {SCHEDULE_PREFIX}* are named after the keys, so the keys cannot be "
            "translated for each subject. Pass response_mapping=None, or remove those columns."
        )


def _select_level(groupings: list[pd.Series], level: Any, names: Any) -> np.ndarray:
    values = convert_to_list(level)
    is_selected = np.full(len(groupings[0]), len(values) == len(groupings))
    for grouping, value in zip(groupings, values, strict=False):
        labels = get_categories(grouping)
        matches = [label for label in labels if label == str(value)] or [
            label for label in labels if casefold_label(label) == casefold_label(value)
        ]
        is_selected &= grouping.isin(matches).to_numpy()
    if not is_selected.any():
        raise InputError(
            f"response_mapping= names {level!r}, which no trial has in {names!r}. The values are "
            f"{format_values(get_categories(groupings[0]))}."
        )
    return is_selected


def apply_inferred_mapping(
    context: ReaderContext, coded: CodedTrials, identifiers: LabelColumns
) -> bool:
    """Translate each key to the stimulus for which it is correct, if subjects differ in that."""
    mapping = context.options.response_mapping
    if mapping is None or isinstance(mapping, Mapping):
        return False
    is_auto = isinstance(mapping, str) and mapping == AUTO
    names = [] if is_auto else convert_to_list(mapping)
    groupings = [get_grouping(context, identifiers, name).cat.codes.to_numpy() for name in names]
    group = patterns.combine_codes(coded.subject, *groupings)
    keys = _find_keys(coded, group, 0 if names else _MIN_REPEAT_COUNT)
    if keys is None and not is_auto:
        raise InputError(
            f"response_mapping={mapping!r} needs one correct key for each stimulus within each "
            f"subject and level, and the table does not show that. {_USAGE}."
        )
    if keys is None or (is_auto and (keys == keys[0]).all()):
        return False
    _validate_no_schedule(context)
    meanings = np.full((len(keys), len(coded.responses) + 1), ABSENT)
    np.put_along_axis(meanings, keys, np.arange(len(coded.stimuli)), axis=1)
    if ((meanings[group, coded.response] < 0) & (coded.response >= 0)).any():
        raise InputError(
            "The keys differ between subjects, and some responses are not among the subject's "
            "keys. Mark them with missing=, or pass response_mapping=None to keep all keys."
        )
    coded.response = meanings[group, coded.response]
    coded.feedback = meanings[group, coded.feedback]
    coded.correct_response = coded.stimulus
    coded.is_stimulus_correct = False
    coded.responses = coded.stimuli
    context.notes.append(
        "The keys are counterbalanced, so each response is named after the stimulus for which its "
        "key is correct. response_mapping=None keeps the keys."
    )
    return True


def _find_keys(coded: CodedTrials, group: np.ndarray, min_repeat_count: int) -> np.ndarray | None:
    """Return the correct key by group and stimulus, if every group has a one-to-one mapping."""
    stimulus_count = len(coded.stimuli)
    response_count = len(coded.responses)
    if not 2 <= stimulus_count <= response_count:
        return None
    candidates = [] if coded.is_stimulus_correct else [coded.correct_response]
    if coded.accuracy is not None:
        candidates.append(apply_verdicts(coded.response, coded.accuracy, response_count))
    target = next((codes for codes in candidates if (codes >= 0).any()), coded.feedback)
    is_known = target >= 0
    cells = (group[is_known], coded.stimulus[is_known])
    keys = np.full((patterns.count_levels(group), stimulus_count), ABSENT)
    keys[cells] = target[is_known]
    repeat_count = is_known.sum() - (keys >= 0).sum()
    if (keys[cells] != target[is_known]).any() or repeat_count < min_repeat_count:
        return None
    for row in keys:
        unused = np.setdiff1d(np.arange(response_count), row)
        if (row < 0).sum() == len(unused) == 1:
            row[row < 0] = unused
    if (keys < 0).any() or (np.diff(np.sort(keys, axis=1), axis=1) == 0).any():
        return None
    return keys
