"""The error for a table that has several readings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from bayes_models.common.errors import InputError


class Reading(NamedTuple):
    """One interpretation of a table, and the options of `read_trials` that select it."""

    condition: str
    options: Mapping[str, Any]


def _format_keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


class AmbiguityError(InputError):
    """The table contradicts its default reading, or a second reading fits as well."""

    def __init__(self, problem: str, readings: Sequence[Reading]) -> None:
        super().__init__(problem, readings)
        self.problem = problem
        self.readings = readings

    def __str__(self) -> str:
        return self.format_message(_format_keywords)

    def format_message(self, format_options: Callable[[Mapping[str, Any]], str]) -> str:
        """Return the problem, followed by one line for each reading."""
        lines = [
            f"- If {reading.condition}, pass {format_options(reading.options)}"
            for reading in self.readings
        ]
        return "\n".join([self.problem, *lines])
