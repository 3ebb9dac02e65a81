"""Progress of long computations, for a display such as the command line's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Takes the name of an activity, such as "sampling", and its completed and total step counts.
type ProgressListener = Callable[[str, int, int], None]

_listener: ContextVar[ProgressListener] = ContextVar("listener")


@contextmanager
def listen_to_progress(listener: ProgressListener) -> Iterator[None]:
    """Send the progress of computations in this context to `listener`, from any thread."""
    with _listener.set(listener):
        yield


def get_progress_listener() -> ProgressListener:
    """Return the context's listener, or one that does nothing. Other threads may call it."""
    return _listener.get(lambda *_: None)
