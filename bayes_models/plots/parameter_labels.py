"""Readable names for parameters and for the elements of a summary."""

import re

_SYMBOLS = {
    "theta": "θ",
    "eta": "η",
    "lambda_": "λ",
    "phi": "φ",
    "rho": "ρ",
    "mu": "μ",
    "sigma": "σ",
}
# Matches a level of a factor in a formula's term, such as "C(session)[T.3]" or "group[T.patient]".
_LEVEL_PATTERN = re.compile(r"(?:C\(([^,()]+)(?:,[^\[]*)?\)|(\w+))\[(?:T\.)?([^\]]*)\]")
_ASSIGNMENT_PATTERN = re.compile(r"(?:^|(?<=, ))([^,=()]+)=")


def format_parameter(name: str) -> str:
    """Return a parameter's symbol, or else its name."""
    return _SYMBOLS.get(name, name)


def format_term(label: str) -> str:
    """Rewrite each level of a factor, such as "C(session)[T.3]", as "session=3"."""
    return _LEVEL_PATTERN.sub(lambda match: f"{match[1] or match[2]}={match[3]}", label)


def split_column_names(labels: list[str]) -> tuple[str, list[str]]:
    """Return the columns that all labels such as "block=1, p=0.5" share, and each one's values."""
    column_names = {", ".join(_ASSIGNMENT_PATTERN.findall(label)) for label in labels}
    if len(column_names) > 1:
        return "", labels
    return column_names.pop(), [_ASSIGNMENT_PATTERN.sub("", label) for label in labels]
