"""Users' own models, through the public API, against plain loops."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import special

import bayes_models as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ConvergenceWarning")
SAMPLER = {
    "seed": 0,
    "draws": 100,
    "tune": 100,
    "chains": 2,
    "target_accept": 0.8,
    "progress": False,
}


class QLearning(bm.CustomModel):
    rate: Any = bm.free("logit")
    beta: Any = bm.free("log", mean=1.0)

    def initial(self, stimuli, responses):
        return [0.5] * responses

    def logits(self, state, trial, p, xp):
        return p.beta * state

    def step(self, state, trial, p, xp):
        return state + p.rate * trial.response * (trial.reward - state)


class KalmanFilter(bm.CustomModel):
    diffusion: Any = bm.free("log")
    bonus: Any = bm.free()

    def initial(self, stimuli, responses):
        return {"mean": [0.0] * responses, "variance": [1.0] * responses}

    def logits(self, state, trial, p, xp):
        return state["mean"] + p.bonus * xp.sqrt(state["variance"])

    def step(self, state, trial, p, xp):
        gain = trial.response * state["variance"] / (state["variance"] + 0.5)
        return {
            "variance": (1 - gain) * state["variance"] + p.diffusion,
            "mean": state["mean"] + gain * (trial.reward - state["mean"]),
        }


class Stateless(bm.CustomModel):
    slope: Any = bm.free()

    def initial(self, stimuli, responses):
        return []

    def logits(self, state, trial, p, xp):
        return p.slope * trial.coordinates

    def step(self, state, trial, p, xp):
        return state


class FeedbackTrace(QLearning):
    """Half of its state follows the responses, and never reaches a prediction."""

    def initial(self, stimuli, responses):
        return [0.0] * 6

    def logits(self, state, trial, p, xp):
        return p.beta * state[:, :3]

    def step(self, state, trial, p, xp):
        return state + p.rate * (xp.concatenate([trial.feedback, trial.response], 1) - state)


class SlowQLearning(QLearning):
    def logits(self, state, trial, p, xp):
        # This is the logarithm of exp(beta * state), by an operation that has no lowering.
        return xp.gammaln(xp.exp(p.beta * state) + 1) - xp.gammaln(xp.exp(p.beta * state))


def make_trials(response_count=3, **options):
    """Three ragged subjects with two sessions each, and missed responses."""
    rng = np.random.default_rng(0)
    lengths = [40, 25, 31]
    count = sum(lengths)
    answer = rng.integers(response_count, size=count)
    response = np.where(rng.random(count) < 0.5, answer, rng.integers(response_count, size=count))
    is_missed = rng.random(count) < 0.1
    table = {
        "subject": np.repeat(["a", "b", "c"], lengths),
        "session": np.concatenate([np.arange(length) >= 15 for length in lengths]) + 1,
        "stimulus": answer,
        "feedback": answer,
        "response": np.where(is_missed, np.nan, response),
        "set_size": rng.integers(1, 7, size=count),
        "contrast": rng.normal(size=count),
    }
    return bm.read_trials(pd.DataFrame(table), **options)


@pytest.fixture(scope="module")
def trials():
    trials = make_trials()
    return trials.assign(reward=np.where(trials.response == trials.feedback, 2.0, -1.0))


@pytest.fixture(scope="module")
def q_fit(trials):
    return QLearning().fit(trials, **SAMPLER)


def run_loop(trials, initial_state, predict, update, resets=False):
    """Return each trial's log-likelihood. The callbacks take the state and the trial's index."""
    key = trials.subject * 10 + resets * trials.session
    result = np.zeros(len(trials))
    for index, response in enumerate(trials.response):
        if not index or key[index] != key[index - 1]:
            state = initial_state
        result[index] = np.log(predict(state, index)[response]) if response >= 0 else 0.0
        state = update(state, index, response == np.arange(len(trials.responses)))
    return result


def run_q_learning(trials, rate, beta, lapse=0.0, resets=False):
    return run_loop(
        trials,
        np.full(3, 0.5),
        lambda q, _: (1 - lapse) * special.softmax(beta * q) + lapse / 3,
        lambda q, i, chosen: np.where(chosen, q + rate * (trials.reward[i] - q), q),
        resets,
    )


def test_q_learning_with_resets_and_lapses(trials):
    actual = QLearning(sessions="reset").log_likelihood(trials, rate=0.3, beta=2.0, lapse=0.1)
    np.testing.assert_allclose(actual, run_q_learning(trials, 0.3, 2.0, 0.1, True), rtol=1e-12)


def test_estimated_proportions_are_searched_for_modes(trials):
    for model, expected in [(QLearning(), ["rate"]), (QLearning(rate=0.3), [])]:
        parameters = model.build_parameters(trials)
        assert [parameter.name for parameter in parameters if parameter.is_timescale] == expected


def test_kalman_filter(trials):
    def update(state, i, chosen):
        mean, variance = state
        precision = 1 / variance + chosen / 0.5
        return (mean / variance + chosen * trials.reward[i] / 0.5) / precision, 1 / precision + 0.2

    def predict(state, _):
        return special.softmax(state[0] + 0.7 * np.sqrt(state[1]))

    expected = run_loop(trials, (np.zeros(3), np.ones(3)), predict, update)
    actual = KalmanFilter().log_likelihood(trials, diffusion=0.2, bonus=0.7)
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_stateless_model_of_coordinates():
    trials = make_trials(2, coordinates=["contrast", "set_size"])
    probabilities = special.softmax(0.4 * trials.table[["contrast", "set_size"]].to_numpy(), 1)
    expected = run_loop(trials, None, lambda _, i: probabilities[i], lambda *_: None)
    np.testing.assert_allclose(Stateless().log_likelihood(trials, slope=0.4), expected, rtol=1e-12)


def define_model(**methods):
    return type("Mistaken", (QLearning,), methods)()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"initial": lambda *_: "abc"}, r"Mistaken.initial must return a list of numbers"),
        ({"initial": lambda *_: None}, r"Mistaken.initial must return a list of numbers"),
        ({"logits": lambda _, s, *a: s[:, :2]}, r"Mistaken.logits .*\(run, 3\); got \(run, 2\)"),
        ({"logits": lambda _, s, *a: s[0]}, r"Mistaken.logits .*\(run, 3\); got \(3\)"),
        ({"step": lambda *_: None}, r"Mistaken.step .*returned None"),
        ({"step": lambda _, s, *a: s + s[:, :2]}, r"Mistaken.step failed .*state is \(run, 3\)"),
        ({"step": lambda _, s, *a: s if s[0, 0] > 0 else -s}, r"Mistaken.step failed"),
        ({"step": lambda _, s, t, p, xp: s * p.typo}, r"Mistaken.step failed .*typo"),
        ({"step": lambda _, s, t, *a: s * t["size"]}, r"Mistaken.step.*no column 'size'.*set_size"),
        ({"step": lambda _, s, t, *a: s * t["subject"]}, r"must hold numbers"),
        ({"step": lambda _, s, t, *a: s * t["response"]}, r"Use trial.response"),
        ({"step": lambda _, s, t, *a: s * t.coordinates}, r"needs trials with coordinates"),
        (
            {"logits": lambda _, s, t, *a: s * s[0, t["set_size"][0, 0].astype("int64")]},
            r"indexes an axis of length 3 with [3-6]",
        ),
    ],
)
def test_mistake_is_explained(trials, methods, message):
    with pytest.raises(bm.InputError, match=message):
        define_model(**methods).log_likelihood(trials, rate=0.3, beta=2.0)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda _, s, *a: {"mean": s["mean"]}, r"keys \['mean', 'variance'\]; got \['mean'\]"),
        (lambda _, s, *a: s["mean"], r"must return a dict"),
        (lambda _, s, *a: s | {"mean": s["mean"][:, :2]}, r"'mean' with shape \(run, 3\); got"),
        (lambda _, s, *a: s["typo"], r"KeyError: 'typo'.*'mean' \(run, 3\) and 'variance'"),
    ],
)
def test_mistake_in_a_state_with_named_parts_is_explained(trials, step, message):
    model = type("Mistaken", (KalmanFilter,), {"step": step})()
    with pytest.raises(bm.InputError, match=message):
        model.log_likelihood(trials, diffusion=0.2, bonus=0.7)


def normalize_by_response(self, state, trial, p, xp):
    """This is 0 / 0 on a missed trial."""
    return p.rate * state / (state * trial.response).sum(1, keepdims=True)


def test_nan_probabilities_are_explained(trials):
    model = define_model(step=normalize_by_response)
    for method in (model.simulate, model.log_likelihood):
        with pytest.raises(bm.InputError, match="probabilities are NaN"):
            method(trials, rate=0.3, beta=2.0)
    with pytest.raises(bm.InputError, match="probabilities are NaN"):
        model.fit(trials, **SAMPLER)


def test_category_of_a_continuous_stimulus_must_be_requested():
    trials = make_trials(coordinates="contrast")
    values = {"rate": 0.3, "beta": 2.0}
    with pytest.raises(bm.InputError, match=r"reads trial\.stimulus.*trial\.category"):
        define_model(logits=lambda _, s, t, *a: t.stimulus).log_likelihood(trials, **values)
    actual = define_model(logits=lambda _, s, t, *a: t.category).log_likelihood(trials, **values)
    expected = (trials.response == trials.stimulus) - np.log(np.e + 2)
    np.testing.assert_allclose(actual, expected * (trials.response >= 0), rtol=1e-12)


def test_dependence_on_responses_decides_what_is_held_out(trials, q_fit):
    trace_fit = FeedbackTrace().fit(trials, **SAMPLER)
    assert len(bm.compare({"a": trace_fit, "b": trace_fit}, holdout="trials")) == 2
    with pytest.raises(bm.InputError, match=r"\['q'\] a response changes later predictions"):
        bm.compare({"q": q_fit, "trace": trace_fit}, holdout="trials")


def test_simulated_responses_earn_their_rewards(trials):
    simulated = QLearning().simulate(trials, rate=0.3, beta=2.0, seed=0)
    assert (simulated.response != trials.response).any()
    np.testing.assert_array_equal(simulated.response < 0, trials.response < 0)
    expected = np.where(simulated.response == simulated.feedback, 2.0, -1.0)
    np.testing.assert_array_equal(simulated.reward, np.where(trials.response < 0, np.nan, expected))


def test_saved_fit_opens_with_its_class(q_fit, tmp_path):
    q_fit.save(tmp_path / "fit.nc")
    with pytest.raises(bm.InputError, match="model=QLearning"):
        bm.load(tmp_path / "fit.nc")
    restored = bm.load(tmp_path / "fit.nc", model=QLearning)
    pd.testing.assert_frame_equal(restored.states(), q_fit.states())


def test_unsupported_operation_gives_one_warning_and_right_values(trials):
    with (
        pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""),
        pytest.warns(bm.SlowModelWarning, match="gammaln") as warnings_raised,
    ):
        actual = SlowQLearning().log_likelihood(trials, rate=0.3, beta=2.0)
    assert len(warnings_raised) == 1
    np.testing.assert_allclose(actual, run_q_learning(trials, 0.3, 2.0), rtol=1e-10)


@pytest.mark.validate
def test_model_with_an_unsupported_operation_equals_its_compiled_form(trials):
    values = {"rate": 0.3, "beta": 2.0, "seed": 0}
    sampler = SAMPLER | {"draws": 500, "tune": 300}
    options = {"pooling": "complete", "beta": 1.5}
    with warnings.catch_warnings(record=True, category=bm.SlowModelWarning, action="always") as log:
        fit = SlowQLearning(**options).fit(trials, **sampler)
        check = fit.check(draws=200)
        assert len(log) == 1
        simulated = SlowQLearning().simulate(trials, **values)
    np.testing.assert_array_equal(
        simulated.response, QLearning().simulate(trials, **values).response
    )
    compiled = QLearning(**options).fit(trials, **sampler)
    np.testing.assert_allclose(fit.summary()["mean"], compiled.summary()["mean"], atol=0.02)
    np.testing.assert_allclose(
        check["predicted"], compiled.check(draws=200)["predicted"], atol=0.05
    )
