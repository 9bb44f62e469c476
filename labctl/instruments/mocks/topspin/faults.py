"""The faults that can be injected into the TopSpin mock."""

FAULTS = (
    "early-return",  # zg returns while the fid is still all zeros.
    "dropped-parameter",  # One power is dropped silently.
    "refused-parameter",  # All powers are dropped until the next data set.
    "edited",  # A parameter is changed at the console just before zg.
    "faulty-program",  # A dialog at zg, and no data.
    "halted",  # halt at the console, which keeps the completed scans.
    "stopped",  # stop at the console, which discards the data.
    "overflow",
    "late-reply",  # zg starts, and is answered after the timeout.
    "cut-connection",  # zg starts, and is never answered.
    "full-disk",
    "late-status",  # acqus is written well after the closing audit entry.
)
