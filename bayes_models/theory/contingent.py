"""The expected-operator approximation to the response-contingent model."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayes_models.theory import validation
from bayes_models.theory.labeled_arrays import Array, declare_core_dims
from bayes_models.theory.numerics import find_roots_on_grid
from bayes_models.theory.operator import STATE_DIMS

_MAX_LOGIT = 300.0


class ApproximateAsymptote(NamedTuple):
    """The root of the expected operator, which is not the model's true mean.

    Parameters
    ----------
    state : array, [..., stimulus, response]
        The root; NaN if there are several. With none inside the unit square, which requires a rate
        of 0, it is the boundary point that the mean drifts to.
    b : array, [...]
        The b of BLR 29; NaN unless φ/θ is the same after both responses (BLR 23).
    count : array, [...]
        The number of roots with a hit rate in (0, 1).
    roots : array, [..., root, stimulus, response]
        Up to three roots, by increasing hit rate, padded with NaN.

    Examples
    --------
    >>> from bayes_models import theory
    >>> root = theory.approximate_contingent_asymptote(theta=0.2, phi=0.05, p=0.75)
    >>> int(root.count), float(root.b.round(3))
    (1, 0.333)
    """

    state: Any
    b: Any
    count: Any
    roots: Any


_RESULT_DIMS = ApproximateAsymptote(STATE_DIMS, "", "", f"root {STATE_DIMS}")


@declare_core_dims(_RESULT_DIMS, theta=STATE_DIMS, phi=STATE_DIMS, p="")
def approximate_contingent_asymptote(theta: Array, phi: Array, p: Array) -> ApproximateAsymptote:
    """Find the state at which the response-contingent model's expected update is 0.

    This only approximates the long-run mean. It is exact if the rates do not depend on the
    response, and can be inaccurate if they are large or if the rates after errors are small;
    simulate for the true mean. If 0 < φ ≤ θ there is one root. Otherwise there can be three, and a
    grid search over the logit of the hit rate finds them; it can miss two roots that nearly
    coincide.

    Parameters
    ----------
    theta, phi : array_like, [..., stimulus, response]
        The learning rates of the shown stimulus's row and of the other row, in [0, 1], by the
        stimulus shown and the response made.
    p : array_like, [...]
        The probability of the first stimulus, in (0, 1).

    Returns
    -------
    ApproximateAsymptote
        The root as `state`, with its bias `b`, and the `count` and values of all `roots`.

    Raises
    ------
    InputError
        If an argument is outside its range, or a table of rates is not 2 by 2.

    References
    ----------
    Bush, Luce & Rose (1964), equations 19-29.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theta = [[0.3, 0.003], [0.003, 0.3]]
    >>> phi = [[0.15, 0.0015], [0.0015, 0.15]]
    >>> theory.approximate_contingent_asymptote(theta, phi, 0.55).state[:, 0].round(3).tolist()
    [0.784, 0.476]
    """
    validation.validate_open_unit_interval("p", p)
    stimulus_probabilities = np.stack([p, 1 - p], axis=-1)[..., None]
    theta = stimulus_probabilities * validation.broadcast_unit_values("theta", theta, 2, 2)
    phi = stimulus_probabilities * validation.broadcast_unit_values("phi", phi, 2, 2)
    rates = [table[..., *index] for table in (theta, phi) for index in np.ndindex(2, 2)]
    is_unique = np.all((phi > 0) & (phi <= theta))
    grid = np.sinh(np.linspace(-1, 1, 9 if is_unique else 1001) * np.arcsinh(_MAX_LOGIT))
    root_logits = find_roots_on_grid(_compute_hit_rate_drift, grid, *rates)
    root_count = np.isfinite(root_logits).sum(-1)
    boundary_logit = np.sign(_compute_hit_rate_drift(np.zeros(()), *rates)) * np.inf
    hit_logit = np.select(
        [root_count == 0, root_count == 1], [boundary_logit, root_logits[..., 0]], np.nan
    )
    state = _compute_state(hit_logit, *rates)

    mean_rates = (theta * state).sum(-1)
    cross_products = phi * theta[..., ::-1]
    has_constant_eta = np.isclose(
        cross_products[..., 0], cross_products[..., 1], rtol=1e-12, atol=0
    ).all(-1)
    b = np.where(has_constant_eta, mean_rates[..., 1] / mean_rates[..., 0], np.nan)
    roots = _compute_state(root_logits, *(rate[..., None] for rate in rates))
    return ApproximateAsymptote(state, b, root_count, roots)


def _compute_state(hit_logit: Array, *rates: Array) -> Array:
    """Compute the state with this logit of the hit rate and no drift in the false-alarm rate."""
    _, _, theta21, theta22, phi11, phi12, _, _ = rates
    hit = expit(hit_logit)
    miss = expit(-hit_logit)
    # The odds y of a correct rejection solve quadratic y² + linear y - θ21 = 0. Each branch uses
    # the form of the root that has no cancellation.
    quadratic = phi11 * hit + phi12 * miss
    linear = quadratic - theta22
    stable_sum = abs(linear) + np.hypot(linear, 2 * np.sqrt(quadratic) * np.sqrt(theta21))
    odds = np.where(linear > 0, 2 * theta21 / stable_sum, stable_sum / (2 * quadratic))
    odds = np.where((quadratic == 0) & (theta21 > 0), np.inf, odds)
    entries = np.broadcast_arrays(hit, miss, 1 / (1 + odds), 1 / (1 + 1 / odds))
    return np.stack(entries, axis=-1).reshape(*odds.shape, 2, 2)


def _compute_hit_rate_drift(hit_logit: Array, *rates: Array) -> Array:
    """Compute the drift, scaled to [-1, 1]. `rates` include the stimulus probabilities."""
    theta11, theta12, _, _, _, _, phi21, phi22 = rates
    state = _compute_state(hit_logit, *rates)
    (hit, miss), (false_alarm, rejection) = np.moveaxis(state, (-2, -1), (0, 1))
    increase = miss * (theta11 * hit + theta12 * miss)
    decrease = hit * (phi21 * false_alarm + phi22 * rejection)
    return (increase - decrease) / (increase + decrease)
