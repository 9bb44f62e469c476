import csv
import io

import pytest

from tests.labctl.service.client import ONE_CASE
from tests.labctl.service.samples import LABELLED_PAIR, LABELS


def test_a_run_takes_any_pair_of_labelled_spins(service):
    request = ONE_CASE | {"sample": LABELLED_PAIR, "scans": {"Ha": 1, "P": 8}}
    assert service.post("/api/preview", json=request).json()["duration_s"] > 0
    job = service.run_job(json=request)
    [case] = job["cases"]
    assert (job["spins"], list(case["lines"]), case["scans"]) == (["Ha", "P"], ["Ha", "P"], 9)
    assert case["patterns"] == case["most_likely"] == [[-1, 1]]
    assert job["spectrometer_s"] > 9 * 5 * LABELLED_PAIR["P"]["t1_s"]


def test_three_spins_get_a_graded_answer_and_a_csv(service, three_spin_job):
    pure, ambiguous = three_spin_job["cases"]
    assert three_spin_job["spins"] == list(pure["lines"]) == list(LABELS)
    assert pure["patterns"] == [[1, -1, 1]] and pure["signal"] == pytest.approx(1, abs=0.03)
    assert pure["populations"] == pytest.approx([0, 0, 0, 0, 0, 1, 0, 0], abs=0.02)
    assert all(0 < error < 0.05 for error in pure["populations_err"])
    assert (ambiguous["verdict"], ambiguous["patterns"]) == ("undecided", []) and [-1, 1, 1] in ambiguous["most_likely"]
    row, _ = csv.DictReader(io.StringIO(service.get(f"/api/runs/{three_spin_job['id']}/cases.csv").text))
    assert (row["patterns"], float(row["population_pmp"])) == ("(+1,-1,+1)", pure["populations"][5])


def test_a_saved_sample_is_used_by_name_and_never_overwritten_by_accident(service):
    sample = {"name": "Tube 7/b", "j_hz": 190, "1H": {"t1_s": 2, "t2_s": 0.2}, "13C": {"t1_s": 2, "t2_s": 0.1}}
    assert service.post("/api/samples", json=sample).is_success
    for changed in ({"j_hz": 200}, {"name": "Formate"}):
        assert service.post("/api/samples", json=sample | changed).status_code == 409
    assert service.post("/api/samples?replace=true", json=sample | {"j_hz": 200}).is_success
    job = service.run_job(json=ONE_CASE | {"sample": sample["name"]})
    assert service.delete("/api/samples", params={"name": sample["name"]}).is_success
    assert job["request"]["sample"]["j_hz"] == job["sample"]["j_hz"] == 200
    assert sample["name"] not in [entry["sample"]["name"] for entry in service.get("/api/samples").json()]


def test_the_preview_refuses_a_sample_that_the_virtual_spectrometer_cannot_play(service):
    sample = {"name": "no T2", "j_hz": 190, "1H": {"t1_s": 2}, "13C": {"t1_s": 2}}
    assert "t2_s" in service.post("/api/preview", json=ONE_CASE | {"sample": sample}).json()["error"]
