"""The route for older consoles: job files, which the fixed script labctl_agent.jy executes inside TopSpin."""

import time
from collections.abc import Iterable, Mapping
from importlib.resources import files
from itertools import count
from pathlib import Path

from labctl.errors import InstrumentError
from labctl.files import write_text
from labctl.instruments.topspin.polling import has_content, wait_until

AGENT_NAME = "labctl_agent"
START_INSTRUCTION = f"type `xpy {AGENT_NAME}` in TopSpin's command line"
AGENT_START_TIMEOUT_S = 3.0


class ScriptConnection:
    """A `TopSpinConnection` through the agent, which it installs in TopSpin's `script_directory`."""

    def __init__(self, script_directory: Path, timeout_s: float) -> None:
        self.job_directory, self.timeout_s = script_directory / "labctl_jobs", timeout_s
        self.token_file = self.job_directory / "agent"  # Exists while the agent runs.
        self.script = script_directory / f"{AGENT_NAME}.py"
        self._job_numbers = count(time.time_ns())  # Jobs run in order, so those of a killed process come first.
        self.job_directory.mkdir(exist_ok=True)
        for stale_reply in self.job_directory.glob("*.reply"):
            stale_reply.unlink()
        source = (files(__package__) / f"{AGENT_NAME}.jy").read_text(encoding="ascii")
        if not has_content(self.script, source):
            write_text(self.script, source)
            self.token_file.unlink(missing_ok=True)  # Stops an older version that is running.

    def get_version(self) -> str:
        return self._run_job("the version query", [("version",)])[0]

    def set_parameters(self, data_set: Path, values: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
        puts, gets = [("put", *item) for item in values.items()], [("get", name) for name in names]
        replies = self._run_job("the parameter commands", [_make_open_request(data_set), *puts, *gets])
        return {name: reply for (_, name), reply in zip(gets, replies[1 + len(puts) :], strict=True)}

    def start_acquisition(self, data_set: Path) -> None:
        self._run_job("zg", [_make_open_request(data_set), ("zg",)])

    def stop_acquisition(self) -> None:
        self._run_job("stop", [("stop",)])

    def _run_job(self, description: str, requests: list[tuple[str, ...]]) -> list[str]:
        """Return the agent's reply to each of `requests`."""
        if not wait_until(self.token_file.exists, time.time() + AGENT_START_TIMEOUT_S):
            raise InstrumentError(f"the script {self.script} is not running: {START_INSTRUCTION}")
        job_file, deadline = self.job_directory / f"{next(self._job_numbers)}.job", time.time() + self.timeout_s
        write_text(job_file, "\n".join([repr(deadline), *map("\t".join, requests)]))
        reply_file = job_file.with_suffix(".reply")
        if not wait_until(reply_file.exists, deadline):
            raise InstrumentError(
                f"TopSpin did not answer {description} within timeout_s = {self.timeout_s:g}; "
                f"check for an open dialog, or {START_INSTRUCTION}"
            )
        status, *replies = reply_file.read_text(encoding="utf-8").split("\n")
        reply_file.unlink()
        if status != "ok":
            raise InstrumentError(f"TopSpin failed at {description}: {' '.join(replies)[:200]}")
        return replies


def _make_open_request(data_set: Path) -> tuple[str, ...]:
    return "open", data_set.parent.name, data_set.name, str(data_set.parents[1])
