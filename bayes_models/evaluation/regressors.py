"""Prediction errors and latent values for each trial, averaged over the posterior."""

from functools import reduce

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import attach_metadata, compute_interval, thin_draws
from bayes_models.evaluation.latent_values import LatentSource, build_latent_sources
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials.labels import format_values

_LEADING_NAMES = ("prediction_error", "surprise", "update_size")


def tabulate_regressors(
    bound_model: BoundModel,
    effects: list[Array],
    subjects: list[int],
    trial_table: pd.DataFrame,
    probability: float | None,
) -> pd.DataFrame:
    """Return `trial_table` with the means and, if `probability` is given, the intervals."""
    if not subjects:
        raise InputError("subjects must name at least one subject, or be None for all; got none.")
    sources = build_latent_sources(bound_model)
    names = list(_compute_values(sources, effects[subjects[0]][:1], subjects[0]))
    names = [*(name for name in _LEADING_NAMES if name in names), *names]
    names = list(dict.fromkeys(names))
    parts = []
    for subject in subjects:
        index = trial_table.index[bound_model.trials.get_subject_slice(subject)]
        draws = effects[subject]
        if probability is not None:
            draws = thin_draws(draws, len(index) * len(names))
        chunks = (
            _compute_values(sources, chunk, subject)
            for chunk in bound_model.split_draws(draws, subject, len(names))
        )
        stacked_chunks = (np.stack([chunk[name] for name in names], 1) for chunk in chunks)
        if probability is None:
            statistics = {
                "": reduce(np.add, (chunk.sum(0) for chunk in stacked_chunks)) / len(draws)
            }
        else:
            values = np.concatenate(list(stacked_chunks))
            lower, upper = compute_interval(values, probability)
            statistics = {"": values.mean(0), "_lower": lower, "_upper": upper}
        columns = {
            name + suffix: statistic[position]
            for position, name in enumerate(names)
            for suffix, statistic in statistics.items()
        }
        parts.append(pd.DataFrame(columns, index))
    regressors = pd.concat(parts)
    notes = ["Regressors are posterior means, from the state before each trial's update."]
    if duplicates := [name for name in trial_table if name in regressors]:
        notes.append(f"The trials' own {format_values(duplicates)} have the suffix '_data'.")
    table = trial_table.join(regressors, how="right", suffixes=("_data", "")).reset_index(drop=True)
    attach_metadata(table, "regressors", notes).attrs["regressors"] = names
    return table


def _compute_values(sources: list[LatentSource], effects: Array, subject: int) -> dict[str, Array]:
    return {
        name: values
        for source in sources
        for name, values in source.compute_values(effects, subject).items()
    }
