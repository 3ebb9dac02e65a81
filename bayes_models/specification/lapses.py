"""The lapse parameter: one rate of uniform guesses, or a rate for each response."""

import math
from collections.abc import Mapping

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.fixed_values import resolve_fixed_value, to_builtin_types
from bayes_models.specification.hierarchy import get_formula
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.specification.parameters import ArrayNamespace, Parameter
from bayes_models.specification.priors import get_prior
from bayes_models.trials import Trials
from bayes_models.trials.labels import normalize_label

_SUM_TOLERANCE = 1e-12


class _ResponseLapses(Parameter):
    """A multinomial logit, whose reference category is no lapse, keeps the rates' sum below 1."""

    def to_natural_scale(self, predictor: Tensor, xp: ArrayNamespace) -> Tensor:
        shift = xp.maximum(predictor.max(-1, keepdims=True), 0.0)
        odds = xp.exp(predictor - shift) * np.ones(len(self.axes["response"]))
        return odds / (xp.exp(-shift) + odds.sum(-1, keepdims=True))


def build_lapse_parameter(model: ModelSpec, trials: Trials, predicts_choices: bool) -> Parameter:
    if model.lapses != "by_response":
        _validate_shared_lapse(model.lapse, trials)
        return Parameter("lapse", model.lapse, "logit")
    if not predicts_choices:
        raise InputError("lapses='by_response' is for choices, not for stated probabilities.")
    if not model.has_lapses:
        raise InputError(
            "lapses='by_response' has no effect while lapse=0. Pass lapse=True to estimate the "
            "rates, or a formula, or a value for each response."
        )
    axes = {"response": trials.responses}
    # The origin gives the sum of the rates the prior of a shared rate.
    origin = -math.log(len(trials.responses))
    parameter = _ResponseLapses("lapse", model.lapse, "logit", axes, origin=origin)
    if get_formula(parameter) is not None:
        if lower := get_prior(model.priors, "lapse", "lapse").lower:
            raise InputError(
                f"With lapses='by_response' the lower bound of lapse must be 0; got {lower:g}."
            )
        return parameter
    rates = resolve_fixed_value(parameter, trials.subjects)[:, 0] * np.ones(len(trials.responses))
    if (max_sum := rates.sum(1).max()) > 1 + _SUM_TOLERANCE:
        raise InputError(
            f"The lapse rates of the {len(trials.responses)} responses must sum to at most 1; got "
            f"{max_sum:g}."
        )
    setting = to_builtin_types(rates[0] if len(rates) == 1 else {"subject": rates})
    return Parameter("lapse", setting, "logit", axes)


def _validate_shared_lapse(lapse: object, trials: Trials) -> None:
    if not isinstance(lapse, Mapping):
        return
    is_by_response = set(lapse) == set(map(normalize_label, trials.responses))
    if is_by_response and not set(map(normalize_label, trials.subjects)) <= set(lapse):
        raise InputError("For a lapse rate for each response, also pass lapses='by_response'.")
