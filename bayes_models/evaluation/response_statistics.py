"""d′, the threshold and the point of subjective equality of a model's predicted responses.

Each is computed as it would be from data, with the predicted probabilities in place of the
responses. They therefore exist for every model of two responses.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, ndtri
from scipy.stats import norm

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation.lapse_free import LapseFreeModel
from bayes_models.evaluation.reference_grid import GridPoint
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import NOVICE, Draws, append_novice
from bayes_models.trials import coordinates
from bayes_models.trials.answers import get_target_responses

DEFINITIONS = {
    "d_prime": "d′ is z(hit rate) - z(false-alarm rate)",
    "pse": "The point of subjective equality is the 50% point of a cumulative normal",
    "threshold": "The threshold is the 75% point less the 50% point of a cumulative normal",
}
_MAX_BIN_COUNT = 100
_DRAW_COUNT_RANGE = (200, 1000)
# Trials times draws in all replays, and binned probabilities in memory.
_MAX_REPLAY_SIZE = 200_000_000
_MAX_VALUE_COUNT = 5_000_000
_MAX_ITERATION_COUNT = 60
# The normal distribution function rounds to 1 beyond this.
_MAX_Z = 7.5


class ResponseStatistic:
    labels: Sequence[str] = ("",)

    def __init__(self, bound_model: BoundModel, name: str) -> None:
        if not bound_model.predicts_choices or len(bound_model.trials.responses) != 2:
            raise InputError(f"{name!r} needs a model of choices between two responses.")
        self.name = name
        self.note = (
            f"{DEFINITIONS[name]} of the responses that the model predicts on these trials, "
            "without lapses."
        )
        self._lapse_free = LapseFreeModel(bound_model)
        if name == "d_prime":
            self._bin = _get_categories(bound_model)
            self._intensity = self._bin.astype(float)
        else:
            self._intensity = _get_intensities(bound_model, name)
            self._bin = _assign_bins(self._intensity)

    def get_max_draw_count(self, point_groups: Sequence[Sequence[GridPoint]]) -> int:
        typical_subject_count = sum(points[0].subject is None for points in point_groups)
        replayed_trial_count = len(self._bin) * max(typical_subject_count, 1)
        return int(np.clip(_MAX_REPLAY_SIZE // replayed_trial_count, *_DRAW_COUNT_RANGE))

    def compute_draws(self, draws: Draws, points: Sequence[GridPoint]) -> Array:
        bin_count = self._bin.max() + 1
        draw_count = len(next(iter(draws.values())))
        chunk_size = max(1, _MAX_VALUE_COUNT // (draw_count * bin_count))
        chunks = [points[start : start + chunk_size] for start in range(0, len(points), chunk_size)]
        statistics = [self._compute_statistics(draws, chunk, bin_count) for chunk in chunks]
        return np.concatenate(statistics, axis=1)[..., None]

    def _compute_statistics(
        self, draws: Draws, points: Sequence[GridPoint], bin_count: int
    ) -> Array:
        indicators = self._build_indicators(points, bin_count)
        shape = (len(points), bin_count)
        counts = indicators.sum(0).reshape(shape)
        with np.errstate(all="ignore"):
            sums = self._sum_probabilities(draws, points[0], indicators)
            rates = sums.reshape(-1, *shape) / counts
            if self.name == "d_prime":
                z = np.clip(ndtri(np.minimum(rates, 1)), -_MAX_Z, _MAX_Z)
                return z[..., 1] - z[..., 0]
            intensities = (self._intensity @ indicators).reshape(shape) / counts
            mean, sd = fit_cumulative_normal(intensities, rates, counts)
        return mean if self.name == "pse" else abs(sd) * ndtri(0.75)

    def _build_indicators(self, points: Sequence[GridPoint], bin_count: int) -> sparse.csr_array:
        """Return (trial, point * bin): 1 where a trial belongs to a point and a bin."""
        selections = [
            indices[self._bin[indices] >= 0] for indices in map(GridPoint.find_trials, points)
        ]
        rows = np.concatenate(selections)
        point_index = np.repeat(np.arange(len(points)), [*map(len, selections)])
        return sparse.csr_array(
            (np.ones(len(rows)), (rows, point_index * bin_count + self._bin[rows])),
            shape=(len(self._bin), len(points) * bin_count),
        )

    def _sum_probabilities(
        self, draws: Draws, point: GridPoint, indicators: sparse.csr_array
    ) -> Array:
        """Return (draw, point * bin) sums of the second response's probability."""
        bound_model = self._lapse_free.bound_model
        effects = self._lapse_free.convert_effects(point.compute_effects(draws))
        sums = np.zeros((len(effects), indicators.shape[1]))
        for subject in np.unique(bound_model.trials.subject[indicators.nonzero()[0]]).tolist():
            subject_indicators = indicators[bound_model.trials.get_subject_slice(subject)]
            subject_effects = effects
            if point.subject is None and NOVICE in draws:
                # A typical subject starts as the one whose trials are replayed did.
                subject_effects = append_novice(effects, draws[NOVICE][:, subject])
            sums += np.concatenate(
                [
                    bound_model.compute_probabilities(chunk, subject)[..., 1] @ subject_indicators
                    for chunk in bound_model.split_draws(subject_effects, subject, 2)
                ]
            )
        return sums


def _get_categories(bound_model: BoundModel) -> NDArray:
    """Return each trial's correct response, or failing that which of two stimuli it has."""
    trials = bound_model.trials
    for codes in (get_target_responses(trials), trials.stimulus):
        if np.unique(codes[codes >= 0]).tolist() == [0, 1]:
            return codes
    raise InputError("'d_prime' needs two stimuli, or a correct response on the trials.")


def _get_intensities(bound_model: BoundModel, name: str) -> Array:
    trials = bound_model.trials
    if specification := getattr(bound_model.model, "coordinates", None) or trials.coordinates:
        points = coordinates.get_trial_coordinates(specification, trials)
        if len(points.dimensions) == 1:
            return points.values[:, 0]
    elif len(trials.stimuli) > 2 and not any(isinstance(label, str) for label in trials.stimuli):
        return trials.table["stimulus"].to_numpy(float, na_value=np.nan)
    raise InputError(
        f"{name!r} needs stimuli on exactly one numeric dimension. Name it with "
        "read_trials(..., coordinates=), or use 'd_prime'."
    )


def _assign_bins(intensities: Array) -> NDArray:
    """Return a bin for each distinct intensity, or quantile bins if there are many; -1 for NaN."""
    is_known = ~np.isnan(intensities)
    edges = np.unique(intensities[is_known])
    if len(edges) > _MAX_BIN_COUNT:
        edges = np.quantile(intensities[is_known], np.arange(_MAX_BIN_COUNT) / _MAX_BIN_COUNT)
    return np.where(is_known, np.searchsorted(edges, intensities, "right") - 1, -1)


def fit_cumulative_normal(intensities: Array, rates: Array, counts: Array) -> tuple[Array, Array]:
    """Return the maximum-likelihood mean and signed sd, over the last axis, by Fisher scoring."""
    rates = np.where(counts > 0, rates, 0.0)
    intensities = np.where(counts > 0, intensities, 0.0)
    center = (counts * intensities).sum(-1) / counts.sum(-1)
    x = intensities - center[..., None]
    intercept = np.zeros(rates.shape[:-1])
    slope = np.zeros(rates.shape[:-1])
    for _ in range(_MAX_ITERATION_COUNT):
        z = np.clip(intercept[..., None] + slope[..., None] * x, -_MAX_Z, _MAX_Z)
        density = norm.pdf(z)
        predicted = ndtr(z)
        factor = counts * density / (predicted * (1 - predicted))
        scores = factor * (rates - predicted)
        weights = factor * density
        weighted_mean = (weights * x).sum(-1) / weights.sum(-1)
        deviations = x - weighted_mean[..., None]
        slope_step = (scores * deviations).sum(-1) / (weights * deviations**2).sum(-1)
        intercept_step = scores.sum(-1) / weights.sum(-1) - slope_step * weighted_mean
        intercept += intercept_step
        slope += slope_step
        if not (abs(intercept_step) + abs(slope_step) * abs(x).max(-1) > 1e-9).any():
            break
    slope = np.where((counts > 0).sum(-1) > 1, slope, np.nan)
    return center - intercept / slope, 1 / slope
