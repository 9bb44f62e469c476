// Choosing a sample and cases, compiling a memory, previewing what would be played, and starting.

import { getRunPath, postRequest, sleep } from "../api.js";
import { CueGrid, MemoryEditor } from "../components/case-choices.js";
import { JobPanel } from "../components/job.js";
import { samplePicker } from "../components/sample-picker.js";
import { isUnlikePair, listSpins } from "../components/sample.js";
import { onServiceChange, serviceState } from "../connection.js";
import { h, makeExclusiveHandler, readControls, renderIfChanged, renderReadouts, renderTable, revealElement, setChildren, showError } from "../dom.js";
import { formatDuration, formatLabel, renderPattern } from "../format.js";
import { capitalize, formatMessage } from "../messages.js";

const DEBOUNCE_MS = 250;
const DEFAULT_SCAN_COUNTS = { "1H": 1, "19F": 1, "31P": 4, "13C": 16, "15N": 64 };

const section = document.getElementById("experiment");
const [form, errorBox, preview] = ["form", ".plan > .error", ".preview"].map((selector) => section.querySelector(selector));
const [startButton, compileButton] = ["start", "compile"].map((name) => section.querySelector(`[name=${name}]`));
const [cueGrid, memoryEditor, compilation] = [new CueGrid(), new MemoryEditor(), new JobPanel(section.querySelector(".compilation"))];
let [submittedKey, compiledKey, previewedKey, isPreviewing] = [null, null, null, false];

export function showExperiment(_, signal) {
  form.querySelector(".sample").append(samplePicker.element);
  onServiceChange(refreshPreview, signal);
  refreshPreview();
}

function refreshPreview() {
  previewedKey = null;
  updateView();
}

/** Return the body of POST /api/runs, or null while a field is invalid. */
function readRequest() {
  if (!samplePicker.isComplete || form.querySelector(":invalid")) return null;
  const sample = samplePicker.getSample();
  const { tomography, scans, ...options } = readControls(form.elements.options);
  const fields = (isUnlikePair(sample) ? cueGrid : memoryEditor).getFields();
  const scanCounts = Object.fromEntries([...form.elements.scan_counts.elements].map((input) => [input.dataset.label, input.valueAsNumber]));
  return { sample, ...options, ...fields, scans: scans === "fixed" ? scanCounts : scans, case: fields.case.map((item) => ({ ...item, tomography })) };
}

/** The pulses depend on the instrument, the sample and the memory, and serve every cue. */
function getCompilationKey({ sample, memory, rule, gamma, preparation }) {
  const spins = listSpins(sample).map(({ label, isotope, ppm, t1_s, t2_s }) => [label, isotope, ppm, t1_s, t2_s]);
  return JSON.stringify([serviceState.revision, spins, sample.j_hz, memory, rule, gamma, preparation]);
}

function updateFields() {
  const sample = samplePicker.getSample();
  if (!sample) return;
  const [spins, isPair] = [listSpins(sample), isUnlikePair(sample)];
  if (!isPair) memoryEditor.setLabels(spins.map((spin) => spin.label));
  renderIfChanged(form.querySelector(".case-choices"), isPair, () => (isPair ? cueGrid : memoryEditor).element);
  for (const fieldset of form.querySelectorAll("[data-for]")) fieldset.hidden = fieldset.disabled = (fieldset.dataset.for === "pair") !== isPair;
  const renderScanField = ({ label, isotope }) =>
    h("label", {}, `${formatLabel(label)} scans`, h("input", { type: "number", min: 0, required: true, "data-label": label, value: DEFAULT_SCAN_COUNTS[isotope] }));
  const { scan_counts, scans } = form.elements;
  renderIfChanged(scan_counts, spins.map((spin) => spin.label), () => spins.map(renderScanField));
  scan_counts.hidden = scan_counts.disabled = scans.value !== "fixed";
}

/** Bring the preview up to date. A run can start only once its preview has passed. */
async function updateView() {
  updateFields();
  const request = readRequest();
  const key = JSON.stringify(request);
  if (key === previewedKey || section.hidden) return;
  startButton.disabled = true;
  const needsCompiling = Boolean(request?.memory) && getCompilationKey(request) !== compiledKey;
  compileButton.hidden = !needsCompiling;
  if (request && submittedKey && getCompilationKey(request) !== submittedKey) {
    compilation.clearJob();
    [submittedKey, compileButton.disabled] = [null, false];
  }
  if (!request?.case.length || needsCompiling) {
    previewedKey = key;
    setChildren(errorBox);
    return setChildren(preview, h("p.empty", {}, describeNextStep(request)));
  }
  if (isPreviewing) return;
  isPreviewing = preview.ariaBusy = true;
  if (!preview.querySelector("figure")) setChildren(preview, h("p.empty", {}, "Checking the sequence against the probe's limits…"));
  await sleep(DEBOUNCE_MS);
  const isCurrent = () => JSON.stringify(readRequest()) === key;
  const [response] = isCurrent() ? await Promise.allSettled([postRequest("preview", request)]) : [];
  isPreviewing = preview.ariaBusy = false;
  if (!response || !isCurrent()) return refreshPreview();
  previewedKey = key;
  showPreview(response, request);
}

function describeNextStep(request) {
  if (!request) return samplePicker.getSample() ? "Fill in the marked fields." : "Loading the samples…";
  return request.memory ? "Compile the memory into pulses, to see what they would do. That sends no rf." : "Choose at least one memory and cue.";
}

function showPreview({ value: plan, reason: error }, request) {
  setChildren(preview, plan && renderPlan(plan, request));
  const obstacle = plan?.obstacle && [capitalize(formatMessage(plan.obstacle)), " ", h("a", { href: "#/calibration" }, "Calibrate from this page.")];
  error ? showError(errorBox, error) : setChildren(errorBox, obstacle);
  startButton.disabled = !plan || Boolean(obstacle);
}

function renderPlan(plan, request) {
  const rows = plan.acquisitions.map((acquisition) => [acquisition.name, acquisition.scans, formatDuration(acquisition.duration_s)]);
  return [
    renderReadouts([
      ["Spectrometer time", formatDuration(plan.duration_s)],
      ["Cases", request.case.length],
      ["Acquisitions", plan.acquisitions.length],
      ["Scans", plan.acquisitions.reduce((sum, acquisition) => sum + acquisition.scans, 0)],
    ]),
    h("p.muted", {}, "✓ Within the probe's limits. The controls are included, and weak signals add scans.",
      plan.simulated && " A simulated instrument doesn't wait for the spins."),
    h("figure", {},
      h("div.scroll", {}, h("img.wide", { src: plan.diagram, alt: "The pulse sequence" })),
      h("figcaption", {}, "The first case, with cue ", renderPattern(request.case[0].cue), ". Time is not to scale.")),
    h("details", {}, h("summary", {}, "Each acquisition"), renderTable(["Acquisition", "#Scans", "#Time"], rows)),
  ];
}

async function submitJob(path) {
  await samplePicker.saveSample();
  const request = readRequest();
  return [await postRequest(path, request), request];
}

form.oninput = updateView;
form.onsubmit = (event) => event.preventDefault(); // Enter in a field must not send rf.
startButton.onclick = makeExclusiveHandler(errorBox, async () => {
  const [job] = await submitJob("runs");
  location.hash = `#/${getRunPath(job.id)}`;
});
compileButton.onclick = makeExclusiveHandler(errorBox, async () => {
  const [job, request] = await submitJob("compilations");
  const key = (submittedKey = getCompilationKey(request));
  compilation.showJob(job.id, ({ status }) => {
    compileButton.disabled = ["queued", "running"].includes(status);
    if (status !== "done") return;
    compiledKey = key;
    refreshPreview();
  });
  section.querySelector(".plan h2").focus({ preventScroll: true }); // The button will be disabled, then hidden.
  revealElement(compilation.container);
});
