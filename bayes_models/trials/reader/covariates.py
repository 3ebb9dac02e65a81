"""The columns that have no role, and those joined from a table of subjects."""

import re

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import deduplicate_names, find_column, match_columns
from bayes_models.trials.coordinates import parse_expression
from bayes_models.trials.labels import (
    casefold_label,
    combine_labels,
    convert_to_text,
    format_values,
    get_categories,
    unify_spellings,
)
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.identifiers import parse_identifiers
from bayes_models.trials.reader.roles import (
    STANDARD_COVARIATES,
    WEAK_PATTERNS,
    filter_names,
    find_candidates,
)
from bayes_models.trials.table import ROLE_COLUMNS
from bayes_models.trials.values import is_text


def read_covariates(
    context: ReaderContext, has_reward: bool, keeps_keys: bool
) -> dict[str, pd.Series]:
    """Return the other columns under the names that they have in `Trials`."""
    roles = context.roles
    consumed = {roles[role][0] for role in ROLE_COLUMNS if len(roles.get(role, [])) == 1}
    names = _rename_covariates(context, has_reward)
    # A stimulus column such as x, or a session column such as condition, is a covariate too.
    consumed -= {old for old, new in names.items() if new in STANDARD_COVARIATES and new != "run"}
    consumed -= {*roles["response"]} if keeps_keys else set()
    if len(roles.get("reward", [])) == 1 and roles["reward"][0].casefold() == "reward":
        consumed |= {*roles["reward"]}
    covariates = {}
    for old, new in names.items():
        if old in consumed:
            continue
        column = covariates[new] = context.get_values(old)
        if new.endswith("_original") and new != old:
            context.notes.append(f"The column {old!r} is kept as {new!r}.")
        if not is_text(column):
            continue
        if new == "condition":
            unified = unify_spellings({new: convert_to_text(column)}, [], context.notes)
            covariates[new] = unified[new].astype("str")
        elif column.str.fullmatch("-?[0-9][0-9.,]*").sum() > column.count() / 2:
            context.notes.append(
                f"The column {old!r} is kept as text, since not all of it reads as numbers in one "
                "way. Look for an invalid value, or give decimal=."
            )
    if "task" in covariates and covariates["task"].nunique() > 1:
        context.notes.append(
            f"The table holds the tasks {format_values(covariates['task'].dropna().unique())}. If "
            "what is learned in one does not carry over to another, select one with where=."
        )
    return covariates


def rename_coordinates(
    context: ReaderContext, covariates: dict[str, pd.Series]
) -> list[str] | None:
    """Return coordinates= with each column under the name that it has in `Trials`."""
    if context.options.coordinates is None:
        return None
    names = _rename_covariates(context, has_reward=False)
    expressions = []
    for expression in context.options.coordinates:
        transform, name = parse_expression(expression, context.table.cells)
        if name not in ROLE_COLUMNS or name in context.table.cells:
            column = find_column(list(context.table.cells), name, "coordinates")
            roles = [role for role in ROLE_COLUMNS if context.roles.get(role) == [column]]
            name = names[column] if names[column] in covariates or not roles else roles[0]
        expressions.append(transform.format_expression(name) if transform else name)
    return expressions


def _rename_covariates(context: ReaderContext, has_reward: bool) -> dict[str, str]:
    columns = list(context.table.cells)
    # `Trials` takes any numeric column of this name for the reward.
    is_reward_reserved = has_reward or (
        context.options.is_disabled("reward")
        and "reward" in columns
        and not is_text(context.get_values("reward"))
    )
    reserved = (*ROLE_COLUMNS, "reward") if is_reward_reserved else ROLE_COLUMNS
    names = []
    for column in columns:
        folded = column.casefold()
        if folded in STANDARD_COVARIATES and len(match_columns(columns, folded)) == 1:
            names.append(folded)
        else:
            names.append(f"{column}_original" if folded in reserved else column)
    # A column that keeps its name has priority over one that is renamed to the same.
    pairs = sorted(zip(columns, names, strict=True), key=lambda pair: pair[0] != pair[1])
    unique_names = dict(zip(dict(pairs), deduplicate_names([new for _, new in pairs]), strict=True))
    return {column: unique_names[column] for column in columns}


def join_subject_table(context: ReaderContext, subjects: ReaderContext) -> pd.Series:
    """Add the columns of `subjects` to the trials, and return the unmatched rows' subjects."""
    if "subject" not in context.roles:
        raise InputError("subject_table= needs a subject in the trials. Name it with subject=.")
    key_names = _find_key_columns(context.roles["subject"], list(subjects.table.cells))
    subjects.select_rows(subjects.table.cells[key_names].notna().all(axis=1))
    keys = combine_labels([parse_identifiers(subjects, name) for name in key_names])
    if (is_repeat := keys.duplicated() & keys.notna()).any():
        raise InputError(
            f"subject_table= has several rows for {format_values(keys[is_repeat])}. Keep one for "
            "each."
        )
    subject = combine_labels([parse_identifiers(context, n) for n in context.roles["subject"]])
    indices = _match_subjects(get_categories(subject), keys.astype("str").fillna("").tolist())
    rows = np.append(indices, -1)[subject.cat.codes]
    cells = context.table.cells
    for name in subjects.table.cells.columns.drop(key_names):
        values = subjects.get_values(name).reset_index(drop=True)
        if is_text(values):
            values = values.mask(values.str.casefold() == "n/a")
        column = values.reindex(rows).set_axis(cells.index)
        if not (existing := match_columns(list(cells), name)):
            cells[name] = column
        elif (
            convert_to_text(column).astype("str") != context.get_labels(existing[0]).astype("str")
        )[column.notna()].any():
            raise InputError(
                f"The column {name!r} has different values in the trials and in subject_table=. "
                "Rename or remove one of them."
            )
    return subject[rows < 0]


def _find_key_columns(subject_columns: list[str], columns: list[str]) -> list[str]:
    matches = [match_columns(columns, name) for name in subject_columns]
    if all(len(match) == 1 for match in matches):
        return [match[0] for match in matches]
    candidates = find_candidates(columns, "subject")
    candidates = candidates or filter_names(columns, WEAK_PATTERNS["subject"])
    if len(candidates) != 1 or len(subject_columns) != 1:
        raise InputError(
            f"subject_table= needs the columns {format_values(subject_columns)} that identify the "
            f"subject; it has {format_values(columns, 40)}."
        )
    return candidates


def _match_subjects(labels: list[str], keys: list[str]) -> list[int]:
    """Return each label's index in `keys`, ignoring case, sub- and zero padding if unambiguous."""

    def normalize(label: str) -> str:
        return re.sub(r"^(?:sub-)?0*(?=.)", "", casefold_label(label))

    exact = {key: index for index, key in enumerate(keys)}
    normalized_keys = pd.Series(map(normalize, keys), dtype="str").drop_duplicates(keep=False)
    approximate = {key: index for index, key in normalized_keys.items()}
    normalized_labels = pd.Series(map(normalize, labels), dtype="str")
    is_ambiguous = normalized_labels.duplicated(keep=False)
    return [
        exact.get(label, -1 if is_shared else approximate.get(normalized, -1))
        for label, normalized, is_shared in zip(
            labels, normalized_labels, is_ambiguous, strict=True
        )
    ]
