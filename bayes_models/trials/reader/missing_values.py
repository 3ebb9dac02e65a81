"""Missing-value markers among the responses, as distinct from labels that resemble them."""

import numpy as np
import pandas as pd

from bayes_models.trials.labels import (
    are_numbers,
    format_values,
    get_categories,
    parse_label_types,
    remove_labels,
    sort_naturally,
)
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.options import RESPONSE_ROLES
from bayes_models.trials.reader.roles import filter_names
from bayes_models.trials.values import NO_NUMBER, NO_VALUE

type LabelColumns = dict[str, pd.Series]

_EXPLICIT_MARKERS = NO_VALUE | {
    *("miss", "missed", "missing", "timeout", "time out", "too slow", "undefined", "[]"),
    *("no response", "no_response", "noresponse", "noresp", "nr"),
}
_MARKERS = _EXPLICIT_MARKERS | NO_NUMBER | {"-1", "-9", "-99", "-999", "-9999", "999", "9999"}
# These are responses in some files and misses in others.
_NUMERIC_MISS_CODES = {"0", "9", "99"}
# With this many rewards expected, none at all has a probability below 1e-3.
_MIN_OUTCOME_COUNT = 7
_MIN_FREQUENT_COUNT = 5
_MAX_MISS_RATE = 0.2
# Beside 0 and 1, the value -1 is often a response, so a lower rate already raises.
_MAX_SIGNED_MISS_RATE = 0.05


def is_marker(name: str) -> bool:
    return name.casefold() in _MARKERS


def clear_markers(context: ReaderContext, columns: LabelColumns) -> None:
    """Replace the markers in the response-valued columns with missing values."""
    markers = _find_markers(columns, context.options.responses)
    if "response" in columns and not context.options.responses:
        _validate_marker_rates(context, columns, markers)
        _validate_response_times(context, columns["response"], markers)
    for role in RESPONSE_ROLES:
        if role in columns and (present := markers & set(get_categories(columns[role]))):
            context.notes.append(
                f"Read {format_values(sorted(present))} as no {role.replace('_', ' ')} in "
                f"{columns[role].isin(present).sum():,} rows."
            )
            columns[role] = remove_labels(columns[role], present)


def _find_markers(columns: LabelColumns, declared: list[str]) -> set[str]:
    labels = {role: set(get_categories(column)) for role, column in columns.items()}
    stimuli = labels.pop("stimulus", set())
    names = set().union(*labels.values())
    markers = {name for name in names if is_marker(name)} - set(declared)
    if declared:
        return markers
    if targets := labels.get("correct_response"):
        # A correct response of None or -1 is a response, whereas NA means that there is none.
        has_two_others = len(targets - markers) >= 2
        markers -= {
            n for n in targets if not has_two_others or n.casefold() not in NO_VALUE | {"-"}
        }
    responses = labels.get("response", set()) - markers
    if responses <= stimuli and len(stimuli) <= len(responses | markers) + 1:
        markers -= stimuli
    if "+" in names:
        markers -= {"-"}
    others = names - markers
    if any(are_numbers([name]) and float(name) < 0 for name in others):
        markers -= {"-1"}
    if len(others) == 1:
        # A choice needs two responses, as in None and Some, or -1 and 1.
        in_feedback = markers & labels.get("feedback", set())
        is_identification = len(stimuli) > 1 and others <= stimuli
        if len(in_feedback) == 1 and not is_identification:
            return markers - in_feedback
        return markers - {"-1", "None", "none"}
    return markers


def _validate_marker_rates(
    context: ReaderContext, columns: LabelColumns, markers: set[str]
) -> None:
    counts = columns["response"].value_counts()
    others = set(counts.index) - markers
    if len(others) < 2:
        return
    has_targets = "correct_response" in columns or (
        "stimulus" in columns and set(get_categories(columns["stimulus"])) == others
    )
    for marker in sorted(markers & set(counts.index)):
        is_signed = marker == "-1" and others == {"0", "1"} and not has_targets
        max_count = context.row_count * (_MAX_SIGNED_MISS_RATE if is_signed else _MAX_MISS_RATE)
        is_frequent = counts[marker] >= _MIN_FREQUENT_COUNT and counts[marker] > max_count
        if not is_frequent or marker.casefold() in _EXPLICIT_MARKERS:
            continue
        responses = parse_label_types(sort_naturally(others | {marker}))
        readings = [
            Reading("it marks a missed trial", {"missing": parse_label_types([marker])}),
            Reading(f"{format_values(responses)} are all responses", {"responses": responses}),
        ]
        if is_signed:
            advice = {"responses": [-1, 1], "missing": [0]}
            readings.append(Reading("it is a response and 0 marks a missed trial", advice))
        raise context.build_error(
            f"The column {context.get_column_name('response')!r} has {marker!r} in "
            f"{counts[marker] / context.row_count:.0%} of its rows, too many to assume a miss.",
            readings,
        )


def _validate_response_times(
    context: ReaderContext, response: pd.Series, markers: set[str]
) -> None:
    """Raise if one of three or more responses never has a response time."""
    labels = [label for label in get_categories(response) if label not in markers]
    names = filter_names(context.get_unassigned_columns(), "rt|responsetime|reactiontime|keyresprt")
    if len(labels) < 3 or not names or context.get_values(names[0]).dtype.kind not in "iuf":
        return
    is_timed = (context.get_values(names[0]) > 0).groupby(response).any()
    untimed = [label for label in labels if not is_timed[label]]
    if len(untimed) == 1:
        raise context.build_error(
            f"The response {untimed[0]!r} never has a time in {names[0]!r}.",
            [
                Reading("it marks a missed trial", {"missing": parse_label_types(untimed)}),
                Reading(
                    "it is a response", {"responses": parse_label_types(sort_naturally(labels))}
                ),
            ],
        )


def validate_unrewarded_responses(
    context: ReaderContext, columns: LabelColumns, reward: np.ndarray | None
) -> None:
    """Raise if a minority code such as 0 or 9 never has an outcome, while the others often do."""
    response = columns.get("response")
    if reward is None or response is None or context.options.responses:
        return
    labels = get_categories(response)
    if len(labels) < 3 or not are_numbers(labels) or "correct_response" in columns:
        return
    has_outcome = np.nan_to_num(reward) != 0
    for label in _NUMERIC_MISS_CODES.intersection(labels):
        is_label = (response == label).to_numpy()
        expected_count = is_label.sum() * has_outcome[~is_label].mean()
        is_minority = is_label.mean() < 1 / len(labels)
        if is_minority and not has_outcome[is_label].any() and expected_count > _MIN_OUTCOME_COUNT:
            raise context.build_error(
                f"The response {label!r} never has a reward, in {is_label.sum():,} rows.",
                [
                    Reading("it marks a missed trial", {"missing": parse_label_types([label])}),
                    Reading(
                        "it is a response", {"responses": parse_label_types(sort_naturally(labels))}
                    ),
                ],
            )


def validate_withheld_responses(
    context: ReaderContext, columns: LabelColumns, accuracy: np.ndarray | None
) -> None:
    """Raise if the missing responses behave as the second response of a go/no-go task."""
    if "response" not in columns or context.options.responses or context.is_confirmed("response"):
        return
    labels = get_categories(columns["response"])
    is_missing = columns["response"].isna().to_numpy()
    min_count = max(3, context.row_count / 20)
    if len(labels) == 1 and is_missing.sum() >= min_count:
        cause = f"has only the response {labels[0]!r}"
    elif labels and accuracy is not None and (accuracy[is_missing] == 1).sum() >= min_count:
        cause = f"is scored as correct in {context.get_column_name('correct')!r}"
    else:
        return
    name = context.get_column_name("response")
    cells = context.get_labels(name)[is_missing].astype("str").fillna("")
    marker = cells.mode()[0]
    targets = columns.get("correct_response", columns.get("stimulus"))
    target_labels = set() if targets is None else set(get_categories(targets))
    unused = target_labels - set(labels) if set(labels) <= target_labels else set()
    label = unused.pop() if len(unused) == 1 else "no-go"
    raise context.build_error(
        f"The column {name!r} is {repr(marker) if marker else 'empty'} in {is_missing.sum():,} "
        f"rows and {cause}, as in a go/no-go task.",
        [
            Reading("withholding is a response", {"labels": {marker: label}}),
            Reading("those trials were missed", {"confirm": "response"}),
        ],
    )
