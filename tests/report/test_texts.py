"""The report's descriptions of models, its notes and its conclusions."""

import re
from types import SimpleNamespace
from xml.etree import ElementTree

import pandas as pd
import pytest
from latex2mathml.converter import convert
from model_cases import MODEL_CASES, WinStay

import bayes_models as bm
from bayes_models.evaluation.learning import assess_learning
from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.report import findings, tables, texts
from bayes_models.report.analysis import Analysis
from bayes_models.report.model_descriptions import describe_model
from bayes_models.specification.bound_model import BoundModel


@pytest.mark.parametrize("name", MODEL_CASES)
def test_each_model_has_equations_a_reference_and_a_meaning_for_each_parameter(name):
    case = MODEL_CASES[name]
    bound_model = BoundModel(case.model, case.design(subjects=2, trials=60, seed=1))
    description = describe_model(bound_model)
    assert description.equations
    for equation in description.equations:
        text = "".join(ElementTree.fromstring(convert(equation)).itertext())
        assert not set(text) & set("\\{}^"), equation
    if type(case.model) in MODEL_CLASSES.values():
        assert len(texts.find_references(description.source)) == description.source.count(";") + 1
        names = bound_model.hierarchy.parameters
        assert [name for name in names if not texts.get_parameter_meaning(case.model, name)] == []


@pytest.mark.parametrize(
    ("model", "present", "absent"),
    [
        (bm.Hybrid(), ["D_n", "choice_step"], []),
        (bm.Hybrid(waves=0, choice_trace=False), ["gain"], ["D_n", "choice_step"]),
        (bm.Drift(drifting="sensitivity"), [r"\exp(S_n)"], ["D_n"]),
        (bm.CriterionLearning(learns_from="errors"), ["error_step"], ["{step}"]),
        (bm.StaticChoice(link="probit"), [r"\Phi"], [r"\exp"]),
        (bm.QLearning(), ["r_n - Q_n"], ["stickiness"]),
        (bm.QLearning(stickiness=True), ["stickiness"], []),
    ],
)
def test_the_equations_have_only_the_terms_that_were_fitted(learners, model, present, absent):
    equations = " ".join(describe_model(BoundModel(model, learners)).equations)
    assert [term for term in present + absent if term in equations] == present


def test_a_users_model_is_described_by_its_own_docstring(learners):
    class Documented(WinStay):
        """Repeats what
        won.

        Details.
        """

    assert describe_model(BoundModel(Documented(), learners)).sentence == "Repeats what won."
    description = describe_model(BoundModel(WinStay(), learners))
    assert description.sentence == "WinStay is a user-defined model."
    assert "push, memory" in description.symbols


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("The error is 1.5. A fit with more draws= lowers it.", ["The error is 1.5."]),
        ("Feedback is assumed; pass feedback=None if not.", ["Feedback is assumed."]),
        ("Use check().", []),
        ("In session=3 the rate is low.", ["In session=3 the rate is low."]),
    ],
)
def test_only_advice_on_python_is_removed_from_notes(note, expected):
    assert texts.remove_python_advice([note]) == expected


def test_the_short_answer_on_accuracy_says_over_which_trials_it_improves():
    bound_model = BoundModel(bm.StaticChoice(), bm.datasets.load("rat"))
    answer = findings._format_learning_answer(assess_learning(bound_model)[0])
    assert re.search(r"Yes: it goes from 5\d% to [67]\d% between the first and last", answer)


def test_a_learning_minority_is_reported_although_the_population_is_undecided(learners):
    ranking = pd.DataFrame(
        {"elpd": [-100.0, -317.0], "verdict": ["best", "cannot be told from the best"]},
        ["learner", "static"],
    )
    comparison = bm.Table(ranking)
    beats = [("static",)] * 3 + [()] * 5
    comparison.subject_scores = pd.DataFrame(
        {"subject": learners.subjects, "model": "learner", "beats": beats}
    )
    models = {"learner": bm.TwoChoice(), "static": bm.StaticChoice()}
    fits = {name: SimpleNamespace(model=model, trials=learners) for name, model in models.items()}
    conclusion, *evidence = findings._describe_dependence_on_history(
        Analysis(fits=fits, comparison=comparison)
    )
    assert conclusion.endswith("Undecided for the population; clearly so for 3 of 8 subjects.")
    assert "for 's01', 's02', 's03'." in evidence[-1]


def test_the_table_of_parameters_has_the_typical_subject_and_the_range():
    columns = ["level", "subject", "parameter", "mean", "median", "lower", "upper"]
    rows = [
        ("group", None, "eta", 0.31, 0.3, 0.2, 0.4),
        ("group", None, "novice", 0.5, 0.5, 0.1, 0.9),
        ("subject", "a", "eta", 0.11, 0.1, 0.05, 0.2),
        ("subject", "b", "eta", 0.61, 0.6, 0.5, 0.7),
        ("subject", "a", "novice", 0.2, 0.0, 0.0, 1.0),
        ("subject", "b", "novice", 0.7, 1.0, 0.0, 1.0),
    ]
    table = tables.tabulate_parameters(
        pd.DataFrame(rows, columns=columns).assign(label="", note="")
    )
    assert table.replace("\N{NO-BREAK SPACE}", " ", regex=True).to_numpy().tolist() == [
        ["η", "0.3 [0.2, 0.4]", "0.1 to 0.6"],
        ["novice", "0.5 [0.1, 0.9]", "0.2 to 0.7"],
    ]
