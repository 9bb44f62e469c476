// Formatting of numbers, times, labels, patterns and statuses.

import { h } from "./dom.js";
import { formatMessage } from "./messages.js";

const STATUS_ICONS = { queued: "○", running: "▶", done: "✓", failed: "✕", cancelled: "–", interrupted: "‖" };

export const useMinusSign = (text) => String(text).replace(/(?<!e)-/g, "−");
export const formatSigned = (value) => (value > 0 ? `+${value}` : useMinusSign(value));
export const formatFixed = (value, decimals) => useMinusSign(value.toFixed(decimals).replace(/^-(0\.?0*)$/, "$1"));
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatDate = (date) => new Date(date).toLocaleString("sv").slice(0, 16);
export const renderStatus = (name) => h(`span.status.${name}`, {}, h("span", { "aria-hidden": "true" }, STATUS_ICONS[name]), name);

export const renderWarnings = (messages) => messages.filter(Boolean).map((message) => h("div.warning", {}, `⚠ ${formatMessage(message)}`));

/** Write `value` with at most `digitCount` significant digits, and with an exponent if it is very large or small. */
export function formatSignificant(value, digitCount) {
  const rounded = Number(value.toPrecision(digitCount));
  return useMinusSign(Math.abs(rounded) >= 1e5 || (rounded && Math.abs(rounded) < 1e-3) ? rounded.toExponential().replace("e+", "e") : rounded);
}

/** Write an isotope's mass number as a superscript. Any other label is unchanged. */
export const formatLabel = (label) => label.replace(/^\d+(?=[HCNFP]$)/, (digits) => digits.replace(/./g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit]));

/** Return the 2^N states in binary order, with −1 first and the first neuron as the highest bit. */
export const listStates = (neuronCount) =>
  Array.from({ length: 2 ** neuronCount }, (_, index) => [...index.toString(2).padStart(neuronCount, 0)].map((bit) => 2 * bit - 1));

/** Write a value to the digits that its error supports. */
export function formatWithError(value, error) {
  if (value == null) return "";
  if (!(error > 0)) return useMinusSign(Number(value.toPrecision(6)));
  const decimals = 1 - Math.floor(Math.log10(error));
  if (decimals < -2 || decimals > 7) return useMinusSign(`${value.toExponential(3)} ± ${error.toExponential(1)}`);
  return `${formatFixed(value, Math.max(decimals, 0))} ± ${error.toFixed(Math.max(decimals, 0))}`;
}

export function formatDuration(seconds) {
  const [wholeSeconds, minutes, hours] = [Math.round(seconds), Math.round(seconds / 60), Math.round(seconds / 3600)];
  if (wholeSeconds < 60) return `${wholeSeconds} s`;
  if (wholeSeconds < 600) return `${Math.floor(wholeSeconds / 60)} min ${wholeSeconds % 60} s`;
  if (minutes < 60) return `${minutes} min`;
  return hours < 48 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.round(hours / 24)} days`;
}

/** A pattern as a row of cells, each with its sign. 0 is unknown. */
export function renderPattern(values) {
  const cells = values.map((value) => h(`span.${["down", "unknown", "up"][value + 1]}`, {}, "−?+"[value + 1]));
  return h("span.pattern", { role: "img", "aria-label": `(${values.map(formatSigned).join(", ")})` }, cells);
}

export function renderPatterns(list, separator = "and") {
  return h("span.patterns", {}, list.map((item, index) => [index > 0 && separator, renderPattern(item)]));
}

/** A case's patterns. Several are called a superposition or a mixture only where tomography has shown that. */
export function renderVerdict({ patterns, most_likely, tomography }) {
  const kind = patterns.length > 1 && { true: "a superposition", false: "a mixture" }[tomography?.superposition];
  if (patterns.length) return h("span.patterns", {}, renderPatterns(patterns), kind && h("b.state-kind", {}, kind));
  const guess = most_likely && h("span.most-likely", {}, "most likely ", renderPatterns(most_likely));
  return h("span.patterns", {}, h("b.undecided", {}, "undecided"), guess);
}
