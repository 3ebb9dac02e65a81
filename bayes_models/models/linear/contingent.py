"""Rates that depend on the response: section 3 of Bush, Luce & Rose (1964)."""

from dataclasses import dataclass

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components import initial_state, rates
from bayes_models.models.components.linear_step import Events, Update
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.linear.base import build_feedback_update
from bayes_models.models.linear.two_choice import TwoChoice
from bayes_models.models.options import (
    ParameterSpec,
    declare_option,
    declare_parameter,
    is_estimated,
)
from bayes_models.specification.parameters import (
    ArrayNamespace,
    LabeledVariable,
    Parameter,
    Values,
    gather_broadcast,
    get_values,
    sigmoid,
)
from bayes_models.trials import Trials

# Stands for η in the expected accuracy if φ replaces it.
_TYPICAL_ETA = 0.4


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class ResponseContingent(TwoChoice):
    """The two-choice model with a learning rate for each stimulus and response.

    A missed trial updates at the mean of its stimulus's two rates.

    Parameters
    ----------
    theta : str, float or mapping, default "1"
        The overall learning rate, or a fixed table by stimulus and response.
    bias : str or float, default "1"
        The log ratio of the rates after correct responses, ln θ22/θ11.
    error_ratio : str, float or mapping, default "1"
        For each stimulus, the log ratio of the rates after an error and a correct response.
    phi : str or array_like, optional
        The four rates of the stimulus that was not presented; by default φ = η θ. A formula
        estimates them instead of η, and acts on logit φ - logit θ. A table by stimulus and
        response fixes them.
    parameterization : {"mean", "correct"}, default "mean"
        If `bias` and `error_ratio` are both estimated, the rates on which the priors and formulas
        of `theta` and `bias` act: each stimulus's mean over correct responses and errors, or those
        after correct responses, which sample more slowly. Reported values have the same meaning
        under both.

    References
    ----------
    Bush, Luce & Rose (1964), section 3, equations 18 and 23.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.ResponseContingent(phi="1")
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['theta', 'bias', 'error_ratio', 'phi']
    """

    error_ratio: ParameterSpec = declare_parameter(neutral=0.0)
    phi: ParameterSpec = declare_parameter(None)
    parameterization: str = declare_option("mean", "correct")

    is_contingent = True

    def build_learning_parameters(self, trials: Trials) -> list[Parameter]:
        if rates.get_response_formulas(self.theta):
            raise InputError(
                "ResponseContingent takes one formula for theta, not one per response."
            )
        eta = self.build_similarity(trials).parameter
        axes = {"stimulus": trials.stimuli, "response": trials.responses}
        parameters = [rates.build_overall_rate(self.theta, axes)]
        if not rates.is_fixed_by_label(parameters[0], self.bias, trials):
            error_ratio = Parameter(
                "error_ratio", self.error_ratio, axes={"stimulus": trials.stimuli}
            )
            parameters += [rates.build_bias_parameter(self.bias, trials.responses), error_ratio]
        if self.phi is None:
            return [*parameters, eta]
        if self.eta != "1":
            raise InputError("phi= replaces η. Give eta= or phi=, not both.")
        return [
            *parameters,
            Parameter("phi", self.phi, "identity" if is_estimated(self.phi) else "logit", axes),
        ]

    @property
    def _estimates_mean_rates(self) -> bool:
        settings = (self.bias, self.error_ratio)
        return self.parameterization == "mean" and all(map(is_estimated, settings))

    def _compute_correct_offsets(self, values: Values, xp: ArrayNamespace) -> Tensor:
        """Return each stimulus's offset from the overall rate after a correct response.

        The data determine each stimulus's mean rate over correct responses and errors much more
        tightly than either rate, which would leave the sampler a curved ridge.
        """
        offsets = rates.get_bias_offsets(values["bias"])
        if not self._estimates_mean_rates:
            return offsets
        eta = values["eta"][..., ::-1] if self.phi is None else _TYPICAL_ETA
        # The odds of an error at the asymptote for equally frequent stimuli (BLR 6, 7).
        error_odds = eta * xp.exp(-2 * offsets)
        mean_factor = (1 + error_odds * xp.exp(values["error_ratio"])) / (1 + error_odds)
        shifts = xp.log(mean_factor)
        # A fixed overall rate remains that of correct responses.
        return (
            offsets - shifts + (0 if is_estimated(self.theta) else shifts.mean(-1, keepdims=True))
        )

    def compute_rate_tables(self, values: Values, xp: ArrayNamespace) -> tuple[Tensor, Tensor]:
        """θ and φ: (subject, cell, stimulus, response)."""
        theta = values["theta"]
        if "bias" in values:
            after_error = values["error_ratio"][..., None] * (1 - np.eye(2))
            after_correct = self._compute_correct_offsets(values, xp)
            theta = rates.combine_rate_and_bias(theta, after_correct[..., None] + after_error, xp)
        if self.phi is None:
            return theta, theta * values["eta"][..., None]
        if is_estimated(self.phi):
            return theta, sigmoid(xp.log(theta) - xp.log1p(-theta) + values["phi"], xp)
        return theta, values["phi"]

    def compute_update(
        self, values: Values, events: Events, eta: Similarity, trials: Trials, xp: ArrayNamespace
    ) -> Update:
        def gather_by_event(table: Tensor) -> Tensor:
            # A miss averages the first response's rate and the second's.
            first_rate = gather_broadcast(table, events.feedback, np.maximum(events.response, 0))
            return (first_rate + gather_broadcast(table, events.feedback, events.response % 2)) / 2

        theta, phi = map(gather_by_event, self.compute_rate_tables(values, xp))
        return build_feedback_update(
            xp.where(events.stimulus == np.arange(2), theta, phi), 1.0, events
        )

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        tables = zip(
            ("theta", "phi"), self.compute_rate_tables(get_values(variables), xp), strict=True
        )
        axes = variables["theta"].axes
        rate_variables = {
            name: LabeledVariable(table, axes) for name, table in tables if name in variables
        }
        if "bias" in variables and self._estimates_mean_rates:
            offsets = self._compute_correct_offsets(get_values(variables), xp)
            rate_variables["bias"] = LabeledVariable(offsets[..., 1] - offsets[..., 0], {})
        return initial_state.compute_derived_variables(variables | rate_variables, xp)
