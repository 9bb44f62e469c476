// Choosing or dropping files and directories, with a list from which each can be removed.

import { serviceState } from "../connection.js";
import { createErrorBox, h, renderButton, reportErrors, setChildren } from "../dom.js";
import { formatCount } from "../format.js";

export class FilePicker {
  /** Each is {path, file}, where `path` includes the chosen directory. */
  entries = [];
  #list = h("ul.files");
  #errorBox = createErrorBox();

  /** With `accumulates`, a choice is added to the earlier ones. Files may be dropped anywhere on `dropTarget`. */
  constructor({ label, hint, accumulates = false, dropTarget, onChange = () => {} }) {
    Object.assign(this, { accumulates, onChange });
    const chooseFiles = ({ target }) => {
      this.#addEntries([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
      target.value = ""; // So that the same file can be chosen again.
    };
    const renderInput = (text, attributes) =>
      h("label.button", {}, text, h("input.visually-hidden", { type: "file", multiple: true, onchange: chooseFiles, ...attributes }));
    const zone = h("div.drop", {}, h("b", {}, label), hint && h("span.muted", {}, hint),
      h("div.actions", {},
        renderInput("Choose files", { "aria-label": `${label}: choose files` }),
        renderInput("Choose a directory", { "aria-label": `${label}: choose a directory`, webkitdirectory: true })));
    this.element = h("div.picker", {}, zone, this.#list, this.#errorBox);
    this.#acceptDrops(dropTarget ?? zone, zone);
  }

  /** Return `entries`, or throw an error that says why they can't be sent. */
  async getValidEntries() {
    const { upload_bytes = Infinity, upload_files = Infinity } = serviceState?.limits ?? {};
    const byteCount = this.entries.reduce((sum, { file }) => sum + file.size, 0);
    if (byteCount > upload_bytes) {
      throw new Error(`These files hold ${Math.ceil(byteCount / 1e6)} MB, and the maximum is ${upload_bytes / 1e6} MB. Choose fewer, or zip them.`);
    }
    if (this.entries.length > upload_files) {
      throw new Error(`These are ${formatCount(this.entries.length, "file")}, and the maximum is ${upload_files.toLocaleString("en")}. Zip them, or choose fewer.`);
    }
    // A browser can't read a file that changed after it was chosen, and would report that as a network error.
    await Promise.all(this.entries.map(({ path, file }) => file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error(`${path} has changed on disk since it was chosen. Choose it again.`);
    })));
    return this.entries;
  }

  /** Replace the entries without calling `onChange`. */
  setEntries(entries) {
    this.entries = entries;
    const renderItem = ([name, members]) => {
      const removeItem = () => {
        this.setEntries(this.entries.filter((entry) => !members.includes(entry)));
        this.element.querySelector("input").focus();
        this.onChange();
      };
      const count = members[0].path !== name && h("span.muted", {}, ` ${formatCount(members.length, "file")}`);
      return h("li", {}, h("span", {}, name, count), renderButton("✕", removeItem, { "aria-label": `Remove ${name}` }));
    };
    setChildren(this.#list, [...Map.groupBy(entries, getTopName)].map(renderItem));
  }

  #addEntries(entries) {
    const visible = entries.filter(({ path }) => !/(^|\/)(\.|__MACOSX)/.test(path));
    setChildren(this.#errorBox, !visible.length && "That holds no files.");
    if (!visible.length) return;
    const names = new Set(visible.map(getTopName));
    this.setEntries([...this.entries.filter((entry) => this.accumulates && !names.has(getTopName(entry))), ...visible]);
    this.onChange();
  }

  #acceptDrops(target, zone) {
    target.ondragover = target.ondragleave = (event) => zone.classList.toggle("over", event.type === "dragover");
    target.ondrop = async (event) => {
      zone.classList.remove("over");
      const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
      if (!items.length) return;
      event.preventDefault();
      event.stopPropagation();
      const readItem = (item) => {
        const entry = item.webkitGetAsEntry();
        return entry?.isDirectory ? listFiles(entry) : { path: item.getAsFile().name, file: item.getAsFile() };
      };
      const entries = await reportErrors(this.#errorBox, () => Promise.all(items.map(readItem)));
      if (entries) this.#addEntries(entries.flat());
    };
  }
}

const getTopName = ({ path }) => path.split("/")[0];

async function listFiles(entry) {
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const [reader, children] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) children.push(...batch);
  return (await Promise.all(children.map(listFiles))).flat();
}
