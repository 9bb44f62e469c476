"""A mock InfiniiVision 3000T X, limited to single acquisitions on an external edge."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, inf
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from labctl.instruments.mocks.visa.clock import SimulatedClock
from labctl.instruments.mocks.visa.scpi import (
    BooleanSetting,
    ChoiceSetting,
    MessageUnit,
    NumericSetting,
    ScpiError,
    ScpiInstrument,
    ScpiSetting,
    register_handler,
)
from labctl.instruments.visa.connection import MOCK_SERIAL

ARMING_S = 0.01
AUTO_TRIGGER_S = 0.04
GATE_V = 3.3
MEMORY_POINT_COUNT = 4_000_000
SHORT_RECORD_POINT_COUNT = 62_500
CODES_PER_RANGE = 8 / 0.04025
ADC_NOISE_CODES = 0.5
RATES_HZ = tuple(5e9 / (factor * 10**power) for power in range(8) for factor in (1, 1.28, 1.6, 2, 3, 4, 6.4, 8))

# (channel, start_s on the mock's clock, step_s, point_count) → (noiseless volts, noise density in V/√Hz).
type SignalSource = Callable[[int, float, float, int], tuple[NDArray[np.float32], float]]


@dataclass
class ScopeRecord:
    trigger_s: float
    start_s: float  # From the trigger.
    step_s: float
    point_count: int
    ranges_v: dict[int, tuple[float, float]]  # Of each channel that was on, with its offset.
    source: SignalSource
    seed: int

    @property
    def end_s(self) -> float:
        return self.trigger_s + self.start_s + self.point_count * self.step_s


class MockScope(ScpiInstrument):
    IDENTITY = f"KEYSIGHT TECHNOLOGIES,DSO-X 3024T,{MOCK_SERIAL},07.30.2019051434"
    CHANNEL_COUNT = 4
    ERROR_QUEUE_LENGTH = 30
    SETTINGS: ClassVar[dict[str, ScpiSetting]] = {
        "TIMebase:MODE": ChoiceSetting("MAIN WINDow XY ROLL"),
        "TIMebase:RANGe": NumericSetting(1e-3, 2e-8, 500),
        "TIMebase:REFerence": ChoiceSetting("CENTer LEFT RIGHt"),
        "TIMebase:POSition": NumericSetting(0, -500, 500),
        "CHANnel#:DISPlay": BooleanSetting(0),
        "CHANnel#:PROBe": NumericSetting(10, 0.001, 1e4),
        "CHANnel#:RANGe": NumericSetting(40, 0.008, 40),
        "CHANnel#:OFFSet": NumericSetting(0, -20, 20),
        "CHANnel#:COUPling": ChoiceSetting("DC AC"),
        "CHANnel#:IMPedance": ChoiceSetting("ONEMeg FIFTy"),
        "CHANnel#:BWLimit": BooleanSetting(0),
        "TRIGger:MODE": ChoiceSetting("EDGE GLITch PATTern"),
        "TRIGger[:EDGE]:SOURce": ChoiceSetting("CHANnel1 CHANnel2 CHANnel3 CHANnel4 EXTernal LINE"),
        "TRIGger[:EDGE]:SLOPe": ChoiceSetting("POSitive NEGative"),
        "TRIGger[:EDGE]:LEVel": NumericSetting(0, -8, 8),
        "TRIGger:SWEep": ChoiceSetting("AUTO NORMal"),
        "ACQuire:TYPE": ChoiceSetting("NORMal HRESolution AVERage PEAK"),
        "ACQuire:MODE": ChoiceSetting("RTIMe SEGMented"),
        "WAVeform:SOURce": ChoiceSetting("CHANnel1 CHANnel2 CHANnel3 CHANnel4"),
        "WAVeform:FORMat": ChoiceSetting("BYTE WORD ASCii"),
        "WAVeform:UNSigned": BooleanSetting(1),
        "WAVeform:BYTeorder": ChoiceSetting("MSBFirst LSBFirst"),
        "WAVeform:POINts:MODE": ChoiceSetting("NORMal MAXimum RAW"),
    }

    def __init__(
        self, clock: SimulatedClock, get_source: Callable[[], SignalSource], max_rate_hz: float, seed: int
    ) -> None:
        self.clock, self._get_source, self.max_rate_hz = clock, get_source, max_rate_hz
        self.clock_error = self.jitter_s = 0.0
        self.injected_code: int | None = None  # Replaces some samples of the next fetched record.
        self._rng = np.random.default_rng(seed)
        super().__init__()

    def reset_state(self) -> None:
        super().reset_state()
        self.values["CHAN:DISP", 1] = 1
        self._requested_point_count = 1000.0
        self._armed_s = self._arm_event_s = inf
        self._record: ScopeRecord | None = None
        self._triggered = self._digitizing = False
        self._continuous = True

    @property
    def is_running(self) -> bool:
        if self["TRIG:SWE"] == "AUTO" and self.clock.now_s > self._armed_s + AUTO_TRIGGER_S:
            self._capture_record(self._armed_s + AUTO_TRIGGER_S)
        acquiring = self._record is not None and self.clock.now_s < self._record.end_s
        return self._continuous or self._armed_s < inf or acquiring

    @property
    def is_busy(self) -> bool:
        self._digitizing = self._digitizing and self.is_running
        return self._digitizing

    def receive_gate(self, rise_s: float, fall_s: float) -> None:
        """Receive the edges of Sync at EXT TRIG. An edge old_attenuation the scope is armed is lost."""
        edge_s = fall_s if self["TRIG:SLOP"] == "NEG" else rise_s
        is_external_edge = (self["TIM:MODE"], self["TRIG:MODE"], self["TRIG:SOUR"]) == ("MAIN", "EDGE", "EXT")
        if self.is_running and is_external_edge and 0 < self["TRIG:LEV"] < GATE_V and edge_s >= self._armed_s:
            self._capture_record(edge_s + self._rng.normal(0, self.jitter_s))
            self._triggered = True

    def discard_record(self) -> None:
        """Stop as the front panel's key does in the middle of an acquisition, which leaves no record."""
        self._armed_s = self._arm_event_s = inf
        self._record, self._continuous = None, False

    @property
    def _start_s(self) -> float:
        return self["TIM:POS"] - self["TIM:RANG"] * {"LEFT": 0.1, "CENT": 0.5, "RIGH": 0.9}[self["TIM:REF"]]

    @property
    def _rate_hz(self) -> float:
        channels_per_memory = 2 if any(self["CHAN:DISP", n] and self["CHAN:DISP", n + 1] for n in (1, 3)) else 1
        limit_hz = min(self.max_rate_hz, MEMORY_POINT_COUNT / channels_per_memory / self["TIM:RANG"])
        return next(rate_hz for rate_hz in RATES_HZ if rate_hz <= limit_hz)

    def _capture_record(self, trigger_s: float) -> None:
        step_s, self._armed_s = 1 / self._rate_hz, inf
        enabled = (n for n in range(1, self.CHANNEL_COUNT + 1) if self["CHAN:DISP", n])
        ranges_v = {n: (self["CHAN:RANG", n], self["CHAN:OFFS", n]) for n in enabled}
        start_s = self._start_s + self._rng.uniform(0, step_s)  # The trigger falls anywhere between two samples.
        point_count, seed = ceil(self["TIM:RANG"] / step_s), int(self._rng.integers(2**63))
        self._record = ScopeRecord(trigger_s, start_s, step_s, point_count, ranges_v, self._get_source(), seed)

    def _get_selected_record(self) -> tuple[ScopeRecord, int, int]:
        """Return the record, the channel and the stride with which the record is sent."""
        channel = int(self["WAV:SOUR"][-1])
        if self.is_running or not self._record or channel not in self._record.ranges_v:
            raise ScpiError(109, "No Data For Operation")
        is_raw = self["WAV:POIN:MODE"] != "NORM" and self["ACQ:TYPE"] == "NORM"
        point_count = min(self._requested_point_count, self._record.point_count if is_raw else SHORT_RECORD_POINT_COUNT)
        return self._record, channel, ceil(self._record.point_count / point_count)

    def _digitize_record(self, record: ScopeRecord, channel: int) -> NDArray[np.uint8]:
        step_s = record.step_s * (1 + self.clock_error)
        volts, density = record.source(channel, record.trigger_s + record.start_s, step_s, record.point_count)
        range_v, offset_v = record.ranges_v[channel]
        codes_per_volt = CODES_PER_RANGE / range_v
        gain = codes_per_volt * self["CHAN:PROB", channel] * (1 if self["CHAN:IMP", channel] == "FIFT" else 2)
        codes = np.random.default_rng([record.seed, channel]).standard_normal(record.point_count, np.float32)
        codes *= np.hypot(gain * density / np.sqrt(2 * step_s), ADC_NOISE_CODES)
        codes += volts * np.float32(gain) + np.float32(128.5 - offset_v * codes_per_volt)
        codes = codes.clip(1, 255, out=codes)
        if self.injected_code is not None:
            codes[record.point_count // 2 :][:100], self.injected_code = self.injected_code, None
        return codes.astype(np.uint8)

    @register_handler("CHANnel#:PROBe")
    def _set_probe(self, channel: int, unit: MessageUnit) -> None:
        old_attenuation = self["CHAN:PROB", channel]
        self.set_value("CHANnel#:PROBe", channel, unit.text)
        self.values["CHAN:RANG", channel] *= self["CHAN:PROB", channel] / old_attenuation

    @register_handler("WAVeform:SOURce")
    def _set_source(self, channel: int, unit: MessageUnit) -> None:
        self.set_value("WAVeform:SOURce", channel, unit.text)
        self.values["CHAN:DISP", int(self["WAV:SOUR"][-1])] = 1

    @register_handler("STOP")
    def _stop_acquisition(self, channel: int, unit: MessageUnit) -> None:
        if self.is_running:
            self.discard_record()

    @register_handler("RUN")
    def _start_continuous(self, channel: int, unit: MessageUnit) -> None:
        self._continuous = True

    @register_handler("SINGle", "DIGitize")
    def _start_single(self, channel: int, unit: MessageUnit) -> None:
        if self._armed_s == inf:
            self._armed_s = self._arm_event_s = self.clock.now_s + ARMING_S + max(0, -self._start_s)
        self._record, self._continuous, self._digitizing = None, False, unit.header.startswith("DIG")

    @register_handler("AER?")
    def _query_arm_event(self, channel: int, unit: MessageUnit) -> str:
        if self.clock.now_s < self._arm_event_s:
            return "+0"
        self._arm_event_s = inf
        return "+1"

    @register_handler("TER?")
    def _query_trigger_event(self, channel: int, unit: MessageUnit) -> str:
        triggered, self._triggered = self._triggered, False
        return f"{triggered:+d}"

    @register_handler("OPERegister:CONDition?")
    def _query_condition(self, channel: int, unit: MessageUnit) -> str:
        return f"{8 * self.is_running:+d}"

    @register_handler("*OPC?")
    def _query_completion(self, channel: int, unit: MessageUnit) -> str:
        return "1"  # At once, even during a single acquisition.

    @register_handler("ACQuire:SRATe?")
    def _query_rate(self, channel: int, unit: MessageUnit) -> str:
        return f"{self._rate_hz:+.8E}"

    @register_handler("WAVeform:POINts")
    def _set_point_count(self, channel: int, unit: MessageUnit) -> None:
        point_count = NumericSetting(1000, 100, inf).parse_value(unit.text)
        if point_count == inf:
            self.values["WAV:POIN:MODE", 1] = "MAX"
        elif not 100 <= point_count <= (self._record.point_count if self._record else MEMORY_POINT_COUNT):
            raise ScpiError(-222, "Data out of range")
        self._requested_point_count = point_count

    @register_handler("WAVeform:POINts?")
    def _query_point_count(self, channel: int, unit: MessageUnit) -> str:
        try:
            record, _, stride = self._get_selected_record()
        except ScpiError:
            return "+0"
        return f"{ceil(record.point_count / stride):+d}"

    @register_handler("WAVeform:PREamble?")
    def _query_preamble(self, channel: int, unit: MessageUnit) -> str:
        record, channel, stride = self._get_selected_record()
        range_v, offset_v = record.ranges_v[channel]
        format_code, word_scale = (
            ("BYTE", "WORD", "", "", "ASC").index(self["WAV:FORM"]),
            256 if self["WAV:FORM"] == "WORD" else 1,
        )
        kind = ("NORM", "PEAK", "AVER", "HRES").index(self["ACQ:TYPE"])
        return (
            f"{format_code:+d},{kind:+d},{ceil(record.point_count / stride):+d},+1,"
            f"{record.step_s * stride:+.8E},{record.start_s:+.8E},+0,"
            f"{range_v / CODES_PER_RANGE / word_scale:+.8E},{offset_v:+.8E},{128 * word_scale * self['WAV:UNS']:+d}"
        )

    @register_handler("WAVeform:DATA?")
    def _query_data(self, channel: int, unit: MessageUnit) -> bytes:
        record, channel, stride = self._get_selected_record()
        codes = self._digitize_record(record, channel)[::stride]
        if self["WAV:FORM"] == "ASC":
            range_v, offset_v = record.ranges_v[channel]
            data = ",".join(f"{volts:.5e}" for volts in (codes - 128.0) * range_v / CODES_PER_RANGE + offset_v).encode()
        else:
            codes = codes if self["WAV:UNS"] else codes ^ np.uint8(0x80)
            order = ">" if self["WAV:BYT"] == "MSBF" else "<"
            data = (codes if self["WAV:FORM"] == "BYTE" else (codes * np.uint16(256)).astype(f"{order}u2")).tobytes()
        return b"#8%08d" % len(data) + data
