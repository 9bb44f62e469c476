"""Options and output that the commands which make a run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli.output import print_json, print_table, print_warning, show_progress_bar

if TYPE_CHECKING:
    from labctl.protocols.dry_run import DryRun
    from labctl.protocols.progress import Listener
    from labctl.runs.result import RunResult

OutOption = Annotated[Path | None, typer.Option(metavar="DIR", help="A new directory. [default: one in labctl-runs/]")]
SeedOption = Annotated[int | None, typer.Option(min=0, help="Makes the virtual spectrometer's noise repeatable.")]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Show what would be sent and for how long; send nothing.")]
ExperimentArgument = Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml", show_default=False)]


@contextmanager
def show_progress() -> Iterator[Listener]:
    try:
        with show_progress_bar("starting") as update_bar:
            yield lambda progress: update_bar(progress.done, progress.total, progress.doing)
    except KeyboardInterrupt as interrupt:
        print_warning("interrupted, and the acquisition is stopped", interrupt)
        raise


def print_dry_run(dry_run: DryRun, as_json: bool) -> None:
    if as_json:
        print_json(dry_run.to_json())
    else:
        print_table(dry_run.HEADER, dry_run.list_rows())
        print(dry_run)


def print_result(result: RunResult, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        print_table(result.HEADER, result.list_rows())
        print(*result.notes, f"Report: {result.report}", sep="\n")
