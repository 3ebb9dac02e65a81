"""How the command's process and its workers stop."""

import subprocess
import sys

import psutil
import pytest

PREAMBLE = """
import ctypes, signal, sys, time
from bayes_models.cli.interrupts import run_interruptibly

# A job in a shell's background inherits an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

class Handle:
    __del__ = interrupt

class ArgumentType:
    from_param = interrupt

def convert_argument():
    function = ctypes.pythonapi.PyLong_FromLong
    function.argtypes = [ArgumentType]
    function(1)
"""


@pytest.mark.parametrize(
    ("statement", "expected_status"),
    [
        # LLVM's bindings run finalizers, callbacks and argument conversions while compiling.
        ("Handle()", 130),
        ("ctypes.CFUNCTYPE(None)(interrupt)()", 130),
        ("convert_argument()", 130),
        ("signal.raise_signal(signal.SIGTERM)", 143),
    ],
)
def test_a_signal_stops_the_command_without_a_traceback(statement, expected_status):
    script = (
        f"{PREAMBLE}\ndef run_command():\n    {statement}\n"
        "    for _ in range(1000): time.sleep(0.01)\n"
        "sys.exit(run_interruptibly(run_command))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stderr == "bayes-models: interrupted. Files already written are complete.\n"
    assert process.returncode == expected_status


def test_no_worker_outlives_a_killed_command():
    script = (
        "import time\n"
        "from bayes_models.common import workers\n"
        "def run_task(_):\n"
        "    print('running', flush=True)\n"
        "    time.sleep(60)\n"
        "calls = {0: workers.Call(workers.serialize_function(run_task), None)}\n"
        "list(workers.iterate_results(calls, None))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "running\n"
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
        try:
            # The pipes close when the last process that inherited them has exited.
            process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            pytest.fail("A worker was still running 30 seconds after its parent was killed.")
