"""One chain of HSSM's delta rule. It runs in HSSM's environment, which lacks this package.

The arguments are a JSON file with the data and the settings, a seed, and the output's path.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

import hssm
import jax
import numpy as np
import nutpie
import pandas as pd
from numpyro.infer import MCMC

LINKS = {"rl_alpha": "logit", "beta": "log"}
GROUP_TERM = "1|participant_id"


def build_model(data: dict) -> hssm.RLSSM:
    table = pd.DataFrame(
        {
            "participant_id": np.arange(data["S"]).repeat(data["T"]),
            "response": np.ravel(data["response"]),
            "feedback": np.ravel(data["reward"]),
        }
    )
    priors = zip(data["prior_mean"], data["prior_sd"], data["prior_spread"], strict=True)
    parameters = [
        {
            "name": name,
            "formula": f"{name} ~ 1 + ({GROUP_TERM})",
            "link": link,
            # The preset's bound of 10 on beta would truncate the posterior.
            "bounds": (0.0, 1.0 if link == "logit" else np.inf),
            "prior": {
                "Intercept": {"name": "Normal", "mu": mean, "sigma": sd},
                GROUP_TERM: {
                    "name": "Normal",
                    "mu": 0.0,
                    "sigma": {"name": "HalfNormal", "sigma": spread},
                },
            },
        }
        for (name, link), (mean, sd, spread) in zip(LINKS.items(), priors, strict=True)
    ]
    return hssm.RLSSM(
        table,
        model="2AB_RW_InvTempSoftmax",
        include=parameters,
        p_outlier=None,
        noncentered=not data["centered"],
    )


def sample_with_nutpie(sample_model):
    """Return the draws, and the seconds after warm-up, which are apportioned by gradients."""
    durations = []

    def time_sampler(compiled_model, sample=nutpie.sample, **options):
        # JAX compiles on its first call, which must not count.
        sample(compiled_model, chains=1, tune=1, draws=1, maxdepth=1, progress_bar=False)
        start_time = time.perf_counter()
        result = sample(compiled_model, **options)
        durations.append(time.perf_counter() - start_time)
        return result

    with mock.patch("nutpie.sample", time_sampler):
        tree = sample_model(
            backend="jax", compile_kwargs={"gradient_backend": "jax"}, discard_tuned_samples=False
        )
    step_counts = [tree[name]["n_steps"].sum() for name in ("warmup_sample_stats", "sample_stats")]
    return tree, durations[0] * step_counts[1] / sum(step_counts)


def sample_with_numpyro(sample_model):
    """Return the draws, and the seconds after warm-up, less those that JAX spends compiling."""
    durations = []
    compile_durations = []

    def record_duration(event, seconds, **_):
        if event.startswith("/jax/core/compile/"):
            compile_durations.append(seconds)

    def time_sampler(chain, key, run=MCMC.run, **options):
        with mock.patch.object(MCMC, "run", run):
            chain.warmup(key, **options)
        jax.block_until_ready(chain.post_warmup_state)
        jax.monitoring.register_event_duration_secs_listener(record_duration)
        start_time = time.perf_counter()
        run(chain, chain.post_warmup_state.rng_key, **options)
        jax.block_until_ready(chain.last_state)
        durations.append(time.perf_counter() - start_time - sum(compile_durations))

    with mock.patch.object(MCMC, "run", time_sampler):
        return sample_model(), durations[0]


SAMPLERS = {"numpyro": sample_with_numpyro, "nutpie": sample_with_nutpie}


def main(input_path: str, seed: str, output_path: str) -> None:
    settings = json.loads(Path(input_path).read_text())
    intercepts = [f"{name}_Intercept" for name in LINKS]
    spreads = [f"{name}_{GROUP_TERM}_sigma" for name in LINKS]
    start = [*settings["start"]["mu"], *settings["start"]["sigma"]]
    sample_model = partial(
        build_model(settings["data"]).sample,
        sampler=settings["sampler"],
        chains=1,
        tune=settings["tune"],
        draws=settings["draws"],
        initvals=dict(zip(intercepts + spreads, start, strict=True)),
        random_seed=int(seed),
        progressbar=False,
        idata_kwargs={"log_likelihood": False},
    )
    tree, seconds = SAMPLERS[settings["sampler"]](sample_model)
    posterior = tree["posterior"].isel(chain=0)
    mu = np.array([posterior[name] for name in intercepts])
    np.savez(
        output_path,
        mu=mu.T,
        sigma=np.transpose([posterior[name] for name in spreads]),
        effect=np.stack(
            [
                mu[index, :, None] + posterior[f"{name}_{GROUP_TERM}"].values
                for index, name in enumerate(LINKS)
            ],
            1,
        ),
        seconds=seconds,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
