"""Summarize each check of a table as two verdicts: on the fitted model, and on the paper."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.evaluation.checks import paper
from bayes_models.evaluation.checks.base import FITTED, Check
from bayes_models.evaluation.checks.registry import CHECKS
from bayes_models.evaluation.checks.tabulation import GROUP, OVERALL
from bayes_models.evaluation.intervals import PROBABILITY, attach_metadata
from bayes_models.evaluation.wording import format_estimate

HOLDS = "holds"
FAILS = "fails"
SIGNIFICANCE_LEVEL = 0.01
_COLUMNS = [
    *("check", "prediction", "verdict", "p_value", "sentence"),
    *("title", "description", "p_is_bound", "misfit", "model_sentence"),
    *paper.PaperVerdict._fields,
    "caveat",
]
# Of these two checks exactly one applies, so the other's absence is no finding.
_ALTERNATIVE_CHECKS = {"asymptotes": "confusions", "confusions": "asymptotes"}


def verdicts(table: pd.DataFrame, level: float = SIGNIFICANCE_LEVEL) -> pd.DataFrame:
    """Say whether the fitted model reproduces the data, and whether they agree with the paper.

    Parameters
    ----------
    table : DataFrame
        The result of `check` or `check_prior` on trials with responses.
    level : float, default 0.01
        The significance level of the verdict on the model. A check fails if the p-value of its
        overall row is below it, even if the check is fitted.

    Returns
    -------
    DataFrame
        A row for each ``check``, with its ``title``, a ``description`` of what it measures, and
        the model's ``prediction``.

        On the model: ``verdict`` ("holds", "fails" or "fitted, not tested"); ``p_value``, which
        is an upper bound if ``p_is_bound``; ``misfit``, the data minus the model where they differ
        most; and ``model_sentence``.

        On the paper, where it gives a value: ``paper_claim``; ``paper_verdict`` ("agrees",
        "disagrees", "some subjects disagree", "undecided" or "confounded"); that value, ``paper``;
        the data's ``estimate``, with a 95% interval from ``estimate_lower`` to ``estimate_upper``;
        and ``paper_sentence``.

        ``caveat`` qualifies both, and ``sentence`` joins the three texts.

    Raises
    ------
    InputError
        If `table` has no overall rows.

    Examples
    --------
    A guesser's responses contradict a model of accurate responding:

    >>> import bayes_models as bm
    >>> trials = bm.StaticChoice(bias=0, eta=0.99).simulate(bm.designs.bernoulli(2, 200), seed=1)
    >>> table = bm.StaticChoice(bias=0, eta=0.1).check_prior(trials, draws=200)
    >>> verdicts(table).set_index("check").loc["asymptotes", "verdict"]
    'fails'
    """
    if not {"check", "level", "p_value"} <= set(table) or not table["level"].eq(OVERALL).any():
        raise InputError("table must be the complete result of check(), on trials with responses.")
    attributes = table.attrs
    table = pd.DataFrame(table)
    subject_count = table["subject"].nunique()
    records = []
    for overall in table[table["level"] == OVERALL].itertuples():
        check = CHECKS[overall.check]
        rows = table[(table["check"] == check.name) & (table["level"] != OVERALL)]
        record = _judge_model(overall, rows, level, attributes)
        paper_verdict, caveats = paper.judge_paper(check, rows, attributes)
        caveats += _list_model_caveats(check, record["verdict"], attributes)
        if (included_count := rows["subject"].nunique()) < subject_count:
            caveats.append(
                f"This rests on the {included_count} of the {subject_count} subjects whose trials "
                "allow it."
            )
        texts = [record["model_sentence"], paper_verdict.paper_sentence, *caveats]
        records.append(
            {
                "check": check.name,
                "title": check.title,
                "description": check.description,
                "prediction": check.prediction,
                "caveat": " ".join(caveats),
                "sentence": " ".join(filter(None, texts)),
                **record,
                **paper_verdict._asdict(),
            }
        )
    notes = [
        "verdict is on the fitted model: a check fails if its p-value, which allows for the number "
        f"of its comparisons, is below {level:g}. paper_verdict is on the paper's value, whatever "
        f"model was fitted, at a significance level of {paper.SIGNIFICANCE_LEVEL:g}.",
        *(
            f"Not run: {row.check}, because {row.reason}."
            for row in _tabulate_skipped_checks(attributes).itertuples()
        ),
    ]
    return attach_metadata(pd.DataFrame(records, columns=_COLUMNS), "verdicts", notes)


def list_skipped_checks(table: pd.DataFrame) -> pd.DataFrame:
    """List the checks that the trials or the model did not allow.

    Parameters
    ----------
    table : DataFrame
        The result of `check` or `check_prior`.

    Returns
    -------
    DataFrame
        A row for each ``check`` that was not run, with its ``title`` and the ``reason``, a clause.

    Examples
    --------
    >>> import bayes_models as bm
    >>> table = bm.StaticChoice().check_prior(bm.designs.bernoulli(2, 100), draws=100)
    >>> list_skipped_checks(table).set_index("check").loc["reversed_feedback", "reason"]
    'no condition has reversed feedback'
    """
    return _tabulate_skipped_checks(table.attrs)


def _tabulate_skipped_checks(attributes: dict[Any, Any]) -> pd.DataFrame:
    reasons = attributes.get("left_out", {})
    records = [
        (name, CHECKS[name].title, reason)
        for name, reason in reasons.items()
        if _ALTERNATIVE_CHECKS.get(name, name) in reasons
    ]
    return pd.DataFrame(records, columns=["check", "title", "reason"])


def _judge_model(
    overall: Any, rows: pd.DataFrame, level: float, attributes: dict[Any, Any]
) -> dict[str, Any]:
    verdict = FAILS if overall.p_value < level else FITTED if overall.status == FITTED else HOLDS
    draw_count = attributes.get("draws")
    # The smallest p-value is that of data more extreme than every replicate.
    p_is_bound = bool(draw_count and overall.p_value < 1 / draw_count)
    record = {"verdict": verdict, "p_value": overall.p_value, "p_is_bound": p_is_bound}
    if verdict == FITTED:
        sentence = "The model would match this whatever the data were, so it is no test."
        return record | {"model_sentence": sentence}
    # A p-value just under the significance level must not be rounded up to it.
    p_text = f"p = {overall.p_value:.{3 if verdict == FAILS else 2}g}"
    if draw_count and p_is_bound:
        p_text = f"p < {1 / draw_count:.2g}"
    conclusion = (
        "The model does not reproduce the data"
        if verdict == FAILS
        else "No misfit of the model is detected"
    )
    sentence = f"{conclusion} ({p_text}, {overall.n:,} comparison{'s' * (overall.n != 1)})."
    rows = rows[rows["status"] == overall.status]
    if rows.empty:
        return record | {"model_sentence": sentence}
    row = _find_largest_misfit(rows, verdict)
    misfit = row.observed - row.predicted
    percentage = 100 * attributes.get("probability", PROBABILITY)
    name = _format_row_name(row, attributes)
    sentence += (
        f" The clearest gap is {format_estimate(abs(misfit))}, in {name}: the data give "
        f"{format_estimate(row.observed)} and the model "
        f"{format_estimate(row.predicted, row.lower, row.upper, percentage=percentage)}."
    )
    return record | {"model_sentence": sentence, "misfit": misfit}


def _find_largest_misfit(rows: pd.DataFrame, verdict: str) -> Any:
    """Use the group's rows, unless the check fails and none of them is significant."""
    group_rows = rows[rows["level"] == GROUP]
    if len(group_rows) and (verdict != FAILS or group_rows["p_value"].min() < SIGNIFICANCE_LEVEL):
        rows = group_rows
    # The mean width regularizes the scale, so a nearly constant row cannot dominate.
    width = rows["upper"] - rows["lower"]
    residuals = abs(rows["observed"] - rows["predicted"]) / (width + width.mean() / 2 + 1e-12)
    return next(rows.iloc[[int(np.argmax(residuals))]].itertuples())


def _list_model_caveats(check: Check, verdict: str, attributes: dict[Any, Any]) -> list[str]:
    if verdict == FAILS and check.depends_on_payoffs and attributes.get("has_unequal_payoffs"):
        return ["Unequal payoffs may cause some of the model's misfit."]
    return []


def _format_row_name(row: Any, attributes: dict[Any, Any]) -> str:
    x_label = attributes.get("x_labels", {}).get(row.check, CHECKS[row.check].x_label)
    qualifiers = [
        "" if pd.isna(row.x) else f"{x_label} = {float(f'{row.x:.3g}'):g}",
        "" if row.condition == "all" else row.condition,
        "" if row.level == GROUP else f"subject {row.subject}",
    ]
    suffix = ", ".join(filter(None, qualifiers))
    return f"“{row.label.replace('_', ' ')}”" + (f" ({suffix})" if suffix else "")
