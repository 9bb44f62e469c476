from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.output import JsonFlag, print_json, print_table, show_progress_bar


def compile_command(
    experiment: Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml", help="An experiment with a memory.")],
    qasm: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each case's layers as OpenQASM 2.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files in DIR that labctl didn't write.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Compile a memory into pulses, and predict each case.

    The pulses are kept on disk, so a further cue or a run compiles nothing.

    \b
    Examples:
      labctl compile data/experiments/three_spins.toml
      labctl compile data/experiments/four_spins.toml --qasm circuits --json
    """
    from labctl.protocols.compilation import compile_memory

    with show_progress_bar("compiling") as progress:
        result = compile_memory(experiment, progress)
    paths = result.write_qasm(qasm, force=force) if qasm else []
    if as_json:
        print_json(result.to_json() | {"qasm": list(map(str, paths))})
        return
    print_table(result.HEADER, result.format_rows())
    print(result.format_summary())
    if paths:
        print(f"Wrote {len(paths)} OpenQASM files to {qasm}.")
