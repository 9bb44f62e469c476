"""One SCPI session through pyvisa, in which a late reply is never attributed to a later query."""

import math
import re
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import cast

import pyvisa
from pyvisa.resources import MessageBasedResource

from labctl.errors import InstrumentError
from labctl.settings.instruments.visa import DeviceSettings

MOCK_SERIAL = "LABCTL-MOCK"
MIN_UPLOAD_BYTES_PER_S = 200e3

type ScpiValues = Mapping[str, float | str]  # By SCPI header, with keywords in the short form that queries return.


class TransientError(InstrumentError):
    """A failure that may not recur, after which the scan can be retried."""


class VisaConnection:
    """Connects on first use, and again after any failure, since only closing discards a pending reply.

    The reply to *IDN? must match the regular expression `model_pattern`.
    """

    def __init__(self, role: str, device: DeviceSettings, model_pattern: str, library: str) -> None:
        self.name = f"the {role} at {device.address}"
        self.device, self.model_pattern, self.library = device, model_pattern, library
        self.identity = ""  # Empty until the expected model has answered.
        self.error_advice: Mapping[int, str] = {}  # What the user should do, by SCPI error code.
        self._resource: MessageBasedResource | None = None

    @property
    def is_mock(self) -> bool:
        return MOCK_SERIAL in self.identity

    def open_resource(self) -> MessageBasedResource:
        """Return the open resource, after connecting and verifying the instrument's identity if necessary."""
        if self._resource is None:
            try:
                manager = pyvisa.ResourceManager(self.library)
                resource = manager.open_resource(self.device.address, open_timeout=round(self.device.timeout_s * 1e3))
            except Exception as error:  # pyvisa-py raises the base class for an unknown host.
                raise TransientError(f"{self.name} can't be reached: {error}") from None
            self._resource = cast(MessageBasedResource, resource)
            self._resource.read_termination = self._resource.write_termination = "\n"
            if tcp_socket := self._get_socket():  # Otherwise the end of each upload waits 40 ms for an ACK.
                tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._verify_identity()
        return self._resource

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with suppress(pyvisa.Error, OSError):
                resource.close()

    def query_texts(self, *queries: str, extra_timeout_s: float = 0.0) -> list[str]:
        """Return one reply for each of `queries`."""
        with self._guard_exchange(queries[0], extra_timeout_s) as resource:
            line = resource.query(";".join(query if query[0] == "*" else f":{query}" for query in queries))
            if len(replies := line.strip().split(";")) != len(queries):
                raise ValueError(f"received {len(replies)} replies to {len(queries)} queries")
        return replies

    def query_numbers(self, *queries: str) -> list[float]:
        """Return all the numbers in the replies to `queries`."""
        replies = self.query_texts(*queries)
        with self._guard_exchange(queries[0]):
            return [float(field) for reply in replies for field in reply.split(",")]

    def query_block(self, query: str, byte_count: int) -> bytes:
        """Return the binary block that answers `query`, which must contain `byte_count` bytes."""
        with self._guard_exchange(query) as resource:
            resource.write(f":{query}")
            with resource.read_termination_context(""):  # Otherwise every LF in the data costs a call.
                digit_count = int(resource.read_bytes(2).removeprefix(b"#"))
                if (declared_count := int(resource.read_bytes(digit_count))) != byte_count:
                    raise ValueError(f"received a block of {declared_count} bytes; expected {byte_count}")
                return resource.read_bytes(byte_count + 1)[:-1]

    def send_commands(self, *commands: str) -> None:
        """Send `commands`, and raise if the instrument's error queue then has an entry."""
        self._send_message(commands[0], "\n".join([*commands, ""]).encode("ascii"))

    def send_block(self, command: str, block: bytes) -> None:
        """Send `command` followed by `block` as a definite-length binary block."""
        length = str(len(block))
        upload_s = len(block) / MIN_UPLOAD_BYTES_PER_S
        self.open_resource()
        watchdog = threading.Timer(self.device.timeout_s + upload_s, _shut_down_socket, [self._get_socket()])
        watchdog.start()  # pyvisa-py's writes have no timeout.
        try:
            self._send_message(command, f"{command}#{len(length)}{length}".encode("ascii") + block + b"\n", upload_s)
        finally:
            watchdog.cancel()

    def check_error_queue(self) -> None:
        """Raise if the instrument has queued an error since the last command."""
        self._send_message("SYST:ERR?", b"")

    def verify_settings(self, expected: ScpiValues, tolerance: float = 1e-6) -> None:
        """Read the settings back, and raise unless they match `expected` within the relative `tolerance`."""
        replies = self.query_texts(*(f"{header}?" for header in expected))
        for (header, value), reply in zip(expected.items(), replies, strict=True):
            if not _matches_reply(value, reply, tolerance):
                raise TransientError(f"{self.name} reports {header} {reply}; expected {value}")

    def _verify_identity(self) -> None:
        (identity,) = self.query_texts("*IDN?")
        if not re.search(self.model_pattern, identity) or self.identity not in ("", identity):
            self.close()
            raise InstrumentError(f"{self.name} identifies itself as {identity[:80]!r}: check its address and model")
        self.identity = identity

    def _send_message(self, command: str, message: bytes, extra_timeout_s: float = 0.0) -> None:
        with self._guard_exchange(command, extra_timeout_s) as resource:
            resource.write_raw(message + b"SYST:ERR?\n")
            error = resource.read().strip()
            error_code = int(error.partition(",")[0])
        if error_code:
            advice = f": {self.error_advice[error_code]}" if error_code in self.error_advice else ""
            raise InstrumentError(f"{self.name} reports the error {error}{advice}")

    @contextmanager
    def _guard_exchange(self, command: str, extra_timeout_s: float = 0.0) -> Iterator[MessageBasedResource]:
        """Yield the resource. Close it after any exception, and turn an I/O error into a `TransientError`."""
        resource = self.open_resource()
        try:
            resource.timeout = (self.device.timeout_s + extra_timeout_s) * 1e3
            yield resource
        except BaseException as error:
            self.close()
            if not isinstance(error, pyvisa.Error | OSError | ValueError):
                raise
            timed_out = getattr(error, "error_code", None) == pyvisa.constants.VI_ERROR_TMO
            cause = f"no complete reply within timeout_s = {self.device.timeout_s:g}" if timed_out else error
            advice = "check that it is on, at that address, and used by nothing else"
            raise TransientError(f"{self.name} failed at {command.split()[0]} ({cause}): {advice}") from None

    def _get_socket(self) -> socket.socket | None:
        """Return the socket under a pyvisa-py session, whose options VISA's attributes can't set."""
        if self._resource is None or self.library != "@py":
            return None
        interface = self._resource.visalib.sessions[self._resource.session].interface  # type: ignore[attr-defined]
        return interface if isinstance(interface, socket.socket) else None


def resolve_address(device: DeviceSettings) -> str:
    """Return a canonical name for `device`, independent of the host name and the protocol in its address."""
    parsed = pyvisa.rname.ResourceName.from_string(device.address)
    if host := getattr(parsed, "host_address", None):
        with suppress(OSError, UnicodeError):
            resolved = ip_address(socket.gethostbyname(host))
            return f"{resolved}:{getattr(parsed, 'port', '')}" if resolved.is_loopback else str(resolved)
    return device.address.upper()


def format_commands(values: ScpiValues) -> list[str]:
    """Return the SCPI commands that set `values`."""
    return [f"{key} {value}" if isinstance(value, str) else f"{key} {value:.12g}" for key, value in values.items()]


def _matches_reply(value: float | str, reply: str, tolerance: float) -> bool:
    if isinstance(value, str):
        return reply.strip('"').upper() == value.upper()
    try:
        return math.isclose(float(reply), value, rel_tol=tolerance, abs_tol=1e-9)
    except ValueError:
        return False


def _shut_down_socket(tcp_socket: socket.socket | None) -> None:
    if tcp_socket:
        with suppress(OSError):
            tcp_socket.shutdown(socket.SHUT_RDWR)
