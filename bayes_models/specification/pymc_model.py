"""The hierarchy and a likelihood as a PyMC model."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob

from bayes_models.compiler.likelihood import Likelihood
from bayes_models.compiler.mixture import Mixture
from bayes_models.compiler.ops import build_pointwise_log_likelihood
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.centering import Centering
from bayes_models.specification.distributions import Gaussian, LogitBeta
from bayes_models.specification.formulas import INTERCEPT
from bayes_models.specification.hierarchy import NOVICE, Hierarchy
from bayes_models.specification.parameters import Values

DIMS: dict[str, tuple[str, ...]] = {
    "coefficient": ("term",),
    "spread": ("varying",),
    "correlation_logit": ("pair",),
    "novice_logit": ("novice_term",),
    "offset": ("subject", "effect"),
    NOVICE: ("subject",),
}
_CONSTANT_DIMS = {
    "prior_mean": DIMS["coefficient"],
    "prior_sd": DIMS["coefficient"],
    "between": (*DIMS["offset"], "between_term"),
    "prior_spread": DIMS["spread"],
}


class HierarchyTensors(NamedTuple):
    effects: Tensor  # (subject or 1, effect)
    fixed: Values
    novice_logit: Tensor  # a scalar


def get_flat_coords(hierarchy: Hierarchy) -> dict[str, list[Any]]:
    names = hierarchy.names
    coords = {
        "subject": list(hierarchy.subjects),
        "term": list(names),
        "varying": hierarchy.spread_names,
        "effect": list(names[: hierarchy.effect_count]),
    }
    if hierarchy.has_correlations:
        pairs = hierarchy.correlated_effects[
            np.transpose(np.tril_indices(len(hierarchy.correlated_effects), -1))
        ]
        coords["pair"] = [f"{names[column]} with {names[row]}" for row, column in pairs]
    if "novice_logit" in hierarchy.shapes:
        coords["novice_term"] = [INTERCEPT]
    return coords


def add_data(name: str, value: NDArray) -> Tensor:
    """Register `value` like `pm.Data`, which would widen small integers and drop the shape."""
    variable = pytensor.shared(value, name, shape=value.shape)
    pm.modelcontext(None).register_data_var(variable)
    return variable


def build_prior_data(hierarchy: Hierarchy) -> xr.Dataset:
    """Return the constants of the priors. PyMC looks for them in a fit before it predicts."""
    constants = hierarchy.get_constants()
    arrays = {name: (_CONSTANT_DIMS[name], array) for name, array in constants.items()}
    if hierarchy.has_spread:
        centering = Centering.create_non_centered(hierarchy).to_data()
        arrays |= {name: (DIMS["offset"], array) for name, array in centering.items()}
    return xr.Dataset(arrays)


def _create_distribution(prior: Gaussian | LogitBeta, shape: tuple[int, ...]) -> Tensor:
    if isinstance(prior, LogitBeta):
        return pm.CustomDist.dist(
            logp=prior.compute_log_density,
            random=lambda rng, size: prior.sample_values(size, rng),
            shape=shape,
            class_name="LogitBeta",
        )
    if prior.is_half:
        return pm.HalfNormal.dist(prior.sd, shape=shape)
    return pm.Normal.dist(prior.mean, prior.sd, shape=shape)


def add_hierarchy(hierarchy: Hierarchy, is_for_sampling: bool = False) -> HierarchyTensors:
    """Add the priors to the model in context.

    Centering correlated offsets takes a potential, which only a model for sampling may have.
    """
    data = {
        str(name): add_data(str(name), array.values)
        for name, array in build_prior_data(hierarchy).items()
    }
    random_variables = {}

    def create_random_variable(name: str, prior: Gaussian | LogitBeta) -> Tensor:
        random_variables[name] = _create_distribution(prior, hierarchy.shapes[name])
        return random_variables[name]

    symbolic_hierarchy = hierarchy.with_constants(data)
    centering = Centering.from_data(data)
    variables = centering.to_variables(symbolic_hierarchy, create_random_variable)
    if is_for_sampling and hierarchy.has_correlations:
        variables["offset"], log_ratio = centering.restore_correlated_offsets(
            symbolic_hierarchy, variables
        )
        pm.Potential("centering", log_ratio)
    # The order of registration is the order of the sampler's vector.
    for name in hierarchy.shapes:
        pm.modelcontext(None).register_rv(random_variables[name], name, dims=DIMS[name])
    fixed = {name: add_data(f"fixed_{name}", value) for name, value in hierarchy.fixed.items()}
    novice_logit = variables.get("novice_logit", pt.zeros(1, "float64"))[0]
    return HierarchyTensors(symbolic_hierarchy.compute_effects(variables), fixed, novice_logit)


class OutcomeRV(SymbolicRandomVariable):
    """The outcomes of the scored trials, given a likelihood's parameters."""

    likelihood: Likelihood
    default_output = 1

    def update(self, node: Any) -> dict[Tensor, Tensor]:
        return {node.inputs[0]: node.outputs[0]}


@_logprob.register(OutcomeRV)
def _compute_outcome_log_likelihood(
    op: OutcomeRV, values: Any, _rng: Any, parameters: Tensor, *mixture: Tensor, **_: Any
) -> Tensor:
    outcome = pt.specify_shape(values[0], (int((op.likelihood.runs.outcome >= 0).sum()),))
    return build_pointwise_log_likelihood(
        op.likelihood, parameters, outcome, Mixture(*mixture) if mixture else None
    )


def add_outcomes(
    name: str, likelihood: Likelihood, parameters: Tensor, mixture: Mixture | None
) -> None:
    """Add the observed variable, along the dimension `trial`, to the model in context."""
    observed = likelihood.runs.outcome
    scored_indices = np.flatnonzero(observed >= 0)
    rng = pytensor.shared(np.random.default_rng())
    arguments = [rng, parameters, *(mixture or ())]
    inputs = [argument.type() for argument in arguments]
    next_rng, noise = pt.random.uniform(
        size=(len(observed), 1), rng=inputs[0], return_next_rng=True
    )
    if likelihood.noise_count > 1:
        next_rng, normal = pt.random.normal(
            size=(len(observed), 1), rng=next_rng, return_next_rng=True
        )
        noise = pt.concatenate([noise, normal], axis=1)
    selected_parameters = inputs[1]
    if mixture:
        next_rng, threshold = pt.random.logistic(
            size=(likelihood.runs.subject_count, 1), rng=next_rng, return_next_rng=True
        )
        selected_parameters = pt.where(threshold < inputs[3], inputs[2], inputs[1])
    dtype = "float64" if observed.dtype.kind == "f" else "int64"
    outcomes = likelihood.build_scan(selected_parameters, pt.as_tensor(observed), noise)[
        scored_indices
    ].astype(dtype)
    op = OutcomeRV(inputs, [next_rng, outcomes], ndim_supp=0, name=name, on_unused_input="ignore")
    op.likelihood = likelihood
    model = pm.modelcontext(None)
    model.register_rv(
        op(*arguments), name, observed=observed[scored_indices].astype(dtype), dims="trial"
    )
