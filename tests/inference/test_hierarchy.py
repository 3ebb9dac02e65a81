"""The hierarchy's equation and priors, for arrays and in the PyMC graph."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_models as bm
from bayes_models.inference.density import Density
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.distributions import Gaussian, LogitBeta

AGES = np.array([20.0, 25.0, 60.0])
STANDARDIZED_AGES = stats.zscore(AGES)
PRIOR = {"mean": -1.0, "sd": 2.0, "spread": 0.5, "slope": 0.25}
DRAWS = {
    "coefficient": np.array([[-2.0, 0.3]]),
    "spread": np.array([[0.4]]),
    "offset": np.array([[[1.0], [-0.5], [2.0]]]),
}
OFFSETS = DRAWS["offset"].ravel()
COEFFICIENT_LOG_PRIOR = stats.norm.logpdf([-2, 0.3], [-1, 0], [2, 0.25]).sum()
# By pooling: the subjects' effects, and the top-level log prior.
EXPECTED = {
    "partial": (
        -2 + 0.3 * STANDARDIZED_AGES + 0.4 * OFFSETS,
        COEFFICIENT_LOG_PRIOR + np.log(2) + stats.norm.logpdf(0.4, 0, 0.5),
    ),
    "complete": (-2 + 0.3 * STANDARDIZED_AGES, COEFFICIENT_LOG_PRIOR),
    "none": (-1 + 2 * OFFSETS, stats.norm.logpdf(OFFSETS).sum()),
}


def bind_model(pooling):
    """Return a model whose only effect is the logit of η."""
    design = bm.designs.bernoulli(3, 10, p=0.5, seed=1)
    trials = design.assign(age=AGES[design.subject]).with_responses(design.stimulus)
    formula = "1" if pooling == "none" else "1 + age"
    model = bm.TwoChoice(
        start="uniform", theta=0.2, bias=0, eta=formula, pooling=pooling, priors={"eta": PRIOR}
    )
    return BoundModel(model, trials)


@pytest.fixture(scope="module", params=EXPECTED)
def bound_model(request):
    return bind_model(request.param)


def test_effects_and_log_prior_follow_the_equation(bound_model):
    hierarchy = bound_model.hierarchy
    draws = {name: DRAWS[name] for name in hierarchy.shapes}
    subject_effects, log_prior = EXPECTED[hierarchy.pooling]
    actual = [hierarchy.compute_subject_effects(draws, subject).item() for subject in range(3)]
    assert actual == pytest.approx(subject_effects)
    if hierarchy.has_group:
        assert hierarchy.compute_group_effects(draws).item() == pytest.approx(-2)
    assert hierarchy.compute_top_level_log_prior(draws).item() == pytest.approx(log_prior)


@settings(max_examples=5)
@given(seed=st.integers(0, 2**32 - 1))
def test_the_graph_and_the_arrays_give_the_same_log_posterior(bound_model, seed):
    hierarchy = bound_model.hierarchy
    draws = hierarchy.sample_prior(1, np.random.default_rng(seed))
    expected = hierarchy.compute_top_level_log_prior(draws).item()
    for subject in bound_model.subjects:
        effects = hierarchy.compute_subject_effects(draws, subject)
        expected += bound_model.sum_log_likelihood(effects, subject).item()
    if hierarchy.has_spread:
        draws["spread"] = np.log(draws["spread"])
        # The offsets' prior, and the Jacobian of the logarithm.
        expected += stats.norm.logpdf(draws["offset"]).sum() + draws["spread"].sum()
    point = np.concatenate([values.ravel() for values in draws.values()])
    actual, _ = Density.from_model(bound_model.build_for_sampling())(point)
    assert actual == pytest.approx(expected)


def test_prior_draws_have_the_stated_distributions():
    draws = bind_model("partial").hierarchy.sample_prior(5000, np.random.default_rng(1))
    for values, distribution in [
        (draws["coefficient"][:, 0], stats.norm(-1, 2)),
        (draws["coefficient"][:, 1], stats.norm(0, 0.25)),
        (draws["spread"], stats.halfnorm(scale=0.5)),
        (draws["offset"], stats.norm()),
    ]:
        assert stats.kstest(values.ravel(), distribution.cdf).pvalue > 0.001


def test_unpooled_group_effect_has_the_interval_of_a_t_test():
    draws = {"offset": DRAWS["offset"].repeat(5000, axis=0)}
    actual = bind_model("none").hierarchy.compute_group_effects(draws)
    expected = stats.ttest_1samp(EXPECTED["none"][0], 0).confidence_interval(0.8)
    np.testing.assert_allclose(np.quantile(actual, [0.1, 0.9]), expected, atol=0.2)


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (Gaussian(-1.0, 2.0), stats.norm(-1, 2)),
        (Gaussian(0.0, 0.5, is_half=True), stats.halfnorm(scale=0.5)),
        (LogitBeta(np.ones(1)), stats.logistic()),
    ],
)
def test_quantile_maps_match_scipy(prior, distribution):
    standard = np.linspace(-5, 5, 21)
    expected = distribution.ppf(stats.norm.cdf(standard))
    np.testing.assert_allclose(prior.from_standard_normal(standard), expected, 1e-7, 1e-12)
    np.testing.assert_allclose(prior.to_standard_normal(expected), standard, atol=1e-7)


@pytest.mark.parametrize(("pooling", "expected_sd"), [("partial", 0.4), ("complete", 0)])
def test_new_subjects_vary_around_their_expected_effect(pooling, expected_sd):
    hierarchy = bind_model(pooling).hierarchy
    draws = {name: DRAWS[name].repeat(5000, axis=0) for name in hierarchy.shapes}
    effects = hierarchy.sample_new_effects(draws, np.array([[2.0]]), np.random.default_rng(1))
    assert effects.mean() == pytest.approx(-2 + 0.3 * 2, abs=0.02)
    assert effects.std() == pytest.approx(expected_sd, abs=0.02)
