"""Any number of stimuli and responses: sections 5, 6 and 7 of Bush, Luce & Rose (1964).

The three models are one update, w = η(i, stimulus) θ(feedback). They differ in the design.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from bayes_models.common.errors import InputError
from bayes_models.models.components import similarity
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.components.stimulus_options import requests_labels
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.linear.base import LinearModel
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.trials import Trials
from bayes_models.trials.coordinates import is_discrete


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class Recognition(LinearModel):
    """The linear-operator model with a response for each of any number of stimuli.

    Parameters
    ----------
    similarity : {"constant", "symmetric", "free", "exponential", "gaussian"}, optional
        The structure of η: one value, a value for each unordered or ordered pair, or the kernel
        exp(-d / width) or exp(-d² / (2 width²)) of the distance d. The default is "exponential" if
        there are coordinates, and otherwise "constant".
    coordinates : str, sequence or mapping, optional
        Column expressions such as "x" or "log(length)", or a mapping from each stimulus to its
        point. The default is ``trials.coordinates``, if each stimulus has one point;
        ``coordinates=()`` uses only the labels.
    width : str or float, default "1"
        The width of the kernel, in the units of the coordinates.

    References
    ----------
    Bush, Luce & Rose (1964), section 5, equation 34.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.designs.bernoulli(4, 50, p=[0.5, 0.3, 0.2])
    >>> model = bm.Recognition(similarity="symmetric", bias=0)
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['theta', 'eta']
    """

    similarity: str | None = declare_option(*similarity.SIMILARITY_TYPES)
    coordinates: Any = None
    width: ParameterSpec = declare_parameter()

    def resolve_defaults(self, trials: Trials) -> Self:
        # A kernel between labels needs one point for each label.
        if (
            self.coordinates is None
            and not self.uses_labels_only
            and is_discrete(trials.coordinates, trials)
        ):
            return replace(self, coordinates=trials.coordinates)
        return super().resolve_defaults(trials)

    @property
    def uses_labels_only(self) -> bool:
        return requests_labels(self, ["eta"])

    def build_similarity(self, trials: Trials) -> Similarity:
        return similarity.build_similarity(
            self.similarity, self.eta, self.width, self.coordinates, trials
        )


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class PartialReinforcement(Recognition):
    """Recognition with feedback that can be false.

    The model learns from the feedback that was presented, and not from the correct response.

    References
    ----------
    Bush, Luce & Rose (1964), section 6, equation 36.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.designs.partial_reinforcement(4, 50)
    >>> model = bm.PartialReinforcement()
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['theta', 'bias', 'eta']
    """


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class Discrimination(Recognition):
    """The linear-operator model with more stimuli than responses.

    Parameters
    ----------
    orderings : mapping, optional
        For the task of locating an item: each stimulus's items, in order. The responses are the
        positions, in order.
    target : str or int, optional
        With `orderings`: the item to locate.
    rho : str, float or mapping, default "1"
        With `orderings`: each other item's similarity to `target`, from which η follows.

    References
    ----------
    Bush, Luce & Rose (1964), section 7, equations 42 and 45.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.designs.bernoulli(4, 50, p=[0.25] * 4, correct=[1, 1, 2, 2])
    >>> model = bm.Discrimination(coordinates="stimulus")
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['theta', 'bias', 'width']
    """

    orderings: Mapping[Any, Any] | None = None
    target: Any = None
    rho: ParameterSpec = declare_parameter()

    @property
    def uses_labels_only(self) -> bool:
        return self.orderings is not None or super().uses_labels_only

    def build_similarity(self, trials: Trials) -> Similarity:
        if self.orderings is None and self.target is None and self.rho == "1":
            return super().build_similarity(trials)
        similarity_options = (self.similarity, self.coordinates or None, self.eta, self.width)
        is_complete = isinstance(self.orderings, Mapping) and self.target is not None
        if not is_complete or similarity_options != (None, None, "1", "1"):
            raise InputError(
                "The task of locating an item needs orderings= (a mapping from each stimulus to "
                "its items) and target=, and takes rho= instead of any other similarity."
            )
        similarity.validate_discrete_stimuli(trials)
        return similarity.build_ordering_similarity(
            self.orderings or {}, self.target, self.rho, trials
        )
