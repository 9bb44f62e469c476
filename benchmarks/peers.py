"""Play the stages of an anneal on another simulator: python peers.py NAME STAGES.npz RESULT.npz

This script imports nothing from labctl, so it can run under a Python version for which the simulator has a wheel.
Only the simulator's processor time counts, without building its gates.
"""

import sys
import time

import numpy as np


def run_qulacs(problem) -> tuple[float, np.ndarray]:
    """Use Qulacs's fastest gates for a stage: one diagonal matrix and N rotations."""
    import qulacs

    qubits = range(len(problem["fields"]))
    state, energies, duration_s = qulacs.QuantumState(len(qubits)), problem["energies"].ravel(), 0.0
    for qubit in qubits:
        qulacs.gate.H(qubit).update_quantum_state(state)
    for duration, angle in problem["stages"]:
        circuit = qulacs.QuantumCircuit(len(qubits))
        circuit.add_gate(qulacs.gate.DiagonalMatrix(list(qubits), np.exp(-1j * duration * energies)))
        for qubit in qubits:
            circuit.add_RX_gate(qubit, angle)  # Qulacs's RX is exp(+i·angle·σx/2).
        start = time.process_time()
        circuit.update_quantum_state(state)
        duration_s += time.process_time() - start
    return duration_s, state.get_vector()


def run_qsim(problem) -> tuple[float, np.ndarray]:
    """Use ZZ, Z and X rotations, since qsim has no wide diagonal gate, and take the fastest size of gate fusion."""
    import cirq
    import qsimcirq

    weights, fields = problem["weights"], problem["fields"]
    qubits = cirq.LineQubit.range(len(fields))
    moments = [cirq.H.on_each(qubits)]
    for duration, angle in problem["stages"]:
        pairs = zip(*np.nonzero(np.triu(weights)), strict=True)
        moments.append([cirq.ZZ(qubits[i], qubits[k]) ** (-2 * duration * weights[i, k] / np.pi) for i, k in pairs])
        moments.append([cirq.rz(2 * duration * field)(qubit) for qubit, field in zip(qubits, fields, strict=True)])
        moments.append(cirq.rx(-angle).on_each(qubits))
    circuit, _ = qsimcirq.QSimCircuit(cirq.Circuit(moments)).translate_cirq_to_qsim(cirq.QubitOrder.DEFAULT)
    durations_s = []
    for fused_size in (2, 3, 4, 5):
        options = qsimcirq.QSimOptions(max_fused_gate_size=fused_size, cpu_threads=1).as_dict()
        start = time.process_time()
        state = qsimcirq.qsim.qsim_simulate_fullstate(options | {"c": circuit, "s": 0}, 0)
        durations_s.append(time.process_time() - start)
    return min(durations_s), state.view(np.complex64)


PEERS = {"qulacs": run_qulacs, "qsim": run_qsim}

if __name__ == "__main__":
    name, input_path, output_path = sys.argv[1:]
    duration_s, amplitudes = PEERS[name](np.load(input_path))
    np.savez(output_path, duration_s=duration_s, probabilities=np.abs(amplitudes) ** 2)
