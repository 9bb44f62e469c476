"""The measurements file of a plan."""

from collections.abc import Mapping, Sequence
from typing import Any

from labctl.protocols.recognition.plan import Plan
from labctl.reservation import SETTINGS_FILE
from labctl.settings.measurements import Measurements

MEASUREMENTS_FILE = "measurements.toml"


def make_measurements(
    plan: Plan, keys: Mapping[str, Any], case_tables: Sequence[Mapping[str, Any]], case_indices: range | None = None
) -> Measurements:
    """Return the measurements of `plan`, with `case_indices` or all cases.

    `keys` holds the controls' paths and any general keys, and `case_tables` the paths of the first cases.
    """
    setup, channels = plan.setup, plan.setup.config.channels
    cases = [
        {"name": case.title, "cue": case.cue, "cued": any(case.cue), **plan.scheme.describe_case(case)}
        | dict(case_tables[index] if index < len(case_tables) else {})
        for index in case_indices or range(len(setup.protocol.cases))
        for case in [setup.protocol.cases[index]]
    ]
    table: dict[str, Any] = {
        "sample": setup.sample,
        "settings": SETTINGS_FILE,
        "on_resonance": True,
        "offset_hz": {label: offset_hz for label, offset_hz in setup.offsets_hz.items() if offset_hz},
        "reverse": {label: True for label, spin in setup.sample.items() if channels[spin.isotope].receiver_sign < 0},
        **keys,
        "case": cases,
    }
    for key, values in plan.scheme.describe_controls().items():
        table[key] = table.get(key, {}) | values
    return Measurements.model_validate(table).bind_sample(setup.sample)
