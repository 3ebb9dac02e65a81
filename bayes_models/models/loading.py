"""Opening a saved fit."""

import json
import os
from pathlib import Path
from typing import Any

import xarray as xr

from bayes_models.common.errors import InputError
from bayes_models.inference.posterior import Posterior
from bayes_models.models.base import Model
from bayes_models.models.registry import MODEL_CLASSES
from bayes_models.results import serialization
from bayes_models.results.fit import Fit
from bayes_models.specification import priors
from bayes_models.specification.bound_model import BoundModel
from bayes_models.trials import Trials, from_dataset

# In an earlier format, a model with one of these names is a user's.
_FORMAT_3_MODEL_NAMES = ("RewardPenalty", "QLearning", "Exemplar")
_DECODING_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError, IndexError)
# By model: the options that format 3 added, with the values that give the earlier model.
_FORMAT_2_OPTIONS: dict[str, dict[str, Any]] = {
    "Hybrid": {"waves": 0},
    "ResponseContingent": {"parameterization": "correct"},
}
_FORMAT_2_PRIOR_DIRECTORY = "format_2"


def load(path: str | os.PathLike[str], model: Model | type[Model] | None = None) -> Fit:
    """Open a file that `Fit.save` wrote, without running any code or formula from it.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    model : CustomModel or type, optional
        For a fit of a `CustomModel`: its class, or an instance. The options come from the file.

    Returns
    -------
    Fit
        The fit, with its model, trials and draws. The model's `priors` list each value in which
        the fit's priors differ from the present prior sets.

    Raises
    ------
    InputError
        If the file is missing, damaged or of a newer format, or if `model` does not match it.

    Examples
    --------
    >>> import bayes_models as bm
    >>> trials = bm.datasets.load("two_choice")
    >>> model = bm.TwoChoice(start="uniform", pooling="complete")
    >>> fit = model.fit(trials, seed=1, progress=False)
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     fit.save(f"{directory}/fit.nc")
    ...     bm.load(f"{directory}/fit.nc").model == fit.model
    True
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    try:
        return _restore_fit(xr.load_datatree(file, engine="h5netcdf"), file, model)
    except InputError:
        raise
    except _DECODING_ERRORS as error:
        raise InputError(
            f"{file} is not a saved fit, or is truncated or damaged ({error}). Use another copy, "
            "or fit again."
        ) from error


def _migrate_format_1_model(model: Model, trials: Trials) -> Model:
    """In format 1, coordinates=None means that none were used; it now selects the default."""
    if getattr(model, "coordinates", ()) is None and getattr(
        model.resolve_defaults(trials), "coordinates", None
    ):
        return model.with_values({"coordinates": ()})
    return model


def _resolve_format_2_priors(bound_model: BoundModel) -> priors.ResolvedPriors:
    """Formats 1 and 2 name a prior set without holding its values, and have no sinh link."""
    resolved = serialization.resolve_model_priors(bound_model, _FORMAT_2_PRIOR_DIRECTORY)
    return {
        name: prior | {"link": "identity"} if prior["link"] == "sinh" else prior
        for name, prior in resolved.items()
    }


def _restore_fit(tree: xr.DataTree, file: Path, model: Model | type[Model] | None) -> Fit:
    if serialization.FORMAT_KEY not in tree.attrs:
        raise InputError(f"{file} was not written by Fit.save(). Try arviz.from_netcdf().")
    if (version := int(tree.attrs.pop(serialization.FORMAT_KEY))) > serialization.FORMAT:
        raise InputError(
            f"{file} has format {version}, and this version reads up to "
            f"{serialization.FORMAT}. Upgrade bayes-models."
        )
    model_record = json.loads(tree.attrs.pop("model"))
    name = model_record["name"]
    is_shipped = model_record["is_shipped"] if version >= 3 else name not in _FORMAT_3_MODEL_NAMES
    if model is None:
        model_class = MODEL_CLASSES.get(name) if is_shipped else None
    else:
        model_class = model if isinstance(model, type) else type(model)
    if model_class is None or model_class.__name__ != name:
        raise InputError(f"{file} is a fit of {name}. Define that class, and pass model={name}.")
    trials = from_dataset(tree[serialization.TRIALS_GROUP].to_dataset())
    is_earlier_shipped_model = version < 3 and model_class is MODEL_CLASSES.get(name)
    added_options = _FORMAT_2_OPTIONS.get(name, {}) if is_earlier_shipped_model else {}
    saved_model = model_class(**added_options | model_record["options"])
    if version == 1:
        saved_model = _migrate_format_1_model(saved_model, trials)
    matrices = serialization.read_design_matrices(tree[serialization.DESIGN_GROUP].to_dataset())
    bound_model = BoundModel(saved_model, trials, matrices, is_restored=True)
    prior_setting = priors.add_overrides(
        saved_model.priors,
        serialization.resolve_model_priors(bound_model),
        _resolve_format_2_priors(bound_model) if version < 3 else model_record["priors"],
    )
    if prior_setting != saved_model.priors:
        saved_model = saved_model.with_values({"priors": prior_setting})
        bound_model = BoundModel(saved_model, trials, matrices, is_restored=True)
    idata = tree.drop_nodes([serialization.TRIALS_GROUP, serialization.DESIGN_GROUP])
    for node in idata.subtree:
        node.dataset = node.to_dataset(inherit=False).drop_encoding()
    shapes = bound_model.hierarchy.shapes
    if any(idata["posterior"][key].shape[2:] != shape for key, shape in shapes.items()):
        raise InputError(f"The draws in {file} do not match the current definition of {name}.")
    return Fit(Posterior(bound_model, idata))
