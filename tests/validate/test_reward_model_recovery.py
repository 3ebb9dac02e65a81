"""Model recovery among four learners. With -s it prints the tables in docs/rewards.md.

RUNS sets the number of data sets from each model on each design.
"""

import os

import numpy as np
import pytest

import bayes_models as bm

pytestmark = pytest.mark.validate

RUN_COUNT = int(os.environ.get("RUNS", "10"))
MODELS = {
    "TwoChoice": bm.TwoChoice(start="uniform"),
    "QLearning": bm.QLearning(),
    "CriterionLearning": bm.CriterionLearning(),
    "Exemplar": bm.Exemplar(),
}
# With truthful feedback, each model is right on 70% to 85% of the trials.
TRUE_VALUES = {
    "TwoChoice": {"theta": 0.1, "eta": 0.3, "bias": 0},
    "QLearning": {"learning_rate": 0.1, "inverse_temperature": 2.5, "eta": 0.3},
    "CriterionLearning": {"step": 0.15, "leak": 0.85, "eta": 0.3, "bias": 0},
    "Exemplar": {"decay": 0.9, "background": 0.5, "determinism": 1.8, "eta": 0.3, "bias": 0},
}
SIZE = {"subjects": 6, "trials": 300}
DESIGNS = {
    "stationary": bm.designs.bernoulli(**SIZE),
    "reversals": bm.designs.rewarded(
        **SIZE, reward=[[0.9, 0.1], [0.1, 0.9]], reversals=5, feedback=True
    ),
}


def recover_models(design_name):
    table = bm.recover_models(
        MODELS,
        DESIGNS[design_name],
        truths=TRUE_VALUES,
        runs=RUN_COUNT,
        seed=1,
        chains=2,
        draws=300,
        tune=200,
        progress=False,
    )
    rivals = table[table["true_model"] != table["fitted_model"]]
    rejections = (rivals["verdict"] == "worse").groupby(
        [rivals["true_model"], rivals["fitted_model"]], sort=False
    )
    print(f"\n{design_name}: ranked first\n{table.summary}")
    print(f"clearly worse than the best\n{rejections.mean().unstack()}")
    print(table["status"].value_counts(normalize=True))
    assert not (table["status"] == "failed").any(), table.notes
    return table


@pytest.mark.parametrize(("design_name", "min_rate"), [("stationary", 0.5), ("reversals", 0.7)])
def test_the_true_model_ranks_first_and_is_seldom_rejected(design_name, min_rate):
    table = recover_models(design_name)
    assert np.diag(table.summary).mean() >= min_rate
    true_rows = table[table["true_model"] == table["fitted_model"]]
    assert (true_rows["verdict"] == "worse").mean() <= 0.1
