"""A 10,000-step shaped pulse on four relaxing spins, beside QuTiP.

The spins are the carbons of crotonic acid at 400 MHz, with their full coupling, in a random pure state. The pulse lasts
40 ms in steps of 4 µs, and is noise of 10 kHz bandwidth that peaks at 7 kHz. Each QuTiP solver runs at the loosest
tolerance that keeps every element of the density matrix within 1e-4; building its operators is not counted against it.
The reference is the exponential of QuTiP's Liouvillian, step by step. Times are processor times on one thread.
"""

from functools import partial

import numpy as np
import qutip

from benchmarks.measure import measure_processor_s
from benchmarks.qutip_model import REGISTERS, QutipModel
from labctl.simulation.hamiltonian import make_hamiltonian
from labctl.simulation.pulse_evolution import make_pulse_evolution
from labctl.simulation.states import Complex, make_pure_state

SYSTEM, OFFSETS_HZ = REGISTERS["four like"]
STEP_COUNT, STEP_S, BANDWIDTH_HZ, PEAK_HZ, ACCURACY = 10_000, 4e-6, 10e3, 7e3, 1e-4
MAX_PEER_S = 10  # No tighter tolerance is tried once a solver takes this long.
METHODS = ("adams", "dop853", "vern7", "tsit5")
MODEL = QutipModel(SYSTEM, OFFSETS_HZ)


def draw_problem() -> tuple[Complex, Complex]:
    """Return the initial state, and the field of each step."""
    rng = np.random.default_rng(0)
    is_in_band = np.abs(np.fft.fftfreq(STEP_COUNT, STEP_S)) < BANDWIDTH_HZ
    fields = np.fft.ifft(rng.normal(size=2 * STEP_COUNT).view(complex) * is_in_band)
    return make_pure_state(rng.normal(size=32).view(complex)), fields * PEAK_HZ / np.abs(fields).max()


def simulate_with_labctl(state: Complex, fields_hz: Complex) -> Complex:
    hamiltonian = make_hamiltonian(SYSTEM, is_polarized=False)
    return make_pulse_evolution(hamiltonian, STEP_S, fields_hz[None, :, None], OFFSETS_HZ)(state[None, None])[0, 0]


def measure_mesolve(method: str, state: Complex, fields_hz: Complex, expected: Complex) -> tuple[float, float]:
    """Return the time in seconds at the loosest tolerance that is accurate enough, and the error there."""
    edges_s = np.arange(STEP_COUNT + 1) * STEP_S
    parts = zip(MODEL.drives, (fields_hz.real, fields_hz.imag), strict=True)
    terms = [[qutip.liouvillian(drive), np.append(values, 0)] for drive, values in parts]
    liouvillian = qutip.QobjEvo([qutip.liouvillian(MODEL.static, MODEL.jumps), *terms], tlist=edges_s, order=0)
    initial, errors = qutip.Qobj(state, dims=MODEL.static.dims), []

    def run_solver(tolerance: float) -> None:
        options = {"method": method, "atol": tolerance, "rtol": tolerance, "nsteps": 10**8, "store_states": False}
        result = qutip.mesolve(liouvillian, initial, edges_s[[0, -1]], options=options | {"store_final_state": True})
        errors.append(np.abs(result.final_state.full() - expected).max())

    for tolerance in 10.0 ** -np.arange(6, 12):
        duration_s = measure_processor_s(partial(run_solver, tolerance))
        if errors[-1] <= ACCURACY or duration_s > MAX_PEER_S:
            break
    return duration_s, errors[-1]


def measure_stepwise(state: Complex, fields_hz: Complex, expected: Complex) -> tuple[float, float]:
    """Time a hand-written loop in QuTiP: each step's unitary by `expm`, and relaxation after every fourth step."""
    relaxation = (qutip.liouvillian(None, MODEL.jumps) * 4 * STEP_S).expm().to("csr").tidyup()
    static, x, y = (-1j * STEP_S * operator.to("dense") for operator in (MODEL.static, *MODEL.drives))
    errors = []

    def run_loop() -> None:
        density = qutip.Qobj(state, dims=static.dims)
        for index, field in enumerate(fields_hz.tolist()):
            unitary = (static + field.real * x + field.imag * y).expm()
            density = unitary @ density @ unitary.dag()
            if index % 4 == 1:
                density = relaxation(density)
        errors.append(np.abs(density.full() - expected).max())

    return measure_processor_s(run_loop), errors[-1]


if __name__ == "__main__":
    problem = draw_problem()
    reference = MODEL.evolve_state(problem[0], STEP_S, problem[1][:, None], is_polarized=False)
    labctl_s = measure_processor_s(partial(simulate_with_labctl, *problem), 5)
    print(f"labctl          {labctl_s:7.3f} s, error {np.abs(simulate_with_labctl(*problem) - reference).max():.0e}")
    peers = {"expm by step": measure_stepwise} | {f"mesolve {name}": partial(measure_mesolve, name) for name in METHODS}
    for name, measure in peers.items():
        peer_s, error = measure(*problem, reference)
        print(f"{name:15} {peer_s:7.3f} s, error {error:.0e}: {peer_s / labctl_s:.0f}x", flush=True)
