"""A model's named values on each trial, replayed under draws of one subject's effects."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy.special import entr

from bayes_models.common.types import Array
from bayes_models.compiler.blocks import pack_trials
from bayes_models.compiler.likelihood import CompiledLikelihood, Likelihood
from bayes_models.compiler.lowering import UnsupportedOperationError
from bayes_models.compiler.operands import LOG_ZERO
from bayes_models.compiler.replay_kernel import ReplayOutput, compile_replay_kernel
from bayes_models.compiler.runs import Runs
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.compiler.uncompiled import UncompiledLikelihood
from bayes_models.evaluation.lapse_free import LapseFreeModel
from bayes_models.operators.learner import LearnerLikelihood
from bayes_models.specification.bound_likelihood import BoundLikelihood
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.capabilities import HasFeedbackRates, HasRegressors


class LatentSource(Protocol):
    def compute_values(self, effects: Array, subject: int) -> Mapping[str, Array]:
        """Return (draw, trial) for each name."""


def build_latent_sources(bound_model: BoundModel) -> list[LatentSource]:
    """Return the sources of a model's values. A later one overrides the names of an earlier one."""
    sources: list[LatentSource] = [_ResponseValues(bound_model)]
    bound_likelihood = bound_model.bound_likelihood
    is_hand_written = isinstance(bound_likelihood.likelihood, LearnerLikelihood)
    learner = bound_likelihood if is_hand_written else bound_likelihood.learner
    if learner and isinstance(learner.inputs, HasFeedbackRates):
        sources.append(_LearnerValues(LapseFreeModel(bound_model)))
    if not is_hand_written and isinstance(bound_model.inputs, HasRegressors):
        sources.append(_StepValues(bound_model))
    return sources


def _select_probabilities(probabilities: Array, codes: NDArray) -> Array:
    """Return each trial's probability of its code, or NaN where that is negative."""
    return np.where(codes >= 0, probabilities[:, np.arange(len(codes)), codes], np.nan)


def _compute_feedback_errors(probabilities: Array, feedback: NDArray) -> dict[str, Array]:
    probability = _select_probabilities(probabilities, feedback)
    with np.errstate(divide="ignore"):
        return {"prediction_error": 1 - probability, "surprise": -np.log(probability)}


@dataclass(frozen=True)
class _ResponseValues:
    """What follows from any model's predictions."""

    bound_model: BoundModel

    def compute_values(self, effects: Array, subject: int) -> dict[str, Array]:
        bound_model = self.bound_model
        trials = bound_model.trials
        rows = trials.get_subject_slice(subject)
        if not bound_model.predicts_choices:
            log_likelihood = bound_model.compute_log_likelihood(effects, subject)
            return {"log_likelihood": np.where(bound_model.is_scored[rows], log_likelihood, np.nan)}
        probabilities = bound_model.compute_probabilities(effects, subject)
        has_feedback = (trials.feedback >= 0).any()
        return {
            **(
                _compute_feedback_errors(probabilities, trials.feedback[rows])
                if has_feedback
                else {}
            ),
            "response_probability": _select_probabilities(probabilities, trials.response[rows]),
            "response_entropy": entr(probabilities).sum(-1),
        }


@dataclass(frozen=True)
class _LearnerValues:
    """The values of a linear operator that runs as a hand-written kernel."""

    lapse_free: LapseFreeModel

    def compute_values(self, effects: Array, subject: int) -> dict[str, Array]:
        bound_model = self.lapse_free.bound_model
        effects = self.lapse_free.convert_effects(effects)
        learner = bound_model.bound_likelihood.learner or bound_model.bound_likelihood
        assert isinstance(learner.inputs, HasFeedbackRates)
        runs = bound_model.runs.select_subject(subject)
        state = learner.replay(ReplayOutput.PROBABILITIES, effects, subject, runs)
        values = _compute_feedback_errors(state, bound_model.trials.feedback[runs.trial_index])
        rates = learner.inputs.compute_feedback_rates(
            learner.compute_parts(effects, subject),
            learner.cell[runs.trial_index],
            runs.trial_index,
        )
        return {
            **values,
            "update_size": rates * np.nan_to_num(values["prediction_error"]),
            **{
                f"state_{label}": state[..., index]
                for index, label in enumerate(bound_model.trials.responses)
            },
        }


class _RecordingStep:
    """Delegates to a step function, and records its regressors while it is traced."""

    def __init__(self, step: Any) -> None:
        self._step = step
        self.regressors: Tensors = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._step, name)

    def update_state(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        self.regressors = self._step.compute_regressors(state, trial, outcome, tables)
        return self._step.update_state(state, trial, outcome, tables)


class _LogSpaceReplay(CompiledLikelihood):
    """Stores a graph's `log_probabilities` as they are, which linear space would exponentiate."""

    def replay(
        self, output: ReplayOutput, parameters: NDArray, runs: Runs, noise: NDArray | None = None
    ) -> NDArray:
        recursion = self.recursion
        record = pack_trials(recursion, self.graph.trial_data, runs, self.parameter_count, 1)
        result = np.empty((len(parameters), len(runs.outcome), len(recursion.probabilities)))
        kernel = compile_replay_kernel(recursion, output, False, self.noise_count, self.width)
        kernel(record, parameters, result, noise)
        return result


class _StepValues:
    """A step function's regressors, which are replayed in place of its log probabilities."""

    def __init__(self, bound_model: BoundModel) -> None:
        self._bound_model = bound_model
        step: Any = _RecordingStep(bound_model.inputs)
        graph = bound_model.bound_likelihood.trace_step_function(step)
        columns = {}
        for name, value in step.regressors.items():
            entries = pt.as_tensor(value).astype("float64")
            if entries.type.shape in ((), (1,)):
                columns[name] = entries.reshape(())
            else:
                labels = bound_model.trials.responses
                columns |= {f"{name}_{label}": entries[index] for index, label in enumerate(labels)}
        self._names = list(columns)
        if columns:
            self._replay = _build_replay(
                bound_model.bound_likelihood,
                replace(graph, log_probabilities=pt.stack(list(columns.values()))),
            )

    def compute_values(self, effects: Array, subject: int) -> dict[str, Array]:
        if not self._names:
            return {}
        values = self._replay.replay(
            ReplayOutput.LOG_PROBABILITIES,
            self._bound_model.bound_likelihood.compute_parameters(effects, subject),
            self._bound_model.runs.select_subject(subject),
        )
        # The negative of a logarithm of 0, which graphs keep finite.
        values[values > -LOG_ZERO / 2] = np.inf
        return dict(zip(self._names, np.moveaxis(values, -1, 0), strict=True))


def _build_replay(bound_likelihood: BoundLikelihood, graph: Any) -> Likelihood:
    arguments = (bound_likelihood.runs, bound_likelihood.parameter_count, graph)
    replay = _LogSpaceReplay(*arguments)
    try:
        _ = replay.recursion
    except UnsupportedOperationError:
        return UncompiledLikelihood(*arguments)
    return replay
