"""The table of similarities η, computed on demand from the parameters."""

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.evaluation.intervals import attach_metadata, compute_interval
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.capabilities import HasSimilarityTable

_DRAW_COUNT = 400


def tabulate_similarities(
    posterior: Posterior, subject: int | None, probability: float
) -> pd.DataFrame:
    bound_model = posterior.bound_model
    model = posterior.model
    trials = posterior.trials
    draws = posterior.get_draws(_DRAW_COUNT)
    effects = (
        bound_model.hierarchy.compute_group_effects(draws)
        if subject is None
        else bound_model.hierarchy.compute_subject_effects(draws, subject)
    )
    similarities = None
    if isinstance(model, HasSimilarityTable):
        values = bound_model.compute_values(effects, subject)
        similarities = model.compute_similarity_table(values, trials)
    if similarities is None:
        raise InputError(f"{model!r} has no table of similarities.")
    index = pd.MultiIndex.from_product([trials.stimuli] * 2, names=["stimulus", "shown"])
    cell_count = similarities.shape[1]
    parts = []
    for cell in range(cell_count):
        cell_draws = similarities[:, cell].reshape(-1, len(index))
        lower, upper = compute_interval(cell_draws, probability)
        columns = {"mean": cell_draws.mean(0), "lower": lower, "upper": upper}
        part = pd.DataFrame(columns, index).reset_index()
        if cell_count > 1:
            part["cell"] = bound_model.design_matrices.cells[cell]
        parts.append(part)
    note = "How far a trial of the stimulus shown teaches each stimulus."
    return attach_metadata(pd.concat(parts, ignore_index=True), "similarity", [note])
