"""Minimum bulk ESS per second on one posterior, with the same cores, excluding compilation."""

import os
import time
from functools import partial

import loky
import numpy as np
from arviz_stats.base import array_stats

import bayes_models as bm
from bayes_models.inference import fitting
from benchmarks import cases, scans, stan

# The peers get one chain for each core, as long as ours; more chains would only queue.
TUNE_COUNT = 400
DRAW_COUNT = 1000


def _sample_package(case, seed):
    """All of a fit: graph, search for modes, pilot, sampling, retries and diagnostics."""
    trials = cases.load_trials(case, seed)
    # The peers have one start. The simulated subjects are novices, and the real ones practiced.
    model = bm.TwoChoice(start="asymptote" if cases.is_real_data(case) else "uniform")
    model.build(trials)
    start_time = time.perf_counter()
    fit = model.fit(trials, seed=seed, cores=cases.CORE_COUNT, progress=False)
    seconds = time.perf_counter() - start_time
    posterior = fit.idata["posterior"]
    names = [
        name for name in ("theta", "bias", "eta", "coefficient", "spread") if name in posterior
    ]
    return fit, seconds, [posterior[name].to_numpy() for name in names]


def _sample_stan(fit, seed, centering=None):
    stan.compile_program("two_choice")
    data = stan.build_two_choice_data(fit.posterior.bound_model, centering)
    initial_values = _get_initial_values(fit)
    # Recentered, the group's mean is in standard units.
    initial_values["m"] = initial_values.pop("mu") * (centering is None)
    start_time = time.perf_counter()
    stan_fit = stan.sample_chains("two_choice", data, initial_values, TUNE_COUNT, DRAW_COUNT, seed)
    seconds = time.perf_counter() - start_time
    names = ["theta", "bias", "eta", "mu"] + ["sigma"] * (data["S"] > 1)
    draws = [stan_fit.stan_variable(name) for name in names]
    return seconds, [
        value.reshape(cases.CORE_COUNT, DRAW_COUNT, *value.shape[1:]) for value in draws
    ]


def _get_initial_values(fit):
    """The peers start at the group's posterior mean, as hBayesDM's do near it."""
    mean = fit.idata["posterior"].to_dataset().mean(("chain", "draw"))
    subject_count = len(fit.trials.subjects)
    if subject_count == 1:
        return {"mu": mean["coefficient"].to_numpy()}
    return {
        "mu": mean["coefficient"].to_numpy(),
        "sigma": mean["spread"].to_numpy(),
        "z": np.zeros((subject_count, 3)),
    }


def _sample_stan_recentered(fit, seed):
    """Stan in this package's adapted coordinates; their adaptation is not timed."""
    sampler = fitting.create_sampler(fit.posterior.bound_model).adapt(fit.posterior.get_draws())
    return _sample_stan(fit, seed, sampler.centering)


def _compute_reported_variables(draws):
    mu = np.asarray(draws["mu"])
    effects = mu[:, :, None]
    group = [mu]
    if "sigma" in draws:
        group.append(np.asarray(draws["sigma"]))
        effects = effects + group[1][:, :, None] * np.asarray(draws["z"])
    first_rate, second_rate, bias, eta = scans.compute_two_choice_parameters(effects, np)
    return [np.stack([first_rate, second_rate], -1), bias, eta, *group]


def _build_scan_data(fit):
    return scans.build_trial_arrays(fit.trials) | {"from_asymptote": fit.model.start == "asymptote"}


def _sample_numpyro_chain(prior, data, initial_values, seed):
    backend = scans.create_jax_backend()
    import jax
    import numpyro
    from numpyro import distributions, infer

    def define_model():
        effects = numpyro.sample("mu", distributions.Normal(prior["mean"], prior["sd"]))[None]
        if "z" in initial_values:
            sigma = numpyro.sample("sigma", distributions.HalfNormal(prior["spread"]))
            effects = effects + sigma * numpyro.sample(
                "z", distributions.Normal(0 * initial_values["z"])
            )
        numpyro.factor("choices", scans.scan_two_choice(effects, data, backend))

    kernel = infer.NUTS(define_model, init_strategy=infer.init_to_value(values=initial_values))

    def run_chain(tune_count, draw_count):
        chain = infer.MCMC(
            kernel, num_warmup=tune_count, num_samples=draw_count, progress_bar=False
        )
        start_time = time.perf_counter()
        chain.run(jax.random.key(seed))
        draws = jax.device_get(chain.get_samples())
        return time.perf_counter() - start_time, draws

    # Every run compiles, and the first also warms up JAX itself.
    run_chain(1, 1)
    compile_seconds, _ = run_chain(1, 1)
    seconds, draws = run_chain(TUNE_COUNT, DRAW_COUNT)
    return seconds - compile_seconds, draws


def _sample_numpyro(fit, seed):
    """A process for each chain: on several devices JAX 0.12 leaks memory with every gradient."""
    hierarchy = fit.posterior.bound_model.hierarchy
    prior = {"mean": hierarchy.mean, "sd": hierarchy.sd, "spread": hierarchy.spread_scale}
    chain = partial(_sample_numpyro_chain, prior, _build_scan_data(fit), _get_initial_values(fit))
    with loky.ProcessPoolExecutor(cases.CORE_COUNT) as pool:
        seeds = range(seed * cases.CORE_COUNT, (seed + 1) * cases.CORE_COUNT)
        seconds, draws = zip(*pool.map(chain, seeds), strict=True)
    return max(seconds), _compute_reported_variables(
        {name: [chain_draws[name] for chain_draws in draws] for name in draws[0]}
    )


def _sample_pymc_scan(fit, seed):
    import nutpie
    import pymc as pm

    hierarchy = fit.posterior.bound_model.hierarchy
    initial_values = _get_initial_values(fit)
    with pm.Model() as model:
        effects = pm.Normal("mu", hierarchy.mean, hierarchy.sd)[None]
        if hierarchy.pooling == "partial":
            sigma = pm.HalfNormal("sigma", hierarchy.spread_scale)
            effects = effects + sigma * pm.Normal("z", shape=hierarchy.shapes["offset"])
        pm.Potential(
            "choices", scans.scan_two_choice(effects, _build_scan_data(fit), scans.PYTENSOR)
        )
    compiled = nutpie.compile_pymc_model(model, initial_points=initial_values)
    start_time = time.perf_counter()
    draws = nutpie.sample(
        compiled,
        chains=cases.CORE_COUNT,
        tune=TUNE_COUNT,
        draws=DRAW_COUNT,
        seed=seed,
        progress_bar=False,
    )
    seconds = time.perf_counter() - start_time
    return seconds, _compute_reported_variables(draws["posterior"])


PEERS = {
    "stan": _sample_stan,
    "stan-recentered": _sample_stan_recentered,
    "numpyro": _sample_numpyro,
    "pymc-scan": _sample_pymc_scan,
}


def _flatten_variables(variables):
    """Return (variable, chain, draw), with θ in logarithms."""
    variables = [np.log(variables[0]), *variables[1:]]
    return np.concatenate(
        [np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0) for values in variables]
    )


def compute_gaps(draws, reference_draws):
    """Return the differences of posterior means, in Monte Carlo standard errors."""
    error = np.hypot(
        *(array_stats.mcse(sample, method="mean") for sample in (draws, reference_draws))
    )
    z_scores = (draws.mean((1, 2)) - reference_draws.mean((1, 2))) / error
    return {"rms gap in MCSE": np.sqrt(np.mean(z_scores**2)), "largest gap": abs(z_scores).max()}


def _compute_statistics(seconds, draws, reference_draws):
    min_ess = array_stats.ess(draws, method="bulk").min()
    return {
        "seconds": seconds,
        "minimum ESS": min_ess,
        "ESS/s": min_ess / seconds,
        "R-hat": array_stats.rhat(draws).max(),
        **compute_gaps(draws, reference_draws),
    }


def main() -> None:
    peers = cases.select_peers(PEERS)
    rows = []
    for case in cases.select_available_cases(
        os.environ.get("CASES", "40x1000 locke2020 1x300").split()
    ):
        for seed in cases.SEEDS:
            fit, package_seconds, variables = _sample_package(case, seed)
            # One subject has nothing to recenter.
            applicable_peers = [
                name for name in peers if name != "stan-recentered" or len(fit.trials.subjects) > 1
            ]
            for name in ["ours", *applicable_peers]:
                seconds, draws = (
                    (package_seconds, variables) if name == "ours" else PEERS[name](fit, seed)
                )
                rows.append(
                    {"case": case, "sampler": name, "seed": seed}
                    | _compute_statistics(
                        seconds, _flatten_variables(draws), _flatten_variables(variables)
                    )
                )
                print(rows[-1], flush=True)
    table = cases.save_results("sampling", rows, ["case", "sampler"])
    table["ours / peer"] = table["ESS/s"].groupby("case").transform("first") / table["ESS/s"]
    cases.print_table("Sampling the two-choice model", table)
