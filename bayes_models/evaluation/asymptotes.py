"""The theorems' long-run rates for each posterior draw, with the observed rates."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation import long_run
from bayes_models.evaluation.checks.base import FITTED, TESTED, is_group_fitted
from bayes_models.evaluation.checks.context import CheckContext, split_conditions
from bayes_models.evaluation.checks.subject import SubjectContext
from bayes_models.evaluation.intervals import attach_metadata, compute_interval
from bayes_models.evaluation.long_run import compute_quantities, get_quantity_names
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import Trials, conditions
from bayes_models.trials.answers import has_response_dependent_feedback
from bayes_models.trials.limits import MAX_STIMULUS_COUNT

# A value of the column `status`, besides those that the checks have.
NOT_REACHED = "asymptote not reached"

_DRAW_COUNT = 1000
# For models whose predictions need a replay or a simulation of every draw.
_SIMULATED_DRAW_COUNT = 200
_EXPECTED_RATE_DRAW_COUNT = 50


@dataclass
class Cell:
    """The results of one subject, or of the group, in one condition."""

    subject_index: int  # -1 for the group
    condition_index: int
    stimulus_proportions: Array  # (stimulus)
    trial_counts: Array  # (quantity)
    observed: Array  # (quantity)
    predicted: Array  # (draw, quantity)
    expected: Array  # (quantity)
    simulated: Array  # (quantity)
    is_fitted: NDArray[np.bool_]  # (quantity)
    # The mean distance of the model's expected state from the asymptote, on the trials counted.
    distance: float


def has_response_rates(bound_model: BoundModel) -> bool:
    """Whether the model's trials give a table of rates by stimulus and response."""
    trials = bound_model.trials
    has_stimulus_labels = bool((trials.stimulus >= 0).all())
    return (
        bound_model.predicts_choices
        and has_stimulus_labels
        and len(trials.stimuli) <= MAX_STIMULUS_COUNT
        and not has_response_dependent_feedback(trials)
    )


def tabulate_asymptotes(
    posterior: Posterior, by: conditions.By, probability: float
) -> pd.DataFrame:
    bound_model = posterior.bound_model
    trials = posterior.trials
    if has_response_dependent_feedback(trials):
        raise InputError(
            "Feedback is known only after rewarded responses, and the asymptotes assume that it "
            "does not depend on the response. Use check(), or read the trials with "
            "correct_response= and feedback= if the subjects were told the answer on every trial."
        )
    if not has_response_rates(bound_model):
        raise InputError("Asymptotes are rates of responses to labeled stimuli. Use check().")
    split = split_conditions(bound_model, by)
    context = CheckContext(bound_model, split, bound_model.is_scored)
    median_effects = long_run.compute_median_effects(posterior)
    is_exact = bound_model.asymptotics is not None and not bound_model.learns_from_responses
    effects = posterior.compute_effects(_DRAW_COUNT if is_exact else _SIMULATED_DRAW_COUNT)
    subject_cells = [
        cell
        for subject in bound_model.subjects
        for cell in _compute_subject_cells(
            SubjectContext(context, subject, effects[subject], median_effects[subject])
        )
    ]
    if not subject_cells:
        raise InputError("No trial in the second half of a block has a response. Use check().")
    group_cells = []
    for condition in np.flatnonzero(split.is_shared):
        members = [cell for cell in subject_cells if cell.condition_index == condition]
        if len(members) > 1:
            group_cells.append(_average_cells(members, trials))
    if context.is_completely_pooled:
        for cell in subject_cells:
            cell.is_fitted = np.zeros_like(cell.is_fitted)
    parts = [
        _tabulate_cell(cell, split, bound_model, probability)
        for cell in group_cells + subject_cells
    ]
    table = pd.concat(parts, ignore_index=True).dropna(axis=1, how="all")
    table = table.reindex(columns=[name for name in parts[0] if name in table or name == "subject"])
    table = table[table["n"] > 0].reset_index(drop=True)
    table = attach_metadata(table, "asymptotes", _build_notes(bound_model, split, table))
    table.attrs |= {"stimuli": list(trials.stimuli), "responses": list(trials.responses)}
    return table


def _compute_subject_cells(subject_context: SubjectContext) -> list[Cell]:
    bound_model = subject_context.context.bound_model
    subject = subject_context.index
    effects = subject_context.effects
    trials = bound_model.trials
    stimulus = trials.stimulus[subject_context.trial_slice]
    response = trials.response[subject_context.trial_slice]
    stimulus_indicators = np.eye(len(trials.stimuli))
    response_indicators = np.eye(len(trials.responses))
    distances = long_run.compute_asymptote_distances(
        bound_model, subject_context.median_effects, subject, subject_context.condition
    )
    # Offsets count from the subject's first trial.
    counted_offsets = {
        condition: offsets[subject_context.is_in_second_half[offsets]]
        for condition, offsets in subject_context.condition_offsets.items()
    }
    expected_counts = _compute_expected_counts(bound_model, effects, subject, counted_offsets)
    is_fitted = subject_context.flag_fitted_quantities(stimulus, len(trials.stimuli), True)
    has_theorem = bound_model.asymptotics is not None
    rng = np.random.default_rng(subject)
    cells = []
    for condition, offsets in counted_offsets.items():
        if not offsets.size:
            continue
        indices = subject_context.trial_slice.start + subject_context.condition_offsets[condition]
        counts = stimulus_indicators[stimulus[offsets]].T @ response_indicators[response[offsets]]
        stimulus_counts = counts.sum(-1, keepdims=True)
        with np.errstate(invalid="ignore"):
            observed = counts / stimulus_counts
            expected = expected_counts[condition] / stimulus_counts
        predicted = expected
        simulated = np.full_like(expected, np.nan)
        if has_theorem and bound_model.learns_from_responses:
            predicted, simulated = long_run.compute_contingent_rates(
                bound_model, effects, subject, indices, rng
            )
        elif has_theorem:
            predicted = long_run.compute_long_run_rates(bound_model, effects, subject, indices)
        cells.append(
            Cell(
                subject_index=subject,
                condition_index=condition,
                stimulus_proportions=stimulus_indicators[trials.stimulus[indices]].mean(0),
                trial_counts=_count_trials_by_quantity(counts),
                observed=compute_quantities(observed, counts + 0.5),
                predicted=compute_quantities(predicted),
                expected=compute_quantities(expected.mean(0)),
                simulated=compute_quantities(simulated.mean(0)),
                is_fitted=is_fitted[condition],
                distance=distances[offsets].mean(),
            )
        )
    return cells


def _compute_expected_counts(
    bound_model: BoundModel,
    effects: Array,
    subject: int,
    condition_offsets: dict[int, NDArray[np.intp]],
) -> dict[int, Array]:
    """Return each condition's (draw, stimulus, response) sums of response probabilities."""
    trials = bound_model.trials
    stimulus = trials.stimulus[trials.get_subject_slice(subject)]
    identity = np.eye(len(trials.stimuli))
    indicators = {
        condition: identity[stimulus[offsets]].T for condition, offsets in condition_offsets.items()
    }
    if bound_model.asymptotics is not None:
        effects = effects[:: math.ceil(len(effects) / _EXPECTED_RATE_DRAW_COUNT)]
    chunks: dict[int, list[Array]] = {condition: [] for condition in condition_offsets}
    for batch in bound_model.split_draws(effects, subject, len(trials.responses)):
        probabilities = bound_model.compute_probabilities(batch, subject)
        for condition, offsets in condition_offsets.items():
            chunks[condition].append(indicators[condition] @ probabilities[:, offsets])
    return {condition: np.concatenate(arrays) for condition, arrays in chunks.items()}


def _count_trials_by_quantity(counts: Array) -> Array:
    """Return the number of trials behind each quantity, from (stimulus, response) `counts`."""
    stimulus_counts = counts.sum(-1)
    if counts.shape != (2, 2):
        return stimulus_counts.repeat(counts.shape[1])
    # b and η1 η2 need both stimuli.
    joint_count = stimulus_counts.sum() * stimulus_counts.all()
    return np.array([*stimulus_counts, joint_count, joint_count])


def _average_cells(cells: list[Cell], trials: Trials) -> Cell:
    """Average each quantity over the subjects that have it, geometrically for b and η1 η2."""
    is_ratio = np.isin(get_quantity_names(trials), ["b", "eta_product"])
    trial_counts = np.array([cell.trial_counts for cell in cells])
    is_included = trial_counts > 0

    def compute_mean(arrays: list[Array]) -> Array:
        values = np.stack(arrays, axis=-2)
        with np.errstate(all="ignore"):
            transformed = np.where(is_ratio, np.log(values), values)
            mean = np.where(is_included, transformed, 0).sum(-2) / is_included.sum(0)
            return np.where(is_ratio, np.exp(mean), mean)

    fitted_counts = (np.array([cell.is_fitted for cell in cells]) & is_included).sum(0)
    return Cell(
        subject_index=-1,
        condition_index=cells[0].condition_index,
        stimulus_proportions=np.mean([cell.stimulus_proportions for cell in cells], axis=0),
        trial_counts=trial_counts.sum(0),
        observed=compute_mean([cell.observed for cell in cells]),
        predicted=compute_mean([cell.predicted for cell in cells]),
        expected=compute_mean([cell.expected for cell in cells]),
        simulated=compute_mean([cell.simulated for cell in cells]),
        is_fitted=is_group_fitted(fitted_counts, is_included.sum(0)),
        distance=float(np.mean([cell.distance for cell in cells])),
    )


def _tabulate_cell(
    cell: Cell, split: conditions.Conditions, bound_model: BoundModel, probability: float
) -> pd.DataFrame:
    trials = bound_model.trials
    status = NOT_REACHED if cell.distance > long_run.CONVERGENCE_TOLERANCE else TESTED
    subject: Any = None if cell.subject_index < 0 else trials.subjects[cell.subject_index]
    lower, upper = compute_interval(cell.predicted, probability)
    names = get_quantity_names(trials)
    proportions = cell.stimulus_proportions
    is_two_by_two = names[0] == "hit_rate"
    return pd.DataFrame(
        {
            "level": "group" if subject is None else "subject",
            "subject": pd.Series([subject] * len(names), dtype=object),
            "condition": split.labels[cell.condition_index],
            "P": proportions[0] if is_two_by_two else proportions.repeat(len(trials.responses)),
            "quantity": names,
            "n": cell.trial_counts.astype(int),
            "observed": cell.observed,
            "predicted": cell.predicted.mean(0),
            "lower": lower,
            "upper": upper,
            "simulated": cell.simulated,
            "expected": cell.expected,
            "status": np.where(cell.is_fitted, FITTED, status),
        }
    )


def _build_notes(
    bound_model: BoundModel, split: conditions.Conditions, table: pd.DataFrame
) -> list[str]:
    trials = bound_model.trials
    notes = [long_run.SELECTION_NOTE]
    if (table["level"] == "group").any():
        notes.append("A group row and its interval are for these subjects' mean, not a population.")
    if len(trials.stimuli) == len(trials.responses) == 2:
        notes.append(
            f"Hits and false alarms are the response {trials.responses[0]!r}, and P is the "
            f"proportion of the stimulus {trials.stimuli[0]!r}. b is read as if η were symmetric."
        )
    if (table["status"] == FITTED).any():
        notes.append(f"'{FITTED}': free parameters would match these rates whatever they were.")
    if bound_model.asymptotics is None:
        return [*notes, "This model has no theorem: predicted is its mean for these trials."]
    notes.append(
        "expected is the model's mean for the trials counted. The interval is the asymptote's, "
        "without the noise of the observed rate; check() allows for that."
    )
    if bound_model.learns_from_responses:
        notes.append(
            "predicted is approximate, the expected operator's root; simulated is the true mean."
        )
    if (table["status"] == NOT_REACHED).any():
        notes.append(
            f"'{NOT_REACHED}': by the fitted model, these trials are on average over "
            f"{long_run.CONVERGENCE_TOLERANCE} from the asymptote. Compare with expected."
        )
    if not split.is_independent:
        notes.append(
            "The stimuli are not independent, as the theorems assume: compare with expected."
        )
    return notes
