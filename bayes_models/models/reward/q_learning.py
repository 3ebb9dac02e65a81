"""The delta rule with a softmax."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pytensor.tensor as pt

from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.step_graph import Categorical, Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_parameter
from bayes_models.models.reward.base import RewardModel, RewardStep
from bayes_models.specification.likelihood_inputs import apply_lapses
from bayes_models.specification.parameters import Parameter, Values
from bayes_models.trials import Trials
from bayes_models.trials.reward_schedule import get_reward_values


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class QLearning(RewardModel):
    """The delta rule: the value of the response moves toward its reward.

    After stimulus k, response a and reward r, each Q(i, a) moves a proportion α η(i, k) of the way
    to r. Responses follow the softmax of ``inverse_temperature`` Q(k, j), plus ``stickiness`` for
    the last response made. A trial without a response or a known reward changes no value. Without
    a reward column, the reward is 1 if the response equals the feedback, and otherwise 0.

    Parameters
    ----------
    learning_rate : str or float, default "1"
        The rate α, from 0 to 1.
    negative_learning_rate : str, float or bool, optional
        The rate α when the prediction error r - Q(k, a) is below 0; by default `learning_rate`.
    inverse_temperature : str or float, default "1"
        The change in log odds for one unit of reward. Its prior is scaled to the task's rewards.
    stickiness : str, float or bool, default 0
        The log odds in favor of repeating the last response; True estimates it.
    initial_value : str, float or bool, optional
        Q before the first trial; by default the middle of the range of the rewards.

    References
    ----------
    Rescorla & Wagner (1972); Sutton & Barto (2018), chapter 2.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.designs.sequence([1, 1], labels=[1, 2]).with_responses([0, 0])
    >>> values = {"learning_rate": 0.5, "inverse_temperature": 4.0}
    >>> bm.QLearning(eta=0).log_likelihood(trials, **values).round(3).tolist()
    [-0.693, -0.313]
    """

    learning_rate: ParameterSpec = declare_parameter()
    negative_learning_rate: ParameterSpec = declare_parameter(None)
    inverse_temperature: ParameterSpec = declare_parameter()
    stickiness: ParameterSpec = declare_parameter(0.0)
    initial_value: ParameterSpec = declare_parameter(None)

    def resolve_defaults(self, trials: Trials) -> Self:
        model = super().resolve_defaults(trials)
        if self.initial_value is not None or not len(rewards := get_reward_values(trials)):
            return model
        return replace(model, initial_value=_measure_rewards(rewards)[0])

    def build_learning_parameters(self, rewards: Array) -> list[Parameter]:
        middle, scale = _measure_rewards(rewards)
        parameters = [
            *(
                Parameter(name, rate, "logit", prior="learning_rate", is_timescale=True)
                for name in ("learning_rate", "negative_learning_rate")
                if (rate := getattr(self, name)) is not None
            ),
            Parameter("inverse_temperature", self.inverse_temperature, "log", unit=1 / scale),
            Parameter("initial_value", self.initial_value, unit=scale, origin=middle),
        ]
        if self.stickiness != 0:
            parameters.append(Parameter("stickiness", self.stickiness))
        return parameters

    def build_likelihood_inputs(self, trials: Trials) -> _DeltaRuleStep:
        return _DeltaRuleStep(self, trials)


def _measure_rewards(rewards: Array) -> tuple[float, float]:
    """Return the middle of the range, and the typical difference between a win and a loss."""
    levels = np.unique(rewards)
    if len(levels) == 1:
        levels = np.unique([0.0, levels[0] or 1.0])
    # One rare large loss would dominate the range of graded rewards.
    scale = np.ptp(levels) if len(levels) == 2 else 2 * rewards.std()
    return float(levels[0] + levels[-1]) / 2, float(scale)


class _DeltaRuleStep(RewardStep[QLearning]):
    @property
    def has_initial_covariates(self) -> bool:
        """If so the step sets the first values, since an initial state cannot read covariates."""
        initial_value = getattr(self.model.initial_value, "formula", self.model.initial_value)
        return isinstance(initial_value, str) and initial_value != "1"

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        initial_value = 0.0 if self.has_initial_covariates else tables["initial_value"]
        state = {"values": initial_value * np.ones(self.state_shape)}
        if "stickiness" in tables:
            state["last_response"] = np.zeros(self.state_shape[1])
        return state

    def _get_values(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        if not self.has_initial_covariates:
            return state["values"]
        return pt.where(trial["is_run_start"], tables["initial_value"], state["values"])

    def predict_outcome(self, state: Tensors, trial: Tensors, tables: Tensors) -> Categorical:
        values = self.get_presented_row(self._get_values(state, trial, tables), trial)
        logits = tables["inverse_temperature"] * values
        if "stickiness" in tables:
            logits += tables["stickiness"] * state["last_response"]
        return Categorical(
            apply_lapses(pt.special.log_softmax(logits, -1), tables, logits.type.shape[0])
        )

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        values = self._get_values(state, trial, tables)
        response, reward, is_update = self.observe_reward(trial, outcome)
        rate = tables["learning_rate"]
        if "negative_learning_rate" in tables:
            is_negative = reward < self.get_presented_row(values, trial)[outcome]
            rate = pt.where(is_negative, tables["negative_learning_rate"], rate)
        rates = pt.where(is_update, rate, 0.0) * self.get_generalization(trial, tables)
        next_state = {"values": pt.where(response, values + rates * (reward - values), values)}
        if "stickiness" in tables:
            next_state["last_response"] = pt.where(outcome < 0, state["last_response"], response)
        return next_state

    def compute_retention(self, values: Values, trial_indices: IndexArray) -> Mapping[str, Array]:
        rates = {"value": "learning_rate", "value_after_negative_error": "negative_learning_rate"}
        return {memory: 1 - values[rate][:, 0] for memory, rate in rates.items() if rate in values}

    def compute_regressors(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        values = self.get_presented_row(self._get_values(state, trial, tables), trial)
        next_state = self.update_state(state, trial, outcome, tables)
        change = self.get_presented_row(next_state["values"], trial) - values
        _, reward, is_update = self.observe_reward(trial, outcome)
        prediction_error = pt.where(is_update, reward - values[outcome], np.nan)
        return {
            "prediction_error": prediction_error,
            "surprise": abs(prediction_error),
            "update_size": pt.where(is_update, abs(change[outcome]), np.nan),
            "chosen_value": pt.where(outcome < 0, np.nan, values[outcome]),
            "value": values,
        }
