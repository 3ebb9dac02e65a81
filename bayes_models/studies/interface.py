"""The public functions for recovery, calibration, design planning and prior sensitivity."""

import os
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_models.common.errors import ConvergenceWarning, InputError
from bayes_models.inference.fitting import SamplerConfig
from bayes_models.inference.posterior import Posterior
from bayes_models.models.base import Model
from bayes_models.results.fit import Fit
from bayes_models.results.table import Table
from bayes_models.studies import calibration, confusion, planning, recovery, sensitivity, unpooled
from bayes_models.studies.runner import Runner
from bayes_models.studies.scenario import Scenario
from bayes_models.trials import Label, read_trials
from bayes_models.trials.labels import format_values

type OutputPath = str | os.PathLike[str] | None


def recover(
    model: Model,
    design: Any,
    *,
    runs: int = 20,
    seed: int | None = None,
    out: OutputPath = None,
    executor: Executor | None = None,
    progress: bool = True,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    **truths: Any,
) -> Table:
    """Simulate and refit repeatedly, and compare each estimate with its true value.

    Parameters
    ----------
    model : Model
        The model to simulate and fit. With ``start="auto"`` each subject's true start is drawn
        from the prior.
    design : Trials
        From `bm.designs`, or real trials, whose missed responses stay missed.
    runs : int
        The number of simulated data sets.
    seed : int, optional
        A run depends only on the seed and its number, never on the workers. By default the seed is
        read from `out`, or else generated.
    out : str or path, optional
        A directory for each run as it finishes, and for the table as ``recovery.csv``. The same
        call resumes from it, also with more `runs`.
    executor : concurrent.futures.Executor, optional
        Runs the fits. The default is one process for each core.
    progress : bool
        Whether to show a progress bar.
    draws : int, optional
        The number of draws in each chain. If None, it is increased when a fit has not converged.
    tune : int, optional
        The number of tuning steps in each chain, with the same rule for None.
    chains : int
        The number of chains of each fit.
    **truths : dict
        True values, as for `Model.simulate`, or options in which the generating model differs from
        `model`, such as ``start="uniform"``. Every other parameter, the bias too, is drawn from its
        prior.

    Returns
    -------
    Table
        One row for each `run`, `level`, `subject` and `parameter`, with `truth`, the posterior
        `mean`, the 89% interval from `lower` to `upper`, the run's `r_hat`, `ess_bulk` and
        `divergences`, and `status`, which is "converged", "not converged" or "failed". Its
        `summary` has each parameter's `bias`, root mean square `error`, `correlation`, `coverage`,
        interval `width` and `n`.

    Raises
    ------
    InputError
        If an argument is invalid, `out` holds a different study, or every run fails.

    References
    ----------
    Wilson, R. C., & Collins, A. G. E. (2019). Ten simple rules for the computational modeling of
    behavioral data. eLife, 8, e49547.

    Examples
    --------
    >>> import bayes_models as bm
    >>> design = bm.designs.bernoulli(subjects=1, trials=50)
    >>> table = bm.recover(bm.StaticChoice(), design, runs=1, seed=1, progress=False, eta=0.25)
    >>> table.query("parameter == 'eta'")["truth"].round(2).tolist()
    [0.25]
    """
    scenario = Scenario(
        model, read_trials(design), _create_config(seed, draws, tune, chains), truths
    )
    runner = Runner(runs, seed, out, executor, progress)
    return _build_result(*recovery.recover(scenario, runner), out)


def calibrate(
    model: Model,
    design: Any,
    *,
    runs: int = 200,
    seed: int | None = None,
    out: OutputPath = None,
    executor: Executor | None = None,
    progress: bool = True,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
) -> Table:
    """Test by simulation that fits give the posterior that the model defines.

    If they do, a true value drawn from the prior has a uniform rank among the posterior draws. That
    is tested for every parameter, and for the log-likelihood, which detects ignored data.

    Parameters
    ----------
    model : Model
        The model to test. With ``start="auto"`` each subject's true start is drawn from the prior.
    design : Trials
        From `bm.designs`, or real trials, whose missed responses stay missed.
    runs : int
        The number of simulated data sets.
    seed : int, optional
        A run depends only on the seed and its number, never on the workers. By default the seed is
        read from `out`, or else generated.
    out : str or path, optional
        A directory for each run as it finishes, and for the table as ``calibration.csv``. The same
        call resumes from it, also with more `runs`.
    executor : concurrent.futures.Executor, optional
        Runs the fits. The default is one process for each core.
    progress : bool
        Whether to show a progress bar.
    draws : int, optional
        The number of draws in each chain. If None, it is increased when a fit has not converged.
    tune : int, optional
        The number of tuning steps in each chain, with the same rule for None.
    chains : int
        The number of chains of each fit.

    Returns
    -------
    Table
        The columns of `recover`, and each true value's `rank` from 0 to 1. Its `summary` has a test
        of uniformity for each parameter: `runs`, `mean_rank`, `coverage`, `p`, the Bonferroni
        `corrected_p`, and `passed`. A calibrated model fails about 1 time in 100.

    Raises
    ------
    InputError
        If an argument is invalid, `out` holds a different study, or every run fails.

    References
    ----------
    Talts, S., Betancourt, M., Simpson, D., Vehtari, A., & Gelman, A. (2018). Validating Bayesian
    inference algorithms with simulation-based calibration. arXiv:1804.06788.

    Examples
    --------
    >>> import bayes_models as bm
    >>> design = bm.designs.bernoulli(subjects=1, trials=50)
    >>> table = bm.calibrate(bm.StaticChoice(), design, runs=3, seed=1, progress=False)
    >>> table.summary["parameter"].tolist()
    ['eta', 'bias', 'log_likelihood']
    """
    scenario = Scenario(model, read_trials(design), _create_config(seed, draws, tune, chains))
    runner = Runner(runs, seed, out, executor, progress)
    return _build_result(*calibration.calibrate(scenario, runner), out)


def recover_models(
    models: Mapping[str, Model] | Sequence[Model],
    design: Any,
    *,
    truths: Mapping[str, Mapping[str, Any]] | None = None,
    holdout: str = "auto",
    runs: int = 20,
    seed: int | None = None,
    out: OutputPath = None,
    executor: Executor | None = None,
    progress: bool = True,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
) -> Table:
    """Simulate from each model, fit them all, and count which one `compare` ranks first.

    Parameters
    ----------
    models : mapping of str to Model, or list of Model
        Two or more models. In a list, each is named by its `repr`.
    design : Trials
        From `bm.designs`, or real trials, whose missed responses stay missed.
    truths : mapping of str to mapping, optional
        True values by model name, as for `recover`. The others are drawn from the priors.
    holdout : {"auto", "trials", "later", "sessions", "subjects"}
        What `compare` holds out.
    runs : int
        The number of data sets simulated from each model.
    seed : int, optional
        A run depends only on the seed and its number, never on the workers. By default the seed is
        read from `out`, or else generated.
    out : str or path, optional
        A directory for each run as it finishes, and for the table as ``confusion.csv``. The same
        call resumes from it, also with more `runs`.
    executor : concurrent.futures.Executor, optional
        Runs the fits. The default is one process for each core.
    progress : bool
        Whether to show a progress bar.
    draws : int, optional
        The number of draws in each chain. If None, it is increased when a fit has not converged.
    tune : int, optional
        The number of tuning steps in each chain, with the same rule for None.
    chains : int
        The number of chains of each fit.

    Returns
    -------
    Table
        One row for each `true_model`, `run` and `fitted_model`, with `elpd_diff`, `dse`, `verdict`
        and `held_out` from `compare`, and `status`, which is "converged", "not converged" or
        "failed". Its `summary` is the confusion matrix, with a row for each true model.

    Raises
    ------
    InputError
        If an argument is invalid, `out` holds a different study, or every run fails.

    References
    ----------
    Wilson, R. C., & Collins, A. G. E. (2019). Ten simple rules for the computational modeling of
    behavioral data. eLife, 8, e49547.

    Examples
    --------
    >>> import bayes_models as bm
    >>> models = {"biased": bm.StaticChoice(bias=2), "unbiased": bm.StaticChoice(bias=0)}
    >>> design = bm.designs.bernoulli(subjects=1, trials=50)
    >>> bm.recover_models(models, design, runs=1, seed=1, progress=False).summary.shape
    (2, 2)
    """
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise InputError("Give two or more models, as in {'learning': model, 'static': other}.")
    pairs = (
        models.items()
        if isinstance(models, Mapping)
        else [(repr(model), model) for model in models]
    )
    models_by_name = {str(name): model for name, model in pairs}
    truths = truths or {}
    if len(models_by_name) < len(models):
        raise InputError("Two models have the same name. Give them as a mapping from names.")
    if not all(
        name in models_by_name and isinstance(values, Mapping) for name, values in truths.items()
    ):
        raise InputError(
            f"truths= maps any of {format_values(models_by_name)} to values such as {{'eta': 0.3}}."
        )
    design = read_trials(design)
    config = _create_config(seed, draws, tune, chains)
    scenarios = {
        name: Scenario(model, design, config, truths.get(name, {}))
        for name, model in models_by_name.items()
    }
    runner = Runner(runs, seed, out, executor, progress)
    return _build_result(*confusion.recover_models(scenarios, holdout, runner), out)


def plan_design(
    model: Model,
    schedules: Mapping[str, planning.Schedule] | planning.Schedule,
    *,
    subjects: planning.DesignSizes = None,
    trials: planning.DesignSizes = None,
    rival: Model | None = None,
    holdout: str = "auto",
    runs: int = 20,
    seed: int | None = None,
    out: OutputPath = None,
    executor: Executor | None = None,
    progress: bool = True,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    **truths: Any,
) -> Table:
    """Estimate each design's precision, and its power to reject a rival model.

    Parameters
    ----------
    model : Model
        The model to simulate and fit.
    schedules : callable, Trials, or mapping of str to those
        Each is a function of `subjects` and `trials`, such as `bm.designs.bernoulli`, or a complete
        design.
    subjects : int or sequence of int, optional
        The numbers of subjects. Each function gets every combination with `trials`.
    trials : int or sequence of int, optional
        The numbers of trials.
    rival : Model, optional
        A second model to fit and compare.
    holdout : {"auto", "trials", "later", "sessions", "subjects"}
        What `compare` holds out.
    runs : int
        The number of simulated data sets for each design.
    seed : int, optional
        A run depends only on the seed and its number, never on the workers. By default the seed is
        read from `out`, or else generated.
    out : str or path, optional
        A directory for each run as it finishes, and for the table as ``planning.csv``. The same
        call resumes from it, also with more `runs`.
    executor : concurrent.futures.Executor, optional
        Runs the fits. The default is one process for each core.
    progress : bool
        Whether to show a progress bar.
    draws : int, optional
        The number of draws in each chain. If None, it is increased when a fit has not converged.
    tune : int, optional
        The number of tuning steps in each chain, with the same rule for None.
    chains : int
        The number of chains of each fit.
    **truths : dict
        True values, as for `Model.simulate`, or options in which the generating model differs from
        `model`, such as ``start="uniform"``. Every other parameter, the bias too, is drawn from its
        prior.

    Returns
    -------
    Table
        One row for each `schedule`, number of `subjects` and of `trials`, `level` and `parameter`,
        with `bias`, `error`, `correlation`, `coverage` and `width` as in the summary of `recover`,
        and the counts `runs`, `not_converged` and `failed`. With a rival, `told_apart` is the
        proportion of runs in which it is clearly worse.

    Raises
    ------
    InputError
        If an argument is invalid, `out` holds a different study, or every run fails.

    References
    ----------
    Wilson, R. C., & Collins, A. G. E. (2019). Ten simple rules for the computational modeling of
    behavioral data. eLife, 8, e49547.

    Examples
    --------
    >>> import bayes_models as bm
    >>> options = dict(subjects=1, trials=[50, 100], runs=1, seed=1, progress=False)
    >>> plan = bm.plan_design(bm.StaticChoice(bias=0), bm.designs.bernoulli, **options)
    >>> plan["trials"].tolist()
    [50, 100]
    """
    if not isinstance(schedules, Mapping):
        schedules = {getattr(schedules, "__name__", "design"): schedules}
    config = _create_config(seed, draws, tune, chains)
    runner = Runner(runs, seed, out, executor, progress)
    cases = [
        (
            name,
            Scenario(model, design, config, truths),
            None if rival is None else Scenario(rival, design, config),
        )
        for name, design in planning.iterate_designs(schedules, subjects, trials)
    ]
    return _build_result(planning.plan_design(cases, holdout, runner), None, out)


def fit_subjects(
    model: Model,
    trials: Any,
    *,
    seed: int | None = None,
    out: OutputPath = None,
    executor: Executor | None = None,
    progress: bool = True,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
) -> dict[Label, Fit | None]:
    """Fit each subject separately, without a group level.

    Parameters
    ----------
    model : Model
        The model to fit.
    trials : Trials
        The trials, or anything that `read_trials` reads without options.
    seed : int, optional
        A run depends only on the seed and its number, never on the workers. By default the seed is
        read from `out`, or else generated.
    out : str or path, optional
        A directory for each fit as it finishes, in a file that `bm.load` opens. The same call
        resumes from it.
    executor : concurrent.futures.Executor, optional
        Runs the fits. The default is one process for each core.
    progress : bool
        Whether to show a progress bar.
    draws : int, optional
        The number of draws in each chain. If None, it is increased when a fit has not converged.
    tune : int, optional
        The number of tuning steps in each chain, with the same rule for None.
    chains : int
        The number of chains of each fit.

    Returns
    -------
    dict
        Each subject's `Fit` by label, or None if it failed. One `ConvergenceWarning` names the fits
        that failed or did not converge.

    Raises
    ------
    InputError
        If an argument is invalid, or `out` holds a different study.

    Examples
    --------
    >>> import bayes_models as bm
    >>> model = bm.StaticChoice(bias=0)
    >>> trials = model.simulate(bm.designs.bernoulli(subjects=2, trials=50), eta=0.3, seed=1)
    >>> list(bm.fit_subjects(model, trials, seed=1, progress=False))
    ['s01', 's02']
    """
    if not isinstance(model, Model):
        raise InputError(f"fit_subjects takes a model, such as bm.TwoChoice(), not {model!r}.")
    config = _create_config(seed, draws, tune, chains)
    runner = Runner(1, seed, out, executor, progress)
    results = unpooled.fit_subjects(model, read_trials(trials), config, runner)
    fits: dict[Label, Fit | None] = dict.fromkeys(results)
    problems = []
    unconverged = []
    for label, result in results.items():
        if not isinstance(result, Posterior):
            problems.append(f"The fit of {label!r} failed with {result.reason}")
            continue
        fits[label] = Fit(result)
        if not result.diagnostics.converged:
            unconverged.append(label)
    if unconverged:
        problems.append(
            f"{len(unconverged)} of {len(fits)} fits did not converge: "
            f"{format_values(unconverged)}. The diagnostics of each say what to do."
        )
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return fits


def prior_sensitivity(fit: Fit) -> Table:
    """Measure each parameter's sensitivity to the prior by power scaling, without refitting.

    Parameters
    ----------
    fit : Fit
        Its top-level priors are scaled: those of the group's values and spreads or, without a
        group, those of each subject's values.

    Returns
    -------
    Table
        One row for each `level`, `subject` and `parameter`, with its sensitivity to the `prior` and
        to the `likelihood`, and a `diagnosis` where the first is 0.05 or more.

    Raises
    ------
    InputError
        If `fit` is not a `Fit`.

    References
    ----------
    Kallioinen, N., Paananen, T., Bürkner, P.-C., & Vehtari, A. (2024). Detecting and diagnosing
    prior and likelihood sensitivity with power-scaling. Statistics and Computing, 34, 57.

    Examples
    --------
    >>> import bayes_models as bm
    >>> model = bm.StaticChoice(bias=0)
    >>> trials = model.simulate(bm.designs.bernoulli(subjects=1, trials=200), eta=0.3, seed=1)
    >>> table = bm.prior_sensitivity(model.fit(trials, seed=1, progress=False))
    >>> bool((table["prior"] < table["likelihood"]).all())
    True
    """
    if not isinstance(fit, Fit):
        raise InputError("prior_sensitivity takes a fit, as model.fit(trials) returns.")
    return Table.from_frame(sensitivity.prior_sensitivity(fit.posterior))


def _create_config(
    seed: int | None, draws: int | None, tune: int | None, chains: int
) -> SamplerConfig:
    return SamplerConfig(seed=seed, draws=draws, tune=tune, chains=chains, cores=1)


def _build_result(frame: pd.DataFrame, summary: pd.DataFrame | None, out: OutputPath) -> Table:
    table = Table.from_frame(frame)
    if summary is not None:
        table.summary = summary
    if out is not None:
        table.save(Path(out) / f"{frame.attrs['kind']}.csv")
    return table
