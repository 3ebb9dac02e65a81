"""Complete a model's docstring from its base classes, so that each option is documented once."""

import re
from dataclasses import fields

from bayes_models.models.base import Model

_SECTION_HEADER = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_PARAMETER_ENTRY = re.compile(r"^((\w+) : .*(?:\n {4}.*)+)", re.MULTILINE)


def inherit_option_docs[ModelClass: type[Model]](model_class: ModelClass) -> ModelClass:
    """List every field under Parameters, from the nearest class that documents it."""
    if model_class.__doc__ is None or Model.__doc__ is None:
        return model_class
    entries: dict[str, str] = {}
    for base in reversed(model_class.__mro__):
        section = _split_sections(base.__doc__ or "").get("Parameters", "")
        entries |= {name: entry for entry, name in _PARAMETER_ENTRY.findall(section)}
    sections = _split_sections(model_class.__doc__)
    summary = sections.pop("")
    sections.pop("Parameters", None)
    names = [field.name for field in fields(model_class) if field.name in entries]
    inherited = {
        "Parameters": "\n".join(entries[name] for name in names),
        "Raises": _split_sections(Model.__doc__).get("Raises", ""),
    }
    parts = [
        f"{title}\n{'-' * len(title)}\n{text}" for title, text in (inherited | sections).items()
    ]
    model_class.__doc__ = "\n\n".join([summary, *parts]) + "\n"
    return model_class


def _split_sections(docstring: str) -> dict[str, str]:
    """Map each section's title to its text. The summary has the title ""."""
    parts = ["", *map(str.strip, _SECTION_HEADER.split(docstring))]
    return dict(zip(parts[::2], parts[1::2], strict=True))
