"""The mock's simulated time."""

import time

MESSAGE_TIME_S = 2e-4
BYTE_TIME_S = 1e-6


class SimulatedClock:
    """Follows real time until a driver queries it. From then on, only messages and waits advance it."""

    def __init__(self) -> None:
        self.now_s = 0.0
        self.is_virtual = False
        self._wall_time_s = time.perf_counter()

    def advance_time(self, byte_count: int) -> None:
        """Advance by the duration of a message with `byte_count` bytes of block data."""
        wall_time_s = time.perf_counter()
        self.now_s += MESSAGE_TIME_S + BYTE_TIME_S * byte_count if self.is_virtual else wall_time_s - self._wall_time_s
        self._wall_time_s = wall_time_s

    def wait_until(self, time_s: float) -> None:
        if self.is_virtual:
            self.now_s = max(self.now_s, time_s)
        else:
            self.advance_time(0)
            time.sleep(max(0, time_s - self.now_s))
