"""One file to a table of cells indexed by row number, dispatched on the file's suffix."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import deduplicate_names
from bayes_models.trials.labels import format_values
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.reader import object_files, text_files

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_PARQUET_SUFFIXES = (".parquet", ".pq", ".pqt")
# A directory is read from the first group that it has: beside other tables, a text or JSON file
# is documentation or a log.
SUFFIX_PRIORITIES = (
    (".csv", ".tsv", ".dat", ".iqdat", *_WORKBOOK_SUFFIXES, *_PARQUET_SUFFIXES),
    tuple(suffix for suffix in object_files.LOADERS if "json" not in suffix),
    (".txt",),
    tuple(suffix for suffix in object_files.LOADERS if "json" in suffix),
)
_UNSUPPORTED_FORMATS = {
    r"\.e(dat|mrg)[23]?": "an E-Prime data file. Export it from E-DataAid as tab-separated text",
    r"\.psydat": "a PsychoPy pickle. Read the CSV file that PsychoPy wrote beside it",
    r"\.(pkl|pickle)": "a pickle, which can run code. Load it and pass the DataFrame",
    r"\.np[yz]": "a NumPy file. Load it and pass a DataFrame with named columns",
    r"\.(h5|hdf5|nwb|nc)": "an HDF5 file. Load its trials and pass the DataFrame",
    r"\.(feather|arrow)": "an Arrow file. Load it and pass the data frame",
    r"\.(sas7bdat|xpt)": "a SAS file. Load it with pandas.read_sas and pass the DataFrame",
    r"\.(db|sqlite3?)": "a database. Query it with pandas.read_sql and pass the DataFrame",
    r"\.(zip|gz|bz2|xz|7z|tar|rar)": "a compressed archive. Extract it first",
    r"\.(pdf|docx?|html?|xml)": "a document, not a table. Save the trials as CSV",
}


@dataclass(frozen=True)
class FileReader:
    """Reads files, and records their separators and the counts of what was skipped."""

    header_pattern: re.Pattern[str]
    encoding: str | None
    sheet: str | None
    skipped: Counter[str] = field(default_factory=Counter)
    separators: set[str] = field(default_factory=set)

    def read_file(self, path: Path) -> pd.DataFrame:
        try:
            validate_limit("bytes in one file", path.stat().st_size)
            if not path.stat().st_size:
                raise InputError("the file is empty.")
            return self._read_by_suffix(path, path.suffix.lower())
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None
        except pd.errors.ParserError as error:
            raise InputError(
                f"{path.name} has a row with more cells than the header, or a quotation mark that "
                f"is never closed: {str(error).strip()}"
            ) from error
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(f"{path} cannot be read as a table: {error}") from error

    def _read_by_suffix(self, path: Path, suffix: str) -> pd.DataFrame:
        for pattern, description in _UNSUPPORTED_FORMATS.items():
            if re.fullmatch(pattern, suffix):
                raise InputError(f"this is {description}.")
        if suffix in _PARQUET_SUFFIXES:
            return normalize_frame(pd.read_parquet(path))
        if suffix in object_files.LOADERS:
            tables = object_files.read_tables(path, self.encoding, self.header_pattern)
            scores = {
                name: text_files.count_known_names(list(map(str, table)), self.header_pattern)
                for name, table in tables.items()
            }
            return normalize_frame(tables[self._select_sheet(scores)])
        if suffix in _WORKBOOK_SUFFIXES:
            sheets = text_files.read_workbook(path, self.header_pattern)
            scores = {
                name: text_files.count_known_names(cells.iloc[0].tolist(), self.header_pattern)
                for name, cells in sheets.items()
            }
            cells = sheets[self._select_sheet(scores)]
        else:
            cells, separator = text_files.read_delimited(path, self.encoding, self.header_pattern)
            self.separators.add(separator)
        return text_files.apply_header(cells, self.header_pattern, self.skipped)

    def _select_sheet(self, known_name_counts: dict[str, int]) -> str:
        if not known_name_counts:
            raise InputError("the file is empty.")
        if self.sheet is None:
            matches = [name for name, count in known_name_counts.items() if count >= 2]
            matches = matches or list(known_name_counts)
        else:
            matches = [name for name in known_name_counts if name == self.sheet]
        if len(matches) != 1:
            raise InputError(
                f"choose the table of trials with sheet=, among {format_values(known_name_counts)}."
            )
        self.skipped["other sheets"] += len(known_name_counts) - 1
        return matches[0]


def normalize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Number the rows from 1, make the column names unique, and move a named index to columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    frame = frame.set_axis(deduplicate_names(list(frame.columns)), axis=1)
    return frame.set_axis(range(1, len(frame) + 1))
