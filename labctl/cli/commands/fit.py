"""`labctl fit`: the doublets or multiplets in each signal, or a series' constant."""

import json
import re
import shutil
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from labctl.cli.output import JsonFlag, print_warning, show_progress_bar

if TYPE_CHECKING:
    from analysis.fitting.table import FitKind


class SeriesKind(StrEnum):
    t1 = "t1"
    t2 = "t2"
    nutation = "nutation"


def fit(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Data sets, archives, or directories of many.")],
    j_hz: Annotated[
        float | None, typer.Option("--j", metavar="HZ", help="Fit a doublet with signed lines, from this splitting.")
    ] = None,
    multiplet: Annotated[
        list[str] | None,
        typer.Option(metavar="auto|s|d|t|q|dd|...", help="Fit this pattern. Give it once, or once for each --near."),
    ] = None,
    near_ppm: Annotated[
        list[float] | None,
        typer.Option("--near", metavar="PPM...", help="About where the centre or the line is. Each gives an entry."),
    ] = None,
    range_ppm: Annotated[
        tuple[float, float] | None,
        typer.Option("--range", metavar="PPM PPM", help="The region of one multiplet, in place of --near."),
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="The thermal spectrum, which gives each line its phase, and the scale.")
    ] = None,
    series: Annotated[
        SeriesKind | None, typer.Option(case_sensitive=False, help="Fit this constant to the rows.")
    ] = None,
    times: Annotated[
        str | None,
        typer.Option(metavar="S,S,...", help="The delays or pulse lengths of the rows or one-row data sets."),
    ] = None,
    mhz: Annotated[float | None, typer.Option(help="The frequency, for a file that does not state it.")] = None,
    reverse: Annotated[
        bool | None, typer.Option(help="Mirror the axis, or don't. A FID of an unknown vendor needs one of the two.")
    ] = None,
    out: Annotated[
        list[Path] | None, typer.Option(help="Also write a .csv table, or a .png, .svg or .pdf plot. Repeatable.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that labctl did not write.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit doublets or multiplets, or T1, T2 or nutation to a series.

    Amplitudes are areas per scan; a doublet's left line is that at higher ppm. Errors are 1 sigma.

    \b
    Examples:
      labctl fit nmr/12 nmr/13 --j 195 --reference nmr/1 --out fits.png
      labctl fit nmr/30 --multiplet auto --near 7.25 --near 7.03
      labctl fit nmr/20 --series t1 --near 8.4
    """
    from analysis.errors import DataError
    from analysis.fitting import Failure, fit_files
    from analysis.fitting.batch import validate_options
    from analysis.fitting.output import MAX_PANEL_COUNT, open_outputs
    from analysis.fitting.table import format_table_header, format_table_row

    if near_ppm:  # In `--near 7.25 7.03`, the parser takes the second shift for a path.
        further = [path for path in paths[1:] if re.fullmatch(r"\d+\.\d+", str(path)) and not path.exists()]
        paths, near_ppm = (
            [path for path in paths if path not in further],
            near_ppm + [float(str(path)) for path in further],
        )
    options: dict[str, Any] = {
        "near_ppm": near_ppm,
        "range_ppm": range_ppm,
        "multiplet": multiplet,
        "reference": reference,
        "series": series and series.value,
        "times_s": None if times is None else _parse_times_s(times),
    }
    try:
        validate_options(j_hz, **options)
    except DataError as error:
        raise typer.BadParameter(str(error)) from None

    kind, counts = cast("FitKind", "multiplet" if multiplet else options["series"]), Counter[str]()
    output_paths = {path.resolve() for path in out or []}  # An earlier table may lie among the data.
    warnings: list[str] = []
    outputs = open_outputs(out or [], kind, force, [*paths, *filter(None, [reference])])
    # The report waits on disk until the progress bar is gone, so memory stays flat.
    with TemporaryFile("w+", encoding="utf-8", errors="backslashreplace") as report:
        with show_progress_bar("Fitting") as progress, outputs as write_entry:
            entries = fit_files(
                paths, j_hz, mhz=mhz, reverse=reverse, progress=progress, warn=warnings.append, **options
            )
            noted_source = None
            for entry in entries:
                if isinstance(entry, Failure) and Path(entry.source).resolve() in output_paths:
                    continue
                write_entry(entry)
                if as_json:
                    report.write(", " * bool(counts) + json.dumps(entry.to_json(), allow_nan=False))
                if isinstance(entry, Failure):
                    print_warning(entry.error)
                    counts["failed"] += 1
                    continue
                if not as_json:
                    report.write(format_table_row(entry) + "\n")
                for note in entry.notes if entry.source != noted_source else ():
                    print_warning(f"{entry.source}: {note}")
                noted_source = entry.source
                counts["doubtful" if entry.problem else "good"] += 1
        fit_count = counts["good"] + counts["doubtful"]
        if as_json or fit_count:
            sys.stdout.write("[" if as_json else format_table_header(kind) + "\n")
            report.seek(0)
            shutil.copyfileobj(report, sys.stdout)
            sys.stdout.write("]\n" if as_json else "")
    if fit_count and kind is None and not reference:
        warnings.append("with no --reference the overall sign is arbitrary: the stronger line is shown as positive")
    if counts["doubtful"]:
        warnings.append(f"{counts['doubtful']} of {fit_count} fits can't be trusted; each says why")
    if fit_count > MAX_PANEL_COUNT and any(path.suffix.lower() != ".csv" for path in out or []):
        warnings.append(f"the plot shows the first {MAX_PANEL_COUNT} of {fit_count} fits")
    for warning in warnings:
        print_warning(warning)
    raise typer.Exit(1 if counts["failed"] else 0)


def _parse_times_s(times: str) -> list[float]:
    try:
        return [float(time) for time in times.strip(", ").split(",")]
    except ValueError:
        message = f"{times!r} is not a list of seconds with commas between, such as 0.1,0.5,2,10"
        raise typer.BadParameter(message, param_hint="--times") from None
