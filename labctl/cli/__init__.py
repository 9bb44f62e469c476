"""The command line: it parses, calls and prints."""

import io
import signal
import sys

import typer

from labctl.cli.commands.analyze import analyze
from labctl.cli.commands.calibrate import calibrate
from labctl.cli.commands.check import check
from labctl.cli.commands.compile import compile_command
from labctl.cli.commands.demo import demo
from labctl.cli.commands.fit import fit
from labctl.cli.commands.mock import mock
from labctl.cli.commands.program import program
from labctl.cli.commands.recall import recall
from labctl.cli.commands.run import run
from labctl.cli.commands.serve import serve
from labctl.cli.commands.spectrum import spectrum
from labctl.cli.commands.study import study
from labctl.cli.commands.tune import tune
from labctl.cli.output import print_warning
from labctl.cli.repeated_options import StrictGroup

app = typer.Typer(
    help="Pattern recognition on an NMR quantum computer. To begin, try: labctl demo",
    cls=StrictGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (demo, run, program, analyze, spectrum, fit, check, calibrate, tune, recall, serve):
    app.command()(command)
app.command("compile")(compile_command)
app.add_typer(mock, name="mock")
app.add_typer(study, name="study")


def main() -> None:
    """Run a command, and turn what a user can mend into one line and exit status 1."""
    from labctl.errors import USER_ERRORS, format_error

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A pipe on Windows can't take every symbol.
    # A closed terminal or a kill acts like Ctrl-C, which leaves the instrument stopped. Under nohup the run goes on.
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt_once)
    try:
        app()
    except USER_ERRORS as error:
        print_warning(format_error(error), error)
        sys.exit(1)


def _interrupt_once(number: int, frame: object) -> None:
    """A closed terminal sends its signal twice, and the second must not interrupt the stopping of the instrument."""
    signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt
