import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import bayes_models as bm

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("BAYES_MODELS_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """The directory of real data sets, which are not ours to redistribute."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("BAYES_MODELS_REQUIRE_DATA"):
            pytest.fail(f"The real data sets are required here but are not in {SHARED}.")
        pytest.skip(f"The real data sets are not in {SHARED}; set BAYES_MODELS_SHARED.")
    return SHARED


@pytest.fixture
def small_studies(monkeypatch):
    """Make every study do one short run, in this process."""
    with ThreadPoolExecutor(1) as executor:
        overrides = {"runs": 1, "draws": 50, "tune": 60, "chains": 1, "progress": False}

        def run_study(study, *arguments, **options):
            options = {"executor": executor} | options | overrides
            if study.__name__ == "plan_design":
                options |= {"subjects": [2], "trials": [60], "holdout": "trials"}
            if study.__name__ == "recover_models":
                first_models = dict(islice(arguments[0].items(), 2))
                arguments = (first_models, *arguments[1:])
                options["holdout"] = "trials"
            return study(*arguments, **options)

        for name in ("recover", "recover_models", "plan_design"):
            monkeypatch.setattr(bm, name, partial(run_study, getattr(bm, name)))
        yield


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def learners():
    """8 x 300 trials at two values of P."""
    design = bm.designs.blocked(8, 300, p=[0.3, 0.7], stimuli=["left", "right"], seed=2)
    return bm.TwoChoice(start="uniform").simulate(design, theta=[0.2, 0.1], eta=0.3, seed=2)


@pytest.fixture(scope="session")
def learning_fit(learners):
    return bm.TwoChoice().fit(learners, seed=1, progress=False)


@pytest.fixture(scope="session")
def static_fit(learners):
    return bm.StaticChoice(bias="1").fit(learners, seed=1, progress=False)
