// One job, updated live: its status, what can be done with it, and its result.

import { ApiError, getJson, getRunPath, postRequest, sleep, streamEvents } from "../api.js";
import { serviceState } from "../connection.js";
import { createErrorBox, h, makeExclusiveHandler, renderButton, renderIfChanged, renderNotes, setChildren, showError } from "../dom.js";
import { formatDate, formatDuration, renderPatterns, renderStatus } from "../format.js";
import { formatMessage } from "../messages.js";
import { CaseRows, renderOverview } from "./cases.js";
import { hasImages, renderRecall } from "./recall-result.js";
import { renderCalibration, renderCompilation, renderFits } from "./results.js";
import { renderSampleConstants } from "./sample.js";

const ACTIVE_STATUSES = ["queued", "running"];
const POLL_INTERVAL_MS = 1500;
const FILE_LABELS = {
  "report.html": "Open report",
  "run.h5": "run.h5",
  "cases.csv": "CSV",
  "fits.csv": "CSV",
  "recalled.npy": "Recalled arrays",
  "compiled.json": "Pulses",
  "result.json": "JSON",
};
const RESULT_RENDERERS = {
  fit: renderFits,
  recall: renderRecall,
  compilation: renderCompilation,
  calibration: (job) => renderCalibration(job.calibration),
};

/**
 * Show the job `id` in `container` until `signal` aborts. Within another view, pass `onStatus`, which is called with
 * the job whenever its status changes.
 */
export function showJob(container, signal, id, onStatus) {
  const [title, actions, progress, notes, result] = [h("div"), h("div.actions"), h("div.progress"), h("div"), h("div")];
  const [errorBox, commandErrorBox, overview, constants] = [createErrorBox(), createErrorBox(), h("div"), h("div")];
  const heading = h(onStatus ? "h2.clamped" : "h1.clamped", { tabindex: -1 }, "Loading…");
  const [rows, receivedCases, path] = [new CaseRows(signal), [], getRunPath(id)];
  setChildren(container, h("div.card.job", {},
    h("div.heading", {}, h("div", {}, heading, title), actions), progress, errorBox, commandErrorBox, notes, result,
    h("div.case-results", {}, h("div.overview", {}, overview, constants), rows.element)));
  if (!onStatus) heading.focus();
  let job, wakeUp;

  const getLink = async (name) => (await getJson(`${path}/links`))[name];
  const makeCommand = (verb) => makeExclusiveHandler(commandErrorBox, async () => {
    await postRequest(`${path}/${verb}`);
    heading.focus();
    wakeUp?.();
  });
  const renderFileButton = (name) => {
    const isReport = name.endsWith("html");
    const openFile = async () => h("a", { href: await getLink(name), target: isReport && "_blank" }).click();
    return renderButton(FILE_LABELS[name], makeExclusiveHandler(commandErrorBox, openFile), { class: isReport && "primary" });
  };

  function renderFigure() {
    if (!job.files.includes("figure.png") || (job.kind === "recall" && !hasImages(job))) return null;
    const image = h("img.figure", { alt: `Figure: ${job.title}` });
    const link = h("a.figure-link", { target: "_blank", title: "Open the figure" }, image);
    getLink("figure.png").then((url) => (image.src = link.href = url), (error) => showError(errorBox, error));
    return link;
  }

  function setJob(latest) {
    const hasChanged = latest.status !== job?.status;
    job = latest;
    setChildren(errorBox);
    job.cases?.forEach((caseResult, index) => rows.showCase(index, caseResult));
    heading.textContent = job.title;
    renderIfChanged(title, [job.status, job.simulated, job.spectrometer_s], () => renderMetadata(job));
    renderIfChanged(actions, [job.status, job.files, job.resumable], () => [
      [...ACTIVE_STATUSES, "interrupted"].includes(job.status) && renderButton("Cancel", makeCommand("cancel"), { id: `cancel ${id}` }),
      job.resumable && renderButton("Resume", makeCommand("resume"), { class: "primary" }),
      job.files.filter((name) => name in FILE_LABELS).map(renderFileButton),
    ]);
    renderIfChanged(progress, [job.status, job.progress], () => ACTIVE_STATUSES.includes(job.status) && renderProgress(job));
    renderIfChanged(notes, [job.error, job.resume_error, job.notes], () => [
      job.error && h("p.error", { role: "alert" }, formatMessage(job.error)),
      job.resume_error && h("p.note", {}, `This job can't be resumed: ${formatMessage(job.resume_error)}`),
      renderNotes(job.notes),
    ]);
    renderIfChanged(result, job.status, () => job.status === "done" && [RESULT_RENDERERS[job.kind]?.(job), renderFigure()]);
    const sample = [job.sample, job.request.sample, serviceState?.samples[job.request.sample]].find((value) => value?.name);
    renderIfChanged(constants, sample ?? null, () => sample && !onStatus && [
      job.request.memory && [h("h3", {}, "Memory"), h("p", {}, renderPatterns(job.request.memory))],
      h("h3", {}, `Sample: ${sample.name}`),
      renderSampleConstants(sample),
    ]);
    updateOverview();
    if (hasChanged) onStatus?.(job);
  }

  function updateOverview() {
    const planned = job.kind === "run" && ACTIVE_STATUSES.includes(job.status) ? job.request.case : [];
    const cases = Object.assign([...(job.cases ?? planned)], receivedCases);
    renderIfChanged(overview, [job.status, receivedCases.length], () => renderOverview(cases, job.spins));
  }

  /** Events arrive while the job is active. After an early end it is polled, since anyone may resume it. */
  async function followJob() {
    for (let isStreamed = false; !signal.aborted; ) {
      try {
        setJob(await getJson(path, signal));
        if (!isStreamed || [...ACTIVE_STATUSES, "done"].includes(job.status)) {
          for await (const [name, data] of streamEvents(id, signal)) {
            if (name === "status") setJob(data);
            else rows.showCase(data.number, (receivedCases[data.number] = data));
            updateOverview();
          }
          isStreamed = true;
        }
        if (job.status === "done") return;
      } catch (error) {
        showError(errorBox, error);
        if (error instanceof ApiError && error.status === 404) return setChildren(heading, "No such job");
      }
      await Promise.race([sleep(POLL_INTERVAL_MS), new Promise((resolve) => (wakeUp = resolve))]);
    }
  }

  followJob();
}

/** The latest job of a view, shown in its `container`. */
export class JobPanel {
  #controller = new AbortController();

  constructor(container) {
    this.container = container;
  }

  clearJob() {
    this.#controller.abort();
    setChildren(this.container);
  }

  showJob(id, onStatus) {
    this.clearJob();
    this.#controller = new AbortController();
    showJob(this.container, this.#controller.signal, id, onStatus);
  }
}

function renderMetadata(job) {
  return h("p.metadata", { role: "status" },
    renderStatus(job.status),
    job.cases && h("b", {}, job.summary),
    job.simulated && h("span.badge.simulated", {}, "simulated"),
    h("span", {}, formatDate(job.submitted)),
    job.spectrometer_s > 0 && h("span", {}, `${formatDuration(job.spectrometer_s)} of spectrometer time`),
    job.simulated && job.request.seed != null && h("span", {}, `seed ${job.request.seed}`),
    h("code", {}, job.id));
}

function renderProgress({ status, progress }) {
  if (status === "queued") return h("span.muted", {}, "Waiting in the queue.");
  const text = progress ? `${progress.done} of ${progress.total}: ${progress.doing}` : "starting";
  return h("label", {}, text, h("progress", { value: progress?.done, max: progress?.total }));
}
