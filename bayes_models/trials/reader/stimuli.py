"""The order of the stimuli, and the tests of a stimulus column and of its absence."""

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import are_numbers, format_values, parse_label_types, sort_naturally
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns
from bayes_models.trials.reader.responses import CodedTrials
from bayes_models.trials.reader.roles import BLOCK_PATTERN, has_word

_MAX_CANDIDATE_LEVEL_COUNT = 100
_NON_STIMULUS_WORDS = (
    f"{BLOCK_PATTERN}|rt|time|latency|onset|duration|conf|confidence|rating|score|total|reward"
    "|outcome|gain|loss|points|correct|optimal|best|switch|stay|key|prev|previous|iti"
)


def has_coordinates(context: ReaderContext) -> bool:
    names = {name.casefold() for name in context.table.cells}
    return bool(context.options.coordinates) or bool({"x", "x1"} & names)


def validate_absent_stimulus(
    context: ReaderContext, columns: LabelColumns, subject: np.ndarray
) -> None:
    """Accept a table with no stimulus if it has rewards and no column that could be one."""
    if "stimulus" in context.roles or context.options.is_disabled("stimulus"):
        return
    if has_coordinates(context):
        return
    outcomes = [context.get_codes(name) for name in context.roles.get("reward", [])]
    outcomes += [columns["response"].cat.codes.to_numpy()] if "response" in columns else []
    candidates = [
        name
        for name in context.get_unassigned_columns()
        if not has_word(name, _NON_STIMULUS_WORDS)
        and 2 * (level_count := patterns.count_levels(codes := context.get_codes(name)))
        <= len(codes)
        and level_count <= _MAX_CANDIDATE_LEVEL_COUNT
        and not patterns.is_function_of(codes, subject)
        and not patterns.is_blocked(codes, subject)
        and not any(patterns.is_function_of(codes, outcome) for outcome in outcomes)
    ]
    if "reward" in context.roles and not candidates:
        context.notes.append("There is no stimulus column, so the task has no stimulus.")
        return
    readings = [
        Reading(f"it is {name!r}", {"stimulus": name})
        for name in candidates[:8]
        if context.get_codes(name).min() >= 0
    ]
    if 1 < len(candidates) <= 3:
        readings.append(Reading("it is their combination", {"stimulus": candidates}))
    raise context.build_error(
        "No column has a standard name for the stimulus. Name one with stimulus=, or a continuous "
        f"one with coordinates=. The columns are {format_values(context.table.cells.columns, 40)}.",
        [*readings, Reading("the task has no stimulus", {"stimulus": None})],
    )


def order_stimuli(
    context: ReaderContext, column: pd.Series | None, coded: CodedTrials
) -> list[str]:
    """Return the stimuli as declared, or in the order of their responses, or in natural order."""
    if column is None:
        return []
    if declared := context.options.stimuli:
        if unlisted := [name for name in coded.stimuli if name not in declared]:
            raise InputError(
                f"stimuli= lacks {format_values(unlisted)}, first in "
                f"{context.table.format_location(column.isin(unlisted))}. "
                "List every stimulus, or exclude those trials with where=."
            )
        return declared
    _validate_rare_stimuli(context, column, coded.responses)
    stimulus_count = len(coded.stimuli)
    if set(coded.stimuli) == set(coded.responses):
        return coded.responses
    if stimulus_count == len(coded.responses):
        for target in (coded.correct_response, coded.feedback):
            counts = patterns.count_pairs(coded.stimulus, target, (stimulus_count,) * 2)
            modal_responses = counts.argmax(axis=1)
            if counts.any(axis=1).all() and len(set(modal_responses)) == stimulus_count:
                return [coded.stimuli[index] for index in np.argsort(modal_responses)]
    return coded.stimuli


def _validate_rare_stimuli(context: ReaderContext, column: pd.Series, responses: list[str]) -> None:
    """Raise for a rare word among numbers or among the responses' labels: a likely typing error."""
    counts = column.value_counts()
    is_identification = set(responses) <= set(counts.index) and not are_numbers(responses)
    regular = [
        name
        for name in counts.index
        if (name in responses if is_identification else are_numbers([name]))
    ]
    irregular_counts = counts.drop(regular)
    if len(regular) > 1 and 0 < irregular_counts.sum() < counts[regular].mean() / 4:
        location = context.table.format_location(column.isin(irregular_counts.index))
        raise context.build_error(
            f"The stimulus {format_values(irregular_counts.index)} in {location} is rare and "
            f"unlike the others ({format_values(regular, 4)}). Correct it with labels=, or exclude "
            "it with where=.",
            [
                Reading(
                    "it is a stimulus", {"stimuli": parse_label_types(sort_naturally(counts.index))}
                )
            ]
            if len(counts) <= _MAX_CANDIDATE_LEVEL_COUNT
            else [],
        )
