"""A data frame, files, a directory or a pattern to one table that records each row's origin."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from natsort import natsorted

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import normalize_column_name
from bayes_models.trials.labels import convert_to_list, format_values
from bayes_models.trials.reader.files import SUFFIX_PRIORITIES, FileReader, normalize_frame


class DataFrameLike(Protocol):
    """A data frame that Narwhals supports, such as one of Polars or PyArrow."""

    @property
    def columns(self) -> Any: ...


type PathLike = str | os.PathLike[str]
type Source = PathLike | Sequence[PathLike] | pd.DataFrame | DataFrameLike

_ENTITY_PATTERNS = {
    "session": r"(?:^|[_ -])(?:ses-([a-z0-9]+)|(?:session|sess?|day)[_ -]?([0-9]{1,3})(?![0-9]))",
    "run": r"(?:^|[_ -])run[_ -]?([0-9]+)",
    "task": r"(?:^|_)task-([a-z0-9]+)",
}


@dataclass
class RawTable:
    """All rows of a source. The index of `cells` indexes `file_indices` and `row_numbers`."""

    cells: pd.DataFrame
    file_indices: np.ndarray
    row_numbers: np.ndarray
    paths: list[Path] = field(default_factory=list)
    columns_by_file: list[set[str]] = field(default_factory=list)
    is_collection: bool = False
    separators: set[str] = field(default_factory=set)
    decimal: str | None = None

    def get_file_codes(self) -> np.ndarray:
        return self.file_indices[self.cells.index]

    def format_location(self, is_flagged: pd.Series | np.ndarray) -> str:
        """Return the row number and file name of the first flagged row."""
        index = self.cells.index[int(np.argmax(is_flagged))]
        suffix = f" of {self.paths[self.file_indices[index]].name}" if self.paths else ""
        return f"row {self.row_numbers[index]}{suffix}"

    def broadcast_file_values(self, values: Sequence[str]) -> pd.Series:
        """Return a column from one value for each file."""
        return pd.Series(values, dtype="str").take(self.get_file_codes()).set_axis(self.cells.index)

    def get_path_entity(self, entity: str) -> pd.Series | None:
        """Return the subject, session, run or task in the paths, if every path has one."""
        values = [_parse_path(path, self.is_collection).get(entity, "") for path in self.paths]
        if entity == "subject" and len(self.paths) > 1:
            has_one_name = len({path.name for path in self.paths}) == 1
            if has_one_name or not any(values):
                values = [_get_subject_directory(path) for path in self.paths]
        return self.broadcast_file_values(values) if values and all(values) else None

    def validate_shared_columns(self, columns: Sequence[str]) -> None:
        for path, present in zip(self.paths, self.columns_by_file, strict=True):
            if absent := [column for column in columns if column not in present]:
                raise InputError(
                    f"{path.name} has no column {format_values(absent)}, which other files have. "
                    "Rename its columns, or exclude it with a pattern such as 'data/s*.csv'."
                )


def _match_session_directory(path: Path) -> re.Match[str] | None:
    return re.fullmatch(_ENTITY_PATTERNS["session"], path.parent.name, re.IGNORECASE)


def _get_subject_directory(path: Path) -> str:
    if not _match_session_directory(path):
        return path.absolute().parent.name
    return path.absolute().parent.parent.name


def _parse_path(path: Path, is_collection: bool) -> dict[str, str]:
    entities = {}
    remainder = path.stem
    if match := _match_session_directory(path):
        entities["session"] = match[match.lastindex or 0]
    for entity, pattern in _ENTITY_PATTERNS.items():
        if match := re.search(pattern, remainder, re.IGNORECASE):
            entities[entity] = match[match.lastindex or 0]
            remainder = remainder.replace(match[0], "")
    if match := re.match(r"sub-([A-Za-z0-9]+)", path.stem):
        return entities | {"subject": match[1]}
    return entities | {"subject": remainder} if is_collection else {}


def _list_directory(directory: Path, notes: list[str]) -> list[Path]:
    for suffix in ("events", "beh"):
        patterns = (f"sub-*_{suffix}.tsv", f"sub-*/**/*_{suffix}.tsv")
        if paths := [path for pattern in patterns for path in directory.glob(pattern)]:
            notes.append(f"Read only the BIDS {suffix} files of {directory.name}.")
            return paths
    visible = [path for path in directory.iterdir() if not path.name.startswith((".", "~$"))]
    tiers = [
        [p for p in visible if p.suffix.lower() in suffixes and p.stem != "participants"]
        for suffixes in SUFFIX_PRIORITIES
    ]
    paths = next((tier for tier in tiers if tier), [])
    if skipped := sorted(path.name for path in set(visible) - set(paths)):
        notes.append(f"Not read from the directory: {format_values(skipped)}.")
    return paths


def _find_files(items: list[PathLike], notes: list[str]) -> list[Path]:
    paths: list[Path] = []
    for item in items:
        path = Path(item).expanduser()
        if os.path.isdir(path):
            matches = _list_directory(path, notes)
        elif os.path.exists(path):
            matches = [path]
        else:
            matches = [Path(name) for name in glob.glob(str(path), recursive=True)]
        if not matches:
            raise InputError(f"No file of trials was found at {path}. Check the path.")
        paths += natsorted(matches, key=str)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is given twice, which would count its trials twice. Give it once.")
    return paths


def _convert_to_pandas(source: Any) -> pd.DataFrame | None:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, str | os.PathLike | list | tuple):
        return None
    import narwhals

    frame = narwhals.from_native(source, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    return frame.to_pandas() if isinstance(frame, narwhals.DataFrame) else None


def load_source(source: Source, reader: FileReader, notes: list[str]) -> RawTable:
    """Read every file of a source, without interpreting any column."""
    if (frame := _convert_to_pandas(source)) is not None:
        cells = normalize_frame(frame)
        file_indices = np.zeros(len(cells), int)
        return RawTable(cells.reset_index(drop=True), file_indices, cells.index.to_numpy())
    items = convert_to_list(source)
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError(
            "Expected a data frame, a file, a list of files, a directory or a pattern; "
            f"got {type(source).__name__}."
        )
    paths = _find_files(items, notes)
    frames = _align_column_names([reader.read_file(path) for path in paths])
    notes += [f"Left out {item}: {count:,}." for item, count in reader.skipped.items() if count]
    if len(paths) > 1:
        notes += [f"{p.name} has no rows." for p, f in zip(paths, frames, strict=True) if f.empty]
    return RawTable(
        pd.concat(frames, ignore_index=True),
        np.repeat(np.arange(len(frames)), [len(frame) for frame in frames]),
        np.concatenate([frame.index for frame in frames]),
        paths,
        [set(frame.columns) for frame in frames],
        is_collection=len(items) > 1 or paths != [Path(items[0]).expanduser()],
        separators=reader.separators,
    )


def _align_column_names(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give each column the spelling that it has in the first file."""
    spellings: dict[str, str] = {}
    aligned = []
    for frame in frames:
        keys = pd.Series({column: normalize_column_name(column) for column in frame.columns})
        unique_keys = keys.drop_duplicates(keep=False).items()
        names = {column: spellings.setdefault(key, column) for column, key in unique_keys}
        aligned.append(frame.rename(columns=names))
    return aligned
