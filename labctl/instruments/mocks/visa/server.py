"""An instrument's SCPI socket, on loopback."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from select import select

from labctl.instruments.mocks.visa.bench import MockBench
from labctl.instruments.mocks.visa.scpi import pop_message

POLL_INTERVAL_S = 0.02


def create_listener() -> socket.socket:
    """Return a socket that listens on a free loopback port."""
    return socket.create_server(("127.0.0.1", 0))


def format_address(listener: socket.socket) -> str:
    """Return the VISA address of `listener`."""
    return "TCPIP0::{}::{}::SOCKET".format(*listener.getsockname())


@contextmanager
def serve_instrument(bench: MockBench, role: str, listener: socket.socket) -> Iterator[None]:
    """Serve the instrument `role` of `bench` on `listener`, to one client at a time."""
    server = _ScpiServer(bench, role, listener, threading.Event())
    thread = threading.Thread(target=server.run, name=f"mock {role}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.stop_event.set()
        thread.join()


@dataclass(frozen=True)
class _ScpiServer:
    bench: MockBench
    role: str
    listener: socket.socket
    stop_event: threading.Event

    def run(self) -> None:
        while self._wait_until_readable(self.listener):
            with suppress(OSError), self.listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.settimeout(10)  # For a client that stops reading.
                self._serve_client(connection)

    def _wait_until_readable(self, source: socket.socket) -> bool:
        while not self.stop_event.is_set():
            if select([source], [], [], POLL_INTERVAL_S)[0]:
                return True
        return False

    def _serve_client(self, connection: socket.socket) -> None:
        buffer, late_reply = bytearray(), b""
        while self._wait_until_readable(connection) and (received := connection.recv(1 << 20)):
            buffer += received
            while (units := pop_message(buffer)) is not None:
                while self.bench.is_busy(self.role):
                    if self.stop_event.wait(POLL_INTERVAL_S):
                        return
                reply, faults = self.bench.execute_message(self.role, units)
                if faults & {"cut-connection", "cut-block"}:
                    connection.sendall(reply[: len(reply) // 2] if "cut-block" in faults else b"")
                    return
                if "late-reply" in faults:  # The worst case: it arrives as the reply to the next line.
                    late_reply += reply
                elif "no-reply" not in faults and (late_reply or reply):
                    connection.sendall(late_reply + reply)
                    late_reply = b""
