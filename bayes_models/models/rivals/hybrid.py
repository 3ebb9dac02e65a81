"""A perceptual term, the operator's state, a trace of the observer's choices, and drift."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.common.validation import validate_integer
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components import drift_terms, initial_state, rates, similarity
from bayes_models.models.components.learner_term import LearnerTerm
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.components.terms import (
    Term,
    convert_to_channels,
    select_parameter,
)
from bayes_models.models.concepts.kernel_learner import KernelLearner
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.linear.recognition import Recognition
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.models.rivals.criterion import LeakyTrace
from bayes_models.models.rivals.static import PerceptualModel
from bayes_models.specification.parameters import ArrayNamespace, LabeledVariable, Parameter, Values
from bayes_models.trials import Trials, coordinates


class _OperatorTerm(LearnerTerm):
    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        probabilities = self.get_presented_row(state, trial, tables)
        response_count = probabilities.type.shape[0]
        return tables["state_gain"] * convert_to_channels(probabilities, response_count)

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        return self.step.compute_regressors(state, trial, response, tables) if self.step else {}

    def compute_retention(self, values: Values, trial_indices: NDArray) -> Mapping[str, Array]:
        return self.step.compute_retention(values, trial_indices) if self.step else {}


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class Hybrid(PerceptualModel, initial_state.InitialStateMixin):
    """A perceptual term, the linear operator's state, a choice trace and drift, added together.

    The linear predictor is bias + percept + gain (2 p - 1) + choice trace + drift, where p is the
    operator's state. In the models of Bush, Luce & Rose one η sets both acuity and the
    generalization of learning; here it sets only the second. The drift is that of `Drift`. Without
    it, a choice trace with a slow leak imitates a drifting criterion. The model is this package's.

    Parameters
    ----------
    similarity : {"constant", "symmetric", "free", "exponential", "gaussian"}, optional
        The structure of η in the operator and in Luce's form, as for `Recognition`.
    eta : str, float or mapping, default "1"
        The operator's generalization between stimuli: 0 is none, and 1 is complete.
    width : str or float, default "1"
        The width of the operator's kernel, in the units of the coordinates.
    theta : str, float or mapping, default "1"
        The operator's learning rate, from 0 to 1.
    gain : str or float, default "1"
        The weight of the operator's state.
    choice_trace : bool, default True
        Whether to include a decaying trace of the observer's responses.
    choice_step : str or float, default "1"
        The change in the linear predictor toward a response after it was made.
    choice_leak : str or float, default "1"
        The proportion of the choice trace that remains after each trial.
    waves : int, default 8
        The number of cosines in the drift, up to 50; 0 omits the drift.
    drift : str, float or mapping, default "1"
        The weight of each cosine. It is 0 in a call that gives it no value.
    percept_eta : str, float or mapping, default "1"
        The perceptual term's η in Luce's form: 0 is perfect discrimination, and 1 is no
        discrimination.
    percept_width : str or float, default "1"
        The width of the perceptual term's kernel in Luce's form.

    References
    ----------
    Bush, Luce & Rose (1964), equation 42, for the operator.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.Hybrid(choice_trace=False)
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['percept_eta', 'bias', 'theta', 'eta', 'gain', 'drift']
    """

    theta: ParameterSpec = declare_parameter()
    gain: ParameterSpec = declare_parameter()
    choice_trace: bool = declare_option(True, False)
    choice_step: ParameterSpec = declare_parameter()
    choice_leak: ParameterSpec = declare_parameter()
    waves: int = 8
    drift: ParameterSpec = declare_parameter(neutral=0.0)
    percept_eta: ParameterSpec = declare_parameter()
    percept_width: ParameterSpec = declare_parameter()

    eta_parameters = ("percept_eta", "eta")

    @property
    def requests_luce_form(self) -> bool:
        return (self.percept_eta, self.percept_width) != ("1", "1")

    def build_luce_similarity(self, trials: Trials) -> Similarity:
        percept_options = (self.percept_eta, self.percept_width, self.coordinates)
        return similarity.build_similarity(
            self.similarity, *percept_options, trials, prefix="percept_"
        )

    def _build_learner(self, trials: Trials) -> Recognition | KernelLearner:
        if rates.get_response_formulas(self.theta):
            raise InputError("Hybrid takes one formula for theta, not one per response.")
        learner_options: dict[str, Any] = {
            name: getattr(self, name)
            for name in ("theta", "width", "coordinates", "start", "sessions")
        }
        if not coordinates.is_continuous(self.coordinates, trials):
            return Recognition(similarity=self.similarity, eta=self.eta, bias=0, **learner_options)
        return KernelLearner(similarity=self.similarity or "exponential", bias=0, **learner_options)

    def _build_choice_trace(self) -> LeakyTrace:
        return LeakyTrace(
            "response", "choice_step", self.choice_step, "choice_leak", self.choice_leak
        )

    def _build_operator_term(self, trials: Trials) -> Term:
        learner = self._build_learner(trials)
        # The bias belongs to the choice, not to the learner.
        parameters = [
            parameter for parameter in learner.build_parameters(trials) if parameter.name != "bias"
        ]
        return _OperatorTerm.from_inputs(
            learner.build_likelihood_inputs(trials),
            parameters=[*parameters, Parameter("gain", self.gain)],
            tables={"state_gain": select_parameter("gain")},
        )

    def build_terms(self, trials: Trials) -> list[Term]:
        terms = [*super().build_terms(trials), self._build_operator_term(trials)]
        if self.choice_trace:
            terms.append(self._build_choice_trace().build_term(trials))
        validate_integer("waves", self.waves, 0, drift_terms.MAX_WAVE_COUNT)
        if self.waves:
            terms.append(drift_terms.build_bias_drift(self.drift, self.waves, trials))
        return terms

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        variables = (
            self._build_choice_trace().compute_derived_variables(variables)
            if self.choice_trace
            else variables
        )
        return initial_state.compute_derived_variables(
            super().compute_derived_variables(variables, xp), xp
        )
