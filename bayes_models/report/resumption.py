"""The saved fits that a resumed analysis can reuse."""

from collections.abc import Mapping
from pathlib import Path

from bayes_models.common.errors import InputError
from bayes_models.evaluation.comparison.cross_validation import get_original_config
from bayes_models.inference.fitting import SamplerConfig
from bayes_models.inference.posterior import Posterior
from bayes_models.models.base import Model
from bayes_models.models.loading import load
from bayes_models.report.output_directory import OutputDirectory
from bayes_models.results.exported_columns import get_used_columns
from bayes_models.results.fit import Fit
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import Trials
from bayes_models.trials.conditions import find_context_column
from bayes_models.trials.table import ROLE_COLUMNS, add_placeholder_stimulus

_SAMPLER_OPTIONS = ("draws", "tune", "chains", "target_accept")


def load_saved_fits(
    directory: OutputDirectory, models: Mapping[str, Model], trials: Trials, config: SamplerConfig
) -> dict[str, Fit]:
    """Load the models' saved fits, and refuse any that this analysis would not have produced.

    The fits of other models stay in the directory, so they must be of the same trials too.
    """
    paths = {name: directory.path / "fits" / f"{name}.nc" for name in models}
    paths = directory.list_fits() | {name: path for name, path in paths.items() if path.exists()}
    fits = {name: load(path) for name, path in paths.items()}
    for name, fit in fits.items():
        differences = [] if _has_same_inputs(fit, trials) else ["trials"]
        if name in models:
            differences += _list_changed_options(fit, models[name].resolve_defaults(trials), config)
        if differences:
            raise InputError(
                f"{paths[name]} was fitted with other {' and '.join(differences)}. Pass "
                "--overwrite, not --resume."
            )
    return {name: _update_trials(fit, trials, paths[name]) for name, fit in fits.items()}


def _has_same_inputs(fit: Fit, trials: Trials) -> bool:
    """Compare only the columns that determine the fit, since a saved fit can lack others."""
    if fit.model.lacks_stimulus(trials):
        trials = add_placeholder_stimulus(trials)
    columns = {
        *ROLE_COLUMNS,
        *get_used_columns(fit.model, fit.trials),
        find_context_column(fit.trials),
    }
    saved_inputs, inputs = (
        Trials(table[[name for name in table if name in columns]], coordinates=())
        for table in (fit.trials.table, trials.table)
    )
    return saved_inputs == inputs


def _list_changed_options(fit: Fit, model: Model, config: SamplerConfig) -> list[str]:
    saved_model, saved_config = get_original_config(fit.posterior)
    changes = [] if saved_model == model else ["model options"]
    # Without a seed, the user accepts any.
    for option in (*_SAMPLER_OPTIONS, *(["seed"] if config.seed is not None else [])):
        if (saved_value := getattr(saved_config, option)) != getattr(config, option):
            changes.append(f"{option} ({'the default' if saved_value is None else saved_value})")
    return changes


def _update_trials(fit: Fit, trials: Trials, path: Path) -> Fit:
    """Give the fit and its file the present columns, which keep_columns can have changed."""
    updated_fit = Fit(
        Posterior(
            BoundModel(fit.model, trials, fit.posterior.bound_model.design_matrices), fit.idata
        )
    )
    if updated_fit.trials != fit.trials:
        updated_fit.save(path, overwrite=True, keep_columns="all")
    return updated_fit
