"""Batched calls equal one call per draw, and invalid arguments raise InputError."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayes_models import theory
from bayes_models.common.errors import InputError

BATCH_COORDS = {"chain": [0, 1], "subject": ["s1", "s2", "s3"]}
STIMULUS_COORDS = {"stimulus": ["left", "right"]}
RNG = np.random.default_rng(0)
THETA = xr.DataArray(RNG.uniform(0.1, 0.9, (2, 3, 2)), BATCH_COORDS | {"response": ["l", "r"]})
ETA = xr.DataArray(RNG.uniform(0.1, 0.9, (2, 3)), BATCH_COORDS)
CONCEPTS = theory.Concepts([1, 0], [0, 1], 2)
OPERATOR = theory.two_choice(0.2, 0.3)
STOCHASTIC_MATRIX = [[0.8, 0.2], [0.3, 0.7]]
POINTS = [[0, 1], [2, 0], [1, 1]]


def build_kernel_arguments(theta, eta):
    return CONCEPTS, theory.kernel_covariance(eta, 2), theta, POINTS


# Each call also passes `eta` wherever it needs another batch of values in (0, 1).
CALLS = {
    "curve": lambda theta, eta: theory.learning_curve(
        theory.two_choice(theta, eta), 0.6, [1, 5], 0.5
    ),
    "lags": lambda theta, eta: theory.lag_effect(
        theory.partial_reinforcement(theta, eta, STOCHASTIC_MATRIX), eta, [1, 2]
    ),
    "covariance": lambda theta, eta: theory.stationary_covariance(
        theory.recognition(theta, eta), 0.6
    ),
    "variance": lambda theta, eta: theory.proportion_variance(
        theory.partial_generalization(theta, eta, eta), eta
    ),
    "sequence": lambda theta, eta: theory.sequence_frequency(
        theory.two_choice(theta, 0.2), eta, [0, 1]
    ),
    "block": lambda theta, eta: (
        theory.repeated_block(theory.two_choice(theta, eta), [0, 1, 1]).variance
    ),
    "markov": lambda theta, eta: (
        theory.markov_asymptote(theory.two_choice(theta, eta), STOCHASTIC_MATRIX).observed
    ),
    "psychometric": lambda theta, eta: theory.psychometric_function(theta, eta, [0, 0, 1]),
    "bias": theory.response_bias,
    "roc": lambda theta, eta: theory.iso_sensitivity_curve([0.1, 0.5], eta),
    "contingent": lambda theta, eta: (
        theory.approximate_contingent_asymptote(STOCHASTIC_MATRIX, 0.1, eta).state
    ),
    "probit": lambda theta, eta: theory.alpha_prime(2, 0.6, eta, eta).mean,
    "logistic": lambda theta, eta: theory.alpha_prime(2, eta, 0.3, eta, "logistic").alpha_prime,
    "spread": lambda theta, eta: theory.equal_spread_cutoffs(4, eta),
    "sllr": lambda theta, eta: theory.sllr_moments(2, lambda_=eta).class_mean,
    "kernel": lambda theta, eta: (
        theory.kernel_asymptote(*build_kernel_arguments(theta, eta), eta).variance
    ),
    "kernel curve": lambda theta, eta: theory.kernel_learning_curve(
        *build_kernel_arguments(theta, eta), [1, 9]
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_labeled_draws_equal_one_call_per_draw(call):
    result = call(THETA.transpose("response", ...), ETA.T)
    for chain, subject in [(0, "s3"), (1, "s1")]:
        draw = {"chain": chain, "subject": subject}
        assert_allclose(result.sel(draw), call(THETA.sel(draw).values, ETA.sel(draw).item()))


def test_unlabeled_batch_axes_broadcast():
    operator = theory.two_choice(THETA.values, ETA.values[0, :, None])
    expected = 1 / (1 + (THETA[..., 1] / THETA[..., 0]).values * ETA.values[0])
    assert_allclose(theory.asymptote(operator, 0.5)[..., 0, 0], expected)


@pytest.mark.parametrize("constructor", [theory.two_choice, theory.recognition])
@pytest.mark.parametrize(
    "eta",
    [
        xr.DataArray([0.3, 0.5], STIMULUS_COORDS),
        xr.DataArray([[1, 0.5], [0.3, 1]], STIMULUS_COORDS | {"shown": ["left", "right"]}),
    ],
)
def test_each_eta_layout_aligns_with_reordered_labels(constructor, eta):
    probabilities = xr.DataArray([0.2, 0.8], {"stimulus": ["right", "left"]})
    curve = theory.learning_curve(constructor([0.2, 0.1], eta), probabilities, [1, 999], 0.5)
    assert_allclose(curve.sel(trial=999, stimulus=["left", "right"])[:, 0], [16 / 17, 12 / 17])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.two_choice([0.2, 1.1], 0.3), r"theta must be in \[0, 1\]; got 1.1"),
        (lambda: theory.two_choice(0.2, np.nan), r"eta must be in \[0, 1\]; got nan"),
        (lambda: theory.two_choice([0.1, 0.2, 0.3], 0.3), r"shape \(2,\)"),
        (lambda: theory.two_choice("fast", 0.3), "must be numeric"),
        (lambda: theory.two_choice(THETA, ETA.values[..., None]), "DataArray too"),
        (lambda: theory.two_choice(THETA, ETA[:, :2]), "same labels"),
        (lambda: theory.two_choice(THETA, THETA), "Rename"),
        (lambda: theory.two_choice(np.ones((3, 2)), np.ones((4, 2))), "does not broadcast"),
        (lambda: theory.recognition(0.2, [[0.9, 0.1], [0.1, 1]]), "diagonal"),
        (lambda: theory.discrimination([0.1, 0.2], 0.3, [0, 0.5]), "codes"),
        (lambda: theory.asymptote([0.2, 0.1], 0.5), "constructor"),
        (lambda: theory.asymptote(OPERATOR, [0.5, 0.6]), "sum of probabilities"),
        (lambda: theory.learning_curve(OPERATOR, 0.5, [0], 0.5), "at least 1"),
        (lambda: theory.markov_asymptote(OPERATOR, np.eye(2)), "irreducible"),
        (
            lambda: theory.repeated_block(
                theory.partial_reinforcement(1, 1, STOCHASTIC_MATRIX), [0]
            ),
            "random feedback",
        ),
        (lambda: theory.ordering_similarity([[0, 1]], 1, [1, 0.5]), r"rho\[target\] must be 1"),
        (lambda: theory.ordering_correct([[0, 0]], 0), "permutation"),
        (lambda: theory.moment_estimates([1, 2], [0, 1]), "codes from 0 to 1"),
        (lambda: theory.fit_choice_model([[1, 2, 3]]), "square"),
        (lambda: theory.Concepts([1, 0], [0, 1], np.ones((2, 2))), "positive definite"),
        (lambda: theory.Concepts(1, 1, 1), "must differ"),
        (lambda: theory.Concepts.estimate([1, 2, 3], [0, 0, 0]), "two values"),
        (lambda: CONCEPTS.log_likelihood_ratio([[1, 2, 3]]), "2 coordinates"),
        (lambda: theory.alpha_prime(1, noise=1, rule="cutoff"), "noise must be 0"),
    ],
)
def test_invalid_argument_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
