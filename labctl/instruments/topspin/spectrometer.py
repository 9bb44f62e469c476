"""One acquisition on a Bruker console: prepare a new data set, verify it, start it, and copy the result."""

import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from math import isclose
from pathlib import Path

from labctl.errors import InstrumentError, format_error
from labctl.files import write_text
from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.topspin.api import ApiConnection
from labctl.instruments.topspin.audit import AcquisitionState, has_ended, read_acquisition_state
from labctl.instruments.topspin.connection import MOCK_VERSION, TopSpinConnection
from labctl.instruments.topspin.data_set import copy_template, validate_data_set
from labctl.instruments.topspin.parameters import (
    BASE_FREQUENCY_TOLERANCE,
    add_driver_parameters,
    estimate_max_duration_s,
    format_parameters,
    get_routing,
    list_differences,
    parse_parameters,
)
from labctl.instruments.topspin.pending import PENDING_FILE, PendingAcquisition
from labctl.instruments.topspin.polling import has_content, wait_until
from labctl.instruments.topspin.script import ScriptConnection
from labctl.settings.instruments.topspin import TopSpinInstrument
from pulseprograms.bruker import Parameters, Program, check_program, write_program
from pulseprograms.config import SpectrometerConfig
from pulseprograms.errors import LimitError
from pulseprograms.readouts import make_thermal_reference
from pulseprograms.sequence import Acquisition

STARTUP_S = 5.0  # While zg compiles and loads the program, `stop` may have no effect.
STOP_INTERVAL_S = 0.5
SET_ATTEMPT_COUNT = 2  # A console can drop a parameter silently.


class UnusableDataError(InstrumentError):
    """The acquisition did not end by its deadline, or its data set failed a check."""


class TopSpinSpectrometer:
    """The `Spectrometer` for a TopSpin console."""

    def __init__(self, instrument: TopSpinInstrument) -> None:
        self.instrument = instrument
        self._nmr_directory = Path(instrument.installation, "exp", "stan", "nmr")
        self._list_directory = self._nmr_directory / "lists"
        self._console_pending_file = Path(instrument.data, PENDING_FILE)  # Of the run that last used the console.
        # Names are never reused, so a pending record can't come to refer to another acquisition's data.
        name = f"labctl_{time.strftime('%Y%m%d_%H%M')}_{secrets.token_hex(4)}"
        self._new_data_sets = (Path(instrument.data, name, str(expno)) for expno in count(1))

    def check_connection(self, config: SpectrometerConfig) -> list[str]:
        findings = [f"TopSpin answers by the {self.instrument.route} route: {self._connection.get_version()}"]
        for isotope in config.channels:
            acquisition = Acquisition("check", make_thermal_reference(isotope), 1, config.limits.min_recycle_s)
            data_set = self._prepare_data_set(acquisition, _make_program(acquisition, config), config)
            findings.append(f"the {isotope} template is routed correctly, and its copy {data_set} kept every parameter")
        return findings

    def render_files(self, acquisition: Acquisition, config: SpectrometerConfig) -> dict[str, str]:
        program = _make_program(acquisition, config)
        listing = "".join(f"{name} = {value}\n" for name, value in format_parameters(program.parameters).items())
        return program.get_files() | {f"parameters/{acquisition.name}.txt": listing}

    def acquire_data_set(
        self, acquisition: Acquisition, config: SpectrometerConfig, directory: Path, on_poll: PollCallback
    ) -> None:
        program, pending_file = _make_program(acquisition, config), directory / PENDING_FILE
        data_set = self._resume_pending(pending_file, program, on_poll) or self._run_acquisition(
            acquisition, program, config, pending_file, on_poll
        )
        shutil.copytree(data_set, directory, copy_function=shutil.copyfile, dirs_exist_ok=True)

    def stop_pending_acquisition(self) -> None:
        pending = PendingAcquisition.load(self._console_pending_file)
        if pending and _may_be_running(pending):
            self._stop_acquisition(pending, "its process had ended")

    def close(self) -> None:
        pass  # Neither route keeps a resource open.

    @cached_property
    def _connection(self) -> TopSpinConnection:
        settings = self.instrument
        for key, directory in (("installation", self._list_directory / "pp"), ("data", Path(settings.data))):
            if not directory.is_dir():
                raise InstrumentError(f"{directory}: no such directory; correct {key} in the instrument file")
        connection = (
            ApiConnection(settings.url, settings.api_path, settings.timeout_s)
            if settings.route == "api"
            else ScriptConnection(self._nmr_directory / "py" / "user", settings.timeout_s)
        )
        if connection.get_version() != MOCK_VERSION and settings.mock_clock:
            raise InstrumentError(
                "mock_clock is set, but this TopSpin is not a mock; describe it in a file with the real probe's limits"
            )
        return connection

    def _resume_pending(self, pending_file: Path, program: Program, on_poll: PollCallback) -> Path | None:
        """Return the valid data set of an interrupted attempt at `program`, after waiting for it to end, or None."""
        pending = PendingAcquisition.load(pending_file)
        if not pending or not self._is_same_request(pending.parameters, program):
            return None
        # Without the console's record, the acquisition has been stopped or has ended.
        if has_ended(pending.data_set) or self._is_latest_acquisition(pending):
            with suppress(UnusableDataError), self._supervise_acquisition(pending, pending_file):
                self._wait_for_valid_data(pending, on_poll)
                return pending.data_set
        return None

    def _is_same_request(self, parameters: Parameters, program: Program) -> bool:
        """Compare the programs by their statements, since comments, and so names, differ between labctl's versions."""
        installed = self._list_directory / "pp" / "user" / str(parameters["PULPROG"])
        return parameters == program.parameters or (
            {**parameters, "PULPROG": program.name} == program.parameters
            and installed.is_file()
            and _list_statements(installed.read_text(errors="replace")) == _list_statements(program.text)
        )

    def _run_acquisition(
        self,
        acquisition: Acquisition,
        program: Program,
        config: SpectrometerConfig,
        pending_file: Path,
        on_poll: PollCallback,
    ) -> Path:
        self._wait_until_idle(on_poll)
        data_set = self._prepare_data_set(acquisition, program, config)
        on_poll()
        duration_s = 0 if self.instrument.mock_clock else estimate_max_duration_s(acquisition.duration_s, program)
        deadline = time.time() + duration_s + self.instrument.timeout_s
        pending = PendingAcquisition(data_set=data_set, deadline=deadline, parameters=dict(program.parameters))
        pending.save(self._console_pending_file)
        pending.save(pending_file)
        with self._supervise_acquisition(pending, pending_file):
            self._connection.start_acquisition(data_set)
            self._wait_for_valid_data(pending, on_poll)
        return data_set

    def _wait_for_valid_data(self, pending: PendingAcquisition, on_poll: PollCallback) -> None:
        data_set = pending.data_set
        if not wait_until(lambda: has_ended(data_set), pending.deadline, on_poll):
            raise UnusableDataError(
                f"{data_set}: no data by the deadline, so the acquisition was stopped. "
                "Check TopSpin for a dialog about the pulse program or the disk, or for a manual stop"
            )
        if problem := validate_data_set(data_set, pending.parameters, self.instrument.timeout_s, on_poll):
            raise UnusableDataError(f"{data_set} ({pending.parameters['PULPROG']}) was rejected: {problem}")

    def _wait_until_idle(self, on_poll: PollCallback) -> None:
        """TopSpin has no busy query, so use the pending record that a killed run may have left."""
        pending = PendingAcquisition.load(self._console_pending_file)
        if not pending:
            return
        deadline = min(pending.deadline, time.time() + self.instrument.timeout_s)
        if wait_until(lambda: not _may_be_running(pending), deadline, on_poll):
            return
        if time.time() < pending.deadline:
            raise InstrumentError(
                f"{pending.data_set}, from an interrupted run, may be acquiring until {time.ctime(pending.deadline)}. "
                f"Resume that run, or type stop in TopSpin and delete {self._console_pending_file}"
            )
        self._stop_acquisition(pending, "its deadline had passed")

    def _prepare_data_set(self, acquisition: Acquisition, program: Program, config: SpectrometerConfig) -> Path:
        """Return a new data set whose read-back parameters match `program` and the limits. No rf is sent."""
        connection, data_set = self._connection, next(self._new_data_sets)
        template = Path(self.instrument.templates[acquisition.sequence.observe])
        copy_template(template, data_set, f"labctl {acquisition.name}")
        for name, text in program.get_files().items():
            if not has_content(path := self._list_directory / name, text):  # It may be in use, or another user's.
                write_text(path, text)
        routing = get_routing(program)
        names = [*program.parameters, *(name.replace("NUC", "BF") for name in routing), "PARMODE"]
        values = format_parameters(program.parameters)
        for _ in range(SET_ATTEMPT_COUNT):
            reported = parse_parameters(connection.set_parameters(data_set, values, names))
            _check_template(template, routing, reported, config)
            if not list_differences(program.parameters, reported):
                break
        self._verify_read_back(data_set, program, reported, config)
        return data_set

    def _verify_read_back(
        self, data_set: Path, program: Program, reported: Parameters, config: SpectrometerConfig
    ) -> None:
        differences = "; ".join(list_differences(program.parameters, reported))
        if all(reported[name] == value for name, value in program.parameters.items() if isinstance(value, str)):
            try:
                check_program(self._read_installed_program(program, reported), config)
            except LimitError as error:
                source = differences or "the installed files"
                raise LimitError(f"no rf was sent: as read back from TopSpin ({source}), {error}") from None
        if differences:
            raise InstrumentError(
                f"{data_set}: no rf was sent, since TopSpin twice refused values: {differences}. "
                "Check its dialog for the cause"
            )
        for name, text in program.get_files().items():
            if not has_content(path := self._list_directory / name, text):
                raise InstrumentError(f"{path}: no rf was sent, since this file has changed after labctl installed it")

    def _read_installed_program(self, program: Program, reported: Parameters) -> Program:
        """Return `program` as the console will load it: the installed files with the `reported` parameters."""
        text, *shapes = ((self._list_directory / name).read_text(errors="replace") for name in program.get_files())
        return Program(text, dict(zip(program.shapes, shapes, strict=True)), reported)

    @contextmanager
    def _supervise_acquisition(self, pending: PendingAcquisition, pending_file: Path) -> Iterator[None]:
        """Send `stop` after any failure. `pending_file` stays if a resumed run can still copy the data."""
        try:
            yield
        except BaseException as error:
            if self._is_latest_acquisition(pending):
                self._stop_acquisition(pending, format_error(error) or "an interrupt")
            if read_acquisition_state(pending.data_set) is not AcquisitionState.COMPLETED:
                pending_file.unlink()
            raise
        if self._is_latest_acquisition(pending):
            self._console_pending_file.unlink()

    def _is_latest_acquisition(self, pending: PendingAcquisition) -> bool:
        return pending == PendingAcquisition.load(self._console_pending_file)

    def _stop_acquisition(self, pending: PendingAcquisition, cause: str) -> None:
        """Stop `pending` and delete the console's record of it, or raise an error that quotes `cause`."""
        try:
            self._repeat_stop(pending.data_set)
        except (InstrumentError, OSError) as failure:
            if not has_ended(pending.data_set):
                raise InstrumentError(
                    f"{pending.data_set} MAY STILL BE ACQUIRING: type stop in TopSpin, and then delete "
                    f"{self._console_pending_file}. labctl tried to, after {cause}, but {format_error(failure)}"
                ) from failure
        self._console_pending_file.unlink(missing_ok=True)

    def _repeat_stop(self, data_set: Path) -> None:
        """Send `stop` until the audit trail shows the end or, if it shows nothing, until zg can no longer start."""
        zg_time = self._console_pending_file.stat().st_mtime
        startup_deadline = 0 if self.instrument.mock_clock else min(zg_time, time.time()) + STARTUP_S
        deadline = max(startup_deadline, time.time()) + self.instrument.timeout_s
        while True:
            has_started_up = time.time() >= startup_deadline
            self._connection.stop_acquisition()
            if has_started_up and read_acquisition_state(data_set) is AcquisitionState.UNKNOWN:
                return
            if wait_until(lambda: has_ended(data_set), time.time() + STOP_INTERVAL_S):
                return
            if time.time() > deadline:
                raise InstrumentError("its audit trail still shows an acquisition in progress")


def _make_program(acquisition: Acquisition, config: SpectrometerConfig) -> Program:
    return add_driver_parameters(write_program(acquisition, config))


def _may_be_running(pending: PendingAcquisition) -> bool:
    state = read_acquisition_state(pending.data_set)
    return state is AcquisitionState.RUNNING or (state is AcquisitionState.UNKNOWN and time.time() < pending.deadline)


def _list_statements(text: str) -> list[str]:
    return [statement for line in text.splitlines() if (statement := line.partition(";")[0].strip())]


def _check_template(template: Path, routing: dict[str, str], reported: Parameters, config: SpectrometerConfig) -> None:
    """Raise unless `reported` is a 1D data set with the isotopes of `routing`, at the frequencies of `config`."""
    observed = routing["NUC1"]
    if differences := list_differences(routing, reported):
        expected = ", ".join(f"{name} = {isotope}" for name, isotope in routing.items())
        raise InstrumentError(
            f"{template}: in the {observed} template, {'; '.join(differences)}. Route it with edasp as {expected}"
        )
    if reported["PARMODE"] not in (0, "1D"):
        raise InstrumentError(
            f"{template}: PARMODE is {reported['PARMODE']}, but the {observed} template must be a 1D data set"
        )
    for number, isotope in enumerate(routing.values(), 1):
        actual_mhz, expected_mhz = reported[f"BF{number}"], config.channels[isotope].mhz
        if isinstance(actual_mhz, str) or not isclose(actual_mhz, expected_mhz, rel_tol=BASE_FREQUENCY_TOLERANCE):
            raise InstrumentError(
                f"{template}: BF{number} is {actual_mhz} MHz, but the instrument file has mhz = {expected_mhz} "
                f"for {isotope}"
            )
