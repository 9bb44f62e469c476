"""The Keysight (Agilent) 33522B waveform generator. Its Sync output is the gate."""

from hashlib import sha256
from itertools import batched
from typing import ClassVar
from weakref import WeakKeyDictionary

from labctl.errors import InstrumentError
from labctl.instruments.visa.connection import ScpiValues, TransientError, VisaConnection, format_commands
from labctl.instruments.visa.interfaces import OutputSettings
from labctl.settings.instruments.visa import GeneratorSettings
from pulseprograms.waveform import Burst

CHANNELS = (1, 2)
BLOCK_POINT_COUNT = 128  # The unit of memory allocation.
OUTPUTS_OFF = {"OUTP:SYNC": 0, "OUTP1": 0, "OUTP2": 0}
# The only sign of a missing reference: ROSC:SOUR:CURR? is unspecified once the source is set to EXT.
REFERENCE_ERROR_CODES = (560, 580)


class Keysight33522B:
    MODEL_PATTERN: ClassVar[str] = r",33522B,"

    def __init__(self, connection: VisaConnection, settings: GeneratorSettings) -> None:
        self.connection, self.settings = connection, settings
        connection.error_advice = dict.fromkeys(REFERENCE_ERROR_CODES, "check the 10 MHz reference and its cable")
        self._stored_names: dict[int, set[str]] = {channel: set() for channel in CHANNELS}
        self._name_cache: WeakKeyDictionary[Burst, dict[int, str]] = WeakKeyDictionary()
        self._last_selection: list[str] = []

    def reset_state(self) -> None:
        self._last_selection = []
        # *RST turns Sync on, as a square wave that would open the gates.
        self.connection.send_commands(
            "*CLS", *format_commands(OUTPUTS_OFF), "*RST", "OUTP:SYNC 0", *format_commands(self._get_global_settings())
        )
        for channel in CHANNELS:
            self._clear_memory(channel)
        free_point_count = min(map(self._query_free_memory, CHANNELS))
        if free_point_count < 0.99 * self.settings.memory_points:
            raise InstrumentError(
                f"{self.connection.name} has memory for {free_point_count:.0f} points, "
                f"not {self.settings.memory_points}: lower memory_points"
            )

    def load_burst(self, burst: Burst, output: OutputSettings) -> None:
        if (selection := self._list_selection_commands(burst, output)) == self._last_selection:
            return
        for (channel, name), codes in zip(self._get_names(burst).items(), burst.codes, strict=True):
            if name not in self._stored_names[channel]:
                self.connection.send_commands(*format_commands(OUTPUTS_OFF))
                if self._query_free_memory(channel) < codes.size + BLOCK_POINT_COUNT:
                    self._clear_memory(channel)
                self.connection.send_block(f"SOUR{channel}:DATA:ARB:DAC {name},", codes.astype("<i2").tobytes())
                self._stored_names[channel].add(name)
        self.connection.send_commands(*selection)
        self._last_selection = selection

    def read_output(self, burst: Burst) -> OutputSettings:
        expected, names = dict(self._get_global_settings()), self._get_names(burst)
        for channel, name in names.items():
            expected |= {**_make_waveform_settings(channel, name), **_make_burst_settings(channel)}
            expected[f"SOUR{channel}:FUNC:ARB:POIN"] = burst.codes.shape[1]
        self.connection.verify_settings(expected)
        queries = ("SOUR{}:FUNC:ARB:SRAT?", "SOUR{}:FUNC:ARB:PTP?", "OUTP{}:LOAD?")
        values = self.connection.query_numbers(*(query.format(channel) for query in queries for channel in names))
        rates_hz, amplitudes_v, loads_ohm = batched(values, len(names), strict=True)
        if len(set(rates_hz)) > 1:
            raise TransientError(f"{self.connection.name} reports unequal sample rates on its channels: {rates_hz} Hz")
        # The amplitude is reported for the configured load, but the real load is 50 ohm.
        volts_pp = (volts * (1 + 50 / ohm) / 2 for volts, ohm in zip(amplitudes_v, loads_ohm, strict=True))
        return OutputSettings(rates_hz[0], tuple(volts_pp))

    def enable_outputs(self, burst: Burst) -> None:
        self._apply_settings(_make_enable_settings(burst))

    def set_gate(self, enabled: bool) -> None:
        self._apply_settings({"OUTP:SYNC": int(enabled)})

    def trigger_burst(self, duration_s: float) -> None:
        self.connection.send_commands("*TRG")
        self.connection.query_texts("*OPC?", extra_timeout_s=duration_s)

    def disable_outputs(self) -> None:
        self.connection.send_commands("*CLS", *format_commands(OUTPUTS_OFF))
        self.connection.verify_settings(OUTPUTS_OFF)

    def list_commands(self, burst: Burst, output: OutputSettings) -> list[str]:
        uploads = [
            f"SOUR{channel}:DATA:ARB:DAC {name},<{codes.size} codes from {codes.min()} to {codes.max()}>"
            for (channel, name), codes in zip(self._get_names(burst).items(), burst.codes, strict=True)
        ]
        playback = [*format_commands(_make_enable_settings(burst)), "OUTP:SYNC 1", "*TRG", "OUTP:SYNC 0"]
        return [*format_commands(OUTPUTS_OFF), *uploads, *self._list_selection_commands(burst, output), *playback]

    def _apply_settings(self, values: ScpiValues) -> None:
        self.connection.send_commands(*format_commands(values))
        self.connection.verify_settings(values)

    def _get_global_settings(self) -> ScpiValues:
        reference = "EXT" if self.settings.external_reference else "INT"
        sync = {"OUTP:SYNC:SOUR": "CH1", "OUTP1:SYNC:MODE": "NORM", "OUTP1:SYNC:POL": "NORM"}
        return {"FORM:BORD": "SWAP", "ROSC:SOUR": reference, **sync}

    def _query_free_memory(self, channel: int) -> float:
        return self.connection.query_numbers(f"SOUR{channel}:DATA:VOL:FREE?")[0]

    def _clear_memory(self, channel: int) -> None:
        self._stored_names[channel].clear()
        self.connection.send_commands(f"SOUR{channel}:DATA:VOL:CLE")

    def _get_names(self, burst: Burst) -> dict[int, str]:
        """Return each channel's waveform name: a digest of its codes, so that reading it back verifies them."""
        if burst not in self._name_cache:
            self._name_cache[burst] = {
                channel: "W" + sha256(codes.data).hexdigest()[:11].upper()
                for channel, codes in enumerate(burst.codes, 1)
            }
        return self._name_cache[burst]

    def _list_selection_commands(self, burst: Burst, output: OutputSettings) -> list[str]:
        values: dict[str, float | str] = {}
        for (channel, name), volts_pp in zip(self._get_names(burst).items(), output.volts_pp, strict=True):
            source = f"SOUR{channel}:FUNC:ARB"
            level = {f"{source}:SRAT": output.rate_hz, f"OUTP{channel}:LOAD": 50, f"{source}:PTP": volts_pp}
            values |= {**_make_waveform_settings(channel, name), **level, **_make_burst_settings(channel)}
        return [*format_commands(values), *(["FUNC:ARB:SYNC"] if len(burst.codes) > 1 else [])]


def _make_enable_settings(burst: Burst) -> ScpiValues:
    return {f"OUTP{channel}": 1 for channel in CHANNELS[: len(burst.codes)]}


def _make_waveform_settings(channel: int, name: str) -> ScpiValues:
    function = f"SOUR{channel}:FUNC"
    return {f"{function}:ARB": name, function: "ARB", f"{function}:ARB:ADV": "SRAT", f"{function}:ARB:FILT": "NORM"}


def _make_burst_settings(channel: int) -> ScpiValues:
    """Burst mode is enabled last: with any other trigger source it would repeat continuously."""
    source = f"SOUR{channel}"
    return {
        f"{source}:VOLT:OFFS": 0,
        f"TRIG{channel}:SOUR": "BUS",
        f"{source}:BURS:MODE": "TRIG",
        f"{source}:BURS:NCYC": 1,
        f"{source}:BURS:STAT": 1,
    }
