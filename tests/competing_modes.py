"""Groups whose rates have competing modes, and their exact posteriors by quadrature.

The model is `MODEL`, with its default priors. Nothing here calls the package's likelihood.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, logit, logsumexp, ndtr, softmax

import bayes_models as bm

ETA = 0.3
MODEL = bm.TwoChoice(start="asymptote", eta=ETA, bias=0)
STEP = 0.05
LOGITS = np.arange(-18, 5, STEP)
SPREADS = np.arange(STEP / 2, 5.5, STEP)


def compute_probabilities(stimulus, rates):
    """Return (rate, trial): the probability of response 0, from the asymptote (BLR 2-4, 6, 7)."""
    odds = stimulus.mean() / (1 - stimulus.mean())
    state = np.tile([1 / (1 + odds * ETA), ETA / (odds + ETA)], (len(rates), 1))
    row_rates = [np.outer(rates, [1, ETA]), np.outer(rates, [ETA, 1])]
    probabilities = np.empty((len(rates), len(stimulus)))
    for trial, presented in enumerate(stimulus):
        probabilities[:, trial] = state[:, presented]
        state += row_rates[presented] * (1 - presented - state)
    return probabilities.clip(1e-300, 1 - 1e-16)


def sum_log_likelihood(probabilities, responses):
    """Return (..., rate) for (..., trial) responses."""
    return responses @ np.log1p(-probabilities).T + (1 - responses) @ np.log(probabilities).T


@cache
def build_transitions():
    """Return (spread and group's logit, subject's logit): the masses of the second."""
    distances = abs(np.arange(1 - len(LOGITS), len(LOGITS))) * STEP
    kernels = ndtr((STEP / 2 - distances) / SPREADS[:, None])
    kernels -= ndtr((-STEP / 2 - distances) / SPREADS[:, None])
    # Subnormal numbers would make the products slow.
    kernels[kernels < 1e-100] = 0
    return sliding_window_view(kernels, len(LOGITS), axis=1)[:, ::-1].reshape(-1, len(LOGITS))


class ExactPosterior(NamedTuple):
    """Probability masses: of the group's logit and each subject's on `LOGITS`, and on `SPREADS`."""

    group: np.ndarray
    spread: np.ndarray
    subjects: np.ndarray

    @classmethod
    def from_log_likelihoods(cls, log_likelihoods):
        likelihoods = softmax(log_likelihoods, axis=1) + 1e-150
        transitions = build_transitions()
        marginals = (transitions @ likelihoods.T).reshape(len(SPREADS), len(LOGITS), -1) + 1e-300
        log_prior = -(((LOGITS + 3) / 2.5) ** 2 + SPREADS[:, None] ** 2) / 2
        log_joint = log_prior + np.log(marginals).sum(-1)
        joint = np.exp(log_joint - logsumexp(log_joint))
        ratios = (joint[..., None] / marginals).reshape(len(transitions), -1)
        subjects = likelihoods * (ratios.T @ transitions)
        return cls(joint.sum(0), joint.sum(1), subjects)

    @classmethod
    def from_trials(cls, trials):
        slices = [trials.get_subject_slice(index) for index in range(len(trials.subjects))]
        return cls.from_log_likelihoods(
            [
                sum_log_likelihood(
                    compute_probabilities(trials.stimulus[rows], expit(LOGITS)),
                    trials.response[rows],
                )
                for rows in slices
            ]
        )

    def compute_max_error(self, fit):
        """Return the largest error of a cumulative probability, which bounds that of any mode."""
        posterior = fit.idata["posterior"]
        rates = (
            posterior["theta"]
            .values.reshape(posterior["spread"].size, len(self.subjects), -1)[..., 0]
            .T
        )
        comparisons = [
            (posterior["coefficient"].values.ravel(), LOGITS, self.group),
            (posterior["spread"].values.ravel(), SPREADS, self.spread),
            *(
                (logit(values), LOGITS, masses)
                for values, masses in zip(rates, self.subjects, strict=True)
            ),
        ]
        return max(
            abs(np.sort(draws).searchsorted(grid + STEP / 2) / len(draws) - masses.cumsum()).max()
            for draws, grid, masses in comparisons
        )


def has_competing_modes(masses):
    """Whether a valley, under a tenth as high as the modes, has 10% of the mass on each side."""
    lower_mode = np.minimum(
        np.maximum.accumulate(masses), np.maximum.accumulate(masses[::-1])[::-1]
    )
    return bool(((abs(masses.cumsum() - 0.5) < 0.4) & (masses < lower_mode / 10)).any())


def generate_case(seed):
    """Return trials, in which some subjects mix a fast and a slow learner, and their posterior.

    The mixing proportion is bisected until the first subject's slow mode has a random mass.
    """
    rng = np.random.default_rng(seed)
    while True:
        subject_count = rng.choice([3, 5, 8, 12])
        mixed_count = rng.choice([1, 2, subject_count])
        stimulus = (rng.random(2000) < rng.uniform(0.5, 0.7)).astype(int)
        probabilities = compute_probabilities(stimulus, expit(LOGITS))
        slow, fast = compute_probabilities(stimulus, np.array([1e-4, rng.uniform(0.7, 0.95)]))
        noise = rng.random((subject_count, len(stimulus)))
        proportions = np.full((subject_count, 1), rng.choice([0.0, 1.0]))
        slow_mass = rng.uniform(0.15, 0.85)
        lower, upper = 0.0, 1.0
        for _ in range(9):
            proportions[:mixed_count] = proportion = (lower + upper) / 2
            responses = noise > slow + proportions * (fast - slow)
            exact = ExactPosterior.from_log_likelihoods(
                sum_log_likelihood(probabilities, responses)
            )
            is_too_slow = exact.subjects[0, LOGITS < -3].sum() > slow_mass
            lower, upper = (proportion, upper) if is_too_slow else (lower, proportion)
        if any(map(has_competing_modes, [exact.group, exact.spread, *exact.subjects])):
            table = pd.DataFrame(
                {
                    "subject": np.repeat(np.arange(subject_count) + 1, len(stimulus)),
                    "stimulus": np.tile(stimulus, subject_count),
                    "response": responses.ravel().astype(int),
                }
            )
            return bm.read_trials(table), exact
