"""The service in front of a mock TopSpin, which it drives as it would a real one."""

import pytest

from labctl.instruments.mocks.detune import detuned
from labctl.instruments.mocks.topspin import MockTopSpin, mock_topspin
from tests.labctl.service.client import ONE_CASE, start_service, wait_until


@pytest.mark.slow
def test_a_console_is_calibrated_and_then_run(tmp_path):
    with (
        mock_topspin(tmp_path / "mock", detuned(1)) as instrument,
        start_service(tmp_path / "runs", "--instrument", instrument) as service,
    ):
        assert service.get("/api/instrument").json()["instrument"]["kind"] == "topspin"
        assert service.get("/api/calibrations").json() == []
        assert "no calibration" in service.post("/api/preview", json=ONE_CASE).json()["obstacle"]
        refused = service.run_job(json=ONE_CASE)
        assert "no calibration" in refused["error"]

        assert service.run_job("/api/calibrations", json={"sample": "formate"})["stored"]
        [stored] = service.get("/api/calibrations").json()
        assert stored["unused_because"] is None and 0 < stored["age_s"] < 600
        assert stored["calibration"]["j_hz"] == pytest.approx(195, abs=0.1)

        service.post(f"/api/runs/{refused['id']}/resume")
        assert service.wait_for_job(refused["id"])["cases"][0]["patterns"] == [[-1, 1]]


@pytest.mark.parametrize(
    "ending",
    [
        "kill the worker",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("kill", "terminate", "cancel", "kill both")),
    ],
)
def test_the_console_stops_however_a_job_ends(tmp_path, ending):
    mock = MockTopSpin(tmp_path / "mock", timeout_s=600)
    mock.topspin.acquisition_duration_s = 600
    with mock.run_server() as instrument, start_service(tmp_path / "runs", "--instrument", instrument) as service:
        job_id = service.submit_job("/api/calibrations", json={})
        wait_until(lambda: mock.topspin.acquiring)
        worker = max(service.list_child_processes(), key=lambda child: child.cpu_times().user)
        if ending == "cancel":
            service.post(f"/api/runs/{job_id}/cancel")
        elif ending == "kill the worker":
            worker.kill()
            job = service.wait_for_job(job_id)
            assert job["resumable"] and job["error"].endswith("the instrument is stopped")
        elif ending == "kill both":
            worker.suspend()
            for process in (service.process, worker):
                process.kill()
            service.process.wait()
            assert mock.topspin.acquiring
            with start_service(tmp_path / "runs", "--instrument", instrument) as restarted:
                wait_until(lambda: restarted.get_job(job_id)["error"].endswith("the instrument is stopped"))
        else:
            getattr(service.process, ending)()
        wait_until(lambda: not mock.topspin.acquiring, timeout_s=20)
