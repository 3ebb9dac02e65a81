"""Scores by subject match true refits, and take less time than the fits."""

import time
from dataclasses import replace

import numpy as np
import pytest
from model_cases import MODEL_CASES
from scipy import stats
from scipy.special import logsumexp, softmax

import bayes_models as bm
from bayes_models.evaluation.comparison import cross_validation, held_out
from bayes_models.inference.fitting import SamplerConfig
from bayes_models.specification.bound_model import BoundModel

pytestmark = [
    pytest.mark.validate,
    pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning"),
]

PARTICLE_COUNTS = (2000, 2000, 2000, 10_000)
TOLERANCE = 0.5


def compute_group_density(hierarchy, subject, group_draws, particles):
    """Return (particle, start): the log density of a new subject, averaged over `group_draws`."""
    means = hierarchy.compute_expected_effects(group_draws, hierarchy.between[[subject]])[:, 0]
    scales = hierarchy.get_offset_scale(group_draws)
    novice_probability = hierarchy.compute_novice_probability(group_draws)
    start_probabilities = np.column_stack([1 - novice_probability, novice_probability])
    if not hierarchy.has_start_mixture:
        start_probabilities = np.ones((len(means), 1))
    constants = stats.norm.logpdf(0, means, scales).sum(1)
    chunks = []
    for chunk in np.array_split(particles, 12):
        log_density = chunk @ (means / scales**2).T - chunk**2 @ (0.5 / scales**2).T + constants
        maximum = log_density.max(1, keepdims=True)
        density = np.exp(log_density - maximum) @ start_probabilities / len(means)
        chunks.append(np.log(density) + maximum)
    return np.vstack(chunks)


def integrate_subject(bound_model, subject, group_draws, fit_effects):
    """Return the log of the subject's mean marginal likelihood over `group_draws`, and its error.

    This shares no code with the package's importance sampler. The particles come from the group and
    from a t that starts around `fit_effects`, and each is evaluated under every draw of the group.
    """
    rng = np.random.default_rng(0)
    hierarchy = bound_model.hierarchy
    between = hierarchy.between[subject]
    particles = fit_effects
    weights = np.ones(len(particles))
    for particle_count in PARTICLE_COUNTS:
        mean = np.average(particles, axis=0, weights=weights)
        proposal = stats.multivariate_t(mean, np.cov(particles.T, aweights=weights), df=8, seed=rng)
        from_group = hierarchy.sample_new_effects(group_draws, between, rng)[:, : len(mean)]
        from_group = rng.permutation(from_group)[: particle_count // 5]
        particles = np.vstack([proposal.rvs(particle_count - len(from_group)), from_group])
        group_proportion = len(from_group) / particle_count
        log_prior = compute_group_density(hierarchy, subject, group_draws, particles)
        log_proposal = np.logaddexp(
            np.log1p(-group_proportion) + proposal.logpdf(particles),
            np.log(group_proportion) + logsumexp(log_prior, axis=1),
        )
        log_likelihood = bound_model.sum_log_likelihood_by_start(particles, subject)
        log_weights = logsumexp(log_likelihood + log_prior, axis=1) - log_proposal
        weights = softmax(log_weights)
        error = np.sqrt((weights**2).sum())
        # Truncation keeps a few large weights from collapsing the next proposal.
        weights = np.minimum(weights, np.sort(weights)[-100])
    return logsumexp(log_weights) - np.log(len(log_weights)), error


def assert_scores_match_a_refit(name, model, trials):
    """Refit without the subject whose score has the highest Monte Carlo error."""
    start_time = time.process_time()
    posterior = model.fit(trials, seed=1, cores=1, progress=False).posterior
    fit_seconds = time.process_time() - start_time
    bound_model = posterior.bound_model
    (is_later,) = cross_validation.build_folds(bound_model, "later", 0.7, 1)
    scores = {}
    seconds = {}
    for holdout, mask in {"subjects": bound_model.is_scored, "later": is_later}.items():
        start_time = time.process_time()
        scores[holdout] = held_out.score_held_out(posterior, [mask], cores=1)
        seconds[holdout] = time.process_time() - start_time
    subject = int(scores["subjects"].mcse.argmax())
    is_subject = trials.subject == subject
    config = SamplerConfig(seed=2, cores=1, is_for_prediction=True)
    group_draws = cross_validation.refit_without(
        posterior.model, trials, is_subject, config
    ).get_draws()
    effects = posterior.compute_effects()[subject][:, : bound_model.hierarchy.effect_count]
    training_model = BoundModel(
        posterior.model, cross_validation.hide_responses(bound_model, is_later)
    )
    (total, total_error), (earlier, earlier_error) = (
        integrate_subject(integrated_model, subject, group_draws, effects)
        for integrated_model in (bound_model, training_model)
    )
    errors = []
    print(
        f"\n{name}: {effects.shape[1]} effects, fitted in {fit_seconds:.1f} s; the reference has "
        f"errors of {total_error:.2f} and {earlier_error:.2f}"
    )
    for holdout, expected in {"subjects": total, "later": total - earlier}.items():
        score = scores[holdout]
        errors.append(np.nansum(score.elpd[is_subject]) - expected)
        print(
            f"  {holdout}: error {errors[-1]:+.2f}, mcse {score.mcse[subject]:.2f}, k "
            f"{score.pareto_k[subject]:.2f}; {score.is_refitted.sum()} refits, "
            f"{seconds[holdout]:.1f} s"
        )
    assert np.abs(errors).max() < TOLERANCE
    assert seconds["subjects"] < fit_seconds


@pytest.mark.parametrize("name", MODEL_CASES)
def test_simulated_group(name):
    # The subjects are alike, so the spreads are near 0.
    case = MODEL_CASES[name]
    model = replace(case.model, start="auto") if name == "TwoChoice" else case.model
    assert_scores_match_a_refit(name, model, case.simulate_trials(subjects=6, trials=150))


def test_group_with_many_effects():
    design = bm.designs.bernoulli(8, 250, p=[0.2] * 5, seed=0)
    model = bm.Recognition(start="asymptote", similarity="symmetric")
    trials = model.simulate(design, theta=0.1, eta=0.2, seed=0)
    assert_scores_match_a_refit("Recognition", model, trials)


NORTON_SUBSET = "subject <= 's06' and trial <= 250"
LOCKE_SUBSET = "subject <= 's06' and session <= 3 and trial <= 300"
REAL_DATA_CASES = {
    "norton static": ("norton2019", None, bm.StaticChoice()),
    "norton criterion": ("norton2019", None, bm.CriterionLearning()),
    "norton prior": ("norton2019", None, bm.LearnedPrior()),
    "norton history": ("norton2019", None, bm.HistoryRegression()),
    "norton drift": ("norton2019", None, bm.Drift()),
    "norton kernel": ("norton2019", NORTON_SUBSET, bm.KernelLearner()),
    "norton hybrid": ("norton2019", NORTON_SUBSET, bm.Hybrid()),
    "locke two-choice": ("locke2020", LOCKE_SUBSET, bm.TwoChoice()),
    "locke contingent": ("locke2020", LOCKE_SUBSET, bm.ResponseContingent()),
    "locke criterion": ("locke2020", LOCKE_SUBSET, bm.CriterionLearning(bias="1 + p_right")),
    "locke hybrid": ("locke2020", LOCKE_SUBSET, bm.Hybrid()),
}


@pytest.mark.parametrize("name", REAL_DATA_CASES)
def test_real_group(shared, name):
    dataset_name, where, model = REAL_DATA_CASES[name]
    trials = bm.read_trials(shared / "data" / "tidy" / f"{dataset_name}.csv", where=where)
    assert_scores_match_a_refit(name, model, trials)
