"""The summary's rows and notes for starts, correlations and unpooled subjects."""

import json

import numpy as np
import pytest
import xarray as xr

import bayes_models as bm
from bayes_models.inference.posterior import Posterior
from bayes_models.specification.bound_model import BoundModel
from bayes_models.specification.posterior_dataset import build_posterior_dataset

DESIGN = bm.designs.bernoulli(3, 30, seed=1)
TRIALS = bm.TwoChoice(start="uniform").simulate(DESIGN, theta=0.1, eta=0.3, seed=1)
DRAW_COUNT = 20


def build_fit(model, trials=TRIALS, settings=None, **fixed_draws):
    """Return a fit whose draws are the prior's, or `fixed_draws`."""
    bound_model = BoundModel(model, trials)
    draws = bound_model.hierarchy.sample_prior(DRAW_COUNT, np.random.default_rng(1)) | fixed_draws
    diverging = (("chain", "draw"), np.zeros((1, DRAW_COUNT), bool))
    tree = xr.DataTree.from_dict(
        {
            "posterior": build_posterior_dataset(bound_model, draws, 1),
            "sample_stats": xr.Dataset({"diverging": diverging}),
        }
    )
    tree.attrs["settings"] = json.dumps(settings or {})
    return bm.Fit(Posterior(bound_model, tree))


def test_starts_and_correlations_are_reported_and_saved(tmp_path):
    novice = (np.arange(DRAW_COUNT)[:, None] * 7 % DRAW_COUNT < [20, 1, 5]).astype(float)
    fit = build_fit(
        bm.TwoChoice(bias=0, correlated=True),
        novice=novice,
        novice_logit=np.full((DRAW_COUNT, 1), np.log(3)),
        correlation_logit=np.full((DRAW_COUNT, 1), np.log(4)),
    )
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.posterior.compute_effects()[2][:, -1], novice[:, 2])
    summary = loaded.summary()
    rows = summary.query("parameter == 'novice'")
    assert rows["subject"].tolist() == [None, *TRIALS.subjects]
    assert rows["mean"].tolist() == pytest.approx([0.75, 1, 0.05, 0.25])
    assert any("1 novice, 1 practised, 1 undecided" in note for note in summary.notes)
    (row,) = summary.query("parameter == 'correlation'").itertuples()
    assert (row.level, row.label, row.mean) == ("group", "theta with eta", pytest.approx(0.6))


def test_a_novice_column_is_saved(tmp_path):
    trials = TRIALS.assign(status=np.where(TRIALS.subject == 1, "novice", "practised"))
    build_fit(bm.TwoChoice(start="status"), trials).save(tmp_path / "fit.nc")
    first_states = bm.load(tmp_path / "fit.nc").states().query("n == 1 and shown")
    is_uniform = (first_states["mean"] == 0.5).groupby(first_states["subject"]).all()
    assert is_uniform.tolist() == [False, True, False]


def test_unpooled_subjects_have_no_group_rows_even_if_the_fit_holds_some():
    settings = {"start": {"chosen": "uniform", "over": "asymptote", "margin": 2.0}}
    fit = build_fit(bm.TwoChoice(start="uniform", pooling="none"), settings=settings)
    posterior = fit.idata["posterior"]
    assert "eta_group" not in posterior
    posterior["eta_group"] = posterior["eta"].mean("subject")
    summary = fit.summary()
    assert set(summary["level"]) == {"subject"}
    assert any("uniform, chosen over asymptote by 2.0" in note for note in summary.notes)
