"""Correlated subject effects: the LKJ prior, the effects, and their centering."""

import numpy as np
import pytest
from scipy import stats

import bayes_models as bm
from bayes_models.inference.density import Density
from bayes_models.inference.sampling import Sampler
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.centering import Centering
from bayes_models.specification.distributions import build_correlation_factor, build_lkj_prior
from bayes_models.specification.posterior_dataset import build_posterior_dataset

DESIGN = bm.designs.bernoulli(3, 30, seed=1)
TRIALS = DESIGN.with_responses(DESIGN.stimulus)
MODEL = bm.TwoChoice(start="uniform", correlated=True)


def compute_correlations(logits, size):
    factor = build_correlation_factor(logits, size)
    return factor @ factor.mT


@pytest.mark.parametrize("concentration", [1.0, 2.0])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_density_is_a_power_of_the_determinant(size, concentration):
    """That is the definition of the LKJ distribution; the Jacobian here is numerical."""
    prior = build_lkj_prior(size, concentration)
    pair_count = size * (size - 1) // 2
    steps = 1e-6 * np.eye(pair_count)
    log_constants = []
    for logits in np.random.default_rng(1).normal(size=(4, pair_count)):
        matrix = compute_correlations(logits, size)
        np.testing.assert_allclose(np.diag(matrix), 1)
        after, before = (compute_correlations(logits + sign * steps, size) for sign in (1, -1))
        jacobian = (after - before)[:, *np.tril_indices(size, -1)] / 2e-6
        log_density = prior.compute_log_density(logits).sum() - np.linalg.slogdet(jacobian)[1]
        log_constants.append(log_density - (concentration - 1) * np.linalg.slogdet(matrix)[1])
    assert np.ptp(log_constants) < 1e-7
    if (size, concentration) == (3, 1):
        # The volume of the 3 x 3 correlation matrices (Rousseeuw & Molenberghs 1994).
        assert np.exp(-log_constants[0]) == pytest.approx(np.pi**2 / 2)


def test_every_prior_correlation_has_the_same_beta_distribution():
    bound_model = BoundModel(MODEL, TRIALS)
    draws = bound_model.hierarchy.sample_prior(4000, np.random.default_rng(1))
    correlations = build_posterior_dataset(bound_model, draws, 1)["correlation"]
    pairs = ["theta with bias", "theta with eta", "bias with eta"]
    assert correlations["pair"].values.tolist() == pairs
    # Both shapes are concentration - 1 + size / 2.
    for values in correlations.values[0].T:
        assert stats.kstest(values, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 0.001


def test_new_subjects_have_the_reported_covariance_and_independent_drift():
    bound_model = BoundModel(bm.Drift(correlated=True), TRIALS)
    hierarchy = bound_model.hierarchy
    rng = np.random.default_rng(1)
    draws = hierarchy.sample_prior(1, rng) | {"correlation_logit": np.array([[2.0]])}
    draws = {name: values.repeat(20_000, axis=0) for name, values in draws.items()}
    effects = hierarchy.sample_new_effects(draws, hierarchy.between[0], rng)
    first, second = (index for index, name in enumerate(hierarchy.names) if "drift" not in name)
    expected = np.eye(hierarchy.effect_count)
    expected[[first, second], [second, first]] = np.tanh(1)
    np.testing.assert_allclose(np.corrcoef(effects.T), expected, atol=0.03)
    np.testing.assert_allclose(effects.std(0), hierarchy.get_offset_scale(draws)[0], rtol=0.03)
    assert hierarchy.compute_correlations(draws)[0].item() == pytest.approx(np.tanh(1))


def test_coordinates_standardize_the_conditional_posterior_of_the_effects():
    bound_model = BoundModel(MODEL, TRIALS)
    hierarchy = bound_model.hierarchy
    rng = np.random.default_rng(1)
    centering = Centering(rng.exponential(5, (3, 3)), rng.normal(0, 3, (3, 3)))
    density = Density.from_model(bound_model.build_for_sampling())
    sampler = Sampler(density.with_data(centering.to_data()), hierarchy, centering)
    # The first subject's coordinates are 0, and then each unit vector.
    points = np.tile(rng.normal(size=18), (4, 1))
    points[:, 9:12] = np.eye(4, 3, -1)
    draws = sampler.to_draws(points)
    effects = hierarchy.compute_subject_effects(draws, 0)
    factor = hierarchy.compute_offset_factor(draws)[0]
    prior_precision = np.linalg.inv(factor @ factor.T)
    covariance = np.linalg.inv(prior_precision + np.diag(centering.precision[0]))
    mean = covariance @ (prior_precision @ draws["coefficient"][0] + centering.weighted_mean[0])
    np.testing.assert_allclose(effects[0], mean)
    np.testing.assert_allclose((effects[1:] - mean).T @ (effects[1:] - mean), covariance)


def test_public_model_has_the_samplers_prior_and_no_potential():
    bound_model = BoundModel(MODEL, TRIALS)
    model = bound_model.build()
    assert not model.potentials
    point = np.random.default_rng(1).normal(size=18)
    sampling_model = bound_model.build_for_sampling()
    expected = Density(sampling_model, sampling_model.varlogp)(point)[0]
    assert Density(model, model.varlogp)(point)[0] == pytest.approx(expected)
    assert "LKJ(2)" in MODEL.priors_for(TRIALS)["prior"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pooling": "none"}, "needs pooling='partial'"),
        ({"bias": 0, "eta": 0.3}, "two estimated parameters"),
        ({"theta": "C(trial)"}, "at most 20 effects"),
    ],
)
def test_meaningless_correlations_are_rejected(options, message):
    with pytest.raises(bm.InputError, match=message):
        bm.TwoChoice(correlated=True, **options).build(TRIALS)
