"""How often the classifier is wrong or undecided on the virtual spectrometer, and how well its error bars cover.

    python -m benchmarks.error_rate FIRST_SEED RUN_COUNT [JOB_COUNT]

A run plays the paper's ramp for both weights and all nine cues, with settings and imperfections drawn from its seed.
"""

import sys
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Parallel, delayed

from labctl.instruments.connect import create_driver
from labctl.protocols.progress import ignore_progress
from labctl.protocols.recognition.acquire import RunAcquirer, RunStopped
from labctl.protocols.recognition.analyze import evaluate_case
from labctl.protocols.recognition.plan import Plan
from labctl.runs.case_result import CaseResult
from labctl.runs.journal import Journal
from labctl.settings.experiment import Experiment
from labctl.settings.instruments.virtual import VirtualInstrument
from labctl.settings.setup import Setup

CASES = [{"w": w, "cue": cue} for w in (-1, 1) for cue in product((-1, 0, 1), repeat=2)]
SCANS = {"with 13C": {"1H": 1, "13C": 16}, "without 13C": {"1H": 1, "13C": 0}, "auto": "auto"}
# The largest rf error, and whether the noise is drawn too.
CONDITIONS = {
    "rf within 5%, default noise": (0.05, False),
    "rf within 20%, default noise": (0.2, False),
    "rf within 20%, noise 0.1 to 100": (0.2, True),
}


def draw_setup(seed: int) -> tuple[tuple[str, str], Setup]:
    """Return the names of the condition and of the scans for `seed`, and its setup."""
    rng = np.random.default_rng(seed)
    condition, scans = list(product(CONDITIONS, SCANS))[seed % 9]
    max_rf_error, has_drawn_noise = CONDITIONS[condition]
    imperfections = {
        "rf_scale": {isotope: 1 + rng.uniform(-max_rf_error, max_rf_error) for isotope in ("1H", "13C")},
        "drift_hz": {isotope: rng.uniform(-5, 5) for isotope in ("1H", "13C")},
        "shim_hz": rng.choice([0, rng.uniform(0, 4)]),
        "noise": 10 ** rng.uniform(-1, 2) if has_drawn_noise else 1,
    }
    preparation = str(rng.choice(["spatial", "temporal"]))
    setup = Setup.resolve(Experiment(case=CASES, scans=SCANS[scans], preparation=preparation), seed)
    instrument = VirtualInstrument.model_validate(imperfections).bind_sample(setup.sample)
    return (condition, scans), setup.model_copy(update={"instrument": instrument})


def run_cases(setup: Setup) -> list[CaseResult]:
    """Return the cases of a run of `setup`, without its report."""
    with TemporaryDirectory() as directory:
        journal = Journal(Path(directory), create_driver(setup.instrument, setup.sample, setup.seed))
        acquirer = RunAcquirer(Plan(setup), journal, ignore_progress)
        with suppress(RunStopped):
            acquirer.acquire_all()
    data = acquirer.get_run_data("a control stopped it")
    controls = acquirer.fitter.fit_controls(data)
    return [evaluate_case(data, acquirer.fitter, controls, index) for index in range(len(CASES))]


def count_verdicts(seed: int) -> tuple[tuple[str, str], Counter[str]]:
    key, setup = draw_setup(seed)
    counts: Counter[str] = Counter()
    for case in run_cases(setup):
        is_right = case.verdict.patterns == case.prediction.patterns
        counts["right" if is_right else "wrong" if case.verdict.patterns else "undecided"] += 1
        if case.verdict.patterns and not is_right:
            print(f"seed {seed}: {case}", flush=True)
        if case.populations:
            deviations = np.abs(np.subtract(case.populations, case.prediction.populations))
            counts.update(populations=4, covered=int((deviations < 2 * np.array(case.populations_err)).sum()))
    return key, counts


def main(first_seed: int, run_count: int, job_count: int = 1) -> None:
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for key, counts in Parallel(job_count, verbose=1)(
        delayed(count_verdicts)(first_seed + index) for index in range(run_count)
    ):
        totals[key] += counts
    print("| Condition | Scans | Cases | Undecided | Wrong | Populations within 2σ |\n|---|---|---|---|---|---|")
    for key in filter(totals.__contains__, product(CONDITIONS, SCANS)):
        counts = totals[key]
        case_count = counts["right"] + counts["wrong"] + counts["undecided"]
        undecided = f"{counts['undecided'] / case_count:.1%}"
        coverage = f"{counts['covered'] / counts['populations']:.1%}" if counts["populations"] else ""
        print(f"| {' | '.join(key)} | {case_count:,} | {undecided} | {counts['wrong']} | {coverage} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
