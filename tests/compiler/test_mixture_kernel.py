"""The kernel that stops the second start early agrees with two full runs of the gradient kernel."""

import numpy as np
import pytest

import bayes_models as bm
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import append_novice


def assert_kernels_agree(model, trials, logit_theta):
    """Return the largest error of a total, which is 0 up to rounding unless the states merged."""
    bound_model = BoundModel(model, trials)
    bound_likelihood = bound_model.bound_likelihood
    names = list(bound_model.hierarchy.names)
    effects = np.random.default_rng(1).normal(0, 0.3, (len(trials.subjects), 1, len(names)))
    effects[..., names.index("theta")] += logit_theta
    parameters = np.concatenate(
        [
            bound_likelihood.compute_parameters(append_novice(effects[subject], is_novice), subject)
            for is_novice in (False, True)
            for subject in bound_model.subjects
        ]
    )
    likelihood = bound_likelihood.likelihood
    actual, expected = np.empty((2, parameters.size + len(parameters)))
    for (function, record), output in [
        (likelihood.mixture_kernel, actual),
        (likelihood.repeat_subjects().gradient_kernel, expected),
    ]:
        assert function(record, parameters, output) == 0
    size = parameters.size
    np.testing.assert_allclose(actual[size:], expected[size:], rtol=0, atol=1e-6)
    np.testing.assert_allclose(actual[:size], expected[:size], rtol=1e-3, atol=1e-2)
    return abs(actual - expected)[size:].max()


def simulate_trials(subjects, trials, **options):
    design = bm.designs.bernoulli(subjects, trials, seed=1, **options)
    return bm.TwoChoice().simulate(design, theta=0.1, eta=0.3, seed=1)


def test_merging_leaves_only_a_second_order_error():
    trials = simulate_trials(8, 400)
    assert assert_kernels_agree(bm.TwoChoice(), trials, -2.0) > 0
    assert assert_kernels_agree(bm.TwoChoice(), trials, -8.0) < 1e-10


@pytest.mark.parametrize("logit_theta", [-2.0, 12.0], ids=["linear", "underflow"])
@pytest.mark.parametrize("layout", ["ragged", "split", "reset"])
def test_any_layout_of_runs(layout, logit_theta):
    trials = simulate_trials(1 if layout == "split" else 7, 300, sessions=2, p=0.97)
    if layout == "ragged":
        trials = trials.select(trials.table["trial"] <= 5 + 45 * trials.subject)
    model = bm.TwoChoice(sessions="reset" if layout == "reset" else "carry")
    assert_kernels_agree(model, trials, logit_theta)


def test_a_start_that_the_kernel_computes_from_all_trials():
    trials = simulate_trials(4, 300)
    trials = trials.assign(arousal=np.random.default_rng(1).normal(size=len(trials)))
    assert_kernels_agree(bm.TwoChoice(theta="1 + arousal", bias=0, eta=0.3), trials, -1.0)
