import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_models as bm
from bayes_models.evaluation.savage_dickey import (
    compute_bayes_factor,
    compute_conditional_log_densities,
)
from bayes_models.specification.bound_model import BoundModel


def sample_and_compare(distribution, seed=0):
    """Return the estimate from 4,000 draws, and the exact value, under a N(0, 3²) prior."""
    draws = distribution.rvs(4000, random_state=seed)
    return compute_bayes_factor(draws, 0.0, 3.0), stats.norm.pdf(0, 0, 3) / distribution.pdf(0)


@pytest.mark.parametrize(
    "distribution",
    [
        stats.norm(0, 1),
        stats.norm(-2.5, 1),
        stats.t(5, 0),
        stats.t(5, 4),
        stats.skewnorm(4, 0.2),
        stats.skewnorm(4, -2.5),
    ],
)
def test_the_bayes_factor_matches_the_exact_density_ratio(distribution):
    actual, expected = sample_and_compare(distribution)
    assert not actual.is_bound
    assert actual.value == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(
    "distribution", [stats.norm(5, 1), stats.norm(-30, 1), stats.t(5, 20), stats.norm(1, 0.01)]
)
def test_far_in_the_tail_the_bayes_factor_is_a_lower_bound(distribution):
    with np.errstate(divide="ignore"):
        actual, expected = sample_and_compare(distribution)
    assert actual.is_bound
    assert 50 < actual.value < expected


@given(st.floats(-6, 6), st.floats(1e-6, 1e6))
def test_the_bayes_factor_ignores_the_unit_and_sign_of_the_contrast(mean, unit):
    draws = np.random.default_rng(1).normal(mean, 1, 1000)
    expected = compute_bayes_factor(draws, 0.5, 2.0)
    actual = compute_bayes_factor(-unit * draws, -unit * 0.5, unit * 2.0)
    assert actual == (pytest.approx(expected.value, rel=1e-6), expected.is_bound)


@pytest.mark.parametrize("is_correlated", [False, True])
def test_conditional_densities_give_the_exact_value_far_in_the_tail(is_correlated):
    """With known subjects' effects and covariance, the coefficients are a normal regression's."""
    rng = np.random.default_rng(0)
    design = bm.designs.bernoulli(10, 5)
    trials = design.assign(group=design.subject % 2)
    model = bm.TwoChoice(theta="1 + group", bias=0, start="uniform", correlated=is_correlated)
    hierarchy = BoundModel(model, trials).hierarchy
    draws = {
        name: value.repeat(4000, axis=0) for name, value in hierarchy.sample_prior(1, rng).items()
    }
    draws["spread"][:] = [0.3, 0.5]
    factor = hierarchy.compute_offset_factor(draws)[0]
    # (subject, effect, coefficient), for the coefficients theta, eta and theta's contrast.
    matrices = np.array([[[1, 0, subject % 2 - 0.5], [0, 1, 0]] for subject in range(10)])
    effects = matrices @ [-2, -1, 1.3] + rng.normal(size=(10, 2)) @ factor.T
    weighted = matrices.mT @ np.linalg.inv(factor @ factor.T)
    covariance = np.linalg.inv((weighted @ matrices).sum(0) + np.diag(hierarchy.sd**-2))
    mean = covariance @ (np.matvec(weighted, effects).sum(0) + hierarchy.mean / hierarchy.sd**2)
    draws["coefficient"] = rng.multivariate_normal(mean, covariance, 4000)
    residuals = effects - np.matvec(matrices, draws["coefficient"][:, None])
    draws["offset"] = residuals @ np.linalg.inv(factor).T
    actual = compute_bayes_factor(
        draws["coefficient"][:, 2],
        0.0,
        hierarchy.sd[2],
        lambda: compute_conditional_log_densities(hierarchy, draws, np.array([0.0, 0.0, 1.0])),
    )
    posterior = stats.norm(mean[2], covariance[2, 2] ** 0.5)
    expected = stats.norm.pdf(0, 0, hierarchy.sd[2]) / posterior.pdf(0)
    assert expected > 10_000
    assert actual == (pytest.approx(expected), False)
