// The results of fits, compilations and calibrations.

import { h, renderReadouts, renderTable } from "../dom.js";
import { formatFixed, formatLabel, formatSigned, formatWithError, renderPattern, renderPatterns, renderWarnings } from "../format.js";
import { renderPopulations } from "./cases.js";
import { renderPagedTable } from "./paged-table.js";
import { listCouplings, listSpins } from "./sample.js";

const SERIES_CONSTANTS = { t1: ["T1 (s)", "s"], t2: ["T2 (s)", "s"], nutation: ["Nutation rate (Hz)", "hz"] };
const DOUBLET_COLUMNS = {
  "#J (Hz)": (fit) => formatWithError(fit.j_hz, fit.j_err_hz),
  "#Width (Hz)": (fit) => formatFixed(fit.width_hz, 2),
  "#Left": (fit) => formatWithError(fit.left, fit.left_err),
  "#Right": (fit) => formatWithError(fit.right, fit.right_err),
};
const MULTIPLET_COLUMNS = {
  Multiplicity: (fit) => fit.multiplicity,
  "#J (Hz)": (fit) => h("div", {}, fit.couplings_hz?.map((value, index) => h("div", {}, formatWithError(value, fit.couplings_err_hz[index])))),
  "#Area": (fit) => formatWithError(fit.area, fit.area_err),
};

export function renderFits(job) {
  const { series, multiplet } = job.request;
  const [title, unit] = SERIES_CONSTANTS[series] ?? [];
  const seriesColumns = {
    [`#${title}`]: (fit) => formatWithError(fit[`${series}_${unit}`], fit[`${series}_err_${unit}`]),
    ...(series === "nutation" && { "#90° pulse (µs)": (fit) => fit.pulse_90_us != null && formatFixed(fit.pulse_90_us, 2) }),
  };
  const valueColumns = {
    "#Centre (ppm)": (fit) => fit.center_ppm != null && formatFixed(fit.center_ppm, 4),
    ...(series ? seriesColumns : multiplet ? MULTIPLET_COLUMNS : DOUBLET_COLUMNS),
  };
  const columns = {
    Data: (fit) => [fit.path, fit.row && ` row ${fit.row}`, renderWarnings([fit.error, fit.problem, ...(fit.notes ?? [])])],
    ...Object.fromEntries(Object.entries(valueColumns).map(([heading, renderCell]) => [heading, (fit) => !fit.error && renderCell(fit)])),
  };
  return [
    renderPagedTable(job, "fits", columns),
    job.fits.some((fit) => fit.referenced === false) &&
      h("p.muted", {}, "With no reference the overall sign is arbitrary: the stronger line is shown as positive."),
  ];
}

export function renderCompilation(job) {
  return [
    h("p.muted", {}, "Predicted for a pure initial state, with relaxation. No rf was sent."),
    renderPagedTable(job, "predictions", {
      Cue: (prediction) => renderPattern(prediction.cue),
      "Ground states": (prediction) => renderPatterns(prediction.expected),
      "#On them": (prediction) => formatFixed(prediction.ground_population, 2),
      "#Anneal (ms)": (prediction) => formatFixed(1e3 * prediction.duration_s, 1),
      Predicted: renderPopulations,
    }),
  ];
}

export function renderCalibration(calibration, extraReadouts = []) {
  const formatMeasured = (name, unit = "") => (values) => formatWithError(values[name + unit], values[`${name}_err${unit}`]);
  const formatSign = (name) => (values) => `${formatSigned(values[name])}${values[name] < 0 ? ", reversed" : ""}`;
  const spins = listSpins(calibration.sample);
  const isotopes = [...new Set(spins.map((spin) => spin.isotope))];
  const channelRows = {
    "Carrier (Hz from 0 ppm)": formatMeasured("carrier", "_hz"),
    "90° pulse (µs)": formatMeasured("pulse_90", "_us"),
    "Field at low power, over nominal": formatMeasured("weak_gain"),
    "Phase at low power (°)": formatMeasured("weak_phase", "_deg"),
    "Receiver phase (°)": formatMeasured("receiver_phase", "_deg"),
    "Sign of phases": formatSign("phase_sense"),
    "Sign of offsets": formatSign("offset_sense"),
    "Sign of the receiver": formatSign("receiver_sense"),
  };
  const spinRows = {
    "T1 (s)": formatMeasured("t1", "_s"),
    "T2 (s)": formatMeasured("t2", "_s"),
    "Offset from the carrier (Hz)": formatMeasured("offset", "_hz"),
  };
  const couplings = listCouplings({ ...calibration.sample, j_hz: calibration.j_hz }).filter(({ valueHz }) => valueHz)
    .map(({ key, title, valueHz }) => [`J, ${title} (Hz)`, formatWithError(valueHz, calibration.j_err_hz[key] ?? calibration.j_err_hz)]);
  return [
    renderReadouts([...extraReadouts, ...couplings]),
    renderQuantities("Channel", channelRows, isotopes, (isotope) => calibration[isotope]),
    renderQuantities("Spin", spinRows, spins.map((spin) => spin.label), (label) => calibration.spins?.[label] ?? calibration[label]),
  ];
}

/** A table with a column for each of `keys`, and a row for each of `formatters` that gives a value. */
function renderQuantities(title, formatters, keys, getValues) {
  const rows = Object.entries(formatters).map(([name, format]) => [name, ...keys.map((key) => format(getValues(key)))]);
  const table = renderTable([title, ...keys.map((key) => `#${formatLabel(key)}`)], rows.filter(([, ...cells]) => cells.some(Boolean)), { stacked: true });
  return h("div.quantities", {}, table);
}
