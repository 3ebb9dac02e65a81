"""Judge whether the data agree with a theorem's value, whatever model was fitted."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from bayes_models.evaluation.checks.base import Check, PaperClaim
from bayes_models.evaluation.checks.tabulation import GROUP, SUBJECT
from bayes_models.evaluation.stratified import MIN_POPULATION_SIZE
from bayes_models.evaluation.wording import format_estimate

AGREES = "agrees"
DISAGREES = "disagrees"
SOME_DISAGREE = "some subjects disagree"
UNDECIDED = "undecided"
CONFOUNDED = "confounded"
SIGNIFICANCE_LEVEL = 0.05
# For all of the subjects' rows together.
_SUBJECT_SIGNIFICANCE_LEVEL = 0.01
# Replicates share one sequence of stimuli, whereas a theorem's value is a mean over sequences. For
# the operator at P = 1/2, the variance between sequences adds up to half to that of a rate.
_SEQUENCE_INFLATION = 1.25


class PaperVerdict(NamedTuple):
    """Columns of the table of verdicts. The defaults are those of a check without a claim."""

    paper_claim: str = ""
    paper_verdict: str = ""
    paper: float = np.nan
    estimate: float = np.nan
    estimate_lower: float = np.nan
    estimate_upper: float = np.nan
    paper_sentence: str = ""


def select_claim_rows(check: Check, rows: pd.DataFrame) -> pd.DataFrame:
    """Select the rows to which the check's claim gives a value."""
    return rows[rows["label"].str.startswith(check.claim.labels)] if check.claim else rows[:0]


def judge_paper(
    check: Check, rows: pd.DataFrame, attributes: dict[Any, Any]
) -> tuple[PaperVerdict, list[str]]:
    """Return the verdict on one check's rows, and its caveats."""
    claim = check.claim
    rows = select_claim_rows(check, rows)
    if claim is None or rows.empty:
        return PaperVerdict(), []
    subject_rows = rows[rows["level"] == SUBJECT]
    subject_rows = subject_rows.assign(
        observed_se=_SEQUENCE_INFLATION * subject_rows["observed_se"]
    )
    main_rows = _add_intervals(rows[rows["level"] == GROUP], subject_rows)
    # A positive gap means that the interval excludes the paper's value.
    gaps = _compute_gaps(main_rows["estimate_lower"], main_rows["estimate_upper"], main_rows, claim)
    row = next(main_rows.iloc[[int(np.argmax(gaps))]].itertuples())
    reaches = _compute_gaps(
        main_rows["estimate_upper"], main_rows["estimate_lower"], main_rows, claim
    )
    disagreeing_count = _count_disagreeing_subjects(subject_rows, claim)
    subject_count = subject_rows["subject"].nunique()
    criteria = {
        CONFOUNDED: (main_rows["confound"] != "").any(),
        DISAGREES: gaps.max() > 0,
        SOME_DISAGREE: disagreeing_count > 0,
        AGREES: reaches.max() <= claim.margin,
        UNDECIDED: True,
    }
    verdict = next(name for name, is_met in criteria.items() if is_met)
    sentence = _describe_verdict(verdict, claim, row, len(main_rows))
    if disagreeing_count and subject_count > 1 and verdict != CONFOUNDED:
        sentence += (
            f" Taken one at a time, {disagreeing_count} of the {subject_count} subjects clearly "
            f"depart{'s' * (disagreeing_count == 1)} from it."
        )
    record = PaperVerdict(
        claim.statement,
        verdict,
        row.paper,
        row.observed,
        row.estimate_lower,
        row.estimate_upper,
        sentence,
    )
    return record, _list_caveats(check, verdict, row, attributes)


def _add_intervals(group_rows: pd.DataFrame, subject_rows: pd.DataFrame) -> pd.DataFrame:
    """Return the group's rows, or one subject's, with simultaneous (Bonferroni) intervals."""
    rows = group_rows if len(group_rows) else subject_rows
    keys = ["condition", "label"]
    variances = (subject_rows["observed_se"] ** 2).groupby([subject_rows[key] for key in keys])
    totals = variances.agg(["size", "sum"]).loc[pd.MultiIndex.from_frame(rows[keys])]
    subject_counts = totals["size"].to_numpy()
    probability = 1 - SIGNIFICANCE_LEVEL / 2 / len(rows)
    # One subject's standard error is from the replicates, and so has no degrees of freedom.
    degrees_of_freedom = np.where(subject_counts > 1, subject_counts - 1, np.inf)
    half_width = stdtrit(degrees_of_freedom, probability) * rows["observed_se"]
    # A few subjects may by chance agree more closely than the noise of their responses allows.
    noise_width = ndtri(probability) * np.sqrt(totals["sum"].to_numpy()) / subject_counts
    half_width = np.maximum(half_width, noise_width * (subject_counts < MIN_POPULATION_SIZE))
    return rows.assign(
        estimate_lower=rows["observed"] - half_width, estimate_upper=rows["observed"] + half_width
    )


def _compute_gaps(
    above: pd.Series, below: pd.Series, rows: pd.DataFrame, claim: PaperClaim
) -> pd.Series:
    """Return how far `above` exceeds the paper's value, or `below` falls short of it."""
    excess = above - rows["paper"]
    return excess if claim.is_upper_bound else np.maximum(excess, rows["paper"] - below)


def _count_disagreeing_subjects(rows: pd.DataFrame, claim: PaperClaim) -> int:
    half_width = ndtri(1 - _SUBJECT_SIGNIFICANCE_LEVEL / 2 / len(rows)) * rows["observed_se"]
    gaps = _compute_gaps(rows["observed"] - half_width, rows["observed"] + half_width, rows, claim)
    return rows.loc[gaps > 0, "subject"].nunique()


def _describe_verdict(verdict: str, claim: PaperClaim, row: Any, row_count: int) -> str:
    value = f"{claim.source} {'limit' if claim.is_upper_bound else 'value'} of {row.paper:g}"
    conclusion = {
        AGREES: f"The data agree with {value}",
        DISAGREES: f"The data disagree with {value}",
        SOME_DISAGREE: f"The group's mean is compatible with {value}, but not every subject is",
        UNDECIDED: f"The data are too imprecise to confirm or refute {value}",
        CONFOUNDED: f"The data cannot test {value}",
    }[verdict]
    estimate = format_estimate(row.observed, row.estimate_lower, row.estimate_upper)
    sentence = f"{conclusion}: {claim.quantity} is {estimate}"
    if row_count > 1:
        condition_phrase = "" if row.condition == "all" else f" for {row.condition}"
        sentence += f"{condition_phrase}, the least favourable of {row_count} estimates"
    return f"{sentence}."


def _list_caveats(check: Check, verdict: str, row: Any, attributes: dict[Any, Any]) -> list[str]:
    caveats = []
    if verdict == CONFOUNDED:
        caveats.append(
            "The conditions that it compares also differ in their payoffs, which move the bias too."
        )
    elif check.depends_on_payoffs and attributes.get("has_unequal_payoffs"):
        caveats.append("The paper's value is tested only between conditions with equal payoffs.")
    if verdict in (DISAGREES, SOME_DISAGREE):
        is_predicted = (row.predicted - row.paper) / (row.observed - row.paper or np.inf) > 0.5
        if attributes.get("has_theorem") and is_predicted:
            caveats.append(
                f"The fitted model itself gives {format_estimate(row.predicted)} on these trials. "
                "The paper's value is for the long run, and these data cannot exclude subjects who "
                "would reach it in much longer blocks."
            )
        if not attributes.get("has_independent_stimuli", True) and check.name != "block_variance":
            caveats.append("The paper's value assumes independent stimuli, which these are not.")
    return caveats
