"""Stop a command on Ctrl-C or a termination signal, whichever library is running."""

import _thread
import logging
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_RETRY_SECONDS = 0.05


def run_interruptibly(function: Callable[[], int]) -> int:
    """Return the exit status of `function`, or 128 plus the number of the signal that stops it.

    This replaces the signal handlers of the process, which must exit afterward.
    """
    received_signals: list[int] = []
    default_hook = sys.unraisablehook

    def raise_interrupt(signal_number: int, _: Any) -> None:
        received_signals.append(signal_number)
        # PyTensor logs a traceback for an interrupt that native code turned into another error.
        logging.disable()
        raise KeyboardInterrupt

    def repeat_interrupt(unraisable: Any) -> None:
        """Python discards an exception in a finalizer or a ctypes callback, as LLVM has."""
        if not received_signals:
            default_hook(unraisable)
        elif unraisable.exc_type is KeyboardInterrupt:
            timer = threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, received_signals[:1])
            timer.daemon = True
            timer.start()

    sys.unraisablehook = repeat_interrupt
    # A signal that is ignored, as under nohup, stays ignored.
    handled_signals = [
        number
        for number in signal.Signals
        if number.name in _SIGNAL_NAMES and signal.getsignal(number) != signal.SIG_IGN
    ]
    try:
        for number in handled_signals:
            signal.signal(number, raise_interrupt)
        return function()
    except BaseException:
        # Native code can turn the interrupt into an ImportError, a SystemError or another type.
        if not received_signals:
            raise
        print("bayes-models: interrupted. Files already written are complete.", file=sys.stderr)
        return 128 + received_signals[0]
    finally:
        # Another signal would print a traceback from an exit handler.
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)
