"""QLearning against HSSM and Stan: minimum ESS per second on one delta-rule posterior.

The package is timed over a whole default fit. A peer is timed after its warm-up only, and is
charged for the package's share of warm-up at that same speed. Its rate therefore does not depend on
PEER_DRAWS, which shortens its runs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import expit, logit

import bayes_models as bm
from benchmarks import cases, stan
from benchmarks.sampling import DRAW_COUNT, TUNE_COUNT, compute_gaps

PEER_DRAW_COUNT = min(int(os.environ.get("PEER_DRAWS", DRAW_COUNT)), DRAW_COUNT)
PEER_TUNE_COUNT = min(PEER_DRAW_COUNT, TUNE_COUNT)
# HSSM needs an older NumPy than this package does.
HSSM_ENVIRONMENT = Path(os.environ.get("HSSM_ENVIRONMENT", cases.RESULTS_DIRECTORY / "hssm"))
HSSM_REQUIREMENTS = ("hssm==0.5.*", "nutpie")
# From this many trials a subject on, the centered parameterization mixes faster.
MIN_CENTERED_TRIAL_COUNT = 500


def _simulate_trials(case, seed):
    subject_count, trial_count = map(int, case.split("x"))
    rng = np.random.default_rng(seed)
    design = bm.designs.rewarded(
        subject_count, trial_count, [0.75, 0.25], seed, reversals=trial_count // 50
    )
    return bm.QLearning().simulate(
        design,
        seed=seed,
        learning_rate=expit(rng.normal(-1, 0.6, subject_count)),
        inverse_temperature=np.exp(rng.normal(1.4, 0.4, subject_count)),
    )


def _stack_variables(mu, sigma, effect):
    """Return (variable, chain, draw) from arrays of (chain, draw, ...), on the link scale."""
    columns = [np.reshape(values, (*np.shape(mu)[:2], -1)) for values in (mu, sigma, effect)]
    return np.moveaxis(np.concatenate(columns, -1), -1, 0)


def _sample_package(trials, seed):
    options = {"seed": seed, "cores": cases.CORE_COUNT, "progress": False}
    # This compiles the kernels, which is not timed for the peers either.
    _ = bm.QLearning().log_likelihood(trials, learning_rate=0.3, inverse_temperature=3)
    _ = bm.QLearning().build(trials)
    start_time = time.perf_counter()
    fit = bm.QLearning().fit(trials, **options)
    seconds = time.perf_counter() - start_time
    posterior = fit.idata["posterior"]
    effects = [logit(posterior["learning_rate"]), np.log(posterior["inverse_temperature"])]
    draws = _stack_variables(posterior["coefficient"], posterior["spread"], np.stack(effects, 2))
    return fit, seconds, draws


def _build_data(fit, is_centered):
    trials = fit.trials
    hierarchy = fit.posterior.bound_model.hierarchy
    subject_count = len(trials.subjects)
    return {
        "S": subject_count,
        "T": len(trials) // subject_count,
        "response": trials.response.reshape(subject_count, -1).tolist(),
        "reward": trials.reward.reshape(subject_count, -1).tolist(),
        "prior_mean": hierarchy.mean.tolist(),
        "prior_sd": hierarchy.sd.tolist(),
        "prior_spread": hierarchy.spread_scale.tolist(),
        "centered": int(is_centered),
    }


def _get_initial_values(fit):
    """The peers start at the group's posterior mean, as hBayesDM's do near it."""
    mean = fit.idata["posterior"].to_dataset().mean(("chain", "draw"))
    return {"mu": mean["coefficient"].values.tolist(), "sigma": mean["spread"].values.tolist()}


def _sample_stan(fit, seed, is_centered):
    data = _build_data(fit, is_centered)
    initial_values = _get_initial_values(fit)
    initial_values["z"] = np.outer(initial_values["mu"], np.ones(data["S"])) * is_centered
    stan_fit = stan.sample_chains(
        "delta_rule", data, initial_values, PEER_TUNE_COUNT, PEER_DRAW_COUNT, seed
    )
    seconds = [
        float(match)
        for path in stan_fit.stdout_files
        for match in re.findall(r"(\S+) seconds \(Sampling\)", Path(path).read_text())
    ]
    variables = [
        stan_fit.stan_variable(name).reshape(cases.CORE_COUNT, PEER_DRAW_COUNT, -1)
        for name in ("mu", "sigma", "effect")
    ]
    return np.mean(seconds), _stack_variables(*variables)


@cache
def _install_hssm():
    """Return the interpreter of an environment with HSSM, which is created if it is missing."""
    python = HSSM_ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", HSSM_ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *HSSM_REQUIREMENTS], check=True)
    return python


def _sample_hssm(fit, seed, sampler):
    """A process for each chain, so that the chains do not share an interpreter."""
    trial_count = len(fit.trials) // len(fit.trials.subjects)
    settings = {
        "data": _build_data(fit, trial_count >= MIN_CENTERED_TRIAL_COUNT),
        "sampler": sampler,
        "start": _get_initial_values(fit),
        "tune": PEER_TUNE_COUNT,
        "draws": PEER_DRAW_COUNT,
    }
    command = [_install_hssm(), "-P", "-Wignore", Path(__file__).with_name("hssm_chain.py")]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as executor:
        input_path = Path(directory) / "input.json"
        input_path.write_text(json.dumps(settings))

        def run_chain(chain_seed):
            output_path = Path(directory) / f"{chain_seed}.npz"
            subprocess.run([*command, input_path, str(chain_seed), output_path], check=True)
            with np.load(output_path) as arrays:
                return dict(arrays)

        seeds = range(seed * cases.CORE_COUNT, (seed + 1) * cases.CORE_COUNT)
        chains = list(executor.map(run_chain, seeds))
    variables = ([chain[name] for chain in chains] for name in ("mu", "sigma", "effect"))
    return np.mean([chain["seconds"] for chain in chains]), _stack_variables(*variables)


PEERS = {
    "hssm": partial(_sample_hssm, sampler="numpyro"),
    "hssm-nutpie": partial(_sample_hssm, sampler="nutpie"),
    "stan": partial(_sample_stan, is_centered=False),
    "stan-centered": partial(_sample_stan, is_centered=True),
}


def _compute_min_ess(draws):
    """Return the minimum over variables of the smaller of bulk and tail ESS.

    A minimum of noisy estimates is lower for fewer draws, so all samplers' draws are cut into
    blocks of the peers' shape, whose minima are summed.
    """
    blocks = [
        draws[:, chain : chain + cases.CORE_COUNT, start : start + PEER_DRAW_COUNT]
        for chain in range(0, draws.shape[1], cases.CORE_COUNT)
        for start in range(0, draws.shape[2] - PEER_DRAW_COUNT + 1, PEER_DRAW_COUNT)
    ]
    minima = [
        min(
            array_stats.ess(block, method="bulk").min(),
            array_stats.ess(block, method="tail", prob=(0.05, 0.95)).min(),
        )
        for block in blocks
    ]
    return np.mean(minima) * draws.size / blocks[0].size


def _compute_statistics(seconds, draws, reference_draws):
    min_ess = _compute_min_ess(draws)
    sd_ratios = draws.std((1, 2)) / reference_draws.std((1, 2))
    return {
        "seconds": seconds,
        "minimum ESS": min_ess,
        "ESS/s": min_ess / seconds,
        "R-hat": array_stats.rhat(draws).max(),
        **compute_gaps(draws, reference_draws),
        "median sd ratio": np.median(sd_ratios),
    }


def main() -> None:
    peers = cases.select_peers(PEERS)
    rows = []
    for case in os.environ.get("REWARD_CASES", "20x100 40x1000").split():
        for seed in cases.SEEDS:
            fit, seconds, reference_draws = _sample_package(_simulate_trials(case, seed), seed)
            draws = reference_draws
            for name in ["ours", *peers]:
                if name != "ours":
                    seconds, draws = PEERS[name](fit, seed)
                    seconds *= 1 + TUNE_COUNT / DRAW_COUNT
                statistics = _compute_statistics(seconds, draws, reference_draws)
                rows.append({"case": case, "sampler": name, "seed": seed} | statistics)
                print(rows[-1], flush=True)
    table = cases.save_results("reward", rows, ["case", "sampler"])
    table["ours / peer"] = table["ESS/s"].groupby("case").transform("first") / table["ESS/s"]
    cases.print_table("Sampling the delta rule", table)
