"""The prior hierarchy of all parameters.

An effect is one term of one element of one parameter, on the link scale. Each subject has every
effect. Three flat variables describe them all, which keeps the graph small:

    effects[subject] = expected[subject] + spread * offset[subject]
    expected[subject] = coefficient[:effects] + between[subject] @ coefficient[effects:]

    coefficient ~ Normal(mean, sd)    spread ~ HalfNormal(spread_scale)    offset ~ Normal(0, 1)

Complete pooling has no offset and no spread. Without pooling, `mean` replaces the expected effects
and `sd` the spread.

Partial pooling may have two more variables. "correlation_logit" gives the Cholesky factor L of an
LKJ correlation matrix, and L @ offset then replaces the offset. "novice_logit" is the log odds that
a subject starts from the uniform table; each subject's indicator "novice" is summed out of the
density and drawn afterwards.

The same methods serve NumPy draws and, after `with_constants`, a PyMC graph.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.specification.distributions import (
    STANDARD_NORMAL,
    Gaussian,
    LogitBeta,
    build_correlation_factor,
    build_lkj_prior,
)
from bayes_models.specification.fixed_values import resolve_fixed_value, resolve_value
from bayes_models.specification.formulas import INTERCEPT, DesignMatrices, DesignMatrix
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Parameter,
    Values,
    get_static_shape,
)
from bayes_models.specification.priors import Prior, PriorSetting, get_prior, resolve_link
from bayes_models.trials import Label

# Draws of the flat variables that the pooling has, each with a first axis for the draw.
type Draws = Mapping[str, Array]

NOVICE = "novice"
LKJ_CONCENTRATION = 2.0
# A gradient's cost grows with the cube of the number of correlated effects.
MAX_CORRELATED_EFFECT_COUNT = 20
# The weights of a drift curve's cosines describe no trait of a subject, and stay independent.
_BASIS_AXIS = "wave"
# The flat variables of each pooling, in the order of the sampler's vector.
_VARIABLE_NAMES = {
    "partial": ("coefficient", "spread", "correlation_logit", "novice_logit", "offset"),
    "none": ("offset",),
    "complete": ("coefficient",),
}


class Coefficients(NamedTuple):
    """A setting that fixes a formula's coefficients, on the link scale."""

    formula: str
    values: Mapping[str, Any]


class ParameterBlock(NamedTuple):
    """The indices of an estimated parameter in the flat variables."""

    parameter: Parameter
    prior: Prior
    design: DesignMatrix
    effects: NDArray[np.intp]  # (within term, element)
    # (between term, element), counted from the first between coefficient
    between_indices: NDArray[np.intp]


def get_formula(parameter: Parameter) -> str | None:
    setting = parameter.setting
    if isinstance(setting, Coefficients):
        return setting.formula
    return setting if isinstance(setting, str) else None


class Hierarchy:
    """The priors of all parameters, and the map from flat variables to parameter values."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        design_matrices: DesignMatrices,
        subjects: Sequence[Label],
        pooling: str,
        prior_setting: PriorSetting,
        has_start_mixture: bool = False,
        is_correlated: bool = False,
    ) -> None:
        self.parameters = {
            parameter.name: resolve_link(parameter, prior_setting) for parameter in parameters
        }
        self.subjects = subjects
        self.has_start_mixture = has_start_mixture
        self.design_matrices = design_matrices
        # One subject has no group to be pooled with.
        self.pooling = "complete" if len(subjects) == 1 else pooling
        # Values; or for a formula, its coefficients by (subject, within term, *axes).
        self.fixed: dict[str, Array] = {}
        self.designs: dict[str, DesignMatrix] = {}
        self.blocks: dict[str, ParameterBlock] = {}
        self.effect_count = 0
        self.between_count = 0
        for name, parameter in self.parameters.items():
            if get_formula(parameter) is None:
                self.fixed[name] = resolve_fixed_value(parameter, subjects)
                continue
            design = design_matrices.designs[name]
            self.designs[name] = design
            if isinstance(parameter.setting, Coefficients):
                self.fixed[name] = _resolve_coefficients(parameter, design, subjects)
                continue
            if parameter.slopes_only:
                design = _drop_intercept(name, design)
                self.designs[name] = design
            effects = _allocate_indices(self.effect_count, design.between.shape[1], parameter)
            between_indices = _allocate_indices(
                self.between_count, design.between.shape[2], parameter
            )
            prior = get_prior(prior_setting, name, parameter.prior or name)
            if parameter.link != "logit" and (prior.lower, prior.upper) != (0, 1):
                raise InputError(f"Only parameters from 0 to 1 take bounds, and {name} is not one.")
            self.blocks[name] = ParameterBlock(parameter, prior, design, effects, between_indices)
            self.effect_count += effects.size
            self.between_count += between_indices.size
        if self.between_count and self.pooling == "none":
            raise InputError("A between-subject covariate needs pooling='partial' or 'complete'.")
        self._build_constants()
        # The indices of the effects that are correlated: none, or at least two.
        self.correlated_effects = self._select_correlated_effects(is_correlated)

    def _select_correlated_effects(self, is_correlated: bool) -> NDArray[np.intp]:
        indices = [
            index
            for block in self.blocks.values()
            if is_correlated and self.has_spread and _BASIS_AXIS not in block.parameter.axes
            for index in block.effects.flat
        ]
        if is_correlated and "correlation" in self.parameters:
            raise InputError(
                "correlated=True reports a variable 'correlation', which is also a parameter of "
                "this model. Rename the parameter."
            )
        if len(indices) > MAX_CORRELATED_EFFECT_COUNT:
            raise InputError(
                f"correlated=True supports at most {MAX_CORRELATED_EFFECT_COUNT} effects for each "
                f"subject, and this model has {len(indices)}. Fix some parameters, use simpler "
                "formulas, or omit correlated=."
            )
        return np.array(indices if len(indices) > 1 else [], np.intp)

    def _build_constants(self) -> None:
        coefficient_count = self.effect_count + self.between_count
        self.mean: Tensor = np.zeros(coefficient_count)
        self.sd: Tensor = np.ones(coefficient_count)
        self.names = np.empty(coefficient_count, object)
        self.between: Tensor = np.zeros((len(self.subjects), self.effect_count, self.between_count))
        self.spread_index = np.zeros(self.effect_count, int)
        self.spread_names: list[str] = []
        scales: list[float] = []
        for parameter, prior, design, effects, between_indices in self.blocks.values():
            unit = parameter.link_unit
            origin = parameter.link_origin
            for term, indices in zip(
                design.terms, [*effects, *(between_indices + self.effect_count)], strict=True
            ):
                is_intercept = term == INTERCEPT
                name = parameter.name if is_intercept else f"{parameter.name}: {term}"
                self.names[indices] = [
                    f"{name}[{element}]" if element else name for element in parameter.elements
                ]
                self.mean[indices] = prior.mean * unit + origin if is_intercept else 0.0
                self.sd[indices] = (prior.sd if is_intercept else prior.slope) * unit
                if indices[0] < self.effect_count:
                    self.spread_index[indices] = len(scales)
                    self.spread_names.append(name)
                    spread = prior.spread if is_intercept else prior.slope_spread
                    scales.append(spread * float(np.mean(unit)))
            for element_effects, element_between in zip(effects.T, between_indices.T, strict=True):
                self.between[:, element_effects[:, None], element_between] = design.between
        self.spread_scale: Tensor = np.array(scales)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the continuous flat variables that this hierarchy has."""
        shapes = {
            "coefficient": (len(self.names),),
            "spread": (len(self.spread_names),),
            "correlation_logit": (math.comb(len(self.correlated_effects), 2),),
            "novice_logit": (1,),
            "offset": (len(self.subjects), self.effect_count),
        }
        is_absent = {
            "correlation_logit": not self.has_correlations,
            "novice_logit": not self.has_start_mixture,
        }
        names = _VARIABLE_NAMES[self.pooling]
        return {name: shapes[name] for name in names if not is_absent.get(name)}

    @property
    def priors(self) -> dict[str, Gaussian | LogitBeta]:
        """The prior of each flat variable, in the order of `shapes`."""
        distributions: dict[str, Gaussian | LogitBeta] = {
            "coefficient": Gaussian(self.mean, self.sd),
            "spread": Gaussian(0.0, self.spread_scale, is_half=True),
            "novice_logit": LogitBeta(np.ones(1)),
            "offset": STANDARD_NORMAL,
        }
        if self.has_correlations:
            distributions["correlation_logit"] = build_lkj_prior(
                len(self.correlated_effects), LKJ_CONCENTRATION
            )
        return {name: distributions[name] for name in self.shapes}

    @property
    def has_group(self) -> bool:
        """Whether there are coefficients, from which a new subject can be sampled."""
        return "coefficient" in _VARIABLE_NAMES[self.pooling]

    @property
    def has_spread(self) -> bool:
        """Whether subjects vary around the group by an estimated amount."""
        return "spread" in _VARIABLE_NAMES[self.pooling]

    @property
    def has_correlations(self) -> bool:
        return bool(len(self.correlated_effects))

    def get_constants(self) -> dict[str, Array]:
        """Return the constants in use, by their names in the PyMC model and in saved fits."""
        constants = {"prior_mean": self.mean, "prior_sd": self.sd}
        if self.between_count:
            constants["between"] = self.between
        if self.has_spread:
            constants["prior_spread"] = self.spread_scale
        return constants

    def with_constants(self, constants: Values) -> Self:
        """Return a copy that computes with tensors in place of the arrays of `get_constants`."""
        hierarchy = copy.copy(self)
        hierarchy.mean = constants["prior_mean"]
        hierarchy.sd = constants["prior_sd"]
        hierarchy.between = constants.get("between", self.between)
        hierarchy.spread_scale = constants.get("prior_spread", self.spread_scale)
        return hierarchy

    def compute_expected_effects(self, variables: Values, between: Array | None = None) -> Tensor:
        """Return (..., subject or 1, effect): the prior mean of the effects, given the group.

        `between` holds the between-subject covariates, by default those of all subjects.
        """
        if not self.has_group:
            return self.mean[None]
        coefficient = variables["coefficient"]
        expected = coefficient[..., None, : self.effect_count]
        if not self.between_count:
            return expected
        covariates = self.between if between is None else between
        return expected + (covariates * coefficient[..., None, None, self.effect_count :]).sum(-1)

    def get_offset_scale(self, variables: Values) -> Tensor:
        """Return (..., effect): the subjects' standard deviation around the expected effect."""
        return variables["spread"][..., self.spread_index] if self.has_spread else self.sd

    def compute_offset_factor(self, variables: Values) -> Tensor:
        """Return the lower Cholesky factor of the subjects' covariance, (..., effect, effect).

        Without spreads it is (1, effect, effect), from the prior.
        """
        scale = self.get_offset_scale(variables)[..., None]
        if self.has_correlations:
            identity = np.eye(self.effect_count)
            selection = identity[self.correlated_effects]
            factor = selection.T @ self.compute_correlation_factor(variables) @ selection
            return scale * (factor + (identity - selection.T @ selection))
        if self.has_spread:
            return scale * np.eye(self.effect_count)
        return np.diag(self.sd[: self.effect_count])[None]

    def compute_correlation_factor(self, variables: Values) -> Tensor:
        """Return the lower Cholesky factor of the correlations among `correlated_effects`."""
        return build_correlation_factor(
            variables["correlation_logit"], len(self.correlated_effects)
        )

    def compute_correlations(self, draws: Draws) -> Array:
        """Return (draw, pair): the entries below the diagonal, by rows."""
        factor = self.compute_correlation_factor(draws)
        return (factor @ factor.mT)[:, *np.tril_indices(factor.shape[-1], -1)]

    def compute_novice_probability(self, draws: Draws) -> Array:
        """Return (draw): the prior probability that a subject starts from the uniform table."""
        if "novice_logit" in self.shapes:
            return expit(draws["novice_logit"][:, 0])
        return np.full(max(map(len, draws.values()), default=1), 0.5)

    def compute_effects(self, variables: Values, between: Array | None = None) -> Tensor:
        """Return (..., subject or 1, effect) for the subjects in `between` and in the offsets."""
        expected = self.compute_expected_effects(variables, between)
        if "offset" not in self.shapes:
            return expected
        if self.has_correlations:
            return expected + variables["offset"] @ self.compute_offset_factor(variables).mT
        return expected + self.get_offset_scale(variables)[..., None, :] * variables["offset"]

    def _compute_single_effects(self, draws: Draws, between: Array, offset: Array | float) -> Array:
        """Return (draw, effect) from one subject's `between` and its (draw, effect) `offset`."""
        offsets = np.atleast_2d(offset + np.zeros(self.effect_count))[:, None]
        return self.compute_effects({**draws, "offset": offsets}, between[None])[:, 0]

    def compute_subject_effects(self, draws: Draws, subject: int) -> Array:
        """Return one subject's (draw, effect), and a last column with "novice" if it is drawn."""
        offset = draws["offset"][:, subject] if "offset" in draws else 0.0
        effects = self._compute_single_effects(draws, self.between[subject], offset)
        return append_novice(effects, draws[NOVICE][:, subject]) if NOVICE in draws else effects

    def compute_group_effects(self, draws: Draws) -> Array:
        """Return (draw, effect) of a typical subject.

        Without a group, that is the mean of a normal population from which the subjects were
        sampled. Given their effects, it has a t distribution around their mean.
        """
        offset: Array | float = 0.0
        if not self.has_group:
            offsets = draws["offset"]
            subject_count = len(self.subjects)
            # The seed is fixed so that a fit's tables are reproducible.
            noise = np.random.default_rng(0).standard_t(subject_count - 1, offsets[:, 0].shape)
            offset = offsets.mean(1) + noise * offsets.std(1, ddof=1) / math.sqrt(subject_count)
        return self._compute_single_effects(draws, self.between.mean(0), offset)

    def sample_new_effects(self, draws: Draws, between: Array, rng: np.random.Generator) -> Array:
        """Return (draw, effect) of a new subject with (effect, between term) covariates."""
        offset = rng.normal(size=(len(draws["coefficient"]), self.effect_count))
        effects = self._compute_single_effects(draws, between, offset)
        if not self.has_start_mixture:
            return effects
        is_novice = rng.random(len(effects)) < self.compute_novice_probability(draws)
        return append_novice(effects, is_novice)

    def sample_prior(self, draw_count: int, rng: np.random.Generator) -> dict[str, Array]:
        draws = {
            name: prior.sample_values((draw_count, *self.shapes[name]), rng)
            for name, prior in self.priors.items()
        }
        if self.has_start_mixture:
            noise = rng.random((draw_count, len(self.subjects)))
            draws[NOVICE] = (noise < self.compute_novice_probability(draws)[:, None]).astype(float)
        return draws

    def compute_top_level_log_prior(self, draws: Draws) -> Array:
        """Return each draw's log prior of the group's variables, or without one of the offsets."""
        log_densities = [
            prior.compute_log_density(draws[name]).reshape(len(draws[name]), -1).sum(1)
            for name, prior in self.priors.items()
            if name != "offset" or not self.has_group
        ]
        return np.sum(log_densities, axis=0)

    def build_initial_draw(self, displacement: NDArray) -> Draws:
        """Return a draw whose effects are `displacement` prior sds from their prior means.

        `displacement` has one entry for each coefficient. The spreads are at their prior scale.
        """
        standardized = {
            "coefficient": displacement,
            "spread": 1.0,
            "offset": 0.0 if self.has_group else displacement,
        }
        return {
            name: np.broadcast_to(
                prior.unstandardize(standardized[name]) if isinstance(prior, Gaussian) else 0.0,
                (1, *self.shapes[name]),
            )
            for name, prior in self.priors.items()
        }

    @property
    def has_independent_subjects(self) -> bool:
        """Whether subjects have separate effects, which are independent given the group."""
        return self.pooling != "complete" or (len(self.subjects) == 1 and not self.between_count)

    def get_offsets(self, draws: Draws) -> Array:
        """Return (draw, subject, effect) in units of the prior, also for a single subject."""
        if "offset" in draws:
            return draws["offset"]
        return Gaussian(self.mean, self.sd).standardize(draws["coefficient"])[:, None]

    def get_fixed_values(self, subject: int | None) -> dict[str, Array]:
        """Return one subject's fixed values, or with None their mean over subjects."""
        return {
            name: table.mean(0)[None] if subject is None else table[[subject % len(table)]]
            for name, table in self.fixed.items()
        }

    @cached_property
    def varying_designs(self) -> dict[str, DesignMatrix]:
        """The designs that differ between cells."""
        return {name: design for name, design in self.designs.items() if len(design.within) > 1}

    def get_design_rows(self, cells: NDArray[np.intp] | None = None) -> dict[str, Array]:
        """Return (subject or 1, cell, within term) at `cells`, by default at the reported cells."""
        if cells is None and self.design_matrices.is_trialwise:
            return self._mean_design_rows
        index = np.newaxis if cells is None else cells
        return {name: design.within[index] for name, design in self.varying_designs.items()}

    @cached_property
    def _mean_design_rows(self) -> dict[str, Array]:
        cell = self.design_matrices.cell
        return {
            name: design.within[cell].mean(0)[None, None]
            for name, design in self.varying_designs.items()
        }

    def compute_values(
        self, effects: Tensor, constants: Values, design_rows: Values, xp: ArrayNamespace
    ) -> Values:
        """Return all parameters on their natural scales, from (subject or draw, effect).

        `constants` hold the entries of `fixed`; its other entries are passed on.
        """
        values = dict(constants)
        for name, design in self.designs.items():
            parameter = self.parameters[name]
            block = self.blocks.get(name)
            if block:
                indices = block.effects
                by_term = effects[:, int(indices.min()) : int(indices.max()) + 1]
                by_term = by_term.reshape((get_static_shape(effects)[0], *indices.shape))
            else:
                by_term = constants[name]
            predictor = by_term
            if name in design_rows or design.within.tolist() != [[1.0]]:
                rows = design_rows.get(name, design.within[None])
                predictor = (rows[(..., *[None] * (by_term.ndim - 2))] * by_term[:, None]).sum(2)
            values[name] = parameter.to_natural_scale(
                parameter.expand(predictor) if block else predictor, xp
            )
            if block and (block.prior.lower, block.prior.upper) != (0, 1):
                values[name] = (
                    block.prior.lower + (block.prior.upper - block.prior.lower) * values[name]
                )
        return values


def append_novice(effects: Array, is_novice: NDArray | bool) -> Array:
    """Return (draw, effect) `effects` with the novice indicator as a last column."""
    return np.column_stack([effects, np.broadcast_to(is_novice, len(effects))])


def _allocate_indices(start: int, term_count: int, parameter: Parameter) -> NDArray[np.intp]:
    element_count = len(parameter.elements)
    return start + np.arange(term_count * element_count).reshape(term_count, element_count)


def _drop_intercept(name: str, design: DesignMatrix) -> DesignMatrix:
    if design.terms[0] != INTERCEPT:
        return design
    if design.between.size:
        raise InputError(
            f"The formula for {name} takes within-subject covariates only. Put between-subject "
            "ones in the formulas for theta and bias."
        )
    within = design.within[:, 1:]
    between = design.between[:, 1:]
    return DesignMatrix(within, between, design.terms[1:], design.center[1:], design.scale[1:])


def _resolve_coefficients(
    parameter: Parameter, design: DesignMatrix, subjects: Sequence[Label]
) -> Array:
    user_values = parameter.setting.values
    if set(user_values) != set(design.terms):
        raise InputError(f"Give {parameter.name} a coefficient for each of {list(design.terms)}.")
    tables = [
        resolve_value(parameter.name, user_values[term], subjects, parameter.axes)
        for term in design.terms
    ]
    coefficients = np.stack(np.broadcast_arrays(*tables), axis=-1)
    scaled = coefficients * design.scale
    within_count = design.within.shape[1]
    between = design.between[(slice(None), *[None] * len(parameter.axes))]
    by_term = scaled[..., :within_count] + (between * scaled[..., None, within_count:]).sum(-1)
    # Only a design with an intercept is centered.
    by_term[..., 0] += coefficients @ design.center
    return np.moveaxis(by_term, -1, 1)
