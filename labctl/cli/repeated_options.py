"""The refusal of an option that is given twice. The parser would otherwise keep the last value and drop the first."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption


class StrictGroup(TyperGroup):
    """A command group whose commands, at any depth, refuse a repeated option unless it collects a list."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        _reject_repeated_options(command, name, arguments, ctx)
        return name, command, arguments


def _reject_repeated_options(command: Any, name: str | None, arguments: list[str], parent: Any) -> None:
    context = command.context_class(command, info_name=name, parent=parent, **command.context_settings)
    context.resilient_parsing = True  # Other errors are reported by the real parse.
    _, remaining, parameters = command.make_parser(context).parse_args(list(arguments))
    for parameter, count in Counter(parameters).items():
        is_plain_flag = (
            getattr(parameter, "is_flag", False) and not parameter.secondary_opts
        )  # Repeating it loses nothing.
        if count > 1 and isinstance(parameter, TyperOption) and not parameter.multiple and not is_plain_flag:
            context.fail(
                f"{' / '.join(parameter.opts + parameter.secondary_opts)} is given {count} times; give it once"
            )
    if isinstance(command, TyperGroup) and remaining and (subcommand := command.get_command(context, remaining[0])):
        _reject_repeated_options(subcommand, remaining[0], remaining[1:], context)
