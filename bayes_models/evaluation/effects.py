"""Marginal means on the natural scale, and contrasts between them, computed draw by draw."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.evaluation import identification
from bayes_models.evaluation.intervals import MAX_VALUE_COUNT, attach_metadata, summarize_draws
from bayes_models.evaluation.quantities import QuantitySpec, ReportedParameter, resolve_quantity
from bayes_models.evaluation.reference_grid import GridPoint, ReferenceGrid, validate_row_count
from bayes_models.evaluation.savage_dickey import (
    BayesFactor,
    compute_bayes_factor,
    compute_conditional_log_densities,
    find_null_direction,
)
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.formulas import INTERCEPT
from bayes_models.trials import Label
from bayes_models.trials.conditions import By
from bayes_models.trials.labels import convert_to_list, format_values

_MAX_CONTRAST_COUNT = 2000
_VERIFICATION_DRAW_COUNT = 9
_NO_BAYES_FACTOR = BayesFactor(np.nan, False)
# Classifying a fit's parameters takes longer than a table of means.
_IDENTIFIABILITY: WeakKeyDictionary[Posterior, Any] = WeakKeyDictionary()


class _MarginalDraws:
    """A quantity's `values`, of shape (draw, point, element), on a reference grid."""

    def __init__(
        self,
        posterior: Posterior,
        grid: ReferenceGrid,
        parameter: QuantitySpec,
        label: Label | None,
    ) -> None:
        self.posterior = posterior
        self.grid = grid
        points = grid.points
        self.quantity = resolve_quantity(posterior.bound_model, parameter, label, points[0])
        shape = (len(points), len(self.quantity.labels))
        validate_row_count(shape[0] * shape[1])
        # Points with the same effects share one replay.
        groups: dict[Any, list[int]] = {}
        for index, point in enumerate(points):
            groups.setdefault((point.subject, point.between_shift.tobytes()), []).append(index)
        point_groups = [[points[index] for index in indices] for indices in groups.values()]
        max_draw_count = MAX_VALUE_COUNT // (shape[0] * shape[1])
        draws = posterior.get_draws(
            min(max_draw_count, self.quantity.get_max_draw_count(point_groups) or max_draw_count)
        )
        self.values = np.empty((len(next(iter(draws.values()))), *shape))
        for indices, group in zip(groups.values(), point_groups, strict=True):
            self.values[:, indices] = self.quantity.compute_draws(draws, group)
        self._validate_dependence()
        self.notes = [self.quantity.note] if self.quantity.note else []
        self._blank_unidentified()

    def _validate_dependence(self) -> None:
        """Reject a column that the model ignores, whose equal means would look like a finding."""
        keys = self.grid.keys
        if "subject" in keys:
            # Columns that describe the subjects never vary within one.
            names = [name for name in keys if keys.groupby("subject")[name].nunique().max() > 1]
        else:
            names = [name for name in keys if keys[name].nunique() > 1]
        for name in names:
            groups = [indices for indices in self.group_points(name) if len(indices) > 1]
            if groups and all(self._are_equal(indices) for indices in groups):
                parameter = self.quantity.name if self._is_parameter else "theta"
                raise InputError(
                    f"In this fit {self.quantity.name} does not depend on {name!r}. Fit a model "
                    f"with a formula such as {parameter}='1 + {name}', or pass other values in by "
                    f"and label. Its formulas use [{format_values(self.grid.formula_columns)}]."
                )

    @property
    def _is_parameter(self) -> bool:
        return self.quantity.name in self.posterior.model.get_parameter_names()

    def _are_equal(self, indices: Any) -> bool:
        values = self.values[:_VERIFICATION_DRAW_COUNT, indices]
        return np.allclose(values, values[:, :1], rtol=1e-10, atol=0)

    def group_points(self, name: str) -> list[Any]:
        """Return the indices of the points that differ only in the column `name`."""
        keys = self.grid.keys
        if not (other_names := [other for other in keys if other != name]):
            return [np.arange(len(keys))]
        return list(keys.groupby(other_names, sort=False).indices.values())

    def _blank_unidentified(self) -> None:
        """Replace by NaN what `summary` leaves blank in every cell."""
        quantity = self.quantity
        if not isinstance(quantity, ReportedParameter):
            return
        if self.posterior not in _IDENTIFIABILITY:
            _IDENTIFIABILITY[self.posterior] = identification.classify_identifiability(
                self.posterior
            )
        subject_notes, group_notes = _IDENTIFIABILITY[self.posterior]
        has_blanks = False
        for index, point in enumerate(self.grid.points):
            notes = group_notes if point.subject is None else subject_notes[point.subject]
            if quantity.name in notes:
                is_blank = quantity.select_elements(
                    np.isin(
                        notes[quantity.name],
                        [identification.UNINFORMED, identification.UNIDENTIFIED],
                    )
                )
                self.values[:, index, is_blank] = np.nan
                has_blanks |= bool(is_blank.any())
        if has_blanks:
            self.notes.append("Blank rows are not identified by the trials; see summary().")

    def build_table(
        self, keys: pd.DataFrame, columns: Mapping[str, Any], kind: str, probability: float
    ) -> pd.DataFrame:
        """Join `keys` with `columns` of shape (row of `keys`, element)."""
        labels = self.quantity.labels
        table = keys.iloc[np.arange(len(keys)).repeat(len(labels))].reset_index(drop=True)
        if len(labels) > 1:
            columns = {"label": np.tile(labels, len(keys)), **columns}
        if duplicates := [name for name in columns if name in keys]:
            raise InputError(
                f"by names {format_values(duplicates)}, which is also a column of the result. "
                "Give the covariate another name with trials.assign()."
            )
        table = table.assign(**{name: np.ravel(values) for name, values in columns.items()})
        notes = [*self.notes, f"lower and upper bound {probability * 100:g}% of the posterior."]
        if self.grid.points[0].subject is None and len(self.posterior.trials.subjects) > 1:
            notes.append("Values are for a typical subject, at the average of other covariates.")
        if not self.posterior.diagnostics.converged:
            notes.append(str(self.posterior.diagnostics))
        attach_metadata(table, kind, notes)
        name = self.quantity.name
        table.attrs |= {
            "parameter": f"{name}[{labels[0]}]" if len(labels) == 1 and labels[0] else name,
            "by": self.grid.by,
            "continuous": [column for column in self.grid.by if self.grid.is_continuous(column)],
            "probability": probability,
        }
        return table


def tabulate_means(
    posterior: Posterior,
    parameter: QuantitySpec,
    by: By,
    label: Label | None,
    at: Mapping[str, Any] | None,
    probability: float,
) -> pd.DataFrame:
    grid = ReferenceGrid(posterior.bound_model, by, at, for_contrasts=False)
    marginals = _MarginalDraws(posterior, grid, parameter, label)
    columns = summarize_draws(marginals.values, probability)
    return marginals.build_table(grid.keys, columns, "means", probability)


def tabulate_contrasts(
    posterior: Posterior,
    parameter: QuantitySpec,
    by: By,
    label: Label | None,
    at: Mapping[str, Any] | None,
    rope: Any,
    probability: float,
) -> pd.DataFrame:
    if by is None or not convert_to_list(by):
        raise InputError(f"by must name the column whose values to contrast; got {by!r}.")
    rope_bounds = None if rope is None else _parse_rope(rope)
    grid = ReferenceGrid(posterior.bound_model, by, at, for_contrasts=True)
    marginals = _MarginalDraws(posterior, grid, parameter, label)
    first, second = _list_pairs(marginals)
    with np.errstate(invalid="ignore"):
        differences = marginals.values[:, second] - marginals.values[:, first]
    is_blank = np.isnan(differences).any(0)
    in_rope = np.full(is_blank.shape, np.nan)
    if rope_bounds is not None:
        in_rope = ((differences >= rope_bounds[0]) & (differences <= rope_bounds[1])).mean(0)
    draws = posterior.get_draws()
    bayes_factors = [
        _NO_BAYES_FACTOR
        if is_blank[pair, element]
        else _test_difference(marginals, draws, first[pair], second[pair], element)
        for pair, element in np.ndindex(is_blank.shape)
    ]
    levels = grid.keys[grid.by[0]].to_numpy().repeat(is_blank.shape[1]).reshape(len(grid.keys), -1)
    columns = {
        "first": levels[first],
        "second": levels[second],
        **summarize_draws(differences, probability),
        "probability_positive": np.where(is_blank, np.nan, (differences > 0).mean(0)),
        "probability_in_rope": np.where(is_blank, np.nan, in_rope),
        "bayes_factor": [factor.value for factor in bayes_factors],
        "bayes_factor_is_bound": [factor.is_bound for factor in bayes_factors],
    }
    marginals.notes += _describe_contrasts(marginals, columns, rope_bounds)
    table = marginals.build_table(grid.keys.iloc[first, 1:], columns, "contrasts", probability)
    table.attrs["rope"] = rope_bounds
    return table


def _parse_rope(rope: Any) -> tuple[float, float]:
    bounds = pd.to_numeric(pd.Series(convert_to_list(rope)), errors="coerce").tolist()
    bounds = [-bounds[0], bounds[0]] if len(bounds) == 1 else bounds
    if len(bounds) != 2 or not bounds[0] < bounds[1]:
        raise InputError(f"rope must be a positive half-width or (lower, upper); got {rope!r}.")
    return float(bounds[0]), float(bounds[1])


def _list_pairs(marginals: _MarginalDraws) -> tuple[Any, Any]:
    name = marginals.grid.by[0]
    groups = marginals.group_points(name)
    pair_count = sum(len(indices) * (len(indices) - 1) // 2 for indices in groups)
    if not pair_count:
        raise InputError(
            f"{name!r}, the first column of by, has no two values to contrast at the same values "
            f"of the other columns, {marginals.grid.by[1:]}."
        )
    if (row_count := pair_count * len(marginals.quantity.labels)) > _MAX_CONTRAST_COUNT:
        raise InputError(
            f"There would be {row_count:,} contrasts; the limit is {_MAX_CONTRAST_COUNT:,}. Select "
            f"values with at={{{name!r}: [...]}}."
        )
    return tuple(np.array([pair for group in groups for pair in combinations(group, 2)]).T)


def _test_difference(
    marginals: _MarginalDraws, draws: Mapping[str, Array], first: int, second: int, element: int
) -> BayesFactor:
    """Return the Bayes factor, if no difference means that one linear contrast is 0."""
    hierarchy = marginals.posterior.bound_model.hierarchy
    points: list[GridPoint] = [marginals.grid.points[first], marginals.grid.points[second]]
    subject = points[0].subject
    if subject != points[1].subject or (subject is not None and hierarchy.has_spread):
        return _NO_BAYES_FACTOR
    # The variable with independent normal priors: the group's, or else the subject's own.
    name = "coefficient" if hierarchy.has_group else "offset"
    index = () if hierarchy.has_group else (subject,)
    samples = draws[name][:, *index]
    prior_mean = hierarchy.mean if hierarchy.has_group else np.zeros(hierarchy.effect_count)
    prior_sd = hierarchy.sd if hierarchy.has_group else np.ones(hierarchy.effect_count)

    def compute_difference(coefficients: Array) -> Array:
        probes = {key: value[:1].repeat(len(coefficients), axis=0) for key, value in draws.items()}
        probes[name][:, *index] = coefficients
        first_values, second_values = (
            marginals.quantity.compute_draws(probes, [point])[:, 0, element] for point in points
        )
        return second_values - first_values

    origin = np.zeros_like(prior_sd)
    for block in hierarchy.blocks.values():
        if block.design.terms[0] == INTERCEPT:
            origin[block.effects[0]] = samples[:, block.effects[0]].mean(0)
    verification_samples = samples[:: -(-len(samples) // _VERIFICATION_DRAW_COUNT)]
    with np.errstate(all="ignore"):
        direction = find_null_direction(compute_difference, origin, verification_samples, prior_sd)
    if direction is None:
        return _NO_BAYES_FACTOR
    contrast_sd = float(np.linalg.norm(direction * prior_sd))
    compute_log_densities = partial(compute_conditional_log_densities, hierarchy, draws, direction)
    return compute_bayes_factor(
        samples @ direction,
        float(direction @ prior_mean),
        contrast_sd,
        compute_log_densities if hierarchy.has_spread else None,
    )


def _describe_contrasts(
    marginals: _MarginalDraws, columns: Mapping[str, Any], rope: tuple[float, float] | None
) -> list[str]:
    notes = [f"Each row is {marginals.quantity.name} at second less that at first."]
    if rope:
        notes.append(f"The region of practical equivalence is from {rope[0]:g} to {rope[1]:g}.")
    is_missing = np.isnan(columns["bayes_factor"])
    if not is_missing.all():
        notes.append(
            "A bayes_factor above 1 favors a difference, and below 1 none. It depends on the "
            "prior of the slopes."
        )
    if any(columns["bayes_factor_is_bound"]):
        notes.append(
            "Where bayes_factor_is_bound, 0 is too far in the tail of the draws, and the Bayes "
            "factor is at least the value given."
        )
    if is_missing.any():
        notes.append(
            "bayes_factor is blank where no single contrast of coefficients decides the "
            "difference. Contrast the parameters themselves, for the group."
        )
    return notes
