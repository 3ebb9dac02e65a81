"""Model recovery: how often each model is ranked first on data simulated from each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.evaluation.comparison import ranking, verdicts
from bayes_models.evaluation.intervals import attach_metadata
from bayes_models.evaluation.study_statistics import compute_confusion_matrix
from bayes_models.inference.posterior import Posterior
from bayes_models.studies.runner import Runner, RunResult
from bayes_models.studies.scenario import Scenario

# These are also keys of the checkpoint files.
_COMPARISON_COLUMNS = ("elpd_diff", "dse", "verdict", "held_out")


def validate_comparison(scenarios: Mapping[str, Scenario], holdout: str) -> None:
    """Raise `InputError` for a comparison that would fail in every run."""
    ranking.validate_holdout(holdout)
    if len({scenario.bind_model().inputs.observed_name for scenario in scenarios.values()}) > 1:
        raise InputError("Compare models of choices, or of stated probabilities, but not both.")


def compare_fits(posteriors: Mapping[str, Posterior], holdout: str) -> pd.DataFrame:
    """Run `compare` with its defaults, and return its rows in the order of `posteriors`."""
    # A worker has one core.
    return ranking.compare_posteriors(posteriors, holdout, cores=1).ranking.loc[list(posteriors)]


@dataclass(frozen=True)
class ModelRecoveryTask:
    true_model_name: str
    scenarios: Mapping[str, Scenario]
    holdout: str

    def describe_inputs(self) -> dict[str, Any]:
        description = self.scenarios[self.true_model_name].describe_inputs()
        return description | {"name": self.true_model_name, "holdout": self.holdout}

    def __call__(self, seed: np.random.SeedSequence) -> RunResult:
        rng = np.random.default_rng(seed)
        trials = self.scenarios[self.true_model_name].simulate_responses(rng).trials
        posteriors = {
            name: scenario.fit_model(trials, rng) for name, scenario in self.scenarios.items()
        }
        table = compare_fits(posteriors, self.holdout)
        values = {column: table[column].tolist() for column in _COMPARISON_COLUMNS}
        return RunResult.from_values(table["converged"].all(), values)


def recover_models(
    scenarios: Mapping[str, Scenario], holdout: str, runner: Runner
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each true model, run and fitted model, and the confusion matrix."""
    validate_comparison(scenarios, holdout)
    names = list(scenarios)
    tasks = [ModelRecoveryTask(name, scenarios, holdout) for name in names]
    runs_by_model, notes = runner.run_tasks("model recovery", tasks)
    run_tables = [
        pd.DataFrame(
            {"true_model": true_model_name, "run": run_number, "fitted_model": names}
            | {column: run.values.get(column, np.nan) for column in _COMPARISON_COLUMNS}
            | {"status": run.status}
        )
        for true_model_name, runs in zip(names, runs_by_model, strict=True)
        for run_number, run in enumerate(runs, 1)
    ]
    table = pd.concat(run_tables, ignore_index=True)
    confusion_matrix = compute_confusion_matrix(table)
    for name in names:
        rival_rows = table[(table["true_model"] == name) & (table["fitted_model"] != name)]
        is_worse = rival_rows["verdict"] == verdicts.WORSE
        decisive_rate = is_worse.groupby(rival_rows["run"]).all().mean()
        notes.append(
            f"On its own data {name} predicted best in {confusion_matrix.loc[name, name]:.0%} of "
            f"runs, and was clearly better than every other in {decisive_rate:.0%}."
        )
    return attach_metadata(table, "confusion", notes), confusion_matrix
