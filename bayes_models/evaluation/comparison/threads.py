"""Replay several subjects at a time."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

# Each thread holds a few replays of bounded size.
_MAX_THREAD_COUNT = 4


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], cores: int | None
) -> list[Result]:
    """Apply `function` to each of `items`, on at most `cores` threads."""
    # The first call compiles the replay, so that the threads need not each do so.
    results = list(map(function, items[:1]))
    with ThreadPoolExecutor(min(_MAX_THREAD_COUNT, cores or os.process_cpu_count() or 1)) as pool:
        return results + list(pool.map(function, items[1:]))
