"""The validated, immutable table of trials that every model takes."""

import html
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayes_models.common.errors import InputError
from bayes_models.trials import description
from bayes_models.trials.coordinates import evaluate_expression, normalize_expressions
from bayes_models.trials.default_coordinates import (
    find_default_coordinates,
    is_default_name,
    iterate_candidates,
)
from bayes_models.trials.labels import Label, convert_to_text, format_values
from bayes_models.trials.values import convert_to_storable

type Codes = NDArray[np.int32]

ABSENT = -1
PLACEHOLDER_STIMULUS = "any"
ROLE_COLUMNS = (
    "subject",
    "session",
    "trial",
    "stimulus",
    "response",
    "feedback",
    "correct_response",
)


class Trials:
    """Trials in order of presentation, one subject after another. Made by `read_trials`.

    The table's first columns are subject, session, trial, stimulus, response, feedback and
    correct_response. All but trial are categorical, and the last three share their categories.
    The user's other columns follow. As attributes, the categorical columns are integer codes
    into `subjects`, `stimuli` and `responses`, with -1 where a value is absent.
    A numeric column named reward holds each trial's reward.

    Parameters
    ----------
    table : pandas.DataFrame
        The trials, with the columns above.
    notes : iterable of str
        Sentences on how the table was read.
    coordinates : str or sequence of str, optional
        One or several column expressions, such as "x" or "log(length)", that every model uses
        by default; ``()`` for none. With None they are `x` and `y`, or `x1`, `x2`, ..., if those
        columns are related to the stimulus or the correct response.
    assumptions : iterable of str
        Sentences on what was assumed about feedback. Summaries and reports repeat them.

    Raises
    ------
    InputError
        If an expression in `coordinates` is not a finite number on every trial.

    Examples
    --------
    >>> import bayes_models as bm
    >>> table = bm.designs.sequence([1, 2]).assign(length=[10, 20]).table
    >>> bm.Trials(table, coordinates="log(length)").coordinates
    ('log(length)',)
    """

    def __init__(
        self,
        table: pd.DataFrame,
        notes: Iterable[str] = (),
        *,
        coordinates: str | Sequence[str] | None = None,
        assumptions: Iterable[str] = (),
    ) -> None:
        self._table = table.reset_index(drop=True)
        self._assumptions = tuple(dict.fromkeys(assumptions))
        self._notes = tuple(note for note in notes if note not in self._assumptions)
        self._has_explicit_coordinates = coordinates is not None
        if coordinates is None:
            self._coordinates = find_default_coordinates(self._table)
        else:
            self._coordinates = normalize_expressions(coordinates)
            for expression in self._coordinates:
                evaluate_expression(expression, self._table)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<Trials: {description.format_headline(self)}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.describe())}</pre>{self._table.head().to_html(index=False)}"

    def __eq__(self, other: object) -> bool:
        """Compare labels and values, ignoring metadata and the order and dtypes of columns."""
        if not isinstance(other, Trials):
            return NotImplemented
        return (
            len(self) == len(other)
            and set(self._table) == set(other._table)
            and all(self._get_labels(name) == other._get_labels(name) for name in self._codes)
            and all(
                _has_equal_values(column, other._table[name])
                for name, column in self._table.items()
            )
        )

    def __hash__(self) -> int:
        return hash((len(self), self.subjects, self.responses))

    def __reduce__(self) -> tuple[Any, ...]:
        # Cached arrays would come back writeable.
        return restore_trials, (self._table, get_metadata(self))

    @property
    def table(self) -> pd.DataFrame:
        """A copy of the table.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).table["stimulus"].tolist()
        ['a', 'b']
        """
        return self._table.copy(deep=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader decided or left out, in sentences.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.Trials(bm.designs.sequence(["a", "b"]).table, ["Pilot data."]).notes
        ('Pilot data.',)
        """
        notes = self._notes
        candidates = next(iterate_candidates(self._table), ())
        if candidates and not self._coordinates and not self._has_explicit_coordinates:
            note = (
                f"Not used as coordinates: {format_values(candidates)}. The values are incomplete, "
                "count the rows, or are unrelated to the stimulus and the correct response. To use "
                "them, pass coordinates=."
            )
            notes = notes if note in notes else (*notes, note)
        return (*notes, *self._assumptions)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What was assumed about feedback, in sentences. `notes` includes them.

        Examples
        --------
        >>> import bayes_models as bm
        >>> table = bm.designs.sequence(["a", "b"]).table
        >>> bm.Trials(table, assumptions=["Feedback was shown."]).assumptions
        ('Feedback was shown.',)
        """
        return self._assumptions

    @property
    def coordinates(self) -> tuple[str, ...]:
        """The column expressions that locate each stimulus, which models use by default.

        Examples
        --------
        >>> import bayes_models as bm
        >>> table = bm.designs.sequence(["a", "b"]).table.assign(hz=[4, 8])
        >>> bm.Trials(table, coordinates="hz").coordinates
        ('hz',)
        """
        return self._coordinates

    @property
    def has_explicit_coordinates(self) -> bool:
        """Whether `coordinates` were specified, as opposed to detected.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).has_explicit_coordinates
        False
        """
        return self._has_explicit_coordinates

    @cached_property
    def reward(self) -> NDArray[np.float64]:
        """Each trial's reward, read-only; NaN if unknown or if there is no numeric reward.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).assign(reward=[5, 0]).reward.tolist()
        [5.0, 0.0]
        """
        reward = np.full(len(self), np.nan)
        if "reward" in self._table and self._table["reward"].dtype.kind in "iufb":
            reward[:] = self._table["reward"].to_numpy(float, na_value=np.nan)
        reward.flags.writeable = False
        return reward

    @property
    def subjects(self) -> tuple[Label, ...]:
        """The subject labels.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"], subjects=2).subjects
        ('s01', 's02')
        """
        return self._get_labels("subject")

    @property
    def stimuli(self) -> tuple[Label, ...]:
        """The stimulus labels.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).stimuli
        ('a', 'b')
        """
        return self._get_labels("stimulus")

    @property
    def responses(self) -> tuple[Label, ...]:
        """The response labels.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"], responses=["f", "j"]).responses
        ('f', 'j')
        """
        return self._get_labels("response")

    @property
    def subject(self) -> Codes:
        """Each trial's index into `subjects`.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"], subjects=2).subject.tolist()
        [0, 0, 1, 1]
        """
        return self._codes["subject"]

    @property
    def session(self) -> Codes:
        """Each trial's index into the session labels.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"], sessions=2).session.tolist()
        [0, 0, 1, 1]
        """
        return self._codes["session"]

    @property
    def stimulus(self) -> Codes:
        """Each trial's index into `stimuli`, or -1.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).stimulus.tolist()
        [0, 1]
        """
        return self._codes["stimulus"]

    @property
    def response(self) -> Codes:
        """Each trial's index into `responses`, or -1 for a missed response.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).with_responses([1, -1]).response.tolist()
        [1, -1]
        """
        return self._codes["response"]

    @property
    def feedback(self) -> Codes:
        """The index of the response that each trial's feedback named, or -1.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"], feedback=["b", None]).feedback.tolist()
        [1, -1]
        """
        return self._codes["feedback"]

    @property
    def correct_response(self) -> Codes:
        """The index of each trial's correct response, or -1 if it is unknown.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).correct_response.tolist()
        [0, 1]
        """
        return self._codes["correct_response"]

    def get_subject_slice(self, subject: int) -> slice:
        """Return the rows of one subject.

        Parameters
        ----------
        subject : int
            An index into `subjects`.

        Returns
        -------
        slice
            The subject's rows, which are consecutive.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence([1, 2], subjects=2).get_subject_slice(1)
        slice(2, 4, None)
        """
        first, last = np.searchsorted(self.subject, [subject, subject + 1])
        return slice(int(first), int(last))

    def with_responses(self, codes: ArrayLike) -> Trials:
        """Replace the responses. All other columns, including any reward, are unchanged.

        Parameters
        ----------
        codes : array_like of int
            One index into `responses` for each trial, or -1 for a missed response.

        Returns
        -------
        Trials
            A copy with those responses.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence(["a", "b"]).with_responses([1, 0]).table["response"].tolist()
        ['b', 'a']
        """
        response = pd.Categorical.from_codes(codes, dtype=self._table["response"].dtype)
        return restore_trials(self._table.assign(response=response), get_metadata(self))

    def select(self, mask: ArrayLike) -> Trials:
        """Select rows, retaining the stimulus labels, response labels and coordinates.

        Parameters
        ----------
        mask : array_like of bool
            One boolean for each trial.

        Returns
        -------
        Trials
            The rows where `mask` is true. Subjects without any row are removed.

        Raises
        ------
        InputError
            If `mask` is not boolean or has the wrong length.

        Examples
        --------
        >>> import bayes_models as bm
        >>> len(bm.designs.sequence([1, 2, 1]).select([True, False, True]))
        2
        """
        is_selected = np.asarray(mask)
        if is_selected.dtype != bool or is_selected.shape != (len(self),):
            raise InputError(
                f"select takes one True or False for each of the {len(self):,} trials."
            )
        table = self._table[is_selected]
        subject = table["subject"].cat.remove_unused_categories()
        return restore_trials(table.assign(subject=subject), get_metadata(self))

    def assign(self, /, **columns: Any) -> Trials:
        """Add or replace columns. Assigning `x`, `y`, `x1`, ... repeats coordinate detection.

        Parameters
        ----------
        **columns : scalar, array_like or callable
            Each is a scalar, one value per trial, or a function of the table.

        Returns
        -------
        Trials
            A copy with those columns.

        Raises
        ------
        InputError
            If a name is one of the first seven columns, or a value has the wrong length.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence([1, 2]).assign(reward=[5, 0]).reward.tolist()
        [5.0, 0.0]
        """
        table = _assign_columns(self.table, columns)
        if self._has_explicit_coordinates or any(map(is_default_name, columns)):
            coordinates = self._coordinates if self._has_explicit_coordinates else None
            return Trials(
                table, self._notes, coordinates=coordinates, assumptions=self._assumptions
            )
        return restore_trials(table, get_metadata(self))

    def describe(self) -> str:
        """Summarize the trials as text.

        Returns
        -------
        str
            The labels, counts, sessions, missed responses and notes.

        Examples
        --------
        >>> import bayes_models as bm
        >>> bm.designs.sequence([1, 2]).describe().splitlines()[0]
        '2 trials, 1 subject, 2 stimuli, 2 responses'
        """
        return description.describe_trials(
            self, [name for name in self._table if name not in ROLE_COLUMNS]
        )

    def _get_labels(self, column: str) -> tuple[Label, ...]:
        return tuple(self._table[column].cat.categories.tolist())

    @cached_property
    def _codes(self) -> dict[str, Codes]:
        names = ("subject", "session", "stimulus", "response", "feedback", "correct_response")
        codes = {name: self._table[name].cat.codes.to_numpy().astype(np.int32) for name in names}
        for array in codes.values():
            array.flags.writeable = False
        return codes


def get_metadata(trials: Trials) -> dict[str, Any]:
    """Return all that the trials hold besides their table, in JSON-compatible types."""
    return {
        "notes": trials._notes,
        "assumptions": trials.assumptions,
        # netCDF reserves the attribute name "coordinates".
        "coordinate_expressions": trials.coordinates,
        "has_explicit_coordinates": trials.has_explicit_coordinates,
    }


def restore_trials(table: pd.DataFrame, metadata: Mapping[str, Any]) -> Trials:
    """Create trials from the result of `get_metadata`, without detecting coordinates again."""
    trials = Trials(table, metadata["notes"], coordinates=(), assumptions=metadata["assumptions"])
    trials._coordinates = tuple(metadata["coordinate_expressions"])
    trials._has_explicit_coordinates = metadata["has_explicit_coordinates"]
    return trials


def add_placeholder_stimulus(trials: Trials) -> Trials:
    """Give every trial the same stimulus label, for a task that has no stimulus."""
    stimulus = pd.Categorical.from_codes(np.zeros(len(trials), int), [PLACEHOLDER_STIMULUS])
    return restore_trials(trials.table.assign(stimulus=stimulus), get_metadata(trials))


def _assign_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    for name, values in columns.items():
        if name in ROLE_COLUMNS:
            raise InputError(f"{name!r} is a column that all trials have. Choose another name.")
        values = values(table.copy(deep=False)) if callable(values) else values
        if pd.api.types.is_list_like(values):
            if (
                isinstance(values, Mapping)
                or len(values) != len(table)
                or getattr(values, "ndim", 1) > 1
            ):
                raise InputError(
                    f"{name!r} needs one value, or one for each of the {len(table):,} trials."
                )
            values = pd.Series(values, copy=True).reset_index(drop=True)
        table[name] = values
        table[name] = convert_to_storable(table[name])
    return table


def _has_equal_values(first: pd.Series, second: pd.Series) -> bool:
    return first.equals(second) or convert_to_text(first).astype("str").equals(
        convert_to_text(second).astype("str")
    )


def from_codes(
    *,
    subject: ArrayLike,
    stimulus: ArrayLike,
    stimuli: Sequence[Label],
    responses: Sequence[Label],
    subjects: Sequence[Label] | None = None,
    session: ArrayLike = 0,
    sessions: Sequence[Label] | None = None,
    trial: ArrayLike | None = None,
    response: ArrayLike = ABSENT,
    feedback: ArrayLike = ABSENT,
    correct_response: ArrayLike = ABSENT,
    reward: ArrayLike | None = None,
    columns: Mapping[str, Any] | None = None,
    notes: Iterable[str] = (),
    coordinates: str | Sequence[str] | None = None,
    assumptions: Iterable[str] = (),
) -> Trials:
    """Create trials from integer codes, in order of presentation and sorted by subject.

    Parameters
    ----------
    subject : array_like of int
        Each trial's index into `subjects`.
    stimulus, session, response, feedback, correct_response : array_like of int
        Indices into the labels, with -1 where a value is absent. A scalar applies to all trials.
    stimuli, responses, subjects, sessions : sequence of labels
        The labels. By default subjects are s01, s02, ... and sessions are 1, 2, ...
    trial : array_like of int, optional
        The trial numbers. By default they count from 1 in each session.
    reward : array_like, optional
        Each trial's reward, NaN where unknown. With None there is no reward column.
    columns : mapping, optional
        Other columns, as for `Trials.assign`.
    notes, coordinates, assumptions : sequence of str, optional
        As for `Trials`.

    Returns
    -------
    Trials
        The trials with those labels.

    Raises
    ------
    InputError
        If `subject` is not sorted, or if a code is out of range.

    Examples
    --------
    >>> from_codes(subject=[0, 1], stimulus=0, stimuli=["tone"], responses=["no", "yes"])
    <Trials: 2 trials, 2 subjects, 1 stimulus, 2 responses>
    """
    subject_codes = np.asarray(subject)
    if (
        subject_codes.ndim != 1
        or not subject_codes.size
        or subject_codes.dtype.kind not in "iu"
        or (subject_codes[1:] < subject_codes[:-1]).any()
    ):
        raise InputError("subject= must be one integer code per trial, in ascending order.")
    if subjects is None:
        subject_count = int(subject_codes[-1]) + 1
        subjects = [
            f"s{number:0{max(2, len(str(subject_count)))}d}"
            for number in range(1, subject_count + 1)
        ]
    if sessions is None:
        sessions = range(1, int(np.asarray(session).max()) + 2)
    roles = {
        "subject": (subject_codes, subjects),
        "session": (session, sessions),
        "stimulus": (stimulus, stimuli),
        "response": (response, responses),
        "feedback": (feedback, responses),
        "correct_response": (correct_response, responses),
    }
    table = pd.DataFrame(index=range(subject_codes.size))
    for name, (codes, labels) in roles.items():
        try:
            table[name] = pd.Categorical.from_codes(
                np.broadcast_to(codes, subject_codes.shape).copy(), list(labels)
            )
        except ValueError as error:
            raise InputError(f"The codes or labels of {name} are invalid: {error}.") from error
    if table[["subject", "session"]].isna().any(axis=None):
        raise InputError("Every trial needs a subject and a session, so their codes cannot be -1.")
    if trial is None:
        trial = table.groupby(["subject", "session"], observed=True).cumcount() + 1
    table.insert(2, "trial", np.asarray(trial, np.int64))
    if reward is not None:
        table = _assign_columns(table, {"reward": reward}).astype({"reward": np.float64})
    table = _assign_columns(table, columns or {})
    return Trials(table, notes, coordinates=coordinates, assumptions=assumptions)
