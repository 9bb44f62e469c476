"""The Keysight InfiniiVision 3000T X oscilloscope."""

from typing import ClassVar

import numpy as np

from labctl.instruments.visa.connection import ScpiValues, TransientError, VisaConnection, format_commands
from labctl.instruments.visa.interfaces import ScopeTrace

RUNNING_BIT = 8  # A bit of the operation status.
SPECIAL_CODES = {0x00: np.nan, 0x01: -np.inf, 0xFF: np.inf}  # A hole, and clipping at either end.
FIXED_SETTINGS: ScpiValues = {
    "TIM:MODE": "MAIN",
    "TIM:REF": "CENT",
    "TRIG:MODE": "EDGE",
    "TRIG:EDGE:SOUR": "EXT",
    "TRIG:EDGE:SLOP": "NEG",
    "TRIG:EDGE:LEV": 1.5,
    "TRIG:SWE": "NORM",  # AUTO would trigger by itself.
    "ACQ:TYPE": "NORM",  # The other types smooth only the short record, which aliases the IF.
    "ACQ:MODE": "RTIM",
    "WAV:FORM": "BYTE",
    "WAV:UNS": 1,
}


class Keysight3000T:
    MODEL_PATTERN: ClassVar[str] = r",[DM]SO-?X ?3\d{3}T,"

    def __init__(self, connection: VisaConnection) -> None:
        self.connection = connection
        self._settings: ScpiValues = {}

    def reset_state(self) -> None:
        self.connection.send_commands("*CLS", "*RST", "STOP")

    def configure_channel(self, channel: int, range_v: float, acquisition_time_s: float) -> None:
        source = f"CHAN{channel}"
        self._settings = {
            **FIXED_SETTINGS,
            **{f"CHAN{number}:DISP": int(number == channel) for number in (1, 2)},  # They share the memory.
            f"{source}:PROB": 1,  # It rescales the range, so it comes first.
            f"{source}:IMP": "FIFT",
            f"{source}:COUP": "DC",
            f"{source}:BWL": 1,
            f"{source}:RANG": range_v,
            f"{source}:OFFS": 0,
            "TIM:RANG": 1.02 * acquisition_time_s,
            "TIM:POS": 0.505 * acquisition_time_s,  # The trigger lies just inside the screen's left edge.
            "WAV:SOUR": source,
        }
        self.connection.send_commands(*format_commands(self._settings))
        self._verify_settings()

    def start(self) -> None:
        self.stop()
        self.connection.query_texts("*OPC?", "AER?", "TER?")  # Reading these clears them.
        self.connection.send_commands(
            "SING"
        )  # DIGitize would block the interface, so that arming could not be confirmed.

    def is_armed(self) -> bool:
        return self.connection.query_numbers("AER?") == [1]

    def is_running(self) -> bool:
        return bool(int(self.connection.query_numbers("OPER:COND?")[0]) & RUNNING_BIT)

    def was_triggered(self) -> bool:
        return self.connection.query_numbers("TER?") == [1]

    def fetch_trace(self) -> ScopeTrace:
        self._verify_settings()  # A setting may have been changed at the front panel.
        self.connection.send_commands("WAV:POIN:MODE RAW", "WAV:POIN MAX")
        if self.connection.query_numbers("WAV:POIN?") == [
            0
        ]:  # Without a record, the other queries get no reply at all.
            raise TransientError(f"{self.connection.name} was stopped before its record was complete")
        preamble = self.connection.query_numbers("WAV:PRE?")
        _, _, point_count, _, step_s, start_s, reference_index, step_v, origin_v, reference_code = preamble
        volts = ((np.arange(256) - reference_code) * step_v + origin_v).astype(np.float32)
        volts[list(SPECIAL_CODES)] = list(SPECIAL_CODES.values())
        codes = np.frombuffer(self.connection.query_block("WAV:DATA?", int(point_count)), np.uint8)
        return ScopeTrace(volts.take(codes), start_s - reference_index * step_s, step_s)

    def stop(self) -> None:
        self.connection.send_commands("*CLS", "STOP")

    def _verify_settings(self) -> None:
        self.connection.verify_settings(
            self._settings, tolerance=0.05
        )  # The scope rounds, and its preamble states the result.
