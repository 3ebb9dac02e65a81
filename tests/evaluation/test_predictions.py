import numpy as np
import pytest
from constructed_fits import construct_fit
from scipy import stats
from scipy.special import expit, logit

import bayes_models as bm


@pytest.fixture(scope="module")
def fit():
    design = bm.designs.bernoulli(3, 20, stimuli=["left", "right"])
    trials = design.with_responses(design.feedback)
    model = bm.TwoChoice(eta=0.0, bias=0, start="uniform")
    return construct_fit(model, trials, {"theta": -1.0}, spread=0.8, draw_count=2000)


@pytest.fixture(scope="module")
def design():
    return bm.designs.sequence(["left"] * 4, labels=["left", "right"])


def test_a_fitted_subject_follows_the_learning_curve(fit, design):
    table = fit.predict(design, "fitted").query("response == 'left'")
    expected = 1 - 0.5 * (1 - expit(-1.8)) ** np.arange(4)
    np.testing.assert_allclose(table[["mean", "lower", "upper"]].T, [expected] * 3, atol=1e-6)


def test_new_subjects_vary_as_the_group_does(fit, design):
    row = fit.predict(design, draws=2000).query("response == 'left' and n == 2")
    expected = 0.5 + 0.5 * expit(stats.norm.ppf([0.055, 0.5, 0.945], -1, 0.8))
    assert row[["lower", "median", "upper"]].to_numpy()[0] == pytest.approx(expected, abs=0.01)


def test_by_averages_the_trials(fit):
    by_trial = fit.predict(subjects="fitted", draws=10)
    expected = by_trial.groupby(["stimulus", "response"])["mean"].mean()
    actual = fit.predict(subjects="fitted", by="stimulus", draws=10)
    assert actual["mean"].tolist() == pytest.approx(expected.tolist())
    assert [line.get_ydata().size for line in actual.plot().lines] == [2, 2]
    assert len(by_trial.plot()) == 3


def test_a_model_that_learns_from_responses_averages_over_simulated_ones():
    trials = bm.designs.sequence([1, 1, 2], labels=[1, 2]).with_responses([0, 0, 0])
    model = bm.CriterionLearning(eta=1.0, step=3.0, leak=1.0)
    fit = construct_fit(model, trials, {"bias": logit(0.6)}, draw_count=1000)
    row = fit.predict(trials).query("response == 2 and n == 2")
    after_reward = expit(logit(0.6) - 3)
    assert row["mean"].item() == pytest.approx(0.4 * after_reward + 0.6 * 0.6, abs=0.03)
    assert row[["lower", "upper"]].to_numpy()[0] == pytest.approx([after_reward, 0.6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": "all"}, "'new' or 'fitted'"),
        ({"design": bm.designs.bernoulli(1, 9, stimuli=["right", "left"])}, "labels must be"),
        (
            {"design": bm.designs.bernoulli(4, 9, stimuli=["left", "right"]), "subjects": "fitted"},
            "design has 's04'",
        ),
        ({"by": "response"}, "by must name columns"),
        ({"draws": 0}, "draws= must be an integer"),
    ],
)
def test_invalid_arguments_are_rejected(fit, options, message):
    with pytest.raises(bm.InputError, match=message):
        fit.predict(**options)
