"""Which columns count as identifying a person. All values are made up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_models as bm
from bayes_models.trials import conditions
from bayes_models.trials.privacy import find_identifying_columns, remove_identifying_columns

DESIGN = bm.designs.bernoulli(subjects=4, trials=60)
RNG = np.random.default_rng(0)


def repeat_by_subject(values):
    return pd.Series(values).take(DESIGN.subject)


@pytest.mark.parametrize(
    "name",
    [
        *["email", "E-Mail Address", "IPAddress", "ip", "PROLIFIC_PID", "workerId", "hit_id"],
        *["Name", "RecipientLastName", "date of birth", "DOB", "userAgent", "LocationLatitude"],
        *["phone_number", "postcode", "comments", "experimenter"],
    ],
)
def test_columns_are_identified_by_name(name):
    assert find_identifying_columns(DESIGN.assign(**{name: 1})) == [name]


@pytest.mark.parametrize(
    "values",
    [
        ["lab@example.org"] * 4,
        ["192.0.2.1", "192.0.2.1", "192.0.2.7", "192.0.2.7"],
        ["2001:db8::1"] * 4,
        ["5f3a9c0e1b2d4a6c8e0f1a2b"] * 4,
        ["A1B2C3D4E5F6G7"] * 4,
        ["Mozilla/5.0 (X11; Linux x86_64)"] * 4,
        ["Ada", "Bo", "Cy", "Di"],
        ["1990-01-02", "1990-01-02", "03.04.1985", "03.04.1985"],
        pd.to_datetime(["1990-01-02"] * 4),
        ["no", "no", "no", "I was at work in the bakery"],
        [None, None, "tired", None],
        [4912345678, 4912345679, 4912345670, 4912345671],
        [204811, 204977, 301222, 118202],
        pd.Categorical(["a"] * 4, categories=["a", "unused@example.org"]),
    ],
)
def test_columns_are_identified_by_content(values):
    assert find_identifying_columns(DESIGN.assign(v7=repeat_by_subject(values))) == ["v7"]


def test_design_columns_and_measurements_are_not_identifying():
    trials = DESIGN.assign(
        group=repeat_by_subject(["a", "b", "c", "d"]),
        cohort=repeat_by_subject(["young", "young", "old", "old"]),
        age=repeat_by_subject([21, 34, 55, 68]),
        stimulus_name=RNG.choice(["left.png", "right.png"], len(DESIGN)),
        rt=RNG.exponential(500, len(DESIGN)),
        onset=np.arange(len(DESIGN)) * 4000,
        hit=DESIGN.stimulus == 0,
        description="tilted grating",
    )
    assert find_identifying_columns(trials) == []


def test_one_subject_keeps_factors_and_loses_constant_text():
    trials = bm.designs.bernoulli(1, 60).assign(cue=["red", "green"] * 30, vorname="Ada")
    assert find_identifying_columns(trials) == ["vorname"]


@given(st.lists(st.emails(), min_size=4, max_size=4, unique=True))
def test_no_removed_value_remains_in_the_notes(addresses):
    table = DESIGN.assign(v7=repeat_by_subject(addresses)).table
    trials = bm.Trials(table, [f"Left out the rows of {addresses[0]} again."])
    exported, note = remove_identifying_columns(trials, find_identifying_columns(trials))
    assert exported == DESIGN
    assert exported.notes == ("Left out the rows of [omitted] again.", note)
    assert "'v7'" in note


def test_a_column_that_defines_conditions_keeps_its_grouping():
    design = bm.designs.blocked(2, 400, p=[0.1, 0.9])
    date = design.table["block"].map({1: "2020-03-01", 2: "2020-03-02"})
    trials = bm.Trials(design.table.drop(columns=["block", "condition"]).assign(date=date))
    exported, _ = remove_identifying_columns(trials, find_identifying_columns(trials))
    np.testing.assert_array_equal(exported.table["date"], design.table["block"])
    assert conditions.split_conditions(exported).labels == ("date=1", "date=2")
