"""Conversion of cells to numbers, booleans or text."""

import numpy as np
import pandas as pd

from bayes_models.trials.labels import PLAIN_NUMBER, convert_to_text

# What R, pandas, BIDS, JavaScript and spreadsheets write where there is no value.
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
NO_VALUE = frozenset({"na", "n/a", "<na>", "nan", "null", *_SPREADSHEET_ERRORS})
NO_NUMBER = NO_VALUE | {"", "none", "-", "--", "–", "—", ".", "?", "[]"}
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}(?:[{separator} \x27][0-9]{{3}})+(?:[{decimal}][0-9]+)?"


def is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype)


def convert_to_storable(column: pd.Series) -> pd.Series:
    """The column in a type that a file holds without pickling: number, boolean, time or text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.categories.dtype.kind in "iufb":
            return column
        names = column.cat.categories.astype("str")
        return column.cat.rename_categories(names) if names.is_unique else convert_to_text(column)
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pd.Series(column.to_numpy(), index=column.index).infer_objects()
    return column if column.dtype.kind in "iufbmM" else column.astype("str")


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series | None:
    """Rewrite text with a decimal point and no digit grouping; None if a cell is not a number."""
    separator = "," if decimal == "." else "."
    text = cells if cells.str.isascii().all() else cells.str.normalize("NFKC")
    text = text.str.replace("−", "-").str.strip()
    is_filled = ~text.str.lower().isin(NO_NUMBER)
    is_grouped = text.str.fullmatch(_GROUPED.format(separator=separator, decimal=decimal))
    if is_grouped.any():
        text = text.mask(is_grouped, text.str.replace(f"[{separator} ']", "", regex=True))
    if text.str.contains(separator, regex=False)[is_filled].any():
        return None
    text = text.str.replace(decimal, ".", regex=False)
    is_number = text[is_filled].str.fullmatch(f"{PLAIN_NUMBER}|[+-]?[iI]nf(?:inity)?")
    return text if is_number.all() else None


def _normalize_numbers(cells: pd.Series, decimal: str | None) -> pd.Series:
    """Apply `decimal`, or the other mark if only that fits. Ambiguous cells are unchanged."""
    first = parse_numbers(cells, decimal or ".")
    if first is not None and (decimal or not cells.str.contains(",", regex=False).any()):
        return first
    second = parse_numbers(cells, "." if decimal == "," else ",")
    if first is None:
        return cells if second is None else second
    return first if second is None else cells


def parse_labels(column: pd.Series, decimal: str | None) -> pd.Series:
    """Return a column of labels as normalized text, in which 0,5 is 0.5."""
    if not is_text(column):
        return convert_to_text(column)
    codes, cells = pd.factorize(column.astype("str").fillna(""))
    labels = convert_to_text(_normalize_numbers(pd.Series(cells), decimal))
    return labels.take(codes).set_axis(column.index)


def parse_values(column: pd.Series, decimal: str | None) -> pd.Series:
    """Convert a text column to numbers or booleans if all of its cells allow it."""
    if not is_text(column := convert_to_storable(column)):
        return column
    codes, cells = pd.factorize(column.fillna(""))
    text = _normalize_numbers(pd.Series(cells), decimal).str.strip()
    lower = text.str.lower()
    is_empty = lower.isin(NO_NUMBER)
    if is_empty.all() and not lower.isin(NO_VALUE | {""}).all():
        values = text.mask(text == "")
    elif not is_empty.any() and text.str.fullmatch(r"-?(?:0|[1-9][0-9]*)").all():
        # Longer digit strings are identifiers, which a float would round.
        values = text.astype(np.int64) if text.str.len().max() < 19 else text
    elif lower[~is_empty].str.fullmatch(f"{PLAIN_NUMBER}|[+-]?inf(?:inity)?").all():
        values = lower.mask(is_empty).astype(np.float64)
    elif lower[~is_empty].isin(["true", "false"]).all():
        values = lower == "true"
        values = values.astype("boolean").mask(is_empty) if is_empty.any() else values
    else:
        values = text.mask(text == "")
    return values.take(codes).set_axis(column.index)
