"""The recipes of docs/effects.md on real or simulated data, against independent values."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats
from scipy.special import expit, log_expit, logit

import bayes_models as bm

pytestmark = pytest.mark.validate
OPTIONS = {"seed": 1, "cores": 1, "progress": False}


def compute_d_prime(table):
    rates = (table["response"] == table["response"].cat.categories[1]).groupby(
        table["correct_response"]
    )
    return np.diff(stats.norm.ppf(rates.mean())).item()


def fit_half_life(table):
    """Return the maximum-likelihood half-life of a logistic regression on a leaky average."""
    is_right = (table["feedback"] == "right").to_numpy(float)
    signs = np.where(table["response"] == "right", 1, -1)
    stimuli = pd.get_dummies(table["x"]).to_numpy(float)

    def compute_loss(values):
        rate = expit(values[0])
        average = 0.5 + signal.lfilter([0, rate], [1, rate - 1], is_right - 0.5)
        log_odds = logit(average.clip(1e-12, 1 - 1e-12))
        return -log_expit(signs * (values[1] * log_odds + stimuli @ values[2:])).sum()

    result = optimize.minimize(compute_loss, [-2, 0.5, *np.zeros(stimuli.shape[1])])
    return np.log(0.5) / np.log(1 - expit(result.x[0]))


def test_each_mouse_adapts_to_a_block_switch_with_its_maximum_likelihood_half_life(shared):
    trials = bm.read_trials(shared / "data/tidy/ibl_mice.csv", where={"phase": "biased"})
    fit = bm.LearnedPrior(coordinates=(), form="detection", pooling="none").fit(trials, **OPTIONS)
    table = fit.estimate_means("half_life", by="subject")
    expected = [fit_half_life(rows) for _, rows in trials.table.groupby("subject")]
    print(table, expected)
    assert table["median"].tolist() == pytest.approx(expected, rel=0.03)


def test_the_sensitivity_of_the_rat_grows_as_its_observed_d_prime_does():
    trials = bm.datasets.load("rat").assign(period=np.arange(20_000) // 2500)
    fit = bm.Drift(drifting="both").fit(trials, **OPTIONS)
    actual = fit.estimate_means("d_prime", by="period")["mean"].tolist()
    expected = [compute_d_prime(rows) for _, rows in trials.table.groupby("period")]
    print(actual, expected)
    # Two standard errors of an observed d′ from 2,500 trials.
    assert actual == pytest.approx(expected, abs=0.1)
    sensitivity = fit.compute_regressors()["sensitivity"]
    assert sensitivity[-2500:].mean() > 1.3 * sensitivity[:2500].mean()


def compute_conditional_bayes_factor(fit, term, covariate=None):
    """Average a coefficient's normal density at 0, given the subjects' effects and the rest.

    `covariate` is the centered value of a between-subject term for each subject.
    """
    hierarchy = fit.posterior.bound_model.hierarchy
    posterior = fit.idata["posterior"]
    prior_sd = hierarchy.sd[list(hierarchy.names).index(term)]
    effect = term if covariate is None else term.partition(":")[0]
    x = np.ones(len(fit.trials.subjects)) if covariate is None else covariate
    spread = posterior["spread"].sel(varying=effect).to_numpy()
    deviations = posterior["offset"].sel(effect=effect).to_numpy() * spread[..., None]
    residuals = deviations + posterior["coefficient"].sel(term=term).to_numpy()[..., None] * x
    precision = x @ x / spread**2 + 1 / prior_sd**2
    densities = stats.norm.pdf(0, residuals @ x / spread**2 / precision, precision**-0.5)
    return stats.norm.pdf(0, 0, prior_sd) / densities.mean()


def assert_bayes_factor(row, expected):
    print(row, expected)
    if row["bayes_factor_is_bound"]:
        assert 3 < row["bayes_factor"] < expected
    else:
        assert row["bayes_factor"] == pytest.approx(expected, rel=0.4)


def test_payoffs_act_through_theta_in_locke(shared):
    trials = bm.read_trials(shared / "data/tidy/locke2020.csv")
    trials = trials.assign(payoff=lambda table: np.log(table.payoff_right / table.payoff_left))
    fit = bm.TwoChoice(bias="1 + payoff").fit(trials, **OPTIONS)
    table = fit.estimate_contrasts("bias", by="payoff", at={"payoff": [0, np.log(2)]})
    row = table.iloc[0]
    assert_bayes_factor(row, compute_conditional_bayes_factor(fit, "bias: payoff"))
    # By BLR 6 to 10, the mean logit of the two rates is ln θ2/θ1 plus the log odds of the stimuli.
    columns = ["subject", "payoff", "p_right", "stimulus"]
    logits = logit(
        (trials.table["response"] == "right").groupby([trials.table[c] for c in columns]).mean()
    )
    cells = logits.groupby(columns[:3]).mean().rename("logit").reset_index()
    slope = np.polyfit(cells["payoff"], cells["logit"] - logit(cells["p_right"]), 1)[0]
    print(slope * np.log(2))
    assert row["lower"] < slope * np.log(2) < row["upper"]


@pytest.fixture(scope="module")
def participants():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"subject": [f"s{number:02d}" for number in range(1, 31)]})
    table["group"] = ["control", "patient"] * 15
    table["score"] = rng.integers(0, 40, 30)
    noise = rng.normal(0, 0.35, 30)
    table["logit"] = -2 - 0.5 * (table["group"] == "patient") + 0.03 * (table["score"] - 20) + noise
    return table


@pytest.fixture(scope="module")
def group_fit(participants, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    design = bm.designs.blocked(30, 400, p=[0.3, 0.7], seed=1)
    theta = {"subject": expit(participants["logit"]).tolist()}
    simulated = bm.TwoChoice(start="uniform").simulate(design, theta=theta, eta=0.3, seed=1)
    simulated.table.to_csv(directory / "trials.csv", index=False)
    shuffled = participants.drop(columns="logit").sample(frac=1, random_state=0)
    shuffled.to_csv(directory / "participants.csv", index=False)
    trials = bm.read_trials(directory / "trials.csv", subject_table=directory / "participants.csv")
    return bm.TwoChoice(theta="1 + group + score", start="uniform").fit(trials, **OPTIONS)


def predict_theta(participants, is_patient, score):
    """Return θ from a least-squares fit to the true values."""
    covariates = [np.ones(30), participants["group"] == "patient", participants["score"]]
    coefficients = np.linalg.lstsq(np.column_stack(covariates), participants["logit"])[0]
    return expit(coefficients[0] + coefficients[1] * is_patient + coefficients[2] * score)


def test_each_groups_theta_and_their_difference_cover_the_true_values(group_fit, participants):
    expected = predict_theta(participants, np.array([0, 1]), participants["score"].mean())
    means = group_fit.estimate_means("theta", by="group")
    print(means, expected)
    assert ((means["lower"] < expected) & (expected < means["upper"])).all()
    row = group_fit.estimate_contrasts("theta", by="group").iloc[0]
    assert row["lower"] < expected[1] - expected[0] < row["upper"]
    covariate = (participants["group"] == "patient").to_numpy() - 0.5
    term = "theta: group[T.patient]"
    assert_bayes_factor(row, compute_conditional_bayes_factor(group_fit, term, covariate))


def test_theta_follows_a_score_from_a_second_file(group_fit, participants):
    means = group_fit.estimate_means("theta", by="score")
    expected = predict_theta(participants, 0.5, means["score"])
    assert ((means["lower"] < expected) & (expected < means["upper"])).all()
    row = group_fit.estimate_contrasts("theta", by="score").iloc[0]
    covariate = stats.zscore(participants["score"])
    assert_bayes_factor(row, compute_conditional_bayes_factor(group_fit, "theta: score", covariate))
