"""Execute calls on a user's executor or, by default, on a local process pool."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle
import loky
import psutil

from bayes_models.common.errors import InputError

# Enough to saturate a large cluster, whose scheduler holds a copy of the design for each call.
_MAX_SUBMITTED_CALLS = 512
# Idle workers stay alive this long, so that the next study reuses their compiled models.
_IDLE_TIMEOUT_SECONDS = 300
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # At its default limit, loky treats a few compiled models as a leak and restarts the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",
}


class Failure(NamedTuple):
    reason: str

    @classmethod
    def from_exception(cls, error: Exception) -> Failure:
        return cls(f"{type(error).__name__}: {error}")


_WORKER_CRASH = Failure("a crash of its worker process, which may have run out of memory.")


class Call(NamedTuple):
    """A function from `serialize_function`, and its argument."""

    function: bytes
    argument: Any


def serialize_function(function: Callable[[Any], Any]) -> bytes:
    """Pickle `function`, including by value any class that a worker could not import."""
    return cloudpickle.dumps(function)


def _execute_call(function: bytes, argument: Any) -> bytes:
    try:
        result = cloudpickle.loads(function)(argument)
    except Exception as error:
        result = Failure.from_exception(error)
    return cloudpickle.dumps(result)


def _initialize_worker(parent_id: int) -> None:
    # The parent process handles SIGINT and shuts down the pool.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_process, args=(parent_id,), daemon=True).start()


def _exit_with_process(process_id: int) -> None:
    """Exit when another process does. A parent that is killed cannot shut down its pool."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(process_id).wait()
    os._exit(1)


def _get_local_pool() -> Any:
    return loky.get_reusable_executor(
        timeout=_IDLE_TIMEOUT_SECONDS,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=_WORKER_ENVIRONMENT,
    )


def iterate_results[Key: Hashable](
    calls: Mapping[Key, Call], executor: Executor | None
) -> Generator[tuple[Key, Any]]:
    """Yield (key, result or `Failure`) as calls finish. Closing the generator cancels the rest."""
    if executor is None:
        yield from _iterate_local_results(calls)
        return
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor= must be a concurrent.futures.Executor; got {type(executor).__name__}. For "
            "Dask, pass client.get_executor()."
        )
    yield from _drain_queue(executor, calls, deque(calls), [], _MAX_SUBMITTED_CALLS)


def _iterate_local_results[Key: Hashable](calls: Mapping[Key, Call]) -> Generator[tuple[Key, Any]]:
    """A worker's crash breaks the pool, so retry the interrupted calls singly to isolate it."""
    pending_keys = deque(calls)
    retry_keys: deque[Key] = deque()
    while pending_keys or retry_keys:
        pool = _get_local_pool()
        is_retry = bool(retry_keys)
        queue = retry_keys if is_retry else pending_keys
        max_submitted = 1 if is_retry else 2 * loky.cpu_count()
        interrupted_keys: list[Key] = []
        try:
            yield from _drain_queue(pool, calls, queue, interrupted_keys, max_submitted)
        except BrokenExecutor:
            if is_retry:
                yield from ((key, _WORKER_CRASH) for key in interrupted_keys)
            else:
                retry_keys.extend(interrupted_keys)
        except BaseException:
            pool.shutdown(wait=True, kill_workers=True)
            raise


def _drain_queue[Key: Hashable](
    executor: Executor,
    calls: Mapping[Key, Call],
    queue: deque[Key],
    interrupted_keys: list[Key],
    max_submitted: int,
) -> Generator[tuple[Key, Any]]:
    """Execute the calls in `queue`, with at most `max_submitted` outstanding.

    On an early exit, the keys of the outstanding calls are appended to `interrupted_keys`.
    """
    submitted: dict[Future[bytes], Key] = {}
    try:
        while queue or submitted:
            while queue and len(submitted) < max_submitted:
                submitted[executor.submit(_execute_call, *calls[queue[0]])] = queue[0]
                queue.popleft()
            # Without a timeout, Ctrl-C cannot interrupt the wait on Windows.
            for future in wait(submitted, 1.0, FIRST_COMPLETED).done:
                result = _get_result(future)
                yield submitted.pop(future), result
    finally:
        interrupted_keys.extend(submitted.values())
        # Loky resolves its futures when its workers are killed, and raises on canceled ones.
        if not isinstance(executor, loky.ProcessPoolExecutor):
            for future in submitted:
                future.cancel()


def _get_result(future: Future[bytes]) -> Any:
    error = future.exception()
    if error is None:
        return cloudpickle.loads(future.result())
    if isinstance(error, BrokenExecutor) or not isinstance(error, Exception):
        raise error
    return Failure.from_exception(error)
