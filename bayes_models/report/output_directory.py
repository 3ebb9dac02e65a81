"""The directory of an analysis, with a manifest of the files that the analysis wrote."""

import json
from pathlib import Path

import pandas as pd

from bayes_models.common import atomic_write
from bayes_models.common.errors import InputError

REPORT = "report.html"
_MANIFEST = ".analysis.json"
FIGURE_DIRECTORY = "report_figures"
# An analysis without a manifest can have written only these tables.
_CORE_TABLES = ("summary", "priors", "asymptotes", "checks", "comparison", "comparison_by_subject")
_TABLES = (*_CORE_TABLES, "checks_best_model", "effect_means", "effect_contrasts")


class OutputDirectory:
    """Records each file before it is written, so that only an analysis's files are deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def validate(self, allow_existing: bool) -> None:
        """Refuse a directory that is not writable, or that has results unless `allow_existing`."""
        try:
            (self.path / "fits").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"The directory {self.path} cannot be created: {error.strerror}."
            ) from error
        if self._list_result_files() and not allow_existing:
            raise InputError(
                f"{self.path} holds earlier results. Choose another directory, or pass "
                "--overwrite or --resume."
            )
        for name in (REPORT, "fits/fit.nc"):
            atomic_write.validate_output_path(self.path / name, overwrite=True)

    def register_file(self, name: str) -> Path:
        """Add a relative path to the manifest, and return the full path to write to."""
        self._write_manifest({*self._read_manifest(), name})
        return self.path / name

    def list_fits(self) -> dict[str, Path]:
        """Return the fits that an earlier analysis wrote, by model name."""
        names = sorted(self._list_result_files() & self._read_manifest())
        return {Path(name).stem: self.path / name for name in names if name.startswith("fits/")}

    def remove_results(self, *, keep_fits: bool) -> None:
        """Delete the files that an earlier analysis wrote."""
        names = self._list_result_files() & self._read_manifest()
        self._write_manifest(names)
        retained_names = {name for name in names if keep_fits and name.startswith("fits/")}
        for name in names - retained_names:
            (self.path / name).unlink()
        self._write_manifest(retained_names)

    def _list_result_files(self) -> set[str]:
        names = [REPORT, *(f"{table}.csv" for table in _TABLES)]
        for pattern in ("fits/*.nc", f"{FIGURE_DIRECTORY}/*.png", f"{FIGURE_DIRECTORY}/*.pdf"):
            names += [path.relative_to(self.path).as_posix() for path in self.path.glob(pattern)]
        return {name for name in names if (self.path / name).is_file()}

    def _read_manifest(self) -> set[str]:
        path = self.path / _MANIFEST
        if not path.exists():
            return self._infer_manifest()
        try:
            return set(json.loads(path.read_text(encoding="utf-8")))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it, and run again.") from error

    def _infer_manifest(self) -> set[str]:
        """Without a manifest, the summary table shows that an analysis ran, and with what."""
        try:
            summary = pd.read_csv(self.path / "summary.csv", usecols=["model", "ess_bulk"])
        except OSError, ValueError:
            return set()
        fits = {f"fits/{name}.nc" for name in summary["model"]}
        return fits | {REPORT, *(f"{table}.csv" for table in _CORE_TABLES)}

    def _write_manifest(self, names: set[str]) -> None:
        with atomic_write.replace_atomically(self.path / _MANIFEST) as temporary_path:
            temporary_path.write_text(json.dumps(sorted(names)), encoding="utf-8")
