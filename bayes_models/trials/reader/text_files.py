"""Delimited text and workbooks, in which the header row has to be located."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import deduplicate_names, normalize_column_name
from bayes_models.trials.export import ESCAPE

_SEPARATORS = (",", "\t", ";", "|")
_MAX_HEADER_ROW = 100


class _Header(NamedTuple):
    known_name_count: int
    filled_cell_count: int
    row_index: int


def count_known_names(row: list[str], header_pattern: re.Pattern[str]) -> int:
    names = {normalize_column_name(cell) for cell in row}
    return sum(bool(header_pattern.fullmatch(name)) for name in names)


def _find_header(rows: list[list[str]], header_pattern: re.Pattern[str]) -> _Header:
    """Return the first row with the most known names, and among those the most filled cells."""
    scores = [
        (count_known_names(row, header_pattern), sum(bool(cell.strip()) for cell in row))
        for row in rows
    ] or [(0, 0)]
    return _Header(*max(scores), scores.index(max(scores)))


def decode_file(path: Path, encoding: str | None) -> str:
    from bs4.dammit import UnicodeDammit

    encodings = [encoding] if encoding else ["utf-8", "windows-1252"]
    return UnicodeDammit(path.read_bytes(), user_encodings=encodings).unicode_markup or ""


def read_delimited(
    path: Path, encoding: str | None, header_pattern: re.Pattern[str]
) -> tuple[pd.DataFrame, str]:
    """Return the cells from the header row on, indexed by row number, and the separator."""
    text = decode_file(path, encoding)
    if "\0" in text:
        raise InputError(
            "this is not a text table. Save it as CSV, Excel or Parquet, or give encoding=."
        )
    if text.lstrip().startswith("*** Header Start ***"):
        raise InputError(
            "this is an E-Prime log, not a table. Export the .edat file from E-DataAid as "
            "tab-separated text."
        )
    if re.match(r'\s*(?:\[\s*)?\{\s*"', text):
        raise InputError("this is JSON. Give the file the suffix .json, or .jsonl for JSON Lines.")
    lines = list(islice(io.StringIO(text[:1_000_000], newline=None), _MAX_HEADER_ROW))
    rows = {
        separator: [
            next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            for line in lines
        ]
        for separator in (*_SEPARATORS, " ")
    }
    headers = {separator: _find_header(rows[separator], header_pattern) for separator in rows}
    # Words of a title can match column names, so a space is the separator of last resort.
    separator = max(_SEPARATORS, key=lambda separator: headers[separator][:2])
    known_name_count = headers[separator].known_name_count
    if known_name_count < 2 and headers[" "].known_name_count > known_name_count:
        separator = " "
    header = headers[separator]
    if not header.filled_cell_count:
        raise InputError("the file is empty.")
    if header.filled_cell_count == 1 and not header.known_name_count:
        separator = " "
    first_index = next(index for index, line in enumerate(lines) if line.strip())
    header_index = header.row_index if header.known_name_count else first_index
    column_count = len(rows[separator][header_index])
    body = text[_get_line_offset(text, header_index) :]
    cells = pd.read_csv(
        io.BytesIO(("\n" * header_index + body).encode()),
        sep=separator,
        names=range(column_count + 1),
        skiprows=header_index,
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += header_index + 1
    is_overflow = cells[column_count].str.strip() != ""
    if len(cells) > 2 and is_overflow.iloc[1:].all() and cells[0].is_unique:
        # R's write.table omits the header cell of the row names.
        cells.iloc[0] = ["", *cells.iloc[0, :-1]]
        return cells, separator
    if is_overflow.any():
        raise InputError(
            f"row {is_overflow.idxmax()} has more cells than the header. "
            f"Put quotation marks around any value that contains {separator!r}."
        )
    return cells.drop(columns=column_count), separator


def read_workbook(path: Path, header_pattern: re.Pattern[str]) -> dict[str, pd.DataFrame]:
    """Return the cells of each non-empty sheet from its header row on, indexed by row number."""
    from python_calamine import CalamineError, load_workbook

    try:
        with load_workbook(path) as workbook:
            rows_by_sheet = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in workbook.sheet_names
            }
    except CalamineError as error:
        raise InputError(f"the workbook cannot be opened ({error}). Save it again.") from error
    sheets = {}
    for name, rows in rows_by_sheet.items():
        cells = pd.DataFrame(rows, dtype=object).map(_format_cell)
        header = _find_header(cells.head(_MAX_HEADER_ROW).to_numpy().tolist(), header_pattern)
        if header.filled_cell_count:
            cells = cells.iloc[header.row_index if header.known_name_count else 0 :]
            sheets[name] = cells.set_axis(cells.index + 1)
    return sheets


def apply_header(
    cells: pd.DataFrame, header_pattern: re.Pattern[str], skipped: Counter[str]
) -> pd.DataFrame:
    """Name the columns after the first row, and remove the rows that are not data."""
    cells = cells.apply(_unescape_column)
    _validate_header(cells, header_pattern)
    skipped["rows above the header"] += cells.index[0] - 1
    header = cells.iloc[0]
    body = cells.iloc[1:]
    is_filled = body != ""
    first_cells = body.iloc[:, 0]
    filled_counts = is_filled.sum(axis=1)
    is_last = body.index == filled_counts[filled_counts > 0].index.max()
    masks = {
        "empty rows": filled_counts == 0,
        "repeated headers": (body == header).all(axis=1),
        "comments": first_cells.str.startswith(("# ", "```")) & (filled_counts == 1),
        "rows of totals": first_cells.str.fullmatch("(?:grand )?totals?:?", case=False) & is_last,
        "end-of-file markers": (first_cells == "END OF FILE") & (filled_counts == 1),
    }
    skipped.update({name: int(mask.sum()) for name, mask in masks.items()})
    body = body.set_axis(deduplicate_names(header.tolist()), axis=1)
    is_used_column = ((header != "") | is_filled.any()).to_numpy()
    return body.loc[~pd.DataFrame(masks).any(axis=1), is_used_column]


def _validate_header(cells: pd.DataFrame, header_pattern: re.Pattern[str]) -> None:
    """Reject a first row that has no known name and the same form as the rows below it."""
    if count_known_names(cells.iloc[0].tolist(), header_pattern):
        return
    forms = cells.head(20).replace(r"-?[0-9][0-9.]*", "0", regex=True)
    is_like_data = (forms.iloc[1:] == forms.iloc[0]).any()[forms.iloc[0] != ""]
    if is_like_data.mean() > 0.5:
        raise InputError(
            "the file has no header: its first row is data. Add a row of column names, or load "
            "it with pandas.read_csv(..., names=[...]) and pass the DataFrame."
        )


def _format_cell(value: object) -> str:
    # A workbook stores every number as a float.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _get_line_offset(text: str, line_index: int) -> int:
    line_ends = islice(re.finditer(r"\r\n?|\n", text), line_index)
    return max((match.end() for match in line_ends), default=0)


def _unescape_column(cells: pd.Series) -> pd.Series:
    cells = cells.astype("str").str.strip()
    if not cells.str.startswith("'").any():
        return cells
    return cells.str.replace(f"^'({ESCAPE})", r"\1", regex=True)
