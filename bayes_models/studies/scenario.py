"""Simulate experiments with known parameter values, and fit them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_models.common.errors import InputError
from bayes_models.inference import fitting, simulation
from bayes_models.inference.posterior import Posterior
from bayes_models.models.base import Model
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.fixed_values import resolve_value
from bayes_models.specification.formulas import INTERCEPT
from bayes_models.specification.hierarchy import Coefficients, Draws, get_formula
from bayes_models.studies import checkpoint
from bayes_models.studies.parameter_index import ParameterIndex
from bayes_models.trials import Trials


class Simulation(NamedTuple):
    bound_model: BoundModel  # the generating model
    draws: Draws  # a single draw from its prior
    trials: Trials

    def compute_truth(self) -> dict[str, xr.DataArray]:
        """Return the true parameter values, with the names and scales of posterior variables."""
        bound_model = self.bound_model
        truth = {
            str(name): value
            for name, value in posterior_dataset.build_fixed_dataset(bound_model).items()
        }
        truth |= {
            name + posterior_dataset.GROUP_SUFFIX: value.isel(subject=0, drop=True)
            for name, value in truth.items()
        }
        if bound_model.hierarchy.blocks or bound_model.hierarchy.has_start_mixture:
            prior_draw = posterior_dataset.build_posterior_dataset(bound_model, self.draws, 1).isel(
                chain=0, draw=0, drop=True
            )
            truth |= {str(name): value for name, value in prior_draw.items()}
        if any(np.ptp(values, axis=0).any() for values in bound_model.hierarchy.fixed.values()):
            # Values that were fixed for each subject define no group-level value.
            truth = {
                name: value
                for name, value in truth.items()
                if not name.endswith(posterior_dataset.GROUP_SUFFIX)
            }
        return truth | dict(_iterate_fixed_slopes(bound_model))


def _iterate_fixed_slopes(bound_model: BoundModel) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield each fixed formula's coefficients under every name that a posterior may use."""
    for name, parameter in bound_model.hierarchy.parameters.items():
        if not isinstance(parameter.setting, Coefficients):
            continue
        axes = {"subject": bound_model.trials.subjects, **parameter.axes}
        terms = [term for term in parameter.setting.values if term != INTERCEPT]
        shape = tuple(map(len, axes.values()))
        user_values = [parameter.setting.values[term] for term in terms]
        arrays = [
            resolve_value(name, value, axes["subject"], parameter.axes) for value in user_values
        ]
        slopes = np.reshape([np.broadcast_to(array, shape) for array in arrays], (-1, *shape))
        for suffix, term_axis in (("slope", "term"), ("contrast", "between")):
            coords = {f"{name}_{term_axis}": terms} | {
                dim: list(labels) for dim, labels in axes.items()
            }
            for level_suffix in ("", posterior_dataset.GROUP_SUFFIX):
                yield f"{name}_{suffix}{level_suffix}", xr.DataArray(slopes, coords, tuple(coords))


@dataclass(frozen=True)
class Scenario:
    """A model, a design, a sampler configuration, and true values that replace prior draws.

    Every run uses the stimuli of `design`, so priors that are scaled by the stimuli are the same
    in the simulation and in the fit.
    """

    model: Model
    design: Trials
    sampler_config: fitting.SamplerConfig
    true_values: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"A study takes a model, such as bm.TwoChoice(); got {self.model!r}.")
        # Otherwise each fit would infer defaults, such as the rating resolution, from its own data.
        object.__setattr__(self, "model", self.model.resolve_defaults(self.design))
        if not self.bind_model().hierarchy.blocks:
            raise InputError(
                "Every parameter is fixed, so there is nothing to fit. Pass true values to the "
                "study, as in recover(bm.TwoChoice(), design, eta=0.3), and not to the model."
            )
        # Raises for invalid `true_values` before any run starts.
        self._bind_true_model()

    def bind_model(self) -> BoundModel:
        return BoundModel(self.model, self.design)

    def build_parameter_index(self) -> ParameterIndex:
        return ParameterIndex(self.bind_model())

    def describe_inputs(self) -> dict[str, Any]:
        """Return the scenario's manifest entries, whose keys are part of the file format."""
        return {
            "model": checkpoint.fingerprint_model(self.model),
            "truth": repr(self.model.with_values(self.true_values)),
            "design": checkpoint.fingerprint_trials(self.design),
            "sampler": checkpoint.describe_sampler(self.sampler_config),
        }

    def _bind_true_model(self) -> BoundModel:
        bound_model = BoundModel(self.model.with_values(self.true_values), self.design)
        if self.true_values:
            estimation_plan = self.bind_model()
            if _get_formulas(bound_model) <= _get_formulas(estimation_plan):
                # Use the fit's design cells, even where a true value has replaced a formula.
                return BoundModel(bound_model.model, self.design, estimation_plan.design_matrices)
        return bound_model

    def simulate_responses(self, rng: np.random.Generator) -> Simulation:
        bound_model = self._bind_true_model()
        draws = bound_model.hierarchy.sample_prior(1, rng)
        trials = simulation.simulate_responses(
            bound_model, simulation.get_subject_effects(bound_model, draws), rng
        )
        return Simulation(bound_model, draws, trials)

    def fit_model(self, trials: Trials, rng: np.random.Generator) -> Posterior:
        sampler_config = replace(self.sampler_config, seed=int(rng.integers(2**32)))
        return fitting.sample_posterior(self.model, trials, sampler_config)


def _get_formulas(bound_model: BoundModel) -> set[tuple[str, str]]:
    """Return (parameter name, formula) for each parameter that has a formula."""
    parameters = bound_model.hierarchy.parameters.values()
    return {
        (parameter.name, formula)
        for parameter in parameters
        if (formula := get_formula(parameter)) is not None
    }
