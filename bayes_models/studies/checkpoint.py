"""A study's checkpoint directory: its completed runs, and a manifest that identifies the study."""

import hashlib
import inspect
import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayes_models.common import atomic_write
from bayes_models.common.errors import InputError
from bayes_models.inference.fitting import SamplerConfig
from bayes_models.models.base import Model
from bayes_models.trials import Trials
from bayes_models.trials.default_coordinates import find_default_coordinates

_MANIFEST_NAME = "study.json"


def open_checkpoint_directory(
    out: str | os.PathLike[str] | None, description: dict[str, Any], seed: int | None
) -> tuple[Path | None, int]:
    """Create the directory `out`, or verify that its manifest matches `description`.

    Returns the directory for the runs (None without `out`) and the study's seed, which is `seed`,
    or else the manifest's, or else a random one.
    """
    new_seed = int(np.random.SeedSequence().generate_state(1)[0] if seed is None else seed)
    if out is None:
        return None, new_seed
    output_directory = Path(out).expanduser()
    manifest_path = output_directory / _MANIFEST_NAME
    run_directory = output_directory / "runs"
    manifest = {**description, "version": version("bayes-models"), "seed": new_seed}
    # The round trip converts tuples and NumPy integers to the types of a saved manifest.
    manifest = json.loads(json.dumps(manifest, default=int))
    if manifest_path.is_file():
        saved_manifest = read_json(manifest_path) or {}
        if seed is None:
            manifest["seed"] = saved_manifest.get("seed")
        if changed_keys := [key for key in manifest if saved_manifest.get(key) != manifest[key]]:
            raise InputError(
                f"{output_directory} holds a different study: see {', '.join(changed_keys)} in its "
                f"{_MANIFEST_NAME}. Repeat that study's call to resume it, or set out= to another "
                "directory."
            )
    elif run_directory.is_dir() and any(run_directory.iterdir()):
        raise InputError(
            f"{run_directory} is not empty, but {manifest_path} is missing. Set out= to another "
            "directory."
        )
    try:
        run_directory.mkdir(parents=True, exist_ok=True)
        write_json(manifest_path, manifest)
    except OSError as error:
        raise InputError(f"Cannot write to {output_directory}: {error.strerror}.") from error
    return run_directory, manifest["seed"]


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write `content` atomically."""
    with atomic_write.replace_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content), encoding="utf-8")


def read_json(path: Path) -> dict[str, Any] | None:
    """Return the JSON object in `path`, or None if the file is missing or corrupt."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except OSError, ValueError:
        return None
    return content if isinstance(content, dict) else None


def describe_sampler(config: SamplerConfig) -> dict[str, Any]:
    """Return the sampler's entry in the manifest, whose keys are part of the file format."""
    return {
        "seed": None,  # the manifest has the study's seed at its top level
        "draws": config.draws,
        "tune": config.tune,
        "chains": config.chains,
        "target_accept": config.target_accept,
        "cores": config.cores,
        "progress": config.progress,
        "is_for_prediction": config.is_for_prediction,
    }


def fingerprint_trials(trials: Trials) -> str:
    """Hash the labels and the table, and the coordinates unless the table determines them."""
    labels: list[tuple] = [trials.subjects, trials.stimuli, trials.responses]
    if trials.coordinates != find_default_coordinates(trials.table):
        labels.append(trials.coordinates)
    return _hash_text(
        repr(tuple(labels)) + trials.table.to_csv(float_format="%.10g", lineterminator="\n")
    )


def fingerprint_model(model: Model) -> str:
    """Return the model's repr, and a hash of the methods and priors of any user-defined class."""
    definitions = [
        _get_source(member)
        if inspect.isfunction(member)
        else repr([field.metadata for field in member.values()])
        for model_class in type(model).__mro__
        if not model_class.__module__.startswith("bayes_models.") and issubclass(model_class, Model)
        for name, member in vars(model_class).items()
        if name == "__dataclass_fields__" or (inspect.isfunction(member) and name[:2] != "__")
    ]
    return f"{model!r} {_hash_text(''.join(sorted(definitions)))}" if definitions else repr(model)


def _get_source(function: Any) -> str:
    """Return the source of `function`, or its bytecode if it has no source file."""
    try:
        return inspect.getsource(function)
    except OSError:
        code = function.__code__
        constants = [value for value in code.co_consts if not inspect.iscode(value)]
        return repr((code.co_code, code.co_names, constants))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
