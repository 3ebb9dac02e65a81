"""The base class of all models."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pymc as pm
from numpy.typing import NDArray

from bayes_models.common.errors import ConvergenceWarning, InputError
from bayes_models.evaluation import checks, states, summary
from bayes_models.evaluation.intervals import PROBABILITY
from bayes_models.inference import fitting, simulation, tensor_values
from bayes_models.models.options import (
    ParameterSpec,
    declare_option,
    declare_parameter,
    is_estimated,
)
from bayes_models.results.fit import Fit
from bayes_models.results.table import Table
from bayes_models.specification import formulas, priors
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.fixed_values import to_builtin_types
from bayes_models.specification.hierarchy import Coefficients
from bayes_models.specification.likelihood_inputs import LikelihoodInputs
from bayes_models.specification.model_spec import UniformWeights
from bayes_models.specification.parameters import ArrayNamespace, LabeledVariable, Parameter
from bayes_models.trials import Trials, read_trials
from bayes_models.trials.conditions import By
from bayes_models.trials.labels import format_values


@dataclass(frozen=True, kw_only=True, repr=False)
class Model(ABC):
    """An immutable specification, which holds no data.

    Parameters
    ----------
    pooling : {"partial", "none", "complete"}, default "partial"
        Whether subjects vary around a group, are independent, or have the same values.
    correlated : bool, default False
        Whether to estimate the correlations between subjects' parameters on their link scales,
        with an LKJ(2) prior. It needs partial pooling and at most 20 effects for each subject,
        besides drift weights, which stay independent.
    priors : str or mapping, default "default"
        A prior set: "default", "wide" or "learners". A mapping overrides fields by parameter, as in
        ``{"set": "wide", "theta": {"mean": -2}}``. The fields ``mean``, ``sd``, ``spread``,
        ``slope`` and ``slope_spread`` are on the link scale, and ``lower`` and ``upper`` on the
        natural scale. ``link`` is "identity" or "sinh", for a parameter without bounds.
        `priors_for` lists the result.
    lapse : float, str or bool, default 0
        The probability of a uniformly random response; True estimates it. Like every parameter, it
        takes a formula or a fixed value. A formula such as "1" or "1 + group" is estimated on the
        link scale. A fixed value is a number, or a list or mapping by label or by subject.
    lapses : {"shared", "by_response"}, default "shared"
        With "by_response", `lapse` has a rate for each response j, and the probability of j is
        lapse[j] + (1 - sum of the rates) p(j).

    Raises
    ------
    InputError
        If an option, a formula or a prior is invalid. Options that conflict with each other or with
        the trials raise when a method receives the trials.
    """

    pooling: str = declare_option("partial", "none", "complete")
    correlated: bool = declare_option(False, True)
    priors: Any = "default"
    lapse: ParameterSpec = declare_parameter(0.0)
    lapses: str = declare_option("shared", "by_response")

    # If so, trials without a stimulus label or coordinates get a placeholder label.
    needs_stimulus: ClassVar[bool] = False
    # The trials that the parameters were estimated from, if the model is bound to other trials.
    reference_trials: ClassVar[Trials | None] = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, Coefficients):
                value = to_builtin_types(value)
            if value not in (choices := field.metadata.get("choices", (value,))):
                allowed = format_values(choice for choice in choices if choice is not None)
                raise InputError(f"{field.name}= must be one of {allowed}; got {value!r}.")
            if field.metadata.get("is_parameter"):
                value = {True: "1", False: 0.0}[value] if isinstance(value, bool) else value
                if value is None and field.default is not None:
                    raise InputError(f"{field.name}= must be a formula or a value; got None.")
                if is_estimated(value):
                    formulas.get_formula_columns(field.name, str(value))
            object.__setattr__(self, field.name, value)
        if self.correlated and self.pooling != "partial":
            raise InputError(
                f"correlated=True needs pooling='partial'; got pooling={self.pooling!r}, which "
                "has no distribution of subjects. Omit one of the two."
            )
        priors.validate_priors(self.priors, self.get_prior_names())

    def __repr__(self) -> str:
        changed_fields = (
            field for field in fields(self) if getattr(self, field.name) != field.default
        )
        options = ", ".join(
            f"{field.name}={getattr(self, field.name)!r}" for field in changed_fields
        )
        return f"{type(self).__name__}({options})"

    @abstractmethod
    def build_parameters(self, trials: Trials) -> list[Parameter]:
        """Return the parameters other than the lapse rate, and validate the trials."""

    @abstractmethod
    def build_likelihood_inputs(self, trials: Trials) -> LikelihoodInputs:
        """Return the mapping from the parameters and trials to a likelihood."""

    def compute_derived_variables(
        self, variables: dict[str, LabeledVariable], xp: ArrayNamespace
    ) -> dict[str, LabeledVariable]:
        """Return the variables to report, from the parameters."""
        return variables

    def resolve_defaults(self, trials: Trials) -> Self:
        """The same model, with the defaults that depend on the trials written out."""
        return self

    def with_reference(self, trials: Trials | None) -> Self:
        """The same model, with its stimuli standardized as in `trials`."""
        model = copy.copy(self)
        object.__setattr__(model, "reference_trials", trials)
        return model

    def lacks_stimulus(self, trials: Trials) -> bool:
        """Whether the task has no stimulus for this model, which then sees a single one."""
        coordinates = getattr(self, "coordinates", None)
        has_coordinates = bool(trials.coordinates if coordinates is None else coordinates)
        return self.needs_stimulus and not has_coordinates and bool((trials.stimulus < 0).all())

    @property
    def has_start_mixture(self) -> bool:
        """Whether each subject starts from either the asymptote or the uniform table."""
        return False

    def compute_uniform_weights(self, trials: Trials) -> UniformWeights | None:
        """Return None unless the state starts from the asymptote."""
        return None

    def find_run_starts(self, trials: Trials) -> NDArray[np.bool_]:
        """Return a mask of the trials on which the state is initialized."""
        return np.diff(trials.subject, prepend=-1) != 0

    @property
    def has_lapses(self) -> bool:
        return not (isinstance(self.lapse, Real) and self.lapse == 0)

    def get_parameter_names(self) -> list[str]:
        return [field.name for field in fields(self) if field.metadata.get("is_parameter")]

    def get_prior_names(self) -> list[str]:
        return self.get_parameter_names()

    def validate_options_used(self, used_names: set[str]) -> None:
        """Reject a value or prior for an unused parameter, which would have no effect."""
        prior_names = set() if isinstance(self.priors, str) else set(self.priors)
        for field in fields(self):
            if field.metadata.get("is_parameter") and field.name not in used_names:
                default_values = (field.default, field.metadata.get("neutral"))
                if getattr(self, field.name) not in default_values or field.name in prior_names:
                    raise InputError(
                        f"{field.name}= is not used by this model, whose parameters are "
                        f"{format_values(sorted(used_names))}. Omit it, or change the options that "
                        "exclude it."
                    )

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """The same model with some parameters fixed, or some options changed."""
        names = [field.name for field in fields(self)]
        if unknown_names := [name for name in values if name not in names]:
            raise InputError(
                f"{type(self).__name__} has no {format_values(unknown_names)}. Its parameters are "
                f"{format_values(self.get_parameter_names(), 30)}."
            )
        changes = dict(values)
        for name, value in values.items():
            formula = getattr(self, name)
            is_by_term = isinstance(value, Mapping) and is_estimated(formula)
            if is_by_term and name in self.get_parameter_names() and _has_term_keys(formula, value):
                changes[name] = Coefficients(formula, to_builtin_types(value))
        return replace(self, **changes)

    def with_neutral_values(self) -> Self:
        """The same model with each estimated parameter that has a neutral value fixed at it."""
        neutral_values = {
            field.name: field.metadata["neutral"]
            for field in fields(self)
            if field.metadata.get("neutral") is not None
            and isinstance(getattr(self, field.name), str | None)
        }
        return replace(self, **neutral_values)

    def fit(
        self,
        trials: Any,
        *,
        seed: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        target_accept: float | None = None,
        cores: int | None = None,
        progress: bool = True,
    ) -> Fit[Self]:
        """Sample the posterior with nutpie.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or any source that `read_trials` accepts.
        seed : int, optional
            The same seed gives the same draws on any number of cores. By default one is generated
            and recorded in `Fit.settings`.
        draws : int, optional
            The draws in each chain; by default 1,000. If the diagnostics fail, the model is sampled
            again up to three times, with higher values for those of `draws`, `tune` and
            `target_accept` that are None.
        tune : int, optional
            The warm-up steps in each chain; by default 400.
        chains : int, default 4
            The number of chains.
        target_accept : float, optional
            The target acceptance probability; by default 0.9.
        cores : int, optional
            The number of chains that run in parallel; by default as many as possible.
        progress : bool, default True
            Whether to show progress bars.

        Returns
        -------
        Fit
            The posterior, with its diagnostics.

        Raises
        ------
        InputError
            If the model does not support the trials, no trial has a response, every parameter is
            fixed, or a sampler option is invalid.

        Warns
        -----
        ConvergenceWarning
            If an R-hat exceeds 1.01, a bulk ESS is below 400, or a draw diverged.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.diagnostics.converged
        True
        """
        config = fitting.SamplerConfig(seed, draws, tune, chains, target_accept, cores, progress)
        fit: Fit[Self] = Fit(fitting.sample_posterior(self, read_trials(trials), config))
        if not fit.diagnostics.converged:
            warnings.warn(f"{self!r}: {fit.diagnostics}", ConvergenceWarning, stacklevel=2)
        return fit

    def build(self, trials: Any) -> pm.Model:
        """Build the PyMC model.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or any source that `read_trials` accepts.

        Returns
        -------
        pymc.Model
            The non-centered model, with each subject's parameters as deterministics. With
            ``start="auto"`` each subject's start is summed out, so a trial's log-likelihood is
            conditional on the subject's earlier responses, and predictions draw new starts.

        Raises
        ------
        InputError
            If the model does not support the trials, no trial has a response, or every parameter is
            fixed.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> pymc_model = bm.TwoChoice(start="uniform").build(trials)
        >>> [variable.name for variable in pymc_model.observed_RVs]
        ['choice']
        """
        return BoundModel(self, read_trials(trials)).build()

    def build_log_likelihood(self, trials: Any, **values: Any) -> Any:
        """Return each trial's log-likelihood as a tensor, for a custom PyMC model.

        Pass it to `pm.Potential` as it is. Its sum then runs as the compiled kernel; a mask or a
        factor before the sum leaves the plain scan.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or anything that `read_trials` reads.
        **values : TensorVariable, float, sequence or mapping
            Each parameter on its natural scale: a tensor that is a scalar, or has an entry for
            each subject, for each label, or for each subject and label; or a fixed value, as for
            `log_likelihood`. A length that suits both subjects and labels is read by subject.

        Returns
        -------
        TensorVariable
            One entry for each trial, which is 0 where there is no response.

        Raises
        ------
        InputError
            If a parameter has no value, or a tensor has another shape.

        Examples
        --------
        >>> import bayes_models as bm
        >>> import pymc as pm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform")
        >>> with pm.Model():
        ...     theta = pm.Beta("theta", 2, 8)
        ...     pm.Potential("choices", model.build_log_likelihood(trials, theta=theta, eta=0.3))
        choices
        """
        return tensor_values.build_log_likelihood(self, read_trials(trials), values)

    def priors_for(self, trials: Any) -> Table:
        """List the priors that a fit to these trials would use.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or any source that `read_trials` accepts.

        Returns
        -------
        Table
            The columns are ``parameter``, its ``link``, the ``fields`` of ``priors=`` that set the
            row, the ``prior`` distribution and its ``reason``.

        Raises
        ------
        InputError
            If the model does not support the trials.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> bm.TwoChoice(bias=0).priors_for(trials)["parameter"].unique().tolist()
        ['theta', 'eta']
        """
        return Table.from_frame(summary.tabulate_priors(BoundModel(self, read_trials(trials))))

    def check_prior(
        self,
        trials: Any,
        by: By = None,
        *,
        draws: int = checks.DRAWS,
        seed: int | None = 0,
        probability: float = PROBABILITY,
    ) -> Table:
        """Run the checks of `Fit.check` on replicates from the prior.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or any source that `read_trials` accepts. A design without responses is
            enough.
        by : str or sequence of str, optional
            The columns that define conditions; by default ``condition``, if there is one. Trials
            are split further wherever the stimulus probabilities change.
        draws : int, default 500
            The number of replicates, at least 100.
        seed : int or None, default 0
            The seed of the replicates.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each statistic, identified by ``check``, ``level``, ``subject``,
            ``condition``, ``label`` and ``x``, from ``n`` trials. It has the ``observed`` value
            with ``observed_lower`` and ``observed_upper``; the replicates' mean ``predicted`` with
            ``lower`` and ``upper``; the two-sided ``p_value``; the ``status``; and the theorem's
            value in ``paper``.

        Raises
        ------
        InputError
            If the model does not support the trials, the trials support no check, or an argument is
            invalid.

        Examples
        --------
        >>> import bayes_models as bm
        >>> design = bm.designs.bernoulli(subjects=1, trials=100, seed=1)
        >>> table = bm.TwoChoice(start="uniform").check_prior(design, draws=100)
        >>> table["status"].unique().tolist()
        ['prior']
        """
        return Table.from_frame(
            checks.check_prior(self, read_trials(trials), by, draws, seed, probability)
        )

    def log_likelihood(self, trials: Any, **values: Any) -> NDArray[np.float64]:
        """Compute each trial's log-likelihood at fixed parameter values.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or any source that `read_trials` accepts.
        **values : float, sequence or mapping
            Each parameter's value: a number, a list or mapping by label or by subject, or for a
            parameter with a formula a mapping from its terms to coefficients. The bias defaults to
            0. Other keywords replace the model's options.

        Returns
        -------
        numpy.ndarray
            One entry for each trial, which is 0 where there is no response. With ``start="auto"``
            the two starts are equally probable at first and then weighted by the subject's earlier
            responses, so that a subject's sum is the log-likelihood of the mixture.

        Raises
        ------
        InputError
            If the model does not support the trials, or a value is missing or invalid.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.designs.sequence([1, 1], labels=[1, 2]).with_responses([0, 0])
        >>> model = bm.TwoChoice(start="uniform")
        >>> model.log_likelihood(trials, theta=0.2, eta=0.3).round(3).tolist()
        [-0.693, -0.511]
        """
        bound_model = simulation.bind_fixed_model(self.with_values(values), read_trials(trials))
        return simulation.compute_fixed_log_likelihood(bound_model)

    def states(self, trials: Any, *, shown_only: bool = False, **values: Any) -> Table:
        """Compute the response probabilities on every trial at fixed parameter values.

        Parameters
        ----------
        trials : Trials, DataFrame or path
            The trials, or any source that `read_trials` accepts.
        shown_only : bool, default False
            Whether to return only the presented stimulus's probabilities, which include lapses.
            Models without a table of states always do.
        **values : float, sequence or mapping
            Each parameter's value: a number, a list or mapping by label or by subject, or for a
            parameter with a formula a mapping from its terms to coefficients. The bias defaults to
            0. Other keywords replace the model's options.

        Returns
        -------
        Table
            A row for each trial, ``stimulus`` and ``response``. It has the ``subject``, ``session``
            and ``trial``; the trial's number ``n`` within the subject; whether the stimulus was
            ``shown``; and the probability before the update as ``mean``, ``lower`` and ``upper``.
            With ``start="auto"`` these are over the two starts, which are equally probable a priori
            and are weighted by all of the subject's responses.

        Raises
        ------
        InputError
            If the model does not support the trials, or a value is missing or invalid.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.designs.sequence([1, 1], labels=[1, 2]).with_responses([0, 0])
        >>> model = bm.TwoChoice(start="uniform")
        >>> table = model.states(trials, theta=0.2, eta=0.3)
        >>> table.query("n == 2 and response == 1")["mean"].round(2).tolist()
        [0.6, 0.53]
        """
        bound_model = simulation.bind_fixed_model(self.with_values(values), read_trials(trials))
        subject_indices = list(bound_model.subjects)
        effects = simulation.build_fixed_effects(bound_model)
        return Table.from_frame(
            states.tabulate_states(bound_model, effects, subject_indices, shown_only, PROBABILITY)
        )

    def simulate(
        self,
        design: Any,
        source: Fit | Literal["prior"] | None = None,
        *,
        seed: int | None = None,
        **values: Any,
    ) -> Trials:
        """Simulate responses to the trials of a design.

        Parameters
        ----------
        design : Trials, DataFrame or path
            A design from `bm.designs`, or real trials, whose missed responses stay missed.
        source : Fit or "prior", optional
            The source of the parameters that have no value: "prior" for one draw of the group and
            its subjects, or a fit for one posterior draw. Subjects that the fit lacks are drawn
            from its group.
        seed : int, optional
            The seed of the random number generator.
        **values : float, sequence or mapping
            Each parameter's value: a number, a list or mapping by label or by subject, or for a
            parameter with a formula a mapping from its terms to coefficients. The bias defaults to
            0. Other keywords replace the model's options.

        Returns
        -------
        Trials
            The trials of `design`, with simulated responses. With ``start="auto"`` and no
            `source`, each subject is a novice with probability 1/2.

        Raises
        ------
        InputError
            If the model does not support the trials, `source` or a value is invalid, or a value is
            missing.

        Examples
        --------
        >>> import bayes_models as bm
        >>> design = bm.designs.bernoulli(subjects=2, trials=500, seed=1)
        >>> trials = bm.TwoChoice(start="uniform").simulate(design, theta=0.5, eta=0.0, seed=1)
        >>> bool((trials.response == trials.stimulus).mean() > 0.95)
        True
        """
        design = read_trials(design)
        model = self.with_values(values)
        rng = np.random.default_rng(fitting.SamplerConfig(seed).seed)
        if source is None:
            bound_model = simulation.bind_fixed_model(model, design)
            effects = simulation.sample_fixed_effects(bound_model, rng)
        elif isinstance(source, Fit):
            bound_model, effects = simulation.bind_posterior_draw(
                model, design, source.posterior, rng
            )
        elif isinstance(source, str) and source == "prior":
            bound_model = BoundModel(model, design)
            effects = simulation.get_subject_effects(
                bound_model, bound_model.hierarchy.sample_prior(1, rng)
            )
        else:
            raise InputError(f"source= must be 'prior' or a fit; got {source!r}.")
        return simulation.simulate_responses(bound_model, effects, rng)


def _has_term_keys(formula: str, value: Mapping[Any, Any]) -> bool:
    columns = formulas.get_formula_columns("", formula)
    return formulas.INTERCEPT in value or any(column in value for column in columns)


@dataclass(frozen=True, kw_only=True, repr=False)
class StatefulModel(Model):
    """A model with a state that it carries from trial to trial.

    Parameters
    ----------
    sessions : {"carry", "reset"}, default "carry"
        Whether a session begins in the last state of the previous one, or in the initial state.
    """

    sessions: str = declare_option("carry", "reset")

    def find_run_starts(self, trials: Trials) -> NDArray[np.bool_]:
        new_session = np.diff(trials.session, prepend=-1) != 0
        return super().find_run_starts(trials) | (new_session & (self.sessions == "reset"))
