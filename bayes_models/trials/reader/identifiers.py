"""The labels of subjects and sessions."""

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import (
    are_numbers,
    casefold_label,
    combine_labels,
    convert_to_text,
    get_categories,
    unify_spellings,
)
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.options import translate_labels
from bayes_models.trials.values import NO_VALUE, is_text


def parse_identifiers(context: ReaderContext, name: str) -> pd.Series:
    """Return a column as labels, keeping the trailing zeros that distinguish 1.10 from 1.1."""
    labels = context.get_labels(name)
    cells = context.table.cells[name]
    fractions = [label for label in get_categories(labels) if "." in label and are_numbers([label])]
    if not fractions or not is_text(cells):
        return labels
    spellings = cells.astype("str").str.strip().str.replace(",", ".")
    return labels.astype("str").mask(labels.isin(fractions), spellings).astype("category")


def read_identifiers(context: ReaderContext, role: str, default: str) -> pd.Series:
    """Return each row's subject or session, before spellings are unified."""
    if role not in context.roles:
        context.notes.append(f"There is no {role} column, so all trials are of one {role}.")
        return convert_to_text(pd.Series(default, index=context.table.cells.index))
    columns = [parse_identifiers(context, name) for name in context.roles[role]]
    # NA can be a subject's initials, but the other markers cannot.
    markers = (NO_VALUE - {"na"}) | context.options.get_markers(role)
    labels = context.options.get_labels(role)
    if len(columns) == 1:
        columns = [translate_labels(columns[0], labels, set())]
    for name, column in zip(context.roles[role], columns, strict=True):
        absent = [label for label in get_categories(column) if casefold_label(label) in markers]
        if (is_missing := column.isna() | column.isin(absent)).any():
            raise InputError(
                f"There is no {role} in {context.table.format_location(is_missing)} "
                f"({is_missing.sum():,} such rows of the column {name!r}). "
                "Fill it in on every row, or exclude those rows with where=."
            )
    if len(columns) == 1:
        return columns[0]
    return translate_labels(combine_labels(columns), labels, set())


def read_sessions(context: ReaderContext) -> pd.Series:
    session = read_identifiers(context, "session", "1")
    if is_fractional(session):
        return session
    return unify_spellings({"session": session}, context.options.sessions, context.notes)["session"]


def is_fractional(column: pd.Series) -> bool:
    """Return whether a column of identifiers has numbers such as 1.10, which must not be merged."""
    return any("." in label and are_numbers([label]) for label in get_categories(column))
