"""TopSpin's state behind both routes: data sets, commands and dialogs. It plays the installed files."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from threading import Event, RLock, Thread

import numpy as np

from labctl.instruments.bruker_data_set import (
    FIRST_FLOAT_VERSION,
    Version,
    write_data_set,
    write_fid,
    write_program_copy,
    write_status_parameters,
)
from labctl.instruments.mocks.faults import parse_fault
from labctl.instruments.mocks.topspin.audit import AuditTrail
from labctl.instruments.mocks.topspin.faults import FAULTS
from labctl.instruments.mocks.topspin.parameters import (
    CARRIERS,
    make_template_parameters,
    parse_setting,
    read_acqu,
    round_receiver_gain,
)
from labctl.instruments.virtual.console import FILTER_DELAY_POINTS, THERMAL_LINE_COUNTS, Console
from labctl.instruments.virtual.hardware import Hardware
from pulseprograms.bruker import Parameters, Program, read_program
from pulseprograms.errors import ProgramError

OVERFLOW_GAIN = 520  # The RG at which the thermal signal of all lines, plus the noise, overflows the receiver.
EARLY_RETURN_S = 0.3
LATE_STATUS_S = 0.8  # As measured on TopSpin 3.6.2.


class ConnectionCutError(Exception):
    """The connection breaks before the reply."""


class SimulatedTopSpin:
    """An installation of `version` in `home`. The fault late-reply delays the reply to zg by `late_reply_s`."""

    def __init__(
        self, home: Path, version: Version, hardware: Hardware, faults: Iterable[str], late_reply_s: float
    ) -> None:
        self.home, self.console, self.late_reply_s = home, Console(hardware), late_reply_s
        self.nmr_directory = home / "exp" / "stan" / "nmr"
        self.faults = {parse_fault(text, FAULTS) for text in faults}
        self.version = version
        self.is_mock = True  # Whether it identifies itself as one.
        self.startup_s = 0.0  # From zg to the first scan, during which stop has no effect.
        self.acquisition_duration_s = 0.0  # In real time, independent of the simulated time.
        self.played: list[Path] = []  # Every data set for which rf was sent.
        self.commands: list[str] = []  # Every zg and stop.
        self.dialogs: list[str] = []
        self._parameters: dict[Path, dict[str, float | str]] = {}
        self._refusing_data_set: Path | None = None
        self._acquisition_count = 0
        self._stop_event, self._idle_event, self._lock = Event(), Event(), RLock()
        self._idle_event.set()

    @property
    def acquiring(self) -> bool:
        return not self._idle_event.is_set()

    def create_directories(self) -> None:
        for directory in ("lists/pp/user", "lists/wave/user", "py/user"):
            (self.nmr_directory / directory).mkdir(parents=True, exist_ok=True)

    def write_template(self, directory: Path, observe: str) -> None:
        """Write the template for the isotope `observe`: another experiment's data set, with data and audit trail."""
        directory.mkdir(parents=True, exist_ok=True)
        parameters, fid = make_template_parameters(observe, self.console.hardware.config), np.ones(32768, complex)
        write_data_set(
            directory, fid, parameters, group_delay_points=FILTER_DELAY_POINTS, simulated=True, version=self.version
        )
        AuditTrail(directory, self.version).log_end()

    def open_data_set(self, data_set: Path) -> bool:
        """Load the parameters of `data_set`, and return whether it exists."""
        with self._lock:
            if not ((data_set / "acqu").is_file() and (data_set / "pdata" / "1" / "proc").is_file()):
                self.dialogs.append(f"{data_set}: no such data set")
                return False
            if data_set not in self._parameters:
                self._parameters[data_set] = read_acqu(data_set / "acqu")
            return True

    def get_parameter(self, data_set: Path, name: str) -> str:
        with self._lock:
            value = self._parameters[data_set].get(name, "") if self.open_data_set(data_set) else ""
        return value if isinstance(value, str) else f"{value:.2f}" if name in CARRIERS else f"{value:.7g}"

    def set_parameter(self, data_set: Path, name: str, text: str) -> None:
        """Set the parameter `name` to `text`. As on a console, a refusal only opens a dialog."""
        with self._lock:
            if not self.open_data_set(data_set):
                return
            if self._consume_fault("refused-parameter"):
                self._refusing_data_set = data_set
            is_power = name.startswith(("PLW", "SPW"))
            try:
                if is_power and (data_set == self._refusing_data_set or self._consume_fault("dropped-parameter")):
                    raise ValueError(f"{name} was not accepted")
                self._parameters[data_set][name] = parse_setting(name, text)
                AuditTrail(data_set, self.version).log_parameter(name, text)
            except ValueError as error:
                self.dialogs.append(str(error))

    def execute_command(self, data_set: Path, command: str, wait: bool) -> None:
        """Execute `command`, zg or stop, on `data_set`. If `wait` is true, zg blocks until the acquisition ends."""
        self.commands.append(command)
        if command == "zg":
            self.start_acquisition(data_set, wait)
        elif command == "stop":
            self.stop_acquisition()
        else:
            self.dialogs.append(f"{command}: no such command")

    def start_acquisition(self, data_set: Path, wait: bool) -> None:
        """Execute zg on `data_set`, and block until it has ended if `wait` is true."""
        with self._lock:
            if self.acquiring or not self.open_data_set(data_set):
                self.dialogs.append("zg: an acquisition is running, or there is no data set")
                return
            self._acquisition_count += 1
            faults = {name for name, number in self.faults if number == self._acquisition_count}
            parameters = dict(self._parameters[data_set])
            self._stop_event.clear()
            self._idle_event.clear()
            Thread(target=self._run_acquisition, args=(data_set, parameters, faults), daemon=True).start()
        if "cut-connection" in faults:
            raise ConnectionCutError
        if "late-reply" in faults:
            time.sleep(self.late_reply_s)
        if wait and "early-return" not in faults:
            self._idle_event.wait()

    def stop_acquisition(self) -> None:
        self._stop_event.set()
        self._idle_event.wait(0.1)

    def _consume_fault(self, name: str) -> bool:
        """Return whether the fault `name` is due before the next acquisition, and remove it."""
        fault = name, self._acquisition_count + 1
        is_due = fault in self.faults
        self.faults.discard(fault)
        return is_due

    def _run_acquisition(self, data_set: Path, parameters: dict[str, float | str], faults: set[str]) -> None:
        audit = AuditTrail(data_set, self.version)
        try:
            if self.startup_s:
                time.sleep(self.startup_s)
                self._stop_event.clear()
            parameters["RG"] = round_receiver_gain(float(parameters["RG"]))
            if "edited" in faults:
                parameters["D 1"] = 2 * float(parameters["D 1"])
            program = self._compile_program(parameters, faults)
            with self._lock:
                audit.log_start()
            self.played.append(data_set)
            status = self._play_program(data_set, program, faults)
            with self._lock:  # A client that sees the closing entry must find the console idle.
                audit.log_end("stop" if not status else "halt" if "halted" in faults else None)
                self._idle_event.set()
            if status:
                time.sleep(LATE_STATUS_S * ("late-status" in faults))
                self._write_status(data_set, status)
        except (ProgramError, OSError) as error:
            self.dialogs.append(f"zg: {error}")
            self._idle_event.set()

    def _play_program(self, data_set: Path, program: Program, faults: set[str]) -> Parameters | None:
        """Write the fid, and return the status parameters, or None if the acquisition was stopped."""
        if "early-return" in faults:
            zeros = np.zeros(int(program.get_number("TD")) // 2, complex)
            self._write_status(data_set, {**program.parameters, "NS": 0, **write_fid(data_set, zeros, self.version)})
        duration_s = self.acquisition_duration_s + EARLY_RETURN_S * ("early-return" in faults)
        if self._stop_event.wait(duration_s) or "stopped" in faults:
            return None
        status = self._record_data(data_set, program, faults)
        return None if self._stop_event.is_set() else status

    def _write_status(self, data_set: Path, status: Parameters) -> None:
        write_status_parameters(data_set, status, self.version, group_delay_points=FILTER_DELAY_POINTS, simulated=True)

    def _compile_program(self, parameters: dict[str, float | str], faults: set[str]) -> Program:
        if parameters["PARMODE"]:
            raise ProgramError("acqu2 is missing")
        lists = self.nmr_directory / "lists"
        text = (lists / "pp" / "user" / str(parameters["PULPROG"])).read_text()
        names = {str(value) for name, value in parameters.items() if name.startswith("SPNAM ")}
        shapes = {name: path.read_text() for name in names if (path := lists / "wave" / "user" / name).is_file()}
        program = Program(text.replace("go=", "og=") if "faulty-program" in faults else text, shapes, parameters)
        read_program(program)
        return program

    def _record_data(self, data_set: Path, program: Program, faults: set[str]) -> Parameters:
        planned_count = program.get_number("NS") * program.get_number("TD0")
        scan_count = planned_count // 2 if "halted" in faults else planned_count
        rng = np.random.default_rng([self.console.hardware.seed, self._acquisition_count])
        fid = self.console.record_fid(replace(program, parameters={**program.parameters, "NS": planned_count}), rng)
        peak = np.abs(fid.view(float)).max()
        full_scale = peak / 2 if "overflow" in faults else self._compute_full_scale(program) * planned_count
        fid = np.clip(fid.view(float), -full_scale, full_scale).view(complex) * scan_count / planned_count
        status = {**program.parameters, "NS": scan_count, **write_fid(data_set, fid, self.version)}
        write_program_copy(data_set, program, self.version)
        if self.version >= FIRST_FLOAT_VERSION:  # TopSpin 3 records no overflow.
            overflow = "yes" if peak > full_scale else "no"
            (data_set / "adcInfo_TRX1.xml").write_text(f"<TRX><adcOverflow>{overflow}</adcOverflow></TRX>\n")
        if "full-disk" in faults:
            (data_set / "fid").write_bytes((data_set / "fid").read_bytes()[: fid.size])
        return status

    def _compute_full_scale(self, program: Program) -> float:
        """Return the largest value that one scan of `program` can store."""
        hardware, isotope = self.console.hardware, program.isotopes[0]
        line_count = len(hardware.sample.get_labels(isotope)) * 2 ** (len(hardware.sample.labels) - 1)
        noise = hardware.compute_noise_sigma(isotope, program.get_number("SWH"))
        return OVERFLOW_GAIN * THERMAL_LINE_COUNTS * (line_count + noise)
