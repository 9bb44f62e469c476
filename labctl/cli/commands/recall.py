import os
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli.output import JsonFlag, print_json, print_warning, show_progress_bar
from labctl.errors import InputError
from labctl.memory.options import Coding, Driver, Model, PictureName, Rule, ScheduleKind, parse_image_size


def recall(
    memory: Annotated[
        Path, typer.Argument(help="Text file with a pattern on each line, .npy array, or image directory.")
    ],
    cue: Annotated[str, typer.Option(help="A line such as -+-? (? is unknown), or a file or directory of cues.")],
    model: Annotated[
        Model | None, typer.Option(help="[default: holographic for images and analogue values, else adiabatic]")
    ] = None,
    rule: Annotated[
        Rule | None, typer.Option("--memory", help="How to store.  [default: hebb; projection for images, sequences]")
    ] = None,
    driver: Annotated[Driver | None, typer.Option(help="The anneal's H_i.  [default: transverse]")] = None,
    gamma: Annotated[float | None, typer.Option(help="The weight of the cue.  [default: to suit the memory]")] = None,
    time: Annotated[float | None, typer.Option(help="The anneal's length.  [default: until it converges]")] = None,
    field: Annotated[
        float | None, typer.Option(help="The driver's initial strength.  [default: to suit the time]")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="More steps than convergence needs.")] = None,
    schedule: Annotated[
        ScheduleKind | None, typer.Option(help="optimal is slow where the gap is small.  [default: linear]")
    ] = None,
    dephasing: Annotated[
        float | None, typer.Option(metavar="RATE", help="Each neuron's 1/T2 in the anneal, for up to 10 neurons.")
    ] = None,
    sequence: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Store the patterns as a cycle, and recall K steps.")
    ] = None,
    coding: Annotated[Coding | None, typer.Option(help="Of the holographic waves.  [default: amplitude]")] = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="How many results to list.")] = 5,
    shots: Annotated[int | None, typer.Option(min=1, help="Also measure the state this many times.")] = None,
    spectrum: Annotated[bool, typer.Option("--spectrum", help="Also find the levels and the minimum gap.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the shots and the Hopfield network.")] = 0,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Scale every image to this size.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")] = None,
    picture: Annotated[PictureName, typer.Option(help="What --plot draws.")] = "answer",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write what was recalled: .png or .npy.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that labctl did not write.")] = False,
    max_seconds: Annotated[float, typer.Option(min=0, help="Refuse or stop a longer job.")] = 3600,
    as_json: JsonFlag = False,
) -> None:
    """Store patterns or images, and recall one from a damaged cue.

    \b
    Examples:
      labctl recall data/patterns/letters --cue data/patterns/damaged.png --plot recall.png
      labctl recall data/patterns/appendix-a.txt --cue ----- --memory similarity --model ground
      labctl recall data/patterns/stripes.txt --cue "++++--??????????" --shots 100
      labctl recall data/patterns/letters --cue data/patterns/damaged.png --sequence 3
    """
    from analysis.output import save_figure, validate_output
    from labctl.memory import Limits, recall

    _check_suffix(plot, "--plot", (".png", ".svg", ".pdf"))
    _check_suffix(out, "--out", (".png", ".npy"))
    if plot and out and plot.resolve() == out.resolve():
        raise typer.BadParameter("--plot and --out name the same file", param_hint="--out")
    for path in filter(None, (plot, out)):
        validate_output(path, force=force, inputs=_list_inputs(memory, cue))
    try:
        image_size = parse_image_size(size)
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint="--size") from None
    with show_progress_bar("Recalling") as progress:
        result = recall(
            memory,
            cue,
            model=model,
            rule=rule,
            driver=driver,
            gamma=gamma,
            time=time,
            field=field,
            steps=steps,
            schedule=schedule,
            dephasing=dephasing,
            sequence=sequence,
            coding=coding,
            top=top,
            shots=shots,
            spectrum=spectrum or (plot is not None and picture == "spectrum"),
            seed=seed,
            size=image_size,
            limits=Limits(seconds=max_seconds),
            progress=progress,
        )
    for note in result.notes:
        print_warning(note)
    if as_json:
        print_json(result.to_json())
    else:
        print(result.format_table())
    if out:
        result.save(out, force)
    if plot:
        save_figure(result.plot(picture), plot, force=force, dpi=110)


def _check_suffix(path: Path | None, option: str, suffixes: tuple[str, ...]) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise typer.BadParameter(f"the name must end in {' or '.join(suffixes)}", param_hint=option)


def _list_inputs(*sources: str | Path) -> list[Path]:
    paths = [Path(source) for source in sources if os.path.exists(source)]  # noqa: PTH110 (a typed cue may be long)
    return [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
