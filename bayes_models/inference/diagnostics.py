"""Convergence diagnostics, and the remedies for their failure."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

MAX_R_HAT = 1.01
MIN_ESS = 400
_MAX_AGREEING_R_HAT = 1.05
STATISTICS = ("r_hat", "ess_bulk", "ess_tail")


def compute_variable_statistics(posterior: xr.Dataset) -> xr.Dataset:
    """Return R-hat and bulk and tail ESS of every entry, along `statistic`.

    They are NaN for constants and indicators.
    """
    return posterior.map(_compute_statistics).assign_coords(statistic=list(STATISTICS))


def _compute_statistics(variable: xr.DataArray) -> xr.DataArray:
    dims = [dim for dim in variable.dims if dim not in ("chain", "draw")]
    values = variable.transpose(*dims, "chain", "draw").to_numpy()
    result = np.full((len(STATISTICS), *values.shape[:-2]), np.nan)
    # An indicator is drawn anew for each draw, so it mixes as well as the parameters behind it.
    varies = (np.ptp(values, axis=(-2, -1)) > 0) & ~np.isin(values, (0, 1)).all((-2, -1))
    if varies.any() and values.shape[-1] >= 8:
        draws = values[varies]
        # R-hat needs two chains, so a single chain is split in half.
        halves = draws[..., : draws.shape[-1] // 2 * 2].reshape(len(draws), 2, -1)
        result[:, varies] = [
            array_stats.rhat(draws if draws.shape[1] > 1 else halves),
            array_stats.ess(draws, method="bulk"),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        ]
    coords = {dim: variable[dim] for dim in dims}
    return xr.DataArray(result, dims=("statistic", *dims), coords=coords)


class ModeStatus(StrEnum):
    """The result of the check for modes. The values are part of the format of saved fits."""

    NOT_NEEDED = "not needed"  # the model has no rate, along which modes arise
    CONFIRMED = "confirmed"
    RESAMPLED = "resampled"
    UNCHECKED = "unchecked"
    UNRESOLVED = "unresolved"


@dataclass(frozen=True)
class Diagnostics:
    """The worst R-hat and ESS of the reported parameters, the divergences and the modes' status."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    worst: str  # the variable with the minimum ESS
    modes: ModeStatus = ModeStatus.NOT_NEEDED
    # The maximum R-hat of the runs of NUTS whose draws were discarded or replaced.
    discarded_r_hat: float | None = None

    @classmethod
    def from_statistics(
        cls, statistics: xr.Dataset, divergences: int, settings: Mapping[str, Any]
    ) -> Self:
        modes = ModeStatus(settings.get("modes", {}).get("status", ModeStatus.NOT_NEEDED))
        discarded_r_hat = max(
            (run["r_hat"] for run in settings.get("runs", ()) if run["discarded"]), default=None
        )
        extremes = {
            str(name): (float(value[0].max()), float(value[1].min()), float(value[2].min()))
            for name, value in statistics.items()
            if value[1].notnull().any()
        }
        if not extremes:
            return cls(np.inf, 0.0, 0.0, divergences, "every parameter", modes, discarded_r_hat)
        r_hats, bulk_sizes, tail_sizes = zip(*extremes.values(), strict=True)
        worst = min(extremes, key=lambda name: min(extremes[name][1:]))
        return cls(
            max(r_hats),
            min(bulk_sizes),
            min(tail_sizes),
            divergences,
            worst,
            modes,
            discarded_r_hat,
        )

    @property
    def min_ess(self) -> float:
        return min(self.ess_bulk, self.ess_tail)

    @property
    def has_mixed(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.min_ess >= MIN_ESS

    @property
    def chains_disagree(self) -> bool:
        return self.r_hat > _MAX_AGREEING_R_HAT

    @property
    def converged(self) -> bool:
        return self.has_mixed and not self.divergences and self.modes is not ModeStatus.UNRESOLVED

    @property
    def can_extend(self) -> bool:
        """Whether the chains are good enough to be extended, rather than discarded."""
        return not (self.chains_disagree or self.divergences or self.modes is ModeStatus.UNRESOLVED)

    @property
    def can_predict(self) -> bool:
        """Whether the draws suffice for predictive means, which need fewer than intervals do."""
        return (
            not self.chains_disagree
            and self.ess_bulk >= 100
            and self.divergences <= 10
            and self.modes is not ModeStatus.UNRESOLVED
        )

    def format_statistics(self) -> str:
        return (
            f"maximum R-hat {self.r_hat:.3f}, minimum ESS {self.ess_bulk:,.0f} (bulk) and "
            f"{self.ess_tail:,.0f} (tail), {self.divergences} divergences"
        )

    def _describe_modes(self) -> list[str]:
        sentences = []
        if self.modes is ModeStatus.RESAMPLED:
            sentences.append(
                "The draws are from importance sampling, which covers every mode found."
            )
        elif self.modes is ModeStatus.UNCHECKED and self.converged:
            sentences.append(
                "Importance sampling could not check this fit in full, so a mode that no chain "
                "visited cannot be ruled out."
            )
        elif self.modes is ModeStatus.UNRESOLVED:
            sentences.append(
                "The posterior has modes whose proportions could not be determined: fix a "
                "parameter, or try a simpler model."
            )
        if self.discarded_r_hat is not None and self.discarded_r_hat > MAX_R_HAT:
            sentences.append(
                f"Discarded chains of NUTS had an R-hat of {self.discarded_r_hat:.3f}."
            )
        return sentences

    def __str__(self) -> str:
        verdict = "Converged" if self.converged else "Not converged"
        sentences = [f"{verdict}: {self.format_statistics()}.", *self._describe_modes()]
        if self.r_hat > 1.1 and self.ess_bulk < 50:
            sentences.append(
                f"The chains disagree about {self.worst}. If more draws= do not help, the "
                "posterior has several modes: fix a parameter, or try a simpler model."
            )
        elif not self.has_mixed:
            sentences.append(
                f"Fit again with more draws=, until R-hat is at most {MAX_R_HAT} and ESS at least "
                f"{MIN_ESS}; {self.worst} mixes worst."
            )
        if self.divergences:
            sentences.append(
                "Divergences can bias the result: raise target_accept= towards 0.999, or fix a "
                "parameter that the summary marks as weakly identified."
            )
        return " ".join(sentences)
