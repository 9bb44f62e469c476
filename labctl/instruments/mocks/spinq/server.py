"""The tablet's TCP server, on loopback and in a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from labctl.instruments.mocks.spinq.tablet import MockTablet, TabletClient
from labctl.instruments.spinq.frames import pop_frame


@contextmanager
def run_tablet_server(tablet: MockTablet, listener: socket.socket) -> Iterator[None]:
    """Serve `tablet` on `listener`, to any number of clients."""
    stop_event = threading.Event()
    thread = threading.Thread(
        target=lambda: asyncio.run(_serve_tablet(tablet, listener, stop_event)), name="mock SpinQ", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


async def _serve_tablet(tablet: MockTablet, listener: socket.socket, stop_event: threading.Event) -> None:
    async def serve_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client, buffer = TabletClient(), bytearray()
        sender = asyncio.create_task(_send_frames(client, writer))
        try:
            with suppress(OSError, ValueError, asyncio.CancelledError):
                while received := await reader.read(1 << 20):
                    buffer += received
                    while frame := pop_frame(buffer):
                        tablet.handle_request(client, frame)
        finally:
            tablet.end_session(client)
            sender.cancel()
            writer.close()

    server = await asyncio.start_server(serve_client, sock=listener)
    while not stop_event.is_set():
        tablet.advance_queue()
        await asyncio.sleep(0.02)
    server.close()


async def _send_frames(client: TabletClient, writer: asyncio.StreamWriter) -> None:
    """Send the client's outbox. None in it cuts the connection."""
    with suppress(OSError):
        while data := await client.outbox.get():
            writer.write(data)
            await writer.drain()
            await asyncio.sleep(client.frame_interval_s)
        writer.close()
