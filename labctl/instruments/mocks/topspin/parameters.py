"""The acquisition parameters that the mock supports, with their ranges and rounding."""

import re
from pathlib import Path

import numpy as np

from labctl.instruments.bruker_data_set import CHANNEL_NUMBERS, get_array_length
from pulseprograms.bruker import Parameters
from pulseprograms.config import SpectrometerConfig

type Ranges = dict[str, tuple[float, float]]

CARRIERS = ("O1", "O2", "O3")
INTEGER_RANGES: Ranges = {"NS": (1, 2**31), "DS": (0, 2**31), "TD": (2, 2**22), "TD0": (1, 2**31)}
SCALAR_RANGES = INTEGER_RANGES | dict.fromkeys(CARRIERS, (-1e6, 1e6)) | {"SWH": (10, 1e7), "RG": (0.25, 2050)}
ARRAY_RANGES: Ranges = {
    "P": (0, 1e8),
    "D": (0, 1e5),
    "PLW": (0, 500),
    "SPW": (0, 500),
    "GPZ": (-100, 100),
    "SPOFFS": (-1e6, 1e6),
    "SPOAL": (0, 1),
}
RECEIVER_GAINS = 2 ** (np.arange(-12, 67) / 6)
DWELL_STEP_S = 1e-7 / 3


def parse_setting(name: str, text: str) -> float | str:
    """Return `text` as the console stores the parameter `name`, or raise `ValueError` with the dialog's text."""
    key, _, index = name.partition(" ")
    if index and not (index.isdigit() and int(index) < get_array_length(key)):
        raise ValueError(f"{name}: no such index")
    if key in (("SPNAM", "GPNAM") if index else ("PULPROG",)):
        if not re.fullmatch(r"[\w.]{1,31}", text, re.ASCII):
            raise ValueError(f"{name}: {text!r} is not a file name")
        return text
    if key not in (ranges := ARRAY_RANGES if index else SCALAR_RANGES):
        raise ValueError(f"{name} can't be set")
    value = int(text) if key in INTEGER_RANGES else float(text)
    if not ranges[key][0] <= value <= ranges[key][1]:
        raise ValueError(f"{name}: {text} is out of range")
    if key == "SWH":
        return 1 / (round(1 / value / DWELL_STEP_S) * DWELL_STEP_S)
    return value if key in (*CARRIERS, *INTEGER_RANGES) else float(f"{value:.7g}")  # Single precision.


def round_receiver_gain(gain: float) -> float:
    """Return the available gain nearest to `gain`. The console rounds it only when it acquires."""
    return round(float(RECEIVER_GAINS[np.abs(np.log(RECEIVER_GAINS / gain)).argmin()]), 2)


def make_template_parameters(observe: str, config: SpectrometerConfig) -> Parameters:
    """Return the parameters of the template for the isotope `observe`: another experiment's, with unsafe powers."""
    isotopes = [observe, *(isotope for isotope in config.channels if isotope != observe)]
    channels = [config.channels[isotope] for isotope in isotopes]
    parameters: dict[str, float | str] = {f"NUC{number}": "off" for number in CHANNEL_NUMBERS}
    parameters |= {"PARMODE": 0, "PULPROG": "hsqcetgpsp", "NS": 24, "DS": 4, "TD": 65536, "TD0": 2, "SWH": 8012.82}
    parameters |= {"RG": 203, "D 1": 0.1, "D 16": 1e-4, "P 1": 27, "P 3": 31, "P 16": 600}
    for number, (isotope, channel) in enumerate(zip(isotopes, channels, strict=True), 1):
        parameters |= {f"NUC{number}": isotope, f"BF{number}": channel.mhz, f"O{number}": 4.7 * number * channel.mhz}
        parameters[f"PLW {number}"] = 2 * channels[number % len(channels)].power_w
    shape: Parameters = {"SPW": channels[0].power_w, "SPNAM": "Crp60", "SPOFFS": 1500, "SPOAL": 0.5}
    gradient: Parameters = {"GPZ": 95, "GPNAM": "SINE.100"}
    return parameters | {
        f"{key} {slot}": value
        for key, value in {**shape, **gradient}.items()
        for slot in range(1, get_array_length(key))
    }


def read_acqu(path: Path) -> dict[str, float | str]:
    """Return the parameters in the `acqu` file `path`, by their names in scripts."""
    parameters: dict[str, float | str] = {}
    for key, array, text in re.findall(r"##\$(\w+)= (\(0\.\.\d+\))?([^#]*)", path.read_text(encoding="ascii")):
        for index, word in enumerate(text.split()):
            name = f"{key} {index}" if array else key.replace("SW_h", "SWH")
            parameters[name] = word[1:-1] if word.startswith("<") else float(word)
    return parameters
