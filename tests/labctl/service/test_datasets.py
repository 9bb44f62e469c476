import re

import pytest

from labctl.service.datasets import MAX_DATASET_COUNT
from tests.labctl.service.client import make_zip


def upload_directory(service, directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    files = [("file", (path.relative_to(directory.parent).as_posix(), path.read_bytes())) for path in paths]
    return service.post("/api/datasets", files=files).json()


def test_a_spectrum_is_the_command_lines(service, existing_run, cli):
    directory = existing_run.directory / "raw" / "ref_1h"
    dataset = upload_directory(service, directory)
    assert (dataset["signals"], dataset["analysis"]) == (["ref_1h"], None)
    request = {"path": "ref_1h", "integrate_ppm": [[8.5, 9.3]]}
    spectrum = service.post(f"/api/datasets/{dataset['id']}/spectrum", json=request).json()
    expected = cli("spectrum", directory, "--peaks", "--integrate", 8.5, 9.3, "--json").json
    assert (spectrum["path"], spectrum["peaks"], spectrum["integrals"]) == (
        "ref_1h",
        expected["peaks"],
        expected["integrals"],
    )
    assert max(spectrum["intensity"]) == pytest.approx(max(peak["height"] for peak in expected["peaks"]), rel=0.02)


def test_a_zipped_run_offers_its_analysis_and_its_signals(service, existing_run):
    dataset = service.post("/api/datasets", files={"file": ("a.zip", make_zip(existing_run.directory))}).json()
    assert dataset["analysis"] == "measurements.toml" and "a.zip/monday/raw/ref_1h" in dataset["signals"]
    job = service.run_job("/api/analyses", data={"dataset": dataset["id"]})
    assert job["cases"] == existing_run.to_json()["cases"]


@pytest.mark.parametrize("path", ["../data", "/ref_1h", "C:ref_1h", "~"])
def test_a_path_stays_inside_its_data_set(service, existing_run, path):
    dataset_id = upload_directory(service, existing_run.directory / "raw" / "ref_1h")["id"]
    spectrum = service.post(f"/api/datasets/{dataset_id}/spectrum", json={"path": path})
    fit = service.post("/api/fits", data={"dataset": dataset_id, "path": path, "j_hz": 195})
    assert all("outside the upload" in response.json()["error"] for response in (spectrum, fit))


def test_old_data_sets_are_deleted(service, existing_run):
    directory = existing_run.directory / "raw" / "ref_1h"
    first, *_ = [upload_directory(service, directory) for _ in range(MAX_DATASET_COUNT + 1)]
    assert service.post(f"/api/datasets/{first['id']}/spectrum", json={"path": "ref_1h"}).status_code == 404
    assert len(list(service.runs_directory.glob(".service/datasets/*"))) == MAX_DATASET_COUNT


@pytest.mark.slow
def test_every_measured_data_set_is_shown(service, nmr_data):
    for vendor in sorted(nmr_data.glob("[a-z]*/")):
        for path in sorted(vendor.iterdir()):
            upload = (f"{path.name}.zip", make_zip(path)) if path.is_dir() else (path.name, path.read_bytes())
            dataset = service.post("/api/datasets", files={"file": upload}).json()
            for signal in dataset["signals"]:
                url = f"/api/datasets/{dataset['id']}/spectrum"
                spectrum = service.post(url, json={"path": signal}).json()
                if re.search("--mhz|--reverse", spectrum.get("error", "")):
                    spectrum = service.post(url, json={"path": signal, "mhz": 60, "reverse": False}).json()
                assert len(spectrum["ppm"]) == len(spectrum["intensity"]) > 100, spectrum
