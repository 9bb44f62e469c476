"""Results as tables in Python: a pandas frame, or HTML for a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def make_frame(data: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> DataFrame:
    """Return a pandas frame of `data`, which is a list of rows or a mapping of columns."""
    try:
        from pandas import DataFrame
    except ModuleNotFoundError:
        raise ModuleNotFoundError("to_frame() needs pandas; install it with: pip install pandas") from None
    return DataFrame(data)


def format_html_table(rows: Sequence[Mapping[str, Any]], caption: str = "") -> str:
    """Return `rows` as an HTML table under `caption`, with a column for each key. All text is escaped.

    >>> format_html_table([{"a<b": 1 / 3}])
    '<table><thead><tr><th>a&lt;b</th></tr></thead><tbody><tr><td>0.333333</td></tr></tbody></table>'
    """
    names = list(dict.fromkeys(name for row in rows for name in row))
    header = "".join(f"<th>{escape(str(name))}</th>" for name in names)
    cells = ("".join(f"<td>{escape(_format_cell(row.get(name)))}</td>" for name in names) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    return f"<table>{title}<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def _format_cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_cell, value))
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
