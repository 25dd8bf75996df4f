// Choosing a period, a field or a device; full screen; the cursor on a map; pausing the tail; copying a command.
import { refreshAll } from "./refresh.js";

const PERIOD = ["last", "from", "to"];

function show(url) {
  history.pushState(null, "", url);
  refreshAll();
}

addEventListener("popstate", refreshAll);

function showStretch({ detail }) {
  const url = new URL(location.href);
  url.searchParams.delete("last");
  url.searchParams.set("from", detail.start);
  url.searchParams.set("to", detail.end);
  show(url);
}

document.addEventListener("chart:zoom", showStretch);
document.addEventListener("chart:move", showStretch);

// The period changes in place, so links and forms that should keep it take it up when they are used.
const periodNow = () => [...new URLSearchParams(location.search)].filter(([name]) => PERIOD.includes(name));

function takePeriod({ target }) {
  const link = target.closest?.("a[data-with-period]");
  if (!link || !periodNow().length) return;
  const others = [...new URLSearchParams(link.search)].filter(([name]) => !PERIOD.includes(name));
  link.search = new URLSearchParams([...others, ...periodNow()]);
}

for (const name of ["pointerdown", "focusin"]) document.addEventListener(name, takePeriod);
for (const form of document.querySelectorAll("form[data-with-period]")) {
  form.addEventListener("formdata", ({ formData }) => periodNow().forEach((pair) => formData.set(...pair)));
  // A pick from the list comes as no keystroke.
  form.addEventListener("input", ({ target, inputType }) => target.list && [undefined, "insertReplacementText"].includes(inputType) && form.requestSubmit());
}

// It is in the address, so that a screen on a wall comes back to it after a restart.
function fillScreen(isFull) {
  const url = new URL(location.href);
  isFull ? url.searchParams.set("screen", "full") : url.searchParams.delete("screen");
  history.replaceState(null, "", url);
  document.querySelector(".tg-board").classList.toggle("tg-full", isFull);
  refreshAll();
}

document.querySelector("[data-full-screen]")?.addEventListener("click", () => {
  const isFull = !document.querySelector(".tg-full");
  fillScreen(isFull);
  if (isFull) document.documentElement.requestFullscreen?.().catch(() => {}); // refused, it still fills the window
  else if (document.fullscreenElement) document.exitFullscreen();
});
document.addEventListener("fullscreenchange", () => !document.fullscreenElement && document.querySelector(".tg-full") && fillScreen(false));

document.addEventListener("chart:cursor", ({ detail }) => {
  const at = Date.parse(detail.at);
  for (const track of document.querySelectorAll(".tg-track")) {
    const place = track.points[JSON.parse(track.dataset.times).findLastIndex((time) => time <= at)];
    const shown = { visibility: place ? "visible" : "hidden", cx: place?.x ?? 0, cy: place?.y ?? 0 };
    for (const pair of Object.entries(shown)) track.nextElementSibling.setAttribute(...pair);
  }
});

function choose(form, reset) {
  const query = new URLSearchParams([...new FormData(form)].filter(([name, value]) => value && name !== reset));
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (name === "name" || PERIOD.includes(name)) query.set(name, value);
  }
  location.search = query;
}

for (const form of document.querySelectorAll("[data-submit-on-change]")) {
  form.addEventListener("change", ({ target }) => choose(form, target.dataset.resets));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    choose(form);
  });
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-in-place], [data-pause], [data-copy]");
  if (!control || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (control.href) {
    show(control.href);
  } else if (control.dataset.pause) {
    const paused = control.getAttribute("aria-pressed") !== "true";
    control.setAttribute("aria-pressed", paused);
    control.textContent = paused ? "Resume" : "Pause";
    document.querySelector(`[data-part="${control.dataset.pause}"]`).dataset.paused = paused;
  } else {
    // The clipboard API needs HTTPS, which a field site seldom has.
    getSelection().selectAllChildren(control.previousElementSibling);
    if (!document.execCommand("copy")) return;
    control.textContent = "Copied";
    getSelection().removeAllRanges();
  }
});
