"""A known table, disguised at random, is read as itself or refused: never as another table."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from reader_advice import get_advice, get_column

from bayes_models.common.errors import InputError
from bayes_models.trials import designs, read_trials, write_csv

SUBJECT_COUNT = 4
BLOCK_COUNT = 4
BLOCK_LENGTH = 12
COLUMN_NAMES = {
    "subject": ["subject", "subj_idx", "subno", "Participant Private ID", "id", "who", "Proband"],
    "trial": ["trial", "TrialNum", "trials.thisN", "trial_id", "counter"],
    "stimulus": ["stimulus", "Stim", "picture"],
    "response": ["response", "choice", "probe.keys", "Probe.RESP", "pressed"],
}
SUBJECT_LABELS = [
    ["s1", "s2", "s10", "s11"],
    ["1.1", "1.10", "1.2", "1.20"],
    ["7", "07", "007", "70"],
    ["ab", "AB", "Ab", "NA"],
    [4, 3, 2, 1],
]
RESPONSE_LABELS = [
    ("left", "right"),
    (0, 1),
    (1, 0),
    (-1, 1),
    (1, 2),
    ("None", "space"),
    ("-", "+"),
]
BLOCK_LABELS = [
    [1, 2, 3, 4],
    [99, 1, 2, 3],
    [3, 1, 4, 2],
    ["pre", "b", "a", "post"],
    ["28/01", "02/02", "01/03", "05/03"],
    [280124, 20224, 10324, 50324],
    ["01/02/2024", "05/02/2024", "02/03/2024", "01/04/2024"],
]


def make_table(seed):
    """Return trials in order of presentation, with a probabilistic teacher and a few misses."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(map(range, (SUBJECT_COUNT, BLOCK_COUNT, BLOCK_LENGTH)))
    table = index.to_frame(index=False, name=["subject", "block", "trial"])
    table["stimulus"] = rng.integers(0, 2, len(table))
    table["response"] = table["stimulus"] ^ (rng.random(len(table)) < 0.2).astype(int)
    table["feedback"] = table["stimulus"] ^ (rng.random(len(table)) < 0.15).astype(int)
    table["is_miss"] = rng.random(len(table)) < 0.03
    return table


@st.composite
def draw_disguised_table(draw):
    table = make_table(draw(st.integers(0, 999)))
    labels = np.array(draw(st.sampled_from(RESPONSE_LABELS)), object)
    marker = draw(st.sampled_from(["", "NA", -999, "timeout"]))
    frame = pd.DataFrame({"row": table.index, "stimulus": labels[table["stimulus"]]})
    frame["response"] = np.where(table["is_miss"], marker, labels[table["response"]])

    group_name = None
    if draw(st.booleans()):
        frame["subject"] = np.array(draw(st.sampled_from(SUBJECT_LABELS)), object)[table["subject"]]
    else:
        group_name = draw(st.sampled_from(["group", "condition", "arm"]))
        frame[group_name] = table["subject"] // 2
        frame["subject"] = table["subject"] % 2

    nesting = draw(st.sampled_from([("block",), ("session",), ("run", "block"), ("block", "run")]))
    if len(nesting) == 1:
        frame[nesting[0]] = np.array(draw(st.sampled_from(BLOCK_LABELS)), object)[table["block"]]
    else:
        frame[nesting[0]], frame[nesting[1]] = divmod(table["block"], 2)
    numbering = draw(st.sampled_from(["restarting", "continuous", "absent"]))
    if numbering != "absent":
        frame["trial"] = (
            table["trial"] + (numbering == "continuous") * BLOCK_LENGTH * table["block"]
        )

    coding = draw(st.sampled_from(["response", "verdict", "reward", "stimulus"]))
    is_rewarded = (table["response"] == table["feedback"]).astype(int)
    if coding == "response":
        frame["feedback"] = labels[table["feedback"]]
    elif coding == "stimulus":
        table["feedback"] = table["stimulus"]
    else:
        names = ["feedback", "correct"] if coding == "verdict" else ["reward", "outcome"]
        codes = [(0, 1), (-1, 1), ("wrong", "correct")] + [(-10, 10)] * (coding == "reward")
        values = np.array(draw(st.sampled_from(codes)), object)[is_rewarded]
        frame[draw(st.sampled_from(names))] = np.where(table["is_miss"], "", values)
        table["feedback"] = table["feedback"].mask(table["is_miss"], -1)

    names = {role: draw(st.sampled_from(choices)) for role, choices in COLUMN_NAMES.items()}
    if numbering == "continuous" and names["trial"] != "counter" and draw(st.booleans()):
        frame = frame.sample(frac=1, random_state=0)
    is_shuffled = not frame.index.is_monotonic_increasing
    options = {role: names[role] for role in ("stimulus", "response")}
    true_conditions = [
        f"{names['subject']!r} identifies the subject",
        f"{names['subject']!r} distinguishes different people",
        f"{group_name!r} distinguishes different people",
        "they are different people",
        f"{names['trial']!r} gives the order" if is_shuffled else "If the rows are in order of",
        "was told was correct" if coding == "response" else "it is right and wrong",
        "'correct' is what the subject was told",
    ]
    expected = {
        "response": np.where(table["is_miss"], None, labels[table["response"]]),
        "feedback": np.where(table["feedback"] < 0, None, labels[table["feedback"]]),
    }
    return frame.rename(columns=names).astype("str"), options, true_conditions, table, expected


def read_with_advice(frame, options, true_conditions):
    """Follow each error's true reading. Return None if an error offers none."""
    for _ in range(6):
        try:
            return read_trials(frame, **options)
        except InputError as error:
            conditions = [condition for condition in true_conditions if condition in str(error)]
            if not conditions:
                return None
            options = options | get_advice(error, conditions[0])
    raise AssertionError(f"The advice does not converge: {options}")


@settings(max_examples=40)
@given(draw_disguised_table())
def test_disguised_table_is_read_as_itself_or_refused(disguise):
    frame, options, true_conditions, table, expected = disguise
    if (trials := read_with_advice(frame, options, true_conditions)) is None:
        return
    assert len(trials.subjects) == SUBJECT_COUNT
    rows = trials.table["row"].to_numpy()
    for subject in range(SUBJECT_COUNT):
        subject_rows = rows[trials.subject == subject]
        is_same_subject = table["subject"] == table["subject"][subject_rows[0]]
        assert subject_rows.tolist() == table.index[is_same_subject].tolist()
    for column, values in expected.items():
        assert get_column(trials, column) == values[rows].tolist()


@settings(max_examples=10)
@given(
    st.sampled_from([designs.bernoulli, designs.blocked, designs.partial_reinforcement]),
    st.sampled_from(RESPONSE_LABELS),
    st.integers(1, 3),
    st.sampled_from([0.1, 0.5, 0.9]),
    st.integers(0, 999),
)
def test_simulated_table_reads_back_equal(
    tmp_path_factory, build_design, labels, session_count, accuracy, seed
):
    design = build_design(3, 40, seed=seed, stimuli=sorted(labels), sessions=session_count)
    is_error = np.random.default_rng(seed).random(len(design)) > accuracy
    trials = design.with_responses(design.stimulus ^ is_error)
    path = tmp_path_factory.mktemp("simulated") / "trials.csv"
    for expected in (design, trials):
        write_csv(expected.table, path)
        assert read_trials(path) == expected
