from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli.output import JsonFlag, print_json, print_table
from labctl.cli.runs import DryRunFlag, OutOption, SeedOption, print_dry_run, show_progress
from labctl.reservation import reserve_directory

if TYPE_CHECKING:
    from labctl.protocols.calibration import CalibrationResult


class PresetName(StrEnum):
    PAPER = "paper"
    FAST = "fast"


def calibrate(
    instrument: Annotated[Path | None, typer.Argument(metavar="INSTRUMENT.toml", show_default=False)] = None,
    sample: Annotated[
        str | None, typer.Option(metavar="NAME", help="In the magnet: built in, or a sample file.")
    ] = None,
    out: OutOption = None,
    preset: Annotated[
        PresetName | None,
        typer.Option(case_sensitive=False, help="fast: the least spectrometer time, with larger errors."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the calibration that was begun in --out.")] = False,
    measurements: Annotated[
        Path | None, typer.Option("--from", metavar="MEASUREMENTS.toml", help="Read what was run by hand.")
    ] = None,
    seed: SeedOption = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure shifts, couplings, pulses, T1, T2 and every sign.

    The result is stored beside the instrument file, and runs use it. For a manual instrument, --out gets the
    programs and a TopSpin script that runs them, and --from reads their results.

    \b
    Examples:
      labctl calibrate data/instruments/virtual.toml --sample formate
      labctl calibrate console.toml --sample chloroform.toml --preset fast --out monday
      labctl calibrate console.toml --sample chloroform.toml --out monday --resume
      labctl calibrate manual.toml --sample formate --out for-the-console
      labctl calibrate --from for-the-console/measurements.toml
    """
    if measurements and (dry_run or resume or preset):
        option = "--dry-run" if dry_run else "--resume" if resume else "--preset"
        raise typer.BadParameter("--from only evaluates data that has been acquired", param_hint=option)
    if not (measurements or (instrument and sample)):
        raise typer.BadParameter("give INSTRUMENT.toml and --sample, or --from")
    if resume and out is None:
        raise typer.BadParameter("it needs --out, the directory of the calibration to finish", param_hint="--resume")
    with reserve_directory(None if dry_run or measurements else out, resume=resume):
        from labctl.protocols import calibration
        from labctl.settings.instruments import load_instrument

        if measurements:
            _print_result(calibration.calibrate_from(measurements, out, instrument=instrument, sample=sample), as_json)
            return
        assert instrument and sample
        if dry_run:
            print_dry_run(calibration.dry_run(instrument, sample, preset=preset), as_json)
        elif out and not resume and load_instrument(instrument).kind == "manual":
            export = calibration.write_calibration_programs(instrument, sample, out, preset=preset)
            print_json(export.to_json()) if as_json else print(export)
        else:
            with show_progress() as listener:
                result = calibration.calibrate(
                    instrument, sample, out, seed=seed, preset=preset, resume=resume, listener=listener
                )
            _print_result(result, as_json)


def _print_result(result: CalibrationResult, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
        return
    for header, rows in result.list_tables():
        print_table(header, rows)
    print(*result.notes, f"Report: {result.report}", sep="\n")
