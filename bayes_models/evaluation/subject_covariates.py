"""The covariates of a model's formulas that are constant within each subject."""

import pandas as pd

from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.formulas import get_formula_columns
from bayes_models.specification.hierarchy import get_formula


def list_covariates(bound_model: BoundModel) -> dict[str, list[str]]:
    """Return the columns in each parameter's formula."""
    return {
        name: get_formula_columns(name, formula)
        for name, parameter in bound_model.hierarchy.parameters.items()
        if (formula := get_formula(parameter))
    }


def tabulate_subject_covariates(bound_model: BoundModel) -> pd.DataFrame:
    """Return a row for each subject, and a column for each between-subject covariate."""
    trials = bound_model.trials
    names = dict.fromkeys(
        name for columns in list_covariates(bound_model).values() for name in columns
    )
    by_subject = trials.table[list(names)].groupby(trials.subject)
    is_between = by_subject.nunique().max() == 1
    return by_subject.first().loc[:, is_between].set_axis(list(trials.subjects))
