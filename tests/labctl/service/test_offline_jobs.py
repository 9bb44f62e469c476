import json
from pathlib import Path

import h5py
import pytest

from tests.labctl.service.client import PATTERNS, make_zip


def test_a_zip_is_fitted_as_on_the_command_line(service, existing_run, cli):
    raw = existing_run.directory / "raw"
    files = {"file": ("=case.zip", make_zip(raw / "case01_1h")), "reference": ("ref.zip", make_zip(raw / "ref_1h"))}
    job = service.run_job("/api/fits", files=files, data={"j_hz": 195})
    [expected] = cli("fit", raw / "case01_1h", "--j", 195, "--reference", raw / "ref_1h", "--json").json
    assert job["fits"] == [expected | {"path": str(Path("=case.zip", "case01_1h"))}]
    assert service.get(f"/api/runs/{job['id']}/fits.csv").text.splitlines()[1].startswith("'=case.zip")


def test_the_separate_files_of_one_data_set_are_one_signal(service, existing_run):
    files = [
        ("file", (path.name, path.read_bytes()))
        for path in existing_run.directory.glob("raw/ref_1h/*")
        if path.is_file()
    ]
    [fit] = service.run_job("/api/fits", files=files, data={"j_hz": 190})["fits"]
    assert fit["j_hz"] == pytest.approx(195, abs=0.1)


def test_a_bad_file_is_named_as_the_client_knows_it(service):
    job = service.run_job("/api/fits", files={"file": ("broken.zip", b"PK\x03\x04 no more")}, data={"j_hz": 195})
    assert job["status"] == "failed" and job["error"].startswith("broken.zip: ")
    assert not list(service.runs_directory.glob(f".service/uploads/{job['id']}"))


@pytest.mark.parametrize("name", ["run.h5", "monday.zip"])
def test_an_upload_is_analysed(service, existing_run, name):
    content = existing_run.run.read_bytes() if name == "run.h5" else make_zip(existing_run.directory)
    job = service.run_job("/api/analyses", files={"file": (name, content)})
    assert job["cases"] == existing_run.to_json()["cases"]
    assert "report.html" in job["files"]


@pytest.mark.parametrize("key", ["sample", "settings", "Calibration", "1H", "stopped"])
@pytest.mark.parametrize("outside", ["{directory}/settings.toml", "a/../../../monday", "..\\..\\x", "C:x", "~/x"])
def test_a_measurements_file_cannot_leave_its_upload(service, existing_run, key, outside):
    line = f"{key} = {json.dumps(outside.format(directory=existing_run.directory))}\n"
    text = f"[[case]]\n{line}" if key in ("1H", "stopped") else line  # Either can label a spin.
    job = service.run_job("/api/analyses", files={"file": ("m.zip", make_zip(texts={"m/measurements.toml": text}))})
    assert "lies outside the upload" in job["error"]


@pytest.mark.parametrize("mechanism", ["link", "storage"])
def test_an_hdf5_file_cannot_read_other_files(service, existing_run, tmp_path, mechanism):
    path = tmp_path / "run.h5"
    path.write_bytes(existing_run.run.read_bytes())
    with h5py.File(path, "r+") as file:
        del file["signals/0"]
        if mechanism == "link":
            file["signals/0"] = h5py.ExternalLink(existing_run.run, "signals/0")
        else:
            file.create_dataset("signals/0", (8,), complex, external=[(existing_run.report, 0, 128)])
    job = service.run_job("/api/analyses", files={"file": ("run.h5", path.read_bytes())})
    assert "signals/0 is damaged or lies in another file" in job["error"]


def test_typed_patterns_give_the_papers_appendix(service):
    form = {"memory_text": (PATTERNS / "appendix-a.txt").read_text(), "cue_text": "-----"}
    job = service.run_job("/api/recalls", data=form | {"model": "ground", "rule": "similarity", "gamma": 0.1})
    assert [match["probability"] for match in job["results"][:3]] == pytest.approx([0.476, 0.308, 0.216], abs=1e-3)


def test_a_damaged_image_is_recalled(service):
    files = {
        "memory": ("all.zip", make_zip(PATTERNS / "letters")),
        "cue": ("k.png", (PATTERNS / "damaged.png").read_bytes()),
    }
    job = service.run_job("/api/recalls", files=files)
    assert job["results"][0]["name"] == "K.png"
    assert service.get(f"/api/runs/{job['id']}/figure.png").content.startswith(b"\x89PNG")


def test_typed_text_is_never_a_path(service):
    job = service.run_job("/api/recalls", data={"memory_text": str(PATTERNS / "stripes.txt"), "cue_text": "+" * 16})
    assert job["status"] == "failed" and job["error"].startswith("typed memory")
