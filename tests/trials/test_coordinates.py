"""Coordinates, rewards and assumptions of `Trials`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_models as bm
from bayes_models.trials import from_codes, from_dataset, to_dataset
from bayes_models.trials.coordinates import get_trial_coordinates

TRIAL_COUNT = 400
SUBJECT = np.arange(TRIAL_COUNT) // 100
ASSUMPTION = "Feedback was assumed to follow every trial."


def make_trials(category, has_stimulus=True, **options):
    return from_codes(
        subject=SUBJECT,
        stimulus=category if has_stimulus else -1,
        stimuli=["a", "b"] if has_stimulus else [],
        responses=["a", "b"],
        correct_response=category,
        **options,
    )


def sample_task(seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(2, size=TRIAL_COUNT), *rng.normal(size=(2, TRIAL_COUNT))


@pytest.mark.parametrize("has_stimulus", [True, False])
@pytest.mark.parametrize("structure", ["x", "y", "xor", "ring", "counterbalanced"])
def test_related_columns_are_coordinates(structure, has_stimulus):
    _, x, y = sample_task()
    category = {
        "x": x > 0,
        "y": y > 0,
        "xor": x * y > 0,
        "ring": np.hypot(x, y) > 1.2,
        "counterbalanced": (x > 0) ^ (SUBJECT % 2 == 0),
    }[structure].astype(int)
    assert make_trials(category, has_stimulus, columns={"x": x, "y": y}).coordinates == ("x", "y")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_independent_columns_are_not_coordinates(seed):
    category, x, y = sample_task(seed)
    trials = make_trials(category, columns={"x": x, "y": y})
    assert trials.coordinates == ()
    assert "Not used as coordinates: 'x', 'y'" in trials.notes[0]


@pytest.mark.parametrize("counter", ["row", "within_subject", "time", "sorted_by_stimulus"])
def test_counters_are_not_coordinates_even_if_they_predict_the_stimulus(counter):
    row = np.arange(TRIAL_COUNT)
    category = (row % 100 >= 50).astype(int)
    x = {
        "row": row + 1,
        "within_subject": row % 100,
        "time": row * 3.7,
        "sorted_by_stimulus": np.argsort(np.lexsort([sample_task()[1], category])),
    }[counter]
    assert make_trials(category, columns={"x": x}).coordinates == ()


def test_numbered_columns_are_coordinates_beside_a_row_number():
    category, first, second = sample_task()
    columns = {"x": np.arange(TRIAL_COUNT), "x1": first + category, "x2": second}
    assert make_trials(category, columns=columns).coordinates == ("x1", "x2")


def test_assign_updates_detected_coordinates_only():
    category, x, _ = sample_task()
    assert make_trials(category).assign(x=x + category).coordinates == ("x",)
    assert make_trials(category, coordinates=()).assign(x=x + category).coordinates == ()


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ("size", "no column 'size'"),
        ("log(x)", "as low as -.*Use tanh"),
        ("sqrt(x)", "as low as -"),
        ("tanh(x / 0)", "must be positive"),
        ("tanh(1e3 * x)", r"1 or -1 on most trials.*tanh\(x / "),
        ("exp(x)", "one of .'log'"),
        (3, "column expressions"),
    ],
)
def test_invalid_coordinates_are_refused(coordinates, message):
    category, x, _ = sample_task()
    with pytest.raises(bm.InputError, match=message):
        make_trials(category, columns={"x": x}, coordinates=coordinates)


@pytest.mark.parametrize(
    ("coordinates", "expected"), [(None, ("x",)), ((), ()), ("log(size)", ("log(size)",))]
)
def test_metadata_survives_every_operation(coordinates, expected, tmp_path):
    category, x, _ = sample_task()
    reward = np.where(SUBJECT == 0, np.nan, -2.5 * category)
    trials = make_trials(
        category,
        reward=reward,
        columns={"x": x + category, "size": np.exp(x)},
        notes=["A note."],
        coordinates=coordinates,
        assumptions=[ASSUMPTION],
    )
    to_dataset(trials).to_netcdf(tmp_path / "trials.nc", engine="h5netcdf")
    copies = [
        trials.assign(age=20),
        trials.with_responses(category),
        pickle.loads(pickle.dumps(trials)),
        from_dataset(xr.load_dataset(tmp_path / "trials.nc", engine="h5netcdf")),
    ]
    for copy in copies:
        np.testing.assert_array_equal(copy.reward, reward)
        assert not copy.reward.flags.writeable
    # Within one category x is unrelated to the stimulus, and remains the coordinate.
    for copy in [*copies, trials.select(category == 0)]:
        assert copy.coordinates == expected
        assert copy.assumptions == (ASSUMPTION,)
        assert copy.notes == ("A note.", ASSUMPTION)


def test_reward_is_nan_without_a_numeric_column():
    trials = bm.designs.sequence([1, 2])
    assert "reward" not in trials.table
    assert np.isnan(trials.reward).all()
    assert np.isnan(trials.assign(reward=["high", "low"]).reward).all()
    assert trials.assign(reward=pd.array([True, False])).reward.tolist() == [1.0, 0.0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("categories", ("x", "y")), ("judgements", ("x",)), ("rat", ("x", "y")), ("two_choice", ())],
)
def test_bundled_data_have_their_coordinates(name, expected):
    assert bm.datasets.load(name).coordinates == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sqrt(Contrast)", [0, 0.5, 1]),
        ("tanh(Contrast)", [0, 0.244919, 0.761594]),
        ("tanh(4*Contrast)", [0, 0.761594, 0.999329]),
        ("tanh( Contrast / .25 )", [0, 0.761594, 0.999329]),
    ],
)
def test_expression_transforms_its_column(expression, expected):
    frame = pd.DataFrame({"stimulus": [1, 2, 3], "response": [1, 2, 1], "Contrast": [0, 0.25, 1]})
    trials = bm.read_trials(frame, coordinates=expression, feedback=None)
    actual = get_trial_coordinates(trials.coordinates, trials).values[:, 0]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    with pytest.raises(bm.InputError, match=r"is 0 or less\. Use log1p"):
        bm.read_trials(frame, coordinates="log(Contrast)", feedback=None)
