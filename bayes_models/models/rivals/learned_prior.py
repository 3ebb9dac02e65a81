"""An observer who estimates the probability that each response is correct."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.components.terms import (
    Term,
    select_parameter,
)
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_parameter, is_estimated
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

# Keeps the logarithm of a learned probability finite after a long run of one feedback.
_MIN_PRIOR = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class _PriorTerm(Term):
    response_count: int

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return {"prior": np.full(self.response_count, 1 / self.response_count)}

    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        prior = state["prior"] + _MIN_PRIOR
        return tables["prior_weight"] * pt.log(
            prior[1] / prior[0] if self.response_count == 2 else prior
        )

    def update_state(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        rate = tables["rate"] * (trial["feedback"] >= 0)
        return {
            "prior": (1 - rate) * state["prior"]
            + rate * pt.eq(trial["feedback"], np.arange(self.response_count))
        }

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        prior = state["prior"]
        next_prior = self.update_state(state, trial, response, tables)["prior"]
        is_feedback = pt.eq(trial["feedback"], np.arange(self.response_count))
        probability = pt.where(trial["feedback"] >= 0, (prior * is_feedback).sum(), np.nan)
        return {
            "prediction_error": 1 - probability,
            "surprise": -pt.log(probability),
            "update_size": abs(next_prior - prior).sum() / 2,
            "prior": prior,
        }

    def compute_retention(self, values: Values, trial_indices: NDArray) -> Mapping[str, Array]:
        feedback_proportion = (self.trial_data["feedback"][trial_indices] >= 0).mean()
        return {"prior": 1 - values["rate"][:, 0] * feedback_proportion}


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class LearnedPrior(PerceptualModel, StatefulModel):
    """An observer who estimates the probability π that each response is correct.

    Parameters
    ----------
    rate : str or float, default "1"
        The proportion of the way to each feedback that π moves.
    prior_weight : str or float, default "1"
        The weight of ln π in the linear predictor; 1 is Bayesian under a logit link. If `rate` is
        estimated too, the prior and any formula act on the weight times the spread of logit π.

    References
    ----------
    Norton et al. (2019).

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.LearnedPrior()
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['eta', 'bias', 'rate', 'prior_weight']
    """

    rate: ParameterSpec = declare_parameter()
    prior_weight: ParameterSpec = declare_parameter()

    def _compute_weight(self, values: Values, xp: ArrayNamespace) -> Tensor:
        """Divide the sampled effect size by the spread of logit π, which grows with the rate."""
        if not (is_estimated(self.rate) and is_estimated(self.prior_weight)):
            return values["prior_weight"]
        # Roughly the variance of logit π; the first term stands for real changes in P.
        decay_rate = -xp.log(1 - values["rate"] + 1e-12)
        return values["prior_weight"] / (0.25 + 2 * decay_rate + 6 * decay_rate**2) ** 0.5

    def build_terms(self, trials: Trials) -> list[Term]:
        validate_feedback(self, trials)
        prior_term = _PriorTerm(
            parameters=[
                Parameter("rate", self.rate, "logit", is_timescale=True),
                Parameter("prior_weight", self.prior_weight),
            ],
            tables={"rate": select_parameter("rate"), "prior_weight": self._compute_weight},
            trial_data={"feedback": trials.feedback},
            response_count=len(trials.responses),
        )
        return [*super().build_terms(trials), prior_term]

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        weight = LabeledVariable(self._compute_weight(get_values(variables), xp), {})
        return super().compute_derived_variables(variables | {"prior_weight": weight}, xp)
