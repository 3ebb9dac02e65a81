"""QLearning against the estimates of Zorowitz et al. (2023). With -s it prints the correlations."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import bayes_models as bm
from bayes_models.specification.bound_model import BoundModel

pytestmark = pytest.mark.validate

MODEL = bm.QLearning(negative_learning_rate=True)
NAMES = {
    "eta_p": "learning_rate",
    "eta_n": "negative_learning_rate",
    "beta": "inverse_temperature",
}
PRIOR_DRAW_COUNT = 10_000


@pytest.fixture(scope="module")
def trials(shared):
    return bm.read_trials(shared / "data" / "tidy" / "zorowitz2023_reversal.csv")


@pytest.fixture(scope="module")
def published_means(shared):
    table = pd.read_csv(shared / "reference" / "published" / "zorowitz2023_reversal.csv")
    means = table.pivot(index="subject", columns="parameter", values="mean")
    return means[list(NAMES)].rename(columns=NAMES)


def compute_correlations(title, means, published_means):
    table = pd.DataFrame(
        {name: means.corrwith(published_means, method=name) for name in ("pearson", "spearman")}
    )
    table = table.assign(median=means.median(), sd=means.std(), published_sd=published_means.std())
    print(f"\n{title}\n{table.round(2)}")
    return table


def estimate_means_alone(trials, prior_draws):
    """Return each subject's posterior means, by weighting draws from a prior without a group."""
    positive_rate, negative_rate, beta = prior_draws.T
    # A negative inverse temperature is a positive one with the rewards and the rates exchanged.
    is_negative = beta < 0
    rates = np.where(is_negative, [negative_rate, positive_rate], [positive_rate, negative_rate])
    effects = np.column_stack([*logit(rates.clip(1e-12, 1 - 1e-12)), np.log(abs(beta))])
    log_likelihood = np.empty((len(trials.subjects), len(effects)))
    for reward, is_selected in ((trials.reward, ~is_negative), (1 - trials.reward, is_negative)):
        bound_model = BoundModel(MODEL, trials.assign(reward=reward))
        for subject in bound_model.subjects if is_selected.any() else ():
            log_likelihood[subject, is_selected] = bound_model.sum_log_likelihood(
                effects[is_selected], subject
            )
    means = softmax(log_likelihood, axis=1) @ prior_draws
    return pd.DataFrame(means, list(trials.subjects), list(NAMES.values()))


def test_the_published_priors_give_the_published_means(trials, published_means):
    z = np.random.default_rng(0).normal(size=(3, PRIOR_DRAW_COUNT))
    probits = np.array([z[1] + z[2], z[1] - z[2]])
    rates = expit(0.07056 * probits**3 + 1.5976 * probits)
    means = estimate_means_alone(trials, np.column_stack([*rates, 10 * z[0]]))
    table = compute_correlations("Published priors, each subject alone", means, published_means)
    assert table["pearson"].min() > 0.97


def test_the_default_priors_without_a_group_rank_the_subjects_alike(trials, published_means):
    hierarchy = BoundModel(MODEL, trials).hierarchy
    effects = np.random.default_rng(0).normal(hierarchy.mean, hierarchy.sd, (PRIOR_DRAW_COUNT, 3))
    prior_draws = np.column_stack([expit(effects[:, :2]), np.exp(effects[:, 2])])
    means = estimate_means_alone(trials, prior_draws)
    table = compute_correlations("Default priors, each subject alone", means, published_means)
    assert table["spearman"].min() > 0.8


def test_the_hierarchical_fit_ranks_the_subjects_alike(trials, published_means):
    fit = MODEL.fit(trials, seed=1, progress=False)
    posterior = fit.idata["posterior"].to_dataset()[list(NAMES.values())]
    means = posterior.mean(("chain", "draw")).to_dataframe()
    table = compute_correlations("Default hierarchical fit", means, published_means)
    assert fit.diagnostics.converged
    assert table["spearman"].min() > 0.8
