import csv
import os
import sys

import pytest
from matplotlib.figure import Figure

from labctl.errors import InputError
from labctl.studies.sweep import Study, run_sweep

TASKS = [(base, 2) for base in range(7)]
SQUARES = [0, 1, 4, 9, 16, 25, 36]


def test_results_keep_their_order_and_progress_counts_them():
    observed = []
    assert run_sweep(pow, TASKS, jobs=1, progress=lambda *step: observed.append(step)) == SQUARES
    assert observed == [(finished, 7) for finished in range(1, 8)]


def test_tasks_run_on_a_dask_cluster(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "worker_dashboard_address": None}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, scheduler_kwargs=quiet, **options) as cluster:
        assert run_sweep(pow, TASKS, scheduler=cluster.scheduler_address) == SQUARES
        assert os.getpid() not in run_sweep(os.getpid, [()] * 3, scheduler=cluster.scheduler_address)
        study = "study", "capacity", "--neurons", 6, "--trials", 3, "--time", 5, "--json"
        remote = cli(*study, "--out", tmp_path / "there", "--scheduler", cluster.scheduler_address)
    assert remote.json["rows"] == cli(*study, "--out", tmp_path / "here", "--jobs", 1).json["rows"]


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="cluster"):
        run_sweep(pow, TASKS, scheduler="unused")


def test_a_study_is_overwritten_only_with_force(tmp_path):
    study = Study("toy", {}, [{"x": 1, "y": 0.25}, {"x": 2, "y": None}], lambda _: Figure())
    table, plot = study.save(tmp_path / "new")
    assert list(csv.reader(table.read_text().splitlines())) == [["x", "y"], ["1", "0.25"], ["2", ""]]
    assert plot.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="exists already"):
        study.save(tmp_path / "new")
    assert study.save(tmp_path / "new", force=True) == (table, plot)
