"""The queue that version 0.1.0 left when it was killed: a dump of its database, its uploads and one run's settings."""

import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.labctl.service.client import RELEASED_QUEUE, wait_until


@pytest.fixture(scope="module")
def stored_rows():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        database.executescript((RELEASED_QUEUE / "queue.sql").read_text(encoding="utf-8"))
        return database.execute("SELECT * FROM jobs LEFT JOIN results USING (id) ORDER BY number").fetchall()


def list_ids(rows, kind, *statuses):
    return [row["id"] for row in rows if row["kind"] == kind and row["status"] in statuses]


def test_every_job_is_listed_and_finished_ones_keep_their_results(released_service, stored_rows):
    listed = released_service.get("/api/runs").json()["runs"]
    assert [job["id"] for job in reversed(listed)] == [row["id"] for row in stored_rows]
    finished = [row for row in stored_rows if row["status"] in ("done", "failed", "cancelled")]
    assert {row["kind"] for row in finished} == {"run", "fit", "recall", "calibration"}
    for row in finished:
        job = released_service.get_job(row["id"])
        assert (job["status"], job["error"], job["request"]) == (
            row["status"],
            row["error"],
            json.loads(row["request"]),
        )
        result = json.loads(row["json"] or "{}")
        for stored_case, case in zip(result.pop("cases", []), job["cases"] or [], strict=True):
            assert stored_case.items() <= case.items()
        assert result.items() <= job.items()


def test_a_finished_run_keeps_its_spectra_and_csv(released_service, stored_rows):
    [job_id] = list_ids(stored_rows, "run", "done")
    (_, status), (_, case) = released_service.stream_events(job_id)
    assert len(case["spectra"]["13C"]["heights"]) == 721
    [row] = csv.DictReader(io.StringIO(released_service.get(f"/api/runs/{job_id}/cases.csv").text))
    assert (row["cue_1H"], row["patterns"]) == ("-1", "(-1,+1)")
    assert float(row["population_mp"]) == status["cases"][0]["populations"][1]


def test_queued_offline_jobs_run_from_their_uploads(released_service, stored_rows):
    [recall] = map(released_service.wait_for_job, list_ids(stored_rows, "recall", "queued"))
    [fit] = map(released_service.wait_for_job, list_ids(stored_rows, "fit", "queued"))
    assert recall["results"][0]["pattern"] == [1, 1, -1, -1]
    assert fit["fits"][0]["j_hz"] == pytest.approx(140, abs=0.1)


def test_interrupted_runs_wait_and_can_be_resumed(released_service, stored_rows):
    run_ids = list_ids(stored_rows, "run", "running", "queued")
    other_ids = list_ids(stored_rows, "calibration", "queued") + list_ids(stored_rows, "recall", "running")
    for job in map(released_service.get_job, run_ids + other_ids):
        assert (job["status"], job["resumable"]) == ("interrupted", True)
    for job_id in run_ids:
        released_service.post(f"/api/runs/{job_id}/resume")
    jobs = list(map(released_service.wait_for_job, run_ids))
    assert [job["error"] for job in jobs] == [None, None]
    assert [case["patterns"] for job in jobs for case in job["cases"]] == [[[-1, 1]]] * 3


@pytest.mark.slow
def test_a_partial_calibration_starts_again_and_its_data_is_kept(released_service, stored_rows):
    [job_id] = list_ids(stored_rows, "calibration", "queued")
    [run_id] = list_ids(stored_rows, "run", "running")
    directory = shutil.copytree(RELEASED_QUEUE / run_id, released_service.runs_directory / job_id)
    assert released_service.post(f"/api/runs/{job_id}/resume").is_success
    wait_until(lambda: (directory / "raw").exists())
    released_service.post(f"/api/runs/{job_id}/cancel")
    assert len(list(directory.parent.glob(f"{job_id}-unfinished-*/settings.toml"))) == 1
