"""The state that the steps of the reader share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_models.trials.reader.ambiguity import AmbiguityError, Reading
from bayes_models.trials.reader.options import ReaderOptions
from bayes_models.trials.reader.sources import RawTable
from bayes_models.trials.table import ROLE_COLUMNS
from bayes_models.trials.values import parse_labels, parse_values


@dataclass
class ReaderContext:
    """A raw table, the columns assigned to each role, and the notes made so far."""

    table: RawTable
    options: ReaderOptions
    notes: list[str]
    roles: dict[str, list[str]] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    _labels: dict[str, pd.Series] = field(default_factory=dict)
    _values: dict[str, pd.Series] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return len(self.table.cells)

    @property
    def has_standard_layout(self) -> bool:
        """Whether the columns begin as those of `Trials.table` do, as in an exported table."""
        return tuple(self.table.cells)[: len(ROLE_COLUMNS)] == ROLE_COLUMNS

    def select_rows(self, is_selected: np.ndarray | pd.Series) -> None:
        self.table.cells = self.table.cells[is_selected]
        self._labels.clear()
        self._values.clear()

    def take_rows(self, row_indices: np.ndarray) -> None:
        """Rearrange the rows by a permutation, and keep the parsed columns."""
        if (np.diff(row_indices) > 0).all():
            return
        self.table.cells = self.table.cells.iloc[row_indices]
        for cache in (self._labels, self._values):
            cache.update({name: column.iloc[row_indices] for name, column in cache.items()})

    def get_column_name(self, role: str) -> str:
        """Return the role's column; the last, innermost one if there are several."""
        return self.roles[role][-1]

    def get_unassigned_columns(self) -> list[str]:
        assigned = {name for names in self.roles.values() for name in names}
        return [name for name in self.table.cells if name not in assigned]

    def get_labels(self, name: str) -> pd.Series:
        """Return a column as a categorical of normalized text."""
        if name not in self._labels:
            self._labels[name] = parse_labels(self.table.cells[name], self.table.decimal)
        return self._labels[name]

    def get_values(self, name: str) -> pd.Series:
        """Return a column as numbers or booleans if possible, and otherwise as text."""
        if name not in self._values:
            self._values[name] = parse_values(self.table.cells[name], self.table.decimal)
        return self._values[name]

    def get_codes(self, name: str) -> np.ndarray:
        """Return an integer for each distinct value of a column, and -1 where it is empty."""
        return pd.factorize(self.get_values(name))[0]

    def is_confirmed(self, check: str) -> bool:
        return check in self.options.confirm

    def build_error(self, problem: str, readings: Sequence[Reading]) -> AmbiguityError:
        return AmbiguityError(
            problem,
            [Reading(condition, self.options.merge(advice)) for condition, advice in readings],
        )
