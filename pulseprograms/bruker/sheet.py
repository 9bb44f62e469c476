"""The parameter sheet, which tells an operator how to run a list of programs and lists every value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from pulseprograms.bruker.program import Parameters, Program
from pulseprograms.bruker.writer import NOT_FOR_HARDWARE

SCRIPT_FILE = "labctl_batch.py"
UNITS = {"P": "us", "D": "s", "PLW": "W", "SPW": "W", "GPZ": "%"}
UNITS |= dict.fromkeys(("SPOFFS", "O1", "O2", "O3", "SWH"), "Hz")
CENTER_CARRIERS = (
    "Each carrier below must lie within 3 Hz of the centre of its isotope's lines. "
    "If not, calibrate or set `ppm` in the instrument file, and write these files again."
)
STEPS = """\
1. Copy this directory to the console's computer, to a path without spaces.
2. Lock, shim, tune every channel and stop the spinning. {carrier_step}
3. Make a 1D data set as a template for each of these routings, and open one of them: {routings}.
4. Type `xpy /full/path/of/{script} {arguments}` in TopSpin, with the templates' experiment numbers.
   It installs the programs, creates every experiment in `nmr/`, and verifies its parameters and limits. It then asks
   before the first rf: view one experiment of each kind with `ased`, as no console has yet compiled these programs.
   `stop` ends the queue, and the same command continues it.
5. {last_step}

Without the script, copy `pp/user/*` and `wave/user/*` into `<TOPSPIN>/exp/stan/nmr/lists/`, give each template the
values below, and copy it to each of its experiments in `nmr/`. Don't run `getprosol` afterwards: it overwrites the
shape powers. **Check every SPW in watts before `zg`**: a shape at hard-pulse power can destroy the probe."""


class BatchEntry(NamedTuple):
    """One experiment of a list. `title` names its case or its calibration step."""

    program: Program
    title: str
    duration_s: float


def format_parameter_sheet(
    entries: Sequence[BatchEntry], last_step: str, *, simulated: bool, carrier_step: str = CENTER_CARRIERS
) -> str:
    """Return Markdown that numbers `entries` from 1. Powers are omitted if `simulated` is true.

    `carrier_step` tells the operator where to put the carriers, and `last_step` what to do with the data.
    """
    programs = defaultdict(list)
    for entry in entries:
        programs[entry.program.isotopes[0]].append(entry.program)
    counters = _count_values(entry.program for entry in entries)
    constants = {name: next(iter(counter)) for name, counter in counters.items() if len(counter) == 1}
    defaults = {isotope: {**constants, **_find_defaults(group)} for isotope, group in programs.items()}
    routings = (", ".join(f"NUC{n} = {name}" for n, name in enumerate(one[0].isotopes, 1)) for one in programs.values())
    steps = STEPS.format(
        carrier_step=carrier_step,
        routings="; ".join(routings),
        script=SCRIPT_FILE,
        arguments=" ".join(f"EXPNO_{isotope}" for isotope in programs),
        last_step=last_step,
    )

    def is_shown(name: str) -> bool:
        return not (simulated and _get_unit(name) == "W")

    constant_rows, template_rows = [], []
    for name in filter(is_shown, dict.fromkeys(name for table in defaults.values() for name in table)):
        texts = [_format_value(name, table[name]) if name in table else "" for table in defaults.values()]
        if len(set(texts)) == 1:
            constant_rows.append([name, texts[0]])
        else:
            template_rows.append([name, *texts])
    experiment_rows = []
    for number, (program, title, duration_s) in enumerate(entries, 1):
        isotope = program.isotopes[0]
        changes = (
            f"{name} = {_format_value(name, value)}"
            for name, value in program.parameters.items()
            if is_shown(name) and value != defaults[isotope].get(name)
        )
        experiment_rows.append(
            [str(number), _escape_text(title), isotope, _format_time(duration_s), ", ".join(changes)]
        )
    total_time = _format_time(sum(entry.duration_s for entry in entries))
    sections = [
        "# Parameter sheet",
        f"**{NOT_FOR_HARDWARE}** They are left out; give your own instrument file to get yours." * simulated,
        f"{len(entries)} experiments, which take {total_time} (h:min:s).",
        steps,
        _format_table("Values of every template", ["Parameter", "Value"], constant_rows),
        _format_table("Values of each template", ["Parameter", *defaults], template_rows),
        _format_table("Experiments", ["Number", "Case", "Template", "Duration", "Changes"], experiment_rows),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _count_values(programs: Iterable[Program]) -> dict[str, Counter[float | str]]:
    counters: dict[str, Counter[float | str]] = defaultdict(Counter)
    for program in programs:
        for name, value in program.parameters.items():
            counters[name][value] += 1
    return counters


def _find_defaults(programs: Sequence[Program]) -> Parameters:
    """Return the most common value of each parameter, if two of `programs` share it or there is only one program."""
    modes = {name: counter.most_common(1)[0] for name, counter in _count_values(programs).items()}
    return {name: value for name, (value, count) in modes.items() if count >= min(2, len(programs))}


def _format_table(heading: str, header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"## {heading}", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines]) * bool(
        lines
    )


def _escape_text(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`])", r"\\\1", " ".join(text.split()))


def _format_time(duration_s: float) -> str:
    return str(timedelta(seconds=round(duration_s)))


def _get_unit(name: str) -> str:
    return UNITS.get(name.split()[0], "")


def _format_value(name: str, value: float | str) -> str:
    return f"{value if isinstance(value, str) else format(value, '.9g')} {_get_unit(name)}".strip()
