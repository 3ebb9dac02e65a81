"""Default fits converge on data from each model's own prior. MODEL=TwoChoice selects one model."""

import os
import warnings
from statistics import median

import loky
import pytest
from validation_designs import DESIGNS, SELECTED_MODELS

from bayes_models.models.registry import MODEL_CLASSES

pytestmark = pytest.mark.validate

RUN_COUNT = int(os.environ.get("RUNS", "20"))


@pytest.mark.parametrize("name", SELECTED_MODELS)
def test_groups_from_the_prior(name):
    model = MODEL_CLASSES[name]()
    design = DESIGNS[name](subjects=20, trials=500)

    def fit_prior_draw(seed):
        trials = model.simulate(design, "prior", seed=seed)
        with warnings.catch_warnings(action="ignore"):
            fit = model.fit(trials, seed=seed + 100, cores=1, progress=False)
        return fit.diagnostics, fit.settings

    results = list(loky.get_reusable_executor().map(fit_prior_draw, range(RUN_COUNT)))
    converged_settings = [settings for diagnostics, settings in results if diagnostics.converged]
    first_attempt_count = sum(settings["attempts"] == 1 for settings in converged_settings)
    statuses = [settings["modes"]["status"] for settings in converged_settings]
    cells = [
        f"`{name}`",
        RUN_COUNT,
        len(converged_settings),
        first_attempt_count,
        statuses.count("resampled"),
        statuses.count("unchecked"),
        f"{median(settings['sampling_seconds'] for _, settings in results):.0f}",
    ]
    print("\n|", " | ".join(map(str, cells)), "|", flush=True)
    for seed, (diagnostics, settings) in enumerate(results):
        if settings["attempts"] > 1 or not diagnostics.converged:
            print(f"  seed {seed}: {diagnostics} {settings['modes']} {settings['runs']}")
    assert len(converged_settings) >= 0.95 * RUN_COUNT
    assert first_attempt_count >= 0.8 * RUN_COUNT
