"""The VISA back end: it repeats and sums scans, and switches the outputs off after success or failure."""

import logging
import re
from cmath import rect
from collections.abc import Iterator
from contextlib import contextmanager
from math import isclose, radians
from pathlib import Path

from labctl.errors import InstrumentError
from labctl.instruments.bruker_data_set import write_data_set
from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.visa.bench import VisaBench
from labctl.instruments.visa.connection import TransientError
from labctl.instruments.visa.interfaces import ScopeTrace
from labctl.instruments.visa.plan import BurstPlan, ScanBursts
from labctl.instruments.visa.receiver import Baseband, decimate_signal, mix_down
from labctl.settings.instruments.visa import VisaInstrument
from pulseprograms.config import SpectrometerConfig
from pulseprograms.errors import ProgramError
from pulseprograms.readouts import make_thermal_reference
from pulseprograms.sequence import Acquisition
from pulseprograms.waveform import MARGIN_S

logger = logging.getLogger(__name__)

MAX_RETRY_COUNT = 2  # For each scan.
FULL_RANGE_COUNTS = 2.0**20  # The stored value of a signal as large as the scope's range.


class VisaSpectrometer:
    """The `Spectrometer` for a generator and a scope."""

    def __init__(self, instrument: VisaInstrument) -> None:
        self.instrument, self.bench = instrument, VisaBench(instrument)

    def check_connection(self, config: SpectrometerConfig) -> list[str]:
        transmitter = self.instrument.transmitter
        if transmitter.max_burst_s * transmitter.rate_hz > transmitter.memory_point_count:
            transmitter.check_intermediate_frequencies(config, transmitter.slow_rate_hz)
        findings = []
        for isotope in config.isotopes:
            sequence = make_thermal_reference(isotope)
            acquisition = Acquisition(f"a {isotope} 90° pulse", sequence, 1, config.limits.min_recycle_s)
            plan = BurstPlan.from_acquisition(acquisition, config, self.instrument)
            with self._disable_outputs_on_exit():
                self.bench.initialize_instruments()
                (output,) = self.bench.load_scan(plan, plan.cycle[0])
            number, if_hz = plan.receiver_channel, plan.receiver_if_hz
            findings.append(
                f"{isotope} on channel {number}: {'upper' if if_hz > 0 else 'lower'} sideband at "
                f"{abs(if_hz) / 1e3:.3f} kHz; {output.volts_pp[number - 1]:.4g} Vpp read back, within the limits"
            )
        return [*(f"{connection.name} is {connection.identity}" for connection in self.bench.connections), *findings]

    def render_files(self, acquisition: Acquisition, config: SpectrometerConfig) -> dict[str, str]:
        if not re.fullmatch(r"\w+", acquisition.name, re.ASCII):
            raise ProgramError(f"{acquisition.name!r} can't name a file: use only letters, digits and _")
        plan = BurstPlan.from_acquisition(acquisition, config, self.instrument)
        lines = [
            f"# {acquisition.dummy_scan_count} dummy scans and {acquisition.scan_count} scans, "
            f"with a recycle delay of {acquisition.recycle_s:g} s. The scope records "
            f"{acquisition.sequence.observe} for {acquisition.acquisition_time_s:g} s "
            f"at a range of {plan.range_v:.3g} V."
        ]
        for step, scan in enumerate(plan.cycle, 1):
            for burst in scan:
                delay = f", {burst.delay_s:g} s after the previous one" if burst.delay_s else ""
                lines += ["", f"# Step {step} of the phase cycle: a burst of {burst.duration_s * 1e3:.3f} ms{delay}"]
                lines += self.bench.generator.list_commands(burst, plan.compute_output(burst))
        return {f"{acquisition.name}.scpi": "\n".join([*lines, ""])}

    def acquire_data_set(
        self, acquisition: Acquisition, config: SpectrometerConfig, directory: Path, on_poll: PollCallback
    ) -> None:
        plan = BurstPlan.from_acquisition(acquisition, config, self.instrument)
        with self._disable_outputs_on_exit():
            for index in range(-acquisition.dummy_scan_count, 0):
                self._play_with_retries(plan, plan.cycle[index % len(plan.cycle)], on_poll)
            total, total_delay_s = self._acquire_scan(plan, 0, on_poll)
            for index in range(1, acquisition.scan_count):
                signal, delay_s = self._acquire_scan(plan, index, on_poll)
                if not isclose(signal.step_s, total.step_s, rel_tol=1e-7):
                    raise InstrumentError(f"{self.bench.scope_connection.name} changed its sample rate between scans")
                total, total_delay_s = total + signal, total_delay_s + delay_s
        signal = decimate_signal(total, acquisition.spectral_width_hz)
        self._write_data_set(plan, signal, total_delay_s / acquisition.scan_count, directory)

    def stop_pending_acquisition(self) -> None:
        self.bench.identify_instruments()
        self.bench.abort_scan(InstrumentError("the process that drove the bench has ended"))

    def close(self) -> None:
        self.bench.close()

    @contextmanager
    def _disable_outputs_on_exit(self) -> Iterator[None]:
        try:
            yield
            self.bench.disable_outputs()
        except BaseException as error:
            self.bench.abort_scan(error)
            raise

    def _acquire_scan(self, plan: BurstPlan, index: int, on_poll: PollCallback) -> tuple[Baseband, float]:
        """Return scan `index` at its receiver phase, timed from the end of its last pulse, and its measured delay."""
        scan, sequence = plan.cycle[index % len(plan.cycle)], plan.acquisition.sequence
        trace, delay_s = self._play_with_retries(plan, scan, on_poll)
        signal = mix_down(trace, plan.receiver_if_hz, plan.acquisition.spectral_width_hz)
        receiver_deg = sequence.receiver_deg[index % len(sequence.receiver_deg)]
        receiver = rect(1, radians(receiver_deg * plan.config.channels[sequence.observe].phase_sign))
        start_s = signal.start_s - scan[-1].duration_s + MARGIN_S
        return Baseband(signal.volts * receiver, start_s, signal.step_s), delay_s

    def _play_with_retries(self, plan: BurstPlan, scan: ScanBursts, on_poll: PollCallback) -> tuple[ScopeTrace, float]:
        """A retry starts with a reset and a full recycle delay, so the failed attempt does not affect it."""
        for _ in range(MAX_RETRY_COUNT):
            try:
                return self.bench.play_scan(plan, scan, on_poll)
            except TransientError as error:
                self.bench.abort_scan(error)
                logger.warning("%s: repeating a scan, as %s", plan.acquisition.name, error)
        return self.bench.play_scan(plan, scan, on_poll)

    def _write_data_set(self, plan: BurstPlan, signal: Baseband, mean_delay_s: float, directory: Path) -> None:
        acquisition, observe = plan.acquisition, plan.acquisition.sequence.observe
        parameters: dict[str, float | str] = {
            "INSTRUM": "VISA",
            "SWH": 1 / signal.step_s,
            "NS": acquisition.scan_count,
            "DS": acquisition.dummy_scan_count,
            "RG": plan.config.channels[observe].receiver_gain,
            "D 1": acquisition.recycle_s,
            **({"D 7": mean_delay_s} if mean_delay_s else {}),
        }
        for number, isotope in enumerate(dict.fromkeys([observe, *plan.config.isotopes]), 1):
            channel = plan.config.channels[isotope]
            parameters |= {f"NUC{number}": isotope, f"BF{number}": channel.mhz, f"O{number}": channel.carrier_hz}
            parameters |= {f"P {2 * number - 1}": channel.pulse_90_us, f"PLW {number}": channel.power_w}
        fid = signal.volts[: acquisition.point_count] * (FULL_RANGE_COUNTS / plan.range_v)
        simulated = any(connection.is_mock for connection in self.bench.connections)
        write_data_set(
            directory, fid, parameters, group_delay_points=-signal.start_s / signal.step_s, simulated=simulated
        )
