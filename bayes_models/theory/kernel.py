"""A Gaussian-kernel learner on two normal concepts. Neither paper has this model."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from bayes_models.theory import validation
from bayes_models.theory.concepts import Concepts, validate_points
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.numerics import compute_log_decay, compute_log_retention, interpolate_decay

_MATRIX_DIMS = "dimension other_dimension"
_LEARNER_DIMS = {"kernel": _MATRIX_DIMS, "theta": "response", "p": ""}


class KernelLaw(NamedTuple):
    """The coefficients of a kernel learner's asymptote, logit p∞ = λ L + μ.

    Parameters
    ----------
    lambda_ : array, [...]
        The slope λ; NaN if the logit is not a function of the log-likelihood ratio L.
    mu : array, [...]
        The intercept μ.

    Examples
    --------
    >>> from bayes_models import theory
    >>> law = theory.kernel_law(theory.Concepts(1, -1, 1), kernel=1, theta=0.2)
    >>> float(law.lambda_), float(law.mu)
    (0.5, 0.0)
    """

    lambda_: Any
    mu: Any


class KernelAsymptote(NamedTuple):
    """A kernel learner's long-run state at each point.

    Parameters
    ----------
    logit, probability : array, [..., point]
        The mean probability of the response "I", as a logit and as a probability.
    kappa : array, [..., point]
        The proportion of the remaining distance that the mean covers on a trial.
    variance : array, [..., point]
        The variance of the state around that mean.

    Examples
    --------
    >>> from bayes_models import theory
    >>> limit = theory.kernel_asymptote(theory.Concepts(1, -1, 1), 1, theta=0.2, points=[0, 2])
    >>> limit.logit.round(3).tolist()
    [0.0, 2.0]
    """

    logit: Any
    probability: Any
    kappa: Any
    variance: Any


@declare_core_dims(_MATRIX_DIMS, width="dimension")
def kernel_covariance(width: Array, dimensions: int) -> Array:
    """Build the covariance H = diag(width²) of a Gaussian kernel.

    Parameters
    ----------
    width : float or array_like, [..., dimension]
        The kernel's standard deviation along each dimension, or one for all. A wider kernel
        generalizes more between stimuli.
    dimensions : int
        The number of dimensions.

    Returns
    -------
    array, [..., dimension, other_dimension]
        The diagonal matrix H.

    Raises
    ------
    InputError
        If `width` is not positive and finite, or its length is neither 1 nor `dimensions`.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.kernel_covariance([1, 3], dimensions=2).tolist()
    [[1.0, 0.0], [0.0, 9.0]]
    """
    validation.validate_positive("width", width)
    width = validation.broadcast_core_axes("width", width, dimensions)
    return np.eye(dimensions) * width[..., None] ** 2


@declare_core_dims(KernelLaw("", ""), **_LEARNER_DIMS)
def kernel_law(concepts: Concepts, kernel: Array, theta: Array, p: Any = 0.5) -> KernelLaw:
    """Compute the conservatism λ and the intercept μ that a kernel learner converges to.

    Parameters
    ----------
    concepts : Concepts
        The two stimulus distributions.
    kernel : array_like, [..., dimension, other_dimension]
        The covariance H of the Gaussian kernel; see `kernel_covariance`.
    theta : array_like, [..., response]
        The learning rates (θ1, θ2) in [0, 1], or one number for both.
    p : array_like, [...], default 0.5
        The probability of concept I.

    Returns
    -------
    KernelLaw
        The coefficients `lambda_` and `mu` of logit p∞ = λ L + μ.

    Raises
    ------
    InputError
        If `kernel` is not a symmetric positive definite matrix of the concepts' size, or `theta`
        or `p` is outside [0, 1].

    References
    ----------
    De Leeuw (1968), section 9, which states the law but not this learner.

    Examples
    --------
    >>> from bayes_models import theory
    >>> concepts = theory.Concepts([1, 0], [0, 1], covariance=3)
    >>> kernel = theory.kernel_covariance(1, dimensions=2)
    >>> float(theory.kernel_law(concepts, kernel, theta=0.2).lambda_.round(3))
    0.75
    """
    # (Σ + H)⁻¹Δ is parallel to the weights w exactly when H w is parallel to Δ, at any scale of H.
    validation.validate_covariance("kernel", kernel, concepts.dimensions)
    smoothed_weights = kernel @ concepts.weights
    variance_ratio = smoothed_weights @ concepts.weights / concepts.alpha
    residual = smoothed_weights / variance_ratio[..., None] - concepts.difference
    squared_residual = (residual @ np.linalg.inv(concepts.covariance) * residual).sum(-1)
    is_parallel = squared_residual / concepts.alpha < 1e-20
    weighted_rates = _get_concept_probabilities(p) * _validate_theta(theta)
    mu = np.log(weighted_rates[..., 0] / weighted_rates[..., 1])
    return KernelLaw(np.where(is_parallel, 1 / (1 + variance_ratio), np.nan), mu)


def kernel_asymptote(
    concepts: Concepts, kernel: Any, theta: Any, points: Any, p: Any = 0.5
) -> KernelAsymptote:
    """Compute a kernel learner's long-run state at the given points.

    Parameters
    ----------
    concepts : Concepts
        The two stimulus distributions.
    kernel : array_like, [..., dimension, other_dimension]
        The covariance H of the Gaussian kernel; see `kernel_covariance`.
    theta : array_like, [..., response]
        The learning rates (θ1, θ2) in [0, 1], or one number for both.
    points : array_like, [point, dimension]
        The stimuli. A 1-D array is one point, or many if the concepts have one dimension.
    p : array_like, [...], default 0.5
        The probability of concept I.

    Returns
    -------
    KernelAsymptote
        The mean, convergence rate and variance of the state at each point.

    Raises
    ------
    InputError
        If `points` is not finite or has the wrong number of coordinates, or as for `kernel_law`.

    Examples
    --------
    >>> from bayes_models import theory
    >>> concepts = theory.Concepts(1, -1, covariance=2)
    >>> limit = theory.kernel_asymptote(concepts, kernel=1, theta=[0.3, 0.2], points=[0, 1.5])
    >>> limit.probability.round(3).tolist()
    [0.6, 0.803]
    """
    points = validate_points(points, concepts.dimensions)
    return _compute_asymptote(concepts, kernel, theta, points, p)


def kernel_learning_curve(
    concepts: Concepts,
    kernel: Any,
    theta: Any,
    points: Any,
    trials: Any,
    p: Any = 0.5,
    initial: Any = 0.5,
) -> Any:
    """Compute a kernel learner's mean state at the given points and trials.

    Parameters
    ----------
    concepts : Concepts
        The two stimulus distributions.
    kernel : array_like, [..., dimension, other_dimension]
        The covariance H of the Gaussian kernel; see `kernel_covariance`.
    theta : array_like, [..., response]
        The learning rates (θ1, θ2) in [0, 1], or one number for both.
    points : array_like, [point, dimension]
        The stimuli. A 1-D array is one point, or many if the concepts have one dimension.
    trials : array_like, [trial]
        Trial numbers, counted from 1.
    p : array_like, [...], default 0.5
        The probability of concept I.
    initial : array_like, [...], default 0.5
        The probability of the response "I" at every point on trial 1.

    Returns
    -------
    array, [..., trial, point]
        The mean probability of the response "I".

    Raises
    ------
    InputError
        If `trials` are not positive integers, `initial` is outside [0, 1], or as for
        `kernel_asymptote`.

    Examples
    --------
    >>> from bayes_models import theory
    >>> concepts = theory.Concepts(1, -1, covariance=1)
    >>> curve = theory.kernel_learning_curve(concepts, 1, 0.2, points=[1], trials=[1, 1000])
    >>> curve[:, 0].round(3).tolist()
    [0.5, 0.731]
    """
    points = validate_points(points, concepts.dimensions)
    return _compute_learning_curve(concepts, kernel, theta, points, trials, p, initial)


@declare_core_dims(KernelAsymptote(*["point"] * 4), points="point dimension", **_LEARNER_DIMS)
def _compute_asymptote(
    concepts: Concepts, kernel: Array, theta: Array, points: Array, p: Array
) -> KernelAsymptote:
    mu = np.asarray(kernel_law(concepts, kernel, theta, p).mu)
    slope = np.linalg.solve(concepts.covariance + kernel, concepts.difference)
    logit = ((points - concepts.midpoint) * slope[..., None, :]).sum(-1) + mu[..., None]
    log_rates = np.log(_validate_theta(theta))[..., None, :]
    log_weighted_rates = np.log(_get_concept_probabilities(p))[..., None, :] + log_rates
    log_mean_kernel = _compute_log_mean_kernel(concepts, kernel, points)
    log_kappa = logsumexp(log_weighted_rates + log_mean_kernel, axis=-1)
    # Second moments of the rate are relative to κ, which itself underflows far from the concepts.
    log_mean_squared_kernel = _compute_log_mean_kernel(concepts, kernel / 2, points)
    log_second_moments = log_weighted_rates + log_rates + log_mean_squared_kernel
    second_moments = np.exp(log_second_moments - log_kappa[..., None])
    target_distances = expit(np.stack([-logit, logit], axis=-1))
    variance = (second_moments * target_distances**2).sum(-1) / (2 - second_moments.sum(-1))
    variance = np.where(np.isneginf(log_kappa), 0.0, variance)
    return KernelAsymptote(logit, expit(logit), np.exp(log_kappa), variance)


@declare_core_dims(
    "trial point", points="point dimension", trials="trial", initial="", **_LEARNER_DIMS
)
def _compute_learning_curve(
    concepts: Concepts,
    kernel: Array,
    theta: Array,
    points: Array,
    trials: Array,
    p: Array,
    initial: Array,
) -> Array:
    limit = _compute_asymptote(concepts, kernel, theta, points, p)
    rates = _validate_theta(theta)[..., None, :]
    retention = 1 - rates - rates * np.expm1(_compute_log_mean_kernel(concepts, kernel, points))
    mean_retention = (_get_concept_probabilities(p)[..., None, :] * retention).sum(-1)
    log_retention = compute_log_retention(limit.kappa, mean_retention)
    step_counts = validation.validate_positive_integers("trials", trials)[..., None] - 1
    return interpolate_decay(
        validation.validate_unit_interval("initial", initial)[..., None, None],
        np.where(limit.kappa > 0, limit.probability, 0.0)[..., None, :],
        compute_log_decay(log_retention[..., None, :], step_counts),
    )


def _get_concept_probabilities(p: Array) -> Array:
    return np.stack([validation.validate_unit_interval("p", p), 1 - p], axis=-1)


def _validate_theta(theta: Array) -> Array:
    return validation.broadcast_unit_values("theta", theta, 2)


def _compute_log_mean_kernel(concepts: Concepts, kernel: Array, points: Array) -> Array:
    """Compute the log mean kernel between each point and each concept, as [..., point, 2]."""
    whitening = np.linalg.inv(np.linalg.cholesky(kernel))
    variance_ratios = np.linalg.eigvalsh(whitening @ concepts.covariance @ whitening.mT)
    log_maximum = -np.log1p(variance_ratios).sum(-1) / 2
    offsets = points[..., None, :] - np.stack([concepts.mean1, concepts.mean2])
    precision = np.linalg.inv(concepts.covariance + kernel)[..., None, :, :]
    return log_maximum[..., None, None] - (offsets @ precision * offsets).sum(-1) / 2
