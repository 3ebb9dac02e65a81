"""A short answer to each of the report's questions, arranged from the results of an analysis."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from bayes_models.evaluation import learning
from bayes_models.evaluation.checks import paper
from bayes_models.evaluation.checks.verdict import FAILS, HOLDS
from bayes_models.evaluation.comparison import verdicts
from bayes_models.models.rivals.drift import Drift
from bayes_models.models.rivals.static import StaticChoice
from bayes_models.plots.parameter_labels import format_parameter
from bayes_models.report import tables, texts
from bayes_models.report.analysis import Analysis
from bayes_models.report.covariate_effects import CovariateEffect
from bayes_models.report.finding import Finding
from bayes_models.trials.description import format_count
from bayes_models.trials.labels import format_values

_MAX_LISTED_TITLE_COUNT = 3
_PAPER_VERDICT_HEADINGS = {
    paper.DISAGREES: "The data disagree on",
    paper.SOME_DISAGREE: "Some subjects disagree on",
    paper.AGREES: "The data agree on",
    paper.UNDECIDED: "The data do not decide",
    paper.CONFOUNDED: "The design confounds",
}


def collect_findings(analysis: Analysis) -> list[Finding]:
    """Return the findings. Unconverged fits come first, since they qualify all the others."""
    convergence = _describe_convergence(analysis)
    results = [
        *_describe_learning(analysis),
        *_describe_ranking(analysis),
        _describe_checks(analysis),
        *_describe_paper_values(analysis),
        *(_describe_effect(effect) for effect in analysis.effects),
    ]
    findings = [convergence, *results] if convergence.is_warning else [*results, convergence]
    if warnings := texts.remove_python_advice(analysis.warnings):
        question = "What could distort the results?"
        findings.append(Finding(question, " ".join(warnings), is_warning=True))
    if assumptions := texts.remove_python_advice(analysis.trials.assumptions):
        findings.append(Finding("What was assumed about feedback?", " ".join(assumptions)))
    return findings


def _describe_convergence(analysis: Analysis) -> Finding:
    diagnostics = {name: fit.diagnostics for name, fit in analysis.fits.items()}
    evidence = [f"{name}: {entry.format_statistics()}." for name, entry in diagnostics.items()]
    unconverged_names = [name for name, entry in diagnostics.items() if not entry.converged]
    answer = "Yes."
    if unconverged_names:
        answer = (
            f"No: {texts.join_phrases(unconverged_names)} did not, so the estimates and scores of "
            f"{'that model' if len(unconverged_names) == 1 else 'those models'} may be wrong."
        )
    table = analysis.comparison
    refit_names = [] if table is None else list(table.index[~table["converged"]])
    if refit_names := [name for name in refit_names if name not in unconverged_names]:
        answer += (
            f" The refits of {texts.join_phrases(refit_names)} for the comparison did not "
            "converge, so their scores are uncertain."
        )
    is_warning = bool(unconverged_names or refit_names)
    return Finding("Did the fits converge?", answer, evidence, "methods", is_warning)


def _describe_learning(analysis: Analysis) -> list[Finding]:
    if all(finding.answer == learning.NOT_MEASURED for finding in analysis.learning):
        return []
    answers = list(map(_format_learning_answer, analysis.learning))
    evidence = [finding.sentence for finding in analysis.learning]
    evidence += [
        f"{name}: {note}"
        for name in analysis.featured_names
        for note in analysis.summaries[name].notes
        if note.startswith("Accuracy")
    ]
    conclusion, *model_evidence = _describe_dependence_on_history(analysis)
    answer = "\n".join(filter(None, [*answers, conclusion]))
    return [Finding("Is there learning?", answer, [*evidence, *model_evidence])]


def _format_learning_answer(finding: learning.LearningFinding) -> str:
    answer = f"{finding.question} {finding.answer.capitalize()}"
    if finding.answer not in (learning.YES, learning.OPPOSITE):
        return f"{answer}."
    # Accuracy can be measured within sessions or between reversals, which the answer must say.
    if measurement := re.search(r"it goes from [^,]*", finding.sentence):
        return f"{answer}: {measurement[0]}."
    return f"{answer} ({100 * finding.estimate:+z.1f} percentage points)."


def _describe_dependence_on_history(analysis: Analysis) -> list[str]:
    """Return a conclusion from the comparison, which may be empty, and then its evidence."""
    table = analysis.comparison
    static_names = [
        name for name, fit in analysis.fits.items() if isinstance(fit.model, StaticChoice | Drift)
    ]
    learning_names = [name for name in analysis.fits if name not in static_names]
    if table is None or not static_names or not learning_names:
        return ["", "No model with learning was compared with one without."]
    subjects = verdicts.find_favoring_subjects(table.subject_scores, learning_names, static_names)
    subject_count = len(analysis.trials.subjects)
    conclusion = (
        "Yes" if table.loc[static_names, "verdict"].eq(verdicts.WORSE).all() else "Undecided"
    )
    if (
        table.index[0] in static_names
        and table.loc[learning_names, "verdict"].eq(verdicts.WORSE).all()
    ):
        conclusion = "No"
    if subject_count > 1:
        conclusion += (
            f" for the population; clearly so for {len(subjects)} of {subject_count} subjects"
        )
    sentences = [
        f"Do earlier trials help to predict choices? {conclusion}.",
        f"The last answer compares {texts.join_phrases(learning_names)} with "
        f"{texts.join_phrases(static_names)}, in which earlier trials have no effect.",
    ]
    if 0 < len(subjects) < subject_count:
        sentences.append(f"Earlier trials clearly help for {format_values(subjects)}.")
    first_name = analysis.first_name
    best_static_score = table.loc[static_names, "elpd"].max()
    if first_name in learning_names and table.loc[first_name, "elpd"] < best_static_score:
        sentences.append(
            f"{first_name} has a lower score than a model without learning, so its learning rate "
            "may not measure learning."
        )
    return sentences


def _describe_ranking(analysis: Analysis) -> list[Finding]:
    if (table := analysis.comparison) is None:
        return []
    best_name = table.index[0]
    if undecided_names := list(table.index[table["verdict"] == verdicts.UNDECIDED]):
        answer = (
            f"{best_name} has the highest score, but the data do not decide between it and "
            f"{texts.join_phrases(undecided_names)}."
        )
    else:
        rival = table.index[1] if len(table) == 2 else "every other model"
        answer = f"{best_name}, which clearly beats {rival}."
    first_name = analysis.first_name
    if first_name != best_name and len(table) > 2:
        rank = list(table.index).index(first_name) + 1
        answer += f" {first_name} ranks {rank} of {len(table)}."
    sentences = table.attrs["findings"]
    evidence = texts.remove_python_advice([*sentences["population"], *sentences["cautions"]])
    return [Finding("Which model predicts best?", answer, evidence, "comparison")]


def _describe_checks(analysis: Analysis) -> Finding:
    answers = []
    evidence = []
    for name, rows in analysis.verdicts.items():
        failures = rows[rows["verdict"] == FAILS]
        test_count = int(rows["verdict"].isin([FAILS, HOLDS]).sum())
        if len(failures):
            titles = _list_titles(failures["title"])
            answers.append(f"{name} fails {len(failures)} of {test_count} checks: {titles}.")
        elif test_count:
            answers.append(f"{name} shows no misfit in {format_count(test_count, 'check')}.")
        else:
            answers.append(f"No check tests {name}, since it would match any data in each one.")
        evidence += [f"{name}, {row.title}: {row.model_sentence}" for row in failures.itertuples()]
    for name, error in analysis.check_errors.items():
        answers.append(f"{name} could not be checked.")
        evidence += texts.remove_python_advice([error])
    if skipped_checks := tables.list_skipped_checks(analysis):
        answers.append(
            f"{format_count(len(skipped_checks), 'other check')} could not be run on these trials."
        )
        evidence += [f"Not run: {title}, because {reason}." for title, reason in skipped_checks]
    question = "Do the models reproduce the data?"
    return Finding(question, "\n".join(answers), evidence, "checks" * bool(analysis.checks))


def _describe_paper_values(analysis: Analysis) -> list[Finding]:
    rows = tables.select_paper_verdicts(analysis)
    if not rows:
        return []
    answers = [
        f"{heading} {_list_titles(titles)}."
        for verdict, heading in _PAPER_VERDICT_HEADINGS.items()
        if (titles := [row.title for row in rows if row.paper_verdict == verdict])
    ]
    evidence = [f"{row.paper_claim} {row.paper_sentence} {row.caveat}".strip() for row in rows]
    question = "Do the data agree with the values that the papers predict?"
    return [Finding(question, "\n".join(answers), evidence, "paper-values")]


def _list_titles(titles: Iterable[str]) -> str:
    quoted_titles = [f"“{title}”" for title in titles]
    if (omitted_count := len(quoted_titles) - _MAX_LISTED_TITLE_COUNT) > 1:
        quoted_titles[_MAX_LISTED_TITLE_COUNT:] = [f"{omitted_count} more"]
    return texts.join_phrases(quoted_titles)


def _describe_effect(effect: CovariateEffect) -> Finding:
    symbol = format_parameter(effect.parameter)
    question = f"Does {symbol} of {effect.model_name} depend on {effect.covariate}?"
    contrasts = effect.contrasts.dropna(subset="median")
    if contrasts.empty:
        return Finding(question, "The trials do not identify it.", section="effects")
    certainty = (contrasts["probability_positive"] - 0.5).abs()
    row: Any = next(contrasts.iloc[[int(np.argmax(certainty))]].itertuples())
    scope = f"In the clearest of {len(contrasts)} contrasts, from" if len(contrasts) > 1 else "From"
    element = f" ({row.label})" if "label" in contrasts else ""
    answer = (
        f"{scope} {tables.format_level(row.first)} to {tables.format_level(row.second)}, "
        f"{symbol}{element} changes by {texts.format_number(row.median)} (89% interval "
        f"{texts.format_number(row.lower)} to {texts.format_number(row.upper)})."
    )
    if not np.isnan(row.bayes_factor):
        answer = (
            f"{_classify_bayes_factor(row.bayes_factor)} (Bayes factor "
            f"{tables.format_bayes_factor(row)}). {answer}"
        )
    return Finding(question, answer, section="effects")


def _classify_bayes_factor(bayes_factor: float) -> str:
    if 1 / 3 <= bayes_factor <= 3:
        return "Undecided"
    strength = "Moderate" if 1 / 10 <= bayes_factor <= 10 else "Strong"
    return f"{strength} evidence {'for' if bayes_factor > 1 else 'against'} a difference"
