"""Scores of whole subjects, sessions or later trials, by reweighting the fit to all trials.

Each unit gets the cheapest estimate that is precise: from a quick pass, from more draws and
particles, or else with a refit that lacks that unit alone.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayes_models.common.types import Array
from bayes_models.evaluation.comparison import cross_validation, reweighting
from bayes_models.evaluation.comparison.marginals import HeldOutUnit, MarginalEstimator
from bayes_models.evaluation.comparison.refits import run_refits
from bayes_models.evaluation.comparison.reweighting import HeldOutScore, LogRatios
from bayes_models.evaluation.comparison.scores import MAX_MCSE, MAX_PARETO_K, PredictiveScores
from bayes_models.evaluation.comparison.threads import map_in_threads
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel

# A score's random numbers depend on the fit's seed, the unit and the stage, never on the threads.
_QUICK_STAGE = 0
_THOROUGH_STAGE = 1
_REFIT_STAGE = 2
_QUICK_DRAW_COUNT = 1000
_QUICK_PARTICLE_COUNT = 4
_MAX_QUICK_MCSE = 0.1
_THOROUGH_DRAW_COUNT = 4000
_THOROUGH_PARTICLE_COUNT = 8
_POINTWISE_DRAW_COUNT = 64


class UnitResult(NamedTuple):
    score: HeldOutScore
    # What bridge sampling needs from the fit; None if the score needs no refit.
    estimator: MarginalEstimator | None = None
    ratios: LogRatios | None = None


def score_held_out(
    posterior: Posterior,
    masks: Sequence[NDArray[np.bool_]],
    executor: Executor | None = None,
    cores: int | None = None,
) -> PredictiveScores:
    """Score each subject's trials in each of `masks`, given all other responses of all subjects."""
    units = build_units(posterior.bound_model, masks)
    seed = posterior.settings.get("seed", 0)
    scorer = _UnitScorer(posterior, seed, len(masks))
    results = map_in_threads(lambda index: scorer(units[index], index), range(len(units)), cores)
    unit_scores = [result.score for result in results]
    converged = posterior.diagnostics.converged
    is_refitted = np.array([result.estimator is not None for result in results])
    masks_by_index = {
        int(index): units[index].build_trial_mask() for index in np.flatnonzero(is_refitted)
    }
    for index, refit in run_refits(posterior, masks_by_index, seed, executor, cores).items():
        score, estimator, ratios = results[index]
        assert estimator is not None
        assert ratios is not None
        rng = np.random.default_rng([seed, index, _REFIT_STAGE])
        refit_ratios = estimator.compute_log_ratios(refit.draws, rng, is_refit=True)
        elpd, mcse = reweighting.estimate_from_fit_and_refit(ratios, refit_ratios)
        unit_scores[index] = score._replace(elpd=elpd, mcse=mcse)
        converged &= refit.can_predict
    return _collect_scores(posterior, units, unit_scores, is_refitted, converged)


def build_units(bound_model: BoundModel, masks: Sequence[NDArray[np.bool_]]) -> list[HeldOutUnit]:
    trials = bound_model.trials
    units = []
    for mask in masks:
        has_training = np.bincount(trials.subject, bound_model.is_scored & ~mask) > 0
        training_model = None
        if has_training.any():
            training_trials = cross_validation.hide_responses(bound_model, mask)
            training_model = BoundModel(
                bound_model.model, training_trials, bound_model.design_matrices, is_restored=True
            )
            # Threads share the model, so it is compiled first.
            _ = training_model.bound_likelihood.likelihood
        units += [
            HeldOutUnit(
                bound_model,
                subject,
                mask[trials.get_subject_slice(subject)],
                training_model if has_training[subject] else None,
            )
            for subject in np.unique(trials.subject[mask]).tolist()
        ]
    return units


class _UnitScorer:
    def __init__(self, posterior: Posterior, seed: int, fold_count: int) -> None:
        self.seed = seed
        self.max_quick_mcse = min(_MAX_QUICK_MCSE, MAX_MCSE / fold_count)
        self.quick_draws = posterior.get_draws(_QUICK_DRAW_COUNT)
        self.draws = posterior.get_draws(_THOROUGH_DRAW_COUNT)
        # Bridge sampling needs the fit too, so a refit cannot repair an unconverged one.
        self.can_refit = posterior.diagnostics.can_predict

    def __call__(self, unit: HeldOutUnit, index: int) -> UnitResult:
        rng = np.random.default_rng([self.seed, index, _QUICK_STAGE])
        estimator = MarginalEstimator.from_fit(unit, self.draws, _QUICK_PARTICLE_COUNT, rng, False)
        score = reweighting.estimate_from_fit(estimator.compute_log_ratios(self.quick_draws, rng))
        if score.mcse <= self.max_quick_mcse and score.pareto_k <= MAX_PARETO_K:
            return UnitResult(score)
        rng = np.random.default_rng([self.seed, index, _THOROUGH_STAGE])
        estimator = MarginalEstimator.from_fit(
            unit, self.draws, _THOROUGH_PARTICLE_COUNT, rng, True
        )
        ratios = estimator.compute_log_ratios(self.draws, rng)
        score = reweighting.estimate_from_fit(ratios)
        is_final = score.mcse <= MAX_MCSE or not self.can_refit
        return UnitResult(score) if is_final else UnitResult(score, estimator, ratios)


def _compute_trial_profile(bound_model: BoundModel, effects: Array, subject: int) -> Array:
    """Return each trial's log predictive density under the fit to all trials."""
    log_likelihood = np.concatenate(list(bound_model.iterate_log_likelihood(effects, subject)))
    return logsumexp(log_likelihood, axis=0, b=1 / len(effects))


def _collect_scores(
    posterior: Posterior,
    units: Sequence[HeldOutUnit],
    unit_scores: Sequence[HeldOutScore],
    is_refitted: NDArray[np.bool_],
    converged: bool,
) -> PredictiveScores:
    bound_model = posterior.bound_model
    trials = bound_model.trials
    effects = posterior.compute_effects(_POINTWISE_DRAW_COUNT)
    elpd = np.full(len(trials), np.nan)
    unit_index = np.zeros(len(trials), np.intp)
    for index, (unit, score) in enumerate(zip(units, unit_scores, strict=True)):
        subject_slice = trials.get_subject_slice(unit.subject)
        profile = _compute_trial_profile(bound_model, effects[unit.subject], unit.subject)
        profile = profile[unit.is_held_out]
        elpd[subject_slice][unit.is_held_out] = profile - profile.mean() + score.elpd / len(profile)
        unit_index[subject_slice][unit.is_held_out] = index
    subject = np.array([unit.subject for unit in units])
    subject_count = len(trials.subjects)
    _, mcse, pareto_k = np.transpose(unit_scores)
    max_pareto_k = np.full(subject_count, np.nan)
    np.fmax.at(max_pareto_k, subject, pareto_k)
    return PredictiveScores(
        elpd=elpd,
        unit=unit_index,
        converged=converged,
        high_k_count=int(((pareto_k > MAX_PARETO_K) & ~is_refitted).sum()),
        # A subject's units share the fit's draws, so their errors may not cancel.
        mcse=np.bincount(subject, mcse, subject_count).astype(float),
        pareto_k=max_pareto_k,
        is_refitted=np.bincount(subject, is_refitted, subject_count) > 0,
    )
