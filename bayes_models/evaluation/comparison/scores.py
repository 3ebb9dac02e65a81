"""The record of one model's cross-validated scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array

MAX_PARETO_K = 0.7
# A subject's score with a larger Monte Carlo standard error is reported as imprecise.
MAX_MCSE = 0.3


class PredictiveScores(NamedTuple):
    """Expected log predictive densities (elpd), with the diagnostics of their estimation.

    A unit is a set of one subject's trials that are held out together. Its score is the sum of its
    trials' `elpd`, whose variation within the unit serves only to estimate standard errors.
    """

    elpd: Array  # (trial); NaN where nothing was predicted
    unit: NDArray[np.intp]  # (trial)
    converged: bool
    high_k_count: int  # the number of units with a Pareto k above MAX_PARETO_K
    mcse: Array  # (subject); NaN if it is not estimated
    pareto_k: Array  # (subject): the maximum over its units; NaN if none needed smoothing
    is_refitted: NDArray[np.bool_]  # (subject)
