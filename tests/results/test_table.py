"""`Table.plot` draws the package's figure, and still has the plots of pandas."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import bayes_models as bm


@pytest.fixture
def table():
    frame = pd.DataFrame({"stimulus": [1, 1, 2, 2], "shown": [1, 2, 1, 2]})
    frame["mean"] = [1.0, 0.2, 0.4, 1.0]
    frame.attrs["kind"] = "similarity"
    return bm.Table.from_frame(frame)


def test_plot_draws_the_figure_of_the_table_on_the_given_axes(table):
    _, ax = plt.subplots()
    assert table.plot(ax) is ax
    assert ax.images[0].get_array().tolist() == [[1.0, 0.2], [0.4, 1.0]]


def test_scatter_draws_the_columns(table):
    _, ax = plt.subplots()
    table.plot.scatter("shown", "mean", ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[1, 1.0], [2, 0.2], [1, 0.4], [2, 1.0]]


def test_kind_and_column_options_select_the_plots_of_pandas(table):
    expected = [1.0, 0.2, 0.4, 1.0]
    assert [bar.get_height() for bar in table.plot(kind="bar", y="mean").patches] == expected
    assert table.plot(y="mean").lines[0].get_ydata().tolist() == expected
    assert len(table.plot.line().lines) == 3
