"""Writes a FID as a Bruker data set, the one format in which every back end passes data to the analysis."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pulseprograms.bruker import Parameters, Program

type Version = tuple[int, int, int]

DEFAULT_VERSION = (3, 6, 2)  # Its layout is the one that most software reads.
FIRST_FLOAT_VERSION, FIRST_LISTS_VERSION = (4, 0, 0), (4, 1, 4)
ARRAY_LENGTHS = {"GPZ": 32, "GPNAM": 32, "L": 32}
DEFAULT_ARRAY_LENGTH = 64
MAX_LINE_LENGTH = 72
INTEGER_BITS = 29
CHANNEL_NUMBERS = (1, 2, 3)


def write_data_set(
    directory: Path,
    fid: NDArray[np.complex128],
    parameters: Parameters,
    *,
    group_delay_points: float,
    simulated: bool,
    version: Version = DEFAULT_VERSION,
) -> None:
    """Write `fid`, `acqu`, `acqus` and `pdata/1` into `directory`, in the format of TopSpin `version`.

    `parameters` are keyed by their names in TopSpin scripts, and include at least NUC1, BF1, O1, SWH, NS and RG.
    `group_delay_points` is the digital filter's delay in complex points. `simulated` marks the data as simulated.
    """
    status = {**parameters, **write_fid(directory, fid, version)}
    write_processing_parameters(directory, status, version)
    write_status_parameters(directory, status, version, group_delay_points=group_delay_points, simulated=simulated)


def write_fid(directory: Path, fid: NDArray[np.complex128], version: Version) -> Parameters:
    """Write `fid` into `directory`, as floats from TopSpin `version` 4 on. Return the parameters that describe it."""
    values = fid.view(float)
    if is_float := version >= FIRST_FLOAT_VERSION:
        exponent, words = 0, values.astype("<f8")
    else:
        exponent = int(np.frexp(np.abs(values).max())[1]) - INTEGER_BITS
        words = np.round(values / 2.0**exponent).astype("<i4")
    (directory / "fid").write_bytes(words.tobytes() + bytes(-words.nbytes % 1024))
    return {"TD": words.size, "BYTORDA": 0, "DTYPA": 2 * is_float, "NC": exponent}


def write_status_parameters(
    directory: Path, parameters: Parameters, version: Version, *, group_delay_points: float, simulated: bool
) -> None:
    """Write `acqu` and then `acqus`. `parameters` include those of `write_fid`; for the rest, see `write_data_set`."""
    carriers_mhz = {
        f"SFO{number}": float(parameters[f"BF{number}"]) + float(parameters[f"O{number}"]) / 1e6
        for number in CHANNEL_NUMBERS
        if f"BF{number}" in parameters
    }
    status = {
        **{name: value for name, value in parameters.items() if name != "SWH"},
        **carriers_mhz,
        "SW_h": parameters["SWH"],
        "SW": float(parameters["SWH"]) / carriers_mhz["SFO1"],
        **{"AQ_mod": 3, "PARMODE": 0},
        **{"DIGMOD": int(group_delay_points > 0), "DSPFVS": 20, "DECIM": 1, "GRPDLY": group_delay_points},
        **({"LABCTL_SIMULATED": "yes"} if simulated else {}),
    }
    text = format_parameter_file(status, version)
    for name in ("acqu", "acqus"):
        (directory / name).write_text(text, encoding="ascii", newline="\n")


def write_processing_parameters(directory: Path, parameters: Parameters, version: Version) -> None:
    """Write the `pdata/1` of a FID that was never transformed, without which TopSpin can't open `directory`."""
    base_mhz, width_hz = float(parameters["BF1"]), float(parameters["SWH"])
    processing = {
        **{"AXNUC": parameters["NUC1"], "SF": base_mhz, "SW_p": width_hz},
        "OFFSET": (float(parameters["O1"]) + width_hz / 2) / base_mhz,
        "SI": 1 << (int(parameters["TD"]) - 1).bit_length(),
        **dict.fromkeys(("FT_mod", "PH_mod", "PHC0", "PHC1", "WDW", "LB", "PPARMOD", "BYTORDP", "DTYPP", "NC_proc"), 0),
    }
    (pdata := directory / "pdata" / "1").mkdir(parents=True, exist_ok=True)
    text = format_parameter_file(processing, version)
    for name in ("proc", "procs"):
        (pdata / name).write_text(text, encoding="ascii", newline="\n")


def write_program_copy(directory: Path, program: Program, version: Version = DEFAULT_VERSION) -> None:
    """Copy the text and the shapes of `program` into the data set `directory`, where TopSpin `version` keeps them."""
    path = directory / (f"lists/pp/{program.name}" if version >= FIRST_LISTS_VERSION else "pulseprogram")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(program.text, encoding="ascii", newline="\n")
    for parameter, name in program.parameters.items():
        if parameter.startswith("SPNAM ") and name in program.shapes:
            copy = directory / parameter.replace(" ", "").lower()
            copy.write_text(program.shapes[str(name)], encoding="ascii", newline="\n")


def format_version(version: Version) -> str:
    """Return `version` as Bruker's titles end: readers take it from there to find the layout of a data set."""
    return f"TopSpin {'.'.join(map(str, version))}"


def format_parameter_file(parameters: Parameters, version: Version) -> str:
    """Return the JCAMP-DX text of TopSpin `version`, in which "P 1" and "P 3" become entries of the array P."""
    arrays: dict[str, dict[int, float | str]] = defaultdict(dict)
    entries = {}
    for parameter, value in parameters.items():
        name, _, index = parameter.partition(" ")
        if index:
            arrays[name][int(index)] = value
        else:
            entries[name] = _format_value(value)
    entries |= {name: _format_array(values, get_array_length(name)) for name, values in arrays.items()}
    header = [
        f"##TITLE= Parameter file, {format_version(version)}",
        "##JCAMPDX= 5.0",
        "##DATATYPE= Parameter Values",
        "##ORIGIN= labctl",
    ]
    return "\n".join([*header, *(f"##${name}= {entries[name]}" for name in sorted(entries)), "##END=", ""])


def get_array_length(name: str) -> int:
    """Return the number of entries in the array parameter `name`, such as "SPW"."""
    return ARRAY_LENGTHS.get(name, DEFAULT_ARRAY_LENGTH)


def _format_array(values: Mapping[int, float | str], length: int) -> str:
    entries = ["<>" if isinstance(next(iter(values.values())), str) else "0"] * length
    for index, value in values.items():
        entries[index] = _format_value(value)
    entries_per_line = max(1, MAX_LINE_LENGTH // (1 + max(map(len, entries))))
    return "\n".join([f"(0..{length - 1})", *map(" ".join, batched(entries, entries_per_line, strict=False))])


def _format_value(value: float | str) -> str:
    return f"<{value}>" if isinstance(value, str) else f"{value:.15g}"
