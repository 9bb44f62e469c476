"""Use an installed labctl from an empty directory: the demo, a fit, a recall and the service."""

import json
import subprocess
import sysconfig
import time
from contextlib import chdir
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

LABCTL = Path(sysconfig.get_path("scripts"), "labctl")
THREE_SPINS = (Path(__file__).resolve().parents[1] / "data/samples/iodotrifluoroethylene.toml").read_text()


def run_labctl(*arguments: str) -> dict:
    return json.loads(subprocess.run([LABCTL, *arguments, "--json"], stdout=subprocess.PIPE, check=True).stdout)


def check_commands() -> None:
    cases = run_labctl("demo", "--out", "demo")["cases"]
    assert [case["verdict"] for case in cases] == ["recognized"] * 10, cases
    [fit] = run_labctl("fit", "demo/raw/ref_1h", "--j", "190")
    assert abs(fit["j_hz"] - 195) < 0.1, fit
    Path("sample.toml").write_text(THREE_SPINS)
    Path("experiment.toml").write_text('sample = "sample.toml"\nmemory = ["++-"]\ncase = [{ cue = "+??" }]')
    [case] = run_labctl("run", "experiment.toml", "--out", "three-spins")["cases"]
    assert case["patterns"] == [[1, 1, -1]], case
    # Patterns with no symmetry to use, so that the compiled kernel does the work.
    patterns = ["".join("+-"[neuron >> bit & 1] for neuron in range(1, 15)) for bit in range(4)]
    Path("memory.txt").write_text("\n".join(patterns))
    best = run_labctl("recall", "memory.txt", f"--cue={patterns[1][:9]}?????")["results"][0]
    assert best["memory_index"] == 1, best


def check_service(url: str, token: str) -> None:
    def send_request(path: str, body: bytes | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return build_opener(ProxyHandler({})).open(Request(url + path, body, headers), timeout=60).read()

    assert b"main.js" in send_request("/") and send_request("/page/views/data.js")
    assert b"uPlot" in send_request("/page/vendor/uPlot.esm.js")
    assert b"MIT" in (files("labctl.service") / "page/vendor/uPlot.LICENSE.txt").read_bytes()
    job = json.loads(send_request("/api/runs", b'{"case": [{"w": -1, "cue": [-1, 0]}]}'))
    deadline = time.monotonic() + 120
    while job["status"] in ("queued", "running") and time.monotonic() < deadline:
        time.sleep(0.2)
        job = json.loads(send_request(f"/api/runs/{job['id']}"))
    assert job["status"] == "done" and job["cases"][0]["patterns"] == [[-1, 1]], job


with TemporaryDirectory() as directory, chdir(directory):
    check_commands()
    with subprocess.Popen([LABCTL, "serve", "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            address = json.loads(server.stdout.readline())
            check_service(address["url"], address["token"])
        finally:
            server.terminate()
print("The installed labctl works.")
