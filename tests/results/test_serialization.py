"""Saving and loading, and what can go wrong with files."""

import errno
import os
import pickle
from pathlib import Path

import formulaic
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

import bayes_models as bm
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import priors
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.posterior_dataset import build_posterior_dataset
from bayes_models.trials import to_dataset

FORMAT_1 = Path(__file__).parents[1] / "saved" / "format_1.nc"
FORMAT_2 = FORMAT_1.with_name("format_2.nc")
FORMAT_3 = FORMAT_1.with_name("format_3.nc")


@pytest.fixture
def saved_path(learning_fit, tmp_path):
    learning_fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_loaded_fit_gives_the_same_tables(learning_fit, static_fit, saved_path):
    loaded = bm.load(saved_path)
    assert (loaded.model, loaded.trials) == (learning_fit.model, learning_fit.trials)
    assert loaded.idata.identical(learning_fit.idata)
    for method in ("summary", "asymptotes", "states", "priors", "check"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(), getattr(learning_fit, method)())
    assert bm.compare({"learning": loaded, "static": static_fit}).index[0] == "learning"
    loaded.save(saved_path, overwrite=True)
    assert bm.load(saved_path).idata.identical(learning_fit.idata)


def test_a_fit_of_format_1_opens_whole_without_running_its_formula(monkeypatch):
    monkeypatch.delattr(formulaic.SimpleFormula, "get_model_matrix")
    monkeypatch.setattr(pickle, "loads", None)
    fit = bm.load(FORMAT_1)
    assert fit.model == bm.TwoChoice(bias="1 + log(payoff)", start="uniform")
    assert fit.trials.subjects == ("007", "=é$1$", "NA")
    monkeypatch.undo()
    # The stored design matrices and draws must agree with the stored parameters.
    draw = fit.idata["posterior"].isel(chain=0, draw=0)
    slope = draw["bias_slope"].squeeze("bias_term")
    bias = {"Intercept": draw["bias"].sel(cell="payoff=1"), "log(payoff)": slope}
    low, high = np.sort(draw["theta"].sel(cell="payoff=1").values).T
    odds = np.sqrt(low * high) / (1 - high)
    states = fit.model.states(
        fit.trials, theta={"subject": odds / (1 + odds)}, bias=bias, eta=draw["eta"]
    )
    np.testing.assert_allclose(fit.states(draws=1)["mean"], states["mean"], atol=1e-12)
    assert len(fit.summary()) > 3


def test_a_fit_of_format_2_opens_with_its_coordinates_and_trialwise_covariate():
    stored = xr.load_datatree(FORMAT_2, engine="h5netcdf")
    fit = bm.load(FORMAT_2)
    assert stored.attrs["bayes_models_format"] == 2
    assert fit.model.with_values({"priors": "default"}) == bm.StaticChoice(
        pooling="complete", bias="1 + z", form="detection", coordinates=["length"]
    )
    constants = fit.posterior.bound_model.hierarchy.get_constants()
    for name, actual in constants.items():
        np.testing.assert_allclose(actual, stored["constant_data"][name])
    assert fit.trials.coordinates == ("length",)
    assert fit.settings["seed"] == 1
    xr.testing.assert_equal(fit.idata["posterior"].dataset, stored["posterior"].dataset)
    length = 1.0 + np.arange(80) % 2
    z = np.arange(80) / 80
    np.testing.assert_array_equal(fit.trials.table[["length", "z"]].T, [length, z])
    draw = fit.idata["posterior"].isel(chain=0, draw=0)
    predictor = (
        draw["weights_group"].item() * (length - length.mean())
        + draw["bias_group"].item()
        + draw["bias_slope_group"].item() * (z - z.mean())
    )
    actual = fit.states(draws=1).query("response == 2")["mean"]
    np.testing.assert_allclose(actual, expit(predictor), atol=1e-12)


def test_a_fit_of_format_3_opens_with_its_priors_starts_and_correlations():
    stored = xr.load_datatree(FORMAT_3, engine="h5netcdf")
    fit = bm.load(FORMAT_3)
    assert stored.attrs["bayes_models_format"] == 3
    assert (fit.model.start, fit.model.correlated, fit.model.waves) == ("auto", True, 1)
    bound_model = fit.posterior.bound_model
    for name, actual in bound_model.hierarchy.get_constants().items():
        np.testing.assert_allclose(actual, stored["constant_data"][name])
    # The stored flat variables must still give the stored parameters.
    recomputed = build_posterior_dataset(bound_model, fit.posterior.get_draws(), 2)
    for name in ("weights", "theta", "drift", "novice", "novice_group", "correlation"):
        np.testing.assert_allclose(recomputed[name], stored["posterior"][name], atol=1e-12)
    assert {"weights", "novice", "correlation"} <= set(fit.summary()["parameter"])


def test_a_saved_fit_keeps_its_priors_when_the_defaults_change(
    learning_fit, saved_path, monkeypatch
):
    expected = learning_fit.priors()
    default_set = priors._read_prior_file("default", ".")
    monkeypatch.setitem(default_set, "theta", {"mean": [1.0, "A later default."]})
    loaded = bm.load(saved_path)
    assert not learning_fit.model.priors_for(loaded.trials).equals(expected)
    pd.testing.assert_frame_equal(loaded.model.priors_for(loaded.trials), expected)
    loaded.save(saved_path, overwrite=True)
    assert bm.load(saved_path).model == loaded.model


def test_a_fit_saved_without_coordinates_does_not_acquire_them(static_fit, tmp_path):
    static_fit.save(tmp_path / "fit.nc")
    trials = static_fit.trials.assign(x=static_fit.trials.stimulus)
    tree = xr.load_datatree(tmp_path / "fit.nc", engine="h5netcdf")
    # The trials of format 1 have notes and no other metadata.
    tree["trials"] = to_dataset(trials).drop_attrs(deep=False).assign_attrs(notes="[]")
    tree.attrs["bayes_models_format"] = 1
    tree.to_netcdf(tmp_path / "format_1.nc", engine="h5netcdf")
    loaded = bm.load(tmp_path / "format_1.nc")
    assert loaded.trials.coordinates == ("x",)
    assert not loaded.model.coordinates
    pd.testing.assert_frame_equal(loaded.states(draws=5), static_fit.states(draws=5))


@pytest.mark.parametrize(
    ("keep_columns", "expected"), [((), set()), (["ip"], {"ip"}), ("all", {"ip", "email"})]
)
def test_identifying_columns_are_saved_only_on_request(
    static_fit, learning_fit, tmp_path, caplog, keep_columns, expected
):
    trials = static_fit.trials.assign(ip="192.0.2.1", email="someone@example.org")
    fit = bm.Fit(Posterior(BoundModel(static_fit.model, trials), static_fit.idata))
    fit.save(tmp_path / "fit.nc", keep_columns=keep_columns)
    loaded = bm.load(tmp_path / "fit.nc")
    assert set(loaded.trials.table) == {*static_fit.trials.table, *expected}
    assert ("'email'" in caplog.text) == ("email" not in expected)
    assert "email" in fit.trials.table
    if not expected:
        assert bm.compare({"static": loaded, "learning": learning_fit}).index[0] == "learning"


def test_an_unknown_column_cannot_be_kept(static_fit, tmp_path):
    with pytest.raises(bm.InputError, match=r"keep_columns=.*'emial'"):
        static_fit.save(tmp_path / "fit.nc", keep_columns=["emial"])


def test_an_existing_file_is_replaced_only_with_overwrite(learning_fit, saved_path):
    with pytest.raises(bm.InputError, match="overwrite=True"):
        learning_fit.save(saved_path)
    with pytest.raises(bm.InputError, match="Nothing can be written"):
        learning_fit.save(saved_path / "inside" / "fit.nc")


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
def test_a_failed_save_leaves_the_earlier_file(static_fit, saved_path, monkeypatch, error):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise error

    expected = saved_path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(type(error)):
        static_fit.save(saved_path, overwrite=True)
    assert saved_path.read_bytes() == expected
    assert os.listdir(saved_path.parent) == ["fit.nc"]


@pytest.mark.parametrize("damage", ["truncated", "flipped", "text", "empty"])
def test_a_damaged_file_gets_a_clear_message(saved_path, damage):
    content = saved_path.read_bytes()
    with h5py.File(saved_path) as file:
        offset = file["posterior/theta"].id.get_chunk_info(0).byte_offset + 3
    corrupted = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
    saved_path.write_bytes(
        {
            "truncated": content[: len(content) // 2],
            "flipped": corrupted,
            "text": b"a,b\n1,2\n",
            "empty": b"",
        }[damage]
    )
    with pytest.raises(bm.InputError, match="not a saved fit, or is truncated"):
        bm.load(saved_path)


def test_foreign_and_newer_files_raise_specific_errors(learning_fit, saved_path, tmp_path):
    learning_fit.idata.to_netcdf(tmp_path / "other.nc")
    with pytest.raises(bm.InputError, match="not written by"):
        bm.load(tmp_path / "other.nc")
    with h5py.File(saved_path, "r+") as file:
        file.attrs["bayes_models_format"] = 99
    with pytest.raises(bm.InputError, match=r"format 99.*Upgrade"):
        bm.load(saved_path)
