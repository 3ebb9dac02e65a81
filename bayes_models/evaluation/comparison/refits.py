"""Short refits, each without one subject's held-out responses."""

import logging
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_models.common import workers
from bayes_models.common.errors import InputError
from bayes_models.evaluation.comparison import cross_validation
from bayes_models.inference.diagnostics import Diagnostics, compute_variable_statistics
from bayes_models.inference.fitting import SamplerConfig, create_sampler
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials

logger = logging.getLogger("bayes_models")

_INITIAL_DRAW_COUNT = 200
_CHAIN_COUNT = 4
_WARM_START_SETTINGS = {"chains": _CHAIN_COUNT, "tune": 80, "draws": 175, "target_accept": 0.9}


class Refit(NamedTuple):
    draws: Draws
    can_predict: bool


def _sample_from_fit(training_model: BoundModel, fit_draws: Draws, config: SamplerConfig) -> Refit:
    """Start NUTS from the fit's draws, which saves the search for modes and the pilot run."""
    sampler = create_sampler(training_model).adapt(fit_draws)
    draws, statistics = sampler.run(
        fit_draws, **_WARM_START_SETTINGS, seed=config.seed, cores=config.cores, progress_bar=False
    )
    # The score depends on the group's variables, where there are any.
    names = [name for name in draws if name != "offset"] or ["offset"]
    values = np.hstack([draws[name].reshape(len(draws[name]), -1) for name in names])
    by_chain = values.reshape(_CHAIN_COUNT, -1, values.shape[1])
    diagnostics = Diagnostics.from_statistics(
        compute_variable_statistics(xr.Dataset({"group": (("chain", "draw", "entry"), by_chain)})),
        int(statistics["diverging"].sum()),
        {},
    )
    return Refit(draws, diagnostics.can_predict)


def _sample_refit(
    model: ModelSpec,
    trials: Trials,
    fit_draws: Draws,
    config: SamplerConfig,
    is_held_out: NDArray[np.bool_],
) -> Refit:
    training_trials = cross_validation.hide_responses(BoundModel(model, trials), is_held_out)
    refit = _sample_from_fit(BoundModel(model, training_trials), fit_draws, config)
    if refit.can_predict:
        return refit
    # The chains may be in different modes, which only a whole fit weighs correctly.
    posterior = cross_validation.refit_without(model, trials, is_held_out, config)
    return Refit(posterior.get_draws(), posterior.diagnostics.can_predict)


def run_refits(
    posterior: Posterior,
    masks: dict[int, NDArray[np.bool_]],
    seed: int,
    executor: Executor | None,
    cores: int | None,
) -> dict[int, Refit]:
    """Refit the model without each mask's responses. The first failure cancels the rest."""
    if not masks:
        return {}
    name = type(posterior.model).__name__
    logger.info("%s: a short refit is needed for %d of the held-out scores.", name, len(masks))
    config = SamplerConfig(
        seed=seed, tune=200, chains=2, cores=1 if executor else cores, is_for_prediction=True
    )
    fit_draws = posterior.get_draws(_INITIAL_DRAW_COUNT)
    function = partial(_sample_refit, posterior.model, posterior.trials, fit_draws, config)
    if executor is None:
        return {index: function(mask) for index, mask in masks.items()}
    serialized = workers.serialize_function(function)
    calls = {index: workers.Call(serialized, mask) for index, mask in masks.items()}
    refits = {}
    with closing(workers.iterate_results(calls, executor)) as results:
        for index, result in results:
            if isinstance(result, workers.Failure):
                raise InputError(f"A refit failed with {result.reason}")
            refits[index] = result
    return refits
