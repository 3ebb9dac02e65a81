import numpy as np
import pandas as pd
import pytest

from bayes_models.trials import read_trials


@pytest.mark.parametrize(
    "name",
    [
        "akrami_rat",
        "bids_ds002_weather",
        "crossley_unlearn",
        "ibl_mice",
        "kong2024_boxes",
        "locke2020",
        "markant2014",
        "morey_absid",
        "norton2019",
    ],
)
def test_tidy_files_keep_their_rows(shared, name):
    path = shared / "data" / "tidy" / f"{name}.csv"
    table = read_trials(path).table
    for column, values in pd.read_csv(path).items():
        assert table[column].isna().tolist() == values.isna().tolist()
        assert table[column].dropna().tolist() == values.dropna().tolist()


@pytest.mark.parametrize(
    ("directory", "options", "counts"),
    [
        ("psychopy", {"stimulus": "shift", "where": {"event": "trial"}}, [263, 217]),
        (
            "jspsych",
            {
                "stimulus": "pitch_shift",
                "where": {"event": "response"},
                "labels": {38: "+", 40: "-"},
            },
            [233, 247],
        ),
    ],
)
def test_programs_own_output(shared, directory, options, counts):
    trials = read_trials(shared / "data" / "raw" / directory, feedback=None, **options)
    assert trials.stimuli == trials.responses == ("+", "-")
    assert trials.table["response"].value_counts(sort=False).tolist() == counts
    assert trials.table["session"].unique().tolist() == [1]
    assert (trials.feedback == -1).all()


def test_bids_events(shared):
    trials = read_trials(shared / "data/raw/bids", feedback="Feedback", where="StimulusNum != 0")
    assert (len(trials), trials.subjects, trials.responses) == (200, ("01", "02"), ("L", "R"))
    assert trials.table["feedback"].value_counts(sort=False).tolist() == [97, 103]


@pytest.mark.parametrize(
    ("name", "response_count"),
    [("collins2012_rlwm", 3), ("turi2017_selection", 2), ("zorowitz2023_reversal", 3)],
)
def test_reward_tables_need_no_options(shared, name, response_count):
    path = shared / "data" / "tidy" / f"{name}.csv"
    trials = read_trials(path)
    reward = pd.read_csv(path)["reward"].to_numpy(float)
    np.testing.assert_array_equal(trials.reward, reward)
    assert len(trials.responses) == response_count
    assert (trials.feedback == trials.response)[reward == 1].all()
    after_no_reward = 1 - trials.response[reward == 0] if response_count == 2 else -1
    assert (trials.feedback[reward == 0] == after_no_reward).all()
