"""Win-stay and lose-shift, and the curves around reversals and switches."""

from itertools import groupby

import numpy as np
import pytest
from check_cases import (
    Q_MODEL,
    SWITCH_DESIGN,
    TWO_CHOICE_MODEL,
    build_prior_fit,
    hide_schedule,
    select_rows,
)
from hypothesis import given
from hypothesis import strategies as st

import bayes_models as bm
from bayes_models.evaluation.checks import reversals

DESIGN = bm.designs.rewarded(3, 120, [0.8, 0.2, 0.2], reversals=5)


@pytest.fixture(scope="module")
def trials():
    return hide_schedule(Q_MODEL.simulate(DESIGN, seed=1))


@pytest.fixture(scope="module")
def table(trials):
    return build_prior_fit(Q_MODEL, trials).check(draws=100)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=30))
def test_runs_match_a_plain_loop(pairs):
    values, sequence = np.array(pairs).T
    actual = np.column_stack(reversals.find_runs(values, sequence))
    for code in set(sequence):
        runs = [(value, len(list(run))) for value, run in groupby(values[sequence == code])]
        neighbors = [-1, *(value for value, _ in runs), -1]
        expected = [
            [offset, length, *neighbors[index : index + 3]]
            for index, (_, length) in enumerate(runs)
            for offset in range(length)
        ]
        assert actual[sequence == code].tolist() == expected


@pytest.mark.parametrize("lag", [1, 3])
def test_win_stay_and_lose_shift_are_conditional_proportions(trials, table, lag):
    response = trials.response[:120]
    is_stay = response[lag:] == response[:-lag]
    is_win = trials.reward[: 120 - lag] > 0
    actual = select_rows(table, "win_stay", subject="s01", x=lag).set_index("label")["observed"]
    expected = {"win-stay": is_stay[is_win].mean(), "lose-shift": 1 - is_stay[~is_win].mean()}
    assert actual.to_dict() == pytest.approx(expected)


def test_the_reversal_curve_has_a_point_for_each_trial(trials, table):
    starts = np.arange(20, 120, 20)
    curve = select_rows(table, "reversal", subject="s01", label="p(newly correct)").set_index("x")
    for trial_number in range(-4, 11):
        responses = trials.response[starts + trial_number - 1]
        expected = np.mean(responses == trials.correct_response[starts])
        assert curve.loc[trial_number, "observed"] == pytest.approx(expected)


def test_replicates_earn_their_own_rewards(trials):
    # This learner repeats a response that has just won, whichever responses were really made.
    model = bm.QLearning(learning_rate=0.999, inverse_temperature=40.0)
    table = build_prior_fit(model, trials).check(draws=100)
    row = select_rows(table, "win_stay", level="group", label="win-stay", x=1)
    assert row["predicted"].item() > 0.99
    assert "real reward" in table.attrs["assumption"]
    assert table.attrs["left_out"]["sequential"] == "the feedback depends on the response"


def test_a_model_that_cannot_earn_rewards_is_checked_one_step_ahead(trials):
    fit = build_prior_fit(bm.StaticChoice(), trials)
    table = fit.check(draws=100)
    assert table.equals(fit.check(draws=100, replicates="one-step"))
    assert "real earlier responses" in table.attrs["assumption"]
    with pytest.raises(bm.InputError, match="only after rewarded responses"):
        fit.asymptotes()


def test_a_design_with_rewards_has_prior_checks():
    assert {"win_stay", "reversal"} <= set(Q_MODEL.check_prior(DESIGN, draws=100)["check"])


@pytest.mark.parametrize("reliability", [0.7, 0.9, 0.99])
def test_noisy_feedback_is_no_reversal(reliability):
    feedback = [[reliability, 1 - reliability], [1 - reliability, reliability]]
    design = bm.designs.partial_reinforcement(4, 400, feedback=feedback)
    assert reversals.find_reversals(design, design.table["trial"].to_numpy() == 1) is None


def test_the_switch_curve_excludes_the_change_of_the_stimuli():
    static_model = bm.StaticChoice(bias=0, eta=0.1)
    curves = [
        select_rows(
            model.check_prior(SWITCH_DESIGN, draws=100), "block_switch", level="group"
        ).set_index("x")["predicted"]
        for model in (static_model, TWO_CHOICE_MODEL)
    ]
    assert curves[0].abs().max() < 0.02
    assert curves[1][1] < -0.1 < 0.05 < curves[1][20]
