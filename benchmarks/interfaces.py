"""Every job through Python, the command line and HTTP, on a small input and on ten times the usual one.

The inputs have other constants than those of the tests and the other benchmarks. Python and HTTP are timed once warm;
a command includes starting Python. The peers run in this process, with their imports done.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import nmrglue
import numpy as np
import tomli_w

import labctl
from benchmarks import annealing, fitting, two_spins
from benchmarks.measure import measure_command, measure_duration_s, measure_python
from labctl.protocols.tuning.optimizer import optimize_schedule
from labctl.settings.experiment import TABLE_1
from labctl.studies.capacity import capacity
from labctl.studies.gap import gap
from labctl.studies.ramp import ramp
from tests.analysis.readers.synthetic import make_fid, write_bruker_data_set
from tests.labctl.service.client import ServiceClient, make_zip, start_service

SAMPLE = {
    "name": "another",
    "j_hz": 171.0,
    "1H": {"ppm": 6.1, "t1_s": 2.2, "t2_s": 0.17},
    "13C": {"ppm": 98.0, "t1_s": 3.4, "t2_s": 0.09},
}
POLL_INTERVAL_S = 0.02

scratch = tempfile.TemporaryDirectory()
path_indices = count()


@dataclass(frozen=True)
class BenchmarkJob:
    name: str
    call: Callable[[], object]
    arguments: Callable[[], list[object]]
    post: tuple[str, dict] | None = None  # The path, and the body.
    measure_peer_s: Callable[[], float] | None = None


def make_path(suffix: str = "") -> Path:
    return Path(scratch.name, f"{next(path_indices)}{suffix}")


def write_toml(table: dict) -> Path:
    (path := make_path(".toml")).write_text(tomli_w.dumps(table))
    return path


def read_upload(path: Path) -> tuple[str, bytes]:
    return ("data.zip", make_zip(path)) if path.is_dir() else (path.name, path.read_bytes())


def make_experiment(case_count: int, **keys: object) -> dict:
    """No two cases of one experiment share a name, and Table 1 repeats."""
    table = [{"w": case.w, "cue": case.cue, "name": str(number)} for number, case in enumerate(TABLE_1 * 10)]
    return {"sample": SAMPLE, "case": [case | keys for case in table[:case_count]]}


def make_run_job(case_count: int, title: str = "run", **keys: object) -> BenchmarkJob:
    path = write_toml(table := make_experiment(case_count, **keys))
    return BenchmarkJob(
        f"{title}, {case_count} cases",
        lambda: labctl.run(path, make_path()),
        lambda: ["run", path, "--out", make_path()],
        ("/api/runs", {"json": table}),
    )


def make_program_job(case_count: int) -> BenchmarkJob:
    path = write_toml(make_experiment(case_count))
    return BenchmarkJob(
        f"program, {case_count} cases",
        lambda: labctl.program(path, make_path()),
        lambda: ["program", path, "--out", make_path()],
    )


def make_analysis_job(case_count: int) -> BenchmarkJob:
    path = labctl.run(write_toml(make_experiment(case_count)), make_path()).run
    return BenchmarkJob(
        f"analyze, {case_count} cases",
        lambda: labctl.analyze(path, make_path()),
        lambda: ["analyze", path, "--out", make_path()],
        ("/api/analyses", {"files": {"file": read_upload(path)}}),
    )


def make_calibration_job() -> BenchmarkJob:
    sample = write_toml(SAMPLE)
    return BenchmarkJob(
        "calibrate",
        lambda: labctl.calibrate("virtual", sample, make_path()),
        lambda: ["calibrate", "virtual", "--sample", sample, "--out", make_path()],
        ("/api/calibrations", {"json": {"sample": SAMPLE}}),
    )


def make_tuning_job() -> BenchmarkJob:
    sample = write_toml(SAMPLE)
    return BenchmarkJob(
        "tune", lambda: (optimize_schedule.cache_clear(), labctl.tune(sample)), lambda: ["tune", "--sample", sample]
    )


def make_doublet_job(file_count: int) -> BenchmarkJob:
    (directory := make_path()).mkdir()
    lines = fitting.DoubletSettings(j_hz=143.0, center_hz=-410.0, width_hz=1.3, phase=2.1)
    paths = fitting.write_data_sets(directory, lines, file_count, 16384, 6000.0)
    return BenchmarkJob(
        f"fit, {file_count} FIDs of 16k",
        lambda: list(labctl.fit_files(directory, lines.start_j_hz)),
        lambda: ["fit", directory, "--j", lines.start_j_hz],
        ("/api/fits", {"files": {"file": read_upload(directory)}, "data": {"j_hz": lines.start_j_hz}}),
        lambda: measure_duration_s(
            lambda: [fitting.run_usual_script(path, lines) for path in paths], 1 + (file_count < 10)
        ),
    )


def add_noise(clean: np.ndarray) -> np.ndarray:
    return (1e6 * clean + np.random.default_rng(5).normal(0, 1e4, (*clean.shape, 2)) @ [1, 1j]).round()


def make_t1_job(row_count: int) -> BenchmarkJob:
    delays_s = np.geomspace(0.02, 12, row_count)
    directory = write_bruker_data_set(
        make_path(), add_noise(np.outer(1 - 2 * np.exp(-delays_s / 1.7), make_fid(point_count=16384, width_hz=2)))
    )
    (directory / "vdlist").write_text("\n".join(f"{delay_s:.6f}" for delay_s in delays_s))
    return BenchmarkJob(
        f"fit T1, {row_count} rows of 16k",
        lambda: list(labctl.fit_files(directory, series="t1")),
        lambda: ["fit", directory, "--series", "t1"],
        ("/api/fits", {"files": {"file": read_upload(directory)}, "data": {"series": "t1"}}),
    )


def make_spectrum_job(point_count: int) -> BenchmarkJob:
    directory = write_bruker_data_set(
        make_path(), add_noise(make_fid([(300, 1), (-450, 0.4)], point_count, width_hz=1))
    )

    def run_nmrglue_script() -> None:
        _, fid = nmrglue.bruker.read(
            str(directory), shape=(point_count,), cplex=True, read_pulseprogram=False, read_procs=False
        )
        spectrum = nmrglue.proc_base.fft(nmrglue.proc_base.zf_size(fid, 2 * point_count))
        spectrum = nmrglue.proc_autophase.autops(spectrum, "acme", disp=False)
        np.savetxt(make_path(".csv"), np.c_[np.arange(len(spectrum)), spectrum.real, spectrum.imag], "%.10g", ",")

    return BenchmarkJob(
        f"spectrum, {point_count // 1024}k points",
        lambda: labctl.read_spectrum(directory).save(make_path(".csv")),
        lambda: ["spectrum", directory, "--out", make_path(".csv")],
        measure_peer_s=lambda: measure_duration_s(run_nmrglue_script),
    )


def make_recall_job(
    name: str, memory: np.ndarray, cues: np.ndarray, measure_peer_s: Callable[[], float], **options: object
) -> BenchmarkJob:
    paths = {"memory": make_path(".npy"), "cue": make_path(".npy")}
    np.save(paths["memory"], memory)
    np.save(paths["cue"], cues)
    flags = [f"--{key}={value}" for key, value in options.items()]
    return BenchmarkJob(
        name,
        lambda: labctl.recall(*paths.values(), **options),
        lambda: ["recall", paths["memory"], "--cue", paths["cue"], *flags],
        ("/api/recalls", {"files": {role: read_upload(path) for role, path in paths.items()}, "data": options}),
        measure_peer_s,
    )


def make_annealing_job(neuron_count: int) -> BenchmarkJob:
    memory, cue = annealing.make_half_cued_memory(7, neuron_count, seed=11)

    def measure_qulacs_s() -> float:
        schedule = labctl.recall(memory, cue, **annealing.ANNEAL_OPTIONS).schedule
        return annealing.measure_peer("qulacs", memory, cue, schedule).duration_s

    return make_recall_job(f"anneal, {neuron_count} neurons", memory, cue, measure_qulacs_s, **annealing.ANNEAL_OPTIONS)


def make_holographic_job(pattern_count: int) -> BenchmarkJob:
    memory = np.random.default_rng(7).normal(size=(pattern_count, 3000)).astype(np.float32)
    cues = np.where(np.arange(3000) % 3, memory[: pattern_count // 50], np.nan)

    def measure_products_s() -> float:
        return measure_duration_s(lambda: np.nan_to_num(cues) @ memory.T @ memory, 3)

    return make_recall_job(f"holographic, {pattern_count} patterns, {len(cues)} cues", memory, cues, measure_products_s)


def make_study_job(
    name: str, study: Callable, measure_peer_s: Callable[[], float] | None = None, **options: object
) -> BenchmarkJob:
    flags = [f"--{key.replace('_', '-')}={json.dumps(value).strip('[]')}" for key, value in options.items()]
    return BenchmarkJob(
        f"study {name}",
        lambda: study(**options).save(make_path()),
        lambda: ["study", study.__name__, "--out", make_path(), *flags],
        measure_peer_s=measure_peer_s,
    )


def make_sweep_job(duration_count: int) -> BenchmarkJob:
    """Each point takes three cues, with and without relaxation."""
    axes = {"durations_ms": np.linspace(11, 97, duration_count).tolist(), "peaks_hz": list(range(210, 1000, 80))}
    point_count = duration_count * len(axes["peaks_hz"])
    return make_study_job(
        f"ramp, {point_count} ramps",
        ramp,
        lambda: 6 * point_count * two_spins.measure_best_mesolve_s(),
        steps=[100],
        **axes,
    )


def generate_jobs() -> Iterator[BenchmarkJob]:
    yield from map(make_run_job, (1, 100))
    yield from (make_run_job(case_count, "tomography", tomography=True) for case_count in (1, 20))
    yield from map(make_program_job, (1, 100))
    yield from map(make_analysis_job, (1, 100))
    yield make_calibration_job()
    yield make_tuning_job()
    yield from map(make_doublet_job, (1, 1000))
    yield from map(make_t1_job, (8, 120))
    yield from map(make_spectrum_job, (2**13, 2**19))
    yield from map(make_annealing_job, (15, 23))
    yield from map(make_holographic_job, (100, 10000))
    yield from map(make_sweep_job, (2, 570))
    yield from (make_study_job(f"capacity, {n} trials", capacity, neurons=9, trials=n, seed=3) for n in (5, 500))
    yield from (make_study_job(f"gap, {n} trials", gap, neurons=[5, 7], trials=n, seed=3) for n in (2, 200))


def run_over_http(service: ServiceClient, path: str, body: dict) -> None:
    """Upload, wait, and fetch the result."""
    job_id = service.submit_job(path, **body)
    while (job := service.get_job(job_id))["status"] in ("queued", "running"):
        time.sleep(POLL_INTERVAL_S)
    assert job["status"] == "done", job


def measure_warm_s(work: Callable[[], object]) -> float:
    first_s = measure_duration_s(work)
    return first_s if first_s > 10 else measure_duration_s(work, 1 if first_s > 2 else 3)


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell or "") for cell in cells),
        "|",
        flush=True,
    )


def measure_startup() -> None:
    print_row("Start-up", "Seconds", "MiB")
    starts = {"labctl --help": ("-m", "labctl", "--help")}
    starts |= {f"import {names}": ("-c", f"import {names}") for names in ("labctl", "nmrglue, lmfit", "qutip")}
    for name, arguments in starts.items():
        cost = min(measure_python(*arguments) for _ in range(5))
        print_row(f"`{name}`", cost.duration_s, round(cost.peak_mib))


def main(*prefixes: str) -> None:
    measure_startup()
    started = time.perf_counter()
    with scratch, start_service(make_path()) as service:
        service.get("/api/instrument").raise_for_status()
        print_row("`labctl serve`, to its first answer", time.perf_counter() - started, "")
        print()
        print_row("Job", "Python (s)", "Command (s)", "Command (MiB)", "HTTP (s)", "Peer (s)")
        for job in generate_jobs():
            if job.name.startswith(prefixes or ""):
                python_s, cost = measure_warm_s(job.call), measure_command(*job.arguments())
                http_s = job.post and measure_warm_s(lambda job=job: run_over_http(service, *job.post))
                print_row(
                    job.name,
                    python_s,
                    cost.duration_s,
                    round(cost.peak_mib),
                    http_s,
                    job.measure_peer_s and job.measure_peer_s(),
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
