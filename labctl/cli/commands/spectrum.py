"""`labctl spectrum`: any vendor's data as processed spectra, with their peaks and integrals."""

from pathlib import Path
from typing import Annotated, Any

import typer

from labctl.cli.output import JsonFlag, print_json, print_warning, show_progress_bar


def spectrum(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="A data set, a file in it, or a directory or archive of sets."),
    ],
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A .csv, .jdx, .ft1, .png, .svg or .pdf file; {name} gives a file for each spectrum. Repeatable.",
        ),
    ] = None,
    mhz: Annotated[float | None, typer.Option(help="The frequency, for a file that does not state it.")] = None,
    reverse: Annotated[
        bool | None, typer.Option(help="Mirror the axis, or don't. A FID of an unknown vendor needs one of the two.")
    ] = None,
    broadening_hz: Annotated[
        float | None, typer.Option("--broadening", "--lb", metavar="HZ", help="Exponential line broadening.")
    ] = None,
    zero_fill: Annotated[
        int | None, typer.Option(min=1, metavar="FACTOR", help="Multiply the points; 1 is none.")
    ] = None,
    phase0_deg: Annotated[
        float | None, typer.Option("--phase", metavar="DEGREES", help="Zero-order phase, as Bruker's PHC0.")
    ] = None,
    phase1_deg: Annotated[
        float | None, typer.Option("--phase1", metavar="DEGREES", help="First-order phase, as Bruker's PHC1.")
    ] = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Subtract the baseline.")] = False,
    shift_reference_ppm: Annotated[
        tuple[float, float] | None,
        typer.Option(
            "--shift-reference", metavar="OBSERVED TRUE", help="Move the axis to give a known line its shift."
        ),
    ] = None,
    range_ppm: Annotated[
        tuple[float, float] | None, typer.Option("--range", metavar="PPM PPM", help="Keep only this part.")
    ] = None,
    peaks: Annotated[bool, typer.Option("--peaks", help="List the peaks: shift, height and width.")] = False,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, metavar="FRACTION", help="List the peaks above this fraction of the tallest.  [default: 0.01]"
        ),
    ] = None,
    integrate_ppm: Annotated[
        list[tuple[float, float]] | None,
        typer.Option("--integrate", metavar="PPM PPM", help="Integrate this range. Repeatable."),
    ] = None,
    row: Annotated[int | None, typer.Option(min=1, help="A series' row, from 1.  [default: the strongest]")] = None,
    all_rows: Annotated[bool, typer.Option("--all-rows", help="Process every row of a series.")] = False,
    overlay: Annotated[
        bool, typer.Option("--overlay/--stack", help="The layout of a figure of several spectra.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that labctl did not write.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn any vendor's data into spectra, peaks and integrals.

    The vendor's stored processing and referencing apply wherever no option replaces them.

    \b
    Examples:
      labctl spectrum nmr/12 --out formate.png --range 7 10
      labctl spectrum nmr/12 --baseline --peaks --integrate 7.8 8.1 --integrate 8.8 9.1
      labctl spectrum nmr --overlay --out all.pdf --out "export/{name}.jdx"
    """
    from analysis.processing import read_spectra
    from analysis.processing.writer import SpectrumWriter
    from analysis.readers import Unreadable

    entries: list[dict[str, Any]] = []
    summaries: list[str] = []
    warnings: list[str] = []
    errors: list[Exception] = []
    writer = SpectrumWriter(out or [], paths, layout="overlay" if overlay else "stack", force=force)
    with writer, show_progress_bar("Processing") as progress:
        results = read_spectra(
            paths,
            mhz=mhz,
            reverse=reverse,
            row=row and row - 1,
            all_rows=all_rows,
            broadening_hz=broadening_hz,
            zero_fill=zero_fill,
            phase0_deg=phase0_deg,
            phase1_deg=phase1_deg,
            range_ppm=range_ppm,
            baseline=baseline,
            shift_reference_ppm=shift_reference_ppm,
            peaks=peaks or threshold is not None,
            integrate_ppm=integrate_ppm or (),
            progress=progress,
            warn=warnings.append,
            **({} if threshold is None else {"threshold": threshold}),
        )
        for result in writer.write_all(results):
            if isinstance(result, Unreadable):
                entries.append({"path": result.source, "error": str(result.error)})
                errors.append(result.error)
            else:
                entries.append(result.to_json())
                summaries.append(str(result))

    is_single = len(entries) == 1
    if is_single and errors:
        raise errors[0]
    if as_json:
        print_json(entries[0] | {"out": str(writer.written[0]) if out else None} if is_single else entries)
        warnings += [
            note if is_single else f"{entry['path']}: {note}" for entry in entries for note in entry.get("notes", ())
        ]
    else:
        print(*summaries, *(f"Wrote {path}" for path in writer.written), sep="\n")
    for message in [*warnings, *map(str, errors)]:
        print_warning(message)
    if errors:
        raise typer.Exit(1)
