"""The maximum-likelihood fit of Luce's choice model against direct numerical optimization."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import xlogy

from bayes_models import theory

ETA = np.array([[1, 0.4, 0.1, 0.2], [0.4, 1, 0.5, 0], [0.1, 0.5, 1, 0.3], [0.2, 0, 0.3, 1]])
BIAS = np.array([1, 2, 0.5, 1.5])


def minimize_g_squared(counts):
    """Minimize G² directly over the logarithms of the biases and of η."""
    stimulus_count = len(counts)
    is_observed = ~np.isnan(counts)
    counts = np.nan_to_num(counts)
    upper_indices = np.triu_indices(stimulus_count, 1)

    def compute_g_squared(log_parameters):
        log_eta = np.zeros_like(counts)
        log_eta[upper_indices] = log_parameters[stimulus_count:]
        weights = np.exp(log_eta + log_eta.T + log_parameters[:stimulus_count]) * is_observed
        fitted_counts = weights * (counts.sum(1) / weights.sum(1))[:, None]
        observed_counts = counts[is_observed]
        return 2 * xlogy(observed_counts, observed_counts / fitted_counts[is_observed]).sum()

    return minimize(compute_g_squared, np.zeros(stimulus_count + len(upper_indices[0]))).fun


def test_exact_counts_recover_the_parameters_and_a_missing_cell():
    exact_counts = ETA * BIAS * [[100], [50], [80], [200]]
    incomplete_counts = exact_counts.copy()
    incomplete_counts[2, 0] = np.nan
    fit = theory.fit_choice_model([exact_counts, incomplete_counts])
    assert_allclose(fit.eta, [ETA, ETA], rtol=1e-6)
    assert_allclose(fit.bias, [BIAS, BIAS], rtol=1e-6)
    assert_allclose(fit.expected[1], exact_counts, rtol=1e-6)
    assert fit.degrees_of_freedom.tolist() == [2, 1]


@pytest.mark.parametrize(
    "counts",
    [
        [[30, 0, 7], [4, 25, 3], [2, 9, 40]],
        [[30, 5, 7, 0], [4, 25, 3, 0], [2, 9, 40, 0], [3, 1, 2, 9]],
    ],
)
def test_fit_with_zero_cells_minimizes_g_squared(counts):
    fit = theory.fit_choice_model(counts)
    assert_allclose(fit.g_squared, minimize_g_squared(np.array(counts, float)), atol=1e-3)
    assert np.isfinite(fit.bias[:3]).all()
    assert np.isnan(fit.bias[3:]).all()


def test_perfect_discrimination_gives_zero_eta_and_no_degrees_of_freedom():
    fit = theory.fit_choice_model(10 * np.eye(3))
    assert_allclose(fit.eta, np.eye(3))
    assert fit.degrees_of_freedom == 0
    assert np.isnan(fit.p_value)


def test_fit_to_townsend_and_landon_minimizes_g_squared(shared):
    paths = sorted((shared / "data/raw/townsend_landon1982").glob("*.csv"))
    assert len(paths) == 16
    for path in paths:
        counts = pd.read_csv(path, index_col=0)
        expected = minimize_g_squared(counts.to_numpy(float))
        assert_allclose(theory.fit_choice_model(counts).g_squared, expected, atol=1e-3)
