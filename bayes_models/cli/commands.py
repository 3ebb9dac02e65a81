"""One function per command. Slow imports are deferred until the input has been validated."""

import sys
import warnings
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import bayes_models as bm
from bayes_models.cli import options
from bayes_models.common import atomic_write
from bayes_models.trials import write_csv
from bayes_models.trials.privacy import resolve_keep_columns


def run_inspect(arguments: Namespace) -> None:
    print(options.read_command_trials(arguments).describe())


def _read_trials(arguments: Namespace) -> Any:
    trials = options.read_command_trials(arguments)
    if not arguments.quiet:
        print(trials.describe(), file=sys.stderr)
    return trials


def _get_keep_columns(arguments: Namespace) -> list[str]:
    values = getattr(arguments, "keep_columns", [])
    return [name.strip() for value in values for name in value.split(",")]


def _create_model(arguments: Namespace, model_options: dict[str, Any]) -> Any:
    from bayes_models.report import default_models

    return default_models.get_model_class(arguments.model)().with_values(model_options)


def run_fit(arguments: Namespace) -> None:
    if arguments.out:
        atomic_write.validate_output_path(arguments.out, arguments.overwrite)
    trials = _read_trials(arguments)
    keep_columns = resolve_keep_columns(_get_keep_columns(arguments), trials)
    with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
        result = _create_model(arguments, options.get_model_options(arguments)).fit(
            trials, **options.get_sampler_options(arguments)
        )
    try:
        if arguments.out:
            from bayes_models.report.saving import save_fit_with_fallback

            path = Path(arguments.out).expanduser()
            save_fit_with_fallback(
                result, path, overwrite=arguments.overwrite, keep_columns=keep_columns
            )
    except bm.InputError:
        _print_summary(result)
        raise
    _print_summary(result)


def _print_summary(result: Any) -> None:
    table = result.summary()
    display_table = (
        table.round({"ess_bulk": 0, "ess_tail": 0})
        .astype({"subject": object})
        .fillna({"subject": ""})
    )
    print(
        display_table.to_string(index=False, float_format="{:.4g}".format, na_rep=""),
        *table.notes,
        sep="\n",
    )
    if not result.diagnostics.converged:
        print(result.diagnostics, file=sys.stderr)


def run_analyze(arguments: Namespace) -> None:
    trials = _read_trials(arguments)
    from bayes_models.cli import terminal
    from bayes_models.report import analysis, default_models, page
    from bayes_models.report.output_directory import REPORT, OutputDirectory

    names = arguments.models and [
        name for text in arguments.models for name in text.split(",") if name
    ]
    models = default_models.select_models(trials, names, options.get_model_options(arguments))
    directory = OutputDirectory(Path(arguments.out).expanduser())
    directory.validate(allow_existing=arguments.overwrite or arguments.resume)
    # The analysis has its own display, in place of the sampler's.
    sampling = options.get_sampler_options(arguments) | {"progress": False}
    keep_columns = _get_keep_columns(arguments)
    display: AbstractContextManager[analysis.StepProgress] = (
        nullcontext(analysis.SilentProgress()) if arguments.quiet else terminal.TerminalProgress()
    )
    with display as progress:
        progress.add_steps(1)
        result = analysis.run_analysis(
            trials, models, directory, sampling, arguments.resume, keep_columns, progress
        )
        with progress.track_step("Writing the report"):
            findings = page.write_report(result, directory)
    terminal.print_findings(findings, directory.path / REPORT)


def run_regressors(arguments: Namespace) -> None:
    atomic_write.validate_output_path(arguments.out, arguments.overwrite)
    table = bm.load(arguments.fit).compute_regressors(
        intervals=arguments.intervals,
        keep_columns=_get_keep_columns(arguments),
        **options.select_present_options(arguments, "subjects", "draws"),
    )
    table.save(Path(arguments.out).expanduser())
    print(*table.notes, f"Wrote {len(table):,} trials to {arguments.out}.", sep="\n")


def _create_design(arguments: Namespace, model: Any) -> Any:
    concepts = {"concepts": bm.Concepts(0.75, -0.75, 1)}
    default_options: dict[str, dict[str, Any]] = {
        "Recognition": {"p": [0.25] * 4},
        "Discrimination": {"p": [0.25] * 4, "correct": [1, 1, 2, 2]},
        "PartialReinforcement": {"feedback": [[0.8, 0.2], [0.2, 0.8]]},
        **dict.fromkeys(("KernelLearner", "CutoffObserver", "ProbabilityJudgement"), concepts),
    }
    return options.build_design(arguments, default_options.get(type(model).__name__, {}))


def run_simulate(arguments: Namespace) -> None:
    atomic_write.validate_output_path(arguments.out, arguments.overwrite)
    from bayes_models.results.exported_columns import prepare_trials_for_export

    model_options = options.get_model_options(arguments)
    source = bm.load(arguments.fit) if arguments.fit else "prior"
    model = (
        _create_model(arguments, model_options)
        if isinstance(source, str)
        else source.model.with_values(model_options)
    )
    # A fit has estimated each subject's start.
    if not arguments.fit and getattr(model, "start", None) == "auto":
        model = model.with_values({"start": "uniform"})
        print("Simulating novices; --start asymptote gives practised observers.", file=sys.stderr)
    if not arguments.fit and set(model_options) & set(model.get_parameter_names()):
        model = model.with_neutral_values()
    trials = model.simulate(_create_design(arguments, model), source, seed=arguments.seed)
    trials = prepare_trials_for_export(trials, [model], _get_keep_columns(arguments))
    write_csv(trials.table.dropna(axis=1, how="all"), Path(arguments.out).expanduser())
    print(f"Wrote {len(trials):,} trials to {arguments.out}.")


def run_recover(arguments: Namespace) -> None:
    model_options = options.get_model_options(arguments)
    parameter_names = _create_model(arguments, {}).get_parameter_names()
    # A number is a true value to recover, and a formula is part of the model.
    true_values = {
        name: value
        for name, value in model_options.items()
        if name in parameter_names and not isinstance(value, str | bool)
    }
    model = _create_model(
        arguments, {name: value for name, value in model_options.items() if name not in true_values}
    )
    sampling = options.select_present_options(arguments, "seed", "draws", "tune", "chains", "runs")
    table = bm.recover(
        model,
        _create_design(arguments, model),
        out=arguments.out,
        progress=not arguments.quiet,
        **sampling,
        **true_values,
    )
    print(*table.notes, sep="\n")
