"""The rewards of simulated responses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_models as bm
from bayes_models.trials import from_dataset, to_dataset, write_csv
from bayes_models.trials.reward_schedule import infer_reward_schedule

VALUES = {"learning_rate": 0.7, "inverse_temperature": 8.0, "eta": 0}


def get_schedule(trials):
    return trials.table.filter(like="reward_if_").to_numpy()


def read_as_real(trials, *dropped_columns):
    """Return the trials as a file that records only the earned rewards would give them."""
    table = trials.table
    names = [*table.filter(like="reward_if_"), "feedback", *dropped_columns]
    return bm.read_trials(table.drop(columns=names))


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (bm.QLearning(), VALUES | {"inverse_temperature": 0.2}),
        (bm.RewardPenalty(), {"theta_plus": 0.2, "theta_minus": 0.1}),
        (bm.StaticChoice(), {"eta": 0.3}),
    ],
)
def test_simulated_responses_earn_the_rewards_of_the_design(model, values):
    design = bm.designs.rewarded(2, 50, [0.7, 0.2, 0.4], reversals=2, win=10, loss=-5)
    trials = model.simulate(design, seed=0, **values)
    assert set(trials.response) == {0, 1, 2}
    np.testing.assert_array_equal(trials.reward, get_schedule(design)[range(100), trials.response])


def test_a_simulated_learner_follows_a_reversal():
    design = bm.designs.rewarded(20, 60, [1, 0], reversals=1)
    trials = bm.QLearning().simulate(design, seed=0, **VALUES)
    first_response_rate = (trials.response == 0).reshape(20, 60).mean(0)
    assert first_response_rate[20:31].mean() > 0.95
    assert first_response_rate[50:].mean() < 0.05


def test_the_schedule_survives_storage_export_and_filters(tmp_path):
    design = bm.designs.rewarded(2, 30, {"Right": 0.6, "Left": 0.4, "up key": 0.1}, win=2.5)
    write_csv(design.table, tmp_path / "design.csv")
    is_selected = design.subject == 1
    copies = [
        from_dataset(to_dataset(design)).select(is_selected),
        bm.read_trials(tmp_path / "design.csv", where={"subject": "s02"}),
    ]
    for copy in copies:
        assert copy.responses == ("Right", "Left", "up key")
        schedule = infer_reward_schedule(copy)
        np.testing.assert_array_equal(schedule.table, get_schedule(design)[is_selected])
        assert schedule.assumption is None


@pytest.mark.parametrize("probabilities", [[0.8, 0.4], [0.7, 0.1, 0.1]])
def test_imputed_rewards_have_the_true_rates_although_subjects_shift_after_losses(probabilities):
    design = bm.designs.rewarded(60, 120, probabilities, reversals=3)
    trials = read_as_real(bm.QLearning().simulate(design, seed=0, **VALUES))
    table = infer_reward_schedule(trials).table
    responses = np.arange(len(probabilities))
    is_unchosen = trials.response[:, None] != responses
    is_best = trials.correct_response[:, None] == responses
    actual = [table[is_unchosen & is_best].mean(), table[is_unchosen & ~is_best].mean()]
    np.testing.assert_allclose(actual, probabilities[:2], atol=0.04)


def test_a_deterministic_schedule_is_recovered_without_the_correct_responses():
    design = bm.designs.rewarded(3, 40, np.eye(3)[[0, 2, 2, 1]], responses=list("abc"), sessions=2)
    simulated = bm.QLearning().simulate(design, seed=0, **VALUES)
    schedule = infer_reward_schedule(read_as_real(simulated, "correct_response"))
    np.testing.assert_array_equal(schedule.table, get_schedule(design))
    assert "constant within a session" in schedule.assumption


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 4))
def test_the_real_response_earns_the_real_reward(seed, response_count):
    rng = np.random.default_rng(seed)
    design = bm.designs.bernoulli(2, 15, p=[1 / response_count] * response_count)
    trials = design.with_responses(rng.integers(-1, response_count, 30))
    trials = trials.assign(reward=rng.choice([-3, 0, 1, 7, np.nan], 30))
    schedule = infer_reward_schedule(trials)
    expected = np.where(trials.response < 0, np.nan, trials.reward)
    np.testing.assert_array_equal(schedule.get_rewards(trials.response), expected)
    np.testing.assert_array_equal(np.isnan(schedule.table).any(1), np.isnan(expected))


@pytest.mark.parametrize("probabilities", [[0.8, 0.4], [0.7, 0.1, 0.1]])
def test_feedback_that_was_inferred_from_rewards_follows_the_simulated_ones(probabilities):
    design = bm.designs.rewarded(2, 50, probabilities)
    real = read_as_real(bm.QLearning().simulate(design, seed=0, **VALUES))
    trials = bm.QLearning().simulate(real, seed=1, **VALUES | {"inverse_temperature": 1})
    other_response = 1 - trials.response if len(probabilities) == 2 else -1
    expected = np.where(trials.reward > 0, trials.response, other_response)
    np.testing.assert_array_equal(trials.feedback, expected)
    assert any("earns the real reward" in note for note in trials.notes)


def test_a_model_of_feedback_keeps_it_and_earns_rewards_by_it():
    real = read_as_real(bm.QLearning().simulate(bm.designs.rewarded(2, 50), seed=0, **VALUES))
    trials = bm.PartialReinforcement(start="uniform").simulate(real, theta=0.1, eta=0, seed=1)
    np.testing.assert_array_equal(trials.feedback, real.feedback)
    np.testing.assert_array_equal(trials.reward, trials.response == trials.feedback)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"reward_if_1": 1}, "'reward_if_2' is missing"),
        ({"reward_if_left": 1, "reward_if_right": 0}, "'reward_if_1'"),
        ({"reward_if_1": 1, "reward_if_2": "win"}, "finite numbers"),
        ({"reward_if_1": 1, "reward_if_2": np.inf}, "finite numbers"),
    ],
)
def test_an_invalid_schedule_is_rejected(columns, message):
    with pytest.raises(bm.InputError, match=message):
        infer_reward_schedule(bm.designs.sequence([1, 2]).assign(**columns))


def test_keys_that_name_a_schedule_are_not_translated():
    frame = pd.DataFrame({"subject": [1, 2], "response": ["f", "j"], "reward": [1, 0]})
    mapping = {"subject": {2: {"f": "j", "j": "f"}}}
    with pytest.raises(bm.InputError, match="response_mapping=None"):
        bm.read_trials(frame.assign(reward_if_f=1, reward_if_j=0), response_mapping=mapping)
