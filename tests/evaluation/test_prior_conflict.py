"""The summary's marks for a conflict of prior and data, on constructed draws."""

import numpy as np
import pytest
import xarray as xr

import bayes_models as bm
from bayes_models.evaluation.prior_conflict import CONFLICT, find_prior_conflicts
from bayes_models.inference.posterior import Posterior
from bayes_models.specification import posterior_dataset
from bayes_models.specification.bound_model import BoundModel

DRAW_COUNT = 200


def build_posterior(model, subject_count, variable_name, index, mean, sd=0.1):
    """Return prior draws, but for one entry with `mean` and `sd` in units of its prior."""
    design = bm.designs.bernoulli(subject_count, 20, sessions=2, seed=1)
    trials = design.with_responses(design.stimulus).assign(
        payoff=design.session, age=design.subject
    )
    bound_model = BoundModel(model, trials)
    hierarchy = bound_model.hierarchy
    rng = np.random.default_rng(1)
    draws = hierarchy.sample_prior(DRAW_COUNT, rng)
    prior = hierarchy.priors[variable_name]
    standardized = np.array(prior.standardize(draws[variable_name]))
    standardized[:, *index] = rng.normal(mean, sd, DRAW_COUNT)
    draws[variable_name] = prior.unstandardize(standardized)
    groups = {
        "posterior": posterior_dataset.build_posterior_dataset(bound_model, draws, 2),
        "sample_stats": xr.Dataset({"diverging": ("draw", [False])}),
    }
    tree = xr.DataTree.from_dict(groups)
    tree.attrs["settings"] = "{}"
    return Posterior(bound_model, tree)


def get_marked_elements(posterior):
    masks = find_prior_conflicts(posterior).masks
    return {name: np.flatnonzero(mask).tolist() for name, mask in masks.items() if mask.any()}


@pytest.mark.parametrize(
    ("options", "subject_count", "variable_name", "index", "expected"),
    [
        ({}, 3, "coefficient", [0], {"eta_group": [0]}),
        ({}, 3, "spread", [1], {"spread": [1]}),
        ({"bias": "1 + age"}, 3, "coefficient", [2], {"bias_contrast_group": [0]}),
        ({"pooling": "none"}, 3, "offset", [2, 1], {"bias": [2]}),
        ({}, 1, "coefficient", [0], {"eta": [0]}),
        (
            {"bias": "1 + payoff"},
            3,
            "coefficient",
            [2],
            {"bias_group": [0, 1], "bias_slope_group": [0]},
        ),
    ],
)
def test_only_the_conflicting_elements_are_marked(
    options, subject_count, variable_name, index, expected
):
    model = bm.StaticChoice(**options)
    posterior = build_posterior(model, subject_count, variable_name, index, mean=4)
    assert get_marked_elements(posterior) == expected


@pytest.mark.parametrize(("prior_z_score", "expected"), [(2.6, False), (-3.4, True)])
@pytest.mark.parametrize("standard_error", [0.1, 0.9])
def test_the_criterion_is_the_prior_predictive_z_score(prior_z_score, standard_error, expected):
    # The conjugate posterior of a standard normal prior and one normal observation.
    observation = prior_z_score * np.hypot(1, standard_error)
    weight = 1 / (1 + standard_error**2)
    posterior = build_posterior(
        bm.StaticChoice(), 1, "coefficient", [1], weight * observation, np.sqrt(1 - weight)
    )
    assert bool(get_marked_elements(posterior)) == expected


def test_the_summary_marks_the_row_and_gives_the_remedy():
    summary = bm.Fit(build_posterior(bm.StaticChoice(), 3, "coefficient", [1], mean=4)).summary()
    marked_rows = summary.loc[summary["note"] == CONFLICT, ["level", "parameter"]]
    assert marked_rows.to_numpy().tolist() == [["group", "bias"]]
    assert "prior of 'bias'" in str(summary)
    assert "priors='wide'" in str(summary)
