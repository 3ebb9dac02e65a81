"""A model bound to trials."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.traversal import ancestors
from scipy.special import expit, logit

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.compiler.ops import sum_log_likelihood
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import Runs
from bayes_models.specification import pymc_model
from bayes_models.specification.bound_likelihood import BoundLikelihood
from bayes_models.specification.capabilities import Asymptotics
from bayes_models.specification.formulas import DesignMatrices, build_design_matrices
from bayes_models.specification.hierarchy import (
    NOVICE,
    Draws,
    Hierarchy,
    append_novice,
    get_formula,
)
from bayes_models.specification.lapses import build_lapse_parameter
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.specification.parameters import (
    ArrayNamespace,
    LabeledVariable,
    Values,
    get_static_shape,
)
from bayes_models.trials import Trials
from bayes_models.trials.table import add_placeholder_stimulus

# The maximum number of values that one replay returns, which bounds memory at any data size.
_MAX_REPLAY_SIZE = 2_000_000


class BoundModel:
    """A model with its defaults, formulas, hierarchy and likelihood resolved for some trials.

    With `design_matrices`, no formula is evaluated. `reference` holds the trials that the model was
    fitted to. `is_restored` skips the validation that applies only to new models.
    """

    def __init__(
        self,
        model: ModelSpec,
        trials: Trials,
        design_matrices: DesignMatrices | None = None,
        reference: Trials | None = None,
        is_restored: bool = False,
    ) -> None:
        if not len(trials):
            raise InputError("There are no trials. Check the filter that selected them.")
        self.model = model = model.resolve_defaults(trials if reference is None else reference)
        model = model.with_reference(reference)
        if model.lacks_stimulus(trials):
            trials = add_placeholder_stimulus(trials)
        self.trials = trials
        parameters = model.build_parameters(trials)
        self.inputs = model.build_likelihood_inputs(trials)
        parameters = [*parameters, build_lapse_parameter(model, trials, self.predicts_choices)]
        formulas = {
            parameter.name: formula
            for parameter in parameters
            if (formula := get_formula(parameter)) is not None
        }
        model.validate_options_used({parameter.name for parameter in parameters})
        self.design_matrices = design_matrices or build_design_matrices(formulas, trials, reference)
        self.hierarchy = Hierarchy(
            parameters,
            self.design_matrices,
            trials.subjects,
            model.pooling,
            model.priors,
            model.has_start_mixture,
            model.correlated,
        )
        self.outcome = self.inputs.get_outcome(trials)
        self.is_run_start = model.find_run_starts(trials)
        self.runs = Runs(np.arange(len(trials)), trials.subject, self.is_run_start, self.outcome)
        self._uniform_weights = model.compute_uniform_weights(trials)
        self._is_restored = is_restored

    def _resolve_uniform_weights(self) -> Array | None:
        if self._uniform_weights is None:
            return None
        default, fallback, _ = self._uniform_weights
        weights = default.copy()
        if (candidates := np.flatnonzero(default != fallback)).size:
            bound_likelihood = BoundLikelihood(self.inputs, self.hierarchy, self.runs, default)
            # The zeros of an asymptote are the same at all values of the effects.
            effects = self.hierarchy.mean[None, : self.hierarchy.effect_count]
            for subject in candidates.tolist():
                runs = self.runs.select_subject(subject)
                if np.isneginf(bound_likelihood.replay(ReplayOutput.TOTAL, effects, subject, runs)):
                    weights[subject] = fallback[subject]
        return weights

    @cached_property
    def bound_likelihood(self) -> BoundLikelihood:
        uniform_weights = self._resolve_uniform_weights()
        bound_likelihood = BoundLikelihood(self.inputs, self.hierarchy, self.runs, uniform_weights)
        if not self._is_restored:
            _ = bound_likelihood.likelihood
            self.inputs.validate_new_model()
        return bound_likelihood

    @cached_property
    def learns_from_responses(self) -> bool:
        """Whether leaving out one trial's response would change the prediction of later ones."""
        return (
            self.bound_likelihood.likelihood.depends_on_outcome
            or self.inputs.has_data_from_outcomes()
        )

    @cached_property
    def asymptotics(self) -> Asymptotics | None:
        return self.inputs.build_asymptotics(self)

    @property
    def predicts_choices(self) -> bool:
        """False for a model of stated probabilities."""
        return self.inputs.observed_name == "choice"

    def get_used_columns(self) -> Sequence[str]:
        """Return the columns that the likelihood reads, other than formulas' and coordinates."""
        _ = self.bound_likelihood.likelihood
        novice_column = self._uniform_weights and self._uniform_weights.column
        return [*self.inputs.get_used_columns(), *([novice_column] if novice_column else [])]

    @property
    def is_scored(self) -> NDArray[np.bool_]:
        return self.outcome >= 0

    @property
    def subjects(self) -> range:
        return range(len(self.trials.subjects))

    def _create_pymc_model(self) -> pm.Model:
        if not self.hierarchy.blocks:
            raise InputError("Every parameter is fixed. Use log_likelihood() or simulate().")
        if self.model.correlated and not self.hierarchy.has_correlations:
            raise InputError(
                "correlated=True needs at least two subjects and two estimated parameters other "
                "than drift. Omit correlated=."
            )
        if not self.is_scored.any():
            raise InputError("These trials have no responses to fit. A design needs simulate().")
        return pm.Model(coords=pymc_model.get_flat_coords(self.hierarchy), model=None)

    def build_for_sampling(self) -> pm.Model:
        """Return the model with only the summed log-likelihood, which suffices for sampling."""
        with self._create_pymc_model() as model:
            components = self.bound_likelihood.build_components(
                *pymc_model.add_hierarchy(self.hierarchy, is_for_sampling=True)
            )
            pm.Potential(
                "log_likelihood",
                sum_log_likelihood(self.bound_likelihood.likelihood, *components),
            )
        return model

    def build(self) -> pm.Model:
        """Return the model with an observed variable and the reported deterministics."""
        with self._create_pymc_model() as model:
            model.add_coord("trial", np.flatnonzero(self.is_scored))
            effects, fixed, novice_logit = pymc_model.add_hierarchy(self.hierarchy)
            components = self.bound_likelihood.build_components(effects, fixed, novice_logit)
            pymc_model.add_outcomes(
                self.inputs.observed_name, self.bound_likelihood.likelihood, *components
            )
            values = self.hierarchy.compute_values(
                effects, fixed, self.hierarchy.get_design_rows(), pt
            )
            for name, (value, axes, _) in self.compute_reported_variables(values, pt).items():
                if not set(model.free_RVs).isdisjoint(ancestors([value])):
                    model.add_coords(axes)
                    subject_values = pt.broadcast_to(
                        value, (len(self.subjects), *get_static_shape(value)[1:])
                    )
                    pm.Deterministic(name, subject_values, dims=("subject", *axes))
        return model

    def compute_values(
        self, effects: Array, subject: int | None, cells: NDArray | None = None
    ) -> Values:
        """Return the parameters from draws of a subject's effects or, with None, the group's.

        Their second axis is `cells`, by default the reported ones.
        """
        hierarchy = self.hierarchy
        design_rows = hierarchy.get_design_rows(None if cells is None else cells[None])
        return hierarchy.compute_values(
            effects, hierarchy.get_fixed_values(subject), design_rows, np
        )

    def compute_reported_variables(
        self, values: Values, xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        """Return the reported variables, without their constant axes; `cell` counts as an axis."""
        parameters = self.hierarchy.parameters.items()
        variables = {
            name: LabeledVariable(values[name], parameter.axes) for name, parameter in parameters
        }
        if not self.model.has_lapses:
            del variables["lapse"]
        with np.errstate(divide="ignore", invalid="ignore"):
            reported = self.model.compute_derived_variables(variables, xp)
        return {
            name: squeeze_variable(
                variable._replace(axes={"cell": self.design_matrices.cells, **variable.axes})
            )
            for name, variable in reported.items()
        }

    def _replay(self, output: ReplayOutput, effects: Array, subject: int) -> Array:
        return self.bound_likelihood.replay(
            output, effects, subject, self.runs.select_subject(subject)
        )

    def compute_log_likelihood(self, effects: Array, subject: int) -> Array:
        """Return (draw, trial) for draws of a subject's effects; 0 where there is no outcome."""
        return self._replay(ReplayOutput.LOG_LIKELIHOOD, effects, subject)

    def compute_probabilities(self, effects: Array, subject: int) -> Array:
        """Return (draw, trial, response), given the true past."""
        return self._replay_probabilities(ReplayOutput.PROBABILITIES, effects, subject)

    def compute_log_probabilities(self, effects: Array, subject: int) -> Array:
        return self._replay_probabilities(ReplayOutput.LOG_PROBABILITIES, effects, subject)

    def _replay_probabilities(self, output: ReplayOutput, effects: Array, subject: int) -> Array:
        if not self.predicts_choices:
            raise InputError("Stated probabilities have no table of response probabilities.")
        return self._replay(output, effects, subject)

    def compute_states(self, effects: Array, subject: int) -> Array:
        """Return (draw, trial, entry), before each update."""
        return self._replay(ReplayOutput.STATES, effects, subject)

    def sample_responses(
        self, effects: Array, subject: int, rng: np.random.Generator, outcome: NDArray
    ) -> Array:
        """Return (draw, trial) new outcomes, and -1 where `outcome` is negative."""
        noise = rng.random((len(effects), len(outcome), 1))
        if self.bound_likelihood.likelihood.noise_count > 1:
            noise = np.concatenate([noise, rng.normal(size=noise.shape)], axis=-1)
        runs = replace(self.runs.select_subject(subject), outcome=outcome)
        return self.bound_likelihood.replay(ReplayOutput.OUTCOMES, effects, subject, runs, noise)

    def iterate_log_likelihood(self, effects: Array, subject: int) -> Iterator[Array]:
        """Yield a subject's (draw, trial) log-likelihoods, in chunks of bounded size."""
        return (
            self.compute_log_likelihood(chunk, subject)
            for chunk in self.split_draws(effects, subject)
        )

    def sum_log_likelihood(self, effects: Array, subject: int) -> Array:
        return np.concatenate(
            [
                self._replay(ReplayOutput.TOTAL, chunk, subject)
                for chunk in self.split_draws(effects, subject)
            ]
        )

    def sum_log_likelihood_by_start(self, effects: Array, subject: int) -> Array:
        """Return (draw, start): from the asymptote and the uniform table, or from the one start."""
        if not self.hierarchy.has_start_mixture:
            return self.sum_log_likelihood(effects, subject)[:, None]
        continuous = effects[:, : self.hierarchy.effect_count]
        return np.column_stack(
            [
                self.sum_log_likelihood(append_novice(continuous, is_novice), subject)
                for is_novice in (False, True)
            ]
        )

    def compute_novice_posterior(self, draws: Draws) -> Array:
        """Return (draw, subject): the probability of the uniform start, given the responses."""
        prior_log_odds = logit(self.hierarchy.compute_novice_probability(draws))
        probabilities = []
        for subject in self.subjects:
            effects = self.hierarchy.compute_subject_effects(draws, subject)
            practiced, novice = np.maximum(
                self.sum_log_likelihood_by_start(effects, subject), LOG_ZERO
            ).T
            probabilities.append(expit(prior_log_odds + (novice - practiced)))
        return np.column_stack(probabilities)

    def sample_starts(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Return `draws` with "novice", (draw, subject), from its conditional posterior."""
        if not self.hierarchy.has_start_mixture:
            return draws
        probabilities = self.compute_novice_posterior(draws)
        return {**draws, NOVICE: (rng.random(probabilities.shape) < probabilities).astype(float)}

    def split_draws(self, effects: Array, subject: int, width: int = 1) -> Iterator[Array]:
        """Yield `effects` in chunks whose replay, at `width` values a trial, has bounded size."""
        subject_slice = self.trials.get_subject_slice(subject)
        bound_likelihood = self.bound_likelihood
        parameter_count = bound_likelihood.parameter_count + (
            bound_likelihood.learner.parameter_count if bound_likelihood.learner else 0
        )
        chunk_size = max(
            8,
            _MAX_REPLAY_SIZE
            // max((subject_slice.stop - subject_slice.start) * width, 4 * parameter_count)
            // 8
            * 8,
        )
        return (effects[start : start + chunk_size] for start in range(0, len(effects), chunk_size))


def squeeze_variable(variable: LabeledVariable) -> LabeledVariable:
    """Drop the labeled axes of length 1."""
    sizes = get_static_shape(variable.value)[1:]
    index = tuple(slice(None) if size > 1 else 0 for size in sizes)
    axes = {
        name: labels
        for (name, labels), size in zip(variable.axes.items(), sizes, strict=True)
        if size > 1
    }
    is_table = variable.distinct is not None and sizes[-1] > 1
    return LabeledVariable(variable.value[:, *index], axes, variable.distinct if is_table else None)
