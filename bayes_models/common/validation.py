"""Validation of arguments."""

import math
from numbers import Integral

from bayes_models.common.errors import InputError


def validate_integer(name: str, value: int, minimum: int, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value`, the argument `name`, is an integer within the bounds."""
    if not isinstance(value, Integral) or not minimum <= value <= maximum:
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name}= must be an integer {bounds}; got {value!r}.")
