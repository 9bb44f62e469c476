import csv

import pytest

from labctl.settings.experiment import TABLE_1
from labctl.settings.sample import Sample
from labctl.simulation.ramp import simulate_ramp
from labctl.simulation.states import compute_overlap
from labctl.simulation.targets import make_target_state
from labctl.studies.ramp import ramp
from pulseprograms.ramps import make_linear_schedule
from tests.virtual import FORMATE


def test_papers_ramp_has_its_known_overlaps(cli, tmp_path):
    axes = "--durations-ms", "50,8", "--peaks-hz", "600", "--steps", "100"
    printed = cli("study", "ramp", "--out", tmp_path, *axes, "--json").json
    expected = {"overlap": 0.9842, "relaxed_overlap": 0.631, "lowest_relaxed_overlap": 0.5807}
    assert printed["rows"][1] == pytest.approx({"steps": 100, "duration_ms": 50, "peak_hz": 600, **expected}, abs=1e-4)
    assert len(list(csv.DictReader((tmp_path / "ramp.csv").read_text().splitlines()))) == 2
    assert (tmp_path / "ramp.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("j_sign", [1, -1])
def test_three_cues_represent_all_ten_cases(monkeypatch, j_sign):
    monkeypatch.setattr("labctl.studies.ramp.STEPS_PER_TASK", 21)
    sample = Sample.model_validate(FORMATE.model_dump() | {"j_hz": 195 * j_sign})
    rows = ramp(sample=sample, durations_ms=[3, 40], peaks_hz=[150, 900], steps=[1, 7], offset_hz=60).rows
    assert len(rows) == 8
    for row in rows:
        shape = {"duration_s": row["duration_ms"] / 1e3, "step_count": row["steps"], "peak_hz": row["peak_hz"]}
        overlaps = []
        for case in TABLE_1:
            schedule = make_linear_schedule(case.w * j_sign, offset_hz=60, **shape)
            state = simulate_ramp(sample.spin_system, schedule, case.cue)
            overlaps.append(compute_overlap(state, make_target_state(case.w, case.cue)))
        assert row["relaxed_overlap"] == pytest.approx(sum(overlaps) / 10, abs=1e-4)
        assert row["lowest_relaxed_overlap"] == pytest.approx(min(overlaps), abs=1e-4)


@pytest.mark.parametrize(
    ("option", "value", "status", "message"),
    [
        ("--steps", "0", 1, "steps"),
        ("--steps", "1.5", 2, "integer"),
        ("--durations-ms", "nan", 1, "duration_ms"),
        ("--peaks-hz", "1e5", 1, "the maximum is 25,000"),
        ("--sample", "chloroform", 1, "needs t1_s and t2_s"),
    ],
)
def test_invalid_options_are_refused(cli, tmp_path, option, value, status, message):
    result = cli("study", "ramp", "--out", tmp_path, option, value)
    assert result.status == status and message in result.err
