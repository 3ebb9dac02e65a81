"""The report's methods section, as paragraphs that a paper can adapt."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from bayes_models.evaluation.checks.verdict import SIGNIFICANCE_LEVEL
from bayes_models.evaluation.learning import NOT_MEASURED
from bayes_models.evaluation.subject_covariates import list_covariates
from bayes_models.inference.methods import describe_sampling
from bayes_models.plots.parameter_labels import format_parameter
from bayes_models.report import texts
from bayes_models.report.analysis import Analysis
from bayes_models.report.model_descriptions import ModelDescription
from bayes_models.results.fit import Fit
from bayes_models.trials.description import format_count

_POOLING_SENTENCES = {
    "partial": "On its link scale, each subject's value of a parameter was drawn from a normal "
    "population distribution, whose mean and spread were estimated",
    "none": "Each subject's parameters were estimated from their own trials alone",
    "complete": "All subjects shared one value of each parameter",
}


def format_methods(
    analysis: Analysis, descriptions: Mapping[str, ModelDescription]
) -> dict[str, list[str]]:
    """Return the paragraphs under each heading."""
    fits = analysis.fits
    sections = {
        "Data": [_describe_data(analysis)],
        "Models": [_describe_models(fits, descriptions)],
        "Estimation": _describe_estimation(fits),
        "Model comparison": _describe_comparison(analysis),
        "Checks and effects": [_describe_tests(analysis)],
    }
    return {heading: paragraphs for heading, paragraphs in sections.items() if any(paragraphs)}


def _describe_data(analysis: Analysis) -> str:
    trials = analysis.trials
    bound_model = analysis.fits[analysis.first_name].posterior.bound_model
    sentences = [
        f"We analyzed {format_count(len(trials), 'trial')} from "
        f"{format_count(len(trials.subjects), 'subject')}, in the order of presentation."
    ]
    if unscored_count := int(np.sum(~bound_model.is_scored)):
        sentences.append(
            f"Trials without a response ({unscored_count:,}) stayed in the sequence, but did not "
            "enter the likelihood."
        )
    return " ".join([*sentences, *texts.remove_python_advice(trials.assumptions)])


def _group_sentences(fits: Mapping[str, Fit], describe: Callable[[Fit], list[str]]) -> list[str]:
    """State each clause once, with the names of its models unless it is true of all."""
    names_by_clause = defaultdict(list)
    for name, fit in fits.items():
        for clause in describe(fit):
            names_by_clause[clause].append(name)
    return [
        f"{clause}." if len(names) == len(fits) else f"{clause} (in {texts.join_phrases(names)})."
        for clause, names in names_by_clause.items()
    ]


def _describe_models(fits: Mapping[str, Fit], descriptions: Mapping[str, ModelDescription]) -> str:
    cited_names = [
        f"{name} ({description.source or 'user-defined'})"
        for name, description in descriptions.items()
    ]
    return " ".join(
        [
            f"We fitted {format_count(len(fits), 'trial-by-trial model')}: "
            f"{texts.join_phrases(cited_names)}.",
            *_group_sentences(fits, _list_model_clauses),
            "The priors are listed in the appendix.",
        ]
    )


def _list_model_clauses(fit: Fit) -> list[str]:
    model = fit.model
    trials = fit.trials
    clauses = []
    if len(trials.subjects) > 1:
        clauses.append(_POOLING_SENTENCES[model.pooling])
        if getattr(model, "correlated", False):
            clauses.append("The correlations between the subjects' parameters were estimated too")
    if coordinates := getattr(model, "coordinates", None):
        names = [coordinates] if isinstance(coordinates, str) else coordinates
        source = "fixed points" if isinstance(names, Mapping) else texts.join_phrases(names)
        clauses.append(f"Stimuli were represented by {source}")
    for name, covariates in list_covariates(fit.posterior.bound_model).items():
        if covariates:
            clauses.append(
                f"The parameter {format_parameter(name)} depended on "
                f"{texts.join_phrases(covariates)}"
            )
    if hasattr(model, "sessions") and trials.session.max() > 0:
        clauses.append(
            "What had been learned was reset at the start of each session"
            if model.sessions == "reset"
            else "What had been learned carried over from one session to the next"
        )
    return clauses


def _describe_estimation(fits: Mapping[str, Fit]) -> list[str]:
    versions = next(iter(fits.values())).settings["versions"]
    software = (
        f"Models were fitted with bayes-models {versions['bayes-models']}, which builds on PyMC "
        f"{versions['pymc']} (Abril-Pla et al., 2023) and nutpie {versions['nutpie']}. Estimates "
        "are posterior medians with equal-tailed 89% intervals. Convergence was judged by R-hat, "
        "effective sample sizes (Vehtari et al., 2021) and divergences."
    )
    return [
        software,
        *(f"The fit of {name}: {describe_sampling(fit.posterior)}" for name, fit in fits.items()),
    ]


def _describe_comparison(analysis: Analysis) -> list[str]:
    if analysis.comparison is None:
        return []
    return [" ".join(texts.remove_python_advice(analysis.comparison.attrs["findings"]["method"]))]


def _describe_tests(analysis: Analysis) -> str:
    sentences = []
    if any(finding.answer != NOT_MEASURED for finding in analysis.learning):
        sentences.append(
            "The change in accuracy and the effect of the previous outcome were measured from the "
            "trials alone, without a model."
        )
    if analysis.checks:
        replicate_count = next(iter(analysis.checks.values())).attrs["draws"]
        sentences.append(
            f"Posterior predictive checks (Gelman, Meng & Stern, 1996) of "
            f"{texts.join_phrases(analysis.checks)} compared statistics of the data with those of "
            f"{replicate_count:,} simulations of the experiment. A check failed if its p-value, "
            f"which allows for the number of its comparisons, was below {SIGNIFICANCE_LEVEL:g}."
        )
    if analysis.effects:
        sentences.append(
            "Effects of covariates were computed on each parameter's natural scale, draw by draw. "
            "Bayes factors are Savage-Dickey density ratios (Wagenmakers et al., 2010), and depend "
            "on the prior of the effect."
        )
    return " ".join(sentences)
