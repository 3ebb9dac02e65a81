"""How a model's parameters and trials fill a likelihood."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from bayes_models.compiler.likelihood import Likelihood
from bayes_models.compiler.step_graph import StepFunction, Tensors
from bayes_models.compiler.tensor_math import Tensor, mix_lapses
from bayes_models.operators.lapses import mix_response_lapses
from bayes_models.specification.capabilities import Asymptotics
from bayes_models.specification.parameters import ArrayNamespace, Values
from bayes_models.trials import Trials
from bayes_models.trials.reward_schedule import infer_reward_schedule

if TYPE_CHECKING:
    from bayes_models.specification.bound_likelihood import BoundLikelihood
    from bayes_models.specification.bound_model import BoundModel

LEARNER_PROBABILITIES = "learner_probabilities"
# Among the values of a model that starts from the asymptote: (subject or draw, 1), the weight of
# the uniform start in its place, which is 1 for a novice.
UNIFORM_WEIGHT = "uniform_weight"


class LikelihoodInputs(ABC):
    """A model's side of its likelihood, for one set of trials."""

    observed_name: ClassVar[str] = "choice"

    @property
    def learner(self) -> LikelihoodInputs | None:
        """A likelihood whose probabilities this one reads as the table `LEARNER_PROBABILITIES`."""
        return None

    def get_outcome(self, trials: Trials) -> NDArray:
        """Return what the model predicts on each trial; negative if there is nothing to score."""
        return trials.response.astype(np.int16)

    def with_outcome(self, trials: Trials, outcome: NDArray) -> Trials:
        return infer_reward_schedule(trials, keeps_feedback=True).apply_responses(outcome)

    def build_asymptotics(self, bound_model: BoundModel) -> Asymptotics | None:
        """Return None unless the state is a table of probabilities with a known long run."""
        return None

    def validate_new_model(self) -> None:
        """Reject options that only a saved fit may hold. Called after the likelihood is built."""
        return

    def has_data_from_outcomes(self) -> bool:
        """Whether the likelihood reads data that are computed from the outcomes."""
        return False

    def get_used_columns(self) -> Sequence[str]:
        """Return the columns that the likelihood reads and that no option of the model names."""
        return ()

    def get_subject_data(self, cell: NDArray | None) -> Mapping[str, NDArray]:
        """Return arrays by subject, which `compute_tables` finds among its values.

        `cell` is each trial's index into the tables, or None if they are computed on each trial.
        """
        return {}

    @abstractmethod
    def compute_tables(self, values: Values, xp: ArrayNamespace) -> Tensors:
        """Return arrays of (subject or draw, cell, ...). Any axis may have length 1."""

    @abstractmethod
    def build_likelihood(self, bound_likelihood: BoundLikelihood, /) -> Likelihood: ...


class StepInputs(LikelihoodInputs, StepFunction):
    """A step function, which receives one subject's tables for the trial's cell."""

    @abstractmethod
    def get_trial_array(self, name: str) -> NDArray:
        """Return the values of `trial[name]`. `trial["position"]` counts a subject's trials."""

    def build_likelihood(self, bound_likelihood: BoundLikelihood, /) -> Likelihood:
        return bound_likelihood.compile_step_function(self)


def select_lapse_table(values: Values, has_lapses: bool) -> dict[str, Tensor]:
    return {"lapse": values["lapse"]} if has_lapses else {}


def get_lapse_count(shapes: Mapping[str, tuple[int, ...]]) -> int:
    """Return the number of lapse rates in a cell, from the tables' shapes of (cell, ...)."""
    return math.prod(shapes["lapse"][1:]) if "lapse" in shapes else 0


def apply_lapses(log_probabilities: Tensor, tables: Tensors, response_count: int) -> Tensor:
    """Mix in guesses, if `tables` has a lapse rate or a vector with one for each response."""
    if "lapse" not in tables:
        return log_probabilities
    if tables["lapse"].ndim:
        return mix_response_lapses(log_probabilities, tables["lapse"])
    return mix_lapses(log_probabilities, tables["lapse"], 1 / response_count)
