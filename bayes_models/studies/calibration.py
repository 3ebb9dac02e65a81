"""Simulation-based calibration: a prior draw has a uniform rank among its posterior's draws."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import PROBABILITY, attach_metadata
from bayes_models.evaluation.study_statistics import (
    FAILED,
    KEY_COLUMNS,
    SIGNIFICANCE_LEVEL,
    compute_uniformity_tests,
    is_covered,
)
from bayes_models.evaluation.summary import is_start_indicator
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.studies import recovery
from bayes_models.studies.parameter_index import sum_log_likelihood
from bayes_models.studies.runner import Runner, RunResult
from bayes_models.studies.scenario import Scenario, Simulation

LOG_LIKELIHOOD = "log_likelihood"
_MIN_THINNED_DRAWS = 9


class CalibrationTask(recovery.RecoveryTask):
    def evaluate_fit(
        self, simulation: Simulation, posterior: Posterior, rng: np.random.Generator
    ) -> RunResult:
        truth = self.parameter_index.flatten_truth(simulation.compute_truth())
        parameter_draws = self.parameter_index.flatten_posterior(posterior.idata)
        # A posterior that ignores data still gives uniform parameter ranks, so the log-likelihood
        # is ranked too.
        true_model = BoundModel(simulation.bound_model.model, simulation.trials)
        truth = np.append(truth, sum_log_likelihood(true_model, simulation.draws))
        log_likelihood = sum_log_likelihood(posterior.bound_model, posterior.get_draws())
        parameter_draws = np.concatenate(
            [parameter_draws, log_likelihood.reshape(*parameter_draws.shape[:2], 1)], axis=-1
        )
        values = recovery.compute_estimates(truth, parameter_draws)
        values["rank"] = compute_ranks(truth, parameter_draws, rng)
        return RunResult.from_values(
            posterior.diagnostics.converged,
            values | recovery.get_run_diagnostics(posterior),
        )


def compute_ranks(truth: Array, posterior: Array, rng: np.random.Generator) -> Array:
    """Return the rank in [0, 1) of each true value in `posterior`, (chain, draw, parameter).

    Draws are thinned to half their effective sample size, since autocorrelation inflates the
    frequency of extreme ranks. Uniform jitter, over ties and between adjacent ranks, makes the
    rank continuous and exactly uniform for any number of draws.
    """
    draws_by_parameter = np.moveaxis(posterior, -1, 0)
    draw_count = draws_by_parameter[0].size
    with np.errstate(all="ignore"):
        ess = np.nan_to_num(array_stats.ess(draws_by_parameter, method="bulk"), nan=draw_count)
    min_count = min(_MIN_THINNED_DRAWS, draw_count)
    thinned_counts = np.clip(np.minimum(ess, draw_count) / 2, min_count, draw_count).astype(int)
    ranks = np.empty(len(truth))
    for index, (draws, thinned_count) in enumerate(
        zip(draws_by_parameter, thinned_counts, strict=True)
    ):
        thinned_draws = draws.ravel()[np.linspace(0, draw_count - 1, thinned_count, dtype=int)]
        less_count = (thinned_draws < truth[index]).sum()
        tie_count = (thinned_draws == truth[index]).sum()
        ranks[index] = (less_count + rng.random() * (tie_count + 1)) / (thinned_count + 1)
    return ranks


def calibrate(scenario: Scenario, runner: Runner) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of ranks and the table of uniformity tests."""
    task = CalibrationTask(scenario, scenario.build_parameter_index())
    (runs,), notes = runner.run_tasks("calibration", [task])
    likelihood_key = pd.DataFrame(
        [("data", None, LOG_LIKELIHOOD)], columns=KEY_COLUMNS, dtype=object
    )
    keys = pd.concat([task.parameter_index.keys, likelihood_key], ignore_index=True)
    table = recovery.tabulate_runs(keys, runs)
    tests = compute_uniformity_tests(table)
    min_p_test = tests.loc[tests["p"].idxmin()]
    failed_names = ", ".join(tests.loc[~tests["passed"], "parameter"].unique())
    # The interval of a binary indicator covers more than its nominal probability.
    coverage = is_covered(
        table[(table["parameter"] != LOG_LIKELIHOOD) & ~is_start_indicator(table)]
    ).mean()
    notes += [
        f"Not calibrated: the ranks of {failed_names} are not uniform."
        if failed_names
        else "No departure from uniform ranks was found.",
        f"The least p of {len(tests)} tests is {min_p_test['p']:.2g}, for "
        f"{min_p_test['parameter']}, or {min_p_test['corrected_p']:.2g} corrected for their "
        f"number; below {SIGNIFICANCE_LEVEL} fails.",
        f"{PROBABILITY:.0%} intervals cover {coverage:.1%} of the true values.",
    ]
    if any(run.status == FAILED for run in runs):
        notes.append("Failed runs have no ranks, and the others need not be uniform without them.")
    return attach_metadata(table, "calibration", notes), tests
