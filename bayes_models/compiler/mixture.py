"""A subject's likelihood as a mixture over two rows of parameters, in NumPy or PyTensor."""

from typing import Any, NamedTuple

from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.compiler.runs import Runs
from bayes_models.compiler.tensor_math import Tensor


class Mixture(NamedTuple):
    """The second component of each subject's likelihood."""

    parameters: Tensor  # (subject, parameter)
    log_odds: Tensor  # a scalar: the prior log odds of this component


def _clip_infinities(log_likelihood: Tensor, xp: Any) -> Tensor:
    return xp.where(log_likelihood < LOG_ZERO, LOG_ZERO, log_likelihood)


def mix_log_likelihoods(first: Tensor, second: Tensor, log_odds: Tensor, xp: Any) -> Tensor:
    """Return ln((1 - w) exp(first) + w exp(second)), where w has the `log_odds`."""
    mixed = xp.logaddexp(
        _clip_infinities(first, xp) - xp.logaddexp(0.0, log_odds),
        _clip_infinities(second, xp) - xp.logaddexp(0.0, -log_odds),
    )
    return xp.where(mixed < LOG_ZERO / 2, -float("inf"), mixed)


def mix_sequentially(
    first: Tensor, second: Tensor, log_odds: Tensor, runs: Runs, xp: Any
) -> Tensor:
    """Return each trial's log-likelihood, with the weights that the earlier trials leave.

    A subject's entries sum to the mixture of the sums of `first` and `second`.
    """
    grid = runs.build_grid(by_subject=True)
    log_ratios = (_clip_infinities(second, xp) - _clip_infinities(first, xp))[grid.trial_index]
    earlier = xp.concatenate([xp.zeros_like(log_ratios[:1]), log_ratios[:-1]]).cumsum(0)
    mixed = mix_log_likelihoods(first, second, log_odds + earlier.ravel()[grid.positions], xp)
    # Weights that sum to 1 only within rounding would leave a residue on unscored trials.
    return xp.where(runs.outcome < 0, 0.0, mixed)
