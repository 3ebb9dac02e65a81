"""The disk cache of machine code recovers from damage, and tells processors apart."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bayes_models.compiler import native
from bayes_models.compiler.emitter import INTEGER, Value, define_function, return_status


def emit_increment(module):
    with define_function(module, "main", [INTEGER]) as (argument,):
        return_status(Value(argument) + 1)


def call_increment(value):
    """Load the function as a new process would."""
    native._kernels.clear()
    # The engines stay referenced, because LLVM keeps their symbols' addresses.
    LOADED_ENGINES.extend(native._engines.values())
    native._engines.clear()
    address = native.compile_function("increment", emit_increment).address
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(value)


LOADED_ENGINES = []


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(native, "_kernels", {})
    monkeypatch.setattr(native, "_engines", {})
    monkeypatch.setattr(native, "get_cache_directory", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def test_cached_code_is_not_compiled_again(directory, monkeypatch):
    assert call_increment(1) == 2
    monkeypatch.delattr(native, "_compile_source")
    assert call_increment(2) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda x: x[:100], lambda x: x[:-200] + bytes(200)],
    ids=["empty", "truncated", "overwritten"],
)
def test_damaged_file_is_rebuilt(directory, damage):
    call_increment(0)
    (path,) = directory.iterdir()
    content = path.read_bytes()
    path.write_bytes(damage(content))
    assert call_increment(1) == 2
    assert path.read_bytes() == content


def test_unwritable_directory_is_skipped(directory):
    # Unlike permissions, a file in the directory's place also stops the superuser.
    directory.touch()
    assert call_increment(1) == 2


def test_unwritable_file_is_skipped(directory):
    call_increment(0)
    (path,) = directory.iterdir()
    path.unlink()
    path.mkdir()
    assert call_increment(1) == 2
    assert list(directory.iterdir()) == [path]


@pytest.mark.parametrize("change", [{"cpu": "generic"}, {"features": ""}], ids=str)
def test_key_depends_on_the_processor(directory, monkeypatch, change):
    call_increment(0)
    host = native.get_host() | change
    monkeypatch.setattr(native, "get_host", lambda: host)
    assert call_increment(1) == 2
    assert len(list(directory.iterdir())) == 2


def test_concurrent_processes_share_one_file(tmp_path):
    # Each process removes and rebuilds the file while the other may be reading it.
    script = (
        "from test_cache import call_increment, native\n"
        "print(flush=True); input()\n"
        "for value in range(20):\n"
        "    for path in native.get_cache_directory().glob('*.bin' if value % 2 else 'none'):\n"
        "        path.unlink(missing_ok=True)\n"
        "    assert call_increment(value) == value + 1\n"
    )
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    options = {"env": environment, "cwd": Path(__file__).parent, "text": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", script]
    with (
        subprocess.Popen(command, **options, **pipes) as first,
        subprocess.Popen(command, **options, **pipes) as second,
    ):
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            print(file=process.stdin, flush=True)
    assert (first.returncode, second.returncode) == (0, 0)
    assert len(list((tmp_path / "bayes_models").iterdir())) == 1
