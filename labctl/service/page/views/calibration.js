// The stored calibrations with their ages, and starting a new one.

import { getJson, getRunPath, postRequest, startPolling } from "../api.js";
import { renderCalibration } from "../components/results.js";
import { samplePicker } from "../components/sample-picker.js";
import { onServiceChange } from "../connection.js";
import { h, makeExclusiveHandler, readControls, renderIfChanged, reportErrors } from "../dom.js";
import { formatDate, formatDuration } from "../format.js";
import { formatMessage } from "../messages.js";

const POLL_INTERVAL_MS = 3000;

const section = document.getElementById("calibration");
const [form, errorBox, listErrorBox, list] = ["form", "form > .error", ".result > .error", ".list"].map((selector) => section.querySelector(selector));

export function showCalibration(_, signal) {
  form.querySelector(".sample").append(samplePicker.element);
  const refreshList = () => reportErrors(listErrorBox, async () => {
    const stored = await getJson("calibrations", signal);
    const placeholder = h("p.empty", {}, "This instrument has no calibration yet. Real hardware needs one before its first run.");
    renderIfChanged(list, stored, () => (stored.length ? stored.map(renderCard) : placeholder));
  });
  onServiceChange(refreshList, signal);
  startPolling(refreshList, POLL_INTERVAL_MS, signal);
}

function renderCard({ calibration, date, age_s, unused_because }) {
  return h("div.card", {},
    h("h2", {}, calibration.sample.name),
    h("p.metadata", {}, unused_because ? `Runs don't use it: ${formatMessage(unused_because)}.` : h("span.status.done", {}, "✓ runs use it"),
      calibration.simulated && h("span.badge.simulated", {}, "simulated"), h("span", {}, formatDate(date))),
    renderCalibration(calibration, [["Age", formatDuration(age_s)]]));
}

form.onsubmit = (event) => event.preventDefault(); // Enter in a field must not send rf.
form.elements.start.onclick = makeExclusiveHandler(errorBox, async () => {
  const job = await postRequest("calibrations", { sample: await samplePicker.saveSample(), ...readControls(form.elements.options) });
  location.hash = `#/${getRunPath(job.id)}`;
});
