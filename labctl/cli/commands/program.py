from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.output import JsonFlag, print_json
from labctl.cli.runs import ExperimentArgument


def program(
    experiment: ExperimentArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory.")],
    as_json: JsonFlag = False,
) -> None:
    """Write Bruker programs and their parameters, to run by hand.

    Powers are given only if the experiment names an instrument file of your own, such as a manual one.

    \b
    Example:
      labctl program data/experiments/paper.toml --out for-the-console
    """
    from labctl.protocols import recognition

    export = recognition.program(experiment, out)
    print_json(export.to_json()) if as_json else print(export)
