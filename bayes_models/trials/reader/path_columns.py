"""Columns that only the paths of the files provide."""

import numpy as np
import pandas as pd

from bayes_models.trials.labels import convert_to_list, convert_to_text
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.context import ReaderContext


def get_declared_columns(context: ReaderContext) -> list[str]:
    """Return the names in subject= and session=, which may refer to columns added here."""
    options = context.options
    return [
        name for role in ("subject", "session") for name in convert_to_list(options.columns[role])
    ]


def add_path_columns(context: ReaderContext) -> None:
    """Add the subject, session, run and task in the file names, so that where= can use them."""
    table = context.table
    roles = context.roles
    entities = {name: table.get_path_entity(name) for name in ("subject", "session", "run", "task")}
    needs_session = "session" not in roles and context.options.is_auto("session")
    if entities["session"] is None and needs_session:
        entities["session"] = entities.pop("run")
    existing = {name.casefold() for name in table.cells} | set(roles)
    for name, column in entities.items():
        is_role = name in context.options.columns
        is_requested = name in get_declared_columns(context)
        is_unused = is_role and not context.options.is_auto(name) and not is_requested
        if column is None or name in existing or is_unused:
            continue
        table.cells[name] = column
        context.notes.append(f"The {name} is taken from the name of each file.")
        if is_role and context.options.is_auto(name):
            roles[name] = [name]
    _add_directory_column(context)


def _add_directory_column(context: ReaderContext) -> None:
    """Add the directory if a subject is in several, as patients/s1.csv and controls/s1.csv are."""
    table = context.table
    if "directory" in table.cells or len(table.paths) < 2:
        return
    directory = table.broadcast_file_values([path.absolute().parent.name for path in table.paths])
    keys = [context.get_codes(n) for r in ("subject", "session") for n in context.roles.get(r, [])]
    is_split = bool(keys) and not patterns.is_function_of(pd.factorize(directory)[0], *keys)
    if is_split or "directory" in get_declared_columns(context):
        table.cells["directory"] = directory


def get_file_sessions(
    context: ReaderContext, subject: np.ndarray, trial: np.ndarray | None
) -> pd.Series | None:
    """Return each row's file name, if nothing else orders the several files of a subject."""
    table = context.table
    if (
        "session" in context.roles
        or "subject" not in context.roles
        or patterns.is_function_of(table.get_file_codes(), subject)
        or (trial is not None and patterns.is_unique(subject, trial))
    ):
        return None
    context.notes.append("Each of a subject's files is a session.")
    return convert_to_text(table.broadcast_file_values([path.stem for path in table.paths]))
