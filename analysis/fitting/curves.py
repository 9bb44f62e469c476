"""T1, T2 or the nutation rate from amplitudes against time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from analysis.errors import DataError
from analysis.fitting.fid import Real
from analysis.fitting.formatting import format_with_error
from analysis.fitting.result import FitResult

if TYPE_CHECKING:
    from analysis.figures.fit import CurvePanel

CurveKind = Literal["t1", "t2", "nutation"]

POINT_COLUMNS = ["time_s", "amplitude", "amplitude_err", "fitted_amplitude"]

MAX_RELATIVE_ERROR = 0.25  # Of the constant.
MAX_MISFIT = 0.2  # Residual over amplitudes, in rms.


class CurveModel(NamedTuple):
    """A curve: `terms` of time and of the rates, each with a linear weight. The first rate gives the constant."""

    name: str
    unit: str
    parameter_count: int
    terms: Callable[..., list[Real]]


CURVE_MODELS: dict[str, CurveModel] = {
    # The free offset serves inversion and saturation recovery alike, and an imperfect inversion.
    "t1": CurveModel("T1", "s", 3, lambda t, rate: [np.exp(-rate * t), np.ones_like(t)]),
    "t2": CurveModel("T2", "s", 2, lambda t, rate: [np.exp(-rate * t)]),
    "nutation": CurveModel(
        "nutation rate", "Hz", 3, lambda t, hz, decay: [np.sin(2 * np.pi * hz * t) * np.exp(-decay * t)]
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Curve(FitResult):
    """A fitted series. `value` is T1 or T2 in s, or the nutation rate in Hz, and `error` is its 1σ bar."""

    kind: CurveKind
    value: float
    error: float
    problem: str | None  # Why the value would mislead.
    times_s: Real
    amplitudes: Real
    errors: Real  # As passed in, widened to the scatter around the curve.
    rates: tuple[float, ...]
    weights: tuple[float, ...]
    source: str = ""
    center_ppm: float | None = None
    simulated: bool = False
    notes: tuple[str, ...] = ()
    row: None = None

    @property
    def curve_model(self) -> CurveModel:
        return CURVE_MODELS[self.kind]

    @property
    def summary(self) -> str:
        position = "" if self.center_ppm is None else f" at {self.center_ppm:.3f} ppm"
        pulse = f"; 90° is {self.pulse_90_us:.4g} µs" if self.pulse_90_us else ""
        name, unit = self.curve_model.name, self.curve_model.unit
        return f"{name} = {format_with_error(self.value, self.error)} {unit}{position}{pulse}"

    @property
    def pulse_90_us(self) -> float | None:
        return 1e6 / (4 * self.value) if self.kind == "nutation" else None

    def at(self, times_s: ArrayLike) -> Real:
        """Return the fitted curve at `times_s`."""
        return np.tensordot(self.weights, self.curve_model.terms(np.asarray(times_s, float), *self.rates), 1)

    def to_json(self) -> dict[str, Any]:
        constant = [self.value, self.error] + [self.pulse_90_us] * (self.kind == "nutation")
        values = [self.source, self.kind, self.center_ppm, *constant, self.simulated, [*self.notes], self.problem]
        return dict(zip(list_curve_columns(self.kind), values, strict=True)) | {
            "times_s": self.times_s.tolist(),
            "amplitudes": self.amplitudes.tolist(),
            "amplitude_errs": self.errors.tolist(),
        }

    def list_rows(self) -> list[dict[str, Any]]:
        """Return a row for each point: the fit's fields, then the point's."""
        fields = self.to_json()
        points = np.column_stack([self.times_s, self.amplitudes, self.errors, self.at(self.times_s)]).tolist()
        shared = {name: fields[name] for name in list_curve_columns(self.kind)}
        return [shared | dict(zip(POINT_COLUMNS, point, strict=True)) for point in points]

    def make_panel(self) -> CurvePanel:
        from analysis.figures.fit import CurvePanel

        return CurvePanel(self.times_s, self.amplitudes, self.errors, self.at, self.kind == "nutation")

    def __repr__(self) -> str:
        return self.summary + (f"; {self.problem}" if self.problem else "")


def list_curve_columns(kind: CurveKind) -> list[str]:
    """Return the scalar fields of a curve of `kind`, in the order of its first CSV columns."""
    constant = (
        ["nutation_hz", "nutation_err_hz", "pulse_90_us"] if kind == "nutation" else [f"{kind}_s", f"{kind}_err_s"]
    )
    return ["path", "series", "center_ppm", *constant, "simulated", "notes", "problem"]


def fit_curve(kind: CurveKind, times_s: ArrayLike, amplitudes: ArrayLike, errors: ArrayLike | None = None) -> Curve:
    """Fit signed `amplitudes` against `times_s`: the delay, the whole echo time or the pulse length, in any order.

    The error bar rests on `errors` or on the scatter around the curve, whichever is larger.
    """
    from scipy.optimize import least_squares

    times, data, stated_errors = _validate_points(kind, times_s, amplitudes, errors)
    curve_model, span_s = CURVE_MODELS[kind], times.max()
    sigmas = stated_errors if stated_errors is not None else np.full(len(data), np.abs(data).max() or 1.0)

    def solve_weights(rates: Real) -> tuple[Real, Real]:
        terms = np.transpose(curve_model.terms(times / span_s, *rates)) / sigmas[:, None]
        weights = np.linalg.lstsq(terms, data / sigmas)[0]
        return weights, terms @ weights - data / sigmas

    def evaluate_model(parameters: Real) -> Real:
        return parameters[len(rates) :] @ np.array(curve_model.terms(times / span_s, *parameters[: len(rates)]))

    starts = _list_starting_rates(kind, times / span_s)
    start = min(starts, key=lambda rates: np.sum(solve_weights(rates)[1] ** 2))
    bounds = [starts[0, 0] / 2, -1][: len(start)], [starts[-1, 0] * 2, 100][: len(start)]
    rates = least_squares(lambda rates: solve_weights(rates)[1], start, bounds=bounds, gtol=1e-14).x
    weights, residual = solve_weights(rates)

    scatter = math.sqrt(residual @ residual / (len(data) - curve_model.parameter_count))
    error_scale = scatter if stated_errors is None else max(scatter, 1)
    parameters = np.concatenate([rates, weights])
    steps = 1e-20j * np.eye(len(parameters))  # A complex step gives derivatives without rounding error.
    jacobian = np.array([evaluate_model(parameters + step).imag * 1e20 for step in steps]) / sigmas
    relative_error = min(error_scale * _compute_first_error(jacobian) / rates[0], 1e3)
    value = float(rates[0] / span_s if kind == "nutation" else span_s / rates[0])
    problem = _validate_curve(
        kind, rates[0], relative_error, evaluate_model(parameters), data, sigmas * error_scale, stated_errors
    )
    return Curve(
        kind, value, float(value * relative_error), problem, times, data, sigmas * error_scale,
        tuple((rates / span_s).tolist()), tuple(weights.tolist()),
    )  # fmt: skip


def _validate_points(
    kind: str, times_s: ArrayLike, amplitudes: ArrayLike, errors: ArrayLike | None
) -> tuple[Real, Real, Real | None]:
    if kind not in CURVE_MODELS:
        raise DataError(f"a series is one of {', '.join(CURVE_MODELS)}, not {kind!r}")
    times, data = np.array(times_s, float), np.array(amplitudes, float)
    sigmas = np.zeros_like(data) if errors is None else np.array(errors, float)
    if times.ndim != 1 or data.shape != times.shape or sigmas.shape not in ((), times.shape):
        raise DataError(f"{times.size} times don't match {data.size} amplitudes and {sigmas.size} errors")
    if not np.isfinite(times + data + sigmas).all() or (times < 0).any():
        raise DataError("a series needs finite amplitudes, and times that are not negative")
    curve_model, distinct = CURVE_MODELS[kind], len(np.unique(times))
    if distinct <= curve_model.parameter_count:
        raise DataError(
            f"the {curve_model.name} needs at least {curve_model.parameter_count + 1} different times, not {distinct}"
        )
    return times, data, np.broadcast_to(sigmas, data.shape) if (sigmas > 0).all() else None


def _list_starting_rates(kind: CurveKind, times: Real) -> Real:
    """Return a grid of every rate that these times could show, slowest first."""
    distinct = np.unique(times)
    if kind == "nutation":
        nyquist = 0.5 / np.median(np.diff(distinct))
        return np.array([(hz, decay) for hz in np.arange(0.05, nyquist, 0.1) for decay in (0, 2)])
    return np.geomspace(0.02, 3 / distinct[distinct > 0][0], 60)[:, None]


def _compute_first_error(jacobian: Real) -> float:
    """Return the first unknown's standard error, from the part of its derivative orthogonal to the others."""
    others = jacobian[1:].T / (np.linalg.norm(jacobian[1:], axis=1) + 1e-300)
    orthogonal_norm = np.linalg.norm(jacobian[0] - others @ np.linalg.lstsq(others, jacobian[0])[0])
    return 1 / max(float(orthogonal_norm), 1e-100)


def _validate_curve(
    kind: CurveKind,
    rate: float,
    relative_error: float,
    curve: Real,
    data: Real,
    errors: Real,
    stated_errors: Real | None,
) -> str | None:
    """Return the message of the first failed check, or None. `rate` is in units of the longest time."""
    name = CURVE_MODELS[kind].name
    change = curve - np.average(curve, weights=1 / (errors**2 + 1e-100)) if kind == "t1" else curve
    misfit = np.linalg.norm(curve - data) / (np.linalg.norm(change) or math.inf)
    if misfit > MAX_MISFIT and (stated_errors is None or np.mean((errors / stated_errors) ** 2) > 4):
        return f"the amplitudes don't follow a {name} curve: the residual is {misfit:.0%} of the fit"
    if np.sum(change**2 / (errors**2 + 1e-100)) < 5**2:
        return "the curve doesn't stand above the noise; take more scans"
    if rate < (0.25 if kind == "nutation" else 1 if kind == "t1" else 0.3):
        return "the series stops too early; add longer " + ("pulses" if kind == "nutation" else "delays")
    if relative_error > MAX_RELATIVE_ERROR:
        return f"these points don't determine the {name}; take more scans, or more times near it"
    return None
