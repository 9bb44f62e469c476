// Routing: which view the URL selects, and the token form.

import { startPolling } from "./api.js";
import { showJob } from "./components/job.js";
import { refreshServiceState } from "./connection.js";
import { setChildren } from "./dom.js";
import { getToken, requestToken, setToken, setTokenAccepted } from "./token.js";
import { showCalibration } from "./views/calibration.js";
import { showComparison } from "./views/compare.js";
import { showData } from "./views/data.js";
import { showExperiment } from "./views/experiment.js";
import { showRecall } from "./views/recall.js";
import { showRuns } from "./views/runs.js";

const POLL_INTERVAL_MS = 1500;
const VIEWS = {
  experiment: showExperiment,
  runs: showRuns,
  job: (section, signal, [id]) => showJob(section, signal, id),
  compare: showComparison,
  data: showData,
  calibration: showCalibration,
  recall: showRecall,
};
const tokenSection = document.getElementById("token");
let viewController = new AbortController();

function showSection(name, tab) {
  viewController.abort();
  viewController = new AbortController();
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === tab ? "page" : null;
  document.getElementById(name).querySelector("h1")?.focus();
}

function showTokenForm(message) {
  setChildren(tokenSection.querySelector(".error"), message);
  showSection("token");
  tokenSection.querySelector("input").focus();
}

async function applyRoute() {
  const linkToken = new URLSearchParams(location.hash.slice(1)).get("token");
  if (linkToken) {
    setToken(linkToken);
    history.replaceState(null, "", "#/experiment");
  }
  if (!getToken()) {
    await requestToken();
    return getToken() || showTokenForm();
  }
  const [path, query] = location.hash.split("?");
  const [, first, ...ids] = path.split("/").map(decodeSegment);
  const name = first === "runs" && ids[0] ? "job" : first !== "job" && Object.hasOwn(VIEWS, first) ? first : "experiment";
  showSection(name, ["job", "compare"].includes(name) ? "runs" : name);
  VIEWS[name](document.getElementById(name), viewController.signal, ids, new URLSearchParams(query));
  refreshServiceState();
}

function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

tokenSection.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  setToken(event.target.elements.token.value);
  event.target.reset();
  applyRoute();
};
addEventListener("unauthorized", () => {
  setTokenAccepted(false);
  if (!tokenSection.hidden) return;
  showTokenForm("The service refused this token. It is wrong, or the service has restarted with a new one.");
  requestToken();
});
addEventListener("tokenchange", applyRoute);
addEventListener("hashchange", applyRoute);
// The second click of a double-click would repeat a request, or hit the button that has replaced the first.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not([data-repeatable])")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
// A file that is dropped beside a drop zone would replace the page.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
applyRoute();
startPolling(() => tokenSection.hidden && getToken() && refreshServiceState(), POLL_INTERVAL_MS);
