"""A cutoff on the log-likelihood axis: sections 5, 7 and 8 of de Leeuw (1968)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logit

from bayes_models.common.errors import InputError
from bayes_models.common.types import Array
from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.components.stimulus_options import resolve_axis_coordinates
from bayes_models.models.components.terms import StaticTerm, SumOfTerms, Term
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification import concept_axis
from bayes_models.specification.model_spec import validate_responses
from bayes_models.specification.parameters import (
    ArrayNamespace,
    LabeledVariable,
    Parameter,
    Values,
    get_static_shape,
)
from bayes_models.trials import Trials, coordinates
from bayes_models.trials.answers import get_target_responses

_IDEAL_OBSERVER_NOISE = 1e-6


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class CutoffObserver(SumOfTerms):
    """An observer who gives the first response with probability F((L - cutoff) / noise).

    L is the log-likelihood ratio of concept I, which the first response names, to concept II.

    Parameters
    ----------
    concepts : Concepts, optional
        The two normal distributions. By default they are estimated from each subject's labeled
        stimuli.
    coordinates : str or sequence of str, optional
        The columns of the stimuli; by default ``trials.coordinates``. A column ``llr`` takes
        precedence over ``x`` and ``y`` unless another option needs them.
    cutoff : str or float, default "1"
        The value of L at which both responses are equally probable.
    noise : str or float, default "1"
        The scale of F, in units of L.
    rule : {"probit", "logistic"}, default "probit"
        The distribution function F.
    axis : {"optimal", "free"}, default "optimal"
        With "free", the decision axis is at `angle` to the optimal one, and its efficiency β/√α is
        reported.
    angle : str, float or mapping, default "1"
        With ``axis="free"``: the angle in radians, after whitening the concepts.
    observer : {"free", "ideal", "matching"}, default "free"
        The last two have the cutoff -logit P and estimate only a lapse rate. The ideal observer has
        no noise, and the probability matcher has logistic noise of 1.
    p : float or str, optional
        For those two observers: the probability P of concept I, or its column. The default is its
        proportion in each subject's trials.

    References
    ----------
    De Leeuw (1968), sections 5, 7 and 8.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("categories")
    >>> model = bm.CutoffObserver(axis="free")
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['cutoff', 'noise', 'angle']
    """

    concepts: Any = None
    coordinates: Any = None
    cutoff: ParameterSpec = declare_parameter(neutral=0.0)
    noise: ParameterSpec = declare_parameter()
    rule: str = declare_option("probit", "logistic")
    axis: str = declare_option("optimal", "free")
    angle: ParameterSpec = declare_parameter()
    observer: str = declare_option("free", "ideal", "matching")
    p: float | str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "concepts", concept_axis.serialize_concepts(self.concepts))
        super().__post_init__()

    @property
    def is_probit(self) -> bool:
        return self.rule == "probit"

    def resolve_defaults(self, trials: Trials) -> Self:
        can_use_llr = self.concepts is None and self.axis == "optimal"
        coordinate_spec = resolve_axis_coordinates(self.coordinates, can_use_llr, trials)
        model = replace(self, coordinates=coordinate_spec)
        if self.observer == "free":
            return model
        is_ideal = self.observer == "ideal"
        noise = _IDEAL_OBSERVER_NOISE if is_ideal else 1.0
        if self.cutoff not in ("1", 0) or self.noise not in ("1", noise):
            raise InputError(f"observer={self.observer!r} sets the cutoff and the noise itself.")
        lapse = self.lapse if self.has_lapses or self.noise == noise else "1"
        return replace(model, cutoff=0.0, noise=noise, rule="logistic", lapse=lapse)

    def build_terms(self, trials: Trials) -> list[Term]:
        validate_responses(self, trials, required_count=2)
        along, across = concept_axis.project_on_axis(self.concepts, self.coordinates, trials)
        unit = float(along.std()) or 1.0
        parameters = [
            Parameter("cutoff", self.cutoff, unit=unit),
            Parameter("noise", self.noise, "log", unit=unit),
        ]
        if self.observer != "free":
            along = along + logit(self._compute_prior_probability(trials))
        if self.axis == "optimal":
            across = across[:, :0]
        elif not across.size:
            raise InputError("axis='free' needs coordinates= in two or more dimensions.")
        else:
            turn_axes = {"turn": range(1, across.shape[1] + 1)}
            parameters.append(Parameter("angle", self.angle, axes=turn_axes))

        def compute_weights(values: Values, xp: ArrayNamespace) -> Tensor:
            direction = (
                _compute_direction(values["angle"], across.shape[1], xp) if across.size else 1.0
            )
            return -direction / values["noise"][..., None]

        def compute_intercept(values: Values, _: ArrayNamespace) -> Tensor:
            return values["cutoff"] / values["noise"]

        term = StaticTerm(
            parameters=parameters,
            tables={"intercept": compute_intercept, "weights": compute_weights},
            trial_data={"point": np.column_stack([along, across])},
            predict=lambda trial, tables: (
                tables["intercept"] + (tables["weights"] * trial["point"]).sum()
            ),
        )
        return [term]

    def _compute_prior_probability(self, trials: Trials) -> Array:
        if self.p is None:
            target_responses = get_target_responses(trials)
            counts = [
                np.bincount(trials.subject, target_responses == code) + 0.5 for code in (0, 1)
            ]
            return (counts[0] / (counts[0] + counts[1]))[trials.subject]
        p = (
            coordinates.get_trial_coordinates(self.p, trials).values[:, 0]
            if isinstance(self.p, str)
            else self.p
        )
        if not np.all(np.greater(p, 0) & np.less(p, 1)):
            raise InputError(f"p= must be in (0, 1); got {self.p!r}.")
        return np.asarray(p, float)

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        if "angle" not in variables:
            return variables
        angle, axes, _ = variables["angle"]
        return variables | {
            "efficiency": LabeledVariable(
                _compute_direction(angle, len(axes["turn"]), xp)[..., 0], {}
            )
        }


def _compute_direction(angle: Tensor, turn_count: int, xp: ArrayNamespace) -> Tensor:
    """A unit vector whose first entry is along the optimal axis, from spherical angles."""
    components = [xp.ones_like(angle[..., :1])]
    for turn in range(turn_count):
        turn_angle = angle[..., turn : turn + 1] if turn < get_static_shape(angle)[-1] else angle
        components = [
            *(component * xp.cos(turn_angle) for component in components),
            xp.sin(turn_angle),
        ]
    return xp.concatenate(components, axis=-1)
