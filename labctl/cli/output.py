"""Results go to standard output; progress and warnings go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))  # Users' names are text, never markup.
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_warning(message: str, cause: BaseException | None = None) -> None:
    """Print one line, with any advice that was added to `cause` on its way up."""
    print("labctl:", ". ".join([message, *getattr(cause, "__notes__", ())]), file=sys.stderr)


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Yield a function of (done, total) and perhaps a new title, which moves a bar that only a terminal shows."""
    if not sys.stderr.isatty():
        yield lambda done, total, doing=title: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total, doing=title: bar.update(task, completed=done, total=total, description=escape(doing))
