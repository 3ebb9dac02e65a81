"""The theorems' rates for one subject in one condition, and how far the trials are from them."""

import math

import numpy as np
from numpy.typing import NDArray

from bayes_models import theory
from bayes_models.common.types import Array
from bayes_models.compiler.replay_kernel import ReplayOutput
from bayes_models.compiler.runs import Runs
from bayes_models.evaluation import identification
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.capabilities import HasContingentRates, MeanUpdate
from bayes_models.trials import Trials

CONVERGENCE_TOLERANCE = 0.02
SELECTION_NOTE = (
    "Long-run rates count the second half of each block of a condition, for every subject and "
    "whatever was fitted."
)
_MEDIAN_DRAW_COUNT = 200
_SIMULATED_TRIAL_COUNT = 4000
# The approximate root takes the mean rates of at most this many cells.
_MAX_CELL_COUNT = 1000


def get_quantity_names(trials: Trials) -> list[str]:
    if len(trials.stimuli) == len(trials.responses) == 2:
        return ["hit_rate", "false_alarm_rate", "b", "eta_product"]
    return [
        f"p({response}|{stimulus})" for stimulus in trials.stimuli for response in trials.responses
    ]


def compute_quantities(rates: Array, smoothed_counts: Array | None = None) -> Array:
    """Return (..., quantity) from (..., stimulus, response) `rates`.

    A 2 by 2 table also gives b (BLR 10) and η1 η2 (BLR 9), from `smoothed_counts` if not None.
    """
    if rates.shape[-2:] != (2, 2):
        return rates.reshape(*rates.shape[:-2], -1)
    frequencies = rates if smoothed_counts is None else smoothed_counts
    with np.errstate(all="ignore"):
        first_odds, second_odds = np.moveaxis(frequencies[..., 1] / frequencies[..., 0], -1, 0)
        bias = np.sqrt(first_odds * second_odds)
        eta_product = first_odds / second_odds
    return np.stack([rates[..., 0, 0], rates[..., 1, 0], bias, eta_product], axis=-1)


def compute_median_effects(posterior: Posterior) -> list[Array]:
    """Return each subject's median effects. Each is a drawn value, so an indicator stays 0 or 1."""
    return [
        np.quantile(effects, 0.5, axis=0, method="lower")
        for effects in posterior.compute_effects(_MEDIAN_DRAW_COUNT)
    ]


def compute_long_run_rates(
    bound_model: BoundModel, effects: Array, subject: int, trial_indices: NDArray[np.intp]
) -> Array:
    """Return (draw, stimulus, response) rates, with lapses, at these trials' frequencies."""
    asymptotics = bound_model.asymptotics
    assert asymptotics is not None
    update = asymptotics.compute_mean_update(effects, subject, trial_indices)
    return _apply_lapses(asymptotics.compute_asymptote(effects, subject, update), update)


def _apply_lapses(state: Array, update: MeanUpdate) -> Array:
    lapse = update.lapse[:, None]
    return (1 - lapse.sum(-1, keepdims=True)) * state + lapse


def compute_contingent_rates(
    bound_model: BoundModel,
    effects: Array,
    subject: int,
    trial_indices: NDArray[np.intp],
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the expected operator's root, and the mean of a long simulation that starts there."""
    model = bound_model.model
    assert isinstance(model, HasContingentRates)
    asymptotics = bound_model.asymptotics
    assert asymptotics is not None
    trials = bound_model.trials
    draw_count = len(effects)
    cells = np.unique(bound_model.design_matrices.cell[trial_indices])
    thinned_cells = cells[:: math.ceil(len(cells) / _MAX_CELL_COUNT)]
    values = bound_model.compute_values(effects, subject, thinned_cells)
    theta, phi = (
        np.broadcast_to(table.mean(1), (draw_count, 2, 2))
        for table in model.compute_rate_tables(values, np)
    )
    stimulus = trials.stimulus[trial_indices]
    first_proportion = np.clip(np.mean(stimulus == 0), 1e-6, 1 - 1e-6)
    root = theory.approximate_contingent_asymptote(theta, phi, first_proportion).state
    # The root assumes truthful feedback on every trial.
    root = np.where((trials.feedback[trial_indices] == stimulus).mean() > 0.99, root, np.nan)
    update = asymptotics.compute_mean_update(effects, subject, trial_indices)
    bound_likelihood = bound_model.bound_likelihood
    # Under trial-wise covariates the kernel computes the model's initial state instead.
    start = np.where(np.isnan(root), asymptotics.compute_asymptote(effects, subject, update), root)
    parameters = bound_likelihood.join_parts(
        bound_likelihood.compute_parts(effects, subject) | {"start": start[:, None]}, draw_count
    )
    sampled_indices = rng.choice(trial_indices, _SIMULATED_TRIAL_COUNT)
    steps = np.arange(_SIMULATED_TRIAL_COUNT)
    runs = Runs(sampled_indices, np.zeros_like(steps), steps == 0, np.zeros_like(steps))
    noise = rng.random((draw_count, _SIMULATED_TRIAL_COUNT, 1))
    responses = bound_likelihood.likelihood.replay(ReplayOutput.OUTCOMES, parameters, runs, noise)
    is_after_burn_in = steps > _SIMULATED_TRIAL_COUNT / 5
    is_counted = (trials.stimulus[sampled_indices] == np.arange(2)[:, None]) & is_after_burn_in
    with np.errstate(invalid="ignore"):
        second_rate = responses @ is_counted.T / is_counted.sum(1)
    return _apply_lapses(root, update), np.stack([1 - second_rate, second_rate], axis=-1)


def flag_free_quantities(
    bound_model: BoundModel, effects: Array, subject: int, trial_indices: list[NDArray[np.intp]]
) -> NDArray[np.bool_]:
    """Return (condition, quantity): whether the theorem's parameters can give it any value.

    `effects` is one draw. `trial_indices` has an array for each condition.
    """
    condition_count = len(trial_indices)
    perturbed = identification.perturb_effects(bound_model, effects)
    condition_rates = [
        compute_long_run_rates(bound_model, perturbed, subject, indices)
        for indices in trial_indices
    ]
    rates = np.stack(condition_rates, axis=1)
    log_rates = np.log(rates + 1e-300)
    jacobian = identification.compute_finite_differences(
        log_rates - log_rates.mean(-1, keepdims=True)
    )
    _, singular_values, basis = np.linalg.svd(
        jacobian.reshape(len(jacobian), -1), full_matrices=False
    )
    basis = basis[singular_values > 1e-5]
    # Each quantity is a contrast of log rates, and is fitted if `basis` spans that contrast.
    stimulus_count, response_count = rates.shape[2:]
    # The basis is centered over responses, so its entries are its products with the contrasts.
    projections = basis.reshape(len(basis), condition_count, stimulus_count * response_count)
    squared_norms = np.full(projections.shape[-1], 1 - 1 / response_count)
    if stimulus_count == response_count == 2:
        hit = projections[..., 0]
        false_alarm = projections[..., 2]
        projections = np.stack([hit, false_alarm, hit + false_alarm, hit - false_alarm], axis=-1)
        squared_norms = np.array([0.5, 0.5, 1, 1])
    return (projections**2).sum(0) > 0.999 * squared_norms


def compute_asymptote_distances(
    bound_model: BoundModel, effects: Array, subject: int, condition: NDArray[np.intp]
) -> Array:
    """Return the distance of the expected state from its condition's asymptote, on each trial.

    `effects` is one draw, and `condition` has the subject's trials. Without a theorem it is 0.
    """
    asymptotics = bound_model.asymptotics
    subject_slice = bound_model.trials.get_subject_slice(subject)
    distances = np.zeros(len(condition))
    if asymptotics is None:
        return distances
    initial_state = asymptotics.compute_start(effects[None], subject)[0]
    is_run_start = bound_model.is_run_start[subject_slice]
    stimulus = bound_model.trials.stimulus[subject_slice]
    asymptotes = {}
    retentions = {}
    for code in np.unique(condition):
        trial_indices = subject_slice.start + np.flatnonzero(condition == code)
        update = asymptotics.compute_mean_update(effects[None], subject, trial_indices)
        asymptotes[code] = asymptotics.compute_asymptote(effects[None], subject, update)[0]
        retentions[code] = update.keep[0]
    segment_starts = np.flatnonzero(is_run_start | (np.diff(condition, prepend=-1) != 0))
    state = initial_state
    for start, stop in zip(segment_starts, [*segment_starts[1:], len(condition)], strict=True):
        asymptote = asymptotes[condition[start]]
        retention = retentions[condition[start]]
        deviation = (initial_state if is_run_start[start] else state) - asymptote
        segment_stimulus = stimulus[start:stop]
        decay = retention[segment_stimulus] ** np.arange(stop - start)
        distances[start:stop] = abs(deviation).max(-1)[segment_stimulus] * decay
        state = asymptote + deviation * retention[:, None] ** (stop - start)
    return distances
