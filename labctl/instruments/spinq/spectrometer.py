"""The SpinQ back end: it repeats and sums scans, and cancels its task after any failure."""

import json
import logging
from cmath import rect
from collections.abc import Iterator
from contextlib import contextmanager
from math import radians
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labctl.errors import InstrumentError
from labctl.instruments.bruker_data_set import write_data_set
from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.spinq.connection import RepeatableScanError
from labctl.instruments.spinq.plan import TaskPlan
from labctl.instruments.spinq.session import TabletSession, open_session
from labctl.instruments.spinq.status import FID_CURVES, TaskStatus
from labctl.settings.instruments.spinq import CHANNEL_ISOTOPES, SpinQInstrument
from pulseprograms.config import SpectrometerConfig
from pulseprograms.sequence import Acquisition

logger = logging.getLogger(__name__)

MAX_RETRY_COUNT = 2  # For each scan.
FREQUENCY_TOLERANCE = 0.01  # A permanent magnet's field changes by about 0.1% per kelvin.


class SpinQSpectrometer:
    """The `Spectrometer` for a Gemini Lab. Each scan has its own session, so none sits idle during the analysis."""

    def __init__(self, instrument: SpinQInstrument) -> None:
        self.instrument = instrument
        self._has_seen_mock = False

    def check_connection(self, config: SpectrometerConfig) -> list[str]:
        with open_session(self.instrument) as session:
            self._require_ready(session, config)
        status, own_count = session.status, len(session.list_own_tasks())
        findings = [f"logged in to {session.name}{', a mock' * session.is_mock}; the console is connected and locked"]
        for isotope in config.isotopes:
            number = CHANNEL_ISOTOPES.index(isotope)
            finding = f"{isotope} on channel {number} at {status.frequencies_hz[isotope] / 1e6:.6f} MHz"
            width, amplitude = (status.preparation_parameters.get(f"{key}_Q{number + 1}") for key in ("width", "am"))
            has_pulse = bool(width and amplitude)
            findings.append(finding + f"; the tablet's 90 degree pulse is {width} us at {amplitude}%" * has_pulse)
        orphans = f", {own_count} of them from an earlier labctl, which the next scan cancels" * bool(own_count)
        return [
            *findings,
            f"tasks in the queue: {'not reported' if status.queue is None else len(status.queue)}{orphans}",
        ]

    def render_files(self, acquisition: Acquisition, config: SpectrometerConfig) -> dict[str, str]:
        plan = TaskPlan.from_acquisition(acquisition, config, self.instrument)
        return {f"{acquisition.name}.jsonl": "".join(f"{json.dumps(parameters)}\n" for parameters in plan.cycle)}

    def acquire_data_set(
        self, acquisition: Acquisition, config: SpectrometerConfig, directory: Path, on_poll: PollCallback
    ) -> None:
        plan = TaskPlan.from_acquisition(acquisition, config, self.instrument)
        receiver_deg, sign = (
            acquisition.sequence.receiver_deg,
            config.channels[acquisition.sequence.observe].receiver_sign,
        )
        total = np.zeros(plan.point_count - 1, complex)
        for index in range(-acquisition.dummy_scan_count, acquisition.scan_count):
            fid = self._acquire_scan_with_retries(plan, index, on_poll)
            if index >= 0:
                total += fid * rect(1, radians(sign * receiver_deg[index % len(receiver_deg)]))
        self._write_data_set(plan, total, directory)

    def stop_pending_acquisition(self) -> None:
        with open_session(self.instrument) as session:
            session.wait_for_queue()
            session.cancel_own_tasks()

    def close(self) -> None:
        pass

    def _require_ready(self, session: TabletSession, config: SpectrometerConfig) -> None:
        """Raise `InstrumentError` unless the console is locked and is the one that the instrument file describes."""
        if self.instrument.mock_clock and not session.is_mock:
            raise InstrumentError(
                f"mock_clock is set, but {session.name} is not a mock; describe it in a file with the real limits"
            )
        self._has_seen_mock |= session.is_mock
        session.wait_until_locked()
        for isotope, channel in config.channels.items():
            if not abs((mhz := session.status.frequencies_hz[isotope] / 1e6) / channel.mhz - 1) <= FREQUENCY_TOLERANCE:
                raise InstrumentError(
                    f"{session.name} has {isotope} at {mhz:.4f} MHz, but {isotope}.mhz is {channel.mhz:g}: correct it "
                    "in the instrument file"
                )

    def _acquire_scan_with_retries(self, plan: TaskPlan, index: int, on_poll: PollCallback) -> NDArray[np.complex128]:
        """Each task begins with the whole recycle delay, so a failed attempt does not affect the next."""
        for _ in range(MAX_RETRY_COUNT):
            try:
                return self._acquire_scan(plan, index, on_poll)
            except RepeatableScanError as error:
                logger.warning("%s: repeating a scan, as %s", plan.acquisition.name, error)
        return self._acquire_scan(plan, index, on_poll)

    def _acquire_scan(self, plan: TaskPlan, index: int, on_poll: PollCallback) -> NDArray[np.complex128]:
        name = f"{plan.acquisition.name} " + (f"scan {index + 1}" if index >= 0 else "dummy scan")
        with self._open_cancelling_session(on_poll) as session:
            self._require_ready(session, plan.config)
            session.cancel_own_tasks()
            task = session.run_task(name, plan.get_parameters(index), plan.compute_duration_s(index))
        return _read_fid(task, plan, f"{session.name} returned for {name}")

    @contextmanager
    def _open_cancelling_session(self, on_poll: PollCallback) -> Iterator[TabletSession]:
        """A task outlives its connection, so after a failure a new session confirms that none is left."""
        session = None
        try:
            with open_session(self.instrument, on_poll) as session:
                yield session
        except BaseException as error:
            if session and session.may_have_task:
                self._confirm_cancellation(error)
            raise

    def _confirm_cancellation(self, cause: BaseException) -> None:
        try:
            self.stop_pending_acquisition()
        except InstrumentError as error:
            message = f"labctl's task may still be queued or running, so remove it on the tablet: {error}"
            if isinstance(cause, InstrumentError):
                raise InstrumentError(f"{cause}; {message}") from None
            logger.error(message)

    def _write_data_set(self, plan: TaskPlan, fid: NDArray[np.complex128], directory: Path) -> None:
        acquisition = plan.acquisition
        parameters: dict[str, float | str] = {
            "INSTRUM": "SpinQ Gemini Lab",
            "SWH": plan.sample_rate_hz,
            "NS": acquisition.scan_count,
            "DS": acquisition.dummy_scan_count,
            "RG": 1,
            "D 1": acquisition.recycle_s,
        }
        for number, isotope in enumerate(dict.fromkeys([acquisition.sequence.observe, *plan.config.isotopes]), 1):
            channel = plan.config.channels[isotope]
            parameters |= {f"NUC{number}": isotope, f"BF{number}": channel.mhz, f"O{number}": channel.carrier_hz}
            parameters[f"P {2 * number - 1}"] = channel.pulse_90_us
        write_data_set(directory, fid, parameters, group_delay_points=0, simulated=self._has_seen_mock)


def _read_fid(task: TaskStatus, plan: TaskPlan, source: str) -> NDArray[np.complex128]:
    """Return the FID of `task` without its last point, which the tablet sometimes omits. `source` begins an error."""
    path, point_count = str(CHANNEL_ISOTOPES.index(plan.acquisition.sequence.observe)), plan.point_count
    parts = []
    for name in FID_CURVES:
        values = task.curves.get((path, name), task.curves.get(("", name), np.empty(0)))  # The path is optional.
        if (finite_count := np.isfinite(values).sum()) != len(values) or point_count - len(values) not in (0, 1):
            raise RepeatableScanError(f"{source} {finite_count} valid points of {name}; expected {point_count}")
        parts.append(values[: point_count - 1].astype(float))
    return parts[0] + 1j * parts[1]
