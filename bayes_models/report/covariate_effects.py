"""The means and contrasts for the covariates in the formulas of an analysis."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

from bayes_models.common.errors import InputError
from bayes_models.evaluation.subject_covariates import list_covariates, tabulate_subject_covariates
from bayes_models.results.fit import Fit
from bayes_models.results.table import Table
from bayes_models.specification.hierarchy import get_formula

log = logging.getLogger("bayes_models")

# A within-subject factor with more levels, such as the session, is left to the summary's figure.
_MAX_WITHIN_LEVEL_COUNT = 4


class CovariateEffect(NamedTuple):
    model_name: str
    parameter: str
    covariate: str
    means: Table
    contrasts: Table


def estimate_effects(fits: Mapping[str, Fit], featured_names: list[str]) -> list[CovariateEffect]:
    """Estimate each effect in the featured models, and in others if no earlier model has it."""
    effects: list[CovariateEffect] = []
    for name in dict.fromkeys([*featured_names, *fits]):
        fit = fits[name]
        known_pairs = {(effect.parameter, effect.covariate) for effect in effects}
        for parameter, covariate in _list_effects(fit):
            if name not in featured_names and (parameter, covariate) in known_pairs:
                continue
            try:
                means = fit.estimate_means(parameter, covariate)
                contrasts = fit.estimate_contrasts(parameter, covariate)
            except InputError as error:
                log.warning(
                    "%s: no effect of %s on %s is reported. %s", name, covariate, parameter, error
                )
            else:
                effects.append(CovariateEffect(name, parameter, covariate, means, contrasts))
    return effects


def _list_effects(fit: Fit) -> list[tuple[str, str]]:
    """Return the (parameter, covariate) pairs that are worth a table of contrasts."""
    bound_model = fit.posterior.bound_model
    between_columns = tabulate_subject_covariates(bound_model).columns
    table = fit.trials.table
    pairs = []
    for parameter, covariates in list_covariates(bound_model).items():
        formula = get_formula(bound_model.hierarchy.parameters[parameter]) or ""
        for covariate in covariates:
            is_factor = table[covariate].dtype.kind not in "iuf" or re.search(
                rf"C\(\s*`?{re.escape(covariate)}(?!\w)", formula
            )
            has_many_levels = is_factor and table[covariate].nunique() > _MAX_WITHIN_LEVEL_COUNT
            if covariate in between_columns or not has_many_levels:
                pairs.append((parameter, covariate))
    return pairs
