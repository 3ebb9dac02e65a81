"""The order of trials within each session."""

from itertools import permutations

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import convert_to_text, format_values, get_categories, get_codes
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.roles import BLOCK_PATTERN, TIME_WORDS, filter_names, has_word
from bayes_models.trials.reader.session_order import SHUFFLED_DECREASE_RATE, find_name_orders

_COUNTER_PATTERN = (
    "(?:n|i|abs|overall|global|total|presentation)?(?:trial|order|sequence|position)"
    "(?:n|no|nr|num|number|index|order|counter|count|insession|inblock)?|.*this(?:trial)?n"
    "|(?:trial|stim|stimulus)?(?:onset|timestamp|starttime)|timeelapsed"
)
_MAX_BLOCK_COLUMNS = 3
_ROW_ORDER = Reading("the rows are in order of presentation", {"trial": None})


def read_trial_numbers(context: ReaderContext) -> np.ndarray | None:
    """Return the trial numbers; ranks if they are times, names like t1, or several columns."""
    if "trial" not in context.roles:
        return None
    columns = [_parse_trial_column(context, name) for name in context.roles["trial"]]
    if len(columns) == 1:
        return columns[0]
    return pd.DataFrame(dict(enumerate(columns))).pipe(
        lambda frame: frame.groupby(list(frame)).ngroup().to_numpy()
    )


def _parse_trial_column(context: ReaderContext, name: str) -> np.ndarray:
    column = context.get_values(name)
    if (is_missing := column.isna()).any():
        raise context.build_error(
            f"There is no trial number in {context.table.format_location(is_missing)}, column "
            f"{name!r}. Fill it in, or exclude such rows with where=.",
            [_ROW_ORDER],
        )
    if column.dtype.kind in "iuf" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.to_numpy(np.int64)
    is_float = column.dtype.kind == "f"
    if column.dtype.kind in "mM" or (is_float and not context.options.is_auto("trial")):
        return column.rank(method="dense").to_numpy(np.int64)
    if not is_float and (ranks := _rank_names(column)) is not None:
        return ranks + 1
    text = convert_to_text(column)
    is_invalid = ~text.astype("str").str.fullmatch("-?[0-9]{1,15}")
    raise context.build_error(
        f"The trial number in {context.table.format_location(is_invalid)} is "
        f"{text[is_invalid.idxmax()]!r}, not a whole number. Correct it, or name another column "
        "with trial=.",
        [_ROW_ORDER],
    )


def _rank_names(column: pd.Series) -> np.ndarray | None:
    labels = convert_to_text(column)
    orders = find_name_orders(get_categories(labels))
    if len(orders) != 1 or labels.isna().any():
        return None
    return get_codes(labels, orders[0]).astype(np.int64)


def sort_trials(
    context: ReaderContext, subject: np.ndarray, session_rank: np.ndarray, trial: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices in order of presentation, and the trial numbers in that order."""
    group = patterns.combine_codes(subject, session_rank)
    keeps_numbers = False
    if trial is None:
        _validate_row_order(context, group)
        context.notes.append("There are no trial numbers, so trials are in the order of the rows.")
        keys = []
    elif patterns.is_unique(group, trial):
        _validate_trial_column(context, subject, group, trial)
        keys = [trial]
        keeps_numbers = len(context.roles["trial"]) == 1
    else:
        keys = _resolve_restarts(context, group, trial)
    order = np.lexsort([subject, session_rank, *keys][::-1])
    if (np.diff(order) < 0).any():
        context.notes.append("The rows were sorted by subject, session and trial.")
    if trial is None or not keeps_numbers:
        return order, pd.Series(order).groupby(group[order]).cumcount().to_numpy() + 1
    if gap_count := np.count_nonzero((np.diff(trial[order]) > 1) & (np.diff(group[order]) == 0)):
        context.notes.append(
            f"Gaps in the trial numbers: {gap_count:,}. Nothing is learned during a gap."
        )
    return order, trial[order]


def _find_counters(context: ReaderContext, group: np.ndarray) -> dict[str, float]:
    """Return the decrease rate of each unassigned column that could give the order of trials."""
    counters = {}
    for name in filter_names(context.get_unassigned_columns(), _COUNTER_PATTERN):
        column = context.get_values(name)
        if column.dtype.kind in "iufmM" and column.notna().all():
            values = column.rank().to_numpy()
            if patterns.is_unique(group, values):
                counters[name] = patterns.get_decrease_rate(values, group)
    return counters


def _validate_row_order(context: ReaderContext, group: np.ndarray) -> None:
    if context.options.is_disabled("trial"):
        return
    counters = _find_counters(context, group)
    if counters and min(counters.values()) >= SHUFFLED_DECREASE_RATE / 2:
        raise context.build_error(
            f"The rows are not in the order of {format_values(counters)}, which may number the "
            "trials.",
            [
                *(Reading(f"{name!r} gives the order", {"trial": name}) for name in counters),
                _ROW_ORDER,
            ],
        )
    stimuli = [context.get_codes(name) for name in context.roles.get("stimulus", [])]
    for name in filter_names(context.get_unassigned_columns(), BLOCK_PATTERN):
        if (
            stimuli
            and not counters
            and not patterns.is_contiguous(context.get_codes(name), group)
            and patterns.is_contiguous(stimulus := patterns.combine_codes(*stimuli), group)
            and patterns.is_blocked(stimulus, group)
        ):
            raise context.build_error(
                f"The rows seem to be sorted by stimulus, since the values of {name!r} recur, and "
                "no column numbers the trials. Name one with trial=, or export the data unsorted.",
                [_ROW_ORDER],
            )


def _validate_trial_column(
    context: ReaderContext, subject: np.ndarray, group: np.ndarray, trial: np.ndarray
) -> None:
    """Raise if sorting would rearrange the rows by what may be an item identifier."""
    if not context.options.is_auto("trial") or not patterns.get_decrease_rate(trial, group):
        return
    name = context.get_column_name("trial")
    counters = [other for other, rate in _find_counters(context, group).items() if rate == 0]
    stimuli = [context.get_codes(column) for column in context.roles.get("stimulus", [])]
    if counters:
        cause = f"they are in the order of {format_values(counters)}"
    elif filter_names([name], ".*id"):
        cause = "its name suggests an item identifier"
    elif (
        stimuli
        and len(trial) >= patterns.count_levels(trial) + 20
        and patterns.count_runs(subject) == patterns.count_levels(subject)
        and SHUFFLED_DECREASE_RATE < patterns.get_decrease_rate(trial, group) < 1
        and patterns.is_function_of(patterns.combine_codes(*stimuli), trial)
    ):
        cause = "each of its values always has the same stimulus, as an item identifier would"
    else:
        return
    raise context.build_error(
        f"The rows are not in the order of {name!r}, and {cause}.",
        [_ROW_ORDER, Reading(f"{name!r} gives the order of presentation", {"trial": name})],
    )


def _resolve_restarts(
    context: ReaderContext, group: np.ndarray, trial: np.ndarray
) -> list[np.ndarray]:
    """Return the sort keys for trial numbers that restart in blocks; none keeps the row order."""
    blocks = {
        name: codes
        for name in filter_names(context.get_unassigned_columns(), BLOCK_PATTERN)
        if not patterns.is_function_of(codes := context.get_codes(name), group)
    }
    blocks = dict(list(blocks.items())[:_MAX_BLOCK_COLUMNS])
    if not blocks or not patterns.is_unique(group, *blocks.values(), trial):
        raise _build_duplicate_error(context, group, trial)
    ranks = {name: _rank_names(context.get_values(name)) for name in blocks}
    nestings: dict[tuple[str, ...], list[np.ndarray]] = {}
    for depth in range(1, len(blocks) + 1):
        for names in permutations(blocks, depth):
            keys = [rank for name in names if (rank := ranks[name]) is not None]
            is_minimal = not any(set(other) < set(names) for other in nestings)
            if len(keys) == depth and is_minimal and patterns.is_unique(group, *keys, trial):
                nestings[names] = [*keys, trial]
    orders = [np.lexsort([group, *keys][::-1]) for keys in nestings.values()]
    row_order = np.argsort(group, kind="stable")
    block = patterns.combine_codes(group, *blocks.values())
    has_row_order = patterns.is_contiguous(block, group) and not patterns.get_decrease_rate(
        trial, block
    )
    note = f"Trial numbers restart in each {' and '.join(blocks)}, and were renumbered."
    is_one_file = patterns.is_function_of(context.table.get_file_codes(), group)
    if any(np.array_equal(order, row_order) for order in orders) or (
        has_row_order and is_one_file and not nestings
    ):
        context.notes.append(note)
        return []
    if orders and not has_row_order and all(np.array_equal(o, orders[0]) for o in orders):
        context.notes.append(note)
        return next(iter(nestings.values()))
    readings = [
        Reading(
            f"the order is that of {', then '.join(map(repr, names))}",
            {"trial": [*names, *context.roles["trial"]]},
        )
        for names in nestings
    ]
    raise context.build_error(
        f"Trial numbers restart in each {format_values(blocks)}, and the rows and the labels of "
        "the blocks do not determine one order. Numbering the trials consecutively also resolves "
        "it.",
        [_ROW_ORDER, *readings] if has_row_order else readings,
    )


def _build_duplicate_error(
    context: ReaderContext, group: np.ndarray, trial: np.ndarray
) -> InputError:
    is_repeat = pd.Series(patterns.combine_codes(group, trial)).duplicated()
    location = context.table.format_location(is_repeat)
    is_copy = context.table.cells.astype("str").duplicated().to_numpy()
    if is_copy[is_repeat].all():
        return InputError(
            f"A trial number comes again in {location}, which is a copy of an earlier row "
            f"({is_repeat.sum():,} such rows). Remove the copies."
        )
    readings = []
    for name in context.get_unassigned_columns():
        codes = context.get_codes(name)
        is_coarse = 2 * patterns.count_levels(group, codes) <= len(group)
        if not is_coarse or not patterns.is_unique(group, codes, trial):
            continue
        for role, meaning in (("subject", "different people"), ("session", "sessions")):
            if role == "subject" and has_word(name, TIME_WORDS):
                continue
            columns = [name, *context.roles.get(role, [])]
            value = columns if len(columns) > 1 else name
            readings.append(Reading(f"{name!r} distinguishes {meaning}", {role: value}))
    if patterns.get_decrease_rate(trial, group) < SHUFFLED_DECREASE_RATE and not _has_ties(
        trial, group
    ):
        condition = "each subject label is one person, whose rows are in order of presentation"
        readings.append(Reading(condition, {"trial": None}))
    return context.build_error(
        f"A trial number in {format_values(context.roles['trial'])} comes again within one subject "
        f"and session, first in {location}, so the order of trials is unknown. If a trial has "
        "several rows, select one with where=. trial=None keeps every row, in its present order.",
        readings,
    )


def _has_ties(trial: np.ndarray, group: np.ndarray) -> bool:
    return patterns.count_runs(trial, group) < len(trial)
