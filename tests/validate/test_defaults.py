"""Default fits converge and recover the true values, on simulated groups and on real data."""

import numpy as np
import pytest
from scipy.special import expit, logit

import bayes_models as bm

pytestmark = pytest.mark.validate


@pytest.mark.parametrize("seed", [11, 12, 13])
@pytest.mark.parametrize("bias_sd", [0.0, 0.3])
@pytest.mark.parametrize(
    ("start", "theta"), [("asymptote", 1e-9), ("uniform", 0.02), ("asymptote", 0.2)]
)
def test_groups_of_20_by_500(start, theta, bias_sd, seed):
    rng = np.random.default_rng(seed)
    truth = {
        name: expit(rng.normal(logit(value), 0.3, 20))
        for name, value in {"theta": theta, "eta": 0.3}.items()
    }
    design = bm.designs.bernoulli(20, 500, p=0.7, seed=seed)
    trials = bm.TwoChoice(start=start).simulate(
        design, bias=rng.normal(0, bias_sd, 20), seed=seed, **truth
    )
    fit = bm.TwoChoice().fit(trials, seed=seed, progress=False)
    estimates = {name: float(fit.idata["posterior"][name].median()) for name in truth}
    attempt_count = fit.settings["attempts"]
    print(f"\n{start}, θ {theta}: {estimates}, {attempt_count} attempts. {fit.diagnostics}")
    assert estimates["eta"] == pytest.approx(np.median(truth["eta"]), abs=0.05)
    assert estimates["theta"] == pytest.approx(np.median(truth["theta"]), rel=0.35, abs=0.005)


REAL_DATA_CASES = {
    "locke": ("locke2020", None, bm.TwoChoice()),
    "locke payoffs": ("locke2020", None, bm.TwoChoice(bias="1 + log(payoff_right / payoff_left)")),
    "morey": ("morey_absid", "subject <= 's020'", bm.Recognition(coordinates="log(length_mm)")),
    "weather": ("bids_ds002_weather", {"task": "probabilistic"}, bm.PartialReinforcement()),
    "rat": ("akrami_rat", None, bm.Discrimination(coordinates=["x", "y"])),
    "norton cut-off": ("norton2019", None, bm.CutoffObserver()),
    "norton kernel": ("norton2019", None, bm.KernelLearner()),
    "markant cut-off": ("markant2014", "subject <= 's10'", bm.CutoffObserver(axis="free")),
    "markant kernel": ("markant2014", "subject <= 's10'", bm.KernelLearner()),
    "crossley": ("crossley_unlearn", "subject <= 's10' and phase == 'learn'", bm.KernelLearner()),
    "kong": ("kong2024_boxes", None, bm.ProbabilityJudgement()),
}


@pytest.mark.parametrize("name", REAL_DATA_CASES)
def test_real_data(shared, name):
    dataset_name, where, model = REAL_DATA_CASES[name]
    fit = model.fit(
        bm.read_trials(shared / "data" / "tidy" / f"{dataset_name}.csv", where=where),
        seed=7,
        progress=False,
    )
    print(
        f"\n{name}: {fit.settings['attempts']} attempts, {fit.settings['sampling_seconds']:.0f} s. "
        f"{fit.diagnostics}"
    )
    assert fit.diagnostics.converged
