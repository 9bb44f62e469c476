"""The state that the routes share."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import Depends, Request

from labctl.service.access import AccessPolicy
from labctl.service.datasets import DatasetCache
from labctl.service.queue import JobQueue
from labctl.service.tasks import TASKS, strip_server_paths
from labctl.service.worker import TaskCancelled, TaskError, Worker

QUERY_TIMEOUT_S = 120


class QueryWorker:
    """A worker for queries, which a client waits for and which are not stored."""

    def __init__(self, queue: JobQueue, name: str) -> None:
        self._state_directory = queue.state_directory
        self._worker, self._executor = Worker(queue.temporary_directory / name), ThreadPoolExecutor(1)
        self._cancel_event = threading.Event()

    async def run_query(self, task: str, *arguments: Any) -> Any:
        """Return the result of `TASKS[task]` for `arguments`, or raise `TaskError`."""
        return await asyncio.wrap_future(self._executor.submit(self._run_with_timeout, task, arguments))

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._cancel_event.set()
        self._executor.shutdown()
        self._worker.close()

    def _run_with_timeout(self, task: str, arguments: tuple[Any, ...]) -> Any:
        self._cancel_event = threading.Event()
        timer = threading.Timer(QUERY_TIMEOUT_S, self._cancel_event.set)
        timer.start()
        try:
            return self._worker.run_task(TASKS[task], arguments, self._cancel_event)
        except TaskCancelled:
            raise TaskError(f"the request timed out after {QUERY_TIMEOUT_S} s; use the command line for it") from None
        except TaskError as error:
            raise TaskError(strip_server_paths(str(error), self._state_directory)) from None
        finally:
            timer.cancel()


class ServiceContext:
    """`previewer` may spend a minute on a tuned ramp, so `viewer` has a process of its own for spectra and figures."""

    def __init__(self, queue: JobQueue, policy: AccessPolicy) -> None:
        self.queue, self.policy = queue, policy
        self.previewer, self.viewer = QueryWorker(queue, "previewer"), QueryWorker(queue, "viewer")
        self.datasets = DatasetCache(queue.state_directory / "datasets")

    def close(self) -> None:
        for resource in (self.previewer, self.viewer, self.datasets):
            resource.close()


async def _get_service(request: Request) -> ServiceContext:
    return request.app.state.service


ServiceDependency = Annotated[ServiceContext, Depends(_get_service)]
