"""Leave-one-trial-out cross-validation, by Pareto-smoothed importance sampling (PSIS-LOO)."""

import math

import numpy as np
from scipy.special import logsumexp

from bayes_models.common.types import Array
from bayes_models.evaluation.comparison.reweighting import smooth_log_weights
from bayes_models.evaluation.comparison.scores import MAX_PARETO_K, PredictiveScores
from bayes_models.evaluation.comparison.threads import map_in_threads
from bayes_models.inference.posterior import Posterior

_MAX_SMOOTHED_VALUE_COUNT = 10_000_000


def compute_loo(posterior: Posterior, cores: int | None = None) -> PredictiveScores:
    """Compute PSIS-LOO in batches, without holding a (draw, trial) array.

    Smoothing changes only large weights, so ArviZ gets only the trials that have one. That also
    excludes the trials whose likelihood is equal in every draw, on which it would fail.
    """
    bound_model = posterior.bound_model
    draws = posterior.get_draws()

    def compute_weight_statistics(subject: int) -> tuple[Array, Array, Array]:
        """Return the effects, and the sum and the maximum of each trial's importance weights."""
        effects = bound_model.hierarchy.compute_subject_effects(draws, subject)
        weight_sum = np.zeros(1)
        max_weight = np.zeros(1)
        with np.errstate(over="ignore"):
            for batch in bound_model.iterate_log_likelihood(effects, subject):
                weights = np.exp(np.negative(batch, out=batch), out=batch)
                weight_sum = weight_sum + weights.sum(0)
                max_weight = np.maximum(max_weight, weights.max(0))
        return effects, weight_sum, max_weight

    weight_statistics = map_in_threads(compute_weight_statistics, bound_model.subjects, cores)
    elpd = np.empty(len(bound_model.trials))
    high_k_count = 0
    max_pareto_k = np.full(len(bound_model.subjects), np.nan)
    for subject, (effects, weight_sum, max_weight) in enumerate(weight_statistics):
        draw_count = len(effects)
        subject_elpd = elpd[bound_model.trials.get_subject_slice(subject)]
        subject_elpd[:] = -np.log(weight_sum / draw_count)
        smoothed_indices = np.flatnonzero(~(max_weight < weight_sum * max(3 / draw_count, 1 / 400)))
        if not len(smoothed_indices):
            continue
        chunk_count = math.ceil(len(smoothed_indices) * draw_count / _MAX_SMOOTHED_VALUE_COUNT)
        for indices in np.array_split(smoothed_indices, min(chunk_count, len(smoothed_indices))):
            batches = bound_model.iterate_log_likelihood(effects, subject)
            log_likelihood = np.concatenate([batch[:, indices] for batch in batches]).T
            subject_elpd[indices], pareto_k = compute_smoothed_elpd(log_likelihood)
            high_k_count += int((~(pareto_k <= MAX_PARETO_K)).sum())
            max_pareto_k[subject] = np.fmax.reduce(pareto_k, initial=max_pareto_k[subject])
    return PredictiveScores(
        elpd=np.where(bound_model.is_scored, elpd, np.nan),
        unit=np.arange(len(elpd)),
        converged=posterior.diagnostics.converged,
        high_k_count=high_k_count,
        mcse=np.full(len(max_pareto_k), np.nan),
        pareto_k=max_pareto_k,
        is_refitted=np.zeros(len(max_pareto_k), bool),
    )


def compute_smoothed_elpd(log_likelihood: Array) -> tuple[Array, Array]:
    """Return each trial's elpd and Pareto k, from (trial, draw) `log_likelihood`."""
    log_weights, pareto_k = smooth_log_weights(log_likelihood)
    is_impossible = np.isneginf(log_likelihood).any(1)
    return np.where(is_impossible, -np.inf, logsumexp(log_weights + log_likelihood, 1)), pareto_k
