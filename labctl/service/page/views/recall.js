// Recalling a stored pattern from a cue, both typed or uploaded.

import { makeFormData, postRequest } from "../api.js";
import { FilePicker } from "../components/file-picker.js";
import { JobPanel } from "../components/job.js";
import { makeExclusiveHandler, readControls, revealElement, setChildren } from "../dom.js";
import { markControls } from "../messages.js";

const section = document.getElementById("recall");
const [form, errorBox] = ["form", "form > .error"].map((selector) => section.querySelector(selector));
const panel = new JobPanel(section.querySelector(".result"));
const pickers = {
  memory: new FilePicker({ label: "Drop the patterns here", hint: "Images, text, .npy or a zip", accumulates: true, onChange: updateFields }),
  cue: new FilePicker({ label: "Drop the cues here", accumulates: true, onChange: updateFields }),
};
for (const [role, picker] of Object.entries(pickers)) form.querySelector(`[data-picker=${role}]`).replaceWith(picker.element);

/** The form and its last result persist while other views are shown. */
export function showRecall() {}

function updateFields() {
  for (const [role, picker] of Object.entries(pickers)) {
    const textarea = form.elements[`${role}_text`];
    textarea.disabled = textarea.parentElement.hidden = picker.entries.length > 0;
  }
}

form.onsubmit = makeExclusiveHandler(errorBox, async () => {
  panel.clearJob();
  markControls(form);
  const fields = { ...readControls(form), memory: await pickers.memory.getValidEntries(), cue: await pickers.cue.getValidEntries() };
  const job = await postRequest("recalls", makeFormData(fields));
  panel.showJob(job.id, ({ error }) => {
    markControls(form, error ?? "");
    revealElement(panel.container);
  });
});
form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), { capture: true });
form.onreset = () => {
  for (const picker of Object.values(pickers)) picker.setEntries([]);
  setChildren(errorBox);
  markControls(form);
  updateFields();
};
