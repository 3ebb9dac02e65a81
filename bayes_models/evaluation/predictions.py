"""Response probabilities on a design, for the fitted subjects or for new ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.evaluation.intervals import (
    MAX_VALUE_COUNT,
    attach_metadata,
    summarize_draws,
    thin_draws,
)
from bayes_models.inference.posterior import Posterior
from bayes_models.inference.simulation import sample_subject_effects
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import Trials
from bayes_models.trials.conditions import By
from bayes_models.trials.labels import convert_to_list, format_values

_MAX_ROW_COUNT = 30_000_000
_TRIAL_COLUMNS = ["subject", "session", "trial", "stimulus", "correct_response"]


def tabulate_predictions(
    posterior: Posterior,
    design: Trials,
    subjects: str,
    by: By,
    draw_count: int,
    rng: np.random.Generator,
    probability: float,
) -> pd.DataFrame:
    if subjects not in ("new", "fitted"):
        raise InputError(f"subjects must be 'new' or 'fitted'; got {subjects!r}.")
    if posterior.bound_model.predicts_choices:
        _validate_labels("response", posterior.trials.responses, design.responses)
    bound_model = BoundModel(posterior.model, design, reference=posterior.trials)
    effects = _sample_effects(bound_model, posterior, subjects == "new", draw_count, rng)
    notes = [f"lower and upper bound {probability * 100:g}% of the draws."]
    if len(posterior.trials.subjects) == 1:
        notes.append("The fit has one subject, whose parameters every prediction uses.")
    elif subjects == "new":
        notes.append("Each draw has new subjects, so intervals include the differences among them.")
    if bound_model.learns_from_responses:
        notes.append("The model learns from its own responses, which each draw simulates.")
    if not bound_model.predicts_choices:
        notes.append("The values are simulated answers, as probabilities.")
    if by is None:
        return attach_metadata(
            _tabulate_trials(bound_model, effects, rng, probability), "predictions", notes
        )
    names = convert_to_list(by)
    table = _tabulate_averages(bound_model, effects, names, rng, probability)
    attach_metadata(table, "means", notes).attrs.update(
        parameter="probability", by=[*names, "response"], continuous=[], probability=probability
    )
    return table


def _validate_labels(name: str, expected: object, actual: object) -> None:
    if expected != actual:
        raise InputError(
            f"The design's {name} labels must be the fit's, in order: {expected}; got {actual}. "
            "Pass them to the design as stimuli= and responses=."
        )


def _sample_effects(
    bound_model: BoundModel,
    posterior: Posterior,
    is_new: bool,
    draw_count: int,
    rng: np.random.Generator,
) -> list[Array]:
    fitted = posterior.bound_model.hierarchy
    hierarchy = bound_model.hierarchy
    for name, block in fitted.blocks.items():
        # A single shared element applies to any labels.
        if block.parameter.elements != ("",) and name in hierarchy.parameters:
            for axis, labels in block.parameter.axes.items():
                _validate_labels(axis, list(labels), list(hierarchy.parameters[name].axes[axis]))
    draws = posterior.get_draws(draw_count)
    unknown_subjects = [label for label in hierarchy.subjects if label not in fitted.subjects]
    if len(fitted.subjects) > 1 and not is_new and unknown_subjects:
        raise InputError(
            f"subjects='fitted' needs the fit's subjects, {format_values(fitted.subjects)}; the "
            f"design has {format_values(unknown_subjects)}. Relabel them, or pass subjects='new'."
        )
    if is_new and not fitted.has_group:
        raise InputError("pooling='none' has no group to draw from. Pass subjects='fitted'.")
    # This also validates the design's terms against the fit's.
    effects = sample_subject_effects(bound_model, posterior, draws, rng)
    if not is_new or len(fitted.subjects) == 1:
        return effects
    return [fitted.sample_new_effects(draws, between, rng) for between in hierarchy.between]


def _predict_chunk(
    bound_model: BoundModel, effects: Array, subject: int, rng: np.random.Generator
) -> Array:
    """Return (draw, trial, response), or (draw, trial, 1) of stated probabilities."""
    if bound_model.predicts_choices and not bound_model.learns_from_responses:
        return bound_model.compute_probabilities(effects, subject)
    runs = bound_model.runs.select_subject(subject)
    outcomes = bound_model.sample_responses(effects, subject, rng, np.zeros_like(runs.outcome))
    if not bound_model.predicts_choices:
        return outcomes[..., None]
    bound_likelihood = bound_model.bound_likelihood
    parameters = bound_likelihood.compute_parameters(effects, subject)
    return np.concatenate(
        [
            bound_likelihood.likelihood.replay(
                ReplayOutput.PROBABILITIES,
                draw_parameters[None],
                replace(runs, outcome=outcome.astype(runs.outcome.dtype)),
            )
            for draw_parameters, outcome in zip(parameters, outcomes, strict=True)
        ]
    )


def _get_width(bound_model: BoundModel) -> int:
    return len(bound_model.trials.responses) if bound_model.predicts_choices else 1


def _join_statistics(
    bound_model: BoundModel, keys: pd.DataFrame, values: Array, probability: float
) -> pd.DataFrame:
    """Return a row for each row of `keys` and response, from (draw, row, response)."""
    width = values.shape[-1]
    table = keys.iloc[np.arange(len(keys)).repeat(width)].reset_index(drop=True)
    if bound_model.predicts_choices:
        dtype = bound_model.trials.table["response"].dtype
        table["response"] = pd.Categorical.from_codes(np.arange(len(table)) % width, dtype=dtype)
    return table.assign(**summarize_draws(values.reshape(len(values), -1), probability))


def _tabulate_trials(
    bound_model: BoundModel, effects: list[Array], rng: np.random.Generator, probability: float
) -> pd.DataFrame:
    trials = bound_model.trials
    width = _get_width(bound_model)
    if (row_count := len(trials) * width) > _MAX_ROW_COUNT:
        raise InputError(
            f"The table would have {row_count:,} rows; the limit is {_MAX_ROW_COUNT:,}. Pass by=, "
            "or a smaller design."
        )
    trial_table = trials.table[_TRIAL_COLUMNS]
    parts = []
    for subject in bound_model.subjects:
        keys = trial_table[trials.get_subject_slice(subject)]
        keys.insert(3, "n", np.arange(len(keys)) + 1)
        draws = thin_draws(effects[subject], len(keys) * width)
        values = np.concatenate(
            [
                _predict_chunk(bound_model, chunk, subject, rng)
                for chunk in bound_model.split_draws(draws, subject, width)
            ]
        )
        parts.append(_join_statistics(bound_model, keys, values, probability))
    return pd.concat(parts, ignore_index=True)


def _tabulate_averages(
    bound_model: BoundModel,
    effects: list[Array],
    names: list[str],
    rng: np.random.Generator,
    probability: float,
) -> pd.DataFrame:
    """Average the probabilities over the trials of each combination of `names`, in each draw."""
    trials = bound_model.trials
    trial_table = trials.table
    allowed_names = [name for name in trial_table if name != "response"]
    if not names or not set(names) <= set(allowed_names):
        raise InputError(
            f"by must name columns of the design, {format_values(allowed_names, 40)}; got {names}."
        )
    codes = trial_table.groupby(names, dropna=False).ngroup().to_numpy()
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    width = _get_width(bound_model)
    shape = (len(effects[0]), len(counts), width)
    if np.prod(shape) > MAX_VALUE_COUNT:
        raise InputError(
            f"by={names} has {len(counts):,} combinations, too many for {shape[0]:,} draws. Bin "
            f"the columns, or pass draws={max(1, MAX_VALUE_COUNT // (len(counts) * width))}."
        )
    sums = np.zeros(shape)
    for subject in bound_model.subjects:
        subject_codes = codes[trials.get_subject_slice(subject)]
        order = np.argsort(subject_codes, kind="stable")
        levels, boundaries = np.unique(subject_codes[order], return_index=True)
        start = 0
        for chunk in bound_model.split_draws(effects[subject], subject, width):
            values = _predict_chunk(bound_model, chunk, subject, rng)[:, order]
            sums[start : start + len(chunk), levels] += np.add.reduceat(values, boundaries, axis=1)
            start += len(chunk)
    keys = trial_table[names].iloc[first_rows]
    return _join_statistics(bound_model, keys, sums / counts[:, None], probability)
