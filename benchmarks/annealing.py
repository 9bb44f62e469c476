"""The annealer beside other simulators, the large problems, and holographic recall beside its two matrix products.

The peers play the same stages. Up to N = 16 they play the whole anneal, and the results are compared; at larger N they
play a few stages, and the time is scaled up. PEER_PYTHON names another Python for them.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.measure import measure_duration_s, measure_processor_s, measure_python
from labctl.memory import Hologram, recall
from labctl.memory.adiabatic import Annealer
from labctl.memory.annealing.schedule import AnnealSchedule
from labctl.memory.ising import compute_ising_energies
from labctl.memory.problem import RecallProblem
from labctl.memory.quantum_result import QuantumResult
from labctl.memory.weights import compute_weight_matrix
from labctl.spin_system import list_basis_states

ANNEAL_OPTIONS = {"gamma": 0.3, "time": 20, "field": 5}


def make_half_cued_memory(pattern_count: int, neuron_count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    memory = np.random.default_rng(seed).choice(np.array([-1, 1], np.int8), (pattern_count, neuron_count))
    return memory, memory[0] * (np.arange(neuron_count) < neuron_count // 2)


def compute_all_energies(memory: np.ndarray, cue: np.ndarray) -> np.ndarray:
    """Return H_p on all 2^N states, with no use of symmetry."""
    half, weights = len(cue) // 2, compute_weight_matrix(memory)
    high, low = list_basis_states(half), list_basis_states(len(cue) - half)
    first = compute_ising_energies(high, weights[:half, :half], cue[:half], ANNEAL_OPTIONS["gamma"])
    second = compute_ising_energies(low, weights[half:, half:], cue[half:], ANNEAL_OPTIONS["gamma"])
    return first[:, None] + second - high @ weights[:half, half:] @ low.T


class PeerResult(NamedTuple):
    duration_s: float
    probabilities: np.ndarray | None  # None unless the whole anneal was played.


def measure_peer(name: str, memory: np.ndarray, cue: np.ndarray, schedule: AnnealSchedule) -> PeerResult:
    """Play `schedule` for a Hebbian `memory` and `cue` on the simulator `name`, a key of `peers.PEERS`."""
    stages = np.vstack([np.column_stack(segment) for segment in schedule.iterate_segments()])
    played = stages if len(cue) <= 16 else stages[: max(4, 2**24 >> len(cue))]
    problem = {"weights": compute_weight_matrix(memory), "fields": ANNEAL_OPTIONS["gamma"] * cue, "stages": played}
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "stages.npz"), Path(directory, "result.npz")
        np.savez(input_path, energies=compute_all_energies(memory, cue), **problem)
        python = os.environ.get("PEER_PYTHON", sys.executable)
        subprocess.run([python, peers.__file__, name, input_path, output_path], check=True)
        with np.load(output_path) as result:
            scale = len(stages) / len(played)
            return PeerResult(float(result["duration_s"]) * scale, result["probabilities"] if scale == 1 else None)


def compute_total_variation(first: QuantumResult, second: QuantumResult) -> float:
    log_counts = first.outcome.space.compute_log_counts()
    probabilities = [np.exp(result.outcome.log_state_probabilities + log_counts) for result in (first, second)]
    return np.abs(probabilities[0] - probabilities[1]).sum() / 2


def compare_with_peers(neuron_count: int) -> None:
    memory, cue = make_half_cued_memory(6, neuron_count)
    repeat_count = 5 if neuron_count <= 20 else 1
    result = recall(memory, cue, **ANNEAL_OPTIONS)
    schedule, asymmetric = result.schedule, Annealer(replace(result.problem, uses_symmetry=False))
    recall_s = measure_processor_s(lambda: recall(memory, cue, **ANNEAL_OPTIONS), repeat_count)
    kernel_s = measure_processor_s(lambda: asymmetric.run(schedule), repeat_count)
    error = compute_total_variation(result, recall(memory, cue, **ANNEAL_OPTIONS, steps=3 * schedule.step_count))
    print(f"N = {neuron_count}: recall {recall_s:.3f} s, without symmetry {kernel_s:.3f} s, error {error:.1e}")
    for name in peers.PEERS:
        peer_s, probabilities = measure_peer(name, memory, cue, schedule)
        print(f"  {name:7} {peer_s:7.1f} s, ratio {peer_s / recall_s:.0f}, without symmetry {peer_s / kernel_s:.0f}")
        if probabilities is not None:
            differences = probabilities - result.outcome.get_probabilities(list_basis_states(neuron_count))
            print(f"  total variation from {name}: {np.abs(differences).sum() / 2:.1e}")


def measure_stage_ns(group_sizes: tuple[int, ...], rule: str, pattern_count: int) -> float:
    """Return the nanoseconds for each amplitude and stage, with groups of `group_sizes` exchangeable neurons."""
    columns = make_half_cued_memory(pattern_count, 200)[0]
    columns = np.unique(columns * columns[0], axis=1)[:, : len(group_sizes)]
    memory = np.unique(np.repeat(columns, group_sizes, axis=1), axis=0)
    annealer = Annealer(RecallProblem.from_arrays(memory, memory[0], rule))
    schedule = annealer.make_schedule(1, 5, 100)
    return 1e9 * measure_processor_s(lambda: annealer.run(schedule), 2) / annealer.space.size / schedule.stage_count


def compare_memories() -> None:
    qubits = (1,) * 18
    cases = [(qubits, "hebb", 8), (qubits, "similarity", 8), (qubits, "similarity", 100), ((4,) * 8, "hebb", 8)]
    cases += [(sizes, "hebb", 8) for sizes in ((14,) * 5, (15,) * 5, (22,) * 4, (63,) * 3, (200, 200))]
    for sizes, rule, pattern_count in cases:
        stage_ns = measure_stage_ns(sizes, rule, pattern_count)
        print(f"{len(sizes):2} groups of {sizes[0]:3}, {pattern_count:3} {rule:10} patterns: {stage_ns:.2f} ns")


def measure_peak_mib(pattern_count: int, neuron_count: int) -> float:
    memory, cue = (array.tolist() for array in make_half_cued_memory(pattern_count, neuron_count))
    return measure_python("-c", f"import labctl; labctl.recall({memory}, {cue}, **{ANNEAL_OPTIONS})").peak_mib


def measure_large_problems() -> None:
    jobs = {
        "N = 40, 3 Hebbian, time 20": (make_half_cued_memory(3, 40), ANNEAL_OPTIONS),
        "N = 40, 3 Hebbian, defaults": (make_half_cued_memory(3, 40), {}),
        "N = 1000, 100 projector, ground": (make_half_cued_memory(100, 1000), {"rule": "projector", "model": "ground"}),
        "N = 1000, 100 projector, adiabatic": (
            make_half_cued_memory(100, 1000),
            {"rule": "projector", "driver": "projector"},
        ),
    }
    for name, (problem, options) in jobs.items():
        start = time.perf_counter()
        best = recall(*problem, **options).results[0]
        print(f"{name:36} {time.perf_counter() - start:7.3f} s   memory {best.memory_index} at {best.probability:.3g}")


def measure_holographic(cue_count: int) -> None:
    memory = make_half_cued_memory(2048, 4096)[0]
    expected = np.random.default_rng(1).choice(len(memory), cue_count, replace=False)
    halves = np.where(np.arange(4096) < 2048, memory[expected], np.float32("nan"))
    hologram, waves, zeroed = Hologram(memory), memory.astype(np.float32), np.nan_to_num(halves)
    correct_count = np.sum(hologram.recall(halves).nearest == expected)
    products_s = measure_duration_s(lambda: zeroed @ waves.T @ waves, 7)
    stored_s = measure_duration_s(lambda: hologram.recall(halves), 7)
    job_s = measure_duration_s(lambda: recall(memory, halves, model="holographic"), 3)
    print(
        f"{cue_count:4} cues, {correct_count:4} correct: products {1e3 * products_s:6.1f} ms, "
        f"Hologram.recall {1e3 * stored_s:6.1f} ms ({stored_s / products_s:.2f}x), "
        f"recall() with storing {1e3 * job_s:6.1f} ms"
    )


if __name__ == "__main__":
    symmetric_mib, asymmetric_mib = measure_peak_mib(6, 24), measure_peak_mib(24, 24)
    print(f"Peak resident memory at N = 24: {symmetric_mib:.0f} MiB; with no symmetry {asymmetric_mib:.0f} MiB\n")
    for size in range(16, 25, 2):
        compare_with_peers(size)
    print()
    compare_memories()
    print()
    measure_large_problems()
    print("\nHolographic, 2,048 patterns of 4,096 points, half cues")
    for count in (1, 64, 1024):
        measure_holographic(count)
