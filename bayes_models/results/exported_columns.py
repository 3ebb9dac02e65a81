"""The columns that models use, and the trials that may be written to a file."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from bayes_models.specification import formulas
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Coefficients
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials, privacy
from bayes_models.trials.conditions import find_context_column
from bayes_models.trials.coordinates import parse_expression
from bayes_models.trials.reward_schedule import SCHEDULE_PREFIX

log = logging.getLogger("bayes_models")

# Models read these columns by name, without an option.
_IMPLICIT_COLUMNS = ("reward", "probability", "llr", "prior_log_odds")


def get_used_columns(model: ModelSpec, trials: Trials) -> set[str]:
    """Return the columns in the model's formulas, coordinates and other options."""
    model = model.resolve_defaults(trials)
    table = trials.table
    names = {*_IMPLICIT_COLUMNS, *(name for name in table if name.startswith(SCHEDULE_PREFIX))}
    for option in fields(model):
        for text in _iterate_strings(getattr(model, option.name)):
            if option.name in model.get_parameter_names():
                names.update(formulas.get_formula_columns(option.name, text))
            elif option.name not in ("priors", "start") and "choices" not in option.metadata:
                names.add(parse_expression(text, table)[1])
    names.update(BoundModel(model, trials, is_restored=True).get_used_columns())
    return names & set(table)


def prepare_trials_for_export(
    trials: Trials, models: Sequence[ModelSpec], keep_columns: privacy.KeepColumns
) -> Trials:
    """Remove the identifying columns that no model uses, and log their names."""
    retained_columns = set(privacy.resolve_keep_columns(keep_columns, trials))
    if retained_columns == set(trials.table):
        return trials
    retained_columns.update(parse_expression(name, trials.table)[1] for name in trials.coordinates)
    retained_columns.update(*(get_used_columns(model, trials) for model in models))
    names = [
        name for name in privacy.find_identifying_columns(trials) if name not in retained_columns
    ]
    context_column = find_context_column(trials) if names else None
    exported_trials, note = privacy.remove_identifying_columns(trials, names, context_column)
    if note:
        log.warning(note)
    if privacy.has_identifying_subjects(trials):
        log.warning(
            "The subject labels can identify a person, and results list them. Before sharing any, "
            "replace them with read_trials(..., labels=) or choose another subject= column."
        )
    return exported_trials


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, Coefficients):
        yield value.formula
    elif isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | tuple):
        for entry in value.values() if isinstance(value, Mapping) else value:
            yield from _iterate_strings(entry)
