"""Learning rates as an overall rate and a bias, since the data constrain the bias more tightly.

With odds o of the overall rate and offsets b that sum to 0,

    θ_j = o exp(b_j) / (1 + o max exp(b))

so each θ lies in (0, 1), ratios of θ are exactly ratios of exp(b), and with no bias θ_j is the
overall rate.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.options import ParameterSpec, is_estimated
from bayes_models.specification.fixed_values import resolve_value
from bayes_models.specification.hierarchy import Coefficients
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Axes,
    LabeledVariable,
    Parameter,
    Values,
    build_shared_structure,
    build_zero_sum_structure,
    get_static_shape,
    sigmoid,
)
from bayes_models.trials import Label, Trials, find_label


def get_response_formulas(theta: ParameterSpec) -> Mapping[str, str]:
    """The formulas of `theta={"left": "1 + payoff_left", ...}`; empty for any other setting."""
    has_formulas = isinstance(theta, Mapping) and any(map(is_estimated, theta.values()))
    if has_formulas and not all(map(is_estimated, theta.values())):
        raise InputError("theta= takes a formula for each response or a value for each, not both.")
    return theta if has_formulas else {}


def build_bias_parameter(
    bias: ParameterSpec, responses: Sequence[Label], **options: Any
) -> Parameter:
    if len(responses) == 2:
        return Parameter("bias", bias, **options)
    axes = {"response": responses}
    return Parameter(
        "bias", bias, axes=axes, structure=build_zero_sum_structure(responses), **options
    )


def drop_bias(values: Values) -> Values:
    """Return the values for a learner with `bias=0`, whose host model has a separate bias."""
    return {name: value for name, value in values.items() if name != "bias"}


def get_bias_offsets(bias: Tensor) -> Tensor:
    """(subject, cell, response), from the bias of two responses or of more."""
    return bias[..., None] * np.array([-0.5, 0.5]) if bias.ndim == 2 else bias


def build_overall_rate(theta: ParameterSpec, axes: Axes) -> Parameter:
    return Parameter(
        "theta", theta, "logit", axes, build_shared_structure(len(axes)), is_timescale=True
    )


def build_rate_parameters(
    theta: ParameterSpec, bias: ParameterSpec, trials: Trials
) -> list[Parameter]:
    axes = {"response": trials.responses}
    formulas = get_response_formulas(theta)
    parameters = [build_overall_rate("1" if formulas else theta, axes)]
    if not is_fixed_by_label(parameters[0], bias, trials) and bias != 0:
        parameters.append(build_bias_parameter(bias, trials.responses))
    for key, formula in formulas.items():
        find_label(trials.responses, key)
        if formula.strip() != "1":
            parameters.append(Parameter(f"theta_{key}", formula, prior="theta", slopes_only=True))
    return parameters


def is_fixed_by_label(theta: Parameter, bias: ParameterSpec, trials: Trials) -> bool:
    """Whether fixed values give each θ, and so determine the bias."""
    if is_estimated(theta.setting) or isinstance(theta.setting, Coefficients):
        return False
    if resolve_value("theta", theta.setting, trials.subjects, theta.axes)[0].size == 1:
        return False
    if bias not in ("1", 0) and not is_estimated(bias):
        raise InputError(
            "A value of theta for each response fixes the bias. Give only one of them."
        )
    return True


def combine_rate_and_bias(rate: Tensor, offset: Tensor, xp: ArrayNamespace) -> Tensor:
    """θ from the overall rate and offsets, over all axes after subject and cell."""
    max_offset = offset.max(axis=tuple(range(2, offset.ndim)), keepdims=True)
    return rate * xp.exp(offset) / (1 - rate + rate * xp.exp(max_offset))


def compute_thetas(
    values: Values, theta: ParameterSpec, responses: Sequence[Label], xp: ArrayNamespace
) -> Tensor:
    """Return θ as (subject, cell, response)."""
    rate = values["theta"]
    if "bias" in values:
        rate = combine_rate_and_bias(rate, get_bias_offsets(values["bias"]), xp)
    shifts = [
        values[f"theta_{key}"][..., None] * np.eye(len(responses))[find_label(responses, key)]
        for key in get_response_formulas(theta)
        if f"theta_{key}" in values
    ]
    return sigmoid(xp.log(rate) - xp.log1p(-rate) + sum(shifts), xp) if shifts else rate


def compute_derived_variables(
    variables: dict[str, LabeledVariable], theta: ParameterSpec, xp: ArrayNamespace
) -> dict[str, LabeledVariable]:
    """Return `variables` with θ for each response, and the bias that these imply."""
    axes = variables["theta"].axes
    rates = compute_thetas(
        {name: variable.value for name, variable in variables.items()}, theta, axes["response"], xp
    )
    slope_names = [f"theta_{key}" for key in get_response_formulas(theta)]
    derived_variables = {
        name: variable for name, variable in variables.items() if name not in slope_names
    }
    is_shared = get_static_shape(rates)[-1] == 1
    derived_variables["theta"] = LabeledVariable(rates * np.ones(len(axes["response"])), axes)
    if not is_shared and (slope_names or "bias" not in variables):
        log_rates = xp.log(rates)
        is_pair = get_static_shape(log_rates)[-1] == 2
        bias = (
            log_rates[..., 1] - log_rates[..., 0]
            if is_pair
            else log_rates - log_rates.mean(-1, keepdims=True)
        )
        derived_variables["bias"] = LabeledVariable(bias, {} if is_pair else axes)
    return derived_variables
