"""The numeric columns of a text table, with their names."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.errors import DataError
from analysis.readers.discovery import UNSUPPORTED_FORMAT
from analysis.readers.text import detect_separator, list_data_lines, replace_decimal_commas, split_cells, split_lines

_MAX_LINE_COUNT = 1_100_000
_MAX_TITLE_LINE_COUNT = 1000
_MAX_LINE_LENGTH = 10_000  # Characters of a line that are searched for columns.
_UNIT = re.compile(r"[(\[].*[)\]]|ppm|hz|[mµμu]?s|[mµμu]?v|a\.? ?u\.?|arb.*|counts?|-?", re.IGNORECASE)


class NumericTable(NamedTuple):
    """Rows × numeric columns. A column without a header has the name ""."""

    names: list[str]
    values: NDArray[np.float64]
    line_numbers: list[int]  # Of each row, from 1.


def parse_numeric_table(text: str, path: Path) -> NumericTable:
    """Return the table of two or more numeric columns in `text`, the contents of `path`, without its titles."""
    if (line_count := max(text.count("\n"), text.count("\r"))) > _MAX_LINE_COUNT:
        raise DataError(f"{path}: {line_count:,} lines exceed the limit of {_MAX_LINE_COUNT:,}")
    lines = list_data_lines(text)
    line_numbers, rows = list(lines), list(lines.values())
    probes = [row[:_MAX_LINE_LENGTH] for row in rows[len(rows) // 2 :: len(rows) // 16 + 1]]  # Well below any title.
    separator = detect_separator(probes[0] if probes else "")
    columns = sorted({i for row in probes for i, cell in enumerate(split_cells(row, separator)) if _is_number(cell)})

    def is_data_row(row: str) -> bool:
        """A row that is mostly numbers is data, even if it is corrupt, and never a title."""
        cells = split_cells(row[:_MAX_LINE_LENGTH], separator)
        count = sum(_is_number(cells[i]) for i in columns if i < len(cells))
        return count == len(columns) or (
            count > len(columns) / 2 and len(cells) <= len(split_cells(probes[0], separator))
        )

    first = next((i for i, row in enumerate(rows[:_MAX_TITLE_LINE_COUNT]) if is_data_row(row)), None)
    if first is None or len(columns) < 2:
        raise DataError(f"{path}: {UNSUPPORTED_FORMAT}")
    rows, line_numbers = rows[first:], line_numbers[first:]
    values = _parse_rows(path, rows, line_numbers, separator, columns)
    names = _parse_names(split_lines(text)[: line_numbers[0] - 1], separator)
    return NumericTable([names[i] if i < len(names) else "" for i in columns], values, line_numbers)


def _parse_names(title_lines: list[str], separator: str) -> list[str]:
    """Return the cells of the last title line. A line of units, as Origin writes, is joined to the names above it."""
    lines = [line[:_MAX_LINE_LENGTH].lstrip("# ") for line in title_lines if line.strip(' \t,;|"')]
    above, last = (split_cells(re.sub(r"\s(?=[(\[])", "", line), separator) for line in ["", "", *lines][-2:])
    is_units_line = len(above) == len(last) and all(_UNIT.fullmatch(cell) for cell in last)
    return [f"{name} {unit}" for name, unit in zip(above, last, strict=True)] if is_units_line else last


def _parse_rows(path: Path, rows: list[str], line_numbers: list[int], separator: str, columns: list[int]) -> NDArray:
    normalized = [replace_decimal_commas(row, separator) for row in rows]
    try:
        delimiter = separator.strip(" ") or None
        values = np.loadtxt(normalized, delimiter=delimiter, quotechar='"', comments=None, usecols=columns, ndmin=2)
    except ValueError:
        index = next((i for i, row in enumerate(rows) if not _has_numbers(split_cells(row, separator), columns)), 0)
        raise DataError(
            f"{path}: line {line_numbers[index]} is {rows[index][:60]!r}; expected {len(columns)} numbers"
        ) from None
    for line_number, row, changed in zip(line_numbers, rows, normalized, strict=True):
        if row != changed and "." in row and _has_both_marks(row, separator, columns):
            raise DataError(
                f"{path}: line {line_number} has both points and commas in its numbers; save them without a "
                "thousands separator"
            )
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise DataError(f"{path}: line {line_numbers[is_finite.argmin()]} holds NaN or an infinite value")
    return values


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _has_numbers(cells: list[str], columns: list[int]) -> bool:
    return len(cells) > columns[-1] and all(_is_number(cells[i]) for i in columns)


def _has_both_marks(row: str, separator: str, columns: list[int]) -> bool:
    """Return whether the numbers of `row` contain points and commas, one of which must be grouping thousands."""
    cells = split_cells(row.replace(".", "·"), separator)
    return {"·", "."} <= set("".join(cell for i, cell in enumerate(cells) if i in columns))
