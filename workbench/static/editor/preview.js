// Keeps the preview in step with the draft.
import { startSuggesting } from "./preview_suggest.js";
import { UNREACHABLE, post, whenSettled } from "./requests.js";

const PAUSE = 500;
const BUSY_PAUSE = 2000;

export function startPreview(form, controls) {
  const outcome = controls.querySelector("#preview-outcome");
  const state = controls.querySelector("#preview-state");
  const { source, file, device, zoom_start: zoomStart, zoom_end: zoomEnd } = controls.elements;

  const suggesting = startSuggesting(form, controls, request, BUSY_PAUSE);

  function request() {
    const body = new FormData(form);
    for (const [name, value] of new FormData(controls)) body.set(name, value);
    if (source.value !== "file") body.delete("file");
    return body;
  }

  const refresh = whenSettled(PAUSE, async (isOutdated) => {
    if (source.value === "file" && file.files[0]?.size > controls.dataset.largestFile) {
      return say(`The file is over ${controls.dataset.largestFile >> 20} MB. Use part of it, or tidegate backtest.`);
    }
    state.textContent = "replaying…";
    const answer = await post(controls.dataset.url, request()).catch(() => null);
    if (isOutdated()) return;
    if (!answer) return say(UNREACHABLE);
    if (answer.busy) {
      refresh(BUSY_PAUSE);
      return say("waiting for other replays to finish…");
    }
    if (!answer.html) return say(outcome.querySelector(".tg-headline") ? "waiting for a valid rule" : "");
    outcome.innerHTML = answer.html;
    suggesting.show();
    state.textContent = "";
    outcome.toggleAttribute("data-stale", false);
  });

  function say(text) {
    state.textContent = text;
    outcome.toggleAttribute("data-stale", Boolean(text));
  }

  function show(start = "", end = "") {
    [zoomStart.value, zoomEnd.value] = [start, end];
    update(0);
  }

  function update(wait) {
    outcome.toggleAttribute("data-stale", true);
    refresh(wait);
  }

  controls.addEventListener("submit", (event) => event.preventDefault());
  controls.addEventListener("change", ({ target }) => {
    if (target.matches("select[data-device]")) {
      device.value = target.value;
      return update(0);
    }
    if (target === source || target === file) suggesting.forget();
    for (const part of controls.querySelectorAll("[data-for-source]")) part.hidden = part.dataset.forSource !== source.value;
    show();
  });
  controls.addEventListener("chart:zoom", ({ detail }) => suggesting.mark(detail) || show(detail.start, detail.end));
  controls.addEventListener("chart:move", ({ detail }) => show(detail.start, detail.end));
  controls.addEventListener("click", ({ target }) => {
    const asked = target.closest("[data-show]")?.dataset;
    if (!asked) return;
    device.value = asked.device ?? device.value;
    show(asked.start, asked.end);
  });
  update(0);
  return update;
}
