"""The delay or pulse length of each row of a Bruker series: from a list, or from an incremented parameter."""

import re
from itertools import cycle, islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from analysis.errors import DataError
from analysis.readers.files import resolve_name
from analysis.readers.parameters import Parameters, parse_seconds
from analysis.readers.text import read_text, split_lines


class SeriesTimes(NamedTuple):
    """The times of a series, or else the `problem` that prevents them from being known."""

    times_s: tuple[float, ...] | None = None
    problem: str | None = None
    notes: tuple[str, ...] = ()


def read_series_times(directory: Path, acqus: Parameters, row_count: int, planned_count: int) -> SeriesTimes:
    """Return the times of the first `row_count` of the `planned_count` rows in `directory`."""
    try:
        lists = dict([_read_list(directory, acqus, "vd", "s"), _read_list(directory, acqus, "vp", "u")])
        if acqus.get_text("PULPROG") == "cpmg":
            name, echo_counts = _read_list(directory, acqus, "vc", "s")
            echo_s = 2 * _get_array(acqus, "D").get(20, 0) + _get_array(acqus, "P").get(2, 0) * 1e-6
            lists = {name: [count * echo_s for count in echo_counts]} | lists
        name, times_s = max(lists.items(), key=lambda item: min(len(set(item[1])), 2))
        if not times_s:
            return SeriesTimes(_compute_incremented_times_s(directory, acqus, row_count))
    except DataError as error:  # The spectra can still be shown.
        return SeriesTimes(problem=str(error).removeprefix(str(directory)).lstrip("/\\"))
    if len(times_s) >= row_count:
        return SeriesTimes(tuple(times_s[:row_count]))
    # The console restarts a list at its end, which is used to repeat a series. Any other length means a wrong list.
    mismatch = f"{name} has {len(times_s)} entries for {row_count} rows"
    if planned_count % len(times_s):
        return SeriesTimes(problem=mismatch)
    return SeriesTimes(tuple(islice(cycle(times_s), row_count)), notes=(f"{mismatch}, and is taken to repeat",))


def _read_list(directory: Path, acqus: Parameters, kind: str, default_unit: str) -> tuple[str, list[float]]:
    """Return the name and the entries of the list of `kind`. TopSpin 4 stores it under its own name, in `lists`."""
    path = resolve_name(directory, f"{kind}list")
    if not path.is_file() and (name := PureWindowsPath(acqus.get_text(f"{kind.upper()}LIST")).name):
        path = resolve_name(directory, "lists", kind, name)
    lines = split_lines(read_text(path)) if path.is_file() and path.stat().st_size else []
    entries = (re.split("[;#]", line)[0].strip() for line in lines)
    return path.relative_to(directory).as_posix(), [parse_seconds(e, path, default_unit) for e in entries if e]


def _compute_incremented_times_s(directory: Path, acqus: Parameters, row_count: int) -> tuple[float, ...] | None:
    paths = (resolve_name(directory, name) for name in ("pulseprogram", "pulseprogram.precomp"))
    program = next((read_text(path) for path in paths if path.is_file()), None)
    for start, step, command, unit_s in (("P", "INP", "ipu", 1e-6), ("D", "IN", "id", 1.0)):
        steps = {index: size for index, size in _get_array(acqus, step).items() if size}
        if program:  # Increments persist from earlier experiments; only those that the program applies count.
            applied = re.findall(rf"\b(?:{command}|cal\w+\({start})(\d\d?)\b", program, re.IGNORECASE)
            steps = {index: size for index, size in steps.items() if str(index) in applied}
        if len(steps) == 1:
            [(index, size)] = steps.items()
            first = _get_array(acqus, start).get(index, 0)
            return tuple((first + row * size) * unit_s for row in range(row_count))
    return None


def _get_array(parameters: Parameters, name: str) -> dict[int, float]:
    try:
        return dict(enumerate(map(float, parameters.get_text(name).partition(")")[2].split())))
    except ValueError:
        raise DataError(f"{parameters.path}: the array {name} should hold only numbers") from None
