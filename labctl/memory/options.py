"""The choices that `recall` offers, and the ranges of its numbers."""

import re
from collections.abc import Callable
from typing import Any, Literal, get_args

from labctl.errors import InputError

Model = Literal["adiabatic", "ground", "hopfield", "holographic"]
Rule = Literal["hebb", "storkey", "projection", "projector", "similarity"]
Driver = Literal["transverse", "projector"]
Coding = Literal["amplitude", "phase", "both", "gabor"]
Ensemble = Literal["values", "waves"]  # What `study holographic` draws at random.
ScheduleKind = Literal["linear", "optimal"]
PictureName = Literal["answer", "landscape", "path", "spectrum", "time"]

type ProgressCallback = Callable[[int, int], None]  # Called with (done, total).

COUPLING_RULES = ("hebb", "storkey", "projection")

_CHOICES = {
    "model": Model,
    "rule": Rule,
    "driver": Driver,
    "coding": Coding,
    "schedule": ScheduleKind,
    "ensemble": Ensemble,
}
_MIN_VALUES = {
    "gamma": 0,
    "seed": 0,
    "time": 1e-9,
    "field": 1e-9,
    "steps": 1,
    "top": 1,
    "shots": 1,
    "sequence": 1,
    "dephasing": 0,
}


def check_options(**options: Any) -> None:
    """Raise InputError for an unknown choice or a number out of range in `options`. None selects the default."""
    for name, value in options.items():
        if name in _CHOICES and value not in (None, *get_args(_CHOICES[name])):
            raise InputError(f"unknown {name} {value!r}; expected one of {', '.join(get_args(_CHOICES[name]))}")
        if name in _MIN_VALUES and value is not None and not _MIN_VALUES[name] <= value < 1e100:
            raise InputError(
                f"{name} must be a {'positive number' if _MIN_VALUES[name] else 'non-negative number'}, not {value}"
            )


def parse_image_size(text: str | None) -> tuple[int, int] | None:
    """Return the (width, height) in pixels that `text` gives as WxH or as one side, or None for None.

    >>> parse_image_size("64x48"), parse_image_size("32")
    ((64, 48), (32, 32))
    """
    if text is None:
        return None
    if not (size := re.fullmatch(r"([1-9]\d{0,4})(?:[xX×]([1-9]\d{0,4}))?", text.strip())):
        raise InputError(f"size {text!r}: expected a width and a height in pixels, such as 64x48")
    return int(size[1]), int(size[2] or size[1])
