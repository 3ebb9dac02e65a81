"""Describe the public signatures and table columns, in a form that JSON can hold."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from importlib import import_module

from released.recording import load_fit

import bayes_models as bm

# Every import from a submodule that README.md, docs/ or notebooks/ show.
DEEP_IMPORTS = [
    "bayes_models.evaluation.checks:verdicts",
    "bayes_models.trials:from_codes",
    "bayes_models.trials:write_csv",
]
REQUIRED = "<required>"


def resolve_name(name):
    """Resolve "module:attribute", or a dotted path from the package."""
    module_name, _, path = name.rpartition(":")
    return reduce(getattr, path.split("."), import_module(module_name or "bayes_models"))


def describe_signature(function):
    """Map each parameter's name to its kind and the repr of its default."""
    return {
        name: [
            parameter.kind.name,
            REQUIRED if parameter.default is parameter.empty else repr(parameter.default),
        ]
        for name, parameter in inspect.signature(function).parameters.items()
    }


def compute_fit_columns(directory):
    """List the columns of the tables that `compute_outputs` omits and that need no sampling."""
    fit = load_fit("TwoChoice", directory)
    checks = fit.check(draws=100)
    comparison = bm.compare({"first": fit, "second": fit}, holdout="trials")
    tables = {
        "check": checks,
        "verdicts": resolve_name(DEEP_IMPORTS[0])(checks),
        "check_prior": fit.model.check_prior(fit.trials, draws=100),
        "priors": fit.priors(),
        "priors_for": fit.model.priors_for(fit.trials),
        "model_states": fit.model.states(fit.trials, theta=0.2, eta=0.3, bias=0.1),
        "compare": comparison,
        "compare.by_subject": comparison.by_subject,
        "catalogue": bm.datasets.catalogue(),
    }
    return {name: list(table.columns) for name, table in tables.items()}


def compute_study_columns():
    """List the columns of each study's table, from the smallest runs that produce one."""
    model = bm.StaticChoice(pooling="complete")
    rival = bm.StaticChoice(pooling="complete", priors="wide")
    design = bm.designs.bernoulli(subjects=3, trials=20, p=0.5)
    sampler_options = {"seed": 1, "draws": 200, "tune": 100, "chains": 2, "progress": False}
    with ThreadPoolExecutor(1) as executor:
        options = sampler_options | {"runs": 2, "executor": executor}
        recovery = bm.recover(model, design, eta=0.3, **options)
        tables = {
            "recover": recovery,
            "recover.summary": recovery.summary,
            "calibrate": bm.calibrate(model, design, **options),
            "recover_models": bm.recover_models({"a": model, "b": rival}, design, **options),
            "plan_design": bm.plan_design(model, {"even": design}, eta=0.3, **options),
        }
    return {name: list(table.columns) for name, table in tables.items()}
