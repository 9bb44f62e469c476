"""The service on loopback: many jobs from ten clients, the latency of a status, a long list, a large job."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import measure_command
from labctl.service.jobs import Job
from labctl.service.queue import DATABASE_FILE, STATE_DIRECTORY
from labctl.service.store import JobStore
from tests.labctl.service.client import ServiceClient, start_service

CLIENT_COUNT, SEED_COUNT = 10, 5
POLL_INTERVAL_S = 0.1  # Between one client's status requests.
TIMEOUT_S = 900


def measure_get(service: ServiceClient, path: str, latencies_s: list[float]) -> dict:
    started = time.perf_counter()
    response = service.get(path).raise_for_status()
    latencies_s.append(time.perf_counter() - started)
    return response.json()


def print_latencies(title: str, latencies_s: list[float]) -> None:
    median, p99, longest = 1e3 * np.percentile(latencies_s, [50, 99, 100])
    percentiles = f"median {median:.1f} ms, 99th percentile {p99:.1f} ms, longest {longest:.0f} ms"
    print(f"{title}: {percentiles} of {len(latencies_s):,}")


def run_demo(directory: Path, seed: int) -> list[dict]:
    command = [
        sys.executable,
        "-m",
        "labctl",
        "demo",
        "--json",
        "--seed",
        str(seed),
        "--out",
        directory / f"demo{seed}",
    ]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["cases"]


def measure_concurrent_jobs(directory: Path, job_count: int) -> None:
    """Each job is all of Table 1. The clients submit them at once, and then poll their status until they end."""
    latencies_s: list[float] = []
    with start_service(directory / "runs") as service, ThreadPoolExecutor(CLIENT_COUNT) as clients:
        started = time.monotonic()

        def poll_job(job_id: str) -> dict:
            while (job := measure_get(service, f"/api/runs/{job_id}", latencies_s))["status"] in ("queued", "running"):
                if time.monotonic() > started + TIMEOUT_S:
                    raise TimeoutError(job_id)
                time.sleep(POLL_INTERVAL_S)
            return job

        job_ids = list(
            clients.map(lambda index: service.submit_job(json={"seed": index % SEED_COUNT}), range(job_count))
        )
        accepted_s = time.monotonic() - started
        jobs = sorted(clients.map(poll_job, job_ids), key=lambda job: job["started"])
        print(f"{job_count} jobs accepted in {accepted_s:.2f} s, and ended after {time.monotonic() - started:.0f} s")
    expected = [run_demo(directory, seed) for seed in range(SEED_COUNT)]
    equal_count = sum(job["cases"] == expected[job["request"]["seed"]] for job in jobs)
    overlap_count = sum(first["finished"] > second["started"] for first, second in pairwise(jobs))
    file_count = len(list(directory.glob("runs/*/run.h5")))
    print(
        f"{equal_count} equal the command line's result; {file_count} run.h5 files; {overlap_count} overlapped another"
    )
    print_latencies("status during the runs", latencies_s)


def measure_listing(directory: Path, job_count: int) -> None:
    (directory / STATE_DIRECTORY).mkdir(parents=True)
    with closing(JobStore(directory / STATE_DIRECTORY / DATABASE_FILE)) as store:
        for index in range(job_count):
            submitted = datetime.now(UTC) - timedelta(minutes=job_count - index)
            store.add_job(Job(id=f"run-{index}", kind="run", title="Table 1", status="done", submitted=submitted), {})
            (directory / f"run-{index}").mkdir()
    with start_service(directory) as service:
        for title, query in {
            "first": "",
            "last": f"offset={max(job_count - 100, 0)}",
            "filtered": "kind=run&status=done",
        }.items():
            latencies_s: list[float] = []
            for _ in range(200):
                measure_get(service, f"/api/runs?{query}", latencies_s)
            print_latencies(f"{title} page of {job_count:,} runs", latencies_s)


def measure_large_recall(directory: Path, cue_count: int) -> None:
    """A holographic recall from 2,000 patterns of 2,000 values, over HTTP beside the command."""
    memory = np.random.default_rng(1).normal(size=(2000, 2000)).astype(np.float32)
    cues = np.where(np.arange(2000) % 3, np.resize(memory, (cue_count, 2000)), np.float32("nan"))
    paths = {"memory": directory / "memory.npy", "cue": directory / "cue.npy"}
    np.save(paths["memory"], memory)
    np.save(paths["cue"], cues)
    command_s = min(measure_command("recall", paths["memory"], "--cue", paths["cue"]).duration_s for _ in range(3))
    files = {role: (path.name, path.read_bytes()) for role, path in paths.items()}
    with start_service(directory / f"recall{cue_count}") as service:
        durations_s = []
        for _ in range(3):
            job_id = service.submit_job("/api/recalls", files=files)
            started = time.perf_counter()
            status = service.wait_for_job(job_id)
            durations_s.append(time.perf_counter() - started)
    print(
        f"recall of {cue_count:,} cues: command {command_s:.2f} s; HTTP after the upload {durations_s[0]:.2f} s with "
        f"a new worker, then {min(durations_s[1:]):.2f} s; {status['status']} in {len(json.dumps(status)) / 1e3:.0f} kB"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        measure_concurrent_jobs(Path(scratch), 50)
        measure_listing(Path(scratch, "listed"), 10_000)
        for cue_count in (500, 5000):
            measure_large_recall(Path(scratch), cue_count)
