"""Argument validation. Each function returns its validated array or raises InputError."""

from typing import Any

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.theory.labeled_arrays import Array, convert_to_floats


def validate_entries(name: str, value: Array, is_valid: Any, requirement: str) -> Array:
    """Return `value` if `is_valid` holds everywhere, or else report its first invalid entry."""
    if not np.all(is_valid):
        first_invalid = value[~np.asarray(is_valid)].flat[0]
        raise InputError(f"{name} must be {requirement}; got {first_invalid}.")
    return value


def validate_unit_interval(name: str, value: Array) -> Array:
    return validate_entries(name, value, (value >= 0) & (value <= 1), "in [0, 1]")


def validate_open_unit_interval(name: str, value: Array) -> Array:
    return validate_entries(name, value, (value > 0) & (value < 1), "in (0, 1)")


def validate_finite(name: str, value: Array) -> Array:
    return validate_entries(name, value, np.isfinite(value), "finite")


def validate_positive(name: str, value: Array) -> Array:
    return validate_entries(name, value, np.isfinite(value) & (value > 0), "positive and finite")


def validate_non_negative(name: str, value: Array) -> Array:
    is_valid = np.isfinite(value) & (value >= 0)
    return validate_entries(name, value, is_valid, "non-negative and finite")


def validate_positive_integers(name: str, value: Array) -> Array:
    is_valid = np.isfinite(value) & (value >= 1) & (value == np.floor(value))
    return validate_entries(name, value, is_valid, "integer-valued and at least 1")


def validate_codes(name: str, value: Any, code_count: int | None = None) -> Array:
    """Validate a sequence of 0-based codes, each below `code_count` if that is given."""
    codes = convert_to_floats(name, value)
    if codes.ndim != 1 or codes.size == 0:
        raise InputError(f"{name} must be a non-empty 1-D sequence; got shape {codes.shape}.")
    is_valid = (codes >= 0) & (codes < (code_count or np.inf)) & (codes == np.floor(codes))
    requirement = f"codes from 0 to {code_count - 1}" if code_count else "0-based integer codes"
    return validate_entries(name, codes, is_valid, requirement).astype(int)


def broadcast_core_axes(name: str, value: Array, *core_shape: int) -> Array:
    """Broadcast the last axes of `value` to `core_shape`."""
    actual_shape = value.shape[-len(core_shape) :]
    sizes = zip(actual_shape, core_shape, strict=True)
    if any(actual not in (1, expected) for actual, expected in sizes):
        raise InputError(
            f"The last axes of {name} must have shape {core_shape}; got {actual_shape}. "
            "For draws of one shared value, append axes of length 1."
        )
    return np.broadcast_to(value, value.shape[: -len(core_shape)] + core_shape)


def broadcast_unit_values(name: str, value: Array, *core_shape: int) -> Array:
    """Validate that `value` is in [0, 1], and broadcast its last axes to `core_shape`."""
    return broadcast_core_axes(name, validate_unit_interval(name, value), *core_shape)


def validate_distribution(name: str, value: Array, *core_shape: int) -> Array:
    """Validate probabilities over the last axis. Of two outcomes, the first one's suffices."""
    validate_unit_interval(name, value)
    if value.shape[-1] == 1 and core_shape[-1] == 2:
        value = np.concatenate([value, 1 - value], axis=-1)
    value = broadcast_core_axes(name, value, *core_shape)
    total = value.sum(-1, keepdims=True)
    validate_entries(f"The sum of {name} over its last axis", total, abs(total - 1) < 1e-6, "1")
    return value / total


def validate_covariance(name: str, value: Array, dimension_count: int) -> Array:
    """Validate a symmetric positive definite matrix, or a batch of them."""
    expected_shape = (dimension_count, dimension_count)
    if value.shape[-2:] != expected_shape:
        raise InputError(f"{name} must be a matrix of shape {expected_shape}; got {value.shape}.")
    validate_finite(name, value)
    sd = np.sqrt(abs(np.diagonal(value, axis1=-2, axis2=-1)))
    scale = sd[..., None] * sd[..., None, :]
    if np.any(abs(value - value.mT) > 1e-9 * scale):
        raise InputError(f"{name} must be symmetric.")
    if np.any(scale == 0) or np.any(np.linalg.eigvalsh(value / scale) < 1e-15 * dimension_count):
        raise InputError(
            f"{name} must be positive definite. Drop any dimension that is constant "
            "or a linear combination of the others."
        )
    return value
