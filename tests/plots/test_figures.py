"""What the figures show, from hand-made tables and from fixed parameter values."""

import io
from contextlib import nullcontext

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.text import Text
from model_cases import build_fit_at_effects

import bayes_models as bm
from bayes_models.evaluation.subject_covariates import tabulate_subject_covariates
from bayes_models.plots import fonts
from bayes_models.specification.bound_model import BoundModel

SUBJECTS = ["a", "b", "c", "d"]


def build_summary(rows, **attrs):
    frame = pd.DataFrame(rows, columns=["subject", "parameter", "label", "median"], dtype=object)
    frame = frame.astype({"median": float, "parameter": str, "label": str})
    frame = frame.assign(
        level=np.where(frame["subject"].isna(), "group", "subject"),
        lower=frame["median"] - 0.05,
        upper=frame["median"] + 0.05,
        note="",
    )
    frame.attrs = {"kind": "summary", **attrs}
    return bm.Table.from_frame(frame)


def get_line(ax, label):
    (line,) = [line for line in ax.lines if line.get_label() == label]
    return line


def get_tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_the_summary_shows_who_is_in_which_group_and_the_contrast():
    rows = [(subject, "eta", "", 0.1 * index) for index, subject in enumerate(SUBJECTS, 1)]
    rows.append((None, "eta_contrast", "group[T.patient]", 0.7))
    groups = dict(zip(SUBJECTS, ["patient", "control"] * 2, strict=True))
    subject_axes, contrast_axes = build_summary(rows, covariates={"group": groups}).plot()
    assert get_tick_labels(subject_axes.yaxis) == ["b", "d", "a", "c"]
    patients = get_line(subject_axes, "group=patient").get_xydata()
    np.testing.assert_allclose(patients, [[0.1, 2], [0.3, 3]])
    assert get_tick_labels(contrast_axes.yaxis) == ["patient"]
    assert contrast_axes.lines[0].get_xdata().tolist() == [0.7]


def test_only_covariates_that_are_constant_within_subjects_define_groups(learners):
    trials = learners.assign(group=np.where(learners.subject < 3, "x", "y"), unused=1)
    model = bm.TwoChoice(theta="1 + group", bias="1 + block", start="uniform")
    table = tabulate_subject_covariates(BoundModel(model, trials))
    assert table.to_dict("list") == {"group": list("xxxyyyyy")}
    assert tabulate_subject_covariates(BoundModel(bm.Drift(), trials)).shape == (8, 0)


@pytest.mark.parametrize("subjects", [["a"], SUBJECTS])
def test_a_parameter_that_varies_by_session_is_one_curve_over_sessions(subjects):
    sessions = np.arange(177) * 2 + 1
    rows = [
        (subject, parameter, label.format(session), session / 100)
        for parameter, label in (("bias", "session={}"), ("bias_slope", "C(session)[T.{}]"))
        for subject in subjects
        for session in sessions
    ]
    ax = build_summary(rows).plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("session", "bias")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[sessions, sessions / 100])


def test_a_rate_that_the_responses_share_has_one_panel():
    rows = [(subject, "theta", label, 0.2) for subject in SUBJECTS for label in ("left", "right")]
    assert build_summary(rows).plot().get_xlabel() == "θ"
    rows[0] = ("a", "theta", "left", 0.3)
    assert [ax.get_xlabel() for ax in build_summary(rows).plot()] == ["θ (left)", "θ (right)"]


def test_a_novice_is_drawn_at_the_probability_and_not_at_the_median():
    table = build_summary([("a", "novice", "", 0.0), ("b", "novice", "", 1.0)])
    table = table.assign(mean=[0.2, 0.7], lower=np.nan, upper=np.nan)
    assert table.plot().lines[0].get_xdata().tolist() == [0.2, 0.7]


def test_long_formulas_overprint_nothing():
    terms = [f"log(payoff_for_right_response / payoff_for_left_response):x{n}" for n in range(3)]
    rows = [
        (subject, parameter, label, 0.3)
        for subject in (None, *SUBJECTS)
        for parameter, labels in {
            "eta": [f"previous_trial_was_rewarded={n}, stimulus_duration_ms=250" for n in (0, 1)],
            "bias_slope": terms,
        }.items()
        for label in labels
    ]
    axes = build_summary(rows).plot()
    axes[0].figure.draw_without_rendering()
    boxes = [ax.xaxis.label.get_window_extent() for ax in axes]
    boxes += [label.get_window_extent() for label in axes[-1].get_yticklabels()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
    assert all(0 <= box.x0 < box.x1 <= axes[0].figure.bbox.x1 for box in boxes)
    assert get_tick_labels(axes[-1].yaxis)[2].endswith("x2")


def test_the_states_plot_says_what_it_omits():
    design = bm.designs.bernoulli(5, 3000, p=[1 / 8] * 8, correct=[1] * 4 + [2] * 4, seed=1)
    model = bm.Discrimination(start="uniform", theta=0.1, eta=0.2, bias=0)
    table = model.states(model.simulate(design, seed=1))
    axes = table.plot()
    assert axes[0].figure.get_supxlabel() == (
        "Shown: the first 4 of 5 subjects; 5 of 8 stimuli; means of 2 consecutive trials."
    )
    rows = table.query("subject == 's01' and stimulus == 8 and response == 1")
    expected = rows["mean"].to_numpy().reshape(-1, 2).mean(1)
    np.testing.assert_allclose(get_line(axes[0], "p(1 | 8)").get_ydata(), expected)
    assert not rows[rows["n"] <= 100].plot().figure.get_supxlabel()


def test_the_psychometric_plot_has_the_data_on_the_stimulus_axis():
    frame = pd.DataFrame(
        {
            "subject": 1,
            "trial": range(12),
            "stimulus": list("abcd") * 3,
            "contrast": [1.0, -1.0, 0.06, -0.06] * 3,
            "feedback": list("RLRL") * 3,
            "response": [*"RLRL", *"RLLR", "R", "L", "R", None],
        }
    )
    model = bm.Discrimination(start="uniform", coordinates="contrast")
    table = build_fit_at_effects(model, bm.read_trials(frame), [-1.4, 0.0, 0.0]).psychometric()
    ax = table.plot()
    expected = [[-1, 0], [-0.06, 1 / 2], [0.06, 2 / 3], [1, 1]]
    np.testing.assert_allclose(get_line(ax, "data").get_xydata(), expected)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("contrast", "p(R)")
    assert table["n"].tolist()[::2] == [3, 3, 3, 2]


def write_font(path, characters):
    builder = FontBuilder(1000)
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 700))
    pen.lineTo((900, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "triangle"], pen.glyph())
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "triangle"))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)
    return str(path)


@pytest.mark.parametrize("is_installed", [True, False])
def test_chinese_labels_use_an_installed_font(is_installed, tmp_path, monkeypatch, request):
    paths = [write_font(tmp_path / "font.ttf", "患者")] * is_installed
    manager = font_manager.fontManager
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(manager, "ttflist", [f for f in manager.ttflist if "DejaVu" in f.name])
    for function in (fonts._list_installed_fonts, fonts._find_font_families):
        function.cache_clear()
        request.addfinalizer(function.cache_clear)
    figure, ax = plt.subplots()
    ax.set_xticks([0, 1], ["θ", "患者"])
    expectation = pytest.warns(fonts.MissingFontWarning, match="'患者'.*fonts-noto-cjk")
    with nullcontext() if is_installed else expectation:
        fonts.add_fallback_fonts(figure)
    texts = [text.get_text() for text in figure.findobj(Text) if "Triangles" in text.get_family()]
    assert set(texts) == ({"患者"} if is_installed else set())
    if is_installed:
        # Matplotlib warns of a missing glyph, and warnings are errors.
        figure.savefig(io.BytesIO())
