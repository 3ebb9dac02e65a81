"""Models whose linear predictor is a sum of terms.

With two responses the predictor has one channel, the tendency toward the second response, and a
response or a feedback enters it as +1 or -1. With more, each response has a channel and the link is
a softmax.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.step_graph import Categorical, Tensors
from bayes_models.compiler.tensor_math import Tensor, log_normal_cdf
from bayes_models.models.base import Model
from bayes_models.specification.likelihood_inputs import (
    LikelihoodInputs,
    StepInputs,
    apply_lapses,
    select_lapse_table,
)
from bayes_models.specification.model_spec import validate_responses
from bayes_models.specification.parameters import ArrayNamespace, Parameter, Values
from bayes_models.trials import Trials

type TableFunction = Callable[[Values, ArrayNamespace], Tensor]
type TrialFunction = Callable[[Tensors, Tensors], Tensor]  # of the trial and the tables


def get_channel_count(trials: Trials) -> int:
    return 1 if len(trials.responses) == 2 else len(trials.responses)


def convert_to_channels(by_response: Tensor, response_count: int) -> Tensor:
    """Map the last axis from responses to channels."""
    return by_response[..., 1:] - by_response[..., :1] if response_count == 2 else by_response


def encode_response(code: Tensor, response_count: int) -> Tensor:
    """Return a response or a feedback in channels; 0 for a negative code."""
    return convert_to_channels(
        pt.eq(code, np.arange(response_count)).astype("float64"), response_count
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Term:
    """A part of the predictor, with the methods of a step function. All terms use one namespace."""

    parameters: Sequence[Parameter] = ()
    tables: Mapping[str, TableFunction] = field(default_factory=dict)
    trial_data: Mapping[str, NDArray] = field(default_factory=dict)
    subject_data: Mapping[str, NDArray] = field(default_factory=dict)
    learner: LikelihoodInputs | None = None

    def get_subject_data(self, cell: NDArray | None) -> Mapping[str, NDArray]:
        return self.subject_data

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        return {name: compute_table(values, xp) for name, compute_table in self.tables.items()}

    def summarize_trial(self, trial: Tensors, tables: Tensors) -> Tensor | None:
        return None

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return {}

    @abstractmethod
    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        """Return what broadcasts to (channel)."""

    def update_state(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        return {}

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        """Return the term's latent values on a trial, from the state before its update."""
        return {}

    def compute_retention(self, values: Values, trial_indices: NDArray) -> Mapping[str, Array]:
        """Return the mean proportion of each of the term's memories that survives a trial."""
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class StaticTerm(Term):
    """A term without a state."""

    predict: TrialFunction
    regressors: Mapping[str, TrialFunction] = field(default_factory=dict)

    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        return self.predict(trial, tables)

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        return {name: compute(trial, tables) for name, compute in self.regressors.items()}


def select_parameter(name: str) -> TableFunction:
    """Return the table function that is a parameter itself."""
    return lambda values, _: values[name]


@dataclass(frozen=True, eq=False, kw_only=True)
class TermSum(StepInputs):
    terms: Sequence[Term]
    response_count: int
    is_probit: bool
    has_lapses: bool

    log_states = ("log_table",)

    def get_trial_array(self, name: str) -> NDArray:
        return _merge_mappings(term.trial_data for term in self.terms)[name]

    @property
    def learner(self) -> LikelihoodInputs | None:
        return next((term.learner for term in self.terms if term.learner), None)

    def get_subject_data(self, cell: NDArray | None) -> Mapping[str, NDArray]:
        return _merge_mappings(term.get_subject_data(cell) for term in self.terms)

    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        tables = _merge_mappings(term.compute_tables(values, xp) for term in self.terms)
        return tables | select_lapse_table(values, self.has_lapses)

    def summarize_trial(self, trial: Tensors, tables: Tensors) -> Tensor | None:
        summands = (term.summarize_trial(trial, tables) for term in self.terms)
        return next((summand for summand in summands if summand is not None), None)

    def initialize_state(self, tables: Tensors, summary: Tensor | None) -> Tensors:
        return _merge_mappings(term.initialize_state(tables, summary) for term in self.terms)

    def predict_outcome(self, state: Tensors, trial: Tensors, tables: Tensors) -> Categorical:
        predictor = pt.add(
            0, *(term.compute_predictor(state, trial, tables) for term in self.terms)
        )
        if self.response_count > 2:
            log_probabilities = pt.special.log_softmax(
                pt.broadcast_to(predictor, (self.response_count,)), -1
            )
        else:
            second_response_predictor = predictor.reshape((1,))
            signed_predictor = pt.concatenate(
                [-second_response_predictor, second_response_predictor]
            )
            log_probabilities = (
                log_normal_cdf(signed_predictor)
                if self.is_probit
                else -pt.softplus(-signed_predictor)
            )
        return Categorical(apply_lapses(log_probabilities, tables, self.response_count))

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        return _merge_mappings(
            term.update_state(state, trial, outcome, tables) for term in self.terms
        )

    def compute_regressors(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        return _merge_mappings(
            term.compute_regressors(state, trial, outcome, tables) for term in self.terms
        )

    def compute_retention(self, values: Values, trial_indices: NDArray) -> Mapping[str, Array]:
        return _merge_mappings(term.compute_retention(values, trial_indices) for term in self.terms)


def _merge_mappings(mappings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for mapping in mappings for name, value in mapping.items()}


@dataclass(frozen=True, kw_only=True, repr=False)
class SumOfTerms(Model):
    @abstractmethod
    def build_terms(self, trials: Trials) -> list[Term]:
        """Return the terms of the linear predictor."""

    @property
    def is_probit(self) -> bool:
        return False

    def build_parameters(self, trials: Trials) -> list[Parameter]:
        validate_responses(self, trials)
        if self.is_probit and len(trials.responses) > 2:
            raise InputError("A probit link is for two responses. For more, use link='logit'.")
        # A parameter may occur in several terms.
        return list(
            {
                parameter.name: parameter
                for term in self.build_terms(trials)
                for parameter in term.parameters
            }.values()
        )

    def build_likelihood_inputs(self, trials: Trials) -> TermSum:
        return TermSum(
            terms=self.build_terms(trials),
            response_count=len(trials.responses),
            is_probit=self.is_probit,
            has_lapses=self.has_lapses,
        )
