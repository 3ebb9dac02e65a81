"""A regression on the last few responses and feedbacks."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayes_models.common.validation import validate_integer
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.components.terms import (
    Term,
    encode_response,
    select_parameter,
)
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_parameter
from bayes_models.models.rivals.static import PerceptualModel
from bayes_models.specification.parameters import (
    Parameter,
)
from bayes_models.trials import Trials


@dataclass(frozen=True, eq=False, kw_only=True)
class _HistoryTerm(Term):
    """Its state is the codes of the last responses or feedbacks, the latest first."""

    name: str
    lag_count: int
    response_count: int

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return {self.name: np.full(self.lag_count, -1.0)}

    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        return (
            tables[self.name][:, None]
            * encode_response(state[self.name][:, None], self.response_count)
        ).sum(0)

    def update_state(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        latest = response if self.name == "response_weight" else trial["feedback"]
        return {self.name: pt.concatenate([latest[None], state[self.name][:-1]])}

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        name = self.name.replace("weight", "history")
        return {name: self.compute_predictor(state, trial, tables)}


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class HistoryRegression(PerceptualModel, StatefulModel):
    """A regression on the most recent responses and feedbacks.

    Parameters
    ----------
    lags : int, default 3
        The number of previous trials, from 1 to 20.
    response_weight : str, float or mapping, default "1"
        The weight of the response at each lag.
    feedback_weight : str, float or mapping, default "1"
        The weight of the feedback at each lag. It is omitted if the trials have no feedback.

    References
    ----------
    Fründ, Wichmann & Macke (2014).

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.HistoryRegression(lags=2)
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['eta', 'bias', 'response_weight', 'feedback_weight']
    """

    lags: int = 3
    response_weight: ParameterSpec = declare_parameter()
    feedback_weight: ParameterSpec = declare_parameter()

    def build_terms(self, trials: Trials) -> list[Term]:
        validate_integer("lags", self.lags, 1, 20)
        lags = range(1, self.lags + 1)
        terms = super().build_terms(trials)
        has_feedback = (trials.feedback >= 0).any()
        for source in ("response", "feedback") if has_feedback else ("response",):
            name = f"{source}_weight"
            weight = Parameter(name, getattr(self, name), axes={"lag": lags}, prior="history")
            term = _HistoryTerm(
                parameters=[weight],
                tables={name: select_parameter(name)},
                trial_data={"feedback": trials.feedback},
                name=name,
                lag_count=len(lags),
                response_count=len(trials.responses),
            )
            terms.append(term)
        return terms
