"""The public function for model comparison."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

from bayes_models.common.errors import InputError
from bayes_models.common.validation import validate_integer
from bayes_models.evaluation.comparison import ranking
from bayes_models.results.fit import Fit
from bayes_models.results.table import Table


def compare(
    fits: Mapping[str, Fit] | Sequence[Fit],
    *,
    holdout: str = "auto",
    train: float = 0.7,
    folds: int = 5,
    executor: Executor | None = None,
    cores: int | None = None,
    allow_unequal_coordinates: bool = False,
) -> Table:
    """Rank fits of the same trials by how well they predict held-out responses.

    It answers two questions: whether the population favors a model, and which subjects clearly do.
    The scores come from reweighting each fit's draws, so they seldom need a refit.

    Parameters
    ----------
    fits : mapping or sequence of Fit
        Two or more fits, by name. In a sequence, each is named after its model.
    holdout : {"auto", "trials", "later", "sessions", "subjects"}, default "auto"
        What is held out, for every model. "auto" is single trials, unless a model's state depends
        on responses or that approximation fails. It is then whole subjects if every fit has at
        least five partially pooled ones, and otherwise each subject's later trials.
    train : float, default 0.7
        For "later": the proportion of each subject's trials that are not held out.
    folds : int, default 5
        For "sessions": the maximum number of sets into which a subject's sessions are split.
    executor : concurrent.futures.Executor, optional
        The executor of refits, which only a score with uneven importance weights needs. By default
        they run in this process.
    cores : int, optional
        The maximum number of cores that this process uses; by default all.
    allow_unequal_coordinates : bool, default False
        Whether the models may describe the stimuli differently, such as one by ``x`` and another by
        labels. The table's notes then say so.

    Returns
    -------
    Table
        A row for each model, best first. For the population it has the log predictive density
        ``elpd`` with its ``se``; the difference from the best, ``elpd_diff``, with ``dse`` and the
        95% interval from ``diff_lower`` to ``diff_upper``; and the ``verdict``. It counts the
        subjects that the model predicts best, ``subjects_best``, and those for whom it clearly
        loses to the best model or beats it, ``subjects_worse`` and ``subjects_better``. It also has
        the model's ``frequency`` among subjects and its ``protected_exceedance`` probability; the
        stacking ``weight``; whether it ``converged``; the count ``high_k`` of held-out units with a
        Pareto k above 0.7; the Monte Carlo error ``mcse`` of ``elpd``; the trial count ``n``; and
        what was ``held_out``.

        The attribute `by_subject` has each subject's elpd, with a column for each model.
        `subject_scores` has a row for each ``subject`` and ``model``, with ``elpd``, ``elpd_diff``,
        ``dse``, ``verdict``, the models that it clearly ``beats``, ``mcse``, ``pareto_k``, and
        whether the model was ``refitted`` for it.

    Raises
    ------
    InputError
        If the fits are of different trials or have unequal coordinates that are not allowed, or if
        an argument is invalid.

    References
    ----------
    Vehtari, Gelman & Gabry (2017); Stephan et al. (2009); Rigoux et al. (2014); Yao, Vehtari,
    Simpson & Gelman (2018).

    Examples
    --------
    >>> import bayes_models as bm
    >>> concepts = bm.Concepts(1, -1, 1)
    >>> model = bm.KernelLearner(similarity="gaussian", start="uniform", bias=0, theta=0.2)
    >>> design = bm.designs.concepts(concepts, 1, 100, seed=1)
    >>> fit = model.fit(model.simulate(design, width=1.0, seed=1), seed=1, progress=False)
    >>> bm.compare({"first": fit, "copy": fit}, holdout="trials")["elpd_diff"].tolist()
    [0.0, 0.0]
    """
    fit_list = list(fits.values()) if isinstance(fits, Mapping) else fits
    if (
        not isinstance(fit_list, Sequence)
        or len(fit_list) < 2
        or not all(isinstance(fit, Fit) for fit in fit_list)
    ):
        raise InputError(
            "compare takes two or more fits, as in {'learning': fit, 'static': other}."
        )
    names = list(map(str, fits)) if isinstance(fits, Mapping) else [repr(fit.model) for fit in fits]
    if len(set(names)) < len(names):
        raise InputError("Two fits have the same name. Give them as a mapping from names.")
    validate_integer("folds", folds, 2)
    if cores is not None:
        validate_integer("cores", cores, 1)
    tables = ranking.compare_posteriors(
        {name: fit.posterior for name, fit in zip(names, fit_list, strict=True)},
        holdout,
        train=train,
        fold_count=folds,
        executor=executor,
        cores=cores,
        allow_unequal_coordinates=allow_unequal_coordinates,
    )
    table = Table.from_frame(tables.ranking)
    table.by_subject = tables.by_subject
    table.subject_scores = tables.subject_scores
    return table
