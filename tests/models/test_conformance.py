"""What every model must do."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreted_graphs import interpreted
from model_cases import MODEL_CASES
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import toposort

import bayes_models as bm
from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.specification.bound_model import BoundModel

RATING_MODEL = "ProbabilityJudgement"
for_each_model = pytest.mark.parametrize("name", MODEL_CASES)
for_each_choice_model = pytest.mark.parametrize(
    "name", [name for name in MODEL_CASES if name != RATING_MODEL]
)


def compute_log_likelihood(name, trials, **changes):
    return MODEL_CASES[name].model.log_likelihood(trials, **MODEL_CASES[name].values | changes)


def test_every_registered_model_is_covered():
    assert set(MODEL_CLASSES) <= set(MODEL_CASES)


@for_each_choice_model
@settings(max_examples=5)
@given(seed=st.integers(0, 99))
def test_probabilities_sum_to_one_and_score_the_response(name, seed):
    case = MODEL_CASES[name]
    trials = MODEL_CASES[name].simulate_trials(seed=seed)
    table = case.model.states(trials, shown_only=True, **case.values)
    rows = table["mean"].to_numpy().reshape(len(trials), -1)
    np.testing.assert_allclose(rows.sum(1), 1, atol=1e-12)
    response_probability = rows[np.arange(len(trials)), trials.response]
    np.testing.assert_allclose(
        compute_log_likelihood(name, trials), np.log(response_probability), atol=1e-12
    )


def test_the_probabilities_of_all_rounded_answers_sum_to_one():
    frame = pd.DataFrame({"stimulus": 1, "llr": 2.0, "probability": np.arange(21) / 20})
    assert np.exp(compute_log_likelihood(RATING_MODEL, frame, lapse=0.1)).sum() == pytest.approx(
        1, abs=1e-12
    )


@for_each_model
def test_the_lowered_graph_the_scan_and_the_replay_agree(name):
    trials = MODEL_CASES[name].simulate_trials(subjects=2, trials=12)
    if name != RATING_MODEL:
        trials = trials.with_responses(np.where(np.arange(len(trials)) == 3, -1, trials.response))
    graph = MODEL_CASES[name].model.build(trials)
    (pointwise,) = graph.logp(graph.observed_RVs, sum=False)
    lowered = rewrite_graph(pointwise.sum(), include=["canonicalize"], clone=True)
    op_names = [type(node.op).__name__ for node in toposort([lowered])]
    assert (op_names.count("LogLikelihoodSumOp"), op_names.count("PointwiseLogLikelihoodOp")) == (
        1,
        0,
    )

    bound_model = BoundModel(MODEL_CASES[name].model, trials)
    draws = bound_model.hierarchy.sample_prior(1, np.random.default_rng(1))
    point = [draws["coefficient"][0], np.log(draws["spread"][0]), draws["offset"][0]]
    # Weighting by ones prevents the rewrite that replaces the scan with the kernel.
    weights = pt.dvector()
    results = []
    for total in (lowered, pointwise @ weights):
        inputs = {variable.name: variable for node in toposort([total]) for variable in node.inputs}
        variables = [inputs[variable.name] for variable in graph.value_vars]
        function = interpreted([*variables, weights], [total, *pt.grad(total, variables)])
        results.append(function(*point, np.ones(bound_model.is_scored.sum())))
    for from_kernel, from_scan in zip(*results, strict=True):
        np.testing.assert_allclose(from_kernel, from_scan, rtol=1e-8, atol=1e-9)
    replayed = sum(
        bound_model.compute_log_likelihood(
            bound_model.hierarchy.compute_subject_effects(draws, subject), subject
        ).sum()
        for subject in bound_model.subjects
    )
    assert replayed == pytest.approx(results[0][0], rel=1e-10)


@for_each_choice_model
def test_simulated_responses_follow_the_model_probabilities(name):
    case = MODEL_CASES[name]
    trials = MODEL_CASES[name].simulate_trials(subjects=8, trials=1000)
    table = case.model.states(trials, shown_only=True, **case.values)
    probability = table["mean"].to_numpy().reshape(len(trials), -1)[:, 0]
    for weight in (np.ones(len(probability)), probability - probability.mean()):
        error = weight @ ((trials.response == 0) - probability)
        assert abs(error) < 4 * np.sqrt(weight**2 @ (probability * (1 - probability)))


@pytest.mark.parametrize(
    "name", [name for name in MODEL_CASES if name not in (RATING_MODEL, "CutoffObserver")]
)
def test_relabeling_changes_nothing(name):
    case = MODEL_CASES[name]
    trials = MODEL_CASES[name].simulate_trials()
    table = trials.table.astype(
        dict.fromkeys(["subject", "stimulus", "response", "feedback", "correct_response"], object)
    )
    # Reversing the labels' order negates a bias, and nothing else.
    reordered = bm.read_trials(
        table, responses=trials.responses[::-1], stimuli=trials.stimuli[::-1]
    )
    reversed_values = {"bias": -case.values["bias"]} if "bias" in case.values else {}
    np.testing.assert_allclose(
        compute_log_likelihood(name, reordered, **reversed_values),
        compute_log_likelihood(name, trials),
        atol=1e-12,
    )

    renamed = bm.read_trials(
        table.assign(subject=table["subject"].map({"s01": "z", "s02": "m", "s03": "a"}))
    )
    by_subject = compute_log_likelihood(name, renamed).reshape(3, -1)[::-1]
    np.testing.assert_allclose(by_subject.ravel(), compute_log_likelihood(name, trials), atol=1e-12)


@for_each_model
def test_state_never_crosses_subjects(name):
    trials = MODEL_CASES[name].simulate_trials()
    ragged = trials.select((trials.table["trial"] <= 20) | (trials.subject == 1))
    expected = compute_log_likelihood(name, ragged.select(ragged.subject == 1))
    np.testing.assert_allclose(
        compute_log_likelihood(name, ragged)[ragged.subject == 1], expected, atol=1e-12
    )


@pytest.mark.parametrize(
    "name", [name for name in MODEL_CASES if hasattr(MODEL_CASES[name].model, "sessions")]
)
def test_the_state_is_initialized_for_each_session_only_on_reset(name):
    trials = MODEL_CASES[name].simulate_trials(subjects=1, sessions=2)
    start = {"start": "uniform"} if hasattr(MODEL_CASES[name].model, "start") else {}
    second = trials.session == 1
    expected = compute_log_likelihood(name, trials.select(second), **start)
    np.testing.assert_allclose(
        compute_log_likelihood(name, trials, sessions="reset", **start)[second],
        expected,
        atol=1e-12,
    )
    assert not np.allclose(compute_log_likelihood(name, trials, **start)[second], expected)


@pytest.mark.parametrize("name", ["TwoChoice", "KernelLearner", "CriterionLearning", "WinStay"])
def test_lapses_mix_in_guesses(name):
    trials = MODEL_CASES[name].simulate_trials()
    expected = 0.9 * np.exp(compute_log_likelihood(name, trials)) + 0.1 / 2
    np.testing.assert_allclose(
        np.exp(compute_log_likelihood(name, trials, lapse=0.1)), expected, atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "changes", "simpler", "values"),
    [
        ("ResponseContingent", {"error_ratio": 0}, "TwoChoice", {"bias": 0, "start": "uniform"}),
        (
            "PartialGeneralization",
            {"lambda_": 1, "eta": 0.3},
            "TwoChoice",
            {"bias": 0, "start": "uniform"},
        ),
        ("Recognition", {}, "TwoChoice", {"bias": 0}),
        ("PartialReinforcement", {}, "TwoChoice", {"bias": 0, "start": "uniform"}),
        (
            "Discrimination",
            {"coordinates": {1: 0, 2: -np.log(0.3)}},
            "TwoChoice",
            {"bias": 0, "start": "uniform"},
        ),
        (
            "KernelLearner",
            {"coordinates": {1: 0, 2: np.sqrt(-2 * np.log(0.3))}, "theta": 0.2},
            "TwoChoice",
            {"bias": 0, "start": "uniform"},
        ),
        ("CriterionLearning", {"step": 0}, "StaticChoice", {}),
        ("LearnedPrior", {"prior_weight": 0}, "StaticChoice", {}),
        ("HistoryRegression", {"response_weight": 0, "feedback_weight": 0}, "StaticChoice", {}),
        ("Drift", {}, "StaticChoice", {}),
        ("Hybrid", {"gain": 0, "choice_step": 0, "percept_eta": 0.3}, "StaticChoice", {}),
        (
            "Hybrid",
            {"gain": 0, "choice_leak": 0, "choice_step": 0.4, "percept_eta": 0.3},
            "HistoryRegression",
            {"response_weight": [0.4, 0], "feedback_weight": 0},
        ),
    ],
)
def test_special_cases_reduce_to_the_simpler_model(name, changes, simpler, values):
    trials = MODEL_CASES[simpler].simulate_trials()
    np.testing.assert_allclose(
        compute_log_likelihood(name, trials, **changes),
        compute_log_likelihood(simpler, trials, **values),
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("name", "values", "design", "expected"),
    [
        # BLR 6-8 with b = (0.4 / 0.6) * 0.5.
        (
            "TwoChoice",
            {"theta": [0.2, 0.1], "bias": 0, "eta": [0.3, 0.5]},
            {},
            [1 / (1 + 0.5 / 3), 0.3 / (1 / 3 + 0.3)],
        ),
        # BLR 31, 32 with b = 2 / 3.
        ("PartialGeneralization", {}, {}, [(1 + 0.4 * 0.4) / 1.4, 0.6 * 0.8 / (2 / 3 + 0.6)]),
        # BLR 35.
        ("Recognition", {}, {}, [0.5 / 0.65, 0.15 / 0.51, 0.15 / 0.44]),
        # BLR 39 with g = 1: feedback that is always false mirrors the rates.
        ("PartialReinforcement", {}, {"feedback": [[0, 1], [1, 0]]}, [0.3 / 1.3, 1 / 1.3]),
        # BLR 49.
        (
            "Discrimination",
            {},
            {},
            [
                np.exp(-abs(x - np.array([0, 1]))).sum()
                / np.exp(-abs(x - np.array([0, 1, 2.5, 3]))).sum()
                for x in (0, 1, 2.5, 3)
            ],
        ),
        # With rates that ignore the response, the expected operator is exact.
        ("ResponseContingent", {"error_ratio": 0}, {}, [1 / 1.2, 0.3 / (2 / 3 + 0.3)]),
    ],
)
def test_a_long_simulation_matches_the_theorem(name, values, design, expected):
    case = MODEL_CASES[name]._replace(values=MODEL_CASES[name].values | values)
    trials = case.simulate_trials(subjects=8, trials=25_000, **design)
    observed = pd.Series(trials.response == 0).groupby(trials.stimulus).mean()
    np.testing.assert_allclose(observed, expected, atol=0.008)


@for_each_model
def test_a_model_is_immutable_and_rejects_a_mistyped_option(name):
    model = MODEL_CASES[name].model
    with pytest.raises(AttributeError):
        model.pooling = "none"
    with pytest.raises(TypeError, match="poolng"):
        replace(model, poolng="none")
    with pytest.raises(bm.InputError, match="thetta"):
        compute_log_likelihood(name, MODEL_CASES[name].simulate_trials(), thetta=0.1)
    with pytest.raises(bm.InputError, match="thetta"):
        replace(model, priors={"thetta": {"mean": 0}})
