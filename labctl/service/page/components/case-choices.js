// Two ways to choose an experiment's cases: a grid for a weight between two spins, and an editor for any memory.

import { h, renderButton, renderIfChanged } from "../dom.js";
import { formatLabel, formatSigned, listStates, renderPattern, renderPatterns } from "../format.js";

const PAPER_CUES = [[-1, 0], [1, 0], [0, -1], [0, 1], [0, 0]];
const WEIGHTS = [-1, 1];

const notifyInput = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

export class CueGrid {
  element = h("fieldset", {}, h("legend", {}, "Memories and cues"),
    h("table.choices", {}, h("tr", {}, h("th", {}, "Cue"), WEIGHTS.map(renderWeight)), PAPER_CUES.map((cue) => renderCueRow(cue, true))),
    h("details", {}, h("summary", {}, "Full cues"), h("table.choices", {}, listStates(2).map((cue) => renderCueRow(cue, false)))),
    h("div.actions", {}, renderButton("Table 1", () => this.#resetChoices(true)), renderButton("Clear", () => this.#resetChoices(false))));

  /** Return the experiment's keys for the checked cases. */
  getFields() {
    const cases = [...this.element.querySelectorAll(":checked")].map((box) => ({ w: Number(box.dataset.w), cue: box.value.split(",").map(Number) }));
    return { case: cases.sort((first, second) => first.w - second.w) };
  }

  #resetChoices(isChecked) {
    for (const box of this.element.querySelectorAll("input")) box.checked = isChecked && box.defaultChecked;
    notifyInput(this.element);
  }
}

const renderWeight = (w) => h("th", {}, `w = ${formatSigned(w)}`, renderPatterns([[-1, -w], [1, w]], " "));

function renderCueRow(cue, checked) {
  const renderCheckbox = (w) => {
    const name = `Memory w = ${formatSigned(w)}, cue (${cue.map(formatSigned).join(", ")})`;
    return h("td", {}, h("input", { type: "checkbox", "data-w": w, value: cue, checked, "aria-label": name }));
  };
  return h("tr", {}, h("th", {}, renderPattern(cue)), WEIGHTS.map(renderCheckbox));
}

export class MemoryEditor {
  element = h("div.memory-editor");
  #labels = [];
  #lists = { pattern: [], cue: [] };

  /** Name the neurons `labels`. If their number changes, the patterns and cues start anew. */
  setLabels(labels) {
    if (labels.length !== this.#labels.length) {
      const pattern = labels.map((_, index) => (index === labels.length - 1 ? -1 : 1));
      this.#lists = { pattern: [pattern], cue: [pattern.with(-1, 0)] };
    }
    this.#labels = labels;
    this.#render();
  }

  getFields() {
    return structuredClone({ memory: this.#lists.pattern, case: this.#lists.cue.map((cue) => ({ cue })) });
  }

  #render() {
    renderIfChanged(this.element, [this.#labels, this.#lists], () => [
      this.#renderList("pattern", "Memory", [-1, 1]),
      this.#renderList("cue", "Cues", [-1, 0, 1]),
    ]);
  }

  /** Rows of buttons, each of which steps its neuron through `values`. */
  #renderList(noun, title, values) {
    const rows = this.#lists[noun];
    const makeHandler = (change) => () => {
      change();
      this.#render();
      if (!this.element.contains(document.activeElement)) document.getElementById(`add-${noun}`).focus();
      notifyInput(this.element);
    };
    const renderNeuron = (row, rowIndex) => (value, index) => {
      const stepValue = makeHandler(() => (row[index] = values[(values.indexOf(value) + 1) % values.length]));
      const name = `${noun} ${rowIndex + 1}, ${this.#labels[index]}: ${value ? formatSigned(value) : "unknown"}`;
      const attributes = { id: `${noun}-${rowIndex}-${index}`, type: "button", onclick: stepValue, "aria-label": name, "data-repeatable": true };
      return h(`button.neuron.${["down", "unknown", "up"][value + 1]}`, attributes, "−?+"[value + 1]);
    };
    const renderRow = (row, rowIndex) =>
      h("div.neurons", {}, row.map(renderNeuron(row, rowIndex)),
        rows.length > 1 && renderButton("✕", makeHandler(() => rows.splice(rowIndex, 1)), { "aria-label": `Remove ${noun} ${rowIndex + 1}` }));
    const addRow = makeHandler(() => rows.push(this.#labels.map(() => values[1])));
    return h("fieldset", {}, h("legend", {}, title),
      h("div.neurons.muted", { "aria-hidden": "true" }, this.#labels.map((label) => h("span", {}, formatLabel(label)))),
      rows.map(renderRow), h("div", {}, renderButton(`Add a ${noun}`, addRow, { id: `add-${noun}`, "data-repeatable": true })));
  }
}
