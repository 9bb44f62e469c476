// The service's messages are written for the command line. Here they are reworded with the page's own labels.

/** For each control's name, its label and the options and keys that stand for it. */
const CONTROLS = {
  mhz: ["Frequency (MHz)", "--mhz", "mhz"],
  reverse: ["Axis", "--reverse or --no-reverse", "--no-reverse", "--reverse"],
  broadening_hz: ["Line broadening", "--broadening", "--lb", "broadening_hz"],
  phase0_deg: ["Zero-order phase", "--phase", "phase0_deg"],
  phase1_deg: ["First-order phase", "--phase1", "phase1_deg"],
  baseline: ["Correct the baseline", "--baseline"],
  from_ppm: ["Selection", "--near", "--range", "near_ppm", "range_ppm"],
  multiplet: ["Multiplicity", "--multiplet"],
  j_hz: ["J", "--j", "j_hz"],
  reference: ["Thermal reference", "--reference"],
  times_s: ["Times of the rows", "--times", "times_s"],
  t1_s: ["T1", "t1_s"],
  t2_s: ["T2", "t2_s"],
  size: ["Image size", "--size"],
  model: ["Model", "--model"],
  rule: ["Storage rule", "--memory"],
  driver: ["Driver", "--driver"],
  coding: ["Coding", "--coding"],
  schedule: ["Schedule", "--schedule"],
  sequence: ["Sequence steps", "--sequence"],
  gamma: ["Cue weight Γ", "--gamma"],
  time: ["Anneal time", "--time"],
  field: ["Driver field", "--field"],
  dephasing: ["Dephasing rate", "--dephasing"],
  steps: ["Splitting steps", "--steps"],
  shots: ["Shots", "--shots"],
  spectrum: ["Find the minimum gap", "--spectrum"],
  top: ["Results to list", "--top"],
  seed: ["Seed", "--seed"],
  preset: ["Protocol", "--preset"],
};
const NAME_BY_TERM = new Map(Object.entries(CONTROLS).flatMap(([name, [, ...terms]]) => terms.map((term) => [term, name])));
const TERMS = [...NAME_BY_TERM.keys()].sort((first, second) => second.length - first.length);
const TERM = new RegExp(String.raw`(?<![\w/-])(?:${TERMS.join("|")})(?![\w/-]|\.[a-z])`, "g");
const UNITS = { hz: "Hz", ms: "ms", us: "µs", s: "s", w: "W", percent: "%", deg: "°" };
const KEY_WITH_UNIT = new RegExp(String.raw`(?<![\w/.-])([a-z]+(?:_[a-z0-9]+)*)_(${Object.keys(UNITS).join("|")})(?![\w/-]|\.[a-z])`, "g");
const SETTING = /\b(ramp|preparation|scans|preset|rule) = "(\w+)"/g;
const COMMAND_LINE = /(?<![\w+?-])--[a-z]{2}|\blabctl (?:calibrate|run|fit|spectrum|recall|compile|check|analyze|tune)\b|settings\.toml/;
const SERVER_SOURCE = /^(?:request|experiment|(?:\/|[A-Z]:\\)[^:]+): /;

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Return `message` with labels for options and keys, and without advice that only the command line can follow. */
export function formatMessage(message) {
  let text = message.replace(SERVER_SOURCE, "");
  if (/^[^:]+\.toml: /i.test(text)) return text; // The user must edit that file, and needs its keys.
  text = text
    .replace(TERM, (term) => `“${CONTROLS[NAME_BY_TERM.get(term)][0]}”`)
    .replace(SETTING, (_, key, value) => `“${CONTROLS[key]?.[0] ?? capitalize(key)}” to ${value}`)
    .replace(KEY_WITH_UNIT, (_, key, unit) => `${key.replaceAll("_", " ")} (${UNITS[unit]})`);
  const [cause, ...advice] = text.split(/(?<=[;.]) /);
  const clauses = [cause.replace(/(?<= )--(?=[a-z]{2})/g, ""), ...advice.filter((clause) => !COMMAND_LINE.test(clause))];
  return clauses.join(" ").replace(/;$/, "");
}

/** Reveal and mark the controls in `container` that `message` names. Return the first, if there is one. */
export function markControls(container, message = "") {
  for (const control of container.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  const names = (message.match(TERM) ?? []).map((term) => NAME_BY_TERM.get(term));
  const controls = names.flatMap((name) => [...container.querySelectorAll(`[name="${name}"]`)]);
  for (const control of controls) {
    control.ariaInvalid = true;
    control.closest("details")?.setAttribute("open", "");
  }
  return controls[0];
}
