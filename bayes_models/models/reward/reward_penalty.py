"""The linear operator for feedback that says only whether the response won."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pytensor.tensor as pt

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.step_graph import Categorical, Tensors
from bayes_models.compiler.tensor_math import Tensor, safe_log
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_parameter
from bayes_models.models.reward.base import RewardModel, RewardStep
from bayes_models.specification.likelihood_inputs import apply_lapses
from bayes_models.specification.parameters import Parameter, Values
from bayes_models.trials import Trials


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class RewardPenalty(RewardModel):
    """The linear operator that moves toward a rewarded response, and away from any other.

    After stimulus k, each row i of response probabilities moves a proportion η(i, k) θ of the way
    to the response if it was rewarded, and otherwise to the other responses in equal parts. The
    rows start uniform. A trial without a response or a known reward changes nothing. Without a
    reward column, a response is rewarded if it equals the feedback.

    Parameters
    ----------
    theta_plus : str or float, default "1"
        The learning rate θ after a reward, from 0 to 1.
    theta_minus : str or float, default "1"
        The learning rate after no reward or a loss. With 0, only rewards teach.
    threshold : float, default 0
        A response is rewarded if its reward exceeds this. The amount has no other effect.

    References
    ----------
    Bush & Mosteller (1955); Bush, Luce & Rose (1964), equation 18.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.designs.sequence([1, 1], labels=[1, 2]).with_responses([0, 0])
    >>> values = {"theta_plus": 0.2, "theta_minus": 0.1, "eta": 0.3}
    >>> bm.RewardPenalty().log_likelihood(trials, **values).round(3).tolist()
    [-0.693, -0.511]
    """

    theta_plus: ParameterSpec = declare_parameter()
    theta_minus: ParameterSpec = declare_parameter()
    threshold: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.threshold, Real) or not math.isfinite(self.threshold):
            raise InputError(f"threshold= must be a finite number; got {self.threshold!r}.")

    def build_learning_parameters(self, rewards: Array) -> list[Parameter]:
        if np.ptp(rewards) and not rewards.min() <= self.threshold < rewards.max():
            raise InputError(
                f"The rewards run from {rewards.min():g} to {rewards.max():g}, so "
                f"threshold={self.threshold:g} puts them all in one class. Give the threshold= "
                "above which a reward is a win, or use QLearning, which learns from amounts."
            )
        return [
            Parameter(name, getattr(self, name), "logit", prior="theta", is_timescale=True)
            for name in ("theta_plus", "theta_minus")
        ]

    def build_likelihood_inputs(self, trials: Trials) -> _RewardPenaltyStep:
        return _RewardPenaltyStep(self, trials)


class _RewardPenaltyStep(RewardStep[RewardPenalty]):
    log_states = ("log_table",)

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return {"log_table": np.full(self.state_shape, -np.log(self.state_shape[1]))}

    def predict_outcome(self, state: Tensors, trial: Tensors, tables: Tensors) -> Categorical:
        log_row = self.get_presented_row(state["log_table"], trial)
        return Categorical(apply_lapses(log_row, tables, self.state_shape[1]))

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        response, reward, is_update = self.observe_reward(trial, outcome)
        is_rewarded = reward > self.model.threshold
        rate = pt.where(is_rewarded, tables["theta_plus"], tables["theta_minus"])
        rates = pt.where(is_update, rate, 0.0) * self.get_generalization(trial, tables)
        target = pt.where(is_rewarded, response, (1 - response) / (self.state_shape[1] - 1))
        log_kept = state["log_table"] + safe_log(1 - rates)
        return {"log_table": pt.logaddexp(log_kept, safe_log(rates * target))}

    def compute_retention(self, values: Values, trial_indices: IndexArray) -> Mapping[str, Array]:
        rewards = self.schedule.get_rewards(self.trials.response)[trial_indices]
        stimulus = self.trials.stimulus[trial_indices]
        one_hot = np.eye(len(self.trials.stimuli))[stimulus]
        eta = self.model.compute_similarity_table(values, self.trials)[:, 0]
        # The mean η that a trial has on the row of a stimulus, weighted by its frequency.
        mean_eta = one_hot.mean(0) @ eta
        threshold = self.model.threshold
        updates = {"theta_plus": rewards > threshold, "theta_minus": rewards <= threshold}
        rates = [
            values[name][:, 0] * (mean_eta @ (is_update @ one_hot)) / len(stimulus)
            for name, is_update in updates.items()
        ]
        return {"state": 1 - rates[0] - rates[1]}

    def compute_regressors(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        row = pt.exp(self.get_presented_row(state["log_table"], trial))
        next_state = self.update_state(state, trial, outcome, tables)
        next_row = pt.exp(self.get_presented_row(next_state["log_table"], trial))
        response, reward, is_update = self.observe_reward(trial, outcome)
        is_rewarded = reward > self.model.threshold
        outcome_probability = (row * pt.where(is_rewarded, response, 1 - response)).sum()
        after_update = {
            "prediction_error": is_rewarded - row[outcome],
            "surprise": -pt.log(outcome_probability),
            "update_size": abs(next_row - row).sum() / 2,
        }
        regressors = {name: pt.where(is_update, x, np.nan) for name, x in after_update.items()}
        return regressors | {"state": row}
