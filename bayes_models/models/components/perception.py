"""The perceptual terms of the linear predictor, in Luce's form or as signal detection."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components import rates, similarity
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.components.terms import (
    StaticTerm,
    Term,
    convert_to_channels,
    select_parameter,
)
from bayes_models.models.options import ParameterSpec
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Parameter,
    Values,
    build_zero_sum_structure,
    get_static_shape,
)
from bayes_models.trials import Trials, coordinates
from bayes_models.trials.answers import get_target_responses
from bayes_models.trials.conditions import find_blockwise_columns, find_context_column


def build_bias_term(bias: ParameterSpec, prior: str, trials: Trials) -> Term:
    return StaticTerm(
        parameters=[rates.build_bias_parameter(bias, trials.responses, prior=prior)],
        tables={"bias": select_parameter("bias")},
        predict=lambda _, tables: tables["bias"],
    )


def build_means_term(means: ParameterSpec, trials: Trials) -> StaticTerm:
    """A mean for each stimulus on the decision axis."""
    similarity.validate_discrete_stimuli(trials)
    labels = trials.stimuli
    parameter = Parameter(
        "means", means, "sinh", {"stimulus": labels}, build_zero_sum_structure(labels)
    )
    return StaticTerm(
        parameters=[parameter],
        tables={"means": select_parameter("means")},
        trial_data={"stimulus": trials.stimulus},
        predict=lambda trial, tables: pt.broadcast_to(tables["means"], (len(labels),))[
            trial["stimulus"]
        ],
    )


def build_weights_term(
    weights: ParameterSpec, coordinate_spec: Any, trials: Trials, reference: Trials | None
) -> StaticTerm:
    """A weight for each coordinate. The bias is the linear predictor at the mean stimulus.

    The mean and the standard deviation are those of `reference`, if there is one.
    """
    points = coordinates.get_trial_coordinates(coordinate_spec, trials)
    standard = (
        points
        if reference is None
        else coordinates.get_trial_coordinates(coordinate_spec, reference)
    )
    axes = {"dimension": points.dimensions}
    parameter = Parameter("weights", weights, "sinh", axes, unit=1 / standard.sd)
    return StaticTerm(
        parameters=[parameter],
        tables={"weights": select_parameter("weights")},
        trial_data={"point": points.values - standard.mean},
        predict=lambda trial, tables: (tables["weights"] * trial["point"]).sum(),
    )


def build_luce_term(eta: Similarity, trials: Trials) -> StaticTerm:
    """ln of the mean similarity to the stimuli that each response belongs to (BLR 35, 43)."""
    context = _get_context_codes(trials)
    stimulus_count = len(trials.stimuli)
    context_count = int(context.max()) + 1
    stimuli = np.arange(stimulus_count)

    def compute_levels(values: Values, xp: ArrayNamespace) -> Tensor:
        table = eta.compute_entries(values, stimuli[:, None], stimuli, xp)
        # The floor keeps a far tail of a Gaussian kernel from becoming ln 0.
        log_similarities = xp.log(
            table[:, :, None] @ values["stimulus_proportion"][:, None] + 1e-300
        )
        levels = convert_to_channels(log_similarities, len(trials.responses))
        batch_size, cell_count, _, _, channel_count = get_static_shape(levels)
        return levels.reshape(
            (batch_size, cell_count, context_count * stimulus_count, channel_count)
        )

    return StaticTerm(
        parameters=[eta.parameter],
        tables={"levels": compute_levels},
        trial_data={"level": context * stimulus_count + trials.stimulus},
        subject_data={"stimulus_proportion": _compute_stimulus_proportions(trials, context)},
        predict=lambda trial, tables: tables["levels"][trial["level"]],
    )


def _get_context_codes(trials: Trials) -> NDArray[np.intp]:
    name = find_context_column(trials)
    return np.zeros(len(trials), np.intp) if name is None else find_blockwise_columns(trials)[name]


def _compute_stimulus_proportions(trials: Trials, context: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return P(stimulus | target response) as (subject, context, stimulus, response)."""
    target_response = get_target_responses(trials)
    shape = (len(trials.subjects), context.max() + 1, len(trials.stimuli), len(trials.responses))
    counts = np.zeros(shape)
    np.add.at(
        counts, (trials.subject, context, trials.stimulus, target_response), target_response >= 0
    )
    # For a response that was never the target, pool subjects, then contexts, then use equal counts.
    for fallback in (counts.sum(0, keepdims=True), counts.sum((0, 1), keepdims=True), 1.0):
        counts = np.where(counts.sum(2, keepdims=True) > 0, counts, fallback)
    return counts / counts.sum(2, keepdims=True)
