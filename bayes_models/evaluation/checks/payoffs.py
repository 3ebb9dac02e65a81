"""Find the payoffs, which move the bias just as the stimulus probabilities do."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.trials import Trials, conditions

# The value of the column `confound`.
PAYOFFS = "payoffs"
_NAME_PATTERN = re.compile(
    r"pay.?off|incentive|bonus|cost|penalt|stake|reward|points|gain|loss", re.IGNORECASE
)
_PROBABILITY_PATTERN = re.compile(r"prob|^p[_. ]", re.IGNORECASE)
# A column that records each trial's outcome has isolated values, and a payoff has none.
_MAX_ISOLATED_PROPORTION = 0.002


def find_payoff_columns(trials: Trials) -> list[str]:
    """Return the blockwise columns whose names suggest a payoff."""
    return [
        name
        for name, codes in conditions.find_blockwise_columns(trials).items()
        if _NAME_PATTERN.search(name)
        and not _PROBABILITY_PATTERN.search(name)
        and np.mean((np.diff(codes)[1:] != 0) & (np.diff(codes)[:-1] != 0))
        <= _MAX_ISOLATED_PROPORTION
    ]


def encode_payoffs(trials: Trials, condition: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return a code for each trial, which is equal where the payoffs are.

    Payoffs are the payoff columns, and the reward for each response if a condition has only one.
    """
    frame = trials.table[find_payoff_columns(trials)].assign(_constant=0)
    is_rewarded = (trials.reward > 0) & (trials.response >= 0)
    rewards = pd.Series(trials.reward[is_rewarded]).groupby(
        [condition[is_rewarded], trials.response[is_rewarded]]
    )
    if is_rewarded.any() and rewards.nunique().max() == 1:
        amounts = rewards.first().unstack().reindex(range(condition.max() + 1))
        # A response that a condition never rewarded is taken to have its usual amount.
        amounts = amounts.fillna(amounts.mode().iloc[0])
        frame["_amounts"] = amounts.groupby(list(amounts)).ngroup().to_numpy()[condition]
    return frame.groupby(list(frame), dropna=False, observed=True).ngroup().to_numpy()
