"""The set of responses, and each trial's response and correct response as codes into it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import (
    are_numbers,
    format_values,
    get_categories,
    get_codes,
    parse_label_types,
    sort_naturally,
)
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import AmbiguityError, Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns, is_marker
from bayes_models.trials.reader.options import RESPONSE_ROLES
from bayes_models.trials.reader.row_types import suggest_filters
from bayes_models.trials.reader.verdicts import apply_verdicts, read_verdicts, score_responses
from bayes_models.trials.reward_schedule import SCHEDULE_PREFIX
from bayes_models.trials.table import ABSENT


@dataclass
class CodedTrials:
    """Integer codes for each trial, in order of presentation; -1 where a value is absent."""

    subject: np.ndarray
    session: np.ndarray
    stimuli: list[str]
    stimulus: np.ndarray
    responses: list[str]
    response: np.ndarray
    feedback: np.ndarray
    correct_response: np.ndarray
    accuracy: np.ndarray | None  # verdicts of the `correct` column
    is_stimulus_correct: bool  # whether the correct response is inferred from the stimulus

    def get_scores(self) -> np.ndarray:
        """Return the verdict on each response, from the correct response or else `accuracy`."""
        if (self.correct_response < 0).all() and self.accuracy is not None:
            return np.where(self.response < 0, ABSENT, self.accuracy)
        return score_responses(self.response, self.correct_response)


def read_accuracy(context: ReaderContext) -> np.ndarray | None:
    if "correct" not in context.roles:
        return None
    name = context.get_column_name("correct")
    accuracy = read_verdicts(context, name, "correct")
    if accuracy is None and not context.options.is_auto("correct"):
        raise InputError(
            f"correct= takes a column of right and wrong (1 and 0, True and False), but {name!r} "
            f"has {format_values(get_categories(context.get_labels(name)))}. Translate them with "
            "labels={'correct': {...}}, or use correct_response= if they are responses."
        )
    return accuracy


def encode_trials(
    context: ReaderContext,
    columns: LabelColumns,
    accuracy: np.ndarray | None,
    subject: np.ndarray,
    session: np.ndarray,
) -> CodedTrials:
    """Encode the labeled columns, and infer a response or correct response that they imply."""
    stimuli = sort_naturally(get_categories(columns["stimulus"])) if "stimulus" in columns else []
    declared = context.options.responses or _find_scheduled_responses(context, columns)
    infers_response = "response" not in columns and accuracy is not None
    if infers_response and list(columns) == ["stimulus"]:
        declared = declared or stimuli
    responses = _find_responses(context, columns, declared)
    absent = np.full(context.row_count, ABSENT)
    response, feedback, correct_response = (
        get_codes(columns[role], responses) if role in columns else absent
        for role in RESPONSE_ROLES
    )
    # Beside a feedback column, an empty column of correct responses says that they are unknown.
    has_column = "correct_response" in (context.roles if "feedback" in columns else columns)
    is_stimulus_correct = not has_column and bool(stimuli) and set(stimuli) <= set(responses)
    if is_stimulus_correct or (not has_column and not are_numbers(stimuli)):
        correct_response = get_codes(columns["stimulus"], responses)
    if infers_response and accuracy is not None:
        if len(responses) != 2 or not (has_column or is_stimulus_correct):
            raise InputError(
                "Right and wrong give the response only if there are two responses and the correct "
                "one is known. Name the column of responses with response=."
            )
        response = apply_verdicts(correct_response, accuracy, 2)
        context.notes.append("Each response was inferred from whether it was right or wrong.")
    stimulus = get_codes(columns["stimulus"], stimuli) if stimuli else absent
    return CodedTrials(
        *(subject, session, stimuli, stimulus, responses, response, feedback, correct_response),
        accuracy,
        is_stimulus_correct,
    )


def _find_scheduled_responses(context: ReaderContext, columns: LabelColumns) -> list[str]:
    """Return the responses that the columns of a reward schedule name, if they name all."""
    names = [name for name in context.table.cells if name.startswith(SCHEDULE_PREFIX)]
    responses = [name.removeprefix(SCHEDULE_PREFIX) for name in names]
    labels = [get_categories(columns[role]) for role in RESPONSE_ROLES if role in columns]
    is_complete = len(responses) > 1 and set().union(*labels) <= set(responses)
    return responses if is_complete else []


def _find_responses(
    context: ReaderContext, columns: LabelColumns, declared: list[str]
) -> list[str]:
    """Return the responses in order, and raise if a column has a label outside them."""
    labels = {role: set(get_categories(column)) for role, column in columns.items()}
    stimuli = labels.pop("stimulus", set())
    names = set().union(*labels.values())
    validate_limit("responses", len(names | set(declared)))
    targets = labels.get("feedback", set()) | labels.get("correct_response", set())
    # A subject need not use every response, but 1 and 2 may also be responses to stimuli 1 to 8.
    has_most_stimuli = len(names) > 2 and 3 * len(names) >= 2 * len(stimuli) and not targets
    if names <= stimuli and (len(names) == 1 or has_most_stimuli):
        names = stimuli
    rare = _find_rare_labels(columns) - stimuli
    if declared:
        expected = set(declared)
    elif len(stimuli) > 1 and stimuli <= names and targets <= stimuli:
        expected = stimuli
    elif len(targets) > 1 and not _has_neutral_responses(context, labels):
        expected = (targets | stimuli) - rare
    else:
        expected = names - rare
    for role, present in labels.items():
        if unexpected := sort_naturally(present - expected):
            responses = declared or sort_naturally(expected & names)
            raise _build_label_error(context, columns, role, unexpected, responses)
    return declared or sort_naturally(names)


def _has_neutral_responses(context: ReaderContext, labels: dict[str, set[str]]) -> bool:
    """Return whether the task is a bandit in which some arms are never the best."""
    return (
        "reward" in context.roles
        and not labels.get("feedback")
        and labels["correct_response"] <= labels.get("response", set())
    )


def _find_rare_labels(columns: LabelColumns) -> set[str]:
    """Return the labels beyond the first two that are far too rare to be responses of the task."""
    tallies = [columns[role].value_counts() for role in RESPONSE_ROLES if role in columns]
    if not tallies:
        return set()
    counts = pd.concat([tally.set_axis(tally.index.astype("str")) for tally in tallies])
    grouped = counts.groupby(level=0).agg(["sum", "size"]).sort_values("sum", ascending=False)
    totals = grouped["sum"]
    is_rare = (totals < totals.mean() / 10) | ((totals == 1) & (totals.mean() >= 4))
    return set(grouped[is_rare & (grouped["size"] == 1)].index) - set(grouped.index[:2])


def find_columns_with_labels(context: ReaderContext, expected: list[str]) -> list[str]:
    """Return the unassigned columns whose labels, apart from markers, are exactly `expected`."""
    return [
        name
        for name in context.get_unassigned_columns()
        if context.table.cells[name].head(5000).astype("str").nunique() <= 2 * len(expected) + 5
        and {
            n for n in get_categories(context.get_labels(name)) if n in expected or not is_marker(n)
        }
        == set(expected)
    ]


def suggest_labels(column: pd.Series, target: pd.Series) -> dict[object, object] | None:
    """Return the renaming that makes `column` agree most with `target`, if well above chance."""
    old = sort_naturally(get_categories(column))
    new = sort_naturally(get_categories(target))
    if len(old) != len(new) or not 1 < len(old) <= 20:
        return None
    counts = patterns.count_pairs(get_codes(column, old), get_codes(target, new), (len(old),) * 2)
    matches = patterns.match_levels(counts)
    chance_count = counts.sum(axis=1) @ counts.sum(axis=0)[matches] / max(counts.sum(), 1)
    if counts[np.arange(len(old)), matches].sum() < chance_count + 0.08 * counts.sum():
        return None
    pairs = zip(
        parse_label_types(old), parse_label_types([new[index] for index in matches]), strict=True
    )
    return {first: second for first, second in pairs if str(first) != str(second)}


def _build_label_error(
    context: ReaderContext,
    columns: LabelColumns,
    role: str,
    unexpected: list[str],
    responses: list[str],
) -> AmbiguityError:
    is_unexpected = columns[role].isin(unexpected)
    readings = []
    target = columns.get("correct_response", columns.get("feedback"))
    if role == "response":
        readings += [
            Reading(f"the responses are in {name!r}", {"response": name})
            for name in find_columns_with_labels(context, responses)
            if is_unexpected.mean() >= 0.5
        ]
        if target is not None and (labels := suggest_labels(columns[role], target)):
            readings.append(Reading("they are other names of those", {"labels": {role: labels}}))
    is_expected = columns[role].isin(responses).to_numpy()
    readings += suggest_filters(context, is_expected, is_unexpected.to_numpy())
    if is_unexpected.mean() < 0.5:
        condition = "those rows are trials, and were missed"
        readings.append(Reading(condition, {"missing": parse_label_types(unexpected)}))
    all_responses = parse_label_types(sort_naturally([*responses, *unexpected]))
    readings.append(Reading("they are further responses", {"responses": all_responses}))
    return context.build_error(
        f"The {role} column {context.get_column_name(role)!r} has {format_values(unexpected)} in "
        f"{is_unexpected.sum():,} of its rows, first in "
        f"{context.table.format_location(is_unexpected)}, but the responses seem to be "
        f"{format_values(responses)}. Correct a synonym or a typing error with labels=.",
        readings,
    )
