"""Bias, sensitivity and their curves in the plane of hit and false-alarm rates."""

from typing import Any

import numpy as np

from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.operator import STATE_DIMS, convert_to_eta_pair


@declare_core_dims("", theta="response", p="")
def response_bias(theta: Array, p: Array) -> Array:
    """Compute the two-choice model's bias, b = ((1 - P)/P) θ2/θ1.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rates (θ1, θ2) in [0, 1], or one number for both.
    p : array_like, [...]
        The probability P of the first stimulus.

    Returns
    -------
    array, [...]
        The bias b. A value above 1 favours the second response.

    Raises
    ------
    InputError
        If `theta` or `p` is outside [0, 1], or `theta` does not have one or two entries.

    References
    ----------
    Bush, Luce & Rose (1964), equation 8.

    Examples
    --------
    >>> from bayes_models import theory
    >>> float(theory.response_bias([0.2, 0.1], 0.5))
    0.5
    """
    theta = validation.broadcast_unit_values("theta", theta, 2)
    validation.validate_unit_interval("p", p)
    return (1 - p) * theta[..., 1] / (p * theta[..., 0])


@declare_core_dims("", state=STATE_DIMS)
def sensitivity_index(state: Array) -> Array:
    """Compute (1 - p) q / (p (1 - q)), which equals η1 η2 at the asymptote.

    Parameters
    ----------
    state : array_like, [..., stimulus, response]
        A 2 by 2 table of response probabilities, whose first column holds the hit rate p and the
        false-alarm rate q.

    Returns
    -------
    array, [...]
        The index. It decreases as sensitivity increases: 0 is perfect discrimination and 1 is none.

    Raises
    ------
    InputError
        If `state` is not a 2 by 2 table whose rows are distributions.

    References
    ----------
    Bush, Luce & Rose (1964), equations 9, 24 and 40.

    Examples
    --------
    >>> from bayes_models import theory
    >>> float(theory.sensitivity_index([[0.8, 0.2], [0.2, 0.8]]))
    0.0625
    """
    odds = _compute_second_response_odds(state)
    return odds[..., 0] / odds[..., 1]


@declare_core_dims("", state=STATE_DIMS)
def bias_index(state: Array) -> Array:
    """Compute (1 - p)(1 - q) / (p q), which equals b² η2/η1 at the asymptote.

    Parameters
    ----------
    state : array_like, [..., stimulus, response]
        A 2 by 2 table of response probabilities, whose first column holds the hit rate p and the
        false-alarm rate q.

    Returns
    -------
    array, [...]
        The index. A value above 1 favours the second response.

    Raises
    ------
    InputError
        If `state` is not a 2 by 2 table whose rows are distributions.

    References
    ----------
    Bush, Luce & Rose (1964), equations 10 and 28.

    Examples
    --------
    >>> from bayes_models import theory
    >>> float(theory.bias_index([[0.5, 0.5], [0.2, 0.8]]))
    4.0
    """
    return _compute_second_response_odds(state).prod(-1)


def iso_sensitivity_curve(false_alarms: Any, eta: Any, lambda_: Any = 1.0) -> Any:
    """Compute the ROC curve, along which the bias varies and η is constant.

    Parameters
    ----------
    false_alarms : array_like, [false_alarm]
        False-alarm rates in [0, 1].
    eta : array_like, [..., stimulus]
        The confusion between the stimuli, (η1, η2) or one number for both: 0 is perfect
        discrimination and 1 is none. After stimulus k, the other row learns at the rate η_k θ_k.
        A DataArray may instead be the table over ``stimulus`` and ``shown``.
    lambda_ : array_like, [..., stimulus], default 1
        The targets (λ1, λ2) of `partial_generalization`. The default gives `two_choice`.

    Returns
    -------
    array, [..., false_alarm]
        The hit rate at each false-alarm rate. The curve ends at a false-alarm rate of λ1, and is
        NaN beyond it.

    Raises
    ------
    InputError
        If an argument is outside [0, 1], or `eta` or `lambda_` does not have one or two entries.

    References
    ----------
    Bush, Luce & Rose (1964), equations 9 and 33.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.iso_sensitivity_curve([0, 0.2, 1], eta=0.25).round(3).tolist()
    [0.0, 0.8, 1.0]
    """
    return _compute_iso_sensitivity_curve(false_alarms, convert_to_eta_pair(eta), lambda_)


@declare_core_dims("false_alarm", false_alarms="false_alarm", b="", eta_ratio="")
def iso_bias_curve(false_alarms: Array, b: Array, eta_ratio: Any = 1.0) -> Array:
    """Compute the curve along which η varies, and b and η2/η1 are constant.

    Parameters
    ----------
    false_alarms : array_like, [false_alarm]
        False-alarm rates in [0, 1].
    b : array_like, [...]
        The bias, as `response_bias` gives it.
    eta_ratio : array_like, [...], default 1
        The ratio η2/η1.

    Returns
    -------
    array, [..., false_alarm]
        The hit rate at each false-alarm rate.

    Raises
    ------
    InputError
        If `false_alarms` is outside [0, 1], or `b` or `eta_ratio` is not positive and finite.

    References
    ----------
    Bush, Luce & Rose (1964), equation 10.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.iso_bias_curve([0.2, 0.5], b=2).round(3).tolist()
    [0.5, 0.2]
    """
    q = validation.validate_unit_interval("false_alarms", false_alarms)
    validation.validate_positive("b", b)
    validation.validate_positive("eta_ratio", eta_ratio)
    odds_product = b**2 * eta_ratio
    return (1 - q) / (1 - q + odds_product[..., None] * q)


@declare_core_dims("false_alarm", false_alarms="false_alarm", eta="stimulus", lambda_="stimulus")
def _compute_iso_sensitivity_curve(false_alarms: Array, eta: Array, lambda_: Array) -> Array:
    q = validation.validate_unit_interval("false_alarms", false_alarms)
    lambda_ = validation.broadcast_unit_values("lambda_", lambda_, 2)
    eta_product = validation.broadcast_unit_values("eta", eta, 2).prod(-1, keepdims=True)
    distance_to_end = lambda_[..., :1] - q
    confusion_weight = eta_product * distance_to_end
    hit_rates = (q + confusion_weight * (1 - lambda_[..., 1:])) / (q + confusion_weight)
    return np.where(distance_to_end >= 0, hit_rates, np.nan)


def _compute_second_response_odds(state: Array) -> Array:
    state = validation.validate_distribution("state", state, 2, 2)
    return state[..., 1] / state[..., 0]
