"""A sweep of 1,000 relaxed two-spin ramps beside QuTiP's mesolve.

The ramps are the paper's 100 steps on formate, over 10 to 100 ms and 200 to 1000 Hz. QuTiP solves every twentieth, by
three methods, each at the loosest tolerance that keeps every element of the density matrix within 1e-4; building its
operators is not counted against it. The reference is the exponential of QuTiP's Liouvillian, step by step.
"""

import time
from functools import cache, partial
from itertools import product

import numpy as np
import qutip

from benchmarks.measure import measure_processor_s
from benchmarks.qutip_model import FORMATE, QutipModel
from labctl.simulation.liouvillian import make_ramp_propagator, make_weights, vectorize_states
from labctl.simulation.states import Complex, Real, make_uniform_state

STEP_COUNT, ACCURACY = 100, 1e-4
RAMPS = np.array(list(product(np.linspace(0.01, 0.1, 40), np.linspace(200, 1000, 25))))  # Seconds and hertz.
ENVELOPE = -(1 - (np.arange(STEP_COUNT) + 0.5) / STEP_COUNT)
COMPARED = slice(7, None, 20)
METHODS = ("adams", "dop853", "vern7")
MODEL = QutipModel(FORMATE, (100.0, 0.0))
INITIAL_STATE = make_uniform_state(2)


def simulate_with_labctl() -> Real:
    durations_s, peaks_hz = RAMPS.T
    weights = make_weights(durations_s / STEP_COUNT, np.outer(peaks_hz, ENVELOPE)[..., None], (-100.0, 0.0))
    return make_ramp_propagator(FORMATE).propagate_states(weights, vectorize_states(INITIAL_STATE))


@cache
def compute_reference() -> Complex:
    evolve_state = partial(MODEL.evolve_state, INITIAL_STATE, is_polarized=False)
    return np.array([
        evolve_state(duration_s / STEP_COUNT, np.outer(ENVELOPE, [peak_hz] * 2))
        for duration_s, peak_hz in RAMPS[COMPARED]
    ])  # fmt: skip


def run_mesolve(method: str, tolerance: float) -> tuple[float, Complex]:
    """Return the processor seconds for one ramp, and the final states."""
    options = {"method": method, "atol": tolerance, "rtol": tolerance, "nsteps": 10**6}
    free, drive = qutip.liouvillian(MODEL.static, MODEL.jumps), qutip.liouvillian(MODEL.drives[0] + MODEL.drives[2])
    initial, total_s, states = qutip.Qobj(INITIAL_STATE, dims=MODEL.static.dims), 0.0, []
    for duration_s, peak_hz in RAMPS[COMPARED]:
        edges_s = np.linspace(0, duration_s, STEP_COUNT + 1)
        liouvillian = qutip.QobjEvo([free, [drive, np.append(peak_hz * ENVELOPE, 0)]], tlist=edges_s, order=0)
        start = time.process_time()
        states.append(qutip.mesolve(liouvillian, initial, [0, duration_s], options=options).final_state.full())
        total_s += time.process_time() - start
    return total_s / len(states), np.array(states)


@cache
def measure_mesolve(method: str) -> tuple[float, float]:
    """Return the seconds for one ramp at the loosest tolerance that is accurate enough, and the error there."""
    for tolerance in 10.0 ** -np.arange(5, 12):
        ramp_s, states = run_mesolve(method, tolerance)
        if (error := np.abs(states - compute_reference()).max()) <= ACCURACY:
            return ramp_s, error
    raise SystemExit(f"mesolve's {method} never reaches {ACCURACY:g}")


def measure_best_mesolve_s() -> float:
    return min(measure_mesolve(method)[0] for method in METHODS)


if __name__ == "__main__":
    error = np.abs(simulate_with_labctl()[COMPARED] - vectorize_states(compute_reference())).max()
    labctl_s = measure_processor_s(simulate_with_labctl, 3) / len(RAMPS)
    print(f"labctl          {labctl_s * 1e3:8.4f} ms a ramp, error {error:.0e}")
    for method in METHODS:
        peer_s, error = measure_mesolve(method)
        print(f"mesolve {method:7} {peer_s * 1e3:8.4f} ms a ramp, error {error:.0e}: {peer_s / labctl_s:.0f}x")
