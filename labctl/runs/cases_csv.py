"""A result's cases as a table for a spreadsheet."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from analysis.classify import format_patterns
from analysis.spreadsheet import escape_formula

TOMOGRAPHY_KEYS = ("overlap", "overlap_err", "coherence", "coherence_err", "purity", "purity_err", "superposition")


def flatten_case(case: Mapping[str, Any], labels: Sequence[str], *, simulated: bool | None) -> dict[str, Any]:
    """Return one row for `case`, the JSON of a case of the spins `labels`. In a state's name, m is −1 and p is +1."""
    states = list(map("".join, product("mp", repeat=len(labels))))
    row = {
        "name": case["name"],
        "w": case["w"],
        **_make_cells("cue_{}", labels, case["cue"]),
        "verdict": case["verdict"],
        "patterns": format_patterns(case["patterns"], " "),
        "reason": case["reason"],
        "scans": case["scans"],
        **_make_cells("population_{}", states, case["populations"]),
        "simulated": simulated,
        **_make_cells("population_{}_err", states, case.get("populations_err")),
        "most_likely": format_patterns(case.get("most_likely") or (), " "),
        **{key: case.get(key) for key in ("margin", "margin_required", "signal")},
        "notes": "; ".join(case.get("notes", ())),
    }
    for difference in case.get("population_differences") or ():
        name = "_minus_".join("".join("mp"[neuron > 0] for neuron in difference[key]) for key in ("of", "minus"))
        row |= {f"population_{name}": difference["value"], f"population_{name}_err": difference["err"]}
    for label, lines in case["lines"].items():
        if "left" in lines:
            row |= {f"{key}_{label}": lines[key] for key in ("left", "left_err", "right", "right_err")}
            continue
        for number, (amplitude, error) in enumerate(zip(lines["amplitudes"], lines["amplitudes_err"], strict=True), 1):
            row |= {f"line{number}_{label}": amplitude, f"line{number}_err_{label}": error}
    return row | {key: case["tomography"].get(key) for key in TOMOGRAPHY_KEYS if case.get("tomography")}


def format_cases_csv(cases: Sequence[Mapping[str, Any]], labels: Sequence[str], *, simulated: bool | None) -> str:
    """Return the CSV of `cases`, with the columns of `flatten_case`. Text stays text in a spreadsheet."""
    rows = [flatten_case(case, labels, simulated=simulated) for case in cases]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    table: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    for cells in table:
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def _make_cells(template: str, names: Sequence[str], values: Sequence[float] | None) -> dict[str, float | None]:
    return {template.format(name): values[index] if values else None for index, name in enumerate(names)}
