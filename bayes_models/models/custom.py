"""A user-defined model, from a step function."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, dataclass_transform

from bayes_models.compiler.tensor_math import Tensor
from bayes_models.models.base import StatefulModel
from bayes_models.models.custom_step import CustomStep
from bayes_models.models.custom_trial import Trial, TrialArrays
from bayes_models.models.docstrings import inherit_option_docs
from bayes_models.models.options import is_estimated
from bayes_models.specification.model_spec import validate_responses
from bayes_models.specification.parameters import ArrayNamespace, Link, Parameter
from bayes_models.trials import Trials

_MAX_TIMESCALE_COUNT = 3


def free(
    link: Link = "identity", *, mean: float = 0.0, sd: float = 1.5, spread: float = 0.5
) -> Any:
    """Declare a parameter of a `CustomModel`, with its priors.

    Parameters
    ----------
    link : {"identity", "log", "logit"}, default "identity"
        The scale of the priors and formulas: "log" for a positive parameter, and "logit" for one
        from 0 to 1.
    mean : float, default 0
        The mean of the normal prior on the group's value.
    sd : float, default 1.5
        The standard deviation of that prior.
    spread : float, default 0.5
        The scale of the half-normal prior on the standard deviation between subjects.

    Returns
    -------
    dataclasses.Field
        A field to assign to an annotated class attribute. Its default is the formula "1".

    Examples
    --------
    >>> import bayes_models as bm
    >>> class Forgetful(bm.CustomModel):
    ...     memory: float | str = bm.free("logit", mean=1.0)
    >>> Forgetful.memory
    '1'
    """
    prior = {"mean": mean, "sd": sd, "spread": spread}
    return field(default="1", metadata={"is_parameter": True, "link": link, "prior": prior})


@inherit_option_docs
@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True, repr=False)
class CustomModel(StatefulModel):
    """The base class of a user-defined model with a state that changes after each trial.

    Declare parameters with `free`, and define `initial`, `logits` and `step`. The first axis of
    every array is the run: a subject, or a session after a reset. The methods are traced once, and
    compiled to a kernel.

    The `trial` that they receive has the one-hot `stimulus` and `category` (run, stimulus), the
    `coordinates` (run, dimension), the one-hot `response` and `feedback` (run, response), the
    `reward` (run, 1), and any numeric column as ``trial["name"]`` (run, 1).

    Examples
    --------
    >>> import bayes_models as bm
    >>> class WinStay(bm.CustomModel):
    ...     push: float | str = bm.free(mean=0.5)
    ...
    ...     def initial(self, stimuli, responses):
    ...         return [0.0] * responses
    ...
    ...     def logits(self, state, trial, p, xp):
    ...         return p.push * state
    ...
    ...     def step(self, state, trial, p, xp):
    ...         return trial.response * trial.reward
    >>> trials = bm.designs.sequence([1, 1], labels=[1, 2]).with_responses([0, 0])
    >>> WinStay().states(trials, push=1.0)["mean"].round(2).tolist()
    [0.5, 0.5, 0.73, 0.27]
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, kw_only=True, repr=False)(cls)

    @abstractmethod
    def initial(self, stimuli: int, responses: int) -> Any:
        """Return the state at the start of a run.

        Parameters
        ----------
        stimuli : int
            The number of stimuli.
        responses : int
            The number of responses.

        Returns
        -------
        list of float or dict
            The n entries of the state; or its parts by name, each a list or an array of any shape.

        Examples
        --------
        >>> def initial(self, stimuli, responses):
        ...     return [0.0] * responses
        >>> initial(None, stimuli=2, responses=3)
        [0.0, 0.0, 0.0]
        """

    @abstractmethod
    def logits(self, state: Any, trial: Trial, p: Any, xp: ArrayNamespace) -> Tensor:
        """Compute the unnormalized log probabilities of the responses.

        Parameters
        ----------
        state : TensorVariable or dict
            The state before the trial, of shape (run, n); or its parts, each of shape (run, ...).
        trial : Trial
            The one-hot `stimulus` and `category`, the `coordinates`, and any numeric column as
            ``trial["name"]``. Its `response`, `feedback` and `reward` are still 0.
        p : SimpleNamespace
            Each parameter as an attribute, of shape (run, 1).
        xp : module
            The module `pytensor.tensor`.

        Returns
        -------
        TensorVariable
            Of shape (run, response).

        Examples
        --------
        >>> import numpy as np
        >>> from types import SimpleNamespace
        >>> def logits(self, state, trial, p, xp):
        ...     return p.push * state
        >>> logits(None, np.array([[1.0, 0.0]]), None, SimpleNamespace(push=0.5), np).tolist()
        [[0.5, 0.0]]
        """

    @abstractmethod
    def step(self, state: Any, trial: Trial, p: Any, xp: ArrayNamespace) -> Any:
        """Compute the state after a trial, which may be a missed one.

        Parameters
        ----------
        state : TensorVariable or dict
            The state before the trial, of shape (run, n); or its parts, each of shape (run, ...).
        trial : Trial
            As for `logits`, with the one-hot `response` and `feedback`, and the `reward`.
        p : SimpleNamespace
            Each parameter as an attribute, of shape (run, 1).
        xp : module
            The module `pytensor.tensor`.

        Returns
        -------
        TensorVariable or dict
            The new state, in the form of `state`.

        Examples
        --------
        >>> import numpy as np
        >>> from types import SimpleNamespace
        >>> def step(self, state, trial, p, xp):
        ...     return state + p.rate * (trial.feedback - state)
        >>> trial = SimpleNamespace(feedback=np.array([[1.0, 0.0]]))
        >>> step(None, np.array([[0.5, 0.5]]), trial, SimpleNamespace(rate=0.5), np).tolist()
        [[0.75, 0.25]]
        """

    def compute_regressors(
        self, state: Any, trial: Trial, p: Any, xp: ArrayNamespace
    ) -> Mapping[str, Tensor]:
        """Name the latent values that `Fit.compute_regressors` reports. This method is optional.

        Parameters
        ----------
        state : TensorVariable or dict
            The state before the trial, as for `step`.
        trial : Trial
            As for `step`.
        p : SimpleNamespace
            Each parameter as an attribute, of shape (run, 1).
        xp : module
            The module `pytensor.tensor`.

        Returns
        -------
        dict of TensorVariable
            Each of shape (run, 1) for one column, or (run, response) for a column for each
            response. If it is empty, as by default, the entries of the state are reported.

        Examples
        --------
        >>> import numpy as np
        >>> from types import SimpleNamespace
        >>> def compute_regressors(self, state, trial, p, xp):
        ...     value = (state * trial.response).sum(1, keepdims=True)
        ...     return {"prediction_error": trial.reward - value}
        >>> trial = SimpleNamespace(response=np.array([[1, 0]]), reward=np.array([[1.0]]))
        >>> compute_regressors(None, np.array([[0.25, 0.5]]), trial, None, np)
        {'prediction_error': array([[0.75]])}
        """
        return {}

    def build_parameters(self, trials: Trials) -> list[Parameter]:
        validate_responses(self, trials)
        options = [option for option in fields(self) if "link" in option.metadata]
        # Any proportion may be a rate. The search for modes takes time for each, so few are marked.
        timescale_names = [
            option.name
            for option in options
            if option.metadata["link"] == "logit" and is_estimated(getattr(self, option.name))
        ][:_MAX_TIMESCALE_COUNT]
        return [
            Parameter(
                option.name,
                getattr(self, option.name),
                option.metadata["link"],
                prior=option.metadata["prior"],
                is_timescale=option.name in timescale_names,
            )
            for option in options
        ]

    def build_likelihood_inputs(self, trials: Trials) -> CustomStep:
        names = [parameter.name for parameter in self.build_parameters(trials)]
        return CustomStep(model=self, arrays=TrialArrays(trials), parameter_names=names)
