"""The closed forms against direct simulations of the models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_models import theory


@pytest.mark.parametrize(
    ("theta", "eta", "p"), [((0.3, 0.45), (0.5, 0.5), 0.6), ((0.03, 0.02), (0.8, 0.4), 0.75)]
)
def test_standard_errors_match_the_standard_deviation_over_runs(theta, eta, p):
    rng = np.random.default_rng(1)
    run_count = 1500
    trial_count = 4000
    stimuli = (rng.random((run_count, trial_count)) > p).astype(int)
    responses = np.empty_like(stimuli)
    rates = np.array([[theta[0], theta[0] * eta[0]], [theta[1] * eta[1], theta[1]]])
    state = np.tile(p * rates[0] / ([p, 1 - p] @ rates), (run_count, 1))
    for trial_index, stimulus in enumerate(stimuli.T):
        responses[:, trial_index] = rng.random(run_count) > state[np.arange(run_count), stimulus]
        state += rates[stimulus] * ((stimulus == 0)[:, None] - state)

    estimates = theory.moment_estimates(stimuli, responses)
    errors = theory.moment_standard_errors(stimuli, responses)
    for name, estimate in estimates._asdict().items():
        if name != "eta" or theta[0] > 0.1:
            median_error = np.median(getattr(errors, name), axis=0)
            assert_allclose(median_error, estimate.std(0), rtol=0.07, err_msg=name)
    is_covered = abs(estimates.theta - theta) < 1.96 * errors.theta
    assert_allclose(is_covered.mean(0), 0.95, atol=0.02)
    exact_variance = (
        theory.proportion_variance(theory.two_choice(theta, eta), p)[:, 0] / trial_count
    )
    assert_allclose(exact_variance, estimates.proportions.var(0), rtol=0.12)


def test_estimates_from_an_empty_cell_are_undefined():
    stimuli = [0, 1, 0, 1, 0, 1]
    responses = [0, 1, 1, 0, 0, 1]
    assert np.isnan(theory.moment_estimates(stimuli, responses).theta).all()
    assert np.isnan(theory.moment_standard_errors(stimuli, responses).theta).all()


def test_covariance_and_autocorrelation_match_simulated_partial_reinforcement():
    rng = np.random.default_rng(2)
    run_count = 40_000
    theta = np.array([0.5, 0.3])
    eta = np.array([[1, 0.6], [0.2, 1]])
    states = [np.full((run_count, 2), 0.5)]
    for _ in range(40):
        stimulus = (rng.random(run_count) > 0.6).astype(int)
        feedback = (rng.random(run_count) > np.array([0.8, 0.3])[stimulus]).astype(int)
        increment = (
            eta.T[stimulus] * theta[feedback, None] * ((feedback == 0)[:, None] - states[-1])
        )
        states.append(states[-1] + increment)
    operator = theory.partial_reinforcement(theta, eta, [[0.8, 0.2], [0.3, 0.7]])
    covariance = theory.stationary_covariance(operator, 0.6)[:, 0, :, 0]
    assert_allclose(covariance, np.cov(states[-1].T), rtol=0.03)
    lag_two_correlation = np.corrcoef(states[-1].T, states[-3].T).diagonal(2)
    assert_allclose(theory.autocorrelation(operator, 0.6, [2])[0], lag_two_correlation, atol=0.015)


def test_concepts_are_recovered_from_their_sample():
    covariance = [[1.5, 0.6], [0.6, 0.8]]
    points, codes = theory.Concepts([1, 0.5], [0, -1], covariance).sample(50_000, 0.3, rng=3)
    estimate = theory.Concepts.estimate(points, np.array(["a", "b"])[codes])
    assert_allclose(codes.mean(), 0.7, atol=0.01)
    assert_allclose([estimate.mean1, estimate.mean2], [[1, 0.5], [0, -1]], atol=0.03)
    assert_allclose(estimate.covariance, covariance, atol=0.03)


def test_a_cut_along_another_direction_is_a_probit_rule():
    concepts = theory.Concepts([1, 0.5], [-1, -0.5], 1)
    points, _ = concepts.sample(200_000, rng=4)
    observed = theory.observed_alpha_prime(concepts.log_likelihood_ratio(points), points[:, 1] < 0)
    predicted = theory.alpha_prime(5, noise=concepts.equivalent_noise([0, 1]))
    assert_allclose(predicted.alpha_prime, observed.alpha_prime, rtol=0.02)


def test_ideal_cutoff_minimizes_the_mean_cost():
    concepts = theory.Concepts(1, -1, 2)
    points, codes = concepts.sample(200_000, 0.7, rng=5)
    values = concepts.log_likelihood_ratio(points)
    cutoffs = concepts.ideal_cutoff(0.7, cost_ratio=4) + np.array([[-0.3], [0], [0.3]])
    assert np.where(values > cutoffs, 4 * codes, 1 - codes).mean(1).argmin() == 1
