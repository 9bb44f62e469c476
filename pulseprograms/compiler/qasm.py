"""Layers as an OpenQASM 2 circuit."""

from itertools import combinations
from math import radians

from pulseprograms.compiler.layers import Layers
from pulseprograms.compiler.register import Floats
from pulseprograms.ramps import Cue


def format_qasm(weights: Floats, layers: Layers, cue: Cue, comment: str) -> str:
    """Return the circuit that plays `layers` of the N×N `weights` with `cue`, from |0...0⟩ and without measurements.

    `comment` is one line for the header. Qubit q[i] is neuron i + 1, and |0⟩ is its value −1.
    """
    lines = ["OPENQASM 2.0;", 'include "qelib1.inc";', f"// {comment}", f"qreg q[{len(cue)}];", "ry(pi/2) q;"]
    for number, layer in enumerate(layers, 1):
        lines.append(f"// layer {number}")
        for first, second in combinations(range(len(cue)), 2):
            if angle_rad := -2 * layer.memory_angle_rad * weights[first, second]:
                controlled_not = f"cx q[{first}],q[{second}];"
                lines.append(f"{controlled_not} rz({angle_rad:.9f}) q[{second}]; {controlled_not}")
        lines += [f"rz({2 * layer.cue_angle_rad * value:.9f}) q[{index}];" for index, value in enumerate(cue) if value]
        lines.append(f"rx({radians(layer.driver_deg):.9f}) q;")
    return "\n".join([*lines, ""])
