"""An experiment as files for an operator to run by hand."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labctl.errors import InputError
from labctl.files import create_output_directory, write_texts
from labctl.instruments.topspin.batch import SCRIPT_FILE, SHEET_FILE, BatchEntry, render_batch_files
from labctl.protocols.recognition.manifest import MEASUREMENTS_FILE, make_measurements
from labctl.protocols.recognition.plan import CONTROL_NAMES, CONTROL_TITLES, Plan, Readouts
from labctl.reservation import SETTINGS_FILE
from labctl.settings.experiment import Experiment
from labctl.settings.setup import Setup
from pulseprograms.bruker import Program, write_program
from pulseprograms.bruker.writer import PREFIX

LAST_STEP = f"Run `labctl analyze {MEASUREMENTS_FILE}`."
MEASUREMENTS_HEADER = f"""\
# The paths are the experiment numbers of {SHEET_FILE}. Correct any that differ, and delete any that you skip.
# A reversed offset sign inverts every cued answer, so cued cases stay undecided until the sign checks under [signs]
# pass. If you know the signs of all channels in another way, set confirmed = true there.

"""


@dataclass(frozen=True, repr=False)
class ProgramExport:
    directory: Path
    programs: list[Program]
    duration_s: float
    simulated: bool

    def to_json(self) -> dict[str, Any]:
        return {
            "folder": str(self.directory),
            "sheet": str(self.directory / SHEET_FILE),
            "script": str(self.directory / SCRIPT_FILE),
            "measurements": str(self.directory / MEASUREMENTS_FILE),
            "programs": [program.name for program in self.programs],
            "duration_s": self.duration_s,
            "simulated": self.simulated,
        }

    def __repr__(self) -> str:
        warning = " They are for a simulated probe, not for hardware." if self.simulated else ""
        return (
            f"{len(self.programs)} programs, which take {self.duration_s / 60:.0f} min to run.{warning}\n"
            f"Follow {self.directory / SHEET_FILE}; in TopSpin, {SCRIPT_FILE} beside it acquires them all"
        )


def program(experiment: Experiment | Setup | str | Path, out: str | Path) -> ProgramExport:
    """Write the Bruker programs, sheet, TopSpin script and measurements file of `experiment` into `out`."""
    setup = Setup.resolve(experiment)
    if setup.protocol.scans == "auto" and not (setup.protocol.preset or setup.is_compiled):
        raise InputError('scans = "auto" needs an instrument that labctl drives; give numbers for a run by hand')
    setup.reject_invalid_calibration()
    plan, config = Plan(setup), setup.config
    acquisitions = plan.list_first_acquisitions()
    programs = [write_program(acquisition, config) for acquisition in acquisitions]
    paths = {acquisition.name: f"nmr/{number}" for number, acquisition in enumerate(acquisitions, 1)}
    duration_s = sum(acquisition.duration_s for acquisition in acquisitions)

    def make_table(readouts: Readouts) -> dict[str, Any]:
        table = {
            label: [paths[one.name] for one in plan.make_acquisitions(readout)] for label, readout in readouts.items()
        }
        return {"program": PREFIX + next(iter(readouts.values())).name, **table}

    case_tables = [
        make_table(plan.make_case_readouts(index))
        | {"tomography": {basis: make_table(one) for basis, one in plan.make_tomography_readouts(index).items()}}
        for index in range(len(setup.protocol.cases))
    ]
    keys: dict[str, Any] = {key: make_table(readouts) for key, readouts in plan.controls.items()}
    measurements = make_measurements(plan, keys | {"spectrometer_s": round(duration_s, 3)}, case_tables)
    titles = {f"case{number:02d}": case.title for number, case in enumerate(setup.protocol.cases, 1)}
    titles |= {CONTROL_NAMES[key]: title for key, title in CONTROL_TITLES.items()}
    entries = [
        BatchEntry(
            program,
            next(title for name, title in reversed(titles.items()) if one.name.startswith(name)),
            one.duration_s,
        )
        for program, one in zip(programs, acquisitions, strict=True)
    ]
    files = render_batch_files(entries, config, LAST_STEP)
    directory = create_output_directory(out, "programs")
    write_texts(
        directory,
        {
            **files,
            SETTINGS_FILE: plan.setup.to_toml(),
            MEASUREMENTS_FILE: MEASUREMENTS_HEADER + measurements.to_toml(),
        },
    )
    return ProgramExport(directory, programs, duration_s, config.simulated)
