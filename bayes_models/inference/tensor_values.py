"""A model's log-likelihood at parameters that are tensors of a user's own PyMC model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.utils import MissingInputError

from bayes_models.common.errors import InputError
from bayes_models.compiler.ops import build_pointwise_log_likelihood
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.inference import simulation
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.specification.parameters import Parameter
from bayes_models.trials import Trials

# Valid for every parameter, even as each response's lapse rate, and neutral for none.
_PLACEHOLDER = 1e-3


def _arrange_tensor(parameter: Parameter, tensor: Tensor, subject_count: int) -> Tensor:
    """Return (subject or 1, 1, *axes), where the axes may have length 1."""
    shape = tensor.type.shape
    try:
        shape = tuple(tensor.shape.eval(mode="FAST_COMPILE").tolist()) if None in shape else shape
    except MissingInputError as error:
        raise InputError(
            f"The tensor for {parameter.name} has an unknown shape, {shape}. Declare it with "
            "shape= or pt.specify_shape()."
        ) from error
    axes = tuple(map(len, parameter.axes.values()))
    shared = (1,) * len(axes)
    # Where a length suits both the subjects and the labels, the subjects come first.
    layouts = {axes: (1, 1, *axes), (subject_count, *axes): (subject_count, 1, *axes)}
    layouts |= {(): (1, 1, *shared), (subject_count,): (subject_count, 1, *shared)}
    if shape not in layouts:
        names = ", ".join(["subject", *parameter.axes])
        raise InputError(
            f"The tensor for {parameter.name} must have one of the shapes "
            f"{sorted(layouts, key=len)}, with the axes ({names}); got {shape}."
        )
    return tensor.astype("float64").reshape(layouts[shape])


def build_log_likelihood(model: ModelSpec, trials: Trials, values: Mapping[str, Any]) -> Tensor:
    tensors = {
        name: pt.as_tensor(value, allow_xtensor_conversion=True)
        for name, value in values.items()
        if isinstance(value, Variable)
    }
    bound_model = simulation.bind_fixed_model(
        model.with_values({**values, **dict.fromkeys(tensors, _PLACEHOLDER)}), trials
    )
    hierarchy = bound_model.hierarchy
    fixed = {name: pt.as_tensor(table) for name, table in hierarchy.fixed.items()}
    for name, tensor in tensors.items():
        arranged = _arrange_tensor(hierarchy.parameters[name], tensor, len(trials.subjects))
        # A parameter may need its value repeated for each label, as the placeholder was.
        fixed[name] = arranged * np.ones(hierarchy.fixed[name].shape)
        # The shapes of the tables follow from those of the values.
        hierarchy.fixed[name] = np.full(fixed[name].type.shape, _PLACEHOLDER)
    bound_likelihood = bound_model.bound_likelihood
    parameters, mixture = bound_likelihood.build_components(
        pt.zeros((1, 0), "float64"), fixed, pt.zeros((), "float64")
    )
    return build_pointwise_log_likelihood(
        bound_likelihood.likelihood, parameters, pt.as_tensor(bound_model.outcome), mixture
    )
