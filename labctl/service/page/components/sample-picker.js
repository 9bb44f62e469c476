// The choice of sample. There is one picker, which moves between the views, so they share even an unsaved sample.

import { getJson, makeFormData, postRequest, sendRequest } from "../api.js";
import { onServiceChange, serviceState } from "../connection.js";
import { createErrorBox, h, makeExclusiveHandler, renderButton, renderIfChanged, reportErrors, setChildren } from "../dom.js";
import { SampleEditor } from "./sample-editor.js";
import { listSpins, renderSampleConstants } from "./sample.js";

const NEW_SAMPLE = { name: "my sample", j_hz: {}, "1H": {}, "13C": {} };

class SamplePicker {
  #entries = [];
  #isEditing = false;
  #replacedName = null; // Of the saved sample that is being edited.
  #editor = new SampleEditor();
  #errorBox = createErrorBox();
  #select = h("select", { oninput: () => this.#selectSample(this.#select.value) });
  #body = h("div.sample-body");
  element = h("div.sample-picker", {}, h("label", {}, "Sample", this.#select), this.#body, this.#errorBox);

  /** Return the chosen sample's table, or null until the samples are loaded. */
  getSample() {
    return this.#isEditing ? this.#editor.getSample() : (this.#getEntry()?.sample ?? null);
  }

  get isComplete() {
    return Boolean(this.getSample()) && !this.element.querySelector("input:invalid");
  }

  /** Save the sample if it is being edited, and return its table. */
  async saveSample() {
    if (!this.isComplete) {
      this.element.querySelector("input:invalid")?.focus();
      throw new Error(this.getSample() ? "Fill in the sample's marked fields." : "The samples are still loading.");
    }
    if (!this.#isEditing) return this.getSample();
    const draft = this.getSample();
    const { sample } = await postRequest(`samples?replace=${draft.name === this.#replacedName}`, draft);
    this.#entries = await getJson("samples");
    this.#selectSample(sample.name);
    return sample;
  }

  async refreshSamples() {
    this.#entries = (await reportErrors(this.#errorBox, () => getJson("samples"))) ?? this.#entries;
    if (!this.#entries.length) return;
    const calibrated = this.#entries.find((entry) => entry.is_calibrated);
    const names = [this.#select.value, localStorage.getItem("sample"), calibrated?.sample.name, this.#entries[0].sample.name];
    this.#isEditing ? this.#renderOptions(this.#select.value) : this.#selectSample(names.find((name) => this.#getEntry(name)));
  }

  #getEntry(name = this.#select.value) {
    return this.#entries.find(({ sample }) => sample.name === name);
  }

  #renderOptions(selectedName) {
    const names = this.#entries.map(({ sample }) => sample.name);
    renderIfChanged(this.#select, names, () => [names.map((name) => h("option", { value: name }, name)), h("option", { value: "" }, "New sample…")]);
    this.#select.value = selectedName;
  }

  #selectSample(name) {
    this.#renderOptions(name);
    const entry = this.#getEntry();
    if (!entry) return this.#editSample(NEW_SAMPLE);
    localStorage.setItem("sample", name);
    const editEntry = () => this.#editSample(entry.sample, name);
    if (requiresRelaxation() && listSpins(entry.sample).some((spin) => !(spin.t1_s && spin.t2_s))) return editEntry();
    const deleteSample = makeExclusiveHandler(this.#errorBox, async () => {
      if (!confirm(`Delete the sample “${name}”? Its runs and calibrations are kept.`)) return;
      await sendRequest("DELETE", `samples?${new URLSearchParams({ name })}`);
      await this.refreshSamples();
    });
    this.#renderBody(false, entry, () => [
      renderSampleConstants(entry.sample),
      h("div.actions", {}, renderButton("Edit", editEntry, { "aria-label": "Edit the sample" }),
        entry.source === "saved" && renderButton("Delete", deleteSample, { "aria-label": "Delete the sample" })),
    ]);
  }

  #editSample(sample, replacedName = null) {
    this.#replacedName = replacedName;
    const isBuiltInName = Object.hasOwn(serviceState.samples, sample.name.toLowerCase());
    this.#editor.setSample({ ...sample, name: isBuiltInName ? `my ${sample.name}` : sample.name }, requiresRelaxation());
    const loadFile = ({ target }) => reportErrors(this.#errorBox, async () => {
      const formData = makeFormData({ file: target.files[0] });
      target.value = "";
      this.#editSample(await postRequest("samples/parse", formData), replacedName);
    });
    this.#renderBody(true, "editor", () => [
      requiresRelaxation() && h("p.muted", {}, "The virtual spectrometer needs T1 and T2 of every spin."),
      this.#editor.element,
      h("div.actions", {},
        renderButton("Save sample", makeExclusiveHandler(this.#errorBox, () => this.saveSample())),
        h("label.button", {}, "Load a file", h("input.visually-hidden", { type: "file", accept: ".toml", onchange: loadFile })),
        renderButton("Discard", () => this.#selectSample(this.#select.value || this.#entries[0].sample.name))),
    ]);
  }

  #renderBody(isEditing, state, render) {
    const hadFocus = this.#body.contains(document.activeElement);
    this.#isEditing = isEditing;
    renderIfChanged(this.#body, state, render);
    if (hadFocus && !this.#body.contains(document.activeElement)) this.#select.focus();
    this.element.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

const requiresRelaxation = () => serviceState?.instrument.kind === "virtual";

export const samplePicker = new SamplePicker();
onServiceChange(() => samplePicker.refreshSamples());
