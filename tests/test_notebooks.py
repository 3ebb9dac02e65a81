"""The notebooks' cells run in this process, with few draws. `make notebooks` runs them in full."""

import ast
import io
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest

import bayes_models as bm

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))
# The local copies of the data sets that `bm.datasets.load` would download.
LOCAL_FILES = {"morey": "morey_absid.csv", "norton": "norton2019.csv"}


def run_cell(source, namespace):
    """Execute a cell, format its last expression, and return the number of rendered figures."""
    module = ast.parse(source)
    last_statement = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, "<cell>", "exec"), namespace)
    if last_statement is not None:
        value = eval(compile(ast.Expression(last_statement.value), "<cell>", "eval"), namespace)
        assert getattr(value, "_repr_html_", value.__repr__)()
    figures = [plt.figure(number) for number in plt.get_fignums()]
    for figure in figures:
        assert any(axes.has_data() for axes in figure.axes), source
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    plt.close("all")
    return len(figures)


@pytest.fixture
def local_datasets(request, monkeypatch):
    load_bundled = bm.datasets.load

    def load_dataset(name):
        if name not in LOCAL_FILES:
            return load_bundled(name)
        path = request.getfixturevalue("shared") / "data" / "tidy" / LOCAL_FILES[name]
        return bm.read_trials(path, where={"experiment": 1} if name == "morey" else None)

    monkeypatch.setattr(bm.datasets, "load", load_dataset)


@pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning")
@pytest.mark.usefixtures("local_datasets", "small_studies")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_plots(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUICK", "1")
    cells = nbformat.read(path, as_version=4).cells
    sources = [cell.source for cell in cells if cell.cell_type == "code" and cell.source.strip()]
    assert any(".plot(" in source for source in sources)
    namespace = {"__name__": "__main__"}
    for source in sources:
        figure_count = run_cell(source, namespace)
        assert figure_count or ".plot(" not in source, source
