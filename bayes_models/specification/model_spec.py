"""What the packages below `models` need of a model."""

from collections.abc import Mapping
from dataclasses import Field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.specification.likelihood_inputs import LikelihoodInputs
from bayes_models.specification.parameters import ArrayNamespace, LabeledVariable, Parameter
from bayes_models.trials import Trials
from bayes_models.trials.labels import format_values


class UniformWeights(NamedTuple):
    """By subject, the weight of the uniform start in place of the asymptote."""

    default: Array
    fallback: Array  # for a subject whose responses have probability 0 under `default`
    column: str | None = None  # of the trials, if it names the novices


class ModelSpec(Protocol):
    """An immutable dataclass of options. `models.base.Model` documents the methods."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    needs_stimulus: ClassVar[bool]

    @property
    def pooling(self) -> str: ...

    @property
    def priors(self) -> Any: ...

    @property
    def lapse(self) -> Any: ...

    @property
    def lapses(self) -> str: ...

    @property
    def has_lapses(self) -> bool: ...

    @property
    def correlated(self) -> bool: ...

    @property
    def has_start_mixture(self) -> bool: ...

    def compute_uniform_weights(self, trials: Trials) -> UniformWeights | None: ...

    def resolve_defaults(self, trials: Trials) -> Self: ...

    def with_reference(self, trials: Trials | None) -> Self: ...

    def with_values(self, values: Mapping[str, Any]) -> Self: ...

    def with_neutral_values(self) -> Self: ...

    def get_parameter_names(self) -> list[str]: ...

    def lacks_stimulus(self, trials: Trials) -> bool: ...

    def validate_options_used(self, used_names: set[str], /) -> None: ...

    def find_run_starts(self, trials: Trials) -> NDArray[np.bool_]: ...

    def build_parameters(self, trials: Trials) -> list[Parameter]: ...

    def build_likelihood_inputs(self, trials: Trials) -> LikelihoodInputs: ...

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace, /
    ) -> dict[str, LabeledVariable]: ...


def validate_feedback(model: ModelSpec, trials: Trials) -> None:
    if (trials.feedback < 0).all():
        raise InputError(
            f"{type(model).__name__} learns from feedback, and these trials have none. If some was "
            "given, name its column with feedback=; if not, use StaticChoice or Drift."
        )


def validate_responses(model: ModelSpec, trials: Trials, required_count: int | None = None) -> None:
    response_count = len(trials.responses)
    model_name = type(model).__name__
    if response_count < 2:
        raise InputError(
            f"{model_name} needs at least two possible responses, and these trials have "
            f"{response_count}. If some were never given, list them all with "
            "read_trials(..., responses=[...])."
        )
    if required_count and response_count != required_count:
        raise InputError(
            f"{model_name} is for {required_count} responses, and these trials have "
            f"{response_count} ({format_values(trials.responses)}). Recognition takes any number."
        )
