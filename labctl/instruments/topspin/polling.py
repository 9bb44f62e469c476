"""Polling of files that another program writes."""

import time
from collections.abc import Callable
from pathlib import Path

from labctl.instruments.spectrometer import PollCallback

MIN_POLL_INTERVAL_S, MAX_POLL_INTERVAL_S = 0.002, 0.05


def has_content(path: Path, text: str) -> bool:
    """Return whether `path` is a file that contains exactly `text`."""
    return path.is_file() and path.read_text(errors="replace") == text


def wait_until(condition: Callable[[], object], deadline: float, on_poll: PollCallback = lambda: None) -> bool:
    """Poll `condition` at a growing interval. Return whether it became true by `deadline`, in Unix time."""
    start_time = time.time()
    while not condition():
        if (now := time.time()) > deadline:
            return bool(condition())
        on_poll()
        time.sleep(min(MIN_POLL_INTERVAL_S + max(now - start_time, 0) / 50, MAX_POLL_INTERVAL_S))
    return True
