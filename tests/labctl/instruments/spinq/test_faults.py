"""Faults of the tablet and of labctl: the data is right or there is an error, and no task is left in the queue."""

import time
from contextlib import closing

import pytest

from labctl.errors import InstrumentError
from labctl.instruments.connect import DeviceLockedError, open_spectrometer, stop_instrument
from labctl.instruments.spinq import SpinQSpectrometer
from labctl.instruments.spinq.connection import TabletConnection
from labctl.instruments.spinq.frames import Frame
from labctl.instruments.spinq.plan import TaskPlan
from labctl.instruments.spinq.session import TabletSession, open_session
from tests.labctl.instruments.samples import make_thermal
from tests.labctl.instruments.spinq.tablet import PAIR, measure_doublet, serve_tablet


def make_parameters(served):
    return TaskPlan.from_acquisition(make_thermal(), served.config, served.instrument).get_parameters(0)


def abandon_task(served, **settings):
    """Leave a task in the queue, as a killed process does."""
    instrument = served.instrument.model_copy(update={"queue_timeout_s": 0.05, "mock_clock": False} | settings)

    def interrupt_once_queued():
        if session.status.task:
            raise KeyboardInterrupt

    with closing(TabletConnection(instrument)) as connection, pytest.raises(KeyboardInterrupt):
        session = TabletSession(connection, interrupt_once_queued)
        session.log_in()
        session.run_task("abandoned", make_parameters(served), 60)


@pytest.mark.parametrize(
    ("fault", "submitted_count"),
    [
        *((fault, 2) for fault in ("busy-queue", "short-curve", "repeated-curve", "late-curve")),
        *((fault, 3) for fault in ("truncated-curve", "missing-curve", "cut-connection", "lost-lock")),
    ],
)
def test_a_recoverable_fault_leaves_the_data_unchanged(tmp_path, monkeypatch, fault, submitted_count):
    monkeypatch.setattr("labctl.instruments.spinq.session.LATE_CURVE_TIMEOUT_S", 0.3 if "missing" in fault else 30)
    with serve_tablet(tmp_path, [f"{fault}@2"]) as served:
        clean, faulty = (served.acquire_signal(make_thermal()) for _ in range(2))
        assert (served.tablet.submitted_count, served.tablet.queue) == (submitted_count, [])
    assert faulty.samples.shape == clean.samples.shape
    assert measure_doublet(faulty) == pytest.approx(measure_doublet(clean), rel=0.01)


@pytest.mark.parametrize(
    ("faults", "message", "cancelled_count"),
    [
        (["refused"], "refused test scan 1 with code 999: 'injected fault'", 0),
        (["stopped"], "test scan 1 was stopped on the tablet", 0),
        (["stalled"], "did not finish test scan 1 within 1.5 s", 1),
        ([f"truncated-curve@{number}" for number in (1, 2, 3)], "4096 valid points of fidRe; expected 8192", 0),
        ([f"{fault}@{number}" for fault in ("cut-connection", "stalled") for number in (1, 2, 3)], "connection", 3),
    ],
)
def test_another_fault_ends_with_one_message_and_an_empty_queue(tmp_path, faults, message, cancelled_count):
    with serve_tablet(tmp_path, faults, timeout_s=1.5 if faults == ["stalled"] else 30) as served:
        with pytest.raises(InstrumentError, match=message):
            served.acquire_signal(make_thermal())
        assert (served.tablet.queue, served.tablet.cancelled_count) == ([], cancelled_count)
    assert not list(tmp_path.glob("*/fid"))


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interruption_cancels_the_task(tmp_path, error):
    def interrupt_once_queued():
        if served.tablet.queue:
            raise error

    with serve_tablet(tmp_path, ["stalled"]) as served:
        with pytest.raises(error):
            served.acquire_signal(make_thermal(), on_poll=interrupt_once_queued)
        assert (served.tablet.queue, served.tablet.cancelled_count) == ([], 1)


def test_a_cancellation_that_is_not_confirmed_is_reported(tmp_path, monkeypatch):
    with serve_tablet(tmp_path, ["stalled"], timeout_s=1) as served:
        monkeypatch.setattr(served.tablet, "_cancel_task", lambda task_id: None)
        with pytest.raises(InstrumentError, match=r"did not finish .* remove it on the tablet"):
            served.acquire_signal(make_thermal())


def test_only_its_own_task_is_removed_from_a_blocked_queue(tmp_path):
    with serve_tablet(tmp_path, ["stalled"]) as served:
        abandon_task(served, account="student")
        with pytest.raises(InstrumentError, match=r"did not start test scan 1 within queue_timeout_s = 0\.2"):
            served.acquire_signal(make_thermal(), queue_timeout_s=0.2)
        stop_instrument(served.instrument)
        assert [task.entry["account"] for task in served.tablet.queue] == ["student"]


def test_an_abandoned_task_is_reported_and_then_cancelled(tmp_path):
    with serve_tablet(tmp_path, ["stalled@1", "stalled@2"]) as served:
        abandon_task(served)
        assert (
            "1 of them from an earlier labctl"
            in SpinQSpectrometer(served.instrument).check_connection(served.config)[-1]
        )
        stop_instrument(served.instrument)
        assert served.tablet.queue == []
        abandon_task(served)
        served.acquire_signal(make_thermal())
        assert (served.tablet.cancelled_count, served.tablet.played_count) == (2, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"is_locked": False}, "the field is not locked"),
        ({"is_connected": False}, "not connected to the console"),
        ({"session_prefix": "a738"}, "mock_clock is set, but .* is not a mock"),
        ({"frequencies_hz": {"1H": 22.5e6, "31P": 9.11e6}}, "has 1H at 22.5000 MHz, but 1H.mhz is 27"),
    ],
)
def test_no_task_goes_to_a_console_that_is_not_ready(tmp_path, changes, message):
    with serve_tablet(tmp_path, timeout_s=1) as served:
        vars(served.tablet).update(changes)
        with pytest.raises(InstrumentError, match=message):
            served.acquire_signal(make_thermal())
        assert served.tablet.submitted_count == 0


def test_a_mock_marks_its_data_as_simulated_whatever_the_file_says(tmp_path):
    with serve_tablet(tmp_path) as served:
        assert served.acquire_signal(make_thermal(), mock_clock=False).simulated
        served.tablet.session_prefix = "a738"
        assert not served.acquire_signal(make_thermal(), mock_clock=False).simulated


def test_an_account_in_use_is_named(tmp_path):
    with serve_tablet(tmp_path) as served, open_session(served.instrument), pytest.raises(InstrumentError) as error:
        served.acquire_signal(make_thermal(), timeout_s=0.7)
    assert "account 'labctl' is logged in elsewhere" in str(error.value)


def test_a_malformed_message_is_named(tmp_path, monkeypatch):
    with serve_tablet(tmp_path) as served:
        monkeypatch.setattr(served.tablet, "_make_device_info", lambda is_locked: Frame("s_post_device_info"))
        with pytest.raises(InstrumentError, match="sent a malformed s_post_device_info"):
            served.acquire_signal(make_thermal())


def test_heartbeats_are_sent_during_a_long_task(tmp_path, monkeypatch):
    monkeypatch.setattr("labctl.instruments.spinq.connection.HEARTBEAT_INTERVAL_S", 0.05)
    with serve_tablet(tmp_path) as served, open_session(served.instrument) as session:
        served.tablet.task_duration_s, start_s = 0.3, time.monotonic()
        assert session.run_task("long", make_parameters(served), 0).has_fid
        assert time.monotonic() - start_s > 0.3 and "heartbeat_res" in session.status.replies


@pytest.mark.parametrize("change", [{"makePps": True}, {"relaxation_time": 31}, {"sampleFre": 2000}, {"scans": 2}])
def test_the_mock_refuses_what_it_cannot_play(tmp_path, change):
    with serve_tablet(tmp_path) as served, open_session(served.instrument) as session:
        with pytest.raises(InstrumentError, match=f"params.{next(iter(change))}"):
            session.run_task("invalid", make_parameters(served) | change, 0)
        assert served.tablet.played_count == 0


def test_two_processes_cannot_drive_one_tablet(tmp_path):
    with serve_tablet(tmp_path) as served, open_spectrometer(served.instrument, PAIR, 0):
        renamed = served.instrument.model_copy(update={"host": "localhost"})
        with pytest.raises(DeviceLockedError), open_spectrometer(renamed, PAIR, 0):
            pass
