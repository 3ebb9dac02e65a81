"""Mixtures, surrogates and the weights of a subject's particles equal independent values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp

import bayes_models as bm
from bayes_models.inference import mixtures, subject_sampling, surrogates
from bayes_models.inference.mode_search import find_modes
from bayes_models.specification.bound_model import BoundModel


def sample_covariances(rng, count, size):
    factors = rng.normal(size=(count, size, size + 2))
    return factors @ factors.mT / (size + 2)


def sample_surrogate(rng, size, starts):
    count = len(starts)
    return surrogates.Surrogate(
        rng.normal(size=count),
        rng.normal(size=(count, size)),
        sample_covariances(rng, count, size),
        np.array(starts),
    )


@given(st.integers(0, 1000), st.integers(1, 6))
def test_a_mixture_has_the_density_of_scipys_t(seed, size):
    rng = np.random.default_rng(seed)
    mixture = mixtures.Mixture(
        np.log([2.0, 6.0]), rng.normal(size=(2, size)), sample_covariances(rng, 2, size)
    )
    points = rng.normal(size=(5, size))
    first, second = (
        stats.multivariate_t(mean, covariance, mixtures.get_degrees_of_freedom(size)).pdf(points)
        for mean, covariance in zip(mixture.means, mixture.covariances, strict=True)
    )
    expected = np.log(0.25 * first + 0.75 * second)
    np.testing.assert_allclose(mixture.compute_log_density(points), expected, rtol=1e-8)


@given(st.integers(0, 1000), st.floats(0.1, 1000))
def test_tempered_weights_keep_their_order_and_the_requested_ess(seed, scale):
    log_weights = scale * np.sort(np.random.default_rng(seed).normal(size=200))
    weights, _ = mixtures.temper_weights(log_weights, 20)
    assert 1 / (weights**2).sum() >= 20
    assert (np.diff(weights) >= 0).all()


def test_the_search_gives_a_remote_mode_its_mass():
    # The second mode has 1e-5 of the mass, and a third of the first's width.
    means = np.array([[1.0, 0.5, 0.0], [-1.8, -1.0, 0.3]])
    sds = np.array([0.3, 0.1])
    masses = np.array([1.0, 1e-5])

    def compute_log_likelihood(points):
        densities = stats.norm.logpdf(points[:, None], means, sds[:, None]).sum(-1)
        return (logsumexp(densities, 1, b=masses) - stats.norm.logpdf(points).sum(1))[:, None]

    mixture, _ = find_modes(compute_log_likelihood, 3, [0], np.random.default_rng(1))
    is_second = mixture.means[:, 0] < -1.5
    actual = [logsumexp(mixture.log_masses[mask]) for mask in (~is_second, is_second)]
    np.testing.assert_allclose(actual, np.log(masses), atol=0.3)


@pytest.mark.parametrize("correlated", [False, True])
def test_the_group_likelihood_of_surrogates_is_a_sum_of_convolutions(correlated):
    design = bm.designs.bernoulli(3, 10, seed=1)
    design = design.assign(age=np.array([20, 25, 60])[design.subject])
    hierarchy = BoundModel(bm.TwoChoice(eta="1 + age", correlated=correlated), design).hierarchy
    rng = np.random.default_rng(1)
    draws = hierarchy.sample_prior(2, rng)
    parts = [sample_surrogate(rng, 3, starts) for starts in ([0, 1], [1], [0, 0, 1])]
    factors = hierarchy.compute_offset_factor(draws)
    means = hierarchy.compute_expected_effects(draws)
    expected = np.zeros(2)
    for draw, novice_probability in enumerate(expit(draws["novice_logit"][:, 0])):
        for subject, part in enumerate(parts):
            terms = [
                np.exp(log_scale)
                * (novice_probability if start else 1 - novice_probability)
                * stats.multivariate_normal(mean, covariance + factors[draw] @ factors[draw].T).pdf(
                    means[draw, subject]
                )
                for log_scale, mean, covariance, start in zip(*part, strict=True)
            ]
            expected[draw] += np.log(sum(terms)) + 1.5 * np.log(2 * np.pi)
    actual = surrogates.compute_group_log_likelihood(parts, hierarchy, draws)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


@pytest.mark.parametrize("spread", [1e-9, 1.0])
def test_mean_weights_are_unbiased_under_a_poor_surrogate(spread):
    rng = np.random.default_rng(2)
    factor = spread * np.array([[1.0, 0.0], [0.6, 0.5]])
    prior = surrogates.EffectsPrior(
        np.tile([0.3, -0.2], (20_000, 1)),
        np.tile(factor, (20_000, 1, 1)),
        np.tile(np.log([0.8, 0.2]), (20_000, 1)),
    )
    centers = np.array([[1.0, 0.0], [-1.0, -0.5]])
    proposal = subject_sampling.SubjectProposal([sample_surrogate(rng, 2, [0, 1, -1])])
    log_weights = subject_sampling.compute_log_weights(
        lambda effects: stats.norm.logpdf(effects[:, None], centers, 0.7).sum(-1),
        prior,
        proposal.sample_particles(prior, 5, rng),
    )
    marginal = stats.multivariate_normal([0.3, -0.2], factor @ factor.T + 0.49 * np.eye(2))
    assert np.exp(log_weights).mean() == pytest.approx(marginal.pdf(centers) @ [0.8, 0.2], rel=0.03)
