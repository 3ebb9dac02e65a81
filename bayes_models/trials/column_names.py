"""Normalization and lookup of column names."""

import re
from collections.abc import Sequence

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import format_values


def normalize_column_name(name: object) -> str:
    """Remove case, spaces and punctuation from a column name."""
    return re.sub(r"[\W_]+", "", str(name).casefold()) or str(name)


def deduplicate_names(names: Sequence[object]) -> list[str]:
    """Name blank columns by position, and number repeated names."""
    unique_names: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        stem = str(name).strip() or f"column_{position}"
        candidate = stem
        copy_number = 1
        while candidate in unique_names:
            copy_number += 1
            candidate = f"{stem} ({copy_number})"
        unique_names[candidate] = None
    return list(unique_names)


def match_columns(columns: Sequence[str], name: str) -> list[str]:
    """Return the columns equal to `name` but for case, or else but for case and punctuation."""
    matches = [c for c in columns if re.sub(r" \(\d+\)$", "", c).casefold() == name.casefold()]
    key = normalize_column_name(name)
    return matches or [column for column in columns if normalize_column_name(column) == key]


def find_column(columns: Sequence[str], requested: object, option: str) -> str:
    """Return the one column that `option` names, preferring an exact match."""
    matches = [column for column in columns if column == str(requested)]
    matches = matches or match_columns(columns, str(requested))
    if len(matches) != 1:
        problem = "could be several columns" if matches else "is not a column. The columns are"
        raise InputError(
            f"{requested!r}, given in {option}=, {problem}: "
            f"{format_values(matches or columns, 40)}."
        )
    return matches[0]
