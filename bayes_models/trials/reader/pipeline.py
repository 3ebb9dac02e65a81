"""`read_trials`: the steps from a source to `Trials`, in order."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.coordinates import normalize_expressions
from bayes_models.trials.filters import Where, match_rows
from bayes_models.trials.labels import (
    Label,
    convert_to_list,
    format_values,
    get_categories,
    get_codes,
    get_declared_names,
    parse_label_types,
    sort_naturally,
)
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.reader import (
    accuracy,
    covariates,
    feedback_column,
    missing_values,
    path_columns,
    response_mapping,
    rewards,
    roles,
    row_types,
    stimuli,
    subjects,
    trial_order,
)
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.decimal_mark import infer_decimal_mark
from bayes_models.trials.reader.feedback import resolve_feedback
from bayes_models.trials.reader.files import FileReader
from bayes_models.trials.reader.identifiers import read_sessions
from bayes_models.trials.reader.label_columns import read_label_columns
from bayes_models.trials.reader.missing_values import LabelColumns
from bayes_models.trials.reader.options import AUTO, ReaderOptions, validate_text_format
from bayes_models.trials.reader.responses import CodedTrials, encode_trials, read_accuracy
from bayes_models.trials.reader.session_order import rank_sessions
from bayes_models.trials.reader.sources import Source, load_source
from bayes_models.trials.table import ABSENT, Trials, from_codes

type Columns = str | Sequence[str] | None


def read_trials(
    source: Source | Trials,
    *,
    subject: Columns = AUTO,
    session: Columns = AUTO,
    trial: Columns = AUTO,
    stimulus: Columns = AUTO,
    response: str | None = AUTO,
    feedback: str | None = AUTO,
    correct_response: str | None = AUTO,
    correct: str | None = AUTO,
    reward: Columns = AUTO,
    feedback_shown: str | None = AUTO,
    coordinates: Columns = None,
    responses: Sequence[Label] | None = None,
    stimuli: Sequence[Label] | None = None,
    sessions: Sequence[Label] | None = None,
    where: Where | None = None,
    labels: Mapping[Any, Any] | None = None,
    missing: Label | Sequence[Label] | Mapping[str, Any] = (),
    response_mapping: Columns | Mapping[Any, Any] = AUTO,
    confirm: str | Sequence[str] = (),
    subject_table: Source | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Trials:
    """Read a table with one row for each trial.

    An option that names a column also takes "auto", which looks for the role's standard names,
    and None, which says that there is no such column.

    Parameters
    ----------
    source : data frame, path, list of paths or Trials
        A pandas, Polars or PyArrow data frame; a text, Excel, Parquet, JSON, MATLAB, R, SPSS or
        Stata file; a list of files; a directory; or a pattern. `Trials` are returned unchanged.
    subject, session : str, sequence of str or None
        The column of each role. With several columns, each combination of values is one label.
    trial : str, sequence of str or None
        The column of trial numbers, or several to sort by, outermost first. None keeps the rows
        in their order.
    stimulus : str, sequence of str or None
        The column of the stimulus label, or several, as for `subject`.
    response : str or None
        The column of the subject's response.
    feedback : str or None
        The column of the response that the subject was told was correct, or of right and wrong.
        None says that no feedback was given.
    correct_response : str or None
        The column of the response that was correct.
    correct : str or None
        A column of right and wrong, which can stand in for the response or the feedback.
    reward : str, sequence of str or None
        A column of numbers, or two for gain and loss. It becomes ``trials.table["reward"]``.
    feedback_shown : str or None
        A column that says on which trials feedback was shown.
    coordinates : str, sequence of str or None
        Column expressions that locate each stimulus, such as "log(length)"; ``()`` for none. By
        default they are `x` and `y`, if those are related to the stimulus or the correct response.
    responses, stimuli, sessions : sequence of labels, optional
        Every label, in order.
    where : mapping, str or callable, optional
        The rows to keep: ``{"event": "trial"}``, ``"block > 1"``, or a function of the table.
    labels : mapping, optional
        Replacements for labels: ``{38: "+"}``, or ``{"response": {38: "+"}}`` for one role. The
        key "" is an empty cell.
    missing : label, sequence of labels or mapping
        Further missing-value markers: ``[0]``, or ``{"response": [0]}`` for one role.
    response_mapping : str, sequence of str, mapping or None
        The translation of counterbalanced keys. "auto" infers it for each subject from the correct
        responses, column names infer it within their levels too, and None keeps the keys.
        ``{"subject": {"p2": {"f": "j", "j": "f"}}}`` states it, for the levels of any column.
    confirm : str or sequence of str
        The checks whose default reading is right although the table seems to contradict it:
        "subject", "response", "feedback" or "accuracy". An error names the one that applies.
    subject_table : data frame or path, optional
        A file or data frame with one row for each subject, whose columns become covariates.
    sheet, encoding, decimal : str, optional
        The worksheet or variable, the text encoding and the decimal mark, if a file is ambiguous.

    Returns
    -------
    Trials
        In order of presentation. `notes` says what was decided or left out, and `assumptions`
        what was assumed about feedback.

    Raises
    ------
    InputError
        If the table cannot be read, contradicts a reading, or has several readings. The message
        gives the options that select each reading.

    Examples
    --------
    >>> import pandas as pd
    >>> import bayes_models as bm
    >>> frame = pd.DataFrame({"subjID": [1, 1, 2], "choice": [1, 2, 2], "outcome": [10, -10, 10]})
    >>> trials = bm.read_trials(frame)
    >>> trials.table["reward"].tolist(), trials.table["feedback"].tolist()
    ([10.0, -10.0, 10.0], [1, 1, 2])
    """
    if isinstance(source, Trials):
        return source
    validate_text_format(encoding, decimal)
    options = ReaderOptions(
        columns={
            "subject": subject,
            "session": session,
            "trial": trial,
            "stimulus": stimulus,
            "response": response,
            "feedback": feedback,
            "correct_response": correct_response,
            "correct": correct,
            "reward": reward,
            "feedback_shown": feedback_shown,
        },
        stimuli=get_declared_names(stimuli, "stimuli"),
        responses=get_declared_names(responses, "responses"),
        sessions=get_declared_names(sessions, "sessions"),
        labels=labels or {},
        missing=missing if isinstance(missing, Mapping) else convert_to_list(missing),
        response_mapping=response_mapping,
        coordinates=None if coordinates is None else normalize_expressions(coordinates),
        confirm=convert_to_list(confirm),
        where=where,
    )
    context = _load_context(source, options, encoding, sheet, decimal)
    _assign_roles(context)
    unmatched = pd.Series()
    if subject_table is not None:
        subject_context = _load_context(subject_table, options, encoding, None, decimal)
        unmatched = covariates.join_subject_table(context, subject_context)
    _filter_rows(context, where)
    columns = read_label_columns(context)
    if len(unmatched := unmatched[unmatched.index.isin(context.table.cells.index)].dropna()):
        raise InputError(
            f"subject_table= has no row for {format_values(unmatched)}. Add one, or exclude those "
            "subjects with where=."
        )
    return _build_trials(context, columns)


def _load_context(
    source: Source,
    options: ReaderOptions,
    encoding: str | None,
    sheet: str | None,
    decimal: str | None,
) -> ReaderContext:
    notes: list[str] = []
    reader = FileReader(roles.build_header_pattern(options.columns), encoding, sheet)
    table = load_source(source, reader, notes)
    if table.cells.empty:
        raise InputError("The table has no rows of trials.")
    table.decimal = decimal or infer_decimal_mark(table)
    return ReaderContext(table, options, notes)


def _assign_roles(context: ReaderContext) -> None:
    options = context.options
    # subject= and session= may name columns that come from the paths.
    identifier_roles = ("subject", "session")
    roles.assign_declared_roles(context, [r for r in options.columns if r not in identifier_roles])
    roles.assign_standard_roles(context, path_columns.get_declared_columns(context))
    subjects.assign_weak_subject(context)
    file_columns = set(context.table.cells)
    path_columns.add_path_columns(context)
    roles.assign_declared_roles(context, identifier_roles)
    required = [name for role in context.roles if role != "correct" for name in context.roles[role]]
    context.table.validate_shared_columns([name for name in required if name in file_columns])
    has_substitute = "correct" in context.roles or roles.filter_names(file_columns, "probability")
    if "response" not in context.roles and options.is_auto("response") and not has_substitute:
        raise InputError(
            "No column holds the response. Name it with response=, or pass response=None if there "
            f"is none. The columns are {format_values(context.table.cells.columns, 40)}."
        )


def _filter_rows(context: ReaderContext, where: Where | None) -> None:
    if (is_empty := context.table.cells.isna().all(axis=1)).any():
        context.notes.append(f"Left out empty rows: {is_empty.sum():,}.")
        context.select_rows(~is_empty)
    if where is not None:
        is_selected = match_rows(context.table.cells, where, context.table.decimal)
        context.notes.append(f"where= kept {is_selected.sum():,} of {len(is_selected):,} rows.")
        context.select_rows(is_selected)
    if not context.row_count:
        raise InputError("No rows are left: all are empty, or where= keeps none.")
    validate_limit("trials", context.row_count)


class _Ordering(NamedTuple):
    row_indices: np.ndarray
    identifiers: LabelColumns  # subject and session, sorted, with categories in their final order
    trial: np.ndarray


def _order_rows(context: ReaderContext) -> _Ordering:
    subject = subjects.read_subjects(context)
    subject = subject.cat.reorder_categories(sort_naturally(get_categories(subject)))
    subject_codes = subject.cat.codes.to_numpy()
    trial = trial_order.read_trial_numbers(context)
    session = path_columns.get_file_sessions(context, subject_codes, trial)
    session = read_sessions(context) if session is None else session
    subjects.validate_subjects(context, subject_codes, session.cat.codes.to_numpy(), trial)
    session_rank, session_names = rank_sessions(context, subject_codes, session, trial)
    row_indices, trial = trial_order.sort_trials(context, subject_codes, session_rank, trial)
    identifiers = {"subject": subject, "session": session.cat.reorder_categories(session_names)}
    return _Ordering(row_indices, _take_rows(identifiers, row_indices), trial)


def _take_rows(columns: LabelColumns, row_indices: np.ndarray) -> LabelColumns:
    return {role: column.iloc[row_indices] for role, column in columns.items()}


def _read_outcomes(
    context: ReaderContext, columns: LabelColumns, identifiers: LabelColumns
) -> tuple[CodedTrials, np.ndarray | None]:
    """Return the codes of the responses and feedback, and the rewards."""
    subject, session = (column.cat.codes.to_numpy(np.int64) for column in identifiers.values())
    response_mapping.apply_declared_mapping(context, columns, identifiers)
    rewards.assign_reward(context, columns, subject)
    verdicts = feedback_column.classify_feedback(context, columns)
    stimuli.validate_absent_stimulus(context, columns, subject)
    scores = None if context.options.is_disabled("response") else read_accuracy(context)
    missing_values.clear_markers(context, columns)
    missing_values.validate_withheld_responses(context, columns, scores)
    row_types.validate_row_types(context, columns)
    coded = encode_trials(context, columns, scores, subject, session)
    accuracy.validate_not_accuracy_coded(context, coded)
    if verdicts is not None:
        feedback_column.validate_not_flag(context, coded, verdicts)
        if "feedback" in columns:
            has_coordinates = stimuli.has_coordinates(context)
            feedback_column.validate_not_verdicts(context, coded, verdicts, has_coordinates)
    elif "feedback" in columns:
        feedback_column.validate_not_recoded_verdicts(context, coded)
    reward = rewards.read_rewards(context, columns.get("response"))
    missing_values.validate_unrewarded_responses(context, columns, reward)
    verdicts = resolve_feedback(context, columns, coded, verdicts, reward)
    # Among three responses the feedback alone does not distinguish "wrong" from no feedback.
    is_bandit = not coded.stimuli and not stimuli.has_coordinates(context)
    needs_reward = context.options.is_auto("reward") and (len(coded.responses) > 2 or is_bandit)
    if reward is None and verdicts is not None and needs_reward:
        reward = np.where(verdicts < 0, np.nan, verdicts)
        context.notes.append("The reward is 1 for right and 0 for wrong.")
    return coded, reward


def _build_trials(context: ReaderContext, columns: LabelColumns) -> Trials:
    ordering = _order_rows(context)
    context.take_rows(ordering.row_indices)
    columns = _take_rows(columns, ordering.row_indices)
    identifiers = ordering.identifiers
    coded, reward = _read_outcomes(context, columns, identifiers)
    is_translated = response_mapping.apply_inferred_mapping(context, coded, identifiers)
    # A table that records the correct response and the outcome separately has stated its keys.
    is_stated = "correct_response" in columns and ("feedback" in columns or reward is not None)
    accuracy.validate_accuracy(context, coded, identifiers, is_error=not is_stated)
    stimulus_names = stimuli.order_stimuli(context, columns.get("stimulus"), coded)
    other_columns = covariates.read_covariates(context, reward is not None, is_translated)
    return from_codes(
        subject=coded.subject,
        subjects=parse_label_types(get_categories(identifiers["subject"])),
        session=coded.session,
        sessions=parse_label_types(get_categories(identifiers["session"])),
        trial=ordering.trial,
        stimulus=get_codes(columns["stimulus"], stimulus_names) if stimulus_names else ABSENT,
        stimuli=parse_label_types(stimulus_names),
        response=coded.response,
        feedback=coded.feedback,
        correct_response=coded.correct_response,
        responses=parse_label_types(coded.responses),
        reward=reward,
        columns=other_columns,
        notes=[_format_roles(context), *context.notes],
        coordinates=covariates.rename_coordinates(context, other_columns),
        assumptions=context.assumptions,
    )


def _format_roles(context: ReaderContext) -> str:
    roles = [role for role in context.options.columns if role in context.roles]
    assignments = "; ".join(f"{role} = {', '.join(context.roles[role])}" for role in roles)
    return f"Columns used: {assignments}."
