"""The validated options of `read_trials`."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.trials.labels import (
    casefold_label,
    convert_to_list,
    format_values,
    normalize_label,
    rename_labels,
)

AUTO = "auto"
RESPONSE_ROLES = ("response", "feedback", "correct_response")
LABELED_ROLES = (
    *("subject", "session", "stimulus"),
    *RESPONSE_ROLES,
    *("correct", "reward", "feedback_shown"),
)
CONFIRMABLE_CHECKS = ("subject", "response", "feedback", "accuracy")


@dataclass(frozen=True)
class ReaderOptions:
    """What the user declared. `columns` maps each role to its columns, "auto" or None."""

    columns: Mapping[str, Any]
    stimuli: list[str]
    responses: list[str]
    sessions: list[str]
    labels: Mapping[Any, Any]
    missing: Any
    response_mapping: Any
    coordinates: Any
    confirm: list[str]
    where: Any

    def __post_init__(self) -> None:
        if not isinstance(self.labels, Mapping) or any(
            isinstance(value, Mapping) and key not in LABELED_ROLES
            for key, value in self.labels.items()
        ):
            raise InputError(
                "labels= takes a mapping like {38: '+'}, or one for each of "
                f"{format_values(LABELED_ROLES)}, like {{'response': {{38: '+'}}}}."
            )
        if isinstance(self.missing, Mapping) and not set(self.missing) <= set(LABELED_ROLES):
            raise InputError(
                "missing= takes a list like [-1], or one for each of "
                f"{format_values(LABELED_ROLES)}, like {{'response': [-1]}}."
            )
        if unknown := [name for name in self.confirm if name not in CONFIRMABLE_CHECKS]:
            raise InputError(
                f"confirm= takes any of {format_values(CONFIRMABLE_CHECKS)}; got "
                f"{format_values(unknown)}."
            )

    def is_auto(self, role: str) -> bool:
        return isinstance(self.columns[role], str) and self.columns[role] == AUTO

    def is_disabled(self, role: str) -> bool:
        return self.columns[role] is None

    def get_labels(self, role: str | None = None) -> dict[str, str]:
        """Return the entries of labels= for `role`, or those that name no role."""
        entries = self.labels if role is None else self.labels.get(role)
        if not isinstance(entries, Mapping):
            return {}
        return {
            normalize_label(old): normalize_label(new)
            for old, new in entries.items()
            if not isinstance(new, Mapping)
        }

    def get_markers(self, role: str | None = None) -> set[str]:
        """Return the casefolded entries of missing= for `role`, or those that name no role."""
        if isinstance(self.missing, Mapping):
            markers = self.missing.get(role, ())
        else:
            markers = self.missing if role is None else ()
        return {casefold_label(marker) for marker in convert_to_list(markers)} - {""}

    def merge(self, advice: Mapping[str, Any]) -> dict[str, Any]:
        """Extend advised options with the user's values, which they would otherwise replace."""
        merged = dict(advice)
        if "confirm" in advice and self.confirm:
            merged["confirm"] = [*self.confirm, advice["confirm"]]
        if "missing" in advice and isinstance(self.missing, Mapping):
            markers = [*convert_to_list(self.missing.get("response", ())), *advice["missing"]]
            merged["missing"] = {**self.missing, "response": markers}
        elif "missing" in advice:
            merged["missing"] = [*convert_to_list(self.missing), *advice["missing"]]
        if "where" in advice and isinstance(self.where, Mapping):
            merged["where"] = {**self.where, **advice["where"]}
        elif "where" in advice and isinstance(self.where, str):
            terms = [f"`{name}` in {values!r}" for name, values in advice["where"].items()]
            merged["where"] = " and ".join([f"({self.where})", *terms])
        if "labels" in advice:
            merged["labels"] = dict(self.labels)
            for key, value in advice["labels"].items():
                is_role = isinstance(value, Mapping)
                merged["labels"][key] = {**self.labels.get(key, {}), **value} if is_role else value
        return merged


def translate_labels(column: pd.Series, labels: Mapping[str, str], markers: set[str]) -> pd.Series:
    """Rename by `labels`, in which "" is an empty cell, and remove `markers`."""
    if not labels and not markers:
        return column
    exact = {old: new for old, new in labels.items() if casefold_label(old) not in markers}
    folded = {casefold_label(old): new for old, new in labels.items()} | dict.fromkeys(markers, "")
    is_empty = column.isna()
    column = rename_labels(
        column, lambda name: exact.get(name, folded.get(casefold_label(name), name))
    )
    if (name := labels.get("")) and is_empty.any():
        if name not in column.cat.categories:
            column = column.cat.add_categories([name])
        column = column.mask(is_empty, name)
    return column


def validate_text_format(encoding: str | None, decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal= must be '.' or ','; got {decimal!r}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise InputError(f"encoding= must be a codec such as 'cp1251'; got {encoding!r}.") from None
