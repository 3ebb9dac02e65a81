"""What `analyze` points out, writes, reuses and deletes."""

import re
import shutil
import tempfile

import numpy as np
import pytest
from bs4 import BeautifulSoup

import bayes_models as bm
from bayes_models.cli import main
from bayes_models.report import analysis, default_models, figures, findings, page
from bayes_models.report.output_directory import OutputDirectory
from bayes_models.report.unused_columns import find_unused_predictors
from bayes_models.results.exported_columns import get_used_columns
from bayes_models.trials import from_codes, write_csv
from bayes_models.trials.answers import has_response_dependent_feedback

SAMPLING = {"seed": 1, "draws": 100, "chains": 2, "progress": False}
MODELS = {"static": bm.StaticChoice(bias="1")}
ASSUMPTION = "Feedback was assumed on every trial."


def run_analysis(trials, path, *, models=MODELS, resume=False, keep_columns=(), **sampling):
    directory = OutputDirectory(path)
    directory.validate(allow_existing=True)
    return analysis.run_analysis(
        trials, models, directory, SAMPLING | sampling, resume, keep_columns
    )


def list_files(path):
    return {file.relative_to(path).as_posix() for file in path.rglob("[!.]*") if file.is_file()}


@pytest.fixture(scope="module")
def personal_trials(learners):
    table = learners.table.assign(
        email=[f"person{code}@example.org" for code in learners.subject],
        hint=learners.response + np.random.default_rng(0).normal(size=len(learners)),
    )
    return bm.Trials(table, ["Read person0@example.org.csv."], assumptions=[ASSUMPTION])


@pytest.fixture(scope="module")
def completed_analysis(personal_trials, tmp_path_factory):
    path = tmp_path_factory.mktemp("results")
    return run_analysis(personal_trials, path), path


@pytest.fixture
def results(completed_analysis, tmp_path):
    return shutil.copytree(completed_analysis[1], tmp_path / "results")


def test_findings_and_summary_repeat_assumptions_and_warnings(completed_analysis):
    result, _ = completed_analysis
    answers = {finding.question: finding.answer for finding in findings.collect_findings(result)}
    assert answers["What was assumed about feedback?"] == ASSUMPTION
    assert "No model uses 'hint'" in answers["What could distort the results?"]
    assert ASSUMPTION in result.summaries["static"].notes


def test_no_written_file_has_an_identifying_value(results):
    assert len(list_files(results)) == 5
    assert not any(b"example.org" in (results / name).read_bytes() for name in list_files(results))
    trials = bm.load(results / "fits" / "static.nc").trials
    assert "example.org" not in trials.describe() + trials.table.to_csv()
    assert "'email'" in trials.describe()


def test_resume_reuses_the_fit_with_the_requested_columns(personal_trials, results, monkeypatch):
    monkeypatch.setattr(bm.StaticChoice, "fit", None)
    run_analysis(personal_trials, results, resume=True, keep_columns=["email"], seed=None)
    assert bm.load(results / "fits" / "static.nc").trials == personal_trials
    run_analysis(personal_trials, results, resume=True)
    assert "email" not in bm.load(results / "fits" / "static.nc").trials.table


@pytest.mark.parametrize(
    "change",
    [
        {"draws": 200},
        {"draws": None},
        {"tune": 99},
        {"chains": 3},
        {"target_accept": 0.95},
        {"seed": 2},
    ],
)
def test_resume_refuses_changed_sampler_options(personal_trials, results, change):
    with pytest.raises(bm.InputError, match=f"other {next(iter(change))}.*--overwrite"):
        run_analysis(personal_trials, results, resume=True, **change)
    assert len(list_files(results)) == 5


def test_resume_refuses_other_trials_whatever_the_models(personal_trials, results):
    other_trials = personal_trials.with_responses(1 - personal_trials.response)
    with pytest.raises(bm.InputError, match="other trials"):
        run_analysis(other_trials, results, models={"drift": bm.Drift()}, resume=True)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwrite_deletes_only_the_earlier_results(results, has_manifest):
    if not has_manifest:
        (results / ".analysis.json").unlink()
    user_files = {"fits/drift.nc", "notes.txt"}
    for name in user_files:
        shutil.copy(results / "fits" / "static.nc", results / name)
    OutputDirectory(results).remove_results(keep_fits=False)
    assert list_files(results) == user_files


def test_overwrite_deletes_only_the_figures_of_the_report(completed_analysis, results):
    directory = OutputDirectory(results)
    figures.save_figure(completed_analysis[0].summaries["static"], "parameters", directory)
    assert (results / "report_figures" / "parameters.pdf").read_bytes().startswith(b"%PDF")
    shutil.copy(
        results / "report_figures" / "parameters.png", results / "report_figures" / "my.png"
    )
    directory.remove_results(keep_fits=False)
    assert list_files(results) == {"report_figures/my.png"}


def test_a_fit_whose_write_fails_is_saved_elsewhere_and_can_be_resumed(
    personal_trials, completed_analysis, tmp_path, monkeypatch
):
    output_directory = tmp_path / "results"
    finished_fit = completed_analysis[0].fits["static"]

    def fit_and_remove_directory(*_, **__):
        shutil.rmtree(output_directory)
        return finished_fit

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(bm.StaticChoice, "fit", fit_and_remove_directory)
    with pytest.raises(bm.InputError, match=r"could not be written.*saved as.*--resume") as error:
        run_analysis(personal_trials, output_directory)
    (fallback_path,) = tmp_path.glob("*/static.nc")
    assert str(fallback_path) in str(error.value)
    (output_directory / "fits").mkdir(parents=True)
    shutil.move(fallback_path, output_directory / "fits")
    result = run_analysis(personal_trials, output_directory, resume=True)
    assert result.fits["static"].idata["posterior"].equals(finished_fit.idata["posterior"])


def test_a_users_table_with_a_standard_name_is_not_deleted(tmp_path):
    for name in ("summary.csv", "comparison.csv"):
        (tmp_path / name).write_text("model,score\na,1\n")
    OutputDirectory(tmp_path).remove_results(keep_fits=False)
    assert list_files(tmp_path) == {"summary.csv", "comparison.csv"}


def test_an_invalid_command_deletes_nothing(personal_trials, results):
    with pytest.raises(bm.InputError, match="draws="):
        run_analysis(personal_trials, results, draws=0)
    assert len(list_files(results)) == 5


def test_row_numbers_do_not_produce_learning(learners, results, tmp_path, capsys):
    trials = bm.StaticChoice(bias=0).simulate(learners, eta=0.3, seed=3)
    table = trials.table[["subject", "trial", "stimulus", "response"]]
    write_csv(table.assign(X=np.arange(len(table)) + 1), tmp_path / "trials.csv")
    options = "--models two-choice static-choice --draws 200 --seed 1 --quiet --overwrite"
    assert (
        main(["analyze", str(tmp_path / "trials.csv"), "--out", str(results), *options.split()])
        == 0
    )
    output = " ".join(capsys.readouterr().out.split())
    assert "Does accuracy improve over trials? No clear evidence." in output
    assert "clearly so for 0 of 8 subjects" in output
    assert list_files(results / "fits") == {"two-choice.nc", "static-choice.nc"}


def test_only_an_unused_cause_of_responses_is_pointed_out():
    design = bm.designs.bernoulli(4, 200)
    rng = np.random.default_rng(1)
    angle = design.stimulus - 0.5 + rng.normal(size=len(design))
    row = np.arange(len(design))
    response = (angle + rng.normal(size=len(design)) + row % 200 / 100 > 1).astype(int)
    trials = design.with_responses(response).assign(
        angle=angle,
        radians=np.radians(angle),
        unrelated=design.stimulus + rng.normal(size=len(design)),
        key_code=70 + 4 * response,
        score=(response == design.stimulus).astype(int),
        rt=response + rng.random(len(design)),
        row=row,
        block=row % 200 // 50,
    )
    assert find_unused_predictors(trials, [bm.TwoChoice()]) == ["angle", "radians"]
    assert find_unused_predictors(trials, [bm.StaticChoice(coordinates="angle")]) == []


def test_used_columns_come_from_formulas_coordinates_and_options(learners):
    trials = learners.assign(
        payoff=learners.table["block"], length=learners.stimulus + 1, points=1, unused=1
    )
    model = bm.CriterionLearning(bias="1 + log(payoff)", coordinates="log(length)", reward="points")
    assert get_used_columns(model, trials) == {"payoff", "length", "points"}
    model = bm.TwoChoice(theta={"left": "1 + payoff", "right": "1"})
    assert get_used_columns(model, trials) == {"payoff"}


def test_rivals_use_the_labels_if_a_requested_model_has_no_coordinates():
    trials = bm.datasets.load("categories")
    models = default_models.select_models(trials, ["two-choice", "static-choice"], {})
    assert not models["static-choice"].resolve_defaults(trials).coordinates


def make_bandit_trials(**roles):
    return from_codes(
        subject=[0] * 4,
        stimulus=-1,
        stimuli=[],
        responses=["a", "b"],
        response=[0, 1, 1, 0],
        **roles,
    )


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        ({"reward": [0, 1, 1, 0]}, "q-learning"),
        ({"reward": [5, 9, 7, 2]}, "q-learning"),
        ({"feedback": [0, 1, 1, 1]}, "partial-reinforcement"),
    ],
)
def test_a_task_without_a_stimulus_gets_models_that_accept_it(roles, expected):
    trials = make_bandit_trials(**roles)
    models = default_models.select_models(trials, None, {})
    assert next(iter(models)) == expected
    assert all(len(model.priors_for(trials)) for model in models.values())


@pytest.mark.parametrize(
    ("feedback", "expected"), [([0, -1, 1, -1], True), ([0, -1, 0, 1], False), (-1, False)]
)
def test_response_dependent_feedback_is_detected(feedback, expected):
    assert has_response_dependent_feedback(make_bandit_trials(feedback=feedback)) == expected


def test_the_report_of_one_model_and_one_subject_claims_no_group_or_comparison(learners, tmp_path):
    trials = bm.read_trials(learners.table[learners.subject == 0])
    page.write_report(run_analysis(trials, tmp_path), OutputDirectory(tmp_path))
    text = BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser").text
    assert "We analyzed 300 trials from 1 subject" in text
    assert "No model with learning was compared with one without." in text
    assert not re.search("typical subject|predicts best|population distribution", text)


def test_no_asymptotes_are_written_if_feedback_depends_on_the_response(learners, tmp_path):
    table = learners.table
    feedback = table["feedback"].where(table["feedback"] == table["response"])
    run_analysis(bm.Trials(table.assign(feedback=feedback)), tmp_path)
    assert list_files(tmp_path) == {"fits/static.nc", "summary.csv", "priors.csv", "checks.csv"}
