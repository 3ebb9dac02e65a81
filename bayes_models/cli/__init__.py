"""The `bayes-models` command. It imports PyMC only for the commands that need it."""

import gc
import io
import logging
import sys
from collections.abc import Sequence

from bayes_models.cli import arguments, interrupts
from bayes_models.common.errors import InputError


class _StandardErrorHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since a live progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def run() -> None:
    """Run the console script. Unlike `main`, this handles signals and exits."""
    # Imports allocate many long-lived objects, and collecting them would slow a short fit.
    gc.set_threshold(100_000)
    status = interrupts.run_interruptibly(main)
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0, or 2 for invalid input or a failed write."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Some consoles cannot show θ or a subject's name.
            stream.reconfigure(errors="backslashreplace")
    parsed_arguments = arguments.build_parser().parse_args(argv)
    log = logging.getLogger("bayes_models")
    handler = _StandardErrorHandler()
    log.addHandler(handler)
    log.setLevel(logging.WARNING if getattr(parsed_arguments, "quiet", False) else logging.INFO)
    try:
        from bayes_models.cli import commands

        getattr(commands, f"run_{parsed_arguments.command}")(parsed_arguments)
    except (InputError, OSError) as error:
        print(f"bayes-models: {error}", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(handler)
    return 0
