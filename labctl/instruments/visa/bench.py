"""Coordinates the generator and the scope for one scan at a time."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import ceil

import numpy as np

from labctl.errors import InputError, InstrumentError, format_error
from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.visa.clocks import Clock, MockClock, WallClock
from labctl.instruments.visa.connection import TransientError, VisaConnection
from labctl.instruments.visa.interfaces import Generator, OutputSettings, Scope, ScopeTrace
from labctl.instruments.visa.keysight_3000t import Keysight3000T
from labctl.instruments.visa.keysight_33522b import Keysight33522B
from labctl.instruments.visa.plan import BurstPlan, ScanBursts
from labctl.settings.instruments.visa import VisaInstrument
from pulseprograms.waveform import Burst

GENERATORS: dict[str, type[Generator]] = {"33522B": Keysight33522B}
SCOPES: dict[str, type[Scope]] = {"3000T": Keysight3000T}

RELAY_SETTLING_S = 0.005  # The output relays glitch as they close, so the gate stays off for this long.
POLL_INTERVAL_S = 0.02
MIN_SAMPLES_PER_CYCLE = 2.5  # Of the scope, at the highest frequency in the spectral window.


class VisaBench:
    def __init__(self, instrument: VisaInstrument) -> None:
        self.instrument = instrument
        generator_class = _get_driver_class(GENERATORS, "generator", instrument.generator.model)
        scope_class = _get_driver_class(SCOPES, "scope", instrument.scope.model)
        self.generator_connection, self.scope_connection = self.connections = (
            VisaConnection("generator", instrument.generator, generator_class.MODEL_PATTERN, instrument.library),
            VisaConnection("scope", instrument.scope, scope_class.MODEL_PATTERN, instrument.library),
        )
        self.generator = generator_class(self.generator_connection, instrument.generator)
        self.scope = scope_class(self.scope_connection)
        self.clock: Clock = MockClock(self.generator_connection) if instrument.mock_clock else WallClock()
        self._recycle_start_s: float | None = None  # None while the state of the instruments and spins is unknown.
        self._is_identified = False  # No command is sent, not even "off", until both models are verified.

    def identify_instruments(self) -> None:
        """Connect to both instruments, and verify that they are the models in the instrument file."""
        for connection in self.connections:
            connection.open_resource()
            if self.instrument.mock_clock and not connection.is_mock:
                raise InstrumentError(f"{connection.name} is not a mock and needs real delays: remove mock_clock")
        self._is_identified = True

    def initialize_instruments(self) -> float:
        """Reset both instruments if their state is unknown. Return the start of the recycle delay, in seconds."""
        if self._recycle_start_s is None:
            self.identify_instruments()
            self.generator.reset_state()
            self.scope.reset_state()
            self._recycle_start_s = self.clock.get_time_s()
        return self._recycle_start_s

    def load_scan(self, plan: BurstPlan, scan: ScanBursts) -> tuple[OutputSettings, ...]:
        """Configure the scope, load each burst of `scan`, and return the settings read back. No rf is sent.

        The limits are checked on those settings.
        """
        self.scope.configure_channel(plan.receiver_channel, plan.range_v, plan.acquisition.acquisition_time_s)
        outputs = tuple(self._load_burst(plan, burst) for burst in scan)
        plan.check_scan(scan, outputs)
        for burst, output in zip(scan, outputs, strict=True):
            expected = plan.compute_output(burst)
            volts_match = np.allclose(output.volts_pp, expected.volts_pp, rtol=1e-3, atol=0)  # It keeps four digits.
            if not volts_match or abs(output.rate_hz / expected.rate_hz - 1) > 1e-9:
                raise TransientError(f"{self.generator_connection.name} reports {output}; expected {expected}")
        return outputs

    def play_scan(self, plan: BurstPlan, scan: ScanBursts, on_poll: PollCallback) -> tuple[ScopeTrace, float]:
        """Return the trace after the dead time, and the measured delay between the bursts of `scan` in seconds.

        The trace's times count from the start of the last burst.
        """
        acquisition = plan.acquisition
        end_s, delays_s = self.initialize_instruments(), []
        for burst, output in zip(scan, self.load_scan(plan, scan), strict=True):
            self.generator.load_burst(burst, plan.compute_output(burst))
            due_s = end_s + (burst.delay_s or acquisition.recycle_s)
            start_s = self._play_burst(burst, output, due_s, on_poll, record=burst is scan[-1])
            delays_s.append(start_s - end_s)
            end_s = start_s + burst.duration_s
        self._recycle_start_s = end_s + acquisition.acquisition_time_s
        self.clock.wait_until(self._recycle_start_s, on_poll)
        self._poll_scope(
            lambda: not self.scope.is_running(), "received no trigger: check the cable from Sync to EXT TRIG", on_poll
        )
        if not self.scope.was_triggered():
            raise TransientError(f"{self.scope_connection.name} was stopped before its trigger")
        trace = self._trim_and_validate(self.scope.fetch_trace(), plan)
        self.generator_connection.check_error_queue()  # The reference may have been lost during the FID.
        return replace(trace, start_s=trace.start_s + scan[-1].duration_s), sum(delays_s[1:])

    def abort_scan(self, cause: BaseException) -> None:
        """After the failure `cause`, switch the outputs off and stop the scope, reconnecting where necessary."""
        self._recycle_start_s = None
        try:
            if self._is_identified:
                self.disable_outputs()
        except InstrumentError:
            raise InstrumentError(
                f"{format_error(cause) or 'interrupted'}; then {self.generator_connection.name} did not confirm that "
                "its outputs are off: switch them and the amplifiers off by hand"
            ) from None
        finally:
            if self._is_identified:
                self._is_identified = False
                with suppress(InstrumentError):  # An armed scope is harmless.
                    self.scope.stop()
            self.close()

    def close(self) -> None:
        for connection in self.connections:
            connection.close()

    def disable_outputs(self) -> None:
        with suppress(InstrumentError):  # The first attempt may only reveal a broken connection.
            self.generator.disable_outputs()
            return
        self.generator.disable_outputs()

    def _load_burst(self, plan: BurstPlan, burst: Burst) -> OutputSettings:
        self.generator.load_burst(burst, plan.compute_output(burst))
        return self.generator.read_output(burst)

    def _play_burst(
        self, burst: Burst, verified: OutputSettings, due_s: float, on_poll: PollCallback, *, record: bool
    ) -> float:
        """Play the loaded `burst` at `due_s` or as soon as possible afterwards, and return its start time."""
        self.generator.enable_outputs(burst)
        due_s = max(due_s, self.clock.get_time_s() + RELAY_SETTLING_S)
        if record:
            self.scope.start()
            self._poll_scope(self.scope.is_armed, "did not arm within timeout_s", on_poll)
        self.clock.wait_until(due_s, on_poll)
        if self.generator.read_output(burst) != verified:
            raise TransientError(f"{self.generator_connection.name} changed its rate or amplitude before the burst")
        if record and (self.scope.was_triggered() or not self.scope.is_running()):
            raise TransientError(f"{self.scope_connection.name} was triggered or stopped before the burst")
        self.generator.set_gate(True)
        start_s = self.clock.get_time_s()
        self.generator.trigger_burst(burst.duration_s)
        self.generator.set_gate(False)
        return start_s

    def _poll_scope(self, condition: Callable[[], bool], timeout_message: str, on_poll: PollCallback) -> None:
        deadline_s = self.clock.get_time_s() + self.instrument.scope.timeout_s
        while not condition():
            if (now_s := self.clock.get_time_s()) > deadline_s:
                raise TransientError(f"{self.scope_connection.name} {timeout_message}")
            self.clock.wait_until(now_s + POLL_INTERVAL_S, on_poll)

    def _trim_and_validate(self, trace: ScopeTrace, plan: BurstPlan) -> ScopeTrace:
        """Return `trace` without the dead time. Raise if it is undersampled, clipped or incomplete."""
        name, observe = self.scope_connection.name, plan.acquisition.sequence.observe
        duration_s = plan.acquisition.acquisition_time_s
        min_rate_hz = MIN_SAMPLES_PER_CYCLE * (abs(plan.receiver_if_hz) + plan.acquisition.spectral_width_hz / 2)
        if trace.step_s * min_rate_hz > 1:
            raise InstrumentError(
                f"{name} sampled {duration_s:.3g} s at {1e-3 / trace.step_s:.4g} kSa/s, but the {observe} IF needs "
                f"{min_rate_hz / 1e3:.4g} kSa/s: move the local oscillator and lo_mhz nearer to the carrier"
            )
        first_index = max(0, ceil((self.instrument.scope.dead_time_us * 1e-6 - trace.start_s) / trace.step_s))
        volts = trace.volts[first_index:]
        if not np.isfinite(volts).all():
            if np.isinf(volts).any():
                raise InstrumentError(
                    f"{name} clipped at its range of {plan.range_v:.3g} V: lower the {observe} receiver_gain or, "
                    "if the probe still rings, raise dead_time_us; then start a new run"
                )
            raise TransientError(f"{name} returned a record with holes")
        if len(volts) * trace.step_s < 0.9 * duration_s:
            raise TransientError(f"{name} recorded {len(volts) * trace.step_s:.3g} s; expected {duration_s:.3g} s")
        return ScopeTrace(volts, trace.start_s + first_index * trace.step_s, trace.step_s)


def _get_driver_class[T](classes: Mapping[str, T], role: str, model: str) -> T:
    if model.strip().upper() not in classes:
        raise InputError(f"{role}.model: there is a driver for {', '.join(classes)}, but none for {model!r}")
    return classes[model.strip().upper()]
