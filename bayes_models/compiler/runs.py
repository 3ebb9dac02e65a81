"""Runs: consecutive trials that share one state, of a subject or of a session after a reset."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type IndexArray = NDArray[np.signedinteger]

# The outcome of a trial without a response, and of a step beyond the end of a run.
MISSING = -1
PADDING = -2


class Grid(NamedTuple):
    """Sequences of trials side by side. Padding repeats a sequence's last trial."""

    trial_index: IndexArray  # (step, lane)
    is_active: NDArray[np.bool_]

    @classmethod
    def from_ranges(cls, starts: IndexArray, lengths: IndexArray) -> Grid:
        steps = np.arange(lengths.max())[:, None]
        return cls(starts + np.clip(steps, 0, np.maximum(lengths - 1, 0)), steps < lengths)

    @property
    def positions(self) -> IndexArray:
        """Each trial's flat index in the grid, if the lanes hold all trials in order."""
        return np.arange(self.is_active.size).reshape(self.is_active.shape).T[self.is_active.T]


@dataclass(frozen=True, eq=False)
class Runs:
    """Trials in order, one subject after another. Each field has an entry for each trial."""

    trial_index: IndexArray  # into a likelihood's data
    subject: IndexArray  # counts from 0, and indexes the rows of the parameters
    is_start: NDArray[np.bool_]
    outcome: NDArray  # a response code or a stated value; negative if there is none

    @cached_property
    def boundaries(self) -> IndexArray:
        """Where each run starts, and where the last one stops."""
        return np.append(np.flatnonzero(self.is_start), len(self.is_start))

    @cached_property
    def subject_boundaries(self) -> IndexArray:
        return np.searchsorted(self.subject, np.arange(self.subject_count + 1))

    @property
    def subject_count(self) -> int:
        return int(self.subject[-1]) + 1

    @property
    def max_trial_count(self) -> int:
        return int(np.diff(self.subject_boundaries).max())

    def select_subject(self, subject: int) -> Runs:
        rows = slice(*self.subject_boundaries[subject : subject + 2])
        subjects = self.subject[rows] - subject
        return Runs(self.trial_index[rows], subjects, self.is_start[rows], self.outcome[rows])

    def repeat_subjects(self) -> Runs:
        """Return these runs twice, with new subject indices the second time."""
        return Runs(
            np.tile(self.trial_index, 2),
            np.append(self.subject, self.subject + self.subject_count),
            np.tile(self.is_start, 2),
            np.tile(self.outcome, 2),
        )

    def build_grid(self, by_subject: bool = False) -> Grid:
        """Put each run, or each subject, in a lane."""
        boundaries = self.subject_boundaries if by_subject else self.boundaries
        return Grid.from_ranges(boundaries[:-1], np.diff(boundaries))
