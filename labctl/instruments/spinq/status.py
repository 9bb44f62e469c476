"""What the tablet has reported so far about the console, its queue and labctl's task."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labctl.instruments.spinq.frames import Frame
from labctl.settings.instruments.spinq import CHANNEL_ISOTOPES

FID_CURVES = ("fidRe", "fidIm")


class QueueEntry(NamedTuple):
    account: str
    device_id: str


@dataclass
class TaskStatus:
    """`curves` holds the y values of the latest copy of each curve, by (path, name)."""

    task_id: str
    has_started: bool = False
    has_ended: bool = False
    was_stopped: bool = False
    lost_lock: bool = False
    curves: dict[tuple[str, str], NDArray[np.float32]] = field(default_factory=dict)

    @property
    def has_fid(self) -> bool:
        return {name for _, name in self.curves}.issuperset(FID_CURVES)


@dataclass
class ConsoleStatus:
    """A value is None or empty until the tablet has reported it."""

    is_connected: bool | None = None  # The tablet, to the console.
    is_locked: bool | None = None
    frequencies_hz: dict[str, float] = field(default_factory=dict)  # By isotope.
    preparation_parameters: dict[str, Any] = field(default_factory=dict)  # Of the tablet's own pseudo-pure state.
    queue: dict[str, QueueEntry] | None = None  # By task id.
    task: TaskStatus | None = None  # The last one that this session submitted.
    replies: dict[str, dict[str, Any]] = field(default_factory=dict)  # By message id.

    def apply_frame(self, frame: Frame) -> None:
        """Update the status from `frame`. Unknown messages are ignored."""
        content = frame.content
        match frame.message_id:
            case "s_post_device_info":
                self.is_connected, self.is_locked = bool(content["connected"]), bool(content["lockState"])
            case "s_post_lock_data" if locking := content.get("locking"):
                self.frequencies_hz = {
                    isotope: float(locking[f"frequency{number}"]) for number, isotope in enumerate(CHANNEL_ISOTOPES)
                }
            case "s_post_device_param":
                self.preparation_parameters = dict(content.get("ppsParam", {}))
            case "s_post_exp_queue_update":
                self.queue = {
                    entry["id"]: QueueEntry(entry.get("account", ""), entry.get("deviceId", ""))
                    for entry in content.get("queue") or ()
                }
            case "s_post_exp_removed" | "s_post_exp_finished" if self.queue:
                self.queue.pop(content["taskId"], None)
            case "s_add_exp_task_res" if content["code"] == 0:
                self.task = TaskStatus(content["taskId"])
        if frame.message_id.endswith("_res"):
            self.replies[frame.message_id] = content
        if self.task:
            self._update_task(self.task, frame)

    def _update_task(self, task: TaskStatus, frame: Frame) -> None:
        # The tablet also reports other users' tasks.
        if (chart := frame.chart) and chart.task_id == task.task_id:
            task.curves[chart.path, chart.name] = chart.points[:, 1]
        elif frame.content.get("taskId") == task.task_id:
            match frame.message_id:
                case "s_post_exp_started":
                    task.has_started = True
                case "s_post_exp_removed":
                    task.has_ended = task.was_stopped = True
                case "s_post_exp_finished":
                    task.has_ended, task.was_stopped = True, bool(frame.content["data"]["isTerminated"])
        task.lost_lock |= task.has_started and not task.has_ended and not (self.is_connected and self.is_locked)
