"""The stimulus and the response-valued columns, from cells to labels of one spelling."""

import re

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import (
    are_numbers,
    casefold_label,
    combine_labels,
    get_categories,
    normalize_label,
    remove_labels,
    rename_labels,
    unify_spellings,
)
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns, is_marker
from bayes_models.trials.reader.options import RESPONSE_ROLES, translate_labels
from bayes_models.trials.reader.roles import WEAK_PATTERNS, filter_names
from bayes_models.trials.reader.verdicts import get_response_cells, read_verdicts
from bayes_models.trials.values import NO_NUMBER, NO_VALUE

# PsychoPy writes a list when it stores all keys.
_SINGLE_KEY_LIST = re.compile(r"""\[u?(['"])([^'",]+)\1\]""")


def read_label_columns(context: ReaderContext) -> LabelColumns:
    """Return the labeled columns by role, and remove the rows that are not trials."""
    options = context.options
    if "response" in context.roles and not options.missing and not options.labels:
        # Before any work that grows with the number of labels.
        validate_limit("responses", sum(not is_marker(n) for n in get_response_cells(context)))
    _assign_weak_correct_response(context)
    columns = {
        role: _translate_column(context, role)
        for role in ("stimulus", *RESPONSE_ROLES)
        if role in context.roles
    }
    columns = unify_spellings(columns, options.responses + options.stimuli, context.notes)
    for role in ("stimulus", "correct_response"):
        if role in columns and columns[role].isna().all():
            del columns[role]
    return _select_trials(context, columns) if "stimulus" in columns else columns


def _assign_weak_correct_response(context: ReaderContext) -> None:
    """Assign a column such as correct_side, or `correct` itself, if it holds responses."""
    if "correct_response" in context.roles or not context.options.is_auto("correct_response"):
        return
    names = filter_names(context.get_unassigned_columns(), WEAK_PATTERNS["correct_response"])
    if "correct" in context.roles and context.options.is_auto("correct"):
        name = context.get_column_name("correct")
        names += [name] if read_verdicts(context, name, "correct") is None else []
    responses = {name for name in get_response_cells(context) if not is_marker(name)}
    for name in names:
        labels = {casefold_label(label) for label in get_categories(context.get_labels(name))}
        labels = {label for label in labels if not is_marker(label)}
        # A column of 0 and 1 with such a name can be accuracy, and is tested as a contradiction.
        if responses & labels and (labels <= responses or responses <= labels) and labels - {*"01"}:
            context.roles["correct_response"] = [name]
            return


def _translate_column(context: ReaderContext, role: str) -> pd.Series:
    options = context.options
    column = combine_labels([context.get_labels(name) for name in context.roles[role]])
    labels = options.get_labels()
    markers = options.get_markers()
    if role == "stimulus":
        markers -= get_response_cells(context)
    # An empty cell is a label only among responses: empty feedback normally means none.
    if role == "stimulus" or (role == "feedback" and len(get_categories(column)) != 1):
        labels.pop("", None)
    labels |= options.get_labels(role)
    markers |= options.get_markers(role)
    column = translate_labels(column, labels, markers)
    if role == "response" and any(map(_SINGLE_KEY_LIST.fullmatch, get_categories(column))):
        column = rename_labels(column, lambda name: _unwrap_key(name, labels, markers))
    return column


def _unwrap_key(name: str, labels: dict[str, str], markers: set[str]) -> str:
    if not (match := _SINGLE_KEY_LIST.fullmatch(name)):
        return name
    key = normalize_label(match[2])
    return "" if casefold_label(key) in markers else labels.get(key, key)


def _select_trials(context: ReaderContext, columns: LabelColumns) -> LabelColumns:
    declared = context.options.stimuli + context.options.responses
    markers = _find_stimulus_markers(columns["stimulus"], columns.get("response"), declared)
    columns["stimulus"] = remove_labels(columns["stimulus"], markers)
    is_empty = columns["stimulus"].isna()
    if not is_empty.any():
        return columns
    for role in ("response", "feedback"):
        if (column := columns.get(role)) is None:
            continue
        labels = [name for name in get_categories(column) if not is_marker(name)]
        if (is_invalid := is_empty & column.isin(labels)).any():
            raise InputError(
                f"There is a {role} but no stimulus in {context.table.format_location(is_invalid)} "
                f"({is_invalid.sum():,} such rows). Select the rows that are trials with where=, "
                "fill in the stimulus, or list it in stimuli= if it is a label such as 'NA'."
            )
    if is_empty.all():
        raise InputError("No row has a stimulus or a response. Check stimulus= and response=.")
    context.notes.append(f"Left out rows with no stimulus and no response: {is_empty.sum():,}.")
    context.select_rows(~is_empty)
    return {role: col[~is_empty].cat.remove_unused_categories() for role, col in columns.items()}


def _find_stimulus_markers(
    stimulus: pd.Series, response: pd.Series | None, declared: list[str]
) -> set[str]:
    """Return names like NA that mean no stimulus. They are labels if they behave as others do."""
    counts = stimulus.value_counts()
    others = [name for name in counts.index if name.casefold() not in NO_NUMBER]
    if len(others) < 2:
        return set()
    markers = set()
    for name in set(counts.index) - set(others) - set(declared):
        is_rare = counts[name] < counts.mean() / 4
        responses = [] if response is None else response[stimulus == name].dropna().unique()
        is_unanswered = response is not None and all(map(is_marker, responses))
        if name.casefold() in NO_VALUE:
            if is_rare or is_unanswered or are_numbers(others):
                markers.add(name)
        elif is_rare and are_numbers(others):
            markers.add(name)
    return markers
