"""Decide whether chains cover the whole posterior, and replace their draws if they do not."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from bayes_models.common.types import Array
from bayes_models.inference.diagnostics import MIN_ESS, Diagnostics, ModeStatus
from bayes_models.inference.importance_sampling import Agreement, ImportanceSampler
from bayes_models.inference.importance_targets import concatenate_draws, create_targets
from bayes_models.inference.posterior import Posterior
from bayes_models.inference.sampling import Chains
from bayes_models.inference.subject_sampling import get_timescale_effects
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.hierarchy import Draws

# The ESS of importance sampling: to confirm chains, as aimed at and at least; to replace them.
_CHECK_ESS = 200
_MIN_CHECK_ESS = 50
_REPLACEMENT_ESS_LEVELS = (1500, 3000, 6000)
_MAX_PARETO_K = 0.7
# Budgets, in likelihood evaluations for each gradient of NUTS so far; the two take about as long.
_CHECK_COST_FACTOR = 0.35
_REPLACEMENT_COST_FACTOR = 2
# More NUTS does not help with modes that it cannot cross, so they justify a higher cost.
_MULTIMODAL_COST_FACTOR = 8
_MIN_BUDGET = 15_000
_INITIAL_DRAW_COUNT = 100


class ModeCheck:
    """The importance samplers of one fit, and what they and all its runs of NUTS have shown."""

    def __init__(
        self,
        bound_model: BoundModel,
        draw_count: int,
        executor: Executor,
        rng: np.random.Generator,
    ) -> None:
        self.hierarchy = bound_model.hierarchy
        self.may_have_modes = bool(get_timescale_effects(self.hierarchy))
        # Fewer draws cannot converge, nor determine a proposal.
        targets = create_targets(bound_model, executor) if draw_count >= MIN_ESS else []
        self.samplers = [ImportanceSampler(target, rng) for target in targets]
        self.gradient_count = 0.0
        self.chain_medians: list[Array] = []
        self.agreement = Agreement.CONSISTENT

    @property
    def ess(self) -> float:
        return min((sampler.ess for sampler in self.samplers), default=0.0)

    def search_modes(self) -> Draws | None:
        """Return approximate draws from all modes, or None if there is no search."""
        if not (self.samplers and self.may_have_modes):
            return None
        return concatenate_draws(
            [sampler.search_modes(_INITIAL_DRAW_COUNT) for sampler in self.samplers], axis=1
        )

    def sample_initial_draws(self) -> Draws | None:
        """Return draws from the modes that the last chains missed, if they missed any."""
        if self.agreement is not Agreement.DIFFERENT or not self.ess:
            return None
        return concatenate_draws(
            [sampler.sample_initial_draws(4 * _INITIAL_DRAW_COUNT) for sampler in self.samplers], 1
        )

    def _extend_samplers(self, min_ess: float, cost_factor: float) -> bool:
        max_cost = max(cost_factor * self.gradient_count, _MIN_BUDGET)
        results = [sampler.extend(min_ess, max_cost) for sampler in self.samplers]
        return all(results)

    def _compare_chains(self, chains: Chains, chain_ess: float) -> None:
        """With too low an ESS, only a difference overrides the subjects' own comparison."""
        if self.ess:
            agreement = max(
                sampler.compare_chains(chains.draws, chain_ess) for sampler in self.samplers
            )
            if self.ess >= _MIN_CHECK_ESS or agreement is Agreement.DIFFERENT:
                self.agreement = agreement

    def review_chains(
        self,
        chains: Chains,
        diagnostics: Diagnostics,
        is_sufficient: bool,
        build_posterior: Callable[[Draws], Posterior],
    ) -> Posterior | None:
        """Compare a run with importance sampling. Returns the draws that replace it, if any do.

        They replace a run that they contradict, or one that is not sufficient if they are.
        """
        self.gradient_count += float(chains.statistics["n_steps"].sum())
        effects = self._flatten_effects(chains.draws)
        self.chain_medians += list(np.median(effects.reshape(-1, chains.length, len(effects.T)), 1))
        if not self.samplers or (is_sufficient and not self.may_have_modes):
            return None
        chain_ess = max(diagnostics.min_ess, MIN_ESS)
        agreements = [sampler.add_chains(chains.draws, chain_ess) for sampler in self.samplers]
        is_different = Agreement.DIFFERENT in agreements
        self.agreement = Agreement.DIFFERENT if is_different else Agreement.CONSISTENT
        self._extend_samplers(_CHECK_ESS, _CHECK_COST_FACTOR)
        self._compare_chains(chains, chain_ess)
        replacement = None
        for min_ess in _REPLACEMENT_ESS_LEVELS:
            if is_sufficient and self.agreement is Agreement.CONSISTENT:
                return None
            is_multimodal = self.agreement is Agreement.DIFFERENT or diagnostics.chains_disagree
            cost_factor = _MULTIMODAL_COST_FACTOR if is_multimodal else _REPLACEMENT_COST_FACTOR
            is_reached = self._extend_samplers(min_ess, cost_factor)
            self._compare_chains(chains, chain_ess)
            is_different = self.agreement is Agreement.DIFFERENT
            if is_sufficient and not is_different:
                return None
            if self.ess >= MIN_ESS or (is_different and self.ess >= _CHECK_ESS):
                replacement = build_posterior(self._resample_chains(chains))
                if replacement.diagnostics.converged:
                    return replacement
            if not is_reached and (is_multimodal or not is_different):
                break
        return replacement if self.agreement is Agreement.DIFFERENT else None

    def _resample_chains(self, chains: Chains) -> Draws:
        chain_count = chains.statistics.sizes["chain"]
        return concatenate_draws(
            [sampler.resample_chains(chain_count, chains.length) for sampler in self.samplers], 1
        )

    def _flatten_effects(self, draws: Draws) -> Array:
        effects = self.hierarchy.compute_effects(draws)
        return effects.reshape(len(effects), -1)

    def _has_unvisited_chain(self, draws: Draws) -> bool:
        """Whether a chain of an earlier run stayed where these draws do not go."""
        lower, upper = np.quantile(self._flatten_effects(draws), [0.001, 0.999], axis=0)
        return any(((median < lower) | (median > upper)).any() for median in self.chain_medians)

    def describe_draws(self, draws: Draws, is_replacement: bool) -> dict[str, str | float | bool]:
        """Return the record of the check for a fit's settings. Its keys are part of the format."""
        ess = self.ess
        is_different = self.agreement is Agreement.DIFFERENT
        record: dict[str, str | float | bool] = {
            "searched": bool(self.samplers) and self.may_have_modes,
            "ess": ess,
            "chains_differ": is_different,
            "replaced": is_replacement,
        }
        if is_replacement:
            record["pareto_k"] = pareto_k = max(sampler.pareto_k for sampler in self.samplers)
            status = ModeStatus.RESAMPLED if pareto_k <= _MAX_PARETO_K else ModeStatus.UNRESOLVED
        elif is_different:
            status = ModeStatus.UNRESOLVED
        elif ess >= (_CHECK_ESS if self.agreement is Agreement.DOUBTFUL else _MIN_CHECK_ESS):
            status = ModeStatus.CONFIRMED
        elif self._has_unvisited_chain(draws):
            status = ModeStatus.UNRESOLVED
        else:
            status = ModeStatus.UNCHECKED if self.may_have_modes else ModeStatus.NOT_NEEDED
        return record | {"status": status.value}
