"""Rates near 0 and 1, long runs and far tails, against exact or 80-digit arithmetic."""

from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayes_models import theory

RATES = st.sampled_from([1e-12, 1e-6, 0.3, 0.75, 1 - 1e-12, 1.0])
RATE_PAIRS = st.tuples(RATES, RATES)
PROBABILITIES = st.sampled_from([1e-12, 0.25, 0.6, 1 - 1e-12])


def assert_close(actual, expected):
    assert_allclose(actual, float(expected), rtol=1e-10, atol=1e-300 if expected else 1e-12)


@given(RATE_PAIRS, RATE_PAIRS, RATE_PAIRS, PROBABILITIES)
def test_bernoulli_dynamics_match_80_digit_arithmetic(theta, eta, lambda_, p):
    schedule = (theory.partial_generalization(theta, eta, lambda_), p)
    trials = [2, 7, 10**9]
    curve = theory.learning_curve(*schedule, trials, initial=[[1, 0], [1, 0]])
    with localcontext(prec=80):
        probabilities = [Decimal(p), 1 - Decimal(p)]
        # As in the paper, i is the row updated, j the response and k the stimulus shown.
        for i, j in product((0, 1), repeat=2):
            rates = [Decimal(theta[k]) * Decimal(1 if k == i else eta[k]) for k in (0, 1)]
            correct_targets = [Decimal(1 if k == i else lambda_[k]) for k in (0, 1)]
            targets = [correct_targets[k] if k == j else 1 - correct_targets[k] for k in (0, 1)]
            kappa = sum(probabilities[k] * rates[k] for k in (0, 1))
            limit = sum(probabilities[k] * rates[k] * targets[k] for k in (0, 1)) / kappa
            increments = [rates[k] * (targets[k] - limit) for k in (0, 1)]
            damping = sum(probabilities[k] * rates[k] * (2 - rates[k]) for k in (0, 1))
            variance = sum(probabilities[k] * increments[k] ** 2 for k in (0, 1)) / damping
            lag_effect = (1 - kappa) ** 2 * increments[0]
            assert_close(theory.asymptote(*schedule)[i, j], limit)
            assert_close(theory.stationary_variance(*schedule)[i, j], variance)
            assert_close(theory.half_life(*schedule)[i], Decimal("0.5").ln() / (1 - kappa).ln())
            assert_close(theory.lag_effect(*schedule, [3])[0, 0, i, j], lag_effect)
            for actual, trial in zip(curve[:, i, j], trials, strict=True):
                assert_close(actual, limit + (1 - j - limit) * (1 - kappa) ** (trial - 1))


@given(RATE_PAIRS, RATE_PAIRS, PROBABILITIES, PROBABILITIES)
def test_markov_rates_match_the_two_choice_formula(theta, eta, switch_from_1, switch_from_2):
    transition = [[1 - switch_from_1, switch_from_1], [switch_from_2, 1 - switch_from_2]]
    observed = theory.markov_asymptote(theory.two_choice(theta, eta), transition).observed
    switch_sum = Fraction(switch_from_1) + Fraction(switch_from_2)
    stationary = [Fraction(switch_from_2) / switch_sum, Fraction(switch_from_1) / switch_sum]
    for stimulus, frequency in enumerate(stationary):
        other = 1 - stimulus
        phi = Fraction(theta[other]) * Fraction(eta[other])
        error_odds = (1 - frequency) * switch_sum * phi / Fraction(theta[stimulus])
        error_odds /= frequency * switch_sum + (1 - switch_sum) * phi
        assert_close(observed[stimulus, other], error_odds / (1 + error_odds))


@given(RATE_PAIRS, RATE_PAIRS)
def test_alternating_block_matches_its_exact_fixed_point(theta, eta):
    cycle = theory.repeated_block(theory.two_choice(theta, eta), [0, 1])
    theta1 = Fraction(theta[0])
    phi2 = Fraction(theta[1]) * Fraction(eta[1])
    hit_rate = theta1 * (1 - phi2) / (1 - (1 - theta1) * (1 - phi2))
    assert_close(cycle.mean[0, 1], 1 - hit_rate)
    assert_close(cycle.variance[0, 0], hit_rate * (1 - hit_rate))


def test_row_without_updates_keeps_its_initial_state():
    operator = theory.two_choice([0, 0.2], [0.5, 0])
    initial = [[0.7, 0.3], [0.4, 0.6]]
    assert np.isnan(theory.asymptote(operator, 0.5)[0]).all()
    assert theory.half_life(operator, 0.5)[0] == np.inf
    assert not theory.stationary_variance(operator, 0.5).any()
    assert not theory.lag_effect(operator, 0.5, [1]).any()
    for state in (
        theory.asymptote(operator, 0.5, initial),
        theory.learning_curve(operator, 0.5, [10**9], initial)[0],
        theory.repeated_block(operator, [0, 1], initial).mean,
        theory.markov_asymptote(operator, 0.5, initial).observed,
    ):
        assert_allclose(state, [[0.7, 0.3], [0, 1]])


@given(RATE_PAIRS, RATE_PAIRS, PROBABILITIES)
def test_contingent_root_is_exact_for_response_independent_rates(theta, eta, p):
    rates = np.array(theta)[:, None]
    root = theory.approximate_contingent_asymptote(rates, rates * np.array(eta)[:, None], p)
    b = (1 - Fraction(p)) * Fraction(theta[1]) / (Fraction(p) * Fraction(theta[0]))
    assert_close(root.b, b)
    assert_close(root.state[0, 1], 1 - 1 / (1 + b * Fraction(eta[1])))
    assert_close(root.state[1, 0], Fraction(eta[0]) / (b + Fraction(eta[0])))


@pytest.mark.parametrize("alpha", [1e-14, 1e-4, 2.25, 900])
@pytest.mark.parametrize("p", [1e-12, 0.3, 1 - 1e-12])
def test_probability_matching_reproduces_the_concepts(alpha, p):
    classes = theory.alpha_prime(alpha, p, np.log((1 - p) / p), 1, "logistic")
    assert_close(classes.share, p)
    assert_close(classes.variance, alpha)
    assert_close(classes.alpha_prime, np.sqrt(alpha))


@pytest.mark.parametrize(("rule", "noise"), [("cutoff", 0), ("logistic", 1e-13)])
def test_extreme_cutoff_matches_the_asymptotic_tail_moments(rule, noise):
    z = 1000
    classes = theory.alpha_prime(1, 0.5, z + 0.5, noise, rule)
    assert_close(classes.variance[0], z**-2 - 6 * z**-4 + 50 * z**-6)
    assert_close(classes.mean[0], z + 0.5 + 1 / z - 2 / z**3)


def test_kernel_logit_is_exact_where_kappa_underflows():
    arguments = (theory.Concepts(1, -1, 2), 1, 0.2, [300])
    limit = theory.kernel_asymptote(*arguments)
    assert limit.kappa == 0
    assert_close(limit.logit, 200)
    # Concept I supplies all of κ here, and its second moment is smaller still.
    assert limit.variance == 0
    assert_close(theory.kernel_learning_curve(*arguments, [10**9], initial=0.3), 0.3)


def test_mean_of_a_class_with_nearly_all_the_mass_keeps_its_precision():
    # Far above the concepts ψ(x) = exp(x - a), and E[L exp L] = e (1.5 + 0.5 / e) / 2 at α = 1.
    classes = theory.alpha_prime(1, 0.5, 40, 1, "logistic")
    assert_close(classes.mean[1], -np.exp(-40) * (1.5 * np.e + 0.5) / 2)
