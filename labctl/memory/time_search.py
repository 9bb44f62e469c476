"""The choice of an anneal's time, where the user gives none."""

import math

from labctl.memory.adiabatic import Annealer
from labctl.memory.annealing.schedule import AnnealSchedule
from labctl.memory.distribution import StateDistribution
from labctl.memory.options import ProgressCallback
from labctl.memory.output import round_to_two_digits

type AnnealRun = tuple[AnnealSchedule, StateDistribution]

# A slower anneal is tried while the ground state is missed with more than this probability and the work stays within
# these seconds. The work is estimated, not timed, so that every machine gives the same result.
WORK_BUDGETS_S = ((0.001, 0.5), (0.01, 7.0))
DEPHASING_BUDGETS_S = ((0.001, 2.0), (0.01, 60.0))
MAX_FEASIBLE_TIME = 3e6  # If the closed form gives more, no anneal within the budgets recalls anything.


def run_until_converged(
    annealer: Annealer, field: float | None = None, progress: ProgressCallback | None = None
) -> AnnealRun:
    """Repeat the anneal up to three times slower until it reaches the ground state or spends `WORK_BUDGETS_S`.

    `field` is the initial Λ, or None for the default. `progress` gets (done, total) of each run. Return the last run.
    """
    hamiltonian = annealer.hamiltonian
    schedule = annealer.make_schedule(round_to_two_digits(4 * (field or hamiltonian.field_range[0])), field)
    initial_error = 0 if field is None else min(0.5, (hamiltonian.spread / field) ** 2)  # Independent of the time.
    is_feasible = (annealer.estimate_log_time(schedule.field) or 0) <= math.log(MAX_FEASIBLE_TIME)
    work_s = 0.0
    while True:
        distribution = annealer.run(schedule, progress)
        work_s += annealer.estimate_cost_s(schedule)
        error = 1 - distribution.ground_probability - initial_error
        remaining_s = _get_budget_s(WORK_BUDGETS_S, error, annealer) * is_feasible - work_s
        times = [round_to_two_digits(factor * schedule.time) for factor in (3, 2) if remaining_s > 0]
        slower = (annealer.make_schedule(time, field) for time in times)
        affordable = [candidate for candidate in slower if annealer.estimate_cost_s(candidate) < remaining_s]
        if not affordable:
            return schedule, distribution
        schedule = affordable[0]


def find_best_time(
    annealer: Annealer, field: float | None = None, progress: ProgressCallback | None = None
) -> AnnealRun:
    """Return the run with the highest ground-state probability, for an `annealer` with dephasing.

    The time doubles until the probability falls after a time of T2 / N, or until `DEPHASING_BUDGETS_S` is spent.
    Two bisections then locate the maximum to within 19%. The parameters are those of `run_until_converged`.
    """
    runs: dict[float, AnnealRun] = {}

    def measure_probability(time: float) -> float:
        if time not in runs:
            schedule = annealer.make_schedule(round_to_two_digits(time), field)
            runs[time] = schedule, annealer.run(schedule, progress)
        return runs[time][1].ground_probability

    time = 1.0
    while True:
        error = 1 - measure_probability(time)
        best_error = 1 - max(map(measure_probability, runs))
        decay = time * annealer.dephasing * annealer.problem.neuron_count
        has_peaked = (decay > 1 and error > best_error + 0.01) or decay > 100
        remaining_work_s = 12 * annealer.estimate_cost_s(runs[time][0])  # A longer run, and the bisections.
        if has_peaked or remaining_work_s > _get_budget_s(DEPHASING_BUDGETS_S, best_error, annealer):
            break
        time *= 2
    best_time = max(runs, key=measure_probability)
    for factor in (2**0.5, 2**0.25):
        best_time = max((best_time, best_time / factor, best_time * factor), key=measure_probability)
    return runs[best_time]


def _get_budget_s(budgets_s: tuple[tuple[float, float], ...], error: float, annealer: Annealer) -> float:
    budget_s = max((seconds for min_error, seconds in budgets_s if error > min_error), default=0)
    return min(budget_s, annealer.limits.seconds / 4)
