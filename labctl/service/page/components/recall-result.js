// The result of a recall: of one cue, of several, or of a sequence.

import { h } from "../dom.js";
import { formatFixed, formatSignificant, renderPattern, renderWarnings } from "../format.js";
import { formatMessage } from "../messages.js";
import { renderPagedTable } from "./paged-table.js";

const MAX_CELL_COUNT = 32; // A longer pattern of ±1 is written as text.
const MAX_NUMBER_COUNT = 128;

/** Return whether the memory of `job` holds images. Version 0.1.0 stored no shape, and named only images. */
export const hasImages = (job) => (job.shape ? job.shape.length === 2 : Boolean((job.cues?.[0] ?? job).results[0].name));

export function renderRecall(job) {
  const key = ["cues", "sequence"].find((name) => job[name]);
  const first = key ? job[key][0] : job;
  const scoreName = first.results[0].overlap == null ? "Probability" : "Overlap";
  const matchColumns = {
    Memory: (match) => describeMatch(match, hasImages(job)),
    ...(!hasImages(job) && first.results[0].pattern && { Pattern: (match) => match.pattern && renderValues(match.pattern) }),
    [`#${scoreName}`]: formatScore,
  };
  const footer = [
    job.abridged && h("p.muted", {}, "The long patterns of this large result are in the file under “Recalled arrays”."),
    first.summary && !key && h("p.muted", {}, formatMessage(first.summary)),
  ];
  if (!key) {
    const shotColumns = { Measured: matchColumns.Memory, ...(matchColumns.Pattern && { Pattern: matchColumns.Pattern }), "#Shots": (match) => match.count };
    return [
      renderPagedTable(job, "results", { Rank: (match, index) => `No. ${index + 1}`, ...matchColumns }),
      job.shots && renderPagedTable(job, "shots", shotColumns),
      footer,
    ];
  }
  const sharedNotes = job.notes ?? [];
  const listTies = (answer) => answer.results.slice(0, answer.best_count ?? 1).map((match, rank) => ({ ...match, answer, rank }));
  const renderName = ({ answer, rank }, index) => {
    const name = key === "sequence" ? `Step ${index + 1}` : answer.cue === String(index) ? `Cue ${index + 1}` : answer.cue;
    return rank ? h("span.muted", {}, `${name}, tied`) : [name, renderWarnings(answer.notes.filter((note) => !sharedNotes.includes(note)))];
  };
  return [
    job.start && h("p", {}, `The cue recalls ${matchColumns.Memory(job.start.results[0])}. Then:`),
    renderPagedTable(job, key, { [key === "cues" ? "Cue" : "Step"]: renderName, ...matchColumns }, listTies),
    footer,
  ];
}

/** Rows are numbered from 1, as they were typed. Unnamed images keep their array index, as in the figure. */
function describeMatch({ name, memory_index, reversed_index }, isImage) {
  const formatIndex = (index) => (isImage ? `memory ${index}` : `pattern ${index + 1}`);
  if (memory_index != null) return name ?? formatIndex(memory_index);
  return reversed_index == null ? "not stored" : `negative of ${formatIndex(reversed_index)}`;
}

function formatScore({ overlap, probability }) {
  const score = overlap ?? probability ?? 0;
  return score && Math.abs(score) < 1e-3 ? formatSignificant(score, 2) : formatFixed(score, 4);
}

function renderValues(values) {
  if (!Array.isArray(values)) return null;
  if (values.every((value) => Math.abs(value) === 1)) {
    const groups = values.map((value) => (value > 0 ? "+" : "-")).join("").match(/.{1,10}/g);
    return values.length <= MAX_CELL_COUNT ? renderPattern(values) : h("code.signs", {}, groups.map((group) => h("span", {}, group)));
  }
  const numbers = values.slice(0, MAX_NUMBER_COUNT).map((value) => (typeof value === "number" ? formatSignificant(value, 3) : String(value)));
  return h("code", {}, numbers.join(" "), values.length > MAX_NUMBER_COUNT && " …");
}
