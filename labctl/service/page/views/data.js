// The spectrum viewer: it shows whatever is dropped, and offers the jobs that suit it.

import { makeFormData, postRequest, sendRequest } from "../api.js";
import { FilePicker } from "../components/file-picker.js";
import { JobPanel } from "../components/job.js";
import { SpectrumPlot } from "../components/spectrum-plot.js";
import { renderIntegrals, renderPeaks } from "../components/spectrum-tables.js";
import { onServiceChange } from "../connection.js";
import { h, makeExclusiveHandler, readControls, renderNotes, revealElement, saveBlob, setChildren, showError } from "../dom.js";
import { formatCount, formatLabel, formatSignificant } from "../format.js";
import { markControls } from "../messages.js";

const section = document.getElementById("data");
const getPart = (name) => section.querySelector(`[data-part=${name}]`);
const getControl = (name) => section.querySelector(`[name=${name}]`);
const [errorBox, actionErrorBox] = [getPart("error"), getPart("action-error")];
const picker = new FilePicker({
  label: "Drop data here",
  hint: "A directory, file or zip from Bruker, Varian, JEOL, Spinsolve, Tecmag, NMRPipe, JCAMP-DX or CSV, or a run of labctl",
  dropTarget: section,
  onChange: openDataset,
});
const referencePicker = new FilePicker({ label: "Thermal reference", hint: "Optional. It gives the lines' signs and their scale." });
const plot = new SpectrumPlot({ onSelect: setSelection, onZoom: setZoom });
const panel = new JobPanel(getPart("job"));
getPart("picker").replaceWith(picker.element);
getPart("reference").replaceWith(referencePicker.element);
getPart("plot").replaceWith(plot.element);
getPart("readout").replaceWith(plot.readout);

let [dataset, spectrum, zoomPpm, integralRanges] = [null, null, null, []];
let controller = new AbortController(); // Of the upload or spectrum that is awaited.

/** The data and the last result persist while other views are shown. */
export function showData() {}

function startRequest() {
  controller.abort();
  return (controller = new AbortController()).signal;
}

function showLoadError(error) {
  if (error.name === "AbortError") return;
  getPart("viewer").hidden = getPart("peaks").hidden = true;
  setChildren(getPart("status"));
  showError(errorBox, error);
  revealElement(errorBox);
  markControls(section, error.message);
}

const uploadDataset = async (signal) => postRequest("datasets", makeFormData({ file: await picker.getValidEntries() }), signal);

/** Return `send(id)` for the data set. If the service has dropped it, as at a restart, it is uploaded again. */
async function sendWithDataset(send) {
  try {
    return await send(dataset.id);
  } catch (error) {
    if (error.status !== 404) throw error;
    const current = dataset;
    current.id = (await uploadDataset()).id;
    return send(current.id);
  }
}

async function openDataset() {
  const signal = startRequest();
  dataset = null;
  panel.clearJob();
  referencePicker.setEntries([]);
  for (const form of section.querySelectorAll("form")) form.reset();
  for (const name of ["viewer", "peaks", "analysis", "signals", "processing", "all-signals"]) getPart(name).hidden = true;
  for (const box of [errorBox, actionErrorBox]) setChildren(box);
  markControls(section);
  setChildren(getPart("status"), picker.entries.length ? "Reading…" : "The spectrum appears here.");
  if (!picker.entries.length) return;
  try {
    dataset = await uploadDataset(signal);
  } catch (error) {
    return showLoadError(error);
  }
  const { analysis, signals, signal_count } = dataset;
  setChildren(getPart("analysis-name"), analysis);
  setChildren(getControl("path"), signals.map((path) => h("option", { value: path }, path === "." ? dataset.name : path)));
  setChildren(getPart("signal-count"), signal_count.toLocaleString("en"));
  getPart("analysis").hidden = !analysis;
  getPart("processing").hidden = !signals.length;
  getPart("signals").hidden = getPart("all-signals").hidden = signals.length < 2;
  signals.length ? await openSignal() : setChildren(getPart("status"));
  revealElement(section.querySelector(".result"));
}

function openSignal() {
  [spectrum, zoomPpm, integralRanges, getControl("row").value] = [null, null, [], ""];
  plot.scaleIntensity();
  setSelection(null);
  return refreshSpectrum();
}

function readSpectrumRequest() {
  const { row } = readControls(getPart("rows"));
  return { path: getControl("path").value, ...readControls(getPart("processing")), row, range_ppm: zoomPpm, integrate_ppm: integralRanges };
}

async function refreshSpectrum() {
  const [signal, request] = [startRequest(), readSpectrumRequest()];
  const isFirst = !spectrum;
  try {
    spectrum = await sendWithDataset((id) => postRequest(`datasets/${id}/spectrum`, request, signal));
  } catch (error) {
    return showLoadError(error);
  }
  for (const element of [errorBox, getPart("status")]) setChildren(element);
  markControls(getPart("processing"));
  getPart("viewer").hidden = getPart("peaks").hidden = false;
  getPart("rows").hidden = spectrum.rows < 2;
  updateSeriesFields();
  if (isFirst) showRowChoices();
  const details = [spectrum.nucleus && formatLabel(spectrum.nucleus), spectrum.mhz && `${spectrum.mhz.toFixed(2)} MHz`,
    spectrum.scans && formatCount(spectrum.scans, "scan"), formatCount(spectrum.points, "point")];
  setChildren(getPart("title"), request.path === "." ? dataset.name : request.path);
  setChildren(getPart("details"), details.filter(Boolean).map((text) => h("span", {}, text)), spectrum.simulated && h("span.badge.simulated", {}, "simulated"));
  setChildren(getPart("notes"), renderNotes(spectrum.notes.filter((note) => !/^(simulated data|row \d+ of \d+)$/.test(note))));
  setChildren(getPart("peaks"), renderPeaks(spectrum, selectPeak));
  setChildren(getPart("integrals"), renderIntegrals(spectrum, removeIntegral));
  for (const name of ["broadening_hz", "phase0_deg", "phase1_deg"]) getControl(name).placeholder = formatSignificant(spectrum[name], 4);
  plot.showSpectrum(spectrum, request.range_ppm);
}

/** Data sets of one row each form a series if they are fitted together. */
function updateSeriesFields() {
  getPart("series").hidden = spectrum.rows < 2 && !getControl("all_signals").checked;
}

function showRowChoices() {
  const { rows, row, times_s, series } = spectrum;
  const renderOption = (_, index) =>
    h("option", { value: index + 1, selected: index + 1 === row }, `${index + 1}${times_s ? `: ${formatSignificant(times_s[index], 4)} s` : ""}`);
  setChildren(getControl("row"), rows > 1 && Array.from({ length: rows }, renderOption));
  setChildren(getPart("row-count"), `A series of ${rows} rows`, series.length < rows && `, of which ${series.length} are drawn`, ", from violet to orange.");
  getControl("times_s").placeholder = times_s ? `As in the data: ${times_s.map((time) => Number(time.toPrecision(4))).join(", ")}` : "The data states none. Type one for each row.";
}

/** Return the selection as [low, high] in ppm, or null. */
function getSelection() {
  const range = ["from_ppm", "to_ppm"].map((name) => getControl(name).valueAsNumber).sort((first, second) => first - second);
  return range[0] < range[1] ? range : null;
}

function requireSelection() {
  const range = getSelection();
  if (!range) throw new Error("Select a region first: drag across it, choose a peak, or type its limits.");
  return range;
}

function setSelection(range) {
  const decimalCount = range ? Math.max(2, 2 - Math.floor(Math.log10(range[1] - range[0]))) : 0;
  [getControl("to_ppm").value, getControl("from_ppm").value] = range?.map((ppm) => ppm.toFixed(Math.min(decimalCount, 9))) ?? ["", ""];
  plot.setSelection(getSelection());
  setChildren(actionErrorBox);
}

function selectPeak({ ppm, width_hz }) {
  const [low, high] = spectrum.range_ppm;
  const halfWidthPpm = width_hz ? (5 * width_hz) / spectrum.mhz : (high - low) / 500;
  setSelection([Math.max(ppm - halfWidthPpm, low), Math.min(ppm + halfWidthPpm, high)]);
  getControl("from_ppm").focus();
}

function setZoom(range) {
  const minWidthPpm = (4 * (spectrum.range_ppm[1] - spectrum.range_ppm[0])) / spectrum.points;
  if (range && range[1] - range[0] < minWidthPpm) range = [range[0] - minWidthPpm / 2, range[1] + minWidthPpm / 2];
  if (!(zoomPpm = range)) plot.scaleIntensity();
  return refreshSpectrum();
}

function removeIntegral(index) {
  integralRanges = integralRanges.toSpliced(index, 1);
  getControl("integrate").focus();
  refreshSpectrum();
}

/** Return the selection, clipped to the spectrum. */
function requireVisibleSelection() {
  const [[low, high], [minPpm, maxPpm]] = [requireSelection(), spectrum.range_ppm];
  if (high <= minPpm || low >= maxPpm) throw new Error(`The selection lies outside the spectrum, which runs from ${maxPpm.toFixed(2)} to ${minPpm.toFixed(2)} ppm.`);
  return [Math.max(low, minPpm), Math.min(high, maxPpm)];
}

/** Return the shift of the tallest listed peak in the selection, or else its centre. */
function findSelectedLine() {
  const [low, high] = requireVisibleSelection();
  const peaks = spectrum.peaks.filter(({ ppm }) => low <= ppm && ppm <= high);
  return peaks.sort((first, second) => Math.abs(second.height) - Math.abs(first.height))[0]?.ppm ?? (low + high) / 2;
}

/** Return the typed times. Where semicolons, tabs or lines separate them, a comma may be the decimal mark. */
function readTimes() {
  const text = getControl("times_s").value.trim();
  const cells = (/[;\t\n]/.test(text) && !/,\s/.test(text) ? text.replaceAll(",", ".") : text).split(/[\s,;]+/).filter(Boolean);
  const invalid = cells.find((cell) => !Number.isFinite(Number(cell)));
  if (invalid) throw new Error(`times_s holds “${invalid}”; expected numbers in seconds, such as 0.1, 0.5, 2.`);
  return cells.length ? cells : null;
}

async function submitJob(path, readFields) {
  panel.clearJob();
  const fields = await readFields();
  await picker.getValidEntries(); // The service's copy would be out of date.
  const job = await sendWithDataset((id) => postRequest(path, makeFormData({ dataset: id, ...fields })));
  panel.showJob(job.id, ({ error }) => {
    markControls(section, error ?? "");
    revealElement(panel.container);
  });
}

function bindAction(name, action, box = actionErrorBox) {
  getControl(name).onclick = makeExclusiveHandler(box, action);
}

function bindFit(name, readFields) {
  bindAction(name, () => submitJob("fits", async () => {
    const { mhz, reverse } = readControls(getPart("processing"));
    const isBatch = getControl("all_signals").checked;
    return { ...(await readFields()), mhz, reverse, path: isBatch ? null : getControl("path").value };
  }));
}

bindAction("analyze", () => submitJob("analyses", () => ({})), errorBox);
bindAction("zoom", () => setZoom(requireVisibleSelection()));
bindAction("integrate", () => {
  integralRanges = [...integralRanges, requireVisibleSelection()];
  return refreshSpectrum();
});
bindFit("fit_multiplet", () => ({ multiplet: getControl("multiplet").value, range_ppm: requireVisibleSelection() }));
bindFit("fit_doublet", async () => {
  if (!(getControl("j_hz").valueAsNumber > 0)) throw new Error("Give J, roughly. “Fit multiplet” finds it without a starting value.");
  const [low, high] = getSelection() ?? [];
  return { j_hz: getControl("j_hz").value, near_ppm: low === undefined ? null : (low + high) / 2, reference: await referencePicker.getValidEntries() };
});
for (const series of ["t1", "t2", "nutation"]) bindFit(`fit_${series}`, () => ({ series, near_ppm: findSelectedLine(), times_s: readTimes() }));
for (const format of ["csv", "jdx"]) {
  bindAction(`export_${format}`, async () => {
    const response = await sendWithDataset((id) => sendRequest("POST", `datasets/${id}/export?format=${format}`, readSpectrumRequest()));
    saveBlob(await response.blob(), `spectrum.${format}`);
  });
}
getControl("zoom_out").onclick = () => plot.moveView(0, 2);
getControl("show_all").onclick = () => setZoom(null);
getControl("taller").onclick = () => plot.scaleIntensity(2);
getControl("shorter").onclick = () => plot.scaleIntensity(0.5);
getControl("path").onchange = openSignal;
getControl("all_signals").onchange = updateSeriesFields;
getControl("row").onchange = refreshSpectrum;
// The frequency and the direction change the axis, so the zoom and the regions no longer apply.
getPart("processing").onchange = ({ target }) => (["mhz", "reverse"].includes(target.name) ? openSignal() : refreshSpectrum());
getPart("selection").oninput = () => plot.setSelection(getSelection());
for (const form of section.querySelectorAll("form")) form.onsubmit = (event) => event.preventDefault();
onServiceChange(() => {
  if (picker.entries.length && getPart("viewer").hidden && !errorBox.textContent) dataset ? dataset.signals.length && refreshSpectrum() : openDataset();
});
