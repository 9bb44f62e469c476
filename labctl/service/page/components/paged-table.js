// A table of one list in a job's result, a page at a time.

import { countItems, getItems } from "../api.js";
import { createErrorBox, h, renderButton, renderTable, reportErrors, setChildren } from "../dom.js";

const PAGE_SIZE = 25;

/** `columns` maps each heading to a function of (item, index) that returns its cell. `splitItem` makes several rows of one. */
export function renderPagedTable(job, key, columns, splitItem = (item) => [item]) {
  const [table, position, errorBox, total] = [h("div"), h("span.muted"), createErrorBox(), countItems(job, key)];
  let offset = 0;
  const previous = renderButton("Previous", () => showPage(offset - PAGE_SIZE), { "data-repeatable": true });
  const next = renderButton("Next", () => showPage(offset + PAGE_SIZE), { "data-repeatable": true });

  async function showPage(start) {
    const items = await reportErrors(errorBox, () => getItems(job, key, start, PAGE_SIZE));
    if (!items) return;
    offset = start;
    const rows = items.flatMap((item, index) =>
      splitItem(item).map((part) => Object.values(columns).map((renderCell) => renderCell(part, offset + index))));
    setChildren(table, renderTable(Object.keys(columns), rows, { stacked: true }));
    setChildren(position, `${offset + 1} to ${offset + items.length} of ${total.toLocaleString("en")}`);
    [previous.disabled, next.disabled] = [!offset, offset + PAGE_SIZE >= total];
  }

  showPage(0);
  return [table, total > PAGE_SIZE && h("div.actions.pages", {}, position, previous, next), errorBox];
}
