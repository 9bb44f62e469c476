// The service's state, which the header shows and the views subscribe to.

import { ApiError, getJson, getRunPath, postRequest } from "./api.js";
import { createErrorBox, h, makeExclusiveHandler, renderButton, renderIfChanged, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { formatMessage } from "./messages.js";
import { setTokenAccepted } from "./token.js";

const changes = new EventTarget();
const [header, notice] = ["instrument", "notice"].map((id) => document.getElementById(id));
let revision = null;

/** The last answer of GET /api/instrument, or null. */
export let serviceState = null;

/** Call `listener` after an outage, and when the instrument, its calibrations or the samples change. */
export const onServiceChange = (listener, signal) => changes.addEventListener("change", listener, { signal });

export async function refreshServiceState() {
  try {
    serviceState = await getJson("instrument");
  } catch (error) {
    revision = null;
    const message = error.status !== 401 && `✕ ${formatMessage(error.message)}`;
    renderIfChanged(header, message, () => message && h("span.dim", {}, error instanceof ApiError ? "unavailable" : "offline"));
    renderIfChanged(notice, message, () => message && h("p", {}, message));
    return;
  }
  const { instrument, running, waiting, interrupted } = serviceState;
  setTokenAccepted(true);
  document.body.classList.toggle("hardware", !instrument.simulated);
  renderIfChanged(header, [instrument, running?.id, waiting], () => renderInstrument(serviceState));
  renderIfChanged(notice, interrupted, () => interrupted > 0 && renderResumeNotice(interrupted));
  const latestRevision = serviceState.revision + serviceState.samples_revision;
  if (revision === latestRevision) return;
  revision = latestRevision;
  for (const errorBox of document.querySelectorAll("[data-transient]")) setChildren(errorBox).removeAttribute("data-transient");
  changes.dispatchEvent(new Event("change"));
}

function renderInstrument({ instrument, running, waiting }) {
  const activity = running ? h("a", { id: "now", href: `#/${getRunPath(running.id)}` }, "▶ running") : "idle";
  return [
    h("span", {}, h("b", {}, instrument.name), instrument.kind !== instrument.name && ` (${instrument.kind})`),
    h("span.dim", {}, `${Math.max(...Object.values(instrument.mhz)).toFixed(2)} MHz`),
    h("span.dim", {}, activity, waiting > 0 && `, ${waiting} waiting`),
    instrument.simulated ? h("span.badge.simulated", {}, "simulated") : h("span.badge.live", {}, "real rf"),
  ];
}

function renderResumeNotice(count) {
  const errorBox = createErrorBox();
  const resumeAll = makeExclusiveHandler(errorBox, async () => {
    if (!(await postRequest("queue/resume")).total) throw new Error("None of them can be resumed. Each says why when you open it.");
    await refreshServiceState();
  });
  return h("p", {}, `‖ ${formatCount(count, "interrupted job")} will not start unless you say so.`,
    h("a", { href: "#/runs?status=interrupted" }, "See them"), renderButton("Resume all", resumeAll), errorBox);
}

for (const name of ["disconnect", "unauthorized"]) addEventListener(name, () => (revision = null));
