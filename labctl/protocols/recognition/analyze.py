"""From raw data to verdicts and a report: the one path for virtual, remote and hand-run acquisitions."""

from dataclasses import replace
from pathlib import Path

from analysis.classify import Classification, Controls, classify_state
from labctl.errors import InputError
from labctl.files import create_output_directory, require_unused_directory, write_text
from labctl.protocols.recognition.fitter import MultipletFitter
from labctl.protocols.recognition.manifest import MEASUREMENTS_FILE
from labctl.protocols.recognition.plan import make_ramp_scheme
from labctl.protocols.recognition.prediction import predict_case
from labctl.protocols.tomography import evaluate_tomography
from labctl.runs.case_result import CaseResult
from labctl.runs.cases_csv import format_cases_csv
from labctl.runs.data import RunData, read_run_data
from labctl.runs.hdf5 import read_run, write_run
from labctl.runs.result import RunResult


def analyze(source: str | Path, out: str | Path | None = None) -> RunResult:
    """Analyse `source`, a run directory, a `run.h5` or a measurements file, into the new directory `out`."""
    require_unused_directory(out)
    result = evaluate_run(_read_source(Path(source)), Path())
    return save_result(replace(result, directory=create_output_directory(out, "analysis")))


def evaluate_run(data: RunData, directory: Path, fitter: MultipletFitter | None = None) -> RunResult:
    """Return the result of `data`, whose files belong in `directory`. `fitter` may hold its fits already."""
    fitter = fitter or MultipletFitter()
    controls = fitter.fit_controls(data)
    cases = tuple(evaluate_case(data, fitter, controls, index) for index in range(len(data.measurements.cases)))
    setup = data.setup
    # A compiled sequence has too many pulses for a diagram.
    runs = (
        make_ramp_scheme(setup).make_readout(setup.protocol.cases[0], data.sample.labels[0])
        if setup and not setup.is_compiled
        else ()
    )
    return RunResult(directory, data, controls, cases, runs[-1] if runs else None)


def evaluate_case(data: RunData, fitter: MultipletFitter, controls: Controls, index: int) -> CaseResult:
    """Return the result of the case at `index`. Its labels w and cue reach only the prediction."""
    case = data.measurements.cases[index]
    multiplets = fitter.fit_multiplets(data, case)
    verdict = (
        classify_state(multiplets, controls, cued=case.cued)
        if multiplets
        else Classification(reason=data.measurements.stopped)
    )
    bases = {str(basis): fitter.fit_multiplets(data, table) for basis, table in case.tomography.items()}
    tomography = evaluate_tomography(case, bases, controls, verdict) if bases else None
    name = case.name or (
        f"w={case.w} cue={','.join(map(str, case.cue))}" if case.w and case.cue else f"case {index + 1}"
    )
    return CaseResult(name, case.w, case.cue, multiplets, controls, verdict, predict_case(data, case), tomography)


def save_result(result: RunResult) -> RunResult:
    """Write the report, the CSV and `run.h5` into `result.directory`."""
    from labctl.runs.report.run import write_report  # It imports matplotlib.

    write_report(result.report, result)
    cases = [case.to_json() for case in result.cases]
    write_text(
        result.directory / "cases.csv",
        format_cases_csv(cases, result.data.sample.labels, simulated=result.data.simulated),
    )
    write_run(result.run, result)  # Last, since it marks the run as finished.
    return result


def _read_source(source: Path) -> RunData:
    if source.is_dir():
        has_raw = (source / "raw").exists()
        preferred = (MEASUREMENTS_FILE, "run.h5") if has_raw else ("run.h5", MEASUREMENTS_FILE)
        files = [source / name for name in preferred if (source / name).exists()]
        if not files:
            hint = (
                "; finish it with labctl run --resume"
                if has_raw
                else "; list your spectra in a measurements file, as docs/classification.md shows"
            )
            raise InputError(f"{source}: it holds no {MEASUREMENTS_FILE} and no run.h5{hint}")
        source = files[0]
    return read_run(source) if source.suffix.lower() in (".h5", ".hdf5") else read_run_data(source)
