"""JSON, MATLAB, R, SPSS and Stata files, which hold named objects and not rows of text."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.reader.text_files import count_known_names, decode_file

_MAX_MATRIX_COLUMNS = 20


def _load_json(path: Path, encoding: str | None) -> Any:
    return json.loads(decode_file(path, encoding))


def _load_json_lines(path: Path, encoding: str | None) -> Any:
    return [json.loads(line) for line in decode_file(path, encoding).split("\n") if line.strip()]


def _load_matlab(path: Path, encoding: str | None) -> Any:
    from pymatreader import read_mat

    return {name: value for name, value in read_mat(path).items() if not name.startswith("__")}


def _load_r(path: Path, encoding: str | None) -> Any:
    import rdata

    load = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    return load(path, default_encoding=encoding or "utf-8")


def _load_spss_or_stata(path: Path, encoding: str | None) -> Any:
    try:
        import pyreadstat
    except ImportError:
        raise InputError("SPSS and Stata files need pyreadstat: pip install pyreadstat.") from None
    load = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    return load(path, apply_value_formats=True, formats_as_category=False, encoding=encoding)[0]


LOADERS: dict[str, Callable[[Path, str | None], Any]] = {
    ".json": _load_json,
    **dict.fromkeys((".jsonl", ".ndjson"), _load_json_lines),
    ".mat": _load_matlab,
    **dict.fromkeys((".rds", ".rdata", ".rda"), _load_r),
    **dict.fromkeys((".sav", ".zsav", ".dta"), _load_spss_or_stata),
}


def read_tables(
    path: Path, encoding: str | None, header_pattern: re.Pattern[str]
) -> dict[str, pd.DataFrame]:
    """Return every table in a file, keyed by its dotted variable name."""
    try:
        # The libraries warn of each class that they convert to its base type, such as a tibble.
        with warnings.catch_warnings(action="ignore"):
            content = LOADERS[path.suffix.lower()](path, encoding)
    except InputError:
        raise
    except Exception as error:
        # The parsers raise many unrelated types for a damaged file.
        raise InputError(f"this is not a valid {path.suffix} file ({error}).") from error
    if tables := dict(_find_tables(content, "", header_pattern)):
        return tables
    raise InputError(
        "the file holds no data frame, list of records or structure of equally long vectors. "
        "A bare matrix has no header, and a MATLAB table must be saved with writetable. "
        "Save the trials as CSV with a row of column names."
    )


def _find_tables(
    node: Any, name: str, header_pattern: re.Pattern[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    if isinstance(node, pd.DataFrame):
        yield name or "data", node
    elif isinstance(node, list) and node and all(isinstance(item, list) for item in node):
        # One list of records for each subject or session.
        if all(isinstance(record, Mapping) for item in node for record in item):
            records = [
                {"list_index": index, **record}
                for index, item in enumerate(node, 1)
                for record in item
            ]
            yield from _find_tables(records, name, header_pattern)
    elif isinstance(node, list) and node and all(isinstance(item, Mapping) for item in node):
        yield name or "data", _expand_records(node, header_pattern)
    elif isinstance(node, Mapping) and (frame := _build_from_pandas_json(node)) is not None:
        yield name or "data", frame
    elif isinstance(node, Mapping):
        constants = _get_constants(node, header_pattern)
        if (table := _build_from_vectors(node)) is not None:
            yield name or "data", _add_constants(table, constants)
        for key, child in node.items():
            child_name = f"{name}.{key}" if name else str(key)
            for table_name, table in _find_tables(child, child_name, header_pattern):
                yield table_name, _add_constants(table, constants)


def _build_from_pandas_json(node: Mapping[Any, Any]) -> pd.DataFrame | None:
    """Return the table in the "split" or "columns" layout of `DataFrame.to_json`."""
    if isinstance(node.get("columns"), list) and isinstance(node.get("data"), list):
        return pd.DataFrame(node["data"], columns=node["columns"])
    is_indexed = all(
        isinstance(column, Mapping) and column and all(str(key).isdecimal() for key in column)
        for column in node.values()
    )
    return pd.DataFrame(node) if is_indexed and len(node) > 1 else None


def _expand_records(records: list[Any], header_pattern: re.Pattern[str]) -> pd.DataFrame:
    """Return a row for each record, or concatenate the tables of trials that the records hold."""
    tables = []
    for index, record in enumerate(records, 1):
        matches = [
            table
            for _, table in _find_tables(record, "", header_pattern)
            if count_known_names(list(map(str, table)), header_pattern) >= 2
        ]
        if len(matches) != 1:
            return pd.json_normalize(records)
        tables.append(matches[0].assign(list_index=index))
    return pd.concat(tables, ignore_index=True)


def _get_constants(node: Mapping[Any, Any], header_pattern: re.Pattern[str]) -> dict[str, Any]:
    """Return the scalar fields that have a role's name, such as the subject."""
    return {
        str(key): value
        for key, value in node.items()
        if np.isscalar(value) and count_known_names([str(key)], header_pattern)
    }


def _add_constants(table: pd.DataFrame, constants: dict[str, Any]) -> pd.DataFrame:
    return table.assign(**{key: value for key, value in constants.items() if key not in table})


def _build_from_vectors(node: Mapping[Any, Any]) -> pd.DataFrame | None:
    """Return the fields of the most common length as columns, if there are at least two."""
    fields = {
        str(key): value
        for key, value in node.items()
        if (isinstance(value, np.ndarray) and value.ndim in (1, 2) and not value.dtype.names)
        or (isinstance(value, list) and not any(isinstance(v, Mapping | list) for v in value))
    }
    length_counts = Counter(len(value) for value in fields.values() if len(value) > 1)
    row_count = max((length for length, count in length_counts.items() if count > 1), default=0)
    columns: dict[str, Any] = {}
    for key, value in fields.items():
        if not row_count or len(value) != row_count:
            continue
        if isinstance(value, list):
            # MATLAB writes a missing value in a cell or structure array as an empty matrix.
            columns[key] = [None if getattr(item, "size", 1) == 0 else item for item in value]
        elif value.ndim == 1:
            columns[key] = value
        elif value.shape[1] <= _MAX_MATRIX_COLUMNS:
            columns |= {f"{key}_{number}": column for number, column in enumerate(value.T, 1)}
    return pd.DataFrame(columns) if columns else None
