"""The mixture of a novice's and a practiced subject's start, and a column that names novices."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import expit

import bayes_models as bm
from bayes_models.inference.density import Density
from bayes_models.results.exported_columns import get_used_columns
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.posterior_dataset import build_posterior_dataset

VALUES = {"theta": 0.05, "eta": 0.3}
STARTS = ("asymptote", "uniform")
DESIGN = bm.designs.bernoulli(3, 40, seed=1)
TRIALS = bm.TwoChoice(start="uniform").simulate(DESIGN, seed=1, **VALUES)
# One subject, with three trials of the first stimulus, gives the other response once.
SHORT_TRIALS = bm.designs.sequence([1, 1, 1], labels=[1, 2]).with_responses([0, 1, 0])


def sum_by_subject(log_likelihood, trials=TRIALS):
    return np.bincount(trials.subject, log_likelihood)


def compute_totals_by_start():
    """Return (start, subject), from the models with an explicit start."""
    return np.array(
        [sum_by_subject(bm.TwoChoice(start=x).log_likelihood(TRIALS, **VALUES)) for x in STARTS]
    )


COORDINATE = np.random.default_rng(2).normal(TRIALS.stimulus)
MIXTURE_CASES = {
    "generated": (bm.TwoChoice(), TRIALS),
    "continuous": (bm.KernelLearner(coordinates="x"), TRIALS.assign(x=COORDINATE)),
}


@pytest.mark.parametrize(("model", "trials"), MIXTURE_CASES.values(), ids=MIXTURE_CASES)
def test_density_mixes_each_subjects_likelihoods(model, trials):
    bound_model = BoundModel(model, trials)
    hierarchy = bound_model.hierarchy
    assert list(hierarchy.shapes) == ["coefficient", "spread", "novice_logit", "offset"]
    rng = np.random.default_rng(1)
    draws = {name: rng.normal(0, 0.7, (1, *shape)) for name, shape in hierarchy.shapes.items()}
    point = np.concatenate([values.ravel() for values in draws.values()])
    draws["spread"] = np.exp(draws["spread"])
    proportion = expit(draws["novice_logit"].item())
    expected = (
        stats.norm.logpdf(draws["coefficient"], hierarchy.mean, hierarchy.sd).sum()
        + stats.halfnorm.logpdf(draws["spread"], 0, hierarchy.spread_scale).sum()
        + np.log(draws["spread"]).sum()
        + stats.logistic.logpdf(draws["novice_logit"]).sum()
        + stats.norm.logpdf(draws["offset"]).sum()
    )
    explicit_models = [BoundModel(replace(model, start=start), trials) for start in STARTS]
    for subject in bound_model.subjects:
        effects = hierarchy.compute_subject_effects(draws, subject)
        totals = np.concatenate([x.sum_log_likelihood(effects, subject) for x in explicit_models])
        np.testing.assert_allclose(
            bound_model.sum_log_likelihood_by_start(effects, subject), [totals], rtol=1e-12
        )
        expected += np.log(np.exp(totals) @ [1 - proportion, proportion])

    density = Density.from_model(bound_model.build_for_sampling())
    value, gradient = density(point)
    assert value == pytest.approx(expected, rel=1e-11)
    steps = 1e-6 * np.eye(len(point))
    differences = [(density(point + step)[0] - density(point - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient, differences, atol=1e-6)


def test_pymc_model_runs_the_kernel_once_for_both_starts():
    trials = TRIALS.select(TRIALS.table["trial"] <= 12)
    bound_model = BoundModel(bm.TwoChoice(bias=0, eta=0.3), trials)
    model = bound_model.build()
    point = np.linspace(-1, 0.5, 6)
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        function = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function
        pointwise = model.compile_logp(model["choice"], sum=False)
        names = [variable.name for variable in model.value_vars]
        values = dict(zip(names, np.split(point, [1, 2, 3]), strict=True))
        (actual,) = pointwise(values | {"offset": point[3:, None]})
        choices = pm.draw(model["choice"], random_seed=1, mode="FAST_COMPILE")
    op_names = [type(node.op).__name__ for node in function.maker.fgraph.apply_nodes]
    assert op_names.count("LogLikelihoodSumOp") == 1
    assert "Scan" not in op_names
    expected_value, expected_gradient = Density.from_model(bound_model.build_for_sampling())(point)
    value, gradient = function(point)
    assert value == pytest.approx(expected_value, rel=1e-12)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-9)
    theta = expit(point[0] + np.exp(point[1]) * point[3:]).tolist()
    likelihoods = [
        np.exp(sum_by_subject(model.log_likelihood(trials, theta=theta, eta=0.3), trials))
        for model in (bm.TwoChoice(start=start) for start in STARTS)
    ]
    expected = np.log(expit([-point[2], point[2]]) @ likelihoods)
    np.testing.assert_allclose(sum_by_subject(actual, trials), expected, rtol=1e-9)
    assert set(choices) == {0, 1}


def test_log_likelihood_is_the_sequential_mixture():
    actual = bm.TwoChoice().log_likelihood(TRIALS, **VALUES).reshape(3, -1)
    by_start = [bm.TwoChoice(start=start).log_likelihood(TRIALS, **VALUES) for start in STARTS]
    prefix_likelihoods = np.exp(np.reshape(by_start, (2, 3, -1)).cumsum(-1))
    np.testing.assert_allclose(actual.cumsum(-1), np.log(prefix_likelihoods.mean(0)))


def test_states_weight_the_starts_by_the_responses():
    likelihoods = np.exp(compute_totals_by_start())
    states = [bm.TwoChoice(start=x).states(TRIALS, **VALUES)["mean"] for x in (*STARTS, "auto")]
    practiced, novice, actual = np.reshape(states, (3, 3, -1))
    weight = (likelihoods[1] / likelihoods.sum(0))[:, None]
    np.testing.assert_allclose(actual, (1 - weight) * practiced + weight * novice, atol=0.002)


def test_simulation_draws_one_start_for_each_subject():
    design = bm.designs.bernoulli(200, 40, seed=1)
    trials = bm.TwoChoice().simulate(design, theta=1e-9, eta=0.0, seed=1)
    accuracy = sum_by_subject(trials.response == trials.stimulus, trials) / 40
    assert (accuracy == 1).mean() == pytest.approx(0.5, abs=0.1)
    assert accuracy[accuracy < 1].mean() == pytest.approx(0.5, abs=0.03)


def test_sampled_starts_follow_bayes_rule_and_set_every_replay():
    bound_model = BoundModel(bm.TwoChoice(bias=0, theta=VALUES["theta"]), TRIALS)
    hierarchy = bound_model.hierarchy
    draws = {name: np.zeros((4000, *shape)) for name, shape in hierarchy.shapes.items()}
    draws["coefficient"] += np.log(0.3 / 0.7)
    draws["novice_logit"] += np.log(0.2 / 0.8)
    draws = bound_model.sample_starts(draws, np.random.default_rng(1))
    totals = compute_totals_by_start()
    joint = np.exp(totals) * [[0.8], [0.2]]
    posterior = build_posterior_dataset(bound_model, draws, 2).mean(["chain", "draw"])
    np.testing.assert_allclose(posterior["novice"], joint[1] / joint.sum(0), atol=0.025)
    assert posterior["novice_group"].item() == pytest.approx(0.2)

    effects = hierarchy.compute_subject_effects(draws, 0)
    is_novice = draws["novice"][:, 0].astype(int)
    np.testing.assert_allclose(bound_model.sum_log_likelihood(effects, 0), totals[is_novice, 0])
    start = bound_model.asymptotics.compute_start(effects, 0)
    np.testing.assert_array_equal(start[:, 0, 0] == 0.5, is_novice)
    with pytest.raises(ValueError, match="novice indicator"):
        bound_model.compute_states(effects[:, :-1], 0)


def test_prior_and_new_subjects_are_novices_in_the_groups_proportion():
    hierarchy = BoundModel(bm.TwoChoice(), TRIALS).hierarchy
    rng = np.random.default_rng(1)
    draws = hierarchy.sample_prior(4000, rng)
    proportion = hierarchy.compute_novice_probability(draws)
    assert stats.kstest(proportion, "uniform").pvalue > 0.001
    new_effects = hierarchy.sample_new_effects(draws, hierarchy.between[0], rng)
    is_novice = np.column_stack([draws["novice"], new_effects[:, -1]])
    # Under a uniform proportion, every count of novices is equally probable.
    counts = np.bincount(is_novice.sum(1).astype(int))
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_start_with_probability_zero_leaves_the_density_finite():
    bound_model = BoundModel(bm.TwoChoice(eta=0.0, bias=0, pooling="complete"), TRIALS)
    value, gradient = Density.from_model(bound_model.build_for_sampling())(np.array([-3.0]))
    novice_model = BoundModel(replace(bound_model.model, start="uniform"), TRIALS)
    expected = Density.from_model(novice_model.build_for_sampling())(np.array([-3.0]))
    assert value == pytest.approx(expected[0] + 3 * np.log(0.5))
    np.testing.assert_allclose(gradient, expected[1])


@pytest.mark.parametrize(
    "model",
    [bm.TwoChoice(eta=0.3), bm.KernelLearner(coordinates="stimulus", width=1.0)],
    ids=["table", "continuous"],
)
def test_asymptote_without_a_response_follows_the_rule_of_succession(model):
    actual = model.log_likelihood(SHORT_TRIALS, theta=0.5, start="asymptote")
    np.testing.assert_allclose(np.exp(actual), [4 / 5, 1 / 10, 19 / 20])


def test_asymptote_is_unchanged_where_it_was_possible():
    model = bm.TwoChoice(start="asymptote", theta=0.5, eta=0.3)
    consistent_trials = SHORT_TRIALS.with_responses([0, 0, 0])
    np.testing.assert_array_equal(model.log_likelihood(consistent_trials), 0)
    with_lapses = model.log_likelihood(SHORT_TRIALS, lapse=0.2)
    np.testing.assert_allclose(np.exp(with_lapses), [0.9, 0.1, 0.9])
    # The mixture has no saved fits to preserve, and does not depend on the responses.
    mixed = model.log_likelihood(consistent_trials, start="auto")
    assert np.exp(mixed[0]) == pytest.approx((4 / 5 + 1 / 2) / 2)


@pytest.mark.parametrize(
    "labels",
    [
        [True, False, True],
        [1, 0, 1],
        [1.0, 0.0, 1.0],
        ["Yes", " no", "Y"],
        ["novice", "Practised", "NOVICE"],
    ],
)
def test_a_column_names_the_novices(labels):
    trials = TRIALS.assign(status=np.array(labels)[TRIALS.subject])
    model = bm.TwoChoice(start="Status")
    actual = sum_by_subject(model.log_likelihood(trials, **VALUES))
    np.testing.assert_allclose(actual, compute_totals_by_start()[[1, 0, 1], range(3)])
    assert "status" in get_used_columns(model, trials)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("status", np.where(TRIALS.subject == 0, "old", "novice"), "must hold True/False.*old"),
        ("status", np.arange(len(TRIALS)) > 50, "varies within the subjects 's02'"),
        ("status", np.where(TRIALS.subject == 2, np.nan, 1), "is empty for the subjects 's03'"),
        ("is_trained", TRIALS.subject == 0, "contradicts the name"),
    ],
)
def test_an_invalid_novice_column_is_rejected(column, values, message):
    with pytest.raises(bm.InputError, match=message):
        bm.TwoChoice(start=column).log_likelihood(TRIALS.assign(**{column: values}), **VALUES)
