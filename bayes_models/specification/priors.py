"""Named sets of priors, and a user's overrides."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from numbers import Real
from typing import Any, NamedTuple

from bayes_models.common.errors import InputError
from bayes_models.specification.parameters import Parameter

type PriorSetting = str | Mapping[str, Any]
# By parameter: its link, and each field of `Prior` as (value, reason).
type ResolvedPriors = Mapping[str, Mapping[str, Any]]

_PRIOR_DIRECTORY = files("bayes_models") / "priors"
_USER_REASON = "Given by the user."
_SCALE_FIELDS = ("sd", "spread", "slope", "slope_spread")
# The links of parameters that take any real value, between which the field `link` selects.
_UNBOUNDED_LINKS = ("identity", "sinh")


class Prior(NamedTuple):
    """A parameter's priors, on its link scale."""

    mean: float  # the group's value is Normal(mean, sd)
    sd: float
    spread: float  # the subjects' standard deviation is HalfNormal(spread)
    slope: float  # a covariate's effect is Normal(0, slope) for each of its standard deviations
    slope_spread: float
    lower: float  # the bounds of a parameter with a logit link, on its natural scale
    upper: float


def list_prior_sets() -> list[str]:
    return sorted(
        path.name[:-5] for path in _PRIOR_DIRECTORY.iterdir() if path.name.endswith(".toml")
    )


@cache
def _read_prior_file(name: str, subdirectory: str = ".") -> dict[str, Any]:
    if name not in list_prior_sets():
        raise InputError(f"There is no prior set {name!r}. Choose from {list_prior_sets()}.")
    path = _PRIOR_DIRECTORY / subdirectory / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _get_overrides(setting: PriorSetting) -> Mapping[str, Any]:
    return {"set": setting} if isinstance(setting, str) else setting


def _split_entry(entry: Any) -> tuple[Any, str]:
    """Return the value and the reason of a user's entry, which may lack the reason."""
    has_reason = isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], str)
    return (entry[0], entry[1]) if has_reason else (entry, _USER_REASON)


def load_prior_set(
    setting: PriorSetting, name: str, key: str | Mapping[str, float], subdirectory: str = "."
) -> dict[str, tuple[float, str]]:
    """Return each prior field of parameter `name`, with its reason. `key` is its entry in a set."""
    overrides = _get_overrides(setting)
    prior_set = _read_prior_file(overrides.get("set", "default"), subdirectory)
    tables = ("any", key if isinstance(key, str) else "any")
    entries: dict[str, Any] = {}
    for table in tables:
        entries |= _read_prior_file("default", subdirectory).get(table, {})
    if "widening" in prior_set:
        factor, reason = prior_set["widening"]
        entries |= {field: (factor * entries[field][0], reason) for field in _SCALE_FIELDS}
    for table in tables:
        entries |= prior_set.get(table, {})
    user_values = {**({} if isinstance(key, str) else key), **overrides.get(name, {})}
    entries |= {field: _split_entry(entry) for field, entry in user_values.items()}
    return {field: (float(entries[field][0]), entries[field][1]) for field in Prior._fields}


def get_prior(setting: PriorSetting, name: str, key: str | Mapping[str, float]) -> Prior:
    prior = Prior(*(value for value, _ in load_prior_set(setting, name, key).values()))
    if not 0 <= prior.lower < prior.upper <= 1:
        raise InputError(f"The bounds on {name} must satisfy 0 <= lower < upper <= 1.")
    return prior


def resolve_link(parameter: Parameter, setting: PriorSetting) -> Parameter:
    """Return `parameter` with the link that `setting` selects."""
    link = _get_overrides(setting).get(parameter.name, {}).get("link")
    if link is None:
        return parameter
    if parameter.link not in _UNBOUNDED_LINKS:
        raise InputError(
            f"The link of {parameter.name} is {parameter.link!r}, which its range requires. Remove "
            "'link' from its prior."
        )
    return replace(parameter, link=link)


def resolve_priors(
    setting: PriorSetting, parameters: Iterable[Parameter], subdirectory: str = "."
) -> dict[str, dict[str, Any]]:
    """Return the link and all prior fields of each parameter, from the sets in `subdirectory`."""
    return {
        parameter.name: {
            "link": parameter.link,
            **load_prior_set(
                setting, parameter.name, parameter.prior or parameter.name, subdirectory
            ),
        }
        for parameter in parameters
    }


def add_overrides(
    setting: PriorSetting, actual: ResolvedPriors, expected: ResolvedPriors
) -> PriorSetting:
    """Return `setting`, which resolves to `actual`, with the fields that differ in `expected`."""
    overrides = dict(_get_overrides(setting))
    for name in actual:
        differences = {
            field: entry
            for field, entry in expected.get(name, {}).items()
            if _split_entry(entry)[0] != _split_entry(actual[name][field])[0]
        }
        if differences:
            overrides[name] = {**overrides.get(name, {}), **differences}
    return setting if overrides == _get_overrides(setting) else overrides


def validate_priors(setting: Any, names: list[str]) -> None:
    """Reject unknown sets, parameters and fields, and invalid values."""
    overrides = _get_overrides(setting)
    field_names = [*Prior._fields, "link"]
    example = "priors={'theta': {'mean': -2, 'sd': 1}}"
    if not isinstance(overrides, Mapping):
        raise InputError(
            f"priors= takes one of {list_prior_sets()}, or a mapping such as {example}."
        )
    _read_prior_file(str(overrides.get("set", "default")))
    for name, fields in overrides.items():
        if name == "set":
            continue
        if name not in names:
            raise InputError(f"priors= names {name!r}, but this model's parameters are {names}.")
        if not isinstance(fields, Mapping) or not set(fields) <= set(field_names):
            raise InputError(
                f"The prior on {name} takes a mapping with any of {field_names}, as in "
                f"{example}. It got {fields!r}."
            )
        if fields.get("link", "identity") not in _UNBOUNDED_LINKS:
            raise InputError(
                f"The link of {name}'s prior must be 'identity' or 'sinh', not {fields['link']!r}."
            )
        for field in sorted(set(fields) - {"link"}):
            value, _ = _split_entry(fields[field])
            is_scale = field in _SCALE_FIELDS
            if not isinstance(value, Real) or not math.isfinite(value) or (is_scale and value <= 0):
                expected = "a positive number" if is_scale else "a number"
                raise InputError(
                    f"The {field} of {name}'s prior must be {expected}, not {value!r}."
                )
