"""The steps of a fit: find the modes, adapt the coordinates, sample, check, and retry."""

import json
import logging
import os
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from bayes_models.common.errors import InputError
from bayes_models.common.progress import get_progress_listener
from bayes_models.common.validation import validate_integer
from bayes_models.compiler.likelihood import NAN_MESSAGE
from bayes_models.inference.density import Density
from bayes_models.inference.diagnostics import STATISTICS, Diagnostics
from bayes_models.inference.mode_check import ModeCheck
from bayes_models.inference.optimization import find_maxima
from bayes_models.inference.posterior import Posterior
from bayes_models.inference.sampling import Chains, Sampler
from bayes_models.inference.simulation import get_subject_effects
from bayes_models.specification import posterior_dataset, pymc_model
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Trials
from bayes_models.trials.labels import format_values

logger = logging.getLogger("bayes_models")

_DEFAULT_DRAW_COUNT = 1000
_DEFAULT_TUNE_COUNT = 400
_TARGET_ACCEPT_LEVELS = (0.9, 0.98, 0.995, 0.999)
_MAX_DRAW_COUNT = 9000
_RUN_SETTING_NAMES = ("chains", "draws", "tune", "target_accept")
_PILOT_SETTINGS = {"chains": 2, "tune": 120, "draws": 100, "target_accept": 0.8, "maxdepth": 7}
_LIBRARIES = ("bayes-models", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")


@dataclass(frozen=True)
class SamplerConfig:
    """The user's sampler options. Those that are None are increased if the diagnostics fail."""

    seed: int | None = None
    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    target_accept: float | None = None
    cores: int | None = None
    progress: bool = False
    is_for_prediction: bool = False

    def __post_init__(self) -> None:
        for name, minimum in {"seed": 0, "draws": 2, "tune": 10, "chains": 1, "cores": 1}.items():
            if (value := getattr(self, name)) is not None:
                validate_integer(name, value, minimum)
        target = self.target_accept
        if target is not None and not (isinstance(target, Real) and 0 < target < 1):
            raise InputError(f"target_accept= must be a number in (0, 1); got {target!r}.")


def _explain_infinite_density(bound_model: BoundModel, draw: Draws) -> str:
    totals = np.concatenate(
        [
            bound_model.sum_log_likelihood_by_start(effects, subject).max(1)
            for subject, effects in enumerate(get_subject_effects(bound_model, draw))
        ]
    )
    if np.isnan(totals).any():
        return NAN_MESSAGE
    if np.isfinite(totals).all():
        return (
            "The gradient of the log-likelihood is not finite. Look in the model's step function "
            "for the square root or the logarithm of 0, and add a small constant there."
        )
    subjects = [bound_model.trials.subjects[index] for index in np.flatnonzero(np.isinf(totals))]
    return (
        f"The model gives the responses of {format_values(subjects)} a probability of 0. A fixed "
        "rate of 1 or a start with zeros can do that: relax it, or pass lapse=True."
    )


def create_sampler(bound_model: BoundModel) -> Sampler:
    """Compile the model's density, and reject a model that cannot give its trials."""
    hierarchy = bound_model.hierarchy
    density = Density.from_model(bound_model.build_for_sampling())
    sampler = Sampler.from_non_centered(density, hierarchy)
    draws = [
        hierarchy.build_initial_draw(np.full(len(hierarchy.mean), displacement))
        for displacement in (0.0, -0.5, 0.5)
    ]
    if not any(np.isfinite(density(sampler.to_points(draw)[0])[0]) for draw in draws):
        raise InputError(_explain_infinite_density(bound_model, draws[0]))
    return sampler


def _create_settings(config: SamplerConfig) -> dict[str, Any]:
    """The keys of the settings are part of the format of saved fits."""
    seed = np.random.SeedSequence().generate_state(1)[0] if config.seed is None else config.seed
    user_values = {
        key: getattr(config, key) for key in ("draws", "tune", "chains", "target_accept")
    }
    return {
        "seed": int(seed),
        "versions": {name: version(name) for name in _LIBRARIES},
        "asked": {
            key: np.asarray(value).item() for key, value in user_values.items() if value is not None
        },
        "chains": int(config.chains),
        "draws": int(config.draws or _DEFAULT_DRAW_COUNT // (2 if config.is_for_prediction else 1)),
        "tune": int(config.tune or _DEFAULT_TUNE_COUNT),
        "target_accept": float(config.target_accept or _TARGET_ACCEPT_LEVELS[0]),
        "runs": [],
    }


def sample_posterior(model: ModelSpec, trials: Trials, config: SamplerConfig) -> Posterior:
    bound_model = BoundModel(model, trials)
    with ThreadPoolExecutor(config.cores or os.process_cpu_count()) as executor:
        return _Fitter(bound_model, config, executor).run_attempts()


class _Fitter:
    def __init__(self, bound_model: BoundModel, config: SamplerConfig, executor: Executor) -> None:
        self.bound_model = bound_model
        self.config = config
        self.settings = _create_settings(config)
        self.rng = np.random.default_rng(self.settings["seed"])
        self.sampler = create_sampler(bound_model)
        self.start_time = time.perf_counter()
        draw_count = self.settings["chains"] * self.settings["draws"]
        self.mode_check = ModeCheck(bound_model, draw_count, executor, self.rng)

    def _run_nuts(self, initial_draws: Draws, **settings: Any) -> Chains:
        seed = int(self.rng.integers(2**32))
        return self.sampler.run(initial_draws, **settings, seed=seed, cores=self.config.cores)

    def _adapt_sampler(self) -> Draws:
        """Adapt the coordinates to the modes, then to a pilot run. Returns the initial draws."""
        sampler = self.sampler
        hierarchy = sampler.hierarchy
        get_progress_listener()("searching for modes", 0, 1)
        mode_draws = self.mode_check.search_modes()
        is_searched = mode_draws is not None
        if mode_draws is None:
            mode_draws = find_maxima(sampler)
        if not hierarchy.has_spread and hierarchy.effect_count <= 3:
            return (
                mode_draws if is_searched else sampler.scatter_draws(mode_draws, 100, 1, self.rng)
            )
        self.sampler = sampler.adapt(sampler.scatter_draws(mode_draws, 130, 0.05, self.rng))
        if not is_searched:
            mode_draws = self.sampler.scatter_draws(mode_draws, 100, 0.5, self.rng)
        pilot_draws, _ = self._run_nuts(mode_draws, **_PILOT_SETTINGS, progress_bar=False)
        self.sampler = self.sampler.adapt(pilot_draws)
        # The pilot's chains may all be in one mode, so the main run does not start from them.
        return mode_draws

    def _is_sufficient(self, diagnostics: Diagnostics) -> bool:
        return diagnostics.can_predict if self.config.is_for_prediction else diagnostics.converged

    def run_attempts(self) -> Posterior:
        settings = self.settings
        initial_draws = self._adapt_sampler()
        max_attempt_count = 2 if self.config.is_for_prediction else len(_TARGET_ACCEPT_LEVELS)
        previous_chains: Chains | None = None
        for attempt in range(1, max_attempt_count + 1):
            run_settings = {key: settings[key] for key in _RUN_SETTING_NAMES}
            draw_count = settings["draws"] - (previous_chains.length if previous_chains else 0)
            chains = self._run_nuts(
                initial_draws,
                **run_settings | {"draws": draw_count},
                progress_bar=self.config.progress,
            )
            chains = previous_chains.concatenate(chains) if previous_chains else chains
            settings["attempts"] = attempt
            posterior = self._check_chains(
                chains, run_settings | {"extends": previous_chains is not None}
            )
            diagnostics = posterior.diagnostics
            next_settings = _escalate_run_settings(run_settings, diagnostics, self.config)
            mode_draws = self.mode_check.sample_initial_draws()
            if (
                self._is_sufficient(diagnostics)
                or attempt == max_attempt_count
                or settings["modes"]["replaced"]
                or (next_settings == run_settings and mode_draws is None)
            ):
                break
            logger.info(
                "%s: %s; %s mixes worst. Sampling again, with %d draws and target_accept=%g.",
                type(self.bound_model.model).__name__,
                diagnostics.format_statistics(),
                diagnostics.worst,
                next_settings["draws"],
                next_settings["target_accept"],
            )
            previous_chains = chains if diagnostics.can_extend else None
            if not previous_chains:
                self._discard_runs()
            self.sampler = self.sampler.adapt(mode_draws or chains.draws)
            initial_draws = self.sampler.scatter_draws(mode_draws or chains.draws, 100, 1, self.rng)
            settings |= next_settings
        return posterior

    def _discard_runs(self) -> None:
        for run in self.settings["runs"]:
            run["discarded"] = True

    def _check_chains(self, chains: Chains, run_settings: dict[str, Any]) -> Posterior:
        """Return the posterior of the chains, or of the draws that replace them."""
        self.settings.pop("modes", None)
        posterior = self._build_posterior(chains)
        diagnostics = posterior.diagnostics
        statistics = {name: getattr(diagnostics, name) for name in (*STATISTICS, "divergences")}
        self.settings["runs"].append(run_settings | statistics | {"discarded": False})
        get_progress_listener()("checking for missed modes", 0, 1)

        def build_replacement(draws: Draws) -> Posterior:
            self.settings["modes"] = self.mode_check.describe_draws(draws, is_replacement=True)
            # The statistics of NUTS do not describe these draws.
            no_divergences = xr.zeros_like(chains.statistics[["diverging"]])
            return self._build_posterior(Chains(draws, no_divergences))

        replacement = self.mode_check.review_chains(
            chains, diagnostics, self._is_sufficient(diagnostics), build_replacement
        )
        if replacement:
            self._discard_runs()
            posterior = replacement
        else:
            self.settings["modes"] = self.mode_check.describe_draws(
                chains.draws, is_replacement=False
            )
        self.settings["sampling_seconds"] = time.perf_counter() - self.start_time
        posterior.idata.attrs["settings"] = json.dumps(self.settings)
        return posterior

    def _build_posterior(self, chains: Chains) -> Posterior:
        draws = self.bound_model.sample_starts(chains.draws, self.rng)
        return _build_posterior(self.bound_model, chains._replace(draws=draws), self.settings)


def _escalate_run_settings(
    run_settings: dict[str, Any], diagnostics: Diagnostics, config: SamplerConfig
) -> dict[str, Any]:
    """Return the settings for the next attempt; they equal `run_settings` if none is needed."""
    next_settings = dict(run_settings)
    if diagnostics.divergences and config.target_accept is None:
        target = run_settings["target_accept"]
        higher_levels = (level for level in _TARGET_ACCEPT_LEVELS if level > target)
        next_settings["target_accept"] = next(higher_levels, target)
    if not diagnostics.has_mixed and config.draws is None:
        next_settings["draws"] = min(
            run_settings["draws"] * (3 if diagnostics.min_ess < 250 else 2), _MAX_DRAW_COUNT
        )
        if not diagnostics.can_extend:
            next_settings["tune"] = config.tune or 2 * _DEFAULT_TUNE_COUNT
    return next_settings


def _build_posterior(
    bound_model: BoundModel, chains: Chains, settings: dict[str, Any]
) -> Posterior:
    draws, statistics = chains
    observed = xr.DataArray(
        bound_model.outcome[bound_model.is_scored], {"trial": np.flatnonzero(bound_model.is_scored)}
    )
    numeric_names = [name for name, value in statistics.items() if value.dtype != object]
    tree = xr.DataTree.from_dict(
        {
            "posterior": posterior_dataset.build_posterior_dataset(
                bound_model, draws, settings["chains"]
            ),
            "sample_stats": statistics[numeric_names],
            "observed_data": xr.Dataset({bound_model.inputs.observed_name: observed}),
            "constant_data": posterior_dataset.build_fixed_dataset(bound_model).merge(
                pymc_model.build_prior_data(bound_model.hierarchy)
            ),
        }
    )
    tree.attrs["settings"] = json.dumps(settings)
    return Posterior(bound_model, tree)
