"""The mock generator and scope, connected to one probe, with fault injection."""

import threading
from typing import NamedTuple

from labctl.instruments.mocks.visa.clock import SimulatedClock
from labctl.instruments.mocks.visa.faults import BenchFault
from labctl.instruments.mocks.visa.generator import ChannelOutput, MockGenerator
from labctl.instruments.mocks.visa.probe import MockProbe
from labctl.instruments.mocks.visa.scope import MockScope
from labctl.instruments.mocks.visa.scpi import MessageUnit, ScpiError, ScpiInstrument

MAX_BURST_POINT_COUNT = 20_000_000  # A longer burst counts as continuous rf.


class ScpiResponse(NamedTuple):
    reply: bytes
    faults: set[str]  # The server applies those that affect the connection.


class MockBench:
    def __init__(self, probe: MockProbe, max_scope_rate_hz: float, seed: int) -> None:
        self.probe, self.clock, self.lock = probe, SimulatedClock(), threading.Lock()
        self.generator = MockGenerator(self.clock, self._play_burst)
        self.scope = MockScope(self.clock, probe.get_signal_source, max_scope_rate_hz, seed)
        self.instruments: dict[str, ScpiInstrument] = {"generator": self.generator, "scope": self.scope}
        self.faults: list[BenchFault] = []
        self.burst_count = 0  # Of the bursts that have reached the probe.
        self.uploaded_byte_count = 0
        self.sent_continuous_rf = False
        self._active_faults: set[str] = set()

    def is_busy(self, role: str) -> bool:
        with self.lock:
            self.clock.advance_time(0)
            return self.instruments[role].is_busy

    def execute_message(self, role: str, units: list[MessageUnit]) -> ScpiResponse:
        """Execute one line on the instrument `role`. An error ends the line, and a failed query has no reply."""
        instrument, replies = self.instruments[role], []
        with self.lock:
            self._active_faults = set()
            byte_count = sum(len(unit.block or b"") for unit in units)
            self.uploaded_byte_count += byte_count
            self.clock.advance_time(byte_count)
            try:
                for unit in units:
                    if (reply := self._execute_unit(role, unit)) is not None:
                        replies.append(reply.encode() if isinstance(reply, str) else reply)
            except ScpiError as error:
                instrument.queue_error(*error.args)
            self.sent_continuous_rf |= role == "generator" and self.generator.is_free_running
            return ScpiResponse(b";".join(replies) + b"\n" if replies else b"", self._active_faults)

    def _execute_unit(self, role: str, unit: MessageUnit) -> str | bytes | None:
        instrument = self.instruments[role]
        _, key, _ = instrument.resolve_header(unit.header)
        for kind in [fault.kind for fault in self.faults if fault.consume_command(role, key)]:
            self._active_faults.add(kind)
            match kind:
                case "dropped-parameter":
                    return None
                case "wrong-model":
                    return instrument.identity.replace("33522B", "33220A").replace("3024T", "1102G")
                case "lost-reference":
                    self.generator.lose_reference()
                case "stopped":
                    self.scope.discard_record()
                case "hole":
                    self.scope.injected_code = 0
                case "clipping":
                    self.scope.injected_code = 255
        return instrument.execute_unit(unit)

    def _play_burst(self, outputs: tuple[ChannelOutput | None, ...]) -> None:
        if any(output and output.point_count > MAX_BURST_POINT_COUNT for output in outputs):
            self.sent_continuous_rf = True
            return
        self.burst_count += any(output and output.peak_v for output in outputs)
        end_s = self.probe.play_burst(outputs, self.clock.now_s)
        if "no-trigger" not in self._active_faults:
            self.scope.receive_gate(self.clock.now_s, end_s)
