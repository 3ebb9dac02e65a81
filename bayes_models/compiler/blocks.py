"""How trials are stored for a step kernel: in blocks of runs, with a run in each lane.

Runs of similar length share a block, so ragged groups cost little more than their trials. If the
recursion allows it, a few long runs are split into consecutive pieces that fill the lanes.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_models.compiler.native import Codes, Doubles, Indices, Size, pack_record
from bayes_models.compiler.recursion import Recursion, get_field_values
from bayes_models.compiler.runs import PADDING, Grid, IndexArray, Runs
from bayes_models.compiler.scalar_graph import Node, Stage, evaluate_node

MIN_PIECE_LENGTH = 64
# The time for a step of split runs, relative to one of whole runs.
_SPLIT_COST = 1.6


class StepRecord(NamedTuple):
    """The last axis of each array of lanes or fields is the lane."""

    parameter_count: Size
    trial_count: Size
    block_count: Size
    max_step_count: Size
    # (block + 1), and then the same for the trials that `summarize_trial` sums over
    first_segment: Indices
    first_step: Indices  # (segment + 1)
    is_split: Indices  # (block)
    subject: Indices  # (block, lane)
    is_continuation: Codes  # (block, lane): whether it continues the previous lane's run
    covariates: Doubles  # (segment, field, lane)
    codes: Codes  # (step, field, lane)
    reals: Doubles  # (step, field, lane)


def list_fields(recursion: Recursion, width: int) -> dict[str, list[Node]]:
    """Return the leaves that each of the record's three arrays of fields holds."""
    leaves = recursion.fields
    by_step = [leaf for leaf in leaves if leaf.stage == Stage.STEP]
    # A single lane is stored as doubles, which a vector can repeat without a conversion.
    codes = [leaf for leaf in by_step if leaf.operation == "code" and width > 1]
    return {
        "covariates": [leaf for leaf in leaves if leaf.stage == Stage.SEGMENT],
        "codes": codes,
        "reals": [leaf for leaf in by_step if leaf not in codes],
    }


class _Block(NamedTuple):
    starts: IndexArray  # (lane)
    lengths: IndexArray
    is_continuation: NDArray[np.bool_]


def _assign_lanes(runs: Runs, width: int, can_split: bool) -> Iterator[_Block]:
    lengths = np.diff(runs.boundaries)
    order = np.argsort(-lengths, kind="stable") if width > 1 else np.arange(len(lengths))
    while len(order):
        longest = lengths[order[0]]
        piece_counts = [1] + [
            count
            for count in (2, 4, 8)
            if can_split and count <= min(width, longest / MIN_PIECE_LENGTH)
        ]
        throughputs = [
            lengths[order[: width // count]].sum() * (count / _SPLIT_COST if count > 1 else 1)
            for count in piece_counts
        ]
        piece_count = piece_counts[int(np.argmax(throughputs))]
        members, order = np.split(order, [width // piece_count])
        lane, piece = np.divmod(np.arange(width), piece_count)
        run = members[np.minimum(lane, len(members) - 1)]
        step_count = -(-longest // piece_count)
        offsets = np.minimum(piece * step_count, lengths[run] - 1)
        counts = np.clip(lengths[run] - piece * step_count, 0, step_count) * (lane < len(members))
        yield _Block(runs.boundaries[run] + offsets, counts, (piece > 0) & (counts > 0))


def pack_trials(
    recursion: Recursion,
    trial_data: Mapping[str, NDArray],
    runs: Runs,
    parameter_count: int,
    width: int,
    can_split: bool = False,
    max_segment_length: int | None = None,
) -> NDArray[np.int64]:
    """Return a packed `StepRecord`. At a `width` of 1, a step's index is its trial's."""
    blocks = list(_assign_lanes(runs, width, can_split))
    subjects = runs.subject[[block.starts for block in blocks]]
    grids = [Grid.from_ranges(block.starts, block.lengths) for block in blocks]
    if recursion.summary_terms:
        starts = runs.subject_boundaries[subjects]
        lengths = runs.subject_boundaries[subjects + 1] - starts
        grids += map(Grid.from_ranges, starts, lengths, strict=True)
    position, is_active = (np.concatenate(parts) for parts in zip(*grids, strict=True))
    trial_index = runs.trial_index[position]

    def get_values(node: Node) -> Any:
        if node in recursion.derived_fields:
            return evaluate_node(recursion.derived_fields[node], get_values)
        if node is recursion.outcome:
            return np.where(is_active, runs.outcome[position], PADDING)
        return get_field_values(node, trial_data)[trial_index]

    def gather_fields(leaves: Sequence[Node], dtype: type) -> NDArray:
        values: NDArray = np.empty((len(position), len(leaves), width), dtype)
        for field, leaf in enumerate(leaves):
            values[:, field] = get_values(leaf)
        return values

    fields = list_fields(recursion, width)
    covariates = gather_fields(fields["covariates"], np.float64)
    grid_boundaries = np.cumsum([0, *(len(grid.is_active) for grid in grids)])
    changes = 1 + np.flatnonzero((covariates[1:] != covariates[:-1]).any((1, 2)))
    first_step = np.union1d(grid_boundaries, changes)
    if max_segment_length:
        ranges = pairwise(grid_boundaries[: len(blocks) + 1])
        cuts = [np.arange(start, stop, max_segment_length) for start, stop in ranges]
        first_step = np.union1d(first_step, np.concatenate(cuts))
    is_continuation = np.array([block.is_continuation for block in blocks])
    record = StepRecord(
        parameter_count=parameter_count,
        trial_count=len(runs.outcome),
        block_count=len(blocks),
        max_step_count=max(block.lengths.max() for block in blocks),
        first_segment=np.searchsorted(first_step, grid_boundaries),
        first_step=first_step,
        is_split=is_continuation.any(1),
        subject=subjects,
        is_continuation=is_continuation,
        covariates=covariates[first_step[:-1]],
        codes=gather_fields(fields["codes"], np.int32),
        reals=gather_fields(fields["reals"], np.float64),
    )
    return pack_record(record)
