import subprocess
import sys
from pathlib import Path

import pytest

import labctl
from labctl.cli import app

COMMANDS = [command.name or command.callback.__name__ for command in app.registered_commands] + [
    f"{group.name} {command.name or command.callback.__name__}"
    for group in app.registered_groups
    for command in group.typer_instance.registered_commands
]


def run_python(*args, cwd):
    return subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True, check=False)


def test_starting_imports_nothing_heavy(tmp_path):
    code = "import sys, labctl.cli, labctl.errors; print(*sys.modules)"
    loaded = set(run_python("-c", code, cwd=tmp_path).stdout.split())
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "pydantic", "matplotlib", "nmrglue", "numba", "fastapi"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_json_and_an_example(cli, command):
    text = cli(*command.split(), "--help").out
    assert "--json" in text
    assert f"  labctl {command}" in text


def test_wrong_usage_exits_with_2(cli):
    assert cli("run", "experiment.toml", "--resume").status == 2


def test_a_users_own_analysis_module_is_named(tmp_path):
    (tmp_path / "analysis.py").write_text("raise SystemExit('it must not run')")
    result = run_python("-m", "labctl", "demo", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "analysis.py hides" in result.stderr


@pytest.mark.parametrize("name", labctl.__all__)
def test_the_everyday_functions_load_and_have_types(name):
    assert callable(getattr(labctl, name))
    assert f" import {name} as {name}\n" in Path(labctl.__file__).with_suffix(".pyi").read_text()


def test_no_summary_in_the_help_is_cut_short(cli):
    assert "...\n" not in cli("--help").out.partition("Commands:")[2]
