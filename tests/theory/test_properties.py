"""Identities and limiting cases of the closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayes_models import theory

RATES = st.floats(0.01, 0.99)
RATE_PAIRS = st.tuples(RATES, RATES)


@given(RATE_PAIRS, RATE_PAIRS, RATE_PAIRS, RATES)
def test_theorem_3_lies_on_the_iso_sensitivity_curve(theta, eta, lambda_, p):
    b = (1 - p) / p * theta[1] / theta[0]
    hit_rate = (1 + b * eta[1] * (1 - lambda_[1])) / (1 + b * eta[1])
    false_alarm_rate = eta[0] * lambda_[0] / (b + eta[0])
    assert_allclose(theory.iso_sensitivity_curve(false_alarm_rate, eta, lambda_), hit_rate)
    assert np.isnan(theory.iso_sensitivity_curve(1, eta, lambda_))


@given(st.floats(0.1, 10), RATE_PAIRS)
def test_theorem_1_lies_on_the_iso_bias_curve(b, eta):
    hit_rate = theory.iso_bias_curve(eta[0] / (b + eta[0]), b, eta[1] / eta[0])
    assert_allclose(hit_rate, 1 / (1 + b * eta[1]))


def test_adding_a_stimulus_increases_the_probability_of_its_response():
    shift = theory.psychometric_shift(0.2, 0.5, [0, 1, 1], before=[0.5, 0.5, 0], after=1 / 3)
    assert_allclose(shift[:, 1], [1 / 2 - 1 / 3, 3 / 4 - 2 / 3, 3 / 4 - 1 / 2])


def test_three_contingent_roots_are_reported_and_state_is_nan():
    theta = np.array([[0.1, 0.01], [0.01, 0.1]])
    phi = np.array([[0.5, 0.01], [0.01, 0.5]])
    result = theory.approximate_contingent_asymptote(theta, phi, 0.5)
    assert result.count == 3
    assert np.isnan(result.state).all()
    assert np.diff(result.roots[:, 0, 0]).min() > 0.1
    for row1, row2 in result.roots:
        assert_allclose(row1[1] * (row1 @ theta[0]), row1[0] * (row2 @ phi[1]))
        assert_allclose(row2[1] * (row1 @ phi[0]), row2[0] * (row2 @ theta[1]))


def test_contingent_asymptote_is_perfect_without_generalization():
    result = theory.approximate_contingent_asymptote([[0.2, 0.4], [0.3, 0.1]], 0, 0.5)
    assert result.count == 0
    assert_allclose(result.state, np.eye(2))


@pytest.mark.parametrize("alpha", [0.01, 16, 1000])
def test_equal_priors_give_one_equal_spread_cutoff_at_zero(alpha):
    assert_allclose(theory.equal_spread_cutoffs(alpha), [0, np.nan, np.nan], atol=1e-12)


def test_kernel_law_depends_on_the_kernel_shape_at_any_scale():
    concepts = theory.Concepts([1, 0.5], [0, -0.25], [[1.5, 0.6], [0.6, 0.8]])
    assert_allclose(theory.kernel_law(concepts, 3 * concepts.covariance, 0.2).lambda_, 0.25)
    assert np.isnan(theory.kernel_law(concepts, 1e-12 * np.eye(2), 0.2).lambda_)
