"""The long-run psychometric function, for the stimulus set that was used or for another."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.intervals import attach_metadata, compute_interval
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.fixed_values import resolve_value, to_builtin_types
from bayes_models.trials import Trials, coordinates

_DRAW_COUNT = 400


def tabulate_psychometric(posterior: Posterior, p: Any, probability: float) -> pd.DataFrame:
    bound_model = posterior.bound_model
    trials = posterior.trials
    asymptotics = bound_model.asymptotics
    if asymptotics is None or bound_model.learns_from_responses:
        raise InputError(
            "The psychometric function of BLR 43-49 needs a model such as Discrimination."
        )
    trial_indices = np.arange(len(trials))
    stimulus_counts = np.bincount(trials.stimulus, minlength=len(trials.stimuli))
    requested_proportions = None if p is None else _parse_proportions(p, trials)
    # Each subject's (draw, stimulus, response) rates, under the original and the requested set.
    subject_curves = []
    for subject, effects in enumerate(posterior.compute_effects(_DRAW_COUNT)):
        subject_indices = trial_indices[trials.get_subject_slice(subject)]
        updates = [asymptotics.compute_mean_update(effects, subject, subject_indices)] * 2
        if requested_proportions is not None:
            proportions = requested_proportions[subject]
            weights = proportions[trials.stimulus] / stimulus_counts[trials.stimulus]
            updates[1] = asymptotics.compute_mean_update(effects, subject, trial_indices, weights)
        subject_curves.append(
            [asymptotics.compute_asymptote(effects, subject, update) for update in updates]
        )
    observed_rates, response_counts = _compute_observed_rates(trials)
    labeled_curves: list[Any] = list(
        zip(trials.subjects, subject_curves, observed_rates, response_counts, strict=True)
    )
    # Without pooling, an interval of the mean would ignore the variation between subjects.
    if len(subject_curves) > 1 and bound_model.hierarchy.pooling != "none":
        group_rates = np.ma.masked_invalid(observed_rates).mean(0).filled(np.nan)
        group_curves = np.mean(subject_curves, axis=0)
        labeled_curves.insert(0, (None, group_curves, group_rates, response_counts.sum(0)))
    index = pd.MultiIndex.from_product(
        [trials.stimuli, trials.responses], names=["stimulus", "response"]
    )
    parts = []
    for label, (original_rates, requested_rates), observed, counts in labeled_curves:
        lower, upper = compute_interval(requested_rates, probability)
        statistics = {"mean": requested_rates.mean(0), "lower": lower, "upper": upper}
        if requested_proportions is not None:
            change = requested_rates - original_rates
            lower, upper = compute_interval(change, probability)
            statistics |= {"change": change.mean(0), "change_lower": lower, "change_upper": upper}
        statistics |= {"observed": observed, "n": counts[:, None]}
        columns = {
            name: np.broadcast_to(values, observed.shape).ravel()
            for name, values in statistics.items()
        }
        part = pd.DataFrame(columns, index).reset_index()
        part.insert(0, "subject", pd.Series([label] * len(part), dtype=object))
        part.insert(0, "level", "group" if label is None else "subject")
        parts.append(part)
    note = "Long-run response probabilities without lapses" + (
        "." if p is None else "; change is from the set that was used."
    )
    notes = [
        note,
        "observed is the proportion of the n responses, early ones included; for the group, its "
        "mean over the subjects who saw the stimulus.",
    ]
    table = attach_metadata(pd.concat(parts, ignore_index=True), "psychometric", notes)
    points = _find_stimulus_points(bound_model)
    table.attrs["dimensions"] = list(points.dimensions)
    table.attrs["points"] = dict(zip(trials.stimuli, points.values.tolist(), strict=True))
    return table


def _compute_observed_rates(trials: Trials) -> tuple[Array, NDArray[np.intp]]:
    """Return (subject, stimulus, response) proportions, and (subject, stimulus) counts."""
    counts = np.zeros((len(trials.subjects), len(trials.stimuli), len(trials.responses)), np.intp)
    np.add.at(counts, (trials.subject, trials.stimulus, trials.response), trials.response >= 0)
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(-1, keepdims=True), counts.sum(-1)


def _find_stimulus_points(bound_model: BoundModel) -> coordinates.Points:
    """Return each stimulus's coordinates, or else numeric labels, or else no dimensions."""
    trials = bound_model.trials
    expressions = getattr(bound_model.model, "coordinates", None) or trials.coordinates
    if expressions and coordinates.is_discrete(expressions, trials):
        points = coordinates.get_stimulus_coordinates(expressions, trials)
        # A label that never occurs has no coordinates of its own.
        points.values[np.bincount(trials.stimulus, minlength=len(trials.stimuli)) == 0] = np.nan
        return points
    if all(isinstance(label, Real) for label in trials.stimuli):
        return coordinates.Points(np.array(trials.stimuli, float)[:, None], ("stimulus",))
    return coordinates.Points(np.empty((len(trials.stimuli), 0)), ())


def _parse_proportions(p: Any, trials: Trials) -> Array:
    """Return the argument `p` as (subject, stimulus) proportions."""
    values = resolve_value("p", to_builtin_types(p), trials.subjects, {"stimulus": trials.stimuli})
    proportions = np.broadcast_to(values, (len(trials.subjects), len(trials.stimuli)))
    if not ((proportions >= 0).all() and proportions.sum(1).all()):
        raise InputError(
            "p= must be each stimulus's proportion of the trials, with 0 for an omitted "
            f"stimulus; got {p!r}."
        )
    return proportions
