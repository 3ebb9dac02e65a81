"""One log-density with its gradient, at the values that the data were simulated from."""

import os

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.special import logit

from bayes_models.specification.bound_model import BoundModel
from benchmarks import cases, scans, stan
from benchmarks.families import FAMILIES, LOG_LENGTHS, compute_effects
from benchmarks.timing import time_call, time_gradient

# The families' values in the peers' parameterization, in the order of `family` in families.stan.
PEER_EFFECTS = {
    "two_choice": [logit(0.1), 0.1, logit(0.3)],
    "recognition": [logit(0.1), np.log(0.2), 0],
    "kernel_learner": [logit(0.3), np.log(0.5), 0],
    "criterion": [logit(0.8), np.log(0.3), 1],
}
# Subjects, and trials for each subject.
SIZES = {
    "two_choice": [(1, 300), (40, 1000), (2, 30_000), (40, 10_000), (400, 1000), (500, 2000)],
    "recognition": [(1, 300), (20, 800), (2, 30_000)],
    "kernel_learner": [(1, 300), (11, 800), (1, 5000)],
    "criterion": [(1, 300), (40, 1000), (2, 30_000)],
}
# A PyTensor scan takes long to compile, so it runs at one size of each family.
SCAN_SIZES = {(40, 1000), (20, 800), (11, 800)}


def _time_stan(family_name, bound_model, data, effects, expected_seconds) -> float:
    subject_count = len(effects)
    if family_name == "two_choice":
        spread_count = 3 * (subject_count > 1)
        point = {
            "m": effects[0],
            "sigma": np.ones(spread_count),
            "z": np.zeros((subject_count, spread_count)),
        }
        stan_data = stan.build_two_choice_data(bound_model)
        return stan.time_gradient(family_name, stan_data, point, expected_seconds)
    stan_data = {
        "family": list(PEER_EFFECTS).index(family_name),
        "S": subject_count,
        "T": len(data["x"]),
        "M": len(LOG_LENGTHS),
        "stimulus": data["stimulus"].T + 1,
        "response": data["response"].T + 1,
        "x": data["x"].T,
        "distance": data["distance"],
    }
    return stan.time_gradient("families", stan_data, {"effect": effects}, expected_seconds)


def _time_pytensor(scan, data, effects, expected) -> float:
    symbol = pt.matrix(shape=effects.shape)
    total = scan(symbol, data, scans.PYTENSOR)
    function = pytensor.function(
        [symbol], [total, pt.grad(total, symbol)], mode="NUMBA", trust_input=True
    )
    assert np.isclose(function(effects)[0], expected)
    return time_call(lambda: function(effects))


def _time_jax(scan, data, effects, expected) -> float:
    import jax

    backend = scans.create_jax_backend()
    function = jax.jit(jax.value_and_grad(lambda point: scan(point, data, backend)))
    assert np.isclose(function(effects)[0], expected)
    return time_call(lambda: jax.block_until_ready(function(effects)))


def _time_case(family_name: str, size: tuple[int, int], seed: int) -> dict[str, float]:
    """Return the microseconds of a gradient, by implementation."""
    family = FAMILIES[family_name]
    trials = family.simulate_trials(*size, seed)
    bound_model = BoundModel(family.model, trials)
    data = scans.build_trial_arrays(trials) | {"distance": abs(LOG_LENGTHS[:, None] - LOG_LENGTHS)}
    peer_effects = np.tile(PEER_EFFECTS[family_name], (size[0], 1))
    expected = family.model.log_likelihood(trials, **family.values).sum()
    scan = getattr(scans, f"scan_{family_name}")
    effects = compute_effects(bound_model.hierarchy, family.values)
    seconds = {"ours": time_gradient(bound_model, effects)}
    seconds["Stan"] = _time_stan(family_name, bound_model, data, peer_effects, 30 * seconds["ours"])
    seconds["JAX"] = _time_jax(scan, data, peer_effects, expected)
    if size in SCAN_SIZES and seed == cases.SEEDS[0]:
        seconds["scan"] = _time_pytensor(scan, data, peer_effects, expected)
    return {name: 1e6 * value for name, value in seconds.items()}


def main() -> None:
    rows = []
    for family_name in os.environ.get("FAMILIES", " ".join(SIZES)).split():
        for size in SIZES[family_name]:
            for seed in cases.SEEDS:
                labels = {"family": family_name, "size": "x".join(map(str, size))}
                rows.append(labels | _time_case(family_name, size, seed))
                print(rows[-1], flush=True)
    table = cases.save_results("gradients", rows, ["family", "size"])
    for peer in table.columns.drop("ours"):
        table[f"{peer} / ours"] = table[peer] / table["ours"]
    cases.print_table("Microseconds for a gradient", table)
