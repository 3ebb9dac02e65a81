"""The reward models, against plain loops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import bayes_models as bm
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import from_codes

ETA_TABLE = [[1, 0.1, 0.6], [0.4, 1, 0.0], [0.2, 0.9, 1]]
POINTS = np.array([0.0, 1.0, 2.5])
DISTANCES = abs(POINTS[:, None] - POINTS)
KERNEL = {"coordinates": dict(enumerate(POINTS)), "width": 1.5}
SIMILARITIES = {
    "none": ({"eta": 0}, np.eye(3)),
    "constant": ({"eta": 0.3}, np.where(np.eye(3), 1, 0.3)),
    "free": ({"eta": ETA_TABLE, "similarity": "free"}, np.array(ETA_TABLE)),
    "exponential": (KERNEL, np.exp(-DISTANCES / 1.5)),
    "gaussian": (KERNEL | {"similarity": "gaussian"}, np.exp(-(DISTANCES**2) / (2 * 1.5**2))),
}
Q_VALUES = {"learning_rate": 0.4, "inverse_temperature": 0.05}


def make_trials(seed=0, stimulus_count=3, levels=(-20.0, 0.0, 35.0, 80.0)):
    """Two subjects with two sessions each, some missed responses and some unknown rewards."""
    rng = np.random.default_rng(seed)
    reward = np.where(rng.random(80) < 0.1, np.nan, rng.choice(levels, 80))
    response = np.where(rng.random(80) < 0.1, -1, rng.integers(3, size=80))
    # Both extremes are observed, which fixes the default initial value.
    reward[:2] = min(levels), max(levels)
    response[:2] = 0
    return from_codes(
        subject=np.arange(80) // 40,
        session=np.arange(80) // 20 % 2,
        stimulus=rng.integers(stimulus_count, size=80) if stimulus_count else -1,
        stimuli=range(stimulus_count),
        responses="abc",
        response=response,
        reward=reward,
    )


def run_q_learning(trials, eta, rates, beta, initial, stickiness=0.0, resets=False):
    log_likelihood = np.zeros(len(trials))
    run = trials.subject * 10 + resets * trials.session
    initial = np.broadcast_to(initial, len(trials))
    for n, (k, a, r) in enumerate(
        zip(trials.stimulus, trials.response, trials.reward, strict=True)
    ):
        if n == 0 or run[n] != run[n - 1]:
            q = np.full((len(eta), 3), initial[n], float)
            previous = -1
        if a < 0:
            continue
        logits = beta * q[k] + stickiness * (np.arange(3) == previous)
        log_likelihood[n] = np.log(softmax(logits)[a])
        previous = a
        if not np.isnan(r):
            rate = rates[1] if r - q[k, a] < 0 else rates[0]
            q[:, a] += rate * eta[:, k] * (r - q[:, a])
    return log_likelihood


def run_reward_penalty(trials, eta, theta_plus, theta_minus, threshold=0):
    log_likelihood = np.zeros(len(trials))
    for n, (k, a, r) in enumerate(
        zip(trials.stimulus, trials.response, trials.reward, strict=True)
    ):
        if n == 0 or trials.subject[n] != trials.subject[n - 1]:
            p = np.full((len(eta), 3), 1 / 3)
        if a < 0:
            continue
        log_likelihood[n] = np.log(p[k, a])
        if not np.isnan(r):
            w = eta[:, [k]] * (theta_plus if r > threshold else theta_minus)
            p = (1 - w) * p + w * (np.eye(3)[a] if r > threshold else (1 - np.eye(3)[a]) / 2)
    return log_likelihood


@pytest.mark.parametrize("name", SIMILARITIES)
def test_q_learning_matches_a_loop(name):
    options, eta = SIMILARITIES[name]
    trials = make_trials()
    actual = bm.QLearning(**options).log_likelihood(
        trials, **Q_VALUES, negative_learning_rate=0.1, stickiness=0.7
    )
    expected = run_q_learning(trials, eta, (0.4, 0.1), 0.05, 30.0, stickiness=0.7)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["none", "constant", "free"])
def test_reward_penalty_matches_a_loop(name):
    options, eta = SIMILARITIES[name]
    trials = make_trials()
    actual = bm.RewardPenalty(**options).log_likelihood(trials, theta_plus=0.4, theta_minus=0.1)
    np.testing.assert_allclose(actual, run_reward_penalty(trials, eta, 0.4, 0.1), atol=1e-12)


def test_a_task_without_stimuli_has_one_row_and_no_eta():
    trials = make_trials(stimulus_count=0)
    expected = run_q_learning(trials, np.ones((1, 1)), (0.4, 0.4), 0.05, 30.0, resets=True)
    actual = bm.QLearning(sessions="reset").log_likelihood(trials, **Q_VALUES)
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    for model in (bm.QLearning(), bm.RewardPenalty()):
        assert "eta" not in set(model.priors_for(make_trials(stimulus_count=1))["parameter"])


def test_sessions_with_their_own_stimuli_share_rows():
    trials = make_trials()
    stimulus = trials.stimulus + 100 * trials.session + 200 * trials.subject
    table = trials.table.assign(stimulus=pd.Categorical(stimulus, categories=range(400)))
    model = bm.QLearning(sessions="reset")
    expected = run_q_learning(trials, SIMILARITIES["constant"][1], (0.4, 0.4), 0.05, 30, 0, True)
    actual = model.log_likelihood(bm.Trials(table), **Q_VALUES, eta=0.3)
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    with pytest.raises(bm.InputError, match="400 stimuli by 3 responses"):
        model.log_likelihood(bm.Trials(table), **Q_VALUES, coordinates="stimulus", width=1)


def test_the_initial_value_takes_a_formula():
    trials = make_trials(stimulus_count=0).assign(late=lambda table: table["session"] == 2)
    trials = trials.assign(late=trials.table["late"].astype(float))
    model = bm.QLearning(initial_value="1 + late", sessions="reset")
    actual = model.log_likelihood(trials, **Q_VALUES, initial_value={"Intercept": 5, "late": 40})
    initial = 5.0 + 40 * trials.session
    expected = run_q_learning(trials, np.ones((1, 1)), (0.4, 0.4), 0.05, initial, resets=True)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@settings(max_examples=5)
@given(scale=st.floats(0.01, 1000), shift=st.floats(-100, 100), is_binary=st.booleans())
def test_the_prior_predictive_ignores_the_unit_of_reward(scale, shift, is_binary):
    trials = make_trials(levels=(0.0, 1.0) if is_binary else (0.0, 0.2, 1.0))
    log_likelihoods = []
    for reward in (trials.reward, scale * trials.reward + shift):
        bound_model = BoundModel(bm.QLearning(initial_value=True), trials.assign(reward=reward))
        draws = bound_model.hierarchy.sample_prior(8, np.random.default_rng(0))
        effects = bound_model.hierarchy.compute_subject_effects(draws, 0)
        log_likelihoods.append(bound_model.compute_log_likelihood(effects, 0))
    np.testing.assert_allclose(*log_likelihoods, atol=1e-7)


def test_without_a_reward_column_the_feedback_gives_the_reward():
    design = bm.designs.bernoulli(2, 40, p=[1 / 3] * 3, feedback=0.5 * np.eye(3) + 0.1)
    trials = design.with_responses(np.random.default_rng(0).integers(3, size=80))
    reward = np.where(trials.feedback < 0, np.nan, trials.response == trials.feedback)
    expected = run_q_learning(trials.assign(reward=reward), np.eye(3), (0.4, 0.4), 3.0, 0.5)
    actual = bm.QLearning(eta=0).log_likelihood(trials, learning_rate=0.4, inverse_temperature=3)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_reward_penalty_with_two_responses_is_the_response_contingent_model():
    trials = bm.TwoChoice(start="uniform").simulate(
        bm.designs.bernoulli(2, 40), theta=0.2, eta=0.3, seed=0
    )
    np.testing.assert_allclose(
        bm.RewardPenalty().log_likelihood(trials, theta_plus=0.3, theta_minus=0.1, eta=0.4),
        bm.ResponseContingent(start="uniform").log_likelihood(
            trials, theta=[[0.3, 0.1], [0.1, 0.3]], eta=0.4
        ),
        atol=1e-12,
    )


def test_reward_penalty_scores_a_response_whose_probability_underflows():
    trials = from_codes(
        subject=[0] * 401,
        stimulus=-1,
        stimuli=[],
        responses="ab",
        response=[0] * 400 + [1],
        reward=1,
    )
    actual = bm.RewardPenalty().log_likelihood(trials, theta_plus=0.9, theta_minus=0.1)
    assert actual[-1] == pytest.approx(np.log(0.5) + 400 * np.log(0.1))


def test_reward_penalty_needs_a_threshold_among_the_rewards():
    trials = make_trials(levels=(10.0, 40.0, 90.0))
    values = {"theta_plus": 0.4, "theta_minus": 0.1, "eta": 0}
    with pytest.raises(bm.InputError, match="from 10 to 90"):
        bm.RewardPenalty().log_likelihood(trials, **values)
    np.testing.assert_allclose(
        bm.RewardPenalty(threshold=50).log_likelihood(trials, **values),
        run_reward_penalty(trials, np.eye(3), 0.4, 0.1, 50),
        atol=1e-12,
    )
    with pytest.raises(bm.InputError, match="threshold= must be a finite number"):
        bm.RewardPenalty(threshold="1")


@pytest.mark.parametrize("model", [bm.QLearning(), bm.RewardPenalty()], ids=repr)
def test_trials_without_rewards_or_feedback_are_rejected(model):
    with pytest.raises(bm.InputError, match="reward= or feedback="):
        model.priors_for(make_trials().assign(reward=np.nan))
