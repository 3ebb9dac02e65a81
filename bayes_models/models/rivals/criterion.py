"""A criterion that shifts with the outcomes of the observer's responses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.components.terms import (
    Term,
    TermSum,
    encode_response,
    get_channel_count,
    select_parameter,
)
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import (
    ParameterSpec,
    declare_option,
    declare_parameter,
    is_estimated,
)
from bayes_models.models.rivals.static import PerceptualModel
from bayes_models.specification.model_spec import validate_feedback
from bayes_models.specification.parameters import (
    ArrayNamespace,
    LabeledVariable,
    Parameter,
    Values,
    get_values,
)
from bayes_models.trials import Trials
from bayes_models.trials.reward_schedule import RewardSchedule, has_rewards, infer_reward_schedule


@dataclass(frozen=True, eq=False, kw_only=True)
class _TraceTerm(Term):
    trace: LeakyTrace
    trials: Trials

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return {self.trace.source: np.zeros(get_channel_count(self.trials))}

    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        return tables[self.trace.step_name] * state[self.trace.source]

    def update_state(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        source = self.trace.source
        increment = encode_response(response, len(self.trials.responses))
        if source != "response":
            increment = pt.where(self._is_input(trial, response), increment, 0.0)
        return {source: tables[self.trace.leak_name] * state[source] + increment}

    def _is_input(self, trial: Tensors, response: Tensor) -> Tensor:
        """Whether `response` has the outcome that this trace accumulates."""
        follows_rewards = self.trace.source == "rewarded"
        if "reward_signs" not in self.trial_data:
            is_rewarded = pt.eq(response, trial["feedback"])
            return is_rewarded if follows_rewards else (trial["feedback"] >= 0) & ~is_rewarded
        is_response = pt.eq(response, np.arange(len(self.trials.responses)))
        sign = (trial["reward_signs"] * is_response).sum()
        return sign > 0 if follows_rewards else sign < 0

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        return {f"{self.trace.source}_trace": self.compute_predictor(state, trial, tables)}

    def compute_retention(self, values: Values, trial_indices: NDArray) -> Mapping[str, Array]:
        return {f"{self.trace.source}_trace": values[self.trace.leak_name][:, 0]}


@dataclass(frozen=True)
class LeakyTrace:
    """step · h, where h' = leak · h + input.

    A slow leak needs a small step. So where both are estimated, the sampler, the prior and any
    formula act on step / √(1 - leak²), which is the size of the trace's effect.
    """

    source: str  # the responses that are its input: "rewarded", "unrewarded", or any "response"
    step_name: str
    step: ParameterSpec
    leak_name: str
    leak: ParameterSpec

    @property
    def is_rescaled(self) -> bool:
        return is_estimated(self.step) and is_estimated(self.leak)

    def compute_step(self, values: Values) -> Tensor:
        leak = values[self.leak_name]
        # The floor keeps the gradient finite where a leak rounds to 1.
        scale = ((1 - leak) * (1 + leak) + 1e-14) ** 0.5 if self.is_rescaled else 1.0
        return values[self.step_name] * scale

    def build_term(self, trials: Trials, schedule: RewardSchedule | None = None) -> Term:
        """Without a `schedule`, the response that equals the feedback is rewarded."""
        trial_data: dict[str, NDArray] = {"feedback": trials.feedback}
        if schedule is not None:
            # An unknown reward has the sign 0, and is the input of no trace.
            trial_data = {"reward_signs": 1.0 * (schedule.table > 0) - (schedule.table <= 0)}
        unit = 0.1 if self.leak == 1 else 1.0
        return _TraceTerm(
            parameters=[
                Parameter(self.step_name, self.step, prior="step", unit=unit),
                Parameter(self.leak_name, self.leak, "logit", is_timescale=True),
            ],
            tables={
                self.step_name: lambda values, _: self.compute_step(values),
                self.leak_name: select_parameter(self.leak_name),
            },
            trial_data=trial_data,
            trace=self,
            trials=trials,
        )

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable]
    ) -> dict[str, LabeledVariable]:
        return variables | {
            self.step_name: LabeledVariable(self.compute_step(get_values(variables)), {})
        }


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class CriterionLearning(PerceptualModel, StatefulModel):
    """A criterion that shifts after rewards, errors or both, and decays back.

    Kac's model is ``learns_from="errors", leak=1``.

    Parameters
    ----------
    learns_from : {"reward", "errors", "both"}, default "reward"
        The outcomes that shift the criterion.
    step : str or float, default "1"
        The change in the linear predictor toward a response after it was rewarded.
    error_step : str or float, default "1"
        The same change after it was not rewarded. A shift away from an error is negative.
    leak : str or float, default "1"
        The proportion of the shift that remains after each trial; 1 for no decay.
    reward : str, optional
        The column of delivered rewards, 1 or 0. By default a response is rewarded if it equals the
        feedback; trials with rewards and no feedback use their ``reward``.

    References
    ----------
    Dorfman & Biderman (1971); Stüttgen et al. (2013).

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.CriterionLearning(learns_from="errors", leak=1)
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['eta', 'bias', 'error_step']
    """

    learns_from: str = declare_option("reward", "errors", "both")
    step: ParameterSpec = declare_parameter()
    error_step: ParameterSpec = declare_parameter()
    leak: ParameterSpec = declare_parameter()
    reward: str | None = None

    def _build_traces(self) -> list[LeakyTrace]:
        rewarded = LeakyTrace("rewarded", "step", self.step, "leak", self.leak)
        unrewarded = LeakyTrace("unrewarded", "error_step", self.error_step, "leak", self.leak)
        return {"reward": [rewarded], "errors": [unrewarded]}.get(
            self.learns_from, [rewarded, unrewarded]
        )

    def resolve_defaults(self, trials: Trials) -> Self:
        model = super().resolve_defaults(trials)
        has_only_rewards = (trials.feedback < 0).all() and has_rewards(trials)
        return (
            replace(model, reward="reward") if self.reward is None and has_only_rewards else model
        )

    def build_terms(self, trials: Trials) -> list[Term]:
        if self.reward is None:
            validate_feedback(self, trials)
        schedule = None if self.reward is None else _infer_column_schedule(self.reward, trials)
        return [
            *super().build_terms(trials),
            *(trace.build_term(trials, schedule) for trace in self._build_traces()),
        ]

    def build_likelihood_inputs(self, trials: Trials) -> TermSum:
        inputs = super().build_likelihood_inputs(trials)
        return (
            inputs if self.reward is None else _RewardedTermSum(**vars(inputs), column=self.reward)
        )

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        for trace in self._build_traces():
            variables = trace.compute_derived_variables(variables)
        return super().compute_derived_variables(variables, xp)


@dataclass(frozen=True, eq=False, kw_only=True)
class _RewardedTermSum(TermSum):
    """Recomputes the reward column for simulated responses."""

    column: str

    def with_outcome(self, trials: Trials, outcome: NDArray) -> Trials:
        schedule = _infer_column_schedule(self.column, trials)
        if self.column == "reward":
            return schedule.apply_responses(outcome)
        rewards = schedule.get_rewards(outcome)
        return super().with_outcome(trials, outcome).assign(**{self.column: rewards})


def _infer_column_schedule(column: str, trials: Trials) -> RewardSchedule:
    """Return the reward that each response would earn, given the delivered ones in `column`."""
    if column == "reward" and has_rewards(trials):
        return infer_reward_schedule(trials)
    table = trials.table
    if column not in table:
        raise InputError(f"reward= names {column!r}, which is not a column of these trials.")
    reward = pd.to_numeric(table[column].astype(object), errors="coerce").to_numpy(float)
    if (np.isnan(reward) & table[column].notna()).any():
        raise InputError(f"{column!r} must hold numbers: above 0 for a reward, and 0 for none.")
    return infer_reward_schedule(trials.assign(reward=reward))
