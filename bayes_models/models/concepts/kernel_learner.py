"""The operator on continuous stimuli. Neither paper has this model; it joins the two."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.step_graph import Tensors
from bayes_models.models.components import continuous_inputs, initial_state, rates
from bayes_models.models.components.continuous_inputs import ContinuousInputs
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification.likelihood_inputs import UNIFORM_WEIGHT
from bayes_models.specification.model_spec import validate_feedback, validate_responses
from bayes_models.specification.parameters import (
    ArrayNamespace,
    LabeledVariable,
    Parameter,
    Values,
)
from bayes_models.trials import Trials, coordinates

_PAIR_COUNT = 2000


class _KernelInputs(ContinuousInputs):
    def compute_feedback_rates(
        self, tables: Tensors, cell: IndexArray, trial_indices: IndexArray
    ) -> Array:
        feedback = self.trials.feedback[trial_indices]
        return tables["rate"][:, cell % tables["rate"].shape[1], feedback] * (feedback >= 0)

    def compute_retention(self, values: Values, trial_indices: IndexArray) -> Mapping[str, Array]:
        """Average 1 - θ K over a fixed sample of pairs of trials."""
        presented, updated = np.random.default_rng(0).choice(trial_indices, (2, _PAIR_COUNT))
        unused_start = {"fixed_start": np.zeros((1, 1, 1)), UNIFORM_WEIGHT: np.zeros((1, 1))}
        tables = self.compute_tables({**values, **unused_start}, np)
        offsets = self.points[presented] - self.points[updated]
        squares = tables["precision"][:, 0] ** 2 @ (offsets**2).T
        similarity = np.exp(-squares / 2 if self.is_gaussian else -np.sqrt(squares))
        rates = self.compute_feedback_rates(tables, np.zeros_like(presented), presented)
        return {"state": 1 - (rates * similarity).mean(1)}


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class KernelLearner(initial_state.InitialStateMixin):
    """The linear operator on continuous stimuli, with η a kernel of their distance.

    With a Gaussian kernel and two normal concepts it converges to de Leeuw's law of subjective
    probability. The model and that result are this package's, and in neither paper.

    Parameters
    ----------
    coordinates : str, sequence or mapping, optional
        Column expressions such as "x" or "log(length)". The default is ``trials.coordinates``.
    similarity : {"exponential", "gaussian"}, default "exponential"
        The kernel of the distance d: exp(-d / width), or exp(-d² / (2 width²)).
    theta : str, float or mapping, default "1"
        The overall learning rate, from 0 to 1. A list or mapping gives a fixed value or a formula
        for each response.
    bias : str, float or mapping, default "1"
        With two responses, ln θ2/θ1, which favors the second if positive. With more, each ln θ less
        their mean. With ``bias=0`` all responses have one θ.
    width : str, float or mapping, default "1"
        The width of the kernel, in the units of the coordinates. A fixed value may be a list or
        mapping by dimension.
    widths : {"shared", "by_dimension"}, default "shared"
        Whether to estimate one width, or one for each coordinate.

    References
    ----------
    Bush, Luce & Rose (1964), equation 42; de Leeuw (1968), section 9.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("categories")
    >>> model = bm.KernelLearner(similarity="gaussian")
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['theta', 'bias', 'width']
    """

    coordinates: Any = None
    similarity: str = declare_option("exponential", "gaussian")
    theta: ParameterSpec = declare_parameter()
    bias: ParameterSpec = declare_parameter(neutral=0.0)
    width: ParameterSpec = declare_parameter()
    widths: str = declare_option("shared", "by_dimension")

    def resolve_defaults(self, trials: Trials) -> Self:
        if self.coordinates is not None:
            return self
        return replace(self, coordinates=trials.coordinates or None)

    def compute_kernel_parameters(self, values: Values, trials: Trials) -> tuple[Array, Array]:
        return rates.compute_thetas(values, self.theta, trials.responses, np), values["width"]

    def get_prior_names(self) -> list[str]:
        return [
            *super().get_prior_names(),
            *(f"theta_{key}" for key in rates.get_response_formulas(self.theta)),
        ]

    def build_parameters(self, trials: Trials) -> list[Parameter]:
        validate_responses(self, trials)
        validate_feedback(self, trials)
        continuous_inputs.validate_trial_count(
            trials, "KernelLearner", "Discrimination with coordinates="
        )
        points = coordinates.get_trial_coordinates(self.coordinates, trials)
        width = continuous_inputs.build_width_parameter(self.width, self.widths, points)
        start = self.build_start_parameters({"response": trials.responses})
        return [*rates.build_rate_parameters(self.theta, self.bias, trials), width, *start]

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        return initial_state.compute_derived_variables(
            rates.compute_derived_variables(variables, self.theta, xp), xp
        )

    def _compute_rate_and_start(
        self, values: Values, trials: Trials, xp: ArrayNamespace
    ) -> Tensors:
        rate_values = rates.drop_bias(values) if self.bias == 0 else values
        if self.start_type == "asymptote":
            start = values[UNIFORM_WEIGHT][..., None]
        elif self.start_type == "free":
            start = initial_state.compute_softmax(values["start"], xp)
        else:
            start = values["fixed_start"]
        return {
            "rate": rates.compute_thetas(rate_values, self.theta, trials.responses, xp),
            "start": start,
        }

    def build_likelihood_inputs(self, trials: Trials) -> ContinuousInputs:
        points = coordinates.get_trial_coordinates(self.coordinates, trials)
        return _KernelInputs(
            trials=trials,
            is_gaussian=self.similarity == "gaussian",
            starts_at_asymptote=self.start_type == "asymptote",
            has_lapses=self.has_lapses,
            points=points.values,
            start_table=self.get_start_table({"response": trials.responses}, trials),
            compute_rate_and_start=lambda values, xp: self._compute_rate_and_start(
                values, trials, xp
            ),
        )
