"""Fits as rows of a CSV file and panels of a figure, collected one at a time."""

import csv
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from analysis.errors import DataError
from analysis.fitting.curves import POINT_COLUMNS, list_curve_columns
from analysis.fitting.doublet import DOUBLET_COLUMNS
from analysis.fitting.named_multiplet import MULTIPLET_COLUMNS
from analysis.fitting.result import Failure, FitResult
from analysis.fitting.table import FitKind
from analysis.output import FIGURE_SUFFIXES, save_figure, validate_output, write_output
from analysis.spreadsheet import escape_formula

type EntryWriter = Callable[[FitResult | Failure], None]

MAX_PANEL_COUNT = 12
CSV_SIGNATURE = r"path,(row|series),[a-z0-9_,]+,error\r?\n"


@contextmanager
def open_outputs(
    paths: Iterable[Path], kind: FitKind, force: bool = False, inputs: Sequence[Path] = ()
) -> Iterator[EntryWriter]:
    """Yield a function that adds an entry to the CSV files and figures at `paths`, which are written on exit.

    `kind` gives the table's columns. `force` and `inputs` are as in `write_output`; every path is checked first.
    """
    with ExitStack() as stack:
        writers = []
        for path in paths:
            is_table = path.suffix.lower() == ".csv"
            if not is_table and path.suffix.lower() not in FIGURE_SUFFIXES:
                raise DataError(f"{path}: fits are saved as .csv, .png, .svg or .pdf")
            validate_output(path, force=force, signature=CSV_SIGNATURE if is_table else None, inputs=inputs)
            output = _open_csv(path, _list_columns(kind), force) if is_table else _open_figure(path, force)
            writers.append(stack.enter_context(output))

        def write_entry(entry: FitResult | Failure) -> None:
            for writer in writers:
                writer(entry)

        yield write_entry


def _list_columns(kind: FitKind) -> list[str]:
    if kind is None or kind == "multiplet":
        return MULTIPLET_COLUMNS if kind else DOUBLET_COLUMNS
    return [*list_curve_columns(kind), *POINT_COLUMNS]


def _format_cell(value: object) -> object:
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else "; ".join(map(str, value))
    return escape_formula(value)


@contextmanager
def _open_csv(path: Path, columns: list[str], force: bool) -> Iterator[EntryWriter]:
    with TemporaryFile("w+", newline="", encoding="utf-8", errors="backslashreplace") as spool:
        writer = csv.DictWriter(spool, [*columns, "error"])
        writer.writeheader()
        has_fit = False

        def write_entry(entry: FitResult | Failure) -> None:
            nonlocal has_fit
            has_fit |= not isinstance(entry, Failure)
            writer.writerows({key: _format_cell(value) for key, value in row.items()} for row in entry.list_rows())

        yield write_entry
        if path.exists() and not has_fit:  # A mistyped input path must not erase the earlier table.
            return
        spool.seek(0)
        with (
            write_output(path, force=force, signature=CSV_SIGNATURE) as partial,
            partial.open("w", newline="", encoding="utf-8") as file,
        ):
            shutil.copyfileobj(spool, file)


@contextmanager
def _open_figure(path: Path, force: bool) -> Iterator[EntryWriter]:
    fits: list[FitResult] = []

    def add_entry(entry: FitResult | Failure) -> None:
        if not isinstance(entry, Failure) and len(fits) < MAX_PANEL_COUNT:
            fits.append(entry)

    yield add_entry
    if fits:
        from analysis.figures.fit import plot_fits

        save_figure(plot_fits(fits), path, force=force, dpi=130)
