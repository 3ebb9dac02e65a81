"""The reward role: a number on each trial."""

from itertools import permutations

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import match_columns
from bayes_models.trials.labels import (
    are_numbers,
    casefold_label,
    format_values,
    get_categories,
    get_codes,
)
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.missing_values import LabelColumns, is_marker
from bayes_models.trials.reader.roles import WEAK_PATTERNS, filter_names
from bayes_models.trials.reader.verdicts import (
    get_response_cells,
    read_verdicts,
    translate_outcomes,
)
from bayes_models.trials.values import parse_values

_GAIN_PATTERN = "gains?|wins?|won|rewards?"
_STAKE_WORDS = {"high", "low", "hi", "lo", "large", "big", "small"}
_LOSS_PATTERN = "loss|losses|lose|lost|punishment"


def assign_reward(context: ReaderContext, columns: LabelColumns, subject: np.ndarray) -> None:
    """Assign a column with a reward's name and behavior, or a pair of gain and loss."""
    if not context.options.is_auto("reward"):
        return
    names = context.get_unassigned_columns()
    if context.has_standard_layout:
        # In this layout any reward already has its standard name.
        names = match_columns(names, "reward")
    if "feedback" not in context.roles:
        for name in filter_names(names, WEAK_PATTERNS["reward"]):
            _validate_parsable(context, name, subject)
    names += [n for role in ("feedback", "correct") for n in context.roles.get(role, [])]

    def find_outcomes(pattern: str) -> list[str]:
        return [n for n in filter_names(names, pattern) if _is_outcome(context, n, subject)]

    gains = find_outcomes(_GAIN_PATTERN)
    losses = find_outcomes(_LOSS_PATTERN)
    candidates = list(dict.fromkeys(find_outcomes(WEAK_PATTERNS["reward"])))
    candidates = match_columns(candidates, "reward") or candidates
    if candidates and not match_columns(candidates, "reward"):
        response_coded = [name for name in candidates if _fits_as_responses(context, columns, name)]
        if response_coded and "feedback" not in context.roles:
            name = response_coded[0]
            raise context.build_error(
                f"The column {name!r} is named like a reward but behaves like a response.",
                [
                    Reading("it is the response that was shown", {"feedback": name}),
                    Reading("it is the reward", {"reward": name}),
                ],
            )
        candidates = [name for name in candidates if name not in response_coded]
    if len(gains) == len(losses) == 1 and set(candidates) <= set(gains):
        context.roles["reward"] = gains + losses
    elif len(candidates) == 1 or (candidates and "feedback" in context.roles):
        context.roles["reward"] = candidates[:1]
    elif candidates:
        raise context.build_error(
            f"Any of the columns {format_values(candidates)} could be the reward.",
            [Reading(f"it is {name!r}", {"reward": name}) for name in candidates]
            + [Reading("the task has no reward", {"reward": None})],
        )


def _validate_parsable(context: ReaderContext, name: str, subject: np.ndarray) -> None:
    """Raise for a reward column that would be ignored because of its words or an invalid cell."""
    if parse_rewards(context, name) is not None:
        return
    column = context.get_labels(name)
    labels = [label for label in get_categories(column) if not is_marker(label)]
    words = [label for label in labels if not are_numbers([label])]
    is_word = column.isin(words)
    readings = []
    if len(labels) == len(words) == 2:
        is_stake = {word.casefold() for word in words} <= _STAKE_WORDS
        is_response = {word.casefold() for word in words} <= get_response_cells(context)
        if is_stake or is_response or patterns.is_blocked(column.cat.codes.to_numpy(), subject):
            return
        readings = [
            Reading(f"{win!r} is the reward", {"labels": {"reward": {win: 1, loss: 0}}})
            for win, loss in permutations(words)
        ]
    elif len(words) == len(labels):
        return
    raise context.build_error(
        f"The column {name!r} is named like a reward, but {format_values(words, 4)}, first in "
        f"{context.table.format_location(is_word)}, is not a number. Correct it, or translate it "
        "with labels={'reward': {...}}.",
        [*readings, Reading("it is not the reward", {"reward": None})],
    )


def _fits_as_responses(context: ReaderContext, columns: LabelColumns, name: str) -> bool:
    """Return whether an outcome is spelled like the responses, and fits better as one of them."""
    if "response" not in columns:
        return False
    labels = [label for label in get_categories(context.get_labels(name)) if label != "NA"]
    if len(labels) < 2 or not set(labels) <= set(get_categories(columns["response"])):
        return False
    outcome = get_codes(context.get_labels(name), labels)
    response = get_codes(columns["response"], labels)
    if np.mean(response >= 0) < 0.9:
        return False
    if (verdicts := read_verdicts(context, name, "reward")) is None:
        return True
    if "stimulus" in columns:
        stimulus = columns["stimulus"].cat.codes.to_numpy()
        if 3 * patterns.count_levels(stimulus) <= len(stimulus) and (
            patterns.is_function_of(outcome, stimulus)
            and not patterns.is_function_of(response, stimulus)
        ):
            return True
    # Compare the accuracy that each reading gives the subjects.
    excess = (outcome == response).astype(int) - (verdicts == 1)
    return bool(excess.sum() > 3 * np.sqrt(np.count_nonzero(excess)))


def _is_outcome(context: ReaderContext, name: str, subject: np.ndarray) -> bool:
    """Return whether a column is numeric and is neither a block's stake nor a running total."""
    values = parse_rewards(context, name)
    if values is None or np.isnan(values).all():
        return False
    is_known = ~np.isnan(values)
    values = values[is_known]
    subject = subject[is_known]
    if set(np.unique(values)) in ({0, 1}, {-1, 1}):
        # A good learner is rewarded in long runs, so only a constant column is excluded.
        return patterns.count_runs(values, subject) > patterns.count_levels(subject)
    previous, following = patterns.get_successive_rows(subject)
    steps = values[following] - values[previous]
    is_total = len(np.unique(values)) > 10 and 10 * np.sum(steps**2) < len(steps) * values.var()
    return not is_total and not patterns.is_blocked(values, subject)


def parse_rewards(context: ReaderContext, name: str) -> np.ndarray | None:
    """Return a column as floats, or None if it holds neither numbers nor right and wrong."""
    options = context.options
    column = context.get_values(name)
    if column.dtype.kind in "iufb" and not options.labels and not options.missing:
        return column.to_numpy(float, na_value=np.nan, copy=True)
    labels = translate_outcomes(context, name, "reward")
    words = [n for n in get_categories(labels) if is_marker(n) and not n.lstrip("-").isdecimal()]
    column = parse_values(labels.astype("str").mask(labels.isin(words)), ".")
    if column.dtype.kind in "iufb":
        return column.to_numpy(float, na_value=np.nan, copy=True)
    verdicts = read_verdicts(context, name, "reward")
    return None if verdicts is None else np.where(verdicts < 0, np.nan, verdicts)


def read_rewards(context: ReaderContext, response: pd.Series | None) -> np.ndarray | None:
    """Return each trial's reward, with NaN where it is unknown."""
    if "reward" not in context.roles:
        return None
    parts = []
    for name in context.roles["reward"]:
        if (values := parse_rewards(context, name)) is None or np.isinf(values).any():
            raise InputError(
                f"reward= takes a column of finite numbers, but {name!r} has "
                f"{format_values(get_categories(context.get_labels(name)))}. Translate words with "
                "labels={'reward': {...}}."
            )
        if response is not None:
            _clear_miss_codes(context, values, response.isna().to_numpy())
        parts.append(values)
    if len(parts) == 1:
        return parts[0]
    gain, loss = context.roles["reward"]
    context.notes.append(f"The reward is {gain!r} minus the absolute value of {loss!r}.")
    net_reward = np.nan_to_num(parts[0]) - np.abs(np.nan_to_num(parts[1]))
    return np.where(np.isnan(parts).all(axis=0), np.nan, net_reward)


def _clear_miss_codes(context: ReaderContext, values: np.ndarray, is_miss: np.ndarray) -> None:
    """Remove a marker such as -1 or 999 that occurs on missed trials only."""
    for value in np.setdiff1d(values[is_miss], values[~is_miss]):
        if (
            is_marker(casefold_label(value))
            or casefold_label(value) in context.options.get_markers()
        ):
            values[values == value] = np.nan
