"""The numbers of a JCAMP-DX table, plain or compressed. Each line starts with its x value.

A letter stands for a number's sign and first digit, and says what the number is: a value (SQZ), a difference from the
last one (DIF), or how often the last item occurs (DUP). nmrglue's decoder is not used: it expands any count, however
large, and ignores the check values, so that it reads a corrupt table without an error.
"""

import re
from collections.abc import Sized
from itertools import islice

import numpy as np
from numpy.typing import NDArray


def _map_digits(zero: str, positive: str, negative: str) -> dict[str, str]:
    return (
        {zero: "0"} | {p: f"{d}" for d, p in enumerate(positive, 1)} | {n: f"-{d}" for d, n in enumerate(negative, 1)}
    )


_VALUES = _map_digits("@", "ABCDEFGHI", "abcdefghi")
_DIFFERENCES = _map_digits("%", "JKLMNOPQR", "jklmnopqr")
_COUNTS = {letter: str(digit) for digit, letter in enumerate("STUVWXYZs", 1)}
_COMPRESSED_ITEM = re.compile(r"[^\s,;][\d.]*")
_PLAIN_ITEM = re.compile(r"[+-]?[\d.]+(?:[eE][+-]?\d+)?|[^\s,;]")


def decode_table(lines: list[str], max_point_count: int) -> NDArray[np.float64]:
    """Return the y values of a table's `lines`. Raise ValueError if they are corrupt or exceed `max_point_count`."""
    if not _is_compressed(lines):
        items = (item[0] for line in lines for item in islice(_PLAIN_ITEM.finditer(line), 1, None))
        return _require_count(np.fromiter(map(float, islice(items, max_point_count + 2)), float), max_point_count)
    values: list[float] = []
    difference: float | None = None
    for line in lines:
        _require_count(values, max_point_count)
        for position, item in enumerate(_COMPRESSED_ITEM.findall(line)[1:]):
            letter, rest = item[0], item[1:]
            if letter in _DIFFERENCES or letter in _COUNTS:
                if not values:
                    raise ValueError("it starts with a difference or a count")
                if letter in _DIFFERENCES:
                    difference = float(_DIFFERENCES[letter] + rest)
                    values.append(values[-1] + difference)
                    continue
                if len(values) + (repeat_count := int(_COUNTS[letter] + rest) - 1) > max_point_count + 1:
                    raise ValueError(f"it expands to more than {max_point_count:,} points")
                values += (values[-1] + (difference or 0) * np.arange(1, repeat_count + 1)).tolist()
                continue
            value = float(_VALUES.get(letter, letter) + rest)
            if position or difference is None:
                values.append(value)
            elif abs(value - values[-1]) > 1:  # After a difference, the next line repeats the value as a check.
                raise ValueError(f"the check value of the line {line.strip()[:20]!r} is wrong")
            difference = None
    return np.array(values)


def _require_count[Values: Sized](values: Values, max_point_count: int) -> Values:
    if len(values) > max_point_count + 1:
        raise ValueError(f"it holds more than the {max_point_count:,} points that the header declares")
    return values


def _is_compressed(lines: list[str]) -> bool:
    """E and e are exponents in a plain table, which is recognized by several separated numbers on a line."""
    if any(re.search(r"[@%A-DF-Za-df-s]", line) for line in lines):
        return True
    return not any(re.search(r"[\d.][\s,;+-]+[\d.]", line) for line in lines[:1])
