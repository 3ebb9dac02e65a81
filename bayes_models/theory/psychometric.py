"""Psychometric functions of the discrimination model, and the task of locating an item."""

from typing import Any

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.theory import validation
from bayes_models.theory.bernoulli import asymptote
from bayes_models.theory.labeled_arrays import Array, convert_to_floats, declare_core_dims
from bayes_models.theory.operator import discrimination


def psychometric_function(theta: Any, eta: Any, correct: Any, probabilities: Any = None) -> Any:
    """Compute the discrimination model's long-run psychometric function.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rate after each response is called correct, in [0, 1], or one number for all.
    eta : array_like, [..., stimulus, shown]
        The confusion between the stimulus updated (row) and the stimulus shown (column): 0 is
        perfect discrimination and 1 is none. The diagonal is 1, and one number stands for every
        other entry. A DataArray with ``stimulus`` alone has one value for each stimulus shown.
    correct : sequence of int
        The 0-based code of each stimulus's correct response, in the order of the rows of `eta`.
    probabilities : array_like, [..., stimulus], optional
        The probability of each stimulus, equal by default. A stimulus with probability 0 has a row
        in the result, but causes no updates.

    Returns
    -------
    array, [..., stimulus, response]
        The long-run probability of each response to each stimulus.

    Raises
    ------
    InputError
        If `probabilities` is not a distribution over the stimuli, or as for `discrimination`.

    References
    ----------
    Bush, Luce & Rose (1964), Theorem 6: equations 43 and 44, and equation 49.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.psychometric_function(0.2, 0.5, correct=[0, 0, 1, 1])[:, 0].round(2).tolist()
    [0.6, 0.6, 0.4, 0.4]
    """
    operator = discrimination(theta, eta, correct)
    return asymptote(operator, 1 / len(correct) if probabilities is None else probabilities)


def psychometric_shift(theta: Any, eta: Any, correct: Any, before: Any, after: Any) -> Any:
    """Compute the change in the psychometric function when the stimulus set changes.

    `eta` and `correct` cover the stimuli of both sets.

    Parameters
    ----------
    theta : array_like, [..., response]
        The learning rate after each response is called correct, in [0, 1], or one number for all.
    eta : array_like, [..., stimulus, shown]
        The confusion between the stimulus updated (row) and the stimulus shown (column): 0 is
        perfect discrimination and 1 is none. The diagonal is 1, and one number stands for every
        other entry. A DataArray with ``stimulus`` alone has one value for each stimulus shown.
    correct : sequence of int
        The 0-based code of each stimulus's correct response, in the order of the rows of `eta`.
    before, after : array_like, [..., stimulus]
        The probability of each stimulus in each set; 0 for a stimulus that the set omits.

    Returns
    -------
    array, [..., stimulus, response]
        The long-run response probabilities under `after` minus those under `before`.

    Raises
    ------
    InputError
        If `before` or `after` is not a distribution over the stimuli, or as for `discrimination`.

    References
    ----------
    Bush, Luce & Rose (1964), equation 49.

    Examples
    --------
    >>> from bayes_models import theory
    >>> shift = theory.psychometric_shift(0.2, 0.5, [0, 1, 1], before=[0.5, 0.5, 0], after=1 / 3)
    >>> shift[:, 1].round(3).tolist()
    [0.167, 0.083, 0.25]
    """
    operator = discrimination(theta, eta, correct)
    return asymptote(operator, after) - asymptote(operator, before)


def ordering_correct(presentations: Any, target: int) -> Array:
    """Find the correct response to each ordering, which is the target item's position.

    Parameters
    ----------
    presentations : array_like, [stimulus, position]
        The stimuli. Each row is an ordering of the item codes 0, 1, and so on.
    target : int
        The code of the item to be located.

    Returns
    -------
    array, [stimulus]
        The 0-based position of `target` in each ordering, to pass to `discrimination`.

    Raises
    ------
    InputError
        If a row of `presentations` is not a permutation of the item codes, or `target` is not one
        of them.

    References
    ----------
    Bush, Luce & Rose (1964), equation 45.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.ordering_correct([[0, 1, 2], [2, 0, 1]], target=2).tolist()
    [2, 0]
    """
    return (_validate_orderings(presentations, target) == target).argmax(-1)


@declare_core_dims("stimulus shown", rho="item")
def ordering_similarity(presentations: Any, target: int, rho: Array) -> Array:
    """Build the table η for orderings of one set of items.

    Parameters
    ----------
    presentations : array_like, [stimulus, position]
        The stimuli. Each row is an ordering of the item codes 0, 1, and so on.
    target : int
        The code of the item to be located.
    rho : array_like, [..., item]
        Each item's similarity to the target, in [0, 1]. The target's entry must be 1.

    Returns
    -------
    array, [..., stimulus, shown]
        The confusion between each two orderings, to pass to `discrimination`: 0 is perfect
        discrimination and 1 is none.

    Raises
    ------
    InputError
        If `rho` is outside [0, 1], has the wrong length or is not 1 at `target`, or as for
        `ordering_correct`.

    References
    ----------
    Bush, Luce & Rose (1964), equation 45.

    Examples
    --------
    >>> from bayes_models import theory
    >>> theory.ordering_similarity([[0, 1], [1, 0]], target=1, rho=[0.3, 1]).tolist()
    [[1.0, 0.3], [0.3, 1.0]]
    """
    orderings = _validate_orderings(presentations, target)
    rho = validation.broadcast_unit_values("rho", rho, orderings.shape[1])
    target_rho = rho[..., int(target)]
    validation.validate_entries("rho[target]", target_rho, target_rho == 1, "1")
    return rho[..., orderings[:, ordering_correct(orderings, target)]]


def _validate_orderings(presentations: Any, target: int) -> Array:
    orderings = convert_to_floats("presentations", presentations)
    if orderings.ndim != 2 or np.any(np.sort(orderings) != np.arange(orderings.shape[1])):
        raise InputError("Each row of presentations must be a permutation of the codes 0, 1, ...")
    validation.validate_codes("target", [target], orderings.shape[1])
    return orderings.astype(int)
