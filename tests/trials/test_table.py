import csv
import pickle

import pandas as pd
import pytest
import xarray as xr

from bayes_models.common.errors import InputError
from bayes_models.trials import from_dataset, read_trials, to_dataset, write_csv


@pytest.fixture
def trials():
    columns = {
        "subject": ["<b>", "<b>", "=1+1"],
        "stimulus": list("+-+"),
        "response": ["-", None, "+"],
    }
    return read_trials(pd.DataFrame(columns | {"x": [-1.5, 0.1 + 0.2, 3e-20]}))


def test_select_keeps_labels_and_drops_empty_subjects(trials):
    selection = trials.select([False, False, True])
    assert (selection.subjects, selection.stimuli, selection.subject.tolist()) == (
        ("=1+1",),
        ("+", "-"),
        [0],
    )
    with pytest.raises(InputError, match="True or False"):
        trials.select([0, 0, 1])


def test_assign_adds_covariates_only(trials):
    assert trials.assign(z=lambda table: table["trial"] * 2).table["z"].tolist() == [2, 4, 2]
    assert trials.assign(x=1) != trials
    with pytest.raises(InputError, match="another name"):
        trials.assign(response=1)


def test_html_shows_labels_as_text(trials):
    assert "&lt;b&gt;" in trials._repr_html_()
    assert "<b>" not in trials._repr_html_()


def test_netcdf_and_pickle_lose_nothing(trials, tmp_path):
    days = pd.to_datetime(["2024-01-31", None, "2024-07-01"])
    columns = {
        "a/θ": ["x", None, ""],
        "truth": [True, False, True],
        "maybe": pd.array([True, None, False]),
        "count": pd.array([2**62 + 1, None, 3]),
        "day": days,
        "zoned": days.tz_localize("Europe/Paris"),
        "wait": days - days[0],
        "level": pd.Categorical(["hi", "lo", None], ["lo", "hi"], ordered=True),
        "bin": pd.cut([1, 2, 3], 2),
    }
    trials = trials.assign(**columns)
    to_dataset(trials).to_netcdf(tmp_path / "t.nc", engine="h5netcdf")
    stored = from_dataset(xr.load_dataset(tmp_path / "t.nc", engine="h5netcdf"))
    for copy in (stored, pickle.loads(pickle.dumps(trials))):
        pd.testing.assert_frame_equal(copy.table, trials.table, check_exact=True)
        assert copy.notes == trials.notes


def test_csv_is_safe_in_a_spreadsheet_and_reads_back(trials, tmp_path):
    trials = trials.assign(**{"@note": ["'=a", "-b", "c"]})
    write_csv(trials.table, tmp_path / "t.csv")
    header, first, _, last = csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert (header[-1], first[3], first[-2], last[0]) == ("'@note", "'+", "-1.5", "'=1+1")
    assert read_trials(tmp_path / "t.csv") == trials
