"""A compact table of estimates for a manuscript, as Markdown or LaTeX."""

import math
import re
from typing import Any

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.common.validation import validate_integer
from bayes_models.evaluation.intervals import PROBABILITY

_BLANK = "–"
_ESTIMATE_COLUMNS = ["mean", "lower", "upper"]
_OMITTED_COLUMNS = ["level", "sd", "median", "r_hat", "ess_bulk", "ess_tail"]
_HEADINGS = {
    "probability_positive": "P(> 0)",
    "probability_in_rope": "P(ROPE)",
    "bayes_factor": "BF10",
}
_LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        _BLANK: "--",
    }
)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|$~^&@]")


def format_manuscript_table(table: pd.DataFrame, markup: str, digits: int) -> str:
    if markup not in ("markdown", "latex"):
        raise InputError(f"markup must be 'markdown' or 'latex'; got {markup!r}.")
    validate_integer("digits", digits, 1, 15)
    if missing_names := [name for name in _ESTIMATE_COLUMNS if name not in table]:
        raise InputError(
            f"to_manuscript needs the columns {missing_names}, as in the tables of summary, "
            "estimate_means and estimate_contrasts."
        )
    if "level" in table and (table["level"] == "group").any():
        table = table[table["level"] == "group"]
    escape = _escape_latex if markup == "latex" else _escape_markdown
    # Numbers need no escaping in Markdown, where it would obscure the brackets.
    escape_numbers = _escape_latex if markup == "latex" else str
    columns: list[list[str]] = []
    for name in table.columns.drop([*_OMITTED_COLUMNS, "lower", "upper"], errors="ignore"):
        if name == "mean":
            heading = f"mean [{table.attrs.get('probability', PROBABILITY) * 100:g}% interval]"
            rows = table[_ESTIMATE_COLUMNS].to_numpy(float).tolist()
            estimates = (
                _format_estimate(mean, lower, upper, digits) for mean, lower, upper in rows
            )
            cells = [heading, *estimates]
            columns.append([*map(escape_numbers, cells)])
        elif name in _HEADINGS and table[name].notna().any():
            cells = [_HEADINGS[name], *_format_evidence(table, name)]
            columns.append([*map(escape_numbers, cells)])
        elif name != "bayes_factor_is_bound" and any(cells := [*map(_format_key, table[name])]):
            columns.append([*map(escape, [str(name), *cells])])
    heading_row, *body = zip(*columns, strict=True)
    if markup == "markdown":
        lines = [heading_row, ["---"] * len(columns), *body]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    # The braces stop the previous \\ from reading a leading [ or * as its argument.
    heading_line, *body_lines = (
        "{}" * cells[0].startswith(("[", "*")) + " & ".join(cells) + r" \\"
        for cells in (heading_row, *body)
    )
    opening = [
        rf"\begin{{tabular}}{{{'l' * len(columns)}}}",
        r"\toprule",
        heading_line,
        r"\midrule",
    ]
    return "\n".join([*opening, *body_lines, r"\bottomrule", r"\end{tabular}"])


def _escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _format_key(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else str(value)


def _format_estimate(mean: float, lower: float, upper: float, digits: int) -> str:
    """Round all three to the decimal place that gives the interval's width `digits` digits."""
    if math.isnan(mean):
        return _BLANK
    if not upper > lower:
        return f"{mean:.6g}".replace("-", "−", int(mean < 0))
    # An interval that spans orders of magnitude would otherwise round its small bound to 0.
    scales = [upper - lower, *([min(abs(lower), abs(upper)) * 10] if lower * upper > 0 else [])]
    scale = min(scales) if math.isfinite(min(scales)) else 1.0
    decimal_count = min(max(0, digits - 1 - math.floor(math.log10(scale))), 12)
    numbers = [f"{value:z.{decimal_count}f}".replace("-", "−") for value in (mean, lower, upper)]
    return "{} [{}, {}]".format(*numbers)


def _format_evidence(table: pd.DataFrame, name: str) -> list[str]:
    if name != "bayes_factor":
        return [_format_probability(value) for value in table[name]]
    is_bound = table.get("bayes_factor_is_bound", [False] * len(table))
    return [
        _BLANK if math.isnan(value) else "> " * bool(flag) + f"{float(f'{value:.2g}'):,g}"
        for value, flag in zip(table[name], is_bound, strict=True)
    ]


def _format_probability(value: float) -> str:
    if math.isnan(value):
        return _BLANK
    return "< 0.01" if value < 0.01 else "> 0.99" if value > 0.99 else f"{value:.2f}"
