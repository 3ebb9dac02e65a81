"""Which responses are held out, and fits without them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayes_models.common.errors import InputError
from bayes_models.inference import fitting
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials


def build_folds(
    bound_model: BoundModel, holdout: str, train: float, max_fold_count: int
) -> list[NDArray[np.bool_]]:
    """Return masks of scored trials. One subject's trials in one mask are held out together."""
    trials = bound_model.trials
    is_scored = bound_model.is_scored
    if holdout == "later":
        if not 0 < train < 1:
            raise InputError(f"train= must be a proportion between 0 and 1; got {train!r}.")
        scored_counts = np.bincount(trials.subject, is_scored)
        rank = np.cumsum(is_scored) - (np.cumsum(scored_counts) - scored_counts)[trials.subject]
        masks = [rank > np.ceil(train * scored_counts - 1e-9)[trials.subject]]
    elif holdout == "sessions":
        is_session_start = np.diff(trials.subject, prepend=-1) != 0
        is_session_start |= np.diff(trials.session, prepend=-1) != 0
        session_count = np.bincount(trials.subject, is_session_start).max()
        if session_count < 2:
            raise InputError("There are too few sessions to hold any out. Use holdout='later'.")
        fold_count = int(min(max_fold_count, session_count))
        session_index = np.cumsum(is_session_start) - 1
        masks = [session_index % fold_count == fold for fold in range(fold_count)]
    else:
        masks = [is_scored]
    masks = [mask & is_scored for mask in masks if (mask & is_scored).any()]
    if not masks:
        raise InputError("There are too few trials to hold any out.")
    return masks


def hide_responses(bound_model: BoundModel, is_held_out: NDArray[np.bool_]) -> Trials:
    """Return the trials with the held-out responses as missed ones."""
    outcome = np.where(is_held_out, -1, bound_model.outcome)
    return bound_model.inputs.with_outcome(bound_model.trials, outcome)


def refit_without(
    model: ModelSpec, trials: Trials, is_held_out: NDArray[np.bool_], config: fitting.SamplerConfig
) -> Posterior:
    """Fit the model without the held-out responses, and bind the result to all the trials.

    The stimuli and feedback of the held-out trials still update the state.
    """
    bound_model = BoundModel(model, trials)
    refit = fitting.sample_posterior(model, hide_responses(bound_model, is_held_out), config)
    full_model = BoundModel(refit.model, trials, refit.bound_model.design_matrices)
    posterior = Posterior(full_model, refit.idata)
    posterior.statistics = refit.statistics
    return posterior


def get_original_config(posterior: Posterior) -> tuple[ModelSpec, fitting.SamplerConfig]:
    """Return a fit's model and sampler configuration, with a selected start reset to "auto"."""
    settings = posterior.settings
    model = replace(posterior.model, start="auto") if "start" in settings else posterior.model
    return model, fitting.SamplerConfig(seed=settings["seed"], **settings["asked"])
