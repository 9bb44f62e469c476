"""Reading and fitting Bruker FIDs, beside a script made of nmrglue and lmfit.

The usual script follows the two libraries' examples: nmrglue's filter removal, and two of lmfit's Lorentzian models
with tied widths. The lean one is written for speed, with a residual function of its own. Both are told the phase and
the centre, and fit only the real spectrum around the doublet; labctl is told neither. The command's time includes
starting Python, and is compared with a script's imports plus its fits.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import lmfit
import nmrglue
import numpy as np
import psutil
from lmfit.models import ConstantModel, LorentzianModel
from threadpoolctl import threadpool_limits

from analysis.fitting import fit_files
from labctl.instruments.bruker_data_set import write_data_set

GROUP_DELAY_POINTS = 76
SCRIPT_FILE_COUNT = 300  # The scripts' time is in proportion to the number of files.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
USUAL_MODEL = LorentzianModel(prefix="a_") + LorentzianModel(prefix="b_") + ConstantModel()


@dataclass(frozen=True)
class DoubletSettings:
    j_hz: float = 195.0
    center_hz: float = 30.0
    width_hz: float = 2.4
    phase: float = 0.7
    right: float = -0.6

    @property
    def start_j_hz(self) -> float:
        return self.j_hz - 1


def write_data_sets(
    directory: Path, lines: DoubletSettings, file_count: int, point_count: int, spectral_width_hz: float
) -> list[Path]:
    time_s = (np.arange(point_count) - GROUP_DELAY_POINTS) / spectral_width_hz
    pair = np.exp(1j * np.pi * lines.j_hz * time_s) + lines.right * np.exp(-1j * np.pi * lines.j_hz * time_s)
    clean = pair * np.exp(1j * lines.phase + (2j * lines.center_hz - lines.width_hz) * np.pi * time_s) * (time_s >= 0)
    parameters = {"NUC1": "1H", "BF1": 500.13, "O1": 4200.0, "SWH": spectral_width_hz, "NS": 1, "RG": 32}
    random = np.random.default_rng(file_count)
    paths = [directory / str(number) for number in range(1, file_count + 1)]
    for path in paths:
        path.mkdir(parents=True)
        noise = random.normal(0, 0.002 * np.sqrt(spectral_width_hz), 2 * point_count).view(complex)
        write_data_set(path, clean + noise, parameters, group_delay_points=GROUP_DELAY_POINTS, simulated=True)
    return paths


def select_doublet_region(header: dict, fid: np.ndarray, lines: DoubletSettings) -> tuple[np.ndarray, np.ndarray]:
    spectrum = nmrglue.proc_base.fft(nmrglue.proc_base.zf_size(fid, header["acqus"]["TD"] // 2))
    real = nmrglue.proc_base.ps(spectrum, p0=-np.degrees(lines.phase)).real
    hz = np.fft.fftshift(np.fft.fftfreq(len(real), 1 / header["acqus"]["SW_h"]))
    near = np.abs(hz - lines.center_hz) < 0.75 * lines.j_hz
    return hz[near], real[near] / np.abs(real).max()


def run_usual_script(path: Path, lines: DoubletSettings) -> float:
    header, fid = nmrglue.bruker.read(str(path), read_pulseprogram=False, read_procs=False)
    hz, real = select_doublet_region(header, nmrglue.bruker.remove_digital_filter(header, fid), lines)
    start = USUAL_MODEL.make_params(a_sigma=1.0, c=0.0)
    start["b_sigma"].set(expr="a_sigma")
    for prefix, line_hz in (
        ("a_", lines.center_hz + lines.start_j_hz / 2),
        ("b_", lines.center_hz - lines.start_j_hz / 2),
    ):
        start[prefix + "center"].set(line_hz)
        start[prefix + "amplitude"].set(np.pi * np.interp(line_hz, hz, real))
    best = USUAL_MODEL.fit(real, start, x=hz).best_values
    return best["a_center"] - best["b_center"]


def run_lean_script(path: Path, lines: DoubletSettings) -> float:
    header, fid = nmrglue.bruker.read(str(path), read_pulseprogram=False, read_procs=False)
    hz, real = select_doublet_region(header, fid[round(header["acqus"]["GRPDLY"]) :], lines)

    def compute_residual(values: lmfit.Parameters) -> np.ndarray:
        center, j, width, left, right, baseline = values.valuesdict().values()
        left_line, right_line = (1 / (1 + (2 * (hz - center - side * j / 2) / width) ** 2) for side in (1, -1))
        return left * left_line + right * right_line + baseline - real

    left, right = np.interp([lines.center_hz + lines.start_j_hz / 2, lines.center_hz - lines.start_j_hz / 2], hz, real)
    start = lmfit.create_params(
        center=lines.center_hz, j=lines.start_j_hz, width=2.0, left=left, right=right, baseline=0.0
    )
    return lmfit.minimize(compute_residual, start).params["j"].value


def measure_child_s(*arguments: object) -> float:
    """Return the processor time of Python with `arguments`, on one thread."""
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, env=os.environ | ONE_THREAD
    )
    duration_s = 0.0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            duration_s = sum(process.cpu_times()[:2])
        time.sleep(0.01)
    return duration_s


def compare_with_scripts(directory: Path, file_count: int, point_count: int, spectral_width_hz: float) -> None:
    lines, reference, cases = DoubletSettings(), directory / "thermal", directory / "cases"
    write_data_sets(reference, replace(lines, right=1.0), 1, point_count, spectral_width_hz)
    paths = write_data_sets(cases, lines, file_count, point_count, spectral_width_hz)
    print(f"{file_count} FIDs of {point_count} points over {spectral_width_hz:g} Hz; processor time on one thread")
    start_s = measure_child_s("-c", "import lmfit, nmrglue")
    command_s = measure_child_s(
        "-m", "labctl", "fit", cases, "--j", lines.start_j_hz, "--reference", reference, "--json"
    )
    print(f"  {'labctl fit --reference':24} {command_s:6.2f} s in all; the scripts' imports take {start_s:.2f} s")
    fits: dict[str, Callable[[list[Path]], list[float]]] = {
        "fit_files, referenced": lambda paths: [
            one.j_hz for one in fit_files(paths, lines.start_j_hz, reference=reference)
        ],
        "fit_files, alone": lambda paths: [one.j_hz for one in fit_files(paths, lines.start_j_hz)],
        "usual script": lambda paths: [run_usual_script(path, lines) for path in paths],
        "lean script": lambda paths: [run_lean_script(path, lines) for path in paths],
    }
    for name, fit in fits.items():
        sample = paths[:SCRIPT_FILE_COUNT] if name.endswith("script") else paths
        fit(paths[:3])
        started_s = time.process_time()
        error_hz = np.sqrt(np.mean((np.array(fit(sample)) - lines.j_hz) ** 2))
        each_s = (time.process_time() - started_s) / len(sample)
        ratio = f", {(start_s + each_s * file_count) / command_s:.1f}x the command" if name.endswith("script") else ""
        print(f"  {name:24} {1e3 * each_s:6.2f} ms each, J off by {1e3 * error_hz:.0f} mHz rms{ratio}")


if __name__ == "__main__":
    for point_count, spectral_width_hz in ((4096, 2000.0), (32768, 16000.0)):
        with TemporaryDirectory() as name, threadpool_limits(1):
            compare_with_scripts(Path(name), 1000, point_count, spectral_width_hz)
