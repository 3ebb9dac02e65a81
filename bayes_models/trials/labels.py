"""Labels: how cells are spelled, matched, typed and sorted.

While a table is read, a column of labels is a categorical Series of normalized text, so that work
on labels costs one step for each distinct value and not one for each trial.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, time
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted, ns

from bayes_models.common.errors import InputError

type Label = str | int | float

# No leading zero, and an exponent needs its sign: 007 and 2e5 are identifiers.
PLAIN_NUMBER = r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-][0-9]{1,2})?"
_is_number = re.compile(PLAIN_NUMBER).fullmatch
_is_whole = re.compile(r"[+-]?[0-9]+(?:\.0*)?").fullmatch


def normalize_label(value: Any) -> str:
    """A cell as normalized text, the same for 1, 1.0 and " 1.0"; empty if the cell is."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = " ".join(unicodedata.normalize("NFC", str(value)).replace("−", "-").split())
    if not _is_number(text):
        return text
    if _is_whole(text):
        return str(int(text.partition(".")[0]))
    number = float(text)
    return str(int(number)) if number.is_integer() else repr(number)


def casefold_label(value: Any) -> str:
    """Return the key under which spellings of one label compare equal."""
    text = unicodedata.normalize("NFKC", normalize_label(value)).casefold()
    return text.removesuffix(".") or text


def convert_to_text(column: pd.Series) -> pd.Series:
    """Any column as a categorical of normalized text, absent where it is empty."""
    if column.dtype == object:
        # Hashing would take True for 1, and fail on a list.
        column = column.astype("str")
    codes, values = pd.factorize(column)
    cells = values.to_numpy() if values.dtype == np.float32 else values
    return _build_categorical(codes, [normalize_label(value) for value in cells], column.index)


def rename_labels(column: pd.Series, rename: Callable[[str], str]) -> pd.Series:
    """Rename a column's labels, merging those that become equal and removing empty ones."""
    names = [rename(name) for name in get_categories(column)]
    return _build_categorical(column.cat.codes.to_numpy(), names, column.index)


def _build_categorical(codes: np.ndarray, names: list[str], index: pd.Index) -> pd.Series:
    new_codes, categories = pd.factorize(pd.Index([name or None for name in names], dtype="str"))
    values = pd.Categorical.from_codes(np.append(new_codes, -1)[codes], categories)
    return pd.Series(values, index=index)


def get_categories(column: pd.Series) -> list[str]:
    return column.cat.categories.tolist()


def remove_labels(column: pd.Series, names: Collection[str]) -> pd.Series:
    """Replace the labels in `names` with missing values."""
    return rename_labels(column, lambda name: "" if name in names else name)


def combine_labels(columns: Sequence[pd.Series]) -> pd.Series:
    """Return one label for each combination of values, missing only where all columns are."""
    if len(columns) == 1:
        return columns[0]
    first, *rest = (column.astype("str").fillna("") for column in columns)
    codes, names = pd.factorize(first.str.cat(rest, sep=" | "))
    combined = _build_categorical(codes, [name.strip() for name in names], first.index)
    is_missing = pd.concat(columns, axis=1).isna().all(axis=1)
    return combined.mask(is_missing).cat.remove_unused_categories()


def unify_spellings(
    columns: dict[str, pd.Series], declared: Sequence[str], notes: list[str]
) -> dict[str, pd.Series]:
    """Give labels that differ only in form one spelling: the declared one, else the commonest."""
    counts: Counter[str] = Counter()
    for column in columns.values():
        counts.update(column.value_counts().to_dict())
    preferred: dict[str, str] = {}
    for name in [*declared, *sorted(counts, key=lambda name: (-counts[name], name))]:
        preferred.setdefault(casefold_label(name), name)
    changed = {
        name: preferred[casefold_label(name)]
        for name in counts
        if name not in declared and name != preferred[casefold_label(name)]
    }
    if changed:
        notes.append(
            f"Read as {format_values(changed.values())}: the spellings {format_values(changed)}."
        )
    return {key: rename_labels(col, lambda n: changed.get(n, n)) for key, col in columns.items()}


def are_numbers(names: Iterable[str]) -> bool:
    return all(map(_is_number, names))


def parse_label_types(names: Sequence[str]) -> list[Label]:
    """Integers if all are, else floats if all are numbers, else text."""
    # Identifiers such as 1.1 and 1.10 would be equal as floats.
    if not are_numbers(names) or any(normalize_label(name) != name for name in names):
        return list(names)
    if all(map(_is_whole, names)):
        return [int(name) for name in names] if max(map(len, names), default=0) < 19 else [*names]
    return [float(name) for name in names]


def sort_naturally(names: Iterable[str]) -> list[str]:
    ordered = sorted(names)
    if are_numbers(ordered):
        return sorted(ordered, key=float)
    return natsorted(ordered, alg=ns.IGNORECASE)


def get_codes(column: pd.Series, names: Sequence[str]) -> np.ndarray:
    """Return each row's index into `names`, or -1."""
    return column.cat.set_categories(pd.Index(names, dtype="str")).cat.codes.to_numpy(np.int32)


def convert_to_list(values: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    return list(values) if pd.api.types.is_list_like(values) else [values]


def get_declared_names(values: Iterable[Label] | None, option: str) -> list[str]:
    """The labels that an option lists, checked."""
    if values is None:
        return []
    names = [normalize_label(value) for value in convert_to_list(values)]
    if isinstance(values, str | set) or not names or "" in names or len(set(names)) < len(names):
        raise InputError(f"{option}= takes a list of distinct labels in order, not {values!r}.")
    return names


def format_values(values: Iterable[Any], max_count: int = 12) -> str:
    """Values for a message, cut short if they are many or long."""
    items = list(dict.fromkeys(values))
    text = ", ".join(repr(v[:60]) if isinstance(v, str) else str(v) for v in items[:max_count])
    return text + (f" and {len(items) - max_count:,} more" if len(items) > max_count else "")


def find_label(labels: Sequence[Label], requested: object) -> int:
    """The position of a label as a user would type it: 1, "1", 1.0, or in another case."""
    for key in (normalize_label, casefold_label):
        target = key(requested)
        matches = [index for index, label in enumerate(labels) if key(label) == target]
        if len(matches) == 1:
            return matches[0]
    raise InputError(f"{requested!r} does not name one of the labels {format_values(labels, 30)}.")
