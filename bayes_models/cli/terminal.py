"""The progress and the findings of an analysis, in the terminal."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich import progress
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from bayes_models.common.progress import listen_to_progress
from bayes_models.report.finding import Finding


def _create_console(*, stderr: bool = False) -> Console:
    # Users' labels must not be read as markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class TerminalProgress:
    """Prints a line for each finished step, and on a terminal, live bars for the present one."""

    def __init__(self) -> None:
        console = _create_console(stderr=True)
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[count]}"),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._steps = self._display.add_task("Preparing", total=None, count="")
        self._activity = self._display.add_task("", visible=False, count="")
        self._step_count = 0
        self._step_number = 0

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def add_steps(self, step_count: int) -> None:
        self._step_count += step_count
        self._display.update(self._steps, total=self._step_count)

    @contextmanager
    def track_step(self, description: str) -> Iterator[None]:
        self._step_number += 1
        count = f"step {self._step_number} of {self._step_count}"
        self._display.update(self._steps, description=description, count=count)
        start_time = time.monotonic()
        with listen_to_progress(self._show_activity):
            yield
        self._display.advance(self._steps)
        self._display.reset(self._activity, visible=False)
        duration = timedelta(seconds=round(time.monotonic() - start_time))
        self._display.console.print(f"{description}: done in {duration} ({count})", soft_wrap=True)

    def _show_activity(self, name: str, completed_count: int, total_count: int) -> None:
        if completed_count >= total_count:
            # The step goes on, with work that is not measured.
            self._display.reset(self._activity, visible=False)
            return
        self._display.update(
            self._activity,
            description=f"  {name}",
            completed=completed_count,
            total=total_count,
            count=f"{completed_count / total_count:.0%}",
            visible=True,
        )


def print_findings(findings: Sequence[Finding], report_path: Path) -> None:
    """Print each question with its short answer. The details are in the report."""
    console = _create_console()
    width = min(console.width, 100)
    for finding in findings:
        console.print()
        console.print(Text(finding.question, "bold yellow" if finding.is_warning else "bold"))
        answer = Padding(Text(finding.answer), (0, 0, 0, 2), expand=False)
        console.print(answer, width=width)
    console.print(f"\nThe report is {report_path}.", soft_wrap=True)
