"""Design planning: each design's precision, and its power to reject a rival model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.evaluation.comparison import verdicts
from bayes_models.evaluation.intervals import PROBABILITY, attach_metadata
from bayes_models.evaluation.study_statistics import FAILED, UNCONVERGED
from bayes_models.inference.posterior import Posterior
from bayes_models.studies import confusion, recovery
from bayes_models.studies.runner import Runner, RunResult
from bayes_models.studies.scenario import Scenario, Simulation
from bayes_models.trials import Trials, read_trials

type Schedule = Callable[..., Trials] | Trials
type DesignSizes = int | Sequence[int] | None


def iterate_designs(
    schedules: Mapping[str, Schedule], subjects: DesignSizes, trials: DesignSizes
) -> Iterator[tuple[str, Trials]]:
    """Yield (name, design): a function's for each combination of sizes, and `Trials` unchanged."""
    arguments = {"subjects": subjects, "trials": trials}
    sizes = {
        name: np.ravel(value).tolist() for name, value in arguments.items() if value is not None
    }
    if not schedules or not all(sizes.values()):
        raise InputError(
            "There are no designs: schedules, subjects= and trials= must not be empty."
        )
    if sizes and not any(map(callable, schedules.values())):
        raise InputError(
            "subjects= and trials= cannot resize an existing design. Pass a function that takes "
            "them, such as bm.designs.bernoulli."
        )
    for name, schedule in schedules.items():
        if not callable(schedule):
            yield name, read_trials(schedule)
            continue
        for combination in product(*sizes.values()):
            yield name, read_trials(schedule(**dict(zip(sizes, combination, strict=True))))


@dataclass(frozen=True)
class PlanningTask(recovery.RecoveryTask):
    rival: Scenario | None
    holdout: str

    def describe_inputs(self) -> dict[str, Any]:
        rival_fingerprint = self.rival.describe_inputs()["model"] if self.rival else None
        return super().describe_inputs() | {"rival": rival_fingerprint, "holdout": self.holdout}

    def evaluate_fit(
        self, simulation: Simulation, posterior: Posterior, rng: np.random.Generator
    ) -> RunResult:
        recovery_result = super().evaluate_fit(simulation, posterior, rng)
        if self.rival is None:
            return recovery_result
        posteriors = {"model": posterior, "rival": self.rival.fit_model(simulation.trials, rng)}
        table = confusion.compare_fits(posteriors, self.holdout)
        is_rival_worse = table.loc["rival", "verdict"] == verdicts.WORSE
        values = recovery_result.values | {"told_apart": is_rival_worse}
        return RunResult.from_values(table["converged"].all(), values)


def plan_design(
    cases: Sequence[tuple[str, Scenario, Scenario | None]], holdout: str, runner: Runner
) -> pd.DataFrame:
    """Run a recovery study for each case: (schedule name, model's scenario, rival's or None)."""
    tasks = []
    for _, scenario, rival in cases:
        confusion.validate_comparison({"model": scenario, "rival": rival or scenario}, holdout)
        tasks.append(PlanningTask(scenario, scenario.build_parameter_index(), rival, holdout))
    runs_by_design, notes = runner.run_tasks("design planning", tasks)
    schedule_names = [name for name, _, _ in cases]
    summaries = list(map(_summarize_design, schedule_names, tasks, runs_by_design, strict=True))
    notes.append(
        f"width is the mean width of the {PROBABILITY:.0%} interval, error the root mean square of "
        "estimate less truth, and trials each subject's number."
    )
    if tasks[0].rival:
        notes.append(
            "told_apart is the share of all runs in which compare() calls the rival worse. Its "
            f"standard error is up to {0.5 / runner.run_count**0.5:.2f}."
        )
    return attach_metadata(pd.concat(summaries, ignore_index=True), "planning", notes)


def _summarize_design(
    schedule_name: str, task: PlanningTask, runs: Sequence[RunResult]
) -> pd.DataFrame:
    design = task.scenario.design
    subject_count = len(design.subjects)
    run_table = recovery.tabulate_runs(task.parameter_index.keys, runs)
    summary = recovery.summarize_recovery(run_table).drop(columns="n")
    design_columns = {
        "schedule": schedule_name,
        "subjects": subject_count,
        "trials": round(len(design) / subject_count),
    }
    table = pd.DataFrame(design_columns, summary.index).join(summary)
    if task.rival:
        table["told_apart"] = np.mean([run.values.get("told_apart", False) for run in runs])
    statuses = [run.status for run in runs]
    return table.assign(
        runs=len(runs), not_converged=statuses.count(UNCONVERGED), failed=statuses.count(FAILED)
    )
