"""Evaluate the reference cases and fits, through the public API alone."""

import numpy as np
import pandas as pd
from reference_theory import EVALUATORS, plain

import bayes_models as bm

LINEAR_MODELS = {
    "two_choice": bm.TwoChoice,
    "contingent": bm.ResponseContingent,
    "partial_generalization": bm.PartialGeneralization,
    "recognition": bm.Recognition,
    "partial_reinforcement": bm.PartialReinforcement,
    "discrimination": bm.Discrimination,
}


def evaluate_case(case):
    """The outputs of any case in the form of reference/values.json."""
    evaluator = (EVALUATORS | _SEQUENCE_EVALUATORS)[case["kind"]]
    return plain(evaluator(case["input"]))


def _build_trials(columns, stimulus_count, response_count):
    stimuli = {"stimuli": range(stimulus_count)} if stimulus_count else {}
    frame = pd.DataFrame(
        {name: pd.Series(values, dtype=object) for name, values in columns.items()}
    )
    return bm.read_trials(frame, feedback="feedback", responses=range(response_count), **stimuli)


def _select_reported_rows(rows, inputs):
    return rows[np.array(inputs["report"]) - 1] if "report" in inputs else rows


def _evaluate_linear_trials(inputs):
    values = dict(inputs["model"])
    model_name = values.pop("name")
    start = values.pop("initial")
    stimuli = inputs["stimuli"]
    correct = values.pop("correct", range(len(start)))
    feedback = inputs.get("feedback") or [correct[k] for k in stimuli]
    if "lambda" in values:
        values["lambda_"] = values.pop("lambda")
    # A last trial with no response and no feedback shows the final state.
    columns = {
        "stimulus": [*stimuli, 0],
        "response": [*inputs["responses"], None],
        "feedback": [*feedback, None],
    }
    trials = _build_trials(columns, *np.shape(start))
    model = LINEAR_MODELS[model_name](start=start)
    states = model.states(trials, **values)["mean"].to_numpy().reshape(-1, *np.shape(start))
    return {
        "prob": _select_reported_rows(states[np.arange(len(stimuli)), stimuli], inputs),
        "loglik": model.log_likelihood(trials, **values).sum(),
        "final": states[-1],
    }


def _evaluate_kernel_trials(inputs):
    # In these coordinates the kernel is isotropic, with width 1.
    points = (
        np.array([*inputs["points"], *inputs["probes"]])
        @ np.linalg.inv(np.linalg.cholesky(inputs["H"])).T
    )
    missing_values = [None] * len(inputs["probes"])
    names = ["x", *(f"x{n}" for n in range(1, points.shape[1]))]
    columns = {
        "response": inputs["responses"] + missing_values,
        "feedback": inputs["feedback"] + missing_values,
    }
    trials = _build_trials(
        columns | dict(zip(names, points.T, strict=True)), 0, len(inputs["theta"])
    )
    model = bm.KernelLearner(
        coordinates=names,
        similarity="gaussian",
        start=inputs["initial"],
        theta=inputs["theta"],
        width=1,
    )
    rows = model.states(trials)["mean"].to_numpy().reshape(len(points), -1)
    trial_count = len(inputs["points"])
    return {
        "prob": _select_reported_rows(rows[:trial_count], inputs),
        "loglik": model.log_likelihood(trials).sum(),
        "probe_prob": rows[trial_count:],
    }


def _evaluate_criterion_trials(inputs):
    frame = pd.DataFrame(
        {
            "stimulus": inputs["stimuli"],
            "response": inputs["responses"],
            "delivered": inputs["rewarded"],
        }
    )
    trials = bm.read_trials(
        frame, feedback=None, responses=[0, 1], stimuli=range(len(inputs["means"]))
    )
    model = bm.CriterionLearning(link="probit", reward="delivered")
    values = {name: inputs[name] for name in ("means", "step", "leak")}
    return {"loglik": model.log_likelihood(trials, **values).sum()}


_SEQUENCE_EVALUATORS = {
    "trials": _evaluate_linear_trials,
    "kernel_trials": _evaluate_kernel_trials,
    "criterion_trials": _evaluate_criterion_trials,
}


def evaluate_fit(entry, csv_path):
    """The log-likelihood of an entry of reference/fits.json, at its fixed parameters."""
    spec = entry["model"]
    parameters = entry["fixed"]["params"]
    frame = pd.read_csv(csv_path)
    frame = frame[frame["subject"] == entry["subject"]]
    frame = frame.query(spec["row_filter"]) if spec["row_filter"] else frame
    if "responses" not in spec:
        values = {
            "lambda_": parameters["lambda"],
            "mu": parameters["mu"],
            "sigma": parameters["sigma"],
        }
        return float(bm.ProbabilityJudgement(resolution=0).log_likelihood(frame, **values).sum())
    labels = spec["responses"]
    columns = spec["stimulus_columns"]
    options = {"start": spec["start"], "sessions": spec["sessions"]}

    def select_by_label(prefix):
        return {label: parameters[f"{prefix}_{label}"] for label in labels}

    if spec["rates"] == "by_feedback_and_response":
        values = {"theta": {label: select_by_label(f"theta_{label}") for label in labels}}
    else:
        values = {
            "theta": parameters["theta"] if spec["rates"] == "shared" else select_by_label("theta")
        }
    stimulus = frame.groupby(columns).ngroup() if columns != ["stimulus"] else frame["stimulus"]
    if spec["similarity"] == "by_presented":
        model_class = bm.TwoChoice
        values["eta"] = select_by_label("eta")
        if spec.get("partial_generalization"):
            model_class = bm.PartialGeneralization
            values["lambda_"] = select_by_label("lambda")
        elif spec["rates"] == "by_feedback_and_response":
            model_class = bm.ResponseContingent
    elif spec["similarity"] == "constant":
        model_class = bm.PartialReinforcement
        values["eta"] = parameters["eta"]
    else:
        model_class = bm.Discrimination if stimulus.nunique() <= 50 else bm.KernelLearner
        coordinates = [
            f"log({name})" if spec.get("transform") == "log" else name for name in columns
        ]
        options |= {"similarity": spec["similarity"], "coordinates": coordinates}
        values["width"] = parameters["width"]
    trials = bm.read_trials(
        frame.assign(stimulus=stimulus), responses=labels, feedback="feedback", trial=None
    )
    return float(model_class(**options).log_likelihood(trials, **values).sum())
