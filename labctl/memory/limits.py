"""Limits on a job's memory and time. Where the cost can be estimated, they are checked before the job starts."""

import math
import time
from dataclasses import dataclass, field
from decimal import Decimal

from labctl.errors import InputError

MIN_CHECKED_BYTES = 2**26


@dataclass(frozen=True)
class Limits:
    """The maximum memory and time of one job. `memory_bytes` defaults to 80% of the available memory."""

    memory_bytes: int | None = None
    seconds: float = 3600
    start_time_s: float = field(default_factory=time.monotonic, repr=False, compare=False)

    def restart_timer(self) -> Limits:
        """Return the same limits, with the time counted from now."""
        return Limits(self.memory_bytes, self.seconds)

    def check_memory(self, required_bytes: int, description: str, advice: str) -> None:
        """Raise InputError, with the job's `description` and `advice`, if `required_bytes` exceeds the limit."""
        allowed_bytes = self.memory_bytes
        if allowed_bytes is None:
            if required_bytes < MIN_CHECKED_BYTES:
                return
            import psutil

            allowed_bytes = int(0.8 * psutil.virtual_memory().available)
        if required_bytes > allowed_bytes:
            raise InputError(
                f"{description} would need {_format_gib(required_bytes)} of memory, "
                f"and the limit is {_format_gib(allowed_bytes)}; {advice}"
            )

    def check_time(self, expected_s: float, description: str, advice: str) -> None:
        """Raise InputError, with the job's `description` and `advice`, if `expected_s` exceeds the limit."""
        if expected_s > self.seconds:
            estimate = f"about {expected_s:.2g} s" if math.isfinite(expected_s) else "too long"
            raise InputError(f"{description} would take {estimate}, and the limit is {self.seconds:g} s; {advice}")

    def check_deadline(self) -> None:
        """Raise InputError if more than `seconds` have elapsed since the timer started."""
        if time.monotonic() - self.start_time_s > self.seconds:
            raise InputError(
                f"the recall was stopped at its limit of {self.seconds:g} s; reduce the problem, or raise --max-seconds"
            )


def _format_gib(size_bytes: int) -> str:
    return f"{Decimal(size_bytes) / 2**30:.3g} GiB"  # 2^N bytes can overflow a float.
