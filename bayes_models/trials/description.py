"""Text descriptions of trials."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.trials.labels import format_values

if TYPE_CHECKING:
    from bayes_models.trials.table import Trials

_MAX_LABEL_COUNT = 20


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_headline(trials: Trials) -> str:
    return (
        f"{format_count(len(trials), 'trial')}, {format_count(len(trials.subjects), 'subject')}, "
        f"{format_count(len(trials.stimuli), 'stimulus', 'stimuli')}, "
        f"{format_count(len(trials.responses), 'response')}"
    )


def _format_range(counts: pd.Series) -> str:
    minimum = counts.min()
    maximum = counts.max()
    return f"{minimum:,}" if minimum == maximum else f"{minimum:,} to {maximum:,}"


def _format_counts(column: pd.Series) -> str:
    counts = column.value_counts(sort=False)
    text = ", ".join(f"{label} ({n:,})" for label, n in counts.iloc[:_MAX_LABEL_COUNT].items())
    omitted_count = len(counts) - _MAX_LABEL_COUNT
    return (text or "none") + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def describe_trials(trials: Trials, other_columns: list[str]) -> str:
    table = trials.table
    sessions = table.groupby("subject", observed=True)["session"]
    fields = {
        "Subjects": format_values(trials.subjects, _MAX_LABEL_COUNT),
        "Trials a subject": _format_range(sessions.size()),
        "Sessions a subject": _format_range(sessions.nunique()),
        "Stimuli": _format_counts(table["stimulus"]),
        "Responses": _format_counts(table["response"]),
        "Feedback": _format_counts(table["feedback"]),
        "Without a response": format_count(int(np.sum(trials.response < 0)), "trial"),
        "Without feedback": format_count(int(np.sum(trials.feedback < 0)), "trial"),
    }
    if not np.isnan(trials.reward).all():
        reward = pd.Series(trials.reward)
        fields["Reward"] = f"{reward.min():g} to {reward.max():g}, mean {reward.mean():.3g}"
    if (is_scored := (trials.response >= 0) & (trials.correct_response >= 0)).any():
        fields["Correct"] = (
            f"{np.mean((trials.response == trials.correct_response)[is_scored]):.1%}"
        )
    fields["Other columns"] = format_values(other_columns, 40) or "none"
    lines = [
        format_headline(trials),
        *(f"{name + ':':<20}{value}" for name, value in fields.items()),
    ]
    if trials.notes:
        lines += ["Notes:", *(f"- {note}" for note in trials.notes)]
    return "\n".join(lines)
