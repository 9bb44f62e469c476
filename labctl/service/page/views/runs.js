// The list of all jobs. Its filters and page are in the URL, so they survive a reload.

import { getJson, getRunPath, startPolling } from "../api.js";
import { h, readControls, renderIfChanged, renderTable, reportErrors, setChildren } from "../dom.js";
import { formatDate, renderStatus } from "../format.js";
import { formatMessage } from "../messages.js";

const PAGE_SIZE = 25;
const POLL_INTERVAL_MS = 1500;

const section = document.getElementById("runs");
const [form, errorBox, listing, pager, compareButton] =
  ["form", ".error", ".listing", ".pages", "[name=compare]"].map((selector) => section.querySelector(selector));
const [position, newerButton, olderButton] = pager.children;
const selectedIds = new Set();
let [pageIndex, requestCount] = [0, 0];

export function showRuns(_, signal, ids, query) {
  for (const control of form.elements) control.value = query.get(control.name) ?? "";
  setPage(Math.max(0, (parseInt(query.get("page")) || 1) - 1));
  startPolling(refreshList, POLL_INTERVAL_MS, signal);
}

function setPage(index) {
  pageIndex = index;
  const query = String(new URLSearchParams({ ...readControls(form), ...(index > 0 && { page: index + 1 }) }));
  const hash = `#/runs${query && `?${query}`}`;
  history.replaceState(null, "", (document.querySelector("nav [data-view=runs]").href = hash));
  refreshList();
}

/** Return the start of the local day `dayCount` days after `date`, in ISO form. */
function getMidnight(date, dayCount) {
  const midnight = new Date(`${date}T00:00`);
  midnight.setDate(midnight.getDate() + dayCount);
  return midnight.toISOString();
}

async function refreshList() {
  if (!form.checkValidity()) return; // As while a year is being typed.
  const { from, to, ...filters } = readControls(form);
  const [offset, requestNumber] = [pageIndex * PAGE_SIZE, ++requestCount];
  const dates = { ...(from && { since: getMidnight(from, 0) }), ...(to && { before: getMidnight(to, 1) }) };
  const response = await reportErrors(errorBox, () => getJson(`runs?${new URLSearchParams({ ...filters, ...dates, limit: PAGE_SIZE, offset })}`));
  if (!response || requestNumber !== requestCount || section.hidden) return;
  const { runs, total } = response;
  if (offset && !runs.length) return setPage(0);
  const headings = [h("span.visually-hidden", {}, "Compare"), "Job", "Status", "Result", "Submitted"];
  renderIfChanged(listing, runs, () => (runs.length ? renderTable(headings, runs.map(renderRow)) : h("p.empty", {}, "There are no such runs.")));
  setChildren(position, `${offset + 1} to ${offset + runs.length} of ${total.toLocaleString("en")}`);
  [pager.hidden, newerButton.disabled, olderButton.disabled] = [total <= PAGE_SIZE, !offset, offset + PAGE_SIZE >= total];
}

function renderRow(job) {
  const isComparable = job.status === "done" && ["run", "analysis"].includes(job.kind);
  const checkbox = { type: "checkbox", id: `select ${job.id}`, value: job.id, checked: selectedIds.has(job.id), "aria-label": `Compare ${job.id}` };
  const progress = job.progress && `${job.progress.done} of ${job.progress.total}: ${job.progress.doing}`;
  return [
    isComparable && h("input", checkbox),
    h("a.clamped", { id: `link ${job.id}`, href: `#/${getRunPath(job.id)}` }, job.title),
    renderStatus(job.status),
    h("span.clamped", {}, formatMessage(job.summary ?? job.error ?? progress ?? ""), job.simulated && h("span.muted", {}, " · simulated")),
    h("time", { datetime: job.submitted }, formatDate(job.submitted)),
  ];
}

newerButton.onclick = () => setPage(Math.max(pageIndex - 1, 0));
olderButton.onclick = () => setPage(pageIndex + 1);
form.oninput = () => setPage(0);
form.onsubmit = (event) => event.preventDefault();
compareButton.onclick = () => (location.hash = `#/compare/${[...selectedIds].sort().map(encodeURIComponent).join("/")}`);
listing.onchange = ({ target }) => {
  target.checked ? selectedIds.add(target.value) : selectedIds.delete(target.value);
  setChildren(compareButton, selectedIds.size ? `Compare ${selectedIds.size}` : "Compare").disabled = selectedIds.size < 2;
};
