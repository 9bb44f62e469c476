"""The route through the Python 3 API of TopSpin 4."""

import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import Any

from labctl.errors import InstrumentError


class ApiConnection:
    """A `TopSpinConnection` to the network interface at `url`. `api_path` is a directory with Bruker's package."""

    def __init__(self, url: str, api_path: str | None, timeout_s: float) -> None:
        self.url, self.timeout_s = url, timeout_s
        self._calls: list[Future[Any]] = []
        client_class = _import_client_class(api_path)
        self._client = self._call_with_timeout("the connection request", lambda: client_class(url=url))

    def get_version(self) -> str:
        return str(self._call_with_timeout("the version query", self._client.getVersion))

    def set_parameters(self, data_set: Path, values: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
        def set_and_read_back() -> dict[str, str]:
            handle = self._open_data_set(data_set)
            for name, value in values.items():
                handle.launch(f"{name.replace(' ', '').lower()} {value}", wait=True)
            return {name: str(handle.getPar(name)) for name in names}

        return self._call_with_timeout("the parameter commands", set_and_read_back)

    def start_acquisition(self, data_set: Path) -> None:
        handle = self._call_with_timeout("zg", lambda: self._open_data_set(data_set))
        self._call_with_timeout("zg", lambda: handle.launch("zg", wait=False))

    def stop_acquisition(self) -> None:
        unanswered = wait(self._calls, self.timeout_s).not_done
        self._call_with_timeout("stop", lambda: self._client.executeCommand("stop", wait=True))
        if unanswered:
            raise InstrumentError(f"TopSpin at {self.url} may still execute an earlier command")

    def _open_data_set(self, data_set: Path) -> Any:
        handle = self._client.getDataProvider().getNMRData(str(data_set / "pdata" / "1"))
        if handle is None:
            raise FileNotFoundError(f"it can't open {data_set}; labctl must run on the console's computer")
        self._client.getDisplay().show(dataset=handle, newWindow=False)
        return handle

    def _call_with_timeout[T](self, description: str, call: Callable[[], T]) -> T:
        """Run `call` in a thread, since the API has no timeout and a dialog on the console can block it forever."""
        reply: Future[T] = Future()

        def run() -> None:
            try:
                reply.set_result(call())
            except Exception as error:  # The API propagates its HTTP library's exceptions as well as its own.
                reply.set_exception(error)

        self._calls = [*(call for call in self._calls if not call.done()), reply]
        Thread(target=run, daemon=True).start()
        if not wait([reply], self.timeout_s).done:
            raise InstrumentError(
                f"TopSpin at {self.url} did not answer {description} within timeout_s = {self.timeout_s:g}; "
                "check for an open dialog"
            )
        if error := reply.exception():
            raise InstrumentError(
                f"TopSpin at {self.url} failed at {description}: {str(error)[:200]}. "
                "Check that it is running, with its network interface enabled"
            )
        return reply.result()


def _import_client_class(api_path: str | None) -> Any:
    if api_path and api_path not in sys.path:
        sys.path.insert(0, api_path)
    try:
        from bruker.api.topspin import Topspin
    except ImportError as error:
        raise InstrumentError(
            f"Bruker's Python API is missing ({error}): install the two wheels in TopSpin's python/examples, "
            'or set route = "script"'
        ) from None
    return Topspin
