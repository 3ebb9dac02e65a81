"""A held-out score from marginal likelihoods at draws of the group's parameters.

The draws are weighted towards the posterior that has not seen the held-out responses.
"""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit, log_expit, log_softmax, logsumexp

from bayes_models.common.types import Array


class LogRatios(NamedTuple):
    """One subject's log marginal likelihoods at each draw, minus that of their training trials.

    The two differ only if a held-out response would have changed a later training trial's state.
    """

    observed: Array  # of all the trials, as the fit saw them
    predicted: Array  # of the training trials and the held-out ones


class HeldOutScore(NamedTuple):
    elpd: float
    mcse: float
    pareto_k: float


def smooth_log_weights(log_likelihood: Array) -> tuple[Array, Array]:
    """Return the normalized log weights that remove (unit, draw) `log_likelihood`, and Pareto k."""
    unit_count, draw_count = log_likelihood.shape
    with np.errstate(invalid="ignore"):
        log_weights = log_softmax(-log_likelihood, axis=1)
    pareto_k = np.full(unit_count, np.inf)
    # A tail of equal weights cannot be fitted, and needs no smoothing.
    tail = np.sort(log_likelihood, axis=1)[:, : min(20, draw_count // 5)]
    is_finite = np.isfinite(log_likelihood).all(1)
    has_tail = is_finite & (tail.shape[1] >= 5) & (tail[:, -1:] > tail[:, :1]).any(1)
    pareto_k[is_finite & ~has_tail] = 0.0
    if has_tail.any():
        with np.errstate(all="ignore"):
            log_weights[has_tail], pareto_k[has_tail] = array_stats.psislw(
                log_likelihood[has_tail], axis=-1
            )
    return log_weights, pareto_k


def _compute_sum_variance(terms: Array) -> float:
    """Return the variance of a sum over successive draws, allowing for their autocorrelation."""
    variance = len(terms) * float(terms.var())
    if len(terms) < 8 or not variance > 1e-20:
        return variance
    effective_count = float(array_stats.ess(terms[None], method="mean"))
    return variance * max(len(terms) / effective_count, 1.0)


def estimate_from_fit(ratios: LogRatios) -> HeldOutScore:
    """Estimate the score by Pareto-smoothed importance sampling from the fit to all trials."""
    (log_weights,), (pareto_k,) = smooth_log_weights(ratios.observed[None])
    elpd = logsumexp(log_weights + ratios.predicted)
    weights = np.exp(log_weights)
    variance = _compute_sum_variance(np.exp(log_weights + ratios.predicted - elpd) - weights)
    # The draws cannot show the weight beyond their maximum, whose omission raises the score. This
    # is its mean under the fitted tail, with k capped where that mean would become infinite.
    tail_index = np.clip(np.nan_to_num(pareto_k), 0, 0.95)
    tail_bias = np.log1p(weights.max() * tail_index / (1 - tail_index))
    return HeldOutScore(float(elpd), float(np.sqrt(variance + tail_bias**2)), float(pareto_k))


def estimate_from_fit_and_refit(
    fit_ratios: LogRatios, refit_ratios: LogRatios
) -> tuple[float, float]:
    """Return the score and its Monte Carlo error, by bridge sampling (Meng & Wong 1996).

    The refit's draws alone would give weights as uneven as the fit's. Pooled, both sets have
    bounded weights, and the two posteriors need only overlap.
    """
    fit_draw_count = len(fit_ratios.observed)
    observed, predicted = np.hstack([fit_ratios, refit_ratios])
    # An impossible response has a huge stand-in for ln 0, which would stall the search.
    lower, upper = np.clip([observed.min(), observed.max()], -1e9, 1e9)
    # At the root, expit(observed - offset) is the probability that a draw came from the fit.
    offset = brentq(
        lambda offset: expit(observed - offset).sum() - fit_draw_count, lower - 50, upper + 50
    )
    log_weights = log_softmax(log_expit(offset - observed))
    probability = expit(observed - offset)
    overlap = max((probability * expit(offset - observed)).sum(), 1e-12)
    sampling_variance = sum(map(_compute_sum_variance, np.split(probability, [fit_draw_count])))
    # The second is the asymptotic variance, which stays large if the draws do not overlap.
    variance = max(
        sampling_variance / overlap**2,
        1 / overlap - 1 / fit_draw_count - 1 / len(refit_ratios.observed),
    )
    return float(logsumexp(log_weights + predicted)), float(np.sqrt(variance))
