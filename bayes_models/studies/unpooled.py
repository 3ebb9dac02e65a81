"""Fit each subject separately."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from bayes_models.common import workers
from bayes_models.common.errors import InputError
from bayes_models.evaluation.study_statistics import FAILED
from bayes_models.inference import fitting
from bayes_models.inference.posterior import Posterior
from bayes_models.models.base import Model
from bayes_models.models.loading import load
from bayes_models.results.fit import Fit
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.studies import checkpoint
from bayes_models.studies.runner import Runner, get_status
from bayes_models.trials import Label, Trials


def _fit_subject(
    model: Model, job: tuple[Trials, fitting.SamplerConfig]
) -> tuple[ModelSpec, xr.DataTree]:
    posterior = fitting.sample_posterior(model, *job)
    return posterior.model, posterior.idata


def fit_subjects(
    model: Model,
    trials: Trials,
    sampler_config: fitting.SamplerConfig,
    runner: Runner,
) -> dict[Label, Posterior | workers.Failure]:
    """Return each subject's fit or failure, reusing the fits in the checkpoint directory."""
    if model.correlated:
        raise InputError("Separate fits have no correlations between subjects. Omit correlated=.")
    # Raises for a model that would fail on every subject.
    BoundModel(model, trials)
    description = {
        "study": "subjects",
        "model": checkpoint.fingerprint_model(model),
        "trials": checkpoint.fingerprint_trials(trials),
        "sampler": checkpoint.describe_sampler(sampler_config),
    }
    run_directory, seed = checkpoint.open_checkpoint_directory(
        runner.output_directory, description, runner.seed
    )
    subject_indices = range(len(trials.subjects))
    paths = {
        index: run_directory / f"{index + 1:04d}.nc" for index in subject_indices if run_directory
    }
    results: dict[int, Posterior | workers.Failure] = {}
    resumed_statuses = []
    for index, path in paths.items():
        try:
            posterior = load(path, model).posterior
        except InputError:
            continue  # The file is missing or corrupt, so the subject is refitted.
        results[index] = posterior
        resumed_statuses.append(get_status(posterior.diagnostics.converged))
    seeds = np.random.SeedSequence(seed).generate_state(len(subject_indices)).tolist()
    function = workers.serialize_function(partial(_fit_subject, model))
    pending_trials = {
        index: trials.select(trials.subject == index)
        for index in subject_indices
        if index not in results
    }
    calls = {
        index: workers.Call(function, (subject_trials, replace(sampler_config, seed=seeds[index])))
        for index, subject_trials in pending_trials.items()
    }

    def record_result(index: int, result: tuple[ModelSpec, xr.DataTree] | workers.Failure) -> str:
        if isinstance(result, workers.Failure):
            results[index] = result
            return FAILED
        resolved_model, idata = result
        posterior = Posterior(BoundModel(resolved_model, pending_trials[index]), idata)
        results[index] = posterior
        if run_directory:
            Fit(posterior).save(paths[index], overwrite=True)
        return get_status(posterior.diagnostics.converged)

    runner.execute_calls("subjects", calls, record_result, resumed_statuses)
    return {label: results[index] for index, label in enumerate(trials.subjects)}
