"""Fit, compare and check, writing each result as soon as it exists."""

import logging
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd

from bayes_models.common.errors import ConvergenceWarning, InputError
from bayes_models.evaluation import checks
from bayes_models.evaluation.asymptotes import has_response_rates
from bayes_models.evaluation.comparison.fairness import describe_unequal_coordinates
from bayes_models.evaluation.learning import LearningFinding, assess_learning
from bayes_models.inference.fitting import SamplerConfig
from bayes_models.models.base import Model
from bayes_models.report.covariate_effects import CovariateEffect, estimate_effects
from bayes_models.report.output_directory import OutputDirectory
from bayes_models.report.resumption import load_saved_fits
from bayes_models.report.saving import save_fit_with_fallback
from bayes_models.report.unused_columns import describe_unused_predictors
from bayes_models.results.comparing import compare
from bayes_models.results.exported_columns import prepare_trials_for_export
from bayes_models.results.fit import Fit
from bayes_models.results.table import Table
from bayes_models.trials import Trials
from bayes_models.trials.privacy import KeepColumns

log = logging.getLogger("bayes_models")

_MAX_REPORTED_STIMULI = 100


class StepProgress(Protocol):
    def add_steps(self, step_count: int) -> None:
        """Announce further steps."""

    def track_step(self, description: str) -> AbstractContextManager[None]:
        """Return the context in which one step runs."""


class SilentProgress:
    def add_steps(self, step_count: int) -> None:
        pass

    def track_step(self, description: str) -> AbstractContextManager[None]:
        return nullcontext()


@dataclass
class Analysis:
    """Fits by name, and the tables made from them."""

    fits: dict[str, Fit] = field(default_factory=dict)
    summaries: dict[str, Table] = field(default_factory=dict)
    comparison: Table | None = None
    asymptotes: Table | None = None  # of the first model
    checks: dict[str, Table] = field(default_factory=dict)
    verdicts: dict[str, pd.DataFrame] = field(default_factory=dict)  # of the checks
    check_errors: dict[str, str] = field(default_factory=dict)  # why a model has no checks
    learning: list[LearningFinding] = field(default_factory=list)
    effects: list[CovariateEffect] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def first_name(self) -> str:
        return next(iter(self.fits))

    @property
    def best_name(self) -> str | None:
        return None if self.comparison is None else str(self.comparison.index[0])

    @property
    def featured_names(self) -> list[str]:
        """The first model and, if another predicts best, that one."""
        return list(dict.fromkeys([self.first_name, self.best_name or self.first_name]))

    @property
    def trials(self) -> Trials:
        return self.fits[self.first_name].trials


def run_analysis(
    trials: Trials,
    models: Mapping[str, Model],
    directory: OutputDirectory,
    sampling: Mapping[str, Any],
    resume: bool,
    keep_columns: KeepColumns = (),
    progress: StepProgress | None = None,
) -> Analysis:
    """Fit, compare and check the models, and write each fit and table to `directory`."""
    # Everything is validated before any earlier result is deleted.
    config = SamplerConfig(**sampling)
    trials = prepare_trials_for_export(trials, list(models.values()), keep_columns)
    for model in models.values():
        model.priors_for(trials)
    saved_fits = load_saved_fits(directory, models, trials, config) if resume else {}
    directory.remove_results(keep_fits=resume)
    analysis = Analysis(warnings=_list_warnings(trials, models))
    for warning in analysis.warnings:
        log.warning(warning)
    progress = progress or SilentProgress()
    progress.add_steps(len(models) + (len(models) > 1) + 2)
    for name, model in models.items():
        with progress.track_step(f"{'Reusing' if name in saved_fits else 'Fitting'} {name}"):
            fit = saved_fits.get(name) or _fit_and_save(name, model, trials, sampling, directory)
            analysis.fits[name] = fit
            analysis.summaries[name] = fit.summary()
        if not fit.diagnostics.converged:
            log.warning("%s: %s", name, fit.diagnostics)
    _concatenate_tables(analysis.summaries).save(directory.register_file("summary.csv"))
    _concatenate_tables({name: fit.priors() for name, fit in analysis.fits.items()}).save(
        directory.register_file("priors.csv")
    )
    if len(models) > 1:
        with progress.track_step("Comparing the models"):
            _compare_models(analysis, directory, config.cores)
    with progress.track_step(f"Checking {' and '.join(analysis.featured_names)}"):
        _check_models(analysis, directory)
    with progress.track_step("Measuring learning and the effects of covariates"):
        analysis.learning = assess_learning(
            analysis.fits[analysis.first_name].posterior.bound_model
        )
        analysis.effects = estimate_effects(analysis.fits, analysis.featured_names)
        _save_effects(analysis.effects, directory)
    return analysis


def _list_warnings(trials: Trials, models: Mapping[str, Model]) -> list[str]:
    mismatch = describe_unequal_coordinates(
        {name: (model.resolve_defaults(trials), trials) for name, model in models.items()}
    )
    return [*describe_unused_predictors(trials, models.values()), *filter(None, [mismatch])]


def _fit_and_save(
    name: str, model: Model, trials: Trials, sampling: Mapping[str, Any], directory: OutputDirectory
) -> Fit:
    # The manifest is written first, so that its failure cannot cost a finished fit.
    path = directory.register_file(f"fits/{name}.nc")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = model.fit(trials, **sampling)
    remedy = f"Move it to {path.parent}, and run the command again with --resume."
    save_fit_with_fallback(fit, path, overwrite=True, keep_columns="all", remedy=remedy)
    return fit


def _compare_models(analysis: Analysis, directory: OutputDirectory, cores: int | None) -> None:
    # The coordinates differ only if the user chose so, and the findings say that they do.
    analysis.comparison = compare(analysis.fits, cores=cores, allow_unequal_coordinates=True)
    analysis.comparison.save(directory.register_file("comparison.csv"))
    by_subject = Table(analysis.comparison.by_subject)
    by_subject.save(directory.register_file("comparison_by_subject.csv"))


def _check_models(analysis: Analysis, directory: OutputDirectory) -> None:
    first_fit = analysis.fits[analysis.first_name]
    has_rates = has_response_rates(first_fit.posterior.bound_model)
    if has_rates and len(first_fit.trials.stimuli) <= _MAX_REPORTED_STIMULI:
        analysis.asymptotes = first_fit.asymptotes()
        analysis.asymptotes.save(directory.register_file("asymptotes.csv"))
    file_names = ("checks.csv", "checks_best_model.csv")
    for name, file_name in zip(analysis.featured_names, file_names, strict=False):
        try:
            table = analysis.fits[name].check()
            analysis.verdicts[name] = checks.verdicts(table)
        except InputError as error:
            analysis.check_errors[name] = str(error)
        else:
            analysis.checks[name] = table
            table.save(directory.register_file(file_name))


def _save_effects(effects: list[CovariateEffect], directory: OutputDirectory) -> None:
    means = []
    contrasts = []
    for effect in effects:
        keys = {
            "model": effect.model_name,
            "parameter": effect.parameter,
            "covariate": effect.covariate,
        }
        effect_means = pd.DataFrame(effect.means).rename(columns={effect.covariate: "value"})
        means.append(pd.DataFrame(keys | dict(effect_means)))
        contrasts.append(pd.DataFrame(keys | dict(effect.contrasts)))
    if effects:
        for file_name, parts in {
            "effect_means.csv": means,
            "effect_contrasts.csv": contrasts,
        }.items():
            Table(pd.concat(parts, ignore_index=True)).save(directory.register_file(file_name))


def _concatenate_tables(tables: Mapping[str, Table]) -> Table:
    return Table(
        pd.concat(tables, names=["model", None]).reset_index("model").reset_index(drop=True)
    )
