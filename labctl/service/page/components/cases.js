// A run's cases: the table of patterns, and a row for each case with its spectra and populations.

import { h, renderButton, renderTable, setChildren } from "../dom.js";
import { formatCount, formatFixed, formatLabel, formatSigned, formatWithError, listStates, renderPattern, renderVerdict } from "../format.js";
import { capitalize, formatMessage } from "../messages.js";
import { COLORS, createPlot, makeAxis, makeSeries } from "./plot.js";

const MAX_BAR_COUNT = 8;
const PAGE_SIZE = 25;

/** The paper's Table 1, of the cases that have a cue. A case without a verdict is pending. */
export function renderOverview(cases, labels) {
  const cued = cases.filter((result) => result.cue);
  const weights = [-1, 1, 0].filter((w) => cued.some((result) => (result.w ?? 0) === w));
  const renderCell = (results) => {
    const groups = Map.groupBy(results, (result) => JSON.stringify([result.patterns, result.most_likely, result.tomography?.superposition]));
    return [...groups.values()].map(([result, ...repeats]) =>
      h("div", {}, result.verdict ? renderVerdict(result) : h("span.muted", { "aria-label": "pending" }, "…"),
        repeats.length > 0 && h("span.muted", {}, ` ×${repeats.length + 1}`)));
  };
  const rows = [...Map.groupBy(cued, (result) => String(result.cue)).values()].map((results) => [
    renderPattern(results[0].cue),
    ...weights.map((w) => renderCell(results.filter((result) => (result.w ?? 0) === w))),
  ]);
  const isUnresolved = cases.some((result) => result.patterns?.length > 1 && result.tomography?.superposition == null);
  return cued.length > 0 && [
    h("h3", {}, "Recognized patterns"),
    renderTable(["Cue", ...weights.map((w) => (w ? `w = ${formatSigned(w)}` : "Patterns"))], rows),
    h("p.muted", {}, labels && `A pattern is (${labels.map(formatLabel).join(", ")}). `,
      isUnresolved && "Populations alone can't tell whether several patterns form a superposition or a mixture."),
  ];
}

const formatState = (state) => state.map((neuron) => formatSigned(neuron)[0]).join("");

/** Bars for a case's populations, or for the largest of many, or else the differences that its lines determine. */
export function renderPopulations({ populations, populations_err, population_differences }) {
  if (!populations) {
    const renderDifference = ({ of, minus, value, err }) =>
      h("div", {}, `p(${formatState(of)}) − p(${formatState(minus)}) = ${formatWithError(value, err)}`);
    return h("div.muted", {}, population_differences?.slice(0, MAX_BAR_COUNT).map(renderDifference));
  }
  const states = listStates(Math.log2(populations.length));
  const byFallingValue = [...populations.keys()].sort((first, second) => populations[second] - populations[first]);
  const indices = byFallingValue.slice(0, populations.length > MAX_BAR_COUNT ? 4 : undefined).sort((first, second) => first - second);
  const renderBar = (index) => {
    const bar = h("i");
    bar.style.height = `${100 * Math.min(Math.max(populations[index], 0), 1)}%`;
    return h("div", {}, h("span.level", {}, bar), formatFixed(populations[index], 2), h("span.muted", {}, formatState(states[index])));
  };
  const caption = [
    indices.length < populations.length ? `largest of ${populations.length} populations` : "populations",
    populations_err && `± ${Math.max(...indices.map((index) => populations_err[index])).toPrecision(1)}`,
  ];
  return h("div", { role: "group", "aria-label": "Populations" },
    h("div.populations", {}, indices.map(renderBar)), h("div.muted.caption", {}, caption.filter(Boolean).join(" ")));
}

/** A case's cue, verdict, scans and signal, and what tomography found. */
export function renderCaseSummary(result, title = h("span.name", {}, result.name)) {
  const details = [formatCount(result.scans, "scan"), result.signal != null && `signal ${formatFixed(result.signal, 2)}`];
  return h("div.label", {}, title,
    h("span.patterns", {}, title && result.cue && [renderPattern(result.cue), "→"], renderVerdict(result)),
    h("span.muted", {}, details.filter(Boolean).join(", ")),
    result.tomography && listTomographyLines(result.tomography).map((line) => h("span.muted", {}, line)));
}

function listTomographyLines(tomography) {
  if (tomography.reason) return [`No tomography: ${formatMessage(tomography.reason)}`];
  const names = ["coherence", "overlap", "purity"].filter((name) => tomography[name] != null);
  return names.map((name) => `${name} ${formatWithError(tomography[name], tomography[`${name}_err`])}`);
}

/** The rows of a run. All spectra of a spin share one scale, which grows as cases arrive. */
export class CaseRows {
  #list = h("div");
  #footer = h("div");
  element = h("div.cases", {}, this.#list, this.#footer);
  #results = [];
  #plots = []; // For each row, [label, plot] of its spectra.
  #ranges = new Map();
  #maxRowCount = PAGE_SIZE;

  constructor(signal) {
    signal.addEventListener("abort", () => this.#plots.flat().forEach(([, plot]) => plot.destroy()));
  }

  /** Show the case `index`. A `result` without spectra never replaces one that is shown. */
  showCase(index, result) {
    if (this.#results[index] && !result.spectra) return;
    this.#results[index] = result;
    if (index < this.#maxRowCount) this.#renderRow(index);
    this.#renderFooter();
  }

  #renderFooter() {
    const hiddenCount = this.#results.length - this.#maxRowCount;
    const showMore = () => {
      const start = this.#maxRowCount;
      this.#maxRowCount += PAGE_SIZE;
      this.#results.slice(start, this.#maxRowCount).forEach((_, offset) => this.#renderRow(start + offset));
      this.#renderFooter();
      this.#list.children[start].focus();
    };
    setChildren(this.#footer,
      hiddenCount > 0 && h("p", {}, renderButton(`Show more (${hiddenCount} left)`, showMore)),
      h("p.muted", {}, "Each spectrum is in hertz from the multiplet's centre, with its fit in orange. ",
        "Below it are the lines' amplitudes from left to right, where 1 is a thermal line."));
  }

  #renderRow(index) {
    const result = this.#results[index];
    const spectra = Object.entries(result.lines ?? {}).map(([label, lines]) => {
      const amplitudes = (lines.amplitudes ?? [lines.left, lines.right]).map((amplitude) => h("span", {}, formatFixed(amplitude, 2)));
      const [chart, readout] = [h("div.multiplet-plot", { role: "img", "aria-label": `${label} spectrum` }), h("span.muted")];
      const element = h("div.spectrum", {}, h("div.spectrum-title", {}, h("b", {}, formatLabel(label)), readout), chart, h("div.amplitudes", {}, amplitudes));
      return { label, chart, readout, element, trace: result.spectra?.[label] };
    });
    const notes = [result.reason, ...(result.notes ?? [])].filter(Boolean).map((text) => h("p.case-note", {}, capitalize(formatMessage(text))));
    const row = h("div.case", { tabindex: -1 },
      renderCaseSummary(result), h("div.spectra", {}, spectra.map(({ element }) => element)), renderPopulations(result), notes);
    this.#plots[index]?.forEach(([, plot]) => plot.destroy());
    this.#plots[index] = [];
    this.#list.children[index] ? this.#list.children[index].replaceWith(row) : this.#list.append(row);
    this.#plots[index] = spectra.filter(({ trace }) => trace).map((spectrum) => [spectrum.label, this.#drawMultiplet(spectrum)]);
  }

  #drawMultiplet({ label, chart, readout, trace }) {
    const [offsetsHz, heights, model] = listCurves(trace);
    const [oldLow, oldHigh] = this.#ranges.get(label) ?? [0, 0];
    const [low, high] = [Math.min(oldLow, ...heights), Math.max(oldHigh, ...heights)];
    this.#ranges.set(label, [low, high]);
    if (low < oldLow || high > oldHigh) {
      for (const [plotLabel, plot] of this.#plots.flat()) if (plotLabel === label) plot.setData(plot.data);
    }
    const showCursor = (plot) => setChildren(readout, plot.cursor.left >= 0 && `${formatFixed(plot.posToVal(plot.cursor.left, "x"), 1)} Hz`);
    return createPlot(chart, {
      height: 84,
      padding: [2, 10, 0, 10],
      scales: { x: { time: false, dir: -1 }, y: { range: () => this.#ranges.get(label) } },
      axes: [makeAxis((offsetHz) => formatFixed(offsetHz, 0), { size: 18, space: 40, font: "9px system-ui, sans-serif" }), { show: false }],
      series: [{}, makeSeries(COLORS.data, 1.4), makeSeries(COLORS.model, 0.8)],
      hooks: { setCursor: [showCursor] },
    }, [offsetsHz, heights, model]);
  }
}

/** Return rising offsets, the data and the model. Version 0.1.0 stored only the data, on an even, falling grid. */
function listCurves({ offsets_hz, heights, model, from_hz, to_hz }) {
  if (offsets_hz) return [offsets_hz, heights, model];
  return [heights.map((_, index) => to_hz + ((from_hz - to_hz) * index) / (heights.length - 1)), heights.toReversed(), heights.map(() => null)];
}
