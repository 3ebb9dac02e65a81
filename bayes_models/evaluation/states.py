"""Response probabilities trial by trial, computed on demand."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import attach_metadata, compute_interval
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import Label, find_label

_MAX_ROW_COUNT = 30_000_000
_MAX_VALUE_COUNT = 40_000_000
_MIN_DRAW_COUNT = 20


def find_subject_indices(
    bound_model: BoundModel, subjects: Label | Sequence[Label] | None
) -> list[int]:
    """Return the indices of the labels in `subjects`, or all indices for None."""
    if subjects is None:
        return list(bound_model.subjects)
    labels = subjects if isinstance(subjects, list | tuple) else [subjects]
    return [find_label(bound_model.trials.subjects, label) for label in labels]


def tabulate_states(
    bound_model: BoundModel,
    effects: list[Array],
    subjects: list[int],
    shown_only: bool,
    probability: float,
) -> pd.DataFrame:
    trials = bound_model.trials
    is_full_state = bound_model.asymptotics is not None and not shown_only
    stimulus_count = len(trials.stimuli) if is_full_state else 1
    response_count = len(trials.responses)
    rows_per_trial = stimulus_count * response_count
    row_count = np.bincount(trials.subject)[subjects].sum() * rows_per_trial
    if row_count > _MAX_ROW_COUNT:
        raise InputError(
            f"The table would have {row_count:,} rows. Pass fewer subjects=, or shown_only=True."
        )
    trial_table = trials.table
    compute = bound_model.compute_states if is_full_state else bound_model.compute_probabilities
    parts = []
    for subject in subjects:
        trial_indices = np.arange(len(trials))[trials.get_subject_slice(subject)]
        values_per_draw = len(trial_indices) * max(rows_per_trial, 1)
        max_draw_count = max(_MIN_DRAW_COUNT, _MAX_VALUE_COUNT // values_per_draw)
        draws = effects[subject][:: math.ceil(len(effects[subject]) / max_draw_count)]
        batches = bound_model.split_draws(draws, subject, rows_per_trial)
        probabilities = np.concatenate([compute(batch, subject) for batch in batches])
        probabilities = probabilities.reshape(len(draws), -1)
        row_trials = trial_indices.repeat(rows_per_trial)
        stimulus = (
            np.tile(np.arange(stimulus_count).repeat(response_count), len(trial_indices))
            if is_full_state
            else trials.stimulus[row_trials]
        )
        response = np.arange(len(row_trials)) % response_count
        lower, upper = compute_interval(probabilities, probability)
        keys = trial_table[["subject", "session", "trial"]].iloc[row_trials].reset_index(drop=True)
        parts.append(
            keys.assign(
                n=row_trials - trial_indices[0] + 1,
                stimulus=pd.Categorical.from_codes(stimulus, dtype=trial_table["stimulus"].dtype),
                response=pd.Categorical.from_codes(response, dtype=trial_table["response"].dtype),
                shown=stimulus == trials.stimulus[row_trials],
                mean=probabilities.mean(0),
                lower=lower,
                upper=upper,
            )
        )
    quantity = "The state, without lapses," if is_full_state else "Each response's probability"
    note = f"{quantity} before the update of a subject's n-th trial."
    return attach_metadata(pd.concat(parts, ignore_index=True), "states", [note])
