"""Made-up files in the shapes of public ones. cases.json gives each one's expected reading."""

import ast
import json
from pathlib import Path

import pandas as pd
import pytest
from reader_advice import get_advice, get_column

from bayes_models.common.errors import InputError
from bayes_models.trials import read_trials, write_csv

DIRECTORY = Path(__file__).parent / "cases"
CASES = json.loads((DIRECTORY / "cases.json").read_text(encoding="utf-8"))
# For each case that is refused, words from the condition of the reading that is true.
TRUE_READINGS = {
    "feedback_group_flag": "whether feedback was shown",
    "feedback_all_yes": "whether feedback was shown",
    "partial_reward": "only some correct responses",
    "correct_is_the_answer": "it is the correct response",
    "block_counterbalanced": "rows are in order",
    "practice_block_99": "rows are in order",
    "trial_id_is_item": "rows are in order",
    "sessions_restart": "restart in each 'part'",
}


def format_labels(labels):
    return [None if label is None else str(label) for label in labels]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case_is_read_correctly_or_its_advice_is(case, tmp_path):
    path = DIRECTORY / case["file"]
    options = ast.literal_eval(case["options"])
    if "expected" not in case or case["name"] in TRUE_READINGS:
        with pytest.raises(InputError) as error:
            read_trials(path, **options)
        assert all(term in str(error.value) for term in case["accepted_error"])
        if "expected" not in case:
            return
        options |= get_advice(error.value, TRUE_READINGS[case["name"]])
    trials = read_trials(path, **options)
    expected = case["expected"]
    assert len(trials.subjects) == expected["subject_count"]
    for column in {"response", "feedback"} & set(expected):
        assert format_labels(get_column(trials, column)) == format_labels(expected[column])
    write_csv(trials.table, tmp_path / "exported.csv")
    assert read_trials(tmp_path / "exported.csv") == trials


def test_counterbalanced_keys_are_named_after_their_stimuli():
    raw = pd.read_csv(DIRECTORY / "counterbalanced_keys.csv")
    trials = read_trials(DIRECTORY / "counterbalanced_keys.csv")
    assert trials.responses == trials.stimuli == ("left", "right")
    is_correct = raw["response"] == raw["corrAns"]
    assert (trials.response == trials.stimulus).tolist() == is_correct.tolist()
    assert get_column(trials, "feedback") == raw["stimulus"].tolist()
    assert get_column(trials, "response_original") == raw["response"].tolist()
    assert read_trials(raw, response_mapping=None).responses == ("f", "j")


def test_subjects_far_below_chance_are_named_and_can_be_mapped_or_confirmed():
    raw = pd.read_csv(DIRECTORY / "counterbalanced_keys_unlabeled.csv")
    with pytest.raises(InputError, match=r"below chance.*'p2', 'p4', 'p6', 'p8'\.") as error:
        read_trials(raw)
    is_swapped = raw["subject"].isin(["p2", "p4", "p6", "p8"])
    expected = raw["response"].mask(is_swapped, 3 - raw["response"]).tolist()
    assert (
        get_column(read_trials(raw, **get_advice(error.value, "swapped")), "response") == expected
    )
    confirmed = read_trials(raw, **get_advice(error.value, "right as they are"))
    assert get_column(confirmed, "response") == raw["response"].tolist()
    by_column = read_trials(
        raw.assign(hand=is_swapped.map({True: "left", False: "right"})),
        response_mapping={"hand": {"left": {1: 2, 2: 1}}},
    )
    assert get_column(by_column, "response") == expected


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_thousands_separator(options):
    table = read_trials(DIRECTORY / "thousands_separator.csv", **options).table
    assert table["payoff"].tolist()[:2] == [1250, 500]
    assert table["rt"].tolist()[:2] == [0.914, 1.441]
