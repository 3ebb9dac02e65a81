"""Public data, fetched from its authors' repositories at a pinned commit and made into tables."""

import os
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.io import loadmat

from bayes_models.common.errors import InputError

_MOREY_LINES = {
    "narrow": range(2, 14),
    "wide": [0, 1, *range(4, 12), 14, 15],
    "heavy": [*range(4), *range(6, 10), *range(12, 16)],
}
_MOREY_SETS = {1: ("narrow", "wide"), 2: ("wide", "heavy")}


def fetch_directory(directory: str) -> dict[str, str]:
    """Download, verify and cache a directory's files, and return their paths by name."""
    import pooch

    cache = pooch.create(pooch.os_cache("bayes_models"), base_url="", env="BAYES_MODELS_CACHE")
    cache.load_registry(str(files("bayes_models") / "data" / "downloads.txt"))
    if mirror := os.environ.get("BAYES_MODELS_MIRROR"):
        cache.urls = {name: f"{mirror.rstrip('/')}/{name}" for name in cache.registry}
    names = sorted(name for name in cache.registry if name.startswith(f"{directory}/"))
    try:
        return {name.removeprefix(f"{directory}/"): cache.fetch(name) for name in names}
    except (OSError, ValueError) as error:
        raise InputError(
            f"The data could not be downloaded to {cache.abspath}: {error} Check the connection, "
            "or set BAYES_MODELS_MIRROR to a copy."
        ) from error


def load_morey() -> pd.DataFrame:
    paths = fetch_directory("morey_absid")
    parts = []
    lengths = pd.read_csv(paths["lengths_in_mm.csv"])["lengthmm"].to_numpy()
    columns = ["person", "block", "trial", "condition", "set", "rank", "response"]
    for experiment, sets in _MOREY_SETS.items():
        raw = pd.read_csv(
            paths[f"exp{experiment}.txt"], sep=r"\s+", names=columns, usecols=range(7)
        )
        part = raw.apply(lambda column: column.str.replace(r"^[a-z]+", "", regex=True).astype(int))
        line = np.array([list(_MOREY_LINES[name]) for name in sets])[part["set"], part["rank"]]
        parts.append(
            part.assign(
                experiment=experiment, stimulus=line, stimulus_set=np.array(sets)[part["set"]]
            )
        )
    table = pd.concat(parts, ignore_index=True)
    person = table.groupby(["experiment", "person"], sort=False).ngroup()
    return table.drop(columns=["person", "set"]).assign(
        subject=(person + 1).map("s{:03d}".format),
        trial=table.groupby(person).cumcount() + 1,
        block=table["block"] + 1,
        # Any other code is an invalid key.
        response=table["response"].where(table["response"] < 12),
        correct_response=table["rank"],
        length_mm=lengths[table["stimulus"]],
    )


def load_norton() -> pd.DataFrame:
    parts = []
    for number, path in enumerate(fetch_directory("norton2019").values(), start=1):
        data = loadmat(path, simplify_cells=True)["data"]
        # Of the two sessions, the one with key presses.
        session = data["SessionOrder"][1] - 1
        responses = data["Response"] if data["Response"].ndim == 1 else data["Response"][:, session]
        means = data["GreenMean"][session], data["RedMean"][session]
        part = {
            "subject": f"s{number:02d}",
            "stimulus": np.where(data["Category"][:, session] == 2, "A", "B"),
            "response": np.where(responses == 2, "A", "B"),
            "x": data["StimulusAngle"][:, session] - np.mean(means),
            "p_A": data["pA"][:, session],
            "mean_A": means[0],
            "mean_B": means[1],
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)
