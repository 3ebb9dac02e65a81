"""How a fit was sampled, in prose for a methods section."""

from collections.abc import Mapping
from typing import Any

from bayes_models.inference.diagnostics import ModeStatus
from bayes_models.inference.posterior import Posterior
from bayes_models.trials.labels import format_values

_START_SENTENCES = {
    "asymptote": "Every subject started at their asymptote, as a practised observer does.",
    "uniform": "Every subject started from equal response probabilities, as a novice does.",
    "free": "Each subject's initial response probabilities were estimated.",
}


def describe_sampling(posterior: Posterior) -> str:
    """State the start, every run of the sampler, and any correction for modes."""
    settings = posterior.settings
    diagnostics = posterior.diagnostics
    sentences = [
        *_describe_start(posterior),
        *_describe_runs(settings),
        *_describe_modes(settings, diagnostics.converged),
        f"The draws {'met' if diagnostics.converged else 'did not meet'} the criteria for "
        f"convergence ({diagnostics.format_statistics()}).",
    ]
    return " ".join(sentences)


def _describe_start(posterior: Posterior) -> list[str]:
    if selection := posterior.settings.get("start"):
        return [
            _START_SENTENCES[selection["chosen"]],
            f"That start was selected over the {selection['over']} one by its posterior density.",
        ]
    if posterior.bound_model.hierarchy.has_start_mixture:
        return [
            "Each subject was either a novice, who started from equal response probabilities, or "
            "practised, and started at their asymptote; the likelihood mixed the two."
        ]
    start = getattr(posterior.model, "start", None)
    if start is None:
        return []
    if not isinstance(start, str):
        return ["The initial response probabilities were fixed at given values."]
    by_column = (
        f"Novices, as named by the column {start}, started from equal response probabilities, and "
        "the other subjects at their asymptote."
    )
    return [_START_SENTENCES.get(start, by_column)]


def _format_run(run: Mapping[str, Any]) -> str:
    return (
        f"{run['chains']} chains of {run['draws']:,} draws after {run['tune']:,} of warm-up, at a "
        f"target acceptance of {run['target_accept']:g}"
    )


def _describe_runs(settings: Mapping[str, Any]) -> list[str]:
    # Older fits recorded only their last run.
    first_run, *later_runs = runs = settings.get("runs", [settings])
    sentences = [
        f"The No-U-Turn sampler (Hoffman & Gelman, 2014) ran {_format_run(first_run)}, with seed "
        f"{settings['seed']}."
    ]
    if (unrecorded_count := settings["attempts"] - len(runs)) > 0:
        sentences.append(f"That followed {unrecorded_count} run(s) that failed the diagnostics.")
    for run, next_run in zip(runs, later_runs, strict=False):
        action = "extended to" if next_run["extends"] else "discarded, and replaced by"
        sentences.append(
            f"That run had a maximum R-hat of {run['r_hat']:.3f}, a minimum effective sample size "
            f"of {min(run['ess_bulk'], run['ess_tail']):,.0f} and {run['divergences']} "
            f"divergences, and was {action} {_format_run(next_run)}."
        )
    return sentences


def _describe_modes(settings: Mapping[str, Any], is_converged: bool) -> list[str]:
    if subjects := settings.get("jumped"):
        return [f"Metropolis steps then moved {format_values(subjects)} between modes."]
    if not (modes := settings.get("modes")):
        return []
    sentences = []
    if modes["searched"]:
        sentences.append("The chains started from modes found by adaptive importance sampling.")
    sample = f"an independent importance sample (effective size {modes['ess']:,.0f})"
    if modes["replaced"]:
        run = settings["runs"][-1]
        reason = "disagreed with" if modes["chains_differ"] else "mixed less well than"
        sentences.append(
            f"The last run (maximum R-hat {run['r_hat']:.3f}, {run['divergences']} divergences) "
            f"{reason} {sample}, so the reported draws were resampled from that sample (Pareto k "
            f"{modes['pareto_k']:.2f})."
        )
    status_sentences = {
        ModeStatus.CONFIRMED: f"The draws agreed with {sample}." if is_converged else "",
        ModeStatus.UNCHECKED: "Importance sampling could not rule out modes that were missed.",
        ModeStatus.UNRESOLVED: "The proportions of the posterior's modes remain uncertain.",
    }
    if sentence := status_sentences.get(modes["status"]):
        sentences.append(sentence)
    return sentences
