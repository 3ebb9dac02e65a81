"""A term of a linear predictor that is computed from the state of a linear operator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components.linear_step import LinearStep
from bayes_models.models.components.terms import Term
from bayes_models.specification.likelihood_inputs import LEARNER_PROBABILITIES, LikelihoodInputs
from bayes_models.specification.parameters import ArrayNamespace, Values


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerTerm(Term):
    """A small operator is `step`, a part of the model's step. Any other is `learner`."""

    step: LinearStep | None = None

    @classmethod
    def from_inputs(cls, inputs: LikelihoodInputs, **term_fields: Any) -> Self:
        if isinstance(inputs, LinearStep) and inputs.is_small:
            return cls(step=inputs, trial_data=inputs.trial_data, **term_fields)
        return cls(learner=inputs, **term_fields)

    def get_presented_row(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        """Return the operator's state at the trial's stimulus, of shape (response)."""
        if self.step:
            return pt.exp(state["log_table"][trial["stimulus"]])
        return tables[LEARNER_PROBABILITIES][trial["position"]]

    def get_subject_data(self, cell: NDArray | None) -> Mapping[str, NDArray]:
        return self.step.get_subject_data(cell) if self.step else {}

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        step_tables = self.step.compute_tables(values, xp) if self.step else {}
        return {**super().compute_tables(values, xp), **step_tables}

    def summarize_trial(self, trial: Tensors, tables: Tensors) -> Tensor | None:
        return self.step.summarize_trial(trial, tables) if self.step else None

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return self.step.initialize_state(tables, summary) if self.step else {}

    def update_state(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        return self.step.update_state(state, trial, response, tables) if self.step else {}
