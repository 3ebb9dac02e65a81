"""Segments of trials within which the stimuli have constant probabilities.

An asymptote belongs to one set of probabilities, so trials are never pooled over several. Columns
that explain the stimuli's frequencies split the trials first, and change points split the rest.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from bayes_models.common.errors import InputError
from bayes_models.trials.answers import get_reinforced_responses, get_target_responses
from bayes_models.trials.labels import format_values, normalize_label
from bayes_models.trials.table import ROLE_COLUMNS, Trials

type Codes = NDArray[np.intp]
type By = str | Sequence[str] | None

_MIN_SEGMENT_LENGTH = 20
_SIGNIFICANCE_LEVEL = 1e-5
_MAX_SESSION_COUNT = 12


class Conditions(NamedTuple):
    code: Codes  # (trial)
    labels: tuple[str, ...]
    columns: tuple[str, ...]  # the columns that define them
    is_shared: NDArray[np.bool_]  # (condition): whether its subjects all had the same probabilities
    is_independent: bool  # whether a stimulus says nothing about the next


def find_blockwise_columns(trials: Trials) -> dict[str, Codes]:
    """Codes of the columns that change within subjects, but mostly hold for segments of trials."""
    table = trials.table
    results = {}
    is_same_subject = np.diff(trials.subject) == 0
    for name in [*(name for name in table if name not in ROLE_COLUMNS), "session"]:
        codes = _get_codes(table[name])
        changes = np.diff(codes) != 0
        lengths = np.bincount(np.cumsum(changes | ~is_same_subject))
        if (changes & is_same_subject).any() and lengths[
            lengths >= _MIN_SEGMENT_LENGTH
        ].sum() > len(table) / 2:
            results[name] = codes
    return results


def split_conditions(trials: Trials, by: By = None, also: Sequence[str] = ()) -> Conditions:
    """By `by` (by default a column named condition), and then wherever the probabilities change."""
    table = trials.table
    default = ["condition"] if "condition" in table else []
    columns = default if by is None else [by] if isinstance(by, str) else list(by)
    if unknown := [name for name in columns if name not in table]:
        raise InputError(
            f"by= names {format_values(unknown)}, not one of {format_values(list(table), 40)}."
        )
    columns = [name for name in columns if name != "subject"]
    # Feedback counts too: the same stimuli with other answers have another asymptote.
    outcome = _combine_codes(trials.stimulus + 1, get_reinforced_responses(trials) + 1)
    condition = _combine_codes(
        np.zeros(len(table), int), *(_get_codes(table[name]) for name in columns)
    )
    for name in also:
        finer = _combine_codes(condition, _get_codes(table[name]))
        if finer.max() > condition.max():
            columns = [*columns, name]
            condition = finer
    candidates = find_blockwise_columns(trials)
    if trials.session.max() >= _MAX_SESSION_COUNT:
        # Many sessions seldom all differ, so they only mark where a change is likely.
        candidates.pop("session", None)
    while candidates:
        group = _combine_codes(trials.subject, condition)
        tests = {
            name: _compute_chi_square(group, codes, outcome) for name, codes in candidates.items()
        }
        # The fewest levels that explain the most.
        best = max(tests, key=lambda name: tests[name][0] - 3 * tests[name][1])
        if not _is_significant(*tests[best]):
            break
        columns.append(best)
        condition = _combine_codes(condition, candidates.pop(best))
    first = np.unique(condition, return_index=True)[1]
    names = [
        ", ".join(f"{c}={normalize_label(table[c].iloc[row])}" for c in columns) for row in first
    ]
    group = _combine_codes(trials.subject, condition)
    part = np.zeros(len(table), np.intp)
    for rows in pd.Series(group).groupby(group).indices.values():
        part[rows] = np.searchsorted(
            _find_change_points(_combine_codes(outcome[rows]), trials.session[rows]),
            np.arange(len(rows)),
            "right",
        )
    segment = _combine_codes(group, part)
    previous = np.roll(trials.stimulus + 1, 1)
    is_independent = not _is_significant(
        *_compute_chi_square(segment, previous, trials.stimulus + 1)
    )
    # Runs of a Markov schedule look like change points, and are none.
    if not is_independent:
        part[:] = 0
    is_split = np.isin(group, group[part > 0])
    code = _combine_codes(condition, np.where(is_split, part + 1, 0))
    labels = [
        ", ".join(
            filter(None, [names[condition[row]], is_split[row] and f"stretch {part[row] + 1}"])
        )
        for row in np.unique(code, return_index=True)[1]
    ]
    is_shared = [
        not _is_significant(
            *_compute_chi_square(0 * rows, trials.subject[rows], trials.stimulus[rows] + 1)
        )
        for rows in pd.Series(code).groupby(code).indices.values()
    ]
    display_labels = tuple(label or "all" for label in labels)
    return Conditions(code, display_labels, tuple(columns), np.array(is_shared), is_independent)


def has_shifting_answers(trials: Trials) -> bool:
    """Whether the feedback's frequencies differ between a subject's segments of trials."""
    feedback = np.flatnonzero(trials.feedback >= 0)
    return _is_significant(
        *_compute_chi_square(
            _combine_codes(trials.subject[feedback]), feedback // 50, trials.feedback[feedback]
        )
    )


def _get_codes(column: pd.Series) -> Codes:
    return pd.factorize(column, sort=column.dtype != object, use_na_sentinel=False)[0]


def _combine_codes(*codes: NDArray) -> Codes:
    """One code for each combination that occurs."""
    joint = np.zeros(len(codes[0]), np.intp)
    for code in codes:
        joint = pd.factorize(joint * (int(code.max()) + 1) + code, sort=True)[0]
    return joint


def _compute_chi_square(group: Codes, first: NDArray, second: NDArray) -> tuple[float, float]:
    """Pearson's χ² between two codes within groups, and its degrees of freedom."""
    rows = _combine_codes(group, first)
    columns = _combine_codes(group, second)
    cell = _combine_codes(rows, columns)
    group_size, row_total, column_total, cell_count = (
        np.bincount(c)[c] for c in (group, rows, columns, cell)
    )
    statistic = (cell_count * group_size / (row_total * column_total)).sum() - len(group)
    levels = [np.bincount(group, 1 / n) - 1 for n in (row_total, column_total)]
    return float(statistic), float(np.round(levels[0] @ levels[1]))


def _is_significant(statistic: float, degrees_of_freedom: float) -> bool:
    return degrees_of_freedom > 0 and chdtrc(degrees_of_freedom, statistic) < _SIGNIFICANCE_LEVEL


def _find_change_points(outcome: Codes, session: NDArray) -> list[int]:
    """Binary segmentation by the likelihood ratio, with segments cut from the middle too."""
    trial_count = len(outcome)
    level_count = int(outcome.max()) + 1
    if trial_count < 2 * _MIN_SEGMENT_LENGTH or level_count < 2 or level_count > trial_count / 5:
        return []
    regular_cuts = np.linspace(0, trial_count, min(trial_count // 5, 100) + 1, dtype=int)
    cuts = np.union1d(regular_cuts, np.flatnonzero(np.diff(session))[:200] + 1)
    segment_counts = np.zeros((len(cuts), level_count))
    np.add.at(segment_counts, (np.searchsorted(cuts, np.arange(trial_count), "right"), outcome), 1)
    cumulative_counts = segment_counts.cumsum(0)
    first, last = np.nonzero(cuts[None] - cuts[:, None] >= _MIN_SEGMENT_LENGTH)
    is_allowed = ((first == 0) | (cuts[first] >= _MIN_SEGMENT_LENGTH)) & (
        (cuts[last] == trial_count) | (cuts[last] <= trial_count - _MIN_SEGMENT_LENGTH)
    )
    first = first[is_allowed]
    last = last[is_allowed]
    inner_counts = cumulative_counts[last] - cumulative_counts[first]
    gain = 2 * (
        _compute_log_likelihood(inner_counts)
        + _compute_log_likelihood(cumulative_counts[-1] - inner_counts)
        - _compute_log_likelihood(cumulative_counts[-1])
    )
    best = int(gain.argmax())
    if chdtrc(level_count - 1, gain[best]) > _SIGNIFICANCE_LEVEL / 10:
        return []
    edges = sorted({0, int(cuts[first[best]]), int(cuts[last[best]]), trial_count})
    results = edges[1:-1]
    for start, stop in pairwise(edges):
        results += [
            start + cut
            for cut in _find_change_points(_combine_codes(outcome[start:stop]), session[start:stop])
        ]
    return _prune_change_points(sorted(results), outcome)


def _prune_change_points(cuts: list[int], outcome: Codes) -> list[int]:
    """Remove the change points that later ones have made redundant."""
    level_count = int(outcome.max()) + 1
    while len(cuts) > 1:
        counts = np.array(
            [np.bincount(part, minlength=level_count) for part in np.split(outcome, cuts)]
        )
        gain = 2 * (
            _compute_log_likelihood(counts[:-1])
            + _compute_log_likelihood(counts[1:])
            - _compute_log_likelihood(counts[:-1] + counts[1:])
        )
        if _is_significant(gain.min(), level_count - 1):
            break
        del cuts[int(gain.argmin())]
    return cuts


def _compute_log_likelihood(counts: NDArray) -> NDArray:
    total = counts.sum(-1)
    return xlogy(counts, counts).sum(-1) - xlogy(total, total)


def find_context_column(trials: Trials) -> str | None:
    """Return the column, such as a stimulus set, within which each stimulus has one answer."""
    frame = pd.DataFrame(
        {
            "subject": trials.subject,
            "stimulus": trials.stimulus,
            "answer": get_target_responses(trials),
        }
    )
    is_known = frame["answer"] >= 0
    columns = sorted(find_blockwise_columns(trials).items(), key=lambda column: column[1].max())
    candidates = [(name, codes) for name, codes in columns if codes.max() < 8]
    for name, codes in [(None, np.zeros(len(trials), np.intp)), *candidates]:
        groups = frame.assign(context=codes)[is_known].groupby(["subject", "context", "stimulus"])
        if (groups["answer"].nunique() == 1).all():
            return name
    return None
