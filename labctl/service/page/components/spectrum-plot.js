// The interactive plot of the spectrum viewer: a ppm cursor, a selection, and keys that zoom and pan.

import { h, setChildren } from "../dom.js";
import { formatFixed, formatSignificant } from "../format.js";
import { COLORS, createPlot, makeAxis, makeSeries } from "./plot.js";

const HEIGHT_PX = 340;
const MIN_LABELLED_FRACTION = 0.04; // Of the vertical range.
const MIN_DRAG_PX = 4;
const PEAK_LABEL_SPACING_PX = 46;

export class SpectrumPlot {
  readout = h("output.muted");
  element = h("div.spectrum-plot", { tabindex: 0, role: "application", "aria-label": "Spectrum", "aria-describedby": "plot-help" });
  #plot;
  #spectrum;
  #range;
  #selection = null;
  #gain = 1;

  /** `onSelect` gets a dragged range in ppm, and `onZoom` the range to show, or null for all. */
  constructor({ onSelect, onZoom }) {
    Object.assign(this, { onSelect, onZoom });
    this.element.onkeydown = (event) => this.#handleKey(event);
    this.element.ondblclick = () => onZoom(null);
  }

  /** Draw a result of POST /api/datasets/{id}/spectrum within `range`, or else whole. */
  showSpectrum(spectrum, range) {
    this.#plot?.destroy();
    [this.#spectrum, this.#range] = [spectrum, range ?? spectrum.range_ppm];
    const rows = spectrum.series;
    const getRowColor = (index) => `hsl(${280 - (260 * index) / Math.max(rows.length - 1, 1)} 55% 62%)`;
    const options = {
      height: HEIGHT_PX,
      padding: [18, 12, 0, 0],
      scales: { x: { time: false, dir: -1, range: () => this.#range }, y: { range: (plot, min, max) => this.#getIntensityRange(min, max) } },
      axes: [
        makeAxis((ppm, step) => formatFixed(ppm, Math.max(0, -Math.floor(Math.log10(step))) + /^2\.5/.test(step.toExponential())), {
          label: "Chemical shift (ppm)", labelSize: 18, size: 24, space: 64 }),
        makeAxis((value) => formatSignificant(value, 3), { size: 52 }),
      ],
      series: [{}, ...rows.map((row, index) => makeSeries(getRowColor(index), 1)), makeSeries(COLORS.data, rows.length ? 1.8 : 1.2)],
      hooks: {
        drawClear: [(plot) => this.#drawIntegrals(plot)],
        draw: [(plot) => this.#drawPeakLabels(plot), (plot) => this.#drawSelection(plot)],
        setCursor: [(plot) => this.#showCursor(plot)],
      },
    };
    this.#plot = createPlot(this.element, options, [spectrum.ppm, ...rows.map((row) => row.intensity), spectrum.intensity]);
    this.#plot.over.onpointerdown = (event) => this.#startDrag(event);
  }

  /** Shade `range`, in ppm, or nothing if it is null. */
  setSelection(range) {
    this.#selection = range;
    if (this.#plot) this.#drawSelection(this.#plot);
  }

  /** Multiply the vertical scale by `factor`, or reset it without one. */
  scaleIntensity(factor) {
    this.#gain = factor ? Math.min(Math.max(this.#gain * factor, 1), 4096) : 1;
    this.#plot?.setData(this.#plot.data);
  }

  /** Move the view by `shift` of its width towards higher ppm, and scale that width by `factor`. */
  moveView(shift, factor) {
    const [[low, high], [minPpm, maxPpm]] = [this.#range, this.#spectrum.range_ppm];
    const width = (high - low) * factor;
    if (width >= maxPpm - minPpm) return this.onZoom(null);
    const start = Math.min(Math.max((low + high - width) / 2 + shift * width, minPpm), maxPpm - width);
    this.onZoom((this.#range = [start, start + width]));
  }

  #handleKey(event) {
    const action = {
      ArrowLeft: () => this.moveView(0.25, 1),
      ArrowRight: () => this.moveView(-0.25, 1),
      ArrowUp: () => this.scaleIntensity(2),
      ArrowDown: () => this.scaleIntensity(0.5),
      "+": () => this.moveView(0, 0.5),
      "=": () => this.moveView(0, 0.5),
      "-": () => this.moveView(0, 2),
      Home: () => this.onZoom(null),
      Enter: () => this.onSelect(this.#range),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  /** uPlot's own selection follows only the mouse, and this one follows a finger too. */
  #startDrag(start) {
    if (start.button) return;
    const plot = this.#plot;
    const { left, width } = plot.over.getBoundingClientRect();
    const getPpm = ({ clientX }) => plot.posToVal(Math.min(Math.max(clientX - left, 0), width), "x");
    const getRange = (event) => [getPpm(start), getPpm(event)].sort((first, second) => first - second);
    const [previous, controller] = [this.#selection, new AbortController()];
    const endDrag = (event) => {
      controller.abort();
      const isDrag = event.type === "pointerup" && Math.abs(event.clientX - start.clientX) >= MIN_DRAG_PX;
      isDrag ? this.onSelect(getRange(event)) : this.setSelection(previous);
    };
    addEventListener("pointermove", (event) => this.setSelection(getRange(event)), { signal: controller.signal });
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, endDrag, { signal: controller.signal });
  }

  #getIntensityRange(min, max) {
    const [low, high] = [Math.min(min, 0) / this.#gain, Math.max(max, 0) / this.#gain];
    const margin = 0.04 * (high - low) || 1;
    return [low - margin, high + margin];
  }

  #showCursor(plot) {
    const { left, idx } = plot.cursor;
    if (left < 0 || idx == null) return setChildren(this.readout);
    const [ppm, { mhz, intensity }] = [plot.posToVal(left, "x"), this.#spectrum];
    setChildren(this.readout, `${formatFixed(ppm, 4)} ppm`, mhz && `, ${formatFixed(ppm * mhz, 1)} Hz`, `, height ${formatSignificant(intensity[idx], 3)}`);
  }

  #drawSelection(plot) {
    const getPosition = (ppm) => Math.min(Math.max(plot.valToPos(ppm, "x"), 0), plot.over.clientWidth);
    const [right, left] = this.#selection?.map(getPosition) ?? [0, 0];
    plot.setSelect({ left, width: right - left, top: 0, height: plot.over.clientHeight }, false);
  }

  #drawIntegrals({ ctx, bbox, valToPos }) {
    ctx.save();
    ctx.fillStyle = COLORS.region;
    for (const integral of this.#spectrum.integrals) {
      const [first, second] = integral.range_ppm.map((ppm) => Math.min(Math.max(valToPos(ppm, "x", true), bbox.left), bbox.left + bbox.width));
      ctx.fillRect(first, bbox.top, second - first, bbox.height);
    }
    ctx.restore();
  }

  /** Label the tallest peaks first, and skip any whose label would overlap. */
  #drawPeakLabels({ ctx, bbox, scales, valToPos }) {
    ctx.save();
    Object.assign(ctx, { fillStyle: COLORS.muted, font: `${11 * devicePixelRatio}px system-ui, sans-serif`, textAlign: "center", textBaseline: "bottom" });
    const [positions, minHeight] = [[], MIN_LABELLED_FRACTION * (scales.y.max - scales.y.min)];
    for (const { ppm, height } of this.#spectrum.peaks.toSorted((first, second) => Math.abs(second.height) - Math.abs(first.height))) {
      const x = valToPos(ppm, "x", true);
      if (Math.abs(height) < minHeight) break;
      if (positions.some((other) => Math.abs(other - x) < PEAK_LABEL_SPACING_PX * devicePixelRatio)) continue;
      positions.push(x);
      ctx.fillText(formatFixed(ppm, 3), x, Math.max(valToPos(Math.max(height, 0), "y", true) - 3 * devicePixelRatio, bbox.top));
    }
    ctx.restore();
  }
}
