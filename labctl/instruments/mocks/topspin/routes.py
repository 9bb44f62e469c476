"""The mock's two routes: a server for the substitute API, and a thread that runs the installed agent."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Event, Thread

from labctl.instruments.bruker_data_set import format_version
from labctl.instruments.mocks.topspin.application import ConnectionCutError, SimulatedTopSpin
from labctl.instruments.mocks.topspin.jython import ScriptInterpreter
from labctl.instruments.topspin.connection import MOCK_VERSION


@contextmanager
def serve_api_route(topspin: SimulatedTopSpin) -> Iterator[dict[str, str]]:
    """Serve on a free loopback port, and yield the instrument file's keys for it."""
    package = topspin.home / "python" / "bruker" / "api"
    package.mkdir(parents=True, exist_ok=True)
    for directory in (package, package.parent):
        (directory / "__init__.py").touch()
    (package / "topspin.py").write_bytes((files(__package__) / "bruker_api.py").read_bytes())

    class ApiRequestHandler(StreamRequestHandler):
        def handle(self) -> None:
            with suppress(
                ConnectionCutError, ConnectionError, json.JSONDecodeError
            ):  # The client may be killed at any moment.
                self.wfile.write(
                    json.dumps(_handle_request(topspin, *json.loads(self.rfile.readline()))).encode() + b"\n"
                )

    with _create_server(topspin.home / "port", ApiRequestHandler) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {"url": f"127.0.0.1:{server.server_address[1]}", "api_path": f"{topspin.home.name}/python"}
        finally:
            server.shutdown()


class _ApiServer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # On Windows it would let two servers share a port.


def _create_server(port_file: Path, handler: type[StreamRequestHandler]) -> _ApiServer:
    """Listen on the port stored in `port_file` if it is free, so that the previous mock's runs can be resumed."""
    try:
        return _ApiServer(("127.0.0.1", int(port_file.read_text())), handler)
    except OSError, ValueError:
        server = _ApiServer(("127.0.0.1", 0), handler)
        port_file.write_text(str(server.server_address[1]))
        return server


def _handle_request(
    topspin: SimulatedTopSpin, request: str, pdata: str = "", text: str = "", wait: bool = True
) -> object:
    data_set = Path(pdata).parent.parent
    if request == "version":
        return MOCK_VERSION if topspin.is_mock else format_version(topspin.version)
    if request == "open":
        return topspin.open_data_set(data_set)
    if request == "get":
        return topspin.get_parameter(data_set, text)
    if setting := re.fullmatch(r"(o[123]|td0|[a-z]+)(\d*) (\S+)", text):
        topspin.set_parameter(data_set, f"{setting[1].upper()} {setting[2]}".strip(), setting[3])
    else:
        topspin.execute_command(data_set, text, wait)
    return None


@contextmanager
def serve_script_route(topspin: SimulatedTopSpin) -> Iterator[dict[str, str]]:
    """Act as an operator who types `xpy labctl_agent` whenever that script is installed and not running."""
    script, closed = topspin.nmr_directory / "py" / "user" / "labctl_agent.py", Event()
    token_file = script.with_name("labctl_jobs") / "agent"

    def run_agent() -> None:
        while not closed.wait(0.02):
            if script.is_file():
                with suppress(SystemExit):
                    ScriptInterpreter(topspin).run_script(script)

    operator = Thread(target=run_agent, daemon=True)
    operator.start()
    try:
        yield {}
    finally:
        closed.set()
        while operator.is_alive():
            token_file.unlink(missing_ok=True)
            operator.join(0.02)
