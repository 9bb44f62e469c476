"""`labctl serve`: the queue, the HTTP API and the web page."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli.output import JsonFlag, print_json, print_warning

if TYPE_CHECKING:
    from labctl.service.server import ServiceAddress


def serve(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 selects a free port.")] = 8195,
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Holds the runs and the queue.")] = Path("labctl-runs"),
    instrument: Annotated[str, typer.Option(metavar="FILE", help="An instrument file.")] = "virtual",
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    allowed_hosts: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="Another name that clients may use. May be repeated."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a queue, an HTTP API and a web page, until Ctrl-C.

    Every request needs a token: LABCTL_TOKEN if that is set, else one that is made now and printed in a link.

    \b
    Examples:
      labctl serve
      labctl serve --instrument spectrometer.toml --runs /data/labctl
    """
    from labctl.service import server

    def print_address(address: ServiceAddress) -> None:
        if not address.is_loopback:
            print_warning(
                "other computers can reach this service, and its token travels unencrypted; an SSH tunnel is safer"
            )
        if as_json:
            print_json(address.to_json())
        else:
            print(f"Serving until Ctrl-C. Open {address.link}")
        sys.stdout.flush()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run_server(
            runs, instrument, host=host, port=port, allowed_hosts=allowed_hosts or (), on_ready=print_address
        )
