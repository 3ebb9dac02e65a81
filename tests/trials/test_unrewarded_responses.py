"""A code that never earns a reward may mark a miss."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm


@pytest.fixture
def bandit_frame():
    rng = np.random.default_rng(0)
    choice = rng.choice([0, 1, 2], 400, p=[0.1, 0.45, 0.45])
    reward = (rng.random(400) < 0.6) * (choice > 0) * 1
    return pd.DataFrame({"subject": np.repeat([1, 2], 200), "choice": choice, "reward": reward})


def test_an_unrewarded_zero_is_refused_and_each_reading_can_be_chosen(bandit_frame):
    with pytest.raises(bm.InputError, match=r"(?s)never has a reward.*missing=\[0\]"):
        bm.read_trials(bandit_frame)
    trials = bm.read_trials(bandit_frame, missing=[0])
    np.testing.assert_array_equal(trials.response, bandit_frame["choice"] - 1)
    np.testing.assert_array_equal(
        trials.reward[trials.response >= 0], bandit_frame.query("choice > 0")["reward"]
    )
    assert bm.read_trials(bandit_frame, responses=[0, 1, 2]).responses == (0, 1, 2)


def test_a_rewarded_zero_is_a_response(bandit_frame):
    frame = bandit_frame.assign(reward=np.random.default_rng(1).integers(2, size=400))
    assert bm.read_trials(frame).responses == (0, 1, 2)
