"""From parsed arguments to the package's own options."""

import inspect
import json
import re
import shlex
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from bayes_models.cli.arguments import (
    DESIGNS,
    MULTI_COLUMN_ROLES,
    ROLE_COLUMNS,
    SHORTCUTS,
    parse_value,
)
from bayes_models.common.errors import InputError
from bayes_models.trials import Trials, designs, read_trials
from bayes_models.trials.labels import convert_to_list
from bayes_models.trials.reader import AmbiguityError


def select_present_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {
        name: option for name in names if (option := getattr(arguments, name, None)) is not None
    }


def read_command_trials(arguments: Namespace) -> Trials:
    """Read the files with the reader's options, and state any advice as command-line flags."""
    options = select_present_options(
        arguments,
        *("responses", "stimuli", "sessions", "missing", "confirm", "subject_table"),
        *("sheet", "encoding", "decimal"),
    )
    options |= {
        role: _parse_columns(role, text)
        for role, text in select_present_options(arguments, *ROLE_COLUMNS).items()
    }
    if arguments.response_mapping is not None:
        options["response_mapping"] = _parse_response_mapping(arguments.response_mapping)
    try:
        return read_trials(
            arguments.files if len(arguments.files) > 1 else arguments.files[0],
            **options,
            coordinates=_parse_coordinates(arguments.coordinates),
            where=_parse_filter(arguments.where or []),
            labels=dict(arguments.label or ()) | (arguments.labels or {}),
        )
    except AmbiguityError as error:
        raise InputError(error.format_message(_format_flags)) from None


def _parse_columns(role: str, text: str) -> str | list[str] | None:
    if text.lower() == "none":
        return None
    if "," in text and role in MULTI_COLUMN_ROLES:
        return [name.strip() for name in text.split(",")]
    return text


def _parse_coordinates(text: str | None) -> Any:
    if text is None:
        return None
    if not isinstance(parsed := parse_value(text), str):
        return parsed
    return [] if text.lower() == "none" else [name.strip() for name in text.split(",")]


def _parse_response_mapping(mapping: list[str] | dict[str, Any]) -> Any:
    """JSON has no tuples, so several columns, and their levels, are joined by commas."""
    if isinstance(mapping, list):
        return {"none": None, "auto": "auto"}.get(",".join(mapping).lower(), mapping)
    parsed: dict[Any, Any] = {}
    for names, levels in mapping.items():
        if "," in names and isinstance(levels, dict):
            parsed[tuple(names.split(","))] = {tuple(k.split(",")): v for k, v in levels.items()}
        else:
            parsed[names] = levels
    return parsed


def _format_flags(options: Mapping[str, Any]) -> str:
    """Return the flags that are equivalent to options of `read_trials`."""
    flags = []
    for name, option in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "where" and isinstance(option, Mapping):
            texts = [f"{column}={_join_values(values)}" for column, values in option.items()]
        elif isinstance(option, Mapping):
            texts = [json.dumps(_join_keys(option), ensure_ascii=False)]
        else:
            texts = ["none" if option is None else _join_values(option)]
        # argparse would take a separate value such as -1,1 for a flag.
        flags += [f"{flag}{'=' if t.startswith('-') else ' '}{shlex.quote(t)}" for t in texts]
    return " ".join(flags)


def _join_values(values: Any) -> str:
    return ",".join(map(str, convert_to_list(values)))


def _join_keys(node: Any) -> Any:
    if not isinstance(node, Mapping):
        return node
    return {_join_values(key): _join_keys(child) for key, child in node.items()}


def _parse_filter(texts: list[str]) -> Any:
    pairs = [re.fullmatch(r"([^=<>!]+)=([^=]*)", text) for text in texts]
    if all(pairs):
        return {
            pair[1].strip(): [part.strip() for part in pair[2].split(",")] for pair in pairs if pair
        } or None
    if any(pairs):
        raise InputError(
            "Write every --where as COLUMN=VALUE, or every one as an expression with ==."
        )
    return " and ".join(f"({text})" for text in texts)


def get_model_options(arguments: Namespace) -> dict[str, Any]:
    texts = select_present_options(arguments, *SHORTCUTS) | {
        name.replace("-", "_"): text for name, text in arguments.set or ()
    }
    options = {
        "lambda_" if name == "lambda" else name: parse_value(text) for name, text in texts.items()
    }
    if "coordinates" in texts:
        options["coordinates"] = _parse_coordinates(texts["coordinates"])
    return options


def get_sampler_options(arguments: Namespace) -> dict[str, Any]:
    return select_present_options(
        arguments, "seed", "draws", "tune", "chains", "cores", "target_accept"
    ) | {"progress": not arguments.quiet}


def build_design(arguments: Namespace, defaults: dict[str, Any]) -> Trials:
    """`defaults` has the options that suit the model, which any design option replaces."""
    if arguments.design not in DESIGNS:
        return read_trials(arguments.design)
    options = select_present_options(arguments, "p") | {
        name: parse_value(text) for name, text in arguments.design_option or ()
    }
    if "concepts" in defaults and arguments.design == "bernoulli":
        build_design: Any = designs.concepts
        options |= defaults
    else:
        build_design = getattr(designs, arguments.design.replace("-", "_"))
        options = options or (defaults if arguments.design == "bernoulli" else {})
    known = set(inspect.signature(build_design).parameters) - {"subjects", "trials", "seed"}
    if unknown := set(options) - known:
        raise InputError(f"This design has no option {unknown.pop()!r}, only {sorted(known)}.")
    return build_design(
        subjects=arguments.subjects, trials=arguments.trials, seed=arguments.seed, **options
    )
