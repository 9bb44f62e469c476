"""Every message in the source that names a command-line option, as the page rewords it."""

import ast
import re
from pathlib import Path

import analysis
import labctl
from tests.labctl.service.page.browsing import open_view

OPTION = re.compile(r"(?<![\w+?-])--[a-z]{2}")
REWORD = "async messages => messages.map((await import('/page/messages.js')).formatMessage)"


def list_messages():
    directories = [
        Path(analysis.__file__).parent,
        *(Path(labctl.__file__).with_name(name) for name in ("memory", "protocols", "settings")),
    ]
    nodes = (
        node
        for directory in directories
        for path in directory.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    )
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [f"data: {text}" for text in strings if OPTION.search(text) and "`" not in text and "\n" not in text]


def test_no_message_keeps_an_option(page, service):
    open_view(page, service, "recall")
    messages = list_messages()
    assert len(messages) > 20
    assert [text for text in page.evaluate(REWORD, messages) if OPTION.search(text)] == []


def test_keys_become_labels_but_names_and_patterns_stay(page, service):
    expected = {
        "request: sample.1H: t2_s = 9 exceeds twice t1_s = 2": "sample.1H: “T2” = 9 exceeds twice “T1” = 2",
        'it allows long_pulse_hz = 1000. Set ramp = "tuned"': "it allows long pulse (Hz) = 1000. Set “Ramp” to tuned",
        "t1_s.csv: write ++--?? or --++; see ref_1h/j_hz": "t1_s.csv: write ++--?? or --++; see ref_1h/j_hz",
        "run/measurements.toml: sample.j_hz is missing": "run/measurements.toml: sample.j_hz is missing",
    }
    open_view(page, service, "recall")
    assert page.evaluate(REWORD, list(expected)) == list(expected.values())
