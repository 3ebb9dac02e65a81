"""The prior distributions of the flat variables, and the map from them to correlations."""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy.special import (
    betainc,
    betaincinv,
    betaln,
    erf,
    erfc,
    erfcinv,
    erfinv,
    expit,
    logit,
    ndtr,
    ndtri,
)
from scipy.stats import halfnorm, norm

from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.parameters import ArrayNamespace

# Beyond this, a normal quantile is lost to rounding.
_MAX_STANDARD_VALUE = 8.0


class Gaussian(NamedTuple):
    """A normal distribution or, with `is_half`, its positive half, whose `mean` must be 0."""

    mean: Tensor
    sd: Tensor
    is_half: bool = False

    def standardize(self, value: Tensor) -> Tensor:
        return value if self is STANDARD_NORMAL else (value - self.mean) / self.sd

    def unstandardize(self, value: Tensor) -> Tensor:
        return value if self is STANDARD_NORMAL else self.mean + self.sd * value

    def convert_to(self, target: Gaussian, value: Tensor) -> Tensor:
        """Return the value with the same quantile under `target`."""
        return value if target is self else target.unstandardize(self.standardize(value))

    def sample_values(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        noise = rng.normal(size=shape)
        return self.unstandardize(abs(noise) if self.is_half else noise)

    def compute_log_density(self, value: Array) -> Array:
        return (halfnorm if self.is_half else norm).logpdf(value, self.mean, self.sd)

    def from_standard_normal(self, value: Array) -> Array:
        """Return the value with the quantile that `value` has under a standard normal."""
        if not self.is_half:
            return self.unstandardize(value)
        tail = ndtr(-np.minimum(abs(value), _MAX_STANDARD_VALUE))
        return self.sd * np.sqrt(2) * np.where(value < 0, erfinv(tail), erfcinv(tail))

    def to_standard_normal(self, value: Array) -> Array:
        if not self.is_half:
            return self.standardize(value)
        scaled = value / self.sd / np.sqrt(2)
        standard = np.where(scaled < 0.5, ndtri(erf(scaled)), -ndtri(erfc(scaled)))
        return np.clip(standard, -_MAX_STANDARD_VALUE, _MAX_STANDARD_VALUE)


# The methods skip its arithmetic, which keeps graphs small.
STANDARD_NORMAL = Gaussian(0.0, 1.0)


class LogitBeta(NamedTuple):
    """The distribution of the logit of a Beta(concentration, concentration) variable."""

    concentration: Array

    def sample_values(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return logit(rng.beta(self.concentration, self.concentration, shape))

    def compute_log_density(self, value: Tensor) -> Tensor:
        xp = get_namespace(value)
        log_variance = -xp.logaddexp(0.0, value) - xp.logaddexp(0.0, -value)
        return self.concentration * log_variance - betaln(self.concentration, self.concentration)

    def from_standard_normal(self, value: Array) -> Array:
        """Return the value with the quantile that `value` has under a standard normal."""
        tail = ndtr(-np.minimum(abs(value), _MAX_STANDARD_VALUE))
        return -np.sign(value) * logit(betaincinv(self.concentration, self.concentration, tail))

    def to_standard_normal(self, value: Array) -> Array:
        tail = betainc(self.concentration, self.concentration, expit(-abs(value)))
        return np.sign(value) * np.minimum(-ndtri(tail), _MAX_STANDARD_VALUE)


def get_namespace(value: Tensor) -> ArrayNamespace:
    return pt if isinstance(value, pt.TensorVariable) else np


def build_lkj_prior(size: int, concentration: float) -> LogitBeta:
    """Return the prior of `build_correlation_factor`'s input that makes its matrix LKJ.

    The partial correlations of a C-vine are then independent (Lewandowski, Kurowicka & Joe 2009).
    """
    _, columns = np.tril_indices(size, -1)
    return LogitBeta(concentration + (size - 2 - columns) / 2)


def build_correlation_factor(logits: Tensor, size: int) -> Tensor:
    """Return the (..., size, size) lower Cholesky factor of a correlation matrix.

    `logits` hold logit((1 + r) / 2) for each entry (i, j) below the diagonal, by rows, where r is
    the partial correlation of i and j given all variables before j.
    """
    xp = get_namespace(logits)
    rows, columns = np.tril_indices(size, -1)
    pair_index = np.zeros((size, size), int)
    pair_index[rows, columns] = np.arange(len(rows))
    is_lower = np.tri(size, k=-1)
    partial_correlations = xp.tanh(logits / 2)[..., pair_index] * is_lower
    # ln sqrt(1 - r²), which stays accurate where r rounds to 1.
    log_residuals = np.log(2) + logits / 2 - xp.logaddexp(0.0, logits)
    log_scales = (log_residuals[..., pair_index] * is_lower) @ is_lower.T
    return (partial_correlations + np.eye(size)) * xp.exp(log_scales)
