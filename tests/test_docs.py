"""The examples in the manual."""

import functools
import logging
import re
import shutil
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import distributed
import pandas as pd
import pymc as pm
import pytest

import bayes_models as bm
from bayes_models.trials import write_csv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.S)


def run_blocks(page, language, namespace):
    for block in find_blocks(page, language):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(page, "python", {"__name__": "__main__"})
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@pytest.fixture(scope="module")
def fragment_variables():
    """The variables that `py` blocks, unlike `python` blocks, take from the reader's session."""
    design = bm.designs.blocked(2, 60, p=[0.5, 0.3, 0.7], sessions=5)
    model = bm.TwoChoice(start="uniform")
    trials = model.simulate(design, theta=0.2, eta=0.3, seed=1)
    options = {"draws": 100, "tune": 100, "chains": 1, "seed": 1, "progress": False}
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        fits = {"learning": model.fit(trials, **options)}
        fits["static"] = bm.StaticChoice().fit(trials, **options)
    modules = {"bm": bm}
    data = {"design": design, "trials": trials}
    return modules | data | {"model": model, "fit": fits["learning"], "fits": fits}


def create_local_cluster(**slurm_options):
    """Return a Dask cluster within this process, in place of one on SLURM."""
    cluster = distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    cluster.scale = lambda jobs: None
    return cluster


def write_data_files(directory, trials, shared):
    for name in ("psychopy", "jspsych", "bids"):
        shutil.copytree(shared / "data" / "raw" / name, directory / name)
    write_csv(trials.table, directory / "trials.csv")
    participants = pd.DataFrame({"subject": trials.subjects, "group": ["control", "patient"]})
    participants.to_csv(directory / "participants.tsv", sep="\t", index=False)


@pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_blocks(page, "py")], ids=lambda page: page.name
)
def test_the_fragments_of_a_page_run(
    page, fragment_variables, small_studies, request, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    short_run = {"draws": 20, "tune": 20, "chains": 1, "progressbar": False}
    monkeypatch.setattr(pm, "sample", functools.partial(pm.sample, **short_run))
    jobqueue = SimpleNamespace(SLURMCluster=create_local_cluster)
    monkeypatch.setitem(sys.modules, "dask_jobqueue", jobqueue)
    if any("read_trials" in block for block in find_blocks(page, "py")):
        write_data_files(tmp_path, fragment_variables["trials"], request.getfixturevalue("shared"))
    run_blocks(page, "py", dict(fragment_variables))


def test_the_reference_lists_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in bm.__all__ if not re.search(rf"`(bm\.)?{name}\b", text)] == []
