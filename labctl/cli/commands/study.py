from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labctl.cli.output import JsonFlag, print_json, show_progress_bar
from labctl.memory.options import Driver, Ensemble, Rule

if TYPE_CHECKING:
    from labctl.studies.sweep import Study

study = typer.Typer(help="Run a seeded sweep, and write its table and plot.", no_args_is_help=True)

Out = Annotated[Path, typer.Option(metavar="DIR", help="Directory for the CSV file and the plot.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing table and plot.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same table.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Local processes.  [default: one per core]")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")]
Memory = Annotated[Rule, typer.Option("--memory", help="How the patterns are stored.")]
Known = Annotated[float, typer.Option(min=0, max=1, help="The fraction of the cue that is known.")]
Noise = Annotated[float, typer.Option(min=0, max=1, help="The probability that a known neuron is wrong.")]
Gamma = Annotated[float | None, typer.Option(min=0, help="The weight of the cue.  [default: as in recall]")]
Sizes = Annotated[str, typer.Option(metavar="N,N,...", help="The sizes of the network.")]
Trials = Annotated[int, typer.Option(min=2, help="Random memories for each row.")]


@study.command()
def capacity(
    out: Out,
    neurons: Sizes = "16",
    patterns: Annotated[int | None, typer.Option(min=1, help="The highest load.  [default: half the neurons]")] = None,
    rule: Memory = "hebb",
    known: Known = 0.5,
    noise: Noise = 0.0,
    gamma: Gamma = None,
    time: Annotated[float, typer.Option(min=0.001, help="The anneal's length.")] = 60.0,
    trials: Trials = 50,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare recall against load for the quantum and the classical memories.

    \b
    Example:
      labctl study capacity --out capacity --memory storkey --noise 0.1
    """
    from labctl.studies.capacity import capacity as job

    sizes = _parse_list(neurons, int, "--neurons")
    memory = {"neurons": sizes, "patterns": patterns, "rule": rule, "known": known, "noise": noise, "gamma": gamma}
    _run_study(
        "capacity",
        job,
        out,
        force,
        as_json,
        **memory,
        time=time,
        trials=trials,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
    )


@study.command()
def gap(
    out: Out,
    neurons: Sizes = "4,6,8,10,12,14,16",
    patterns: Annotated[int, typer.Option(min=1, help="How many are stored.")] = 3,
    rule: Memory = "hebb",
    driver: Annotated[Driver, typer.Option(help="The anneal's H_i.")] = "transverse",
    known: Known = 0.5,
    noise: Noise = 0.0,
    gamma: Gamma = None,
    field: Annotated[float, typer.Option(help="The driver's initial strength.")] = 10.0,
    trials: Trials = 20,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure the minimum gap, and each schedule's time, against the size.

    \b
    Example:
      labctl study gap --out gap --memory projector --driver projector --neurons 10,100,1000
    """
    from labctl.studies.gap import gap as job

    sizes = _parse_list(neurons, int, "--neurons")
    memory = {"neurons": sizes, "patterns": patterns, "rule": rule, "known": known, "noise": noise, "gamma": gamma}
    anneal = {"driver": driver, "field": field}
    _run_study(
        "gap", job, out, force, as_json, **memory, **anneal, trials=trials, seed=seed, jobs=jobs, scheduler=scheduler
    )


@study.command()
def gamma(
    out: Out,
    neurons: Annotated[int, typer.Option(min=2, help="The size of the network.")] = 12,
    patterns: Annotated[int, typer.Option(min=1, help="How many are stored.")] = 1,
    rules: Annotated[str, typer.Option("--memory", metavar="RULE,...", help="How they are stored.")] = "hebb,projector",
    known: Known = 0.5,
    gammas: Annotated[str | None, typer.Option(metavar="G,G,...", help="[default: up to twice the bound]")] = None,
    trials: Trials = 200,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Sweep the cue's weight across Appendix B's bounds.

    \b
    Example:
      labctl study gamma --out gamma --memory projector --patterns 3
    """
    from labctl.studies.gamma import sweep_gamma as job

    memory = {"neurons": neurons, "patterns": patterns, "rules": _parse_list(rules, str, "--memory"), "known": known}
    memory["gammas"] = _parse_list(gammas, float, "--gammas") if gammas else None
    _run_study("gamma", job, out, force, as_json, **memory, trials=trials, seed=seed, jobs=jobs, scheduler=scheduler)


@study.command()
def holographic(
    out: Out,
    points: Annotated[int, typer.Option(min=2, help="The length N of a pattern.")] = 128,
    loads: Annotated[str | None, typer.Option(metavar="L,L,...", help="p / N.  [default: 0.125 to 8]")] = None,
    noises: Annotated[str | None, typer.Option(metavar="S,S,...", help="Over the rms.  [default: 0 to 6]")] = None,
    ensemble: Annotated[Ensemble, typer.Option(help="Encode the same values, or draw random waves.")] = "values",
    trials: Trials = 50,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare the holographic codings against load and noise.

    \b
    Example:
      labctl study holographic --out holographic --ensemble waves --noises 0,2,4
    """
    from labctl.studies.holographic import measure_codings as job

    axes = {
        name: _parse_list(text, float, f"--{name}") for name, text in (("loads", loads), ("noises", noises)) if text
    }
    memory = {"points": points, "ensemble": ensemble, **axes}
    _run_study(
        "holographic", job, out, force, as_json, **memory, trials=trials, seed=seed, jobs=jobs, scheduler=scheduler
    )


@study.command()
def ramp(
    out: Out,
    sample: Annotated[str, typer.Option(metavar="NAME", help="Built in, or a sample file.")] = "formate",
    durations_ms: Annotated[str | None, typer.Option(metavar="MS,MS,...", help="[default: 2 to 200]")] = None,
    peaks_hz: Annotated[str | None, typer.Option(metavar="HZ,HZ,...", help="[default: 100 to 1000]")] = None,
    steps: Annotated[str | None, typer.Option(metavar="N,N,...", help="[default: 10,30,100]")] = None,
    offset_hz: Annotated[float, typer.Option(help="The cue's offset.")] = 100.0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: JsonFlag = False,
) -> None:
    """Map the linear ramp's overlap against duration, peak field and steps, with and without relaxation.

    \b
    Example:
      labctl study ramp --out ramp --durations-ms 5,10,20,50 --steps 100
    """
    from labctl.studies.ramp import ramp as job

    lists = {"durations_ms": (durations_ms, float), "peaks_hz": (peaks_hz, float), "steps": (steps, int)}
    axes = {
        name: _parse_list(text, kind, f"--{name.replace('_', '-')}") for name, (text, kind) in lists.items() if text
    }
    _run_study(
        "ramp", job, out, force, as_json, sample=sample, **axes, offset_hz=offset_hz, jobs=jobs, scheduler=scheduler
    )


def _parse_list[T](text: str, convert: Callable[[str], T], option: str) -> list[T]:
    try:
        return [convert(item.strip()) for item in text.split(",")]
    except ValueError:
        kind = "integers" if convert is int else "numbers"
        raise typer.BadParameter(f"expected {kind} between commas, but got {text!r}", param_hint=option) from None


def _run_study(name: str, job: Callable[..., Study], out: Path, force: bool, as_json: bool, **options: Any) -> None:
    from labctl.studies.sweep import validate_output_paths

    validate_output_paths(out, name, force)  # Refuse a used directory before the work, not after it.
    with show_progress_bar(name) as progress:
        result = job(progress=progress, **options)
    table, plot = result.save(out, force)
    if as_json:
        print_json(result.to_json() | {"csv": str(table), "plot": str(plot)})
    else:
        print(f"{result}\n\nWrote {table} and {plot}")
