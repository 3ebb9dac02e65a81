import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_models.common.errors import InputError
from bayes_models.trials import find_label, read_trials

CLEAN = """subject,session,trial,stimulus,response,feedback,x
zoë,s2,1,left,left,left,0.5
zoë,s2,2,right,,right,-1.25
zoë,s10,1,right,left,right,2.0
007,s2,1,left,right,left,0.25
007,s2,2,right,right,,1.5
"""
HEADER, *BODY = CLEAN.splitlines(keepends=True)


def build_reader(**columns):
    return lambda **options: read_trials(pd.DataFrame(columns), **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace("\n", ",\r\n").encode(),
        CLEAN.replace(",", " , ").encode(),
        ("Subject and trial data\n\n" + CLEAN + ",,,,,,\n\n").encode(),
        (HEADER.upper() + "".join(reversed(BODY))).encode(),
        CLEAN.replace(",1,left,left", ",1.0,Left,LEFT").encode(),
        CLEAN.replace(",,", ",NA,").encode(),
        CLEAN.replace(",,", ",-,").encode(),
    ],
    ids=lambda content: "",
)
def test_ordinary_variants_read_alike(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    trials = read_trials(tmp_path / "a.csv")
    assert trials.subjects == ("007", "zoë")
    assert trials.stimuli == trials.responses == ("left", "right")
    assert trials.table["session"].tolist() == ["s2", "s2", "s2", "s2", "s10"]
    assert trials.stimulus.tolist() == trials.correct_response.tolist() == [0, 1, 0, 1, 1]
    assert trials.response.tolist() == [1, 1, 0, -1, 0]
    assert trials.feedback.tolist() == [0, -1, 0, 1, 1]
    assert trials.table["x"].tolist() == [0.25, 1.5, 0.5, -1.25, 2.0]


def test_every_format_equals_the_frame_which_is_left_alone(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    before = frame.copy()
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    frame.to_parquet(tmp_path / "a.parquet")
    assert [read_trials(path) for path in tmp_path.iterdir()] == [read_trials(frame)] * 3
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([10, "2", "2.0"], (2, 10)),
        (["0,5", "-1"], (-1.0, 0.5)),
        (["007", "7"], ("007", "7")),
        (["NA", "EU"], ("EU", "NA")),
        (["None", "Some"], ("None", "Some")),
        (["-", "+"], ("+", "-")),
        ([1, -1], (-1, 1)),
    ],
)
def test_labels_keep_their_meaning(cells, labels):
    trials = build_reader(stimulus=cells, response=cells[::-1])()
    assert repr(trials.responses) == repr(trials.stimuli) == repr(labels)
    assert (trials.response >= 0).all()


def test_stimuli_follow_their_responses():
    table = build_reader(stimulus=["a", "b"], response=["y", "y"], correct_response=["y", "x"])
    assert (table().stimuli, table().responses) == (("b", "a"), ("x", "y"))
    assert table(responses=["y", "x"]).stimuli == ("a", "b")
    assert table(stimuli=["a", "b", "c"]).stimuli == ("a", "b", "c")


def test_a_subject_may_give_only_one_response():
    assert build_reader(stimulus=["a", "b"], response=["b", "b"])().response.tolist() == [1, 1]


def test_several_columns_make_one_stimulus():
    table = build_reader(hue=["r", "r", "g"], size=[1, 2, 1], response=["y", "n", "y"])
    assert table(stimulus=["hue", "size"], feedback=None).stimuli == ("g | 1", "r | 1", "r | 2")


def test_right_and_wrong_stand_in_for_feedback_or_response():
    with_verdicts = build_reader(stimulus=[3, 4, 5], response=["L", "R", "L"], feedback=[1, 0, 0])()
    assert with_verdicts.feedback.tolist() == [0, 0, 1]
    with_accuracy = build_reader(stimulus=["a", "b", "b"], accuracy=["correct", "wrong", None])()
    assert with_accuracy.response.tolist() == [0, 0, -1]


def test_binary_feedback_that_behaves_like_accuracy_is_refused():
    stimulus, response = np.tile([[0, 0, 1, 1], [0, 1, 1, 0]], 5)
    table = build_reader(stimulus=stimulus, response=response, feedback=1 * (stimulus == response))
    with pytest.raises(InputError, match="behaves like right and wrong"):
        table()
    assert table(correct="feedback").feedback.tolist() == stimulus.tolist()


def test_a_stray_key_is_refused_until_explained():
    table = build_reader(stimulus=list("abab"), response=list("abqb"))
    with pytest.raises(InputError, match=r"'q'.*row 3"):
        table()
    assert table(missing="q").response.tolist() == [0, 1, -1, 1]
    assert table(labels={"q": "a"}).response.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"trial": [1, 2, 1, 2]}, "comes again"),
        ({"trial": [1, 2, None, 4]}, "no trial number in row 3"),
        ({"subject": ["a", "a", None, "b"]}, "no subject in row 3"),
        ({"session": ["01/02/2024"] * 2 + ["02/01/2024"] * 2}, "day comes first"),
        ({"session": ["pre", "post", "pre", "post"]}, "order of the sessions"),
        ({"stimulus": [1, 2, 3, 4]}, "feedback is unknown"),
        ({"stimulus": ["a", "b", None, "b"]}, "no stimulus in row 3"),
        ({"fb": list("abab"), "FB": list("abab")}, "could be the feedback"),
    ],
)
def test_ambiguity_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        build_reader(**{"stimulus": list("abab"), "response": list("abba")} | columns)()


def test_slips_and_continuous_responses_are_refused():
    with pytest.raises(InputError, match="'lfet' in row 11"):
        build_reader(stimulus=["l", "r"] * 5 + ["lfet"], response=["l"] * 11, feedback=["r"] * 11)()
    with pytest.raises(InputError, match="times or ratings"):
        build_reader(stimulus=["a"] * 300, response=np.arange(300) / 7)()


@pytest.mark.parametrize(
    ("columns", "order"),
    [
        ({"session": ["14/02/2024", "30/01/2024", "01/03/2024"]}, [1, 0, 2]),
        ({"session": ["pre", "pre", "post"]}, [0, 1, 2]),
        ({"session": ["post", "pre", "pre"], "trial": [3, 2, 1]}, [2, 1, 0]),
        ({"block": [2, 1, 1], "trial": [1, 2, 1]}, [2, 1, 0]),
    ],
)
def test_order_of_presentation(columns, order):
    trials = build_reader(stimulus=list("aba"), response=list("abb"), row=[0, 1, 2], **columns)()
    assert trials.table["row"].tolist() == order


@pytest.mark.parametrize("where", [{"Phase": "TEST"}, "n > 1", lambda table: table["n"] > 1])
def test_filter_is_counted(where):
    table = build_reader(
        stimulus=list("aab"), response=list("abb"), phase=["x", "test", "test"], n=[1, 2, 3]
    )
    assert table(where=where).table["n"].tolist() == [2, 3]
    assert "kept 2 of 3 rows" in table(where=where).describe()


def test_subjects_and_sessions_come_from_file_names(tmp_path):
    for name, key in {"p10_day1": "a", "p2_day10": "b", "p2_day2": "a"}.items():
        (tmp_path / f"{name}.csv").write_text(f"stimulus,response\na,{key}\nb,b\n")
    trials = read_trials(tmp_path)
    assert trials.subjects == ("p2", "p10")
    assert trials.response.tolist() == [0, 1, 1, 1, 0, 1]
    assert trials == read_trials(tmp_path / "*.csv")
    (tmp_path / "p3_day1.csv").write_text("stimulus,rt\na,1\n")
    with pytest.raises(InputError, match=r"p3_day1\.csv has no column 'response'"):
        read_trials(tmp_path)


def test_find_label():
    assert [find_label((0, 1), requested) for requested in (1, "1", 1.0)] == [1, 1, 1]
    assert find_label(("a", "A", "b"), "A") == 1
    assert find_label(("a", "b"), "B") == 1
    with pytest.raises(InputError, match="'a', 'b'"):
        find_label(("a", "b"), "c")


@given(st.lists(st.tuples(*[st.integers(0, 1)] * 3), min_size=2, max_size=30), st.integers(0, 99))
def test_shuffled_rows_come_back_in_order(rows, seed):
    frame = pd.DataFrame(sorted(rows, key=lambda r: r[0]), columns=["subject", "stimulus", "key"])
    shuffled = frame.assign(trial=range(len(frame))).sample(frac=1, random_state=seed)
    trials = read_trials(shuffled, responses=[0, 1])
    assert trials.response.tolist() == frame["key"].tolist()
    assert trials.feedback.tolist() == frame["stimulus"].tolist()


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\r\t a1-\0é', max_size=6))
def test_damage_gives_trials_or_a_message(tmp_path_factory, start, length, insert):
    path = tmp_path_factory.mktemp("damaged") / "a.csv"
    path.write_bytes((CLEAN[:start] + insert + CLEAN[start + length :]).encode())
    try:
        trials = read_trials(path)
    except InputError:
        return
    assert len(trials) >= 3
    assert (trials.stimulus >= 0).all() or trials.stimuli == ()


def test_a_spreadsheet_error_does_not_become_a_session():
    with pytest.raises(InputError, match="There is no session in"):
        build_reader(stimulus=[1, 2], response=[1, 2], session=["#DIV/0!", "1"])()
