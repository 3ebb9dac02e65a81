"""The row filter."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import find_column
from bayes_models.trials.labels import (
    casefold_label,
    convert_to_list,
    format_values,
    get_categories,
)
from bayes_models.trials.values import parse_labels, parse_values

type Where = Mapping[str, Any] | str | Callable[[pd.DataFrame], Any]


def match_rows(cells: pd.DataFrame, where: Where, decimal: str | None) -> np.ndarray:
    """Return a boolean mask of the rows that pass the filter."""
    if isinstance(where, Mapping):
        is_selected = np.ones(len(cells), bool)
        for name, requested in where.items():
            column = parse_labels(cells[find_column(list(cells), name, "where")], decimal)
            present = {casefold_label(label) for label in get_categories(column)}
            keys = {casefold_label(value) for value in convert_to_list(requested)}
            if unknown := sorted(keys - present):
                raise InputError(
                    f"where= asks for {format_values(unknown)} in the column {name!r}, "
                    f"which holds {format_values(get_categories(column))}."
                )
            is_selected &= column.isin(
                [n for n in get_categories(column) if casefold_label(n) in keys]
            ).to_numpy()
        return is_selected
    values = pd.DataFrame({name: parse_values(cells[name], decimal) for name in cells})
    try:
        mask = where(values) if callable(where) else values.eval(where, engine="python")
        mask = pd.Series(mask).convert_dtypes()
        if mask.dtype != "boolean" or len(mask) != len(cells):
            raise ValueError("it must be true or false for each row")
    except (
        AttributeError,
        KeyError,
        NameError,
        SyntaxError,
        TypeError,
        ValueError,
        NotImplementedError,
    ) as error:
        raise InputError(
            f"where= cannot be applied ({error}). Write it like {{'event': 'trial'}} or "
            "\"block > 1 and event == 'trial'\", with the columns "
            f"{format_values(cells.columns, 40)}."
        ) from error
    return mask.to_numpy(bool, na_value=False)
