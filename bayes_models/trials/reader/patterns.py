"""Statistics of integer-coded columns, by which readings are tested."""

import numpy as np
import pandas as pd

MIN_RUN_LENGTH = 4


def combine_codes(*columns: np.ndarray) -> np.ndarray:
    """Return consecutive codes for the combinations of values, in order of first appearance."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        combined = pd.factorize(combined * len(values) + codes)[0]
    return combined


def count_levels(*columns: np.ndarray) -> int:
    return int(combine_codes(*columns).max(initial=-1)) + 1


def is_unique(*columns: np.ndarray) -> bool:
    return count_levels(*columns) == len(columns[0])


def is_function_of(column: np.ndarray, *keys: np.ndarray) -> bool:
    """Return whether `column` has one value for each combination of `keys`."""
    return count_levels(*keys, column) == count_levels(*keys)


def get_successive_rows(group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of each row that has a successor in its group, and of that successor."""
    order = np.argsort(group, kind="stable")
    is_same_group = group[order[1:]] == group[order[:-1]]
    return order[:-1][is_same_group], order[1:][is_same_group]


def count_runs(column: np.ndarray, group: np.ndarray | None = None) -> int:
    """Count the runs of equal values, within each group if one is given."""
    if group is None:
        return int(np.count_nonzero(column[1:] != column[:-1])) + 1
    previous, following = get_successive_rows(group)
    return len(column) - int(np.count_nonzero(column[previous] == column[following]))


def is_contiguous(column: np.ndarray, group: np.ndarray) -> bool:
    """Return whether each value forms a single run within each group."""
    return count_runs(column, group) == count_levels(group, column)


def is_blocked(column: np.ndarray, group: np.ndarray) -> bool:
    """Return whether a column changes within groups far less often than it would if shuffled."""
    previous, following = get_successive_rows(group)
    if len(previous) < 2 * MIN_RUN_LENGTH:
        return False
    proportions = np.bincount(combine_codes(column)) / len(column)
    expected_change_rate = 1 - proportions @ proportions
    return bool(np.mean(column[previous] != column[following]) <= expected_change_rate / 4)


def get_decrease_rate(values: np.ndarray, group: np.ndarray) -> float:
    """Return the proportion of successive rows of a group between which `values` decreases."""
    previous, following = get_successive_rows(group)
    return float(np.mean(values[following] < values[previous])) if len(previous) else 0.0


def get_group_minimum(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    return pd.Series(values).groupby(group).transform("min").to_numpy()


def count_pairs(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the contingency table of two codes, ignoring rows in which either is -1."""
    is_known = (first >= 0) & (second >= 0)
    cells = first[is_known].astype(np.int64) * shape[1] + second[is_known]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def are_associated(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether the binary code `second` is clearly more often 1 where `first` is 1."""
    counts = count_pairs(first, second, (2, 2))
    totals = counts.sum(axis=1)
    if not totals.all():
        return False
    difference = np.diff(counts[:, 1] / totals)[0]
    rate = counts[:, 1].sum() / counts.sum()
    standard_error = np.sqrt(rate * (1 - rate) * (1 / totals).sum())
    return bool(difference > max(0.2, 2 * standard_error))


def match_levels(counts: np.ndarray) -> np.ndarray:
    """Return the one-to-one assignment of columns to rows that covers the most observations."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(counts, maximize=True)[1]
