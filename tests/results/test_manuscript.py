import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import bayes_models as bm


def test_contrasts_are_rounded_by_their_intervals_and_bounds_are_marked():
    table = bm.Table(
        {
            "first": ["a_1", "50%"],
            "mean": [-0.01234, 1234.5],
            "median": 0.0,
            "lower": [-0.0301, 1100.2],
            "upper": [0.0049, 1390.9],
            "probability_positive": [0.126, 1.0],
            "probability_in_rope": np.nan,
            "bayes_factor": [0.3456, 1234.0],
            "bayes_factor_is_bound": [False, True],
        }
    )
    assert table.to_manuscript().splitlines() == [
        "| first | mean [89% interval] | P(> 0) | BF10 |",
        "| --- | --- | --- | --- |",
        r"| a\_1 | −0.012 [−0.030, 0.005] | 0.13 | 0.35 |",
        "| 50% | 1234 [1100, 1391] | > 0.99 | > 1,200 |",
    ]
    assert table.to_manuscript("latex").splitlines()[4:6] == [
        r"a\_1 & $-$0.012 [$-$0.030, 0.005] & 0.13 & 0.35 \\",
        r"50\% & 1234 [1100, 1391] & \textgreater{} 0.99 & \textgreater{} 1,200 \\",
    ]


def test_a_summary_gives_its_group_rows_at_its_probability(learning_fit):
    summary = learning_fit.summary(probability=0.95)
    lines = summary.to_manuscript().splitlines()
    assert lines[0].startswith("| parameter | label | mean [95% interval] |")
    assert len(lines) == 2 + (summary["level"] == "group").sum()


def build_labeled_table(label):
    return bm.Table({"label": [label], "mean": [1.0], "lower": [0.0], "upper": [2.0]})


LABELS = st.text(r"a \`*_[]()<>|$~^&#!{}%;" + "\n", min_size=1).filter(str.strip)


@given(LABELS)
def test_a_label_stays_text_in_markdown(label):
    page = MarkdownIt().enable("table").render(build_labeled_table(label).to_manuscript())
    cell, estimate = re.findall("<td>(.*)</td>", page)
    assert "<" not in cell
    assert html.unescape(cell) == " ".join(label.split())
    assert estimate == "1.0 [0.0, 2.0]"


@given(LABELS)
def test_a_label_stays_text_in_latex(label):
    row = build_labeled_table(label).to_manuscript("latex").splitlines()[4]
    text = re.sub(r"^{}|\\text[a-z]+{}|\\[&%$#_{}]", "", row.removesuffix(r" & 1.0 [0.0, 2.0] \\"))
    assert not set(text) & set(r"\&%$#_{}~^")
    assert not row.startswith(("[", "*"))


def test_a_table_without_estimates_is_rejected():
    with pytest.raises(bm.InputError, match="needs the columns"):
        bm.Table({"mean": [1.0]}).to_manuscript()
