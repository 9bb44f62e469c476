"""Runs a TopSpin Jython script in CPython, with the names that TopSpin predefines."""

import builtins
import sys
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from labctl.instruments.mocks.topspin.application import ConnectionCutError, SimulatedTopSpin
from labctl.instruments.topspin.connection import MOCK_VERSION


class JavaException(BaseException):
    """What the name `Exception` means in a script, since TopSpin imports all of java.lang."""


class ScriptInterpreter:
    """Answers CONFIRM with `confirms`, and collects the texts of MSG in `messages` and of ERRMSG in `errors`."""

    def __init__(self, topspin: SimulatedTopSpin, current_data_set: Path = Path(), confirms: bool = True) -> None:
        self.topspin, self.current_data_set, self.confirms = topspin, current_data_set, confirms
        self.messages: list[str] = []
        self.errors: list[str] = []

    def run_script(self, path: Path, arguments: Sequence[str] = ()) -> None:
        """Execute `xpy path arguments`."""
        registry = {"XWINNMRHOME": str(self.topspin.home), "labctl.mock": MOCK_VERSION * self.topspin.is_mock}
        jython_sys = SimpleNamespace(
            registry=registry, argv=[str(path), *arguments], version=sys.version, exc_info=sys.exc_info
        )

        def import_module(name: str, *rest: Any) -> Any:
            return jython_sys if name == "sys" else __import__(name, *rest)

        namespace = {
            "__builtins__": vars(builtins) | {"__import__": import_module},
            "__name__": "__main__",
            "Exception": JavaException,
            "WAIT_TILL_DONE": 1,
            "NO_WAIT_TILL_DONE": 0,
            "RE": self._open_data_set,
            "CURDATA": self._get_current_data_set,
            "GETPAR": lambda name: self.topspin.get_parameter(self.current_data_set, name),
            "PUTPAR": lambda name, text: self.topspin.set_parameter(self.current_data_set, name, text),
            "XCMD": self._run_command,
            "SHOW_STATUS": lambda message: None,
            "CONFIRM": lambda title, message: int(self.confirms),
            "MSG": lambda message, title=None: self.messages.append(message),
            "ERRMSG": lambda message, title=None: self.errors.append(message),
        }
        exec(compile(path.read_bytes(), path, "exec"), namespace)

    def _get_current_data_set(self) -> list[str] | None:
        data_set = self.current_data_set
        return [data_set.parent.name, data_set.name, "1", str(data_set.parents[1])] if data_set.name else None

    def _open_data_set(self, fields: list[str]) -> None:
        name, expno, _, directory = fields
        if self.topspin.open_data_set(data_set := Path(directory, name, expno)):
            self.current_data_set = data_set

    def _run_command(self, command: str, wait: int = 1) -> None:
        try:
            self.topspin.execute_command(self.current_data_set, command, bool(wait))
        except ConnectionCutError:
            raise SystemExit from None  # As when the script is killed in TopSpin.
