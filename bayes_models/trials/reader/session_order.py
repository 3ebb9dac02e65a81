"""The order of each subject's sessions, from their names, the trial numbers and the rows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import (
    are_numbers,
    format_values,
    get_categories,
    get_codes,
    parse_label_types,
    sort_naturally,
)
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import AmbiguityError, Reading
from bayes_models.trials.reader.context import ReaderContext

_DATE_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%Y/%m/%d"),
    *("%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%d/%b/%y", "%Y/%b/%d"),
)
_TIME_FORMATS = ("", "/%H:%M", "/%H:%M:%S", "/%I:%M/%p", "/%I:%M:%S/%p", "/%H%M")
_COMPACT_FORMATS = {6: ("%d%m%y", "%m%d%y"), 8: ("%d%m%Y", "%m%d%Y")}
_PARTIAL_DATE = re.compile(r"[0-9]{1,2}(?:[-/][0-9]{1,2}|\.[0-9]{1,2}\.)")
SHUFFLED_DECREASE_RATE = 0.3


def _sort_as_dates(names: Sequence[str]) -> list[list[str]]:
    """Return the order of the names under each date format that fits them all."""
    text = pd.Series(sorted(names), dtype="str")
    if text.str.fullmatch("[0-9]{5,8}").all():
        width = 6 if text.str.len().max() <= 6 else 8
        normalized = text.str.zfill(width)
        formats = list(_COMPACT_FORMATS[width])
    elif are_numbers(names):
        return []
    else:
        normalized = text.str.replace(r"[-_., /]+", "/", regex=True)
        formats = [date + time for date in _DATE_FORMATS for time in _TIME_FORMATS]
    parsed = [
        pd.to_datetime(normalized, format=date_format, errors="coerce")
        for date_format in formats
        if pd.notna(pd.to_datetime(normalized[0], format=date_format, errors="coerce"))
    ] or [pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)]
    return [text[dates.argsort(kind="stable")].tolist() for dates in parsed if dates.notna().all()]


def find_name_orders(names: Sequence[str]) -> list[list[str]]:
    """Return each chronological order that numbers, dates or names like s2 and s10 allow."""
    if len(names) < 2:
        return [list(names)]
    orders = _sort_as_dates(names)
    forms = {re.sub("[0-9]+", "0", name.lower()) for name in names}
    is_numbered = are_numbers(names) or all(name.isdecimal() for name in names)
    if is_numbered or (not orders and len(forms) == 1 and not _PARTIAL_DATE.match(names[0])):
        orders.insert(0, sort_naturally(names))
    return [list(order) for order in dict.fromkeys(map(tuple, orders))]


def rank_sessions(
    context: ReaderContext, subject: np.ndarray, session: pd.Series, trial: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Return a key that sorts each subject's sessions chronologically, and the sessions' names."""
    names = get_categories(session)
    if declared := context.options.sessions:
        if unlisted := [name for name in names if name not in declared]:
            raise InputError(
                f"sessions= must list every session, and lacks {format_values(unlisted)}."
            )
        order = [name for name in declared if name in names]
        return get_codes(session, order), order
    orders = find_name_orders(names)
    codes = session.cat.codes.to_numpy()
    if patterns.is_function_of(codes, subject):
        return codes, orders[0] if orders else session.unique().tolist()

    group = patterns.combine_codes(subject, codes)
    row_rank = _rank_by_rows(context, subject, group, trial)
    trial_rank = _rank_by_trial_numbers(context, subject, group, trial, orders)
    evidence = row_rank if trial_rank is None else trial_rank
    if evidence is None:
        is_interleaved = trial is None and not patterns.is_contiguous(group, subject)
        if len(orders) != 1 or is_interleaved:
            raise _build_order_error(context, subject, session, orders, is_interleaved)
        return get_codes(session, orders[0]), orders[0]

    def is_consistent(rank: np.ndarray) -> bool:
        order = np.argsort(evidence, kind="stable")
        return patterns.get_decrease_rate(rank[order], subject[order]) == 0

    consistent_orders = [order for order in orders if is_consistent(get_codes(session, order))]
    # Rows that a program sorted by the text of the names do not show the order of presentation.
    is_text_sorted = trial_rank is None and is_consistent(get_codes(session, sorted(names)))
    is_corroborated = trial_rank is not None and row_rank is not None and is_consistent(row_rank)
    has_dates = bool(_sort_as_dates(names)) and not are_numbers(names)
    if not context.options.is_disabled("trial") and orders:
        if has_dates and is_text_sorted and 0 < len(consistent_orders) < len(orders):
            raise _build_order_error(context, subject, session, orders, False, has_row_order=True)
        if not consistent_orders and not is_corroborated:
            is_certain = has_dates or (is_text_sorted and len(names) >= 10)
            if len(orders) == 1 and is_certain and trial_rank is None:
                return get_codes(session, orders[0]), orders[0]
            has_row_order = row_rank is not None
            raise _build_order_error(context, subject, session, orders, False, has_row_order)
    if consistent_orders:
        return evidence, consistent_orders[0]
    source = "rows" if trial_rank is None else "trial numbers"
    context.notes.append(f"Sessions are in the order of their {source}.")
    return evidence, session.iloc[np.lexsort([evidence, subject])].unique().tolist()


def _rank_by_rows(
    context: ReaderContext, subject: np.ndarray, group: np.ndarray, trial: np.ndarray | None
) -> np.ndarray | None:
    """Return each session's first row index, unless the rows are shuffled or span files."""
    if (
        patterns.is_contiguous(group, subject)
        and patterns.is_function_of(context.table.get_file_codes(), subject)
        and (trial is None or patterns.get_decrease_rate(trial, group) < SHUFFLED_DECREASE_RATE)
    ):
        return patterns.get_group_minimum(np.arange(len(group)), group)
    return None


def _rank_by_trial_numbers(
    context: ReaderContext,
    subject: np.ndarray,
    group: np.ndarray,
    trial: np.ndarray | None,
    orders: list[list[str]],
) -> np.ndarray | None:
    """Return each session's first trial number, if the numbers continue across sessions."""
    if trial is None or not patterns.is_unique(subject, trial):
        return None
    order = np.argsort(trial, kind="stable")
    if patterns.is_contiguous(group[order], subject[order]):
        return patterns.get_group_minimum(trial, group)
    if len(trial) < patterns.MIN_RUN_LENGTH * patterns.count_levels(group):
        return None
    raise context.build_error(
        "In the order of the trial numbers, the sessions in "
        f"{format_values(context.roles['session'])} alternate.",
        [
            Reading("the trial numbers give the order of presentation", {"session": None}),
            *_get_name_readings(orders),
        ],
    )


def _get_name_readings(orders: list[list[str]]) -> list[Reading]:
    return [
        Reading(
            f"every subject had the order {format_values(order, 6)}",
            {"sessions": parse_label_types(order)},
        )
        for order in orders
    ]


def _build_order_error(
    context: ReaderContext,
    subject: np.ndarray,
    session: pd.Series,
    orders: list[list[str]],
    is_interleaved: bool,
    has_row_order: bool = False,
) -> AmbiguityError:
    columns = context.roles.get("session", [])
    readings = _get_name_readings(orders or [session.unique().tolist()])
    if is_interleaved:
        cause = "a session recurs after another has begun"
        codes = session.cat.codes.to_numpy()
        readings = [
            Reading(f"sessions restart in each {name!r}", {"session": [name, *columns]})
            for name in context.get_unassigned_columns()
            if patterns.is_contiguous(outer := context.get_codes(name), subject)
            and patterns.count_levels(subject, outer) * patterns.MIN_RUN_LENGTH <= len(subject)
            and patterns.is_contiguous(patterns.combine_codes(outer, codes), subject)
        ] + [Reading("the rows are in order, as one session", {"session": None, "trial": None})]
        if not context.options.is_disabled("trial"):
            readings += _get_name_readings(orders)
    elif len(orders) > 1:
        cause = "as dates they have one order if the day comes first and another if the month does"
    elif orders:
        cause = "their names give one order, and the rows or trial numbers another"
    else:
        cause = "neither their names nor the rows show it"
    if has_row_order:
        readings.insert(0, Reading("the rows are in order of presentation", {"trial": None}))
    return context.build_error(
        f"The order of the sessions {format_values(get_categories(session))} in "
        f"{format_values(columns) or 'the file names'} is unknown: {cause}. sessions= takes any "
        "order.",
        readings,
    )
