"""Figures from tables. Each table kind has a module of its name, with a function `draw_table`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.plots.fonts import add_fallback_fonts
from bayes_models.plots.style import apply_style


def draw_table(table: pd.DataFrame, ax: Any = None, **options: Any) -> Any:
    """Draw `table` with the module that ``table.attrs["kind"]`` names, and return the axes."""
    module_name = f"{__name__}.{table.attrs.get('kind', 'none')}"
    if not find_spec(module_name):
        raise InputError("This table has no plot of its own. Use pd.DataFrame(table).plot().")
    if table.empty:
        raise InputError("The table has no rows to plot.")
    frame = pd.DataFrame(table)
    frame.attrs = table.attrs
    with apply_style():
        axes = import_module(module_name).draw_table(frame, ax, **options)
        add_fallback_fonts(np.ravel(axes)[0].figure)
    return axes
