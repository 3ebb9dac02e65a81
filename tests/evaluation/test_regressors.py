import numpy as np
import pandas as pd
import pytest
from constructed_fits import construct_fit
from scipy.special import expit, logit

import bayes_models as bm


def add_misses(trials):
    return trials.with_responses(np.where(np.arange(len(trials)) % 7 == 3, -1, trials.response))


def run_operator(trials, theta, similarity):
    """Return the regressors of the linear operator from a uniform start, by a plain loop."""
    response_count = len(trials.responses)
    rows = []
    for subject in range(len(trials.subjects)):
        indices = np.flatnonzero(trials.subject == subject)
        # The probabilities for the stimulus of each of the subject's trials.
        table = np.full((len(indices), response_count), 1 / response_count)
        for position, trial in enumerate(indices):
            before = table[position].copy()
            target = np.eye(response_count)[trials.feedback[trial]]
            table += theta * similarity[indices, trial, None] * (target - table)
            change = abs(table[position] - before).sum() / 2
            rows.append([1 - before @ target, -np.log(before @ target), change, before[0]])
    return rows


@pytest.mark.parametrize("case", ["small table", "large table", "kernel", "hybrid with a kernel"])
def test_the_operator_matches_a_plain_loop_and_ignores_lapses(case):
    options = {"start": "uniform", "lapse": True}
    if "table" in case:
        design = bm.designs.bernoulli(2, 30, p=[0.5] * 2 if "small" in case else [0.2] * 5)
        model = bm.Recognition(eta=0.3, bias=0, **options)
        similarity = np.where(design.stimulus[:, None] == design.stimulus, 1, 0.3)
    else:
        design = bm.designs.concepts(bm.Concepts(1, -1, 1), 2, 30)
        model = (bm.Hybrid if "hybrid" in case else bm.KernelLearner)(width=0.8, bias=0, **options)
        x = design.table["x"].to_numpy()
        similarity = np.exp(-abs(x[:, None] - x) / 0.8)
    trials = add_misses(design.with_responses(design.feedback))
    table = construct_fit(model, trials, {"theta": logit(0.2), "lapse": -1.0}).compute_regressors()
    names = ["prediction_error", "surprise", "update_size", f"state_{trials.responses[0]}"]
    np.testing.assert_allclose(table[names], run_operator(trials, 0.2, similarity), atol=1e-6)
    assert table["response_probability"].isna().tolist() == (trials.response < 0).tolist()


class DeltaRule(bm.CustomModel):
    rate: float | str = bm.free("logit")

    def initial(self, stimuli, responses):
        return [0.5] * responses

    def logits(self, state, trial, p, xp):
        return state

    def step(self, state, trial, p, xp):
        return state + p.rate * trial.response * (trial.reward - state)

    def compute_regressors(self, state, trial, p, xp):
        error = (trial.response * (trial.reward - state)).sum(1, keepdims=True)
        return {"prediction_error": error, "value": state}


@pytest.fixture(scope="module")
def bandit_trials():
    rng = np.random.default_rng(0)
    columns = {
        "subject": "s1",
        "session": np.arange(24) // 12,
        "response": rng.choice(["a", "b", "c"], 24),
        "reward": rng.choice([-40.0, 900.0], 24),
        "value": np.arange(24),
        "email": "a@example.org",
    }
    return bm.read_trials(pd.DataFrame(columns))


@pytest.mark.parametrize(
    ("model", "term"),
    [
        (DeltaRule(sessions="reset"), "rate"),
        (bm.QLearning(initial_value=0.5, sessions="reset"), "learning_rate"),
    ],
    ids=["custom", "q-learning"],
)
def test_reward_prediction_errors_match_a_plain_loop_for_each_draw(model, term, bandit_trials):
    fit = construct_fit(model, bandit_trials, {term: 0.0}, sd=1.0)
    rates = expit(fit.idata["posterior"]["coefficient"].sel(term=term).to_numpy().ravel())
    errors = []
    values_of_b = []
    for trial, response in enumerate(bandit_trials.response):
        if trial % 12 == 0:
            values = np.full((3, len(rates)), 0.5)
        values_of_b.append(values[1].mean())
        errors.append(bandit_trials.reward[trial] - values[response])
        values[response] += rates * errors[-1]
    table = fit.compute_regressors(intervals=True)
    np.testing.assert_allclose(table["prediction_error"], np.mean(errors, 1))
    np.testing.assert_allclose(table["prediction_error_upper"], np.quantile(errors, 0.945, 1))
    np.testing.assert_allclose(table["value_b"], values_of_b)


@pytest.fixture(scope="module")
def operator_fit():
    design = bm.designs.bernoulli(3, 20)
    trials = design.with_responses(design.feedback).assign(
        onset=np.arange(60) * 2.5, surprise=1, email="a@example.org"
    )
    return construct_fit(bm.TwoChoice(start="uniform"), trials, {"theta": -1.0}, spread=0.5)


def test_the_table_has_the_users_columns_but_none_that_identifies(operator_fit):
    table = operator_fit.compute_regressors(["s03", "s02"])
    assert table["onset"].tolist() == [2.5 * row for row in [*range(40, 60), *range(20, 40)]]
    assert set(table["surprise_data"]) == {1}
    assert table["surprise"][0] == pytest.approx(np.log(2))
    assert "email" not in table
    assert "email" in operator_fit.compute_regressors(keep_columns="email")


def test_the_plot_draws_the_selected_regressor_and_subject(operator_fit):
    table = operator_fit.compute_regressors()
    axes = table.plot(regressors="update_size", subject="s02")
    assert axes.lines[0].get_ydata().tolist() == table["update_size"][20:40].tolist()
    with pytest.raises(bm.InputError, match="regressors must be among"):
        table.plot(regressors="onset")
