"""What the plot of a summary needs to know beyond its rows."""

from typing import Any

from bayes_models.evaluation.subject_covariates import tabulate_subject_covariates
from bayes_models.inference.posterior import Posterior


def build_summary_metadata(posterior: Posterior) -> dict[str, Any]:
    """Return the subjects' covariates, and what each parameter's labels are, such as responses."""
    element_names = {
        str(name): str(variable.dims[-1])
        for name, variable in posterior.idata["posterior"].items()
        if variable.dims[2:-1] == ("subject",) and variable.dims[-1] not in ("cell", "effect")
        if not str(name).endswith("_slope")
    }
    return {
        "covariates": tabulate_subject_covariates(posterior.bound_model).to_dict(),
        "element_names": element_names,
    }
