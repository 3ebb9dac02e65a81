import numpy as np
import pytest

from bayes_models.common.errors import InputError
from bayes_models.trials import designs


def test_bernoulli_is_reproducible_and_independent_of_the_response_stream():
    trials = designs.bernoulli(seed=3)
    assert trials == designs.bernoulli(seed=3) != designs.bernoulli(seed=4)
    assert trials.subjects[:2] == ("s01", "s02")
    assert np.mean(trials.stimulus == 0) == pytest.approx(0.5, abs=0.02)
    assert (trials.feedback == trials.stimulus).all()
    assert (trials.response == -1).all()
    assert abs(np.corrcoef(trials.stimulus, np.random.default_rng(3).random(10_000))[0, 1]) < 0.04


def test_more_stimuli_than_responses():
    trials = designs.bernoulli(p={"a": 0.2, "b": 0.3, "c": 0.5}, correct={"a": 1, "b": 1, "c": 2})
    assert np.bincount(trials.stimulus) / 10_000 == pytest.approx([0.2, 0.3, 0.5], abs=0.02)
    assert (trials.feedback == (trials.stimulus == 2)).all()


def test_blocked():
    table = designs.blocked(p=[0.2, 0.9, 0.2], trials=600, sessions=2).table
    assert table.groupby("block")["condition"].first().tolist() == [1, 2, 1]
    rates = (table["stimulus"] == 1).groupby(table["block"]).mean()
    assert rates.tolist() == pytest.approx([0.2, 0.9, 0.2], abs=0.02)


def test_repeated_block_restarts_each_session():
    trials = designs.repeated_block(1, 4, ["b", "b", "a"], sessions=2)
    assert "".join(trials.table["stimulus"]) == "bbabbbab"


def test_markov_starts_stationary_and_follows_its_transitions():
    stimulus = designs.markov(4000, 5, [[0.9, 0.1], [0.3, 0.7]]).stimulus.reshape(4000, 5)
    before = stimulus[:, :-1]
    after = stimulus[:, 1:]
    rates = [stimulus[:, 0].mean(), after[before == 0].mean(), after[before == 1].mean()]
    assert rates == pytest.approx([0.25, 0.1, 0.7], abs=0.025)


def test_partial_reinforcement_may_withhold_feedback():
    trials = designs.partial_reinforcement(feedback=[[0.6, 0.1], [0.2, 0.8]])
    for stimulus, expected in enumerate([[0.3, 0.6, 0.1], [0, 0.2, 0.8]]):
        feedback = trials.feedback[trials.stimulus == stimulus]
        assert np.bincount(feedback + 1) / len(feedback) == pytest.approx(expected, abs=0.025)


def test_explicit_sequence():
    trials = designs.sequence(list("aab"), feedback=["b", None, "b"], subjects=2)
    assert trials.feedback.tolist() == [1, -1, 1] * 2
    assert trials.correct_response.tolist() == [0, 0, 1] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": 70}, "from 0 to 1"),
        ({"p": [0.5, 0.4]}, "sum to 1"),
        ({"trials": 0}, "integer of at least 1"),
        ({"stimuli": [1, 2, 3]}, "one entry for each"),
        ({"p": [0.2, 0.3, 0.5], "responses": ["x", "y"]}, "correct="),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        designs.bernoulli(**options)


def get_schedule(design):
    return design.table.filter(like="reward_if_").to_numpy()


def test_rewards_follow_their_probabilities_and_amounts():
    reward = {"tone": {"f": 0.7}, "light": {"f": 0.2, "j": 0.9}}
    design = designs.rewarded(4, 5000, reward, p=0.75, win=[10, 30], loss=-10)
    assert (design.stimuli, design.responses) == (("tone", "light"), ("f", "j"))
    assert design.stimulus.mean() == pytest.approx(0.25, abs=0.01)
    means = [get_schedule(design)[design.stimulus == row].mean(0) for row in (0, 1)]
    np.testing.assert_allclose(means, [[4, -10], [-6, 26]], atol=0.6)
    np.testing.assert_array_equal(design.correct_response, design.stimulus)
    assert (design.feedback < 0).all()


@pytest.mark.parametrize(
    ("reversals", "expected"), [(2, [0, 0, 1, 1, 2, 2]), ([2, 4, 6], [0, 1, 1, 2, 2, 0])]
)
def test_a_reversal_passes_the_reward_to_the_next_response(reversals, expected):
    design = designs.rewarded(2, 6, [1, 0, 0], reversals=reversals, sessions=2)
    assert design.stimuli == ()
    assert design.correct_response.tolist() == expected * 4
    np.testing.assert_array_equal(get_schedule(design), np.eye(3)[expected * 4])


def test_feedback_names_the_one_response_that_wins():
    design = designs.rewarded(1, 4000, [0.6, 0.3], feedback=True)
    np.testing.assert_array_equal(get_schedule(design), design.feedback[:, None] == [0, 1])
    np.testing.assert_allclose(get_schedule(design).mean(0), [0.6, 0.3], atol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": [10, 0]}, "win= and loss="),
        ({"reward": 0.8}, "two or more responses"),
        ({"reward": []}, "for each response"),
        ({"reward": [[0.8, 0.2], [0.5, 0.2, 0.1]]}, "one entry for each"),
        ({"reward": [0.8, 0.8], "feedback": True}, "sum to at most 1"),
        ({"feedback": [[1, 0], [0, 1]]}, "True or False"),
        ({"win": np.nan}, "finite numbers"),
        ({"win": [[1, 2], [3, 4]]}, "rows by stimulus"),
        ({"p": 0.5}, "task with stimuli"),
        ({"reversals": 200}, "below trials"),
        ({"reversals": [50, 20]}, "increasing"),
        ({"reversals": 0.5}, "reversals"),
    ],
)
def test_an_invalid_reward_design_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        designs.rewarded(**options)
