"""A real `labctl serve` on a free loopback port, and a client for it."""

import io
import json
import os
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

ONE_CASE = {"seed": 1, "case": [{"w": -1, "cue": [-1, 0]}]}
LONG_RUN = {"seed": 1, "case": [{"w": 1, "cue": [0, 1]}] * 100}
PATTERNS = Path(__file__).parents[3] / "data" / "patterns"
RELEASED_QUEUE = Path(__file__).with_name("released_queue")


class ServiceClient(httpx.Client):
    def __init__(self, process, runs_directory):
        self.process, self.runs_directory = process, runs_directory
        self.address = json.loads(process.stdout.readline())
        headers = {"Authorization": f"Bearer {self.address['token']}"}
        super().__init__(base_url=self.address["url"], headers=headers, timeout=120, trust_env=False)

    def submit_job(self, path="/api/runs", **body):
        response = self.post(path, **body)
        assert response.status_code == 200, response.text
        return response.json()["id"]

    def get_job(self, job_id):
        return self.get(f"/api/runs/{job_id}").json()

    def wait_for_job(self, job_id):
        wait_until(lambda: self.get_job(job_id)["status"] not in ("queued", "running"))
        return self.get_job(job_id)

    def run_job(self, path="/api/runs", **body):
        return self.wait_for_job(self.submit_job(path, **body))

    def stream_events(self, job_id):
        with self.stream("GET", f"/api/runs/{job_id}/events") as response:
            lines = (line.split(": ", 1)[1] for line in response.iter_lines() if line.startswith(("event", "data")))
            yield from ((name, json.loads(next(lines))) for name in lines)

    def list_child_processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    @contextmanager
    def block_instrument(self):
        """Keep a run in progress for the duration of the context, by suspending the workers."""
        job_id = self.submit_job(json=LONG_RUN)
        wait_until(lambda: self.get_job(job_id)["progress"])
        workers = self.list_child_processes()
        try:
            for worker in workers:
                worker.suspend()
            yield
        finally:
            self.post(f"/api/runs/{job_id}/cancel")
            for worker in workers:
                worker.resume()


@contextmanager
def start_service(runs_directory, *options, port=0, **environment):
    command = [sys.executable, "-m", "labctl", "serve", f"--port={port}", "--json", "--runs", runs_directory, *options]
    inherited = {key: value for key, value in os.environ.items() if key != "LABCTL_TOKEN"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=inherited | environment) as process:
        try:
            with ServiceClient(process, runs_directory) as service:
                yield service
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_s} s"
        time.sleep(0.05)
    return value


def make_zip(directory=None, texts=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in directory.rglob("*") if directory else ():
            archive.write(path, path.relative_to(directory.parent))
        for name in texts:
            archive.writestr(name, texts[name])
    return buffer.getvalue()
