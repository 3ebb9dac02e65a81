"""CSV files in which text stays text when a spreadsheet opens them."""

import os
import re
from typing import Any

import pandas as pd

from bayes_models.common.atomic_write import replace_atomically

# Text that a spreadsheet would run as a formula. Leading apostrophes count, so that the reader
# can always take exactly one off.
ESCAPE = r"'*[=+\-@\t\r]"
_needs_escape = re.compile(ESCAPE).match


def _escape_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _needs_escape(value) else value


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table, with an apostrophe before any text that looks like a formula.

    The index is written unless it is unnamed row numbers. `read_trials` removes the apostrophes.

    Parameters
    ----------
    frame
        The table to write.
    path
        The CSV file, which is replaced atomically.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory) / "table.csv"
    ...     write_csv(pd.DataFrame({"label": ["=1+1"]}), path)
    ...     path.read_text("utf-8-sig").split()
    ['label', "'=1+1"]
    """
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    escaped_frame = frame.rename(columns=_escape_cell)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iufbmM":
            cells = [_escape_cell(value) for value in frame.iloc[:, position].astype(object)]
            escaped_frame.isetitem(position, pd.Series(cells, index=frame.index, dtype=object))
    # Excel takes a file for UTF-8 only if it has the byte-order mark.
    with replace_atomically(path) as temporary:
        escaped_frame.to_csv(temporary, index=False, encoding="utf-8-sig", lineterminator="\r\n")
