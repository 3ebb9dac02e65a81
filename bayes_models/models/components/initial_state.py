"""The state before the first trial."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.components.novice_column import read_novice_column
from bayes_models.specification.fixed_values import resolve_value
from bayes_models.specification.model_spec import UniformWeights
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Axes,
    LabeledVariable,
    Parameter,
    build_zero_sum_structure,
)
from bayes_models.trials import Trials
from bayes_models.trials.column_names import find_column, match_columns
from bayes_models.trials.labels import format_values

_START_NAMES = ("auto", "asymptote", "uniform", "free")
_START_REQUIREMENT = (
    f"start= must be one of {format_values(_START_NAMES)}, a column that says who is a novice, or "
    "a table of probabilities by stimulus and response"
)


@dataclass(frozen=True, kw_only=True, repr=False)
class InitialStateMixin(StatefulModel):
    """A model whose state is a table of response probabilities.

    Parameters
    ----------
    start : {"auto", "asymptote", "uniform", "free"}, str or array_like, default "auto"
        The state before the first trial: the long-run mean at each subject's frequencies of stimuli
        and feedback, equal probabilities, estimated probabilities, or a table by stimulus and
        response (by response alone for continuous stimuli). With "auto", each subject is either a
        novice, who starts from "uniform", or practised and at "asymptote", and a fit reports the
        probability as ``novice``. The name of a column says who is a novice: it holds True/False,
        1/0, yes/no or novice/practised, with one value for each subject.
    """

    start: Any = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.start, str | tuple | Mapping):
            raise InputError(f"{_START_REQUIREMENT}; got {self.start!r}.")

    @property
    def has_start_mixture(self) -> bool:
        return self.start == "auto"

    @property
    def start_type(self) -> str:
        """The source of the step function's initial state: "asymptote", "free" or "fixed"."""
        if not isinstance(self.start, str) or self.start == "uniform":
            return "fixed"
        return "free" if self.start == "free" else "asymptote"

    def get_prior_names(self) -> list[str]:
        return [*super().get_prior_names(), "start"]

    def compute_uniform_weights(self, trials: Trials) -> UniformWeights | None:
        """A subject's own frequencies can leave zeros in the asymptote.

        Such a start is shrunk toward the uniform one as by Laplace's rule of succession.
        """
        if self.start_type != "asymptote":
            return None
        feedback_counts = _count_by_stimulus(trials, trials.feedback)
        response_count = len(trials.responses)
        shrinkage = response_count / (feedback_counts.sum((1, 2)) + response_count)
        lacks_feedback = feedback_counts.sum(1, keepdims=True) == 0
        if self.start == "asymptote":
            # Saved fits hold this start, so it changes only where it would make them impossible.
            lacks_pair = (feedback_counts == 0) & feedback_counts.any(0)
            is_given = _count_by_stimulus(trials, trials.response) > 0
            is_candidate = (is_given & (lacks_feedback | lacks_pair)).any((1, 2))
            return UniformWeights(np.zeros_like(shrinkage), shrinkage * is_candidate)
        weights = shrinkage * lacks_feedback.any((1, 2))
        if self.has_start_mixture:
            return UniformWeights(weights, weights)
        if not match_columns(list(trials.table), self.start):
            raise InputError(
                f"{_START_REQUIREMENT}; got {self.start!r}. The columns are "
                f"{format_values(trials.table, 40)}."
            )
        column = find_column(list(trials.table), self.start, "start")
        weights[read_novice_column(trials, column)] = 1.0
        return UniformWeights(weights, weights, column)

    def build_start_parameters(self, axes: Axes) -> list[Parameter]:
        """`axes` end in the response. A free start is parameterized by centered logarithms."""
        if self.start != "free":
            return []
        structure = build_zero_sum_structure(axes["response"], axes.get("stimulus"))
        return [Parameter("start", "1", axes=axes, structure=structure, unit=0.5)]

    def get_start_table(self, axes: Axes, trials: Trials) -> Array:
        """Return the fixed start as (subject, *axes), or a uniform table if there is none."""
        shape = (len(trials.subjects), *map(len, axes.values()))
        if isinstance(self.start, str):
            return np.full(shape, 1 / shape[-1])
        table = np.broadcast_to(resolve_value("start", self.start, trials.subjects, axes), shape)
        if not ((table >= 0).all() and np.allclose(table.sum(-1), 1, atol=1e-6, rtol=0)):
            raise InputError("Each row of start= must hold probabilities that sum to 1.")
        return np.array(table)


def _count_by_stimulus(trials: Trials, codes: NDArray) -> NDArray:
    """Return (subject, stimulus, response) counts of a response or feedback, where there is one."""
    # Trials without a stimulus label are counted in the last row.
    counts = np.zeros((len(trials.subjects), len(trials.stimuli) + 1, len(trials.responses)), "i4")
    np.add.at(counts, (trials.subject, trials.stimulus, codes), codes >= 0)
    return counts


def compute_softmax(logits: Tensor, xp: ArrayNamespace) -> Tensor:
    weights = xp.exp(logits)
    return weights / weights.sum(-1, keepdims=True)


def compute_derived_variables(
    variables: dict[str, LabeledVariable], xp: ArrayNamespace
) -> dict[str, LabeledVariable]:
    if "start" not in variables:
        return variables
    return variables | {
        "start": variables["start"]._replace(value=compute_softmax(variables["start"].value, xp))
    }
