from typing import Annotated

import typer

from labctl.cli.output import JsonFlag
from labctl.cli.runs import (
    DryRunFlag,
    ExperimentArgument,
    OutOption,
    SeedOption,
    print_dry_run,
    print_result,
    show_progress,
)
from labctl.reservation import reserve_directory


def run(
    experiment: ExperimentArgument,
    out: OutOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run that was begun in --out.")] = False,
    seed: SeedOption = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run an experiment on its instrument, and classify the results.

    \b
    Examples:
      labctl run data/experiments/paper.toml --dry-run
      labctl run data/experiments/paper.toml --out monday
      labctl run data/experiments/paper.toml --out monday --resume
    """
    if resume and out is None:
        raise typer.BadParameter("it needs --out, the directory of the run to finish", param_hint="--resume")
    with reserve_directory(None if dry_run else out, resume=resume), show_progress() as listener:
        from labctl.protocols import recognition

        if dry_run:
            print_dry_run(recognition.dry_run(experiment, listener=listener), as_json)
            return
        result = recognition.run(experiment, out, seed=seed, resume=resume, listener=listener)
    print_result(result, as_json)
