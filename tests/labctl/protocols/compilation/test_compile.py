import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.errors import InputError
from labctl.instruments.virtual import VirtualSpectrometer
from labctl.protocols.compilation import cache, compile_memory, compile_setup
from labctl.protocols.compilation.pulses import PulseLibrary
from labctl.settings.experiment import Experiment
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.setup import Setup
from pulseprograms.bruker import read_program, write_program
from pulseprograms.errors import LimitError
from pulseprograms.sequence import Sequence, Shape
from tests.labctl.protocols.compilation.reference import mask_hebbian_ground_states, simulate_steps

DATA = Path(__file__).parents[4] / "data"
EXAMPLE = DATA / "experiments/three_spins.toml"
THREE_SPINS, FOUR_SPINS = DATA / "samples/iodotrifluoroethylene.toml", DATA / "samples/crotonic-acid.toml"
PROTON = {"isotope": "1H", "t1_s": 4, "t2_s": 2}
AT_400_MHZ = str(DATA / "instruments/virtual-400.toml")


def make_experiment(cues=("+??",), sample=THREE_SPINS, memory=("++-",), **keys):
    return Experiment(sample=str(sample), memory=memory, case=[{"cue": cue} for cue in cues], **keys)


def simulate_case(sample_path, result, case, rf_scale=1.0):
    return simulate_steps(tomllib.loads(sample_path.read_text()), result["offsets_hz"], case["steps"], rf_scale)


def compute_worst_recall(sample_path, memory, cues, rf_scales, **keys):
    """Return the least population on the ground states among `cues` and `rf_scales`, by the independent simulation."""
    result = compile_memory(make_experiment(cues, sample_path, memory, **keys)).to_json()
    return min(
        simulate_case(sample_path, result, case, rf_scale)[mask_hebbian_ground_states(memory, case["cue"])].sum()
        for case in result["cases"]
        for rf_scale in rf_scales
    )


def simulate_scans(setup, sequence, **imperfections):
    """Return each scan's density matrix and receiver phase, from the Bruker text on the virtual console."""
    instrument = VirtualInstrument.model_validate(setup.instrument.model_dump() | imperfections)
    program = write_program(setup.make_acquisition("test", sequence, 1), setup.config)
    scans = VirtualSpectrometer(instrument, setup.sample, 1).console.iterate_scans(program)
    return [(states.mean(axis=0), receiver_deg) for states, receiver_deg in scans]


def measure_lines(setup, sequence, label, **imperfections):
    """Return the complex amplitude of each line of the spin `label`, in binary order of the other spins."""
    scans = simulate_scans(setup, sequence, **imperfections)
    state = np.mean([state * np.exp(-1j * np.radians(receiver_deg)) for state, receiver_deg in scans], axis=0)
    matrix = setup.sample.spin_system.compute_transitions(label).population_matrix
    return state[matrix.argmin(axis=1), matrix.argmax(axis=1)]


def measure_preparation(setup):
    """Return the prepared state's correlation with |0...0⟩, and its signal over the bound."""
    scans = simulate_scans(setup, Sequence(compile_setup(setup).preparation, setup.sample.isotopes[0]))
    dimension = len(scans[0][0])
    deviation = np.mean([state for state, _ in scans], axis=0) - np.eye(dimension) / dimension
    target = np.diag(np.eye(dimension)[0] - 1 / dimension)
    bound = sum(abs(spin.isotope.relative_gamma) for spin in setup.sample.spin_system.spins) / 2
    overlap = np.vdot(target, deviation).real
    return overlap / np.linalg.norm(target) / np.linalg.norm(deviation), overlap / bound


def test_json_and_qasm_agree_with_independent_simulations(tmp_path, cli):
    from qiskit import qasm2
    from qiskit.quantum_info import Statevector

    result = cli("compile", EXAMPLE, "--json", "--qasm", tmp_path).json
    assert [case["expected"] for case in result["cases"]] == [[[1, 1, -1]], [[1, 1, -1]], [[-1, -1, 1], [1, 1, -1]]]
    for case, path in zip(result["cases"], result["qasm"], strict=True):
        assert simulate_case(THREE_SPINS, result, case) == pytest.approx(case["populations"], abs=2e-3)
        assert sum(step["duration_s"] for step in case["steps"]) == pytest.approx(case["duration_s"])
        ideal = Statevector(qasm2.load(path, strict=True)).reverse_qargs().probabilities()
        assert ideal[mask_hebbian_ground_states(["++-"], case["cue"])].sum() > 0.95
        assert ideal == pytest.approx(case["populations"], abs=0.1)


def test_cues_reach_their_ground_states():
    cues = list(product((-1, 0, 1), repeat=3))[:14]  # The others are their opposites.
    assert compute_worst_recall(THREE_SPINS, ["++-"], cues, [1]) > 0.88
    assert compute_worst_recall(THREE_SPINS, ["++-"], cues[::5], [0.95, 1.05]) > 0.85


def test_a_further_cue_optimises_nothing_and_changes_only_phases(monkeypatch):
    compile_memory(EXAMPLE)
    monkeypatch.setattr(cache, "write_atomically", lambda *paths: pytest.fail("a result was not in the cache"))
    first, second = (
        [e for stage in case.stages for e in stage.elements]
        for case in compile_memory(make_experiment(["-+?", "+++"])).cases
    )
    assert first != second
    for one, other in zip(first, second, strict=True):
        assert one.fields_hz == other.fields_hz if isinstance(one, Shape) else one == other


def test_a_damaged_cache_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("LABCTL_CACHE", str(tmp_path))
    assert cache.load_or_compute(float, "key", lambda: 1.0) == cache.load_or_compute(float, "key", lambda: 2.0) == 1
    (path,) = cache.get_cache_directory().iterdir()
    path.write_text("[")
    assert cache.load_or_compute(float, "key", lambda: 3.0) == cache.load_or_compute(float, "key", lambda: 4.0) == 3


def test_bruker_text_keeps_the_compiled_timing():
    setup = Setup.resolve(EXAMPLE)
    stages = compile_setup(setup).make_anneal(setup.protocol.cases[0])
    program = write_program(setup.make_acquisition("test", Sequence(stages, "19F"), 1), setup.config)
    _, _, *segments, _ = read_program(program)[0].timeline
    expected_s = [element.duration_s for stage in stages for element in stage.elements]
    assert [segment.durations_s.sum() for segment in segments] == pytest.approx(expected_s, abs=1e-11)


@pytest.mark.parametrize("preparation", ["spatial", "temporal"])
def test_prepared_state_is_pseudo_pure(preparation):
    correlation, signal = measure_preparation(Setup.resolve(make_experiment(preparation=preparation)))
    assert correlation > 0.99
    assert signal > 0.8


def test_lines_are_the_predicted_population_differences():
    setup = Setup.resolve(EXAMPLE)
    compiled, case = compile_setup(setup), setup.protocol.cases[2]
    for label in setup.sample.labels:
        thermal = measure_lines(setup, compiled.make_thermal_reference(label), label)
        lines = measure_lines(setup, compiled.make_case(case, label), label) / thermal / len(thermal)
        expected = setup.sample.spin_system.compute_transitions(label).population_matrix @ compiled.predict_populations(
            case
        )
        assert lines / compiled.preparation_signal[label] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("reversed_signs", "expected"), [([], -1), (["phase"], 1)])
def test_sign_check_shows_a_reversed_phase_program(reversed_signs, expected):
    setup = Setup.resolve(EXAMPLE)
    compiled = compile_setup(setup)
    thermal, lines = (
        measure_lines(setup, make_sequence("F2"), "F2", reversed=reversed_signs)
        for make_sequence in (compiled.make_thermal_reference, compiled.make_sign_check)
    )
    assert lines / thermal == pytest.approx([expected] * 4, abs=0.1)


def test_rf_beyond_the_limits_is_refused(tmp_path):
    (tmp_path / "probe.toml").write_text('kind = "virtual"\nlimits.long_pulse_ms = 10')
    with pytest.raises(LimitError, match="long_pulse_ms = 10"):
        compile_memory(make_experiment(instrument=str(tmp_path / "probe.toml")))


def test_weak_coupling_is_named_with_a_better_order(monkeypatch):
    monkeypatch.setattr(PulseLibrary, "get_pulses", lambda *_, **__: pytest.fail("a pulse was optimised"))
    experiment = make_experiment(["+???"], FOUR_SPINS, ["++++", "+-+-"], instrument=AT_400_MHZ, layers=4)
    with pytest.raises(InputError, match=r'C1-C3, and 1.16 Hz is too weak.*spins = \["C1", "C3", "C2", "C4"\]'):
        compile_memory(experiment)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('memory = ["++"]\n[[case]]\ncue = "+??"', r"pattern \+\+ of memory has 2 neurons, but .* has 3 spins"),
        ('memory = ["++-"]\n[[case]]\ncue = "+?"', "case.1.cue has 2 neurons"),
        ('memory = ["++?"]\n[[case]]\ncue = "+??"', "memory.1: input should be -1 or 1"),
        ('memory = ["++-"]\n[[case]]\ncue = "+x?"', r"case.1.cue: expected \+, - and \?"),
        ('memory = ["++-"]', "case is missing"),
        ('memory = ["++-"]\n[[case]]\nw = 1\ncue = "+??"', "memory sets the weights"),
        ('memory = ["++-"]\nramp = "tuned"\n[[case]]\ncue = "+??"', "remove ramp"),
        ('memory = ["++-"]\n[[case]]\ncue = "+??"\ntomography = true', "tomography needs two unlike spins"),
        ('memory = ["+++", "++-", "+-+", "-++"]\n[[case]]\ncue = "+??"', "cancel to weights of 0"),
        ("max_scans = 8", "needs a memory"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(f"sample = {THREE_SPINS.as_posix()!r}\n{text}")
    with pytest.raises(InputError, match=rf"mine\.toml: .*{cause}"):
        compile_memory(tmp_path / "mine.toml")


@pytest.mark.parametrize("memory", ['"patterns.txt"', '"++-"', "[[1, 1, -1]]", '["+ + −"]'])
def test_forms_of_a_memory(tmp_path, memory):
    (tmp_path / "patterns.txt").write_text("++-\n")
    text = f'sample = {THREE_SPINS.as_posix()!r}\nmemory = {memory}\n[[case]]\ncue = "+??"'
    (tmp_path / "mine.toml").write_text(text, "utf-8")
    setup = Setup.resolve(tmp_path / "mine.toml")
    assert setup.protocol.memory == ((1, 1, -1),)
    assert Setup.from_table(tomllib.loads(setup.to_toml()), "settings.toml") == setup


@pytest.mark.slow
@pytest.mark.parametrize("first", ["+++", "++-", "+-+", "-++"])
@pytest.mark.parametrize("changed_count", [0, 1, 2])
def test_three_spins_recall_one_or_two_patterns(first, changed_count):
    second = first[: 3 - changed_count] + first[3 - changed_count :].translate(str.maketrans("+-", "-+"))
    memory, cues = list({first: 0, second: 0}), list(product((-1, 0, 1), repeat=3))
    assert compute_worst_recall(THREE_SPINS, memory, cues, [1]) > 0.85
    assert compute_worst_recall(THREE_SPINS, memory, cues, [0.95, 1.05]) > 0.78


@pytest.mark.slow
def test_four_spins_recall_two_orthogonal_patterns():
    memory, cues = ["++--", "++++"], list(product((-1, 0, 1), repeat=4))
    assert compute_worst_recall(FOUR_SPINS, memory, cues, [1], instrument=AT_400_MHZ) > 0.78
    assert compute_worst_recall(FOUR_SPINS, memory, cues[::4], [0.95, 1.05], instrument=AT_400_MHZ) > 0.72


@pytest.mark.slow
@pytest.mark.parametrize("preparation", ["spatial", "temporal"])
def test_prepared_state_of_four_spins_is_pseudo_pure(preparation):
    experiment = make_experiment(["+?-?"], FOUR_SPINS, ["++--", "++++"], instrument=AT_400_MHZ, preparation=preparation)
    correlation, signal = measure_preparation(Setup.resolve(experiment))
    assert correlation > 0.98
    assert signal > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "sample",
    [
        "formate",
        {"name": "two protons", "j_hz": 7.2}
        | {label: PROTON | {"ppm": ppm} for label, ppm in [("Ha", 7.5), ("Hb", 5.9)]},
    ],
    ids=["unlike", "like"],
)
def test_two_spins_recall_a_hebbian_memory(tmp_path, sample):
    experiment = Experiment(sample=sample, memory=["+-"], case=[{"cue": "+?"}, {"cue": "?+"}, {"cue": "??"}])
    cases = labctl.run(experiment, tmp_path, seed=1).to_json()["cases"]
    assert [case["patterns"] for case in cases] == [[[1, -1]], [[-1, 1]], [[-1, 1], [1, -1]]]


@pytest.mark.slow
def test_six_couplings_correct_any_one_wrong_neuron(tmp_path, shared):
    patterns = np.repeat([[1, -1, 1, 1], [-1, 1, -1, -1]], 4, axis=0)
    cues = patterns * np.tile(1 - 2 * np.eye(4, dtype=int), (2, 1))
    experiment = make_experiment(cues.tolist(), shared / "registers/13c-iodotrifluoroethylene.toml", ["+-++"])
    cases = labctl.run(experiment, tmp_path, seed=1).to_json()["cases"]
    assert [case["patterns"] for case in cases] == patterns[:, None].tolist()
