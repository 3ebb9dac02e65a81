"""The types that define a predictive check."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.types import Array

if TYPE_CHECKING:
    from bayes_models.evaluation.checks.subject import SubjectContext

# Values of the column `status`.
FITTED = "fitted, not tested"
TESTED = "tested"
# The condition code of a statistic that pools all conditions.
ALL_CONDITIONS = -1
# The minimum sample size of a response rate, and of a statistic that compares rates.
MIN_RATE_TRIALS = 5
MIN_CONTRAST_TRIALS = 20
TOO_FEW_TRIALS = "there are too few trials"


def is_group_fitted(fitted_count: Any, subject_count: Any) -> Any:
    """Whether the group's value is matched by construction, as most of its subjects' are."""
    return 2 * fitted_count > subject_count


class CheckNotApplicableError(Exception):
    """A check does not apply to a subject's trials. The message is a lowercase clause."""


class StatisticKey(NamedTuple):
    """The identity and metadata of one scalar component of a test statistic."""

    condition: int
    label: str
    x: float | None
    trial_count: int
    paper_value: float = np.nan
    is_fitted: bool = False
    confound: str = ""  # what else differs between the trials that the component compares

    @property
    def group_key(self) -> tuple[int, str, float | None]:
        """The fields on which components are matched across subjects."""
        return self.condition, self.label, self.x


class ResponseBatch(NamedTuple):
    """(replicate, trial) response codes, negative where the response is missing."""

    responses: NDArray
    # What later trials were conditioned on: `responses`, or one step ahead the observed ones.
    history: NDArray
    rewards: Array  # those that `history` earned; NaN if unknown


class TestStatistic(NamedTuple):
    """A vector statistic: `compute` returns (replicate, component), with a key per component."""

    keys: list[StatisticKey]
    compute: Callable[[ResponseBatch], Array]
    # For a long-run statistic, its value on whole blocks, which is what a fit can match.
    compute_on_whole_blocks: Callable[[ResponseBatch], Array] | None = None


class PaperClaim(NamedTuple):
    """A value that a theorem gives to some of a check's rows, whatever model was fitted."""

    statement: str
    labels: tuple[str, ...]  # prefixes of those rows' labels
    quantity: str  # what they measure, as a noun phrase
    # The data agree only if their interval lies within this distance of the value.
    margin: float
    is_upper_bound: bool = False
    source: str = "the paper's"


class Check(NamedTuple):
    """A named prediction, with a statistic builder for each type of response that it supports."""

    name: str
    title: str
    prediction: str
    description: str  # what is measured, for a reader who does not know the package
    build_choice_statistic: Callable[[SubjectContext], TestStatistic] | None
    build_rating_statistic: Callable[[SubjectContext], TestStatistic] | None = None
    x_label: str = ""  # the meaning of the table's `x` column
    y_label: str = ""  # the measured quantity, if the labels do not name it
    claim: PaperClaim | None = None
    depends_on_payoffs: bool = False
    note: str = ""

    def build_statistic(self, subject: SubjectContext) -> TestStatistic:
        """Build the subject's statistic, or raise `CheckNotApplicableError`."""
        has_ratings = subject.context.has_ratings
        build = self.build_rating_statistic if has_ratings else self.build_choice_statistic
        if build is None:
            raise CheckNotApplicableError(
                f"it needs a model of {'choices' if has_ratings else 'stated probabilities'}"
            )
        statistic = build(subject)
        if not statistic.keys:
            raise CheckNotApplicableError(TOO_FEW_TRIALS)
        return statistic
