"""Formulas to design matrices.

A covariate that is constant within each subject is between subjects. The distinct combinations of
all others are the cells, by which a model indexes its tables. If there are many, as with a
continuous covariate, the cells are trial-wise: parameters are then reported at the mean covariates.
"""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from numpy.typing import NDArray
from scipy.linalg import qr

from bayes_models.common.errors import InputError
from bayes_models.trials import Trials
from bayes_models.trials.labels import format_values, normalize_label

_MAX_REPORTED_CELL_COUNT = 1000
# A numeric covariate with more distinct values is continuous.
_MAX_DISCRETE_VALUE_COUNT = 25
_MAX_LEVEL_COUNT = 1000
INTERCEPT = "Intercept"
_ALLOWED_FUNCTIONS = (
    "C",
    "I",
    "bs",
    "center",
    "cr",
    "exp",
    "log",
    "log10",
    "log2",
    "poly",
    "scale",
)
_ALLOWED_NODES = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Call, ast.keyword, ast.List),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """One parameter's terms, centered and scaled.

    Each subject has a coefficient for each column of `within`. Terms that involve a
    between-subject covariate shift the means of those coefficients by `between`.
    """

    within: NDArray[np.float64]  # (cell or 1, within term)
    between: NDArray[np.float64]  # (subject or 1, within term, between term)
    terms: tuple[str, ...]  # within terms, then between terms
    center: NDArray[np.float64]
    scale: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class DesignMatrices:
    """The design matrix of each formula, and the cell of each trial."""

    cell: NDArray[np.integer]  # (trial)
    cells: tuple[str, ...]  # the labels of the reported cells
    designs: Mapping[str, DesignMatrix]

    @cached_property
    def is_trialwise(self) -> bool:
        return len(self.cells) <= int(self.cell.max())

    def index_cells(
        self, subject: NDArray[np.integer]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return each trial's index into its subject's tables, and the cells in (subject, index).

        Subjects share one numbering unless cells are trial-wise, where that would be quadratic.
        """
        if not self.is_trialwise:
            return self.cell.astype(np.intp), np.arange(len(self.cells))[None]
        pairs, pair_index = np.unique(
            subject.astype(np.int64) * len(self.cell) + self.cell, return_inverse=True
        )
        pair_subject, pair_cell = np.divmod(pairs, len(self.cell))
        position = np.arange(len(pairs)) - np.searchsorted(pair_subject, pair_subject)
        cells = np.zeros((subject[-1] + 1, position.max() + 1), np.intp)
        cells[pair_subject, position] = pair_cell
        return position[pair_index], cells


CONSTANT = DesignMatrix(np.ones((1, 1)), np.zeros((1, 1, 0)), (INTERCEPT,), np.zeros(1), np.ones(1))


def get_formula_columns(name: str, formula: str) -> list[str]:
    """Return the columns that `formula` uses, without evaluating it. Only arithmetic is allowed."""
    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise InputError(
            f"{name}={formula!r} is not a formula: {_get_first_line(error)}"
        ) from error
    if not isinstance(parsed, SimpleFormula) or not len(parsed):
        raise InputError(
            f"{name}={formula!r} should list terms only, as in '1 + group'. Subjects get their own "
            "intercepts and slopes without being named. For a fixed value, give a number."
        )
    columns = []
    for factor in (factor for term in parsed for factor in term.factors):
        if factor.eval_method.value == "lookup":
            columns.append(factor.expr)
        elif factor.eval_method.value == "python":
            columns += _parse_column_names(name, factor.expr)
    return list(dict.fromkeys(columns))


def _parse_column_names(name: str, code: str) -> list[str]:
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "0", code), mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    if not all(isinstance(node, _ALLOWED_NODES) for node in nodes) or not all(
        getattr(function, "id", None) in _ALLOWED_FUNCTIONS for function in called
    ):
        raise InputError(
            f"The formula for {name} may use arithmetic and {', '.join(_ALLOWED_FUNCTIONS)}, "
            f"not {code!r}. Compute anything else as a column, with trials.assign()."
        )
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return names + re.findall("`([^`]*)`", code)


def _get_first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0]


def build_design_matrices(
    formulas: Mapping[str, str], trials: Trials, reference: Trials | None = None
) -> DesignMatrices:
    """Evaluate `formulas`. Levels, centers and scales come from `reference`, if there is one."""
    formula_columns = {
        name: get_formula_columns(name, formula) for name, formula in formulas.items()
    }
    columns = list(dict.fromkeys(column for names in formula_columns.values() for column in names))
    if not columns:
        return DesignMatrices(
            np.zeros(len(trials), np.int16), ("",), dict.fromkeys(formulas, CONSTANT)
        )
    table = _select_covariates(trials, columns)
    _validate_numeric_columns(table, " ".join(formulas.values()))
    reference_table = table if reference is None else _select_covariates(reference, columns)
    varies_within_subject = table.groupby(trials.subject).nunique().max() > 1
    if reference is not None:
        varies_within_subject |= reference_table.groupby(reference.subject).nunique().max() > 1
    within_columns = [column for column in columns if varies_within_subject[column]]
    cell = (
        table.groupby(within_columns).ngroup().to_numpy()
        if within_columns
        else np.zeros(len(table), int)
    )
    is_continuous = _has_continuous_covariate(table[within_columns], " ".join(formulas.values()))
    by_cell = table.iloc[np.unique(cell, return_index=True)[1]][within_columns]
    by_subject = table.iloc[np.unique(trials.subject, return_index=True)[1]].drop(
        columns=within_columns
    )
    designs = {
        name: _build_design_matrix(
            name, formula, reference_table[formula_columns[name]], by_subject, by_cell
        )
        if formula_columns[name]
        else CONSTANT
        for name, formula in formulas.items()
    }
    if is_continuous or len(by_cell) > _MAX_REPORTED_CELL_COUNT:
        return DesignMatrices(cell.astype(np.int32), ("",), designs)
    labels = tuple(
        ", ".join(
            f"{column}={normalize_label(by_cell[column].iloc[row])}" for column in within_columns
        )
        for row in range(len(by_cell))
    )
    return DesignMatrices(cell.astype(np.int16), labels, designs)


def _has_continuous_covariate(table: pd.DataFrame, formulas: str) -> bool:
    """Return whether a covariate is continuous, and reject a factor with too many levels."""
    is_continuous = False
    for name, column in table.items():
        value_count = column.nunique()
        is_factor = column.dtype.kind not in "iuf" or re.search(
            rf"C\(\s*`?{re.escape(str(name))}(?!\w)", formulas
        )
        if is_factor and value_count > _MAX_LEVEL_COUNT:
            raise InputError(
                f"{name!r} is a factor with {value_count:,} levels within subjects; the limit is "
                f"{_MAX_LEVEL_COUNT:,}. Use it as a number, or bin it with trials.assign()."
            )
        is_continuous |= not is_factor and value_count > _MAX_DISCRETE_VALUE_COUNT
    return is_continuous


def _select_covariates(trials: Trials, columns: list[str]) -> pd.DataFrame:
    table = trials.table
    for column in columns:
        if column in ("response", "subject"):
            raise InputError(f"A formula cannot use {column!r}, which the model already describes.")
        if column not in table:
            raise InputError(
                f"A formula uses {column!r}, but the columns are {format_values(list(table), 40)}. "
                "Add it with trials.assign(), or write it from them, as in I(a / b)."
            )
        if missing_count := table[column].isna().sum():
            raise InputError(
                f"{column!r} is empty in {missing_count:,} trials. Fill it in for all."
            )
        if table[column].dtype == "category":
            table[column] = table[column].cat.remove_unused_categories()
    return table[columns]


def _validate_numeric_columns(table: pd.DataFrame, formulas: str) -> None:
    """Reject numbers mixed with text: one mistyped number would turn a covariate into a factor."""
    for name, column in table.select_dtypes(["object", "string"]).items():
        is_text = pd.to_numeric(column, errors="coerce").isna()
        if is_text.any() and not is_text.all() and f"C({name}" not in formulas:
            raise InputError(
                f"{name!r} holds numbers, but also {format_values(column[is_text], 3)}. "
                f"Correct that, or write C({name}) if they are all levels of a factor."
            )


def _build_design_matrix(
    name: str,
    formula: str,
    reference_table: pd.DataFrame,
    by_subject: pd.DataFrame,
    by_cell: pd.DataFrame,
) -> DesignMatrix:
    model_matrix = _evaluate_formula(name, formula, Formula(formula), reference_table)
    if INTERCEPT not in model_matrix and _spans_constant(model_matrix.to_numpy(float)):
        # One mean for each level is the same model as an intercept with contrasts.
        model_matrix = _evaluate_formula(name, formula, Formula(f"{formula} + 1"), reference_table)
    spec = model_matrix.model_spec
    values = model_matrix.to_numpy(float)
    if np.linalg.matrix_rank(np.unique(values, axis=0)) < values.shape[1]:
        raise InputError(
            f"The terms of {name}={formula!r} cannot be told apart in these trials: one is "
            "constant, or follows from the others. Leave it out."
        )
    is_slope = model_matrix.columns != INTERCEPT
    center = values.mean(0) * is_slope * (INTERCEPT in model_matrix)
    is_indicator = np.isin(values, (0, 1)).all(0)
    scale = np.where(is_indicator, 1.0, np.sqrt(((values - center) ** 2).mean(0)))
    is_between = np.zeros(len(scale), bool)
    for term, indices in spec.term_indices.items():
        is_between[indices] = not (spec.term_variables[term] & set(reference_table)) <= set(by_cell)

    def evaluate_crossed(subjects: pd.DataFrame, cells: pd.DataFrame) -> NDArray[np.float64]:
        matrix = _evaluate_formula(
            name, formula, spec, subjects.merge(cells, how="cross")
        ).to_numpy(float)
        return ((matrix - center) / scale).reshape(len(subjects), len(cells), -1)

    by_cell = by_cell if set(reference_table) & set(by_cell) else by_cell.iloc[:1]
    within = evaluate_crossed(by_subject.iloc[:1], by_cell)[0][:, ~is_between]
    # Cells that span the within terms determine the rest. Further cells verify the result.
    spanning_indices = (
        qr(within.T, mode="r", pivoting=True)[1][: within.shape[1]] if within.size else []
    )
    cell_indices = np.union1d(spanning_indices, np.linspace(0, len(within) - 1, 50)).astype(int)
    between_values = evaluate_crossed(by_subject, by_cell.iloc[cell_indices])[..., is_between]
    between = np.linalg.pinv(within[cell_indices]) @ between_values
    if not np.allclose(within[cell_indices] @ between, between_values, atol=1e-8):
        raise InputError(
            f"{name}={formula!r} needs an intercept, and each within-subject part of an "
            "interaction as a term of its own: write 'a * b' for 'a:b'."
        )
    order = np.argsort(is_between, kind="stable")
    return DesignMatrix(
        within, between, tuple(model_matrix.columns[order]), center[order], scale[order]
    )


def _spans_constant(values: NDArray[np.float64]) -> bool:
    rows = np.unique(values, axis=0)
    return np.allclose(rows @ np.linalg.lstsq(rows, np.ones(len(rows)))[0], 1)


def _evaluate_formula(name: str, formula: str, spec: Any, table: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"):
            matrix = spec.get_model_matrix(table, context={}, na_action="ignore")
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"{name}={formula!r} failed: {_get_first_line(error)}") from error
    if not np.isfinite(matrix.to_numpy(float)).all():
        raise InputError(
            f"{name}={formula!r} is not finite on every trial, as with the logarithm of 0. "
            "Shift the covariate, as in log(x + 1), or treat it as a factor, with C(x)."
        )
    return matrix
