"""Selective pulses on three and four like spins, beside the GRAPE of qutip-qtrl.

Both get the same Hamiltonian, target, 10 µs steps and 10 kHz limit, and stop at an infidelity of 5e-4 with no rf error,
since qutip-qtrl has no ensembles. Every pulse is then propagated exactly. The peer starts from zero, from a random
pulse, and also from labctl's initial guess, which it does not offer itself. Its bounds hold for x and y separately,
which is the looser limit. Times are processor times on one thread, after numba's kernels are loaded.
"""

import time
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import qutip
from numpy.typing import ArrayLike
from scipy.linalg import expm

from benchmarks.qutip_model import REGISTERS, QutipModel
from labctl.simulation.optimal_control import FIRST_NOISE, optimize_pulse
from labctl.simulation.pulse_problem import PulseProblem
from labctl.simulation.states import PAULI_MATRICES, Complex

MAX_FIELD_HZ, STEP_S, INFIDELITY = 10e3, 10e-6, 5e-4
PEER_MAX_ITERATIONS = 400


class RotationTask(NamedTuple):
    """A rotation of each spin by a vector in degrees, between two halves of `duration_s` of free evolution."""

    register: str
    duration_s: float
    rotations_deg: Sequence[tuple[float, float, float]]

    def make_target(self) -> Complex:
        free = expm(-0.5j * self.duration_s * QutipModel(*REGISTERS[self.register]).static.full())
        generators = np.tensordot(np.radians(self.rotations_deg), PAULI_MATRICES[1:], 1)
        return free @ reduce(np.kron, expm(-0.5j * generators)) @ free

    def compute_infidelity(self, step_s: float, fields_hz: Complex, offset_errors_hz: ArrayLike = 0) -> float:
        """Propagate `fields_hz`, as steps × channels, exactly under QuTiP's operators."""
        system, offsets_hz = REGISTERS[self.register]
        model = QutipModel(system, np.add(offsets_hz, offset_errors_hz).tolist())
        drives = np.tensordot(np.array(fields_hz, complex).view(float), [drive.full() for drive in model.drives], 1)
        propagator = reduce(np.matmul, expm(-1j * step_s * (model.static.full() + drives))[::-1])
        return 1 - abs(np.vdot(self.make_target(), propagator) / len(propagator)) ** 2


NONE, X_180, Y_90 = (0, 0, 0), (180, 0, 0), (0, 90, 0)
TASKS = {
    "3 spins, 180° on F2": RotationTask("three like", 0.6e-3, (NONE, X_180, NONE)),
    "3 spins, 90° on F2": RotationTask("three like", 0.6e-3, (NONE, Y_90, NONE)),
    "3 spins, 90° on all": RotationTask("three like", 0.6e-3, (Y_90,) * 3),
    "4 spins, 180° on C2, C3": RotationTask("four like", 1e-3, (NONE, X_180, X_180, NONE)),
    "4 spins, 90° on C2": RotationTask("four like", 1e-3, (NONE, Y_90, NONE, NONE)),
    "4 spins, 90° on all": RotationTask("four like", 1e-3, (Y_90,) * 4),
}


def measure_labctl(task: RotationTask) -> tuple[float, float]:
    """Return the seconds and the exact infidelity."""
    (system, offsets_hz), target = REGISTERS[task.register], task.make_target()
    max_fields_hz, start = {system.isotopes[0].name: MAX_FIELD_HZ}, time.process_time()
    pulse = optimize_pulse(system, offsets_hz, target, task.duration_s, max_fields_hz, rf_scales=[1])
    return time.process_time() - start, task.compute_infidelity(pulse.step_s, pulse.fields_hz)


def measure_peer(task: RotationTask) -> Iterator[tuple[str, float, float]]:
    """Yield the name of each start, its seconds and its exact infidelity."""
    from qutip_qtrl.pulseoptim import create_pulse_optimizer  # Only the [bench] extra installs it.

    (system, offsets_hz), target = REGISTERS[task.register], task.make_target()
    model, step_count, rng = QutipModel(system, offsets_hz), round(task.duration_s / STEP_S), np.random.default_rng(0)
    problem = PulseProblem(system, offsets_hz, target, task.duration_s, {system.isotopes[0].name: MAX_FIELD_HZ}, [1])
    starts = {
        "zero": np.zeros((step_count, 2)),
        "random": rng.uniform(-0.2, 0.2, (step_count, 2)),
        "guess": problem.evaluate_pulse(problem.guess_coefficients(rng, FIRST_NOISE)).fields.view(float),
    }
    for name, amplitudes in starts.items():
        optimizer = create_pulse_optimizer(
            model.static * 1e-3,  # Times are in milliseconds, and amplitudes in units of the limit.
            [drive * 1e-3 * MAX_FIELD_HZ for drive in model.drives],
            qutip.qeye_like(model.static),
            qutip.Qobj(target, dims=model.static.dims),
            step_count,
            task.duration_s * 1e3,
            amp_lbound=-1,
            amp_ubound=1,
            fid_err_targ=1 - np.sqrt(1 - INFIDELITY),  # Its fidelity is not squared.
            max_iter=PEER_MAX_ITERATIONS,
            max_wall_time=3600,
            dyn_type="UNIT",
            fid_params={"phase_option": "PSU"},
            method_params={"accuracy_factor": 10},
        )
        start = time.process_time()
        optimizer.dynamics.initialize_controls(amplitudes)
        fields_hz = np.ascontiguousarray(optimizer.run_optimization().final_amps).view(complex) * MAX_FIELD_HZ
        yield name, time.process_time() - start, task.compute_infidelity(STEP_S, fields_hz)


if __name__ == "__main__":
    for title, rotation_task in TASKS.items():
        labctl_s, infidelity = min(measure_labctl(rotation_task) for _ in range(3))
        print(f"{title}: labctl {labctl_s:.3f} s, infidelity {infidelity:.1e}")
        for start_name, peer_s, infidelity in measure_peer(rotation_task):
            ratio = f"{peer_s / labctl_s:.0f}x" if infidelity <= 1.001 * INFIDELITY else "not reached"
            print(f"  qutip-qtrl from {start_name:6} {peer_s:7.3f} s, infidelity {infidelity:.1e}: {ratio}", flush=True)
