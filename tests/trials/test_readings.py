"""Each contradiction is refused, and each piece of advice gives the table that it describes."""

import numpy as np
import pandas as pd
import pytest
from reader_advice import get_advice, get_column

from bayes_models.common.errors import InputError
from bayes_models.trials import read_trials

ROW_COUNT = 160


@pytest.fixture
def frame():
    """Four subjects with 40 trials each, at 85% correct."""
    rng = np.random.default_rng(0)
    stimulus = rng.integers(0, 2, ROW_COUNT)
    response = stimulus ^ (rng.random(ROW_COUNT) < 0.15)
    labels = np.array(["a", "b"])
    columns = {"subject": np.repeat([1, 2, 3, 4], 40), "stimulus": labels[stimulus]}
    return pd.DataFrame(columns | {"response": labels[response]})


def follow_advice(source, condition, **options):
    with pytest.raises(InputError) as error:
        read_trials(source, **options)
    return read_trials(source, **options | get_advice(error.value, condition))


def get_is_correct(frame):
    return frame["stimulus"] == frame["response"]


def test_column_that_behaves_like_a_subject(frame):
    frame = frame.rename(columns={"subject": "Proband"})
    assert follow_advice(frame, "identifies the subject").subjects == (1, 2, 3, 4)
    assert follow_advice(frame, "one subject").subjects == ("s01",)
    assert read_trials(frame.rename(columns={"Proband": "block"})).subjects == ("s01",)


@pytest.mark.parametrize("options", [{}, {"subject": "subject"}, {"trial": None}])
@pytest.mark.parametrize("has_trial", [False, True])
def test_identifiers_reused_across_groups(frame, options, has_trial):
    frame = frame.assign(group=np.repeat(["x", "y"], 80), subject=frame["subject"] % 2)
    frame = frame.assign(trial=frame.index % 40) if has_trial else frame
    trials = follow_advice(frame, "different people", **options)
    assert trials.subjects == ("x | 0", "x | 1", "y | 0", "y | 1")
    assert trials.table["group"].tolist() == frame["group"].tolist()


def test_constant_subject_number_beside_a_real_identifier(frame):
    frame = frame.assign(prolific_pid=frame["subject"], subject=0)
    assert len(follow_advice(frame, "different people").subjects) == 4


def test_subjects_that_differ_in_case_or_trailing_zeros(frame):
    frame["subject"] = np.repeat(["1.1", "1.10", "1.2", "2"], 40)
    assert set(read_trials(frame).subjects) == {"1.1", "1.10", "1.2", "2"}
    frame["subject"] = np.repeat(["ab", "AB", "c", "d"], 40)
    assert len(follow_advice(frame, "different people").subjects) == 4
    assert len(follow_advice(frame, "one person").subjects) == 3


def test_file_names_reused_across_directories(frame, tmp_path):
    for subject, rows in frame.groupby("subject"):
        directory = tmp_path / ("patients" if subject < 3 else "controls")
        directory.mkdir(exist_ok=True)
        rows.drop(columns="subject").to_csv(directory / f"s{subject % 2}.csv", index=False)
    trials = follow_advice(tmp_path / "*" / "*.csv", "different people")
    assert trials.subjects == ("controls | s0", "controls | s1", "patients | s0", "patients | s1")


@pytest.mark.parametrize(("name", "sorting"), [("session", "had the order"), ("block", "that of")])
def test_numbers_that_contradict_the_rows(frame, name, sorting):
    frame = frame.assign(trial=frame.index % 20, row=frame.index)
    frame[name] = 2 - frame.index // 20 % 2
    assert get_column(follow_advice(frame, "rows are in order"), "row") == frame["row"].tolist()
    expected = frame.sort_values(["subject", name, "trial"])["row"].tolist()
    assert get_column(follow_advice(frame, sorting), "row") == expected


def test_shuffled_rows_do_not_show_the_nesting(frame):
    frame = frame.assign(block=frame.index // 20 % 2, run=frame.index // 10 % 2, row=frame.index)
    shuffled = frame.assign(trial=frame.index % 10).sample(frac=1, random_state=0)
    trials = follow_advice(shuffled, "'block', then 'run'")
    assert get_column(trials, "row") == list(range(ROW_COUNT))


def test_onsets_contradict_the_trial_column(frame):
    frame = frame.assign(trial=frame.index * 7 % 40, onset=frame.index % 40 * 1.5)
    trials = follow_advice(frame, "rows are in order")
    assert get_column(trials, "onset") == frame["onset"].tolist()


def test_rows_sorted_by_stimulus_with_an_order_column(frame):
    sorted_frame = frame.assign(presentation_order=frame.index).sample(frac=1, random_state=0)
    trials = follow_advice(sorted_frame, "gives the order")
    assert get_column(trials, "response") == frame["response"].tolist()


def test_frequent_marker(frame):
    frame["response"] = np.tile([-1, 0, 1, 1], 40)
    frame["stimulus"] = np.repeat([-0.5, 0.1, 0.5, 0.25], 40)
    expected = {
        "it marks a missed": [None, 0, 1, 1],
        "a response and 0": [-1, None, 1, 1],
    }
    for condition, responses in expected.items():
        trials = follow_advice(frame, condition, feedback=None)
        assert get_column(trials, "response")[:4] == responses


def test_marker_for_responses_leaves_verdicts_and_rewards_alone():
    columns = {"response": [1, 2, 0, 1], "correct": [1, 0, 0, 0], "points": [5, 0, 0, 0]}
    frame = pd.DataFrame(columns | {"stimulus": [0, 3, 4, 5]})
    trials = read_trials(frame, correct="correct", reward="points", missing=[0])
    assert get_column(trials, "stimulus") == [0, 3, 4, 5]
    assert get_column(trials, "feedback") == [1, 1, None, 2]
    assert get_column(trials, "reward") == [5, 0, 0, 0]


def test_labels_for_each_role():
    columns = {"subject": ["x", "y"], "response": [1, 2], "ok": ["ja", "nein"], "pay": ["hi", "lo"]}
    labels = {"subject": {"y": "x"}, "correct": {"ja": 1, "nein": 0}, "reward": {"hi": 9, "lo": 2}}
    trials = read_trials(pd.DataFrame(columns), correct="ok", reward="pay", labels=labels)
    assert trials.subjects == ("x",)
    assert get_column(trials, "feedback") == [1, 1]
    assert get_column(trials, "reward") == [9, 2]


@pytest.mark.parametrize("marker", [None, "timeout"])
def test_withheld_response(frame, marker):
    withheld = frame.assign(response=frame["response"].mask(frame["response"] == "b", marker))
    assert follow_advice(withheld, "withholding") == read_trials(frame)


def test_fixation_rows_are_not_missed_trials(frame):
    fixations = frame.assign(stimulus="+", response=None, task="fixation")
    log = pd.concat([fixations, frame.assign(task="choice")]).sort_index(kind="stable")
    trials = follow_advice(log, "in 'task'")
    assert get_column(trials, "response") == frame["response"].tolist()


def test_synonymous_key(frame):
    keys = frame.assign(corrAns=frame["stimulus"], response=frame["response"].replace("b", "bee"))
    trials = follow_advice(keys, "other names")
    assert get_column(trials, "response") == frame["response"].tolist()


def test_binary_feedback_without_a_stimulus_has_two_readings():
    frame = pd.DataFrame({"subj_idx": 0, "response": [0, 0, 1, 1], "feedback": [1, 0, 1, 0]})
    as_reward = follow_advice(frame, "the reward", stimulus=None)
    assert get_column(as_reward, "feedback") == [0, 1, 1, 0]
    assert get_column(as_reward, "reward") == [1, 0, 1, 0]
    as_response = follow_advice(frame, "was told was correct", stimulus=None)
    assert get_column(as_response, "feedback") == [1, 0, 1, 0]


def test_graded_reward_gives_no_feedback():
    columns = {"subjID": 1, "choice": [1, 2, 3, 4], "gain": [100, 100, 50, 50]}
    for sign in (1, -1):
        trials = read_trials(pd.DataFrame(columns | {"loss": sign * np.array([0, 250, 0, 50])}))
        assert get_column(trials, "reward") == [100, -150, 50, 0]
        assert get_column(trials, "feedback") == [None] * 4
        assert trials.stimuli == ()


def test_wins_and_losses_by_cue():
    columns = {
        "cue": [1, 3, 1, 3] * 3,
        "keyPressed": [1, 0, 0, 1] * 3,
        "outcome": [1, -1, 0, 0] * 3,
    }
    trials = follow_advice(pd.DataFrame(columns), "the reward", stimulus="cue", feedback="outcome")
    assert get_column(trials, "reward") == columns["outcome"]
    assert get_column(trials, "feedback") == [None] * 12
    assert follow_advice(pd.DataFrame(columns), "it is 'cue'").stimuli == (1, 3)


def test_stake_is_not_an_outcome(frame):
    by_block = read_trials(frame.assign(reward=1 + 4 * (frame.index // 20 % 2)))
    by_trial = follow_advice(frame.assign(reward=1 + 4 * (frame.index % 2)), "at stake")
    for trials in (by_block, by_trial):
        assert get_column(trials, "feedback") == frame["stimulus"].tolist()


def test_unassigned_column_contradicts_the_stimulus(frame):
    is_reversed = frame.index % 40 >= 20
    shown = frame["stimulus"].mask(is_reversed, frame["stimulus"].map({"a": "b", "b": "a"}))
    reversal = frame.assign(side=frame["stimulus"], stimulus=shown)
    trials = follow_advice(reversal, "'side' is the correct response")
    assert get_column(trials, "feedback") == frame["stimulus"].tolist()


def test_keys_swapped_in_one_session(frame):
    frame["session"] = 1 + frame.index // 80
    frame["subject"] = frame["subject"] % 2
    other_key = frame["response"].map({"a": "b", "b": "a"})
    swapped = frame.assign(response=frame["response"].mask(frame["session"] == 2, other_key))
    assert follow_advice(swapped, "swapped") == read_trials(frame)


def test_keys_inferred_from_accuracy(frame):
    is_first_key = (frame["response"] == "a") ^ (frame["subject"] % 2 == 0)
    keys = frame.assign(response=np.where(is_first_key, "f", "j"), acc=get_is_correct(frame))
    for options in ({}, {"feedback": None}):
        assert get_column(read_trials(keys, **options), "response") == frame["response"].tolist()


def test_assumptions_about_feedback_are_recorded(frame):
    (assumption,) = read_trials(frame).assumptions
    assert "'stimulus'" in assumption
    assert read_trials(frame.assign(feedback=frame["stimulus"])).assumptions == ()


def test_coordinates_use_the_files_column_names(frame):
    frame["Line Length"] = frame.index + 1.0
    assert read_trials(frame, coordinates="log(line_length)").coordinates == ("log(Line Length)",)
    with pytest.raises(InputError, match="'width', given in coordinates="):
        read_trials(frame, coordinates="width")


@pytest.mark.parametrize("labels", [(0, 1), (1, 2)])
def test_outcome_that_is_the_correct_response(frame, labels):
    frame = frame.replace({"a": labels[0], "b": labels[1]})
    weather = frame.assign(outcome=frame["stimulus"], stimulus=frame["stimulus"] + 10)
    trials = follow_advice(weather, "was shown")
    assert get_column(trials, "feedback") == frame["stimulus"].tolist()
    assert "reward" not in trials.table


@pytest.mark.parametrize(("right", "wrong"), [("a", "b"), ("richtig", "falsch")])
def test_right_and_wrong_under_other_labels(frame, right, wrong):
    frame["feedback"] = np.where(get_is_correct(frame), right, wrong)
    trials = follow_advice(frame, f"{right!r} means right")
    assert get_column(trials, "feedback") == frame["stimulus"].tolist()


def test_response_column_that_holds_accuracy(frame):
    frame = frame.replace({"a": 0, "b": 1})
    trials = follow_advice(frame.assign(response=1 * get_is_correct(frame)), "right and wrong")
    assert get_column(trials, "response") == frame["response"].tolist()


def test_overlapping_labels_are_all_renamed(frame):
    stimulus = frame["stimulus"].map({"a": 0, "b": 1})
    response = frame["response"].map({"a": 1, "b": 2})
    trials = follow_advice(frame.assign(stimulus=stimulus, response=response), "with these keys")
    assert get_column(trials, "response") == (response - 1).tolist()


def test_response_without_a_time_is_a_miss(frame):
    frame["response"] = np.tile([0, 1, 2, 1, 2], 32)
    frame["rt"] = np.where(frame["response"] == 0, np.nan, 0.5)
    trials = follow_advice(frame, "missed", feedback=None)
    assert get_column(trials, "response")[:3] == [None, 1, 2]


def test_running_total_is_not_a_reward(frame):
    trials = read_trials(frame.assign(points=(2 * get_is_correct(frame) - 1).cumsum()))
    assert get_column(trials, "feedback") == frame["stimulus"].tolist()
    assert "reward" not in trials.table


def test_rows_sorted_by_stimulus_have_lost_their_order(frame):
    with pytest.raises(InputError, match="sorted by stimulus"):
        read_trials(frame.assign(block=frame.index // 10).sort_values(["subject", "stimulus"]))


def test_reward_that_is_not_numeric_is_not_ignored(frame):
    is_rewarded = frame.index % 3 == 0
    trials = follow_advice(frame.assign(outcome=np.where(is_rewarded, "coin", "nil")), "'coin' is")
    assert get_column(trials, "reward") == is_rewarded.tolist()
    with pytest.raises(InputError, match="'about 5', first in row 2,"):
        read_trials(frame.assign(points=["0", "about 5", *["10", "0"] * 79]))


def test_study_trials_need_no_response(frame):
    is_study = frame.index % 40 < 20
    frame["phase"] = np.where(is_study, "study", "test")
    trials = read_trials(frame.assign(response=frame["response"].mask(is_study)))
    assert (trials.response < 0).tolist() == is_study.tolist()
    assert get_column(trials, "feedback") == frame["stimulus"].tolist()
