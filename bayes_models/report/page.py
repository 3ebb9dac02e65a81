"""The report: one self-contained HTML file, with its figures also saved as files."""

import html
import re

import jinja2
from latex2mathml.converter import convert
from markupsafe import Markup

from bayes_models.common import atomic_write
from bayes_models.evaluation.subject_covariates import list_covariates
from bayes_models.plots.parameter_labels import format_parameter
from bayes_models.report import figures, methods, tables, texts
from bayes_models.report.analysis import Analysis
from bayes_models.report.finding import Finding
from bayes_models.report.findings import collect_findings
from bayes_models.report.model_descriptions import describe_model
from bayes_models.report.output_directory import REPORT, OutputDirectory
from bayes_models.trials import description

_MAX_ROW_COUNT = 300
_TAG_PATTERN = re.compile(r"<[^>]*>")


def write_report(analysis: Analysis, directory: OutputDirectory) -> list[Finding]:
    """Write the report and its figures to `directory`, and return the findings."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "mathml": lambda equation: Markup(convert(equation, display="block")),
        "symbol": format_parameter,
        "without_python_advice": texts.remove_python_advice,
        "join_phrases": texts.join_phrases,
    }
    findings = collect_findings(analysis)
    bound_models = {name: fit.posterior.bound_model for name, fit in analysis.fits.items()}
    descriptions = {name: describe_model(model) for name, model in bound_models.items()}
    body = environment.get_template("body.html").render(
        analysis=analysis,
        findings=findings,
        descriptions=descriptions,
        covariates={name: list_covariates(model) for name, model in bound_models.items()},
        summary_notes={name: _select_summary_notes(analysis, name) for name in analysis.fits},
        methods=methods.format_methods(analysis, descriptions),
        data_fields=_parse_data_description(analysis.trials.describe()),
        tables=tables,
        max_row_count=_MAX_ROW_COUNT,
        save_figure=lambda table, stem: figures.save_figure(table, stem, directory),
    )
    text = html.unescape(_TAG_PATTERN.sub(" ", body))
    page = environment.get_template("page.html").render(
        headline=description.format_headline(analysis.trials),
        body=Markup(body),
        terms=texts.find_terms(text),
        references=texts.find_references(text),
    )
    with atomic_write.replace_atomically(directory.register_file(REPORT)) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return findings


def _select_summary_notes(analysis: Analysis, name: str) -> list[str]:
    """Return the notes of a summary that the report has not given in its own words."""
    repeated_notes = {str(analysis.fits[name].diagnostics), *analysis.trials.assumptions}
    return texts.remove_python_advice(
        note
        for note in analysis.summaries[name].notes
        if note not in repeated_notes and not note.startswith(("lower and upper", "Group rows"))
    )


def _parse_data_description(text: str) -> list[tuple[str, str]]:
    """Return the (name, value) pairs of `Trials.describe`, without its headline and notes."""
    lines = text.partition("\nNotes:\n")[0].splitlines()[1:]
    return [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
