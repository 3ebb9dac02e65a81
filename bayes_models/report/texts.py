"""The report's definitions and references, and helpers for its sentences."""

import inspect
import re
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from importlib.resources import files

from bayes_models.models.base import Model
from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.results.comparing import compare
from bayes_models.results.fit import Fit
from bayes_models.trials import read_trials

_TEXTS = tomllib.loads(files().joinpath("texts.toml").read_text(encoding="utf-8"))
_ARGUMENT_NAMES = {
    *(field.name for model_class in MODEL_CLASSES.values() for field in fields(model_class)),
    *inspect.signature(read_trials).parameters,
    *inspect.signature(compare).parameters,
    *inspect.signature(Model.fit).parameters,
    *inspect.signature(Fit.check).parameters,
    *inspect.signature(Fit.save).parameters,
}
# A level of a column, such as "session=3", is no argument.
_PYTHON_PATTERN = re.compile(
    rf"\b({'|'.join(_ARGUMENT_NAMES)})=(?![\w-])|=(None|True|False)\b|\w\(\)|\bread_trials\b"
)
_CLAUSE_BOUNDARY_PATTERN = re.compile(r"(?<=[.;]) +")


def remove_python_advice(notes: Iterable[str]) -> list[str]:
    """Return notes without their clauses on Python calls, which a report's reader cannot make."""
    retained_notes = []
    for note in notes:
        clauses: list[str] = []
        for clause in _CLAUSE_BOUNDARY_PATTERN.split(note):
            if not _PYTHON_PATTERN.search(clause):
                clauses.append(clause)
            elif clauses:
                clauses[-1] = clauses[-1].rstrip(".;") + "."
        if clauses:
            retained_notes.append(" ".join(clauses))
    return retained_notes


def get_parameter_meaning(model: Model, name: str) -> str:
    """Return a sentence on a parameter, or "" for one of a user's model."""
    if type(model) not in MODEL_CLASSES.values():
        return ""
    overrides = (_TEXTS["model_parameters"].get(base.__name__, {}) for base in type(model).mro())
    return next((table[name] for table in (*overrides, _TEXTS["parameters"]) if name in table), "")


def find_terms(text: str) -> dict[str, str]:
    """Return the definitions of the technical terms in `text`."""
    return {
        entry["term"]: entry["definition"]
        for entry in _TEXTS["terms"]
        if re.search(entry["pattern"], text)
    }


def find_references(text: str) -> list[str]:
    """Return the works that `text` cites by author and year."""
    return [
        reference
        for key, reference in _TEXTS["references"].items()
        if re.search(r"\b[^\d;]{0,60}".join(key.rsplit(" ", 1)), text)
    ]


def format_number(value: float) -> str:
    """Format a number with three significant digits, or all the digits before the point."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:z.3g}"


def format_interval(value: float, lower: float, upper: float) -> str:
    return (
        f"{format_number(value)} [{format_number(lower)},\N{NO-BREAK SPACE}{format_number(upper)}]"
    )


def join_phrases(phrases: Iterable[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last
