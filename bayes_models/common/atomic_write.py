"""Atomic file writes."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayes_models.common.errors import InputError


def validate_output_path(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse a path that is not writable, or that exists unless `overwrite` is true."""
    target_path = Path(path).expanduser()
    if target_path.is_dir():
        raise InputError(f"{target_path} is a directory. Name a file in it.")
    if target_path.exists() and not overwrite:
        raise InputError(
            f"{target_path} exists. Choose another name, or pass overwrite=True (--overwrite)."
        )
    try:
        tempfile.TemporaryFile(dir=target_path.parent).close()
    except OSError as error:
        raise InputError(
            f"Nothing can be written in {target_path.parent}: {error.strerror}."
        ) from error


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which atomically replaces `path` once it is flushed to disk."""
    target_path = Path(path).expanduser().resolve()
    temporary_path = target_path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)
