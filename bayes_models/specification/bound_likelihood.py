"""From subjects' effects to the parameters of a likelihood's kernels.

A kernel's parameters are normally the model's tables, with a row for each cell. Under a trial-wise
covariate every trial is a cell, so small tables are computed in the kernel, from the effects.
"""

import math
import warnings
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import graph_replace

from bayes_models.common.errors import InputError, SlowModelWarning
from bayes_models.common.types import Array
from bayes_models.compiler.likelihood import CompiledLikelihood, Likelihood
from bayes_models.compiler.lowering import UnsupportedOperationError
from bayes_models.compiler.mixture import Mixture
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import Runs
from bayes_models.compiler.step_graph import StepGraph, Tensors, trace_step_function
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.compiler.uncompiled import UncompiledLikelihood
from bayes_models.operators.learner import LearnerLikelihood
from bayes_models.specification.hierarchy import Hierarchy
from bayes_models.specification.likelihood_inputs import (
    LEARNER_PROBABILITIES,
    UNIFORM_WEIGHT,
    LikelihoodInputs,
    StepInputs,
)
from bayes_models.specification.parameters import ArrayNamespace, Values, get_static_shape

_MAX_TABLE_ENTRY_COUNT = 20_000_000
# Larger tables take too long to compile as part of a step.
_MAX_STEP_TABLE_SIZE = 64
_EFFECTS = "effects"


class BoundLikelihood:
    """A likelihood's inputs, with the hierarchy whose effects fill them.

    `uniform_weights` are (subject): for a model that starts from the asymptote, the weight of the
    uniform start in its place. A novice indicator of 1 overrides it.
    """

    def __init__(
        self,
        inputs: LikelihoodInputs,
        hierarchy: Hierarchy,
        runs: Runs,
        uniform_weights: Array | None,
        is_learner: bool = False,
    ) -> None:
        self.inputs = inputs
        self.hierarchy = hierarchy
        self.runs = runs
        self.start_data = (
            {} if uniform_weights is None else {UNIFORM_WEIGHT: uniform_weights[:, None]}
        )
        self.learner = (
            BoundLikelihood(inputs.learner, hierarchy, runs, uniform_weights, True)
            if inputs.learner
            else None
        )
        design_matrices = hierarchy.design_matrices
        self.has_step_tables = (
            design_matrices.is_trialwise
            and not is_learner
            and isinstance(inputs, StepInputs)
            and self._are_tables_small()
        )
        # Each trial's index into the tables, and each subject's cells in that order.
        self.cell, self.table_cells = design_matrices.index_cells(runs.subject)
        self.subject_data = {
            **inputs.get_subject_data(None if self.has_step_tables else self.cell),
            **self.start_data,
        }
        parts = self.compute_parts(np.zeros((1, hierarchy.effect_count)), 0)
        self.shapes = {name: part.shape[1:] for name, part in parts.items()}
        if self.learner:
            response_count = self.get_learner_likelihood().response_count
            self.shapes[LEARNER_PROBABILITIES] = (runs.max_trial_count, response_count)
        self.parameter_count = sum(map(math.prod, self.shapes.values()))
        if (entry_count := self.parameter_count * runs.subject_count) > _MAX_TABLE_ENTRY_COUNT:
            raise InputError(
                f"The model's tables would have {entry_count:,} entries over all subjects; the "
                f"limit is {_MAX_TABLE_ENTRY_COUNT:,}. Bin any continuous covariate, and for "
                "continuous stimuli use KernelLearner or coordinates=."
            )

    def _are_tables_small(self) -> bool:
        hierarchy = self.hierarchy
        constants = {
            **hierarchy.get_fixed_values(0),
            **{name: array[:1] for name, array in self.inputs.get_subject_data(None).items()},
            **{name: array[:1] for name, array in self.start_data.items()},
        }
        values = hierarchy.compute_values(
            np.zeros((1, hierarchy.effect_count)), constants, hierarchy.get_design_rows(), np
        )
        with np.errstate(all="ignore"):
            return (
                sum(table.size for table in self.inputs.compute_tables(values, np).values())
                <= _MAX_STEP_TABLE_SIZE
            )

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.inputs.build_likelihood(self)

    def get_learner_likelihood(self) -> LearnerLikelihood:
        assert self.learner is not None
        assert isinstance(self.learner.likelihood, LearnerLikelihood)
        return self.learner.likelihood

    def _compute_parts(
        self, effects: Tensor, constants: Values, cells: NDArray, xp: ArrayNamespace
    ) -> dict[str, Tensor]:
        if self.has_step_tables:
            return {_EFFECTS: effects, **constants}
        values = self.hierarchy.compute_values(
            effects, constants, self.hierarchy.get_design_rows(cells), xp
        )
        return dict(self.inputs.compute_tables(values, xp))

    def get_uniform_weights(self, effects: Array, subject: int) -> Array:
        """Return (draw or 1, 1). Without a novice indicator they are a practiced subject's."""
        weight = self.start_data[UNIFORM_WEIGHT][[subject]]
        indicator = effects[:, self.hierarchy.effect_count :]
        # A median of indicators can be 1/2.
        return np.where(indicator > 0.5, 1.0, weight) if indicator.size else weight

    def compute_parts(self, effects: Array, subject: int) -> dict[str, Array]:
        """Return the arrays that make up the parameters, for draws of one subject's effects."""
        constants = self.hierarchy.get_fixed_values(subject) | {
            name: array[[subject]] for name, array in self.subject_data.items()
        }
        if self.start_data:
            constants[UNIFORM_WEIGHT] = self.get_uniform_weights(effects, subject)
        with np.errstate(all="ignore"):
            return self._compute_parts(
                effects[:, : self.hierarchy.effect_count],
                constants,
                self.table_cells[[subject % len(self.table_cells)]],
                np,
            )

    def join_parts(self, parts: Mapping[str, Array], draw_count: int) -> Array:
        """Return (draw, parameter). A learner's probabilities stop at the subject's last trial."""
        parameters = np.empty((draw_count, self.parameter_count))
        offset = 0
        for name, shape in self.shapes.items():
            part = (
                parts[name]
                if name == LEARNER_PROBABILITIES
                else np.broadcast_to(parts[name], (len(parts[name]), *shape))
            )
            size = math.prod(part.shape[1:])
            parameters[:, offset : offset + size] = part.reshape(len(part), size)
            offset += size
        return parameters

    def compute_parameters(self, effects: Array, subject: int) -> Array:
        if self.hierarchy.has_start_mixture and effects.shape[1] == self.hierarchy.effect_count:
            raise ValueError(
                "With start='auto', `effects` need the novice indicator as a last column. Pass the "
                "draws through BoundModel.sample_starts."
            )
        parts = self.compute_parts(effects, subject)
        if self.learner:
            runs = self.runs.select_subject(subject)
            parts[LEARNER_PROBABILITIES] = self.learner.replay(
                ReplayOutput.PROBABILITIES, effects, subject, runs
            )
        return self.join_parts(parts, len(effects))

    def replay(
        self,
        output: ReplayOutput,
        effects: Array,
        subject: int,
        runs: Runs,
        noise: Array | None = None,
    ) -> Array:
        return self.likelihood.replay(
            output, self.compute_parameters(effects, subject), runs, noise
        )

    def _build_learner_probabilities(self, effects: Tensor, fixed: Values) -> Tensor:
        learner = self.learner
        assert learner is not None
        likelihood = self.get_learner_likelihood()
        if UNIFORM_WEIGHT not in fixed:
            return likelihood.build_probabilities(learner.build_parameters(effects, fixed))
        return likelihood.build_weighted_probabilities(
            lambda weights: learner.build_parameters(effects, {**fixed, UNIFORM_WEIGHT: weights}),
            fixed[UNIFORM_WEIGHT],
        )

    def build_parameters(self, effects: Tensor, fixed: Values) -> Tensor:
        """Return the symbolic (subject, parameter) from (subject or 1, effect) and fixed values."""
        constants = {
            **{name: pt.as_tensor(array) for name, array in self.subject_data.items()},
            **fixed,
        }
        parts = self._compute_parts(effects, constants, self.table_cells, pt)
        if self.learner:
            parts[LEARNER_PROBABILITIES] = self._build_learner_probabilities(effects, fixed)
        subject_count = self.runs.subject_count
        columns = [
            pt.broadcast_to(parts[name], (subject_count, *shape)).reshape(
                (subject_count, math.prod(shape))
            )
            for name, shape in self.shapes.items()
        ]
        return (
            pt.concatenate(columns, axis=1) if columns else pt.zeros((subject_count, 0), "float64")
        )

    def build_components(
        self, effects: Tensor, fixed: Values, novice_logit: Tensor
    ) -> tuple[Tensor, Mixture | None]:
        """Return `build_parameters`, and with a mixture of starts the novices' component too."""
        if not self.hierarchy.has_start_mixture:
            return self.build_parameters(effects, fixed), None
        weights = self.start_data[UNIFORM_WEIGHT]
        placeholder = pt.tensor(dtype="float64", shape=weights.shape)
        parameters = self.build_parameters(effects, {**fixed, UNIFORM_WEIGHT: placeholder})
        # The two share every table that does not depend on the start.
        practiced, novice = (
            graph_replace(parameters, {placeholder: pt.as_tensor(values)})
            for values in (weights, np.ones_like(weights))
        )
        return practiced, Mixture(novice, novice_logit)

    def _get_step_tables(self, step: StepInputs, parameters: Tensor, trial: Tensors) -> Tensors:
        boundaries = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        parts = {
            name: parameters[start:stop].reshape(shape)
            for (name, shape), start, stop in zip(
                self.shapes.items(), boundaries, boundaries[1:], strict=False
            )
        }
        learner_tables = (
            {LEARNER_PROBABILITIES: parts.pop(LEARNER_PROBABILITIES)} if self.learner else {}
        )
        if self.has_step_tables:
            rows = {
                name: trial[f"design:{name}"][None, None] for name in self.hierarchy.varying_designs
            }
            constants = {name: part[None] for name, part in parts.items()}
            values = self.hierarchy.compute_values(constants.pop(_EFFECTS), constants, rows, pt)
            parts = {
                name: pt.as_tensor(table)[0]
                for name, table in step.compute_tables(values, pt).items()
            }
        return learner_tables | {
            name: table[trial["cell:"] if get_static_shape(table)[0] != 1 else 0]
            for name, table in parts.items()
        }

    def trace_step_function(self, step: StepInputs) -> StepGraph:
        def get_trial_array(name: str) -> NDArray:
            source, _, parameter = name.partition(":")
            if source == "design":
                return self.hierarchy.varying_designs[parameter].within[
                    self.hierarchy.design_matrices.cell
                ]
            if source == "position":
                return np.arange(len(self.cell)) - self.runs.subject_boundaries[self.runs.subject]
            return self.cell if source == "cell" else step.get_trial_array(name)

        def get_tables(parameters: Tensor, trial: Tensors) -> Tensors:
            return self._get_step_tables(step, parameters, trial)

        return trace_step_function(
            step, self.parameter_count, get_tables, get_trial_array, self.runs.outcome.dtype
        )

    def compile_step_function(self, step: StepInputs) -> Likelihood:
        graph = self.trace_step_function(step)
        likelihood = CompiledLikelihood(
            self.runs, self.parameter_count, graph, is_self_contained=not self.learner
        )
        try:
            _ = likelihood.recursion
        except UnsupportedOperationError as error:
            message = (
                f"The model uses {error}, which cannot be compiled to a kernel. It runs as a plain "
                "scan, about 100 times slower. To avoid that, write it with other operations."
            )
            warnings.warn(message, SlowModelWarning, stacklevel=2)
            return UncompiledLikelihood(self.runs, self.parameter_count, graph)
        return likelihood
