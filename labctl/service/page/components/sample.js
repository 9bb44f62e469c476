// Reading and showing a sample's table, which has the keys of a sample file.

import { h, renderTable } from "../dom.js";
import { formatLabel, formatSignificant } from "../format.js";

export const ISOTOPES = ["1H", "19F", "31P", "13C", "15N"]; // By falling gyromagnetic ratio: the neurons' default order.
export const SPIN_FIELDS = { ppm: "Shift (ppm)", t1_s: "T1 (s)", t2_s: "T2 (s)" };

/** Return the spins of `sample` in the neurons' order, each with its `label` and `isotope`. */
export function listSpins(sample) {
  const labels = sample.spins ?? Object.keys(sample).filter((key) => !["name", "j_hz"].includes(key));
  const spins = labels.map((label) => ({ label, isotope: label, ...sample[label] }));
  return sample.spins ? spins : spins.sort((first, second) => ISOTOPES.indexOf(first.isotope) - ISOTOPES.indexOf(second.isotope));
}

/** Return each pair of spins as {key, title, indices, valueHz}. `key` is the pair's key in `j_hz`. */
export function listCouplings(sample) {
  const labels = listSpins(sample).map((spin) => spin.label);
  return labels.flatMap((first, firstIndex) => labels.slice(firstIndex + 1).map((second, offset) => ({
    key: `${first}-${second}`,
    title: `${formatLabel(first)}–${formatLabel(second)}`,
    indices: [firstIndex, firstIndex + 1 + offset],
    valueHz: typeof sample.j_hz === "number" ? sample.j_hz : sample.j_hz[`${first}-${second}`],
  })));
}

/** Return whether `sample` is played with a ramp. Any other needs a compiled memory. */
export function isUnlikePair(sample) {
  const spins = listSpins(sample);
  return spins.length === 2 && spins[0].isotope !== spins[1].isotope;
}

export function renderSampleConstants(sample) {
  const formatValue = (value) => (value == null ? "–" : formatSignificant(value, 5));
  const rows = listSpins(sample).map((spin) => [
    [formatLabel(spin.label), spin.label !== spin.isotope && h("span.muted", {}, ` ${formatLabel(spin.isotope)}`)],
    ...Object.keys(SPIN_FIELDS).map((name) => formatValue(spin[name])),
  ]);
  const couplings = listCouplings(sample).filter(({ valueHz }) => valueHz).map(({ title, valueHz }) => `${title}\u00a0${formatValue(valueHz)}\u00a0Hz`);
  return h("div.constants", {},
    renderTable(["Spin", ...Object.values(SPIN_FIELDS).map((title) => `#${title}`)], rows),
    h("p.muted", {}, `J: ${couplings.join(", ")}`));
}
