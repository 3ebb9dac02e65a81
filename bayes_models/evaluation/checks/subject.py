"""One subject's trials and effects, from which the checks build their statistics."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation import long_run
from bayes_models.evaluation.checks import counting
from bayes_models.evaluation.checks.base import CheckNotApplicableError
from bayes_models.evaluation.checks.context import CheckContext, Codes, Mask
from bayes_models.evaluation.checks.leverage import ScoreRegression

_MIN_LONG_RUN_TRIALS = 10


class SubjectContext:
    """One subject's slice of a `CheckContext`, with draws of the subject's effects."""

    def __init__(
        self, context: CheckContext, index: int, effects: Array, median_effects: Array
    ) -> None:
        trials = context.bound_model.trials
        self.context = context
        self.index = index
        self.effects = effects
        self.median_effects = median_effects
        self.trial_slice = trials.get_subject_slice(index)
        self.condition = context.conditions.code[self.trial_slice]
        self.is_checked = context.is_checked[self.trial_slice]
        self.correct_response = context.correct_response[self.trial_slice]
        self.stimulus = context.stimulus[self.trial_slice]
        self.feedback = trials.feedback[self.trial_slice]
        self.session = trials.session[self.trial_slice]
        self.condition_count = len(context.conditions.labels)
        self.response_count = len(trials.responses)

    @cached_property
    def condition_offsets(self) -> dict[int, Codes]:
        """The indices, among the subject's trials, of each condition's trials."""
        return pd.Series(self.condition).groupby(self.condition).indices

    @cached_property
    def is_in_second_half(self) -> Mask:
        """The checked trials in the second half of a block, which long-run rates count.

        A selection by the fitted learning rate would drop the subjects who ignore the stimulus
        probabilities, who are those that refute the theorems.
        """
        offset, length, _ = self.context.segments
        return self.is_checked & (2 * offset[self.trial_slice] + 1 >= length[self.trial_slice])

    @cached_property
    def is_long_run(self) -> Mask:
        """`is_in_second_half`, in the conditions that have enough such trials for a check."""
        mask = self.is_in_second_half
        return mask & (np.bincount(self.condition, mask) >= _MIN_LONG_RUN_TRIALS)[self.condition]

    @cached_property
    def score_regression(self) -> ScoreRegression | None:
        """None if no parameter was fitted to choices."""
        context = self.context
        has_effects = context.bound_model.hierarchy.effect_count > 0
        has_score = has_effects and not context.is_prior and not context.has_ratings
        return ScoreRegression(self) if has_score else None

    @cached_property
    def is_quantity_fitted(self) -> Mask:
        context = self.context
        return self.flag_fitted_quantities(
            self.stimulus, len(context.stimulus_labels), context.has_stimulus_labels
        )

    def flag_fitted_quantities(
        self, stimulus: NDArray, stimulus_count: int, has_labels: bool
    ) -> Mask:
        """Return (condition, quantity): the long-run quantities that a fit matches for any data.

        They are those to which the theorem can give any value, or that the score explains.
        """
        bound_model = self.context.bound_model
        is_fitted = np.zeros((self.condition_count, stimulus_count * self.response_count), bool)
        regression = self.score_regression
        if regression is None:
            return is_fitted
        for condition, offsets in self.condition_offsets.items():
            counts = counting.count_responses(
                stimulus[offsets],
                regression.batch.responses[:, offsets],
                stimulus_count,
                self.response_count,
            )
            rates = counting.divide_or_nan(counts, counts.sum(-1, keepdims=True))
            values = long_run.compute_quantities(rates, counts + 0.5)
            if stimulus_count == self.response_count == 2:
                values[:, 2:] = np.log(values[:, 2:])
            is_fitted[condition] = regression.explains(values)
        if has_labels and bound_model.asymptotics is not None:
            trial_indices = [
                self.trial_slice.start + offsets for offsets in self.condition_offsets.values()
            ]
            is_fitted[list(self.condition_offsets)] |= long_run.flag_free_quantities(
                bound_model, self.median_effects, self.index, trial_indices
            )
        return is_fitted

    def validate_fixed_feedback(self) -> None:
        """Raise `CheckNotApplicableError` if other responses would have had other feedback."""
        if not self.context.has_fixed_feedback:
            raise CheckNotApplicableError("the feedback depends on the response")

    def group_trials(
        self, mask: Mask, *factors: tuple[NDArray, int], min_trials: int
    ) -> counting.TrialGroups:
        """Group the trials in `mask` by condition, and then by `factors`."""
        return counting.group_trials(
            mask, (self.condition, self.condition_count), *factors, min_trials=min_trials
        )

    def lag_values(self, values: NDArray, lag: int) -> NDArray:
        """Shift `values` by `lag` trials along the last axis, with -1 across session boundaries."""
        lagged = np.full_like(values, -1)
        lagged[..., lag:] = values[..., :-lag]
        lagged[..., lag + np.flatnonzero(self.session[lag:] != self.session[:-lag])] = -1
        return lagged
