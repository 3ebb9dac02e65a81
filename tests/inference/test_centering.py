"""The sampler's coordinates change the density by their Jacobian, and in no other way."""

import numpy as np
import pytest

import bayes_models as bm
from bayes_models.inference.density import Density
from bayes_models.inference.sampling import Sampler
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.centering import Centering


@pytest.mark.parametrize(
    "model",
    [
        bm.TwoChoice(start="uniform"),
        bm.TwoChoice(theta="1 + age", start="uniform"),
        bm.TwoChoice(theta="1 + age", correlated=True),
    ],
    ids=repr,
)
def test_centering_changes_the_density_only_by_its_jacobian(model):
    rng = np.random.default_rng(5)
    table = bm.datasets.load("two_choice").table
    table = table.assign(age=table["subject"].factorize()[0] ** 2.0)
    bound_model = BoundModel(model, bm.read_trials(table))
    hierarchy = bound_model.hierarchy
    non_centered = Sampler.from_non_centered(
        Density.from_model(bound_model.build_for_sampling()), hierarchy
    )
    shape = hierarchy.shapes["offset"]
    centering = Centering(rng.exponential(5, shape), rng.normal(0, 3, shape))
    centered = Sampler(non_centered.density.with_data(centering.to_data()), hierarchy, centering)

    for point in non_centered.to_points(hierarchy.sample_prior(3, rng)):
        centered_point = centered.to_points(non_centered.to_draws(point[None]))
        np.testing.assert_allclose(
            non_centered.to_points(centered.to_draws(centered_point)), [point], atol=1e-9
        )
        steps = 1e-6 * np.eye(len(point))
        after, before = (
            centered.to_points(non_centered.to_draws(point + sign * steps)) for sign in (1, -1)
        )
        log_jacobian = np.linalg.slogdet((after - before) / 2e-6).logabsdet
        assert centered.density(centered_point[0])[0] + log_jacobian == pytest.approx(
            non_centered.density(point)[0], abs=1e-5
        )


def test_group_coordinates_standardize_the_conditional_posterior_of_the_mean():
    estimates = np.array([0.4, 1.1])
    errors = np.array([0.05, 0.2])
    mean = -1.0
    sd = 2.0
    centering = Centering(errors[:, None] ** -2, (estimates / errors**2)[:, None])
    for spread in (0.01, 0.3, 5.0):
        # The textbook posterior of the mean, given the spread.
        weights = 1 / np.append(errors**2 + spread**2, sd**2)
        posterior_mean = np.average(np.append(estimates, mean), weights=weights)
        coefficients = posterior_mean + np.array([0, 1]) * weights.sum() ** -0.5
        prior = centering.compute_group_prior(*np.array([[mean], [sd], [spread]]))
        np.testing.assert_allclose(
            prior.mean + prior.sd * (coefficients - mean) / sd, [mean, mean + sd]
        )
