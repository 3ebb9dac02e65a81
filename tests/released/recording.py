"""Read recorded data, and compute the quantities that the recorder and the tests both need."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from released.cases import CASES

import bayes_models as bm

DATA_DIRECTORY = Path(__file__).parent / "data"
# Prose may be reworded, so its values are not recorded.
PROSE_COLUMNS = ["reason"]


def read_json(file_name):
    return json.loads((DATA_DIRECTORY / file_name).read_text(encoding="utf-8"))


def extract_fit_file(case_name, directory):
    """Decompress a saved fit into `directory`, and return its path."""
    path = Path(directory) / f"{case_name}.nc"
    path.write_bytes(gzip.decompress((DATA_DIRECTORY / f"{case_name}.nc.gz").read_bytes()))
    return path


def load_fit(case_name, directory):
    model = CASES[case_name].model
    model_class = type(model) if isinstance(model, bm.CustomModel) else None
    return bm.load(extract_fit_file(case_name, directory), model=model_class)


def convert_table(table):
    """Convert a table to a list of JSON values for each column, with None for a missing value."""
    frame = pd.DataFrame(table).drop(columns=PROSE_COLUMNS, errors="ignore").astype(object)
    return frame.where(frame.notna(), None).to_dict("list")


def compute_outputs(case, fit):
    """Compute the deterministic outputs of a fit, as a converted table for each output name."""
    log_likelihood = fit.model.log_likelihood(fit.trials, **case.true_values)
    tables = {
        "trials": fit.trials.table,
        "summary": fit.summary(),
        "priors": fit.priors(),
        "log_likelihood": pd.DataFrame({"value": log_likelihood}),
    }
    if not isinstance(case.model, bm.ProbabilityJudgement):
        tables["states"] = fit.states("s02")
    for method_name in case.extra_methods:
        options = (
            {"subject": "s02", "after": [5, 17], "size": 3} if method_name == "surface" else {}
        )
        tables[method_name] = getattr(fit, method_name)(**options)
    if case.has_valid_loo:
        comparison = bm.compare({"first": fit, "second": fit}, holdout="trials")
        tables["loo"] = comparison[["elpd", "se"]]
    return {name: convert_table(table) for name, table in tables.items()}


def compile_densities(pymc_model, mode=None):
    """Compile one function from a point to the log-density, its prior term and its gradients."""
    variables = pymc_model.value_vars
    log_density = pymc_model.logp()
    if mode is None:
        # As in PyMC's samplers. This lowers the scan to its kernel before it is differentiated.
        log_density = rewrite_pregrad(log_density)
    outputs = [log_density, pymc_model.varlogp, *pt.grad(log_density, variables)]
    names = ["log_density", "log_prior", *(f"gradient_{variable.name}" for variable in variables)]
    # Numba would take half a minute for each model. The kernel is native code in any mode.
    with pytensor.config.change_flags(cxx=""):
        function = pymc_model.compile_fn(outputs, inputs=variables, mode=mode or "FAST_COMPILE")
    return lambda point: dict(
        zip(names, function({name: np.array(v) for name, v in point.items()}), strict=True)
    )
