// The peak list and the integrals of the spectrum viewer.

import { h, renderButton, renderTable, saveBlob } from "../dom.js";
import { formatCount, formatFixed, formatSignificant, formatWithError, renderWarnings } from "../format.js";

/** `onSelect` is called with the peak whose shift is clicked. */
export function renderPeaks({ peaks, peak_count }, onSelect) {
  const rows = peaks.map((peak) => [
    renderButton(formatFixed(peak.ppm, 4), () => onSelect(peak), { class: "link", "aria-label": `Select the peak at ${peak.ppm.toFixed(4)} ppm` }),
    formatSignificant(peak.height, 4),
    peak.width_hz != null && formatFixed(peak.width_hz, 2),
  ]);
  const title = peaks.length < peak_count ? `The ${peaks.length} tallest of ${peak_count} peaks in view` : `${formatCount(peak_count, "peak")} in view`;
  const records = peaks.map(({ ppm, height, width_hz }) => ({ ppm, height, width_hz }));
  return [renderHeading(title, "peaks", records), peaks.length > 0 && renderTable(["Shift (ppm)", "#Height", "#Width (Hz)"], rows)];
}

/** `onRemove` is called with the index of the integral to remove. */
export function renderIntegrals({ integrals }, onRemove) {
  const rows = integrals.map(({ range_ppm, area, area_err, relative, problem }, index) => [
    [range_ppm.toSorted((first, second) => second - first).map((ppm) => formatFixed(ppm, 3)).join(" to "), renderWarnings([problem])],
    formatWithError(area, area_err),
    relative != null && formatFixed(relative, 3),
    renderButton("✕", () => onRemove(index), { class: "link", "aria-label": `Remove integral ${index + 1}` }),
  ]);
  const records = integrals.map(({ range_ppm: [from_ppm, to_ppm], area, area_err, relative, problem }) =>
    ({ from_ppm, to_ppm, area, area_err, relative, problem: problem && `"${problem.replaceAll('"', '""')}"` }));
  return integrals.length > 0 && [
    renderHeading(formatCount(integrals.length, "integral"), "integrals", records),
    renderTable(["Range (ppm)", "#Area", "#Relative", h("span.visually-hidden", {}, "Remove")], rows),
  ];
}

function renderHeading(title, name, records) {
  const saveCsv = () => {
    const lines = [Object.keys(records[0]), ...records.map(Object.values)].map((cells) => `${cells.join(",")}\n`);
    saveBlob(new Blob(lines, { type: "text/csv" }), `${name}.csv`);
  };
  return h("div.heading", {}, h("h3", {}, title), records.length > 0 && renderButton("CSV", saveCsv, { "aria-label": `Download the ${name} as CSV` }));
}
