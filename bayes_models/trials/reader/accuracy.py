"""The test that no subject or block is far below chance, as swapped keys would make it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from bayes_models.trials.labels import format_values, get_categories, parse_label_types
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns
from bayes_models.trials.reader.response_mapping import get_grouping
from bayes_models.trials.reader.responses import CodedTrials
from bayes_models.trials.reader.roles import BLOCK_PATTERN, filter_names

_FAMILYWISE_LEVEL = 1e-3
_MAX_RATIO_TO_CHANCE = 0.7
# Once one group is far below chance, weaker evidence suffices to list the others.
_LISTING_LEVEL = 0.05
_GROUPING_PATTERN = f"{BLOCK_PATTERN}|.*(?:map|hand|key|rule|revers|cond|task|version|instr).*"
_MAX_LEVEL_COUNT = 50


def validate_not_accuracy_coded(context: ReaderContext, coded: CodedTrials) -> None:
    """Raise if responses of 0 and 1 are mostly 1 whatever the stimulus, as accuracy would be."""
    response = coded.response[coded.response >= 0]
    if (
        not coded.is_stimulus_correct
        or coded.responses != ["0", "1"]
        or coded.accuracy is not None
        or context.options.responses
        or context.is_confirmed("response")
    ):
        return
    counts = patterns.count_pairs(coded.correct_response, coded.response, (2, 2))
    if counts.sum(axis=1).min() < 20 or response.all():
        return
    rates = counts[:, 1] / counts.sum(axis=1)
    if rates.min() > 0.6 and not patterns.are_associated(coded.correct_response, coded.response):
        name = context.get_column_name("response")
        raise context.build_error(
            f"The column {name!r} is mostly 1 for both stimuli, as accuracy would be.",
            [
                Reading("it is right and wrong", {"correct": name, "response": "auto"}),
                Reading("it is the response", {"confirm": "response"}),
            ],
        )


def validate_accuracy(
    context: ReaderContext, coded: CodedTrials, identifiers: LabelColumns, is_error: bool
) -> None:
    """Raise, or if `is_error` is false add a note, if some group is far below chance."""
    is_scored = (coded.response >= 0) & (coded.correct_response >= 0)
    if context.is_confirmed("accuracy") or not is_scored.any():
        return
    for names in _iterate_groupings(context, coded, is_error):
        groupings = [get_grouping(context, identifiers, name) for name in names]
        group = patterns.combine_codes(*(column.cat.codes.to_numpy() for column in groupings))
        flagged = _find_groups_below_chance(coded, group, is_scored)
        if not len(flagged):
            continue
        first_rows = np.unique(group, return_index=True)[1][flagged]
        levels = [_get_typed_values(column, first_rows) for column in groupings]
        keys: list[Any] = levels[0] if len(names) == 1 else list(zip(*levels, strict=True))
        is_flagged = np.isin(group, flagged) & is_scored
        accuracy = np.mean((coded.response == coded.correct_response)[is_flagged])
        problem = (
            f"Accuracy is far below chance, at {accuracy:.0%}, for {' and '.join(names)} "
            f"{format_values(keys, 40)}."
        )
        if not is_error:
            context.notes.append(problem)
            return
        mapping = dict.fromkeys(keys, _suggest_permutation(coded, is_flagged))
        column_key = names[0] if len(names) == 1 else names
        declared = context.options.response_mapping
        advice = dict(declared) if isinstance(declared, dict) else {}
        advice[column_key] = advice.get(column_key, {}) | mapping
        raise context.build_error(
            f"{problem} The keys may be counterbalanced; check the list against your records. If "
            "the rule was reversed instead, name its column with correct_response= or reward=.",
            [
                Reading("their keys were swapped", {"response_mapping": advice}),
                Reading("the responses are right as they are", {"confirm": "accuracy"}),
            ],
        )


def _iterate_groupings(
    context: ReaderContext, coded: CodedTrials, is_error: bool
) -> Iterator[tuple[str, ...]]:
    # Finer groups come first, since a subject with one swapped session can be below chance overall.
    if is_error and coded.is_stimulus_correct:
        if not patterns.is_function_of(coded.session, coded.subject):
            yield ("subject", "session")
        for name in filter_names(context.get_unassigned_columns(), _GROUPING_PATTERN):
            codes = context.get_codes(name)
            if (
                0 <= codes.min() <= codes.max() < _MAX_LEVEL_COUNT
                and not patterns.is_function_of(codes, coded.subject)
                and patterns.is_blocked(codes, coded.subject)
            ):
                yield ("subject", name)
    yield ("subject",)


def _find_groups_below_chance(
    coded: CodedTrials, group: np.ndarray, is_scored: np.ndarray
) -> np.ndarray:
    shape = (patterns.count_levels(group), len(coded.responses))
    group = np.where(is_scored, group, -1)
    response_counts = patterns.count_pairs(group, coded.response, shape)
    target_counts = patterns.count_pairs(group, coded.correct_response, shape)
    is_correct = (coded.response == coded.correct_response).astype(int)
    correct_counts = patterns.count_pairs(group, is_correct, (shape[0], 2))[:, 1]
    trial_counts = response_counts.sum(axis=1)
    # Chance is the accuracy of responses that are independent of the stimulus, whatever their bias.
    chance_accuracy = (response_counts * target_counts).sum(axis=1) / np.maximum(
        trial_counts, 1
    ) ** 2
    p_values = bdtr(correct_counts, trial_counts, chance_accuracy)
    is_far_below = correct_counts < _MAX_RATIO_TO_CHANCE * chance_accuracy * trial_counts
    if not (is_far_below & (p_values * shape[0] < _FAMILYWISE_LEVEL)).any():
        return np.array([], int)
    return np.flatnonzero(p_values < _LISTING_LEVEL)


def _suggest_permutation(coded: CodedTrials, is_flagged: np.ndarray) -> dict[Any, Any]:
    shape = (len(coded.responses), len(coded.responses))
    counts = patterns.count_pairs(
        coded.response[is_flagged], coded.correct_response[is_flagged], shape
    )
    labels = parse_label_types(coded.responses)
    matches = enumerate(patterns.match_levels(counts))
    return {labels[old]: labels[new] for old, new in matches if old != new}


def _get_typed_values(column: pd.Series, rows: np.ndarray) -> list[Any]:
    labels = parse_label_types(get_categories(column))
    return [labels[code] for code in column.cat.codes.to_numpy()[rows]]
