"""A header's named values, with errors that name the file and the parameter."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from analysis.errors import DataError

_SECONDS_PER_UNIT = {"s": 1.0, "m": 1e-3, "ms": 1e-3, "u": 1e-6, "us": 1e-6, "n": 1e-9, "ns": 1e-9}
_TIME = re.compile(rf"((?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d\d?)?)\s*({'|'.join(_SECONDS_PER_UNIT)})?")
# The names that stand for an isotope without its mass number. NMRPipe labels amide protons HN.
_ISOTOPE_NAMES = {
    "1H": ("h", "hn", "proton", "hydrogen"),
    "2H": ("d", "deuterium", "hydrogen"),
    "13C": ("c", "carbon"),
    "15N": ("n", "nitrogen"),
    "19F": ("f", "fluorine"),
    "29Si": ("si", "silicon"),
    "31P": ("p", "phosphorus", "phosphorous"),
}


@dataclass(frozen=True)
class Parameters:
    """The header of the file `path`. `lookup` returns a parameter's raw text, or None."""

    path: Path
    lookup: Callable[[str], str | None]

    def get_text(self, name: str) -> str:
        """Return the parameter `name` without its quotes, or "" if it is missing."""
        return (self.lookup(name) or "").strip(" \t\r\n<>\"'")

    def get_optional(self, name: str) -> float | None:
        """Return the number `name`, or None if it is missing."""
        return self.parse_number(name, text) if (text := self.get_text(name)) else None

    def get_number(self, name: str, default: float | None = None) -> float:
        """Return the number `name`, which is required unless it has a `default`."""
        if (value := self.get_optional(name)) is not None:
            return value
        if default is None:
            raise DataError(f"{self.path}: the parameter {name} is missing")
        return default

    def get_positive(self, name: str) -> float:
        """Return the required, positive number `name`."""
        if (value := self.get_number(name)) <= 0:
            raise DataError(f"{self.path}: {name} is {value:g}; expected a positive number")
        return value

    def get_count(self, name: str) -> int | None:
        """Return the count `name`, or None if it is missing or zero."""
        return max(int(self.get_number(name, 0)), 0) or None

    def parse_number(self, name: str, text: str) -> float:
        """Return `text`, which is the value of `name` or part of it, as a number."""
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not abs(value) < 1e30:  # Also true of NaN.
            raise DataError(f"{self.path}: {name} is {text[:40]!r}; expected a number below 1e30")
        return value


def parse_seconds(text: str, path: Path, default_unit: str = "s") -> float:
    """Return an entry of the delay list `path` in seconds. A number without a unit has `default_unit`.

    >>> parse_seconds("20m", Path("vdlist"))
    0.02
    """
    if not (match := _TIME.fullmatch(re.sub("[µμ]", "u", text.strip().lower()).replace(",", "."))):
        raise DataError(f"{path}: {text.strip()[:40]!r} is not a time such as 2.5s, 20m or 10u")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2] or default_unit]


def parse_isotope(text: str) -> str | None:
    """Return the isotope that `text` names, spelled as mass number and symbol, or None.

    >>> [parse_isotope(text) for text in ("^13C", "P31", "Fluorine19", "¹⁵N", "Proton", "off")]
    ['13C', '31P', '19F', '15N', '1H', None]
    """
    match = re.match(r"[\^<]?(\d*)[-_ ]?([a-z]+)[-_ ]?(\d*)", unicodedata.normalize("NFKC", text).strip().lower())
    if not match:
        return None
    mass, element = match[1] or match[3], match[2]
    for isotope, names in _ISOTOPE_NAMES.items():
        if element in names and (not mass or isotope == mass + isotope.lstrip("0123456789")):
            return isotope
    return mass + element.capitalize() if mass and len(element) <= 2 else None
