"""The subject of each row, and the tests that one label is one person."""

import numpy as np
import pandas as pd

from bayes_models.trials.labels import (
    casefold_label,
    format_values,
    get_categories,
    unify_spellings,
)
from bayes_models.trials.limits import validate_limit
from bayes_models.trials.reader import patterns
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.identifiers import is_fractional, read_identifiers
from bayes_models.trials.reader.roles import (
    ROLE_PATTERNS,
    TIME_WORDS,
    WEAK_PATTERNS,
    filter_names,
    has_word,
)

_IDENTIFIER_PATTERN = "|".join([*ROLE_PATTERNS["subject"], WEAK_PATTERNS["subject"]])
_BETWEEN_SUBJECT_PATTERN = (
    "(?:group|grp|exp|expt|experiment|study|site|lab|cohort|sample|batch|population|diagnosis"
    "|dataset|school|country|age|agegroup|sex|gender|directory)(?:id|no|nr|num|number|name)?"
)
_MIN_NUMBERED_SEGMENT_COUNT = 4
_DESIGN_WORDS = (
    f"{TIME_WORDS}|x|y|p|cond|condition|task|practice|warmup|train(?:ing)?|prob|probability|prior"
    "|payoff|reward|stim|stimulus|level|difficulty|contrast|coherence|instructions?|rule|reversal"
    "|size|feedback|score|total|mean|sd|rate|bias"
)


def assign_weak_subject(context: ReaderContext) -> None:
    """Assign a column with a name such as `id` if its values form long runs."""
    if "subject" in context.roles or not context.options.is_auto("subject"):
        return
    for name in filter_names(context.get_unassigned_columns(), WEAK_PATTERNS["subject"]):
        codes = context.get_codes(name)
        is_long = patterns.count_runs(codes) * patterns.MIN_RUN_LENGTH <= len(codes)
        if is_long and patterns.count_levels(codes) >= len(context.table.paths):
            context.roles["subject"] = [name]
            return


def read_subjects(context: ReaderContext) -> pd.Series:
    """Return each row's subject, merging spellings only where they cannot be two people."""
    subject = read_identifiers(context, "subject", "s01")
    validate_limit("subjects", len(get_categories(subject)))
    if context.is_confirmed("subject") or is_fractional(subject):
        return subject
    unified = unify_spellings({"subject": subject}, [], context.notes)["subject"]
    if len(get_categories(unified)) < len(get_categories(subject)):
        _validate_spellings(context, subject, unified)
    return unified


def _validate_spellings(context: ReaderContext, subject: pd.Series, unified: pd.Series) -> None:
    keys = pd.Series({name: casefold_label(name) for name in get_categories(subject)})
    for _, variants in keys[keys.duplicated(keep=False)].groupby(keys):
        is_variant = subject.isin(variants.index).to_numpy()
        codes = subject.cat.codes.to_numpy()[is_variant]
        order_names = context.roles.get("session", []) + context.roles.get("trial", [])
        order = [context.get_codes(name)[is_variant] for name in order_names]
        if "trial" in context.roles:
            are_distinct = patterns.count_levels(codes, *order) > patterns.count_levels(*order)
        else:
            is_long = np.unique_counts(codes).counts.min() >= patterns.MIN_RUN_LENGTH
            are_distinct = bool(is_long) and patterns.count_runs(codes) == len(variants)
        if are_distinct:
            label = unified[is_variant].iloc[0]
            labels = {name: label for name in variants.index if name != label}
            raise context.build_error(
                f"The subjects {format_values(variants.index)} differ only in spelling, but each "
                "has its own sequence of trials.",
                [
                    Reading("they are different people", {"confirm": "subject"}),
                    Reading("they are one person", {"labels": {"subject": labels}}),
                ],
            )


def validate_subjects(
    context: ReaderContext, subject: np.ndarray, session: np.ndarray, trial: np.ndarray | None
) -> None:
    """Raise if another column divides a subject's rows as a subject or group identifier would."""
    if context.is_confirmed("subject") or context.options.is_disabled("subject"):
        return
    group = patterns.combine_codes(subject, session)
    is_numbered = trial is not None and patterns.is_unique(group, trial)
    if "subject" not in context.roles:
        _validate_single_subject(context, group, is_numbered)
        return
    # A counter over the whole table says nothing about where one person's trials end.
    if is_numbered and trial is not None and subject.any() and patterns.is_unique(trial):
        is_numbered = False
    _validate_distinct_identifiers(context, subject, group, is_numbered)


def _count_segments(context: ReaderContext, name: str, scope: np.ndarray) -> int:
    """Count the groups into which a column's long runs divide `scope`; 0 if they do not."""
    codes = context.get_codes(name)
    if (codes < 0).any() or context.get_values(name).dtype.kind in "bmM":
        return 0
    segment_count = patterns.count_levels(scope, codes)
    is_divided = (
        patterns.count_levels(scope) < segment_count <= len(codes) / patterns.MIN_RUN_LENGTH
    )
    if is_divided and (patterns.is_contiguous(codes, scope) or patterns.is_blocked(codes, scope)):
        return segment_count
    return 0


def _validate_single_subject(
    context: ReaderContext, session: np.ndarray, is_numbered: bool
) -> None:
    readings = []
    for name in context.get_unassigned_columns():
        if filter_names([name], _IDENTIFIER_PATTERN):
            is_candidate = _count_segments(context, name, np.zeros_like(session)) > 0
        elif has_word(name, _DESIGN_WORDS):
            continue
        else:
            # Trial numbers that continue across a few segments show that they are one person's.
            min_count = _MIN_NUMBERED_SEGMENT_COUNT * (session.max() + 1) if is_numbered else 1
            is_candidate = _count_segments(context, name, session) >= min_count
        if is_candidate:
            readings.append(Reading(f"{name!r} identifies the subject", {"subject": name}))
    if readings:
        raise context.build_error(
            "No column has a standard name for the subject, but the rows form long runs in "
            f"{format_values(reading.options['subject'] for reading in readings)}, as subjects "
            "would.",
            [*readings, Reading("all rows are of one subject", {"subject": None})],
        )


def _validate_distinct_identifiers(
    context: ReaderContext, subject: np.ndarray, group: np.ndarray, is_numbered: bool
) -> None:
    columns = context.roles["subject"]
    is_scattered = patterns.count_runs(group) > patterns.count_levels(group)
    for name in context.get_unassigned_columns():
        if filter_names([name], _IDENTIFIER_PATTERN):
            is_reused = _count_segments(context, name, subject) > 0 and not (
                is_numbered and _count_segments(context, name, group)
            )
        elif is_numbered:
            continue
        elif filter_names([name], _BETWEEN_SUBJECT_PATTERN):
            is_reused = _count_segments(context, name, group) > 0
        else:
            is_reused = (
                is_scattered
                and not has_word(name, TIME_WORDS)
                and _is_constant_in_runs(context.get_codes(name), group)
                and _count_segments(context, name, group) > 0
            )
        if is_reused:
            raise context.build_error(
                f"One value of {format_values(columns)} occurs with several values of {name!r}, "
                "each with its own sequence of trials, so one label may stand for several people.",
                [
                    Reading("they are different people", {"subject": [name, *columns]}),
                    Reading("they are one person", {"confirm": "subject"}),
                ],
            )


def _is_constant_in_runs(codes: np.ndarray, group: np.ndarray) -> bool:
    return not ((codes[1:] != codes[:-1]) & (group[1:] == group[:-1])).any()
