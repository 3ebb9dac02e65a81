"""Log-likelihoods of Drift, Hybrid and LearnedPrior against NumPy loops over their equations.

The loops follow docs/models.md and share no code with the package. Every term is non-zero, and
every trial is compared, so a term with a reversed sign fails.
"""

import numpy as np
import pytest
from scipy.special import log_softmax

import bayes_models as bm

ETA = 0.35
BIAS = {2: 0.3, 3: [0.4, -0.1, -0.3]}
HYBRID_VALUES = {"theta": 0.25, "gain": 1.3, "choice_step": 0.45, "choice_leak": 0.6}


def add_random_responses(design):
    """Add responses with misses, and give the two subjects different trial counts."""
    design = design.select((design.subject == 0) | (design.table["trial"] <= 23))
    responses = np.random.default_rng(1).integers(len(design.responses), size=len(design))
    responses[5::9] = -1
    return design.with_responses(responses)


def build_discrete_trials(response_count):
    """Build trials with one stimulus for each response, a fifth of them without feedback."""
    probabilities = np.full(response_count, 1 / response_count)
    design = bm.designs.bernoulli(2, 30, p=probabilities, feedback=0.8 * np.eye(response_count))
    return add_random_responses(design)


def split_by_subject(trials):
    return [np.flatnonzero(trials.subject == code) for code in range(len(trials.subjects))]


def build_similarity(eta, stimulus_count):
    return np.where(np.eye(stimulus_count, dtype=bool), 1.0, eta)


def compute_static_logits(trials):
    """Compute Luce's ln η(stimulus, response) plus the bias, as (trial, response)."""
    response_count = len(trials.responses)
    bias = [0.0, BIAS[2]] if response_count == 2 else BIAS[3]
    return np.log(build_similarity(ETA, response_count))[trials.stimulus] + bias


def compute_hybrid_logits(trials, similarity_between_trials):
    """Compute gain p + choice_step h for each response, as (trial, response).

    With two responses their difference is gain (2p - 1) plus a trace of responses coded ±1.
    """
    one_hot = np.eye(len(trials.responses))
    logits = np.zeros((len(trials), len(one_hot)))
    for rows in split_by_subject(trials):
        # The operator's state at the stimulus of every trial.
        state = np.full(logits.shape, 1 / len(one_hot))
        choice_trace = np.zeros(len(one_hot))
        for row in rows:
            logits[row] = HYBRID_VALUES["gain"] * state[row]
            logits[row] += HYBRID_VALUES["choice_step"] * choice_trace
            choice_trace *= HYBRID_VALUES["choice_leak"]
            if trials.response[row] >= 0:
                choice_trace += one_hot[trials.response[row]]
            if trials.feedback[row] >= 0:
                rate = HYBRID_VALUES["theta"] * similarity_between_trials[:, [row]]
                state += rate * (one_hot[trials.feedback[row]] - state)
    return logits


def assert_log_likelihood_matches(actual, logits, trials):
    log_probability = log_softmax(logits, axis=1)[np.arange(len(trials)), trials.response]
    expected = np.where(trials.response >= 0, log_probability, 0.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("response_count", [2, 3])
def test_drift_adds_cosines_over_each_subjects_trials(response_count):
    trials = build_discrete_trials(response_count)
    weights = [0.9, -0.7, 0.5]
    logits = compute_static_logits(trials)
    for rows in split_by_subject(trials):
        for position, row in enumerate(rows):
            time = (position + 0.5) / len(rows)
            curve = sum(w * np.cos(np.pi * k * time) / k for k, w in enumerate(weights, start=1))
            logits[row] += curve * np.arange(response_count)
    actual = bm.Drift(waves=3).log_likelihood(
        trials, eta=ETA, bias=BIAS[response_count], drift=weights
    )
    assert_log_likelihood_matches(actual, logits, trials)


@pytest.mark.parametrize("response_count", [2, 3])
def test_learned_prior_adds_the_log_of_its_running_estimate(response_count):
    trials = build_discrete_trials(response_count)
    rate = 0.2
    prior_weight = 0.8
    logits = compute_static_logits(trials)
    for rows in split_by_subject(trials):
        prior = np.full(response_count, 1 / response_count)
        for row in rows:
            logits[row] += prior_weight * np.log(prior)
            if trials.feedback[row] >= 0:
                prior += rate * (np.eye(response_count)[trials.feedback[row]] - prior)
    actual = bm.LearnedPrior().log_likelihood(
        trials, eta=ETA, bias=BIAS[response_count], rate=rate, prior_weight=prior_weight
    )
    assert_log_likelihood_matches(actual, logits, trials)


@pytest.mark.parametrize("response_count", [2, 3])
def test_hybrid_on_discrete_stimuli_adds_the_state_and_a_choice_trace(response_count):
    trials = build_discrete_trials(response_count)
    learning_eta = 0.6
    similarity = build_similarity(learning_eta, response_count)
    logits = compute_static_logits(trials)
    logits += compute_hybrid_logits(trials, similarity[np.ix_(trials.stimulus, trials.stimulus)])
    actual = bm.Hybrid(start="uniform").log_likelihood(
        trials, percept_eta=ETA, eta=learning_eta, bias=BIAS[response_count], **HYBRID_VALUES
    )
    assert_log_likelihood_matches(actual, logits, trials)


@pytest.mark.parametrize("kernel", ["exponential", "gaussian"])
def test_hybrid_on_continuous_stimuli_adds_the_state_and_a_choice_trace(kernel):
    concepts = bm.Concepts([1, 0.5], [-0.5, 0], covariance=1)
    trials = add_random_responses(bm.designs.concepts(concepts, 2, 30, feedback=0.8 * np.eye(2)))
    weights = {"x": -0.9, "y": 0.4}
    width = 1.4
    points = trials.table[["x", "y"]].to_numpy()
    distance = np.linalg.norm(points[:, None] - points, axis=-1) / width
    similarity = np.exp(-distance if kernel == "exponential" else -(distance**2) / 2)
    logits = compute_hybrid_logits(trials, similarity)
    logits[:, 1] += BIAS[2] + (points - points.mean(axis=0)) @ list(weights.values())
    model = bm.Hybrid(start="uniform", coordinates=["x", "y"], similarity=kernel)
    actual = model.log_likelihood(
        trials, weights=weights, width=width, bias=BIAS[2], **HYBRID_VALUES
    )
    assert_log_likelihood_matches(actual, logits, trials)
