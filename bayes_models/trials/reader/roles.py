"""Candidate columns for each role, from the options and the column names."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.trials.column_names import find_column, match_columns, normalize_column_name
from bayes_models.trials.labels import convert_to_list, format_values
from bayes_models.trials.reader.ambiguity import Reading
from bayes_models.trials.reader.context import ReaderContext
from bayes_models.trials.reader.patterns import count_levels

_NUMBER = "(?:id|idx|index|n|no|nr|num|number)"
_PERSON = "(?:sub|subj|sbj|subjects?|participants?|observer|pp|ppt|vp)"
_CORRECT = "(?:correct|corr)"

# Regular expressions for normalized names. A column with the role's own name has priority, then
# those that match each expression in turn.
ROLE_PATTERNS = {
    "subject": (
        f"{_PERSON}(?:{_NUMBER}|code|name|label)?|pid|animal",
        "participant(?:private|public)id|prolificp?id|workerid|sonaid|(?:animal|mouse|rat)id",
    ),
    "session": (f"(?:session|sess|ses){_NUMBER}?",),
    "trial": ("trial(?:num|number|no|nr|index|id|n)|trialsthisn", "trials|trialidx|trialcount"),
    "stimulus": ("stim|stimulusid|stimid|stimulusnum",),
    "response": (
        "resp|choice|answer|key|keypress|keyrespkeys",
        "keypressed|responsekey|respkey|buttonpressed|action|deck",
    ),
    "feedback": ("fb",),
    "correct_response": ("correct(?:resp|answer|ans|key)|corrans",),
    "correct": ("iscorrect|accuracy|acc|corr|keyrespcorr",),
    "feedback_shown": (
        "(?:feedback|fb)(?:shown|given|on|present|displayed)|(?:show|give|has)(?:feedback|fb)",
    ),
}
# PsychoPy and E-Prime name a column after its component, as in probe.keys and Probe.RESP.
_COMPONENT_SUFFIXES = {"response": (".keys", ".resp"), "correct": (".corr", ".acc")}
# These names give a role only to a column whose values behave as the role requires.
WEAK_PATTERNS = {
    "subject": f"id|(?:person|user|worker|patient|child|mouse|rat|monkey|bird|pigeon){_NUMBER}?",
    "correct_response": f"{_CORRECT}(?:side|choice|button|option|resp|response|key)|.*cresp",
    "reward": "rewards?|rewarded|rew|rwd|reinforce(?:d|ment)|outcome|points|won|win|paid"
    "|feedbacktype",
}
BLOCK_PATTERN = f"(?:block|blk|run|phase|part|round|stage|practice)s?(?:{_NUMBER}|thisn|thisrepn)?"
TIME_WORDS = f"{BLOCK_PATTERN}|session|day|date|time|visit|week"
# Other packages look these columns up by name, so they are converted to lower case.
STANDARD_COVARIATES = ("condition", "x", "y", "probability", "block", "run", "task")
_MAX_COLUMN_COUNTS = dict.fromkeys(("subject", "session", "trial", "stimulus"), 100) | {"reward": 2}


def filter_names(names: Iterable[str], pattern: str) -> list[str]:
    """Return the names whose normalized form matches `pattern` in full."""
    return [name for name in names if re.fullmatch(pattern, normalize_column_name(name))]


def has_word(name: str, pattern: str) -> bool:
    """Return whether a word of a name in snake case or camel case matches `pattern` in full."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(pattern, word.lower()) for word in [*words, "".join(words)])


def build_header_pattern(columns: Mapping[str, Any]) -> re.Pattern[str]:
    """Return an expression for the normalized names by which a header row is recognized."""
    declared = [name for value in columns.values() if value for name in convert_to_list(value)]
    names = {normalize_column_name(name) for name in [*columns, *STANDARD_COVARIATES, *declared]}
    patterns = [pattern for patterns in ROLE_PATTERNS.values() for pattern in patterns]
    return re.compile("|".join([*map(re.escape, sorted(names - {"auto"})), *patterns, "outcome"]))


def find_candidates(names: list[str], role: str) -> list[str]:
    """Return the columns of highest priority whose names suggest `role`."""
    suffixes = _COMPONENT_SUFFIXES.get(role, ())
    tiers = [
        match_columns(names, role.replace("_", "")),
        *(filter_names(names, pattern) for pattern in ROLE_PATTERNS[role]),
        [name for name in names if name.casefold().endswith(suffixes)],
    ]
    return next((tier for tier in tiers if tier), [])


def assign_declared_roles(context: ReaderContext, roles: Iterable[str]) -> None:
    """Assign the columns that the options name for `roles`."""
    options = context.options
    for role in roles:
        if options.is_auto(role) or options.is_disabled(role):
            continue
        requested = convert_to_list(options.columns[role])
        if not 1 <= len(requested) <= _MAX_COLUMN_COUNTS.get(role, 1):
            raise InputError(f"{role}= cannot take {len(requested)} columns; got {requested!r}.")
        columns = list(context.table.cells)
        context.roles[role] = [find_column(columns, name, role) for name in requested]


def assign_standard_roles(context: ReaderContext, reserved: list[str]) -> None:
    """Assign the columns with a standard name, other than `reserved`, to roles set to "auto"."""
    options = context.options
    names = context.get_unassigned_columns()
    names = [name for name in names if not any(match_columns([name], str(r)) for r in reserved)]
    for role in filter(options.is_auto, ROLE_PATTERNS):
        candidates = find_candidates(names, role)
        if len(candidates) > 1:
            # E-Prime and PsychoPy also log components that collected nothing.
            candidates = [n for n in candidates if context.get_codes(n).max() > 0] or candidates
        if len(candidates) == 1 or (role == "subject" and _are_equivalent(context, candidates)):
            context.roles[role] = candidates[:1]
        elif candidates and role != "correct":
            raise context.build_error(
                f"Any of the columns {format_values(candidates)} could be the {role}.",
                [Reading(f"it is {name!r}", {role: name}) for name in candidates],
            )
    if options.is_auto("response") and "response" not in context.roles and {"S", "R"} <= {*names}:
        # The convention of the R packages EMC2 and DMC.
        context.roles["response"] = ["R"]
        if options.is_auto("stimulus"):
            context.roles.setdefault("stimulus", ["S"])


def _are_equivalent(context: ReaderContext, names: list[str]) -> bool:
    """Return whether all the columns partition the rows in the same way."""
    codes: list[np.ndarray] = [context.get_codes(name) for name in names]
    return bool(codes) and {count_levels(column) for column in codes} == {count_levels(*codes)}
