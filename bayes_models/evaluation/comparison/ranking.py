"""Choose what to hold out, score each model, and rank the models."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.progress import get_progress_listener
from bayes_models.evaluation.comparison import cross_validation, sentences, trialwise, verdicts
from bayes_models.evaluation.comparison.coverage import describe_untrained_trials
from bayes_models.evaluation.comparison.fairness import describe_unequal_coordinates
from bayes_models.evaluation.comparison.held_out import score_held_out
from bayes_models.evaluation.comparison.scores import PredictiveScores
from bayes_models.evaluation.comparison.tabulation import ComparisonTables, tabulate_scores
from bayes_models.evaluation.intervals import attach_metadata
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel

HOLDOUTS = ("trials", "later", "sessions", "subjects")
# The proportion of trials with a high Pareto k above which "auto" holds out larger units.
_MAX_HIGH_K_PROPORTION = 0.01


def validate_holdout(holdout: str) -> None:
    if holdout not in ("auto", *HOLDOUTS):
        raise InputError(f"holdout= must be 'auto' or one of {list(HOLDOUTS)}; got {holdout!r}.")


def compare_posteriors(
    posteriors: Mapping[str, Posterior],
    holdout: str,
    *,
    train: float = 0.7,
    fold_count: int = 5,
    executor: Executor | None = None,
    cores: int | None = None,
    allow_unequal_coordinates: bool = True,
) -> ComparisonTables:
    validate_holdout(holdout)
    _validate_same_trials(posteriors)
    mismatch = describe_unequal_coordinates(
        {name: (posterior.model, posterior.trials) for name, posterior in posteriors.items()}
    )
    if mismatch and not allow_unequal_coordinates:
        raise InputError(
            f"{mismatch} Fit all with the same "
            "coordinates=, where coordinates=() means the labels; or, if the difference is "
            "intended, pass allow_unequal_coordinates=True."
        )
    bound_models = {name: posterior.bound_model for name, posterior in posteriors.items()}
    bound_model = next(iter(bound_models.values()))
    scores, reasons = _score_single_trials(posteriors, holdout, cores)
    cautions = []
    if scores:
        holdout = "trials"
    else:
        holdout = _select_holdout(bound_models) if holdout == "auto" else holdout
        masks = cross_validation.build_folds(bound_model, holdout, train, fold_count)
        fold_count = len(masks)
        scores = _score_models(
            posteriors, partial(score_held_out, masks=masks, executor=executor, cores=cores)
        )
        cautions += describe_untrained_trials(bound_models, masks)
    if holdout == "subjects":
        cautions += sentences.describe_prior_predictions(bound_models)
    tables = tabulate_scores(scores, bound_model.trials)
    tables.ranking["held_out"] = holdout
    findings = {
        "method": [*sentences.describe_method(tables, holdout, train, fold_count), *reasons],
        "population": sentences.describe_population(tables),
        "subjects": sentences.describe_subjects(tables),
        "cautions": [
            *sentences.describe_numerical_problems(tables, holdout),
            *cautions,
            *([mismatch] if mismatch else []),
        ],
    }
    _attach_findings(tables, findings)
    return tables


def _score_models(
    posteriors: Mapping[str, Posterior], compute_scores: Callable[[Posterior], PredictiveScores]
) -> dict[str, PredictiveScores]:
    scores: dict[str, PredictiveScores] = {}
    for name, posterior in posteriors.items():
        get_progress_listener()("scoring", len(scores), len(posteriors))
        scores[name] = compute_scores(posterior)
    get_progress_listener()("scoring", len(scores), len(posteriors))
    return scores


def _score_single_trials(
    posteriors: Mapping[str, Posterior], holdout: str, cores: int | None
) -> tuple[dict[str, PredictiveScores], list[str]]:
    """Return the scores by PSIS-LOO; or none, with the reason if "auto" rejects that method."""
    if holdout not in ("auto", "trials"):
        return {}, []
    if contingent_names := [
        name
        for name, posterior in posteriors.items()
        if posterior.bound_model.learns_from_responses
    ]:
        if holdout == "trials":
            raise InputError(
                f"In {contingent_names} a response changes later predictions, so it cannot be "
                "left out by itself. Use holdout='subjects' or holdout='later'."
            )
        return {}, []
    scores = _score_models(posteriors, partial(trialwise.compute_loo, cores=cores))
    high_k_count = max(score.high_k_count for score in scores.values())
    scored_count = next(iter(posteriors.values())).bound_model.is_scored.sum()
    if holdout == "auto" and high_k_count > _MAX_HIGH_K_PROPORTION * scored_count:
        return {}, [f"Leaving out single trials was unreliable for {high_k_count:,} of them."]
    return scores, []


def _select_holdout(bound_models: Mapping[str, BoundModel]) -> str:
    """Hold out whole subjects if, under every model, enough others describe the population."""
    has_population = all(
        bound_model.hierarchy.has_spread
        and len(np.unique(bound_model.trials.subject[bound_model.is_scored]))
        >= verdicts.MIN_SUBJECT_COUNT
        for bound_model in bound_models.values()
    )
    return "subjects" if has_population else "later"


def _attach_findings(tables: ComparisonTables, findings: dict[str, list[str]]) -> None:
    notes = [sentence for section in findings.values() for sentence in section]
    attach_metadata(tables.ranking, "comparison", notes)
    tables.ranking.attrs["findings"] = findings
    # The plot gets only the ranking. Pandas compares attrs, so they hold no arrays.
    tables.ranking.attrs["subject_differences"] = {
        name: rows[["elpd_diff", "verdict"]].to_dict("list")
        for name, rows in tables.subject_scores.groupby("model")
    }


def _validate_same_trials(posteriors: Mapping[str, Posterior]) -> None:
    (first_name, first), *others = posteriors.items()
    first_outcomes = _tabulate_outcomes(first)
    for name, posterior in others:
        if not first_outcomes.equals(_tabulate_outcomes(posterior)):
            raise InputError(
                f"{first_name!r} and {name!r} were not fitted to the same trials and responses "
                f"({len(first.trials):,} and {len(posterior.trials):,} trials). Fit every model to "
                "one table, and stated probabilities with one resolution."
            )


def _tabulate_outcomes(posterior: Posterior) -> pd.DataFrame:
    table = posterior.trials.table
    is_choice = posterior.bound_model.inputs.observed_name == "choice"
    outcome = table["response"] if is_choice else posterior.bound_model.outcome.round(9)
    resolution = getattr(posterior.model, "resolution", None)
    keys = table[["subject", "session", "trial"]]
    return keys.assign(outcome=outcome, resolution=resolution).astype(object)
