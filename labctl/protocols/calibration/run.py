"""A calibration from the instrument file to the stored result."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import tomli_w
from pydantic import AwareDatetime

from labctl.errors import USER_ERRORS, InputError, InstrumentError, format_error
from labctl.files import create_output_directory, write_texts
from labctl.instruments.connect import open_spectrometer
from labctl.protocols.calibration.acquire import CalibrationAcquirer
from labctl.protocols.calibration.estimate import PriorEstimate
from labctl.protocols.calibration.plan import plan_series
from labctl.protocols.calibration.result import REPORT_FILE, CalibrationResult, save_calibration
from labctl.protocols.dry_run import DryRun, build_dry_run
from labctl.protocols.progress import Listener, ignore_progress
from labctl.reservation import SETTINGS_FILE, reserve_directory
from labctl.runs.journal import open_journal
from labctl.settings.base import Settings
from labctl.settings.experiment import Experiment
from labctl.settings.instruments import get_instrument_path
from labctl.settings.sample import Sample, load_sample
from labctl.settings.setup import Setup
from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Acquisition

START_FILE = "start.toml"


class CalibrationStart(Settings):
    """Marks a directory as a calibration's. A resumed one keeps this date, which is that of its oldest data."""

    date: AwareDatetime


def calibrate(
    instrument: str | Path,
    sample: str | Path | Sample,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    preset: str | None = None,
    resume: bool = False,
    listener: Listener = ignore_progress,
) -> CalibrationResult:
    """Calibrate the instrument of the file `instrument` on `sample`, and store the result beside that file.

    The raw data and the report go into the new directory `out`; `resume` finishes the calibration that was started
    there. `preset` "fast" takes the least spectrometer time. `seed` fixes a virtual instrument's noise, and `listener`
    receives the progress. If a step fails, `InstrumentError` gives the cause.
    """
    if resume and out is None:
        raise InputError("resume needs out, the directory of the calibration to finish")
    if out and not resume and (Path(out) / START_FILE).exists() and not (Path(out) / REPORT_FILE).exists():
        raise InputError(f"{out}: it holds an unfinished calibration; add --resume, or choose a new directory")
    with reserve_directory(out, resume=resume):
        directory = Path(out) if out and resume else None
        setup, date = _resolve_start(instrument, sample, directory, seed, preset)
        estimate = PriorEstimate.from_setup(setup)
        _check_plan(setup, estimate, instrument)
        with open_spectrometer(setup.instrument, setup.stated_sample, setup.seed) as spectrometer:
            spectrometer.check_connection(estimate.config)
            directory = directory or create_output_directory(out, "calibration")
            if not (directory / SETTINGS_FILE).exists():
                write_texts(directory, {START_FILE: tomli_w.dumps({"date": date}), SETTINGS_FILE: setup.to_toml()})
            with open_journal(directory, spectrometer) as journal:
                acquirer = CalibrationAcquirer(estimate, journal, listener, setup.instrument.kind == "visa")
                try:
                    acquirer.acquire_all()
                except (KeyboardInterrupt, InstrumentError) as error:
                    error.add_note(f"With the same settings, --out {directory} --resume finishes the calibration")
                    raise
        instrument_path = get_instrument_path(instrument)
        return save_calibration(acquirer.results, acquirer.acquisitions, setup, date, instrument_path, directory)


def dry_run(instrument: str | Path, sample: str | Path | Sample, *, preset: str | None = None) -> DryRun:
    """Return what `calibrate` would send if the stated values held. Noise, or a wrong T1, adds to it."""
    setup = resolve_setup(instrument, sample, preset=preset)
    durations_s = {
        name: sum(one.duration_s for one, _ in _list_acquisitions(resolve_setup(instrument, sample, preset=name)))
        for name in ("paper", "fast")
    }
    return replace(build_dry_run(setup, _list_acquisitions(setup)), preset_durations_s=durations_s)


def get_resume_error(
    instrument: str | Path,
    sample: str | Path | Sample,
    out: str | Path,
    seed: int | None = None,
    preset: str | None = None,
) -> str | None:
    """Return why `calibrate` can't resume in `out` with these parameters, or None. No instrument is touched."""
    try:
        _resolve_start(instrument, sample, Path(out), seed, preset)
    except USER_ERRORS as error:
        return format_error(error)
    return None


def resolve_setup(
    instrument: str | Path, sample: str | Path | Sample, seed: int | None = None, preset: str | None = None
) -> Setup:
    """Return the settings of the file `instrument` with `sample`, and with its current calibration if it has one."""
    return Setup.resolve(Experiment(instrument=str(instrument), sample=load_sample(sample), preset=preset), seed)


def _list_acquisitions(setup: Setup) -> list[tuple[Acquisition, SpectrometerConfig]]:
    return [one for series in plan_series(PriorEstimate.from_setup(setup)) for one in series.make_acquisitions()]


def _resolve_start(
    instrument: str | Path, sample: str | Path | Sample, directory: Path | None, seed: int | None, preset: str | None
) -> tuple[Setup, datetime]:
    """Return the settings and date of a new calibration, or of the one in `directory` if they are still as requested.

    Each choice of a calibration depends only on these and on the raw data, so a resumed one repeats them all.
    """
    if not (directory and (directory / SETTINGS_FILE).exists()):
        return resolve_setup(instrument, sample, seed, preset), datetime.now(UTC)
    if not (directory / START_FILE).exists():
        raise InputError(f"{directory}: it has no {START_FILE}, so it holds no calibration that can be resumed")
    stored, date = Setup.load(directory / SETTINGS_FILE), CalibrationStart.load(directory / START_FILE).date
    requested = resolve_setup(
        instrument, sample, stored.seed if seed is None else seed, preset or stored.protocol.preset
    )
    changes = {
        "instrument": requested.instrument != stored.instrument,
        "sample": requested.stated_sample != stored.stated_sample,
        "preset": requested.protocol.preset != stored.protocol.preset,
        "seed": requested.seed != stored.seed,
    }
    if changed := [name for name, is_changed in changes.items() if is_changed]:
        raise InputError(
            f"{directory}: it can't be resumed with another {' and '.join(changed)}; restore what {SETTINGS_FILE} "
            "there records, or start a new calibration"
        )
    if requested.calibration and requested.calibration.date > date:
        raise InputError(
            f"{directory}: a later calibration has been stored, which runs use; start a new one to replace it"
        )
    return stored, date


def _check_plan(setup: Setup, estimate: PriorEstimate, instrument: str | Path) -> None:
    """Refuse, before any rf, an instrument that labctl can't drive and a plan that exceeds the limits."""
    if setup.instrument.kind == "manual":
        raise InputError(f"{instrument}: a manual instrument is calibrated by hand: write the programs with --out DIR")
    if setup.instrument.kind == "virtual" and not all(estimate.relaxation_s.values()):
        raise InputError(f"{instrument}: to simulate {setup.sample.name!r}, it needs a sample file with t1_s and t2_s")
    build_dry_run(setup, [series.make_acquisitions()[-1] for series in plan_series(estimate)])
