// Several runs side by side, case by case.

import { getItems, getJson, getRunPath } from "../api.js";
import { renderCaseSummary, renderPopulations } from "../components/cases.js";
import { onServiceChange } from "../connection.js";
import { createErrorBox, h, renderTable, reportErrors, setChildren } from "../dom.js";
import { formatCount, formatDate } from "../format.js";

export function showComparison(section, signal, ids) {
  const [errorBox, body, heading] = [createErrorBox(), h("div"), h("h1", { tabindex: -1 }, "Comparison")];
  setChildren(section, h("div.card", {}, heading, errorBox, body));
  heading.focus();
  const loadRuns = () => body.children.length || reportErrors(errorBox, async () => {
    const jobs = await Promise.all(ids.map((id) => getJson(getRunPath(id), signal)));
    const runs = await Promise.all(jobs.map(async (job) => indexCases(await getItems(job, "cases"), job.request.memory)));
    setChildren(body, renderComparison(jobs, runs));
  });
  onServiceChange(loadRuns, signal);
  loadRuns();
}

function renderComparison(jobs, runs) {
  const caseRows = [...new Set(runs.flatMap((cases) => [...cases.keys()]))].map((key) => runs.map((cases) => cases.get(key)));
  const shared = caseRows.filter((cases) => cases.filter(Boolean).length > 1);
  const rows = caseRows.map((cases) => [
    [cases.find(Boolean).name, haveDifferentVerdicts(cases) && h("div.undecided", {}, "≠ verdicts differ")],
    ...cases.map((result) => (result ? renderCase(result) : h("span.muted", {}, "not run"))),
  ]);
  const agreeingCount = shared.filter((cases) => !haveDifferentVerdicts(cases)).length;
  return [
    h("p.muted", {}, `The verdicts agree in ${agreeingCount} of ${formatCount(shared.length, "shared case")}.`),
    renderTable(["Case", ...jobs.map(renderHeading)], rows),
  ];
}

/** Cases match by memory and cue, or else by name. Repeats match in their order. */
function indexCases(cases, memory) {
  const casesByKey = new Map();
  for (const result of cases) {
    let key = result.cue ? JSON.stringify([result.w ?? memory?.map(String).sort(), result.cue]) : result.name;
    while (casesByKey.has(key)) key += "\n";
    casesByKey.set(key, result);
  }
  return casesByKey;
}

/** A superposition and a mixture of the same patterns differ too. */
function haveDifferentVerdicts(cases) {
  const countDistinct = (getValue) => new Set(cases.filter(Boolean).map(getValue).filter((value) => value != null)).size;
  return countDistinct((result) => JSON.stringify(result.patterns)) > 1 || countDistinct((result) => result.tomography?.superposition) > 1;
}

const renderCase = (result) => h("div.compared", {}, renderCaseSummary(result, null), renderPopulations(result));

const renderHeading = (job) => [
  h("a.clamped", { href: `#/${getRunPath(job.id)}` }, job.title),
  h("div.muted", {}, formatDate(job.submitted), job.simulated && " · simulated"),
];
