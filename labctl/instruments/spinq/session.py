"""One login on the tablet: it submits tasks, waits for them, and cancels them."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from typing import Any
from uuid import uuid4

from labctl.errors import InstrumentError
from labctl.instruments.spectrometer import PollCallback
from labctl.instruments.spinq.connection import RepeatableScanError, TabletConnection
from labctl.instruments.spinq.status import ConsoleStatus, QueueEntry, TaskStatus
from labctl.settings.instruments.spinq import PASSWORD_VARIABLE, SpinQInstrument

DEFAULT_PASSWORD = "labctl"  # A Gemini Lab accepts any password that isn't empty.
ALREADY_LOGGED_IN = 998
LOGIN_RETRY_INTERVAL_S = 0.5
LOGOUT_TIMEOUT_S = 2.0
LATE_CURVE_TIMEOUT_S = 5.0  # After the end of a task.
MOCK_SESSION_PREFIX = "labctl-mock-"
TASK_TYPE = "EXP_LAYER_PHYSICAL"


class TabletSession:
    """`on_poll` is called during every wait. Use `open_session`, which also logs in and out."""

    def __init__(self, connection: TabletConnection, on_poll: PollCallback) -> None:
        self.connection, self.on_poll = connection, on_poll
        self.instrument, self.name = connection.instrument, connection.name
        self.status = ConsoleStatus()
        self._has_submitted = False
        # The same in every process on this computer, so that a killed labctl's task is recognised in the queue.
        self.owner = QueueEntry(
            self.instrument.account, f"labctl-{sha256(socket.gethostname().encode()).hexdigest()[:12]}"
        )

    @property
    def is_mock(self) -> bool:
        return self.connection.session_id.startswith(MOCK_SESSION_PREFIX)

    @property
    def may_have_task(self) -> bool:
        """Whether a task was submitted whose end this session has not seen."""
        return self._has_submitted and not (self.status.task and self.status.task.has_ended)

    def log_in(self) -> None:
        """Log in. The tablet may take a while to drop the session of a cut connection, so that is waited for."""
        account, timeout_s = self.instrument.account, self.instrument.timeout_s
        credentials = {"account": account, "password": os.environ.get(PASSWORD_VARIABLE) or DEFAULT_PASSWORD}
        deadline = time.monotonic() + timeout_s
        while (reply := self._send_request("user_login", credentials)).get("code") == ALREADY_LOGGED_IN:
            if time.monotonic() > deadline:
                raise InstrumentError(f"{self.name}: account {account!r} is logged in elsewhere; set another account")
            self._wait_until(lambda: False, LOGIN_RETRY_INTERVAL_S)
        if reply.get("code") != 0 or not reply.get("sessionId"):  # Its message might quote the password.
            raise InstrumentError(
                f"{self.name} refused the login of {account!r} with code {reply.get('code')!r}: check account and "
                f"{PASSWORD_VARIABLE}"
            )
        self.connection.session_id = str(reply["sessionId"])

    def log_out(self) -> None:
        """Stop an unfinished task and log out, as far as the connection still allows."""
        self.on_poll = lambda: None
        with suppress(InstrumentError):
            if (task := self.status.task) and not task.has_ended:
                self.connection.send_message("c_terminate_exp_task_req", {"taskId": task.task_id})
            if self.connection.session_id:
                self._send_request("user_logout", {}, min(LOGOUT_TIMEOUT_S, self.instrument.timeout_s))

    def wait_until_locked(self) -> None:
        """Return once the console is connected and locked and has reported its frequencies, or raise."""
        status, timeout_s = self.status, self.instrument.timeout_s
        if self._wait_until(lambda: status.is_connected and status.is_locked and status.frequencies_hz, timeout_s):
            return
        if status.is_connected is False:
            raise InstrumentError(f"{self.name}: the tablet is not connected to the console; check its USB cable")
        if status.is_locked is False:
            raise InstrumentError(f"{self.name}: the field is not locked; insert the sample, and lock on the tablet")
        raise InstrumentError(f"{self.name} did not report its lock within timeout_s = {timeout_s:g}")

    def wait_for_queue(self) -> None:
        """Return once the tablet has reported its queue, or raise."""
        if not self._wait_until(lambda: self.status.queue is not None, timeout_s := self.instrument.timeout_s):
            raise InstrumentError(f"{self.name} did not report its queue within timeout_s = {timeout_s:g}")

    def list_own_tasks(self) -> list[str]:
        """Return the ids of the queued or running tasks that labctl submitted from this computer and account."""
        return [task_id for task_id, entry in (self.status.queue or {}).items() if entry == self.owner]

    def cancel_own_tasks(self) -> None:
        """Cancel `list_own_tasks()`, and wait until they have left the queue."""
        for task_id in self.list_own_tasks():
            self.connection.send_message("c_terminate_exp_task_req", {"taskId": task_id})
        if not self._wait_until(lambda: not self.list_own_tasks(), timeout_s := self.instrument.timeout_s):
            raise InstrumentError(f"{self.name} did not cancel labctl's task within timeout_s = {timeout_s:g}")

    def run_task(self, name: str, parameters: dict[str, Any], duration_s: float) -> TaskStatus:
        """Submit the task `name` with `parameters`, which take `duration_s` to play. Return it once it is complete."""
        task = self._submit_task(name, parameters)
        if not self._wait_until(lambda: task.has_started or task.has_ended, self.instrument.queue_timeout_s):
            raise InstrumentError(
                f"{self.name} did not start {name} within queue_timeout_s = {self.instrument.queue_timeout_s:g}: "
                "see on the tablet which task holds the queue"
            )
        timeout_s = self.instrument.timeout_s + (0 if self.instrument.mock_clock else duration_s)
        if not self._wait_until(lambda: task.has_ended, timeout_s):
            raise InstrumentError(f"{self.name} did not finish {name} within {timeout_s:.3g} s; see timeout_s")
        if task.was_stopped:
            raise InstrumentError(f"{self.name}: {name} was stopped on the tablet")
        if task.lost_lock:
            raise RepeatableScanError(f"{self.name} lost its lock during {name}")
        self._wait_until(lambda: task.has_fid, min(LATE_CURVE_TIMEOUT_S, self.instrument.timeout_s))
        return task

    def _submit_task(self, name: str, parameters: dict[str, Any]) -> TaskStatus:
        self.status.task, self._has_submitted = None, True
        reply = self._send_request(
            "add_exp_task",
            {
                "id": str(uuid4()),
                "name": f"labctl {name}",
                "type": TASK_TYPE,
                "state": "PENDING",
                "createTime": time.time_ns() // 10**6,
                "startTime": 0,
                "endTime": 0,
                "account": self.owner.account,
                "deviceId": self.owner.device_id,
                "params": json.dumps(parameters, separators=(",", ":"), allow_nan=False),
            },
        )
        if not self.status.task:
            message = str(reply.get("message", ""))[:200]
            raise InstrumentError(f"{self.name} refused {name} with code {reply['code']!r}: {message!r}")
        return self.status.task

    def _send_request(self, operation: str, content: dict[str, Any], timeout_s: float | None = None) -> dict[str, Any]:
        """Send the request for `operation`, such as "user_login", and return its reply."""
        reply_id, timeout_s = f"s_{operation}_res", timeout_s or self.instrument.timeout_s
        self.connection.send_message(f"c_{operation}_req", content)
        if not self._wait_until(lambda: reply_id in self.status.replies, timeout_s):
            raise InstrumentError(f"{self.name} did not answer c_{operation}_req within timeout_s = {timeout_s:g}")
        return self.status.replies.pop(reply_id)

    def _wait_until(self, predicate: Callable[[], object], timeout_s: float) -> bool:
        """Process frames until `predicate` holds. Return False if `timeout_s` passes first."""
        deadline = time.monotonic() + timeout_s
        while not predicate():
            if time.monotonic() > deadline:
                return False
            self.on_poll()
            if frame := self.connection.receive_frame():
                try:
                    self.status.apply_frame(frame)
                except (AttributeError, KeyError, TypeError, ValueError) as error:
                    raise InstrumentError(f"{self.name} sent a malformed {frame.message_id}: {error!r}") from None
        return True


@contextmanager
def open_session(instrument: SpinQInstrument, on_poll: PollCallback = lambda: None) -> Iterator[TabletSession]:
    """Yield a session that is logged in to `instrument`. `on_poll` is called during its waits."""
    with closing(TabletConnection(instrument)) as connection:
        session = TabletSession(connection, on_poll)
        try:
            session.log_in()
            yield session
        finally:
            session.log_out()
