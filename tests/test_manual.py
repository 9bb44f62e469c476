"""The manual's examples run, its commands' options exist, and its links lead somewhere."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

from labctl.cli import app
from labctl.settings.experiment import Experiment
from labctl.settings.measurements import Measurements
from labctl.settings.sample import Sample

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.M | re.S)


def find_commands(page):
    """The commands shown after a prompt, except the one that never ends."""
    return re.findall(r"^\$ labctl (?!serve)(.*)", "".join(find_code_blocks(page, "console")), re.M)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "python")])
def test_the_python_examples_run(page, clone):
    exec("\n".join(find_code_blocks(page, "python")), {})


@pytest.mark.parametrize("page", [page for page in PAGES if find_commands(page)])
def test_the_commands_run(page, clone, cli):
    for name, text in re.findall(r"Save this as `(.*?)`.*?```toml\n(.*?)```", PAGES[page].read_text("utf-8"), re.S):
        Path(name).write_text(text, encoding="utf-8")
    for line in find_commands(page):
        result = cli(*shlex.split(line))
        assert result.status == 0, f"{line}: {result.err}"


def test_the_settings_examples_are_valid():
    examples = [*zip((Experiment, Sample), find_code_blocks("files.md", "toml"), strict=False)]
    examples.append((Measurements, find_code_blocks("classification.md", "toml")[0]))
    for model, text in examples:
        assert model.from_table(tomllib.loads(text), "files.md")


@pytest.mark.parametrize("page", PAGES)
def test_every_option_that_is_named_exists(page):
    for line in re.findall(r"(?:^|`|\$ )labctl ([a-z]+ [^`#\n]*--[a-z][^`#\n]*)", PAGES[page].read_text("utf-8"), re.M):
        command, words = typer.main.get_command(app), line.split()
        while hasattr(command, "commands") and words[0] in command.commands:
            command = command.commands[words.pop(0)]
        known = {"--help"}.union(*(parameter.opts for parameter in command.params))
        assert hasattr(command, "commands") or set(re.findall(r"--[a-z][\w-]*", line)) <= known, line


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        target = PAGES[page].parent / (name or page)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
