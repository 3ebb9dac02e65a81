"""Each method for reporting a fit runs on every model, after saving and loading."""

import arviz as az
import numpy as np
import pytest
from constructed_fits import construct_fit
from model_cases import MODEL_CASES

import bayes_models as bm

pytestmark = pytest.mark.validate


@pytest.mark.parametrize("name", MODEL_CASES)
def test_a_loaded_fit_gives_means_predictions_regressors_and_a_tree(name, tmp_path):
    case = MODEL_CASES[name]
    trials = case.simulate_trials(subjects=4, trials=60)
    trials = trials.assign(group=np.where(trials.subject < 2, "a", "b"))
    parameter = case.model.priors_for(trials)["parameter"][0]
    options = {parameter: "1 + group", "lapse": True}
    if hasattr(case.model, "start") and "auto" in repr(type(case.model)().start):
        options["start"] = "auto"
    model = case.model.with_values(options)
    construct_fit(model, trials, {}, sd=0.2, spread=0.1, draw_count=200).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc", model=model)
    predicts_choices = fit.posterior.bound_model.predicts_choices

    means = fit.estimate_means(parameter, by="group")
    contrasts = fit.estimate_contrasts(parameter, by="group")
    first, second = np.split(means["mean"].to_numpy(), 2)
    assert np.isfinite(first).all()
    np.testing.assert_allclose(contrasts["mean"], second - first, atol=1e-12)
    if predicts_choices and len(trials.responses) == 2 and len(trials.stimuli) > 1:
        assert np.isfinite(fit.estimate_means("d_prime")["mean"]).all()
    try:
        assert (fit.estimate_means("half_life", by="subject")["lower"] > 0).all()
    except bm.InputError:
        stateless_names = {"CutoffObserver", "ProbabilityJudgement", "StaticChoice", "Drift"}
        assert name in {*stateless_names, "HistoryRegression", "WinStay"}

    predictions = fit.predict(draws=20)
    if predicts_choices:
        np.testing.assert_allclose(predictions.groupby(["subject", "n"])["mean"].sum(), 1)
    regressors = fit.compute_regressors()
    assert np.isfinite(regressors[regressors.attrs["regressors"]]).all(axis=None)
    tree = fit.to_arviz()
    (log_likelihood,) = tree["log_likelihood"].values()
    values = np.exp(log_likelihood) if predicts_choices else log_likelihood
    column = "response_probability" if predicts_choices else "log_likelihood"
    np.testing.assert_allclose(values.mean(["chain", "draw"]), regressors[column], atol=1e-8)
    # The sensitivity of a constant, such as the diagonal of η, is 0 / 0.
    with np.errstate(invalid="ignore"):
        assert np.isfinite(az.psense(tree)["lapse_group"]).all()
    for table in (means, contrasts, predictions, regressors):
        assert np.ravel(table.plot())[0].has_data()
