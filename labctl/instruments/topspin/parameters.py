"""Formats acquisition parameters for the console, and parses and compares the values read back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pulseprograms.bruker import Parameters, Program

ROUTING_PARAMETERS = ("NUC1", "NUC2", "NUC3")  # Never set, since that would not reroute the amplifiers.

# As (relative, absolute). A console rounds the gain and the spectral width, and reports few digits of the rest.
TOLERANCES = {"RG": (0.15, 0.0), "SWH": (0.02, 0.0)}
TOLERANCES |= dict.fromkeys(("O1", "O2", "O3"), (0.0, 0.02))
TOLERANCES |= dict.fromkeys(("NS", "DS", "TD", "TD0"), (0.0, 0.0))
DEFAULT_TOLERANCE = (1e-3, 0.0)
BASE_FREQUENCY_TOLERANCE = 1e-3  # Relative, between a template's BF and the instrument file's mhz.
SCAN_OVERHEAD_S = 0.1  # An upper bound on the program's disk delay and the console's own.


def add_driver_parameters(program: Program) -> Program:
    """Return `program` with the parameters that override a template's, whose TD0 would repeat all scans."""
    return replace(program, parameters={"TD0": 1, **program.parameters})


def get_routing(program: Program) -> dict[str, str]:
    """Return the isotope that `program` expects in each of NUC1, NUC2 and NUC3 that it uses."""
    return dict(zip(ROUTING_PARAMETERS, program.isotopes, strict=False))


def estimate_max_duration_s(nominal_duration_s: float, program: Program) -> float:
    """Return an upper bound on the time that a console takes for `program`."""
    return 1.05 * nominal_duration_s + (program.get_number("NS") + program.get_number("DS")) * SCAN_OVERHEAD_S


def compute_accepted_range(name: str, expected: float) -> tuple[float, float]:
    """Return the lowest and highest value that the console may report for the parameter `name` set to `expected`."""
    relative, absolute = TOLERANCES.get(name, DEFAULT_TOLERANCE)
    margin = max(relative * abs(expected), absolute)
    return expected - margin, expected + margin


def format_parameters(parameters: Parameters) -> dict[str, str]:
    """Return the settable `parameters` as text for TopSpin's command line."""
    return {
        name: value if isinstance(value, str) else np.format_float_positional(value, trim="-")
        for name, value in parameters.items()
        if name not in ROUTING_PARAMETERS
    }


def parse_parameters(texts: Mapping[str, str]) -> dict[str, float | str]:
    """Convert `texts`, as TopSpin reports or stores them, to numbers where possible."""
    return {name: _parse_value(text.strip("<> \r\n")) for name, text in texts.items()}


def list_differences(expected: Parameters, actual: Parameters) -> list[str]:
    """Return a message for each parameter of `expected` from which `actual` differs by more than its tolerance."""
    return [
        f"{name} is {_format_value(actual[name])}, not {_format_value(value)}"
        for name, value in expected.items()
        if not _is_within_tolerance(name, value, actual[name])
    ]


def _parse_value(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


def _is_within_tolerance(name: str, expected: float | str, actual: float | str) -> bool:
    if isinstance(expected, str) or isinstance(actual, str):
        return expected == actual
    low, high = compute_accepted_range(name, expected)
    return low <= actual <= high


def _format_value(value: float | str) -> str:
    return repr(value[:40]) if isinstance(value, str) else f"{value:.9g}"
