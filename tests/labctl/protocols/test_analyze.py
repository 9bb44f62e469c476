import re
import shutil
import tomllib

import h5py
import numpy as np
import pytest
import tomli_w

import labctl
from labctl.errors import InputError
from labctl.settings.setup import Setup
from tests.virtual import TABLE_1, make_console


def get_patterns(result):
    return [case["patterns"] for case in result.to_json()["cases"]]


def test_run_h5_alone_repeats_the_verdicts(demo, tmp_path, cli):
    alone = shutil.copy(demo.run, tmp_path)
    again = cli("analyze", alone, "--out", tmp_path / "again", "--json")
    assert again.json["cases"] == demo.to_json()["cases"]
    assert again.json["simulated"] is True


def test_the_report_stands_alone(demo):
    page = demo.report.read_text(encoding="utf-8")
    assert page.count('src="data:image/png') == len(re.findall('src=|href="[^#]', page)) == 2
    assert page.count("<svg") == 2 * (10 + 5)
    assert "Simulated data" in page
    assert page.count("agrees") == 10


@pytest.fixture
def copy(demo, tmp_path):
    return shutil.copytree(demo.directory, tmp_path / "copy")


def edit_measurements(directory, change):
    path = directory / "measurements.toml"
    table = tomllib.loads(path.read_text())
    change(table)
    path.write_text(tomli_w.dumps(table))


def test_labels_never_reach_the_verdict_and_stay_text(copy, tmp_path):
    name = "<script>alert(1)</script> $\\nope$"
    edit_measurements(copy, lambda table: [case.update(w=1, cue=[1, 1], name=name) for case in table["case"]])
    result = labctl.analyze(copy, tmp_path / "out")
    assert get_patterns(result) == TABLE_1
    assert "<script>" not in result.report.read_text(encoding="utf-8")


def test_cued_cases_wait_for_the_signs(copy, tmp_path, no_report):
    edit_measurements(copy, lambda table: table["signs"].pop("13C"))
    assert get_patterns(labctl.analyze(copy, tmp_path / "a")) == [row if len(row) == 2 else [] for row in TABLE_1]
    edit_measurements(copy, lambda table: table["signs"].update(confirmed=True))
    assert get_patterns(labctl.analyze(copy, tmp_path / "b")) == TABLE_1
    edit_measurements(copy, lambda table: table.pop("signs"))
    assert get_patterns(labctl.analyze(copy, tmp_path / "c"))[0] == []


def test_a_run_directory_without_its_raw_data_is_read_from_run_h5(copy, tmp_path, no_report):
    shutil.rmtree(copy / "raw")
    assert get_patterns(labctl.analyze(copy, tmp_path / "out")) == TABLE_1


@pytest.mark.parametrize(
    ("damage", "source", "named"),
    [
        (lambda run: shutil.rmtree(run / "raw/case03_1h"), "", "case03_1h: no such"),
        (lambda run: (run / "raw/case03_1h/fid").write_bytes(bytes(100)), "", "case03_1h"),
        (
            lambda run: (run / "run.h5").write_bytes((run / "run.h5").read_bytes()[:9000]),
            "run.h5",
            "run.h5: not a complete",
        ),
        (lambda run: h5py.File(run / "run.h5", "w").close(), "run.h5", "not written by labctl"),
        (lambda run: None, "nothing.h5", "nothing.h5: No such file"),
        (lambda run: None, "report.html", "report.html: not valid TOML"),
        (
            lambda run: edit_measurements(run, lambda t: t.update(refrence=t.pop("reference"))),
            "",
            "nearest known one is 'reference'",
        ),
        (
            lambda run: edit_measurements(run, lambda t: t["case"][0].update({"1H": t["case"][0].pop("13C")})),
            "",
            "it holds 13C",
        ),
        (lambda run: edit_measurements(run, lambda t: t["case"][0].update({"1H": 7})), "", "a path needs quotes"),
        (
            lambda run: edit_measurements(
                run, lambda t: t["ground"].update({"program": "lc_ground", "1H": ["raw/ground_1h"] * 2})
            ),
            "",
            "a temporal average has 3",
        ),
    ],
)
def test_bad_input_gets_one_line(copy, tmp_path, cli, damage, source, named):
    damage(copy)
    command = cli("analyze", copy / source, "--out", tmp_path / "out", "--json")
    assert (command.status, command.out, command.err.count("\n")) == (1, "", 1)
    assert named in command.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("signs", "expected"), [([], TABLE_1[:2]), (["1H offset"], [[], []])])
def test_a_set_run_by_hand(tmp_path, no_report, signs, expected):
    experiment = labctl.Experiment(case=[{"w": -1, "cue": [-1, 0]}, {"w": -1, "cue": [1, 0]}])
    export = labctl.program(experiment, tmp_path / "set")
    for number, program in enumerate(export.programs, 1):
        assert (export.directory / "pp/user" / program.name).read_text() == program.text
        (directory := export.directory / f"nmr/{number}").mkdir(parents=True)
        make_console(reversed=signs).acquire_data_set(program, directory, np.random.default_rng(number))
    assert get_patterns(labctl.analyze(export.directory, tmp_path / "out")) == expected

    for old, new in (("11", "spare"), ("13", "11"), ("spare", "13")):
        (export.directory / "nmr" / old).rename(export.directory / "nmr" / new)
    with pytest.raises(InputError, match=r"11 was run with lc_case02_1h.* is named for lc_case01_1h"):
        labctl.analyze(export.directory, tmp_path / "swapped")


def test_the_sheet_has_powers_only_for_a_real_probe(tmp_path):
    virtual = Setup.resolve(labctl.Experiment())
    manual = Setup.model_validate(
        virtual.model_dump()
        | {"instrument": virtual.instrument.model_dump(include={"1H", "13C", "limits"}) | {"kind": "manual"}}
    )
    simulated, real = (
        (labctl.program(setup, tmp_path / name).directory / "parameters.md").read_text()
        for name, setup in (("a", virtual), ("b", manual))
    )
    assert "NOT FOR HARDWARE" in simulated
    assert not re.search(r"\d W\b", simulated)
    assert "| PLW 1 | 20 W |" in real
    assert "0.011405 W" in real
