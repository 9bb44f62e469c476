"""The clocks that time recycle delays: real time, or the mock's simulated time."""

import time
from typing import Protocol

from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.visa.connection import VisaConnection

POLL_INTERVAL_S = 0.05


class Clock(Protocol):
    def get_time_s(self) -> float: ...

    def wait_until(self, time_s: float, on_poll: PollCallback) -> None: ...


class WallClock:
    def get_time_s(self) -> float:
        return time.perf_counter()

    def wait_until(self, time_s: float, on_poll: PollCallback) -> None:
        on_poll()
        while (remaining_s := time_s - self.get_time_s()) > 0:
            time.sleep(min(remaining_s, POLL_INTERVAL_S))
            on_poll()


class MockClock:
    """Reads and advances the mock's simulated time through `connection`."""

    def __init__(self, connection: VisaConnection) -> None:
        self.connection = connection

    def get_time_s(self) -> float:
        return self.connection.query_numbers("MOCK:TIME?")[0]

    def wait_until(self, time_s: float, on_poll: PollCallback) -> None:
        on_poll()
        self.connection.send_commands(f"MOCK:TIME {time_s!r}")
