"""The files with which an operator acquires a list of experiments by one TopSpin command.

The fixed script labctl_batch.jy reads a table, which has one tab-separated record per line:

    simulated                                   The powers belong to no real probe, so only the mock may run it.
    experiment  EXPNO  ISOTOPE  SECONDS  TITLE  Starts an experiment. SECONDS is an upper bound on its duration.
    file        PATH   SHA256                   Is installed below `lists`, and verified before zg.
    set         NAME   TEXT                     Sets a parameter.
    limit       NAME   LOW  HIGH  KEY           The probe's limit KEY on the value read back.
    range       NAME   LOW  HIGH                The tolerance on the value read back.
    text        NAME   TEXT                     The text that must be read back.
    end                                         Shows that the table is complete.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files

from labctl.instruments.topspin.parameters import (
    BASE_FREQUENCY_TOLERANCE,
    add_driver_parameters,
    compute_accepted_range,
    estimate_max_duration_s,
    format_parameters,
)
from pulseprograms.bruker import Program
from pulseprograms.bruker.sheet import CENTER_CARRIERS, SCRIPT_FILE, BatchEntry, format_parameter_sheet
from pulseprograms.config import SpectrometerConfig
from pulseprograms.limits import ROUNDING_TOLERANCE

__all__ = ["SCRIPT_FILE", "SHEET_FILE", "BatchEntry", "render_batch_files"]

SHEET_FILE, TABLE_FILE = "parameters.md", "labctl_batch.tsv"
UNBOUNDED = 1e30  # Jython 2.5 can't parse "inf".

type Record = tuple[str | float, ...]


def render_batch_files(
    entries: Sequence[BatchEntry], config: SpectrometerConfig, last_step: str, carrier_step: str = CENTER_CARRIERS
) -> dict[str, str]:
    """Return the programs, shapes, sheet, script and table of `entries`, as text by relative path.

    The script acquires the Nth entry into `nmr/N`, within the limits of `config`. The sheet tells the operator where
    to put the carriers with `carrier_step`, and what to do with the data with `last_step`.
    """
    entries = [entry._replace(program=add_driver_parameters(entry.program)) for entry in entries]
    records: list[Record] = [("simulated",)] if config.simulated else []
    for expno, entry in enumerate(entries, 1):
        records += _list_records(expno, entry, config)
    return {
        **{path: text for entry in entries for path, text in entry.program.get_files().items()},
        SHEET_FILE: format_parameter_sheet(entries, last_step, simulated=config.simulated, carrier_step=carrier_step),
        SCRIPT_FILE: (files(__package__) / "labctl_batch.jy").read_text(encoding="ascii"),
        TABLE_FILE: "".join("\t".join(map(_format_field, record)) + "\n" for record in [*records, ("end",)]),
    }


def _list_records(expno: int, entry: BatchEntry, config: SpectrometerConfig) -> Iterator[Record]:
    program = entry.program
    yield "experiment", expno, program.isotopes[0], estimate_max_duration_s(entry.duration_s, program), entry.title
    for path, text in program.get_files().items():
        yield "file", path, sha256(text.encode()).hexdigest()
    for name, text in format_parameters(program.parameters).items():
        yield "set", name, text
    for name, low, high, key in _list_limits(program, config):
        margin = ROUNDING_TOLERANCE - 1
        yield "limit", name, low - margin * abs(low), high + margin * high, key
    for name, value in program.parameters.items():
        yield ("text", name, value) if isinstance(value, str) else ("range", name, *compute_accepted_range(name, value))
    for number, isotope in enumerate(program.isotopes, 1):
        mhz = config.channels[isotope].mhz
        yield "range", f"BF{number}", mhz * (1 - BASE_FREQUENCY_TOLERANCE), mhz * (1 + BASE_FREQUENCY_TOLERANCE)


def _list_limits(program: Program, config: SpectrometerConfig) -> Iterator[tuple[str, float, float, str]]:
    """Yield the bounds that `config.limits` puts on single parameters of `program`, each with the limit's key.

    The limits on sums, such as duty cycles, were checked when `program` was written. They still hold on the console,
    where the files are identical and every value is within its tolerance.
    """
    limits, channels = config.limits, [config.channels[isotope] for isotope in program.isotopes]
    yield "D 1", limits.min_recycle_s, UNBOUNDED, "min_recycle_s"
    for number, isotope in enumerate(program.isotopes, 1):
        yield f"PLW {number}", 0, limits.max_power_w[isotope], "max_power_w"
    for slot, factor in sorted(set(re.findall(r"\(p(\d+)(?:\*([\d.]+))? ph", program.text))):
        if f"P {slot}" in program.parameters:
            yield f"P {slot}", 0, limits.hard_pulse_us / float(factor or 1), "hard_pulse_us"
    for slot, number in sorted(set(re.findall(r":sp(\d+) ph\d+\):f(\d)", program.text))):
        channel = channels[int(number) - 1]
        long_pulse_w = channel.compute_power_w(limits.long_pulse_hz)
        if program.get_number(f"SPW {slot}") <= long_pulse_w * ROUNDING_TOLERANCE:
            yield f"SPW {slot}", 0, long_pulse_w, "long_pulse_hz"
        yield f"SPW {slot}", 0, channel.power_w, "power_w"
    for length, slot in sorted(set(re.findall(r"\bp(\d+):gp(\d+)", program.text))):
        yield f"P {length}", 0, 1e3 * limits.gradient_ms, "gradient_ms"
        yield f"GPZ {slot}", -limits.gradient_percent, limits.gradient_percent, "gradient_percent"


def _format_field(value: str | float) -> str:
    """A title is the user's text, so only printable ASCII is kept: no tab or line break can start another record."""
    return re.sub(r"[^ -~]", "?", value) if isinstance(value, str) else f"{value:.12g}"
