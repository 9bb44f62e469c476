"""A long-lived process that executes tasks one at a time, so that the service stays responsive.

The two communicate over a pipe. Any message from the service during a task cancels the task, and so does the end of
the pipe, which occurs however the service exits.
"""

import logging
import multiprocessing
import os
import pkgutil
import shutil
import signal
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from labctl.errors import USER_ERRORS, InstrumentError, format_error

STOP_TIMEOUT_S = 120  # For a driver to stop its instrument.

type EventCallback = Callable[[Any], None]


class TaskCancelled(BaseException):
    """Raised inside a task to end it. Like `KeyboardInterrupt`, it passes through every `except Exception`."""


class TaskError(RuntimeError):
    """A task raised. The message is the line for the user."""


class TaskInputError(TaskError):
    """A task refused its input, and would do so again."""


class WorkerDiedError(TaskError):
    """The process ended during a task, so the task could not clean up."""


class Worker:
    """The service's handle on a worker process, which starts with the first task and again after it has died.

    The process keeps its temporary files in `temporary_directory`, which is removed when the process ends. With an
    `instrument_lock` it is never killed during a task: it is asked to stop, so that its driver turns the outputs off.
    The lock makes it wait for a predecessor that is still doing so.
    """

    def __init__(self, temporary_directory: Path, instrument_lock: Path | None = None) -> None:
        self.temporary_directory, self.instrument_lock = temporary_directory, instrument_lock
        self._process: Any = None
        self._pipe: Any = None

    def run_task(
        self,
        task: str,
        arguments: tuple[Any, ...],
        cancel_event: threading.Event,
        on_event: EventCallback = lambda event: None,
    ) -> Any:
        """Return `task(*arguments, emit_event)`, where `task` is `module:function`.

        `on_event` receives each event that the task emits. Setting `cancel_event` raises `TaskCancelled`.
        """
        if not (self._process and self._process.is_alive()):
            self._start_process()
        try:
            self._pipe.send((task, arguments))
            while (message := self._receive_message(cancel_event))[0] == "event":
                on_event(message[1])
        except EOFError, OSError:
            raise WorkerDiedError(f"the worker process died with status {self.close()}") from None
        except BaseException:
            self.close()  # No task continues without a receiver.
            raise
        match message:
            case "failed", reason:
                raise TaskError(reason)
            case "refused", reason:
                raise TaskInputError(reason)
            case "cancelled", _:
                raise TaskCancelled
        return message[1]

    def close(self) -> int | None:
        """End the process, and return its exit status."""
        process, self._process = self._process, None
        if not process:
            return None
        self._pipe.close()
        process.join(STOP_TIMEOUT_S if self.instrument_lock else 0)
        process.kill()
        process.join()
        shutil.rmtree(self.temporary_directory, ignore_errors=True)
        return process.exitcode

    def _start_process(self) -> None:
        self.close()
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        arguments = (child_pipe, self.temporary_directory, self.instrument_lock)
        process = context.Process(target=_serve_tasks, args=arguments, name="labctl worker")
        with child_pipe:
            process.start()
        self._process = process

    def _receive_message(self, cancel_event: threading.Event) -> tuple[str, Any]:
        while not cancel_event.is_set():
            if self._pipe.poll(0.05):
                return self._pipe.recv()
        if not self.instrument_lock:
            raise TaskCancelled
        self._pipe.send(None)
        return self._pipe.recv()


def _serve_tasks(pipe: Any, temporary_directory: Path, instrument_lock: Path | None) -> None:
    # A terminal signals the whole process group, but only the service may end this process.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            signal.signal(number, signal.SIG_IGN)
    if not instrument_lock:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    with FileLock(instrument_lock) if instrument_lock else nullcontext(), suppress(EOFError, OSError):
        shutil.rmtree(temporary_directory, ignore_errors=True)  # Left by a service that was killed.
        temporary_directory.mkdir(parents=True, exist_ok=True)
        os.environ["TMPDIR"] = str(temporary_directory)  # Python reads it on every platform.
        while True:
            if request := pipe.recv():  # None is a cancellation that arrived after its task had ended.
                pipe.send(_execute_task(pipe, *request))


def _execute_task(pipe: Any, task: str, arguments: tuple[Any, ...]) -> tuple[str, Any]:
    last_event = None

    def emit_event(event: Any) -> None:
        nonlocal last_event
        try:
            if event != last_event:
                pipe.send(("event", last_event := event))
            if pipe.poll():
                raise TaskCancelled
        except OSError:
            raise TaskCancelled from None

    try:
        function = pkgutil.resolve_name(task)
        emit_event(None)  # The service may have died during the import.
        return "done", function(*arguments, emit_event)
    except TaskCancelled:
        return "cancelled", None
    except USER_ERRORS as error:
        if isinstance(error.__cause__, TaskCancelled):  # The instrument did not stop, and the service may be gone.
            logging.getLogger(__name__).error(format_error(error))
        return "failed" if isinstance(error, InstrumentError | OSError) else "refused", format_error(error)
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", task)
        return "failed", f"an internal error in labctl ({type(error).__name__}); the service's log has the traceback"


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
