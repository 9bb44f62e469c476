"""The mock and labctl's requests against SpinQ's own client. It is no dependency: see docs/spinq.md."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from labctl.instruments.spinq.frames import Frame, encode_frame
from pulseprograms.sequence import Delay, Shape, make_pulse
from tests.labctl.instruments.samples import make_acquisition
from tests.labctl.instruments.spinq.tablet import serve_tablet

PYTHON = os.environ.get("LABCTL_SPINQLABLINK_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="LABCTL_SPINQLABLINK_PYTHON names no Python with spinqlablink")


@pytest.mark.parametrize("observe", ["1H", "31P"])
def test_the_makers_client_sends_the_same_task_and_receives_the_same_fid(tmp_path, observe):
    shape = Shape(("1H", "31P"), 2e-4, ((900, 700),) * 8, ((300, -200),) * 8)
    acquisition = make_acquisition(make_pulse(90, 90, "1H", "31P"), Delay(7e-4), shape, observe=observe)
    with serve_tablet(tmp_path) as served:
        config = served.config.replace_channel("1H", carrier_hz=200).replace_channel("31P", carrier_hz=100)
        signal = served.acquire_signal(replace(acquisition, recycle_s=100), config)
        request = served.tablet.last_request
        (tmp_path / "task.json").write_text(request["params"])
        frame = Frame("c_add_exp_task_req", request, None, 7, 1_748_488_862_602, "labctl", "session")
        (tmp_path / "task.frame").write_bytes(encode_frame(frame))
        script, address = (
            Path(__file__).with_name("run_maker_client.py"),
            (served.instrument.host, served.instrument.port),
        )
        subprocess.run(
            [PYTHON, script, *map(str, address), "task.json", "result.json"], cwd=tmp_path, timeout=180, check=True
        )
        maker_request = served.tablet.last_request
    result = json.loads((tmp_path / "result.json").read_text())

    assert maker_request["account"] == "maker"
    assert json.loads(maker_request["params"]) == json.loads(request["params"])
    assert {key: type(value) for key, value in maker_request.items()} == {
        key: type(value) for key, value in request.items()
    }
    assert all(maker_request[key] == request[key] for key in ("type", "state", "startTime", "endTime"))
    metadata = {"sequence_id": 7, "timestamp": frame.time_ms, "account": "labctl", "session_id": "session"}
    assert result["decoded"] == [True, {"msg_id": frame.message_id, "metadata": metadata, "json_data": request}]

    assert result["state"] == "COMPLETED" and result["status"]["lock_state"]
    [curves] = result["result"]["graph"]
    fid = np.array(curves["fidRe"])[:-1, 1] + 1j * np.array(curves["fidIm"])[:-1, 1]
    assert np.abs(fid).max() > 10
    assert fid == pytest.approx(signal.samples[0], abs=1e-4 * np.abs(fid).max())
