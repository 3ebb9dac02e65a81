"""Properties of the trials that the checks share. None depends on the response values."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation import concepts
from bayes_models.evaluation.checks import counting, payoffs, reversals, schedules
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import formulas
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.capabilities import HasEvidence
from bayes_models.specification.hierarchy import get_formula
from bayes_models.trials import Trials, conditions, coordinates
from bayes_models.trials.answers import has_response_dependent_feedback
from bayes_models.trials.reward_schedule import (
    RewardSchedule,
    get_reward_values,
    has_rewards,
    infer_reward_schedule,
)

type Codes = NDArray[np.intp]
type Mask = NDArray[np.bool_]

_MAX_LABELED_STIMULI = 40
_MAX_UNBINNED_LEVELS = 20
_BIN_COUNT = 8
_RATIO_SCALE_NAME = "log-likelihood ratio"


def split_conditions(bound_model: BoundModel, by: conditions.By) -> conditions.Conditions:
    """Split the trials by `by`, by payoffs, and by the model's covariates that are blockwise."""
    trials = bound_model.trials
    formula_texts = filter(None, map(get_formula, bound_model.hierarchy.parameters.values()))
    covariates = [
        column for text in formula_texts for column in formulas.get_formula_columns("", text)
    ]
    blockwise_columns = conditions.find_blockwise_columns(trials) if covariates else {}
    columns = [column for column in covariates if column in blockwise_columns]
    columns += payoffs.find_payoff_columns(trials)
    if has_response_dependent_feedback(trials):
        # Change points in such feedback would select trials by their responses.
        table = trials.table
        no_values = table["feedback"].where(np.zeros(len(table), bool))
        table = table.assign(feedback=no_values, correct_response=no_values, reward=np.nan)
        trials = Trials(table, coordinates=())
    return conditions.split_conditions(trials, by, also=columns)


class Bins(NamedTuple):
    code: Codes  # (trial)
    centers: Array  # (bin)

    @classmethod
    def from_values(cls, values: Array) -> Bins:
        """Make a bin for each distinct value if there are few, and otherwise quantile bins."""
        levels, code = np.unique(values.round(9), return_inverse=True)
        if len(levels) > _MAX_UNBINNED_LEVELS:
            edges = np.quantile(values, np.arange(1, _BIN_COUNT) / _BIN_COUNT)
            code = np.searchsorted(edges, values)
        return cls.from_codes(values, code)

    @classmethod
    def from_codes(cls, values: NDArray, code: Codes) -> Bins:
        """Drop the empty bins, and center each of the others on the mean of its `values`."""
        code = np.unique(code, return_inverse=True)[1]
        return cls(code, np.bincount(code, values) / np.bincount(code))


class StimulusScale(NamedTuple):
    name: str
    values: Array | None  # (trial)


@dataclass(eq=False)
class CheckContext:
    """The trials of all subjects. Statistics use only the responses where `is_checked` is true."""

    bound_model: BoundModel
    conditions: conditions.Conditions
    is_checked: Mask
    is_one_step: bool = False
    is_prior: bool = False

    @property
    def is_completely_pooled(self) -> bool:
        """Whether subjects share all parameters, so that only the group's rows can be fitted."""
        bound_model = self.bound_model
        return bound_model.hierarchy.pooling == "complete" and len(bound_model.subjects) > 1

    @property
    def has_ratings(self) -> bool:
        """Whether the responses are stated probabilities rather than choices."""
        return not self.bound_model.predicts_choices

    @cached_property
    def correct_response(self) -> Codes:
        return schedules.infer_correct_responses(self.bound_model.trials)

    @cached_property
    def has_stimulus_labels(self) -> bool:
        """Whether all stimuli are labeled, with few enough labels to estimate rates for each."""
        trials = self.bound_model.trials
        if self.has_dependent_feedback and self._has_changing_answers():
            return False
        return bool((trials.stimulus >= 0).all()) and len(trials.stimuli) <= _MAX_LABELED_STIMULI

    def _has_changing_answers(self) -> bool:
        """Whether a subject's correct response to one label varies, as conditions then may not."""
        trials = self.bound_model.trials
        answers = pd.Series(trials.correct_response).where(trials.correct_response >= 0)
        return answers.groupby([trials.subject, trials.stimulus]).nunique().max() > 1

    @cached_property
    def has_dependent_feedback(self) -> bool:
        return has_response_dependent_feedback(self.bound_model.trials)

    @cached_property
    def rewards(self) -> Array:
        return reversals.get_observed_rewards(self.bound_model.trials)

    @cached_property
    def win_threshold(self) -> float | None:
        trials = self.bound_model.trials
        is_design = not self.bound_model.is_scored.any() and has_rewards(trials)
        return reversals.find_win_threshold(
            get_reward_values(trials) if is_design else self.rewards
        )

    @cached_property
    def model_schedule(self) -> RewardSchedule | None:
        """The rewards that the model's simulated responses earn, if it reads rewards."""
        return getattr(self.bound_model.inputs, "schedule", None)

    @cached_property
    def schedule(self) -> RewardSchedule | None:
        """The rewards of free replicates, or None if the task has none."""
        if self.win_threshold is None or self.is_one_step:
            return None
        return self.model_schedule or infer_reward_schedule(
            self.bound_model.trials, keeps_feedback=True
        )

    @property
    def requires_one_step(self) -> bool:
        """Whether free replicates would be given the outcomes of other responses than theirs."""
        trials = self.bound_model.trials
        if self.model_schedule is not None and has_rewards(trials):
            return False
        is_reward_only = self.win_threshold is not None and (trials.feedback < 0).all()
        return self.has_dependent_feedback or bool(is_reward_only)

    @cached_property
    def has_fixed_feedback(self) -> bool:
        """Whether every replicate is given the real feedback."""
        if self.has_dependent_feedback:
            return False
        if self.model_schedule is None or self.schedule is None or self.win_threshold is None:
            return True
        feedback = self.bound_model.trials.feedback
        table = self.schedule.table
        is_named = feedback[:, None] == np.arange(table.shape[1])
        is_known = (feedback[:, None] >= 0) & ~np.isnan(table)
        return bool(((table > self.win_threshold) == is_named)[is_known].all())

    @cached_property
    def presentations(self) -> Codes:
        """A code for each sequence of presentations of one stimulus to one subject."""
        return reversals.encode_presentations(
            self.bound_model.trials, self.bound_model.is_run_start
        )

    @cached_property
    def reversals(self) -> reversals.Runs | None:
        return reversals.find_reversals(self.bound_model.trials, self.bound_model.is_run_start)

    @cached_property
    def payoff_codes(self) -> Codes:
        return payoffs.encode_payoffs(self.bound_model.trials, self.conditions.code)

    @cached_property
    def stimulus(self) -> Codes:
        """The stimulus codes or, for unlabeled stimuli, the correct responses."""
        if self.has_stimulus_labels:
            return self.bound_model.trials.stimulus.astype(np.intp)
        return self.correct_response

    @cached_property
    def stimulus_labels(self) -> tuple:
        return (
            self.bound_model.trials.stimuli
            if self.has_stimulus_labels
            else self.bound_model.trials.responses
        )

    @cached_property
    def stimulus_strata(self) -> Codes:
        """Codes of the trials with like stimuli: equal labels, and equal bins of their scale."""
        bins = self.stimulus_bins
        strata = self.stimulus + 1
        if bins is not None:
            strata = strata * len(bins.centers) + bins.code
        return np.unique(strata, return_inverse=True)[1]

    @cached_property
    def correct_counts(self) -> Array:
        """(condition, response): the number of trials on which the response is correct."""
        return counting.count_responses(
            self.conditions.code,
            self.correct_response,
            len(self.conditions.labels),
            max(len(self.bound_model.trials.responses), 1),
        )[0]

    @cached_property
    def base_rates(self) -> Array:
        """(condition): P, the proportion of all trials whose correct response is the first."""
        return (self.correct_counts[:, 0] + 0.5) / (self.correct_counts.sum(1) + 1)

    @cached_property
    def feedback_types(self) -> NDArray:
        """(subject, condition): see `schedules.classify_feedback`."""
        return schedules.classify_feedback(
            self.bound_model.trials, self.correct_response, self.conditions.code
        )

    @cached_property
    def segments(self) -> schedules.Segments:
        return schedules.find_segments(
            self.bound_model.trials, self.conditions.code, self.bound_model.is_run_start
        )

    @cached_property
    def counts_presentations(self) -> bool:
        """Whether stimuli are learned afresh from rewards, so that time is counted for each."""
        trials = self.bound_model.trials
        is_reset = self.bound_model.is_run_start.sum() > len(trials.subjects)
        return bool(is_reset and self.win_threshold is not None and len(trials.stimuli) > 1)

    @cached_property
    def time_bins(self) -> Bins:
        """Bins of the trial number within a segment, narrowest early, where learning is fastest."""
        if self.counts_presentations:
            counts = pd.Series(self.presentations).groupby(self.presentations).cumcount().to_numpy()
            edges = np.unique(np.geomspace(1, np.quantile(counts, 0.95) + 1, 12).round())
            return Bins.from_codes(counts + 1, np.searchsorted(edges, counts, "right"))
        offset, length, _ = self.segments
        edges = np.quantile(length, 0.75) * (np.arange(1, _BIN_COUNT) / _BIN_COUNT) ** 2
        return Bins.from_codes(offset + 1, np.searchsorted(np.maximum(edges, 10), offset, "right"))

    @cached_property
    def experiment_bins(self) -> Bins:
        """Bins of the trial number within a subject, over all sessions and conditions."""
        subject = self.bound_model.trials.subject
        return Bins.from_values(pd.Series(subject).groupby(subject).cumcount().to_numpy() + 1.0)

    @cached_property
    def log_likelihood_ratio(self) -> Array | None:
        try:
            return concepts.compute_likelihood_axis(Posterior(self.bound_model, xr.DataTree()))
        except InputError:
            return None

    @cached_property
    def stimulus_scale(self) -> StimulusScale:
        """The stimulus coordinate if there is exactly one, or else the log-likelihood ratio."""
        trials = self.bound_model.trials
        names = getattr(self.bound_model.model, "coordinates", None) or trials.coordinates
        with suppress(InputError):
            points, dimensions = coordinates.get_trial_coordinates(names, trials)
            if len(dimensions) == 1:
                return StimulusScale(dimensions[0], points[:, 0])
        return StimulusScale(_RATIO_SCALE_NAME, self.log_likelihood_ratio)

    @cached_property
    def stimulus_bins(self) -> Bins | None:
        values = self.stimulus_scale.values
        if values is None or len(np.unique(values)) < 3:
            return None
        # An estimated log-likelihood ratio can put many stimuli in two tight clusters.
        is_estimated = self.stimulus_scale.name == _RATIO_SCALE_NAME
        if is_estimated and np.count_nonzero(np.histogram(values, _MAX_UNBINNED_LEVELS)[0]) < 3:
            return None
        return Bins.from_values(values)

    @cached_property
    def bayesian_log_odds(self) -> Array:
        """Posterior log odds. Without a `prior_log_odds` column, the prior is the base rate."""
        trials = self.bound_model.trials
        model = self.bound_model.model
        assert isinstance(model, HasEvidence)
        log_ratio, prior_log_odds = model.compute_evidence(trials)
        if "prior_log_odds" in trials.table:
            return log_ratio + prior_log_odds
        return log_ratio + np.log(self.base_rates / (1 - self.base_rates))[self.conditions.code]

    @cached_property
    def log_odds_bins(self) -> Bins:
        return Bins.from_values(self.bayesian_log_odds)
