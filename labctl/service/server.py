"""Starting and stopping the service."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import quote

import uvicorn

from labctl.errors import InputError
from labctl.service.access import LOOPBACK_HOSTS, AccessPolicy
from labctl.service.api import create_app
from labctl.service.api.context import ServiceContext
from labctl.service.queue import open_queue
from labctl.service.run_import import watch_runs_directory
from labctl.settings.instruments import get_instrument_path, load_instrument


@dataclass(frozen=True, repr=False)
class ServiceAddress:
    url: str
    token: str
    is_loopback: bool

    @property
    def link(self) -> str:
        """The page's URL. The token is in the fragment, which a browser sends to no server."""
        return f"{self.url}/#token={quote(self.token, safe='')}"

    def to_json(self) -> dict[str, Any]:
        return {"url": self.url, "token": self.token, "link": self.link}


def run_server(
    runs_directory: str | Path,
    instrument: str | Path = "virtual",
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    allowed_hosts: Iterable[str] = (),
    on_ready: Callable[[ServiceAddress], None],
) -> None:
    """Serve the queue in `runs_directory` for `instrument`, on `host` and `port`, until Ctrl-C or SIGTERM.

    `allowed_hosts` are further names for the Host header. `on_ready` is called once requests are accepted.
    """
    load_instrument(instrument)  # An invalid file is refused now, and not by the first job.
    resolved_instrument = str(path.resolve()) if (path := get_instrument_path(instrument)) else "virtual"
    token = _get_token()
    with open_queue(Path(runs_directory), resolved_instrument) as queue, _open_socket(host, port) as listener:
        bound_host, port = listener.getsockname()[:2]
        address = ip_address(bound_host)
        hostname = socket.gethostname() if address.is_unspecified else f"[{host}]" if ":" in host else host
        policy = AccessPolicy(token, {name.lower() for name in (*LOOPBACK_HOSTS, hostname, *allowed_hosts)})
        with closing(ServiceContext(queue, policy)) as service:
            server = _HttpServer(service)
            threading.Thread(target=watch_runs_directory, args=(queue,), daemon=True).start()
            on_ready(ServiceAddress(f"http://{hostname}:{port}", token, address.is_loopback))
            server.run([listener])


class _HttpServer(uvicorn.Server):
    def __init__(self, service: ServiceContext) -> None:
        config = uvicorn.Config(
            create_app(service),
            timeout_graceful_shutdown=3,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=False,  # It would record signed links.
            log_level="warning",
        )
        super().__init__(config)
        self.service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.queue.close()  # The instrument stops first, and event streams end.
        await super().shutdown(sockets)


def _get_token() -> str:
    token = os.environ.get("LABCTL_TOKEN", "").strip() or secrets.token_urlsafe(24)
    if not (token.isascii() and token.isprintable()):
        raise InputError("LABCTL_TOKEN: it is sent in an HTTP header, so it may contain only printable ASCII")
    return token


def _open_socket(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"can't listen on {host}, port {port}: {error.strerror}; try another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each response's body waits 40 ms.
    return listener
