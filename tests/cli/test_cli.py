"""The command line and the report."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import bayes_models as bm
from bayes_models.cli import main
from bayes_models.report import default_models
from bayes_models.trials import write_csv

COMMAND = [sys.executable, "-m", "bayes_models.cli"]
SPECIAL_LABELS = ["<b id=mark>x</b>", "=1+1", "$a^{$", "_hidden", "007", "NA", "Zoë", "@sum"]
LAYOUT_SCRIPT = """
function measureImage(image) {
  const { naturalWidth, naturalHeight, width, height } = image;
  const context = new OffscreenCanvas(naturalWidth, naturalHeight).getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, naturalWidth, naturalHeight).data;
  let darkCount = 0;
  for (let i = 0; i < pixels.length; i += 4) darkCount += pixels[i] < 200 && pixels[i + 3] > 0;
  const darkProportion = darkCount / (naturalWidth * naturalHeight);
  return { naturalWidth, naturalHeight, width, height, darkProportion };
}
function isClipped(element) {
  return !element.clientHeight || element.scrollWidth > element.clientWidth + 1;
}
addEventListener("load", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  const root = document.documentElement;
  const textElements = [...document.querySelectorAll("h1, h2, p, dt, dd, pre, summary, th, td")];
  document.body.dataset.layout = JSON.stringify({
    images: [...document.images].map(measureImage),
    horizontalOverflow: root.scrollWidth - root.clientWidth,
    clippedText: textElements.filter(isClipped).map((element) => element.textContent),
  });
});
"""


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def table(learners, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "trials.csv"
    frame = learners.table.drop(columns="block")
    frame["group"] = np.where(learners.subject % 2, "[/red]", "<i id=mark>")
    write_csv(frame.assign(subject=frame["subject"].cat.rename_categories(SPECIAL_LABELS)), path)
    return path


@pytest.fixture(scope="module")
def results(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    options = "--models two-choice,static --bias true --theta 1+group --seed 1 --quiet"
    assert run_command("analyze", table, "--out", directory, *options.split()) == 0
    return directory


@pytest.mark.parametrize(
    ("kind", "first_model", "table_names"),
    [
        ("two responses", "two-choice", {"asymptotes", "checks", "comparison"}),
        ("many responses", "recognition", {"asymptotes", "checks", "comparison"}),
        ("continuous stimuli", "kernel-learner", {"asymptotes", "checks", "comparison"}),
        ("stated probabilities", "probability-judgement", {"checks", "comparison"}),
        ("reward only", "q-learning", {"checks", "comparison"}),
    ],
)
def test_analyze_runs_on_each_kind_of_design(kind, first_model, table_names, tmp_path):
    path = tmp_path / "trials.csv"
    build_small_table(kind).to_csv(path, index=False)
    default_names = list(default_models.select_models(bm.read_trials(path), None, {}))
    assert default_names[0] == first_model
    # The rivals for stated probabilities are variants that --models cannot name.
    model_names = default_names if kind == "stated probabilities" else default_names[:2]
    out = tmp_path / "results"
    options = "--draws 40 --tune 60 --chains 1 --seed 1 --quiet"
    if len(default_names) > len(model_names):
        options += f" --models {','.join(model_names)}"
    assert run_command("analyze", path, "--out", out, *options.split()) == 0
    assert pd.read_csv(out / "summary.csv")["model"].unique().tolist() == model_names
    assert {path.stem for path in out.glob("fits/*.nc")} == set(model_names)
    actual_names = {path.stem for path in out.glob("*.csv")} - {"comparison_by_subject"}
    comparison = pd.read_csv(out / "comparison.csv")
    featured_names = {first_model, comparison["model"][0]}
    assert ("checks_best_model" in actual_names) == (len(featured_names) == 2)
    actual_names -= {"checks_best_model"}
    assert actual_names == {"summary", "priors", *table_names}
    assert set(comparison["model"]) == set(model_names)
    assert np.isfinite(comparison["elpd"]).all()
    page = BeautifulSoup((out / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert "120 trials, 2 subjects" in page.title.text
    expected_stems = {
        f"{part}-{name}" for part in ("parameters", "checks") for name in featured_names
    }
    expected_stems |= {"comparison", *[f"asymptotes-{first_model}"] * ("asymptotes" in table_names)}
    assert {path.stem for path in out.glob("report_figures/*.pdf")} == expected_stems
    assert len(page.find_all("img")) == len(expected_stems)
    # These short fits have not converged, for which Python's messages advise draws=.
    assert page.find(id="findings").h3.text == "Did the fits converge?"
    for equation in page.find_all("math"):
        equation.clear()
    assert re.findall(r".{0,60}(?:\w=(?![\w-])|\w\(\)|=None|=True)", page.body.text) == []


def build_small_table(kind):
    """Return 60 trials of each of two subjects."""
    if kind == "reward only":
        rng = np.random.default_rng(0)
        response = rng.choice(["a", "b", "c"], 120, p=[0.6, 0.2, 0.2])
        reward = rng.binomial(1, np.where(response == "a", 0.8, 0.3))
        columns = {"subject": np.repeat([1, 2], 60), "trial": np.tile(np.arange(1, 61), 2)}
        return pd.DataFrame(columns | {"response": response, "reward": reward})
    dataset_names = {
        "two responses": "two_choice",
        "many responses": "identification",
        "continuous stimuli": "categories",
        "stated probabilities": "judgements",
    }
    trials = bm.datasets.load(dataset_names[kind])
    table = trials.table[trials.subject < 2].groupby("subject", observed=True).head(60)
    return table.dropna(axis=1, how="all")


def test_help_and_inspect_do_not_import_pymc(table):
    for arguments in (["--help"], ["inspect", str(table)]):
        process = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments],
            capture_output=True,
            text=True,
            check=True,
        )
        assert "bayes_models" in process.stderr
        assert "pymc" not in process.stderr
    assert "2,400 trials, 8 subjects" in process.stdout


def test_analyze_writes_tables_fits_and_a_report_that_leads_with_findings(results):
    assert pd.read_csv(results / "comparison.csv")["model"].tolist() == ["two-choice", "static"]
    assert set(bm.load(results / "fits" / "two-choice.nc").trials.subjects) == set(SPECIAL_LABELS)
    subjects = set(
        pd.read_csv(results / "summary.csv", dtype=str, keep_default_na=False)["subject"]
    )
    assert {"'=1+1", "'@sum", "007", "NA"} <= subjects
    page = BeautifulSoup((results / "report.html").read_text(encoding="utf-8"), "html.parser")
    answers = {section.h3.text: section.p.text for section in page.select("#findings section")}
    assert answers["Which model predicts best?"] == "two-choice, which clearly beats static."
    assert "From <i id=mark> to [/red], θ" in answers["Does θ of two-choice depend on group?"]
    # Both groups were simulated with the same θ.
    (contrast,) = pd.read_csv(results / "effect_contrasts.csv").itertuples()
    assert contrast.bayes_factor < 1
    assert len(page.select(".model")) == 2
    assert "Studies in mathematical psychology" in page.find(id="references").text
    assert "Nosofsky" not in page.text
    assert all(page.find(id=link["href"][1:]) for link in page.find_all("a"))
    assert "seed 1" in page.find(id="methods").text
    assert page.find(id="mark") is None
    assert SPECIAL_LABELS[0] in page.text
    assert all(image["src"].startswith("data:") for image in page.find_all("img"))


@pytest.mark.parametrize("window_width", [500, 1280])
def test_the_report_is_laid_out_in_a_browser(results, tmp_path, window_width):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    # The report permits no script, so a copy of it permits the one that measures the layout.
    source = (results / "report.html").read_text(encoding="utf-8")
    source = source.replace("default-src 'none';", "default-src 'none'; script-src 'nonce-test';")
    path = tmp_path / "report.html"
    path.write_text(f"{source}<script nonce='test'>{LAYOUT_SCRIPT}</script>", encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    root_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        browser,
        *flags.split(),
        *root_flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--window-size={window_width},900",
        "--dump-dom",
        path.as_uri(),
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    page = BeautifulSoup(process.stdout, "html.parser")
    layout = json.loads(page.body["data-layout"])
    assert len(layout["images"]) == 5
    for image in layout["images"]:
        assert image["naturalWidth"] > 300
        assert 300 < image["width"] <= window_width
        expected_ratio = image["naturalWidth"] / image["naturalHeight"]
        assert image["width"] / image["height"] == pytest.approx(expected_ratio, rel=0.02)
        assert 0.005 < image["darkProportion"] < 0.7
    assert layout["horizontalOverflow"] == 0
    assert layout["clippedText"] == []
    assert page.find(id="mark") is None


def test_earlier_results_are_kept_and_can_be_resumed(table, results, capsys):
    modification_time = (results / "fits" / "static.nc").stat().st_mtime_ns
    arguments = [
        "analyze",
        table,
        "--out",
        results,
        "--models",
        "two-choice",
        "static",
        "--bias",
        "true",
        "--theta",
        "1+group",
    ]
    assert run_command(*arguments) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run_command(*arguments, "--resume") == 0
    output = capsys.readouterr()
    assert re.findall(r"step (\d) of 6", output.err) == list("123456")
    assert "[/red]" in output.out
    assert (results / "fits" / "static.nc").stat().st_mtime_ns == modification_time


def test_simulate_then_fit(tmp_path, capsys):
    data = tmp_path / "simulated.csv"
    out = tmp_path / "fit.nc"
    options = "--subjects 8 --trials 300 --p 0.7 --theta 0.2,0.1 --eta 0.3 --seed 1"
    assert run_command("simulate", "--out", data, *options.split()) == 0
    assert (
        run_command("fit", data, "--model", "two-choice", "--out", out, "--seed", 1, "--quiet") == 0
    )
    assert "Converged" in capsys.readouterr().out
    assert float(bm.load(out).idata["posterior"]["eta_group"].mean()) == pytest.approx(
        0.3, abs=0.05
    )


def test_fit_keeps_its_result_if_the_disk_is_full(
    table, learning_fit, tmp_path, monkeypatch, capsys
):
    out = tmp_path / "fit.nc"
    write_bytes = Path.write_bytes

    def write_unless_full(path, content):
        if path.parent == tmp_path:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(bm.TwoChoice, "fit", lambda *_, **__: learning_fit)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Path, "write_bytes", write_unless_full)
    assert run_command("fit", table, "--out", out, "--quiet") == 2
    output = capsys.readouterr()
    assert "theta" in output.out
    path = re.search(r"No space left on device. The fit was saved as (.*) instead", output.err)[1]
    assert bm.load(path).idata["posterior"].equals(learning_fit.idata["posterior"])


def test_regressors_are_written_for_the_requested_subjects(learning_fit, tmp_path, capsys):
    learning_fit.save(tmp_path / "fit.nc")
    out = tmp_path / "regressors.csv"
    arguments = ["regressors", tmp_path / "fit.nc", "--out", out, "--subjects", "s02,s05"]
    assert run_command(*arguments, "--draws", 10, "--intervals") == 0
    actual = pd.read_csv(out)
    assert actual["subject"].value_counts().to_dict() == {"s02": 300, "s05": 300}
    states = learning_fit.states(["s02", "s05"], draws=10).query("shown and stimulus == response")
    np.testing.assert_allclose(actual["prediction_error"], 1 - states["mean"], atol=0.03)
    assert run_command(*arguments) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_recover_writes_its_table(tmp_path):
    options = "--subjects 2 --trials 60 --runs 2 --draws 40 --tune 60 --chains 1 --seed 1 --quiet"
    assert run_command("recover", "--out", tmp_path, *options.split()) == 0
    table = pd.read_csv(tmp_path / "recovery.csv")
    assert {"run", "subject", "parameter", "truth", "mean", "lower", "upper"} <= set(table)
    assert table["run"].nunique() == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "two-choise"], "Choose from"),
        (["--set", "etta=0.2"], "no 'etta'"),
        (["--stimulus", "side"], "side"),
        (["--draws", "0"], "draws= must be"),
        (["--out", "missing/directory/fit.nc"], "Nothing can be written"),
        (["--where", "condition=9"], "holds"),
    ],
)
def test_invalid_input_gets_a_message_and_no_traceback(table, capsys, arguments, message):
    assert run_command("fit", table, "--quiet", *arguments) == 2
    assert message in capsys.readouterr().err


def test_ctrl_c_stops_sampling_and_saves_no_fit(table, learning_fit, tmp_path):
    script = (
        "import signal, nutpie\n"
        # A job in a shell's background inherits an ignored Ctrl-C.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from bayes_models.cli import run\n"
        "sample = nutpie.sample\n"
        "def announced(*arguments, **settings):\n"
        "    sampler = sample(*arguments, **settings)\n"
        "    if settings['draws'] > 1000: print('sampling', flush=True)\n"
        "    return sampler\n"
        "nutpie.sample = announced\n"
        "run()"
    )
    arguments = [
        "fit",
        str(table),
        "--out",
        str(tmp_path / "fit.nc"),
        "--draws",
        "3000000",
        "--quiet",
    ]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "sampling\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        try:
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in errors, os.listdir(tmp_path)) == (130, False, [])


@pytest.mark.parametrize(
    ("name", "first", "expected_coordinates"),
    [
        ("locke2020", "two-choice", None),
        ("norton2019", "kernel-learner", ("x",)),
        ("morey_absid", "recognition", "log(length_mm)"),
        ("akrami_rat", "discrimination", ("x", "y")),
        ("bids_ds002_weather", "partial-reinforcement", None),
        ("markant2014", "kernel-learner", ("x", "y")),
        ("kong2024_boxes", "probability-judgement", None),
    ],
)
def test_the_models_suit_the_design_and_share_its_coordinates(
    shared, name, first, expected_coordinates
):
    where = {"task": "probabilistic"} if "weather" in name else None
    models = default_models.select_models(
        bm.read_trials(shared / "data" / "tidy" / f"{name}.csv", where=where), None, {}
    )
    assert next(iter(models)) == first
    assert len(models) > 2
    assert ("learned-prior" in models) == (name in ("norton2019", "akrami_rat"))
    assert {getattr(model, "coordinates", None) for model in models.values()} == {
        expected_coordinates
    }


@pytest.mark.parametrize(
    ("directory", "options", "headline"),
    [
        ("psychopy", "--stimulus shift --where event=trial --feedback none", "480 trials"),
        (
            "jspsych",
            "--stimulus pitch_shift --where event=response --label 38=+ --label 40=- "
            "--feedback none",
            "480 trials",
        ),
        ("bids", "--feedback Feedback --where StimulusNum!=0", "200 trials, 2 subjects"),
    ],
)
def test_programs_own_files_are_read_with_one_command(shared, capsys, directory, options, headline):
    assert run_command("inspect", shared / "data" / "raw" / directory, *options.split()) == 0
    assert headline in capsys.readouterr().out
