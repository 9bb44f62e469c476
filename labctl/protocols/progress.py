"""Progress events, which a protocol sends to a listener. The listener cancels the protocol by raising."""

from collections.abc import Callable
from dataclasses import dataclass

from labctl.runs.case_result import CaseResult


@dataclass(frozen=True)
class Progress:
    """It is sent repeatedly while an instrument is busy; `case` is set once, when that case has its verdict."""

    done: int
    total: int
    doing: str
    case: CaseResult | None = None


type Listener = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The default listener."""
