"""Each parameter of the group and of every subject, with diagnostics and caveats."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_models.evaluation import identification, learning
from bayes_models.evaluation.intervals import attach_metadata, compute_interval
from bayes_models.evaluation.prior_conflict import find_prior_conflicts
from bayes_models.evaluation.summary_metadata import build_summary_metadata
from bayes_models.inference.diagnostics import STATISTICS
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import posterior_dataset, priors
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.formulas import INTERCEPT
from bayes_models.specification.hierarchy import LKJ_CONCENTRATION, NOVICE
from bayes_models.trials.labels import format_values

_ESTIMATE_COLUMNS = ["mean", "sd", "median", "lower", "upper"]
_COLUMNS = ["level", "subject", "parameter", "label", *_ESTIMATE_COLUMNS, *STATISTICS, "note"]
_UNIDENTIFIED_NOTES = [identification.UNINFORMED, identification.UNIDENTIFIED]
_MIN_START_PROBABILITY = 0.9


def tabulate_summary(posterior: Posterior, probability: float) -> pd.DataFrame:
    bound_model = posterior.bound_model
    subject_notes, group_notes = identification.classify_identifiability(posterior)
    zero_effects = np.zeros((2, bound_model.hierarchy.effect_count))
    variables = bound_model.compute_reported_variables(
        bound_model.compute_values(zero_effects, 0), np
    )
    dataset = posterior.get_reported_variables()
    conflicts = find_prior_conflicts(posterior)
    parts = []
    for variable_name, draws in dataset.items():
        name = str(variable_name).removesuffix(posterior_dataset.GROUP_SUFFIX)
        values = draws.to_numpy().reshape(-1, *draws.shape[2:])
        lower, upper = compute_interval(values, probability)
        with np.errstate(invalid="ignore"):
            estimates = [values.mean(0), values.std(0, ddof=1), np.median(values, 0), lower, upper]
        columns = dict(zip(_ESTIMATE_COLUMNS, estimates, strict=True))
        columns.update(zip(STATISTICS, posterior.statistics[variable_name].values, strict=True))
        if "subject" in draws.dims:
            columns["note"] = np.stack([notes.get(name, np.array("")) for notes in subject_notes])
        else:
            columns["note"] = group_notes.get(name, np.array(""))
        columns["note"] = conflicts.mark_notes(str(variable_name), columns["note"])
        is_distinct = variables[name].distinct if name in variables else None
        parts.append(_tabulate_variable(name, draws.isel(chain=0, draw=0), columns, is_distinct))
    for variable_name, value in posterior_dataset.build_fixed_dataset(bound_model).items():
        name = str(variable_name)
        columns = {"mean": value.values, "median": value.values, "note": np.array("fixed")}
        parts.append(_tabulate_variable(name, value, columns, variables[name].distinct))
    table = pd.concat(parts, ignore_index=True).reindex(columns=_COLUMNS)
    table = table.sort_values("level", kind="stable", ignore_index=True)
    table.loc[table["note"].isin(_UNIDENTIFIED_NOTES), _ESTIMATE_COLUMNS] = np.nan
    if bound_model.hierarchy.has_start_mixture:
        # The interval of a binary indicator can exclude its mean, which is the probability.
        table.loc[is_start_indicator(table), ["sd", "lower", "upper"]] = np.nan
    notes = [*_build_notes(posterior, table, probability), *conflicts.describe_remedy()]
    table = attach_metadata(table, "summary", notes)
    table.attrs |= build_summary_metadata(posterior)
    return table


def _tabulate_variable(
    name: str, template: xr.DataArray, columns: dict[str, Any], is_distinct: Any
) -> pd.DataFrame:
    """Return a row for each distinct element of `template`, to whose shape `columns` broadcast."""
    has_subjects = "subject" in template.dims
    subjects = template["subject"].values.tolist() if has_subjects else [None]
    axis_labels = [template[dim].values for dim in template.dims if dim != "subject"]
    labels = [", ".join(map(str, element)) for element in product(*axis_labels)]
    keys = {
        "level": "subject" if has_subjects else "group",
        "subject": np.repeat(np.array(subjects, object), len(labels)),
        "parameter": name,
        "label": labels * len(subjects),
    }
    flat_columns = {
        column: np.broadcast_to(values, template.shape).ravel()
        for column, values in columns.items()
    }
    table = pd.DataFrame(keys | flat_columns).astype({"subject": object})
    if is_distinct is None:
        return table
    return table[np.broadcast_to(is_distinct, template.shape).ravel()]


def is_start_indicator(table: pd.DataFrame) -> pd.Series:
    return (table["parameter"] == NOVICE) & (table["level"] == "subject")


def _describe_start(posterior: Posterior, table: pd.DataFrame) -> list[str]:
    # Older fits selected one start for all subjects.
    if start := posterior.settings.get("start"):
        caveat = ", a close call" if start["margin"] < 3 else ""
        return [
            f"Start: {start['chosen']}, chosen over {start['over']} by {start['margin']:.1f} in "
            f"log posterior density{caveat}."
        ]
    if not posterior.bound_model.hierarchy.has_start_mixture:
        return []
    probabilities = table.loc[is_start_indicator(table), "mean"]
    counts = {
        "novice": (probabilities >= _MIN_START_PROBABILITY).sum(),
        "practised": (probabilities <= 1 - _MIN_START_PROBABILITY).sum(),
    }
    counts["undecided"] = len(probabilities) - sum(counts.values())
    classes = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    return [
        f"Start, at a probability of {_MIN_START_PROBABILITY:.0%}: {classes}. A subject's mean of "
        "novice is the probability that they began by guessing, and not at their asymptote."
    ]


def _build_notes(posterior: Posterior, table: pd.DataFrame, probability: float) -> list[str]:
    notes = [
        str(posterior.diagnostics),
        f"lower and upper bound {probability:.0%} of the posterior.",
        *posterior.trials.assumptions,
        *learning.describe_missed_trend(posterior),
    ]
    notes += _describe_start(posterior, table)
    if subjects := posterior.settings.get("second_peak"):
        notes.append(
            f"For {format_values(subjects)} other values fit nearly as well, and the draws may "
            "give them too little weight. Their intervals may be too narrow."
        )
    responses = posterior.trials.responses
    if (table["parameter"] == "bias").any() and len(responses) == 2:
        notes.append(f"A bias above 0 favours the response {responses[1]!r}.")
    if (table["level"] == "group").any():
        notes.append(
            "Group rows describe a typical subject; spreads, slopes and contrasts are on the link "
            "scale (logit for rates and η, log for widths, asinh for weights and means)."
        )
    hierarchy = posterior.bound_model.hierarchy
    if hierarchy.has_correlations:
        notes.append("Correlations are between subjects' values on the link scale.")
    if not hierarchy.has_group:
        notes.append("pooling='none' estimates no group; for one, fit with pooling='partial'.")
    if table["note"].isin(_UNIDENTIFIED_NOTES).any():
        notes.append("Blank rows have only the prior, or other subjects, behind them.")
    if (table["note"] == identification.WEAK).any():
        notes.append("A weakly identified value owes much to the prior or to other subjects.")
    return notes


def tabulate_priors(bound_model: BoundModel) -> pd.DataFrame:
    """Return each prior that the model uses on these trials, with its reason."""
    hierarchy = bound_model.hierarchy
    is_partial = hierarchy.pooling == "partial"
    rows = []
    for name, (parameter, prior, design, effect_indices, _) in hierarchy.blocks.items():
        entries = priors.load_prior_set(bound_model.model.priors, name, parameter.prior or name)
        has_intercept = INTERCEPT in design.terms
        intercept_index = effect_indices[0, 0]
        unit = float(np.mean(parameter.link_unit))
        # The keys are fields of the prior set.
        descriptions: dict[tuple[str, ...], str] = {}
        if has_intercept:
            mean = hierarchy.mean[intercept_index]
            descriptions["mean", "sd"] = f"Normal({mean:.3g}, {hierarchy.sd[intercept_index]:.3g})"
        if has_intercept and is_partial:
            descriptions["spread",] = f"HalfNormal({prior.spread * unit:.3g})"
        if set(design.terms) != {INTERCEPT}:
            descriptions["slope",] = f"Normal(0, {prior.slope * unit:.3g})"
        if is_partial and len(effect_indices) > has_intercept:
            descriptions["slope_spread",] = f"HalfNormal({prior.slope_spread * unit:.3g})"
        if (prior.lower, prior.upper) != (0, 1):
            descriptions["lower", "upper"] = f"between {prior.lower:g} and {prior.upper:g}"
        for fields, description in descriptions.items():
            reasons = dict.fromkeys(entries[field][1] for field in fields)
            rows.append((name, parameter.link, ", ".join(fields), description, " ".join(reasons)))
    if hierarchy.has_correlations:
        reason = "Centered on 0, and somewhat against correlations near -1 or 1."
        rows.append(("correlation", "identity", "", f"LKJ({LKJ_CONCENTRATION:g})", reason))
    notes = []
    if hierarchy.has_start_mixture:
        probability = "the group's proportion, which is Uniform(0, 1)" if is_partial else "1/2"
        notes.append(f"A subject's prior probability of being a novice is {probability}.")
    table = pd.DataFrame(rows, columns=["parameter", "link", "fields", "prior", "reason"])
    return attach_metadata(table, "priors", notes)
