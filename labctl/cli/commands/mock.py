import signal
import time
from contextlib import AbstractContextManager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labctl.cli.output import JsonFlag, print_json

if TYPE_CHECKING:
    from labctl.settings.instruments.virtual import HardwareImperfections

mock = typer.Typer(help="Serve a mock instrument, until Ctrl-C.", no_args_is_help=True)

OutOption = Annotated[
    Path, typer.Option(metavar="DIR", help="The mock's directory. It writes DIR/instrument.toml once ready.")
]
DetuneOption = Annotated[
    int | None, typer.Option(metavar="SEED", min=0, help="Add hidden, seeded errors of pulses, carriers and signs.")
]
SampleOption = Annotated[
    str,
    typer.Option(
        "--sample",
        metavar="NAME",
        help="The sample, built in or a file. The mock has a channel for each of its isotopes.",
    ),
]
ReversedOption = Annotated[
    list[str] | None,
    typer.Option("--reversed", metavar="SIGN", help='Reverse only these signs, such as "13C offset".'),
]
FaultOption = Annotated[
    list[str] | None, typer.Option("--fault", metavar="NAME", help="Inject this fault. May be repeated.")
]


class TopSpinRoute(StrEnum):
    api = "api"
    script = "script"


class TopSpinVersion(StrEnum):
    v4_3 = "4.3"
    v3_6 = "3.6"


@mock.command("topspin")
def serve_topspin(
    out: OutOption,
    route: Annotated[TopSpinRoute, typer.Option(help="The Python API of TopSpin 4, or job files.")] = TopSpinRoute.api,
    version: Annotated[
        TopSpinVersion, typer.Option(help="The TopSpin whose logs and files it writes.")
    ] = TopSpinVersion.v4_3,
    script: Annotated[
        Path | None, typer.Option("--xpy", metavar="SCRIPT", help="Run a labctl_batch.py instead of serving.")
    ] = None,
    detune: DetuneOption = None,
    sample: SampleOption = "formate",
    signs: ReversedOption = None,
    faults: FaultOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a Bruker console that plays the installed programs on simulated spins.

    Faults: early-return, dropped-parameter, refused-parameter, edited, faulty-program, halted, stopped, overflow,
    late-reply, cut-connection, full-disk, late-status. NAME affects the first acquisition, and NAME@N the Nth.

    \b
    Examples:
      labctl mock topspin --out rehearsal --detune 1
      labctl mock topspin --out rehearsal --xpy programs/labctl_batch.py
    """
    from labctl.instruments.mocks.topspin import MockTopSpin

    console = MockTopSpin(
        out,
        _make_imperfections(detune, signs),
        route=route.value,
        version=version.value,
        sample=sample,
        faults=faults or (),
        seed=detune or 0,
    )
    if not script:
        _serve_until_interrupted(console.run_server(), sample, as_json)
    elif as_json:
        print_json({"messages": console.run_script(script)})
    else:
        print(*console.run_script(script), sep="\n")


@mock.command("visa")
def serve_visa(
    out: OutOption,
    detune: DetuneOption = None,
    sample: SampleOption = "formate",
    signs: ReversedOption = None,
    faults: FaultOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a generator and a scope that play the uploaded samples on simulated spins.

    Faults: late-reply, no-reply, cut-block, cut-connection, dropped-parameter, no-trigger, stopped, hole, clipping,
    wrong-model, lost-reference. NAME affects the first matching command, and NAME@N the Nth.

    \b
    Example:
      labctl mock visa --out rehearsal --detune 1
    """
    from labctl.instruments.mocks.visa import mock_visa

    _serve_until_interrupted(
        mock_visa(out, _make_imperfections(detune, signs), sample=sample, faults=faults or (), seed=detune or 0),
        sample,
        as_json,
    )


@mock.command("spinq")
def serve_spinq(
    out: OutOption,
    detune: DetuneOption = None,
    sample: SampleOption = "dimethyl phosphite",
    signs: ReversedOption = None,
    faults: FaultOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve a SpinQ Gemini Lab that plays the submitted segments on simulated spins.

    Faults: busy-queue, short-curve, truncated-curve, repeated-curve, late-curve, missing-curve, cut-connection,
    refused, stopped, stalled, lost-lock. NAME affects the first task, and NAME@N the Nth.

    \b
    Example:
      labctl mock spinq --out rehearsal --detune 1
    """
    from labctl.instruments.mocks.spinq import mock_spinq

    _serve_until_interrupted(
        mock_spinq(out, _make_imperfections(detune, signs), sample=sample, faults=faults or (), seed=detune or 0),
        sample,
        as_json,
    )


def _make_imperfections(detune: int | None, signs: list[str] | None) -> HardwareImperfections:
    from labctl.instruments.mocks.detune import detuned
    from labctl.settings.instruments.virtual import HardwareImperfections

    table = {} if detune is None else detuned(detune).model_dump()
    return HardwareImperfections.from_table(table | ({"reversed": signs} if signs else {}), "--reversed")


def _serve_until_interrupted(server: AbstractContextManager[Path], sample: str, as_json: bool) -> None:
    """Run `server`, which yields its instrument file, until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), server as path:
        if as_json:
            print_json({"instrument": str(path)})
        else:
            print(f'Serving until Ctrl-C. In another terminal, start with: labctl check "{path}" --sample "{sample}"')
        print(end="", flush=True)
        while True:
            time.sleep(1)
