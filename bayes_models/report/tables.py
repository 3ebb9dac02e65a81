"""The report's tables, as text with headings that need no knowledge of the package."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.evaluation import checks
from bayes_models.evaluation.checks.verdict import FAILS, HOLDS
from bayes_models.evaluation.comparison import verdicts
from bayes_models.plots.parameter_labels import format_parameter, format_term, split_column_names
from bayes_models.report import texts
from bayes_models.report.analysis import Analysis
from bayes_models.report.covariate_effects import CovariateEffect
from bayes_models.results.fit import Fit
from bayes_models.trials.labels import normalize_label

# A parameter with more elements than this gets one row with their range.
_MAX_ELEMENT_COUNT = 4
_ESTIMATE_HEADING = "median [89% interval]"
_CHECK_VERDICTS = {FAILS: "misfit", HOLDS: "no misfit detected"}


def format_level(level: Any) -> str:
    is_fractional = isinstance(level, Real) and not float(level).is_integer()
    return texts.format_number(level) if is_fractional else str(normalize_label(level))


def format_bayes_factor(row: Any) -> str:
    if np.isnan(row.bayes_factor):
        return ""
    value = texts.format_number(float(f"{row.bayes_factor:.2g}"))
    return f"above {value}" if row.bayes_factor_is_bound else value


def _format_estimate(row: Any) -> str:
    if np.isnan(row.median):
        return getattr(row, "note", "not identified")
    if np.isnan(row.lower):
        # A fixed value, or a probability such as that of being a novice.
        return texts.format_number(row.mean) + " (fixed)" * (getattr(row, "note", "") == "fixed")
    return texts.format_interval(row.median, row.lower, row.upper)


def _format_range(values: pd.Series) -> str:
    bounds = dict.fromkeys(map(texts.format_number, (values.min(), values.max())))
    return " to ".join(bounds) if values.notna().any() else ""


def tabulate_ranking(comparison: pd.DataFrame, subject_count: int) -> pd.DataFrame:
    conclusions = {verdicts.BEST: "highest score", verdicts.WORSE: "clearly worse"}
    rows = []
    for name, row in comparison.iterrows():
        is_best = row["verdict"] == verdicts.BEST
        bounds = f"{row['diff_lower']:z,.1f},\N{NO-BREAK SPACE}{row['diff_upper']:z,.1f}"
        difference = f"{row['elpd_diff']:z,.1f} [{bounds}]"
        subject_cells = {
            "subjects predicted best": str(row["subjects_best"]),
            "subjects clearly worse": ("" if is_best else str(row["subjects_worse"])),
            "subjects clearly better": "" if is_best else str(row["subjects_better"]),
        }
        rows.append(
            {
                "model": f"{name}{'' if row['converged'] else ' (not converged)'}",
                "score (elpd)": f"{row['elpd']:,.1f}",
                "difference [95% interval]": "" if is_best else difference,
                "conclusion": conclusions.get(row["verdict"], "undecided"),
                **(subject_cells if subject_count > 1 else {}),
                "stacking weight": f"{row['weight']:.2f}",
                **({"high_k": str(row["high_k"])} if comparison["high_k"].any() else {}),
            }
        )
    return pd.DataFrame(rows)


def list_parameter_meanings(fit: Fit, summary: pd.DataFrame) -> dict[str, str]:
    """Return the meaning of each parameter of the subjects, by its symbol."""
    names = summary.loc[summary["level"] == "subject", "parameter"].unique()
    meanings = {name: texts.get_parameter_meaning(fit.model, name) for name in names}
    return {format_parameter(name): meaning for name, meaning in meanings.items() if meaning}


def tabulate_parameters(summary: pd.DataFrame) -> pd.DataFrame:
    """Return each parameter of a typical subject, or of the only one, and its range."""
    summary = pd.DataFrame(summary)
    subject_rows = summary[summary["level"] == "subject"]
    is_single = subject_rows["subject"].nunique() == 1
    records = []
    for name, rows in subject_rows.groupby("parameter", sort=False):
        symbol = format_parameter(str(name))
        if str(name).endswith("_slope"):
            continue
        is_group = (summary["level"] == "group") & (summary["parameter"] == name)
        main_rows = rows if is_single else summary[is_group]
        if name == "novice":
            # A subject's draws are 0 or 1, so their mean is the probability.
            main_estimate = _format_range(rows["mean"]) if is_single else ""
            main_estimates = [main_estimate, *map(_format_estimate, summary[is_group].itertuples())]
            records.append((symbol, main_estimates[-1], _format_range(rows["mean"])))
        elif rows["label"].nunique() > _MAX_ELEMENT_COUNT:
            column_names, values = split_column_names(list(rows["label"].unique()))
            scope = f"{len(values)} values" + f" by {column_names}" * bool(column_names)
            ranges = (_format_range(main_rows["median"]), _format_range(rows["median"]))
            records.append((f"{symbol} ({scope})", *ranges))
        else:
            estimates = {row.label: _format_estimate(row) for row in main_rows.itertuples()}
            for label, element_rows in rows.groupby("label", sort=False):
                title = f"{symbol} ({format_term(str(label))})" if label else symbol
                subject_range = _format_range(element_rows["median"])
                if element_rows["note"].eq("fixed").all():
                    records.append((title, f"{subject_range} (fixed)", ""))
                else:
                    records.append((title, estimates.get(label, ""), subject_range))
    main_heading = _ESTIMATE_HEADING if is_single else f"typical subject, {_ESTIMATE_HEADING}"
    table = pd.DataFrame(records, columns=["parameter", main_heading, "range of the subjects"])
    return table.iloc[:, :2] if is_single else table.loc[:, (table != "").any()]


def tabulate_estimates(summary: pd.DataFrame) -> pd.DataFrame:
    """Return every row of a summary."""
    return pd.DataFrame(
        {
            "subject": "population" if row.level == "group" else str(row.subject),
            "parameter": format_parameter(row.parameter),
            "element": format_term(row.label),
            "mean": "" if np.isnan(row.mean) else texts.format_number(row.mean),
            _ESTIMATE_HEADING: "" if np.isnan(row.median) else _format_estimate(row),
            "note": row.note,
        }
        for row in summary.itertuples()
    )


def tabulate_priors(priors: pd.DataFrame) -> pd.DataFrame:
    targets = {
        "mean, sd": "typical value",
        "spread": "spread between subjects",
        "slope": "effect of a covariate",
        "slope_spread": "spread of that effect",
        "lower, upper": "bounds",
    }
    return pd.DataFrame(
        {
            "parameter": format_parameter(row.parameter),
            "prior on": targets.get(row.fields, row.fields),
            "link scale": row.link,
            "distribution": row.prior,
            "reason": " ".join(texts.remove_python_advice([row.reason])),
        }
        for row in priors.itertuples()
    )


def collect_check_verdicts(analysis: Analysis) -> list[dict[str, Any]]:
    """Return each check's title, description and (is_failure, verdict, sentence) by model."""
    entries: dict[str, dict[str, Any]] = {}
    for name, table in analysis.verdicts.items():
        for row in table.itertuples():
            new_entry = {"title": row.title, "description": row.description, "verdicts": {}}
            entries.setdefault(row.check, new_entry)["verdicts"][name] = (
                row.verdict == FAILS,
                _CHECK_VERDICTS.get(row.verdict, row.verdict),
                # The caveats of a check with a claim are shown beside that claim.
                f"{row.model_sentence} {'' if row.paper_verdict else row.caveat}".strip(),
            )
    return list(entries.values())


def list_skipped_checks(analysis: Analysis) -> list[tuple[str, str]]:
    """Return the title and the reason of each check that was run for no model."""
    completed_checks = {check for table in analysis.checks.values() for check in table["check"]}
    reasons = {
        row.title: row.reason
        for table in analysis.checks.values()
        for row in checks.list_skipped_checks(table).itertuples()
        if row.check not in completed_checks
    }
    return list(reasons.items())


def select_paper_verdicts(analysis: Analysis) -> list[Any]:
    """Return the verdicts on the papers' values. They depend on the data, not on the model."""
    if (table := analysis.verdicts.get(analysis.first_name)) is None:
        return []
    return [row for row in table.itertuples() if row.paper_verdict]


def tabulate_means(effect: CovariateEffect) -> pd.DataFrame:
    means = effect.means
    levels = means[effect.covariate].map(format_level)
    if "label" in means:
        levels += ", " + means["label"].astype(str)
    heading = f"{format_parameter(effect.parameter)}, {_ESTIMATE_HEADING}"
    estimates = [_format_estimate(row) for row in means.itertuples()]
    return pd.DataFrame({effect.covariate: list(levels), heading: estimates})


def tabulate_contrasts(effect: CovariateEffect) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "difference": f"{format_level(row.second)} minus {format_level(row.first)}"
            + (f" ({row.label})" if "label" in effect.contrasts else ""),
            _ESTIMATE_HEADING: _format_estimate(row),
            "probability above 0": _format_probability(row.probability_positive),
            "Bayes factor": format_bayes_factor(row),
        }
        for row in effect.contrasts.itertuples()
    )


def _format_probability(probability: float) -> str:
    if np.isnan(probability):
        return ""
    return (
        "> 0.99" if probability > 0.99 else "< 0.01" if probability < 0.01 else f"{probability:.2f}"
    )
