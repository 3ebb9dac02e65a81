"""The observer who does not learn, and the base class of the other rivals."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from bayes_models.common.errors import InputError
from bayes_models.models.components import perception, similarity
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.components.stimulus_options import requests_labels
from bayes_models.models.components.terms import StaticTerm, SumOfTerms, Term
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification.parameters import ArrayNamespace, LabeledVariable, get_static_shape
from bayes_models.trials import Trials, coordinates
from bayes_models.trials.answers import get_target_responses


@dataclass(frozen=True, kw_only=True, repr=False)
class PerceptualModel(SumOfTerms):
    """A bias and a perceptual term, to which subclasses add terms.

    Parameters
    ----------
    bias : str, float or mapping, default "1"
        The linear predictor's offset toward the second response, or toward each of more than two.
    form : {"luce", "detection"}, optional
        Luce's similarity choice model, which is the linear operator's asymptote, or signal
        detection. The default is "detection" if there are two responses and coordinates, `means`, a
        probit link or no known correct response.
    link : {"logit", "probit"}, default "logit"
        The link function. A probit link needs two responses and signal detection.
    coordinates : str, sequence or mapping, optional
        Column expressions such as "x" or "log(length)", or a mapping from each stimulus to its
        point. The default is ``trials.coordinates``; ``coordinates=()`` uses only the labels.
    means : str, float or mapping, default "1"
        For signal detection without coordinates: each stimulus's mean on the decision axis. Its
        prior and any formula act on asinh(means), so large values vary by a factor.
    weights : str, float or mapping, default "1"
        For signal detection with coordinates: the weight of each. Its prior and any formula act on
        asinh(weights · SD of the coordinate), so large values vary by a factor.
    similarity : {"constant", "symmetric", "free", "exponential", "gaussian"}, optional
        For Luce's form, the structure of η: one value, a value for each unordered or ordered pair,
        or the kernel exp(-d / width) or exp(-d² / (2 width²)) of the distance d. The default is
        "exponential" if there are coordinates, and otherwise "constant".
    eta : str, float or mapping, default "1"
        The confusion, or generalization, between stimuli: 0 is perfect discrimination, and 1 is no
        discrimination. It applies to Luce's form without a kernel.
    width : str or float, default "1"
        The width of the kernel, in the units of the coordinates.
    """

    bias: ParameterSpec = declare_parameter(neutral=0.0)
    form: str | None = declare_option(None, "luce", "detection")
    link: str = declare_option("logit", "probit")
    coordinates: Any = None
    means: ParameterSpec = declare_parameter()
    weights: ParameterSpec = declare_parameter()
    similarity: str | None = declare_option(*similarity.SIMILARITY_TYPES)
    eta: ParameterSpec = declare_parameter()
    width: ParameterSpec = declare_parameter()

    needs_stimulus = True
    # The parameters of the stimuli's similarity table; the first is the perceptual term's.
    eta_parameters: ClassVar[tuple[str, ...]] = ("eta",)

    @property
    def is_probit(self) -> bool:
        return self.link == "probit"

    def resolve_defaults(self, trials: Trials) -> Self:
        coordinate_spec = self._resolve_coordinates(trials)
        model = replace(
            self,
            coordinates=coordinate_spec,
            form=self.form or self._infer_form(trials, coordinate_spec),
        )
        if not model.lacks_stimulus(trials):
            return model
        # With a single stimulus η has no effect, so it is not estimated.
        names = self.eta_parameters[model.form != "luce" :]
        return model.with_values({name: 0.0 for name in names if getattr(self, name) == "1"})

    def _resolve_coordinates(self, trials: Trials) -> Any:
        if self.coordinates is not None or not trials.coordinates:
            return self.coordinates
        if (trials.stimulus < 0).any():
            return trials.coordinates
        if requests_labels(self, ["means", *self.eta_parameters]):
            return None
        # Luce's form needs one point for each label.
        is_luce = (self.form or self._infer_form(trials, trials.coordinates)) == "luce"
        is_usable = not is_luce or coordinates.is_discrete(trials.coordinates, trials)
        return trials.coordinates if is_usable else None

    def _infer_form(self, trials: Trials, coordinate_spec: Any) -> str:
        if len(trials.responses) > 2 or self.requests_luce_form:
            return "luce"
        requests_detection = bool(coordinate_spec) or self.is_probit or self.means != "1"
        return (
            "detection"
            if requests_detection or (get_target_responses(trials) < 0).all()
            else "luce"
        )

    @property
    def requests_luce_form(self) -> bool:
        return (self.similarity, self.eta, self.width) != (None, "1", "1")

    def build_luce_similarity(self, trials: Trials) -> Similarity:
        return similarity.build_similarity(
            self.similarity, self.eta, self.width, self.coordinates, trials
        )

    def build_perceptual_term(self, trials: Trials) -> StaticTerm | None:
        """Return the term that depends on the stimulus; None if detection has only one."""
        if self.form == "luce":
            if (self.means, self.weights) != ("1", "1") or self.is_probit:
                raise InputError("means=, weights= and a probit link need form='detection'.")
            return perception.build_luce_term(self.build_luce_similarity(trials), trials)
        if len(trials.responses) > 2 or self.requests_luce_form:
            raise InputError(
                "More than two responses, eta=, width= and similarity= need form='luce'."
            )
        if (self.means if self.coordinates else self.weights) != "1":
            raise InputError("weights= goes with coordinates=, and means= without them.")
        if self.coordinates:
            return perception.build_weights_term(
                self.weights, self.coordinates, trials, self.reference_trials
            )
        return perception.build_means_term(self.means, trials) if len(trials.stimuli) != 1 else None

    def build_terms(self, trials: Trials) -> list[Term]:
        perceptual_term = self.build_perceptual_term(trials)
        # With weights the bias is an intercept, whose size grows with the slope.
        prior = "intercept" if self.form == "detection" and self.coordinates else "choice_bias"
        bias_term = perception.build_bias_term(self.bias, prior, trials)
        return [perceptual_term, bias_term] if perceptual_term else [bias_term]

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        derived_variables = similarity.compute_derived_variables(variables, self.similarity, xp)
        if (
            "means" in variables
            and self.is_probit
            and get_static_shape(variables["means"].value)[-1] == 2
        ):
            means = variables["means"].value
            derived_variables["d_prime"] = LabeledVariable(means[..., 1] - means[..., 0], {})
        return derived_variables


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class StaticChoice(PerceptualModel):
    """An observer who does not learn: the baseline for any claim of learning.

    Parameters
    ----------
    bias : str, float or mapping, optional
        The linear predictor's offset toward the second response, or toward each of more than two.
        By default it is estimated for each level of a column ``condition``, if that varies within
        subjects.

    References
    ----------
    Luce (1959); Tanner & Swets (1954).

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.StaticChoice(link="probit")
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['means', 'bias']
    """

    bias: ParameterSpec = declare_parameter(None, neutral=0.0)

    def resolve_defaults(self, trials: Trials) -> Self:
        model = super().resolve_defaults(trials)
        return (
            model if self.bias is not None else replace(model, bias=get_condition_formula(trials))
        )


def get_condition_formula(trials: Trials) -> str:
    """The formula that frees a parameter in each of a subject's conditions."""
    table = trials.table
    if "condition" not in table or table["condition"].isna().any():
        return "1"
    return "1 + C(condition)" if table.groupby("subject")["condition"].nunique().max() > 1 else "1"
