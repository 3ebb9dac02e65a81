"""Moments of subjective log-likelihood ratios (de Leeuw, section 9)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims


class JudgementMoments(NamedTuple):
    """Moments of the subjective log-likelihood ratio, SLLR = λ L + μ.

    Parameters
    ----------
    class_mean : array, [..., concept]
        The mean under each concept.
    class_variance : array, [...]
        The variance within either concept.
    distance : array, [...]
        The standardized distance between the concepts, sign(λ) √α; NaN at λ = 0.
    total_mean, total_variance : array, [...]
        The mean and variance over all stimuli.
    bias : array, [...]
        The difference μ - logit P, which is 0 for a Bayesian observer.

    Examples
    --------
    >>> from bayes_models import theory
    >>> moments = theory.sllr_moments(alpha=4)
    >>> float(moments.distance), float(moments.total_variance)
    (2.0, 8.0)
    """

    class_mean: Any
    class_variance: Any
    distance: Any
    total_mean: Any
    total_variance: Any
    bias: Any


_RESULT_DIMS = JudgementMoments("concept", "", "", "", "", "")


@declare_core_dims(_RESULT_DIMS, alpha="", p="", lambda_="", mu="")
def sllr_moments(alpha: Array, p: Any = 0.5, lambda_: Any = 1.0, mu: Any = 0.0) -> JudgementMoments:
    """Compute the moments of a subject's stated logits, λ L + μ.

    The defaults give the moments of the log-likelihood ratio L itself.

    Parameters
    ----------
    alpha : array_like, [...]
        The squared Mahalanobis distance between the concepts, as in `Concepts.alpha`.
    p : array_like, [...], default 0.5
        The probability of concept I.
    lambda_ : array_like, [...], default 1
        The slope λ. A value between 0 and 1 is conservative.
    mu : array_like, [...], default 0
        The intercept μ.

    Returns
    -------
    JudgementMoments
        The moments within each concept and over all stimuli.

    Raises
    ------
    InputError
        If `alpha` is not positive, `p` is outside [0, 1], or an argument is not finite.

    References
    ----------
    De Leeuw (1968), equations 3.2-3.8 and section 9.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.sllr_moments(2, lambda_=0.5).class_mean.tolist()
    [0.5, -0.5]
    """
    validation.validate_finite("lambda_", lambda_)
    validation.validate_positive("alpha", alpha)
    validation.validate_finite("mu", mu)
    validation.validate_unit_interval("p", p)
    half_difference = lambda_ * alpha / 2
    class_variance = lambda_**2 * alpha
    return JudgementMoments(
        class_mean=np.stack([mu + half_difference, mu - half_difference], axis=-1),
        class_variance=class_variance,
        distance=lambda_ / abs(lambda_) * np.sqrt(alpha),
        total_mean=mu + (2 * p - 1) * half_difference,
        total_variance=class_variance * (1 + p * (1 - p) * alpha),
        bias=mu - logit(p),
    )
