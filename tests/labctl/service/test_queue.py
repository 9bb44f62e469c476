from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import psutil
import pytest

from labctl.service.jobs import ConflictError, QueueFullError
from labctl.service.queue import MAX_QUEUED_JOBS, JobQueue, open_queue
from labctl.service.store import JobStore
from tests.labctl.service.client import LONG_RUN, ONE_CASE, start_service, wait_until

RECALL = {"memory_text": "++--\n+-+-", "cue_text": "++??", "model": "ground"}


def read_raw_files(service, job_id):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for path in (service.runs_directory / job_id).glob("raw/*/fid")
    }


def filter_live_processes(processes):
    return [
        process for process in psutil.wait_procs(processes, timeout=0)[1] if process.status() != psutil.STATUS_ZOMBIE
    ]


def test_an_offline_job_overtakes_a_run_and_jobs_can_be_cancelled(service):
    running, queued = service.submit_job(json=LONG_RUN), service.submit_job(json=ONE_CASE)
    assert service.run_job("/api/recalls", data=RECALL)["status"] == "done"
    assert [service.get_job(job_id)["status"] for job_id in (running, queued)] == ["running", "queued"]
    for job_id in (queued, running):
        service.post(f"/api/runs/{job_id}/cancel")
        assert service.wait_for_job(job_id)["status"] == "cancelled"
    assert not (service.runs_directory / queued).exists() and not (service.runs_directory / running / "run.h5").exists()
    service.post(f"/api/runs/{queued}/resume")
    assert service.wait_for_job(queued)["status"] == "done"


def test_a_kill_loses_nothing_and_rf_waits_for_a_resume(tmp_path, existing_run):
    with start_service(tmp_path, LABCTL_TOKEN="chosen") as service:
        assert service.address["token"] == "chosen"
        job_ids = [
            service.submit_job(json={"seed": 1, "case": ONE_CASE["case"] * 3}),
            service.submit_job(json=ONE_CASE),
        ]
        wait_until(lambda: len(read_raw_files(service, job_ids[0])) >= 2)
        workers = service.list_child_processes()
        service.process.kill()
        wait_until(lambda: not filter_live_processes(workers))
    before = read_raw_files(service, job_ids[0])
    assert not (tmp_path / job_ids[0] / "run.h5").exists()

    with start_service(tmp_path) as service:
        assert [service.get_job(job_id)["status"] for job_id in job_ids] == ["interrupted"] * 2
        assert not service.list_child_processes()
        assert [job["id"] for job in service.post("/api/queue/resume").json()["runs"]] == job_ids
        first, second = map(service.wait_for_job, job_ids)
        assert [case["patterns"] for case in first["cases"]] == [[[-1, 1]]] * 3
        assert second["cases"] == existing_run.to_json()["cases"]
        assert before.items() < read_raw_files(service, job_ids[0]).items()


@pytest.mark.slow
def test_a_run_survives_its_workers_death_and_a_shutdown(tmp_path):
    with start_service(tmp_path) as service:
        job_id = service.submit_job(json=LONG_RUN)
        wait_until(lambda: read_raw_files(service, job_id))
        max(service.list_child_processes(), key=lambda child: child.cpu_times().user).kill()
        crashed = service.wait_for_job(job_id)
        assert (crashed["status"], crashed["resumable"]) == ("failed", True) and "died" in crashed["error"]
        service.post(f"/api/runs/{job_id}/resume")
        file_count = len(read_raw_files(service, job_id))
        wait_until(lambda: len(read_raw_files(service, job_id)) > file_count)
        workers = service.list_child_processes()

    assert service.process.returncode == 0
    wait_until(lambda: not filter_live_processes(workers))
    with open_queue(tmp_path, "another.toml") as queue:
        assert queue.get_job(job_id).status == "interrupted"
        with pytest.raises(ConflictError, match="another instrument"):
            queue.resume_job(job_id)


def test_a_second_service_on_the_directory_is_refused(service, cli):
    refused = cli("serve", "--port", 0, "--runs", service.runs_directory)
    assert refused.status == 1 and "another labctl serve is using it" in refused.err


def test_a_port_in_use_gets_one_line(service, cli, tmp_path):
    refused = cli("serve", "--port", service.base_url.port, "--runs", tmp_path)
    assert refused.status == 1 and refused.err.endswith("try another --port\n")


def test_each_worker_queue_has_its_limit(tmp_path):
    with closing(JobStore(tmp_path / "queue.sqlite")) as store:
        queue = JobQueue(tmp_path, "virtual", store)
        for _ in range(MAX_QUEUED_JOBS):
            queue.submit_job("run", "within the limit", {})
        with pytest.raises(QueueFullError):
            queue.submit_job("calibration", "too many", {})
        assert queue.submit_job("fit", "offline", {}).status == "queued"


@pytest.mark.parametrize("job_count", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_jobs_from_many_clients_run_once_each_and_in_order(service, existing_run, job_count):
    with ThreadPoolExecutor(10) as clients:
        jobs = list(clients.map(lambda _: service.run_job(json=ONE_CASE), range(job_count)))
    assert len({job["id"] for job in jobs}) == job_count
    assert all(job["cases"] == existing_run.to_json()["cases"] for job in jobs)
    jobs.sort(key=lambda job: job["submitted"])
    assert all(first["finished"] <= second["started"] for first, second in pairwise(jobs))


@pytest.mark.slow
def test_a_cancelled_calibration_resumes_with_its_acquisitions(service):
    job_id = service.submit_job("/api/calibrations", json={"seed": 1, "preset": "fast"})
    wait_until(lambda: len(read_raw_files(service, job_id)) >= 3)
    service.post(f"/api/runs/{job_id}/cancel")
    assert service.wait_for_job(job_id)["status"] == "cancelled"
    before = read_raw_files(service, job_id)
    assert all(service.post(f"/api/runs/{job_id}/resume").is_success for _ in range(2))
    assert service.wait_for_job(job_id)["calibration"]["j_hz"] == pytest.approx(195, abs=0.1)
    assert before.items() < read_raw_files(service, job_id).items()
