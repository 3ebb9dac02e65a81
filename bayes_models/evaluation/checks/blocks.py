"""The variance of response rates over repetitions of a fixed block of trials (BLR 15-17)."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation.checks import counting
from bayes_models.evaluation.checks.base import (
    Check,
    CheckNotApplicableError,
    PaperClaim,
    ResponseBatch,
    StatisticKey,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import Codes
from bayes_models.evaluation.checks.rates import get_long_run_mask
from bayes_models.evaluation.checks.subject import SubjectContext

_MAX_BLOCK_LENGTH = 200
_MIN_BLOCK_COUNT = 8
_VARIANCE_LABEL = "variance / binomial"


def _find_period(events: Codes, session: NDArray) -> int:
    """Return the shortest period of `events` within sessions, or 0 if they are aperiodic."""
    for period in range(1, min(_MAX_BLOCK_LENGTH, len(events) // _MIN_BLOCK_COUNT) + 1):
        is_same_session = session[period:] == session[:-period]
        is_same_event = events[period:] == events[:-period]
        if is_same_session.mean() > 0.5 and is_same_event[is_same_session].all():
            return period
    return 0


def _build_block_variance(subject: SubjectContext) -> TestStatistic:
    events = (subject.stimulus + 1) * (subject.response_count + 1) + subject.feedback + 1
    keys = []
    index_matrices = []  # (block, presentation) trial indices, for each condition and stimulus
    for condition in np.unique(subject.condition):
        trial_indices = np.flatnonzero(subject.condition == condition)
        session = subject.session[trial_indices]
        period = _find_period(events[trial_indices], session)
        if period < 2:
            continue
        index_in_session = pd.Series(session).groupby(session).cumcount().to_numpy()
        block = np.cumsum(index_in_session % period == 0)
        is_long_run = get_long_run_mask(subject)[trial_indices]
        for stimulus in np.setdiff1d(subject.stimulus[trial_indices], -1):
            is_presented = subject.stimulus[trial_indices] == stimulus
            presentation_count = int(np.bincount(block, is_presented).max())
            # A block is complete if every presentation of the stimulus has a usable response.
            is_complete = np.bincount(block, is_presented & is_long_run) == presentation_count
            if is_complete.sum() >= _MIN_BLOCK_COUNT and presentation_count > 1:
                indices = trial_indices[is_presented & is_complete[block]]
                index_matrices.append(indices.reshape(-1, presentation_count))
                label = subject.context.stimulus_labels[stimulus]
                keys += [
                    StatisticKey(condition, f"{quantity}, {label}", None, indices.size, value)
                    for quantity, value in (("mean", np.nan), (_VARIANCE_LABEL, 1.0))
                ]
    if not keys:
        raise CheckNotApplicableError(
            "no block that shows a stimulus twice is repeated throughout a condition"
        )
    target_response = np.maximum(subject.correct_response, 0) * (subject.response_count > 2)

    def compute_moments(batch: ResponseBatch) -> Array:
        columns = []
        for indices in index_matrices:
            block_rates = (batch.responses[:, indices] == target_response[indices]).mean(-1)
            mean = block_rates.mean(1)
            binomial_variance = mean * (1 - mean) / indices.shape[1]
            columns += [mean, counting.divide_or_nan(block_rates.var(1, ddof=1), binomial_variance)]
        return np.column_stack(columns)

    return TestStatistic(keys, compute_moments)


BLOCK_VARIANCE = Check(
    "block_variance",
    "Variance between repeated blocks",
    "Rates vary between repeated blocks as the model says (BLR 17: at most binomially).",
    "How much a response rate varies between repetitions of one block of trials, relative to "
    "independent coin tosses (the binomial variance).",
    _build_block_variance,
    claim=PaperClaim(
        "Rates vary between repeated blocks no more than coin tosses would (equation 17).",
        (_VARIANCE_LABEL,),
        "the ratio of the variance to the binomial one",
        margin=0.5,
        is_upper_bound=True,
    ),
)
