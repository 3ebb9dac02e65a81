"""The reward that each response would earn on each trial, for scoring simulated responses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.trials.answers import (
    get_reinforced_responses,
    has_inferred_feedback,
    has_response_dependent_feedback,
)
from bayes_models.trials.labels import Label, format_values
from bayes_models.trials.table import ABSENT, Codes, Trials, get_metadata, restore_trials

SCHEDULE_PREFIX = "reward_if_"

# With fewer observed rewards than this, a wider pool of trials is sampled.
_MIN_POOL_SIZE = 10
_POOL_KEYS = (
    ("condition", "stimulus", "response", "subject", "session", "block"),
    ("condition", "stimulus", "response", "subject", "session"),
    ("condition", "stimulus", "response", "subject"),
    ("condition", "stimulus", "response"),
    ("condition",),
    (),
)
_IMPUTATION_SEED = 0x4E3A4D
_ASSUMPTION = (
    "A simulated response that equals the real one earns the real reward. Any other earns a reward "
    "drawn from those that it earned on real trials with the same stimulus, "
)
_WITH_TARGETS = "where it was likewise correct or incorrect."
_WITHOUT_TARGETS = "which assumes that the reward schedule is constant within a session or block."


def get_schedule_column(response: Label) -> str:
    return f"{SCHEDULE_PREFIX}{response}"


def read_schedule_columns(trials: Trials) -> Array | None:
    """Return the columns `reward_if_<response>` as (trial, response); None if there are none."""
    table = trials.table
    names = [get_schedule_column(response) for response in trials.responses]
    missing_names = [name for name in names if name not in table]
    if not any(str(name).startswith(SCHEDULE_PREFIX) for name in table):
        return None
    if missing_names:
        raise InputError(
            f"A reward schedule needs a column for each response; {format_values(missing_names)} "
            "is missing. Add or rename columns, with NaN where the reward is unknown."
        )
    for name in names:
        if table[name].dtype.kind not in "iufb" or table[name].isin([np.inf, -np.inf]).any():
            raise InputError(f"{name!r} must hold finite numbers, with NaN for an unknown reward.")
    return table[names].to_numpy(float, na_value=np.nan)


def has_rewards(trials: Trials) -> bool:
    """Whether the trials have rewards of their own, apart from any that feedback implies."""
    return not np.isnan(trials.reward).all() or read_schedule_columns(trials) is not None


@dataclass(frozen=True, eq=False)
class RewardSchedule:
    """`table` is (trial, response), with NaN where the subject would be shown no reward."""

    trials: Trials
    table: Array
    assumption: str | None = None  # for the user, if any entry was imputed
    keeps_feedback: bool = False

    def get_rewards(self, responses: NDArray) -> Array:
        """Return the rewards of (..., trial) response codes; NaN for a missed response."""
        responses = np.asarray(responses, np.intp)
        rewards = self.table[np.arange(len(self.table)), responses]
        return np.where(responses < 0, np.nan, rewards)

    def apply_responses(self, responses: NDArray) -> Trials:
        """Return the trials with new responses, their rewards, and feedback inferred from those."""
        trials = self.trials.with_responses(responses.astype(np.int32))
        if not has_rewards(self.trials):
            return trials
        rewards = self.get_rewards(responses)
        table = trials.table.assign(reward=rewards)
        if (feedback := self._infer_feedback(trials.response, rewards)) is not None:
            table["feedback"] = pd.Categorical.from_codes(feedback, dtype=table["feedback"].dtype)
        metadata = get_metadata(trials)
        if self.assumption:
            metadata["notes"] = tuple(dict.fromkeys([*metadata["notes"], self.assumption]))
        return restore_trials(table, metadata)

    def _infer_feedback(self, responses: Codes, rewards: Array) -> NDArray | None:
        """Return None unless the real feedback was inferred from the real rewards."""
        trials = self.trials
        is_confirmed = (trials.feedback == trials.response) & _is_observed(trials)
        if self.keeps_feedback or not has_inferred_feedback(trials) or not is_confirmed.any():
            return None
        min_reward = trials.reward[is_confirmed].min()
        is_complementary = not has_response_dependent_feedback(trials)

        def apply_rule(responses: Codes, rewards: Array) -> NDArray:
            is_denied = is_complementary & (rewards < min_reward)
            return np.select([rewards >= min_reward, is_denied], [responses, 1 - responses], ABSENT)

        is_reproduced = apply_rule(trials.response, trials.reward) == trials.feedback
        return apply_rule(responses, rewards) if is_reproduced[_is_observed(trials)].all() else None


def infer_reward_schedule(trials: Trials, keeps_feedback: bool = False) -> RewardSchedule:
    """Return the stated or implied rewards, and impute the others from the observed ones.

    `keeps_feedback` is for a model that learns from the feedback as it stands, which the rewards
    must then follow even if it was inferred from them.
    """
    responses = np.arange(len(trials.responses))
    table = read_schedule_columns(trials)
    is_observed = _is_observed(trials)
    if not is_observed.any():
        if table is None:
            table = _get_implied_rewards(trials)
        return RewardSchedule(trials, table, keeps_feedback=keeps_feedback)
    if table is None:
        table = np.full((len(trials), len(responses)), np.nan)
    table = np.where(trials.response[:, None] == responses, trials.reward[:, None], table)
    table[(trials.response >= 0) & ~is_observed] = np.nan
    is_unknown = np.isnan(table) & is_observed[:, None]
    if not is_unknown.any():
        return RewardSchedule(trials, table, keeps_feedback=keeps_feedback)
    target = _get_targets(trials, keeps_feedback)
    has_targets = (target[is_observed] >= 0).mean() > 0.5
    target = np.where(target >= 0, target, _find_best_responses(trials))
    table[is_unknown] = _impute_rewards(trials, target, *np.nonzero(is_unknown))
    assumption = _ASSUMPTION + (_WITH_TARGETS if has_targets else _WITHOUT_TARGETS)
    return RewardSchedule(trials, table, assumption, keeps_feedback)


def get_reward_values(trials: Trials) -> Array:
    """Return the known rewards: a stated schedule's, which no response changes, or the observed."""
    table = read_schedule_columns(trials)
    if table is None or np.isnan(table).all():
        is_observed = _is_observed(trials)
        table = trials.reward[is_observed] if is_observed.any() else _get_implied_rewards(trials)
    return table[~np.isnan(table)]


def _is_observed(trials: Trials) -> NDArray[np.bool_]:
    return (trials.response >= 0) & ~np.isnan(trials.reward)


def _get_implied_rewards(trials: Trials) -> Array:
    """Return the schedule of trials without any observed reward."""
    responses = np.arange(len(trials.responses))
    if np.isnan(trials.reward).all():
        feedback = trials.feedback[:, None]
        return np.where(feedback < 0, np.nan, feedback == responses)
    # In a design, the reward column is what the correct response earns.
    target = get_reinforced_responses(trials)[:, None]
    return trials.reward[:, None] * ((target == responses) | (target < 0))


def _get_targets(trials: Trials, keeps_feedback: bool) -> Codes:
    """Return the response that each trial favors, whichever one was made; -1 if unknown."""
    if has_response_dependent_feedback(trials):
        return trials.correct_response
    if keeps_feedback or not has_inferred_feedback(trials):
        return get_reinforced_responses(trials)
    return np.where(trials.correct_response >= 0, trials.correct_response, trials.feedback)


def _encode_keys(trials: Trials) -> dict[str, NDArray]:
    table = trials.table
    keys: dict[str, NDArray] = {
        name: pd.factorize(table[name])[0] if name in table else np.zeros(len(trials), int)
        for name in ("condition", "block")
    }
    return keys | {name: getattr(trials, name) for name in ("subject", "session", "stimulus")}


def _number_groups(keys: list[NDArray]) -> NDArray:
    frame = pd.DataFrame(dict(enumerate(keys)))
    return frame.groupby(list(frame), sort=False).ngroup().to_numpy()


def _find_best_responses(trials: Trials) -> NDArray:
    """Return the response that earned the most above the mean, for each stimulus in each block."""
    group = _number_groups(list(_encode_keys(trials).values()))
    is_observed = _is_observed(trials)
    rewards = trials.reward[is_observed]
    totals = np.zeros((group.max() + 1, len(trials.responses)))
    np.add.at(totals, (group[is_observed], trials.response[is_observed]), rewards - rewards.mean())
    return totals.argmax(1)[group]


def _impute_rewards(trials: Trials, target: NDArray, rows: NDArray, responses: NDArray) -> Array:
    """Draw a reward for each of `rows` and `responses` from the narrowest large enough pool.

    The nearest trial in time would be biased, since subjects abandon a response after a loss.
    """
    observed_rows = np.flatnonzero(_is_observed(trials))
    observed_count = len(observed_rows)
    observed_rewards = trials.reward[observed_rows]
    # The observed entries come first, and the unknown ones follow.
    all_rows = np.concatenate([observed_rows, rows])
    keys = {name: codes[all_rows] for name, codes in _encode_keys(trials).items()}
    keys["response"] = np.concatenate([trials.response[observed_rows], responses])
    is_target = keys["response"] == target[all_rows]
    uniform_draws = np.random.default_rng(_IMPUTATION_SEED).random(len(rows))
    rewards = np.full(len(rows), np.nan)
    for names in _POOL_KEYS:
        group = _number_groups([is_target, *(keys[name] for name in names)])
        observed_group, unknown_group = np.split(group, [observed_count])
        sizes = np.bincount(observed_group, minlength=group.max() + 1)
        is_filled = np.isnan(rewards) & (sizes[unknown_group] >= (_MIN_POOL_SIZE if names else 1))
        pool = unknown_group[is_filled]
        indices = (sizes.cumsum() - sizes)[pool] + uniform_draws[is_filled] * sizes[pool]
        sorted_rewards = observed_rewards[np.argsort(observed_group, kind="stable")]
        rewards[is_filled] = sorted_rewards[indices.astype(int)]
        if not np.isnan(rewards).any():
            return rewards
    # Either no response was ever correct, or none was ever incorrect.
    fallback = np.where(
        is_target[observed_count:], max(observed_rewards.max(), 1), min(observed_rewards.min(), 0)
    )
    return np.where(np.isnan(rewards), fallback, rewards)
