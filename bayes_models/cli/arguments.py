"""The commands and their options."""

import argparse
import json
from typing import Any

ROLE_COLUMNS = (
    "subject",
    "session",
    "trial",
    "stimulus",
    "response",
    "feedback",
    "correct_response",
    "correct",
    "reward",
    "feedback_shown",
)
MULTI_COLUMN_ROLES = ("subject", "session", "trial", "stimulus", "reward")
SHORTCUTS = ("theta", "eta", "bias", "start", "pooling", "priors", "lapse", "coordinates")
DESIGNS = ("bernoulli", "blocked", "repeated-block", "markov", "partial-reinforcement", "rewarded")


def parse_value(text: str) -> Any:
    """Parse JSON or comma-separated numbers, and return any other text unchanged."""
    for candidate in (text, f"[{text}]"):
        try:
            return json.loads(candidate)
        except ValueError:
            continue
    return text


def _parse_pair(text: str) -> tuple[str, str]:
    key, separator, remainder = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE; got {text!r}")
    return key.strip(), remainder.strip()


def _parse_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _parse_json_object(text: str) -> dict[str, Any]:
    if not isinstance(parsed := parse_value(text), dict):
        raise argparse.ArgumentTypeError(f"expected a JSON object; got {text!r}")
    return parsed


def _parse_list_or_object(text: str) -> list[str] | dict[str, Any]:
    return _parse_json_object(text) if text.lstrip().startswith("{") else _parse_list(text)


def _add_reader_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "files", nargs="+", metavar="FILE", help="a table, a directory or a pattern"
    )
    group = command.add_argument_group(
        "reading", "Columns are found by their standard names; 'none' says that there is none."
    )
    for name in ROLE_COLUMNS:
        metavar = "COLUMN[,...]" if name in MULTI_COLUMN_ROLES else "COLUMN"
        group.add_argument(f"--{name.replace('_', '-')}", metavar=metavar)
    group.add_argument(
        "--where", action="append", metavar="FILTER", help="keep rows: event=trial, or 'block > 1'"
    )
    group.add_argument(
        "--label", action="append", type=_parse_pair, metavar="OLD=NEW", help="rename a label: 38=+"
    )
    group.add_argument(
        "--labels",
        type=_parse_json_object,
        metavar="JSON",
        help='rename labels of one role: {"response": {"38": "+"}}',
    )
    for name in ("responses", "stimuli", "sessions"):
        group.add_argument(
            f"--{name}", type=_parse_list, metavar="A,B", help="every label, in order"
        )
    group.add_argument(
        "--missing",
        type=_parse_list_or_object,
        metavar="A,B",
        help='more missing-value markers; for one role, {"response": [0]}',
    )
    group.add_argument(
        "--response-mapping",
        type=_parse_list_or_object,
        metavar="MAPPING",
        help='counterbalanced keys: none, columns, or {"subject": {"p2": {"f": "j", "j": "f"}}}',
    )
    group.add_argument(
        "--confirm",
        type=_parse_list,
        metavar="CHECK[,...]",
        help="accept a reading that an error questions: subject, response, feedback, accuracy",
    )
    group.add_argument("--subject-table", metavar="FILE", help="covariates, a row for each subject")
    for name in ("sheet", "encoding", "decimal"):
        group.add_argument(f"--{name}")


def _add_model_arguments(command: argparse.ArgumentParser, *, is_multiple: bool = False) -> None:
    group = command.add_argument_group(
        "model", "A parameter takes a number, numbers with commas, JSON or a formula."
    )
    if is_multiple:
        group.add_argument(
            "--models", nargs="+", metavar="NAME", help="by default, those that suit the design"
        )
    else:
        group.add_argument(
            "--model",
            default="two-choice",
            metavar="NAME",
            help="such as recognition or kernel-learner (default: two-choice)",
        )
    for name in SHORTCUTS:
        group.add_argument(f"--{name}", metavar="VALUE")
    group.add_argument(
        "--set", action="append", type=_parse_pair, metavar="NAME=VALUE", help="any other option"
    )


def _add_design_arguments(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("design")
    group.add_argument(
        "--design",
        default="bernoulli",
        metavar="KIND",
        help=f"{', '.join(DESIGNS)}; or a file of trials",
    )
    group.add_argument("--subjects", type=int, default=20)
    group.add_argument("--trials", type=int, default=500, help="for each subject")
    group.add_argument(
        "--p",
        type=parse_value,
        help="the first stimulus's probability, or each one's (bernoulli: 0.5)",
    )
    group.add_argument(
        "--design-option",
        action="append",
        type=_parse_pair,
        metavar="NAME=VALUE",
        help="such as block=1,1,2",
    )


def _add_sampler_arguments(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("sampling")
    for name in ("draws", "tune", "chains", "cores"):
        group.add_argument(f"--{name}", type=int)
    group.add_argument("--target-accept", type=float)


def build_parser() -> argparse.ArgumentParser:
    root_parser = argparse.ArgumentParser(
        prog="bayes-models", description="Hierarchical Bayesian models of how observers learn."
    )
    commands = root_parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(
        name: str, description: str, out: str | None = None, *, required: bool = True
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=description, description=description, allow_abbrev=False
        )
        if out:
            command.add_argument("--out", required=required, metavar=out)
            # A study resumes from its output directory instead.
            if name != "recover":
                command.add_argument(
                    "--overwrite", action="store_true", help="replace earlier output"
                )
        if out and name != "regressors":
            command.add_argument("--seed", type=int)
            command.add_argument("--quiet", action="store_true", help="show no progress")
        return command

    inspect = add_command("inspect", "show how the data are read")
    _add_reader_arguments(inspect)
    inspect.add_argument("--coordinates", metavar="VALUE", help="such as x,y or 'log(length)'")
    fit = add_command(
        "fit", "fit one model, print its summary and save it", "FILE.nc", required=False
    )
    analyze = add_command(
        "analyze", "fit, compare and check; write report.html, CSV tables and the fits", "DIR"
    )
    analyze.add_argument("--resume", action="store_true", help="keep the fits that DIR already has")
    for command in (fit, analyze):
        _add_reader_arguments(command)
        _add_model_arguments(command, is_multiple=command is analyze)
        _add_sampler_arguments(command)
    simulate = add_command(
        "simulate", "simulate responses; parameters without a value come from the prior", "FILE.csv"
    )
    simulate.add_argument(
        "--fit", metavar="FILE.nc", help="take the model and its parameters from a fit"
    )
    regressors = add_command(
        "regressors", "write each trial's prediction error and latent values", "FILE.csv"
    )
    regressors.add_argument("fit", metavar="FIT.nc", help="a saved fit")
    regressors.add_argument("--subjects", type=_parse_list, metavar="A,B", help="by default all")
    regressors.add_argument("--intervals", action="store_true", help="add 89%% intervals")
    regressors.add_argument("--draws", type=int, help="the posterior draws to use (default: 200)")
    for command in (fit, analyze, simulate, regressors):
        command.add_argument(
            "--keep-columns",
            nargs="+",
            default=[],
            metavar="NAME",
            help="columns to keep in the output although they may identify a person, or 'all'",
        )
    recover = add_command("recover", "simulate and refit many times; write recovery.csv", "DIR")
    recover.add_argument("--runs", type=int, default=20)
    for name in ("draws", "tune", "chains"):
        recover.add_argument(f"--{name}", type=int)
    for command in (simulate, recover):
        _add_model_arguments(command)
        _add_design_arguments(command)
    return root_parser
