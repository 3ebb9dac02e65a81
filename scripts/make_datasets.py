"""Write the bundled data sets.

    python scripts/make_datasets.py [psytrack-2.0.2-py3-none-any.whl]

The rat is converted only if the wheel is given; `pip download --no-deps psytrack==2.0.2` gets it.
"""

import hashlib
import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import bayes_models as bm

DATA_DIRECTORY = Path(__file__).parents[1] / "bayes_models" / "data"
RAT_PATH = "psytrack/examples/sampleRatData.npz"
RAT_SHA256 = "3e3ac83f24b873197515f6cedcb1776bdf0969c35457a027392016b6f21dc6ec"


def simulate_datasets() -> dict[str, bm.Trials]:
    rng = np.random.default_rng(1)

    def sample_logit_normal(value: float, sd: float, subject_count: int) -> np.ndarray:
        return expit(rng.normal(logit(value), sd, subject_count))

    blocks = bm.designs.blocked(8, 900, p=[0.5, 0.75, 0.25], stimuli=["left", "right"], seed=1)
    lengths = dict(enumerate([10, 13, 17, 22, 29], start=1))
    lines = bm.designs.bernoulli(6, 400, p=[0.2] * 5, seed=1)
    lines = lines.assign(length=np.array(list(lengths.values()))[lines.stimulus])
    concepts = bm.Concepts([1, 0.5], [-0.5, -0.5], covariance=1)
    points = bm.designs.concepts(concepts, 6, 250, responses=["A", "B"], seed=1)
    evidence = bm.designs.concepts(bm.Concepts(0.75, -0.75, 1), 8, 60, seed=1)
    evidence = evidence.assign(prior_log_odds=logit(rng.choice([0.3, 0.5, 0.7], len(evidence))))
    return {
        "two_choice": bm.TwoChoice(start="uniform").simulate(
            blocks,
            theta=sample_logit_normal(0.1, 0.5, 8),
            eta=sample_logit_normal(0.3, 0.4, 8),
            bias=rng.normal(0, 0.2, 8),
            seed=1,
        ),
        "identification": bm.Recognition(coordinates="log(length)", start="uniform").simulate(
            lines,
            theta=sample_logit_normal(0.15, 0.4, 6),
            width=rng.lognormal(np.log(0.2), 0.2, 6),
            seed=1,
        ),
        "categories": bm.KernelLearner(similarity="gaussian", start="uniform").simulate(
            points,
            theta=sample_logit_normal(0.3, 0.4, 6),
            width=rng.lognormal(np.log(0.8), 0.2, 6),
            seed=1,
        ),
        "judgements": bm.ProbabilityJudgement().simulate(
            evidence, lambda_=rng.normal(0.6, 0.15, 8), sigma=0.4, seed=1
        ),
    }


def convert_rat_data(wheel: str) -> pd.DataFrame:
    content = zipfile.ZipFile(wheel).read(RAT_PATH)
    # The file is a pickle, so it is opened only if it is the known one.
    if hashlib.sha256(content).hexdigest() != RAT_SHA256:
        raise SystemExit(f"{wheel} is not psytrack 2.0.2.")
    data = np.load(io.BytesIO(content), allow_pickle=True)["D"].item()
    session = np.repeat(np.arange(1, len(data["dayLength"]) + 1), data["dayLength"])
    table = pd.DataFrame({"x": data["inputs"]["s1"][:, 0], "y": data["inputs"]["s2"][:, 0]}).round(
        6
    )
    return table.assign(
        subject=data["name"],
        session=session,
        trial=table.groupby(session).cumcount() + 1,
        stimulus=table.groupby(["x", "y"]).ngroup() + 1,
        response=data["y"].astype(int),
        correct_response=data["answer"],
    )


if __name__ == "__main__":
    for name, trials in simulate_datasets().items():
        table = trials.table.dropna(axis=1, how="all").drop(columns=["session", "feedback"])
        table.round(4).to_csv(DATA_DIRECTORY / f"{name}.csv", index=False)
    if len(sys.argv) > 1:
        compression = {"method": "gzip", "mtime": 0}
        convert_rat_data(sys.argv[1]).to_csv(
            DATA_DIRECTORY / "rat.csv.gz", index=False, compression=compression
        )
