import io

import numpy as np
import pytest

from labctl.service.abridging import MAX_ABRIDGED_BYTES
from labctl.service.store import JobStore


def encode_array(array):
    np.save(buffer := io.BytesIO(), array)
    return "array.npy", buffer.getvalue()


def test_a_large_recall_has_a_small_status_and_loses_nothing(service):
    memory = np.random.default_rng(1).normal(size=(60, 2000)).astype(np.float32)
    cues = np.where(np.arange(2000) % 3, np.tile(memory, (4, 1)), np.nan)
    files = {"memory": encode_array(memory), "cue": encode_array(cues)}
    job = service.run_job("/api/recalls", files=files, data={"top": 60})
    path = f"/api/runs/{job['id']}"
    assert len(service.get(path).content) < MAX_ABRIDGED_BYTES + 2000
    assert len(job["cues"]) < job["abridged"]["cues"] == 240
    pages = [service.get(f"{path}/items", params={"key": "cues", "offset": offset}).json() for offset in (0, 100, 200)]
    assert [answer["results"][0]["memory_index"] for page in pages for answer in page] == [*range(60)] * 4
    assert len(service.get(f"{path}/result.json").json()["cues"][-1]["results"]) == 60
    recalled = np.load(io.BytesIO(service.get(f"{path}/recalled.npy").content))
    assert np.corrcoef(recalled[67], memory[7])[0, 1] > 0.95

    figure = service.runs_directory / job["id"] / "figure.png"
    assert "figure.png" in job["files"] and not figure.exists()
    assert service.get(f"{path}/figure.png").content == figure.read_bytes()


@pytest.mark.parametrize("cue_count, is_abridged", [(2, False), (200, True)])
def test_a_stored_result_is_abridged_only_if_it_is_large(tmp_path, cue_count, is_abridged):
    result = {"cues": [{"results": [{"overlap": 0.5, "pattern": [0.123456] * 1000}]}] * cue_count}
    store = JobStore(tmp_path / "queue.sqlite")
    store.put_result("job", result)
    abridged = {"cues": [{"results": [{"overlap": 0.5}]}] * 100, "abridged": {"cues": 200}}
    assert store.get_bounded_result("job") == store.get_bounded_result("job") == (abridged if is_abridged else result)
    assert store.get_result("job") == result
    store.close()
