"""A fit saved by version 0.1.0 (format 1) opens whole and gives the numbers that it gave then."""

import json

import pytest
import xarray as xr
from released.cases import CASES
from released.recording import compute_outputs, extract_fit_file, load_fit, read_json

pytestmark = pytest.mark.parametrize("case_name", CASES)

# Long-run rates count the second half of each block. CHANGELOG.md has the upgrade step.
CHANGED_COLUMNS = {("asymptotes", name) for name in ("n", "observed", "expected", "status")}


def test_loading_restores_the_draws_model_and_settings(case_name, tmp_path):
    stored = xr.load_datatree(extract_fit_file(case_name, tmp_path), engine="h5netcdf")
    fit = load_fit(case_name, tmp_path)
    assert stored.attrs["bayes_models_format"] == 1
    for group in ("posterior", "sample_stats", "observed_data"):
        for name, expected in stored[group].data_vars.items():
            xr.testing.assert_equal(fit.idata[group][name], expected)
    stored_model = json.loads(stored.attrs["model"])
    assert type(fit.model) is type(CASES[case_name].model)
    # The loaded priors also list the defaults that have since changed; test_densities checks them.
    del stored_model["options"]["priors"]
    options = {name: getattr(fit.model, name) for name in stored_model["options"]}
    assert json.loads(json.dumps(options)) == stored_model["options"]
    stored_settings = json.loads(stored.attrs["settings"])
    assert {name: fit.settings[name] for name in stored_settings} == stored_settings
    # Twenty draws cannot reach the required ESS.
    assert not fit.diagnostics.converged


def test_outputs_equal_the_recorded_values(case_name, tmp_path):
    actual = compute_outputs(CASES[case_name], load_fit(case_name, tmp_path))
    for table_name, columns in read_json(f"{case_name}.outputs.json").items():
        # The group's interval in an unpooled fit ignored the variation between subjects.
        if table_name in ("summary", "psychometric") and CASES[case_name].model.pooling == "none":
            row_count = columns["level"].count("subject")
            columns = {column: values[-row_count:] for column, values in columns.items()}
        if table_name == "similarity" and CASES[case_name].model.pooling == "none":
            columns = {name: columns[name] for name in ("stimulus", "shown")}
        for column, values in columns.items():
            if (table_name, column) in CHANGED_COLUMNS:
                continue
            expected = [
                pytest.approx(value, rel=1e-7, abs=1e-10) if isinstance(value, float) else value
                for value in values
            ]
            assert actual[table_name][column] == expected, f"column {column!r} of {table_name}"
