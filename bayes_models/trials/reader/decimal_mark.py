"""The decimal mark of a table, which decides whether 1.250 is 1.25 or 1250."""

import pandas as pd

from bayes_models.trials.reader.ambiguity import AmbiguityError, Reading
from bayes_models.trials.reader.sources import RawTable
from bayes_models.trials.values import is_text, parse_numbers

_SAMPLE_SIZE = 2000


def infer_decimal_mark(table: RawTable) -> str | None:
    """Return the mark of the columns that have only one numeric reading, if they agree."""
    decimal_marks = set()
    ambiguous_cells = {}
    for name, column in table.cells.items():
        if not is_text(column):
            continue
        sample = column.iloc[:: max(1, len(column) // _SAMPLE_SIZE)].dropna().astype("str")
        if not sample.str.contains("[0-9][.,][0-9]").any():
            continue
        valid_marks = _get_valid_marks(sample)
        if len(valid_marks) == 2:
            valid_marks = _get_valid_marks(column.dropna().astype("str").drop_duplicates())
        if len(valid_marks) == 1:
            decimal_marks.update(valid_marks)
        elif valid_marks and (has_point := sample.str.contains(r"[0-9]\.")).any():
            ambiguous_cells[name] = sample[has_point].iloc[0]
    is_semicolon_separated = table.separators == {";"}
    if decimal_marks == {"."} or (decimal_marks == {","} and table.separators - {","}):
        return decimal_marks.pop()
    if ambiguous_cells and (decimal_marks or is_semicolon_separated):
        name, cell = next(iter(ambiguous_cells.items()))
        raise AmbiguityError(
            f"The point in {cell!r}, in the column {name!r}, is a decimal mark or a thousands "
            "separator, and the other columns do not show which.",
            [
                Reading("it is a decimal mark", {"decimal": "."}),
                Reading("it is a thousands separator", {"decimal": ","}),
            ],
        )
    return "," if is_semicolon_separated or decimal_marks == {","} else None


def _get_valid_marks(cells: pd.Series) -> list[str]:
    return [mark for mark in ".," if parse_numbers(cells, mark) is not None]
