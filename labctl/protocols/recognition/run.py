"""An experiment from its file to its report."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from labctl.errors import USER_ERRORS, InputError, InstrumentError, format_error
from labctl.files import create_output_directory, require_unused_directory, write_texts
from labctl.instruments.connect import open_spectrometer
from labctl.protocols.dry_run import DryRun, build_dry_run
from labctl.protocols.progress import Listener, ignore_progress
from labctl.protocols.recognition.acquire import RunAcquirer, RunStopped
from labctl.protocols.recognition.analyze import evaluate_run, save_result
from labctl.protocols.recognition.manifest import MEASUREMENTS_FILE
from labctl.protocols.recognition.plan import Plan
from labctl.reservation import SETTINGS_FILE, reserve_directory
from labctl.runs.data import read_run_data
from labctl.runs.hdf5 import read_run
from labctl.runs.journal import Journal, open_journal
from labctl.runs.result import RunResult
from labctl.settings.experiment import Experiment
from labctl.settings.setup import Setup
from labctl.settings.tuned import TunedRamp


def demo(out: str | Path | None = None, *, seed: int | None = None, listener: Listener = ignore_progress) -> RunResult:
    """Run the paper's ten cases on the virtual spectrometer. The parameters are those of `run`."""
    return run(Experiment(), out, seed=seed, listener=listener)


def dry_run(experiment: Experiment | Setup | str | Path, *, listener: Listener = ignore_progress) -> DryRun:
    """Return what `run` would send for `experiment` and how long it would take, without touching the instrument."""
    plan = Plan(Setup.resolve(experiment), listener)
    return replace(_check_limits(plan), preset_durations_s=_compare_presets(plan))


def run(
    experiment: Experiment | Setup | str | Path,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    resume: bool = False,
    listener: Listener = ignore_progress,
) -> RunResult:
    """Run `experiment` into the new directory `out` or, with `resume`, finish the run that was started there.

    `seed` fixes a virtual instrument's noise, and `listener` receives the progress. If the controls show a fault, no
    case is played: the report is written and `InstrumentError` raised.
    """
    if out and not resume and (Path(out) / SETTINGS_FILE).exists() and not (Path(out) / "report.html").exists():
        raise InputError(f"{out}: it exists already, with an unfinished run; add --resume, or choose a new directory")
    require_unused_directory(None if resume else out)
    with reserve_directory(out, resume=resume):
        directory = Path(out) if out and resume and (Path(out) / SETTINGS_FILE).exists() else None
        setup = _load_unchanged_setup(experiment, seed, directory) if directory else Setup.resolve(experiment, seed)
        if directory and (directory / "run.h5").exists():
            return evaluate_run(read_run(directory / "run.h5"), directory)
        if setup.is_compiled:  # Compiling for values that the calibration will replace would waste minutes.
            setup.require_calibration()
        plan = Plan(setup, listener)
        _check_limits(plan)
        setup.require_calibration()
        with open_spectrometer(setup.instrument, setup.stated_sample, setup.seed) as spectrometer:
            spectrometer.check_connection(setup.config)
            if directory is None:
                directory = create_output_directory(out, "run")
                write_texts(directory, {SETTINGS_FILE: plan.setup.to_toml()})
            with open_journal(directory, spectrometer) as journal:
                return _acquire_and_analyze(plan, journal, listener)


def get_resume_error(
    experiment: Experiment | Setup | str | Path, directory: Path, seed: int | None = None
) -> str | None:
    """Return why the run of `experiment` in `directory` can't be resumed, or None. No instrument is touched."""
    try:
        if (directory / SETTINGS_FILE).exists():
            _load_unchanged_setup(experiment, seed, directory)
        Setup.resolve(experiment, seed).require_calibration()
    except USER_ERRORS as error:
        return format_error(error)
    return None


def _check_limits(plan: Plan) -> DryRun:
    return build_dry_run(
        plan.setup, [(acquisition, plan.setup.config) for acquisition in plan.list_first_acquisitions()]
    )


def _compare_presets(plan: Plan) -> dict[str, float]:
    """Return the duration of `plan` and that under the other preset. Its ramp is kept, which takes milliseconds."""
    setup, is_fast = plan.setup, plan.setup.protocol.preset == "fast"
    if setup.is_compiled:
        return {}
    protocol = setup.protocol.model_copy(
        update={"preset": None, "scans": None} if is_fast else {"preset": "fast", "scans": "auto"}
    )
    with suppress(InputError):  # The preset needs relaxation times that the paper's protocol can do without.
        other = Plan(setup.model_copy(update={"protocol": protocol}))
        plans = {"paper": other if is_fast else plan, "fast": plan if is_fast else other}
        return {name: sum(one.duration_s for one in plans[name].list_first_acquisitions()) for name in plans}
    return {}


def _acquire_and_analyze(plan: Plan, journal: Journal, listener: Listener) -> RunResult:
    acquirer, directory, stop = RunAcquirer(plan, journal, listener), journal.directory, None
    try:
        acquirer.acquire_all()
    except RunStopped as error:
        stop = error
    except (KeyboardInterrupt, InstrumentError) as error:
        error.add_note(f"With the same settings, --out {directory} --resume finishes the run")
        raise
    write_texts(
        directory, {MEASUREMENTS_FILE: acquirer.get_run_data(str(stop) if stop else None).measurements.to_toml()}
    )
    result = save_result(evaluate_run(read_run_data(directory / MEASUREMENTS_FILE), directory, acquirer.fitter))
    if stop and stop.is_fault:
        raise InstrumentError(f"stopped: {stop}. See {result.report}")
    return result


def _load_unchanged_setup(experiment: Experiment | Setup | str | Path, seed: int | None, directory: Path) -> Setup:
    """Return the settings that the run in `directory` began with, if they are still the ones requested."""
    stored = Setup.load(directory / SETTINGS_FILE)
    requested = Setup.resolve(experiment, stored.seed if seed is None else seed)
    if (
        isinstance(requested.protocol.ramp, TunedRamp)
        and requested.protocol.ramp.pending
        and isinstance(stored.protocol.ramp, TunedRamp)
    ):
        requested = requested.model_copy(
            update={"protocol": requested.protocol.model_copy(update={"ramp": stored.protocol.ramp})}
        )
    changed = [name for name in Setup.model_fields if getattr(requested, name) != getattr(stored, name)]
    if "sample" in changed and requested.stated_sample == stored.stated_sample:  # Only its measured values differ.
        changed.remove("sample")
    if changed:
        raise InputError(
            f"{directory}: it can't be resumed with another {' and '.join(changed)}; restore what {SETTINGS_FILE} "
            "there records, or start a new run"
        )
    return stored
