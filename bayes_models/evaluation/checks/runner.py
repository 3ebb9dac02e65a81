"""Run every check that applies to the trials."""

import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.common.errors import ConvergenceWarning, InputError
from bayes_models.common.progress import get_progress_listener
from bayes_models.common.types import Array
from bayes_models.common.validation import validate_integer
from bayes_models.evaluation import long_run
from bayes_models.evaluation.checks import replication
from bayes_models.evaluation.checks.base import (
    FITTED,
    TESTED,
    TOO_FEW_TRIALS,
    CheckNotApplicableError,
    TestStatistic,
)
from bayes_models.evaluation.checks.context import CheckContext, split_conditions
from bayes_models.evaluation.checks.holdout import build_holdout_mask
from bayes_models.evaluation.checks.registry import CHECKS
from bayes_models.evaluation.checks.subject import SubjectContext
from bayes_models.evaluation.checks.tabulation import OVERALL, CheckTableBuilder, Columns
from bayes_models.evaluation.comparison import cross_validation
from bayes_models.evaluation.intervals import PROBABILITY, attach_metadata, compute_interval
from bayes_models.inference import fitting, simulation
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials
from bayes_models.trials.conditions import By

DRAWS = 500
HELD_OUT = "held out"
PRIOR = "prior"
# With fewer replicates, no p-value could fall below the significance level of a verdict.
_MIN_DRAWS = 100


def check(
    posterior: Posterior,
    by: By = None,
    holdout: Any = None,
    replicates: str = "free",
    draws: int = DRAWS,
    seed: int | None = 0,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """Run posterior predictive checks. With `holdout`, refit and check the held-out trials."""
    _validate_options(draws, probability)
    rng = _create_rng(seed)
    if replicates not in ("free", "one-step"):
        raise InputError(f"replicates= must be 'free' or 'one-step'; got {replicates!r}.")
    conditions = split_conditions(posterior.bound_model, by)
    is_checked = posterior.bound_model.is_scored
    notes = []
    if holdout is not None:
        is_checked = build_holdout_mask(posterior.bound_model, holdout)
        model, sampler_config = cross_validation.get_original_config(posterior)
        posterior = cross_validation.refit_without(
            model, posterior.trials, is_checked, sampler_config
        )
        notes.append(f"The model was refitted without these {is_checked.sum():,} responses.")
        if not posterior.diagnostics.converged:
            notes.append(f"The refit: {posterior.diagnostics}")
            warnings.warn(notes[-1], ConvergenceWarning, stacklevel=3)
    context = CheckContext(posterior.bound_model, conditions, is_checked, replicates == "one-step")
    # A posterior with fewer than `draws` draws is cycled, with new responses on each pass.
    effects = [
        subject_effects[np.arange(draws) % len(subject_effects)]
        for subject_effects in posterior.compute_effects(draws)
    ]
    status = TESTED if holdout is None else HELD_OUT
    median_effects = long_run.compute_median_effects(posterior)
    return _run_checks(context, effects, median_effects, rng, probability, status, notes)


def check_prior(
    model: ModelSpec,
    trials: Trials,
    by: By = None,
    draws: int = DRAWS,
    seed: int | None = 0,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """Run prior predictive checks. `trials` need not have responses."""
    _validate_options(draws, probability)
    rng = _create_rng(seed)
    bound_model = BoundModel(model, trials)
    notes = ["The replicates come from the prior."]
    is_checked = (
        bound_model.is_scored if bound_model.is_scored.any() else np.ones(len(trials), bool)
    )
    conditions = split_conditions(bound_model, by)
    context = CheckContext(bound_model, conditions, is_checked, is_prior=True)
    effects = simulation.get_subject_effects(
        bound_model, bound_model.hierarchy.sample_prior(draws, rng)
    )
    median_effects = [np.median(subject_effects, axis=0) for subject_effects in effects]
    return _run_checks(context, effects, median_effects, rng, probability, PRIOR, notes)


def _validate_options(draws: int, probability: float) -> None:
    validate_integer("draws", draws, _MIN_DRAWS)
    # Raises for an invalid `probability` now, rather than after a refit.
    compute_interval(np.zeros(1), probability)


def _create_rng(seed: int | None) -> np.random.Generator:
    """Spawn a stream independent of `simulate`'s, whose data would otherwise be a replicate."""
    return np.random.default_rng(fitting.SamplerConfig(seed).seed).spawn(2)[1]


def _run_checks(
    context: CheckContext,
    effects: list[Array],
    median_effects: list[Array],
    rng: np.random.Generator,
    probability: float,
    status: str,
    notes: list[str],
) -> pd.DataFrame:
    bound_model = context.bound_model
    if bound_model.is_scored.any() and context.requires_one_step:
        context = replace(context, is_one_step=True)
    builders = {
        name: CheckTableBuilder(probability, status, context.is_completely_pooled)
        for name in CHECKS
    }
    reason_counts: dict[str, Counter[str]] = defaultdict(Counter)
    subject_indices = np.unique(bound_model.trials.subject[context.is_checked])
    for completed_count, index in enumerate(subject_indices):
        get_progress_listener()("simulating replicates", completed_count, len(subject_indices))
        subject = SubjectContext(context, index, effects[index], median_effects[index])
        statistics = {}
        for name, definition in CHECKS.items():
            try:
                statistics[name] = definition.build_statistic(subject)
            except CheckNotApplicableError as error:
                reason_counts[name][str(error)] += 1
        values = _compute_statistics(subject, statistics, rng)
        for name, flags in _flag_fitted_components(subject, statistics, status == TESTED).items():
            keys = [
                key._replace(is_fitted=flag)
                for key, flag in zip(statistics[name].keys, flags, strict=True)
            ]
            builders[name].add_subject(index, keys, values[name], bool(bound_model.is_scored.any()))
    blocks = {
        name: builder.build_blocks() for name, builder in builders.items() if builder.subject_blocks
    }
    main_reasons = {
        name: max(reason_counts[name], key=reason_counts[name].__getitem__, default=TOO_FEW_TRIALS)
        for name in CHECKS
    }
    skipped_checks = {name: main_reasons[name] for name in CHECKS if name not in blocks}
    skip_notes = _describe_skipped_checks(skipped_checks)
    if not blocks:
        raise InputError(f"These trials support no check. {' '.join(skip_notes)}")
    table = _concatenate_blocks(context, blocks)
    notes = [*notes, *_build_notes(context, table, probability), *skip_notes]
    notes += [
        f"{name} leaves out {reason_counts[name].total()} of {len(subject_indices)} subjects: "
        f"{main_reasons[name]}."
        for name in blocks
        if reason_counts[name]
    ]
    table = attach_metadata(table, "checks", notes)
    table.attrs |= {
        "left_out": skipped_checks,
        "probability": probability,
        "assumption": _describe_assumption(context),
        "draws": len(effects[0]),
        "has_theorem": bound_model.asymptotics is not None and not context.is_prior,
        "has_unequal_payoffs": bool(context.payoff_codes.any()),
        "has_independent_stimuli": bool(context.conditions.is_independent),
    }
    table.attrs["x_labels"] = {name: CHECKS[name].x_label for name in blocks}
    if "psychometric" in blocks:
        table.attrs["x_labels"]["psychometric"] = context.stimulus_scale.name
    if context.counts_presentations:
        table.attrs["x_labels"]["learning_curve"] = "presentation of the stimulus"
    return table


def _compute_statistics(
    subject: SubjectContext, statistics: dict[str, TestStatistic], rng: np.random.Generator
) -> dict[str, Array]:
    """Return (1 + replicate, key) values for each check, with the observed values first."""
    observed = replication.get_observed_batch(subject)
    chunks = {name: [statistic.compute(observed)] for name, statistic in statistics.items()}
    for batch in replication.sample_replicates(subject, rng):
        for name, statistic in statistics.items():
            chunks[name].append(statistic.compute(batch))
    return {name: np.concatenate(arrays) for name, arrays in chunks.items()}


def _flag_fitted_components(
    subject: SubjectContext, statistics: dict[str, TestStatistic], is_in_sample: bool
) -> dict[str, list[bool]]:
    """Return, for each check, which components the fit matches by construction."""
    regression = subject.score_regression if is_in_sample else None
    flags = {}
    for name, statistic in statistics.items():
        is_fitted = np.array([is_in_sample and key.is_fitted for key in statistic.keys], bool)
        if regression is not None:
            compute = statistic.compute_on_whole_blocks or statistic.compute
            is_fitted |= regression.explains(compute(regression.batch))
        flags[name] = is_fitted.tolist()
    return flags


def _concatenate_blocks(context: CheckContext, blocks: dict[str, list[Columns]]) -> pd.DataFrame:
    named_blocks = [
        {"check": np.full(len(block["n"]), name), **block}
        for name in blocks
        for block in blocks[name]
    ]
    table = pd.DataFrame(
        {
            column: np.concatenate([block[column] for block in named_blocks])
            for column in named_blocks[0]
        }
    )
    # The code -1, for all subjects or all conditions, indexes the appended label.
    subject_labels = np.array([*context.bound_model.trials.subjects, None], object)
    table["subject"] = pd.Series(subject_labels[table["subject"]], dtype=object)
    table["condition"] = np.array([*context.conditions.labels, "all"])[table["condition"]]
    table.loc[table["paper"].isna(), ["observed_lower", "observed_upper", "observed_se"]] = np.nan
    table["misfit"] = (table["observed"] - table["predicted"]).where(table["level"] != OVERALL)
    return table


def _describe_assumption(context: CheckContext) -> str:
    """Return what the replicates assume about outcomes that depend on the responses, or ""."""
    if context.is_one_step and context.requires_one_step:
        return (
            "The outcomes depend on the responses, so each simulated response is drawn given the "
            "real earlier responses and their outcomes."
        )
    return (context.schedule and context.schedule.assumption) or ""


def _build_notes(context: CheckContext, table: pd.DataFrame, probability: float) -> list[str]:
    bound_model = context.bound_model
    mode = "one step ahead" if context.is_one_step else "running freely"
    notes = [
        f"predicted, lower and upper are the mean and {100 * probability:g}% interval of the "
        f"replicates, {mode}. The group is the mean of its subjects. A check's overall row tests "
        "its n rows at once."
    ]
    if table["label"].eq("hit_rate").any():
        notes.append(f"Hits and false alarms are the response {bound_model.trials.responses[0]!r}.")
    if assumption := _describe_assumption(context):
        notes.append(assumption)
    if not context.has_ratings:
        notes.append(long_run.SELECTION_NOTE)
    if table["status"].eq(FITTED).any():
        notes.append(f"'{FITTED}': the parameters would match it in any case. Use holdout=.")
    if table["paper"].notna().any():
        notes.append(
            "paper is the theorem's own value, whatever model was fitted: compare it with "
            "observed_lower and observed_upper."
        )
        if not context.conditions.is_independent:
            notes[-1] += " It assumes independent stimuli, unlike these."
    return notes + [
        f"{name}: {CHECKS[name].note}" for name in table["check"].unique() if CHECKS[name].note
    ]


def _describe_skipped_checks(skipped_checks: dict[str, str]) -> list[str]:
    """Return one note for each distinct reason in `skipped_checks`, which maps name to reason."""
    names_by_reason = defaultdict(list)
    for name, reason in skipped_checks.items():
        names_by_reason[reason].append(name)
    return [f"Left out {', '.join(names)}: {reason}." for reason, names in names_by_reason.items()]
