// Elements are built here and nowhere else, and text is never parsed as markup.

import { NetworkError } from "./api.js";
import { formatMessage } from "./messages.js";

/** Return the element `tag.class.class`. An attribute that is a function becomes an event handler. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return setChildren(element, ...children);
}

/** Replace an element's children. Lists are flattened, and false or missing ones left out. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** As `setChildren`, but only if `state` has changed, and the element with the focused id keeps the focus. */
export function renderIfChanged(element, state, render) {
  const key = JSON.stringify(state);
  if (element.renderedKey === key) return;
  const focusedId = element.contains(document.activeElement) && document.activeElement.id;
  element.renderedKey = key;
  setChildren(element, render());
  if (focusedId) document.getElementById(focusedId)?.focus();
}

export const createErrorBox = () => h("div.error", { role: "alert" });
export const renderButton = (text, onclick, attributes = {}) => h("button", { type: "button", onclick, ...attributes }, text);
export const renderNotes = (notes) => notes?.map((note) => h("p.note", {}, formatMessage(note)));

/**
 * A table that scrolls sideways where it must. A heading that starts with # marks a column of numbers.
 * A `stacked` one turns each row into a block on a narrow screen, and its cells carry their headings.
 */
export function renderTable(headings, rows, { stacked = false } = {}) {
  const names = headings.map((heading) => heading.replace?.(/^#/, "") ?? heading);
  const makeCellRenderer = (tag) => (content, column) =>
    h(names[column] === headings[column] ? tag : `${tag}.number`, { "data-name": stacked && names[column] }, content);
  const head = h("thead", {}, h("tr", {}, names.map(makeCellRenderer("th"))));
  const body = h("tbody", {}, rows.map((row) => h("tr", {}, row.map(makeCellRenderer("td")))));
  return h("div.scroll", {}, h(stacked ? "table.stacked" : "table", {}, head, body));
}

export function renderReadouts(pairs) {
  return h("dl.readouts", {}, pairs.filter(Boolean).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/** Show `error` in `errorBox`. A connection or token error is transient: it is cleared when the service is back. */
export function showError(errorBox, error) {
  if (error.name === "AbortError") return;
  errorBox.toggleAttribute("data-transient", error instanceof NetworkError || error.status === 401);
  setChildren(errorBox, formatMessage(error.message));
}

/** Return the result of `action`, or else show its error in `errorBox` and return undefined. */
export async function reportErrors(errorBox, action) {
  try {
    const result = await action();
    setChildren(errorBox);
    return result;
  } catch (error) {
    showError(errorBox, error);
  }
}

/** Return an event handler that runs `action` with `reportErrors`, and ignores events until it has finished. */
export function makeExclusiveHandler(errorBox, action) {
  let isRunning = false;
  return async (event) => {
    event.preventDefault();
    if (isRunning) return;
    const button = event.submitter ?? event.currentTarget;
    isRunning = button.ariaBusy = true;
    await reportErrors(errorBox, action);
    isRunning = button.ariaBusy = false;
  };
}

/** Return the values of the named controls in `container` that are enabled and not empty. */
export function readControls(container) {
  const readValue = (control) =>
    control.type === "checkbox" ? control.checked : control.type === "number" ? control.valueAsNumber : control.value.trim();
  const controls = [...container.querySelectorAll(":is(input, select, textarea)[name]:enabled")].filter((control) => control.value);
  return Object.fromEntries(controls.map((control) => [control.name, readValue(control)]));
}

/** Scroll `element` to the top of the window, unless its start is well in view. */
export function revealElement(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > 0.6 * innerHeight) element.scrollIntoView({ block: "start" });
}

export function saveBlob(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
