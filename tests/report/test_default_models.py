"""The models that `analyze` selects for tasks with reward."""

import numpy as np
import pytest

import bayes_models as bm
from bayes_models.report.default_models import select_models

REWARD_MODELS = [
    "q-learning",
    "reward-penalty",
    "static-choice",
    "criterion-learning",
    "history-regression",
]


def read_guesses(design):
    """Return random responses as a user's file would hold them, with only the earned rewards."""
    response = np.random.default_rng(0).integers(len(design.responses), size=len(design))
    table = design.with_responses(response).table
    schedule = table.filter(like="reward_if_")
    table["reward"] = schedule.to_numpy()[np.arange(len(table)), response]
    return bm.read_trials(table.drop(columns=[*schedule, "feedback"]), reward="reward")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"reward": [0.8, 0.2, 0.2], "reversals": 1}, REWARD_MODELS),
        ({"reward": [[0.7, 0], [0, 0.4]]}, REWARD_MODELS),
        ({"reward": [0.8, 0.2]}, [*REWARD_MODELS, "partial-reinforcement"]),
        (
            {"reward": [0.8, 0.2], "win": [90, 70], "loss": [10, 20]},
            ["q-learning", "static-choice", "history-regression"],
        ),
    ],
)
def test_a_reward_task_gets_reward_models_that_accept_it(options, expected):
    design = bm.designs.rewarded(2, 60, **options)
    trials = read_guesses(design)
    models = select_models(trials, None, {})
    assert list(models) == expected
    assert all(len(model.priors_for(trials)) for model in models.values())


def test_rewards_that_reveal_the_correct_response_are_feedback():
    trials = read_guesses(bm.designs.rewarded(2, 60, [[1, 0], [0, 1]]))
    names = list(select_models(trials, None, {}))
    assert names[0] == "two-choice"
    assert {"q-learning", "exemplar"} <= set(names)


@pytest.mark.parametrize(
    "design",
    [
        bm.designs.concepts(bm.Concepts(1, -1, 1), 2, 60),
        bm.designs.bernoulli(2, 60, p=[0.1] * 10),
    ],
    ids=["continuous", "large"],
)
def test_q_learning_is_no_rival_for_many_stimuli(design):
    names = select_models(design.with_responses(design.feedback), None, {})
    assert "exemplar" in names
    assert "q-learning" not in names


def test_responses_coded_as_better_and_worse_do_not_generalize():
    reward = [[0.8, 0.2], [0.7, 0.3], [0.6, 0.4]]
    trials = read_guesses(bm.designs.rewarded(2, 60, reward, responses=["better", "worse"]))
    models = select_models(trials, None, {})
    assert {models[name].eta for name in ("q-learning", "partial-reinforcement")} == {0}
    assert select_models(trials, None, {"eta": 0.2})["q-learning"].eta == 0.2
