"""The geometry of two normal concepts with a common covariance (de Leeuw, sections 1-5)."""

from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logit

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, convert_to_floats, declare_core_dims


class Concepts:
    """Two normal concepts, I (code 0) and II (code 1), in any number of dimensions.

    Parameters
    ----------
    mean1, mean2 : array_like, [dimension]
        The means of concepts I and II.
    covariance : float or array_like, [dimension, dimension]
        The covariance of both concepts. A scalar is a variance shared by independent dimensions.

    Attributes
    ----------
    weights, intercept : array and float
        The log-likelihood ratio of I to II at y is ``weights @ y + intercept``.
    alpha : float
        The squared Mahalanobis distance between the means.
    difference, midpoint : array, [dimension]
        The first mean minus the second, and their average.
    dimensions : int
        The number of dimensions.

    Raises
    ------
    InputError
        If the means are equal, not finite or of different lengths, or `covariance` is not one
        symmetric positive definite matrix of their size.

    References
    ----------
    De Leeuw (1968), equations 2.1-2.5 and 3.1.

    Examples
    --------
    >>> from bayes_models import theory
    >>> concepts = theory.Concepts([1, 2], [-0.5, 0.5], covariance=2)
    >>> round(concepts.alpha, 3), concepts.weights.round(3).tolist()
    (2.25, [0.75, 0.75])
    """

    def __init__(self, mean1: Any, mean2: Any, covariance: Any) -> None:
        self.mean1 = np.array(_convert_to_finite("mean1", mean1), ndmin=1)
        self.mean2 = np.array(_convert_to_finite("mean2", mean2), ndmin=1)
        if self.mean1.ndim != 1 or self.mean1.shape != self.mean2.shape:
            raise InputError(
                "mean1 and mean2 must each hold one number per dimension; "
                f"got shapes {self.mean1.shape} and {self.mean2.shape}."
            )
        if np.array_equal(self.mean1, self.mean2):
            raise InputError(f"mean1 and mean2 must differ; both are {self.mean1.tolist()}.")
        self.dimensions = len(self.mean1)
        matrix = np.array(convert_to_floats("covariance", covariance))
        if matrix.ndim > 2:
            raise InputError(
                f"covariance must be one matrix, shared by both concepts; got shape {matrix.shape}."
            )
        if matrix.ndim == 0:
            matrix = matrix * np.eye(self.dimensions)
        self.covariance = validation.validate_covariance("covariance", matrix, self.dimensions)
        self.difference = self.mean1 - self.mean2
        self.midpoint = (self.mean1 + self.mean2) / 2
        self.weights = cho_solve(cho_factor(self.covariance), self.difference)
        self.intercept = -float(self.midpoint @ self.weights)
        self.alpha = float(self.difference @ self.weights)

    def __repr__(self) -> str:
        arguments = (self.mean1.tolist(), self.mean2.tolist(), self.covariance.tolist())
        return f"Concepts{arguments}"

    @classmethod
    def estimate(cls, points: Any, labels: Any) -> Self:
        """Estimate the concepts from labelled stimuli.

        Parameters
        ----------
        points : array_like, [point, dimension]
            The stimuli. A 1-D array holds points in one dimension.
        labels : array_like, [point]
            Each point's concept. Of the two values, the one that sorts first is concept I.

        Returns
        -------
        Concepts
            The sample means, and the pooled covariance with divisor n - 2.

        Raises
        ------
        InputError
            If a label is missing, `labels` does not take two values, the lengths differ, or the
            points are too few or too collinear for a positive definite covariance.

        Examples
        --------
        >>> from bayes_models import theory
        >>> theory.Concepts.estimate([1, 3, -1, -3], ["a", "a", "b", "b"])
        Concepts([2.0], [-2.0], [[2.0]])
        """
        points = _convert_to_finite("points", points)
        points = points[:, None] if points.ndim == 1 else points
        if points.ndim != 2 or np.shape(labels) != (len(points),):
            raise InputError(
                "points must have the axes [point, dimension], and labels one entry per point; "
                f"got shapes {points.shape} and {np.shape(labels)}."
            )
        if any(label is None or label != label for label in np.asarray(labels, dtype=object)):
            raise InputError("labels has missing values. Drop those points.")
        unique_labels, concept_codes = np.unique(np.asarray(labels), return_inverse=True)
        if len(unique_labels) != 2:
            raise InputError(f"labels must take two values; got {len(unique_labels)}.")
        min_point_count = points.shape[1] + 2
        if len(points) < min_point_count:
            raise InputError(
                f"points must have at least {min_point_count} rows; got {len(points)}."
            )
        means = np.stack([points[concept_codes == code].mean(0) for code in (0, 1)])
        residuals = points - means[concept_codes]
        return cls(means[0], means[1], residuals.T @ residuals / (len(points) - 2))

    @property
    def d_prime(self) -> float:
        """The standardized distance between the concepts on the log-likelihood axis, √α.

        References
        ----------
        De Leeuw (1968), section 4.

        Examples
        --------
        >>> from bayes_models import theory
        >>> theory.Concepts(3, 0, covariance=4).d_prime
        1.5
        """
        return float(np.sqrt(self.alpha))

    def log_likelihood_ratio(self, points: Any) -> Any:
        """Compute L, the log-likelihood ratio of concept I to concept II.

        Parameters
        ----------
        points : array_like, [point, dimension]
            The stimuli. A 1-D array is one point, or many if the concepts have one dimension.

        Returns
        -------
        array, [point]
            The position of each point on the log-likelihood axis. Positive values favour I.

        Raises
        ------
        InputError
            If `points` is not finite or has the wrong number of coordinates.

        References
        ----------
        De Leeuw (1968), equation 2.5.

        Examples
        --------
        >>> from bayes_models import theory
        >>> theory.Concepts(1, -1, covariance=1).log_likelihood_ratio([-1, 0, 2]).tolist()
        [-2.0, 0.0, 4.0]
        """
        return self._project_points(validate_points(points, self.dimensions))

    @declare_core_dims("", direction="dimension")
    def distance(self, direction: Array) -> Array:
        """Compute β, the standardized distance between the means along a direction.

        Parameters
        ----------
        direction : array_like, [..., dimension]
            A vector in the stimulus space, of any non-zero length.

        Returns
        -------
        array, [...]
            The signed distance, from -d′ to d′.

        Raises
        ------
        InputError
            If `direction` is zero, is not finite, or has the wrong number of coordinates.

        References
        ----------
        De Leeuw (1968), section 5.

        Examples
        --------
        >>> from bayes_models import theory
        >>> float(theory.Concepts([3, 4], [0, 0], covariance=1).distance([1, 0]))
        3.0
        """
        validation.validate_finite("direction", direction)
        direction = validation.broadcast_core_axes("direction", direction, self.dimensions)
        max_norm = abs(direction).max(-1, keepdims=True)
        direction = direction / validation.validate_positive("The norm of direction", max_norm)
        variance = (direction @ self.covariance * direction).sum(-1)
        return direction @ self.difference / np.sqrt(variance)

    def efficiency(self, direction: Any) -> Any:
        """Compute β/√α, the proportion of d′ that a projection on a direction retains.

        Parameters
        ----------
        direction : array_like, [..., dimension]
            A vector in the stimulus space, of any non-zero length.

        Returns
        -------
        array, [...]
            The efficiency, from -1 to 1. It is 1 along `weights`.

        Raises
        ------
        InputError
            If `direction` is zero, is not finite, or has the wrong number of coordinates.

        References
        ----------
        De Leeuw (1968), section 5.

        Examples
        --------
        >>> from bayes_models import theory
        >>> float(theory.Concepts([3, 4], [0, 0], covariance=1).efficiency([1, 0]))
        0.6
        """
        return self.distance(direction) / self.d_prime

    @declare_core_dims("", direction="dimension")
    def equivalent_noise(self, direction: Array) -> Array:
        """Compute the noise of the probit rule on L that equals a sharp cut along a direction.

        Parameters
        ----------
        direction : array_like, [..., dimension]
            A vector in the stimulus space, of any non-zero length.

        Returns
        -------
        array, [...]
            The noise τ in units of L, as `alpha_prime` takes it.

        Raises
        ------
        InputError
            If `direction` is invalid, as for `distance`, or its efficiency is not positive.

        Examples
        --------
        >>> from bayes_models import theory
        >>> concepts = theory.Concepts([3, 4], [0, 0], covariance=1)
        >>> float(concepts.equivalent_noise([0, 1]).round(3))
        3.75
        """
        efficiency = np.asarray(self.efficiency(direction))
        validation.validate_entries(
            "The efficiency of direction", efficiency, efficiency > 0, "positive"
        )
        return self.d_prime * np.sqrt(np.maximum(1 - efficiency**2, 0)) / efficiency

    @declare_core_dims("", p="", cost_ratio="")
    def ideal_cutoff(self, p: Any = 0.5, cost_ratio: Any = 1.0) -> Array:
        """Compute the value of L above which the response "I" has the lower expected cost.

        Parameters
        ----------
        p : array_like, [...], default 0.5
            The probability of concept I.
        cost_ratio : array_like, [...], default 1
            The cost of a wrong "I" divided by the cost of a wrong "II".

        Returns
        -------
        array, [...]
            The cut-off, ln(cost_ratio) - logit(p).

        Raises
        ------
        InputError
            If `p` is outside [0, 1] or `cost_ratio` is not positive and finite.

        Examples
        --------
        >>> from bayes_models import theory
        >>> float(theory.Concepts(1, -1, covariance=1).ideal_cutoff(p=0.75).round(3))
        -1.099
        """
        log_cost_ratio = np.log(validation.validate_positive("cost_ratio", cost_ratio))
        return log_cost_ratio - logit(validation.validate_unit_interval("p", p))

    def sample(self, n: int, p: float = 0.5, rng: Any = None) -> tuple[Array, Array]:
        """Draw stimuli from the mixture of the two concepts.

        Parameters
        ----------
        n : int
            The number of stimuli.
        p : float, default 0.5
            The probability of concept I.
        rng : int or numpy.random.Generator, optional
            A seed or a random number generator.

        Returns
        -------
        points : array, [point, dimension]
            The stimuli.
        codes : array, [point]
            Each stimulus's concept: 0 for I and 1 for II.

        Raises
        ------
        InputError
            If `n` is not a positive integer or `p` is outside [0, 1].

        References
        ----------
        De Leeuw (1968), equation 2.1.

        Examples
        --------
        >>> from bayes_models import theory
        >>> points, codes = theory.Concepts([1, 0], [0, 1], covariance=1).sample(3, p=1, rng=0)
        >>> points.shape, codes.tolist()
        ((3, 2), [0, 0, 0])
        """
        point_count = int(validation.validate_positive_integers("n", convert_to_floats("n", n)))
        probability = validation.validate_unit_interval("p", convert_to_floats("p", p))
        generator = np.random.default_rng(rng)
        codes = (generator.random(point_count) >= probability).astype(int)
        noise = generator.standard_normal((point_count, self.dimensions))
        means = np.stack([self.mean1, self.mean2])
        return means[codes] + noise @ np.linalg.cholesky(self.covariance).T, codes

    @declare_core_dims("", points="dimension")
    def _project_points(self, points: Array) -> Array:
        return (points - self.midpoint) @ self.weights


def validate_points(points: Any, dimension_count: int) -> Any:
    """Give `points` a dimension axis: a 1-D array is one point, or many in one dimension."""
    if isinstance(points, xr.DataArray):
        coordinate_count = points.sizes.get("dimension", 1)
    else:
        points = convert_to_floats("points", points)
        if points.ndim < 2:
            points = points.reshape((-1, 1) if dimension_count == 1 else (1, -1))
        coordinate_count = points.shape[-1]
    if coordinate_count != dimension_count:
        raise InputError(
            f"points must have {dimension_count} coordinates each, on the last axis or on a "
            f"dimension named 'dimension'; got {coordinate_count}."
        )
    validation.validate_finite("points", np.asarray(points))
    return points


def _convert_to_finite(name: str, value: Any) -> Array:
    return validation.validate_finite(name, convert_to_floats(name, value))
