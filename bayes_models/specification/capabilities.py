"""Protocols for optional model capabilities. Evaluation tests for these, not for model classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from bayes_models.common.types import Array
from bayes_models.compiler.runs import IndexArray
from bayes_models.compiler.step_graph import Tensors
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.parameters import ArrayNamespace, Values
from bayes_models.trials import Trials


class MeanUpdate(NamedTuple):
    keep: Array  # (draw, row)
    gain: Array  # (draw, row, response)
    lapse: Array  # (draw, response): the probability of a lapse to each response


class Asymptotics(Protocol):
    """The long run of a state that is a table of probabilities. `effects` are (draw, effect)."""

    def compute_mean_update(
        self, effects: Array, subject: int, trial_indices: IndexArray, weights: Array | None = None
    ) -> MeanUpdate:
        """Average over some trials, which need not be the subject's."""

    def compute_start(self, effects: Array, subject: int) -> Array:
        """Return (draw or 1, row, response): the state at the start of each run."""

    def compute_asymptote(self, effects: Array, subject: int, update: MeanUpdate) -> Array:
        """Return (draw, row, response) without lapses. A row without updates stays at its start."""


@runtime_checkable
class HasContingentRates(Protocol):
    def compute_rate_tables(self, values: Values, xp: ArrayNamespace) -> tuple[Tensor, Tensor]:
        """Return θ and φ, each (subject or draw, cell, stimulus, response)."""


@runtime_checkable
class HasEvidence(Protocol):
    def compute_evidence(self, trials: Trials) -> tuple[Array, Array]:
        """Return each trial's log-likelihood ratio and prior log odds."""


@runtime_checkable
class HasSimilarityTable(Protocol):
    def compute_similarity_table(self, values: Values, trials: Trials) -> Array | None:
        """Return η as (draw, cell, stimulus updated, stimulus shown), or None if there is none."""


@runtime_checkable
class HasStimulusKernel(Protocol):
    @property
    def coordinates(self) -> Any: ...

    @property
    def similarity(self) -> str: ...

    def compute_kernel_parameters(self, values: Values, trials: Trials) -> tuple[Array, Array]:
        """Return θ as (draw, cell, response), and the width as (draw, cell, dimension)."""


@runtime_checkable
class HasRegressors(Protocol):
    """A step function with named latent values."""

    def compute_regressors(
        self, state: Tensors, trial: Tensors, outcome: Tensor, tables: Tensors
    ) -> Tensors:
        """Return scalars, or vectors by response, from the state before the update.

        A value is NaN on a trial where it is undefined.
        """


@runtime_checkable
class HasFeedbackRates(Protocol):
    """The inputs of a hand-written learner, which has no step function to trace."""

    def compute_feedback_rates(
        self, tables: Tensors, cell: IndexArray, trial_indices: IndexArray
    ) -> Array:
        """Return (draw or 1, trial): how far the presented stimulus moves toward the feedback."""


@runtime_checkable
class HasRetention(Protocol):
    """Likelihood inputs whose state decays geometrically."""

    def compute_retention(self, values: Values, trial_indices: IndexArray) -> Mapping[str, Array]:
        """Return the (draw or 1) mean proportion of each memory that remains after one trial.

        `values` have one cell. The first entry is the model's main memory.
        """
