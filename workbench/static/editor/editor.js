import { offerFields } from "./field_picker.js";
import { startPreview } from "./preview.js";
import { UNREACHABLE, post, whenSettled } from "./requests.js";

const PAUSE = 250;
const NOT_IN_PREVIEW = ["key", "name", "description", "level", "event_type", "data-name", "data-headers"];

const form = document.getElementById("editor");
const controls = document.getElementById("preview");
const refused = JSON.parse(document.getElementById("editor-errors").textContent);
const wasRefused = Object.keys(refused).length > 0;
let isUnsaved = wasRefused;

// An error is named `hold`, or in a row `variable-2-source`.
function inputNamed(name) {
  const [, kind, place, column] = name.match(/^(variable|data)-(\d+)-(\w+)$/) ?? [];
  if (!kind) return form.querySelector(`[name="${name}"]`);
  return form.querySelectorAll(`[data-row="${kind}"]`)[place]?.querySelector(`[name="${kind}-${column}"]`);
}

function annotate(input, text, className) {
  const note = Object.assign(document.createElement("p"), { className, textContent: text });
  note.toggleAttribute("data-note", true);
  input.closest(".tg-field, [data-row]").append(note);
  return note;
}

function showErrors(errors, remarks = {}) {
  form.querySelectorAll("[data-note]").forEach((note) => note.remove());
  form.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  form.querySelector('[data-error="variables"]').textContent = wasRefused ? (errors.variables ?? "") : "";
  for (const [name, text] of Object.entries(errors)) {
    const input = inputNamed(name);
    const isNotReached = !wasRefused && !input?.value && /^(key|condition|variable-\d+-source)$/.test(name);
    if (!input || isNotReached) continue;
    input.ariaInvalid = true;
    input.setAttribute("aria-describedby", (annotate(input, text, "editor-error").id = `error-${name}`));
    const folded = input.closest("details");
    if (folded) folded.open = true;
  }
  for (const [name, [isSeen, text]] of Object.entries(remarks)) {
    const input = inputNamed(name);
    if (input && text && !errors[name]) annotate(input, text, `editor-remark ${isSeen ? "tg-muted" : "tg-warn"}`);
  }
}

const check = whenSettled(PAUSE, async (isOutdated) => {
  const answer = await post(form.dataset.check, new FormData(form)).catch(() => null);
  if (isOutdated()) return;
  const words = document.getElementById("rule-in-words");
  words.hidden = answer?.words === "";
  words.innerHTML = answer?.words ?? UNREACHABLE;
  if (answer) showErrors(answer.errors, answer.remarks);
});

function showLevel() {
  const { event_type: eventType, key, level } = form.elements;
  const known = [...eventType.list.options].find((option) => option.value === (eventType.value || key.value));
  level.options[0].textContent = known ? `${known.textContent}, as it is` : "info, by default";
}

const updatePreview = controls && startPreview(form, controls);

function changed(name) {
  isUnsaved = true;
  showLevel();
  // Each wait is an event of its own, so the form's default must give way.
  const { expect, fire } = form.elements;
  if (name === "expect" && expect.value && fire.value === "once") fire.value = "";
  if (!controls) return;
  check();
  if (!NOT_IN_PREVIEW.includes(name)) updatePreview();
}

function addRow(template) {
  const row = document.getElementById(`new-${template}`).content.firstElementChild.cloneNode(true);
  document.getElementById(template === "variable" ? "variables" : "requested-data").append(row);
  row.querySelector('[name="variable-source"], [name="data-payload"]').focus();
  changed();
}

if (controls) offerFields(form);
form.addEventListener("input", ({ target }) => {
  if (target.id !== "stored-data") return changed(target.name);
  addRow(target.value);
  target.value = "";
});
form.addEventListener("change", ({ target }) => target.name === "variable-source" && changed());
form.addEventListener("click", ({ target }) => {
  if (target.dataset.add) addRow(target.dataset.add);
  if (target.matches("[data-remove]")) {
    target.closest("[data-row]").remove();
    changed();
  }
});
// A saved trigger is live at once, so a stray Enter must not save it.
form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault());
form.addEventListener("submit", () => (isUnsaved = false));
window.addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());

showErrors(refused);
showLevel();
form.querySelector("[aria-invalid]")?.focus();
if (controls) check(0);
