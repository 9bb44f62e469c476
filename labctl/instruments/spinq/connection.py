"""The TCP connection to the tablet: it sends and receives frames, and keeps up the heartbeat."""

import socket
import time
from contextlib import suppress
from itertools import count
from typing import Any

from labctl.errors import InstrumentError
from labctl.instruments.spinq.frames import Frame, encode_frame, pop_frame
from labctl.settings.instruments.spinq import SpinQInstrument

POLL_INTERVAL_S = 0.05
HEARTBEAT_INTERVAL_S = 10.0


class RepeatableScanError(InstrumentError):
    """A failure after which the same scan may succeed on a new connection."""


class TabletConnection:
    """Connects to `instrument` at once. Every failure is an `InstrumentError` that begins with `name`."""

    def __init__(self, instrument: SpinQInstrument) -> None:
        self.instrument, self.name = instrument, f"the SpinQ at {instrument.host}:{instrument.port}"
        self.session_id = ""
        self._buffer, self._sequence_numbers = bytearray(), count(1)
        try:
            self._socket = socket.create_connection((instrument.host, instrument.port), instrument.timeout_s)
        except OSError as error:
            raise RepeatableScanError(
                f"{self.name} is unreachable ({error.strerror or error}): check host and port, and that the tablet "
                "is on this network with its application running"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._last_heartbeat_s = self._last_received_s = time.monotonic()

    def send_message(self, message_id: str, content: dict[str, Any]) -> None:
        """Send `content` as the JSON of the message `message_id`."""
        metadata = next(self._sequence_numbers), time.time_ns() // 10**6, self.instrument.account, self.session_id
        try:
            self._socket.settimeout(self.instrument.timeout_s)
            self._socket.sendall(encode_frame(Frame(message_id, content, None, *metadata)))
        except OSError as error:
            raise RepeatableScanError(f"{self.name} lost the connection ({error.strerror or error})") from None

    def receive_frame(self) -> Frame | None:
        """Return the next frame, or None if it is still incomplete after at most `POLL_INTERVAL_S`."""
        if self.session_id and time.monotonic() > self._last_heartbeat_s + HEARTBEAT_INTERVAL_S:
            self._last_heartbeat_s = time.monotonic()
            self.send_message("heartbeat_req", {})
        try:
            if not (frame := pop_frame(self._buffer)):
                self._fill_buffer()
            return frame or pop_frame(self._buffer)
        except ValueError as error:
            raise InstrumentError(f"{self.name} does not speak the Gemini Lab protocol: {error}") from None

    def close(self) -> None:
        self._socket.close()

    def _fill_buffer(self) -> None:
        try:
            self._socket.settimeout(POLL_INTERVAL_S)
            received = self._socket.recv(1 << 20)
        except TimeoutError:
            if (idle_s := time.monotonic() - self._last_received_s) > HEARTBEAT_INTERVAL_S + self.instrument.timeout_s:
                raise RepeatableScanError(f"{self.name} has sent nothing for {idle_s:.0f} s") from None
            return
        except OSError as error:
            raise RepeatableScanError(f"{self.name} lost the connection ({error.strerror or error})") from None
        if not received:
            raise RepeatableScanError(f"{self.name} closed the connection")
        self._buffer += received
        self._last_received_s = time.monotonic()


def resolve_address(instrument: SpinQInstrument) -> str:
    """Return the tablet's IP address and port, so that two names of one host agree."""
    host = instrument.host
    with suppress(OSError):
        host = socket.gethostbyname(host)
    return f"{host}:{instrument.port}"
