"""The syntax of `--fault`, which all mocks share."""

import re
from collections.abc import Collection

from labctl.errors import InputError


def parse_fault(text: str, names: Collection[str]) -> tuple[str, int]:
    """Return one of `names`, and the occasion on which the fault occurs, counted from 1.

    >>> parse_fault("Overflow@3", ["overflow"]), parse_fault("overflow", ["overflow"])
    (('overflow', 3), ('overflow', 1))
    """
    match = re.fullmatch(r"([a-z-]+)(?:@([1-9]\d{0,8}))?", text.strip().lower())
    if not match or match[1] not in names:
        raise InputError(f"the fault {text!r} is not one of {', '.join(names)}; expected NAME or NAME@N")
    return match[1], int(match[2] or 1)
