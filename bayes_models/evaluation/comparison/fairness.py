"""Whether models that are compared see the same description of the stimuli."""

from collections.abc import Mapping
from typing import Any

from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials, coordinates


def describe_unequal_coordinates(models: Mapping[str, tuple[ModelSpec, Trials]]) -> str | None:
    """Name each resolved model's coordinates if they differ, and otherwise return None."""
    inputs = {name: _get_stimulus_inputs(*pair) for name, pair in models.items()}
    inputs = {name: alternatives for name, alternatives in inputs.items() if alternatives}
    if not inputs or set.intersection(*map(set, inputs.values())):
        return None
    descriptions = [
        f"{name} uses {next(iter(alternatives.values()))}" for name, alternatives in inputs.items()
    ]
    return (
        f"The models have unequal coordinates: {'; '.join(descriptions)}. A model can win for "
        "that reason alone."
    )


def _get_stimulus_inputs(model: ModelSpec, trials: Trials) -> dict[frozenset[bytes], str]:
    """Map each equivalent form of the model's input to its description; empty if unknown."""
    alternatives: list[Any]
    if model_coordinates := getattr(model, "coordinates", None):
        alternatives = [model_coordinates]
    elif model.needs_stimulus:
        alternatives = [()]
    elif hasattr(model, "concepts") and "llr" in trials.table:
        # This column is a projection of the trials' coordinates.
        alternatives = ["llr", trials.coordinates or "llr"]
    else:
        alternatives = []
    return dict(_identify_coordinates(expressions, trials) for expressions in alternatives)


def _identify_coordinates(expressions: Any, trials: Trials) -> tuple[frozenset[bytes], str]:
    """Return a key that ignores the dimensions' names and order, and a description."""
    # Two points hold the same information as two labels.
    if not expressions or (
        len(trials.stimuli) == 2 and coordinates.is_discrete(expressions, trials)
    ):
        return frozenset(), "the stimulus labels"
    values, dimensions = coordinates.get_trial_coordinates(expressions, trials)
    return frozenset(column.tobytes() for column in values.T), ", ".join(dimensions)
