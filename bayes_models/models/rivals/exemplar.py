"""The exemplar model with recency.

The summed similarity E to the stored exemplars follows E <- decay E + η [j is the feedback]. That
has the form of the linear operator's update, so the operator's kernels compute it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.components import continuous_inputs, rates, similarity
from bayes_models.models.components.continuous_inputs import ContinuousInputs
from bayes_models.models.components.learner_term import LearnerTerm
from bayes_models.models.components.linear_step import LinearStep, Update, find_events
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.components.stimulus_options import requests_labels
from bayes_models.models.components.terms import (
    SumOfTerms,
    Term,
    convert_to_channels,
    select_parameter,
)
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification.model_spec import validate_feedback
from bayes_models.specification.parameters import ArrayNamespace, LabeledVariable, Parameter, Values
from bayes_models.trials import Trials, coordinates


class _DiscreteMemory(LinearStep):
    # The state holds no probabilities, so these optional capabilities do not apply.
    compute_feedback_rates = None  # type: ignore[assignment]
    compute_retention = None  # type: ignore[assignment]


class _EvidenceTerm(LearnerTerm):
    def _compute_evidence(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        return tables["background"] + self.get_presented_row(state, trial, tables)

    def compute_predictor(self, state: Tensors, trial: Tensors, tables: Tensors) -> Tensor:
        evidence = self._compute_evidence(state, trial, tables)
        channels = convert_to_channels(pt.log(evidence), evidence.type.shape[0])
        return tables["bias"] + tables["determinism"] * channels

    def compute_regressors(
        self, state: Tensors, trial: Tensors, response: Tensor, tables: Tensors
    ) -> Tensors:
        return {"evidence": self._compute_evidence(state, trial, tables)}

    def compute_retention(self, values: Values, trial_indices: IndexArray) -> Mapping[str, Array]:
        return {"exemplars": values["decay"][:, 0]}


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class Exemplar(SumOfTerms, StatefulModel):
    """Responses follow the summed similarity to past stimuli, of which recent ones count most.

    Each trial with feedback stores an exemplar. The evidence E for a response is `background` plus
    the sum of decay^lag times the similarity over the exemplars with that feedback, where the
    previous trial has lag 0. The response's probability is proportional to exp(bias) E^determinism.

    Parameters
    ----------
    decay : str or float, default "1"
        The proportion of an exemplar's weight that remains after each trial, with or without
        feedback. At 1 nothing is forgotten.
    background : str or float, default "1"
        The evidence for each response before any exemplar is stored, in units of one exemplar.
    determinism : str or float, default "1"
        The exponent of the evidence: 1 is probability matching, and more is closer to maximizing.
    bias : str, float or mapping, default "1"
        With two responses, the log odds of the second at equal evidence. With more, each response's
        log weight less their mean.
    similarity : {"constant", "symmetric", "free", "exponential", "gaussian"}, optional
        The structure of the similarity, as for `Recognition`. The default is "exponential" if there
        are coordinates, and otherwise "constant".
    coordinates : str, sequence or mapping, optional
        Column expressions such as "x" or "log(length)", or a mapping from each stimulus to its
        point. The default is ``trials.coordinates``; ``coordinates=()`` uses only the labels.
    eta : str, float or mapping, default "1"
        Without coordinates: the similarity between different stimuli, from 0 to 1.
    width : str, float or mapping, default "1"
        With coordinates: the width of the kernel, in their units.
    widths : {"shared", "by_dimension"}, default "shared"
        Whether to estimate one width, or one for each coordinate, which models selective attention.

    References
    ----------
    Nosofsky (1986), Attention, similarity, and the identification-categorization relationship.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.designs.sequence([1, 1, 2], labels=[1, 2]).with_responses([0, 0, 0])
    >>> table = bm.Exemplar().states(trials, decay=0.5, background=1, determinism=1, eta=0.4)
    >>> table.query("response == 1")["mean"].round(3).tolist()
    [0.5, 0.667, 0.615]
    """

    decay: ParameterSpec = declare_parameter()
    background: ParameterSpec = declare_parameter()
    determinism: ParameterSpec = declare_parameter()
    bias: ParameterSpec = declare_parameter(neutral=0.0)
    similarity: str | None = declare_option(*similarity.SIMILARITY_TYPES)
    coordinates: Any = None
    eta: ParameterSpec = declare_parameter()
    width: ParameterSpec = declare_parameter()
    widths: str = declare_option("shared", "by_dimension")

    needs_stimulus = True

    def resolve_defaults(self, trials: Trials) -> Self:
        # With a single stimulus η has no effect, so it is not estimated.
        if self.lacks_stimulus(trials) and self.eta == "1":
            return replace(self, eta=0.0)
        if self.coordinates is not None or not trials.coordinates:
            return self
        # The label of a continuous stimulus is its true category, which the subject never saw.
        uses_labels = requests_labels(self, ["eta"]) and coordinates.is_discrete(
            trials.coordinates, trials
        )
        return self if uses_labels else replace(self, coordinates=trials.coordinates)

    def _is_continuous(self, trials: Trials) -> bool:
        return self.widths != "shared" or coordinates.is_continuous(self.coordinates, trials)

    def _build_similarity(self, trials: Trials) -> Similarity:
        return similarity.build_similarity(
            self.similarity, self.eta, self.width, self.coordinates, trials
        )

    def compute_similarity_table(self, values: Values, trials: Trials) -> Array | None:
        if self._is_continuous(trials):
            return None
        rows = np.arange(len(trials.stimuli))
        return self._build_similarity(trials).compute_entries(values, rows[:, None], rows, np)

    def _build_discrete_memory(self, trials: Trials) -> tuple[LinearStep, Parameter]:
        eta = self._build_similarity(trials)
        events, event = find_events(trials, is_contingent=False)
        rows = np.arange(len(trials.stimuli))

        def compute_update(values: Values, xp: ArrayNamespace) -> Update:
            gain = eta.compute_entries(values, rows, events.stimulus, xp) * events.has_feedback
            return Update(values["decay"][..., None, None], gain[..., None, :])

        step = _DiscreteMemory(
            trials=trials,
            events=events,
            event=event,
            compute_update=compute_update,
            target_count=1,
            is_contingent=False,
            has_lapses=False,
            start="fixed",
            start_table=np.zeros((len(trials.subjects), len(rows), len(trials.responses))),
        )
        return step, eta.parameter

    def _build_continuous_memory(self, trials: Trials) -> tuple[ContinuousInputs, Parameter]:
        points = coordinates.get_trial_coordinates(self.coordinates, trials)
        if requests_labels(self, ["eta"]):
            raise InputError(
                "With continuous coordinates or widths='by_dimension', similarity= must be "
                "'exponential' or 'gaussian', and width= replaces eta=. To use the stimulus labels "
                "instead, pass coordinates=()."
            )
        continuous_inputs.validate_trial_count(
            trials, "Exemplar on continuous stimuli", "Exemplar with a label for each point"
        )
        inputs = ContinuousInputs(
            trials=trials,
            is_gaussian=self.similarity == "gaussian",
            is_exemplar=True,
            points=points.values,
            start_table=np.zeros((len(trials.subjects), len(trials.responses))),
            compute_rate_and_start=lambda values, _: {
                "rate": values["decay"][..., None],
                "start": values["fixed_start"],
            },
        )
        return inputs, continuous_inputs.build_width_parameter(self.width, self.widths, points)

    def build_terms(self, trials: Trials) -> list[Term]:
        validate_feedback(self, trials)
        memory, similarity_parameter = (
            self._build_continuous_memory(trials)
            if self._is_continuous(trials)
            else self._build_discrete_memory(trials)
        )
        parameters = [
            Parameter("decay", self.decay, "logit", is_timescale=True),
            similarity_parameter,
            Parameter("background", self.background, "log"),
            Parameter("determinism", self.determinism, "log"),
            rates.build_bias_parameter(self.bias, trials.responses, prior="choice_bias"),
        ]
        tables = {name: select_parameter(name) for name in ("background", "determinism", "bias")}
        return [_EvidenceTerm.from_inputs(memory, parameters=parameters, tables=tables)]

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        return similarity.compute_derived_variables(variables, self.similarity, xp)
