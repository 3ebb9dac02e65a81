"""Detection and removal of the columns that can identify a person."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials import conditions
from bayes_models.trials.labels import format_values
from bayes_models.trials.table import ROLE_COLUMNS, Trials, get_metadata, restore_trials

type KeepColumns = str | Sequence[str]

# These are retained even if their levels differ for each subject.
_DESIGN_COLUMNS = frozenset(
    {"block", "condition", "experiment", "group", "phase", "position", "run", "task"}
)
# Matched against whole words of a column's name, joined by underscores.
_NAME_PATTERN = re.compile(
    r"""^(name|names|mail|agent|contact|street|city)$|(^|_)(
        e_?mail\w* | ip(v[46])?(_?addr\w*)? | remote_?addr\w* | host_?name
        | prolific\w* | m_?turk\w* | experimenter | researcher
        | (worker|assignment|hit|student|sona|device)_?(id|nr|no|num|number)
        | (first|last|full|sur|given|family|middle|nick|user|real|subject|participant|patient)_?name
        | initials | \w*birth\w* | dob | user_?agent | (tele)?phone\w* | address | zip(_?code)?
        | post(al)?_?code | latitude | longitude | ssn | passport | comments? | free_?text
    )($|_)""",
    re.VERBOSE,
)
_IDENTIFIER_PATTERN = re.compile(
    r"""(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+                    # e-mail address
    | (?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\w)                    # IPv4 address
    | \b(?:[0-9a-fA-F]{1,4}:){7}[0-9a-fA-F]{1,4}\b                  # IPv6 address
    | \b[0-9a-fA-F]{4}(?::[0-9a-fA-F]{1,4})*::[0-9a-fA-F:]+         # shortened IPv6 address
    | (?<![0-9a-zA-Z])[0-9a-f]{24}(?![0-9a-zA-Z])                   # Prolific id
    | \bA(?=[A-Z]*\d)[0-9A-Z]{12,20}\b                              # MTurk worker id
    | Mozilla/\d                                                    # user agent
    """,
    re.VERBOSE,
)
_DATE_PATTERN = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}")
_MIN_FREE_TEXT_WORD_COUNT = 6
_MIN_NUMERIC_ID = 10_000
_MIN_UNIX_TIME = 1e9
# Shorter values, such as "no", also occur in notes as ordinary words.
_MIN_REDACTED_LENGTH = 3
_MAX_QUOTED_LENGTH = 60
_REDACTED = "[omitted]"


def find_identifying_columns(trials: Trials) -> list[str]:
    """List the columns, other than the roles, whose name or content can identify a person."""
    table = trials.table
    return [
        name
        for name in table
        if name not in ROLE_COLUMNS
        and table[name].notna().any()
        and (_has_identifying_name(name) or _has_identifying_values(table[name], trials))
    ]


def has_identifying_subjects(trials: Trials) -> bool:
    """Whether the subject labels are e-mail addresses, IP addresses or platform ids."""
    return _contains_identifier(map(str, trials.subjects))


def resolve_keep_columns(keep_columns: KeepColumns, trials: Trials) -> list[str]:
    """Validate `keep_columns`, and return the names of the columns that it selects."""
    columns = list(trials.table)
    names = list(keep_columns) if pd.api.types.is_list_like(keep_columns) else [keep_columns]
    if names == ["all"]:
        return columns
    if unknown_names := [name for name in names if name not in columns]:
        raise InputError(
            f"keep_columns= must be 'all' or columns among {format_values(columns, 40)}; got "
            f"{format_values(unknown_names)}."
        )
    return list(map(str, names))


def remove_identifying_columns(
    trials: Trials, names: list[str], context_column: str | None = None
) -> tuple[Trials, str | None]:
    """Return the trials without the columns in `names`, and a note that lists those columns.

    Results depend on how `context_column`, and the columns that define conditions, group the
    trials, so their values are replaced by level numbers instead.
    """
    table = trials.table
    metadata = get_metadata(trials)
    grouping_codes = _get_grouping_codes(trials, names, context_column)
    removed_names = [name for name in names if name not in grouping_codes]
    # Notes quote cell values and file names.
    retained_text = {str(label) for label in (*trials.subjects, *trials.stimuli, *trials.responses)}
    values = {str(value) for name in names for value in table[name].dropna().unique()}
    values |= {value[:_MAX_QUOTED_LENGTH] for value in values}
    for key in ("notes", "assumptions"):
        metadata[key] = [_redact(text, values, retained_text) for text in metadata[key]]
    note = _format_note(removed_names, list(grouping_codes))
    if note:
        metadata["notes"] = [*metadata["notes"], note]
    levels = {name: codes + 1 for name, codes in grouping_codes.items()}
    return restore_trials(table.drop(columns=removed_names).assign(**levels), metadata), note


def _get_grouping_codes(
    trials: Trials, names: list[str], context_column: str | None
) -> dict[str, conditions.Codes]:
    steady_codes = conditions.find_blockwise_columns(trials) if names else {}
    if steady_codes.keys().isdisjoint(names):
        return {}
    grouping_columns = {context_column, *conditions.split_conditions(trials).columns}
    return {
        name: steady_codes[name] for name in names if name in grouping_columns & {*steady_codes}
    }


def _format_note(removed_names: list[str], encoded_names: list[str]) -> str | None:
    actions = {"Left out": removed_names, "Replaced by level numbers": encoded_names}
    sentences = [
        f"{action}, because they can identify a person: {format_values(names, len(names))}."
        for action, names in actions.items()
        if names
    ]
    advice = "To keep any, name them in keep_columns= (--keep-columns)."
    return " ".join([*sentences, advice]) if sentences else None


def _redact(text: str, values: set[str], retained_text: set[str]) -> str:
    matches = {value for value in values if len(value) >= _MIN_REDACTED_LENGTH and value in text}
    matches.update(_IDENTIFIER_PATTERN.findall(text))
    for value in sorted(matches - retained_text, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", _REDACTED, text)
    return text


def _has_identifying_name(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())
    return _NAME_PATTERN.search("_".join(words)) is not None


def _has_identifying_values(column: pd.Series, trials: Trials) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Unused categories are saved too.
        if _contains_identifier(map(str, column.cat.categories)):
            return True
        column = column.astype(object).infer_objects()
    if column.dtype.kind in "bmM":
        return column.dtype.kind == "M"
    is_present = column.notna().to_numpy()
    rows = pd.DataFrame({"value": column, "subject": trials.subject, "session": trials.session})
    rows = rows[is_present]
    if column.dtype.kind in "iuf":
        return _is_numeric_identifier(rows)
    rows["value"] = rows["value"].astype("str")
    values = rows["value"].unique()
    if _contains_identifier(values):
        return True
    if column.name in _DESIGN_COLUMNS:
        return False
    if any(map(_DATE_PATTERN.search, values)):
        return True
    unshared_values = _find_unshared_values(rows)
    if any(len(value.split()) >= _MIN_FREE_TEXT_WORD_COUNT for value in unshared_values):
        return True
    # A single subject shares no value, so a factor is recognized by its recurring levels.
    is_factor = len(trials.subjects) == 1 and 2 <= len(values) <= len(rows) / 10
    return not is_factor and len(unshared_values) > len(values) / 2


def _is_numeric_identifier(rows: pd.DataFrame) -> bool:
    """Whether the numbers are timestamps, or long integers that each belong to one subject."""
    values = rows["value"].to_numpy(float)
    median = np.median(values)
    if median >= _MIN_UNIX_TIME:
        return True
    return bool(
        median >= _MIN_NUMERIC_ID
        and (values == np.round(values)).all()
        and rows.groupby(["subject", "session"])["value"].nunique().max() == 1
        and len(_find_unshared_values(rows)) > rows["value"].nunique() / 2
    )


def _find_unshared_values(rows: pd.DataFrame) -> pd.Index:
    subject_counts = rows.groupby("value")["subject"].nunique()
    return subject_counts.index[subject_counts == 1]


def _contains_identifier(values: Iterable[str]) -> bool:
    return any(map(_IDENTIFIER_PATTERN.search, values))
