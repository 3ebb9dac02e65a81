"""Run seeded tasks, checkpoint each result, and count failures."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

from bayes_models.common import workers
from bayes_models.common.errors import InputError
from bayes_models.common.validation import validate_integer
from bayes_models.evaluation.study_statistics import CONVERGED, FAILED, UNCONVERGED
from bayes_models.studies import checkpoint


def get_status(converged: bool) -> str:
    return CONVERGED if converged else UNCONVERGED


class RunResult(NamedTuple):
    """`values` are numbers, strings or lists of them. A failed run has a `reason` instead."""

    status: str
    values: dict[str, Any]
    reason: str = ""

    @classmethod
    def from_values(cls, converged: bool, values: Mapping[str, Any]) -> RunResult:
        builtin_values = {name: np.asarray(value).tolist() for name, value in values.items()}
        return cls(get_status(converged), builtin_values)


class _RunKey(NamedTuple):
    task_index: int
    run_index: int

    @property
    def file_name(self) -> str:
        return f"{self.task_index}-{self.run_index + 1:04d}.json"


class Task(Protocol):
    def __call__(self, seed: np.random.SeedSequence, /) -> RunResult: ...

    def describe_inputs(self) -> dict[str, Any]:
        """Return the manifest entries: everything that a run depends on, except the seed."""


@dataclass(frozen=True)
class Runner:
    run_count: int
    seed: int | None
    output_directory: str | os.PathLike[str] | None
    executor: Executor | None
    show_progress: bool

    def __post_init__(self) -> None:
        validate_integer("runs", self.run_count, 1)

    def run_tasks(
        self, study_name: str, tasks: Sequence[Task]
    ) -> tuple[list[list[RunResult]], list[str]]:
        """Return each task's results, and notes with the seed and the counts by status.

        Run n of every task has the same seed: common random numbers reduce the variance of the
        differences between tasks. Failed runs are not saved, so a resumed study retries them.
        """
        task_inputs = [task.describe_inputs() for task in tasks]
        description = {"study": study_name} | {
            name: [inputs[name] for inputs in task_inputs] for name in task_inputs[0]
        }
        run_directory, seed = checkpoint.open_checkpoint_directory(
            self.output_directory, description, self.seed
        )
        keys = [
            _RunKey(task_index, run_index)
            for run_index in range(self.run_count)
            for task_index in range(len(tasks))
        ]
        results = {
            key: result
            for key in keys
            if run_directory and (result := _load_result(run_directory / key.file_name))
        }
        functions = [workers.serialize_function(task) for task in tasks]
        calls = {
            key: workers.Call(
                functions[key.task_index], np.random.SeedSequence(seed, spawn_key=(key.run_index,))
            )
            for key in keys
            if key not in results
        }

        def record_result(key: _RunKey, result: RunResult | workers.Failure) -> str:
            if isinstance(result, workers.Failure):
                result = RunResult(FAILED, {}, result.reason)
            elif run_directory:
                _save_result(run_directory / key.file_name, result)
            results[key] = result
            return result.status

        self.execute_calls(
            study_name, calls, record_result, [result.status for result in results.values()]
        )
        ordered_results = [results[key] for key in keys]
        if all(result.status == FAILED for result in ordered_results):
            raise InputError(f"Every run failed. The first failed with {ordered_results[0].reason}")
        results_by_task = [ordered_results[index :: len(tasks)] for index in range(len(tasks))]
        return results_by_task, _describe_results(ordered_results, seed)

    def execute_calls[Key: Hashable](
        self,
        title: str,
        calls: Mapping[Key, workers.Call],
        record_result: Callable[[Key, Any], str],
        resumed_statuses: Sequence[str],
    ) -> None:
        """Execute `calls` with a progress bar. `record_result` returns each result's status."""
        status_counts = Counter(resumed_statuses)
        resumed_count = len(resumed_statuses)
        with (
            tqdm(
                total=resumed_count + len(calls),
                initial=resumed_count,
                desc=title,
                unit="run",
                disable=not self.show_progress,
            ) as progress_bar,
            closing(workers.iterate_results(calls, self.executor)) as results,
        ):
            for key, result in results:
                status_counts[record_result(key, result)] += 1
                progress_bar.set_postfix_str(_format_status_counts(status_counts), refresh=False)
                progress_bar.update()


def _save_result(path: Path, result: RunResult) -> None:
    content = {"status": result.status, "values": result.values, "reason": result.reason}
    checkpoint.write_json(path, content)


def _load_result(path: Path) -> RunResult | None:
    content = checkpoint.read_json(path)
    if content is None or set(content) != {"status", "values", "reason"}:
        return None
    return RunResult(content["status"], content["values"], content["reason"])


def _format_status_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in (CONVERGED, UNCONVERGED, FAILED))


def _describe_results(results: Sequence[RunResult], seed: int) -> list[str]:
    status_counts = Counter(result.status for result in results)
    reason_counts = Counter(result.reason for result in results if result.status == FAILED)
    notes = [f"{len(results)} runs from seed {seed}: {_format_status_counts(status_counts)}."]
    if status_counts[UNCONVERGED]:
        notes.append("Runs that did not converge count in every figure; more draws= may cure them.")
    return notes + [
        f"{count} failed with {reason}" for reason, count in reason_counts.most_common(3)
    ]
