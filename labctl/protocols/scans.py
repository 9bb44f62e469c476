"""The loop that adds scans until a measurement is precise enough."""

from collections.abc import Callable, Iterable, Mapping


def accumulate_scans[Key](
    acquire_batch: Callable[[Key, int], int],
    select_keys: Callable[[], Iterable[Key]],
    initial_counts: Mapping[Key, int],
    max_count: int,
) -> bool:
    """Acquire `initial_counts`, then double the scans of one key at a time. Return False if `max_count` ended that.

    `acquire_batch(key, count)` adds at least `count` scans and returns how many it added. `select_keys()` evaluates
    the data so far, and returns the keys that need more scans, the most useful first.

    >>> batches = []
    >>> def acquire_batch(key, count):
    ...     batches.append(count)
    ...     return count
    >>> accumulate_scans(acquire_batch, lambda: ["1H"] if sum(batches) < 10 else [], {"1H": 2}, max_count=64), batches
    (True, [2, 2, 4, 8])
    """
    totals = {key: acquire_batch(key, count) for key, count in initial_counts.items()}
    while keys := list(select_keys()):
        if not (keys := [key for key in keys if 2 * totals.get(key, 0) <= max_count]):
            return False
        total = totals.get(keys[0], 0)
        totals[keys[0]] = total + acquire_batch(keys[0], total or 1)
    return True
