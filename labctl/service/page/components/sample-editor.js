// The fields of a sample: its name, its spins and their couplings.

import { h, readControls, renderButton, renderIfChanged, setChildren } from "../dom.js";
import { formatLabel } from "../format.js";
import { ISOTOPES, listCouplings, listSpins, SPIN_FIELDS } from "./sample.js";

const [MIN_SPIN_COUNT, MAX_SPIN_COUNT] = [2, 7];

export class SampleEditor {
  #name = h("input", { name: "name", required: true, maxlength: 200, autocomplete: "off" });
  #spins = h("div");
  #couplings = h("div.pair");
  #addButton = renderButton("Add a spin", () => this.#changeSpins(() => this.#spins.append(this.#renderSpin({ isotope: "13C" }))), { "data-repeatable": true });
  #removeButton = renderButton("Remove the last", () => this.#changeSpins(() => this.#spins.lastChild.remove()), { "data-repeatable": true });
  #requiresRelaxation = false;
  element = h("fieldset.sample-editor", { oninput: () => this.#renderCouplings() },
    h("label", {}, "Name", this.#name), this.#spins, h("div.actions", {}, this.#addButton, this.#removeButton), this.#couplings);

  /** Fill the fields from `sample`. With `requiresRelaxation`, T1 and T2 may not stay empty. */
  setSample(sample, requiresRelaxation) {
    [this.#name.value, this.#requiresRelaxation] = [sample.name, requiresRelaxation];
    setChildren(this.#spins, listSpins(sample).map((spin) => this.#renderSpin(spin)));
    this.#couplings.renderedKey = null;
    this.#renderCouplings(new Map(listCouplings(sample).map(({ indices, valueHz }) => [`j-${indices}`, valueHz])));
  }

  /** Return the sample's table. A spin without a label takes its isotope's name, or "F2" among like spins. */
  getSample() {
    const fields = [...this.#spins.children].map(readControls);
    const spins = fields.map(({ label, ...table }, index) => {
      const isUnique = fields.filter((spin) => spin.isotope === table.isotope).length === 1;
      return [label || (isUnique ? table.isotope : `${table.isotope.at(-1)}${index + 1}`), table];
    });
    const name = this.#name.value.trim();
    return { ...Object.fromEntries(spins), name, spins: spins.map(([label]) => label), j_hz: readControls(this.#couplings) };
  }

  #changeSpins(change) {
    change();
    this.element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #renderSpin(spin) {
    const options = ISOTOPES.map((value) => h("option", { value, selected: value === spin.isotope }, formatLabel(value)));
    const renderField = ([name, title]) =>
      h("label", {}, title, h("input", { name, type: "number", step: "any", value: spin[name], required: this.#requiresRelaxation && name !== "ppm" }));
    return h("div.spin", { role: "group", "aria-label": "Spin" },
      h("label", {}, "Isotope", h("select", { name: "isotope" }, options)),
      h("label", {}, "Label", h("input", { name: "label", placeholder: "optional", value: spin.label !== spin.isotope && spin.label })),
      Object.entries(SPIN_FIELDS).map(renderField));
  }

  #renderCouplings(values = new Map([...this.#couplings.querySelectorAll("input")].map((input) => [input.id, input.value]))) {
    const sample = this.getSample();
    const spinCount = sample.spins.length;
    [this.#addButton.disabled, this.#removeButton.disabled] = [spinCount >= MAX_SPIN_COUNT, spinCount <= MIN_SPIN_COUNT];
    const renderField = ({ key, title, indices }) =>
      h("label", {}, `J, ${title} (Hz)`,
        h("input", { type: "number", step: "any", id: `j-${indices}`, name: key, value: values.get(`j-${indices}`), required: spinCount === 2 }));
    renderIfChanged(this.#couplings, sample.spins, () => listCouplings(sample).map(renderField));
  }
}
