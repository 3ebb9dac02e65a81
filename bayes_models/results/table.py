"""DataFrames that carry their notes and plot themselves."""

import html
import os
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import pandas as pd
from pandas.plotting import PlotAccessor

from bayes_models.results.manuscript import format_manuscript_table
from bayes_models.trials import write_csv


class _TablePlotAccessor(PlotAccessor):
    """`Table.plot` bound to a table. The inherited methods, such as `scatter`, pass `kind=`."""

    def __init__(self, table: Table, method: Callable[..., Any]) -> None:
        super().__init__(table)
        self._plot = method.__get__(table)
        self.__doc__ = method.__doc__

    def __call__(self, ax: Any = None, **options: Any) -> Any:
        return self._plot(ax, **options)


class _PlotMethod:
    """A method that also has the plot kinds of pandas as attributes."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, table: Table | None, owner: type) -> Any:
        return self._method if table is None else _TablePlotAccessor(table, self._method)


class Table(pd.DataFrame):
    """A DataFrame with `notes` on how to read it, and a `plot` for its contents.

    Parameters
    ----------
    data : array_like, mapping or DataFrame, optional
        The values, as for `pandas.DataFrame`.
    index : array_like, optional
        The row labels.
    columns : array_like, optional
        The column labels.
    dtype : dtype, optional
        The data type of all columns.
    copy : bool, optional
        Whether to copy `data`.

    Examples
    --------
    >>> import bayes_models as bm
    >>> table = bm.Table({"x": [1, 2], "y": [3, 5]})
    >>> type(table.query("x > 1")).__name__
    'Table'
    """

    _metadata: ClassVar[list[str]] = ["by_subject", "subject_scores", "summary"]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Table:
        """Convert a DataFrame, and retain its `attrs`.

        Parameters
        ----------
        frame : pandas.DataFrame
            The values, with any notes in ``frame.attrs["notes"]``.

        Returns
        -------
        Table
            The same rows and columns.

        Examples
        --------
        >>> import bayes_models as bm
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"x": [1]})
        >>> frame.attrs["notes"] = ["x is in degrees."]
        >>> bm.Table.from_frame(frame).notes
        ['x is in degrees.']
        """
        table = cls(frame)
        table.attrs = frame.attrs
        return table

    @property
    def _constructor(self) -> type[Table]:
        return Table

    @property
    def notes(self) -> list[str]:
        """The sentences that are printed below the table, as a list.

        Examples
        --------
        >>> import bayes_models as bm
        >>> table = bm.Table({"x": [1, 2], "y": [3, 5]})
        >>> table.notes
        []
        """
        return list(self.attrs.get("notes", []))

    @_PlotMethod
    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the figure for this table. Select rows first to draw fewer.

        The plots of pandas are available too, as in ``table.plot.scatter("x", "y")``.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array of Axes, optional
            The axes to draw on; by default a new figure.
        **options : dict
            Options of the figure: ``parameters`` and ``unpooled`` for a summary, ``check`` and
            ``subject`` for checks, ``regressors`` and ``subject`` for regressors, ``response`` for
            a surface or predictions, and ``parameter`` for a design plan. With ``kind``, ``x`` or
            ``y``, all go to `pandas.DataFrame.plot`.

        Returns
        -------
        matplotlib.axes.Axes or array of Axes
            The axes of the figure.

        Raises
        ------
        InputError
            If the table is empty or has no figure.

        Examples
        --------
        >>> import bayes_models as bm
        >>> table = bm.Table({"x": [1, 2], "y": [3, 5]})
        >>> table.plot.scatter("x", "y").get_ylabel()
        'y'
        """
        if options.keys() & {"kind", "x", "y"}:
            return pd.DataFrame(self).plot(ax=ax, **options)
        from bayes_models import plots

        return plots.draw_table(self, ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV file in which text stays text when a spreadsheet opens it.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> import bayes_models as bm
        >>> table = bm.Table({"x": [1, 2], "y": [3, 5]})
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     table.save(Path(directory, "table.csv"))
        ...     Path(directory, "table.csv").read_text(encoding="utf-8-sig").split()
        ['x,y', '1,3', '2,5']
        """
        write_csv(pd.DataFrame(self), path)

    def to_manuscript(
        self, markup: Literal["markdown", "latex"] = "markdown", digits: int = 2
    ) -> str:
        """Format the means and intervals as a compact table, with all labels escaped.

        A summary gives its group rows, unless you select others first.

        Parameters
        ----------
        markup : {"markdown", "latex"}, default "markdown"
            The language of the table. LaTeX needs the package booktabs.
        digits : int, default 2
            The significant digits of each interval's width, which set its row's decimal places.

        Returns
        -------
        str
            The source of the table.

        Raises
        ------
        InputError
            If the table lacks ``mean``, ``lower`` or ``upper``, or an argument is invalid.

        Examples
        --------
        >>> import bayes_models as bm
        >>> table = bm.Table({"group": ["A"], "mean": [0.312], "lower": [0.2], "upper": [0.448]})
        >>> print(table.to_manuscript())
        | group | mean [89% interval] |
        | --- | --- |
        | A | 0.31 [0.20, 0.45] |
        """
        return format_manuscript_table(self, markup, digits)

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        # Notebooks would otherwise typeset a label between dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{super()._repr_html_() or ""}{notes}</div>'
        )
