"""Evaluate the closed-form reference cases through the public names of `theory` alone."""

import math
from collections.abc import Callable

import numpy as np

from bayes_models import theory


def plain(value):
    """Convert arrays to nested lists of floats, with None for NaN."""
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    array = np.asarray(value, dtype=float)
    return np.where(np.isnan(array), None, array).tolist()


def assert_matches(result, case):
    """Compare `result` with the case's expected values, at the reference file's tolerance."""
    tolerance = 1e-6 if case.get("note", "").startswith("needs_log_domain") else 1e-9

    def compare_values(actual, expected, path):
        if isinstance(expected, dict):
            for key in expected:
                compare_values(actual[key], expected[key], f"{path}.{key}")
        elif isinstance(expected, list):
            assert len(actual) == len(expected), f"{path}: expected {len(expected)} entries"
            for index, pair in enumerate(zip(actual, expected, strict=True)):
                compare_values(*pair, f"{path}[{index}]")
        else:
            assert _is_close(actual, expected, tolerance), f"{path}: {actual} != {expected}"

    compare_values(result, case["expected"], case["id"])


def _is_close(actual, expected, tolerance):
    if actual is None or expected is None:
        return actual is expected
    actual = float(actual)
    expected = float(expected)
    if math.isinf(expected):
        return actual == expected
    return abs(actual - expected) <= (tolerance * abs(expected) if expected else 1e-12)


def _build_operator(inputs):
    model = inputs["model"]
    extra_arguments = {
        "partial_generalization": [model.get("lambda")],
        "partial_reinforcement": [inputs.get("Pi")],
        "discrimination": [model.get("correct")],
    }
    constructor = getattr(theory, model["name"])
    return constructor(model["theta"], model["eta"], *extra_arguments.get(model["name"], []))


def _build_concepts(inputs):
    return theory.Concepts(inputs["mean1"], inputs["mean2"], inputs["cov"])


def _convert_response_classes(classes):
    return dict(zip(("Q", "mean", "variance", "alpha_prime"), classes, strict=True))


def _evaluate_bernoulli(inputs):
    schedule = (_build_operator(inputs), inputs["P"])
    initial = inputs["model"]["initial"]
    return {
        "asymptote": theory.asymptote(*schedule, initial),
        "kappa": theory.convergence_rate(*schedule),
        "half_life": theory.half_life(*schedule),
        "curve": theory.learning_curve(*schedule, inputs["n"], initial),
        "variance": theory.stationary_variance(*schedule),
        "lag_effect": theory.lag_effect(*schedule, inputs["lags"]),
    }


def _evaluate_two_choice_forms(inputs):
    schedule = (theory.two_choice(inputs["theta"], inputs["eta"]), inputs["P"])
    state = theory.asymptote(*schedule)
    stimulus_pairs = [(0, 0), (1, 0), (0, 1), (1, 1)]
    scaled_variance = theory.proportion_variance(*schedule)
    return {
        "b": theory.response_bias(inputs["theta"], inputs["P"]),
        "p": state[0, 0],
        "q": state[1, 0],
        "iso_sensitivity": theory.sensitivity_index(state),
        "iso_bias": theory.bias_index(state),
        "cells": [
            theory.state_after(*schedule, [previous])[current, 0]
            for previous, current in stimulus_pairs
        ],
        "eq13": [theory.sequence_frequency(*schedule, pair)[0] for pair in stimulus_pairs],
        "eq14": theory.sequence_frequency(*schedule, [0, 0, 0])[0],
        "cov_pq": theory.stationary_covariance(*schedule)[0, 0, 1, 0],
        "n_var_p_hat": scaled_variance[0, 0],
        "n_var_q_hat": scaled_variance[1, 0],
    }


def _evaluate_periodic(inputs):
    initial = inputs["model"]["initial"]
    cycle = theory.repeated_block(_build_operator(inputs), inputs["block"], initial)
    return {"orbit": cycle.orbit, "block_mean": cycle.mean, "block_variance": cycle.variance}


def _evaluate_markov(inputs):
    initial = inputs["model"]["initial"]
    return theory.markov_asymptote(_build_operator(inputs), inputs["transition"], initial)._asdict()


def _evaluate_moment_estimates(inputs):
    estimates = theory.moment_estimates(inputs["stimuli"], inputs["responses"])
    p_hat, q_hat = estimates.proportions
    other_fields = {name: getattr(estimates, name) for name in ("cells", "theta", "phi", "eta")}
    return {"p_hat": p_hat, "q_hat": q_hat, **other_fields}


def _evaluate_choice_inversion(inputs):
    return theory.invert_choice_model(inputs["confusion"], inputs["P"])._asdict()


def _evaluate_expected_operator(inputs):
    root = theory.approximate_contingent_asymptote(inputs["theta"], inputs["phi"], inputs["P"])
    return {"p": root.state[0, 0], "q": root.state[1, 0], "b": root.b}


def _evaluate_ordering(inputs):
    task = (inputs["presentations"], inputs["target"])
    correct = theory.ordering_correct(*task)
    eta = theory.ordering_similarity(*task, inputs["rho"])
    limit = theory.psychometric_function(inputs["theta"], eta, correct, inputs["P"])
    return {"correct": correct, "eta": eta, "asymptote": limit}


def _evaluate_concepts(inputs):
    concepts = _build_concepts(inputs)
    return {
        **{name: getattr(concepts, name) for name in ("alpha", "d_prime", "weights", "intercept")},
        "L": concepts.log_likelihood_ratio(inputs["points"]),
        "beta": concepts.distance(inputs["direction"]),
    }


def _evaluate_alpha_prime(inputs):
    noise = inputs.get("tau", 0.0)
    classes = theory.alpha_prime(inputs["alpha"], inputs["P"], inputs["a"], noise, inputs["rule"])
    return _convert_response_classes(classes)


def _evaluate_alpha_prime_sample(inputs):
    return _convert_response_classes(theory.observed_alpha_prime(inputs["x"], inputs["responses"]))


def _evaluate_equal_spread(inputs):
    cutoffs = theory.equal_spread_cutoffs(inputs["alpha"], inputs["P"])
    return {"a": cutoffs[np.nanargmin(abs(cutoffs))]}


def _evaluate_sllr(inputs):
    objective = theory.sllr_moments(inputs["alpha"], inputs["P"])
    subjective = theory.sllr_moments(inputs["alpha"], inputs["P"], inputs["lambda"], inputs["mu"])
    return {
        **subjective._asdict(),
        "bllr_mean": objective.total_mean,
        "bllr_variance": objective.total_variance,
    }


def _evaluate_kernel_asymptote(inputs):
    learner = (_build_concepts(inputs), inputs["H"], inputs["theta"])
    points = inputs["points"]
    p = inputs["P"]
    limit = theory.kernel_asymptote(*learner, points, p)
    law = theory.kernel_law(*learner, p)
    return {
        **dict(zip(("logit", "p", "kappa", "variance"), limit, strict=True)),
        "curve": theory.kernel_learning_curve(*learner, points, inputs["n"], p, inputs["initial"]),
        "lambda": law.lambda_,
        "mu": law.mu,
    }


def _wrap_evaluator(evaluator):
    return lambda inputs: plain(evaluator(inputs))


EVALUATORS: dict[str, Callable[[dict], dict]] = {
    evaluator.__name__.removeprefix("_evaluate_"): _wrap_evaluator(evaluator)
    for evaluator in (
        _evaluate_bernoulli,
        _evaluate_two_choice_forms,
        _evaluate_periodic,
        _evaluate_markov,
        _evaluate_moment_estimates,
        _evaluate_choice_inversion,
        _evaluate_expected_operator,
        _evaluate_ordering,
        _evaluate_concepts,
        _evaluate_alpha_prime,
        _evaluate_alpha_prime_sample,
        _evaluate_equal_spread,
        _evaluate_sllr,
        _evaluate_kernel_asymptote,
    )
}
