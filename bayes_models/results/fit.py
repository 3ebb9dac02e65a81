"""A fitted model."""

import html
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, cast

import numpy as np
import xarray as xr

from bayes_models.common.validation import validate_integer
from bayes_models.evaluation import (
    arviz_export,
    asymptotes,
    checks,
    concepts,
    effects,
    predictions,
    psychometric,
    regressors,
    similarities,
    states,
    summary,
)
from bayes_models.evaluation.intervals import PROBABILITY
from bayes_models.inference.diagnostics import Diagnostics
from bayes_models.inference.posterior import Posterior
from bayes_models.results import serialization
from bayes_models.results.exported_columns import prepare_trials_for_export
from bayes_models.results.table import Table
from bayes_models.specification.model_spec import ModelSpec
from bayes_models.trials import Label, Trials, description, read_trials
from bayes_models.trials.conditions import By


class Fit[ModelT: ModelSpec = Any]:
    """A fitted model, as `fit` and `bm.load` return it.

    Parameters
    ----------
    posterior : Posterior
        The model bound to its trials, with the draws.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.TwoChoice(start="uniform", pooling="complete")
    >>> fit = model.fit(trials, seed=1, progress=False)
    >>> fit.model
    TwoChoice(pooling='complete', start='uniform')
    """

    def __init__(self, posterior: Posterior) -> None:
        self.posterior = posterior

    @property
    def idata(self) -> xr.DataTree:
        """The draws as an `xarray.DataTree`. `to_arviz` adds the groups that are not stored.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.idata["posterior"].sizes["chain"]
        4
        """
        return self.posterior.idata

    @property
    def model(self) -> ModelT:
        """The model, with the defaults that the fit resolved.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.model.start
        'uniform'
        """
        return cast(ModelT, self.posterior.model)

    @property
    def trials(self) -> Trials:
        """The `Trials` that were fitted.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.trials == trials
        True
        """
        return self.posterior.trials

    @property
    def diagnostics(self) -> Diagnostics:
        """The worst R-hat and ESS, the divergences, and whether the fit `converged`.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.diagnostics.converged
        True
        """
        return self.posterior.diagnostics

    @property
    def settings(self) -> dict[str, Any]:
        """A dict of the seed, the sampler options and the library versions.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.settings["seed"]
        1
        """
        return self.posterior.settings

    def __repr__(self) -> str:
        headline = description.format_headline(self.trials)
        return f"<Fit of {self.model!r} to {headline}. {self.diagnostics}>"

    def _repr_html_(self) -> str:
        table = self.summary()
        group_rows = table[table["level"] == "group"]
        displayed_rows = (
            (group_rows if len(group_rows) else table).drop(columns=["level", "subject"]).round(3)
        )
        heading = f"{self.model!r} on {description.format_headline(self.trials)}"
        return f"<p><code>{html.escape(heading)}</code></p>{displayed_rows._repr_html_()}"

    def summary(self, probability: float = PROBABILITY) -> Table:
        """Summarize each parameter of the group and of every subject.

        Parameters
        ----------
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each ``level``, ``subject``, ``parameter`` and ``label``. It has the ``mean``,
            ``sd``, ``median``, ``lower`` and ``upper``; the diagnostics ``r_hat``, ``ess_bulk`` and
            ``ess_tail``; and a ``note`` if the parameter is fixed or poorly identified.

        Raises
        ------
        InputError
            If `probability` is not in (0, 1).

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.summary()["parameter"].unique().tolist()
        ['theta', 'bias', 'eta']
        """
        table = Table.from_frame(summary.tabulate_summary(self.posterior, probability))
        table.attrs["probability"] = probability
        return table

    def priors(self) -> Table:
        """List the priors of the fit.

        Returns
        -------
        Table
            The columns are ``parameter``, its ``link``, the ``fields`` of ``priors=`` that set the
            row, the ``prior`` distribution and its ``reason``.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.priors()["parameter"].unique().tolist()
        ['theta', 'bias', 'eta']
        """
        return Table.from_frame(summary.tabulate_priors(self.posterior.bound_model))

    def estimate_means(
        self,
        parameter: str | Callable[[Any], Any],
        by: By = None,
        *,
        label: Label | None = None,
        at: Mapping[str, Any] | None = None,
        probability: float = PROBABILITY,
    ) -> Table:
        """Estimate a parameter on its natural scale, at each level or along a covariate.

        The values are a typical subject's, unless `by` includes "subject". Covariates that neither
        `by` nor `at` names are averaged on the link scale.

        Parameters
        ----------
        parameter : str or callable
            A parameter of the summary; "half_life", "d_prime", "threshold" or "pse"; or a function
            of a namespace with each parameter's draws, such as ``lambda p: p.theta * p.eta``.
        by : str or sequence of str, optional
            Columns of the trials. A numeric one with over 10 values gives a grid of 25.
        label : label, optional
            One element, such as a response for "theta", which is otherwise the overall rate.
        at : mapping, optional
            The values to use for columns in `by`, and one value for any other column.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            The `by` columns, with ``mean``, ``median``, ``lower`` and ``upper``. A parameter with
            several elements and no overall value adds a column ``label``.

        Raises
        ------
        InputError
            If the model lacks `parameter`, if that does not depend on a column in `by`, or if the
            table would exceed 10,000 rows.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.estimate_means("theta")["mean"].round(1).tolist()
        [0.1]
        """
        return Table.from_frame(
            effects.tabulate_means(self.posterior, parameter, by, label, at, probability)
        )

    def estimate_contrasts(
        self,
        parameter: str | Callable[[Any], Any],
        by: str | Sequence[str],
        *,
        label: Label | None = None,
        at: Mapping[str, Any] | None = None,
        rope: float | tuple[float, float] | None = None,
        probability: float = PROBABILITY,
    ) -> Table:
        """Estimate the difference between each pair of the means of `estimate_means`.

        Parameters
        ----------
        parameter : str or callable
            As for `estimate_means`.
        by : str or sequence of str
            The column to contrast, and any others within whose values to do so. A numeric one with
            over 10 values is contrasted at its mean less and plus one standard deviation.
        label : label, optional
            One element, such as a response for "theta", which is otherwise the overall rate.
        at : mapping, optional
            The values to use for columns in `by`, in order, and one value for any other column.
        rope : float or (float, float), optional
            The region of practical equivalence on the natural scale, as a half-width or bounds.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            The other `by` columns and the values ``first`` and ``second``; the ``mean``,
            ``median``, ``lower`` and ``upper`` of second - first; ``probability_positive`` and
            ``probability_in_rope``; the Savage-Dickey ``bayes_factor`` for a difference; and
            ``bayes_factor_is_bound``, which marks a lower bound.

        Raises
        ------
        InputError
            As for `estimate_means`; if `rope` is invalid; or if there are over 2,000 contrasts.

        References
        ----------
        Wagenmakers, Lodewyckx, Kuriyal & Grasman (2010); Kruschke (2018).

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> table = fit.estimate_contrasts("half_life", by="condition")
        >>> table[["first", "second"]].to_numpy().tolist()
        [[1, 2], [1, 3], [2, 3]]
        """
        return Table.from_frame(
            effects.tabulate_contrasts(self.posterior, parameter, by, label, at, rope, probability)
        )

    def predict(
        self,
        design: Any = None,
        subjects: Literal["new", "fitted"] = "new",
        *,
        by: By = None,
        draws: int = 1000,
        seed: int | None = 0,
        probability: float = PROBABILITY,
    ) -> Table:
        """Predict the response probabilities on a design, over the posterior.

        Any responses in the design are ignored. A model that learns from its own responses
        simulates them in each draw.

        Parameters
        ----------
        design : Trials or table, optional
            The trials, with the fit's labels and covariates; by default those that were fitted.
        subjects : {"new", "fitted"}, default "new"
            Whether each draw samples the design's subjects from the group, or takes the fitted
            subjects of the same labels.
        by : str or sequence of str, optional
            Columns of the design. If given, each draw is averaged within their values.
        draws : int, default 1000
            The maximum number of posterior draws to use.
        seed : int or None, default 0
            The seed of the new subjects and the simulated responses.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each trial and ``response``, with the probability as ``mean``, ``median``,
            ``lower`` and ``upper``. A trial has its ``subject``, ``session``, ``trial``, number
            ``n`` within the subject, ``stimulus`` and ``correct_response``; the `by` columns
            replace these. A model of stated probabilities gives the answer, with no ``response``.

        Raises
        ------
        InputError
            If the design's labels or covariates differ from the fit's, "fitted" meets an unknown
            subject, or "new" meets a fit without a group.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> design = bm.designs.bernoulli(1, 50, p=0.8, stimuli=trials.stimuli)
        >>> fit.predict(design).query("n == 1")["mean"].round(2).tolist()
        [0.5, 0.5]
        """
        validate_integer("draws", draws, 1)
        return Table.from_frame(
            predictions.tabulate_predictions(
                self.posterior,
                self.trials if design is None else read_trials(design),
                subjects,
                by,
                draws,
                np.random.default_rng(seed),
                probability,
            )
        )

    def compute_regressors(
        self,
        subjects: Label | Sequence[Label] | None = None,
        *,
        intervals: bool = False,
        keep_columns: str | Sequence[str] = (),
        draws: int = 200,
        probability: float = PROBABILITY,
    ) -> Table:
        """Compute the prediction error and the model's latent values on every trial.

        Parameters
        ----------
        subjects : label or sequence of labels, optional
            The subjects to include; by default all.
        intervals : bool, default False
            Whether to add ``<name>_lower`` and ``<name>_upper`` for each regressor.
        keep_columns : str or sequence of str, optional
            Columns to include even if they can identify a person, or "all", as for `save`.
        draws : int, default 200
            The maximum number of posterior draws to use.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each trial, with the trials' columns and each regressor's posterior mean:
            ``prediction_error``, ``surprise`` and ``update_size`` where they exist,
            ``response_probability``, ``response_entropy``, and the model's latent values.

        Raises
        ------
        InputError
            If a subject, or a column in `keep_columns`, is unknown.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.compute_regressors("s01")["prediction_error"].round(2).tolist()[0]
        0.5
        """
        validate_integer("draws", draws, 1)
        bound_model = self.posterior.bound_model
        return Table.from_frame(
            regressors.tabulate_regressors(
                bound_model,
                self.posterior.compute_effects(draws),
                states.find_subject_indices(bound_model, subjects),
                prepare_trials_for_export(self.trials, [self.model], keep_columns).table,
                probability if intervals else None,
            )
        )

    def to_arviz(
        self,
        log_likelihood: bool = True,
        posterior_predictive: bool = True,
        prior: bool = True,
        *,
        draws: int | None = None,
        seed: int | None = 0,
    ) -> xr.DataTree:
        """Return the fit with the groups that ArviZ's functions need.

        Parameters
        ----------
        log_likelihood : bool, default True
            Whether to add each scored trial's log-likelihood, for `az.loo` and `az.compare`.
        posterior_predictive : bool, default True
            Whether to add simulated responses, for the predictive plots.
        prior : bool, default True
            Whether to add ``prior`` draws, the ``log_prior`` for `az.psense` and, with
            `posterior_predictive`, the ``prior_predictive``.
        draws : int, optional
            The maximum number of draws over all chains; by default all.
        seed : int or None, default 0
            The seed of the simulated responses and the prior draws.

        Returns
        -------
        xarray.DataTree
            If the fit has a group, ``posterior`` holds its variables and ``subject_posterior`` the
            subjects'. The coordinate ``trial`` is the row of ``fit.trials.table``.

        Raises
        ------
        InputError
            If the result would take over a third of the available memory. The message gives the
            size, and the `draws` that would fit.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.to_arviz(draws=100)["log_likelihood"]["choice"].shape
        (4, 25, 7200)
        """
        if draws is not None:
            validate_integer("draws", draws, 1)
        return arviz_export.build_arviz_tree(
            self.posterior,
            log_likelihood,
            posterior_predictive,
            prior,
            draws,
            np.random.default_rng(seed),
        )

    def asymptotes(self, by: By = None, probability: float = PROBABILITY) -> Table:
        """Compare the theorems' long-run response rates with the observed ones.

        The observed rates count the second half of each block of a condition, for every subject.

        Parameters
        ----------
        by : str or sequence of str, optional
            The columns that define conditions; by default ``condition``, if there is one. Trials
            are split further wherever the stimulus probabilities change.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each ``level``, ``subject``, ``condition`` and ``quantity``. It has the
            stimulus proportion ``P``, the trial count ``n``, the ``observed`` value, the asymptote
            ``predicted`` with ``lower`` and ``upper``, and the ``status``. Where they apply,
            ``expected`` is the model's mean on the same trials, and ``simulated`` is the mean of a
            long simulation.

        Raises
        ------
        InputError
            If the stimuli have no labels, feedback is known only after rewarded responses, or `by`
            names an unknown column.

        References
        ----------
        Bush, Luce & Rose (1964), Theorems 1 and 3-6.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.asymptotes()["quantity"].unique().tolist()
        ['hit_rate', 'false_alarm_rate', 'b', 'eta_product']
        """
        return Table.from_frame(asymptotes.tabulate_asymptotes(self.posterior, by, probability))

    def check(
        self,
        by: By = None,
        *,
        holdout: Any = None,
        replicates: Literal["free", "one-step"] = "free",
        draws: int = checks.DRAWS,
        seed: int | None = 0,
        probability: float = PROBABILITY,
    ) -> Table:
        """Run posterior predictive checks of the papers' predictions.

        It runs the checks that the design supports, and the table's notes say why it omits others.

        Parameters
        ----------
        by : str or sequence of str, optional
            The columns that define conditions; by default ``condition``, if there is one. Trials
            are split further wherever the stimulus probabilities change.
        holdout : mapping, str, array_like or float, optional
            Refit without some responses, and check only those: conditions such as ``{"condition":
            [2, 3]}``, a query, a mask of the trials, or a proportion of late trials.
        replicates : {"free", "one-step"}, default "free"
            Whether simulated ("free") or observed ("one-step") responses update the state. If
            outcomes depend on the responses and the model does not simulate them, replicates are
            one step ahead.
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
            ``condition``, ``label`` and ``x``, from ``n`` trials. It has the ``observed`` value;
            the replicates' mean ``predicted`` with ``lower`` and ``upper``; their difference
            ``misfit``; the two-sided ``p_value``; and the ``status``. Where a theorem gives a
            value, ``paper`` has it, with the data's ``observed_lower``, ``observed_upper`` and
            ``observed_se``, and any ``confound``.

        Raises
        ------
        InputError
            If the trials support no check, or an argument is invalid.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> "sequential" in set(fit.check(draws=100)["check"])
        True
        """
        return Table.from_frame(
            checks.check(self.posterior, by, holdout, replicates, draws, seed, probability)
        )

    def states(
        self,
        subjects: Label | Sequence[Label] | None = None,
        *,
        shown_only: bool = False,
        draws: int = 200,
        probability: float = PROBABILITY,
    ) -> Table:
        """Compute the posterior response probabilities on every trial.

        Parameters
        ----------
        subjects : label or sequence of labels, optional
            The subjects to include; by default all.
        shown_only : bool, default False
            Whether to return only the presented stimulus's probabilities, which include lapses.
            Models without a table of states always do.
        draws : int, default 200
            The maximum number of posterior draws to use.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each trial, ``stimulus`` and ``response``. It has the ``subject``, ``session``
            and ``trial``; the trial's number ``n`` within the subject; whether the stimulus was
            ``shown``; and the probability before the update as ``mean``, ``lower`` and ``upper``.

        Raises
        ------
        InputError
            If a subject is unknown, the model predicts stated probabilities, or the table would
            exceed 30 million rows.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.states("s01").query("n == 1")["mean"].round(2).tolist()
        [0.5, 0.5, 0.5, 0.5]
        """
        subject_indices = states.find_subject_indices(self.posterior.bound_model, subjects)
        return Table.from_frame(
            states.tabulate_states(
                self.posterior.bound_model,
                self.posterior.compute_effects(draws),
                subject_indices,
                shown_only,
                probability,
            )
        )

    def similarity(self, subject: Label | None = None, probability: float = PROBABILITY) -> Table:
        """Compute the table η of confusions between stimuli.

        Parameters
        ----------
        subject : label, optional
            The subject; by default the group.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each ``stimulus`` updated and stimulus ``shown``, with η as ``mean``,
            ``lower`` and ``upper``. A column ``cell`` is added if η depends on covariates.

        Raises
        ------
        InputError
            If the model has no table of similarities, or `subject` is unknown.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> fit.similarity().query("stimulus == shown")["mean"].tolist()
        [1.0, 1.0]
        """
        subject_index = (
            None
            if subject is None
            else states.find_subject_indices(self.posterior.bound_model, subject)[0]
        )
        return Table.from_frame(
            similarities.tabulate_similarities(self.posterior, subject_index, probability)
        )

    def psychometric(self, p: Any = None, probability: float = PROBABILITY) -> Table:
        """Compute the long-run psychometric function, without lapses.

        Parameters
        ----------
        p : sequence or mapping, optional
            Each stimulus's proportion in another stimulus set; by default the fitted set.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each ``level``, ``subject``, ``stimulus`` and ``response``, with the
            probability as ``mean``, ``lower`` and ``upper``, and the proportion ``observed`` among
            the stimulus's ``n`` responses. With `p`, it also has the difference from the fitted
            set: ``change``, ``change_lower`` and ``change_upper``.

        Raises
        ------
        InputError
            If the model is not a linear operator that ignores responses, or `p` is invalid.

        References
        ----------
        Bush, Luce & Rose (1964), equations 43 and 49.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> table = fit.psychometric(p=[1, 0]).query("level == 'group'")
        >>> table["mean"].round(2).tolist()
        [1.0, 0.0, 1.0, 0.0]
        """
        return Table.from_frame(psychometric.tabulate_psychometric(self.posterior, p, probability))

    def alpha_prime(self, probability: float = PROBABILITY) -> Table:
        """Compute α′, the separation of each subject's responses on the log-likelihood axis.

        Parameters
        ----------
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each ``subject``, with the concepts' ``d_prime``, the ``observed`` α′, and its
            posterior mean ``predicted`` with ``lower`` and ``upper``.

        Raises
        ------
        InputError
            Unless the trials have two responses, and coordinates or a column ``llr``.

        References
        ----------
        De Leeuw (1968), equation 7.1.

        Examples
        --------
        >>> import bayes_models as bm
        >>> concepts = bm.Concepts(1, -1, 1)
        >>> model = bm.KernelLearner(similarity="gaussian", start="uniform", bias=0, theta=0.2)
        >>> design = bm.designs.concepts(concepts, 1, 100, seed=1)
        >>> fit = model.fit(model.simulate(design, width=1.0, seed=1), seed=1, progress=False)
        >>> bool(fit.alpha_prime()["predicted"].item() > 0)
        True
        """
        return Table.from_frame(concepts.tabulate_alpha_prime(self.posterior, probability))

    def implied_law(
        self, given: Any = None, p: float | None = None, probability: float = PROBABILITY
    ) -> Table:
        """Compute the law logit p = λ L + μ to which a Gaussian `KernelLearner` converges.

        Parameters
        ----------
        given : Concepts, optional
            The concepts; by default they are estimated from each subject's trials.
        p : float, optional
            The probability of concept I; by default its proportion in each subject's feedback.
        probability : float, default 0.89
            The mass of the equal-tailed intervals.

        Returns
        -------
        Table
            A row for each ``subject``, cell ``label`` and ``parameter``, with ``mean``, ``lower``
            and ``upper``. The parameters are "lambda_", "mu" and "alignment", the correlation of
            the learned logit with L. λ is NaN unless the alignment exceeds 0.99.

        Raises
        ------
        InputError
            Unless the model is a Gaussian `KernelLearner` with two responses.

        References
        ----------
        De Leeuw (1968), section 9.

        Examples
        --------
        >>> import bayes_models as bm
        >>> concepts = bm.Concepts(1, -1, 1)
        >>> model = bm.KernelLearner(similarity="gaussian", start="uniform", bias=0, theta=0.2)
        >>> design = bm.designs.concepts(concepts, 1, 100, seed=1)
        >>> fit = model.fit(model.simulate(design, width=1.0, seed=1), seed=1, progress=False)
        >>> fit.implied_law(concepts, p=0.5)["parameter"].tolist()
        ['lambda_', 'mu', 'alignment']
        """
        return Table.from_frame(
            concepts.tabulate_implied_law(self.posterior, given, p, probability)
        )

    def surface(
        self, subject: Label | None = None, after: Sequence[int] | None = None, size: int = 30
    ) -> Table:
        """Compute a `KernelLearner`'s response probabilities on a grid of stimuli.

        Parameters
        ----------
        subject : label, optional
            The subject; by default the first.
        after : sequence of int, optional
            The trial counts at which to evaluate; by default four, spaced geometrically.
        size : int, default 30
            The number of grid points on each of the first two coordinates. Other coordinates are at
            their means.

        Returns
        -------
        Table
            A row for each value of ``after``, grid point and ``response``, with a column for each
            grid coordinate, and the probability as ``mean``, ``lower`` and ``upper``.

        Raises
        ------
        InputError
            If the model is not a `KernelLearner`, `subject` is unknown, or `after` is out of range.

        Examples
        --------
        >>> import bayes_models as bm
        >>> concepts = bm.Concepts(1, -1, 1)
        >>> model = bm.KernelLearner(similarity="gaussian", start="uniform", bias=0, theta=0.2)
        >>> design = bm.designs.concepts(concepts, 1, 100, seed=1)
        >>> fit = model.fit(model.simulate(design, width=1.0, seed=1), seed=1, progress=False)
        >>> fit.surface(after=[0], size=2)["mean"].round(2).tolist()
        [0.5, 0.5, 0.5, 0.5]
        """
        return Table.from_frame(
            concepts.tabulate_surface(
                self.posterior,
                states.find_subject_indices(self.posterior.bound_model, subject)[0],
                after,
                size,
            )
        )

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        keep_columns: str | Sequence[str] = (),
    ) -> None:
        """Write the fit to one netCDF file, for `bm.load`.

        Columns that can identify a person are omitted, unless the model uses them. Their names are
        logged and added to the notes of the saved trials.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        overwrite : bool, default False
            Whether an existing file may be replaced.
        keep_columns : str or sequence of str, optional
            Columns to save even if they can identify a person, or "all".

        Raises
        ------
        InputError
            If `path` exists or is not writable, or if `keep_columns` names an unknown column.

        Examples
        --------
        >>> import bayes_models as bm
        >>> trials = bm.datasets.load("two_choice")
        >>> model = bm.TwoChoice(start="uniform", pooling="complete")
        >>> fit = model.fit(trials, seed=1, progress=False)
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     fit.save(f"{directory}/fit.nc")
        ...     bm.load(f"{directory}/fit.nc").model == fit.model
        True
        """
        serialization.save_fit(self.posterior, path, overwrite, keep_columns)
