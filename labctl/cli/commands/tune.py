from typing import Annotated

import typer

from labctl.cli.output import JsonFlag, print_json, print_table


def tune(
    sample: Annotated[str, typer.Option(metavar="NAME", help="Built in, or a sample file.")] = "formate",
    instrument: Annotated[str, typer.Option(metavar="FILE", help="Its limits and calibration apply.")] = "virtual",
    as_json: JsonFlag = False,
) -> None:
    """Optimise the ramp that ramp = "tuned" plays on a sample.

    \b
    Examples:
      labctl tune --sample formate
      labctl tune --sample "dimethyl phosphite" --instrument our-magnet.toml --json
    """
    from labctl.protocols import tuning

    result = tuning.tune(sample, instrument)
    if as_json:
        print_json(result.to_json())
    else:
        print_table(result.HEADER, result.format_rows())
        print(result, 'Set ramp = "tuned" in an experiment to play it; --json prints its steps.', sep="\n")
