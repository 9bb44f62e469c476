"""Patterns as people type them, and as pandas, R and spreadsheets save them."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from analysis.readers.text import list_data_lines, split_cells
from labctl.errors import InputError
from labctl.memory.limits import Limits
from labctl.memory.patterns import LEADING_ZEROS_ADVICE, Notation, Patterns, convert_array

type Table = dict[int, list[str]]  # The cells of each line, by line number.

SYMBOLS = {"+": 1.0, "-": -1.0, "?": math.nan, "0": 0.0, "1": 1.0}
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "none", "null")
WORDS = dict.fromkeys(MISSING_WORDS, math.nan) | {"true": 1.0, "false": 0.0}
INDEX_HEADER = re.compile(r"|unnamed: 0|index|id|name|label|row", re.IGNORECASE)
TYPED_LINE = re.compile(r"(?:nan?|\de|[-+−–?\d\s.,;\[\]])*", re.IGNORECASE)
TRAILING_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # A spreadsheet's error value is no comment.
SIGN_STRING = re.compile(r"[?0]*[-+][-+?0]*")
BINARY_STRING = re.compile(r"[01?]{2,}")


def parse_patterns(text: str, source: str = "the text") -> Patterns:
    """Read a pattern from each line of `text`: `+-?+`, `0110`, or separated numbers. It never opens a file.

    Headers and an index column are skipped, with a note. Messages call the text `source`.

    >>> parse_patterns("+-?\\n0,5; 1; -2").values.tolist()
    [[1.0, -1.0, nan], [0.5, 1.0, -2.0]]
    """
    text = text.replace("[-]", "dimensionless")  # In a row of units, that is no neuron.
    lines = list_data_lines(re.sub(r"['\[\]]", "", text))
    table = {number: _split_line(line) for number, line in lines.items()}
    headers = _pop_headers(table)
    if not table:
        raise InputError(f"{source}: there is no pattern in it; write one on each line, such as +-+- or 1 -1 1 -1")
    notes = [f"{source}, line {number}: read as a header, and skipped" for number in headers]
    names: tuple[str, ...] = ()
    if _has_index_column(table, headers[max(headers)] if headers else [], lines[min(table)].startswith('"')):
        notes.append(f"{source}: the first column is read as the rows' index, and skipped")
        names = tuple(cells[0] for cells in table.values()) if _has_labels(table) else ()
        table = {number: cells[1:] or [""] for number, cells in table.items()}
    empty_margins = _strip_empty_columns(table)
    rows, notation = _parse_rows(table, source)
    patterns = convert_array(rows, source, Limits())
    return replace(patterns, names=names, notes=tuple(notes), notation=notation, empty_margins=empty_margins)


def _split_line(line: str) -> list[str]:
    line = TRAILING_COMMENT.sub("", line).replace("\xa0", " ").strip(" ")
    has_one_filled_cell = "\t" in line and not re.search(r"[\s,;|]", line.strip())
    return split_cells(line, "\t" if has_one_filled_cell else None) or [""]


def _parse_cell(cell: str) -> list[float]:
    """Return the points of one cell. Raise ValueError if it is no number, missing value or run of + - ?."""
    if cell.lower() in WORDS:
        return [WORDS[cell.lower()]]
    try:
        return [float(cell)] if cell.strip("+-?") else [SYMBOLS[symbol] for symbol in cell]
    except ValueError:
        raise ValueError(f"{cell[:20]!r} is not a number") from None


def _is_value(cell: str) -> bool:
    with suppress(ValueError):
        return bool(_parse_cell(cell))
    return bool(SIGN_STRING.fullmatch(cell) or BINARY_STRING.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha() and not _is_value(cell)


def _is_counter(cells: list[str], starts: tuple[int, ...] = (0, 1)) -> bool:
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in starts)


def _is_bipolar(cells: list[str]) -> bool:
    return all(_is_value(cell) and not re.search("[2-9]", cell) for cell in cells)


def _has_labels(table: Table) -> bool:
    return all(len(cells) > 1 and _is_word(cells[0]) for cells in table.values())


def _pop_headers(table: Table) -> Table:
    """Remove the leading titles, column names and column numbers from `table`, and return them."""
    headers, last_row = {}, table[max(table)] if table else []
    for number, cells in list(table.items()):
        if not (_is_text_header(cells, last_row) or (len(table) > 1 and _is_number_header(cells, last_row))):
            break
        headers[number] = table.pop(number)
    return headers


def _is_text_header(cells: list[str], last_row: list[str]) -> bool:
    """A header starts with a word, and half of its cells do. A row with a label or a typing error has only one."""
    filled = [cell for cell in cells if cell]
    word_count = sum(map(_is_word, filled))
    is_labelled_row = word_count == 1 and len(cells) == len(last_row) > 1 and _is_word(last_row[0]) and all(cells)
    return bool(filled) and _is_word(filled[0]) and 2 * word_count >= len(filled) and not is_labelled_row


def _is_number_header(cells: list[str], last_row: list[str]) -> bool:
    """pandas numbers unnamed columns from 0, after a cell for the index. R and people number them from 1."""
    starts = (0, 1) if _is_bipolar(last_row[1:]) else (0,)
    if INDEX_HEADER.fullmatch(cells[0]):
        return len(cells) > 1 and last_row[0] != "" and _is_counter(cells[1:], starts)
    return len(cells) > 2 and _is_counter(cells, starts)


def _has_index_column(table: Table, header: list[str], is_quoted: bool) -> bool:
    """Decide from the `header`, if any, and from the first cells. `is_quoted` is whether the first is in quotes."""
    first_cells, last_row = [cells[0] for cells in table.values()], table[max(table)]
    if len(header) == len(last_row) > 1 and INDEX_HEADER.fullmatch(header[0]):
        return True
    if _has_labels(table):
        return len(table) > 1 or bool(header)
    if len(last_row) < 2 or not _is_counter(first_cells):
        return False
    if is_quoted and len(header) == len(last_row) - 1:  # R's write.table gives the index no header.
        return True
    # A counter that has passed 1 is no column of neurons. Among analogue values it might be data.
    return int(first_cells[-1]) > 1 and all(_is_bipolar(cells[1:]) for cells in table.values())


def _strip_empty_columns(table: Table) -> tuple[int, int]:
    """Remove the columns at the left and right of `table` that are empty in every row, and return their counts."""
    rows = [cells for cells in table.values() if any(cells)] or [["?"]]
    start = min(next(index for index, cell in enumerate(cells) if cell) for cells in rows)
    stop = max(len(cells) - next(index for index, cell in enumerate(reversed(cells)) if cell) for cells in rows)
    right_count = max(0, min(map(len, rows)) - stop)
    table.update({number: cells[start:stop] for number, cells in table.items()})
    return start, right_count


def _parse_rows(table: Table, source: str) -> tuple[list[list[float]], Notation]:
    rows, notations = [], []
    for number, cells in table.items():
        try:
            row, notation = _parse_row(cells)
        except ValueError as error:
            raise InputError(f"{source}, line {number}: {error}; write + and -, or numbers") from None
        rows.append(row)
        notations.append(notation)
        if len(row) != len(rows[0]):
            lengths = f"{len(row)} points, but line {min(table)} has {len(rows[0])}"
            advice = LEADING_ZEROS_ADVICE if len(cells) == 1 and cells[0].isdigit() else ""
            raise InputError(f"{source}, line {number}: {lengths}; make them equally long{advice}")
    if "signs" not in notations:
        return rows, "binary" if "binary" in notations else "numbers"
    pairs = zip(rows, notations, strict=True)  # Beside + and -, a 0 is unknown, so binary rows become ±1.
    return [(2 * np.array(row) - 1).tolist() if notation == "binary" else row for row, notation in pairs], "signs"


def _parse_row(cells: list[str]) -> tuple[list[float], Notation]:
    if len(cells) == 1 and SIGN_STRING.fullmatch(cells[0]):
        return [SYMBOLS[symbol] for symbol in cells[0]], "signs"
    if len(cells) == 1 and BINARY_STRING.fullmatch(cells[0]):
        return [SYMBOLS[symbol] for symbol in cells[0]], "binary" if "1" in cells[0] else "numbers"
    with suppress(ValueError):
        return list(map(float, cells)), "numbers"
    row = [value for cell in cells for value in _parse_cell(cell)]
    if any(cell.lower() in ("true", "false") for cell in cells):
        return row, "binary"
    return row, "signs" if any(cell.strip("?") and not cell.strip("+-?") for cell in cells) else "numbers"
