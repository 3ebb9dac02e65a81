"""The model of each saved fit has the log-density and gradient that it had in version 0.1.0."""

import numpy as np
import pytest
from released.cases import CASES
from released.recording import compile_densities, load_fit, read_json


@pytest.mark.parametrize("case_name", CASES)
def test_log_density_and_gradient_equal_the_recorded_values(case_name, tmp_path):
    fit = load_fit(case_name, tmp_path)
    compute_densities = compile_densities(fit.model.build(fit.trials))
    for record in read_json(f"{case_name}.densities.json").values():
        actual = compute_densities(record["point"])
        for name, expected in record["expected"].items():
            np.testing.assert_allclose(actual[name], expected, rtol=1e-8, atol=1e-9, err_msg=name)
