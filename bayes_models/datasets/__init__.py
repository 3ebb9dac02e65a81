"""Example data: simulated sets and a rat in the package, and two public sets to download."""

import tomllib
from importlib.resources import files

import pandas as pd

from bayes_models.common.errors import InputError
from bayes_models.datasets import downloads
from bayes_models.trials import Trials, read_trials

__all__ = ["catalogue", "load"]

_DATA_DIRECTORY = files("bayes_models") / "data"
_DOWNLOADERS = {"morey": downloads.load_morey, "norton": downloads.load_norton}


def catalogue() -> pd.DataFrame:
    """List the example data sets.

    Returns
    -------
    pandas.DataFrame
        Indexed by name, with the columns description, citation and licence.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.datasets.catalogue().loc["norton", "licence"]
    'MIT'
    """
    entries = tomllib.loads((_DATA_DIRECTORY / "catalogue.toml").read_text(encoding="utf-8"))
    return pd.DataFrame.from_dict(entries, orient="index").rename_axis("name")


def load(name: str) -> Trials:
    """Load an example data set.

    Parameters
    ----------
    name : str
        A name from `catalogue()`.

    Returns
    -------
    Trials
        With the citation and licence among their `notes`.

    Raises
    ------
    InputError
        If `name` is unknown, or a download fails.

    Examples
    --------
    >>> import bayes_models as bm
    >>> len(bm.datasets.load("judgements"))
    480
    """
    entries = catalogue()
    if name not in entries.index:
        raise InputError(f"There is no data set {name!r}. Choose from {list(entries.index)}.")
    if name in _DOWNLOADERS:
        table = _DOWNLOADERS[name]()
    else:
        table = pd.read_csv(
            str(next(f for f in _DATA_DIRECTORY.iterdir() if f.name.startswith(f"{name}.csv")))
        )
    trials = read_trials(table)
    description, citation, licence = entries.loc[name]
    return Trials(
        trials.table,
        [description, f"Source: {citation} Licence: {licence}.", *trials.notes],
        assumptions=trials.assumptions,
    )
