"""The tables of a comparison, from each model's scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_models.common.types import Array
from bayes_models.evaluation.comparison import selection, verdicts
from bayes_models.evaluation.comparison.scores import PredictiveScores
from bayes_models.evaluation.comparison.stacking import compute_stacking_weights
from bayes_models.trials import Trials


class ComparisonTables(NamedTuple):
    ranking: pd.DataFrame  # a row for each model, best first
    by_subject: pd.DataFrame  # a row for each subject, and a column for each model
    subject_scores: pd.DataFrame  # a row for each subject and model


def tabulate_scores(scores: Mapping[str, PredictiveScores], trials: Trials) -> ComparisonTables:
    names = sorted(scores, key=lambda name: -np.nansum(scores[name].elpd))
    scores = {name: scores[name] for name in names}
    pointwise = np.column_stack([score.elpd for score in scores.values()])
    is_predicted = ~np.isnan(pointwise).any(1)
    pointwise = pointwise[is_predicted]
    subject = trials.subject[is_predicted]
    subject_codes = np.unique(subject)
    labels = pd.Index([trials.subjects[code] for code in subject_codes], name="subject")
    by_subject = pd.DataFrame(_sum_groups(pointwise, subject), labels, names)
    diagnostics = {
        column: np.column_stack([getattr(score, field) for score in scores.values()])[subject_codes]
        for column, field in {
            "mcse": "mcse",
            "pareto_k": "pareto_k",
            "refitted": "is_refitted",
        }.items()
    }
    monte_carlo_variance = np.nan_to_num(diagnostics["mcse"] ** 2)
    contrasts = verdicts.contrast_subjects(pointwise, subject, monte_carlo_variance)
    total_variance = monte_carlo_variance.sum(0)
    with np.errstate(invalid="ignore"):
        difference = verdicts.estimate_population_total(
            pointwise - pointwise[:, :1],
            subject,
            np.concatenate([[0], total_variance[1:] + total_variance[0]]),
        )
    population_verdicts = np.where(
        verdicts.is_clear_loss(difference), verdicts.WORSE, verdicts.UNDECIDED
    )
    frequencies = selection.estimate_model_frequencies(by_subject.to_numpy())
    unit = scores[names[0]].unit[is_predicted]
    ranking = pd.DataFrame(
        {
            "elpd": pointwise.sum(0),
            "se": verdicts.estimate_population_total(pointwise, subject).standard_error,
            "elpd_diff": difference.total,
            "dse": difference.standard_error,
            "diff_lower": difference.total - difference.margin,
            "diff_upper": difference.total + difference.margin,
            "verdict": [verdicts.BEST, *population_verdicts[1:]],
            "subjects_best": np.bincount(by_subject.to_numpy().argmax(1), minlength=len(names)),
            "subjects_worse": contrasts.is_clear_win[:, 0].sum(0),
            "subjects_better": contrasts.is_clear_win[:, :, 0].sum(0),
            "frequency": frequencies.frequency,
            "protected_exceedance": frequencies.exceedance,
            "weight": compute_stacking_weights(_sum_groups(pointwise, unit)),
            "converged": [score.converged for score in scores.values()],
            "high_k": [score.high_k_count for score in scores.values()],
            "mcse": np.sqrt((diagnostics["mcse"] ** 2).sum(0)),
            "n": len(pointwise),
        },
        index=pd.Index(names, name="model"),
    )
    subject_scores = _tabulate_subjects(by_subject, contrasts, diagnostics)
    if "best" not in names:
        by_subject["best"] = by_subject.idxmax(axis=1)
    return ComparisonTables(ranking, by_subject, subject_scores)


def _sum_groups(pointwise: Array, group: NDArray) -> Array:
    order = np.argsort(group, kind="stable")
    return np.add.reduceat(pointwise[order], np.unique(group[order], return_index=True)[1])


def _tabulate_subjects(
    by_subject: pd.DataFrame,
    contrasts: verdicts.SubjectContrasts,
    diagnostics: Mapping[str, NDArray],
) -> pd.DataFrame:
    names = by_subject.columns
    is_clear_win = contrasts.is_clear_win
    subject_verdicts = np.select(
        [np.arange(len(names)) == 0, is_clear_win[:, 0], is_clear_win[:, :, 0]],
        [verdicts.BEST, verdicts.WORSE, verdicts.BETTER],
        verdicts.UNDECIDED,
    )
    return pd.DataFrame(
        {
            "subject": by_subject.index.repeat(len(names)),
            "model": np.tile(names, len(by_subject)),
            "elpd": by_subject.to_numpy().ravel(),
            "elpd_diff": contrasts.difference[:, :, 0].ravel(),
            "dse": contrasts.standard_error[:, :, 0].ravel(),
            "verdict": subject_verdicts.ravel(),
            "beats": [tuple(names[mask]) for mask in is_clear_win.reshape(-1, len(names))],
        }
        | {column: values.ravel() for column, values in diagnostics.items()}
    )
