from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.output import JsonFlag
from labctl.cli.runs import OutOption, print_result


def analyze(
    source: Annotated[Path, typer.Argument(metavar="RUN_DIR|RUN.h5|MEASUREMENTS.toml", show_default=False)],
    out: OutOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn raw data into verdicts and a report, in a new directory.

    \b
    Examples:
      labctl analyze monday/run.h5
      labctl analyze measurements.toml --out result
    """
    from labctl.protocols import recognition

    print_result(recognition.analyze(source, out), as_json)
