"""Slow changes over each subject's trials, as the first cosine components of a random walk."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayes_models.common.types import Array
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components.terms import StaticTerm, get_channel_count, select_parameter
from bayes_models.models.options import ParameterSpec
from bayes_models.specification.parameters import Parameter
from bayes_models.trials import Trials

MAX_WAVE_COUNT = 50


def _compute_cosines(wave_count: int, trials: Trials) -> Array:
    """Return (trial, wave). Wave k has k half-periods and amplitude 1/k."""
    waves = np.arange(1, wave_count + 1)
    trial_counts = np.bincount(trials.subject)
    position = np.arange(len(trials)) - (np.cumsum(trial_counts) - trial_counts)[trials.subject]
    time = (position + 0.5) / trial_counts[trials.subject]
    return np.cos(np.pi * np.outer(time, waves)) / waves


def _build_curve(name: str, weights: ParameterSpec, wave_count: int, trials: Trials) -> StaticTerm:
    """Return the weighted sum of the cosines, whose mean over a subject's trials is 0."""
    return StaticTerm(
        parameters=[Parameter(name, weights, axes={"wave": range(1, wave_count + 1)})],
        tables={name: select_parameter(name)},
        trial_data={"cosines": _compute_cosines(wave_count, trials)},
        predict=lambda trial, tables: (tables[name] * trial["cosines"]).sum(),
    )


def build_bias_drift(weights: ParameterSpec, wave_count: int, trials: Trials) -> StaticTerm:
    """Return the term that adds a curve to the bias; over three or more responses, as a trend."""
    curve = _build_curve("drift", weights, wave_count, trials)
    channel_count = get_channel_count(trials)
    channel_weights = (
        np.arange(channel_count) - (channel_count - 1) / 2 if channel_count > 1 else np.ones(1)
    )

    def compute_drift(trial: Tensors, tables: Tensors) -> Tensor:
        return curve.predict(trial, tables) * channel_weights

    def compute_bias(trial: Tensors, tables: Tensors) -> Tensor:
        return tables["bias"] + compute_drift(trial, tables)

    regressors = {"bias_drift": compute_drift, "bias": compute_bias}
    return replace(curve, predict=compute_drift, regressors=regressors)


def add_sensitivity_drift(
    perceptual_term: StaticTerm, weights: ParameterSpec, wave_count: int, trials: Trials
) -> StaticTerm:
    """Return `perceptual_term` multiplied by the exponential of a curve."""
    curve = _build_curve("sensitivity_drift", weights, wave_count, trials)

    def compute_factor(trial: Tensors, tables: Tensors) -> Tensor:
        return pt.exp(curve.predict(trial, tables))

    return replace(
        perceptual_term,
        parameters=[*perceptual_term.parameters, *curve.parameters],
        tables={**perceptual_term.tables, **curve.tables},
        trial_data={**perceptual_term.trial_data, **curve.trial_data},
        predict=lambda trial, tables: (
            compute_factor(trial, tables) * perceptual_term.predict(trial, tables)
        ),
        regressors={"sensitivity": compute_factor},
    )
