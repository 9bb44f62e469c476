"""The audit trail, in the forms that TopSpin 3.6 and 4.3 write."""

import pytest

from labctl.instruments.topspin.audit import AcquisitionState, read_acquisition_state
from tests.labctl.instruments.topspin.console import make_thermal, serve_console

CHANGE, START, DELETION = "changed parameter F3 P1 to 12.750", "acquisition in progress", "raw data deleted by zg"
CLOSING = "created by zg on 'Avance' (lab) by user 'nmr'\n       started at 2027-01-04 10:24:09.261 +0000,\n       "
COMPLETED, STOPPED = CLOSING + "completed at 2027-01-04", CLOSING + "terminated by command 'stop' at 2027-01-04"


def format_audit_trail(entries):
    lines = [f"({n:4d},<now>,<nmr>,<lab>,<go4>,<TopSpin 4.3.0>,\n      <{text}>)" for n, text in enumerate(entries, 1)]
    return "\n".join(["##TITLE= Audit trail", "$$ /data/created by zg/1/audita.txt", *lines, "##END=", "", "$$ hash"])


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([CHANGE], "UNKNOWN"),
        ([CHANGE, START], "RUNNING"),
        ([CHANGE, START, COMPLETED], "COMPLETED"),
        ([START, COMPLETED, "user comment: the last one was terminated by command"], "COMPLETED"),
        ([START, STOPPED], "TERMINATED"),
        ([START, COMPLETED, DELETION, START], "RUNNING"),
        ([START, STOPPED, DELETION, START, COMPLETED], "COMPLETED"),
        (["created by zg\n       started at 2020-01-04"], "COMPLETED"),
    ],
)
def test_the_state_is_that_of_the_last_acquisition(tmp_path, entries, expected):
    (tmp_path / "audita.txt").write_text(format_audit_trail(entries), newline="\r\n")
    assert read_acquisition_state(tmp_path) is AcquisitionState[expected]


def test_no_prefix_of_a_stopped_acquisitions_trail_reads_as_completed(tmp_path):
    text, states = format_audit_trail([CHANGE, START, STOPPED]), set()
    for length in range(len(text)):
        (tmp_path / "audita.txt").write_text(text[:length])
        states.add(read_acquisition_state(tmp_path).name)
    assert states == {"UNKNOWN", "RUNNING", "TERMINATED"}


@pytest.mark.parametrize("version", ["4.3", "3.6"])
def test_the_mock_writes_each_versions_log_and_layout(tmp_path, version):
    with serve_console(tmp_path, version=version) as mock:
        directory = mock.acquire_data_set(make_thermal())
    audit, acqus, is_new = (directory / "audita.txt").read_text(), (directory / "acqus").read_text(), version == "4.3"
    assert ["changed parameter" in audit, START in audit, "completed at" in audit] == [is_new] * 3
    assert acqus.splitlines()[0].split()[-1].startswith(version)
    assert f"##$DTYPA= {2 * is_new}" in acqus
    assert [any(directory.glob("lists/pp/lc_test_*")), (directory / "pulseprogram").exists()] == [is_new, not is_new]
