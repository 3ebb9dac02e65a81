"""Two stimuli and two responses: sections 1 and 4 of Bush, Luce & Rose (1964)."""

from dataclasses import dataclass

import numpy as np

from bayes_models.common.errors import InputError
from bayes_models.models.components import similarity
from bayes_models.models.components.linear_step import Events, Update
from bayes_models.models.components.similarity import Similarity
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.linear.base import LinearModel
from bayes_models.models.options import ParameterSpec, declare_option, declare_parameter
from bayes_models.specification.model_spec import validate_responses
from bayes_models.specification.parameters import (
    ArrayNamespace,
    Parameter,
    Values,
    gather_broadcast,
)
from bayes_models.trials import Trials
from bayes_models.trials.labels import format_values
from bayes_models.trials.table import PLACEHOLDER_STIMULUS


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class TwoChoice(LinearModel):
    """The linear-operator model for two stimuli and two responses.

    Feedback moves the response probabilities of the presented stimulus a proportion θ of the way to
    the correct response, and those of the other stimulus a proportion η θ.

    Parameters
    ----------
    similarity : {"symmetric", "free"}, default "symmetric"
        With "free", each presented stimulus has a separate η.

    References
    ----------
    Bush, Luce & Rose (1964), section 1, equations 2-4.

    Examples
    --------
    >>> import bayes_models as bm
    >>> import numpy as np
    >>> trials = bm.designs.sequence([1, 1], labels=[1, 2]).with_responses([0, 0])
    >>> model = bm.TwoChoice(start="uniform")
    >>> np.exp(model.log_likelihood(trials, theta=0.2, eta=0.3)).round(3).tolist()
    [0.5, 0.6]
    """

    similarity: str = declare_option("symmetric", "free")

    def build_similarity(self, trials: Trials) -> Similarity:
        similarity.validate_discrete_stimuli(trials)
        validate_responses(self, trials, required_count=2)
        if trials.stimuli == (PLACEHOLDER_STIMULUS,):
            if self.target_count > 1 or self.is_contingent:
                raise InputError(
                    f"{type(self).__name__} needs two stimuli, and these trials have none. Use "
                    "TwoChoice, or name the stimulus column with read_trials(..., stimulus=)."
                )
            return similarity.build_similarity("constant", self.eta, "1", None, trials)
        if len(trials.stimuli) != 2:
            raise InputError(
                f"{type(self).__name__} is for two stimuli, and these trials have "
                f"{len(trials.stimuli)} ({format_values(trials.stimuli)}). For more, use "
                "Discrimination; if one was never presented, list both with "
                "read_trials(..., stimuli=[...])."
            )
        return similarity.build_two_choice_similarity(
            self.eta, self.similarity == "symmetric", trials
        )


@inherit_option_docs
@dataclass(frozen=True, kw_only=True, repr=False)
class PartialGeneralization(TwoChoice):
    """The two-choice model in which the other stimulus moves toward λ instead of 1.

    Parameters
    ----------
    lambda_ : str, float or mapping, default "1"
        For each presented stimulus, the limit toward which it moves the other stimulus's
        probability of the reinforced response. Only slow sequential effects distinguish λ from η,
        so expect both to be weakly identified.

    References
    ----------
    Bush, Luce & Rose (1964), section 4, equation 30.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.PartialGeneralization(start="uniform")
    >>> model.priors_for(trials)["parameter"].unique().tolist()
    ['theta', 'bias', 'eta', 'lambda_']
    """

    lambda_: ParameterSpec = declare_parameter()

    target_count = 2

    def build_learning_parameters(self, trials: Trials) -> list[Parameter]:
        limit = Parameter("lambda_", self.lambda_, "logit", {"stimulus": trials.stimuli})
        return [*super().build_learning_parameters(trials), limit]

    def compute_update(
        self, values: Values, events: Events, eta: Similarity, trials: Trials, xp: ArrayNamespace
    ) -> Update:
        keep, gain = super().compute_update(values, events, eta, trials, xp)
        limit = gather_broadcast(values["lambda_"], events.stimulus)
        limit = xp.where(events.stimulus == np.arange(2), 1.0, limit)
        return Update(keep, gain * xp.stack([limit, 1 - limit], axis=3))
