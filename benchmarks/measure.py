"""Time a function, or the time and memory of a process."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil


class ProcessCost(NamedTuple):
    duration_s: float
    peak_mib: float


def measure_duration_s(
    function: Callable[[], object], repeat_count: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the shortest time of `repeat_count` calls of `function`, by default on the wall clock."""
    times = []
    for _ in range(repeat_count):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def measure_processor_s(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the shortest processor time of `repeat_count` calls of `function`, which other processes affect less."""
    return measure_duration_s(function, repeat_count, time.process_time)


def measure_python(*arguments: object) -> ProcessCost:
    """Run Python with `arguments`. The memory is resident, summed over its processes, and sampled every 10 ms."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"exit status {process.returncode}: python {' '.join(map(str, arguments))}")
    return ProcessCost(time.perf_counter() - start, peak / 2**20)


def measure_command(*arguments: object) -> ProcessCost:
    return measure_python("-m", "labctl", *arguments)
