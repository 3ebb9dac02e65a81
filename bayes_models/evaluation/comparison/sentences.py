"""The results of a comparison, in sentences for a reader who does not know the package."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bayes_models.evaluation.comparison import verdicts
from bayes_models.evaluation.comparison.scores import MAX_MCSE, MAX_PARETO_K
from bayes_models.evaluation.comparison.tabulation import ComparisonTables
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials.labels import format_values

_METHODS = {
    "trials": "Each trial was predicted from all the others, by Pareto-smoothed importance "
    "sampling (PSIS-LOO; Vehtari, Gelman & Gabry 2017).",
    "later": "Each subject's last {later:.0%} of trials were predicted in order from all other "
    "responses, by {estimator}.",
    "sessions": "Each subject's sessions were held out in {fold_count} folds, and predicted in "
    "order from all other responses, by {estimator}.",
    "subjects": "Each subject's trials were all predicted in order from the other subjects "
    "(leave-one-subject-out cross-validation), by {estimator}.",
}
_ESTIMATOR = (
    "Pareto-smoothed importance sampling (Vehtari, Gelman & Gabry 2017) with the subject's own "
    "parameters integrated out"
)


def describe_method(
    tables: ComparisonTables, holdout: str, train: float, fold_count: int
) -> list[str]:
    """Say what was held out and how it was scored, as a paper's methods would."""
    sentences = [
        _METHODS[holdout].format(later=1 - train, fold_count=fold_count, estimator=_ESTIMATOR)
    ]
    is_refitted = tables.subject_scores["refitted"]
    if is_refitted.any():
        sentences.append(
            f"For {is_refitted.sum()} of the {len(is_refitted)} scores by subject that was "
            "imprecise, so they come from a refit and bridge sampling (Meng & Wong 1996)."
        )
    return sentences


def describe_prior_predictions(bound_models: Mapping[str, BoundModel]) -> list[str]:
    """Name the models under which no other subject informs a held-out one."""
    names = [
        name
        for name, bound_model in bound_models.items()
        if not bound_model.hierarchy.has_group or len(bound_model.subjects) == 1
    ]
    sentence = (
        f"Under {', '.join(names)} no other subject informs a held-out one. The score is then the "
        "marginal likelihood, which wider priors would lower."
    )
    return [sentence] if names else []


def describe_population(tables: ComparisonTables) -> list[str]:
    """Say whether the population favors the best model over each other one."""
    best_name = tables.ranking.index[0]
    rivals = tables.ranking.iloc[1:]
    subject_count = len(tables.by_subject)
    scope = "in the population" if subject_count > 1 else "for this subject"
    worse = rivals[rivals["verdict"] == verdicts.WORSE]
    undecided = rivals[rivals["verdict"] == verdicts.UNDECIDED]
    sentences = [
        f"{best_name} has the highest score (elpd, the log probability of the held-out responses)."
    ]
    if len(worse):
        sentences.append(f"It clearly predicts better {scope} than {_format_leads(worse)}.")
    if len(undecided):
        sentences.append(
            f"These data do not decide whether it predicts better {scope} than "
            f"{_format_leads(undecided)}. That is not evidence of equal models: a clear lead must "
            f"exceed {verdicts.MIN_ELPD_DIFFERENCE:g} and have an interval above 0."
        )
        if 1 < subject_count < verdicts.MIN_SUBJECT_COUNT:
            sentences.append(
                f"{subject_count} subjects can seldom decide a question about the population, so "
                "read the result for each subject."
            )
    return sentences


def _format_leads(rivals: pd.DataFrame) -> str:
    return _join_phrases(
        f"{name} (lead {0 - row['elpd_diff']:,.1f}, 95% interval {0 - row['diff_upper']:,.1f} to "
        f"{0 - row['diff_lower']:,.1f})"
        for name, row in rivals.iterrows()
    )


def _join_phrases(phrases: Iterable[str]) -> str:
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last


def describe_subjects(tables: ComparisonTables) -> list[str]:
    """Say which subjects clearly favor the best model over each other one, or the reverse."""
    subject_count = len(tables.by_subject)
    if subject_count == 1:
        return []
    best_name, *rival_names = tables.ranking.index

    def describe_wins(winner: str, loser: str) -> list[str]:
        subjects = verdicts.find_favoring_subjects(tables.subject_scores, [winner], [loser])
        if len(subjects) == subject_count:
            return [f"All {subject_count} subjects clearly favor {winner} over {loser}."]
        verb = "favors" if len(subjects) == 1 else "favor"
        sentence = (
            f"{len(subjects)} of {subject_count} subjects clearly {verb} {winner} over {loser}: "
            f"{format_values(subjects)}."
        )
        return [sentence] if subjects else []

    sentences = []
    for name in rival_names:
        sentences += describe_wins(best_name, name) + describe_wins(name, best_name) or [
            f"No subject's own trials decide between {best_name} and {name}."
        ]
    return sentences


def describe_numerical_problems(tables: ComparisonTables, holdout: str) -> list[str]:
    """Name the scores that unconverged draws or uneven importance weights make unreliable."""
    ranking = tables.ranking
    sentences = []
    if unconverged_names := ", ".join(ranking.index[~ranking["converged"]]):
        sentences.append(f"Not converged, so not to be trusted: {unconverged_names}.")
    if ranking["high_k"].any():
        units = "trials" if holdout == "trials" else "held-out sets of one subject's trials"
        sentences.append(
            f"high_k counts the {units} with uneven importance weights (Pareto k above "
            f"{MAX_PARETO_K}), whose scores are less precise."
        )
    scores = tables.subject_scores
    name: Any
    for name, rows in scores[scores["mcse"] > MAX_MCSE].groupby("model", sort=False):
        sentences.append(
            f"Under {name} the scores of {format_values(rows['subject'])} have a Monte Carlo "
            f"error of up to {rows['mcse'].max():.1f}, which the tests allow for. A fit with more "
            "draws has a lower one."
        )
    return sentences
