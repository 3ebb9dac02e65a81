"""The covariate values at which marginal means are evaluated.

A grid point sets some covariates for everyone, and averages the design matrices over the observed
values of the others. Means are therefore adjusted for those other covariates, on the link scale.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.evaluation.subject_covariates import list_covariates
from bayes_models.specification import formulas
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws, get_formula
from bayes_models.specification.parameters import Values
from bayes_models.trials import Trials, find_label
from bayes_models.trials.conditions import By
from bayes_models.trials.labels import convert_to_list, format_values
from bayes_models.trials.table import ROLE_COLUMNS

MAX_ROW_COUNT = 10_000
# A numeric column with more distinct values is evaluated on a grid.
_MAX_LEVEL_COUNT = 10
_GRID_SIZE = 25
# Beyond this, averages over the other covariates use an evenly spaced sample of their values.
_MAX_DESIGN_ROW_COUNT = 500_000


@dataclass(frozen=True, eq=False)
class GridPoint:
    bound_model: BoundModel
    subject: int | None  # None for a typical subject
    # (effect, between coefficient): the covariates, less their mean over subjects
    between_shift: Array
    design_rows: Mapping[str, Array]
    # For each within-subject column: each trial's number or code, and the range that is selected.
    selections: Sequence[tuple[NDArray, float, float]]

    def compute_effects(self, draws: Draws) -> Array:
        hierarchy = self.bound_model.hierarchy
        if self.subject is not None:
            return hierarchy.compute_subject_effects(draws, self.subject)
        effects = hierarchy.compute_group_effects(draws).copy()
        between_coefficients = draws["coefficient"][:, hierarchy.effect_count :]
        effects[:, : hierarchy.effect_count] += between_coefficients @ self.between_shift.T
        return effects

    def compute_values(self, effects: Array) -> Values:
        """Return the parameters, with a single cell."""
        hierarchy = self.bound_model.hierarchy
        constants = hierarchy.get_fixed_values(self.subject)
        return hierarchy.compute_values(effects, constants, self.design_rows, np)

    def find_trials(self) -> IndexArray:
        """Return the indices of the trials at this point's subject and within-subject values."""
        trials = self.bound_model.trials
        rows = slice(None) if self.subject is None else trials.get_subject_slice(self.subject)
        indices = np.arange(*rows.indices(len(trials)))
        for numbers, lower, upper in self.selections:
            indices = indices[(numbers[indices] >= lower) & (numbers[indices] <= upper)]
        return indices


class ReferenceGrid:
    """The points that `by` and `at` define. `keys` has a row for each, with the `by` columns.

    For contrasts, a continuous first column takes its mean less and plus one standard deviation.
    """

    def __init__(
        self, bound_model: BoundModel, by: By, at: Mapping[str, Any] | None, for_contrasts: bool
    ) -> None:
        self.bound_model = bound_model
        self._table = bound_model.trials.table
        self._formulas = {
            name: formula
            for name, parameter in bound_model.hierarchy.parameters.items()
            if (formula := get_formula(parameter)) is not None
        }
        if not isinstance(at, Mapping | None):
            raise InputError(f"at must map columns to values, as in {{'age': 30}}; got {at!r}.")
        self._at = {name: convert_to_list(values) for name, values in (at or {}).items()}
        self.by = [] if by is None else list(dict.fromkeys(convert_to_list(by)))
        if not bound_model.hierarchy.has_group and "subject" not in [*self.by, *self._at]:
            self.by.append("subject")
        self._columns = list(dict.fromkeys([*self.by, *self._at]))
        self._validate_columns()
        self._contrasted_column = self.by[0] if for_contrasts else None
        self._settings = self._build_settings()
        self.keys = self._settings[self.by]

    def _validate_columns(self) -> None:
        if unknown := [name for name in self._columns if name not in self._table]:
            raise InputError(
                f"by and at must name columns of the trials, {format_values(self._table, 40)}; "
                f"got {format_values(unknown)}."
            )
        for name, values in self._at.items():
            if not values or (len(values) > 1 and name not in self.by):
                raise InputError(
                    f"at[{name!r}] must be one value, or several if by includes {name!r}; got "
                    f"{values!r}."
                )

    @cached_property
    def formula_columns(self) -> list[str]:
        return list(dict.fromkeys(chain(*list_covariates(self.bound_model).values())))

    @cached_property
    def _within_columns(self) -> set[str]:
        names = list({*self._columns, *self.formula_columns})
        by_subject = self._table[names].groupby(self.bound_model.trials.subject)
        return {name for name in names if by_subject[name].nunique(dropna=False).max() > 1}

    def _is_numeric(self, name: str) -> bool:
        """Whether a column can take values that were not observed."""
        is_factor = re.search(
            rf"C\(\s*`?{re.escape(name)}(?!\w)", " ".join(self._formulas.values())
        )
        describes_subjects = "subject" in self._columns and name not in self._within_columns
        return self._table[name].dtype.kind in "iuf" and not is_factor and not describes_subjects

    def is_continuous(self, name: str) -> bool:
        return self._is_numeric(name) and self._table[name].nunique() > _MAX_LEVEL_COUNT

    def _get_numeric_values(self, name: str) -> Array:
        if name in self._at:
            values = pd.to_numeric(pd.Series(self._at[name]), errors="coerce").to_numpy(float)
            if not np.isfinite(values).all():
                raise InputError(f"at[{name!r}] must hold finite numbers; got {self._at[name]!r}.")
            return pd.unique(values)
        column = self._table[name]
        if name not in self._within_columns:
            column = column.groupby(self.bound_model.trials.subject).first()
        if name != self._contrasted_column:
            return np.linspace(column.min(), column.max(), _GRID_SIZE)
        values = column.mean() + column.std() * np.array([-1, 1])
        return np.clip(values, column.min(), column.max())

    def _build_settings(self) -> pd.DataFrame:
        """Cross the observed combinations of the discrete columns with the others' values."""
        numeric_values = {
            name: self._get_numeric_values(name)
            for name in self._columns
            if self.is_continuous(name) or (name in self._at and self._is_numeric(name))
        }
        discrete_names = [name for name in self._columns if name not in numeric_values]
        settings = _count_combinations(self._table, discrete_names)[0].dropna()
        orders = {name: values.tolist() for name, values in numeric_values.items()}
        for name in discrete_names:
            levels = self._table[name].dropna().drop_duplicates().sort_values().tolist()
            requested = [levels[find_label(levels, value)] for value in self._at.get(name, ())]
            orders[name] = list(dict.fromkeys(requested)) or levels
            settings = settings[settings[name].isin(orders[name])]
        if settings.index.empty:
            raise InputError(f"No trial has the combination of values at={self._at!r}.")
        validate_row_count(len(settings) * int(np.prod([*map(len, numeric_values.values())])))
        for name, values in numeric_values.items():
            settings = settings.merge(pd.DataFrame({name: values}), how="cross")
        ranks = [pd.Index(orders[name]).get_indexer(settings[name]) for name in self._columns]
        return settings.iloc[np.lexsort(ranks[::-1]) if ranks else [0]].reset_index(drop=True)

    @cached_property
    def points(self) -> list[GridPoint]:
        settings = self._settings
        design_rows, between_shifts = self._average_designs()
        selections = [
            self._select_trials(name) for name in self._columns if name in self._within_columns
        ]
        has_subjects = "subject" in settings
        return [
            GridPoint(
                self.bound_model,
                int(settings["subject"].cat.codes[index]) if has_subjects else None,
                between_shifts[index],
                design_rows[index],
                [selection[index] for selection in selections],
            )
            for index in range(len(settings))
        ]

    def _select_trials(self, name: str) -> list[tuple[NDArray, float, float]]:
        """A continuous value selects the trials within half a grid step, or else the nearest."""
        column = self._table[name]
        if not self._is_numeric(name):
            codes, levels = pd.factorize(column)
            return [(codes, code, code) for code in levels.get_indexer(self._settings[name])]
        numbers = column.to_numpy(float, na_value=np.nan)
        half_step = (column.max() - column.min()) / (2 * _GRID_SIZE - 2) * self.is_continuous(name)
        ranges = {}
        for value in self._settings[name].unique():
            distances = abs(numbers - value)
            selected = numbers[distances <= max(half_step, np.nanmin(distances))]
            ranges[value] = (numbers, selected.min(), selected.max())
        return [ranges[value] for value in self._settings[name]]

    def _expand_settings(
        self, table: pd.DataFrame, names: list[str]
    ) -> tuple[pd.DataFrame, Array, IndexArray]:
        """Cross each distinct setting of `names` with the values of the rest of them in `table`.

        Returns the rows, the weights of one setting's rows, and each point's setting.
        """
        fixed_names = [name for name in names if name in self._settings]
        distinct_settings, _, setting_index = _count_combinations(self._settings, fixed_names)
        others, counts, _ = _count_combinations(table, [n for n in names if n not in fixed_names])
        stride = -(-len(distinct_settings) * len(others) // _MAX_DESIGN_ROW_COUNT)
        rows = distinct_settings.merge(others[::stride], how="cross")
        return rows, counts[::stride] / counts[::stride].sum(), setting_index

    def _average_designs(self) -> tuple[list[dict[str, Array]], list[Array]]:
        """Return each point's `design_rows` and `between_shift`."""
        hierarchy = self.bound_model.hierarchy
        trials = self.bound_model.trials
        within_names = [name for name in self.formula_columns if name in self._within_columns]
        between_names = [name for name in self.formula_columns if name not in within_names]
        subject_table = self._table.iloc[np.unique(trials.subject, return_index=True)[1]]
        cells, cell_weights, cell_setting = self._expand_settings(self._table, within_names)
        subjects, subject_weights, subject_setting = self._expand_settings(
            subject_table, between_names
        )
        matrices = self._evaluate_formulas(cells, subjects)
        within = {}
        for name, fitted in hierarchy.varying_designs.items():
            rows = matrices.designs[name].within[matrices.cell[: len(cells)]]
            # A parameter with slopes only has no intercept.
            rows = rows[:, -fitted.within.shape[1] :]
            within[name] = cell_weights @ rows.reshape(-1, len(cell_weights), rows.shape[1])
        shifts = np.zeros((subject_setting.max() + 1, *hierarchy.between.shape[1:]))
        for name, block in hierarchy.blocks.items():
            if block.between_indices.size:
                between = matrices.designs[name].between
                between = between.reshape(len(shifts), len(subject_weights), *between.shape[1:])
                means = np.tensordot(between, subject_weights, (1, 0))
                for effects, indices in zip(block.effects.T, block.between_indices.T, strict=True):
                    shifts[:, effects[:, None], indices] = means - block.design.between.mean(0)
        design_rows = [
            {name: rows[index][None, None] for name, rows in within.items()}
            for index in cell_setting
        ]
        return design_rows, [shifts[index] for index in subject_setting]

    def _evaluate_formulas(
        self, cells: pd.DataFrame, subjects: pd.DataFrame
    ) -> formulas.DesignMatrices:
        """Evaluate them on trials in which the first subject has `cells`, and each other one."""
        trials = self.bound_model.trials
        subject = np.concatenate([np.zeros(len(cells), int), np.arange(1, len(subjects))])
        cell = np.concatenate([np.arange(len(cells)), np.zeros(len(subjects) - 1, int)])
        table = self._table[list(ROLE_COLUMNS)].iloc[0 * cell].reset_index(drop=True)
        table["subject"] = pd.Categorical(subject)
        for source, rows in ((cells, cell), (subjects, subject)):
            for name, column in source.items():
                table[name] = column.iloc[rows].reset_index(drop=True)
        matrices = formulas.build_design_matrices(
            self._formulas, Trials(table, coordinates=()), trials
        )
        for name, fitted in self.bound_model.design_matrices.designs.items():
            design = matrices.designs[name]
            if design.terms != fitted.terms or not np.allclose(
                [design.center, design.scale], [fitted.center, fitted.scale]
            ):
                raise InputError(
                    f"{name}={self._formulas[name]!r} no longer gives the design matrix that was "
                    "saved with this fit. Fit the model again."
                )
        return matrices


def _count_combinations(
    table: pd.DataFrame, names: list[str]
) -> tuple[pd.DataFrame, NDArray, IndexArray]:
    """Return the distinct rows of some columns, their counts, and each row's index into them."""
    codes = (
        table.groupby(names, dropna=False).ngroup().to_numpy()
        if names
        else np.zeros(len(table), np.intp)
    )
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    return table[names].iloc[first_rows].reset_index(drop=True), counts, codes


def validate_row_count(row_count: int) -> None:
    if row_count > MAX_ROW_COUNT:
        raise InputError(
            f"The table would have {row_count:,} rows; the limit is {MAX_ROW_COUNT:,}. Pass fewer "
            "columns in by, or select values with at or label."
        )
