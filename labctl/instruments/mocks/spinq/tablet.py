"""The tablet's application: accounts, one queue of tasks, the messages about them, and injected faults."""

import asyncio
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from labctl.instruments.mocks.faults import parse_fault
from labctl.instruments.mocks.spinq.magnet import MockMagnet
from labctl.instruments.mocks.spinq.parameters import TaskParameters
from labctl.instruments.spinq.frames import Chart, Frame, encode_frame
from labctl.instruments.spinq.session import ALREADY_LOGGED_IN, MOCK_SESSION_PREFIX, TASK_TYPE
from labctl.settings.instruments.spinq import CHANNEL_ISOTOPES

FAULTS = (
    *("busy-queue", "short-curve", "truncated-curve", "repeated-curve", "late-curve", "missing-curve"),
    *("cut-connection", "refused", "stopped", "stalled", "lost-lock"),
)
FAILED = 999
CHART_GROUP = "exp_layer_physical"
FAULT_DURATION_S = 0.5  # Of another user's task, and of one whose connection is cut.
# The maker's client decodes one frame for each read of its socket. It is recognised by sequence numbers that are times.
SLOW_FRAME_INTERVAL_S, MIN_TIME_MS = 0.4, 10**12


@dataclass(eq=False)
class TabletClient:
    outbox: asyncio.Queue[bytes | None] = field(default_factory=asyncio.Queue)
    account: str = ""
    session_id: str = ""
    frame_interval_s: float = 0.0

    def send_frame(self, frame: Frame) -> None:
        self.outbox.put_nowait(encode_frame(frame))


@dataclass(eq=False)
class QueuedTask:
    entry: dict[str, Any]  # As the queue lists it.
    parameters: TaskParameters
    duration_s: float  # Real time.
    faults: frozenset[str] = frozenset()
    deadline: float | None = None  # Set at its start.


class MockTablet:
    """`faults` are given as for `--fault`. All methods run in the server's thread."""

    def __init__(self, magnet: MockMagnet, frequencies_hz: dict[str, float], faults: Iterable[str]) -> None:
        self.magnet, self.frequencies_hz = magnet, frequencies_hz
        self.faults = [parse_fault(text, FAULTS) for text in faults]
        self.task_duration_s = 0.0  # In real time.
        self.is_connected = self.is_locked = True
        self.session_prefix = MOCK_SESSION_PREFIX
        self.clients: list[TabletClient] = []  # Those that are logged in.
        self.queue: list[QueuedTask] = []
        self.submitted_count = self.played_count = self.cancelled_count = 0
        self.last_request: dict[str, Any] = {}  # Of a task.

    def handle_request(self, client: TabletClient, request: Frame) -> None:
        """Answer the `request` of `client`, and play any task that is then due."""

        def send_reply(message_id: str, **content: Any) -> None:
            client.send_frame(Frame(message_id, content, sequence_number=request.sequence_number))

        client.frame_interval_s = SLOW_FRAME_INTERVAL_S * (request.sequence_number > MIN_TIME_MS)
        is_logged_in = client in self.clients and request.session_id == client.session_id
        match request.message_id:
            case "heartbeat_req":
                send_reply("heartbeat_res")
            case "c_user_login_req":
                send_reply("s_user_login_res", **(reply := self._log_in(client, request.content)))
                if reply["code"] == 0:
                    self._send_initial_status(client)
            case "c_user_logout_req":
                self.end_session(client)
                send_reply("s_user_logout_res", code=0)
            case "c_add_exp_task_req" if is_logged_in:
                send_reply("s_add_exp_task_res", **self._add_task(request.content))
                self._broadcast_queue()
            case "c_terminate_exp_task_req" if is_logged_in:
                send_reply("s_terminate_exp_task_res", code=0, taskId=(task_id := request.content.get("taskId")))
                self._cancel_task(task_id)
        self.advance_queue()

    def end_session(self, client: TabletClient) -> None:
        """Log `client` out. Its tasks stay in the queue."""
        self.clients = [other for other in self.clients if other is not client]

    def advance_queue(self) -> None:
        """Start the first task, and complete it once its real time has passed."""
        while self.queue:
            task = self.queue[0]
            if task.deadline is None:
                task.deadline = time.monotonic() + task.duration_s
                self._start_task(task)
            if time.monotonic() < task.deadline:
                return
            if "stopped" in task.faults:
                self._finish_task(task, is_terminated=True)
            else:
                self._complete_task(task)

    def _log_in(self, client: TabletClient, content: dict[str, Any]) -> dict[str, Any]:
        if not (content.get("account") and content.get("password")):
            return {"code": FAILED, "message": "the account or the password is empty"}
        if any(other.account == content["account"] for other in self.clients):
            return {"code": ALREADY_LOGGED_IN, "message": "the account is logged in already"}
        client.account, client.session_id = content["account"], f"{self.session_prefix}{uuid4().hex}"
        self.clients = [*self.clients, client]
        return {"code": 0, "sessionId": client.session_id, "message": "Success"}

    def _send_initial_status(self, client: TabletClient) -> None:
        pulses: dict[str, str] = {}
        for number, isotope in enumerate(CHANNEL_ISOTOPES):
            if channel := self.magnet.hardware.config.channels.get(isotope):
                pulses |= {f"width_Q{number + 1}": f"{channel.pulse_90_us:g}", f"am_Q{number + 1}": "100"}
        frequencies = {f"frequency{number}": hz for number, hz in enumerate(self.frequencies_hz.values())}
        client.send_frame(Frame("s_post_device_param", {"ppsParam": pulses}))
        client.send_frame(Frame("s_post_sample_calibration_data"))
        client.send_frame(self._make_queue_update())
        client.send_frame(self._make_device_info(self.is_locked))
        client.send_frame(Frame("s_post_lock_data", {"locking": {"hasPeak": self.is_locked, **frequencies}}))

    def _add_task(self, request: dict[str, Any]) -> dict[str, Any]:
        self.submitted_count, self.last_request = self.submitted_count + 1, request
        faults = frozenset(name for name, number in self.faults if number == self.submitted_count)
        if "refused" in faults or request.get("type") != TASK_TYPE:
            return {"code": FAILED, "message": "injected fault" if faults else f"the mock plays only {TASK_TYPE}"}
        try:
            parameters = TaskParameters.model_validate_json(str(request.get("params")))
        except ValidationError as error:
            first = error.errors()[0]
            return {"code": FAILED, "message": f"params.{'.'.join(map(str, first['loc']))}: {first['msg']}"}
        entry = request | {"id": str(uuid4()), "params": "", "state": "PENDING"}  # The server assigns the id.
        if "busy-queue" in faults:
            other_entry = entry | {"id": str(uuid4()), "name": "other task", "account": "other", "deviceId": "other"}
            self.queue.append(QueuedTask(other_entry, _make_other_parameters(parameters), FAULT_DURATION_S))
        duration_s = max(self.task_duration_s, FAULT_DURATION_S * ("cut-connection" in faults))
        self.queue.append(QueuedTask(entry, parameters, inf if "stalled" in faults else duration_s, faults))
        return {"code": 0, "taskId": entry["id"], "message": ""}

    def _cancel_task(self, task_id: object) -> None:
        for task in [task for task in self.queue if task.entry["id"] == task_id]:
            self.cancelled_count += 1
            if task.deadline is None:
                self.queue.remove(task)
                self._broadcast_frames(Frame("s_post_exp_removed", {"taskId": task_id}), self._make_queue_update())
            else:
                self._finish_task(task, is_terminated=True)

    def _start_task(self, task: QueuedTask) -> None:
        task.entry |= {"state": "RUNNING", "startTime": time.time_ns() // 10**6}
        task_id, entries = task.entry["id"], [task.entry for task in self.queue]
        self._broadcast_frames(Frame("s_post_exp_started", {"taskId": task_id, "queue": entries}))
        step = Frame("s_post_exp_step_changed", {"taskId": task_id, "data": {"step": "NMRSIG"}})
        if "cut-connection" in task.faults:  # In the middle of a frame.
            for client in self.clients:
                client.outbox.put_nowait(encode_frame(step)[:20])
                client.outbox.put_nowait(None)
        self._broadcast_frames(step)
        if "lost-lock" in task.faults:
            self._broadcast_frames(self._make_device_info(is_locked=False), self._make_device_info(self.is_locked))

    def _complete_task(self, task: QueuedTask) -> None:
        self.played_count += 1
        if is_late := "late-curve" in task.faults:
            self._finish_task(task, is_terminated=False)
        for number, fid in self.magnet.play_task(task.parameters).items():
            self._broadcast_curves(task, number, fid)
        if not is_late:
            self._finish_task(task, is_terminated=False)

    def _finish_task(self, task: QueuedTask, *, is_terminated: bool) -> None:
        self.queue.remove(task)
        data = {"isTerminated": is_terminated, "operation": CHART_GROUP, "parameters": {"result": json.dumps({})}}
        self._broadcast_frames(Frame("s_post_exp_finished", {"taskId": task.entry["id"], "data": data}))
        self._broadcast_queue()

    def _broadcast_curves(self, task: QueuedTask, number: int, fid: NDArray[np.complex128]) -> None:
        rate_hz, faults = task.parameters.sample_rate_hz, task.faults
        frequencies_hz = np.fft.fftshift(np.fft.fftfreq(len(fid), 1 / rate_hz))
        curves = {"fftMod": (frequencies_hz, np.abs(np.fft.fftshift(np.fft.fft(fid))))}
        fid = fid[: len(fid) // 2 if "truncated-curve" in faults else len(fid) - ("short-curve" in faults)]
        times_ms = np.arange(len(fid)) * 1e3 / rate_hz
        curves["fidRe"] = times_ms, fid.real
        if "missing-curve" not in faults:
            curves["fidIm"] = times_ms, fid.imag
        header = {"taskId": task.entry["id"], "group": CHART_GROUP, "path": str(number)}
        self._broadcast_frames(Frame("s_post_exp_chart_updated_started", header))
        for name in [*curves, *["fidRe"] * ("repeated-curve" in faults)]:
            points = np.transpose(curves[name]).astype(np.float32)
            chart = Chart(points, header["taskId"], CHART_GROUP, name, str(number), qubit="0", step="NMRSIG")
            self._broadcast_frames(Frame("s_post_exp_chart_updated", chart=chart))
        self._broadcast_frames(Frame("s_post_exp_chart_updated_finished", header))

    def _broadcast_queue(self) -> None:
        self._broadcast_frames(self._make_queue_update())

    def _broadcast_frames(self, *frames: Frame) -> None:
        for client in self.clients:
            for frame in frames:
                client.send_frame(frame)

    def _make_queue_update(self) -> Frame:
        entries = [task.entry for task in self.queue]
        return Frame(
            "s_post_exp_queue_update", {"currentTaskId": entries[0]["id"] if entries else "", "queue": entries}
        )

    def _make_device_info(self, is_locked: bool) -> Frame:
        return Frame(
            "s_post_device_info", {"connected": self.is_connected, "lockState": is_locked, "temperature": 35.0}
        )


def _make_other_parameters(parameters: TaskParameters) -> TaskParameters:
    """Return another user's task: it records like `parameters`, after a pulse that disturbs both channels."""
    pulse = [{"width": 70, "am": 100, "phase": 45, "freshift": 0}]
    return TaskParameters.model_validate(
        parameters.model_dump(by_alias=True) | {"pulse": {"hPulse": pulse, "pPulse": pulse}}
    )
