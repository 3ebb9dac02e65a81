"""Save a finished fit, in a temporary directory if its own path fails."""

import tempfile
from pathlib import Path

from bayes_models.common.errors import InputError
from bayes_models.results.fit import Fit
from bayes_models.trials.privacy import KeepColumns


def save_fit_with_fallback(
    fit: Fit, path: Path, *, overwrite: bool, keep_columns: KeepColumns, remedy: str = ""
) -> None:
    """Write `fit` to `path`, or else write it elsewhere and raise an error that says where."""
    try:
        fit.save(path, overwrite=overwrite, keep_columns=keep_columns)
    except (InputError, OSError) as error:
        failure = f"{path} could not be written: {str(error).rstrip('.')}."
        try:
            fallback_path = Path(tempfile.mkdtemp(prefix="bayes-models-"), path.name)
            fit.save(fallback_path, keep_columns=keep_columns)
        except (InputError, OSError) as fallback_error:
            raise InputError(
                f"{failure} Neither could a temporary file: {fallback_error}"
            ) from error
        raise InputError(
            f"{failure} The fit was saved as {fallback_path} instead. {remedy}".rstrip()
        ) from error
