"""Parameter recovery: simulate, fit, and compare each estimate with its true value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import PROBABILITY, attach_metadata, compute_interval
from bayes_models.evaluation.study_statistics import is_covered
from bayes_models.inference.posterior import Posterior
from bayes_models.studies.parameter_index import ParameterIndex
from bayes_models.studies.runner import Runner, RunResult
from bayes_models.studies.scenario import Scenario, Simulation

# These are also keys of the checkpoint files.
_ESTIMATE_COLUMNS = ("truth", "mean", "lower", "upper")


@dataclass(frozen=True)
class RecoveryTask:
    scenario: Scenario
    parameter_index: ParameterIndex

    def describe_inputs(self) -> dict[str, Any]:
        return self.scenario.describe_inputs()

    def __call__(self, seed: np.random.SeedSequence) -> RunResult:
        rng = np.random.default_rng(seed)
        simulation = self.scenario.simulate_responses(rng)
        posterior = self.scenario.fit_model(simulation.trials, rng)
        return self.evaluate_fit(simulation, posterior, rng)

    def evaluate_fit(
        self, simulation: Simulation, posterior: Posterior, rng: np.random.Generator
    ) -> RunResult:
        truth = self.parameter_index.flatten_truth(simulation.compute_truth())
        parameter_draws = self.parameter_index.flatten_posterior(posterior.idata)
        values = compute_estimates(truth, parameter_draws) | get_run_diagnostics(posterior)
        return RunResult.from_values(posterior.diagnostics.converged, values)


def compute_estimates(truth: Array, posterior: Array) -> dict[str, Array]:
    """Return `truth` with the mean and interval of `posterior`, (chain, draw, parameter)."""
    draws = posterior.reshape(-1, len(truth))
    return dict(
        zip(_ESTIMATE_COLUMNS, (truth, draws.mean(0), *compute_interval(draws)), strict=True)
    )


def get_run_diagnostics(posterior: Posterior) -> dict[str, Any]:
    return {
        "r_hat": posterior.diagnostics.r_hat,
        "ess_bulk": posterior.diagnostics.ess_bulk,
        "divergences": posterior.diagnostics.divergences,
    }


def tabulate_runs(keys: pd.DataFrame, runs: Sequence[RunResult]) -> pd.DataFrame:
    """Return a row for each run and each key that has a true value. A failed run's rows are NaN."""
    table = pd.concat([keys] * len(runs), ignore_index=True)
    table.insert(0, "run", np.arange(1, len(runs) + 1).repeat(len(keys)))
    for column in next((run.values for run in runs if run.values), _ESTIMATE_COLUMNS):
        run_values = [np.broadcast_to(run.values.get(column, np.nan), len(keys)) for run in runs]
        table[column] = np.concatenate(run_values)
    table["status"] = np.repeat([run.status for run in runs], len(keys))
    has_truth = table["truth"].notna().to_numpy().reshape(len(runs), -1).any(0)
    return table[np.tile(has_truth | ~has_truth.any(), len(runs))].reset_index(drop=True)


def summarize_recovery(table: pd.DataFrame) -> pd.DataFrame:
    """Return the accuracy and precision of each parameter, at the subject and group levels."""

    def compute_statistics(rows: pd.DataFrame) -> pd.Series:
        errors = rows["mean"] - rows["truth"]
        has_variance = min(rows["truth"].nunique(), rows["mean"].nunique()) > 1
        return pd.Series(
            {
                "bias": errors.mean(),
                "error": (errors**2).mean() ** 0.5,
                "correlation": rows["truth"].corr(rows["mean"]) if has_variance else np.nan,
                "coverage": is_covered(rows).mean(),
                "width": (rows["upper"] - rows["lower"]).mean(),
                "n": errors.count(),
            }
        )

    by_parameter = table.groupby(["level", "parameter"], sort=False)
    return by_parameter.apply(compute_statistics).astype({"n": int}).reset_index()


def recover(scenario: Scenario, runner: Runner) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of estimates and its summary."""
    task = RecoveryTask(scenario, scenario.build_parameter_index())
    (runs,), notes = runner.run_tasks("recovery", [task])
    table = tabulate_runs(task.parameter_index.keys, runs)
    summary = summarize_recovery(table)
    if omitted_names := set(task.parameter_index.keys["parameter"]) - set(table["parameter"]):
        notes.append(f"The given values leave no truth for {', '.join(sorted(omitted_names))}.")
    notes += [
        f"lower and upper bound {PROBABILITY:.0%} of the posterior. Bias is the mean of estimate "
        "less truth, and error its root mean square.",
        *(
            f"{row.parameter} ({row.level}): bias {row.bias:+.2g}, error {row.error:.2g}, "
            + ("" if np.isnan(row.correlation) else f"correlation {row.correlation:.2f}, ")
            + f"coverage {row.coverage:.0%}."
            for row in summary.itertuples()
        ),
    ]
    return attach_metadata(table, "recovery", notes), summary
