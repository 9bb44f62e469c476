"""Text files: decoding, and the lines and cells of a numeric table as people, programs and spreadsheets save it."""

import csv
import re
from pathlib import Path

from analysis.readers.files import MAX_PARAMETER_BYTES, read_bytes

# An empty row or a comment, but not a spreadsheet's #N/A or #REF!, which must not hide its row.
_NON_DATA_LINE = re.compile(r'[\s,;|"]*+($|#(?!N/A|[A-Z/0]+[!?]))')
_SPACE_SEPARATED_NUMBERS = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?(\s+[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?)+")


def decode_text(raw: bytes) -> str:
    """Return `raw` as text, from UTF-8, UTF-16 with a byte-order mark, or an 8-bit Western encoding."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(raw, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def read_text(path: Path, max_bytes: int = MAX_PARAMETER_BYTES) -> str:
    """Return the text of the file at `path`, which may hold at most `max_bytes`."""
    return decode_text(read_bytes(path, max_bytes))


def split_lines(text: str) -> list[str]:
    """Split `text` at LF, CR LF and CR only: `str.splitlines` also splits at control characters within a title."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def list_data_lines(text: str) -> dict[int, str]:
    """Return the lines of `text` by line number, from 1, without empty rows and comments, and with ASCII minus signs.

    >>> list_data_lines("# title\\n;;\\n1;−2")
    {3: '1;-2'}
    """
    lines = split_lines(text.replace("−", "-").replace("–", "-"))
    return {number: line for number, line in enumerate(lines, 1) if not _NON_DATA_LINE.match(line)}


def detect_separator(line: str) -> str:
    """Return the character between the cells of `line`. A space stands for any run of white space."""
    unquoted = re.sub(r'"[^"]*"', "0", line).strip()
    if separator := next((mark for mark in ";\t|" if mark in unquoted), None):
        return separator
    return " " if "," not in unquoted or _SPACE_SEPARATED_NUMBERS.fullmatch(unquoted) else ","


def replace_decimal_commas(line: str, separator: str) -> str:
    """Return `line` with a point for each comma that does not separate its cells."""
    if separator != ",":
        return line.replace(",", ".")
    return re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace(",", "."), line) if '"' in line else line


def split_cells(line: str, separator: str | None = None) -> list[str]:
    """Return the cells of `line`, unquoted and with decimal points. `separator` defaults to the detected one.

    >>> split_cells("0,5; -2"), split_cells('"0,5",-2'), split_cells("0,5  -2")
    (['0.5', '-2'], ['0.5', '-2'], ['0.5', '-2'])
    """
    separator = separator or detect_separator(line)
    line = replace_decimal_commas(line, separator)
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    is_quoted = '"' in line and len(line) <= csv.field_size_limit()
    cells = next(csv.reader([line], delimiter=separator)) if is_quoted else line.split(separator)
    return [cell.strip().strip('"') for cell in cells]
