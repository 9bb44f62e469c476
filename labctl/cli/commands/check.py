from typing import Annotated

import typer

from labctl.cli.output import JsonFlag, print_json


def check(
    instrument: Annotated[str, typer.Argument(metavar="INSTRUMENT.toml", help='An instrument file, or "virtual".')],
    sample: Annotated[
        str | None, typer.Option(metavar="NAME", help="Built in, or a sample file. Default: a built-in one that fits.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Test an instrument's connection and limits, without rf.

    \b
    Example:
      labctl check rehearsal/instrument.toml
    """
    from labctl.instruments.check import check_instrument

    result = check_instrument(instrument, sample)
    if as_json:
        print_json(result.to_json())
    else:
        print(result)
