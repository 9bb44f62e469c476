"""From the results of all steps to the values that are stored."""

from datetime import datetime
from typing import Any

from labctl.protocols.calibration.evaluation import StepResult, StepResults, get_result
from labctl.protocols.calibration.evaluation.measured import average_coupling, compute_shift_hz, resolve_carrier_signs
from labctl.protocols.calibration.steps import get_central_spin, list_coupled_pairs
from labctl.settings.calibration import Calibration, get_channel_conditions
from labctl.settings.sample import Sample
from labctl.settings.setup import Setup


def build_calibration(results: StepResults, setup: Setup, date: datetime) -> Calibration:
    """Return the calibration of the instrument and sample of `setup`, at `date`, from faultless `results`."""
    sample = setup.stated_sample
    carrier_signs = resolve_carrier_signs(results, sample)
    channels = {name: _build_channel(results, setup, name, carrier_signs[name]) for name in sample.isotopes}
    j_hz, j_err_hz = {}, {}
    for pair in list_coupled_pairs(sample):
        value_hz, error_hz = average_coupling(results, sample, *pair)
        j_hz["-".join(pair)], j_err_hz["-".join(pair)] = round(value_hz, 4), _round_significant(error_hz, 2)
    table = {
        "date": date,
        "kind": setup.instrument.kind,
        "simulated": any(result.fit.simulated for result in results.values()),
        "j_hz": j_hz if isinstance(sample.j_hz, dict) else j_hz.popitem()[1],
        "j_err_hz": j_err_hz if isinstance(sample.j_hz, dict) else j_err_hz.popitem()[1],
        "channels": channels,
        "spins": {
            label: _build_spin(results, sample, label, channels[sample[label].isotope]) for label in sample.labels
        },
        "sample": sample,
    }
    return Calibration.from_table(table, "the calibration")


def _build_channel(results: StepResults, setup: Setup, isotope: str, carrier_sign: int) -> dict[str, Any]:
    sample = setup.stated_sample
    label = get_central_spin(sample, isotope)
    shifts_hz = [compute_shift_hz(results, sample, name) for name in sample.get_labels(isotope)]
    error_hz = max(get_result(results, sample, "reference", name).error for name in sample.get_labels(isotope))
    offset, weak = get_result(results, sample, "offset", label), get_result(results, sample, "weak", label)
    central = get_result(results, sample, "reference", label).multiplets[label]
    return {
        "carrier_hz": round((min(shifts_hz) + max(shifts_hz)) / 2, 3),
        "carrier_err_hz": _round_significant(error_hz, 2),
        **_format_value(get_result(results, sample, "pulse", label), "pulse_90", "_us"),
        **_format_value(weak, "weak_gain"),
        **_format_phase(offset if weak.phase_deg is None else weak, carrier_sign),
        "receiver_phase_deg": round(central.phase_deg, 1),
        "receiver_phase_err_deg": _round_significant(central.phase_err_deg, 2),
        "phase_sense": carrier_sign * get_result(results, sample, "phase", label).sign,
        "offset_sense": carrier_sign * offset.sign,
        "receiver_sense": carrier_sign * get_result(results, sample, "search", label).sign,
        "carrier_sense": carrier_sign,
        "made_with": get_channel_conditions(setup.instrument, isotope),
    }


def _build_spin(results: StepResults, sample: Sample, label: str, channel: dict[str, Any]) -> dict[str, float]:
    table = _format_value(get_result(results, sample, "t1", label), "t1", "_s")
    table |= _format_value(get_result(results, sample, "t2", label), "t2", "_s")
    if len(sample.get_labels(sample[label].isotope)) > 1:
        offset_hz = compute_shift_hz(results, sample, label) - channel["carrier_hz"]
        table["offset_hz"] = round(channel["carrier_sense"] * offset_hz, 3)
        table["offset_err_hz"] = _round_significant(get_result(results, sample, "reference", label).error, 2)
    return table


def _format_value(result: StepResult, name: str, unit: str = "") -> dict[str, float]:
    return {name + unit: _round_significant(result.value, 5), f"{name}_err{unit}": _round_significant(result.error, 2)}


def _format_phase(result: StepResult, carrier_sign: int) -> dict[str, float]:
    if result.phase_deg is None:
        return {}
    return {
        "weak_phase_deg": round(carrier_sign * result.phase_deg, 1),
        "weak_phase_err_deg": _round_significant(result.phase_err_deg, 2),
    }


def _round_significant(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")
