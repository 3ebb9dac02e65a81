"""The base class of the six models of Bush, Luce & Rose."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components import initial_state, rates, similarity
from bayes_models.models.components.linear_step import Events, LinearStep, Update, find_events
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.options import ParameterSpec, declare_parameter
from bayes_models.specification.model_spec import validate_feedback, validate_responses
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Axes,
    LabeledVariable,
    Parameter,
    Values,
    gather_broadcast,
)
from bayes_models.trials import Trials


@dataclass(frozen=True, kw_only=True, repr=False)
class LinearModel(initial_state.InitialStateMixin):
    """Row i moves a proportion η(i, stimulus) θ(feedback) of the way to the feedback.

    Parameters
    ----------
    theta : str, float or mapping, default "1"
        The overall learning rate, from 0 to 1. A list or mapping gives a fixed value or a formula
        for each response.
    bias : str, float or mapping, default "1"
        With two responses, ln θ2/θ1, which favors the second if positive. With more, each ln θ less
        their mean. With ``bias=0`` all responses have one θ.
    eta : str, float or mapping, default "1"
        The confusion, or generalization, between stimuli: 0 is perfect discrimination, and 1 is no
        discrimination. A trial updates other stimuli at the rate η θ. With more than two stimuli, a
        fixed value may be a table by stimulus updated and stimulus presented.
    """

    theta: ParameterSpec = declare_parameter()
    bias: ParameterSpec = declare_parameter(neutral=0.0)
    eta: ParameterSpec = declare_parameter()

    target_count: ClassVar[int] = 1
    is_contingent: ClassVar[bool] = False
    needs_stimulus = True

    def resolve_defaults(self, trials: Trials) -> Self:
        # With a single stimulus η has no effect, so it is not estimated.
        return replace(self, eta=0.0) if self.lacks_stimulus(trials) and self.eta == "1" else self

    @abstractmethod
    def build_similarity(self, trials: Trials) -> Similarity:
        """Return the parameterization of η."""

    def compute_similarity_table(self, values: Values, trials: Trials) -> Array | None:
        eta = self.build_similarity(trials)
        rows = np.arange(len(trials.stimuli))
        return (
            eta.compute_entries(values, rows[:, None], rows, np)
            if eta.parameter.name in values
            else None
        )

    def get_prior_names(self) -> list[str]:
        return [
            *super().get_prior_names(),
            *(f"theta_{key}" for key in rates.get_response_formulas(self.theta)),
        ]

    def build_parameters(self, trials: Trials) -> list[Parameter]:
        validate_responses(self, trials)
        validate_feedback(self, trials)
        return [
            *self.build_learning_parameters(trials),
            *self.build_start_parameters(_get_state_axes(trials)),
        ]

    def build_learning_parameters(self, trials: Trials) -> list[Parameter]:
        eta = self.build_similarity(trials).parameter
        return [*rates.build_rate_parameters(self.theta, self.bias, trials), eta]

    def compute_update(
        self, values: Values, events: Events, eta: Similarity, trials: Trials, xp: ArrayNamespace
    ) -> Update:
        values = rates.drop_bias(values) if self.bias == 0 else values
        theta = rates.compute_thetas(values, self.theta, trials.responses, xp)
        rate = gather_broadcast(theta, events.feedback)
        rows = np.arange(len(trials.stimuli))
        return build_feedback_update(
            rate, eta.compute_entries(values, rows, events.stimulus, xp), events
        )

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        variables = similarity.compute_derived_variables(
            variables, getattr(self, "similarity", None), xp
        )
        return initial_state.compute_derived_variables(
            rates.compute_derived_variables(variables, self.theta, xp), xp
        )

    def build_likelihood_inputs(self, trials: Trials) -> LinearStep:
        events, event = find_events(trials, self.is_contingent)
        eta = self.build_similarity(trials)
        return LinearStep(
            trials=trials,
            events=events,
            event=event,
            compute_update=lambda values, xp: self.compute_update(values, events, eta, trials, xp),
            target_count=self.target_count,
            is_contingent=self.is_contingent,
            has_lapses=self.has_lapses,
            start=self.start_type,
            start_table=self.get_start_table(_get_state_axes(trials), trials),
        )


def build_feedback_update(rate: Tensor, eta: Tensor, events: Events) -> Update:
    """The update whose one target is the feedback, from arrays of (subject, cell, event, row)."""
    rate = rate if events.has_feedback.all() else rate * events.has_feedback
    # This form avoids cancellation at a rate near 1.
    return Update((1 - rate) + rate * (1 - eta), (rate * eta)[..., None, :])


def _get_state_axes(trials: Trials) -> Axes:
    return {"stimulus": trials.stimuli, "response": trials.responses}
