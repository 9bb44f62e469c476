"""The fixed script under a real Jython, with stubs for TopSpin's commands."""

import shutil
import subprocess
import time

import pytest

from labctl.errors import InstrumentError
from labctl.instruments.topspin.script import ScriptConnection
from tests.labctl.instruments.topspin.console import make_thermal, serve_console, wait_until

TOPSPIN = """
import sys
from java.lang import Double, Exception  # TopSpin too hides Python's Exception.
sys.registry["XWINNMRHOME"] = sys.argv[1]
WAIT_TILL_DONE, NO_WAIT_TILL_DONE, values, opened = 1, 0, {}, []
def RE(data_set):
    if data_set[1] != "404":
        opened[:] = data_set
def CURDATA(): return opened
def PUTPAR(name, text): values[name] = Double.parseDouble(text)
def GETPAR(name): return values[name]
def XCMD(command, wait): sys.stdout.write("%s %d\\n" % (command, wait))
execfile(sys.argv[1] + "/exp/stan/nmr/py/user/labctl_agent.py")
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("jython"), reason="Jython is not installed")
def test_the_script_runs_in_jython(tmp_path):
    scripts, data_set = tmp_path / "exp/stan/nmr/py/user", tmp_path / "Müller" / "name" / "1"
    scripts.mkdir(parents=True)
    connection = ScriptConnection(scripts, timeout_s=20)
    (tmp_path / "topspin.py").write_text(TOPSPIN)
    with subprocess.Popen(["jython", tmp_path / "topspin.py", tmp_path], stdout=subprocess.PIPE, text=True) as jython:
        try:
            wait_until((connection.token_file).exists)
            assert connection.get_version().startswith("Jython 2")
            assert connection.set_parameters(data_set, {"P 1": "9.5"}, ["P 1"]) == {"P 1": "9.5"}
            with pytest.raises(InstrumentError, match="NumberFormatException"):
                connection.set_parameters(data_set, {"P 1": "x"}, [])
            with pytest.raises(InstrumentError, match="can't open name/404"):
                connection.start_acquisition(data_set.with_name("404"))
            connection.start_acquisition(data_set)
            connection.stop_acquisition()
            (connection.token_file).unlink()
            assert jython.communicate(timeout=20)[0].splitlines() == ["zg 0", "stop 1"]
        finally:
            (connection.token_file).unlink(missing_ok=True)
            jython.kill()


def test_an_expired_job_is_not_executed(tmp_path):
    with serve_console(tmp_path, "script") as mock:
        mock.acquire_data_set(make_thermal())
        [data_set] = mock.topspin.played
        job = mock.topspin.nmr_directory / "py/user/labctl_jobs/1.job"
        job.with_suffix("").write_text(f"{time.time() - 1}\nopen\t{data_set.parent.name}\t1\t{data_set.parents[1]}\nzg")
        job.with_suffix("").rename(job)
        wait_until(lambda: not job.exists())
        mock.acquire_data_set(make_thermal(), "next")
    assert mock.topspin.played.count(data_set) == 1
