import csv
import io

import numpy as np
import pytest

from labctl.runs.cases_csv import format_cases_csv
from labctl.runs.hdf5 import read_run
from tests.labctl.service.client import ONE_CASE, wait_until


def test_a_run_gives_the_command_lines_result(finished_job, existing_run):
    assert (finished_job["status"], finished_job["simulated"]) == ("done", True)
    assert finished_job["cases"] == existing_run.to_json()["cases"]
    assert finished_job["cases"][0]["patterns"] == [[-1, 1]]


def test_its_hdf5_file_is_complete(service, finished_job, tmp_path):
    (tmp_path / "run.h5").write_bytes(service.get(f"/api/runs/{finished_job['id']}/run.h5").content)
    assert read_run(tmp_path / "run.h5").setup.seed == 1


def test_events_carry_each_case_with_its_spectra(service):
    sample = {"name": "mine", "j_hz": 140, **{label: {"t1_s": 2, "t2_s": 0.15} for label in ("1H", "13C")}}
    events = list(service.stream_events(service.submit_job(json=ONE_CASE | {"sample": sample})))
    statuses = [data["status"] for name, data in events if name == "status"]
    [case] = [data for name, data in events if name == "case"]
    assert "running" in statuses and statuses[-1] == "done"
    trace = case["spectra"]["1H"]
    assert trace["offsets_hz"][np.argmax(trace["heights"])] == pytest.approx(70, abs=1)


def test_a_run_of_the_command_line_is_listed_and_shown(service, existing_run):
    wait_until(lambda: service.get("/api/runs/monday").is_success)
    (_, status), (_, case) = service.stream_events("monday")
    assert (status["cases"], status["notes"]) == (existing_run.to_json()["cases"], existing_run.notes)
    assert set(case["spectra"]) == {"1H", "13C"}


def test_the_listing_is_paged_newest_first(service, finished_job):
    wait_until(lambda: service.get("/api/runs/monday").is_success)
    listing = service.get("/api/runs", params={"kind": "run", "status": "done"}).json()
    page = service.get("/api/runs", params={"kind": "run", "status": "done", "limit": 1, "offset": 1}).json()
    assert page == {"runs": listing["runs"][1:2], "total": len(listing["runs"])}
    assert listing["runs"][-1]["id"] == "monday"


def test_a_ramp_beyond_the_limits_is_refused_in_the_preview_and_never_played(service):
    request = ONE_CASE | {"ramp": {"peak_hz": 25_000}}
    response, job = service.post("/api/preview", json=request), service.run_job(json=request)
    assert (response.status_code, job["status"]) == (422, "failed")
    assert response.json()["error"] == job["error"]
    assert not job["resumable"] and "refused" in job["resume_error"]
    assert not (service.runs_directory / job["id"]).exists()


def test_a_finished_run_is_neither_cancelled_nor_resumed(service, finished_job):
    for verb in ("cancel", "resume"):
        assert service.post(f"/api/runs/{finished_job['id']}/{verb}").status_code == 409
    assert service.get("/api/runs/nothing").json() == {"error": "there is no run 'nothing'"}


def test_names_stay_text_in_the_report_and_the_csv(service):
    name = '=1+1<script>alert("x")</script>'
    job = service.run_job(json={"case": [{"name": name, "w": 1, "cue": [1, 0]}]})
    report, table = (service.get(f"/api/runs/{job['id']}/{file}") for file in ("report.html", "cases.csv"))
    assert "<script>" not in report.text and "&lt;script&gt;" in report.text
    assert report.headers["content-security-policy"].startswith("sandbox;")
    [row] = csv.DictReader(io.StringIO(table.text))
    assert (row["name"], row["patterns"]) == (f"'{name}", "(+1,+1)")


@pytest.mark.parametrize("name", ["=A1", "+A1", "-A1", "@A1", "\tA1", "\rA1", " =A1"])
def test_no_cell_is_a_formula(name, existing_run):
    case = existing_run.cases[0].to_json() | {"name": name}
    [row] = csv.DictReader(io.StringIO(format_cases_csv([case], ["1H", "13C"], simulated=True), newline=""))
    assert (row["name"], row["w"]) == (f"'{name}", "-1")


@pytest.mark.slow
def test_a_tuned_ramp_and_tomography_are_played(service):
    request = {"seed": 1, "ramp": "tuned", "case": [{"w": -1, "cue": [0, 0], "tomography": True}]}
    assert service.post("/api/preview", json=request).is_success
    [case] = service.run_job(json=request)["cases"]
    assert case["patterns"] == [[-1, 1], [1, -1]]
    assert case["tomography"]["overlap"] > 0.85


def test_jobs_are_searched_by_words_and_time(service, three_spin_job):
    def search_jobs(**filters):
        return [job["id"] for job in service.get("/api/runs", params=filters).json()["runs"]]

    job_id = service.submit_job(
        json={"case": [{"name": name, "w": 1, "cue": [1, 0]} for name in ("first", "Größe 5%")]}
    )
    service.post(f"/api/runs/{job_id}/cancel")
    submitted = service.wait_for_job(job_id)["submitted"]
    assert search_jobs(text="GRÖSSE formate") == search_jobs(text="%") == search_jobs(since=submitted) == [job_id]
    assert search_jobs(text="fluorine recognized", before=submitted) == [three_spin_job["id"]]
