"""How a model class declares its parameters and options."""

from dataclasses import field
from typing import Any

# A formula such as "1 + group" (True means "1"), or a fixed value.
type ParameterSpec = Any


def declare_parameter(default: ParameterSpec = "1", *, neutral: float | None = None) -> Any:
    """Return a parameter's field. `neutral` is its value in a call that omits it."""
    return field(default=default, metadata={"is_parameter": True, "neutral": neutral})


def declare_option(*choices: Any) -> Any:
    """Return a field that is restricted to `choices`, of which the first is the default."""
    return field(default=choices[0], metadata={"choices": choices})


def is_estimated(spec: ParameterSpec) -> bool:
    return isinstance(spec, str)
