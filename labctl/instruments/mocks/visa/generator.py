"""A mock 33522B, limited to arbitrary waveforms in burst mode."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from math import ceil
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

MEMORY_POINT_COUNT = 1_000_000
BLOCK_POINT_COUNT = 128
FULL_SCALE = 32767
CHANNELS = (1, 2)
BUILT_IN_WAVEFORM = "EXP_RISE"
AMPLITUDE = NumericSetting(0.1, 0.001, 10)  # Into 50 ohm.
LOAD = NumericSetting(50, 1, 1e4)


@dataclass(frozen=True)
class StoredWaveform:
    digest: bytes
    codes: NDArray[np.int16] = field(compare=False)

    @classmethod
    def from_codes(cls, codes: NDArray[np.number]) -> StoredWaveform:
        codes = np.rint(codes).astype(np.int16) if codes.dtype.kind == "f" else codes.astype(np.int16)
        return cls(sha256(codes.data).digest(), codes)

    @cached_property
    def normalization_gain(self) -> float:
        """The guide leaves open whether the amplitude spans all codes or only those in use. This is the worse case."""
        return 2 * FULL_SCALE / (int(self.codes.max()) - int(self.codes.min()) or 2 * FULL_SCALE)


@dataclass(frozen=True)
class ChannelOutput:
    """The signal at one output during a burst."""

    waveform: StoredWaveform
    rate_hz: float
    peak_v: float  # Of full scale, into the mixer's 50 ohm. Zero if the output is off.
    filter: str
    cycle_count: int

    @property
    def point_count(self) -> int:
        return self.cycle_count * len(self.waveform.codes)

    @property
    def duration_s(self) -> float:
        return self.point_count / self.rate_hz


class MockGenerator(ScpiInstrument):
    IDENTITY = f"Agilent Technologies,33522B,{MOCK_SERIAL},5.00-1.19-2.00-58-00"
    CHANNEL_COUNT = 2
    ERROR_QUEUE_LENGTH = 20
    SETTINGS: ClassVar[dict[str, ScpiSetting]] = {
        "FORMat:BORDer": ChoiceSetting("NORMal SWAPped"),
        "OUTPut#[:STATe]": BooleanSetting(0),
        "OUTPut:SYNC[:STATe]": BooleanSetting(1),
        "OUTPut:SYNC:SOURce": ChoiceSetting("CH1 CH2"),
        "OUTPut#:SYNC:MODE": ChoiceSetting("NORMal CARRier MARKer"),
        "OUTPut#:SYNC:POLarity": ChoiceSetting("NORMal INVerted"),
        "OUTPut#:LOAD": LOAD,
        "[SOURce#]:FUNCtion": ChoiceSetting("SINusoid SQUare RAMP PULSe NOISe DC ARBitrary"),
        "[SOURce#]:FUNCtion:ARBitrary:SRATe": NumericSetting(40e3, 1e-6, 250e6),
        "[SOURce#]:FUNCtion:ARBitrary:ADVance": ChoiceSetting("SRATe TRIGger"),
        "[SOURce#]:FUNCtion:ARBitrary:FILTer": ChoiceSetting("STEP NORMal OFF"),
        "[SOURce#]:VOLTage": AMPLITUDE,
        "[SOURce#]:VOLTage:OFFSet": NumericSetting(0, -5, 5),
        "[SOURce#]:BURSt:MODE": ChoiceSetting("TRIGgered GATed"),
        "[SOURce#]:BURSt:NCYCles": NumericSetting(1, 1, 1e8),
        "[SOURce#]:BURSt:STATe": BooleanSetting(0),
        "TRIGger#:SOURce": ChoiceSetting("IMMediate EXTernal TIMer BUS"),
        "ROSCillator:SOURce": ChoiceSetting("INTernal EXTernal"),
    }

    def __init__(self, clock: SimulatedClock, on_burst: Callable[[tuple[ChannelOutput | None, ...]], None]) -> None:
        self.clock, self._on_burst = clock, on_burst
        self.has_reference = True
        self._burst_end_s = 0.0
        self.memory = {channel: _make_factory_memory() for channel in CHANNELS}
        super().__init__()

    def reset_state(self) -> None:
        super().reset_state()
        self.selected = dict.fromkeys(CHANNELS, BUILT_IN_WAVEFORM)
        self.clock.is_virtual = False

    @property
    def is_off(self) -> bool:
        return not (self["OUTP", 1] or self["OUTP", 2] or self["OUTP:SYNC"])

    @property
    def is_free_running(self) -> bool:
        """Whether an output plays continuously into gates that Sync may open."""
        return bool(self["OUTP:SYNC"]) and any(self["OUTP", n] and not self._awaits_trigger(n) for n in CHANNELS)

    def lose_reference(self) -> None:
        self.has_reference = False
        if self["ROSC:SOUR"] == "EXT":
            self.queue_error(580, "Reference phase-locked loop is unlocked")

    def set_value(self, header: str, channel: int, text: str) -> None:
        super().set_value(header, channel, text)
        if header == "ROSCillator:SOURce" and self["ROSC:SOUR"] == "EXT" and not self.has_reference:
            self.queue_error(560, "No valid external timebase")
        if self["FUNC:ARB:FILT", channel] == "OFF":
            self.values["FUNC:ARB:SRAT", channel] = self.clip_value(self["FUNC:ARB:SRAT", channel], 1e-6, 62.5e6)

    def _awaits_trigger(self, channel: int) -> bool:
        modes = self["BURS:STAT", channel], self["BURS:MODE", channel], self["TRIG:SOUR", channel]
        return modes in ((1, "TRIG", "BUS"), (1, "TRIG", "EXT"))

    def _compute_load_factor(self, channel: int) -> float:
        return 2 / (1 + 50 / self["OUTP:LOAD", channel])

    def _count_free_points(self, channel: int) -> int:
        used = (ceil(len(waveform.codes) / BLOCK_POINT_COUNT) for waveform in self.memory[channel].values())
        return MEMORY_POINT_COUNT - BLOCK_POINT_COUNT * sum(used)

    def _get_output(self, channel: int) -> ChannelOutput | None:
        if not self._awaits_trigger(channel) or self["TRIG:SOUR", channel] != "BUS":
            return None
        # Anything else is far too slow to pass a mixer.
        is_arb = (self["FUNC", channel], self["FUNC:ARB:ADV", channel]) == ("ARB", "SRAT")
        waveform = self.memory[channel][self.selected[channel]]
        return ChannelOutput(
            waveform,
            self["FUNC:ARB:SRAT", channel],
            self["VOLT", channel] / 2 * self["OUTP", channel] * is_arb * waveform.normalization_gain,
            self["FUNC:ARB:FILT", channel],
            int(self["BURS:NCYC", channel]),
        )

    @register_handler("[SOURce#]:VOLTage", "[SOURce#]:FUNCtion:ARBitrary:PTPeak")
    def _set_amplitude(self, channel: int, unit: MessageUnit) -> None:
        volts_pp = AMPLITUDE.parse_value(unit.text) / self._compute_load_factor(channel)
        self.values["VOLT", channel] = float(f"{self.clip_value(volts_pp, AMPLITUDE.low, AMPLITUDE.high):.4g}")

    @register_handler("[SOURce#]:VOLTage?", "[SOURce#]:FUNCtion:ARBitrary:PTPeak?")
    def _query_amplitude(self, channel: int, unit: MessageUnit) -> str:
        return f"{self['VOLT', channel] * self._compute_load_factor(channel):+.15E}"

    @register_handler("OUTPut#:LOAD")
    def _set_load(self, channel: int, unit: MessageUnit) -> None:
        ohm = LOAD.parse_value(unit.text)
        self.values["OUTP:LOAD", channel] = ohm if ohm >= 9.9e37 else self.clip_value(ohm, LOAD.low, LOAD.high)

    @register_handler("[SOURce#]:DATA:ARBitrary:DAC", "[SOURce#]:DATA:ARBitrary")
    def _store_waveform(self, channel: int, unit: MessageUnit) -> None:
        name, _, value_list = (part.strip() for part in unit.text.upper().partition(","))
        scale, kind = (1, "i2") if unit.header.endswith("DAC") else (FULL_SCALE, "f4")
        try:
            if unit.block is None:
                values = np.array(value_list.split(","), float)
            else:
                values = np.frombuffer(unit.block, ("<" if self["FORM:BORD"] == "SWAP" else ">") + kind)
        except ValueError:
            raise ScpiError(-161, "Invalid block data") from None
        if not re.fullmatch(r"[A-Z]\w*", name):
            raise ScpiError(-224, "Illegal parameter value")
        if len(name) > 12:
            raise ScpiError(871, "Arb: Segment name is too long")
        if name in self.memory[channel]:
            raise ScpiError(786, "Specified arb waveform already exists")
        if len(values) < 8:
            raise ScpiError(882, "Arb: Segment too small")
        if unit.block is None and len(values) > 65_536:
            raise ScpiError(-223, "Too much data")
        if not -FULL_SCALE <= float(values.min()) * scale <= float(values.max()) * scale <= FULL_SCALE:
            raise ScpiError(881, "Arb: Values are out of range")
        if ceil(len(values) / BLOCK_POINT_COUNT) * BLOCK_POINT_COUNT > self._count_free_points(channel):
            raise ScpiError(781, "Not enough memory to store new arb waveform; use DATA:DELETE")
        self.memory[channel][name] = StoredWaveform.from_codes(values * scale)

    @register_handler("[SOURce#]:DATA:VOLatile:CLEar")
    def _clear_memory(self, channel: int, unit: MessageUnit) -> None:
        self.memory[channel], self.selected[channel] = _make_factory_memory(), BUILT_IN_WAVEFORM

    @register_handler("[SOURce#]:DATA:VOLatile:CATalog?")
    def _query_catalog(self, channel: int, unit: MessageUnit) -> str:
        return ",".join(f'"{name}"' for name in self.memory[channel])

    @register_handler("[SOURce#]:DATA:VOLatile:FREE?")
    def _query_free_memory(self, channel: int, unit: MessageUnit) -> str:
        return f"{self._count_free_points(channel):+d}"

    @register_handler("[SOURce#]:FUNCtion:ARBitrary")
    def _select_waveform(self, channel: int, unit: MessageUnit) -> None:
        if (name := unit.text.strip('"').upper()) not in self.memory[channel]:
            raise ScpiError(785, "Specified arb waveform does not exist")
        self.selected[channel] = name

    @register_handler("[SOURce#]:FUNCtion:ARBitrary?")
    def _query_selection(self, channel: int, unit: MessageUnit) -> str:
        return f'"{self.selected[channel]}"'

    @register_handler("[SOURce#]:FUNCtion:ARBitrary:POINts?")
    def _query_point_count(self, channel: int, unit: MessageUnit) -> str:
        return f"{len(self.memory[channel][self.selected[channel]].codes):+d}"

    @register_handler("[SOURce#]:FUNCtion:ARBitrary:SYNChronize")
    def _synchronize_channels(self, channel: int, unit: MessageUnit) -> None:
        """One trigger starts both channels together here, so there is nothing to align."""

    @register_handler("ROSCillator:SOURce:CURRent?")
    def _query_reference(self, channel: int, unit: MessageUnit) -> str:
        return "INT"  # The guide specifies the reply only for ROSC:SOUR:AUTO ON. This is the worse case.

    @register_handler("*TRG")
    def _trigger_burst(self, channel: int, unit: MessageUnit) -> None:
        outputs = tuple(map(self._get_output, CHANNELS))
        if not any(outputs) or self.clock.now_s < self._burst_end_s:
            raise ScpiError(-211, "Trigger ignored")
        self._burst_end_s = self.clock.now_s + max(output.duration_s for output in outputs if output)
        source = int(self["OUTP:SYNC:SOUR"][-1])
        sync = self["OUTP:SYNC"], self["OUTP:SYNC:MODE", source], self["OUTP:SYNC:POL", source]
        if sync == (1, "NORM", "NORM") and outputs[source - 1]:
            self._on_burst(outputs)

    @register_handler("*OPC?")
    def _query_completion(self, channel: int, unit: MessageUnit) -> str:
        self.clock.wait_until(self._burst_end_s)
        return "1"

    @register_handler("MOCK:TIME?")
    def _query_time(self, channel: int, unit: MessageUnit) -> str:
        self.clock.is_virtual = True
        return repr(self.clock.now_s)

    @register_handler("MOCK:TIME")
    def _set_time(self, channel: int, unit: MessageUnit) -> None:
        self.clock.is_virtual = True
        self.clock.wait_until(NumericSetting(0, 0, 0).parse_value(unit.text))


def _make_factory_memory() -> dict[str, StoredWaveform]:
    return {BUILT_IN_WAVEFORM: StoredWaveform.from_codes(FULL_SCALE * -np.expm1(-np.linspace(0, 5, 250)))}
