"""The measures of learning that need no model, and the note on a trend that a model misses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from check_cases import (
    Q_MODEL,
    REVERSAL_DESIGN,
    TWO_CHOICE_MODEL,
    add_habit,
    build_prior_fit,
    hide_schedule,
    replace_responses,
)

import bayes_models as bm
from bayes_models.evaluation import learning
from bayes_models.specification.bound_model import BoundModel

DESIGN = bm.designs.bernoulli(8, 500)
STATIC_MODEL = bm.StaticChoice(bias=0, eta=0.5)
STATIC_TRIALS = STATIC_MODEL.simulate(DESIGN, seed=1)
SLOW_MODEL = replace(TWO_CHOICE_MODEL, theta=0.005, eta=0.1)


def assess(trials):
    return learning.assess_learning(BoundModel(bm.StaticChoice(), trials))


def add_improvement(trials, subject_count):
    is_selected = (trials.table["trial"] > 250) & (trials.subject < subject_count)
    return replace_responses(trials, is_selected, trials.stimulus, 0.8)


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        (STATIC_TRIALS, [False, False]),
        (add_improvement(STATIC_TRIALS, 8), [True, False]),
        (add_habit(STATIC_TRIALS, 1), [False, False]),
        (replace(TWO_CHOICE_MODEL, start="asymptote").simulate(DESIGN, seed=1), [False, True]),
        (hide_schedule(Q_MODEL.simulate(REVERSAL_DESIGN, seed=1)), [True, True]),
    ],
    ids=["static", "improving", "repeating", "practiced learner", "reversals"],
)
def test_the_two_parts_of_learning_are_separate(trials, expected):
    assert [finding.answer == "yes" for finding in assess(trials)] == expected


def test_the_gain_is_a_regression_coefficient_within_stimuli():
    trials = add_improvement(STATIC_MODEL.simulate(bm.designs.bernoulli(1, 500), seed=1), 1)
    frame = trials.table.query("trial <= 100 or trial > 400")
    columns = np.column_stack([frame["trial"] > 400, pd.get_dummies(frame["stimulus"])])
    expected = np.linalg.lstsq(columns * 1.0, (frame["response"] == frame["feedback"]) * 1.0)[0][0]
    assert assess(trials)[0].estimate == pytest.approx(expected)


def test_a_fixed_preference_for_the_rewarded_response_is_not_learning():
    design = bm.designs.rewarded(8, 300, [0.9, 0.1, 0.1])
    response = np.random.default_rng(0).choice(3, len(design), p=[0.7, 0.15, 0.15])
    rewards = design.table.filter(like="reward_if").to_numpy()[np.arange(len(design)), response]
    finding = assess(hide_schedule(design.with_responses(response).assign(reward=rewards)))[1]
    assert finding.estimate == pytest.approx(0, abs=0.05)


def test_without_feedback_its_effect_is_not_measured():
    design = bm.designs.bernoulli(2, 200, feedback=[[0, 0], [0, 0]])
    assert assess(STATIC_MODEL.simulate(design, seed=1))[1].answer == "not measured"


def describe_missed_trend(model, trials):
    return learning.describe_missed_trend(build_prior_fit(model, trials).posterior)


def test_a_trend_gets_a_note_only_if_the_model_misses_it():
    trials = SLOW_MODEL.simulate(DESIGN, seed=1)
    assert assess(trials)[0].answer == "yes"
    assert describe_missed_trend(SLOW_MODEL, trials) == []
    (note,) = describe_missed_trend(replace(SLOW_MODEL, start="asymptote"), trials)
    assert note.endswith("θ does not describe this improvement.")
    assert describe_missed_trend(STATIC_MODEL, STATIC_TRIALS) == []


def test_the_note_names_a_minority_that_improves():
    (note,) = describe_missed_trend(STATIC_MODEL, add_improvement(STATIC_TRIALS, 1))
    assert note.startswith("Accuracy of 's01' rises")


def test_the_operator_at_its_asymptote_misses_the_improvement_of_the_rat():
    model = bm.Discrimination(theta=3e-6, bias=0, width=1.0, start="asymptote")
    (note,) = describe_missed_trend(model, bm.datasets.load("rat"))
    assert "from 59% to 68%" in note
